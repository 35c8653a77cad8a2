"""A feed's lines, thinned to a bounded number of points without losing a peak, a trough or an incident.

This is min-max decimation: of each bucket of 2**k readings, the highest and the lowest are kept.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from online_markov.plot import style, words
from online_markov.plot.feed import has_reading
from online_markov.plot.history import Episode, History
from online_markov.plot.stretches import Outages, Stretch

ALWAYS = 63  # the level of a point that is drawn at every zoom
_CONTEXT = 200  # the most readings kept either side of an incident's start, peak and end
_LEAP = 0.01  # of the log's span: a step back in time that is this long breaks the line
_POINT = np.dtype([("x", "f8"), ("y", "f8"), ("low", "f8"), ("high", "f8")])


class Line(NamedTuple):
    """What is drawn of one channel, or of the severity."""

    points: np.ndarray  # x, y, and the band from low to high. The line breaks where y is NaN
    levels: np.ndarray  # the points at level k or above hold the extremes of each 2**k readings
    outages: list[Stretch]
    thinned: bool


def lines(history: History, channels: Sequence[int], points: int) -> tuple[dict[int, Line], Line]:
    """Reduce some channels of a feed, and its severity, to about `points` points each.

    Returns
    -------
    readings
        The line of each channel.
    severity
        The line of the verdicts' score.
    """
    feed = history.feed
    outages = _outages(history, channels)
    thinners = {}
    for channel in channels:
        incidents = [one for one in history.incidents if one.channel == channel]
        count = int(history.present_by_channel[channel])
        thinners[channel] = _Thinner(count, points, incidents, outages[channel])
    severity = _Thinner(history.present, points, history.incidents, outages[None])

    done = 0
    for rows in feed.chunks():
        chunk = np.empty(len(rows), _POINT)
        chunk["x"] = rows["x"]
        # A machine's band belongs to whichever channel is oddest at each reading, so it makes no line.
        chunk["low"], chunk["high"] = (np.nan, np.nan) if feed.is_machine else words.rounded_band(rows)
        for channel, thinner in thinners.items():
            chunk["y"] = rows["values"][:, channel]
            thinner.add(chunk, done)
        chunk["y"] = np.where(has_reading(rows), rows["score"].astype(np.float64).round(1), np.nan)
        severity.add(chunk, done)
        done += len(rows)
    readings = {channel: thinner.line(feed.span) for channel, thinner in thinners.items()}
    return readings, severity.line(feed.span)


def _outages(history: History, channels: Sequence[int]) -> dict[int | None, list[Stretch]]:
    """The outages of each channel, and under None those of the whole feed."""
    feed = history.feed
    if not feed.is_machine:
        return {0: history.outages, None: history.outages}
    finders = {channel: Outages(feed.span, history.most // len(channels)) for channel in channels}
    for rows in feed.chunks():
        in_span = feed.covers(rows["x"])
        for channel, finder in finders.items():
            finder.add(rows["x"][in_span & np.isfinite(rows["values"][:, channel])])
    return {None: history.outages} | {channel: finder.stretches() for channel, finder in finders.items()}


class _Thinner:
    """Takes `count` readings a chunk at a time, and keeps about `budget` of them."""

    def __init__(self, count: int, budget: int, incidents: list[Episode], outages: list[Stretch]) -> None:
        self._outages = outages
        self._edges = np.array([(one.start, one.end) for one in outages]).ravel()
        self._marks = np.unique([(one.first_row, one.peak_row, one.last_row) for one in incidents])
        # A quarter of the budget goes either side of the marks, and each bucket gives two points.
        self._context = min(_CONTEXT, budget // (4 * len(self._marks) + 1))
        self._finest = 0 if count <= budget else (2 * count // budget).bit_length()
        self._seen = 0
        self._points = [np.empty(0, _POINT)]
        self._places = [np.empty(0, np.int64)]  # among the readings that are not missing
        self._pinned = [np.empty(0, bool)]  # whether each is drawn at every zoom

    def add(self, chunk: np.ndarray, first_row: int) -> None:
        present = np.flatnonzero(np.isfinite(chunk["x"]) & np.isfinite(chunk["y"]))
        if not len(present):
            return
        points = chunk[present]
        places = self._seen + np.arange(len(points))
        self._seen += len(points)

        rows = first_row + present
        pinned = np.isin(rows, self._marks) | np.isin(points["x"], self._edges)
        pinned[[0, -1]] = True
        next_mark = np.append(self._marks, np.inf)[self._marks.searchsorted(rows - self._context)]
        keep = pinned | (next_mark <= rows + self._context) | _extremes(points["y"], places >> self._finest)
        self._points.append(points[keep])
        self._places.append(places[keep])
        self._pinned.append(pinned[keep])

    def line(self, span: tuple[float, float]) -> Line:
        points = np.concatenate(self._points)
        levels = _levels(points["y"], np.concatenate(self._places), self._finest)
        levels[np.concatenate(self._pinned)] = ALWAYS
        for end in "low", "high":
            points[end] = np.where(np.isfinite(points[end]), points[end], points["y"])
        for column in "y", "low", "high":  # some devices send the largest float for "no value"
            points[column] = points[column].clip(-style.LARGEST, style.LARGEST)

        # Each break is two blank points. Their band has no width, so that no fill crosses the break.
        before = _breaks(points["x"], self._outages, span)
        edges = np.column_stack([before, before + 1]).ravel()
        levels[edges] = ALWAYS
        blanks = points[edges]
        blanks["low"] = blanks["high"] = blanks["y"]
        blanks["y"] = np.nan
        at = (before + 1).repeat(2)
        thinned = len(points) < self._seen
        return Line(np.insert(points, at, blanks), np.insert(levels, at, ALWAYS), self._outages, thinned)


def _extremes(y: np.ndarray, buckets: np.ndarray) -> np.ndarray:
    """Marks the highest and the lowest of y in each run of equal `buckets`. Of ties, it marks the first."""
    starts = np.flatnonzero(np.diff(buckets, prepend=-1))
    sizes = np.diff(starts, append=len(y))
    marked = np.zeros(len(y), bool)
    for extreme in np.maximum, np.minimum:
        ties = np.flatnonzero(y == extreme.reduceat(y, starts).repeat(sizes))
        marked[ties[ties.searchsorted(starts)]] = True
    return marked


def _levels(y: np.ndarray, places: np.ndarray, finest: int) -> np.ndarray:
    """For each point, the largest k for which it is an extreme of its bucket of 2**k readings."""
    levels = np.zeros(len(y), np.uint8)
    left = np.arange(len(y))
    for level in range(max(finest, 1), int(places.max(initial=0)).bit_length() + 1):
        left = left[_extremes(y[left], places[left] >> level)]
        levels[left] = level
    levels[left] = ALWAYS
    return levels


def _breaks(x: np.ndarray, outages: list[Stretch], span: tuple[float, float]) -> np.ndarray:
    """The points after which the line must break: at outages, stray time stamps and leaps back in time."""
    middles = np.sort([(one.start + one.end) / 2 for one in outages])
    crosses_outage = np.diff(middles.searchsorted(x)) != 0
    stray = (x < span[0]) | (x > span[1])
    leaps_back = np.diff(x) < -_LEAP * (span[1] - span[0])
    return np.flatnonzero(crosses_outage | (stray[1:] != stray[:-1]) | leaps_back)
