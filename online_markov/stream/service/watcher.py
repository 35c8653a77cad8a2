"""The scoring loop of `watch`. It reads the journal, which other threads and processes fill."""

import logging
import math
import time
from collections.abc import Sequence

import numpy as np

from online_markov.detect.verdict import REASONS, VERDICT, Verdict, Verdicts
from online_markov.fleet.fleet import Fleet
from online_markov.io.base import InputError
from online_markov.io.batch import Batch
from online_markov.stream.machines import Machines
from online_markov.stream.mqtt.broker import Message
from online_markov.stream.mqtt.messages import Messages
from online_markov.stream.scoring import CHECKPOINT_SPACING, Scorer
from online_markov.stream.service import commands
from online_markov.stream.service.database import Database
from online_markov.stream.service.journal import Entry, Journal
from online_markov.stream.service.listening import LiveTracker
from online_markov.stream.service.outputs import Outputs
from online_markov.stream.service.status import publish_rows, status_row

log = logging.getLogger("online_markov")

POSITION = "journal position"  # the fleet's note of the last entry that its detectors have had
CLOCK = "seconds listened"  # and of that entry's clock
_CLOCK_TIME = "clock time"  # and of when that second began
_STATUS_EVERY = 2.0  # seconds
_MOST_UNSAVED = 2_000_000  # messages between checkpoints, which bounds the journal and the time to replay it


