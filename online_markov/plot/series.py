"""One sensor's scored readings, however many, boiled down to what a picture needs."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from online_markov.detect.verdict import REASONS, Verdicts

_FIELDS = {
    **dict.fromkeys(("low", "high", "p_value", "score"), "f8"),
    "incident": "i8",
    "reason": "i1",
    "alarm": "?",
    "ready": "?",
}
ROW = np.dtype([("x", "f8"), ("value", "f8"), *_FIELDS.items()])  # x: epoch seconds, or the row's number
SHARES = 10.0 ** -np.arange(0, 6.5, 0.5)  # the p-values at which calibration is checked

_CONTEXT = 200  # readings kept either side of an incident's start and peak
_GAP = 5  # a step of this many usual steps is a gap
_ALWAYS = 63  # the level of a point that is drawn at every zoom


def as_rows(x: np.ndarray, values: np.ndarray, verdicts: Verdicts) -> np.ndarray:
    rows = np.empty(len(values), ROW)
    rows["x"], rows["value"] = x, values
    for name in _FIELDS:
        rows[name] = verdicts.records[name]
    return rows


class Episode(NamedTuple):
    """An incident, as its rows tell it. Unlike a detector's own list, these go back to the start."""

    number: int
    reason: str
    alarm: np.void  # its first row
    end: float  # the x of its last odd reading
    score: float  # at its oddest
    start_at: int  # the places of its first and oddest readings among those that are present
    peak_at: int


class Series:
    """Reads a sensor's rows twice, a chunk at a time, and keeps about `points` of them.

    Attributes
    ----------
    incidents
        The worst `listed` of them, worst first.
    rows, levels
        What to draw, in order. Rows whose level is at least k include the highest, lowest and oddest reading
        of each 2**k, so a viewer may thin them further. A gap lies between two rows with no value.
    judged, below
        The number of readings after warm-up, and of those with a p-value of at most each of SHARES.
    below_outside
        The same, for readings outside incidents.
    """

    def __init__(
        self, chunks: Callable[[], Iterable[np.ndarray]], threshold: float, points: int, listed: int
    ) -> None:
        self.present = self.judged = self.alarms = 0
        self.below, self.below_outside = np.zeros((2, len(SHARES)), np.int64)
        episodes = _episodes(map(self._count, _present(chunks())), threshold)
        self.incidents = heapq.nlargest(listed, episodes, key=lambda episode: episode.score)

        marks = np.unique([at for one in self.incidents for at in (one.start_at, one.peak_at)]).astype(int)
        context = min(_CONTEXT, points // (4 * len(marks) + 1))
        near = (marks[:, None] + np.arange(-context, context + 1)).ravel()
        finest = 0 if self.present <= points else (3 * self.present // points).bit_length()
        kept = [(np.empty(0, ROW), np.empty(0, int))]
        for rows, places in _present(chunks()):
            keep = _extremes(rows, places >> finest) | np.isin(places, near)
            keep[[0, -1]] = True
            kept.append((rows[keep], places[keep]))
        rows, places = map(np.concatenate, zip(*kept, strict=True))
        levels = _levels(rows, places, finest)
        levels[np.isin(places, [0, *marks, self.present - 1])] = _ALWAYS
        self.rows, self.levels = _with_gaps(rows, places, levels)
        self.thinned = len(rows) < self.present

    def _count(self, chunk: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        rows, _ = chunk
        self.present += len(rows)
        self.judged += int(rows["ready"].sum())
        self.alarms += int(rows["alarm"].sum())
        outside = rows["ready"] & (rows["incident"] == 0)
        for below, which in (self.below, rows["ready"]), (self.below_outside, outside):
            below += np.searchsorted(np.sort(rows["p_value"][which]), SHARES, "right")
        return chunk


def _present(chunks: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each chunk's readings that are not missing, with their places among all such."""
    done = 0
    for chunk in chunks:
        if len(rows := chunk[np.isfinite(chunk["value"]) & np.isfinite(chunk["x"])]):
            yield rows, np.arange(done, done + len(rows))
            done += len(rows)


def _episodes(chunks: Iterable[tuple[np.ndarray, np.ndarray]], threshold: float) -> Iterator[Episode]:
    last = None
    for rows, places in chunks:
        inside = np.flatnonzero(rows["incident"])
        for run in np.split(inside, np.flatnonzero(np.diff(rows["incident"][inside])) + 1):
            if not len(run):
                continue
            first, odd = rows[run[0]].copy(), run[rows["p_value"][run] <= threshold]
            if last is None or last.number != first["incident"]:
                if last:
                    yield last
                at = int(places[run[0]])
                last = Episode(int(first["incident"]), "", first, first["x"], first["score"], at, at)
            last = last._replace(reason=REASONS[rows["reason"][run[-1]]])
            if len(odd):
                last = last._replace(end=rows["x"][odd[-1]])
            if rows["score"][peak := run[rows["score"][run].argmax()]] > last.score:
                last = last._replace(score=rows["score"][peak], peak_at=int(places[peak]))
    if last:
        yield last


def _extremes(rows: np.ndarray, buckets: np.ndarray) -> np.ndarray:
    """Marks the highest, the lowest and the oddest reading in each run of equal `buckets`."""
    starts = np.flatnonzero(np.diff(buckets, prepend=-1))
    sizes, marked = np.diff(starts, append=len(rows)), np.zeros(len(rows), bool)
    for column in rows["value"], -rows["value"], rows["score"]:
        best = np.flatnonzero(column == np.maximum.reduceat(column, starts).repeat(sizes))
        marked[best[np.searchsorted(best, starts)]] = True  # the first of any that tie
    return marked


def _levels(rows: np.ndarray, places: np.ndarray, finest: int) -> np.ndarray:
    levels, left = np.zeros(len(rows), np.uint8), np.arange(len(rows))
    for level in range(max(finest, 1), int(places.max(initial=0)).bit_length() + 1):
        left = left[_extremes(rows[left], places[left] >> level)]
        levels[left] = level
    levels[left] = _ALWAYS
    return levels


def _with_gaps(rows: np.ndarray, places: np.ndarray, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Put in rows with no value, whose band is pinched shut, at both ends of each gap or leap back."""
    steps, readings = np.abs(np.diff(rows["x"])), np.diff(places)
    if not steps.any():
        return rows, levels
    spans = steps / np.quantile((steps / readings)[steps > 0], 0.9, method="lower")  # in usual steps
    before = np.flatnonzero(spans > _GAP + 2 * readings)
    edges = np.column_stack([before, before + 1]).ravel()
    blanks = rows[edges]
    blanks["low"] = blanks["high"] = blanks["value"]
    blanks["value"] = blanks["score"] = np.nan
    shown = np.log2(spans[before] / _GAP).astype(np.uint8).repeat(2)  # while it is several points wide
    np.maximum.at(levels, edges, shown)
    at = (before + 1).repeat(2)
    return np.insert(rows, at, blanks), np.insert(levels, at, shown)
