"""The two hottest loops, with vector instructions: numba leaves rows this short as scalar code.

From Python, and with numba's bounds checks on, the plain definitions run.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, overload

from online_markov._core.spline import Weights, add_pair

ROW = 20
_OPTIONS: Any = {"_nrt": False, "forceinline": True}


def add_block(counts: np.ndarray, at: int, across: Weights, along: Weights, mass: float) -> None:
    """`add_pair`, for contiguous rows of ROW counts."""
    add_pair(counts, at, ROW, across, along, mass)


def add_rows(line: np.ndarray, shares: np.ndarray, rows: np.ndarray) -> None:
    """Add to line[:ROW] the first rows of flat `rows`, one for each share. All three are contiguous."""
    line[:ROW] += shares @ rows[: len(shares) * ROW].reshape(-1, ROW)


@overload(add_block, jit_options=_OPTIONS, strict=False)
def _compile_add_block(counts: Any, at: Any, across: Any, along: Any, mass: Any) -> Any:
    def vectorised(counts: Any, at: int, across: Weights, along: Weights, mass: float) -> None:
        for i in range(4):
            _add_four(counts, at + i * ROW, mass * across[i], along)  # type: ignore[call-arg]

    return add_block if numba.config.BOUNDSCHECK else vectorised  # type: ignore[attr-defined]


@overload(add_rows, jit_options=_OPTIONS, strict=False)
def _compile_add_rows(line: Any, shares: Any, rows: Any) -> Any:
    def checked(line: Any, shares: Any, rows: Any) -> None:
        if len(line) < ROW or len(rows) < len(shares) * ROW:
            raise IndexError("rows out of range")
        _add_rows(line, shares, rows)  # type: ignore[call-arg]

    return checked if line.layout == shares.layout == rows.layout == "C" else None


@intrinsic
def _add_four(_: Any, counts: Any, at: Any, share: Any, four: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        target = _place(builder, context.make_array(counts)(context, builder, args[0]), args[1], 4)
        values = _vector(builder, cgutils.unpack_tuple(builder, args[3]))
        added = builder.fmul(_vector(builder, [args[2]] * 4), values)
        builder.store(builder.fadd(builder.load(target, align=8), added), target, align=8)
        return context.get_dummy_value()

    return numba.void(counts, at, share, four), generate


@intrinsic
def _add_rows(_: Any, line: Any, shares: Any, rows: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        line, shares, rows = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args, args, strict=True)
        )
        count = builder.extract_value(shares.shape, 0)
        target = _place(builder, line, count.type(0), ROW)
        total = cgutils.alloca_once_value(builder, builder.load(target, align=8))
        with cgutils.for_range(builder, count) as loop:
            share = _vector(builder, [builder.load(builder.gep(shares.data, [loop.index]))] * ROW)
            row = builder.load(_place(builder, rows, builder.mul(loop.index, count.type(ROW)), ROW), align=8)
            builder.store(builder.fadd(builder.load(total), builder.fmul(share, row)), total)
        builder.store(builder.load(total), target, align=8)
        return context.get_dummy_value()

    return numba.void(line, shares, rows), generate


def _place(builder: Any, array: Any, at: Any, length: int) -> Any:
    """A pointer to array[at : at + length], as one vector."""
    return builder.bitcast(builder.gep(array.data, [at]), ir.VectorType(ir.DoubleType(), length).as_pointer())


def _vector(builder: Any, values: list[Any]) -> Any:
    vector = ir.VectorType(ir.DoubleType(), len(values))(None)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, ir.IntType(32)(lane))
    return vector