class Watcher:
    """Scores the journal's entries in order, and takes checkpoints.

    Parameters
    ----------
    silent_after
        Seconds without a new value that make a sensor silent: None to learn that, infinity for never.
    every
        Seconds between checkpoints.

    Attributes
    ----------
    position
        The last entry that has been scored.
    message_count, silences
        Counts for this run.
    saved_at
        When the store was last up to date, in epoch seconds.
    """

    def __init__(
        self,
        fleet: Fleet,
        database: Database,
        messages: Messages,
        outputs: Outputs,
        silent_after: float | None,
        every: float,
    ) -> None:
        self.position: int = fleet.notes.get(POSITION, 0)
        self.message_count = 0
        self.silences = 0
        self.saved_at = time.time()
        self.tracker = LiveTracker(fleet, outputs, silent_after, int(fleet.notes.get(CLOCK, 0)))
        self.tracker.now = fleet.notes.get(_CLOCK_TIME, math.nan)
        self._machines = Machines(fleet, self.tracker.clock) if messages.machines else None
        # Checkpoints are taken here and not by the scorer, because they must fall between entries.
        self.scorer = Scorer(
            fleet,
            outputs,
            value_names=() if messages.machines else messages.value_names,
            redelivery=True,
            every=math.inf,
            tracker=self.tracker,
            join=self._machines.join if self._machines else None,
            tally=messages.tally,
            say=log.warning,
        )
        self.tracker.is_running = messages.flags.is_running if messages.flags else None
        self._fleet = fleet
        self._database = database
        self._journal = Journal(database)
        self._messages = messages
        self._outputs = outputs
        self._every = every
        self._checkpoint_due = time.monotonic() + every
        self._saved_position = self.position
        self._saved_count = 0
        self._shown_count = 0
        self._status_due = 0.0
        self._follow_settings()

    def step(self) -> bool:
        """Score the next entries, and do whatever is due. Returns whether there were any."""
        entries = self._journal.read(self.position)
        waiting: list[Entry] = []
        for entry in entries:
            if entry.command or entry.clock != self.tracker.clock:
                self._score(waiting)
                waiting = []
                take = self._execute if entry.command else self._tick
                take(entry)
            else:
                waiting.append(entry)
                if entry.position == self._outputs.queued_through:  # what follows is new to the outbox
                    self._score(waiting)
                    waiting = []
        self._score(waiting)
        if time.monotonic() >= self._status_due:
            self.publish_status()
        unsaved = self.message_count - self._saved_count
        if time.monotonic() >= self._checkpoint_due or unsaved >= _MOST_UNSAVED:
            self.checkpoint()
        return bool(entries)

    def note_new_settings(self, fingerprint: str) -> None:
        """The fleet's settings have changed. Save them with the place in the journal where they begin."""
        self._outputs.set_fingerprint(fingerprint)
        self.scorer.baselines.review()
        self._follow_settings()
        self.checkpoint(force=True)

    def checkpoint(self, force: bool = False) -> None:
        """Save the fleet with its place in the journal. `force` does so even if that has not moved."""
        start = time.monotonic()
        if force or self.position != self._saved_position:
            self.publish_status()  # nothing is scored during a checkpoint, so this stays exact until its end
            self._fleet.notes |= {
                POSITION: self.position,
                CLOCK: self.tracker.clock,
                _CLOCK_TIME: self.tracker.now,
            }
            if self._machines:
                self._machines.save()
            self.scorer.checkpoint(force=True)
            # The latest entries stay for one more interval, to recognise messages that the broker resends.
            self._journal.discard(self._saved_position)
            self._database.shrink()
            self._saved_position = self.position
            self._saved_count = self.message_count
        self.saved_at = time.time()
        end = time.monotonic()
        self._checkpoint_due = end + max(self._every, CHECKPOINT_SPACING * (end - start))

    def publish_status(self) -> None:
        """Bring the rows that `status` shows up to date."""
        tracker = self.tracker
        if (tracker.changed or self.message_count != self._shown_count) and self._fleet.store is not None:
            rows = ((key, status_row(self._fleet.summary(key), tracker[key])) for key in tracker.changed)
            publish_rows(self._database, rows, self.position)
            self._shown_count = self.message_count
        tracker.changed.clear()
        self._status_due = time.monotonic() + _STATUS_EVERY

    def _follow_settings(self) -> None:
        settings = self._fleet.settings
        self._messages.settings = self.scorer if "state" in settings.kinds or settings.has_zones else None
        self.tracker.changed.update(self.tracker.activities)

    def _score(self, entries: Sequence[Entry]) -> None:
        """Score entries that share one second of the clock. How many come together changes no output."""
        if entries:
            self._read([message for entry in entries for message in entry.messages])
            self._reach(entries[-1].position)

    def _tick(self, entry: Entry) -> None:
        """Take the first entry of a new second, with which mutes end and silence is noticed."""
        assert entry.clock is not None
        last_clock = self.tracker.clock
        self.tracker.clock = entry.clock
        self.tracker.now = entry.time
        if self._machines:
            self.scorer.learn(self._machines.tick(entry.clock))
        if ended := self.tracker.ended_mutes():
            self.tracker.execute(commands.Command("unmute", ended), entry.time)
        self._read(entry.messages)
        if silent := self.tracker.newly_silent(last_clock):
            self._write_silences(silent, entry.time)
        self._reach(entry.position)

    def _execute(self, entry: Entry) -> None:
        command = commands.Command(*entry.command)
        if self._machines:  # A command applies only to what comes after it.
            self.scorer.learn(self._machines.flush(None if command.action == "flush" else command.keys))
        try:
            self.tracker.execute(command, entry.time)
            reply = ""
        except InputError as error:
            reply = str(error)
            log.warning("a command failed: %s", reply)
        self._reach(entry.position)
        self.publish_status()
        self._journal.reply(entry.position, reply)

    def _read(self, messages: Sequence[Message]) -> None:
        self.message_count += len(messages)
        self.scorer.score(self._messages.read(messages))
        for key, count in self._messages.skipped.items():
            self.tracker.count_skipped(self.scorer.stored_key(key), count)
        self._messages.skipped.clear()
        if (flags := self._messages.flags) and flags.flipped:
            self.tracker.note_flags(flags.flipped)
            flags.flipped.clear()

    def _reach(self, position: int) -> None:
        self._outputs.commit(position)
        self.position = position

    def _write_silences(self, silent: dict[str, Verdict], now: float) -> None:
        """Write a row for each silent sensor, with the present time and no value."""
        names = np.array([self.tracker[key].name for key in silent], object)
        records = np.zeros(len(silent), VERDICT)
        for field in set(VERDICT.names or ()) - {"reason", "channel"}:
            records[field] = [getattr(verdict, field) for verdict in silent.values()]
        records["reason"] = REASONS.index("silent")
        blank = np.full(len(names), np.nan)
        self._outputs.write(Batch(names, np.full(len(names), now), blank), Verdicts(records))
        self.silences += len(silent)
