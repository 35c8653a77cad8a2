"""Parquet. Its cells pass through text, so that they are read by the same rules as any others."""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

import numpy as np
import polars as pl

from online_markov.io.base import InputError, Tally, show
from online_markov.io.table import HEAD_LINES, Cells, Table, Wanted, check_width

SIGNATURE = b"PAR1"
_CELLS = 2**19  # read at a time
_LONGEST_NUMBER = 20  # digits in a file's name that sort as a number: enough for 64 bits
_FIXED_OFFSET = re.compile(r"(?:UTC|GMT)?([-+])(\d\d):?(\d\d)")


class Parquet(Table):
    """A Parquet file, or a folder of them. A field of a struct is named by its path, as in "data.temp"."""

    def __init__(self, source: IO[bytes] | Path) -> None:
        # Polars refuses a zone such as +05:30 otherwise, though the instants do not depend on it.
        os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
        self._scratch = contextlib.ExitStack()
        self._is_folder = isinstance(source, Path)
        self.form = "a folder of Parquet" if self._is_folder else "Parquet"
        with _explained():
            self._frame = _folder(source) if isinstance(source, Path) else _flat(pl.scan_parquet(source))
            self.names = self._frame.collect_schema().names()
            check_width(len(self.names))
            self._rows = self._frame.select(pl.len()).collect().item()
            self._take_sample()

    def read(self, wanted: Wanted, tally: Tally) -> Iterator[Cells]:
        for cells in self.scan(wanted.columns):
            self.progress = cells.lines[-1] / self._rows
            yield cells

    def scan(self, columns: list[int]) -> Iterator[Cells]:
        step = max(_CELLS // len(columns), 1)
        for start in range(0, self._rows, step):
            with _explained():
                frame = self._text(columns, start, step)
            yield Cells(frame.get_columns(), np.arange(start, start + len(frame)) + 1)

    def order_by(self, column: int) -> None:
        """Sort a folder, since Spark and its like deal rows out to the files in any order."""
        as_written = self._frame.collect_schema().dtypes()[column] == pl.String
        if not self._is_folder or (
            as_written and not all(re.match(r"\d{4}-|$", r[column]) for r in self.sample)
        ):
            return
        path = Path(self._scratch.enter_context(tempfile.TemporaryDirectory()), "sorted.parquet")
        with _explained():
            self._frame.sort(pl.nth(column), maintain_order=True, nulls_last=True).sink_parquet(path)
            self._frame = pl.scan_parquet(path, glob=False)
            self._take_sample()

    def close(self) -> None:
        self._scratch.close()

    def _take_sample(self) -> None:
        head = self._text(range(len(self.names)), 0, HEAD_LINES)
        self.sample = [list(row) for row in head.fill_null("").rows()]

    def _text(self, columns: Iterable[int], start: int, count: int) -> pl.DataFrame:
        cells = [pl.nth(column).cast(pl.String).alias(str(i)) for i, column in enumerate(columns)]
        return self._frame.slice(start, count).select(cells).collect()


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise InputError(f"the Parquet data cannot be read: {str(error).splitlines()[0]}") from None


def _folder(folder: Path) -> pl.LazyFrame:
    """All the files below a folder. A subfolder named like "sensor=a" gives its rows that column."""
    frames = []
    for path in sorted(_data_files(folder), key=_natural):
        subfolders = path.relative_to(folder).parts[:-1]
        pairs = (name.split("=", 1) for name in subfolders if "=" in name)
        partitions = {unquote(name): unquote(value) for name, value in pairs}
        frame = _flat(pl.scan_parquet(path, glob=False, hive_partitioning=False))
        added = partitions.keys() - frame.collect_schema().keys()
        frames.append(frame.with_columns(pl.lit(partitions[name]).alias(name) for name in sorted(added)))
    if not frames:
        raise InputError("there is nothing in it")
    return pl.concat(frames, how="diagonal_relaxed")


def _data_files(folder: Path) -> Iterator[Path]:
    """The files below a folder, less hidden ones and markers such as "_SUCCESS"."""
    if (folder / "_delta_log").exists() or any(folder.glob("metadata/*.metadata.json")):
        raise InputError("it is a Delta or Iceberg table, whose files hold deleted rows too. Export it")
    for path in folder.rglob("*"):
        name = path.relative_to(folder)
        if path.is_file() and not any(part[0] in "._" and "=" not in part for part in name.parts):
            with path.open("rb") as file:
                if file.read(len(SIGNATURE)) != SIGNATURE:
                    raise InputError(f"a folder must hold only Parquet, and {show(str(name))} is not that")
            yield path


def _natural(path: Path) -> str:
    """A key by which "part-2" comes before "part-10"."""
    return re.sub(r"\d+", lambda number: number[0].zfill(_LONGEST_NUMBER), str(path))


def _flat(frame: pl.LazyFrame) -> pl.LazyFrame:
    schema = frame.collect_schema()
    return frame.select(
        leaf for i, (name, dtype) in enumerate(schema.items()) for leaf in _leaves(pl.nth(i), name, dtype)
    )


def _leaves(cells: pl.Expr, name: str, dtype: Any) -> Iterator[pl.Expr]:
    """The plain columns within a column. Lists and binary data have none."""
    if isinstance(dtype, pl.Struct):
        for i, field in enumerate(dtype.fields):
            yield from _leaves(cells.struct[i], f"{name}.{field.name}", field.dtype)
    elif isinstance(dtype, pl.Duration):
        yield (cells.dt.total_microseconds() / 1e6).alias(name)
    elif isinstance(dtype, pl.Datetime) and (offset := _FIXED_OFFSET.fullmatch(dtype.time_zone or "")):
        sign, hours, minutes = offset.groups()
        local = (
            cells.to_physical()
            .cast(pl.Datetime(dtype.time_unit))
            .dt.offset_by(f"{sign.strip('+')}{hours}h{minutes}m")
        )
        yield (local.cast(pl.String) + f"{sign}{hours}:{minutes}").alias(name)
    elif not dtype.is_nested() and dtype != pl.Binary:
        yield cells.alias(name)
