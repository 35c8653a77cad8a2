"""Where records lie in memory: on cache lines, on the stack, or at an address."""

import ctypes
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

CACHE_LINE = 64  # bytes; a vector that straddles two lines takes twice the loads and stores


def aligned_zeros(count: int, dtype: np.dtype) -> np.ndarray:
    """Like `np.zeros`, but the records start on a cache line, and so do their long fields."""
    return np.frombuffer(_aligned(np.zeros, count * dtype.itemsize), dtype)


def joined(*parts: np.ndarray) -> np.ndarray:
    """An aligned copy of arrays of records, end to end. numpy would go field by field, and drop padding."""
    memory = _aligned(np.empty, sum(part.nbytes for part in parts))
    np.concatenate([part.view(np.uint8) for part in parts], out=memory)
    return np.frombuffer(memory, parts[0].dtype)


def on_stack(dtype: np.dtype) -> Callable[[], Any]:
    """A function that gives a record of working space, unset, which lasts until its caller returns."""
    record_type = numba.from_dtype(dtype)

    def new_record() -> Any:
        return np.zeros(1, dtype)[0]

    def allocate(context: Any, builder: Any, *_: Any) -> Any:
        with builder.goto_entry_block():
            record = builder.alloca(context.get_data_type(record_type))
        record.align = CACHE_LINE
        return record

    type_callable(new_record)(lambda _: lambda: record_type)
    lower_builtin(new_record)(allocate)
    return new_record


def array_at(address: int, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """A view of the contiguous array at an address, which the caller must keep alive.

    It is `numba.carray`, for compiled code that counts no references.
    """
    return numba.carray(ctypes.c_void_p(int(address)), tuple(map(int, shape)), dtype)


@type_callable(array_at)
def _type_array_at(_: Any) -> Any:
    return lambda address, shape, dtype: numba.types.Array(dtype.dtype, len(shape), "C")


@lower_builtin(array_at, numba.types.Integer, numba.types.UniTuple, numba.types.Any)
def _compile_array_at(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array = context.make_array(signature.return_type)(context, builder)
    shape = cgutils.unpack_tuple(builder, args[1])
    strides = [cgutils.intp_t(context.get_abi_sizeof(array.data.type.pointee))]
    for length in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], length))
    data = builder.inttoptr(args[0], array.data.type)
    context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None)
    return array._getvalue()


def _aligned(allocate: Callable[..., np.ndarray], size: int) -> np.ndarray:
    memory = allocate(size + CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE
    return memory[start : start + size]
