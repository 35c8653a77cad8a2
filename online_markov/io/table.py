"""What every format is read as: named columns of text cells."""

import abc
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from online_markov.io.base import MOST_COLUMNS, InputError, Tally
from online_markov.io.source import Block, Source

HEAD_LINES = 1_000  # how much of a log its layout is worked out from


class Cells(NamedTuple):
    """Some rows of the wanted columns."""

    columns: list[pl.Series]  # of text
    lines: np.ndarray  # the line that each row came from


class Wanted(NamedTuple):
    """The columns to read, by their positions from 0."""

    needed: list[int]  # a row is skipped if one of these cells is damaged
    extra: list[int]  # these are null where they are damaged

    @property
    def columns(self) -> list[int]:
        return self.needed + self.extra


class Table(abc.ABC):
    """A log in any format."""

    names: list[str]  # "" for a column with no name
    units: Sequence[str] = ()  # the row below the names, if it is no reading
    sample: list[list[str]]  # the first rows, each as wide as `names`
    form: str  # for the user
    continental = False  # whether the format is one in which 1.234 often means 1234
    typed = True  # whether the format has numbers of its own, which always have a decimal point
    progress: float = 0.0  # the share that has been read

    @abc.abstractmethod
    def read(self, wanted: Wanted, tally: Tally) -> Iterator[Cells]:
        """These columns, a block at a time. A row that is left out is counted."""

    @abc.abstractmethod
    def scan(self, columns: list[int]) -> Iterator[Cells]:
        """A second pass, to settle a doubt. Nothing, for a pipe."""

    def order_by(self, column: int) -> None:  # noqa: B027
        """Put the rows in the order of this column, if the format gives them no order of their own."""

    def close(self) -> None:  # noqa: B027
        """Remove any temporary file."""


def check_width(width: int) -> None:
    """Refuse a table with too many columns."""
    if width > MOST_COLUMNS:
        raise InputError(f"there are more than {MOST_COLUMNS:,} columns")


def join(columns: list[pl.Series], mark: str) -> pl.Series:
    """The cells of several columns, row by row, with `mark` between them."""
    if len(columns) == 1:
        return columns[0]
    parts = [pl.lit(column).fill_null("").str.strip_chars() for column in columns]
    return pl.select(pl.concat_str(parts, separator=mark)).to_series()


def is_blank(cells: pl.Series) -> np.ndarray:
    """Whether each cell is empty."""
    return (cells.fill_null("").str.strip_chars() == "").to_numpy()


class Text(Table):
    """A table that is read from lines."""

    def __init__(self, source: Source, blocks: Iterator[Block]) -> None:
        self._source = source
        self._blocks = blocks

    def read(self, wanted: Wanted, tally: Tally) -> Iterator[Cells]:
        for cells in self._parse(self._blocks, wanted, tally):
            self.progress = self._source.position / (self._source.size or 1)
            yield cells

    def scan(self, columns: list[int]) -> Iterator[Cells]:
        tally = Tally()  # the first pass counts
        for cells in self._parse(self._source.again(), Wanted([], columns), tally):
            tally.unreadable.clear()
            yield cells

    @abc.abstractmethod
    def _parse(self, blocks: Iterable[Block], wanted: Wanted, tally: Tally) -> Iterator[Cells]: ...
