"""Writing to a file or a pipe, so that nothing is left behind."""

import contextlib
import io
import os
import stat
from typing import IO

FORMULA_STARTS = "=+-@\t\r"  # a spreadsheet would run a cell that starts with one of these


def write_all(stream: IO[bytes], data: bytes | memoryview) -> None:
    """Write all of the data, and flush it."""
    rest = memoryview(data)
    while rest:  # a signal can cut a large write short
        rest = rest[stream.write(rest) :]
    stream.flush()


def sync(stream: IO[bytes]) -> None:
    """Return once what was written would survive a power cut, if the stream is a file."""
    with contextlib.suppress(io.UnsupportedOperation):  # a stream in memory
        if stat.S_ISREG(os.fstat(stream.fileno()).st_mode):
            os.fsync(stream.fileno())
