"""Silence in a log, where it shows as long gaps between the readings' own times."""

import math
from collections.abc import Iterator

import numpy as np

from online_markov._core.local_time import as_local_times
from online_markov.fleet.fleet import Fleet
from online_markov.fleet.keys import group
from online_markov.io.batch import Batch, as_clock_times
from online_markov.stream.silence import CHECKS_PER_LIMIT, SHORTEST_LIMIT
from online_markov.stream.tracking import EventSink, Tracker

_LAST_ROWS = 3  # the earliest of these gives a log's end, so that one stamp from the future does not


class GapTracker(Tracker):
    """A tracker that also reports each long gap as a silence, dated when its limit ran out.

    Parameters
    ----------
    limit
        Seconds without a reading that make a sensor silent, or None to learn that for each.
    live
        Rows come in the order of their times, so one sensor's rows show that another is overdue.
        A file may be in any order, so there a gap is known only when it ends, or when the file does.
    utc
        Whether the times are instants, and not readings of a local clock.
    """

    def __init__(
        self, fleet: Fleet, sink: EventSink, limit: float | None, live: bool, utc: bool = True
    ) -> None:
        super().__init__(fleet, sink)
        self._limit = limit
        self._live = live
        self._utc = utc
        self._last_times = np.empty(0)
        # A live log's clock moves by each sensor's own steps, so one with a wrong clock silences no other.
        self._elapsed = 0.0
        self._heard: dict[str, float] = {}  # on that clock
        self._checked = 0.0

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
        self._last_times = np.append(self._last_times, batch.times[-_LAST_ROWS:])[-_LAST_ROWS:]
        if self._live:
            self._heard.update(dict.fromkeys(batch.keys[batch.present].tolist(), self._elapsed))
            if self._elapsed - self._checked >= (self._limit or SHORTEST_LIMIT) / CHECKS_PER_LIMIT:
                self._checked = self._elapsed
                for key, heard in self._heard.items():
                    self._check(key, self._elapsed - heard)

    def finish(self) -> None:
        """Report the sensors that have been without a reading for too long, as of the last rows."""
        if len(self._last_times):
            end = float(self._last_times.min())
            for key, activity in self.activities.items():
                self._check(key, end - activity.quiet_since)

    def _check(self, key: str, quiet: float) -> None:
        activity = self[key]
        if not activity.silent and quiet > (self._limit or SHORTEST_LIMIT):
            limit = self._limit or self.silence_limit(key, activity.quiet_since)
            if quiet > limit:
                self.report_silence(key, activity.quiet_since + limit, activity.last_seen)

    def _find_silences(self, batch: Batch) -> Iterator[tuple[int, str, float, float]]:
        """For each silence: the row that ends it, its sensor, when it began, and the limit that it passed."""
        start = self._elapsed
        usable = batch.present & np.isfinite(batch.times)
        for key, rows in group(batch.keys, len(batch)):
            activity = self[key]
            if math.isnan(activity.first_seen):
                activity.first_seen = float(batch.times[rows[0]])
            heard = self._heard.setdefault(key, start)
            rows = rows[usable[rows]]
            if not len(rows):
                continue
            starts = np.append(activity.last_seen, batch.times[rows[:-1]])
            gaps = batch.times[rows] - starts
            if not self._utc and (zone := self.fleet.settings.zone(key, batch.channels)):
                # The hour that a local clock skips in spring is no gap.
                stamps = as_clock_times(np.append(activity.last_seen, batch.times[rows]))
                gaps = np.minimum(gaps, np.diff(as_local_times(stamps, len(stamps), zone).seconds))
            # The step forward again after a row that was out of order is no gap.
            stepped_back = np.append(activity.stepped_back, gaps < 0)
            activity.stepped_back = bool(stepped_back[-1])
            real = (gaps > 0) & ~stepped_back[:-1]
            rows = rows[real]
            starts = starts[real]
            limits = activity.pace.add_many(starts, gaps[real])
            if self._limit:
                limits = dict.fromkeys(np.flatnonzero(gaps[real] > self._limit).tolist(), self._limit)
            self._elapsed = max(self._elapsed, heard + float(np.delete(gaps[real], list(limits)).sum()))
            for index, limit in limits.items():
                yield int(rows[index]), key, float(starts[index]), limit
