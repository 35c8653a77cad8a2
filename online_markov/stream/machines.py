"""Joining the readings of a machine's channels into rows, when they arrive apart."""

import dataclasses
import itertools
import logging
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from online_markov.detect.settings import MOST_CHANNELS
from online_markov.fleet.fleet import Fleet
from online_markov.io.base import show
from online_markov.io.batch import Batch

log = logging.getLogger("online_markov")

SEPARATOR = "\n"  # in a reading's key, between its machine and its channel; no name may hold it
_SAME_SCAN = 1.0  # seconds within which a gateway reads or publishes all the channels of a machine
_PATIENCE = 2  # ticks of a clock in whole seconds, so that a row waits at least one second for the rest
_MOST_ANNOUNCED = 20  # sets of channels that are logged
_NOTE = "machine"  # a machine's state is the fleet's note under (_NOTE, key)
_WAITING = "waiting machines"  # the fleet's note of those with an unfinished row
_OVERFULL = "%s has %s channels, the most there can be: %s and any others are skipped (see --exclude)"


class _Reading(NamedTuple):
    machine: str
    channel: str
    time: float
    packet: int
    offset: float
    running: bool
    value: float | str


@dataclasses.dataclass(slots=True)
class _Machine:
    """A machine's channels, and its unfinished row.

    Attributes
    ----------
    cells, time, offset
        The row's values by channel, and the time of its first reading.
    began
        The tick at which that arrived.
    previous_time
        The time of the row before.
    is_growing
        Whether the row brought a new channel, so that more may follow.
    running
        Whether the machine was running at each of the row's readings.
    """

    channels: tuple[str, ...]
    cells: dict[str, Any] = dataclasses.field(default_factory=dict)
    time: float = math.nan
    offset: float = math.nan
    began: int = 0
    previous_time: float = math.nan
    is_growing: bool = False
    running: bool = True

    def can_join(self, readings: list[_Reading]) -> bool:
        """Whether one message's readings belong in the unfinished row."""
        # On a quick feed, a reading must also be nearer to this row than to the next.
        reach = np.fmin(_SAME_SCAN, abs(self.time - self.previous_time) / 2)
        is_near = abs(readings[0].time - self.time) <= reach
        return is_near and not any(reading.channel in self.cells for reading in readings)


