"""Checks on loaded state. Compiled code has no bounds checks, so nothing reaches it unchecked."""

from typing import Any

import numpy as np

State = dict[str, Any]


class StateError(ValueError):
    """Saved state cannot be opened: it is cut off, corrupt, newer than this version, or not ours."""


def require(holds: Any, what: str) -> None:
    """Refuse loaded state that no model could have written."""
    if not holds:
        raise StateError(f"the saved state is corrupt: bad {what}")


def conform(saved: Any, dtype: Any, shape: tuple[int, ...]) -> np.ndarray:
    """A fresh array from loaded state, which must have this type and shape. Records are saved by field."""
    _check(saved, np.dtype(dtype), shape, "array")
    array = np.zeros(shape, dtype)
    _fill(array, saved)
    return array


def _check(saved: Any, dtype: np.dtype, shape: tuple[int, ...], name: str) -> None:
    if dtype.names is None:
        require(isinstance(saved, np.ndarray) and saved.dtype == dtype and saved.shape == shape, name)
        return
    require(isinstance(saved, dict) and saved.keys() == set(dtype.names), name)
    for field in dtype.names:
        _check(saved[field], dtype[field].base, shape + dtype[field].shape, field)


def _fill(array: np.ndarray, saved: Any) -> None:
    for field in array.dtype.names or ():
        _fill(array[field], saved[field])
    if array.dtype.names is None:
        array[...] = saved
