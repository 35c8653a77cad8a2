"""Telling readings that were learned before from new ones.

Clocks repeat and step back, so a time alone proves nothing: the key and the value must match too.
"""

import dataclasses
import math
from collections import deque

import numpy as np

from online_markov.fleet.fleet import Fleet
from online_markov.fleet.keys import group
from online_markov.io.batch import Batch
from online_markov.state import StateError
from online_markov.stream.fingerprints import PAGE, PAGES, VALUE_BITS, Journal, mix, prints

_RECENT_PAGES = 64  # two prints each, for twice as many readings as MQTT can leave unacknowledged
_AGREEMENT = 4  # a replay has more than this many matches for each time that comes with another value
_ENOUGH = 64  # readings that identify the opening of a streak that is too long to see whole


class Redeliveries:
    """For a broker: drops a reading with the key, time and value of a recent one. With no time, none.

    A sensor that has sent two values under one time outpaces its clock, so it may well send equal ones.
    At its present time, those are dropped only if the packet's number is the same too.
    """

    def __init__(self, fleet: Fleet) -> None:
        self._fleet, self._journal = fleet, Journal(fleet, "delivered", _RECENT_PAGES)
        self._order = deque(self._journal.read().tolist())
        self._recent = set(self._order)
        self._clocks: dict[str, tuple[float, bool]] = {}  # unsaved: the last time, and whether times repeat

    def fresh(self, batch: Batch) -> Batch:
        marks = prints(batch)
        packet_marks = marks if batch.packets is None else mix(marks ^ batch.packets.astype(np.uint64))
        keep, new = np.ones(len(batch), bool), []
        rows = zip(batch.keys, batch.times.tolist(), marks.tolist(), packet_marks.tolist(), strict=True)
        for row, (key, time, mark, packet_mark) in enumerate(rows):
            if math.isnan(time):
                continue
            last, coarse = self._clocks.get(key) or self._fleet.get_note(("clock", key), (math.nan, False))
            if packet_mark in self._recent or (mark in self._recent and not (coarse and time == last)):
                keep[row] = False
            else:
                self._clocks[key] = time, coarse or time == last
            for each in mark, packet_mark:
                if each not in self._recent:
                    self._recent.add(each)
                    new.append(each)
        self._order.extend(new)
        while len(self._order) > PAGE * _RECENT_PAGES:
            self._recent.discard(self._order.popleft())
        self._journal.add(np.array(new, np.uint64))
        return batch[keep]

    def save(self) -> None:
        self._journal.save()
        for key, clock in self._clocks.items():
            self._fleet.set_note(("clock", key), clock)
        self._clocks.clear()


@dataclasses.dataclass
class _Mark:
    """How far one sensor has been read. An untimed reading has the time -inf here."""

    earliest: float = math.inf
    latest: float = -math.inf
    last: float = math.nan  # the time of the last reading, which is not the latest after a step back
    last_print: int = 0
    # The streak is the last input's closing readings that share one time: all of an input with no times.
    streak: int = 0
    digest: int = 0  # of the streak, in order
    openings: tuple[int, ...] = ()  # digests of its first 1, 2, 4, ... readings
    # An era is half a journal of readings. The journal holds this era and the last one whole.
    era: int = 0
    by_last_era: float = -math.inf  # `latest`, as it was when the last era ended
    by_era_before: float = -math.inf

    def age(self, era: int) -> None:
        for _ in range(min(era - self.era, 2)):
            self.by_era_before, self.by_last_era = self.by_last_era, self.latest
        self.era = era

    def lengthen(self, marks: np.ndarray) -> None:
        digests = _digests(marks, self.streak, self.digest)
        while (size := 2 ** len(self.openings)) <= self.streak + len(marks):
            self.openings += (int(digests[size - self.streak - 1]),)
        self.streak, self.digest = self.streak + len(marks), int(digests[-1])

    def opens(self, marks: np.ndarray) -> bool:
        """Whether these readings repeat the streak from its start."""
        digests = _digests(marks[: self.streak], 0, 0)
        if len(digests) == self.streak:
            return int(digests[-1]) == self.digest
        doublings = len(digests).bit_length() - 1
        return len(digests) >= _ENOUGH and int(digests[2**doublings - 1]) == self.openings[doublings]


@dataclasses.dataclass
class _Sensor:
    mark: _Mark
    before: _Mark | None  # the mark as earlier runs left it, until this input has passed it
    tied: int | None = 0  # how many readings this input has had, while all are at the time `before.last`
    repeating: bool = False  # whether those repeat the streak


