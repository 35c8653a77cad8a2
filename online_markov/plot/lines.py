"""A feed's lines, thinned to a bounded number of points without losing a peak, a trough or an incident.

This is min-max decimation: of each bucket of 2**k readings, the highest and the lowest are kept.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from online_markov.plot import style, words
from online_markov.plot.feed import Feed, has_reading
from online_markov.plot.history import Episode, History
from online_markov.plot.stretches import Outages, Stretch

ALWAYS = 63  # the level of a point that is drawn at every zoom
_CONTEXT = 200  # the most readings kept either side of an incident's start, peak and end
_INCIDENT_WEIGHT = 4  # a channel that is shown for some incident gets this many times the points of another
_LEAP = 0.01  # of the log's span: a step back in time that is this long breaks the line
_POINT = np.dtype([("x", "f8"), ("y", "f8"), ("low", "f8"), ("high", "f8"), ("expected", "f8")])


class Line(NamedTuple):
    """What is drawn of one channel, or of the severity."""

    points: np.ndarray  # x, y, and a band from low to high or `expected`. The line breaks where y is NaN
    levels: np.ndarray  # the points at level k or above hold the extremes of each 2**k readings
    holes: list[Stretch]
    thinned: bool


def lines(history: History, channels: Sequence[int], points: int) -> tuple[dict[int, Line], Line]:
    """Reduce some channels of a feed to about `points` points in all, and its severity likewise.

    Returns
    -------
    readings
        The line of each channel.
    severity
        The line of the verdicts' score.
    """
    feed = history.feed
    holes = _holes(history, channels)
    incidents = {
        channel: [one for one in history.incidents if channel in one.channels] for channel in channels
    }
    weights = {channel: _INCIDENT_WEIGHT if incidents[channel] else 1 for channel in channels}
    budgets = {channel: points * weight // sum(weights.values()) for channel, weight in weights.items()}
    counts = history.present_by_channel.tolist()
    thinners = {one: _Thinner(counts[one], budgets[one], incidents[one], holes[one]) for one in channels}
    severity = _Thinner(history.present, max(budgets.values()), history.incidents, history.holes)
    raised = {channel: [one for one in incidents[channel] if one.channel == channel] for channel in channels}

    done = 0
    for rows in feed.chunks():
        for channel, thinner in thinners.items():
            is_raised = _within(raised[channel], done + np.arange(len(rows)))
            thinner.add(_channel_points(rows, channel, is_raised, feed), done)
        scores = np.where(has_reading(rows), rows["score"].astype(np.float64).round(1), np.nan)
        severity.add(_as_points(rows["x"], scores), done)
        done += len(rows)
    readings = {channel: thinner.line(feed.span) for channel, thinner in thinners.items()}
    return readings, severity.line(feed.span)


def _within(incidents: list[Episode], places: np.ndarray) -> np.ndarray:
    """Marks the places of rows that lie from an incident's alarm to its last odd reading."""
    edges = np.sort([row for one in incidents for row in (one.first_row, one.last_row + 1)])
    return edges.searchsorted(places, "right") % 2 == 1


