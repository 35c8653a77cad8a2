"""Three things that numba does not do unasked: inline, vectorise a short row, and skip its type checks."""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, overload, register_jitable

from online_markov.jit import F

ROW = 20


def inlined(function: F) -> F:
    """Like `jit.inner`, for helpers whose arithmetic costs less than passing them their arrays."""
    return cast(F, register_jitable(_nrt=False, forceinline=True, error_model="numpy")(function))


class Direct:
    """`call` runs a compiled function without looking at its arguments' types, which is most of a short call.

    Every call must therefore pass the same types as the first.
    """

    def __init__(self, function: Any) -> None:
        def first(*args: Any) -> Any:
            types = tuple(map(numba.typeof, args))
            self.call = function.compile(types) if hasattr(function, "compile") else function
            return self.call(*args)

        self.call: Callable[..., Any] = first


def add_rows(line: np.ndarray, shares: np.ndarray, rows: np.ndarray) -> None:
    """Add to line[:ROW] the first rows of flat `rows`, one for each share. All three must be contiguous."""
    line[:ROW] += shares @ rows[: len(shares) * ROW].reshape(-1, ROW)


@overload(add_rows, jit_options={"_nrt": False, "forceinline": True})
def _compile_add_rows(line, shares, rows):  # type: ignore[no-untyped-def]
    def checked(line, shares, rows):  # type: ignore[no-untyped-def]
        if len(line) < ROW or len(rows) < len(shares) * ROW:
            raise IndexError("rows out of range")
        _add_vectors(line, shares, rows)

    return checked if line.layout == shares.layout == rows.layout == "C" else None


@intrinsic
def _add_vectors(_: Any, line: Any, shares: Any, rows: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        line, shares, rows = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args, args, strict=True)
        )
        vector, lane = ir.VectorType(ir.DoubleType(), ROW), ir.IntType(32)
        target = builder.bitcast(line.data, vector.as_pointer())
        total = cgutils.alloca_once_value(builder, builder.load(target, align=8))
        with cgutils.for_range(builder, builder.extract_value(shares.shape, 0)) as loop:
            share = builder.load(builder.gep(shares.data, [loop.index]))
            first = builder.insert_element(vector(None), share, lane(0))
            everywhere = builder.shuffle_vector(first, first, ir.VectorType(lane, ROW)(None))
            start = builder.gep(rows.data, [builder.mul(loop.index, loop.index.type(ROW))])
            row = builder.load(builder.bitcast(start, vector.as_pointer()), align=8)
            builder.store(builder.fadd(builder.load(total), builder.fmul(everywhere, row)), total)
        builder.store(builder.load(total), target, align=8)
        return context.get_dummy_value()

    return numba.void(line, shares, rows), generate
