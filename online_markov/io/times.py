"""Cells of text as epoch seconds. Day and month are told apart by the log itself, never by a guess."""

import datetime as dt
import functools
import itertools
import re
import shlex
from collections.abc import Callable, Iterable

import numpy as np
import polars as pl

from online_markov.io.base import InputError, show

_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_SPREADSHEET_1970 = 25_569  # days
_FIRST, _LAST = -3e10, 1e11  # epoch seconds, in the years 1019 and 5138
_MOST_FORMATS = 32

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
_CLOCKS = ["%H:%M:%S", "%H:%M:%S%.f", "%H:%M:%S,%3f", "%H:%M", "%H.%M.%S", "%H.%M", "%H-%M-%S", "%H%M%S"]
_CLOCKS += ["%I:%M:%S %p", "%I:%M:%S%.f %p", "%I:%M %p"]
_JOINTS = [" ", "T", ", ", "_", ":"]
_ZONES = [("", ""), ("Z", "a"), (" UTC", "a"), (" GMT", "a"), ("%#z", "-0"), ("%#z", "-0:0")]  # with shapes
_ZONED = re.compile(r"%[:#]*z|%[+s]|Z$|UTC|GMT")
# The parser wants a whole date, and minutes with hours. For each field: what gives it, and its default.
_FIELDS = [("YyFDsc+xG", "%Y", "1970"), ("mbBhjFDsc+xV", "%m", "01"), ("dejFDsc+xV", "%d", "01")]
_FIELDS += [("HkIlRTrXsc+", "%H", "00"), ("MRTrXsc+", "%M", "00")]
_MIDNIGHT = r"([ T])24:00"
_COMPACT = r"^(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d([0-2]\d([0-5]\d){0,2})?$"


