"""Large arrays of records in saved state: their bytes, with a table that names each field.

Copying bytes is many times faster than going field by field. The table keeps the format self-describing,
so that a migration, or a later layout, can still read each field by its name.
"""

import functools
import math
import sys
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import msgpack
import numpy as np

from online_markov._core.jit import compiled_short, layout
from online_markov._core.memory import joined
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
# Numbers of one field that lie side by side. `first` counts numbers of their type from the record's start.
_RUN = layout(first="i8", count="i8", low="f8", high="f8", may_be_nan="?")


def pack_records(array: np.ndarray) -> State:
    """A one-dimensional array of records, in the form that `unpack_records` reads."""
    mask = _field_mask(array.dtype)
    data = array.view(np.uint8).reshape(-1, len(mask)) & mask
    return {"table": _table(array.dtype), "size": array.itemsize, "bytes": data.ravel().data}


@functools.cache
def _field_mask(dtype: np.dtype) -> np.ndarray:
    """A record's bytes with ones in its fields. The padding between them holds stray memory."""

    def fill(records: np.ndarray) -> None:
        for name in records.dtype.names or ():
            fill(records[name])
        if not records.dtype.names:
            records.view(f"u{records.itemsize}")[...] = 256**records.itemsize - 1

    mask = np.zeros(1, dtype)
    fill(mask)
    return mask.view(np.uint8)


def unpack_records(saved: State, dtype: np.dtype) -> np.ndarray:
    """A fresh array of records. Every field of `dtype` must be there, with the same type and shape."""
    data, size = np.frombuffer(saved["bytes"], np.uint8), saved["size"]
    require(size > 0 and len(data) % size == 0, "records")
    if saved["table"] == _table(dtype) and size == dtype.itemsize:
        return joined(np.frombuffer(data, dtype))
    return conform(named_fields(saved), dtype, (len(data) // size,))


def named_fields(saved: State) -> State:
    """Packed records as nested dicts of arrays, whose first axis is the record."""
    data, size = np.frombuffer(saved["bytes"], np.uint8), saved["size"]
    tree: State = {}
    table = zlib.decompressobj().decompress(saved["table"], _LONGEST_TABLE)
    for path, kind, offset, shape, strides in msgpack.unpackb(table):
        require(kind in _NUMBER_TYPES and min(offset, *strides, 0) >= 0, "table of fields")
        branch: Any = tree
        for name in path[:-1]:
            branch = branch.setdefault(name, {})
        full_shape = (len(data) // size, *shape)
        branch[path[-1]] = (
            np.ndarray(full_shape, kind, data, offset, (size, *strides))
            if len(data)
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
        for kind, runs, owners in self._runs:
            if (misfit := _first_misfit(data.view(kind), runs)) >= 0:
                require(False, owners[misfit])

    @functools.cached_property
    def _runs(self) -> list[tuple[str, np.ndarray, list[str]]]:
        """For each type of number, where those lie and their ranges, and the field that each run is of."""
        runs: dict[str, list[tuple[Any, ...]]] = defaultdict(list)
        owners: dict[str, list[str]] = defaultdict(list)
        for path, field, offset in _leaves(self._dtype):
            kind = "|u1" if field.dtype == bool else field.dtype.str
            low, high = self._range(path, field)
            limits = (-high, high, True) if math.isnan(low) else (low, high, False)
            if field.flags.c_contiguous:
                starts, count = [offset], field.size
            else:  # a field of an array of records
                starts, count = [offset + np.dot(at, field.strides) for at in np.ndindex(field.shape)], 1
            runs[kind] += [(start // field.itemsize, count, *limits) for start in starts]
            owners[kind] += [path[-1]] * len(starts)
        return [(kind, np.array(runs[kind], _RUN), owners[kind]) for kind in runs]

    def _range(self, path: tuple[str, ...], field: np.ndarray) -> Range:
        usual = {"f": ANY, "b": (0, 1)}.get(field.dtype.kind, COUNT)
        return self._special.get(".".join(path[-2:]), self._special.get(path[-1], usual))


@compiled_short
def _first_misfit(records: np.ndarray, runs: np.ndarray) -> int:
    """The index of a run that holds a number out of its range, or -1. `records` has a row for each."""
    for row in range(len(records)):
        for index in range(len(runs)):
            run = runs[index]
            fits = True
            for i in range(run.first, run.first + run.count):
                number = records[row, np.uint64(i)]
                fits &= ((number >= run.low) & (number <= run.high)) | (run.may_be_nan & (number != number))
            if not fits:
                return index
    return -1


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
