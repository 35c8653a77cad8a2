"""The SQLite file that `watch` keeps beside a fleet's store. docs/deployment.md describes it.

It is apart from the store so that messages, deliveries and commands go on during a checkpoint.
"""

import contextlib
import os
import sqlite3
import stat
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from online_markov.fleet.store import pack, plain_errors, unpack
from online_markov.state import StateError

VERSION = 1
APPLICATION_ID = int.from_bytes(b"OMwt")
_WAIT = 60.0  # seconds for another process's transaction, each of which is short
_TABLES = f"""
PRAGMA auto_vacuum = INCREMENTAL;
BEGIN IMMEDIATE;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {VERSION};
CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value BLOB);
CREATE TABLE IF NOT EXISTS journal (
    position INTEGER PRIMARY KEY, time REAL, clock INTEGER, messages BLOB, command BLOB, reply BLOB
);
CREATE TABLE IF NOT EXISTS outbox (id INTEGER PRIMARY KEY AUTOINCREMENT, receiver TEXT, key TEXT, body BLOB);
CREATE INDEX IF NOT EXISTS outbox_order ON outbox (receiver, id);
CREATE TABLE IF NOT EXISTS status (key BLOB PRIMARY KEY, row BLOB);
COMMIT;
"""


def path_beside(state: str | os.PathLike[str]) -> Path:
    """Where the database for a store is."""
    return Path(f"{Path(state).resolve()}-watch")


class Database:
    """One connection, which threads may share. Each transaction is on disk when it returns.

    Parameters
    ----------
    state
        The fleet's store. With none, the database is a temporary file.
    """

    def __init__(self, state: str | os.PathLike[str] | None = None) -> None:
        self.name = "the temporary journal" if state is None else str(path_beside(state))
        self._lock = threading.RLock()
        if state is not None and not os.path.exists(self.name):
            # It holds readings, so it is no more public than the store.
            Path(self.name).touch(stat.S_IMODE(os.stat(state).st_mode))
        with plain_errors(self.name):
            file = "" if state is None else self.name
            self._db = sqlite3.connect(file, _WAIT, isolation_level=None, check_same_thread=False)
            try:
                self._prepare()
            except BaseException:
                self._db.close()
                raise

    def query(self, statement: str, *values: Any) -> list[Any]:
        """Run one statement, and return its rows."""
        with self._lock, plain_errors(self.name):
            return self._db.execute(statement, values).fetchall()

    def insert(self, statement: str, *values: Any) -> int:
        """Run one INSERT, and return the new row's number."""
        with self._lock, plain_errors(self.name):
            return self._db.execute(statement, values).lastrowid or 0

    def run_many(self, statement: str, rows: Iterable[Any]) -> int:
        """Run one statement for each row of values, inside a transaction. Returns the rows changed."""
        with self._lock, plain_errors(self.name):
            return self._db.executemany(statement, rows).rowcount

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """Make the changes of the block all at once, or not at all."""
        with self._lock, plain_errors(self.name), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield

    def get_fact(self, name: str, default: Any = None) -> Any:
        """What `set_fact` was last given under this name."""
        rows = self.query("SELECT value FROM facts WHERE name = ?", name)
        return unpack(rows[0][0]) if rows else default

    def set_fact(self, name: str, value: Any) -> None:
        """Keep a small value under a name."""
        self.query("INSERT OR REPLACE INTO facts VALUES (?, ?)", name, pack(value))

    def shrink(self) -> None:
        """Give the room of deleted rows back to the disk."""
        with self._lock, plain_errors(self.name):
            self._db.executescript("PRAGMA incremental_vacuum")

    def close(self) -> None:
        """Close the connection."""
        with self._lock:
            self._db.close()

    def _prepare(self) -> None:
        if not self.query("SELECT 1 FROM sqlite_master"):
            self._db.executescript(_TABLES)
        if self.query("PRAGMA application_id") != [(APPLICATION_ID,)]:
            raise StateError(f"{self.name}: this is not a journal of online_markov")
        if self.query("PRAGMA user_version") != [(VERSION,)]:
            raise StateError(f"{self.name}: its format is newer than {VERSION}: upgrade online_markov")
        self.query("PRAGMA journal_mode = WAL")  # one sync a transaction, and readers do not block it
        self.query("PRAGMA synchronous = FULL")
        self.query("PRAGMA secure_delete = OFF")
