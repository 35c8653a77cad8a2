"""Dropping the replays from a source's batches, and keeping the records that prove them."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from online_markov.fleet.keys import group
from online_markov.io.batch import Batch
from online_markov.stream.replays import stretches
from online_markov.stream.replays.fingerprints import PAGE_SIZE, PAGES, Notes, Ring
from online_markov.stream.replays.inputs import RepeatedInputs, is_date
from online_markov.stream.replays.judge import Judge, Position
from online_markov.stream.replays.records import Record
from online_markov.stream.replays.seen import Rows, Seen

# Records are brought up to date at each checkpoint, and whenever this many readings are waiting.
_MOST_WAITING = 2**19
# Version 1 kept a broker's fingerprints apart, in a ring of this name and this many pages.
_OLD_BROKER_RING = "delivered"
_OLD_BROKER_PAGES = 64


class Replays:
    """Drops the readings that were learned before.

    Parameters
    ----------
    notes
        Where the records are kept: the fleet that learns the readings.
    redelivery
        The source may send any reading again at any moment, as a broker does. Otherwise it is a log:
        one input, a file or a pipe, within which a repeated row is a reading.
    pages, page_size
        The size of the ring of fingerprints.

    Attributes
    ----------
    count
        The replays found so far.
    """

    def __init__(
        self, notes: Notes, redelivery: bool = False, pages: int = PAGES, page_size: int = PAGE_SIZE
    ) -> None:
        self.count = 0
        self._notes = notes
        self._redelivery = redelivery
        self._ring = Ring(notes, "read", pages, page_size)
        if _OLD_BROKER_RING in notes.notes:
            self._ring.add(Ring(notes, _OLD_BROKER_RING, _OLD_BROKER_PAGES).read())
            del notes.notes[_OLD_BROKER_RING]
        self._seen = Seen(self._ring, redelivery)
        self._era = self._ring.era
        self._run = notes.notes.get("runs", 0) + 1
        self._inputs = RepeatedInputs(self._run, lambda key: self._judge(key).record.inputs)
        # All by key. The last three are plain dicts, so that a batch of new readings needs no judge.
        self._judges: dict[str, Judge] = {}
        self._records: dict[str, Record] = {}
        self._previous_time: dict[str, float] = {}
        self._last_learned: dict[str, tuple[float, int]] = {}
        self._covered_until: dict[str, float] = {}
        # Learned readings that the records do not have yet, as keys, times and fingerprints.
        self._waiting: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
        self._waiting_count = 0
        self._waiting_era = self._era
        self._unsaved: set[str] = set()

    def fresh(self, batch: Batch) -> Iterator[Batch]:
        """The new readings, in order, all of which must be learned before the next `save`.

        Rows that may repeat an earlier input are held back, and come out of a later call or of `finish`.
        """
        if not self._redelivery:
            yield from itertools.starmap(self._drop_replays, self._inputs.take(batch))
        elif len(batch):
            yield self._drop_replays(batch)

    def finish(self) -> Iterator[Batch]:
        """The new readings among those that were still held back when the input ended."""
        return itertools.starmap(self._drop_replays, self._inputs.release(Batch()))

    def find(self, batch: Batch, repeated: np.ndarray | None = None) -> np.ndarray:
        """A mask of the replays in a batch, with those in `repeated`. All the other rows must be learned."""
        replay = np.zeros(len(batch), bool) if repeated is None else repeated
        keys = batch.keys.tolist()
        for key in set(keys).difference(self._judges):
            self._judge(key)
        rows = self._seen.look_up(batch)
        covered_until = np.fromiter(map(self._covered_until.__getitem__, keys), float, len(keys))
        suspect = (rows.time_seen | (rows.times <= covered_until)) & ~replay
        if suspects := set(batch.keys[suspect]):
            for key, its in group(keys, len(keys)):
                if key in suspects:
                    position = Position(self._previous_time.get(key, math.nan), *self._last_learned[key])
                    replay[its] |= self._judges[key].replays(rows[its], position, self._era)
        self._previous_time.update(zip(keys, rows.times.tolist(), strict=True))
        self.count += int(np.count_nonzero(replay))
        self._remember(batch, rows, ~replay)
        return replay

    def save(self) -> None:
        """Write the records to the notes, for the next checkpoint."""
        self._update_records()
        for key, latest in self._inputs.released.items():
            self._records[key] = self._records[key].with_input(latest)
            self._unsaved.add(key)
            self._notes.notes["runs"] = self._run
        self._inputs.released.clear()
        for key in self._unsaved:
            self._notes.set_note(key, self._records[key].to_note())
        self._unsaved.clear()

    def close(self) -> None:
        """Forget the rows that are held back."""
        self._inputs.close()

    def _judge(self, key: str) -> Judge:
        if key not in self._judges:
            record = Record.from_note(self._notes.get_note(key), self._notes.get_note(("clock", key)))
            self._records[key] = record
            self._judges[key] = Judge(record, self._redelivery)
            self._last_learned[key] = record.last_time, record.last_fingerprint
            self._covered_until[key] = stretches.end(record.stretches)
        return self._judges[key]

    def _drop_replays(self, batch: Batch, repeated: np.ndarray | None = None) -> Batch:
        replay = self.find(batch, repeated)
        return batch[~replay] if replay.any() else batch

    def _remember(self, batch: Batch, rows: Rows, learned: np.ndarray) -> None:
        dated = is_date(rows.times)
        self._seen.add(
            rows.fingerprints[dated], learned[dated], None if batch.packets is None else batch.packets[dated]
        )
        keys = batch.keys[learned]
        times = rows.times[learned]
        fingerprints = rows.fingerprints[learned]
        if self._redelivery:
            readings = zip(times.tolist(), fingerprints.tolist(), strict=True)
            self._last_learned.update(zip(keys, readings, strict=True))
        if len(keys):
            self._waiting.append((keys, times, fingerprints))
            self._waiting_count += len(keys)
        if self._waiting_count >= _MOST_WAITING:
            self._update_records()

    def _update_records(self) -> None:
        if not self._waiting:
            return
        keys, times, fingerprints = map(np.concatenate, zip(*self._waiting, strict=True))
        for key, its in group(keys, len(keys)):
            record = self._records[key] = self._records[key].after(
                times[its], fingerprints[its], self._waiting_era
            )
            self._unsaved.add(key)
            if self._redelivery:
                self._judges[key].record = record
                self._covered_until[key] = stretches.end(record.stretches)
        self._waiting.clear()
        self._waiting_count = 0
        self._waiting_era = self._ring.era
        if self._redelivery:
            self._era = self._ring.era
