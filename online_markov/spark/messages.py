"""JSON messages, as Kafka delivers them, read into columns that `score` takes."""

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from online_markov._core.local_time import parse_timezone
from online_markov.io.base import EPOCH_UNIT_STARTS, MISSING_WORDS, SWITCH_WORDS
from online_markov.spark.columns import as_names, column

_ISO_TIME = r"^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(:\d\d(?:\.\d+)?)? ?(Z|[+-]\d\d(?::?\d\d)?)?)?$"


def parse_json(
    df: DataFrame,
    key: str | Sequence[str] = "sensor",
    time: str = "time",
    value: str | Sequence[str] = "value",
    message: str = "value",
    labels: str | Sequence[str] = (),
    timezone: str | None = None,
) -> DataFrame:
    """Read one JSON object from each row. No message stops the job, and none is dropped.

    Parameters
    ----------
    df
        A batch or streaming DataFrame, such as Spark's Kafka source gives.
    key
        The field that names the sensor, or a list of fields. A nested one is named by its path: "data.id".
    time
        The field of the time: epoch time in s, ms, µs or ns, or ISO 8601.
    value
        The field of the reading, or a list of fields. It holds a number, quoted or not, or true, false,
        "on" or "off".
    message
        The column of messages, as text or bytes.
    labels
        Those of the `value` fields that hold labels, and so stay text.
    timezone
        The zone of the times that are written with none, such as "Europe/Berlin". By default it is UTC.

    Returns
    -------
    DataFrame
        A column for each field: keys as text, the time as a timestamp, and readings as doubles. Then
        `problem`, which is null unless it says what could not be read, and `message`, the whole text.
    """
    keys = as_names(key)
    values = as_names(value)
    if taken := {name.lower() for name in (*keys, time, *values)} & {"problem", "message"}:
        raise ValueError(f"the result has its own column {min(taken)!r}, so no field may have that name")
    if strangers := set(as_names(labels)).difference(values):
        raise ValueError(f"labels names {min(strangers)!r}, which is not among the fields in value")
    zone = parse_timezone(timezone)
    # Each step has a projection of its own, so that Spark parses a message once, and not at each use.
    names = list(dict.fromkeys([*keys, time, *values]))
    texts = df.select(F.make_valid_utf8(column(df, message).cast("string")).alias("message"))
    parsed = texts.select("message", _as_object(F.col("message")).alias("object"))
    raw = parsed.select("*", *(_field(name).alias(f"field{i}") for i, name in enumerate(names)))
    fields = {name: F.col(f"field{i}") for i, name in enumerate(names)}
    timestamp = _timestamp(fields[time], zone.key if zone else "UTC")
    readings = {name: (_label if name in as_names(labels) else _number)(fields[name]) for name in values}

    problem = F.when(F.col("object").isNull(), "not a JSON object")
    for name, field in fields.items():
        problem = problem.when(field.isNull(), f"no field {name!r}")
    problem = problem.when(timestamp.isNull(), f"no time in {time!r}")
    for name, reading in readings.items():
        unread = reading.isNull() & ~F.lower(fields[name]).isin(*MISSING_WORDS)
        problem = problem.when(unread, f"no number in {name!r}")
    columns = {name: fields[name] for name in keys} | {time: timestamp} | readings | {"problem": problem}
    return raw.select(*(each.alias(name) for name, each in columns.items()), "message")


def _as_object(text: Column) -> Column:
    """A JSON object's fields, or null. They are read as text, so that quoted and bare numbers are alike."""
    return F.from_json(text, "map<string, string>")


def _field(path: str) -> Column:
    """The text of a field: "" if it is null, and null if it is absent."""
    *parents, name = path.split(".")
    fields = F.col("object")
    for parent in parents:
        fields = _as_object(fields[parent])
    return F.when(F.map_contains_key(fields, name), F.coalesce(F.trim(fields[name]), F.lit("")))


def _number(text: Column) -> Column:
    words = (F.when(F.lower(text) == word, float(digit)) for word, digit in SWITCH_WORDS.items())
    return F.coalesce(text.try_cast("double"), *words)


def _label(text: Column) -> Column:
    return F.when(~F.lower(text).isin(*MISSING_WORDS), text)


def _timestamp(text: Column, default_zone: str) -> Column:
    count = text.try_cast("double")
    microseconds = count * 1e6
    for finer, limit in enumerate(EPOCH_UNIT_STARTS, 1):
        microseconds = F.when(count >= limit, count * 1e6 / 1e3**finer).otherwise(microseconds)
    # Every part is spelled out, since Spark would fill in the session's zone, or today's date.
    parts = (F.nullif(F.regexp_extract(text, _ISO_TIME, group), F.lit("")) for group in (1, 2, 3, 4))
    date, minutes, seconds, zone = parts
    iso = F.concat(
        date,
        F.lit("T"),
        F.coalesce(minutes, F.lit("00:00")),
        F.coalesce(seconds, F.lit(":00")),
        F.coalesce(zone, F.lit(" " + default_zone)),
    )
    return F.coalesce(F.timestamp_micros(F.rint(microseconds).try_cast("long")), iso.try_cast("timestamp"))
