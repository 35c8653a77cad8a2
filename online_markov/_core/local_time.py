"""Times with their offset from UTC, so that a model can follow the local clock through daylight saving.

Epoch seconds and zone-aware times are instants. A time with no zone is read on the clock of the model's
`timezone`, or as UTC if it has none. The offset is that of `timezone`, or else the time's own.
"""

import datetime as dt
import math
import reprlib
import zoneinfo
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from online_markov._core.inputs import as_time, as_times

_EPOCH = dt.datetime(1970, 1, 1)
_QUARTER_HOUR = 900.0  # every zone in use changes its offset on a quarter of an hour
# The epoch seconds of the years 2 and 9998, between which `datetime` can apply any offset.
_FIRST_TIME = -62_104_060_800.0
_LAST_TIME = 253_339_228_800.0


class LocalTimes(NamedTuple):
    """A column of times that is already resolved. A model takes it wherever it takes a column of times."""

    seconds: np.ndarray  # since 1970 in UTC; NaN for no time
    offsets: np.ndarray  # seconds by which the local clock is ahead of UTC


def parse_timezone(timezone: Any) -> zoneinfo.ZoneInfo | None:
    """The zone with an IANA name such as "Europe/Berlin". A `ZoneInfo` and None pass through."""
    if timezone is None:
        return None
    try:
        return zoneinfo.ZoneInfo(timezone.key if isinstance(timezone, zoneinfo.ZoneInfo) else timezone)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, TypeError, OSError):
        raise ValueError(
            f"timezone must be a name such as 'Europe/Berlin', not {reprlib.repr(timezone)}"
        ) from None


def as_local_time(t: Any, zone: dt.tzinfo | None) -> tuple[float, float]:
    """One time as epoch seconds (NaN for none) and the offset of the local clock."""
    seconds = as_time(t)
    if math.isnan(seconds):
        return seconds, 0.0
    own_offset = t.utcoffset() if isinstance(t, dt.datetime) else None
    if zone is None:
        return seconds, own_offset.total_seconds() if own_offset else 0.0
    if own_offset is None and isinstance(t, dt.date | np.datetime64):
        offset = _offset_on_clock(seconds, zone)
        return seconds - offset, offset
    return seconds, _offset_at_instant(seconds, zone)


def as_local_times(t: Any, length: int, zone: dt.tzinfo | None) -> LocalTimes:
    """`as_local_time` for a column of `length` times, or for None."""
    if isinstance(t, LocalTimes):
        seconds = as_times(t.seconds, length)
        offsets = as_times(t.offsets, length) if zone is None else _offsets(seconds, zone, _offset_at_instant)
        return LocalTimes(seconds, np.nan_to_num(offsets))
    seconds = as_times(t, length)
    own_zone = _zone_of_column(t)
    kind = "f" if t is None else "M" if own_zone else np.asarray(t).dtype.kind
    if kind == "O":
        pairs = np.array([as_local_time(cell, zone) for cell in t]).reshape(length, 2)
        return LocalTimes(*np.ascontiguousarray(pairs.T))
    if zone is not None and kind == "M" and own_zone is None:
        offsets = _offsets(seconds, zone, _offset_on_clock)
        return LocalTimes(seconds - offsets, offsets)
    if zone := zone or own_zone:
        return LocalTimes(seconds, _offsets(seconds, zone, _offset_at_instant))
    return LocalTimes(seconds, np.zeros(length))


def _zone_of_column(t: Any) -> dt.tzinfo | None:
    """The zone of a pandas or polars column of times."""
    dtype = getattr(t, "dtype", None)
    if name := getattr(dtype, "time_zone", None):
        return zoneinfo.ZoneInfo(name)
    return getattr(dtype, "tz", None)


def _offsets(
    seconds: np.ndarray, zone: dt.tzinfo, offset_of: Callable[[float, dt.tzinfo], float]
) -> np.ndarray:
    """The offset of each time, looked up once for each quarter of an hour."""
    known = np.nan_to_num(seconds, posinf=0.0, neginf=0.0)
    quarters, index = np.unique(known // _QUARTER_HOUR, return_inverse=True)
    offsets = np.array([offset_of(quarter * _QUARTER_HOUR, zone) for quarter in quarters.tolist()])
    return np.where(np.isfinite(seconds), offsets[index], 0.0)


def _offset_at_instant(seconds: float, zone: dt.tzinfo) -> float:
    return _offset(_as_datetime(seconds).replace(tzinfo=dt.UTC).astimezone(zone))


def _offset_on_clock(seconds: float, zone: dt.tzinfo) -> float:
    return _offset(_as_datetime(seconds).replace(tzinfo=zone))


def _as_datetime(seconds: float) -> dt.datetime:
    return _EPOCH + dt.timedelta(seconds=min(max(seconds, _FIRST_TIME), _LAST_TIME))


def _offset(time: dt.datetime) -> float:
    return (time.utcoffset() or dt.timedelta()).total_seconds()
