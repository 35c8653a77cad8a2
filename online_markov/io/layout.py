"""Lines of delimited text as columns of cells."""

import functools
from dataclasses import dataclass

import numpy as np
import polars as pl

from online_markov.io.base import FEW_ROWS, Tally
from online_markov.io.header import Row
from online_markov.io.ragged import Alignment, ShortRows, is_cut
from online_markov.io.table import Cells

_NEARBY = 100  # rows that a short row is compared with


@dataclass(frozen=True)
class Lines:
    """Lines of a log, side by side with their unquoted rows."""

    first: int  # the number of the first line
    raw: list[str]
    rows: list[str]  # "" for a line that holds no row of its own
    mark: str  # between the cells of a row

    @functools.cached_property
    def series(self) -> pl.Series:
        """The rows."""
        return pl.Series(self.rows, dtype=pl.String)

    def part(self, start: int, stop: int) -> "Lines":
        """The lines from index `start` up to `stop`."""
        return Lines(self.first + start, self.raw[start:stop], self.rows[start:stop], self.mark)


class Layout:
    """Takes cells from the rows under one header.

    Parameters
    ----------
    names
        The header.
    positions, needed
        The columns to take, and how many of the first of them a row is of no use without.
    head
        The header's line and some whole rows below it, which show where aligned columns stand.
    """

    def __init__(self, names: Row, positions: list[int], needed: int, head: list[str]) -> None:
        self.names = names
        self._needed = [position for position in positions[:needed] if position < len(names)]
        self._nearby: list[Row] = []  # the last rows of the block before
        self._head = head
        self._positions = positions
        cells = pl.first().list
        self._picks = [cells.get(c, null_on_oob=True).alias(str(i)) for i, c in enumerate(positions)]

    def without_cut(self, lines: Lines, tally: Tally) -> Lines:
        """The lines, less the last if the input stops in the middle of it."""
        if not lines.rows or not lines.raw[-1].strip():
            return lines
        last = lines.rows[-1].split(lines.mark)
        before = self._recent(lines.part(0, len(lines.rows) - 1))
        too_few = len(last) < len(self.names) and not self._short_rows([*before, last]).is_sound(last)
        if not (too_few or lines.raw[-1].count('"') % 2 or is_cut(last, before, self._needed)):
            return lines
        tally.add("cut-off last line skipped", 1, lines.first + len(lines.rows) - 1, lines.raw[-1])
        return lines.part(0, len(lines.rows) - 1)

    def cells(self, lines: Lines, aligned: bool, tally: Tally) -> Cells:
        """The cells of these lines. Empty rows are left out, and damaged ones are counted too."""
        width = len(self.names)
        columns, counts, keep = self._split(lines)
        if aligned and (counts < width).any():
            lines = self._aligned(lines, counts)
            columns, counts, keep = self._split(lines)
        judges: dict[int, ShortRows] = {}  # for each stretch of rows, as a logger's habit may change
        for i in np.flatnonzero(keep & (counts != width)).tolist():
            row = lines.rows[i].split(lines.mark)
            if len(row) > width:
                keep[i] = not "".join(row[width:]).strip()
            else:
                if (stretch := i // _NEARBY) not in judges:
                    judges[stretch] = self._short_rows(self._recent(lines, (stretch + 1) * _NEARBY))
                keep[i] = judges[stretch].is_sound(row)
            if not keep[i]:
                tally.skip("rows skipped for the wrong number of cells", lines.first + i, lines.raw[i])
        self._nearby = self._recent(lines)
        if not keep.all():
            columns = [column.filter(keep) for column in columns]
        return Cells(columns, lines.first + np.flatnonzero(keep))

    def _split(self, lines: Lines) -> tuple[list[pl.Series], np.ndarray, np.ndarray]:
        """The wanted columns, each row's number of cells, and whether it has anything in them."""
        if len(lines.rows) <= FEW_ROWS:
            rows = [row.split(lines.mark) for row in lines.rows]
            columns = [
                pl.Series([row[c] if c < len(row) else None for row in rows], dtype=pl.String)
                for c in self._positions
            ]
            filled = [bool(row.strip(" \t" + lines.mark)) for row in lines.rows]
            return columns, np.array([len(row) for row in rows]), np.array(filled, bool)
        split = lines.series.str.split(lines.mark)
        is_filled = lines.series.str.strip_chars(" \t" + lines.mark) != ""
        columns = split.to_frame().select(self._picks).get_columns()
        return columns, split.list.len().to_numpy(), is_filled.to_numpy(writable=True)

    def _short_rows(self, nearby: list[Row]) -> ShortRows:
        return ShortRows(nearby, self.names, self._needed)

    def _recent(self, lines: Lines, stop: int | None = None) -> list[Row]:
        """The last rows up to `stop`, from earlier blocks too."""
        stop = len(lines.rows) if stop is None else min(stop, len(lines.rows))
        rows = [row.split(lines.mark) for row in lines.rows[max(stop - _NEARBY, 0) : stop] if row.strip()]
        return (self._nearby + rows)[-_NEARBY:]

    def _aligned(self, lines: Lines, counts: np.ndarray) -> Lines:
        """The lines, with the words of the short ones put in the columns that they stand under."""
        rows = list(lines.rows)
        whole = [lines.raw[i] for i in np.flatnonzero(counts == len(self.names))[:_NEARBY]]
        alignment = Alignment(self._head + whole, len(self.names))
        for i in np.flatnonzero(counts < len(self.names)).tolist():
            if row := alignment.place(lines.raw[i]):
                rows[i] = lines.mark.join(row)
        return Lines(lines.first, lines.raw, rows, lines.mark)