class Replays:
    """For a log: drops what earlier runs have read. Within one input, a repeated row is a reading."""

    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._journal = Journal(fleet, "read", PAGES)
        self._first_era = self._era()
        self._known = np.sort(self._journal.read())
        self._met = np.zeros(
            len(self._known), np.int32
        )  # how often this input has had each, at its first place
        self._sensors: dict[str, _Sensor] = {}
        self._changed: set[str] = set()

    def fresh(self, batch: Batch) -> Batch:
        marks, times = prints(batch), np.nan_to_num(batch.times, nan=-math.inf)
        groups = [(key, self._sensor(key), rows) for key, rows in group(batch.keys, len(batch))]
        keep = np.ones(len(batch), bool)
        if any(sensor.before for _, sensor, _ in groups):
            match, clash = self._look_up(marks)
        for key, sensor, rows in groups:
            if sensor.before:
                keep[rows] = ~_replayed(sensor, times[rows], marks[rows], match[rows], clash[rows])
                rows = rows[keep[rows]]
            if len(rows):
                self._advance(sensor.mark, times[rows], marks[rows])
                self._changed.add(key)
        self._journal.add(marks[keep & np.isfinite(times)])
        return batch if keep.all() else batch[keep]

    def save(self) -> None:
        self._journal.save()
        for key in self._changed:
            self._fleet.set_note(key, vars(self._sensors[key].mark))
        self._changed.clear()

    def _era(self) -> int:
        return self._journal.count // (PAGE * PAGES // 2)

    def _sensor(self, key: str) -> _Sensor:
        if key not in self._sensors:
            before = None
            if (note := self._fleet.get_note(key)) is not None:
                try:
                    before = _Mark(**note)
                except TypeError:
                    raise StateError(f"{self._fleet.store}: its notes were left by another program") from None
                before.age(self._first_era)
            mark = dataclasses.replace(before, last=math.nan) if before else _Mark()
            self._sensors[key] = _Sensor(mark, before)
        return self._sensors[key]

    def _look_up(self, marks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which readings earlier runs have had, and which times they had only with other values.

        A reading that they had twice matches twice, and no more.
        """
        order = np.argsort(marks, kind="stable")
        marks, known = marks[order], self._known
        first, end = known.searchsorted(marks), known.searchsorted(marks, "right")
        timely = known.searchsorted(marks & ~VALUE_BITS) < known.searchsorted(marks | VALUE_BITS, "right")
        found = np.flatnonzero(first < end)
        repeats = found - marks.searchsorted(marks[found])
        found = found[first[found] + self._met[first[found]] + repeats < end[found]]
        np.add.at(self._met, first[found], 1)
        match, clash = np.zeros((2, len(marks)), bool)
        match[order[found]] = True
        clash[order] = timely & (first == end)
        return match, clash

    def _advance(self, mark: _Mark, times: np.ndarray, marks: np.ndarray) -> None:
        mark.age(self._era())
        last = float(times[-1])
        others = np.flatnonzero(times != last)
        if len(others) or last != mark.last:
            mark.streak, mark.digest, mark.openings = 0, 0, ()
        mark.lengthen(marks[others[-1] + 1 :] if len(others) else marks)
        mark.last, mark.last_print = last, int(marks[-1])
        if last > -math.inf:
            mark.earliest, mark.latest = min(mark.earliest, times.min()), max(mark.latest, times.max())


def _replayed(
    sensor: _Sensor, times: np.ndarray, marks: np.ndarray, match: np.ndarray, clash: np.ndarray
) -> np.ndarray:
    """Which of one sensor's rows in a batch are replays."""
    before = sensor.before
    assert before is not None
    replay = np.zeros(len(times), bool)
    # An input that opens at the very time at which the last one closed may be its sequel, with equal
    # values by chance. Only the whole streak again, in order, is a replay.
    tied = 0
    if sensor.tied is not None:
        tied = _leading(times == before.last)
        if sensor.tied == 0 and tied and before.opens(marks[:tied]):
            sensor.repeating, sensor.mark.last = True, before.last  # new readings will lengthen the streak
        replay[: min(tied, max(before.streak - sensor.tied, 0))] = sensor.repeating
        sensor.tied = sensor.tied + tied if tied == len(times) else None

    end = _leading(times <= before.latest)  # past that, the input has moved on for good
    if end < len(times):
        sensor.before = None
    # When the clocks go back an hour, a few values come again by chance. In a replay nearly all do.
    closing = np.flatnonzero(match[:end] & (marks[:end] == before.last_print))
    middle = max(closing[-1] + 1, tied) if len(closing) else tied
    clash = clash & (times != before.last)  # an export's last row may have been an unfinished average
    for part in slice(tied, middle), slice(middle, end):
        if match[part].sum() > _AGREEMENT * clash[part].sum():
            replay[part] = match[part]
    # Readings too old for the journal have only their times to go by.
    old = times[:end]
    replay[:end] |= (before.earliest <= old) & (old <= min(before.by_era_before, before.last))
    return replay


def _leading(holds: np.ndarray) -> int:
    return len(holds) if holds.all() else int(holds.argmin())


def _digests(marks: np.ndarray, start: int, digest: int) -> np.ndarray:
    """A digest after each of these prints, which follow `start` others that had this digest."""
    places = np.arange(start + 1, start + len(marks) + 1, dtype=np.uint64)
    return mix(marks + places).cumsum() + np.uint64(digest)
