"""The SQLite file behind a fleet. docs/fleet.md describes the format."""

import contextlib
import errno
import os
import sqlite3
import uuid
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgpack

from online_markov.fleet import ownership
from online_markov.state import StateError

VERSION = 2  # format 1 lacks the table of summaries, and gains it at its next checkpoint
APPLICATION_ID = int.from_bytes(b"OMkv")
TABLES = ("fleet", "models", "notes", "summaries")
_PAGE_BYTES = 16_384  # a detector fills several pages, and large ones are quicker to write
_OPENING_WAIT = 1.0  # seconds; only a process that keeps the whole file locked takes longer
_WAIT = 120.0  # seconds that a checkpoint waits for a reader, or a reader for a checkpoint

Row = tuple[str, bytes, bytes | None]  # table, key, data; None deletes the row


class InUseError(StateError):
    """The store has another owner."""


class Store:
    """Tables of checksummed bytes by key, changed by one owner in whole transactions.

    Parameters
    ----------
    path
        The file, which is made if it is missing. With no path the store is a temporary file, which
        vanishes with the process however that ends.
    read_only
        Read the last checkpoint of an existing store, whether or not it has an owner.
    """

    def __init__(self, path: str | os.PathLike[str] | None = None, read_only: bool = False) -> None:
        self.name = "the temporary file for idle models" if path is None else os.fspath(path)
        with plain_errors(self.name), contextlib.ExitStack() as cleanup:
            if path is None:
                self._db = cleanup.enter_context(contextlib.closing(_connect("")))
                _lay_out(self._db)
                self._version = VERSION
            else:
                self._open(Path(path).resolve(), read_only, cleanup)
            self._cleanup = cleanup.pop_all()

    def get(self, table: str, key: bytes) -> bytes | None:
        """The data under a key, or None."""
        if table == "summaries" and self._version == 1:
            return None
        with plain_errors(self.name):
            row = self._db.execute(f"SELECT data, checksum FROM {table} WHERE key = ?", (key,)).fetchone()
        if row is None:
            return None
        data, checksum = row
        if not isinstance(data, bytes) or checksum != _checksum(key, data):
            raise StateError(f"{self.name}: the store is corrupt: bad checksum in {table}")
        return data

    def keys(self, table: str) -> list[bytes]:
        """A table's keys, oldest first."""
        with plain_errors(self.name):
            return [key for (key,) in self._db.execute(f"SELECT key FROM {table} ORDER BY rowid")]

    @contextlib.contextmanager
    def snapshot(self) -> Iterator[None]:
        """Make all reads in the block see one checkpoint. The owner's next one waits, so be brief."""
        with plain_errors(self.name), self._db:
            self._db.execute("BEGIN")
            yield

    def write(self, rows: Iterable[Row]) -> None:
        """Write all of the rows or, after an error or a crash, none."""
        with plain_errors(self.name), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            if self._version < VERSION:
                _add_tables(self._db)
            for table, key, data in rows:
                if data is None:
                    self._db.execute(f"DELETE FROM {table} WHERE key = ?", (key,))
                else:
                    self._db.execute(
                        f"INSERT INTO {table} VALUES (?, ?, ?) ON CONFLICT (key) "
                        "DO UPDATE SET checksum = excluded.checksum, data = excluded.data",
                        (key, _checksum(key, data), data),
                    )
        self._version = VERSION

    def copy_to(self, path: str | os.PathLike[str]) -> None:
        """Write the last checkpoint to a new file, which is a store of its own."""
        with plain_errors(self.name), contextlib.closing(_connect(Path(path))) as copy:
            self._db.backup(copy)

    def close(self) -> None:
        """Close the file, and give up its ownership."""
        self._cleanup.close()

    def _open(self, file: Path, read_only: bool, cleanup: contextlib.ExitStack) -> None:
        if not read_only and not file.exists():
            _create(file)
        if file.is_dir():
            raise _unwritable(self.name)
        if file.stat().st_size == 0:
            # A store is never empty, so this is a failed copy or a lost file. Starting afresh would hide it.
            raise StateError(f"{self.name}: the store is empty. Restore it, or delete it to start afresh")
        if not read_only and ownership.AVAILABLE:
            lock = cleanup.enter_context(open(file, "r+b"))  # noqa: SIM115 (closed with the store)
            if not ownership.acquire(lock):
                raise _in_use(self.name)
            cleanup.callback(ownership.release, lock)

        self._db = cleanup.enter_context(contextlib.closing(_connect(file)))
        if not read_only and not ownership.AVAILABLE:
            self._db.execute("PRAGMA locking_mode = EXCLUSIVE")
            self._db.executescript("BEGIN EXCLUSIVE; COMMIT")
        if read_only:
            self._db.execute(f"PRAGMA busy_timeout = {_WAIT * 1000:.0f}")
            self._db.execute("PRAGMA query_only = ON")
        self._version = self._check_format()
        if not read_only:
            # A damaged index would hide a sensor, which would then start again in silence.
            if self._db.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
                raise StateError(f"{self.name}: the store is corrupt")
            self._db.execute("PRAGMA synchronous = FULL")
            self._db.execute(f"PRAGMA busy_timeout = {_WAIT * 1000:.0f}")

    def _check_format(self) -> int:
        """Refuse a file that is no store, or one of a later format. Returns its format."""
        if self._db.execute("PRAGMA application_id").fetchone() != (APPLICATION_ID,):
            raise StateError(f"{self.name}: this is not an online_markov store")
        (version,) = self._db.execute("PRAGMA user_version").fetchone()
        if version > VERSION:
            raise StateError(
                f"{self.name}: its format, {version}, is newer than {VERSION}: upgrade online_markov"
            )
        if version < 1:
            raise StateError(f"{self.name}: the store is corrupt")
        return version


