"""The SQLite file behind a fleet. docs/fleet.md describes the format."""

import contextlib
import errno
import os
import sqlite3
import zlib
from collections.abc import Iterable, Iterator

from online_markov.state import StateError

VERSION = 1
APPLICATION_ID = int.from_bytes(b"OMkv")
TABLES = ("fleet", "models", "notes")

Row = tuple[str, bytes, bytes | None]  # table, key, data; None deletes the row


class Store:
    """Tables of checksummed bytes by key, held by one process and changed in whole transactions.

    With no path it is a temporary file, which vanishes with the process however that ends.
    """

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.name = "the temporary file for idle models" if path is None else os.fspath(path)
        # An absolute path, because SQLite gives "" and ":memory:" meanings of their own.
        file = "" if path is None else os.path.abspath(path)
        with self._plain_errors():
            self._db = sqlite3.connect(file, timeout=0, isolation_level=None, check_same_thread=False)
            try:
                self._claim(file)
            except BaseException:
                self._db.close()
                raise

    def get(self, table: str, key: bytes) -> bytes | None:
        with self._plain_errors():
            row = self._db.execute(f"SELECT data, checksum FROM {table} WHERE key = ?", (key,)).fetchone()
        if row is None:
            return None
        data, checksum = row
        if not isinstance(data, bytes) or checksum != _checksum(key, data):
            raise StateError(f"{self.name}: the store is corrupt: bad checksum in {table}")
        return data

    def keys(self, table: str) -> list[bytes]:
        with self._plain_errors():
            return [key for (key,) in self._db.execute(f"SELECT key FROM {table} ORDER BY rowid")]

    def write(self, rows: Iterable[Row]) -> None:
        """Write all of the rows or, after an error or a crash, none."""
        with self._plain_errors(), self._db:
            self._db.execute("BEGIN")
            for table, key, data in rows:
                if data is None:
                    self._db.execute(f"DELETE FROM {table} WHERE key = ?", (key,))
                else:
                    self._db.execute(
                        f"INSERT INTO {table} VALUES (?, ?, ?) ON CONFLICT (key) "
                        "DO UPDATE SET checksum = excluded.checksum, data = excluded.data",
                        (key, _checksum(key, data), data),
                    )

    def close(self) -> None:
        self._db.close()

    def _claim(self, file: str) -> None:
        """Lock the file until `close`, and check it, or lay out an empty one."""
        run = self._db.execute
        run("PRAGMA locking_mode = EXCLUSIVE")
        run("PRAGMA synchronous = FULL")
        run("PRAGMA secure_delete = OFF")  # some builds would write every replaced model twice more
        run("PRAGMA page_size = 16384")
        with self._db:
            run("BEGIN EXCLUSIVE")
            if not file or os.path.getsize(file) == 0:
                run(f"PRAGMA application_id = {APPLICATION_ID}")
                run(f"PRAGMA user_version = {VERSION}")
                for table in TABLES:
                    run(f"CREATE TABLE {table} (key BLOB PRIMARY KEY, checksum INTEGER, data BLOB)")
                return
            if run("PRAGMA application_id").fetchone() != (APPLICATION_ID,):
                raise StateError(f"{self.name}: this is not an online_markov store")
            (version,) = run("PRAGMA user_version").fetchone()
            if version > VERSION:
                raise StateError(
                    f"{self.name}: its format, {version}, is newer than {VERSION}: upgrade online_markov"
                )
            # A damaged index would hide a sensor, which would then start again in silence.
            if version != VERSION or run("PRAGMA integrity_check(1)").fetchone() != ("ok",):
                raise StateError(f"{self.name}: the store is corrupt")

    @contextlib.contextmanager
    def _plain_errors(self) -> Iterator[None]:
        try:
            yield
        except UnicodeDecodeError as error:  # SQLite's message quotes the damaged bytes
            raise StateError(f"{self.name}: the store is corrupt") from error
        except sqlite3.Error as error:
            raise _explain(error, self.name) from error


def _checksum(key: bytes, data: bytes) -> int:
    return zlib.crc32(data, zlib.crc32(key))


def _explain(error: sqlite3.Error, name: str) -> Exception:
    match getattr(error, "sqlite_errorcode", 0) & 0xFF:  # the low byte is the kind of error
        case sqlite3.SQLITE_BUSY | sqlite3.SQLITE_LOCKED:
            return StateError(f"{name}: the store is in use by another process or fleet")
        case sqlite3.SQLITE_NOTADB:
            return StateError(f"{name}: this is not an online_markov store")
        case sqlite3.SQLITE_FULL:
            return OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), name)
        case sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_READONLY | sqlite3.SQLITE_PERM:
            return OSError(errno.EACCES, "The store must be a writable file in a writable folder", name)
        case sqlite3.SQLITE_IOERR:
            return OSError(errno.EIO, os.strerror(errno.EIO), name)
    return StateError(f"{name}: the store is corrupt: {error}")