class Times:
    """Reads one log's times. A time with no zone is read as UTC, and so keeps its clock reading.

    `whole` gives the whole column afresh. It is called only if the cells at hand leave a doubt.
    """

    def __init__(self, form: str | None, sample: pl.Series, whole: Callable[[], Iterable[pl.Series]]) -> None:
        self._whole, self._given, self._fixed = whole, form, form is not None
        self._formats: dict[str, str] = {}  # those met so far, with their orders
        self._orders = ["dmy", "mdy", "ymd"]  # those still possible
        self._unit = self._prefix = ""
        self._compact = self.utc = False
        sample = sample.str.strip_chars()
        sample = sample.filter(sample != "")
        if form in (*_PER_SECOND, "excel"):
            self._unit, self.utc = form, form != "excel"
        elif form is not None:
            for directives, field, default in _FIELDS:
                if not re.search(f"%[-_0]?[{directives}]", form):
                    self._prefix, form = f"{default} {self._prefix}", f"{field} {form}"
            self._formats[form.replace(".%f", "%.f")] = ""
        elif _mostly(sample.str.contains(_COMPACT), 0.9):
            self._compact, self._fixed, self._formats = True, True, {"%Y%m%d%H%M%S": ""}
        elif _mostly((numbers := _floats(sample)).is_not_null()):
            if _mostly(numbers.is_between(20_000, 80_000), 0.9):
                raise InputError(
                    f"the time {show(sample[0])} may be a spreadsheet's serial date or a count of seconds. "
                    "Say which with --time-format excel or --time-format s"
                )
            self._unit = "auto"
            self.utc = True
        elif _mostly(sample.str.contains(r"^\d\d?:\d\d")):
            self._prefix = "1970-01-01 "
        if len(sample) and np.isnan(self.read(sample)).mean() > 0.5 + 1 / (len(sample) + 2):
            bad = sample.filter(np.isnan(self.read(sample)))[0]
            raise InputError(
                f"the time {show(bad)} "
                + ("does not fit --time-format" if form else "is in no known format")
                + ". Give a format such as --time-format '%d/%m/%Y %H:%M:%S', or another column with --time"
            )
        self.utc |= any(map(_ZONED.search, self._formats))

    def __str__(self) -> str:
        if self._unit:
            return {"auto": "epoch time", "excel": "serial dates"}.get(self._unit, f"epoch {self._unit}")
        return self._given or " or ".join(self._formats_for(self._orders[0])) or "nothing yet"

    def read(self, cells: pl.Series) -> np.ndarray:
        """Epoch seconds, to the microsecond, with NaN for a cell that is no time."""
        if self._unit:
            return self._count(_floats(cells).to_numpy())
        readings = self._by_order(cells)
        if not _agree(readings):
            for more in self._whole():
                self._by_order(more)
                if len(readings := {o: t for o, t in readings.items() if o in self._orders}) == 1:
                    break
        if not _agree(readings):
            raise self._doubt(cells, readings, "can be read in more than one way")
        times = next(iter(readings.values()))
        if len(rest := np.flatnonzero(np.isnan(times))):  # many loggers end a day at 24:00
            late = rest[cells.gather(rest).str.contains(_MIDNIGHT).fill_null(False).to_numpy()]
            if len(late):
                times[late] = self.read(cells.gather(late).str.replace_all(_MIDNIGHT, "${1}00:00")) + 86_400
        return times

    def _count(self, numbers: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):
            if self._unit == "excel":
                seconds = np.round((numbers - _SPREADSHEET_1970) * 86_400, 3)
            elif self._unit == "auto":  # by size: each unit's dates from 1973 on are past the last one's end
                seconds = numbers / 1e3 ** np.searchsorted([1e11, 1e14, 1e17], numbers)
            else:
                seconds = numbers / _PER_SECOND[self._unit]
            return _plausible(np.rint(seconds * 1e6) / 1e6)

    def _by_order(self, cells: pl.Series) -> dict[str, np.ndarray]:
        """The times under each order that is still possible, having ruled out those that read fewer cells."""
        readings = self._parse_all(cells)
        unread = np.flatnonzero(np.isnan(list(readings.values())).all(axis=0))
        if len(unread) and not self._fixed and self._learn(cells.gather(unread)):
            readings = self._parse_all(cells)
        if len(readings) > 1:
            gaps = {order: np.isnan(times) for order, times in readings.items()}
            best = min(gaps.values(), key=np.sum)
            for order in [order for order, gap in gaps.items() if (best & ~gap).any()]:
                if order != "ymd":
                    raise self._doubt(cells, readings, "stands among both day-first and month-first dates")
            self._orders = [order for order, gap in gaps.items() if gap.sum() == best.sum()]
            readings = {order: readings[order] for order in self._orders}
        return readings

    def _formats_for(self, order: str) -> list[str]:
        return [form for form, its in self._formats.items() if its in ("", order)]

    def _parse_all(self, cells: pl.Series) -> dict[str, np.ndarray]:
        readings = {}
        for order in self._orders if any(self._formats.values()) else self._orders[:1]:
            times = np.full(len(cells), np.nan)
            for form in self._formats_for(order):
                rest = np.flatnonzero(np.isnan(times))
                if len(rest):
                    times[rest] = self._parse(cells if len(rest) == len(cells) else cells.gather(rest), form)
            readings[order] = times
        return readings

    def _parse(self, cells: pl.Series, form: str) -> np.ndarray:
        text = pl.first().str.strip_chars()
        if self._compact:
            text = text.str.pad_end(len("20240131103000"), "0")
        if self._prefix:
            text = self._prefix + text
        times = text.str.to_datetime(form, time_unit="us", strict=False, cache=False)
        try:
            return _plausible(cells.to_frame().select(times.to_physical()).to_series().to_numpy() / 1e6)
        except pl.exceptions.PolarsError as error:
            raise InputError(f"--time-format cannot be used: {str(error).splitlines()[0]}") from None

    def _learn(self, cells: pl.Series) -> bool:
        """Take up the known formats that fit some of these cells. False if there is none."""
        cells, before = cells.drop_nulls().str.strip_chars(), len(self._formats)
        for pattern in cells.str.replace_all(r"\d", "0").value_counts(sort=True)[:20, 0]:
            for form, order in _candidates(_shape(self._prefix + pattern)):
                fresh = form not in self._formats and len(self._formats) < _MOST_FORMATS
                if fresh and order in ("", *self._orders) and not np.isnan(self._parse(cells, form)).all():
                    self._formats[form] = order
        return len(self._formats) > before

    def _doubt(self, cells: pl.Series, readings: dict[str, np.ndarray], why: str) -> InputError:
        table = np.array(list(readings.values()))
        row = int(np.argmax(np.fmax.reduce(table) > np.fmin.reduce(table)))
        forms = [self._formats_for(order)[0] for order in readings if self._formats_for(order)]
        choices = " or ".join(f"--time-format {shlex.quote(form.replace('%.f', '.%f'))}" for form in forms)
        return InputError(f"the date {show(cells[row])} {why}. Say which it is with {choices}")


def _floats(cells: pl.Series) -> pl.Series:
    plain = pl.first().str.strip_chars().str.replace(",", ".", literal=True)
    return cells.to_frame().select(plain.cast(pl.Float64, strict=False)).to_series()


def _mostly(holds: pl.Series, share: float = 0.5) -> bool:
    return holds.sum() > share * len(holds)


def _plausible(seconds: np.ndarray) -> np.ndarray:
    return np.where((seconds > _FIRST) & (seconds < _LAST), seconds, np.nan)


def _agree(readings: dict[str, np.ndarray]) -> bool:
    first, *others = readings.values()
    return all(np.array_equal(first, other, equal_nan=True) for other in others)


def _shape(text: str) -> str:
    """The marks of a time, with 0 for each number and "a" for each word."""
    return re.sub("[A-Za-z]+", "a", re.sub(r"\d+", "0", text[:80]).replace("+", "-").replace(" ", ""))


@functools.cache
def _shape_of(form: str) -> str:
    return _shape(dt.date(2000, 1, 1).strftime(form.replace("%.f", ".0").replace("%3f", "0")))


@functools.lru_cache(1_000)
def _candidates(shape: str) -> list[tuple[str, str]]:
    """The formats, with their orders, that write times of this shape."""
    found = [(date, order) for date, order in _DATES.items() if shape == _shape_of(date)]
    for (date, order), joint in itertools.product(_DATES.items(), _JOINTS):
        if shape.startswith(_shape_of(date + joint)):
            for clock, (zone, mark) in itertools.product(_CLOCKS, _ZONES):
                if shape == _shape_of(date + joint + clock) + mark:
                    found.append((date + joint + clock + zone, order))
    return found
