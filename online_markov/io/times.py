"""Cells of text as epoch seconds. Day and month are told apart by the log itself, never by a guess."""

import re
import shlex
from collections.abc import Callable, Iterable

import numpy as np
import polars as pl

from online_markov.io.base import EPOCH_UNIT_STARTS, InputError, show
from online_markov.io.time_formats import ORDERS, compact_formats, date_of, known_formats, parse, plausible

SECONDS_IN = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3_600.0, "d": 86_400.0}
_SPREADSHEET_1970 = 25_569  # days
_SERIAL_DATES = (20_000, 80_000)  # a spreadsheet's days, from 1954 to 2119
_EPOCH = r"^\s*(1[0-9]|2[01])[0-9]{8}([0-9]{3}){0,3}(\.[0-9]+)?\s*$"
_NEARLY_ALL = 0.9  # of a column's cells, as some may be damaged
_MOST_FORMATS = 32  # in one log; each costs a pass over the cells that the others leave
_MOST_SHAPES = 20  # of unread cells, for which formats are sought in one block
_ZONED = re.compile(r"%[:#]*z|%[+s]|Z$|UTC|GMT")
_MIDNIGHT = r"([ T])24:00"
_DURATION = r"^\s*([0-9]+):([0-5][0-9])(?::([0-5][0-9](?:[.,][0-9]+)?))?\s*$"
_STOPWATCH = r"^\s*([0-9]+):([0-5][0-9][.,][0-9]+)\s*$"  # minutes, and seconds with a fraction


class Times:
    """Reads one log's times. A time with no zone is read as UTC, and so keeps its clock reading.

    Parameters
    ----------
    form
        The user's `--time-format`, if any.
    sample
        The first cells.
    whole
        Gives the whole column afresh. It is called only if the cells at hand leave a doubt.
    unit
        The unit of time that the column's name gives, if any.
    is_date
        Whether the cells are known to be dates, and so are no count.
    origin
        The epoch seconds at which a count of `unit` is zero.

    Attributes
    ----------
    utc
        Whether the times name an instant.
    has_offsets
        Whether they are written with their offsets from UTC.
    """

    def __init__(
        self,
        form: str | None,
        sample: pl.Series,
        whole: Callable[[], Iterable[pl.Series]],
        unit: str | None = None,
        is_date: bool = False,
        origin: float = 0.0,
    ) -> None:
        self._origin = origin
        self._whole = whole
        self._given = form
        self._formats: dict[str, str] = {}  # those met so far, with their orders
        self._orders = list(ORDERS)  # those still possible
        self._unit = ""  # for times that are counts
        self._dated = True  # False for times of day, and for durations that are written like them
        self._learns = form is None  # whether other formats may be taken up
        sample = sample.str.strip_chars()
        sample = sample.filter(sample != "")
        if form is None:
            self._recognise(sample, unit, is_date)
        elif form in (*SECONDS_IN, "excel"):
            self._unit = form
        else:
            self._formats[form] = ""
        self._require_readable(sample)
        self._learns |= bool(form and date_of(form))  # as where a spreadsheet leaves off midnight's 00:00
        self.utc = self._unit not in ("", "excel") or any(map(_ZONED.search, self._formats))
        self.has_offsets = any(re.search(r"%[:#]*z|%\+", its) for its in self._formats)

    def __str__(self) -> str:
        if self._unit:
            return {"auto": "epoch time", "excel": "serial dates"}.get(self._unit, f"a count of {self._unit}")
        known = " or ".join(self._formats_for(self._orders[0]))
        return self._given or known or ("nothing yet" if self._dated else "durations")

    def read(self, cells: pl.Series) -> np.ndarray:
        """Epoch seconds, to the microsecond, with NaN for a cell that is no time."""
        times = _count(cells, self._unit, self._origin) if self._unit else self._read_written(cells)
        if len(rest := np.flatnonzero(np.isnan(times))):
            times[rest] = self._read_unusual(cells.gather(rest).fill_null(""))
        return times

    def _recognise(self, sample: pl.Series, unit: str | None, is_date: bool) -> None:
        """Recognise stamps of digits, counts and times of day. Dates' formats are learned as they come."""
        numbers = as_floats(sample)
        compact = compact_formats(sample, is_date)
        if compact and (not unit or all("%S" in form and "%Y" in form for form in compact)):
            self._formats = compact
            self._learns = False
        elif _mostly(numbers.is_not_null()):
            if (
                unit in (None, "d")
                and not self._origin
                and _mostly(numbers.is_between(*_SERIAL_DATES), _NEARLY_ALL)
            ):
                raise InputError(
                    f"the time {show(sample[0])} may be a spreadsheet's serial date or a count. "
                    "Give --time-format excel, or the count's unit: --time-format s, ms, min, h or d"
                )
            fits = unit and _mostly(pl.Series(~np.isnan(_count(sample, unit, self._origin))))
            self._unit = unit if unit and fits else "auto"
        elif _mostly(sample.str.contains(r"^\d+:\d\d")):
            self._dated = False

    def _require_readable(self, sample: pl.Series) -> None:
        unread = np.isnan(self.read(sample)) if len(sample) else np.empty(0, bool)
        # Over half, with an allowance of about one cell, since a pipe's first may be a title or be cut.
        if unread.sum() > len(sample) * (0.5 + 1 / (len(sample) + 2)):
            why = "does not fit --time-format" if self._given else "is in no known format"
            raise InputError(
                f"the time {show(sample.filter(unread)[0])} {why}. "
                "Give --time-format its strftime format, or name another column with --time"
            )

    def _read_written(self, cells: pl.Series) -> np.ndarray:
        readings = self._by_order(cells)
        if not _agree(readings):
            for more in self._whole():
                self._by_order(more)
                readings = {order: times for order, times in readings.items() if order in self._orders}
                if len(readings) == 1:
                    break
        if not _agree(readings):
            raise self._doubt(cells, readings, "can be read in more than one way")
        return next(iter(readings.values()))

    def _read_unusual(self, cells: pl.Series) -> np.ndarray:
        """Times that the log's formats do not read."""
        if not self._dated:  # an elapsed time runs past 24:00
            hours, minutes, seconds = _fields(cells, _DURATION)
            laps, lap_seconds = _fields(cells, _STOPWATCH)
            return plausible(
                np.fmax(3_600 * hours + 60 * minutes + np.nan_to_num(seconds), 60 * laps + lap_seconds)
            )
        times = np.full(len(cells), np.nan)
        if (late := cells.str.contains(_MIDNIGHT).to_numpy()).any():  # many loggers end a day at 24:00
            times[late] = (
                self.read(cells.filter(late).str.replace_all(_MIDNIGHT, "${1}00:00")) + SECONDS_IN["d"]
            )
        if self._learns and not self._given and not self._unit:  # a logger may change to epoch times
            epochs = cells.str.contains(_EPOCH).to_numpy()
            times[epochs] = _count(cells.filter(epochs), "auto")
        elif self._unit == "auto" and (written := cells.str.contains(r"^\s*\d{4}-").to_numpy() & ~late).any():
            times[written] = self._read_written(cells.filter(written))
        return times

    def _by_order(self, cells: pl.Series) -> dict[str, np.ndarray]:
        """The times under each order that is still possible, having ruled out those that read fewer cells."""
        readings = self._parse_all(cells)
        unread = np.flatnonzero(np.isnan(list(readings.values())).all(axis=0))
        if len(unread) and self._learns and self._learn(cells.gather(unread)):
            readings = self._parse_all(cells)
        if len(readings) > 1:
            gaps = {order: np.isnan(times) for order, times in readings.items()}
            best = min(gaps.values(), key=np.sum)
            if any((best & ~gap).any() for order, gap in gaps.items() if order != "ymd"):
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
                    times[rest] = parse(cells if len(rest) == len(cells) else cells.gather(rest), form)
            readings[order] = times
        return readings

    def _learn(self, cells: pl.Series) -> bool:
        """Take up the known formats that fit some of these cells. False if there is none."""
        cells = cells.drop_nulls().str.strip_chars()
        before = len(self._formats)
        for pattern in cells.str.replace_all(r"\d", "0").value_counts(sort=True)[:_MOST_SHAPES, 0]:
            for form, order in known_formats(pattern, self._dated):
                allowed = date_of(form) == date_of(self._given) if self._given else True
                fresh = allowed and form not in self._formats and len(self._formats) < _MOST_FORMATS
                if fresh and not np.isnan(parse(cells, form)).all():
                    self._take_up(form, "" if self._given else order, cells)
        return len(self._formats) > before

    def _take_up(self, form: str, order: str, cells: pl.Series) -> None:
        if order in ("", *self._orders):
            self._formats[form] = order
        elif order != "ymd" and self._orders != ["ymd"]:
            # Earlier rows settled the order, and dates that only the other order reads contradict it.
            swapped = form.replace("%d", "%_").replace("%m", "%d").replace("%_", "%m")
            against = ~np.isnan(parse(cells, form)) & np.isnan(parse(cells, swapped))
            if against.sum() > 1:
                raise InputError(
                    f"the date {show(cells.filter(against)[0])} stands among both day-first and month-first "
                    "dates. Split the file where they change"
                )

    def _doubt(self, cells: pl.Series, readings: dict[str, np.ndarray], why: str) -> InputError:
        table = np.array(list(readings.values()))
        row = int(np.argmax(np.fmax.reduce(table) > np.fmin.reduce(table)))
        forms = [self._formats_for(order)[0] for order in readings if self._formats_for(order)]
        choices = " or ".join(f"--time-format {shlex.quote(form.replace('%.f', '.%f'))}" for form in forms)
        return InputError(f"the date {show(cells[row])} {why}. Say which it is with {choices}")


