"""Features as users give them, checked and turned into floats. Text and the like is passed over."""

import decimal
import math
import numbers
import reprlib
from collections.abc import Collection, Hashable, Iterable, Mapping, Sized
from typing import Any

import numpy as np

from online_markov._core.inputs import as_reading

MOST = 256  # numeric features; their cost grows with the square of their number
ABSENT = -math.inf  # a key that is not there; NaN is a value that is missing

_NUMBER = numbers.Real | np.bool_ | decimal.Decimal


def as_row(x: Any, known: Mapping[Hashable, int]) -> tuple[np.ndarray, dict[Hashable, float]]:
    """The features of the dict `x` that are `known`, each at its index, and the new ones by name."""
    _check_dict(x, "x")
    values = [ABSENT] * len(known)
    new = {}
    for name, value in x.items():
        if type(value) is not float:
            value = _as_number(value, name)
        finite = math.isfinite(value)
        if (index := known.get(name)) is not None:
            values[index] = value if finite else math.nan
        elif finite:
            new[name] = value
    _check_count(len(values) + len(new))
    return np.array(values), new


def as_columns(
    xs: Any, length: int, known: Collection[Hashable]
) -> tuple[dict[Hashable, np.ndarray], np.ndarray]:
    """A list of dicts, a frame or a dict of columns, as a column for each feature that is known or numeric.

    Also gives which of the `length` rows have features at all, since an item of a list may be None.
    """
    if isinstance(xs, Mapping) or hasattr(xs, "columns"):
        columns = {name: _as_column(xs[name], name, length) for name in getattr(xs, "columns", xs)}
        given = np.ones(length, bool)
    elif isinstance(xs, Iterable) and isinstance(xs, Sized) and len(xs) == length:
        columns = _columns_of_rows(xs, length, known)
        given = np.array([x is not None for x in xs], bool)
    else:
        raise ValueError(
            f"xs must be a list of {length} dicts, or a frame of as many rows, not {reprlib.repr(xs)}"
        )
    columns = {name: column for name, column in columns.items() if name in known or np.isfinite(column).any()}
    _check_count(len({*known, *columns}))
    return columns, given


def _columns_of_rows(
    xs: Iterable[Any], length: int, known: Collection[Hashable]
) -> dict[Hashable, np.ndarray]:
    columns = {name: np.full(length, ABSENT) for name in known}
    for row, x in enumerate(xs):
        if x is None:
            continue
        _check_dict(x, f"item {row} of xs")
        for name, value in x.items():
            number = _as_number(value, name)
            if name not in columns:
                if math.isnan(number):
                    continue
                _check_count(len(columns) + 1)
                columns[name] = np.full(length, ABSENT)
            columns[name][row] = number
    return columns


def _as_column(cells: Any, name: Hashable, length: int) -> np.ndarray:
    array = np.asarray(cells.tolist() if isinstance(cells, np.ma.MaskedArray) else cells)
    if array.shape != (length,):
        raise ValueError(
            f"xs must be a list of {length} dicts, or have {length} values for {reprlib.repr(name)}"
        )
    if array.dtype.kind in "fiub":
        return np.where(np.isfinite(array), array, np.nan).astype(np.float64)
    return np.array([_as_number(cell, name) for cell in cells])


def _as_number(value: Any, name: Hashable) -> float:
    if type(value) is float:
        return value if math.isfinite(value) else math.nan
    is_number = isinstance(value, _NUMBER) and not isinstance(value, np.timedelta64)
    return as_reading(value, f"feature {name!r}") if is_number else math.nan


def _check_dict(x: Any, name: str) -> None:
    if type(x) is not dict and not isinstance(x, Mapping):
        raise TypeError(f"{name} must be a dict of features or None, not {reprlib.repr(x)}")


def _check_count(count: int) -> None:
    if count > MOST:
        raise ValueError(f"that brings the numeric features to {count}; the most is {MOST}")
