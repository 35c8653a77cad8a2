"""A user's columns as plain ones, which cross to Python unchanged, and back."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

_MICROSECONDS = 1e6  # in a second
_DAY = 86_400.0  # seconds


class Clock(NamedTuple):
    """Times as numbers, called ticks. As local times they would be ambiguous when daylight saving ends."""

    ticks: Column
    per_second: float
    to_time: Callable[[Column], Column]
    has_zone: bool = True  # otherwise the times are readings of a local clock


class PlainRows(NamedTuple):
    """A DataFrame of the columns `keys`, "tick" and `readings`, the last of which hold doubles or labels."""

    frame: DataFrame
    keys: list[str]
    readings: list[str]
    clock: Clock

    def in_order(self, frame: DataFrame) -> DataFrame:
        """These rows with each partition sorted, and a "group" column that changes where the key does."""
        grouped = frame.withColumn("group", F.to_json(F.struct(*self.keys)) if self.keys else F.lit(""))
        return grouped.sortWithinPartitions("group", "tick", *map(F.asc_nulls_last, self.readings))


def as_names(names: str | Sequence[str] | None) -> list[str]:
    """One name, several or none, as a list."""
    return [names] if isinstance(names, str) else list(names or ())


def column(df: DataFrame, name: str) -> Column:
    """The column of exactly this name, even if it holds dots or backticks."""
    return df["`" + name.replace("`", "``") + "`"]


def plain_rows(
    df: DataFrame, keys: list[str], time: str, values: list[str], states: Sequence[str] = ()
) -> PlainRows:
    """The named columns, checked, under names that cannot clash. Those in `states` may hold text."""
    labels = {name for name in states if isinstance(_type(df, name), T.StringType)}
    for name in values:
        if name not in labels and not isinstance(kind := _type(df, name), T.NumericType | T.BooleanType):
            raise TypeError(
                f"the column {name!r} must hold numbers, not {kind.simpleString()}: "
                "cast it, or for labels give the model kind='state'"
            )
    clock = _clock(df, time)
    key_columns = {f"key{i}": column(df, name) for i, name in enumerate(keys)}
    readings = {
        f"reading{i}": column(df, name).cast("string" if name in labels else "double")
        for i, name in enumerate(values)
    }
    columns = key_columns | {"tick": clock.ticks.cast("double")} | readings
    frame = df.select(*(each.alias(name) for name, each in columns.items()))
    return PlainRows(frame, list(key_columns), list(readings), clock)


def _type(df: DataFrame, name: str) -> T.DataType:
    return df.select(column(df, name)).schema[0].dataType


def _clock(df: DataFrame, name: str) -> Clock:
    # The way back uses try_cast, since a wild time may have been rounded past the end of its type.
    t = column(df, name)
    match kind := _type(df, name):
        case T.TimestampType():
            return Clock(F.unix_micros(t), _MICROSECONDS, lambda n: F.timestamp_micros(n.try_cast("long")))
        case T.TimestampNTZType():  # timestamp_diff would apply the session's zone
            epoch = F.expr("TIMESTAMP_NTZ '1970-01-01'")
            microsecond = F.expr("INTERVAL '0.000001' SECOND")
            ticks = (t - epoch).cast("decimal(19, 6)") * int(_MICROSECONDS)
            return Clock(ticks, _MICROSECONDS, lambda n: epoch + microsecond * n.try_cast("long"), False)
        case T.DateType():
            return Clock(
                F.unix_date(t) * _DAY, 1.0, lambda n: F.date_from_unix_date((n / _DAY).try_cast("int")), False
            )
        case T.NumericType():
            return Clock(F.nanvl(t.cast("double"), F.lit(None)), 1.0, lambda n: n.try_cast(kind))
    raise TypeError(f"the column {name!r} must hold timestamps or epoch seconds, not {kind.simpleString()}")
