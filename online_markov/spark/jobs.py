"""The jobs that the driver plans."""

import functools
from collections.abc import Sequence

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from online_markov.density.estimator import TransitionDensity
from online_markov.detect.detector import MarkovDetector
from online_markov.fleet.rules import BY_CHANNEL
from online_markov.fleet.settings import Settings
from online_markov.spark.columns import as_names, plain_rows
from online_markov.spark.executors import STATE_SCHEMA, Scoring, fit_partition
from online_markov.state import from_bytes


def score(
    df: DataFrame,
    key: str | Sequence[str] = "sensor",
    time: str = "t",
    value: str | Sequence[str] = "x",
    model: MarkovDetector | None = None,
    band: bool = False,
) -> DataFrame:
    """Run one detector per key, as `Fleet` would in one process.

    A key's rows are taken in order of time, then of value. In a stream, that is within each micro-batch.

    Parameters
    ----------
    df
        A batch or streaming DataFrame.
    key
        The name of the column that tells sensors apart, or a list of names.
    time
        A timestamp or date column, or one of epoch seconds. One with no zone is on the model's `timezone`.
    value
        A numeric or boolean column, or one of text for the kind "state". With a list of them, each key is
        a machine with those channels.
    model
        Each key gets a new detector with this one's settings.
    band
        Work out `low` and `high` for every row, not only for alarms.

    Returns
    -------
    DataFrame
        One row for each input row: the key, time and value columns, the fields of its `Verdict` with
        null for NaN, and `skipped`. `skipped` is null for a scored row. Otherwise it says why there is no
        verdict: "no time", "bad time", "bad value", or in a stream "already seen". If `value` is a list,
        there are also `channel`, and `bad_values`: how many of the row's values did not fit their kind.
    """
    keys = as_names(key)
    values = as_names(value)
    if not keys or not values:
        raise ValueError("key and value must each name at least one column")
    if len(set(values)) < len(values):
        raise ValueError(f"value names a column twice: {values}")
    settings = Settings(MarkovDetector() if model is None else model)
    channels = () if isinstance(value, str) else tuple(values)
    _require_channels(settings, channels)
    states = [name for name in values if settings.holds_labels("", name if channels else None)]
    rows = plain_rows(df, keys, time, values, states)
    scoring = Scoring(
        settings,
        rows.readings,
        channels,
        ticks_per_second=rows.clock.per_second,
        on_local_clock=settings.has_zones and not rows.clock.has_zone,
        band=band,
    )
    added = scoring.added_columns()
    if taken := {name.lower() for name in (*keys, time, *values)} & set(added):
        raise ValueError(f"the result has its own column {min(taken)!r}: rename that one first")
    fields = {field.name: field.dataType for field in rows.frame.schema} | added
    schema = T.StructType([T.StructField(*field) for field in fields.items()])

    if df.isStreaming:
        scored = rows.frame.groupBy(*rows.keys).applyInPandasWithState(
            scoring.micro_batch, schema, STATE_SCHEMA, "append", "NoTimeout"
        )
    else:
        scored = rows.in_order(rows.frame.repartition(*rows.keys)).mapInArrow(scoring.partition, schema)
    return scored.select(
        *(F.col(plain).alias(name) for plain, name in zip(rows.keys, keys, strict=True)),
        rows.clock.to_time(F.col("tick")).alias(time),
        *(F.col(plain).alias(name) for plain, name in zip(rows.readings, values, strict=True)),
        *added,
    )


def _require_channels(settings: Settings, channels: tuple[str, ...]) -> None:
    """Refuse a setting for a channel that no key will have, since it would silently do nothing."""
    for name in BY_CHANNEL:
        given = settings.common.named[name]
        if isinstance(given, dict) and (
            strangers := [channel for channel in given if channel not in channels]
        ):
            raise ValueError(
                f"the model's {name} names {strangers[0]!r}, so value must be a list that has it"
            )


def fit_density(
    df: DataFrame,
    key: str | Sequence[str] | None = None,
    time: str = "t",
    value: str = "x",
    model: TransitionDensity | None = None,
) -> TransitionDensity:
    """Learn one density from all the rows: each partition learns its own, and they are merged.

    Parameters
    ----------
    df
        A batch DataFrame. Rows with no time are left out.
    key
        Pairs are formed within a key, in order of time. Without a key, the one series is cut into
        ranges of time, and the pair across each cut is not learned.
    time, value
        As for `score`, with one column of values.
    model
        Gives the settings.

    Returns
    -------
    TransitionDensity
    """
    if df.isStreaming:
        raise ValueError("fit_density needs a batch DataFrame, not a stream")
    blank = TransitionDensity() if model is None else model.clone()
    rows = plain_rows(df, as_names(key), time, [value])
    timed = rows.frame.where(F.col("tick").isNotNull())
    ordered = rows.in_order(timed.repartition(*rows.keys) if rows.keys else timed.repartitionByRange("tick"))
    fit = functools.partial(fit_partition, blank, rows.readings[0])
    merged = blank.clone()
    for (shard,) in ordered.mapInArrow(fit, "shard binary").collect():
        merged.merge(from_bytes(shard, **blank._functions()))
    return merged
