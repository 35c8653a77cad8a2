"""The base class of every model that can be saved, and the functions that open one."""

import abc
import contextlib
import os
from collections.abc import Iterator
from importlib import import_module
from typing import Any, Self

import msgpack
import zstandard

from online_markov.state import envelope
from online_markov.state.checks import State, StateError, require
from online_markov.state.encoding import decode, encode
from online_markov.state.files import write_atomically
from online_markov.state.registry import KINDS, NEWEST

# Each item of a list or map costs dozens of bytes as a Python object, so their number is bounded: by this
# allowance, plus one for each byte of the file.
_ITEM_ALLOWANCE = 2**22
_LONGEST_DETAIL = 200  # characters of an error that are quoted, since it may hold the file's content
_DAMAGE = (
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    ArithmeticError,
    msgpack.UnpackException,
    zstandard.ZstdError,
)


class Saved(abc.ABC):
    """Gives a model `save`, `to_bytes` and pickling, from `_state` and `_restore`."""

    @abc.abstractmethod
    def _state(self) -> State:
        """All that the model knows, as numbers, text, bytes, arrays, and dicts or tuples of them."""

    @classmethod
    @abc.abstractmethod
    def _restore(cls, state: State, **functions: Any) -> Self:
        """Rebuild a model. Compiled code has no bounds checks, so `require` every index and size."""

    def _functions(self) -> dict[str, Any]:
        """The user's functions in this model: not saved, so `load` must be handed them again."""
        return {}

    def to_bytes(self) -> bytes:
        """The whole model, as `save` writes it and `from_bytes` reads it."""
        kind = next(cls.__name__ for cls in type(self).__mro__ if cls.__name__ in KINDS)
        return envelope.seal(encode((kind, self._state())), KINDS[kind].version)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file. A crash leaves either the old file or the new one, whole."""
        write_atomically(path, self.to_bytes())

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (type(self), self.to_bytes(), self._functions())


def load(path: str | os.PathLike[str], **functions: Any) -> Any:
    """Open a model that `save` wrote. No code in the file is run.

    A model whose bandwidth is a function needs it again: `load(path, bandwidth=function)`.
    """
    try:
        with open(path, "rb") as file:
            header = file.read(envelope.HEADER.size)
            rest = file.read() if header.startswith(envelope.MAGIC) else b""
            return from_bytes(header + rest, **functions)
    except StateError as error:
        raise StateError(f"{os.fspath(path)}: {error}") from error.__cause__


def from_bytes(data: bytes, **functions: Any) -> Any:
    """Open a model that `to_bytes` gave. See `load`."""
    return _open(None, data, functions)


def _unpickle(cls: type[Saved], data: bytes, functions: dict[str, Any]) -> Saved:
    return _open(cls, data, functions)


def _open(cls: type[Saved] | None, data: bytes, functions: dict[str, Any]) -> Any:
    data = bytes(memoryview(data))
    with _reported_as("the saved state is corrupt"):
        content, version = envelope.unseal(data, NEWEST)
        name, state = decode(content, _ITEM_ALLOWANCE + len(data))
        require(name in KINDS, "kind of model")
    kind = KINDS[name]
    envelope.require_known(version, kind.version)
    with _reported_as(f"the saved state cannot be upgraded from format {version}"):
        for migrate in kind.migrations[version - 1 :]:
            state = migrate(state)
    with _reported_as("the saved state is corrupt"):
        return (cls or getattr(import_module(kind.module), name))._restore(state, **functions)


@contextlib.contextmanager
def _reported_as(problem: str) -> Iterator[None]:
    """Turn whatever damaged content may raise into a short StateError."""
    try:
        yield
    except StateError:
        raise
    except _DAMAGE as error:
        detail = next((arg[:_LONGEST_DETAIL] for arg in error.args if isinstance(arg, str)), "")
        # The cause is left off, because a traceback would print all of it.
        raise StateError(f"{problem}: {type(error).__name__} {detail}".rstrip()) from None
