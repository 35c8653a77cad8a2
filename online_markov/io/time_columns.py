"""Which columns hold the time."""

import contextlib
import datetime as dt
import re

import numpy as np
import polars as pl

from online_markov.io import clocks
from online_markov.io.base import MOST_DIGITS, fold
from online_markov.io.header import NUMBERS, TIME_NAME
from online_markov.io.sample import Sample
from online_markov.io.times import as_floats

_PART_NAMES = {
    "year": r"year|yr|yy|yyyy|jahr",
    "month": r"month|mon?|mm|monat",
    "day": r"day|dd|dy|tag",
    "day of year": r"doy|day.?of.?(the.)?year|j(ulian)?.?day",
    "hour": r"hour|hr|hh|stunde",
    "minute": r"minute|min|mi|mn|mm",
    "second": r"second|sec|ss|sekunde",
}
_PART_RANGES = {"year": (1900, 2100), "month": (1, 12), "day": (1, 31), "hour": (0, 24), "minute": (0, 59)}
_UNIT_NAMES = {
    "ns": r"ns|nanos|nanoseconds?",
    "us": r"[uμ]s|[uμ]secs?|micros|microseconds?",
    "ms": r"ms|msecs?|millis|millisecs?|milliseconds?",
    "s": r"s|secs?|seconds?|sekunden",
    "min": r"m|mins?|minutes?|minuten",
    "h": r"h|hrs?|hours?|std|stunden",
    "d": r"d|days?|tage",
}
_ELAPSED_NAME = re.compile(
    r"(rel(ative)?|test)[ _]?time.*|elapsed.*|time(stamp)?_[a-z_]+|millis|micros|seconds"
)
_START = r"(from|start|begin|von|ab|beginn)"
_START_NAME = re.compile(rf"(.*[\W_])?{_START}([\W_].*|time|date|zeit)?")
_CLOCK_NAME = re.compile(
    rf"((local|utc|{_START})[ _]?)?"
    r"(time|zeit|uhrzeit|heure|hora|ora|tijd|tid|hh.?mm(.?ss)?|hour|hr)([\W_].*)?"
    rf"|{_START}|utc|gmt"
)
_DATE_NAME = re.compile(r"(date|datum|fecha|yy(yy)?mmdd)([\W_].*)?")
_FORWARD = 0.9  # share of a time's steps that go one way, though a logger may restart
_MOST = 0.9  # share of a column's cells that must fit, as some may be damaged
_FEWEST_STEPS = 10  # rows, below which a column's steps prove nothing
_REGULAR = 0.8  # share of equal steps at which a column with no telling name is a time of day


def find_time(sample: Sample, free: list[int]) -> list[int]:
    """The columns, among `free`, that hold the time: none, one, or a date's and then a time of day's."""
    names = sample.names
    hinted = [
        c for c in free if TIME_NAME.fullmatch(names[c]) and (sample.kind(c) != "blank" or not sample.rows)
    ]
    dates = [c for c in free if sample.kind(c) == "date"]
    stamps = [c for c in dates if any(":" in cell for cell in sample.cells(c))]
    days = [c for c in dates if c not in stamps]
    days += [c for c in free if _DATE_NAME.fullmatch(names[c]) and sample.kind(c) == "number"]
    days = [c for c in days if not _is_dotted_clock(sample, c)] or days
    epochs = [c for c in free if sample.kind(c) == "epoch"]
    # A stamp that never changes, such as the time of the export, is not the readings'.
    if any(sample.distinct(c) > 1 for c in [*days, *epochs, *hinted]):
        stamps = [c for c in stamps if sample.distinct(c) > 1 or c in hinted]
    if stamps:
        return _one_of(sample, stamps, hinted)
    if named_epochs := [c for c in epochs if c in hinted]:
        return _one_of(sample, named_epochs, hinted)
    date = _one_of(sample, days, hinted, free) if days else _date_parts(sample, free)
    if date:
        clock = _time_of_day(sample, [c for c in free if c not in date], date)
        return date + clock if clock or not epochs or sample.distinct(*date) == sample.rows else epochs[:1]
    found = hinted or [c for c in free if sample.kind(c) == "clock"]
    found = found or (epochs if sum(sample.kind(c) in NUMBERS for c in free) > 1 else [])
    found = found or [c for c in free if _is_elapsed(sample, c)]
    return _one_of(sample, found, hinted) if found else []


def parts_of(sample: Sample, columns: list[int]) -> dict[str, int]:
    """The column that is named for each part of the time. Of two named "mm", the first is the month."""
    parts: dict[str, int] = {}
    has_date = any(sample.kind(column) == "date" for column in columns)
    for column in columns:
        name = re.sub(r"\W*[(\[].*", "", sample.names[column])
        for part, pattern in _PART_NAMES.items():
            if part not in parts and re.fullmatch(pattern, name) and not (has_date and part == "month"):
                parts[part] = column
                break
    return parts or _unnamed_parts(sample, columns)


def unit_of(sample: Sample, column: int) -> str | None:
    """The unit of time that is given in a column's name, as in "Time (ms)", or in the row below."""
    below = fold(sample.table.units[column]) if sample.table.units else ""
    for text in sample.names[column], below:
        for unit, words in _UNIT_NAMES.items():
            if re.search(rf"(^|[ _(\[/,]|time|stamp|epoch|unix)({words})( since .*)?\W*$", text):
                return unit
    return None


