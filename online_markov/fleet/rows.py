"""Giving each detector its rows of a table, on all cores."""

import dataclasses
import functools
import itertools
from collections import defaultdict
from collections.abc import Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numba
import numpy as np

from online_markov._core.local_time import LocalTimes
from online_markov.detect.batch import Batch
from online_markov.detect.detector import MarkovDetector
from online_markov.detect.values import column_names
from online_markov.detect.verdict import VERDICT, Verdicts
from online_markov.fleet.keys import Key, group
from online_markov.fleet.settings import Channels, Settings

# Sensors with few rows are put together into jobs of at least this many, which share the cost of a call.
_ROWS_IN_A_JOB = 256
# Starting a thread costs as much as a hundred readings.
_ROWS_WORTH_THREADS = 500


@dataclasses.dataclass
class Job:
    """Some detectors, each with its rows in a batch."""

    batch: Batch
    detectors: list[MarkovDetector] = dataclasses.field(default_factory=list)
    rows: list[np.ndarray] = dataclasses.field(default_factory=list)
    size: int = 0  # rows in all
    running: np.ndarray | None = None  # for one detector alone, whether its machine runs at each row


class Rows:
    """Checked readings and times, and the verdicts that detectors have given on them so far.

    How a row is read depends on its sensor's kind and zone, so sensors with other settings get another batch.

    Parameters
    ----------
    settings
        The fleet's.
    keys, values, t, band, running
        As for `Fleet.update_many`.

    Attributes
    ----------
    channels
        The names of the columns. One number a row has none.
    groups
        Each key with the numbers of its rows.
    """

    def __init__(self, settings: Settings, keys: Any, values: Any, t: Any, band: bool, running: Any) -> None:
        if isinstance(values, np.ndarray) and values.ndim == 2:
            values = dict(enumerate(values.T))
        self._batches: dict[Key, Batch] = {}  # only where there are several
        self._parts: list[tuple[Batch, np.ndarray]] = []  # each of those, with the numbers of its rows
        if settings.rules.entries:
            self._make_batches(settings, keys, values, t, band)
        else:
            self._make_batch(settings.common.model, keys, values, t, band)
        self._length = sum(len(rows) for _, rows in self._parts) or len(self._batch)
        self._running = None if running is None else np.asarray(running)
        if self._running is not None and (self._running.dtype, self._running.shape) != (
            bool,
            (self._length,),
        ):
            raise ValueError(f"running must be True or False for each of the {self._length} rows")
        self.channels: Channels = () if None in self._batch.columns else tuple(self._batch.columns)
        self._names = settings.model.channels or tuple(self._batch.columns)
        if self.channels not in settings.accepted:  # columns that no detector can take are refused now
            settings.model.clone().update_rows(self._batch, np.arange(0))
            settings.accepted = ((), self.channels)

    def update(self, detectors: list[tuple[Key, MarkovDetector, np.ndarray]]) -> None:
        """Have each key's detector judge and learn its rows."""
        jobs: list[Job] = []
        unfilled: dict[Batch, Job] = {}
        for key, detector, rows in detectors:
            batch = self._batches[key] if self._parts else self._batch
            places = self._places[rows] if self._parts else rows
            if self._running is not None and not self._running[rows].all():
                jobs.append(Job(batch, [detector], [places], len(places), self._running[rows]))
                continue
            job = unfilled.get(batch)
            if job is None or job.size >= _ROWS_IN_A_JOB:
                job = unfilled[batch] = Job(batch)
                jobs.append(job)
            job.detectors.append(detector)
            job.rows.append(places)
            job.size += len(places)
        _share_out(jobs)
        for job in jobs:
            for detector, places in zip(job.detectors, job.rows, strict=True):
                if detector.channels not in (self._names, ()):
                    self._renumber(detector.channels, job.batch, places)

    def verdicts(self) -> Verdicts:
        """The verdicts, in the order of the rows."""
        if not self._parts:
            return Verdicts(self._batch.records, self._names, self._batch.explanations)
        records = np.zeros(self._length, VERDICT)
        explanations = {}
        for batch, rows in self._parts:
            records[rows] = batch.records
            explanations.update({int(rows[place]): why for place, why in batch.explanations.items()})
        return Verdicts(records, self._names, explanations)

    def _make_batch(self, model: MarkovDetector, keys: Any, values: Any, t: Any, band: bool) -> None:
        self._batch = model.batch(values, t, band)
        self.groups = group(keys, len(self._batch))

    def _make_batches(self, settings: Settings, keys: Any, values: Any, t: Any, band: bool) -> None:
        names = tuple(column_names(values) or ())
        columns = [values[name] for name in names] or [values]
        length = len(columns[0])
        self.groups = group(keys, length)
        alike = by_model(settings, self.groups, settings.model.channels or names)
        if len(alike) <= 1:
            self._batch = next(iter(alike), settings.common.model).batch(values, t, band)
            return
        times = [] if t is None else list(t) if isinstance(t, LocalTimes) else [t]
        if any(len(column) != length for column in columns + times):
            raise ValueError(f"there are {length} keys, but the values or times have another length")
        self._places = np.empty(length, int)  # of each row in its batch
        for model, its in alike.items():
            rows = np.concatenate([rows for _, rows in its])
            taken = {name: _take(values[name], rows) for name in names} or _take(values, rows)
            self._batch = model.batch(taken, _take(t, rows), band)
            self._batches.update(dict.fromkeys((key for key, _ in its), self._batch))
            self._parts.append((self._batch, rows))
            self._places[rows] = np.arange(len(rows))

    def _renumber(self, channels: tuple[Hashable, ...], batch: Batch, rows: np.ndarray) -> None:
        """Records name a channel by its place in their own detector, which may have met others first."""
        self._names = tuple(dict.fromkeys([*self._names, *channels]))
        places = np.array([self._names.index(name) for name in channels])
        column = batch.records["channel"]
        column[rows] = places[column[rows]]


