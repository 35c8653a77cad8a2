"""Detectors and densities over Spark DataFrames. docs/deployment.md is the manual."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

try:
    import pandas as pd
    import pyarrow as pa
    import pyarrow.compute as pc
    from pyspark.sql import Column, DataFrame
    from pyspark.sql import functions as F
    from pyspark.sql import types as T
    from pyspark.sql.pandas.types import to_arrow_type
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"online_markov.spark needs {error.name}. In your clone, run: pip install '.[spark]'", name=error.name
    ) from error

from online_markov.density.estimator import TransitionDensity
from online_markov.detect.detector import MarkovDetector
from online_markov.fleet.settings import Settings, read_detector
from online_markov.state import StateError, from_bytes

_FLOATS = ("score", "p_value", "surprise", "expected", "low", "high")
_VERDICT = {
    **dict.fromkeys(_FLOATS, T.DoubleType()),
    "alarm": T.BooleanType(),
    "ready": T.BooleanType(),
    "incident": T.LongType(),
    "reason": T.StringType(),
}
_STATE = "detector binary, newest double, late_batches int"
_PATIENCE = 3  # micro-batches of nothing but late rows, after which the sensor's clock is believed


def score(
    df: DataFrame,
    key: str | Sequence[str] = "sensor",
    time: str = "t",
    value: str = "x",
    model: MarkovDetector | None = None,
    band: bool = False,
) -> DataFrame:
    """Run one detector per key over a batch or streaming DataFrame, as `Fleet` would in one process.

    Each input row gives one row: the key, time and value columns, the fields of its `Verdict` (null
    for NaN), and `skipped`. A key's rows are taken in order of time, then of value.

    `skipped` is null for a scored row. Otherwise the verdict is null, and it says why: "no time", or
    in a stream "late", for a row older than one that an earlier micro-batch scored for its key. The
    third micro-batch in a row that brings a key nothing but late rows is scored, as the clock
    must have been set back.

    Parameters
    ----------
    key
        The name of the column that tells sensors apart, or a list of names.
    time
        A timestamp or date column, or one of epoch seconds.
    value
        A numeric or boolean column.
    model
        Each key gets a new detector with this one's settings.
    band
        Work out `low` and `high` for every row, not only for alarms.
    """
    keys = _names(key)
    if not keys:
        raise ValueError("key must name at least one column")
    if taken := {name.lower() for name in (*keys, time, value)} & {*_VERDICT, "skipped"}:
        raise ValueError(f"the result has its own column {min(taken)!r}: rename that one first")
    settings = Settings(MarkovDetector() if model is None else model, 1)
    rows, per_second, as_time = _plain_rows(df, keys, time, value)
    aliases = rows.columns[: len(keys)]
    fields = {field.name: field.dataType for field in rows.schema} | _VERDICT | {"skipped": T.StringType()}
    schema = T.StructType([T.StructField(*field) for field in fields.items()])

    if df.isStreaming:
        step = functools.partial(_score_micro_batch, settings, per_second, band)
        scored = rows.groupBy(*aliases).applyInPandasWithState(step, schema, _STATE, "append", "NoTimeout")
    else:
        ordered = _in_order(rows.repartition(*aliases), aliases)
        scored = ordered.mapInArrow(functools.partial(_score_partition, settings, per_second, band), schema)
    return scored.select(
        *(F.col(alias).alias(name) for alias, name in zip(aliases, keys, strict=True)),
        as_time(F.col("tick")).alias(time),
        F.col("reading").alias(value),
        *_VERDICT,
        "skipped",
    )


def fit_density(
    df: DataFrame,
    key: str | Sequence[str] | None = None,
    time: str = "t",
    value: str = "x",
    model: TransitionDensity | None = None,
) -> TransitionDensity:
    """One `TransitionDensity` of all the rows: each partition learns its own, and they are merged.

    Pairs are formed within a key, in order of time; rows with no time are left out. Without a key
    the one series is cut into ranges of time, and the pair across each cut is not learned.
    `model` gives the settings. The columns are as for `score`.
    """
    if df.isStreaming:
        raise ValueError("fit_density needs a batch DataFrame, not a stream")
    blank = TransitionDensity() if model is None else model.clone()
    keys = _names(key)
    rows = _plain_rows(df, keys, time, value)[0].where(F.col("tick").isNotNull())
    aliases = rows.columns[: len(keys)]
    ordered = _in_order(rows.repartition(*aliases) if keys else rows.repartitionByRange("tick"), aliases)
    merged = blank.clone()
    for (shard,) in ordered.mapInArrow(functools.partial(_fit_partition, blank), "shard binary").collect():
        merged.merge(from_bytes(shard, **blank._functions()))
    return merged


def _names(key: str | Sequence[str] | None) -> list[str]:
    return [key] if isinstance(key, str) else list(key or ())


def _plain_rows(
    df: DataFrame, keys: list[str], time: str, value: str
) -> tuple[DataFrame, float, Callable[[Column], Column]]:
    """The columns key0, key1..., tick and reading, and what `_clock` says of the ticks."""
    *key_columns, t, x = (df["`" + name.replace("`", "``") + "`"] for name in (*keys, time, value))
    time_type, value_type = (field.dataType for field in df.select(t, x).schema)
    if not isinstance(value_type, T.NumericType | T.BooleanType):
        raise TypeError(f"the column {value!r} must hold numbers, not {value_type.simpleString()}: cast it")
    tick, per_second, as_time = _clock(t, time_type, time)
    named = (column.alias(f"key{i}") for i, column in enumerate(key_columns))
    rows = df.select(*named, tick.cast("double").alias("tick"), x.cast("double").alias("reading"))
    return rows, per_second, as_time


def _clock(t: Column, kind: T.DataType, name: str) -> tuple[Column, float, Callable[[Column], Column]]:
    """Times as ticks, the ticks in a second, and the way back.

    Times cross to Python as numbers, because a local time is ambiguous when daylight saving ends.
    """
    match kind:
        case T.TimestampType():
            return F.unix_micros(t), 1e6, lambda n: F.timestamp_micros(n.cast("long"))
        case T.TimestampNTZType():  # read as UTC; timestamp_diff would apply the session's zone
            epoch, micro = F.expr("TIMESTAMP_NTZ '1970-01-01'"), F.expr("INTERVAL '0.000001' SECOND")
            return (t - epoch).cast("decimal(18, 6)") * 10**6, 1e6, lambda n: epoch + micro * n.cast("long")
        case T.DateType():
            return F.unix_date(t) * 86_400.0, 1.0, lambda n: F.date_from_unix_date((n / 86_400).cast("int"))
        case T.NumericType():
            return F.nanvl(t.cast("double"), F.lit(None)), 1.0, lambda n: n.cast(kind)
    raise TypeError(f"the column {name!r} must hold timestamps or epoch seconds, not {kind.simpleString()}")


def _in_order(rows: DataFrame, keys: list[str]) -> DataFrame:
    """Each partition sorted, with a `group` column that changes where the key does."""
    grouped = rows.withColumn("group", F.to_json(F.struct(*keys)) if keys else F.lit(""))
    return grouped.sortWithinPartitions("group", "tick", F.asc_nulls_last("reading"))


def _runs(batches: Iterable[pa.RecordBatch]) -> Iterator[Iterator[pa.RecordBatch]]:
    """For each key in a sorted partition, its rows in pieces, so that one key may be larger than memory."""

    def pieces() -> Iterator[pa.RecordBatch]:
        for batch in batches:
            ends = pc.run_end_encode(batch["group"]).run_ends.to_pylist()
            yield from (batch[start:end] for start, end in itertools.pairwise([0, *ends]))

    return (run for _, run in itertools.groupby(pieces(), lambda piece: piece["group"][0].as_py()))


def _score_partition(
    settings: Settings, per_second: float, band: bool, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    for run in _runs(batches):
        detector = settings.new_detector()
        for piece in run:
            rows = piece.drop_columns("group")
            ticks, readings = (rows[name].to_numpy(zero_copy_only=False) for name in ("tick", "reading"))
            verdicts = _verdicts(detector, readings, ticks / per_second, -math.inf, band)
            yield pa.record_batch(dict(zip(rows.column_names, rows.columns, strict=True)) | verdicts)


def _score_micro_batch(
    settings: Settings, per_second: float, band: bool, _: Any, pieces: Iterable[pd.DataFrame], state: Any
) -> Iterator[pd.DataFrame]:
    detector, newest, late_batches = settings.new_detector(), -math.inf, 0
    if state.exists:
        saved, newest, late_batches = state.get
        detector = read_detector(saved)
        if differences := settings.differences(detector):
            raise StateError(f"the checkpoint was made with {differences}. Keep its settings, or start anew")
    rows = pd.concat(pieces).sort_values(["tick", "reading"], ignore_index=True)
    times = rows["tick"].to_numpy(float) / per_second
    if not math.isnan(last := float(np.fmax.reduce(times))):
        late_batches = (late_batches + 1) % _PATIENCE if last < newest else 0
        if last < newest and late_batches == 0:
            newest = -math.inf
    verdicts = _verdicts(detector, rows["reading"].to_numpy(float), times, newest, band)
    state.update((detector.to_bytes(), float(np.fmax(newest, last)), late_batches))
    yield pd.concat([rows, pa.table(verdicts).to_pandas()], axis=1)


def _verdicts(
    detector: MarkovDetector, readings: np.ndarray, times: np.ndarray, newest: float, band: bool
) -> dict[str, pa.Array]:
    """The result's columns for one key's rows. Only rows from the time `newest` on are scored."""
    scored = times >= newest
    verdicts = detector.update_many(readings[scored], times[scored], band=band)
    place = pa.array(scored.cumsum() - 1, mask=~scored)
    columns = {
        name: pa.array(getattr(verdicts, name), to_arrow_type(kind), from_pandas=True).take(place)
        for name, kind in _VERDICT.items()
    }
    why = pa.array(["late", "no time"]).take(pa.array(np.isnan(times).astype(np.int8), mask=scored))
    return columns | {"skipped": why}


def _fit_partition(blank: TransitionDensity, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    density = blank.clone()
    for run in _runs(batches):
        for piece in run:
            density.learn_many(piece["reading"].to_numpy(zero_copy_only=False))
        density.learn_one(None)  # so that no pair joins two sensors
    yield pa.record_batch({"shard": [density.to_bytes()]})
