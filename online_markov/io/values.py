"""The columns of readings as numbers or labels, and a running flag."""

import functools

import numpy as np
import polars as pl

from online_markov.io.base import (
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

UNREAD_FLAGS = "running flags that could not be read"
_VERSION_WORDS = ("version", "firmware", "fw", "rev")  # 1.2 under these shows no decimal mark
_RUNNING = ["yes", "y", "run", "running", "active", "auto"]  # beside "on", "true" and numbers other than 0
_STOPPED = ["no", "n", "stop", "stopped", "idle", "standby", "inactive"]


class Values:
    """Reads the columns of readings."""

    def __init__(self, sample: Sample, columns: Columns, options: ReadOptions, tally: Tally) -> None:
        self._sample = sample
        self._columns = columns
        self._tally = tally
        self._missing = options.missing
        elsewhere = functools.cache(self._marks_of_log)
        self._readers = [
            (Numbers(options.decimal, options.missing, sample.table.continental, elsewhere), Units())
            for _ in columns.value
        ]

    def numbers(
        self, cells: list[pl.Series], keys: np.ndarray, lines: np.ndarray, labelled: np.ndarray | None
    ) -> np.ndarray:
        """The readings, by row and column, with NaN for a missing one and for a label.

        Parameters
        ----------
        cells
            The columns of readings.
        keys, lines
            Each row's key as a number, and its line.
        labelled
            Which cells hold labels, by row and column, if any do.
        """
        values = np.full((len(cells), len(lines)), np.nan)
        for i, (column, (numbers, units)) in enumerate(zip(cells, self._readers, strict=True)):
            if labelled is not None and labelled[:, i].any():
                column = column.set(pl.Series(labelled[:, i]), "")
            values[i], unread = _read_with_units(column, keys, numbers, units)
            if len(unread):
                self._tally.add(NOT_NUMBERS, len(unread), lines[unread[0]], column[int(unread[0])])
        return values.T

    def labels(self, cells: list[pl.Series], labelled: np.ndarray) -> np.ndarray:
        """The labels in those cells, by row and column, with None for a missing one and in other cells."""
        labels = np.full(labelled.shape, None, object)
        for i in np.flatnonzero(labelled.any(axis=0)).tolist():
            labels[labelled[:, i], i] = read_labels(cells[i].filter(labelled[:, i]), self._missing)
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
        flags, unread = read_flags(cells, self._numbers)
        if len(unread) and np.isnan(flags).all():
            raise InputError(
                f"--only-when needs a column of flags, such as 1 and 0, not {show(cells[int(unread[0])])}"
            )

    def read(self, cells: pl.Series, lines: np.ndarray) -> np.ndarray:
        """1 where it runs, 0 where it does not, and NaN where the cell does not say."""
        flags, unread = read_flags(cells, self._numbers)
        if len(unread):
            self._tally.add(UNREAD_FLAGS, len(unread), lines[unread[0]], cells[int(unread[0])])
        return flags


def read_flags(cells: pl.Series, numbers: Numbers) -> tuple[np.ndarray, np.ndarray]:
    """Running flags as 1, 0 or NaN, and the indices of the cells that made no sense."""
    words = dict.fromkeys(_RUNNING, "1") | dict.fromkeys(_STOPPED, "0")
    flags, unread = numbers.read(cells.str.strip_chars().str.to_lowercase().replace(words))
    return np.where(np.isnan(flags), np.nan, flags != 0), unread


def read_labels(cells: pl.Series, missing: tuple[str, ...]) -> list[str | None]:
    """Cells as labels, with None for a word that means no reading.

    Truth values and whole numbers get one spelling, since an export and a message may write them differently.
    """
    absent = [*MISSING_WORDS, *(word.strip().lower() for word in missing)]
    text = cells.fill_null("").str.strip_chars().str.normalize("NFC").str.replace(r"^(-?\d+)\.0+$", "${1}")
    lower = text.str.to_lowercase()
    return lower.zip_with(lower.is_in(["true", "false"]), text).set(lower.is_in(absent), None).to_list()
