"""Large arrays of records in saved state: their bytes, with a table that names each field.

Copying bytes is many times faster than going field by field. The table keeps the format self-describing,
so that a migration, or a later layout, can still read each field by its name.
"""

import functools
import math
import sys
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import msgpack
import numpy as np

from online_markov.state.checks import State, conform, require

Range = tuple[float, float]
ANY: Range = (-sys.float_info.max, sys.float_info.max)
POSITIVE: Range = (5e-324, ANY[1])
NOT_NEGATIVE: Range = (0.0, ANY[1])
MAYBE_UNKNOWN: Range = (math.nan, ANY[1])  # finite, or NaN
MAYBE_INFINITE: Range = (-math.inf, math.inf)
COUNT: Range = (0, 2**60)

_NUMBER_TYPES = ("|b1", "|u1", "<i8", "<f4", "<f8")
_LONGEST_TABLE = 2**20  # bytes
_LONG_FIELD = 512  # numbers, from which a field is checked faster by its least and greatest


def pack_records(array: np.ndarray) -> State:
    """A one-dimensional array of records, in the form that `unpack_records` reads."""
    mask = _field_mask(array.dtype)
    words = array.view("<u4").reshape(-1, len(mask)) & mask
    return {"table": _table(array.dtype), "size": array.itemsize, "words": words.ravel()}


@functools.cache
def _field_mask(dtype: np.dtype) -> np.ndarray:
    """A record's words with ones in its fields. The padding between them holds stray memory."""

    def fill(records: np.ndarray) -> None:
        for name in records.dtype.names or ():
            fill(records[name])
        if not records.dtype.names:
            records.view(f"u{records.itemsize}")[...] = 256**records.itemsize - 1

    mask = np.zeros(1, dtype)
    fill(mask)
    return mask.view("<u4")


def unpack_records(saved: State, dtype: np.dtype) -> np.ndarray:
    """A fresh array of records. Every field of `dtype` must be there, with the same type and shape."""
    words, size = saved["words"], saved["size"]
    require(words.dtype == "<u4" and words.ndim == 1 and size > 0 and words.nbytes % size == 0, "records")
    if saved["table"] == _table(dtype) and size == dtype.itemsize:
        return words.copy().view(dtype)
    return conform(named_fields(saved), dtype, (words.nbytes // size,))


def named_fields(saved: State) -> State:
    """Packed records as nested dicts of arrays, whose first axis is the record."""
    words, size = saved["words"], saved["size"]
    tree: State = {}
    table = zlib.decompressobj().decompress(saved["table"], _LONGEST_TABLE)
    for path, kind, offset, shape, strides in msgpack.unpackb(table):
        require(kind in _NUMBER_TYPES and min(offset, *strides, 0) >= 0, "table of fields")
        branch: Any = tree
        for name in path[:-1]:
            branch = branch.setdefault(name, {})
        full_shape = (words.nbytes // size, *shape)
        branch[path[-1]] = (
            np.ndarray(full_shape, kind, words, offset, (size, *strides))
            if len(words)
            else np.zeros(full_shape, kind)
        )
    return tree


class Ranges:
    """Checks all numbers in an array of records at once.

    Floats must be finite and integers counts, unless `special` gives a range for a field's name, or for its
    parent's name and its own, joined by a dot.
    """

    def __init__(self, dtype: np.dtype, special: Mapping[str, Range]) -> None:
        self._dtype = dtype
        self._special = special

    def check(self, array: np.ndarray) -> None:
        """Refuse records on which compiled code could misbehave."""
        if not len(array):
            return
        data = np.ascontiguousarray(array).view(np.uint8).reshape(len(array), -1)
        for kind, places, lows, highs, may_be_nan, owners in self._groups:
            numbers = data.view(kind)[:, places]
            fits = (numbers >= lows) & (numbers <= highs)
            if not fits.all():
                fits |= may_be_nan & (numbers != numbers)
                require(fits.all(), owners[fits.all(axis=0).argmin()])
        for span, kind, name, (low, high) in self._long_fields:
            numbers = data[:, span].view(kind)
            require(low <= float(numbers.min()) and float(numbers.max()) <= high, name)

    @functools.cached_property
    def _groups(self) -> list[tuple[Any, ...]]:
        """For each type of number, where those of the short fields lie, and their ranges."""
        rows: dict[str, list[tuple[Any, ...]]] = {}
        for path, field, offset in _leaves(self._dtype):
            if not self._is_long(path, field):
                low, high = self._range(path, field)
                steps = np.indices(field.shape).reshape(field.ndim, field.size).T @ np.array(
                    field.strides, int
                )
                rows.setdefault("|u1" if field.dtype == bool else field.dtype.str, []).extend(
                    (place, -high if math.isnan(low) else low, high, math.isnan(low), path[-1])
                    for place in (offset + steps) // field.itemsize
                )
        return [(kind, *map(np.array, zip(*group, strict=True))) for kind, group in rows.items()]

    @functools.cached_property
    def _long_fields(self) -> list[tuple[slice, np.dtype, str, Range]]:
        return [
            (slice(offset, offset + field.nbytes), field.dtype, path[-1], self._range(path, field))
            for path, field, offset in _leaves(self._dtype)
            if self._is_long(path, field)
        ]

    def _is_long(self, path: tuple[str, ...], field: np.ndarray) -> bool:
        return (
            field.size > _LONG_FIELD
            and field.flags.c_contiguous
            and not math.isnan(self._range(path, field)[0])
        )

    def _range(self, path: tuple[str, ...], field: np.ndarray) -> Range:
        usual = {"f": ANY, "b": (0, 1)}.get(field.dtype.kind, COUNT)
        return self._special.get(".".join(path[-2:]), self._special.get(path[-1], usual))


@functools.cache
def _table(dtype: np.dtype) -> bytes:
    rows = [
        (path, field.dtype.str, offset, field.shape, field.strides) for path, field, offset in _leaves(dtype)
    ]
    return zlib.compress(msgpack.packb(rows), 9)


def _leaves(dtype: np.dtype) -> Iterator[tuple[tuple[str, ...], np.ndarray, int]]:
    """The path, a view and the offset of each field of plain numbers in one record."""
    record = np.zeros((), dtype)
    waiting: list[tuple[tuple[str, ...], np.ndarray]] = [((), record)]
    while waiting:
        path, field = waiting.pop()
        if field.dtype.names is None:
            yield path, field, field.ctypes.data - record.ctypes.data
        waiting += [((*path, name), field[name]) for name in field.dtype.names or ()]
