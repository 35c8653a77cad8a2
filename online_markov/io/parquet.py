"""Parquet. Its cells pass through text, so that they are read by the same rules as any others."""

from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from online_markov.io.base import InputError, Tally
from online_markov.io.source import Source
from online_markov.io.table import HEAD_LINES, Cells, Table, check_width


class Parquet(Table):
    form = "Parquet"
    _CELLS = 2**19  # read at a time

    def __init__(self, source: Source) -> None:
        try:
            self._frame = pl.scan_parquet(source.seekable())
            schema = self._frame.collect_schema()
            self.names = [
                name for name, dtype in schema.items() if not dtype.is_nested() and dtype != pl.Binary
            ]
            check_width(len(self.names))
            self._rows = self._frame.select(pl.len()).collect().item()
            head = self._text(range(len(self.names))).head(HEAD_LINES).fill_null("").collect()
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise InputError(f"the Parquet data cannot be read: {error}") from None
        self.sample = [list(row) for row in head.rows()]

    def read(self, columns: list[int], tally: Tally) -> Iterator[Cells]:
        for cells in self.scan(columns):
            self.progress = cells.lines[-1] / self._rows
            yield cells

    def scan(self, columns: list[int]) -> Iterator[Cells]:
        step = max(self._CELLS // len(columns), 1)
        for start in range(0, self._rows, step):
            try:
                frame = self._text(columns).slice(start, step).collect()
            except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
                raise InputError(f"the Parquet data cannot be read: {error}") from None
            yield Cells(frame.get_columns(), np.arange(start, start + len(frame)) + 1)

    def _text(self, columns: Iterable[int]) -> pl.LazyFrame:
        schema = self._frame.collect_schema()
        picked: list[pl.Expr] = []
        for column in columns:
            name = self.names[column]
            cells, dtype = pl.nth(schema.names().index(name)), schema[name]
            if isinstance(dtype, pl.Duration):
                cells = cells.dt.total_microseconds() / 1e6
            picked.append(cells.cast(pl.String).alias(str(len(picked))))
        return self._frame.select(picked)
