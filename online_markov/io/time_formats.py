"""The formats in which logs write dates and times."""

import datetime as dt
import functools
import itertools
import re

import numpy as np
import polars as pl

from online_markov.io.base import InputError

ORDERS = ("dmy", "mdy", "ymd")
_FIRST = -3e10  # epoch seconds, in the year 1019
_LAST = 1e11  # in the year 5138

# Each date format, with the order of its numbers where that cannot be seen from one date.
_DATES = {
    **dict.fromkeys(["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y %m %d", "%Y%m%d", "%Y-%b-%d"], ""),
    **dict.fromkeys(["%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%d %b %y", "%d/%b/%Y"], ""),
    **dict.fromkeys(["%b %d %Y", "%B %d %Y", "%b %d, %Y", "%B %d, %Y", "%a, %d %b %Y", "%a %b %d %Y"], ""),
    **{
        mark.join(f"%{field}" for field in fields): fields.lower()
        for fields in ("dmY", "mdY", "dmy", "mdy", "ymd")
        for mark in "/.- "
    },
}
_CLOCKS = [
    "%H:%M:%S",
    "%H:%M:%S%.f",
    "%H:%M:%S,%3f",
    "%H:%M:%S:%3f",
    "%H:%M",
    "%H.%M.%S",
    "%H.%M",
    "%H-%M-%S",
]
_CLOCKS += ["%H%M%S", "%H%M", "%H %M", "%H %M %S", "%I:%M:%S %p", "%I:%M:%S%.f %p", "%I:%M %p"]
_JOINTS = [" ", "T", ", ", "_", ":", "-"]
_ZONES = [("", ""), ("Z", "a"), (" UTC", "a"), (" GMT", "a"), ("%#z", "-0"), ("%#z", "-0:0")]  # with shapes
# The parser wants a whole date, and minutes with hours. For each field: what gives it, and its default.
_FIELDS = [("YyFDsc+xG", "%Y", "1970"), ("mbBhjFDsc+xV", "%m", "01"), ("dejFDsc+xV", "%d", "01")]
_FIELDS += [("HkIlRTrXsc+", "%H", "00"), ("MRTrXsc+", "%M", "00")]

# Stamps of digits alone: a date with its number of digits and its order, and a clock by its number of digits.
_COMPACT_DATES = [("%Y%m%d", 8, ""), ("%d%m%Y", 8, "dmy"), ("%m%d%Y", 8, "mdy")]
_COMPACT_DATES += [("%y%m%d", 6, "ymd"), ("%d%m%y", 6, "dmy"), ("%m%d%y", 6, "mdy"), ("%Y%j", 7, "")]
_COMPACT_CLOCKS = {0: "", 2: "%H", 4: "%H%M", 6: "%H%M%S", 9: "%H%M%S%3f", 12: "%H%M%S%6f"}
_COMPACT_YEARS = (-2.21e9, 4.1e9)  # epoch seconds, from 1900 to 2100
_EPOCH_SECONDS = (1e9, 2.2e9)  # from 2001 to 2039
_EPOCH_DIGITS = 10  # in such a count
_FULL_DATE_DIGITS = 8  # with a year of four
_DAY = 86_400  # seconds by which a zone's clock may be ahead of this machine's
_MOST = 0.9  # share of cells that a compact format must read, as some may be damaged
_LONGEST_TIME = 80  # characters


def parse(cells: pl.Series, form: str) -> np.ndarray:
    """Epoch seconds by a strftime format, with NaN for a cell that does not fit."""
    prefix, whole = _completed(form)
    text = pl.first().str.strip_chars(" \t\xa0'")
    times = (prefix + text if prefix else text).str.to_datetime(
        whole, time_unit="us", strict=False, cache=False
    )
    try:
        return plausible(cells.to_frame().select(times.to_physical()).to_series().to_numpy() / 1e6)
    except pl.exceptions.PolarsError as error:
        raise InputError(f"--time-format cannot be used: {str(error).splitlines()[0]}") from None


def plausible(seconds: np.ndarray) -> np.ndarray:
    """Epoch seconds, with NaN for those that no log has."""
    return np.where((seconds > _FIRST) & (seconds < _LAST), seconds, np.nan)


def known_formats(text: str, dated: bool) -> list[tuple[str, str]]:
    """The formats, with their orders, that write times shaped like `text`: with a date, or without one."""
    return _with_shape(_shape(text), dated)


