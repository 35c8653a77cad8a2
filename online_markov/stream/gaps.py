"""Silence in a log, where it shows as long gaps between the readings' own times."""

import math
from collections.abc import Iterator

import numpy as np

from online_markov.fleet.fleet import Fleet
from online_markov.fleet.keys import group
from online_markov.io.batch import Batch
from online_markov.stream.silence import SHORTEST_LIMIT
from online_markov.stream.tracking import EventSink, Tracker

_CHECKS_PER_LIMIT = 10  # how often a live log's sensors are all looked at, within the shortest limit


class GapTracker(Tracker):
    """A tracker that also reports each long gap as a silence, dated when its limit ran out.

    Parameters
    ----------
    limit
        Seconds without a reading that make a sensor silent, or None to learn that for each.
    live
        Rows come in the order of their times, so one sensor's rows show that another is overdue.
        A file may be in any order, so there a gap is known only when it ends, or when the file does.
    """

    def __init__(self, fleet: Fleet, sink: EventSink, limit: float | None, live: bool) -> None:
        super().__init__(fleet, sink)
        self._limit = limit
        self._live = live
        self._now = math.nan  # the time of the last row
        self._checked = -math.inf

    def parts(self, batch: Batch) -> Iterator[Batch]:
        """The batch, cut before each reading that ends a silence. Each silence is reported at its cut."""
        start = 0
        for row, key, began, limit in sorted(self._find_silences(batch)):
            if row > start:
                yield batch[start:row]
                start = row
            if not self[key].silent:
                self.report_silence(key, began + limit, began)
        yield batch[start:]
        if len(batch):
            self._now = float(batch.times[-1])
        if (
            self._live
            and abs(self._now - self._checked) >= (self._limit or SHORTEST_LIMIT) / _CHECKS_PER_LIMIT
        ):
            self.finish()

    def finish(self) -> None:
        """Report the sensors that have been without a reading for too long, as of the last row."""
        self._checked = self._now
        for key, activity in self.activities.items():
            began = activity.first_seen if math.isnan(activity.last_seen) else activity.last_seen
            quiet = self._now - began
            if not activity.silent and quiet > (self._limit or SHORTEST_LIMIT):
                limit = self._limit or self.silence_limit(key, began)
                if quiet > limit:
                    self.report_silence(key, began + limit, activity.last_seen)

    def _find_silences(self, batch: Batch) -> Iterator[tuple[int, str, float, float]]:
        """For each silence: the row that ends it, its sensor, when it began, and the limit that it passed."""
        usable = batch.present & np.isfinite(batch.times)
        for key, rows in group(batch.keys, len(batch)):
            activity = self[key]
            if math.isnan(activity.first_seen):
                activity.first_seen = float(batch.times[rows[0]])
            rows = rows[usable[rows]]
            if not len(rows):
                continue
            starts = np.append(activity.last_seen, batch.times[rows[:-1]])
            gaps = batch.times[rows] - starts
            # The step forward again after a row that was out of order is no gap.
            stepped_back = np.append(activity.stepped_back, gaps < 0)
            activity.stepped_back = bool(stepped_back[-1])
            real = (gaps > 0) & ~stepped_back[:-1]
            rows = rows[real]
            starts = starts[real]
            limits = activity.pace.add_many(starts, gaps[real])
            if self._limit:
                limits = dict.fromkeys(np.flatnonzero(gaps[real] > self._limit).tolist(), self._limit)
            for index, limit in limits.items():
                yield int(rows[index]), key, float(starts[index]), limit
