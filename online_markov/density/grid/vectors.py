"""The hottest loop of a query, written with LLVM's vector type.

numba unrolls a row this short into scalar instructions. `python -m benchmarks.density` times both versions.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, overload

ROW_LENGTH = 20
_ROW = ir.VectorType(ir.DoubleType(), ROW_LENGTH)
_OPTIONS: Any = {"_nrt": False, "forceinline": True}


def add_rows(line: np.ndarray, shares: np.ndarray, counts: np.ndarray, stride: int) -> None:
    """Add to the start of `line` one row of the flat `counts` for each share, times that share.

    The rows start `stride` apart. All arrays are contiguous. This definition runs only when the JIT is off.
    """
    starts = stride * np.arange(len(shares))
    line[:ROW_LENGTH] += shares @ counts[starts[:, None] + np.arange(ROW_LENGTH)]


@overload(add_rows, jit_options=_OPTIONS, strict=False)
def _compile_add_rows(line: Any, shares: Any, counts: Any, stride: Any) -> Any:
    def checked(line: Any, shares: Any, counts: Any, stride: int) -> None:
        if len(line) < ROW_LENGTH or len(counts) < (len(shares) - 1) * stride + ROW_LENGTH:
            raise IndexError("rows out of range")
        _add_rows(line, shares, counts, stride)  # type: ignore[call-arg]

    return checked if line.layout == shares.layout == counts.layout == "C" else None


@intrinsic
def _add_rows(_: Any, line: Any, shares: Any, counts: Any, stride: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        line, shares, counts = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args[:3], args[:3], strict=True)
        )
        target = builder.bitcast(line.data, _ROW.as_pointer())
        total = cgutils.alloca_once_value(builder, builder.load(target, align=8))
        with cgutils.for_range(builder, builder.extract_value(shares.shape, 0)) as loop:
            share = builder.load(builder.gep(shares.data, [loop.index]))
            repeated = _ROW(None)
            for lane in range(ROW_LENGTH):
                repeated = builder.insert_element(repeated, share, ir.IntType(32)(lane))
            start = builder.gep(counts.data, [builder.mul(loop.index, args[3])])
            row = builder.load(builder.bitcast(start, _ROW.as_pointer()), align=8)
            product = builder.fmul(repeated, row, flags=["contract"])
            builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        builder.store(builder.load(total), target, align=8)
        return context.get_dummy_value()

    return numba.void(line, shares, counts, numba.intp), generate
