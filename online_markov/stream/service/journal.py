"""Everything that `watch` is told, in order and on disk: the broker's messages and operators' commands.

Scoring reads only the journal. So after a crash, the last checkpoint and the entries that follow it give
the same rows and events again.
"""

import time
import zlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from online_markov.fleet.store import pack, unpack
from online_markov.state import StateError
from online_markov.stream.mqtt.broker import Message
from online_markov.stream.service.database import Database

_READ_BYTES = 2**19  # of messages at a time: enough for scoring to be efficient, in little memory
_READ_ENTRIES = 1_000  # at a time, however small they are
_CHECKSUM_BYTES = 4


class Entry(NamedTuple):
    """A group of messages, a command, or neither: a sign that time has passed.

    `clock` is the whole seconds spent listening to the broker, over all runs. Commands have none.
    """

    position: int
    time: float
    clock: int | None
    messages: Sequence[Message]
    command: Any


class Journal:
    """Entries, numbered in the order of their arrival."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def append(self, clock: int, messages: Sequence[Message]) -> None:
        """Add a group of messages. They are safe when this returns."""
        data = pack(messages)
        self._database.insert(
            "INSERT INTO journal (time, clock, messages) VALUES (?, ?, ?)",
            time.time(),
            clock,
            _checksum(data) + data,
        )

    def append_command(self, command: Any) -> int:
        """Add a command, from any process. Returns its position."""
        return self._database.insert(
            "INSERT INTO journal (time, command) VALUES (?, ?)", time.time(), pack(command)
        )

    def read(self, after: int) -> list[Entry]:
        """Some of the entries that follow a position, or none if there are none."""
        last = after
        size = 0
        sizes = "SELECT position, length(messages) FROM journal WHERE position > ? ORDER BY position LIMIT ?"
        for position, length in self._database.query(sizes, after, _READ_ENTRIES):
            last = position
            size += length or 0
            if size >= _READ_BYTES:
                break
        if last == after:
            return []
        rows = self._database.query(
            "SELECT position, time, clock, messages, command FROM journal"
            " WHERE position > ? AND position <= ? ORDER BY position",
            after,
            last,
        )
        return [
            Entry(position, when, clock, self._messages(messages), command and unpack(command))
            for position, when, clock, messages, command in rows
        ]

    def latest_messages(self) -> Iterator[Message]:
        """The messages that are still kept, newest first."""
        before = self.end() + 1
        while rows := self._database.query(
            "SELECT position, messages FROM journal WHERE position < ? ORDER BY position DESC LIMIT 1", before
        ):
            before, data = rows[0]
            yield from reversed(self._messages(data))

    def next_arrival(self, after: int) -> float | None:
        """When the first messages that follow a position were added, or None if there are none."""
        rows = self._database.query(
            "SELECT time FROM journal WHERE position > ? AND length(messages) > ? ORDER BY position LIMIT 1",
            after,
            _CHECKSUM_BYTES + len(pack(())),
        )
        return rows[0][0] if rows else None

    def end(self) -> int:
        """The position of the last entry, or 0."""
        return self._database.query("SELECT max(position) FROM journal")[0][0] or 0

    def last_clock(self) -> int:
        """The clock of the last entry that has one, or 0."""
        return self._database.query("SELECT max(clock) FROM journal")[0][0] or 0

    def reply(self, position: int, answer: Any) -> None:
        """Leave the answer to a command, for the process that gave it."""
        self._database.query("UPDATE journal SET reply = ? WHERE position = ?", pack(answer), position)

    def get_reply(self, position: int) -> Any:
        """The answer to a command, or None if there is none yet."""
        rows = self._database.query(
            "SELECT reply FROM journal WHERE position = ? AND reply NOT NULL", position
        )
        return unpack(rows[0][0]) if rows else None

    def discard(self, through: int) -> None:
        """Drop the entries up to a position. That one stays as a blank, so that numbering goes on."""
        with self._database.transaction():
            self._database.query("DELETE FROM journal WHERE position < ?", through)
            self._database.query("UPDATE journal SET messages = NULL WHERE position = ?", through)

    def _messages(self, stored: bytes | None) -> Sequence[Message]:
        if stored is None:
            return ()
        data = stored[_CHECKSUM_BYTES:]
        if stored[:_CHECKSUM_BYTES] != _checksum(data):
            raise StateError(
                f"{self._database.name}: the journal is corrupt. Delete it to go on from the last checkpoint"
            )
        return unpack(data)


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(_CHECKSUM_BYTES)
