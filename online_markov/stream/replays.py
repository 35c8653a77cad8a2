"""Telling readings that were learned before from new ones, for every kind of source.

Dropping a new reading is worse than learning one twice, so only what is proved to be a replay is skipped:

- A reading with a full date is a replay if its key, time and value were seen, and the readings around it
  agree too. Once its fingerprint is gone, its time must lie in a stretch that its sensor really covered.
- Any rows are a replay as far as they begin with the whole of an earlier input.
"""

import dataclasses
import itertools
import math
from collections.abc import Iterator

import numpy as np

from online_markov.fleet.keys import group
from online_markov.io.batch import Batch
from online_markov.stream import stretches
from online_markov.stream.fingerprints import (
    PAGE_SIZE,
    PAGES,
    VALUE_BITS,
    Notes,
    Ring,
    count_in,
    digests,
    fingerprints,
    mix,
    time_in,
)
from online_markov.stream.inputs import FEWEST_CHANGES, RepeatedInputs, is_date
from online_markov.stream.records import Record

# A replay has more than this many matches for each time that comes again with another value.
_MATCHES_PER_CLASH = 4
# Records are brought up to date at each checkpoint, and whenever this many readings are waiting.
_MOST_WAITING = 2**17
# Version 1 kept a broker's fingerprints apart, in a ring of this name and this many pages.
_OLD_BROKER_RING = ("delivered", 64)


@dataclasses.dataclass
class _Sensor:
    """One sensor in this run."""

    record: Record
    # The record that readings are judged by. In a log, that stays as earlier runs left it.
    earlier: Record
    # Matches and clashes since the time last stepped back.
    matches: int = 0
    clashes: int = 0
    # The same against the record's sample, in all of this run.
    sample_matches: int = 0
    sample_clashes: int = 0
    # Whether every row of this input so far has had the time at which the last input closed.
    in_last_tick: bool = True


@dataclasses.dataclass
class _Rows:
    """Rows with what the fingerprints say of them.

    Attributes
    ----------
    match
        Its key, time and value were seen.
    time_seen
        Its key and time were seen.
    clash
        They were seen only with another value. A missing value clashes with none, as gaps get filled in.
    """

    times: np.ndarray
    prints: np.ndarray
    match: np.ndarray
    time_seen: np.ndarray
    clash: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "_Rows":
        return _Rows(*(column[rows] for column in vars(self).values()))


