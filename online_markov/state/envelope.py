"""The bytes around a saved state: a header with a version and a checksum, then one Zstandard frame."""

import struct
import zlib

import zstandard

from online_markov.state.checks import StateError, require

MAGIC = b"OMARKOV\0"
HEADER = struct.Struct("<8sIQI")  # magic, version, length of the body, its CRC-32
LARGEST = 2**32  # bytes of state once unpacked

# A small file must not unpack to fill the memory. An empty model of the largest size is nearly all zeros
# and fits in the allowance; what a model has learned compresses far less than the ratio.
_ALLOWANCE = 2**27
_HIGHEST_RATIO = 100
# Negative levels find repeats but skip entropy coding, which would double the time to save few bytes.
_LEVEL = -2


def seal(content: bytes, version: int) -> bytes:
    """Compress a model's encoded state, and put the header in front."""
    body = zstandard.compress(content, _LEVEL)
    return HEADER.pack(MAGIC, version, len(body), zlib.crc32(body)) + body


def unseal(data: bytes, newest: int) -> tuple[bytes, int]:
    """The content and the version that were sealed. A version above `newest` is refused unread."""
    if not MAGIC.startswith(data[: len(MAGIC)]):
        raise StateError("this is not a saved online_markov model")
    if len(data) < HEADER.size:
        raise StateError(f"the saved state is cut off after {len(data)} bytes")
    _, version, length, checksum = HEADER.unpack_from(data)
    require_known(version, newest)
    body = memoryview(data)[HEADER.size :]
    if len(body) < length:
        raise StateError(f"the saved state is cut off: {len(body)} of {length} bytes are there")
    require(len(body) == length and zlib.crc32(body) == checksum, "checksum")
    largest = min(_ALLOWANCE + _HIGHEST_RATIO * length, LARGEST)
    require(0 < zstandard.frame_content_size(body) <= largest, "size")
    return zstandard.decompress(body), version


def require_known(version: int, newest: int) -> None:
    """Refuse a format that this version of the package cannot read."""
    if version > newest:
        raise StateError(f"the state has format {version}, newer than {newest}: upgrade online_markov")
    require(version >= 1, "format version")
