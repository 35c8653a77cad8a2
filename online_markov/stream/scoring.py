"""The one scoring loop for files, pipes and brokers."""

import itertools
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol
from zoneinfo import ZoneInfo

import numpy as np

from online_markov.detect.verdict import Verdicts
from online_markov.fleet.fleet import Fleet
from online_markov.io.base import MISFITS, Tally, show
from online_markov.io.batch import Batch, as_clock_times
from online_markov.io.log import Log
from online_markov.stream import kinds
from online_markov.stream.baselines import BaselineCheck
from online_markov.stream.replays import Replays
from online_markov.stream.stored_keys import StoredKeys
from online_markov.stream.tracking import Tracker

# A timed checkpoint waits at least this many times as long as the last one took, to bound their cost.
CHECKPOINT_SPACING = 10
_CHECKPOINT_SECONDS = 5.0  # of work that a crash may cost, by default


class Sink(Protocol):
    """Where scored rows go."""

    def write(self, batch: Batch, verdicts: Verdicts) -> None:
        """Pass on a batch and its verdicts. Both may be empty."""

    def sync(self) -> None:
        """Return only when all that was written would survive a crash."""


class Scorer:
    """Skips replays, scores the rest, writes them out, and takes checkpoints if the fleet has a store.

    The order is always: write, sync, checkpoint. So a crash may repeat the rows
    written since the last checkpoint, with the same verdicts, and never loses one.

    Parameters
    ----------
    value_names
        The names of the source's columns of readings. With them, a sensor keeps its detector when
        another column is added or dropped.
    band
        Work out `low` and `high` for every reading, not only for alarms.
    redelivery
        The source may send any recent reading again at any moment, as a broker does. Otherwise only
        what earlier runs have read is a replay.
    every
        A checkpoint is taken after this many seconds, or less often if checkpoints are slow.
    tracker
        Follows the sensors' incidents. Its records are saved with each checkpoint.
    join
        Turns new readings into the rows to score, as when a machine's channels come apart.
    skip_replays
        False scores every row, keeps no record of them and takes no checkpoint.
    tally
        Where to count the values that are skipped for not fitting their kind.
    say
        Is given a sentence whenever there is something that a live feed's operator should know.

    Attributes
    ----------
    readings, missing, alarms, replays
        Counts for this run. `readings` includes `missing`, and not `replays`.
    unsaved
        Readings since the last checkpoint.
    baselines
        Follows the frozen sensors.
    """

    def __init__(
        self,
        fleet: Fleet,
        sink: Sink,
        *,
        value_names: Sequence[str] = (),
        band: bool = False,
        redelivery: bool = False,
        every: float = _CHECKPOINT_SECONDS,
        tracker: Tracker | None = None,
        join: Callable[[Batch], Iterable[Batch]] | None = None,
        skip_replays: bool = True,
        tally: Tally | None = None,
        say: Callable[[str], None] | None = None,
    ) -> None:
        self.readings = 0
        self.missing = 0
        self.alarms = 0
        self.unsaved = 0
        self._fleet = fleet
        self._sink = sink
        self._band = band
        self._every = every
        self._join = join
        self._utc = True
        self._tally = tally or Tally()
        self._say = say or (lambda _: None)
        self.tracker = tracker or Tracker(fleet)
        self.baselines = BaselineCheck(self.tracker, self._say)
        self._due = time.monotonic() + every
        self._stored_keys = StoredKeys(fleet, value_names)
        # Without a store, a file or pipe has no earlier run to repeat.
        has_past = redelivery or fleet.store is not None
        self._replays = Replays(fleet, redelivery) if skip_replays and has_past else None

    @property
    def replays(self) -> int:
        """The rows that this run has skipped as already seen."""
        return self._replays.count if self._replays else 0

    def stored_key(self, key: str) -> str:
        """The key under which the fleet has a sensor that has come in this run."""
        return self._stored_keys.stored(key)

    def holds_labels(self, key: str, channel: str | None) -> bool:
        """Whether a source's sensor, or one channel of its machine, gives labels and not numbers."""
        return self._fleet.settings.holds_labels(key if channel else self._stored_keys.meet(key), channel)

    def zone(self, key: str, channel: str | None) -> ZoneInfo | None:
        """The zone of a source's sensor, or of the machine that has this channel."""
        settings = self._fleet.settings
        return settings.zone(key, (channel,)) if channel else settings.zone(self._stored_keys.meet(key))

    def prepare_for(self, log: Log) -> None:
        """Prepare for a log's batches. How its cells and times are read depends on each sensor's settings."""

        def was_running(key: str) -> bool:
            key = key if log.channels else self._stored_keys.meet(key)
            return key not in self._fleet or not self.tracker[key].stopped

        self._utc = log.utc
        self._tally = log.tally
        log.was_running = was_running
        log.say = self._say
        if "state" in self._fleet.settings.kinds:
            log.holds_labels = self.holds_labels

    def run(self, batches: Iterable[Batch], stop: Callable[[], object] = lambda: False) -> None:
        """Score until the batches end or `stop()` is true, then take a last checkpoint.

        If the source fails, what it gave before is kept. If anything else does, the last checkpoint stands.
        """
        source = iter(batches)
        try:
            while not stop():
                try:
                    batch = next(source, None)
                except Exception:
                    self.checkpoint()
                    raise
                if batch is None:
                    self.learn(self._replays.finish() if self._replays else ())
                    self.tracker.finish()
                    break
                self.score(batch)
            self.checkpoint(force=self.tracker.has_unsaved)
        finally:
            if self._replays:
                self._replays.close()

    def score(self, batch: Batch) -> None:
        """Take one batch. An empty one only lets a checkpoint that is due happen."""
        self.unsaved += len(batch)
        batch = self._stored_keys.to_stored(batch)
        unfiltered = [batch] if len(batch) else []
        for fresh in self._replays.fresh(batch) if self._replays else unfiltered:
            self.learn(self._join(fresh) if self._join else [fresh])
        if time.monotonic() >= self._due:
            self.checkpoint()

    def checkpoint(self, force: bool = False) -> None:
        """Make all that has been scored safe, now. `force` saves the fleet even with no new reading."""
        if not self.unsaved and not force:
            return
        start = time.monotonic()
        if self._replays and self._fleet.store is not None:
            self._sink.sync()
            self._replays.save()
            self.tracker.save()
            self._fleet.checkpoint()
        end = time.monotonic()
        self.unsaved = 0
        self._due = end + max(self._every, CHECKPOINT_SPACING * (end - start))

    def learn(self, batches: Iterable[Batch]) -> None:
        """Score and learn new readings, and write their rows."""
        for batch in itertools.chain.from_iterable(map(self.tracker.parts, map(self._fitting, batches))):
            is_local = not self._utc and self._fleet.settings.has_zones
            times = as_clock_times(batch.times) if is_local else batch.local_times
            verdicts = self._fleet.update_many(batch.keys, batch.readings, times, self._band, batch.running)
            written = self._stored_keys.to_written(batch)
            self._sink.write(written, verdicts)
            self.tracker.observe(batch, written.keys, verdicts)
            self.baselines.observe(batch, verdicts)
            self.readings += len(batch)
            self.missing += len(batch) - int(np.count_nonzero(batch.present))
            self.alarms += int(np.count_nonzero(verdicts.alarm))
            self.unsaved = max(self.unsaved, len(batch))  # held rows may predate the last checkpoint

    def _fitting(self, batch: Batch) -> Batch:
        """The batch less the values that do not fit their kinds, which are counted."""
        misfits = kinds.find_misfits(self._fleet.settings, batch)
        if not misfits.any():
            return batch
        for cell in zip(*np.nonzero(misfits), strict=True):
            key = batch.keys[cell[0]]
            value = (batch.labels is not None and batch.labels[cell]) or f"{batch.values[cell]:g}"
            name = " ".join([key, *(batch.channels[place] for place in cell[1:])]).strip()
            example = f"{name} = {value}" if name else value
            self._tally.add(MISFITS, 1, text=example)
            self.tracker.count_skipped(key, 1)
            if self._tally.is_milestone(MISFITS):
                self._say(f"{MISFITS}: {self._tally.counts[MISFITS]:,} so far, the last {show(example)}")
        return kinds.without(batch, misfits)
