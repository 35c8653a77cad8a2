"""The one scoring loop for files, pipes and brokers."""

import math
import time
from collections.abc import Callable, Iterable
from typing import Protocol

import numpy as np

from online_markov.detect.verdict import Verdicts
from online_markov.fleet.fleet import Fleet
from online_markov.io.batch import Batch
from online_markov.stream.replays import Redeliveries, Replays

_PATIENCE = 10  # a timed checkpoint waits this many times as long as the last one took


class Sink(Protocol):
    def write(self, batch: Batch, verdicts: Verdicts) -> None:
        """Pass on a batch and its verdicts. Both may be empty."""

    def sync(self) -> None:
        """Return only when all that was written would survive a crash."""


class Scorer:
    """Skips replays, scores the rest, writes them out, and takes checkpoints if the fleet has a store.

    The order is always: write, sync, checkpoint, then `on_checkpoint`. So a crash may repeat the rows
    written since the last checkpoint, with the same verdicts, and never loses one.

    Parameters
    ----------
    band
        Work out `low` and `high` for every reading, not only for alarms.
    redelivery
        The source may send any recent reading again at any moment, as a broker does. Otherwise only
        what earlier runs have read is a replay.
    every, most_unsaved
        A checkpoint is taken after this many seconds, or less often if checkpoints are slow, and in any
        case after this many readings.
    on_checkpoint
        Called when every batch given so far is safe: the moment to acknowledge them.

    Attributes
    ----------
    readings, missing, alarms, replays
        Counts for this run. `readings` includes `missing`, and not `replays`.
    unsaved
        Readings since the last checkpoint. A source adds to it whatever else must wait for one.
    """

    def __init__(
        self,
        fleet: Fleet,
        sink: Sink,
        *,
        band: bool = False,
        redelivery: bool = False,
        every: float = 5.0,
        most_unsaved: float = math.inf,
        on_checkpoint: Callable[[], None] = lambda: None,
    ) -> None:
        self.readings = self.missing = self.alarms = self.replays = 0
        self._fleet, self._sink, self._band = fleet, sink, band
        self._every, self._most_unsaved, self._on_checkpoint = every, most_unsaved, on_checkpoint
        self._filter = Redeliveries(fleet) if redelivery else None if fleet.store is None else Replays(fleet)
        self.unsaved, self._due = 0, time.monotonic() + every

    def run(self, batches: Iterable[Batch], stop: Callable[[], object] = lambda: False) -> None:
        """Score until the batches end or `stop()` is true, then take a last checkpoint.

        If the source fails, what it gave before is kept. If anything else does, the last checkpoint stands.
        """
        source = iter(batches)
        while not stop():
            try:
                batch = next(source)
            except StopIteration:
                break
            except Exception:
                self.checkpoint()
                raise
            self.score(batch)
        self.checkpoint()

    def score(self, batch: Batch) -> None:
        """Take one batch. An empty one only lets a checkpoint that is due happen."""
        if given := len(batch):
            if self._filter:
                batch = self._filter.fresh(batch)
            verdicts = self._fleet.update_many(batch.keys, batch.values, batch.times, band=self._band)
            self._sink.write(batch, verdicts)
            self.unsaved += given
            self.replays += given - len(batch)
            self.readings += len(batch)
            self.missing += len(batch) - int(np.count_nonzero(np.isfinite(batch.values)))
            self.alarms += int(np.count_nonzero(verdicts.alarm))
        if self.unsaved >= self._most_unsaved or time.monotonic() >= self._due:
            self.checkpoint()

    def checkpoint(self) -> None:
        """Make all that has been scored safe, now."""
        if not self.unsaved:
            return
        start = time.monotonic()
        if self._filter and self._fleet.store is not None:
            self._sink.sync()
            self._filter.save()
            self._fleet.checkpoint()
        self._on_checkpoint()
        end = time.monotonic()
        self.unsaved, self._due = 0, end + max(self._every, _PATIENCE * (end - start))
