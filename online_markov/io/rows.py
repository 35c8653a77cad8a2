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
_REASONS = pl.Series([*REASONS, "silent"], dtype=pl.String)
_FORMULA = r"^[=+\-@\t\r]"  # a spreadsheet would run a cell that starts with one of these


def frame(batch: Batch, verdicts: Verdicts, keyed: bool = True, utc: bool = True) -> pl.DataFrame:
    """One row a reading, with null for what is unknown. `utc` puts a Z on the times."""
    micros = pl.Series(np.rint(batch.times * 1e6), nan_to_null=True).cast(pl.Int64).cast(pl.Datetime("us"))
    columns = {"time": micros.dt.to_string("%Y-%m-%dT%H:%M:%S%.f" + "Z" * utc)}
    if keyed:
        columns["key"] = pl.Series(batch.keys.tolist(), dtype=pl.String)
    for name, array in ("value", batch.values), *((name, verdicts.records[name]) for name in _FIELDS):
        if name == "reason":
            columns[name] = _REASONS.gather(array.astype(np.uint32))
        elif array.dtype.kind == "f":
            columns[name] = pl.Series(np.where(np.isfinite(array), array, np.nan), nan_to_null=True)
        else:
            columns[name] = pl.Series(np.ascontiguousarray(array))
    return pl.DataFrame(columns)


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
        self._stream, self._form, self._keyed, self._utc = stream, form, keyed, utc
        self._alarms_only, self._header = alarms_only, header and form == "csv"

    def write(self, batch: Batch, verdicts: Verdicts) -> None:
        if self._alarms_only:
            batch, verdicts = batch[verdicts.alarm], Verdicts(verdicts.records[verdicts.alarm])
        if not len(batch) and not self._header:
            return
        rows, text = frame(batch, verdicts, self._keyed, self._utc), io.BytesIO()
        if self._form == "csv":
            safe = [pl.col("key").str.replace(_FORMULA, "'$0")] if self._keyed else []
            reason = pl.col("reason")
            rows = rows.with_columns(*safe, pl.when(reason != "").then(reason))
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
