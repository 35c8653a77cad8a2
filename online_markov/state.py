"""Saving and loading, for every model. docs/state.md describes the format."""

import abc
import math
import os
import struct
import uuid
import zlib
from pathlib import Path
from typing import Any, Self

import msgpack
import numpy as np
import zstandard

import online_markov

VERSION = 1
LARGEST = 2**32  # bytes of state once unpacked

_MAGIC = b"OMARKOV\0"
_HEADER = struct.Struct("<8sIQI")  # magic, version, length of the body, its CRC-32
# A small window means small blocks, each with its own code table, which suits arrays of unlike kinds.
_PACKING = zstandard.ZstdCompressionParameters.from_level(1, window_log=12)
_ARRAY_TYPES = {"|b1", "|i1", "|u1", "<i2", "<u2", "<i4", "<u4", "<i8", "<u8", "<f2", "<f4", "<f8"}

State = dict[str, Any]


class StateError(ValueError):
    """Saved state cannot be opened: it is cut off, corrupt, newer than this version, or not ours."""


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
        kind = next(cls.__name__ for cls in type(self).__mro__ if cls.__name__ in online_markov.__all__)
        packed = msgpack.packb((kind, self._state()), default=_pack)
        body = zstandard.ZstdCompressor(compression_params=_PACKING).compress(packed)
        return _HEADER.pack(_MAGIC, VERSION, len(body), zlib.crc32(body)) + body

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
            header = file.read(_HEADER.size)
            return from_bytes(header + file.read() if header.startswith(_MAGIC) else header, **functions)
    except StateError as error:
        raise StateError(f"{os.fspath(path)}: {error}") from error.__cause__


def from_bytes(data: bytes, **functions: Any) -> Any:
    """Open a model that `to_bytes` gave. See `load`."""
    return _open(None, data, functions)


def require(holds: Any, what: str) -> None:
    """Refuse loaded state that no model could have written."""
    if not holds:
        raise StateError(f"the saved state is corrupt: bad {what}")


def conform(saved: Any, dtype: Any, shape: tuple[int, ...]) -> np.ndarray:
    """A fresh array from loaded state, which must have this type and shape. Records are saved by field."""
    _check(saved, np.dtype(dtype), shape, "array")
    array = np.zeros(shape, dtype)
    _fill(array, saved)
    return array


def write_atomically(path: str | os.PathLike[str], data: bytes) -> None:
    """Replace a file in one step, keeping its permissions and any link to it."""
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    if os.name == "posix":  # the new name is durable only once its folder is
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _unpickle(cls: type[Saved], data: bytes, functions: dict[str, Any]) -> Saved:
    return _open(cls, data, functions)


def _open(cls: type[Saved] | None, data: bytes, functions: dict[str, Any]) -> Any:
    body = _body(bytes(memoryview(data)))
    try:
        require(0 < zstandard.frame_content_size(body) <= LARGEST, "size")
        kind, state = msgpack.unpackb(
            zstandard.decompress(body), ext_hook=_unpack, use_list=False, strict_map_key=False
        )
        require(kind in online_markov.__all__, "kind of model")
        return (cls or getattr(online_markov, kind))._restore(state, **functions)
    except StateError:
        raise
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        ArithmeticError,
        zstandard.ZstdError,
    ) as error:
        raise StateError(f"the saved state is corrupt: {error!r}") from error


def _body(data: bytes) -> bytes:
    if not _MAGIC.startswith(data[: len(_MAGIC)]):
        raise StateError("this is not a saved online_markov model")
    if len(data) < _HEADER.size:
        raise StateError(f"the saved state is cut off after {len(data)} bytes")
    _, version, length, checksum = _HEADER.unpack_from(data)
    if version > VERSION:
        raise StateError(f"the state has format {version}, newer than {VERSION}: upgrade online_markov")
    require(version == VERSION, "format version")
    body = data[_HEADER.size :]
    if len(body) < length:
        raise StateError(f"the saved state is cut off: {len(body)} of {length} bytes are there")
    require(len(body) == length and zlib.crc32(body) == checksum, "checksum")
    return body


def _pack(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, np.ndarray):
        raise TypeError(f"{value!r} cannot be saved: names must be text, numbers or tuples of them")
    if value.dtype.names:
        return {name: value[name] for name in value.dtype.names}
    # All first bytes, then all second bytes...: exponents side by side compress far better.
    planes = np.frombuffer(value.tobytes(), np.uint8).reshape(-1, value.itemsize).T
    return msgpack.ExtType(0, msgpack.packb((value.dtype.str, value.shape, planes.tobytes())))


def _unpack(_: int, data: bytes) -> np.ndarray:
    dtype, shape, raw = msgpack.unpackb(data)
    require(dtype in _ARRAY_TYPES and math.prod(shape) * np.dtype(dtype).itemsize == len(raw), "array")
    planes = np.frombuffer(raw, np.uint8).reshape(np.dtype(dtype).itemsize, -1)
    return np.frombuffer(planes.T.tobytes(), dtype).reshape(shape)


def _check(saved: Any, dtype: np.dtype, shape: tuple[int, ...], name: str) -> None:
    if dtype.names is None:
        require(isinstance(saved, np.ndarray) and saved.dtype == dtype and saved.shape == shape, name)
        return
    require(isinstance(saved, dict) and saved.keys() == set(dtype.names), name)
    for field in dtype.names:
        _check(saved[field], dtype[field].base, shape + dtype[field].shape, field)


def _fill(array: np.ndarray, saved: Any) -> None:
    for field in array.dtype.names or ():
        _fill(array[field], saved[field])
    if array.dtype.names is None:
        array[...] = saved
