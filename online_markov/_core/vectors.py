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

from online_markov._core import pipeline
from online_markov._core.spline import Weights, add_pair

ROW_LENGTH = 20  # of a tile of the density
_DOUBLE = ir.DoubleType()
_OPTIONS: Any = {"_nrt": False, "forceinline": True, "pipeline_class": pipeline.Helper}


def add_block(
    counts: np.ndarray, at: int, stride: int, across: Weights, along: Weights, weight: float
) -> None:
    """Add one pair to the 4 × 4 block of flat `counts` that starts at `at`, with rows `stride` apart."""
    add_pair(counts, at, stride, across, along, weight)


def read_block(counts: np.ndarray, at: int, stride: int, across: Weights, along: Weights) -> float:
    """The sum of such a block, weighted by the shares of its rows and of its columns."""
    total = 0.0
    for i in range(4):
        for j in range(4):
            total += across[i] * along[j] * float(counts[at + i * stride + j])
    return total


def add_rows(line: np.ndarray, shares: np.ndarray, counts: np.ndarray, stride: int) -> None:
    """Add to the start of `line` one row of the flat `counts` for each share, times that share.

    The rows start `stride` apart. All arrays are contiguous.
    """
    starts = stride * np.arange(len(shares))
    line[:ROW_LENGTH] += shares @ counts[starts[:, None] + np.arange(ROW_LENGTH)]


@overload(add_block, jit_options=_OPTIONS, strict=False)
def _compile_add_block(counts: Any, at: Any, stride: Any, across: Any, along: Any, weight: Any) -> Any:
    def unchecked(counts: Any, at: int, stride: int, across: Weights, along: Weights, weight: float) -> None:
        for i in range(4):
            _add_four(counts, at + i * stride, weight * across[i], along)  # type: ignore[call-arg]

    return add_block if numba.config.BOUNDSCHECK else unchecked  # type: ignore[attr-defined]


@overload(read_block, jit_options=_OPTIONS, strict=False)
def _compile_read_block(counts: Any, at: Any, stride: Any, across: Any, along: Any) -> Any:
    def unchecked(counts: Any, at: int, stride: int, across: Weights, along: Weights) -> float:
        mixed: Any = _mix_four_rows(counts, at, stride, across)  # type: ignore[call-arg]
        return (mixed[0] * along[0] + mixed[1] * along[1]) + (mixed[2] * along[2] + mixed[3] * along[3])

    return read_block if numba.config.BOUNDSCHECK else unchecked  # type: ignore[attr-defined]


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
def _mix_four_rows(_: Any, counts: Any, at: Any, stride: Any, shares: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array = context.make_array(counts)(context, builder, args[0])
        total = cgutils.alloca_once_value(builder, ir.VectorType(_DOUBLE, 4)(None))
        for i, share in enumerate(cgutils.unpack_tuple(builder, args[3])):
            start = builder.add(args[1], builder.mul(args[2], args[2].type(i)))
            _add_product(builder, total, share, _load(builder, _pointer(builder, array, start, 4)))
        sums = [builder.extract_element(builder.load(total), ir.IntType(32)(lane)) for lane in range(4)]
        return context.make_tuple(builder, shares, sums)

    return shares(counts, numba.intp, numba.intp, shares), generate


@intrinsic
def _add_rows(_: Any, line: Any, shares: Any, counts: Any, stride: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        line, shares, counts = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args[:3], args[:3], strict=True)
        )
        target = _pointer(builder, line, args[3].type(0), ROW_LENGTH)
        total = cgutils.alloca_once_value(builder, _load(builder, target))  # stays in registers
        with cgutils.for_range(builder, builder.extract_value(shares.shape, 0)) as loop:
            share = builder.load(builder.gep(shares.data, [loop.index]))
            row = _pointer(builder, counts, builder.mul(loop.index, args[3]), ROW_LENGTH)
            _add_product(builder, total, share, _load(builder, row))
        builder.store(builder.load(total), target, align=8)
        return context.get_dummy_value()

    return numba.void(line, shares, counts, numba.intp), generate


def _add_product(builder: Any, target: Any, share: Any, vector: Any) -> None:
    """*target += share × vector."""
    product = builder.fmul(_vector(builder, [share] * vector.type.count), vector, flags=["contract"])
    total = builder.fadd(_load(builder, target), product, flags=["contract"])
    builder.store(builder.fptrunc(total, target.type.pointee), target, align=4)


def _load(builder: Any, pointer: Any) -> Any:
    """A vector of 32-bit or 64-bit floats, as 64-bit ones."""
    vector = builder.load(pointer, align=4)
    return builder.fpext(vector, ir.VectorType(_DOUBLE, vector.type.count))


def _pointer(builder: Any, array: Any, at: Any, length: int) -> Any:
    """A pointer to array[at : at + length], as one vector."""
    vector = ir.VectorType(array.data.type.pointee, length)
    return builder.bitcast(builder.gep(array.data, [at]), vector.as_pointer())


def _vector(builder: Any, values: list[Any]) -> Any:
    vector = ir.VectorType(_DOUBLE, len(values))(None)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, ir.IntType(32)(lane))
    return vector
