"""The names of sensors: checked, given one spelling, and used to group rows."""

import reprlib
from collections.abc import Sequence
from typing import Any

import numpy as np

Key = Any  # text, bytes, a whole number, or a tuple of them

LONGEST = 65_535  # characters, as many as an MQTT topic can have


def as_key(key: Any) -> Key:
    """A key in the form that is saved, so that 7, 7.0 and numpy's 7 are one sensor on disk as in a dict."""
    if type(key) is str and key.isascii() and len(key) <= LONGEST:  # the common case, kept short
        return key
    if isinstance(key, str | bytes):
        if len(key) > LONGEST:
            raise ValueError(f"a key may have {LONGEST:,} characters, but {reprlib.repr(key)} has more")
        if isinstance(key, bytes):
            return bytes(key)
        try:
            return key.encode().decode()
        except UnicodeEncodeError:
            raise ValueError(f"the key {reprlib.repr(key)} is not valid text") from None
    if isinstance(key, tuple):
        return tuple(map(as_key, key))
    whole = isinstance(key, int | np.integer) or (isinstance(key, float | np.floating) and key.is_integer())
    if whole and -(2**63) <= int(key) < 2**64:
        return int(key)
    raise TypeError(f"a key must be text, a whole number or a tuple of them, not {reprlib.repr(key)}")


def group(keys: Any, length: int) -> list[tuple[Key, np.ndarray]]:
    """Each distinct key in a column of `length` keys, with the numbers of its rows in rising order."""
    ordered = isinstance(keys, Sequence) or hasattr(keys, "__array__")
    if not ordered or isinstance(keys, str | bytes) or len(getattr(keys, "shape", [length])) != 1:
        raise ValueError(f"keys must be a list, array or series, one a reading, not {reprlib.repr(keys)}")
    if len(keys) != length:
        raise ValueError(f"there are {length} readings but {len(keys)} keys")
    cells = np.asarray(keys).tolist() if hasattr(keys, "__array__") else keys
    try:
        codes = {key: code for code, key in enumerate(dict.fromkeys(cells))}
    except TypeError:  # something unhashable, which as_key will name
        return group([as_key(cell) for cell in cells], length)
    distinct = [as_key(key) for key in codes]
    if len(distinct) == 1:
        return [(distinct[0], np.arange(length))]
    if len(distinct) == length:  # one row a key, as in a tick
        return list(zip(distinct, np.arange(length).reshape(-1, 1), strict=True))
    # numpy sorts the narrowest integers in linear time.
    coded = np.fromiter(map(codes.__getitem__, cells), np.min_scalar_type(len(codes)), length)
    order = np.argsort(coded, kind="stable")
    ends = np.bincount(coded).cumsum().tolist()
    return [(key, order[start:end]) for key, start, end in zip(distinct, [0, *ends], ends, strict=False)]
