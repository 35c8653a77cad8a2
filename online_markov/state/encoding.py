"""A model's state as MessagePack, with an extension for numpy arrays."""

import math
import reprlib
from collections.abc import Sized
from typing import Any

import msgpack
import numpy as np

from online_markov.state.checks import require

_ARRAY_TYPES = {"|b1", "|i1", "|u1", "<i2", "<u2", "<i4", "<u4", "<i8", "<u8", "<f2", "<f4", "<f8"}
_MOST_AXES = 8  # more than any saved array has
_LONG_ARRAY = 4096  # items, from which it is faster to copy a plane at a time than an item at a time


def encode(tree: Any) -> bytes:
    """Numbers, text, bytes, arrays, and dicts or tuples of them, as bytes."""
    return msgpack.packb(tree, default=_pack)


def decode(data: bytes, most_items: float = math.inf) -> Any:
    """The reverse of `encode`, with tuples for lists. Data of over `most_items` items is refused."""
    items = 0

    def counted(container: Sized) -> Sized:
        nonlocal items
        items += 1 + len(container)
        require(items <= most_items, "size")
        return container

    # A list is allocated at the length that it claims, so first make sure that its items are all there.
    skipper = msgpack.Unpacker(max_buffer_size=len(data))
    skipper.feed(data)
    skipper.skip()
    return msgpack.unpackb(
        data, ext_hook=_unpack, list_hook=counted, object_hook=counted, use_list=False, strict_map_key=False
    )


def _pack(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, np.ndarray):
        raise TypeError(
            f"{reprlib.repr(value)} cannot be saved: names must be text, numbers or tuples of them"
        )
    if value.dtype.names:
        return {name: value[name] for name in value.dtype.names}
    # All first bytes, then all second bytes...: exponents side by side compress far better.
    planes = np.frombuffer(value.tobytes(), np.uint8).reshape(-1, value.itemsize).T
    return msgpack.ExtType(0, msgpack.packb((value.dtype.str, value.shape, planes.tobytes())))


def _unpack(_: int, data: bytes) -> np.ndarray:
    dtype, shape, raw = msgpack.unpackb(data, max_array_len=_MOST_AXES, max_map_len=0)
    require(dtype in _ARRAY_TYPES and math.prod(shape) * np.dtype(dtype).itemsize == len(raw), "array")
    planes = np.frombuffer(raw, np.uint8).reshape(np.dtype(dtype).itemsize, -1)
    if planes.shape[1] < _LONG_ARRAY:
        return np.frombuffer(planes.T.tobytes(), dtype).reshape(shape)
    return np.stack(list(planes), axis=1).view(dtype).reshape(shape)
