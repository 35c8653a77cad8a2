"""How this package compiles its arithmetic, and the records that compiled code works on."""

import functools
import re
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable

from online_markov._core import pipeline
from online_markov._core.memory import CACHE_LINE

F = TypeVar("F", bound=Callable[..., Any])

# One element of an array of `layout(...)`: named fields, passed by reference, the same with the JIT off.
Record = Any

# No fastmath flag is set here, so NaN tests survive and results do not depend on how a call was inlined.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
_HELPER_OPTIONS: dict[str, Any] = {"_nrt": False, "pipeline_class": pipeline.Helper, **_OPTIONS}
_LONG_FIELD = 4096  # bytes, from which a field is worth starting on a cache line
_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from (online_markov[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def layout(**fields: Any) -> np.dtype:
    """A record type. Each field is a type, another layout, or (type, shape).

    Nested layouts go before any bool, or numba finds them misaligned.
    """
    types = [np.dtype(field) for field in fields.values()]
    alignments = [CACHE_LINE if own.itemsize >= _LONG_FIELD else own.alignment for own in types]
    offsets = []
    end = 0
    for own, alignment in zip(types, alignments, strict=True):
        offsets.append(end + -end % alignment)
        end = offsets[-1] + own.itemsize
    size = end + -end % max(alignments)
    plan: Any = {"names": list(fields), "formats": types, "offsets": offsets, "itemsize": size}
    return np.dtype((np.record, np.dtype(plan, align=True)))


def compiled(function: F) -> F:
    """Compile a function that Python calls. It releases the GIL, and is cached on disk."""
    return _cached(function, nogil=True)


def compiled_short(function: F) -> F:
    """Like `compiled`, for a call so short that passing its arrays is much of the cost.

    It may not allocate, so numba counts no references to its arrays, and it keeps the GIL.
    """
    return _cached(function, _nrt=False)


def compiled_step(function: F) -> F:
    """Like `compiled_short`, but it releases the GIL, since it is also called on long runs of readings."""
    return _cached(function, _nrt=False, nogil=True)


def inner(function: F) -> F:
    """Compile a function into its compiled callers. From Python it runs as written.

    It may not allocate or raise, nor hold a closure, a comprehension or a generator.
    """
    return cast(F, register_jitable(**_HELPER_OPTIONS)(function))


def inlined(function: F) -> F:
    """Like `inner`, for helpers whose arithmetic costs less than passing them their arrays."""
    return cast(F, register_jitable(forceinline=True, **_HELPER_OPTIONS)(function))


def fused(function: F) -> F:
    """Like `inner`, for a hot loop that may multiply and add in one instruction.

    It is optimised on its own: a caller that knows its length would unroll it, not run it on vectors.
    """
    return cast(F, register_jitable(_nrt=False, fastmath={"contract"}, **_OPTIONS)(function))


def vectorised(function: F) -> F:
    """Like `fused`, for a loop whose sums may be taken in any order. All callers get the same order."""
    return cast(F, register_jitable(_nrt=False, fastmath={"reassoc", "contract"}, **_OPTIONS)(function))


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


def _cached(function: F, **options: Any) -> F:
    # numba's cache misses edits to a callee in another file, so the sources become part of its key.
    function.__qualname__ += "_" + _digest(function.__module__)
    options |= {"pipeline_class": pipeline.EntryPoint, **_OPTIONS}
    try:
        return cast(F, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # neither the install nor the user's cache folder can be written
        return cast(F, numba.njit(**options)(function))


@functools.cache
def _digest(module: str) -> str:
    """A checksum of a module's source and of every module of this package that it imports, at any depth."""
    sources: dict[str, bytes] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        if name not in sources:
            sources[name], imported = _read(name)
            waiting += imported
    return f"{zlib.crc32(b''.join(sources[name] for name in sorted(sources))):08x}"


@functools.cache
def _read(module: str) -> tuple[bytes, list[str]]:
    """A module's source, and the dotted names that it imports. Both are empty if the name is no module."""
    path = _ROOT.joinpath(*module.split(".")).with_suffix(".py")
    if not path.is_file():
        return b"", []
    source, imported = path.read_bytes(), []
    for parent, names in _IMPORT.findall(source.decode()):
        imported += [parent, *(f"{parent}.{name}" for name in re.findall(r"\w+", names))]
    return source, imported
