"""Readings and their verdicts as rows of CSV or JSON Lines."""

import io
import os
import stat
from typing import IO

import numpy as np
import polars as pl

from online_markov.detect.verdict import REASONS, Verdicts
from online_markov.io.batch import Batch

_FIELDS = ("surprise", "score", "p_value", "alarm", "expected", "low", "high", "reason", "incident", "ready")
SILENT = len(REASONS)  # the reason that a live feed gives for a sensor that has stopped sending
_FORMULA = r"^[=+\-@\t\r]"  # a spreadsheet would run a cell that starts with one of these


def frame(batch: Batch, verdicts: Verdicts, keyed: bool = True, utc: bool = True) -> pl.DataFrame:
    """One row a reading, with null for what is unknown. `utc` puts a Z on the times."""
    return _columns(batch, verdicts, keyed).with_columns(_iso(utc), _reason(""))


def _columns(batch: Batch, verdicts: Verdicts, keyed: bool) -> pl.DataFrame:
    arrays = {"time": np.rint(batch.times * 1e6), "key": batch.keys, "value": batch.values}
    arrays |= {name: verdicts.records[name] for name in _FIELDS}
    columns = []
    for name, array in arrays.items():
        if array.dtype.kind == "f":
            columns.append(pl.Series(name, np.where(np.isinf(array), np.nan, array), nan_to_null=True))
        elif name != "key":
            columns.append(pl.Series(name, np.ascontiguousarray(array)))
        elif keyed:
            columns.append(pl.Series(name, array.tolist(), pl.String))
    return pl.DataFrame(columns)


def _iso(utc: bool) -> pl.Expr:
    micros = pl.col("time").cast(pl.Int64).cast(pl.Datetime("us"))
    return micros.dt.to_string("%Y-%m-%dT%H:%M:%S%.f" + "Z" * utc)


def _reason(none: str | None) -> pl.Expr:
    names = pl.Series("reason", [name or none for name in (*REASONS, "silent")])
    return pl.lit(names).gather(pl.col("reason"))


class RowWriter:
    """Writes each batch at once and flushes it. CSV starts with a header, unless `header` is False."""

    def __init__(
        self,
        stream: IO[bytes],
        form: str = "csv",
        *,
        keyed: bool = True,
        utc: bool = True,
        alarms_only: bool = False,
        header: bool = True,
    ) -> None:
        self._stream, self._form, self._keyed = stream, form, keyed
        self._as_text = [_iso(utc), _reason(None if form == "csv" else "")]
        if keyed and form == "csv":
            self._as_text.append(pl.col("key").str.replace(_FORMULA, "'$0"))
        self._alarms_only, self._header = alarms_only, header and form == "csv"

    def write(self, batch: Batch, verdicts: Verdicts) -> None:
        if self._alarms_only:
            batch, verdicts = batch[verdicts.alarm], Verdicts(verdicts.records[verdicts.alarm])
        if not len(batch) and not self._header:
            return
        rows, text = _columns(batch, verdicts, self._keyed).with_columns(self._as_text), io.BytesIO()
        if self._form == "csv":
            rows.write_csv(text, include_header=self._header)
        else:
            rows.write_ndjson(text)
        self._header = False
        rest = text.getbuffer()
        while rest:  # a signal can cut a large write short
            rest = rest[self._stream.write(rest) :]
        self._stream.flush()

    def sync(self) -> None:
        """Make the rows as durable as the checkpoint that will follow."""
        try:
            descriptor = self._stream.fileno()
        except io.UnsupportedOperation:  # a stream in memory
            return
        if stat.S_ISREG(os.fstat(descriptor).st_mode):
            os.fsync(descriptor)