def _as_points(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    points = np.full(len(x), np.nan, _POINT)
    points["x"] = x
    points["y"] = y
    return points


def _channel_points(rows: np.ndarray, channel: int, is_raised: np.ndarray, feed: Feed) -> np.ndarray:
    """A channel's readings, with what was expected of them.

    A machine's verdict speaks of one channel at a time, so its channels have no band. A channel has its
    expected value in the incidents that it raised, whose rows `is_raised` marks.
    """
    points = _as_points(rows["x"], feed.drawn(rows, channel, rows["values"][:, channel]))
    if not feed.is_machine:
        band = (feed.drawn(rows, channel, rows[end]) for end in ("low", "high"))
        points["low"], points["high"] = words.rounded_band(*band)
    elif (own := is_raised & (rows["channel"] == channel)).any():
        expected = feed.drawn(rows[own], channel, rows["expected"][own])
        with np.errstate(over="ignore"):
            points["expected"][own] = words.rounded(expected, np.abs(points["y"][own] - expected))
    return points


def _holes(history: History, channels: Sequence[int]) -> dict[int, list[Stretch]]:
    """Where each channel had no readings."""
    feed = history.feed
    if not feed.is_machine:
        return {0: history.holes}
    finders = {channel: Outages(feed.span, history.most // len(channels)) for channel in channels}
    for rows in feed.chunks():
        in_span = feed.covers(rows["x"])
        for channel, finder in finders.items():
            finder.add(rows["x"][in_span & np.isfinite(rows["values"][:, channel])])
    # A channel's own list is short, so it may lack some of the holes that all channels share.
    return {one: list(dict.fromkeys(finder.stretches() + history.holes)) for one, finder in finders.items()}


class _Thinner:
    """Takes `count` readings a chunk at a time, and keeps about `budget` of them."""

    def __init__(self, count: int, budget: int, incidents: list[Episode], holes: list[Stretch]) -> None:
        self._holes = holes
        self._edges = np.array([(one.start, one.end) for one in holes]).ravel()
        self._marks = np.unique([(one.first_row, one.peak_row, one.last_row) for one in incidents])
        # A quarter of the budget goes either side of the marks, and each bucket gives two points.
        self._context = min(_CONTEXT, budget // (4 * len(self._marks) + 1))
        self._finest = 0 if count <= budget else (2 * count // budget).bit_length()
        self._seen = 0
        self._points = [np.empty(0, _POINT)]
        self._places = [np.empty(0, np.int64)]  # among the readings that are not missing
        self._pinned = [np.empty(0, bool)]  # whether each is drawn at every zoom
        self._near_mark = [np.empty(0, bool)]

    def add(self, chunk: np.ndarray, first_row: int) -> None:
        """Take the next points, the first of which is the feed's row `first_row`."""
        present = np.flatnonzero(np.isfinite(chunk["x"]) & np.isfinite(chunk["y"]))
        if not len(present):
            return
        points = chunk[present]
        places = self._seen + np.arange(len(points))
        self._seen += len(points)

        rows = first_row + present
        pinned = np.isin(rows, self._marks) | np.isin(points["x"], self._edges)
        next_mark = np.append(self._marks, np.inf)[self._marks.searchsorted(rows - self._context)]
        near_mark = next_mark <= rows + self._context
        keep = pinned | near_mark | _extremes(points["y"], places >> self._finest)
        keep[[0, -1]] = True  # either may turn out to be an end of the line
        self._near_mark.append(near_mark[keep])
        self._points.append(points[keep])
        self._places.append(places[keep])
        self._pinned.append(pinned[keep])

    def line(self, span: tuple[float, float]) -> Line:
        """The points that are kept, with breaks at holes and outside `span`."""
        points = np.concatenate(self._points)
        places = np.concatenate(self._places)
        pinned = np.concatenate(self._pinned) | np.isin(places, (0, self._seen - 1))
        # A bucket may span several chunks, each of which gave its own extremes.
        keep = pinned | np.concatenate(self._near_mark) | _extremes(points["y"], places >> self._finest)
        points = points[keep]
        levels = _levels(points["y"], places[keep], self._finest)
        levels[pinned[keep]] = ALWAYS
        for end in "low", "high":
            points[end] = np.where(np.isfinite(points[end]), points[end], points["y"])
        for column in "y", "low", "high", "expected":  # some devices send the largest float for "no value"
            points[column] = points[column].clip(-style.LARGEST, style.LARGEST)

        # Each break is two blank points. Their band has no width, so that no fill crosses the break.
        before = _breaks(points["x"], self._holes, span)
        edges = np.column_stack([before, before + 1]).ravel()
        levels[edges] = ALWAYS
        blanks = points[edges]
        blanks["low"] = blanks["high"] = blanks["y"]
        blanks["y"] = blanks["expected"] = np.nan
        at = (before + 1).repeat(2)
        thinned = len(points) < self._seen
        return Line(np.insert(points, at, blanks), np.insert(levels, at, ALWAYS), self._holes, thinned)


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


def _breaks(x: np.ndarray, holes: list[Stretch], span: tuple[float, float]) -> np.ndarray:
    """The points after which the line must break: at holes, stray time stamps and leaps back in time."""
    middles = np.sort([(one.start + one.end) / 2 for one in holes])
    crosses_hole = np.diff(middles.searchsorted(x)) != 0
    stray = (x < span[0]) | (x > span[1])
    leaps_back = np.diff(x) < -_LEAP * (span[1] - span[0])
    return np.flatnonzero(crosses_hole | (stray[1:] != stray[:-1]) | leaps_back)
