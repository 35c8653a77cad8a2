"""One or several columns as the time of each row."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from online_markov.io import clocks
from online_markov.io.base import InputError, show
from online_markov.io.sample import Sample
from online_markov.io.table import join
from online_markov.io.time_columns import origin_of, parts_of, unit_of
from online_markov.io.times import Times, as_floats

_PERIOD = r"^(.*?\d:\d\d(?::\d\d)?(?: ?[AP]M)?)\s*(?:[-–]|to|bis)(\s*.*\d:\d\d.*)$"
_OFFSET = r"([-+])(\d\d):?(\d\d)?\s*$"
_MOST_OFFSETS = 4  # in a log's first rows; more are the ends of periods, as in "10:00-11:00"
_MOST_MISFITS = 10  # numbers that are no time of day; more show that the first rows were misread
_FIRST_OF_1900S = 69  # two-digit years from this one on, as strftime has it


class Timeline:
    """Reads a log's time columns.

    Their cells are joined with spaces and read as one, unless they are parts such as a year and a month, or
    a date and a time of day with no colon. A period such as "10:00 - 10:15" is read as its start.

    Parameters
    ----------
    sample
        The table.
    columns
        Its time columns.
    form
        The user's `--time-format`, if any.
    """

    def __init__(self, sample: Sample, columns: list[int], form: str | None) -> None:
        self._sample = sample
        self._columns = columns
        cells = [pl.Series(sample.cells(column), dtype=pl.String) for column in columns]
        parts = parts_of(sample, columns) if len(columns) > 1 and form is None else {}
        self._parts = {part: columns.index(column) for part, column in parts.items()}
        self._in_parts = "year" in parts and bool(parts.keys() & {"month", "day of year"})
        dates = (
            [self._parts.get(part) for part in ("year", "month", "day", "day of year")]
            if self._in_parts
            else [0]
        )
        self._clock = [i for i in range(len(columns)) if i not in dates]  # among `columns`, like `_parts`
        self._clock_form = None if form else self._find_clock_form(cells)
        self._periods = False  # so that `_text` leaves the ends of periods on, for the test of them
        self._periods = form is None and _are_periods(self._text(cells))
        self._times: Times | None = None
        self._misfits = 0
        if len(columns) == 1 and self._clock_form:
            self._clock = [0]
        else:
            if "day of year" in parts and "month" not in parts:
                form = "%Y-%j"
            is_date = bool(self._clock_form) or sample.names[columns[0]].startswith(("dat", "yy"))
            unit = unit_of(sample, columns[0]) if len(columns) == 1 else None
            origin = origin_of(sample, columns[0]) if unit else 0.0
            self._times = Times(form, self._text(cells), self._whole, unit, is_date, origin)
        self.utc = bool(self._times and self._times.utc)

    def __str__(self) -> str:
        return " and ".join(str(part) for part in (self._times, self._clock_form) if part)

    def read(self, cells: list[pl.Series]) -> np.ndarray:
        """Epoch seconds from the time columns' cells, with NaN for a row that has no time."""
        times = self._times.read(self._text(cells)) if self._times else np.zeros(len(cells[0]))
        if self._clock_form is None:
            return times
        if self._clock_form == "parts":
            return times + clocks.from_parts(*(as_floats(cells[i]).to_numpy() for i in self._clock_parts()))
        clock = cells[self._clock[0]]
        seconds = clocks.read(clock, self._clock_form)
        misfits = np.isnan(seconds) & ~np.isnan(times) & as_floats(clock).is_not_null().to_numpy()
        self._misfits += int(misfits.sum())
        if self._misfits > _MOST_MISFITS:
            raise self._unknown_clock(clock.filter(misfits)[0])
        return times + seconds

    def offsets(self, cells: list[pl.Series]) -> np.ndarray | None:
        """Each row's offset from UTC in seconds, with NaN for none. None if the log gives none."""
        if self._times is None or not self._times.has_offsets:
            return None
        return read_offsets(self._text(cells))

    def _clock_parts(self) -> list[int]:
        return [self._parts[part] for part in ("hour", "minute", "second") if part in self._parts]

    def _find_clock_form(self, cells: list[pl.Series]) -> str | None:
        """How the time of day is written, if it cannot be read as the rest of the date's text."""
        if len(cells) == 1:
            return self._lone_clock_form(cells[0])
        if self._parts.keys() >= {"hour", "minute"} and len(self._clock) == len(self._clock_parts()):
            return "parts"
        if len(self._clock) != 1 or not self._sample.rows:
            return None
        clock = cells[self._clock[0]]
        column = self._columns[self._clock[0]]
        if 2 * clock.str.contains(":", literal=True).sum() > len(clock):
            # After a date that is a bare number, it would make no text that a known format reads.
            after_number = self._sample.kind(self._columns[0]) == "number"
            return clocks.best_form(clock) if after_number else None
        unit = unit_of(self._sample, column)
        if form := unit if unit in ("ms", "s", "min") else clocks.best_form(clock):
            return form
        if self._sample.kind(column) == "number":
            raise self._unknown_clock(clock[-1])
        return None

    def _lone_clock_form(self, cells: pl.Series) -> str | None:
        """A lone column of numbers such as 0959 and 1000 is a time of day if it steps evenly only as one."""
        if (
            unit_of(self._sample, self._columns[0])
            or not cells.str.contains(r"^(\d\d\.\d\d|\d{3,6}|0)$").all()
        ):
            return None
        form = clocks.best_form(cells)
        if (
            form not in ("hours.minutes", "HHMM", "HHMMSS")
            or self._sample.names[self._columns[0]][:3] == "dat"
        ):
            return None
        as_clock = clocks.regularity(clocks.read(cells, form))
        as_count = clocks.regularity(as_floats(cells).to_numpy())
        return (
            form
            if as_clock > as_count or (as_clock == as_count and cells.str.contains(r"^0\d\.").any())
            else None
        )

    def _unknown_clock(self, cell: str) -> InputError:
        return InputError(
            f"the time of day {show(cell)} is in no known format, or not in that of the first rows. "
            "Give --time-format the strftime format of the time columns, joined with spaces"
        )

    def _text(self, cells: list[pl.Series]) -> pl.Series:
        """The text that `Times` reads."""
        date = self._date_from_parts(cells) if self._in_parts else cells[0]
        text = join([date, *([] if self._clock_form else [cells[i] for i in self._clock])], " ")
        return text.str.replace(_PERIOD, "${1}") if self._periods else text

    def _date_from_parts(self, cells: list[pl.Series]) -> pl.Series:
        parts = {part: cells[i].str.strip_chars().str.strip_suffix(".0") for part, i in self._parts.items()}
        year = parts["year"].cast(pl.Int64, strict=False)
        year += (year < 100).cast(pl.Int64) * (1900 + 100 * (year < _FIRST_OF_1900S).cast(pl.Int64))
        if "month" not in parts:
            return year.cast(pl.String) + "-" + parts["day of year"]
        return year.cast(pl.String) + "-" + parts["month"] + "-" + parts.get("day", "1")

    def _whole(self) -> Iterator[pl.Series]:
        return (self._text(cells.columns) for cells in self._sample.table.scan(self._columns))


def _are_periods(texts: pl.Series) -> bool:
    """Whether times end in a dash and another time that is no offset from UTC."""
    ends = texts.str.extract(_PERIOD, 2).drop_nulls()
    like_offsets = ends.str.contains(r"^(0\d|1[0-2]):[03]0$").all() and ends.n_unique() <= _MOST_OFFSETS
    return 2 * len(ends) > len(texts) and not like_offsets


def read_offsets(stamps: pl.Series) -> np.ndarray:
    """The offsets from UTC that written times end with, in seconds, with NaN for none."""
    endings = stamps.str.strip_chars().str.tail(len("+01:00"))
    different = endings.unique()
    sign, hours, minutes = different.str.extract_groups(_OFFSET).struct.unnest().get_columns()
    seconds = (sign + "1").cast(pl.Float64) * (
        3_600 * as_floats(hours) + 60 * as_floats(minutes).fill_null(0)
    )
    offsets = endings.replace_strict(different, seconds, default=None, return_dtype=pl.Float64)
    return offsets.to_numpy()
