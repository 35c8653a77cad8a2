"""Readings and their verdicts as rows of CSV or JSON Lines."""

import io
from typing import IO

import numpy as np
import polars as pl

from online_markov.detect.verdict import REASONS, Verdicts
from online_markov.io import writing
from online_markov.io.batch import Batch

_FIELDS = ("surprise", "score", "p_value", "alarm", "expected", "low", "high", "reason", "incident", "ready")
_FORMULA = f"^(?:{'|'.join(map(pl.escape_regex, writing.FORMULA_STARTS))})"


def frame(batch: Batch, verdicts: Verdicts, keyed: bool = True, utc: bool = True) -> pl.DataFrame:
    """One row a reading, with null for what is unknown. `utc` puts a Z on the times."""
    return _columns(batch, verdicts, keyed, bool(batch.channels)).with_columns(_iso(utc), _reason(""))


def _columns(batch: Batch, verdicts: Verdicts, keyed: bool, machines: bool) -> pl.DataFrame:
    """The rows, with times and reasons still as numbers. A machine's row is about its verdict's channel."""
    places = verdicts.records["channel"]
    columns = [_series("time", np.rint(batch.times * 1e6))]
    if keyed:
        columns.append(pl.Series("key", batch.keys.tolist(), pl.String))
    if machines:
        columns.append(pl.Series("channel", verdicts.channels, pl.String).gather(places))
    columns.append(_series("value", batch.one_channel(verdicts.channels, places).values))
    return pl.DataFrame(columns + [_series(name, verdicts.records[name]) for name in _FIELDS])


def _labels(batch: Batch, verdicts: Verdicts) -> pl.Series | None:
    """Each row's label, with null for a number. None if no row has one."""
    if batch.labels is None:
        return None
    labels = batch.one_channel(verdicts.channels, verdicts.records["channel"]).labels
    assert labels is not None
    return pl.Series(labels.tolist(), dtype=pl.String) if labels.astype(bool).any() else None


def _json_with_labels(rows: pl.DataFrame, labels: pl.Series) -> bytes:
    """JSON Lines in which `value` is a string or a number. A column has one type, so each is made apart."""
    encoded = pl.struct(pl.all()).struct.json_encode()
    with_numbers = rows.select(encoded).to_series()
    with_labels = rows.with_columns(value=labels).select(encoded).to_series()
    return ("\n".join(with_numbers.zip_with(labels.is_null(), with_labels)) + "\n").encode()


def _series(name: str, array: np.ndarray) -> pl.Series:
    if array.dtype.kind == "f":
        return pl.Series(name, np.where(np.isinf(array), np.nan, array), nan_to_null=True)
    return pl.Series(name, np.ascontiguousarray(array))


def _iso(utc: bool) -> pl.Expr:
    micros = pl.col("time").cast(pl.Int64).cast(pl.Datetime("us"))
    return micros.dt.to_string("%Y-%m-%dT%H:%M:%S%.f" + "Z" * utc)


def _reason(none: str | None) -> pl.Expr:
    names = pl.Series("reason", [name or none for name in REASONS])
    return pl.lit(names).gather(pl.col("reason"))


class RowWriter:
    """Writes each batch at once and flushes it.

    Parameters
    ----------
    stream, form
        Where the rows go, and "csv" or "jsonl".
    keyed, machines
        Whether rows have a `key`, and whether they have a `channel`.
    utc
        Whether the times get a Z.
    alarms_only
        Write only the rows that raise an alarm.
    header
        Whether CSV starts with a header.
    """

    def __init__(
        self,
        stream: IO[bytes],
        form: str = "csv",
        *,
        keyed: bool = True,
        machines: bool = False,
        utc: bool = True,
        alarms_only: bool = False,
        header: bool = True,
    ) -> None:
        self._stream = stream
        self._form = form
        self._keyed = keyed
        self._machines = machines
        self._as_text = [_iso(utc), _reason(None if form == "csv" else "")]
        if form == "csv":
            self._as_text.append(pl.col("^(key|channel)$").str.replace(_FORMULA, "'$0"))
        self._alarms_only = alarms_only
        self._header = header and form == "csv"

    def write(self, batch: Batch, verdicts: Verdicts) -> None:
        """Write the rows of a batch and its verdicts."""
        if self._alarms_only:
            batch = batch[verdicts.alarm]
            verdicts = verdicts.take(verdicts.alarm)
        if not len(batch) and not self._header:
            return
        rows = _columns(batch, verdicts, self._keyed, self._machines).with_columns(self._as_text)
        text = io.BytesIO()
        labels = _labels(batch, verdicts)
        if self._form == "csv":
            if labels is not None:  # `value` then holds text in the rows of labels, and numbers in the others
                safe = pl.lit(labels).str.replace(_FORMULA, "'$0")
                rows = rows.with_columns(value=safe.fill_null(pl.col("value").cast(pl.String)))
            rows.write_csv(text, include_header=self._header)
        elif labels is not None:
            text.write(_json_with_labels(rows, labels))
        else:
            rows.write_ndjson(text)
        self._header = False
        writing.write_all(self._stream, text.getbuffer())

    def sync(self) -> None:
        """Make the rows as durable as the checkpoint that will follow."""
        writing.sync(self._stream)
