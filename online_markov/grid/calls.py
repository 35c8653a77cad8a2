"""Cheaper calls: between compiled functions, and from Python into them and their records."""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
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


class Fields:
    """The fields of an array's first record, as attributes. From Python, `np.record` is much slower."""

    def __init__(self, records: np.ndarray) -> None:
        vars(self)["_records"] = records

    def __getattr__(self, name: str) -> Any:
        return self._records[name][0]

    def __setattr__(self, name: str, value: Any) -> None:
        self._records[name] = value