def pack(value: Any) -> bytes:
    """A key or a note as the bytes that are stored."""
    return msgpack.packb(value, default=_plain)


def unpack(data: bytes) -> Any:
    """The inverse of `pack`, with tuples for lists."""
    return msgpack.unpackb(data, use_list=False, strict_map_key=False)


@contextlib.contextmanager
def plain_errors(name: str) -> Iterator[None]:
    """Turn SQLite's errors into `StateError` or `OSError`, in plain words that name the file."""
    try:
        yield
    except UnicodeDecodeError as error:  # SQLite's message quotes the damaged bytes
        raise StateError(f"{name}: the store is corrupt") from error
    except sqlite3.Error as error:
        raise _explain(error, name) from error


def _connect(file: Path | str) -> sqlite3.Connection:
    db = sqlite3.connect(file, timeout=_OPENING_WAIT, isolation_level=None, check_same_thread=False)
    db.execute("PRAGMA secure_delete = OFF")  # some builds would write every replaced model twice more
    return db


def _create(file: Path) -> None:
    """Make a blank store under another name first, so that a crash cannot leave an empty file."""
    draft = file.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with contextlib.closing(_connect(draft)) as db:
            _lay_out(db)
        if not file.exists():  # another process may have been quicker
            draft.rename(file)
    finally:
        draft.unlink(missing_ok=True)


def _lay_out(db: sqlite3.Connection) -> None:
    db.execute(f"PRAGMA page_size = {_PAGE_BYTES}")
    with db:
        db.execute("BEGIN")
        db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        _add_tables(db)


def _add_tables(db: sqlite3.Connection) -> None:
    db.execute(f"PRAGMA user_version = {VERSION}")
    for table in TABLES:
        db.execute(f"CREATE TABLE IF NOT EXISTS {table} (key BLOB PRIMARY KEY, checksum INTEGER, data BLOB)")


def _checksum(key: bytes, data: bytes) -> int:
    return zlib.crc32(data, zlib.crc32(key))


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"a note may hold numbers, text, bytes, lists and dicts, but not {value!r}")


def _in_use(name: str) -> InUseError:
    return InUseError(f"{name}: the store is in use by another process or fleet")


def _unwritable(name: str) -> OSError:
    return OSError(errno.EACCES, "The store must be a writable file in a writable folder", name)


def _explain(error: sqlite3.Error, name: str) -> Exception:
    match getattr(error, "sqlite_errorcode", 0) & 0xFF:  # the low byte is the kind of error
        case sqlite3.SQLITE_BUSY | sqlite3.SQLITE_LOCKED:
            return _in_use(name)
        case sqlite3.SQLITE_NOTADB:
            return StateError(f"{name}: this is not an online_markov store")
        case sqlite3.SQLITE_FULL:
            return OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), name)
        case sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_READONLY | sqlite3.SQLITE_PERM:
            return _unwritable(name)
        case sqlite3.SQLITE_IOERR:
            return OSError(errno.EIO, os.strerror(errno.EIO), name)
    return StateError(f"{name}: the store is corrupt: {error}")