def by_model(
    settings: Settings, groups: list[tuple[Key, np.ndarray]], channels: Channels
) -> dict[MarkovDetector, list[tuple[Key, np.ndarray]]]:
    """Keys and their rows, under the blank detector that has their settings."""
    alike = defaultdict(list)
    for key, rows in groups:
        alike[settings.profile(key, channels).model].append((key, rows))
    return alike


def _take(column: Any, rows: np.ndarray) -> Any:
    """Some rows of a column, in the column's own type, which may carry a zone."""
    if column is None:
        return None
    if isinstance(column, LocalTimes):
        return LocalTimes(column.seconds[rows], column.offsets[rows])
    if isinstance(column, Sequence):
        return [column[row] for row in rows.tolist()]
    return column.take(rows) if hasattr(column, "take") else column[rows]


def _do(job: Job) -> None:
    if job.running is None:
        MarkovDetector.update_together(job.detectors, job.batch, job.rows)
    else:
        _update_with_stops(job.detectors[0], job.batch, job.rows[0], job.running)


def _update_with_stops(detector: MarkovDetector, batch: Batch, rows: np.ndarray, running: np.ndarray) -> None:
    """Update a detector with its rows. It is muted for those in which its machine is not running."""
    flips = (np.flatnonzero(np.diff(running)) + 1).tolist()
    for start, end in itertools.pairwise([0, *flips, len(rows)]):
        if running[start]:
            detector.update_rows(batch, rows[start:end])
            continue
        # A mute that was there already outlasts the stop.
        resume = functools.partial(detector.mute, detector.muted_until) if detector.muted else detector.unmute
        detector.mute()
        detector.update_rows(batch, rows[start:end])
        resume()


def _share_out(jobs: list[Job]) -> None:
    """Do all of the jobs: on several threads where that pays."""
    waiting = sorted(jobs, key=lambda job: job.size)  # the longest is taken first, so no core is left with it

    def work() -> None:
        try:
            while True:
                try:
                    job = waiting.pop()
                except IndexError:
                    return
                _do(job)
        finally:
            waiting.clear()  # after an error or Ctrl-C, the other threads stop too

    others = min(numba.config.NUMBA_NUM_THREADS, len(jobs)) - 1  # type: ignore[attr-defined]
    if others < 1 or sum(job.size for job in jobs) < _ROWS_WORTH_THREADS:
        return work()
    with ThreadPoolExecutor(others) as pool:
        futures = [pool.submit(work) for _ in range(others)]
        work()
        for future in futures:
            future.result()
