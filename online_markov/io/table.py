"""What every format is read as: named columns of text cells."""

import abc
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from online_markov.io.base import MOST_COLUMNS, InputError, Tally
from online_markov.io.source import Block, Source

HEAD_LINES = 1_000  # how much of a log its layout is worked out from


class Cells(NamedTuple):
    columns: list[pl.Series]  # of text
    lines: np.ndarray  # the line that each row came from


class Table(abc.ABC):
    names: list[str]  # "" for a column with no name
    sample: list[list[str]]  # the first rows, each as wide as `names`
    form: str  # for the user
    continental = False  # whether the format is one in which 1.234 often means 1234
    progress: float = 0.0  # the share that has been read

    @abc.abstractmethod
    def read(self, columns: list[int], tally: Tally) -> Iterator[Cells]:
        """These columns, a block at a time. A row that is left out is counted."""

    @abc.abstractmethod
    def scan(self, columns: list[int]) -> Iterator[Cells]:
        """A second pass, to settle a doubt. Nothing, for a pipe."""


def check_width(width: int) -> None:
    if width > MOST_COLUMNS:
        raise InputError(f"there are more than {MOST_COLUMNS:,} columns")


class Text(Table):
    def __init__(self, source: Source, blocks: Iterator[Block]) -> None:
        self._source, self._blocks = source, blocks

    def read(self, columns: list[int], tally: Tally) -> Iterator[Cells]:
        for cells in self._parse(self._blocks, columns, tally):
            self.progress = self._source.position / (self._source.size or 1)
            yield cells

    def scan(self, columns: list[int]) -> Iterator[Cells]:
        return self._parse(self._source.again(), columns, Tally())

    @abc.abstractmethod
    def _parse(self, blocks: Iterable[Block], columns: list[int], tally: Tally) -> Iterator[Cells]: ...