class Replays:
    """Drops the readings that were learned before.

    Parameters
    ----------
    notes
        Where the records are kept: the fleet that learns the readings.
    redelivery
        The source may send any reading again at any moment, as a broker does. Otherwise it is one
        input, a file or a pipe, within which a repeated row is a reading.
    pages, page_size
        The size of the ring of fingerprints.

    Attributes
    ----------
    count
        The replays dropped so far.
    """

    def __init__(
        self, notes: Notes, redelivery: bool = False, pages: int = PAGES, page_size: int = PAGE_SIZE
    ) -> None:
        self.count = 0
        self._notes = notes
        self._redelivery = redelivery
        self._ring = Ring(notes, "read", pages, page_size)
        if _OLD_BROKER_RING[0] in notes.notes:
            self._ring.add(Ring(notes, *_OLD_BROKER_RING).read())
            del notes.notes[_OLD_BROKER_RING[0]]
        self._era = self._ring.era
        # Sorted fingerprints: the ring's, and with redelivery those learned since it was last read.
        self._known = np.sort(self._ring.read())
        self._recent = np.empty(0, np.uint64)
        # How often this input has had each known fingerprint, at the place of its first copy.
        self._used = np.zeros(0 if redelivery else len(self._known), np.int32)
        self._sensors: dict[str, _Sensor] = {}
        # By key: the time of the last row given, the last reading learned, and the end of the stretches.
        self._previous_time: dict[str, float] = {}
        self._last_learned: dict[str, tuple[float, int]] = {}
        self._covered_until: dict[str, float] = {}
        # Learned readings that the records do not have yet, as keys, times and fingerprints.
        self._waiting: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
        self._waiting_count = 0
        self._waiting_era = self._era
        self._changed: set[str] = set()
        self._run = notes.notes.get("runs", 0) + 1
        self._inputs = RepeatedInputs(self._run, lambda key: self._sensor(key).earlier.inputs)

    def fresh(self, batch: Batch) -> Iterator[Batch]:
        """The new readings, in order. Rows that may repeat an earlier input come out of a later call.

        Learn all of them before the next `save`.
        """
        if not self._redelivery:
            yield from itertools.starmap(self._drop_replays, self._inputs.take(batch))
        elif len(batch):
            yield self._drop_replays(batch)

    def find(self, batch: Batch, repeated: np.ndarray | None = None) -> np.ndarray:
        """A mask of the replays in a batch, given those known to be `repeated`. Learn all the other rows."""
        replay = np.zeros(len(batch), bool) if repeated is None else repeated
        keys = batch.keys.tolist()
        for key in set(keys).difference(self._sensors):
            self._sensor(key)
        rows = self._look_up(batch)
        covered_until = np.fromiter(map(self._covered_until.__getitem__, keys), float, len(keys))
        suspects = set(batch.keys[(rows.time_seen | (rows.times <= covered_until)) & ~replay])
        if suspects:
            resent = self._resent(batch, rows)
            for key, its in group(batch.keys, len(batch)):
                if key in suspects:
                    replay[its] |= self._judge(key, rows[its], resent[its])
        self._previous_time.update(zip(keys, rows.times.tolist(), strict=True))
        self.count += int(np.count_nonzero(replay))
        self._remember(batch, rows, ~replay)
        return replay

    def finish(self) -> Iterator[Batch]:
        """The new readings among those that were still held back when the input ended."""
        return itertools.starmap(self._drop_replays, self._inputs.release(Batch()))

    def close(self) -> None:
        """Forget the rows that are held back."""
        self._inputs.close()

    def save(self) -> None:
        """Write the records to the notes, for the next checkpoint."""
        self._update_records()
        for key, latest in self._inputs.released.items():
            sensor = self._sensors[key]
            sensor.record = sensor.record.with_input(latest)
            self._changed.add(key)
            self._notes.notes["runs"] = self._run
        self._inputs.released.clear()
        for key in self._changed:
            self._notes.set_note(key, self._sensors[key].record.to_note())
        self._changed.clear()

    def _sensor(self, key: str) -> _Sensor:
        if key not in self._sensors:
            note = self._notes.get_note(key)
            record = Record.from_note(note, self._notes.get_note(("clock", key)))
            self._sensors[key] = _Sensor(record, record)
            self._last_learned[key] = record.last_time, record.last_print
            self._covered_until[key] = stretches.end(record.stretches)
        return self._sensors[key]

    def _drop_replays(self, batch: Batch, repeated: np.ndarray | None = None) -> Batch:
        replay = self.find(batch, repeated)
        return batch[~replay] if replay.any() else batch

    def _look_up(self, batch: Batch) -> _Rows:
        prints = fingerprints(batch)
        order = np.argsort(prints, kind="stable")  # sorted needles are found several times faster
        ordered = prints[order]
        match, time_seen, clash = np.zeros((3, len(batch)), bool)
        copies = self._copies(ordered)
        # How many equal rows stand before each in this batch.
        repeats = np.arange(len(batch)) - ordered.searchsorted(ordered)
        time_seen[order] = time_in(self._known, ordered) | time_in(self._recent, ordered)
        clash[order] = time_seen[order] & (copies == 0)
        if self._redelivery:
            match[order] = copies + repeats > 0
            time_seen[order[1:]] |= (ordered[1:] ^ ordered[:-1]) <= VALUE_BITS
        else:  # a row that earlier runs had twice matches twice, and no more
            found = np.flatnonzero(copies)
            places = self._known.searchsorted(ordered[found])
            match[order[found]] = self._used[places] + repeats[found] < copies[found]
            np.add.at(self._used, places, 1)
        if clash.any():
            clashing = batch[clash]
            blanks = fingerprints(dataclasses.replace(clashing, values=clashing.values * np.nan))
            clash[clash] = (blanks != prints[clash]) & (self._copies(blanks) == 0)
        return _Rows(batch.times, prints, match, time_seen, clash)

    def _copies(self, prints: np.ndarray) -> np.ndarray:
        return count_in(self._known, prints) + count_in(self._recent, prints)

    def _resent(self, batch: Batch, rows: _Rows) -> np.ndarray:
        """Which rows a broker has delivered before under the same packet number."""
        if batch.packets is None:
            return np.zeros(len(batch), bool)
        deliveries = _deliveries(rows.prints, batch.packets)
        resent = np.ones(len(batch), bool)
        resent[np.unique(deliveries, return_index=True)[1]] = False
        return resent | (self._copies(deliveries) > 0)

    def _judge(self, key: str, rows: _Rows, resent: np.ndarray) -> np.ndarray:
        """Which of one sensor's rows in a batch are replays."""
        sensor = self._sensors[key]
        if sensor.earlier.last_print == 0 and not self._redelivery:
            return np.zeros(len(resent), bool)  # the sensor was deleted from the fleet, so it starts again
        dated = is_date(rows.times)
        before = np.append(self._previous_time.get(key, math.nan), rows.times[:-1])
        tied = rows.times == before
        if self._redelivery and (tied & ~rows.match & dated).any():
            sensor.earlier = sensor.record = dataclasses.replace(sensor.record, coarse=True)
        # Unless its clock is coarse, a broker's sensor that repeats a time has gone back to send it again.
        sends_again = tied & (self._redelivery and not sensor.earlier.coarse)
        replay = self._agreed(key, rows, steps_back=(rows.times < before) | sends_again)
        if sensor.earlier.coarse:
            replay &= ~self._within_last_tick(key, rows)
        if dated.any():
            replay |= self._covered(sensor, rows)
        replay = (replay | resent) & dated
        if not sensor.earlier.inputs and not self._redelivery:
            replay |= ~dated & _leading_to(rows.prints == sensor.earlier.last_print, rows.match)
        return replay

    def _agreed(self, key: str, rows: _Rows, steps_back: np.ndarray) -> np.ndarray:
        """The matches that their neighbours bear out.

        When clocks go back an hour, a few values come again by chance. In a replay nearly all do.
        A replay may begin wherever the time steps back, and ends with the last reading that was learned.
        """
        sensor = self._sensors[key]
        last_time, last_print = self._last_learned[key]
        ends = rows.match & (rows.prints == last_print)
        part = np.cumsum(steps_back | np.append(False, ends[:-1]))
        # An export's last row may have been an unfinished average.
        clash = rows.clash & (rows.times != last_time)
        matches = np.bincount(part, rows.match)
        clashes = np.bincount(part, clash)
        matches[0] += sensor.matches
        clashes[0] += sensor.clashes
        sensor.matches = 0 if ends[-1] else int(matches[-1])
        sensor.clashes = 0 if ends[-1] else int(clashes[-1])
        return rows.match & (matches > _MATCHES_PER_CLASH * clashes)[part]

    def _within_last_tick(self, key: str, rows: _Rows) -> np.ndarray:
        """The rows that may carry on within a coarse clock's last tick, where values repeat by chance."""
        last_time, _ = self._last_learned[key]
        if self._redelivery:
            new_times = np.append(last_time, rows.times[~rows.match])
            return rows.times == new_times[np.cumsum(~rows.match)]
        # A log carries on only if it opens in that tick, and does not repeat the whole of it.
        sensor = self._sensors[key]
        sensor.in_last_tick &= self._previous_time.get(key, last_time) == last_time
        opening = np.logical_and.accumulate(rows.times == last_time) & sensor.in_last_tick
        sensor.in_last_tick = bool(opening[-1])
        record = sensor.earlier
        closing = rows.prints[opening][: record.closing_count]
        changes = np.count_nonzero(closing[1:] != closing[:-1])
        if changes >= FEWEST_CHANGES and int(digests(closing)[-1]) == record.closing_digest:
            opening[: len(closing)] = False
        return opening

    def _covered(self, sensor: _Sensor, rows: _Rows) -> np.ndarray:
        """The rows that are too old for the ring, and that the sensor's stretches and sample prove."""
        sample = np.sort(sensor.earlier.sample)
        match = count_in(sample, rows.prints) > 0
        sensor.sample_matches += int(np.count_nonzero(match))
        sensor.sample_clashes += int(
            np.count_nonzero(time_in(sample, rows.prints) & ~rows.time_seen & ~match)
        )
        if sensor.sample_matches < _MATCHES_PER_CLASH * sensor.sample_clashes:
            return np.zeros(len(match), bool)
        # A late reading can fall between the readings of an inexact clock. Only a replay matches the sample.
        exact_only = not (match.any() if self._redelivery else sensor.sample_matches)
        return (
            stretches.covered(sensor.earlier.stretches, rows.times, self._era, exact_only) & ~rows.time_seen
        )

    def _remember(self, batch: Batch, rows: _Rows, learned: np.ndarray) -> None:
        keys = batch.keys[learned]
        times = rows.times[learned]
        prints = rows.prints[learned]
        self._waiting.append((keys, times, prints))
        self._waiting_count += len(keys)
        dated = is_date(rows.times)
        new = rows.prints[learned & dated]
        if self._redelivery:
            self._last_learned.update(
                zip(keys, zip(times.tolist(), prints.tolist(), strict=True), strict=True)
            )
            if batch.packets is not None:
                new = np.append(new, _deliveries(rows.prints, batch.packets)[dated])
            new = np.sort(new)
            self._recent = np.insert(self._recent, self._recent.searchsorted(new), new)
        self._ring.add(new)
        if self._waiting_count >= _MOST_WAITING:
            self._update_records()
        if len(self._recent) >= _MOST_WAITING:
            self._known = np.sort(self._ring.read())
            self._recent = self._recent[:0]

    def _update_records(self) -> None:
        if not self._waiting:
            return
        keys, times, prints = map(np.concatenate, zip(*self._waiting, strict=True))
        for key, its in group(keys, len(keys)):
            sensor = self._sensors[key]
            sensor.record = sensor.record.after(times[its], prints[its], self._waiting_era)
            self._changed.add(key)
            if self._redelivery:
                sensor.earlier = sensor.record
                self._covered_until[key] = stretches.end(sensor.record.stretches)
        self._waiting.clear()
        self._waiting_count = 0
        self._waiting_era = self._ring.era
        if self._redelivery:
            self._era = self._ring.era


def _deliveries(prints: np.ndarray, packets: np.ndarray) -> np.ndarray:
    """Fingerprints of readings together with the numbers of the packets that brought them."""
    return mix(prints ^ packets.astype(np.uint64))


def _leading_to(closes: np.ndarray, match: np.ndarray) -> np.ndarray:
    """The leading rows that all match, if they fill the batch or reach the last reading that was learned.

    Version 1 recorded a log with times but no dates by its fingerprints alone, and not as an input.
    """
    leading = np.logical_and.accumulate(match)
    ends = np.flatnonzero(leading & closes)
    if len(ends):
        leading[ends[-1] + 1 :] = False
    return leading & (len(ends) > 0 or leading[-1])