def as_floats(cells: pl.Series) -> pl.Series:
    """Cells as plain numbers with either decimal mark, and null for any other."""
    plain = pl.first().str.strip_chars(" \t\xa0'").str.replace(",", ".", literal=True)
    return cells.to_frame().select(plain.cast(pl.Float64, strict=False)).to_series()


def _count(cells: pl.Series, unit: str, origin: float = 0.0) -> np.ndarray:
    """Epoch seconds from counts of a unit of time, of serial days, or of the unit that their size shows."""
    numbers = as_floats(cells).to_numpy()
    with np.errstate(over="ignore", invalid="ignore"):
        if unit == "excel":
            seconds = np.round((numbers - _SPREADSHEET_1970) * SECONDS_IN["d"], 3)
        elif unit == "auto":
            seconds = numbers / 1e3 ** np.searchsorted(EPOCH_UNIT_STARTS, numbers)
        else:  # dividing by a whole number is exact more often than multiplying by its inverse
            size = SECONDS_IN[unit]
            seconds = origin + (numbers * size if size >= 1 else numbers / round(1 / size))
        return plausible(np.rint(seconds * 1e6) / 1e6)


def _fields(cells: pl.Series, pattern: str) -> list[np.ndarray]:
    return [as_floats(field).to_numpy() for field in cells.str.extract_groups(pattern).struct.unnest()]


def _mostly(holds: pl.Series, share: float = 0.5) -> bool:
    return holds.sum() > share * len(holds)


def _agree(readings: dict[str, np.ndarray]) -> bool:
    first, *others = readings.values()
    return all(np.array_equal(first, other, equal_nan=True) for other in others)
