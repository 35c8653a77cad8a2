"""What users hand to a model, checked and turned into floats. A missing value becomes NaN."""

import datetime as dt
import decimal
import math
import numbers
import re
import reprlib
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

_EPOCH = dt.datetime(1970, 1, 1)
_LATEST = 1e11  # epoch seconds, in the year 5138; anything later is milliseconds or finer
_SECONDS = {"ms": 1e-3, "s": 1, "min": 60, "m": 60, "h": 3_600, "d": 86_400, "w": 604_800, "y": 31_557_600}
_DURATION = re.compile(rf"(\d{{1,12}}(?:\.\d{{1,12}})?)? ?({'|'.join(_SECONDS)})")


def as_reading(value: Any, name: str = "a reading") -> float:
    """One number. None, NaN and ±inf are missing."""
    if type(value) is not float:
        if is_blank(value):
            return math.nan
        if not isinstance(value, numbers.Real | np.bool_ | decimal.Decimal) or isinstance(
            value, np.timedelta64
        ):
            raise TypeError(f"{name} must be a number or None, not {reprlib.repr(value)}")
        try:
            value = float(value)
        except OverflowError:
            raise ValueError(f"{name} is too large for a float") from None
    return value if value - value == 0.0 else math.nan


def as_readings(values: Any, name: str = "readings") -> np.ndarray:
    """A list, array or series as a contiguous float array. ±inf stay, so test with `isfinite`."""
    array = as_column(values, name)
    if array.dtype.kind in "fiub":
        return np.require(array, np.float64, ["C", "A", "W"])
    cells = array if array.dtype.kind in "OmM" else values  # numpy turns [1, "a"] into two strings
    return np.array([as_reading(cell, f"item {i} of {name}") for i, cell in enumerate(cells)], np.float64)


def pick(x: Any, on: Hashable | None) -> float:
    """The reading in `x`: a number, the feature `on` of a dict, or a dict's only feature."""
    if type(x) is float:
        return x if x - x == 0.0 else math.nan
    if type(x) is not dict and not isinstance(x, Mapping):
        return as_reading(x)
    if on is None:
        if len(x) > 1:
            raise ValueError(f"several features were given: {reprlib.repr(list(x))}; name one with on=")
        on = next(iter(x), None)
    value = x.get(on)
    return as_reading(value) if type(value) is float else as_reading(value, f"feature {on!r}")


def as_time(t: Any) -> float:
    """Epoch seconds, or NaN for no time. A time without a zone is read as UTC on every machine."""
    if t is None:
        return math.nan
    if hasattr(t, "to_datetime64"):  # pandas' own arithmetic is far slower
        t = t.to_datetime64()
    if isinstance(t, np.datetime64):
        return float(_from_datetime64(t))
    if isinstance(t, dt.date):
        if not isinstance(t, dt.datetime):
            t = dt.datetime.combine(t, dt.time())
        return (
            (t.replace(tzinfo=None) - _EPOCH - (t.utcoffset() or dt.timedelta()))
            // dt.timedelta.resolution
            / 1e6
        )
    try:
        seconds = as_reading(t)
    except TypeError:
        raise TypeError(
            f"a time must be a datetime, datetime64 or epoch seconds, not {reprlib.repr(t)}"
        ) from None
    if abs(seconds) > _LATEST:
        raise ValueError(f"the time {seconds:g} is too large for epoch seconds; is it in milliseconds?")
    return seconds


def as_times(t: Any, length: int) -> np.ndarray:
    """`as_time` for a column of `length` times, or for None."""
    if t is None:
        return np.full(length, np.nan)
    if getattr(getattr(t, "dtype", None), "tz", None) is not None:  # pandas would hand over one object a row
        t = t.to_numpy("datetime64[us]")
    array = as_column(t, "times")
    if len(array) != length:
        raise ValueError(f"there are {length} readings but {len(array)} times")
    if array.dtype.kind == "M":
        return _from_datetime64(array)
    if array.dtype.kind in "fiu" and not (np.abs(array) > _LATEST).any():
        return np.require(array, np.float64, ["C", "A", "W"])
    return np.array([as_time(cell) for cell in array], np.float64)


def as_duration(span: Any, name: str = "a duration") -> float:
    """Seconds in a timedelta, or in text such as "90s", "15min", "1.5h", "30d", "2w" or "1y"."""
    seconds = math.nan
    if isinstance(span, dt.timedelta | np.timedelta64):
        seconds = float(np.timedelta64(span, "us") / np.timedelta64(1, "s"))
    elif isinstance(span, str) and (match := _DURATION.fullmatch(span.strip())):
        seconds = float(match[1] or 1) * _SECONDS[match[2]]
    if not seconds > 0:
        raise ValueError(
            f"{name} must be a positive duration such as '15min' or '30d', not {reprlib.repr(span)}"
        )
    return seconds


def is_blank(value: Any) -> bool:
    """Whether a value is None, or one of the markers that pandas and numpy have for a missing one."""
    return value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant")


def as_column(values: Any, name: str) -> np.ndarray:
    """A list, array or series as a one-dimensional array of any type."""
    array = np.asarray(values.tolist() if isinstance(values, np.ma.MaskedArray) else values)
    if array.ndim != 1:
        got = f"an array of shape {array.shape}" if array.ndim else reprlib.repr(values)
        raise ValueError(f"{name} must be a one-dimensional list, array or series, not {got}")
    return array


def _from_datetime64(t: Any) -> Any:
    return (t.astype("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s")
