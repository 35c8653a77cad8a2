"""Sending each row and event of `watch` to the places that were asked for."""

import io
from typing import IO, NamedTuple

from online_markov.detect.verdict import Verdicts
from online_markov.io.batch import Batch
from online_markov.io.rows import RowWriter
from online_markov.stream.events import Event, encode
from online_markov.stream.output import EventWriter
from online_markov.stream.service.database import Database
from online_markov.stream.service.outbox import Queue


class Contents(NamedTuple):
    """What is written: events or rows, only the rows that raise an alarm, and rows with a channel."""

    events: bool
    alarms_only: bool
    machines: bool

    def writer(self, stream: IO[bytes], form: str, header: bool) -> RowWriter | EventWriter:
        """What writes these contents to a stream, as "csv" or "jsonl"."""
        if self.events:
            return EventWriter(stream, form, header=header)
        return RowWriter(stream, form, machines=self.machines, alarms_only=self.alarms_only, header=header)


class Outputs:
    """Writes to a file or stdout at once, and queues what is for a broker or a webhook.

    Parameters
    ----------
    writer
        For the file or stdout.
    queues
        By receiver. A webhook always gets events.
    contents
        What is published.
    fingerprint
        Stands for all options that decide the output. With the same ones, what the journal gives again
        after a crash is what was queued before it, and need not be queued twice.

    Attributes
    ----------
    queued_through
        The journal's position up to which an earlier run has queued everything.
    """

    def __init__(
        self,
        database: Database,
        writer: RowWriter | EventWriter | None,
        queues: dict[str, Queue],
        contents: Contents,
        fingerprint: str,
    ) -> None:
        earlier, position = database.get_fact("queued", ("", 0))
        self.queued_through: int = position if earlier == fingerprint else 0
        self._database = database
        self._writer = writer
        self._row_queues = [
            queue for name, queue in queues.items() if name == "publish" and not contents.events
        ]
        self._event_queues = [queue for queue in queues.values() if queue not in self._row_queues]
        self._alarms_only = contents.alarms_only
        self._fingerprint = fingerprint
        self._json = io.BytesIO()
        self._json_writer = contents.writer(self._json, "jsonl", header=False)
        self._rows: list[tuple[str, bytes]] = []
        self._events: list[tuple[str, bytes]] = []

    def set_fingerprint(self, fingerprint: str) -> None:
        """The options have changed, so what the journal gives from now on may not be what was queued."""
        if fingerprint != self._fingerprint:
            self._fingerprint = fingerprint
            self.queued_through = 0

    def write(self, batch: Batch, verdicts: Verdicts) -> None:
        """Pass on a batch's rows."""
        if self._writer:
            self._writer.write(batch, verdicts)
        if self._row_queues:
            self._json_writer.write(batch, verdicts)
            keys = batch.keys[verdicts.alarm] if self._alarms_only else batch.keys
            self._rows += zip(keys.tolist(), self._json.getvalue().splitlines(), strict=True)
            self._json.seek(0)
            self._json.truncate()

    def write_events(self, events: list[Event]) -> None:
        """Pass on some events."""
        if isinstance(self._writer, EventWriter):
            self._writer.write_events(events)
        if self._event_queues:
            self._events += [(event.key, encode([event.to_row()], "jsonl").rstrip()) for event in events]

    def commit(self, position: int) -> None:
        """Queue all that the journal has given up to a position."""
        if (self._rows or self._events) and position > self.queued_through:
            with self._database.transaction():
                for queue in self._row_queues:
                    queue.add(self._rows)
                for queue in self._event_queues:
                    queue.add(self._events)
                self._database.set_fact("queued", (self._fingerprint, position))
        self._rows.clear()
        self._events.clear()

    def sync(self) -> None:
        """Make the file's rows as durable as the checkpoint that will follow."""
        if self._writer:
            self._writer.sync()