def date_of(form: str) -> str | None:
    """The known date format that a format starts with."""
    return max((date for date in _DATES if form.startswith(date)), key=len, default=None)


def compact_formats(sample: pl.Series, is_date: bool) -> dict[str, str]:
    """The formats, with their orders, of stamps such as 202401311030. Empty, if the numbers are a count.

    Parameters
    ----------
    sample
        The first stamps.
    is_date
        Whether they are known to be dates, so that six or seven digits are enough.
    """
    digits = sample.str.extract(r"^'?([0-9]{6,20})(\.[0-9]+)?$").drop_nulls()
    if len(digits) <= _MOST * len(sample):
        return {}
    length = int(digits.str.len_chars().mode().max())  # type: ignore[arg-type]
    has_fraction = sample.str.contains(".", literal=True).any()
    readings = {}
    for date, size, order in _COMPACT_DATES:
        if (clock := _COMPACT_CLOCKS.get(length - size)) is None or (
            size < _FULL_DATE_DIGITS and clock == "%H"
        ):
            continue
        if not is_date and date == "%Y%j":
            continue
        # Pandas writes whole numbers with ".0" if their column has a blank.
        form = date + clock + ("%.f" if clock.endswith("%S") else ".0") * has_fraction
        times = parse(sample, form)
        times = times[(times >= _COMPACT_YEARS[0]) & (times < _COMPACT_YEARS[1])]
        if len(times) > _MOST * len(sample):
            readings[form, order] = times
    numbers = digits.cast(pl.Float64).to_numpy()
    may_be_epoch = length == _EPOCH_DIGITS and _EPOCH_SECONDS[0] < numbers[0] < _EPOCH_SECONDS[1]
    if may_be_epoch or (length < _FULL_DATE_DIGITS and not is_date):
        # A count can pass for a stamp. A true stamp jumps as a number where the hour or the day turns.
        readings = {
            (form, order): times
            for (form, order), times in readings.items()
            if _different_steps(times) < _different_steps(numbers)
            or (not order and digits[0].startswith("20"))
        }
    return _likeliest(readings)


def _likeliest(readings: dict[tuple[str, str], np.ndarray]) -> dict[str, str]:
    """A wrong order turns a step of a day into a month or a year, so the shortest span is the true one."""
    shortest = min(map(np.ptp, readings.values()), default=0)
    starts = {its: times[0] for its, times in readings.items() if np.ptp(times) == shortest}
    past = {its: start for its, start in starts.items() if start <= dt.datetime.now().timestamp() + _DAY}
    # Stamps are written year first so that they sort. That holds unless another order gives a later date.
    for (form, order), start in starts.items():
        if not order or (order == "ymd" and start >= max(past.values(), default=start)):
            return {form: ""}
    return dict(starts.keys())


def _different_steps(numbers: np.ndarray) -> int:
    return len(np.unique(np.diff(numbers)))


@functools.lru_cache(1_000)
def _completed(form: str) -> tuple[str, str]:
    """The text to put before a cell, and the format that then reads it."""
    lacking = [field for field in _FIELDS if not re.search(f"%[-_0]?[{field[0]}]", form)]
    prefix = "".join(f"{default} " for _, _, default in lacking)
    return prefix, "".join(f"{directive} " for _, directive, _ in lacking) + form.replace(".%f", "%.f")


def _shape(text: str) -> str:
    """The marks of a time, with 0 for each number and "a" for each word."""
    numbers = re.sub(r"\d+", "0", text[:_LONGEST_TIME].lstrip("'"))
    return re.sub("[A-Za-z]+", "a", numbers.replace("+", "-").replace(" ", ""))


@functools.cache
def _shape_of(form: str) -> str:
    return _shape(dt.date(2000, 1, 1).strftime(form.replace("%.f", ".0").replace("%3f", "0")))


@functools.lru_cache(1_000)
def _with_shape(shape: str, dated: bool) -> list[tuple[str, str]]:
    found = [(date, order) for date, order in _DATES.items() if dated and shape == _shape_of(date)]
    starts = (
        [(date + joint, order) for date, order in _DATES.items() for joint in _JOINTS]
        if dated
        else [("", "")]
    )
    for start, order in starts:
        if shape.startswith(_shape_of(start)):
            for clock, (zone, mark) in itertools.product(_CLOCKS, _ZONES):
                if shape == _shape_of(start + clock) + mark and (dated or ":" in clock):
                    found.append((start + clock + zone, order))
    return found
