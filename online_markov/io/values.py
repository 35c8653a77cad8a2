"""The columns of readings as numbers or labels, and a running flag."""

import functools

import numpy as np
import polars as pl

from online_markov.io.base import (
    LONGEST_KEY,
    MISSING_WORDS,
    NOT_NUMBERS,
    InputError,
    ReadOptions,
    Tally,
    show,
)
from online_markov.io.columns import Columns
from online_markov.io.header import NUMBERS, TIME_NAME
from online_markov.io.numbers import Marks, Numbers
from online_markov.io.sample import Sample
from online_markov.io.units import Units, split_units

_VERSION_WORDS = ("version", "firmware", "fw", "rev")  # 1.2 under these shows no decimal mark
_RUNNING = ["yes", "y", "run", "running", "active", "auto"]  # beside "on", "true" and numbers other than 0
_STOPPED = ["no", "n", "stop", "stopped", "idle", "standby", "inactive"]


class Values:
    """Reads the columns of readings."""

    def __init__(self, sample: Sample, columns: Columns, options: ReadOptions, tally: Tally) -> None:
        self._sample = sample
        self._columns = columns
        self._tally = tally
        self._absent = [*MISSING_WORDS, *(text.strip().lower() for text in options.missing)]
        elsewhere = functools.cache(self._marks_of_log)
        self._readers = {
            i: (Numbers(options.decimal, options.missing, sample.table.continental, elsewhere), Units())
            for i, column in enumerate(columns.value)
            if column not in columns.labels
        }

    def numbers(self, cells: list[pl.Series], keys: np.ndarray, lines: np.ndarray) -> np.ndarray:
        """The readings, by row and column, with NaN for a missing one and for a label.

        Parameters
        ----------
        cells
            The columns of readings.
        keys, lines
            Each row's key as a number, and its line.
        """
        values = np.full((len(cells), len(lines)), np.nan)
        for i, (numbers, units) in self._readers.items():
            values[i], unread = _read_with_units(cells[i], keys, numbers, units)
            if len(unread):
                self._tally.add(NOT_NUMBERS, len(unread), lines[unread[0]], cells[i][int(unread[0])])
        return values.T

    def labels(self, cells: list[pl.Series]) -> np.ndarray | None:
        """The labels, by row and column: None for a missing one or a number; or None if there are none."""
        if not self._columns.labels:
            return None
        labels = np.full((len(cells[0]), len(cells)), None, object)
        for i in (i for i in range(len(cells)) if i not in self._readers):
            text = cells[i].fill_null("").str.strip_chars().str.normalize("NFC")
            if (long := text.str.len_chars() > LONGEST_KEY).any():
                raise InputError(
                    f"the label {show(text.filter(long)[0])} is longer than {LONGEST_KEY:,} characters"
                )
            present = ~text.str.to_lowercase().is_in(self._absent).to_numpy()
            labels[present, i] = text.filter(present).to_list()
        return labels

    def _marks_of_log(self) -> Marks:
        """What all the columns of numbers show of the decimal mark, whichever of them are being read."""
        sample = self._sample
        marks = Marks()
        if sample.table.typed:
            return marks
        columns = [
            c
            for c, name in enumerate(sample.names)
            if sample.kind(c) in (*NUMBERS, "blank")
            and c not in self._columns.time + self._columns.key
            and not TIME_NAME.fullmatch(name)
            and not any(word in name for word in _VERSION_WORDS)
        ]
        marks.count(pl.Series([row[c] for row in sample.table.sample for c in columns], dtype=pl.String))
        for cells in sample.table.scan(columns) if sample.table.continental and columns else ():
            if marks.shown:
                break
            marks.count(pl.concat(cells.columns))
        return marks


def _read_with_units(
    cells: pl.Series, keys: np.ndarray, numbers: Numbers, units: Units
) -> tuple[np.ndarray, np.ndarray]:
    """A column's values, and the indices of the cells that made no sense."""
    values, unread = numbers.read(cells)
    rows = unread
    names: list[str] = []
    if len(unread):
        digits, unit = split_units(cells.gather(unread))
        has_unit = unit.is_not_null().to_numpy()
        rows = unread[has_unit]
        values[rows], bad = numbers.read(digits.drop_nulls())
        unread = np.union1d(unread[~has_unit], rows[bad])
        names = unit.drop_nulls().to_list()
    stray = units.convert(values, keys, rows, names)
    return values, np.union1d(unread, stray) if len(stray) else unread


class RunningFlag:
    """Reads the column that says whether a machine is running."""

    def __init__(self, sample: Sample, column: int, options: ReadOptions, tally: Tally) -> None:
        self._numbers = Numbers(options.decimal, options.missing)
        self._tally = tally
        cells = pl.Series(sample.cells(column), dtype=pl.String)
        flags, unread = self._read(cells)
        if len(unread) and np.isnan(flags).all():
            raise InputError(
                f"--only-when needs a column of flags, such as 1 and 0, not {show(cells[int(unread[0])])}"
            )

    def read(self, cells: pl.Series, lines: np.ndarray) -> np.ndarray:
        """1 where it runs, 0 where it does not, and NaN where the cell does not say."""
        flags, unread = self._read(cells)
        if len(unread):
            self._tally.add(
                "running flags that could not be read", len(unread), lines[unread[0]], cells[int(unread[0])]
            )
        return flags

    def _read(self, cells: pl.Series) -> tuple[np.ndarray, np.ndarray]:
        words = dict.fromkeys(_RUNNING, "1") | dict.fromkeys(_STOPPED, "0")
        numbers, unread = self._numbers.read(cells.str.strip_chars().str.to_lowercase().replace(words))
        return np.where(np.isnan(numbers), np.nan, numbers != 0), unread
