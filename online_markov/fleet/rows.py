"""Giving each detector its rows of a table, on all cores."""

from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numba
import numpy as np

from online_markov.detect.detector import MarkovDetector
from online_markov.detect.verdict import Verdicts

# Handing the GIL to another thread costs as much as a few readings.
_ROWS_WORTH_A_HANDOVER = 8
# Starting a thread costs as much as a hundred readings.
_ROWS_WORTH_THREADS = 500

Job = tuple[MarkovDetector, np.ndarray]  # a detector, and the numbers of its rows


class Rows:
    """Checked readings and times, and the verdicts that detectors have given on them so far.

    Parameters
    ----------
    model
        A detector with the fleet's settings. It does not change.
    values
        One number a row, or a frame, a dict of columns or a 2-D array of a machine's channels.
    t, band
        As for `MarkovDetector.update_many`.

    Attributes
    ----------
    channels
        The names of the columns, or None for one number a row.
    """

    def __init__(self, model: MarkovDetector, values: Any, t: Any, band: bool) -> None:
        self._batch = model.batch(values, t, band)
        self.channels = None if None in self._batch.columns else tuple(self._batch.columns)
        self._names = model.channels or tuple(self._batch.columns)
        if self.channels:  # so that columns which no detector can take are refused now
            self._update(model.clone(), np.arange(0))

    def __len__(self) -> int:
        return len(self._batch)

    def update(self, jobs: list[Job]) -> None:
        """Have each detector judge and learn its rows."""
        _share_out(self._update, jobs)
        for detector, rows in jobs:
            if detector.channels not in (self._names, ()):
                self._renumber(detector.channels, rows)

    def verdicts(self) -> Verdicts:
        """The verdicts, in the order of the rows."""
        return Verdicts(self._batch.records, self._names, self._batch.explanations)

    def _update(self, detector: MarkovDetector, rows: np.ndarray) -> None:
        detector.update_rows(self._batch, rows)

    def _renumber(self, channels: tuple[Hashable, ...], rows: np.ndarray) -> None:
        """Records name a channel by its place in their own detector, which may have met others first."""
        self._names = tuple(dict.fromkeys([*self._names, *channels]))
        places = np.array([self._names.index(name) for name in channels])
        column = self._batch.records["channel"]
        column[rows] = places[column[rows]]


def _share_out(update: Callable[[MarkovDetector, np.ndarray], None], jobs: list[Job]) -> None:
    """Do all of the jobs: on several threads where that pays."""
    long = []
    for detector, rows in jobs:
        if len(rows) < _ROWS_WORTH_A_HANDOVER:
            update(detector, rows)
        else:
            long.append((detector, rows))
    long.sort(key=lambda job: len(job[1]))  # the longest is taken first, so that no core is left with it

    def work() -> None:
        try:
            while True:
                try:
                    detector, rows = long.pop()
                except IndexError:
                    return
                update(detector, rows)
        finally:
            long.clear()  # after an error or Ctrl-C, the other threads stop too

    others = min(numba.config.NUMBA_NUM_THREADS, len(long)) - 1  # type: ignore[attr-defined]
    if others < 1 or sum(len(rows) for _, rows in long) < _ROWS_WORTH_THREADS:
        return work()
    with ThreadPoolExecutor(others) as pool:
        futures = [pool.submit(work) for _ in range(others)]
        work()
        for future in futures:
            future.result()