class Machines:
    """Makes rows of readings that were taken together. The other channels are missing in such a row.

    A row is finished once it has every channel, once a later reading comes, or after a short wait.
    The rows depend on the readings and the ticks alone, and not on how they are cut into batches.
    """

    def __init__(self, fleet: Fleet, clock: int = 0) -> None:
        self._fleet = fleet
        self._clock = clock
        self._machines: dict[str, _Machine] = {}
        self._waiting: dict[str, None] = dict.fromkeys(fleet.notes.get(_WAITING, ()))  # oldest first
        self._unsaved: set[str] = set()
        self._finished: defaultdict[tuple[str, ...], list[tuple]] = defaultdict(list)  # by their channels
        self._announced: set[tuple[str, ...]] = set()
        self._overfull: set[str] = set()

    def join(self, batch: Batch) -> Iterator[Batch]:
        """Take readings whose keys name a machine and a channel. Gives the rows that they finish."""
        messages = itertools.groupby(_readings(batch), lambda its: (its.machine, its.time, its.packet))
        for _, readings in messages:
            self._add(list(readings))
        return self._take_finished()

    def tick(self, clock: int) -> Iterator[Batch]:
        """Move on to a second of the caller's clock. Gives the rows that have waited enough."""
        self._clock = clock
        for key in list(self._waiting):
            if clock >= self._machine(key).began + _PATIENCE:
                self._finish(key)
        return self._take_finished()

    def flush(self, keys: Collection[str] | None = None) -> Iterator[Batch]:
        """Give the unfinished rows of these machines, or of all, without waiting any longer."""
        for key in list(self._waiting):
            if keys is None or key in keys:
                self._finish(key)
        return self._take_finished()

    def save(self) -> None:
        """Write the unfinished rows to the fleet's notes, for its next checkpoint."""
        self._fleet.notes[_WAITING] = tuple(self._waiting)
        for key in self._unsaved:
            self._fleet.set_note((_NOTE, key), dataclasses.astuple(self._machines[key]))
        self._unsaved.clear()

    def _machine(self, key: str) -> _Machine:
        if key not in self._machines:
            note = self._fleet.get_note((_NOTE, key))
            machine = self._machines[key] = _Machine(*note) if note else _Machine(())
            learned: Any = self._fleet[key].channels if key in self._fleet else ()
            machine.channels = tuple(dict.fromkeys([*learned, *machine.cells]))
        return self._machines[key]

    def _add(self, readings: list[_Reading]) -> None:
        first = readings[0]
        key = first.machine
        machine = self._machine(key)
        if machine.cells and not machine.can_join(readings):
            self._finish(key)
        for reading in readings:
            if reading.channel in machine.cells:  # two messages that look like one
                self._finish(key)
            if reading.channel in machine.channels or self._adopt(key, reading):
                if not machine.cells:
                    machine.time = reading.time
                    machine.offset = reading.offset
                    machine.began = self._clock
                    self._waiting[key] = None
                machine.cells[reading.channel] = reading.value
                machine.running &= reading.running
        self._unsaved.add(key)
        if machine.cells and len(machine.cells) == len(machine.channels) and not machine.is_growing:
            self._finish(key)

    def _adopt(self, key: str, reading: _Reading) -> bool:
        """Make a new channel, unless it has had no value yet or the machine is full."""
        machine = self._machines[key]
        if isinstance(reading.value, float) and math.isnan(reading.value):
            return False
        if len(machine.channels) >= MOST_CHANNELS:
            if key not in self._overfull:
                self._overfull.add(key)
                log.error(_OVERFULL, show(key), MOST_CHANNELS, show(reading.channel))
            return False
        machine.channels += (reading.channel,)
        machine.is_growing = True
        return True

    def _finish(self, key: str) -> None:
        machine = self._machine(key)
        cells = [machine.cells.get(channel, math.nan) for channel in machine.channels]
        self._finished[machine.channels].append((key, machine.time, machine.offset, machine.running, cells))
        if machine.channels not in self._announced and len(self._announced) < _MOST_ANNOUNCED:
            self._announced.add(machine.channels)
            log.info("the machine %s has the channels %s", show(key), show(list(machine.channels)))
        machine.cells = {}
        machine.previous_time = machine.time
        machine.is_growing = False
        machine.running = True
        del self._waiting[key]
        self._unsaved.add(key)

    def _take_finished(self) -> Iterator[Batch]:
        # A machine only gains channels, so this order keeps its rows in theirs.
        batches = [_batch(channels, self._finished[channels]) for channels in sorted(self._finished, key=len)]
        self._finished.clear()
        return iter(batches)


def _readings(batch: Batch) -> Iterable[_Reading]:
    count = len(batch)
    packets = [0] * count if batch.packets is None else batch.packets.tolist()
    offsets = [math.nan] * count if batch.offsets is None else batch.offsets.tolist()
    running = [True] * count if batch.running is None else batch.running.tolist()
    values: Any = batch.readings
    for key, *rest in zip(
        batch.keys, batch.times.tolist(), packets, offsets, running, values.tolist(), strict=True
    ):
        yield _Reading(*key.split(SEPARATOR), *rest)


def _batch(channels: tuple[str, ...], rows: list[tuple]) -> Batch:
    keys, times, offsets, running, cells = zip(*rows, strict=True)
    table = np.array(cells, object)
    is_label = np.array([[type(cell) is str for cell in row] for row in cells])
    return Batch(
        np.array(keys, object),
        np.array(times),
        np.where(is_label, np.nan, table).astype(float),
        channels=channels,
        labels=np.where(is_label, table, np.array(None)) if is_label.any() else None,
        offsets=None if np.isnan(offsets).all() else np.array(offsets),
        running=np.array(running),
    )
