"""The lock that gives a store one owner, and still lets other processes read it.

SQLite's own locks cannot serve. They belong to the process, which loses them whenever it closes any handle
on the file, for example after copying it. Linux also has locks that belong to a single handle: "open file
description" locks. Where those are missing, the store falls back on SQLite's exclusive mode.
"""

import os
import struct
import sys
from typing import IO

AVAILABLE = sys.platform == "linux"
if AVAILABLE:
    import fcntl

_FLOCK = struct.Struct("hhqqi4x")  # C's struct flock: type, whence, start, length, pid


def acquire(file: IO[bytes]) -> bool:
    """Become the owner, until `release` or the end of the process. False if there is one already."""
    try:
        _control(file, fcntl.F_OFD_SETLK, fcntl.F_WRLCK)
    except (BlockingIOError, PermissionError):
        return False
    return True


def release(file: IO[bytes]) -> None:
    """Unlock and close the file. Closing alone would leave the lock with any forked child."""
    if not file.closed:
        _control(file, fcntl.F_OFD_SETLK, fcntl.F_UNLCK)
        file.close()


def is_owned(path: str | os.PathLike[str]) -> bool:
    """Whether the file has an owner now. Asking does not disturb a process that is about to become one."""
    with open(path, "rb") as file:
        return _control(file, fcntl.F_OFD_GETLK, fcntl.F_WRLCK) != fcntl.F_UNLCK


def _control(file: IO[bytes], command: int, kind: int) -> int:
    """Apply a command to the file's first byte, which SQLite never locks. Returns the answer's lock type."""
    answer = fcntl.fcntl(file, command, _FLOCK.pack(kind, os.SEEK_SET, 0, 1, 0))
    return _FLOCK.unpack(answer)[0]
