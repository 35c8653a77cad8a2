"""The hottest loops of learning and of a query, written with LLVM's vector type.

numba unrolls rows this short into scalar instructions. `python -m benchmarks.density` times both versions.
Each plain definition here says what the loop does, and runs when the JIT is off.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, overload

from online_markov._core.spline import Weights, add_pair

ROW_LENGTH = 20
_OPTIONS: Any = {"_nrt": False, "forceinline": True}


def add_block(counts: np.ndarray, at: int, across: Weights, along: Weights, weight: float) -> None:
    """Add one pair to the 4 × 4 block that starts at `at`, in flat `counts` with rows of ROW_LENGTH."""
    add_pair(counts, at, ROW_LENGTH, across, along, weight)


def add_rows(line: np.ndarray, shares: np.ndarray, counts: np.ndarray, stride: int) -> None:
    """Add to the start of `line` one row of the flat `counts` for each share, times that share.

    The rows start `stride` apart. All arrays are contiguous.
    """
    starts = stride * np.arange(len(shares))
    line[:ROW_LENGTH] += shares @ counts[starts[:, None] + np.arange(ROW_LENGTH)]


@overload(add_block, jit_options=_OPTIONS, strict=False)
def _compile_add_block(counts: Any, at: Any, across: Any, along: Any, weight: Any) -> Any:
    def unchecked(counts: Any, at: int, across: Weights, along: Weights, weight: float) -> None:
        for i in range(4):
            _add_four(counts, at + i * ROW_LENGTH, weight * across[i], along)  # type: ignore[call-arg]

    return add_block if numba.config.BOUNDSCHECK else unchecked  # type: ignore[attr-defined]


@overload(add_rows, jit_options=_OPTIONS, strict=False)
def _compile_add_rows(line: Any, shares: Any, counts: Any, stride: Any) -> Any:
    def checked(line: Any, shares: Any, counts: Any, stride: int) -> None:
        if len(line) < ROW_LENGTH or len(counts) < (len(shares) - 1) * stride + ROW_LENGTH:
            raise IndexError("rows out of range")
        _add_rows(line, shares, counts, stride)  # type: ignore[call-arg]

    return checked if line.layout == shares.layout == counts.layout == "C" else None


@intrinsic
def _add_four(_: Any, counts: Any, at: Any, share: Any, four: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        target = _pointer(builder, context.make_array(counts)(context, builder, args[0]), args[1], 4)
        _add_product(builder, target, args[2], _vector(builder, cgutils.unpack_tuple(builder, args[3])))
        return context.get_dummy_value()

    return numba.void(counts, at, share, four), generate


@intrinsic
def _add_rows(_: Any, line: Any, shares: Any, counts: Any, stride: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        line, shares, counts = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args[:3], args[:3], strict=True)
        )
        target = _pointer(builder, line, args[3].type(0), ROW_LENGTH)
        total = cgutils.alloca_once_value(builder, builder.load(target, align=8))  # stays in registers
        with cgutils.for_range(builder, builder.extract_value(shares.shape, 0)) as loop:
            share = builder.load(builder.gep(shares.data, [loop.index]))
            row = _pointer(builder, counts, builder.mul(loop.index, args[3]), ROW_LENGTH)
            _add_product(builder, total, share, builder.load(row, align=8))
        builder.store(builder.load(total), target, align=8)
        return context.get_dummy_value()

    return numba.void(line, shares, counts, numba.intp), generate


def _add_product(builder: Any, target: Any, share: Any, vector: Any) -> None:
    """*target += share × vector."""
    product = builder.fmul(_vector(builder, [share] * vector.type.count), vector, flags=["contract"])
    builder.store(builder.fadd(builder.load(target, align=8), product, flags=["contract"]), target, align=8)


def _pointer(builder: Any, array: Any, at: Any, length: int) -> Any:
    """A pointer to array[at : at + length], as one vector."""
    return builder.bitcast(builder.gep(array.data, [at]), ir.VectorType(ir.DoubleType(), length).as_pointer())


def _vector(builder: Any, values: list[Any]) -> Any:
    vector = ir.VectorType(ir.DoubleType(), len(values))(None)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, ir.IntType(32)(lane))
    return vector
