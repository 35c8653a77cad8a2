"""Cheaper calls: between compiled functions, and from Python into them."""

from collections.abc import Callable
from typing import Any, cast

import numba
from numba.extending import register_jitable

from online_markov.jit import F


def inlined(function: F) -> F:
    """Like `jit.inner`, for helpers whose arithmetic costs less than passing them their arrays."""
    return cast(F, register_jitable(_nrt=False, forceinline=True, error_model="numpy")(function))


class Direct:
    """`call` runs a compiled function without looking at its arguments' types, which is most of a short call.

    Every call must therefore pass the same types as the first.
    """

    call: Callable[..., Any]

    def __init__(self, function: Any) -> None:
        def first(*args: Any) -> Any:
            types = tuple(map(numba.typeof, args))
            self.call = function.compile(types) if hasattr(function, "compile") else function
            return self.call(*args)

        self.call = first