def origin_of(sample: Sample, column: int) -> float:
    """The epoch seconds from which a column counts, if it says, as in "hours since 1900-01-01". Else 0."""
    for text in sample.names[column], *sample.table.units[column : column + 1]:
        if since := re.search(r" since (\d{4}-\d\d-\d\d(?:[ t]\d\d:\d\d(?::\d\d)?)?)", fold(text)):
            with contextlib.suppress(ValueError):
                return dt.datetime.fromisoformat(since[1]).replace(tzinfo=dt.UTC).timestamp()
    return 0.0


def _one_of(sample: Sample, found: list[int], hinted: list[int], free: list[int] | None = None) -> list[int]:
    """The one among several columns that is named as the time, or that varies, or that starts a period."""
    starts = [c for c in found if _START_NAME.fullmatch(sample.names[c])]
    for better in hinted, [c for c in found if sample.distinct(c) > 1], starts:
        found = [c for c in found if c in better] or found
    if len(found) > 1 and sample.rows:
        clock = _time_of_day(sample, [c for c in free if c not in found], found[:1]) if free else []
        raise sample.unclear("the time", "time", found, found[:1] + clock)
    return found


def _is_dotted_clock(sample: Sample, column: int) -> bool:
    """18.00.00 looks like a date, and only its column's name says that it is the time of day."""
    fits = sum(bool(re.fullmatch(r"[0-2]?\d([.-][0-5]\d){2}", cell)) for cell in sample.cells(column))
    return bool(_CLOCK_NAME.fullmatch(sample.names[column])) and fits > _MOST * sample.rows


def _is_am_or_pm(sample: Sample, column: int) -> bool:
    return sum(cell.lower() in ("am", "pm") for cell in sample.cells(column)) > _MOST * sample.rows


def _whole(sample: Sample, columns: list[int]) -> list[int]:
    """The columns of whole numbers, which a table of floats writes as 2024.0."""
    return [c for c in columns if sample.kind(c) == "number" and sample.is_whole(c, ending=".0")]


def _date_parts(sample: Sample, free: list[int]) -> list[int]:
    parts = parts_of(sample, _whole(sample, free))
    for needed in ("year", "month", "day"), ("year", "day of year"), ("year", "month"):
        if parts.keys() >= set(needed):
            return [parts[part] for part in needed]
    return []


def _unnamed_parts(sample: Sample, columns: list[int]) -> dict[str, int]:
    """With no header: a year, and the columns after it for as long as they fit the month, day and so on."""
    for first in columns if not any(sample.names) else ():
        parts = {}
        for column, (part, (low, high)) in enumerate(_PART_RANGES.items(), first):
            cells = sample.cells(column) if column in columns and column + 1 < len(sample.names) else [""]
            if sum(
                cell.isdecimal() and low <= int(cell[:MOST_DIGITS]) <= high for cell in cells
            ) <= _MOST * len(cells):
                break
            parts[part] = column
        if "day" in parts:
            return parts
    return {}


def _time_of_day(sample: Sample, free: list[int], date: list[int]) -> list[int]:
    """The columns that complete a date."""
    named = [c for c in free if _CLOCK_NAME.fullmatch(sample.names[c]) and sample.kind(c) != "blank"]
    written = [c for c in free if sample.kind(c) == "clock"]
    written += [c for c in named if _is_dotted_clock(sample, c)]
    named = [c for c in named if c in written or sample.kind(c) != "date"]
    repeats = sample.rows < _FEWEST_STEPS or sample.distinct(*date) < sample.rows
    if written and (repeats or len(written) == 1 or set(written) & set(named)):
        following = [c for c in written if c > date[0]] or written
        clock = ([c for c in following if c in named] or following)[0]
        return [clock, clock + 1] if clock + 1 in free and _is_am_or_pm(sample, clock + 1) else [clock]
    whole = _whole(sample, free)
    parts = parts_of(sample, sorted(date + whole))
    if "hour" in parts:
        smaller = ["minute", "second"] if "minute" in parts else []
        return [parts[part] for part in ["hour", *smaller] if part in parts]
    if not repeats:
        return []
    if named:
        return named[:1]
    numeric = [c for c in range(len(sample.names)) if c not in date and sample.kind(c) in NUMBERS]
    if sample.rows < _FEWEST_STEPS or len(numeric) < 2:  # one must be left for the readings
        return []
    return [c for c in (max(date) + 1, min(date) - 1) if c in free and _reads_as_clock(sample, c)][:1]


def _reads_as_clock(sample: Sample, column: int) -> bool:
    """Whether a column steps evenly as a time of day, from midnight or with leading zeros."""
    cells = pl.Series(sample.cells(column))
    form = clocks.best_form(cells)
    padded = cells.str.contains(r"^0(\d|(\.0)?$)").any() and cells.str.contains(r"^\d(\d\d|\d\.\d\d)").any()
    return bool(form and padded and clocks.regularity(clocks.read(cells, form)) >= _REGULAR)


def _is_elapsed(sample: Sample, column: int) -> bool:
    """Whether a column is named like an elapsed time and runs one way. "t" may as well be a temperature."""
    name = sample.names[column]
    unit = unit_of(sample, column)
    is_t = sample.table.names[column] == "t"
    if not (is_t or _ELAPSED_NAME.fullmatch(name) or (unit and re.match(r"t[\W_]", name))):
        return False
    steps = np.diff(as_floats(pl.Series(sample.cells(column), dtype=pl.String)).drop_nulls().to_numpy())
    forward = (steps > 0).sum()
    back = (steps < 0).sum()
    if len(sample.names) == 1:
        return False
    if len(steps) < _FEWEST_STEPS:
        return (is_t or column == 0) and not (forward and back)
    return bool(max(forward, back) >= _FORWARD * max(forward + back, 1))
