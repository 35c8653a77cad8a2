"""The stretches of a feed that a chart shades: outages, the warm-up, muted ones and repeated hours."""

from typing import NamedTuple

import numpy as np

from online_markov.plot.feed import HOUR

WARM_UP = "Warm-up"
MUTED = "Muted"
REPEATED = "Clocks went back"
GAP = "No readings"
NOT_YET = "Not yet reporting"
STOPPED = "Stopped reporting"
NEVER = "Never reported"
OUTAGES = (NEVER, STOPPED, GAP, NOT_YET)  # from the worst to the mildest

_FEWEST_STEPS = 2.5  # one lost reading is never an outage, and two in a row can be
_MOST_STEPS = 10  # at a steady pace, this many lost readings always are
_SPREADS = 7  # readings that come at random leave a gap this far above the median once in 30,000 steps
_NEIGHBOURS = 4  # steps either side of a long one that show whether the pace itself has slowed
_ROUTINE = 10  # a feed with this many gaps pauses by habit, as it may each night
_LONE_SHARE = 0.1  # of the log: an outage, for a sensor with one reading and hence no pace


class Stretch(NamedTuple):
    """A range of x, and what was going on in it."""

    kind: str
    start: float
    end: float

    @property
    def length(self) -> float:
        """In seconds, or in readings if there are no times."""
        return self.end - self.start


def worst_first(outage: Stretch) -> tuple[int, float]:
    """A key for sorting outages: by their kind, and then from the longest."""
    return OUTAGES.index(outage.kind), -outage.length


class Runs:
    """Finds the `most` longest runs of flagged rows, a chunk at a time."""

    def __init__(self, kind: str, most: int) -> None:
        self.overflowed = False  # whether there were more runs than it keeps
        self._kind = kind
        self._most = most
        self._ended = np.empty((0, 2))  # the first and last x of each run
        self._ongoing = np.empty((0, 2))  # at most one run, which the next chunk may extend

    def add(self, x: np.ndarray, flags: np.ndarray) -> None:
        """Take the next rows' places and flags."""
        if not len(x) or not (len(self._ongoing) or flags.any()):
            return
        x = np.concatenate([self._ongoing.ravel(), x])
        flags = np.concatenate([np.ones(self._ongoing.size, bool), flags])
        edges = np.diff(flags.astype(np.int8), prepend=0, append=0)
        runs = np.column_stack([x[edges[:-1] == 1], x[edges[1:] == -1]])
        ended, self._ongoing = np.split(runs, [len(runs) - flags[-1]])
        self.overflowed |= len(self._ended) + len(runs) > self._most
        self._ended = _longest(np.vstack([self._ended, ended]), self._most)

    def stretches(self) -> list[Stretch]:
        """The runs, longest first. One in which the clock went back has no place on an axis."""
        runs = _longest(np.vstack([self._ended, self._ongoing]), self._most)
        return [Stretch(self._kind, start, end) for start, end in runs.tolist() if start <= end]


class Outages:
    """Finds where a feed's readings were absent for far longer than its usual step, a chunk at a time.

    It keeps the `most` longest gaps. `span` is that of the whole log, which shows whether the feed began
    late or ended early.
    """

    def __init__(self, span: tuple[float, float], most: int) -> None:
        self.overflowed = False  # whether there were more gaps than it keeps
        self._span = span
        self._most = max(most, _ROUTINE)
        self._gaps = np.empty((0, 2))  # the x of the readings either side of each
        self._first = np.inf
        self._last = -np.inf
        self.limit = _LONE_SHARE * (span[1] - span[0])  # the longest step that is no outage

    def add(self, x: np.ndarray) -> None:
        """Take the places of the next readings that are not missing."""
        if not len(x):
            return
        x = np.unique(x)
        # A reading that arrives late may fall in what had looked like a gap.
        still_empty = x.searchsorted(self._gaps[:, 0], "right") == x.searchsorted(self._gaps[:, 1], "left")
        self._gaps = self._gaps[still_empty]
        self._first = min(self._first, x[0])
        if np.isfinite(self._last):
            x = np.append(self._last, x[x > self._last])
        self._last = x[-1]
        if not len(steps := np.diff(x)):
            return

        ordered = np.sort(steps)
        median = ordered[(len(steps) - 1) // 2]
        ninth_decile = ordered[(len(steps) - 1) * 9 // 10]
        self.limit = max(float(_steady_limit(median)), median + _SPREADS * (ninth_decile - median))
        if len(long := np.flatnonzero(steps > self.limit)):
            around = np.pad(steps, _NEIGHBOURS, constant_values=median)
            local = np.median(around[long[:, None] + np.arange(2 * _NEIGHBOURS + 1)], axis=1)
            long = long[steps[long] > _steady_limit(local)]
            gaps = np.vstack([self._gaps, np.column_stack([x[long], x[long + 1]])])
            self.overflowed |= len(gaps) > self._most
            self._gaps = _longest(gaps, self._most)

    def stretches(self) -> list[Stretch]:
        """The outages: that at the log's end, then the gaps from the longest, then that at its start."""
        start, end = self._span
        if np.isinf(self._first):
            return [Stretch(NEVER, start, end)]
        found = [Stretch(GAP, *ends) for ends in self._gaps.tolist()]
        if end - self._last > self.limit:
            routine = len(found) >= _ROUTINE and end - self._last <= found[0].length
            found.insert(0, Stretch(GAP if routine else STOPPED, float(self._last), end))
        if self._first - start > self.limit:
            found.append(Stretch(NOT_YET, start, float(self._first)))
        return found


def _steady_limit(step: np.ndarray) -> np.ndarray:
    """The longest gap that is no outage, for readings that come at a steady `step`: about an hour."""
    return np.minimum(np.maximum(HOUR, _FEWEST_STEPS * step), _MOST_STEPS * step)


def _longest(ranges: np.ndarray, most: int) -> np.ndarray:
    return ranges[np.argsort(ranges[:, 0] - ranges[:, 1], kind="stable")[:most]]
