"""What happened to a feed: its counts, its incidents and the stretches in which it was not judged."""

import heapq
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from online_markov.plot import stretches, words
from online_markov.plot.feed import Feed, has_reading, was_judged
from online_markov.plot.stretches import Outages, Runs, Stretch

STATED_SHARES = 10.0 ** -np.arange(0, 6.5, 0.5)  # the p-values at which calibration is checked


@dataclass
class Episode:
    """An incident, as its rows tell it. A detector remembers only its latest, and a picture needs all."""

    number: int
    alarm: np.void  # its first row
    reason: str  # at its last row
    end: float  # the x of its last odd reading
    score: float  # at its oddest reading
    first_row: int  # these three count the feed's rows from 0
    peak_row: int
    last_row: int

    @property
    def start(self) -> float:
        """The x of its first reading."""
        return float(self.alarm["x"])

    @property
    def first_reason(self) -> str:
        """The reason that its alarm gave, before later readings could show more."""
        return self.alarm["reason"].decode()

    @property
    def channel(self) -> int:
        """The place in `Feed.channels` of the channel that raised its alarm."""
        return int(self.alarm["channel"])

    @property
    def reading(self) -> float:
        """That channel's reading at the alarm."""
        return float(self.alarm["values"][self.channel])

    @property
    def expected(self) -> float:
        """What was expected in its place, to three digits of the distance between the two."""
        value = float(self.alarm["expected"])
        miss = abs(self.reading - value)
        return float(words.rounded(value, miss if miss > 0 else abs(value) / 100))


class History:
    """Reads a feed once, and keeps at most `most` incidents, and as many stretches of each kind.

    Attributes
    ----------
    rows, present, judged, alarms
        Counts of rows: all; with a reading; with one that was judged; with an alarm.
    present_by_channel
        The number of readings of each channel.
    incidents
        The most severe, worst first. `incident_count` counts all.
    outages, stretches
        Where there were no readings. `stretches` has those, then the warm-up.
    below, below_outside
        The number of judged readings with a p-value of at most each of STATED_SHARES: in all, and outside
        incidents.
    """

    def __init__(self, feed: Feed, most: int) -> None:
        self.feed = feed
        self.most = most
        self.rows = self.present = self.judged = self.alarms = self.incident_count = 0
        self.present_by_channel = np.zeros(len(feed.channels), np.int64)
        self.below = np.zeros(len(STATED_SHARES), np.int64)
        self.below_outside = np.zeros(len(STATED_SHARES), np.int64)
        self._outages = Outages(feed.span, most)
        self._warm_up = Runs(stretches.WARM_UP, most)

        episodes = self._episodes(map(self._count, feed.chunks()))
        self.incidents = heapq.nlargest(most, episodes, key=lambda episode: episode.score)
        self.outages = self._outages.stretches()
        self.stretches = self.outages + self._warm_up.stretches()

    @property
    def has_more_gaps(self) -> bool:
        """Whether there were too many gaps for `outages` to have them all."""
        return self._outages.overflowed

    @property
    def worst_outage(self) -> Stretch | None:
        """The outage that matters most: one that never ended, or else the longest."""
        return min(self.outages, key=stretches.worst_first, default=None)

    def _count(self, rows: np.ndarray) -> np.ndarray:
        """Add a chunk to the counts and the stretches, and pass it on."""
        present = has_reading(rows)
        judged = was_judged(rows)
        self.rows += len(rows)
        self.present += int(present.sum())
        self.judged += int(judged.sum())
        self.alarms += int(rows["alarm"].sum())
        self.present_by_channel += np.isfinite(rows["values"]).sum(axis=0)
        self.below += _count_below(rows["p_value"][judged])
        self.below_outside += _count_below(rows["p_value"][judged & (rows["incident"] == 0)])

        x = rows["x"]
        shown = present & self.feed.covers(x)
        self._outages.add(x[shown])
        self._warm_up.add(x[shown], ~rows["ready"][shown])
        return rows

    def _episodes(self, chunks: Iterable[np.ndarray]) -> Iterator[Episode]:
        """Each incident, once all of its rows have been read."""
        episode = None
        done = 0
        for rows in chunks:
            for run in _incident_runs(rows):
                if episode is None or episode.number != rows["incident"][run[0]]:
                    if episode:
                        yield episode
                    episode = _begin(rows[run[0]].copy(), done + int(run[0]))
                    self.incident_count += 1
                _extend(episode, rows[run], done + run, self.feed.threshold)
            done += len(rows)
        if episode:
            yield episode


def _count_below(p_values: np.ndarray) -> np.ndarray:
    return np.sort(p_values).searchsorted(STATED_SHARES, "right")


def _incident_runs(rows: np.ndarray) -> list[np.ndarray]:
    """For each incident in a chunk, the places of its rows."""
    inside = np.flatnonzero((rows["incident"] > 0) & np.isfinite(rows["x"]))
    return np.split(inside, np.flatnonzero(np.diff(rows["incident"][inside])) + 1) if len(inside) else []


def _begin(row: np.void, place: int) -> Episode:
    return Episode(int(row["incident"]), row, "", float(row["x"]), -np.inf, place, place, place)


def _extend(episode: Episode, rows: np.ndarray, places: np.ndarray, threshold: float) -> None:
    """Update an incident with more of its rows."""
    episode.reason = rows["reason"][-1].decode()
    if len(odd := np.flatnonzero(rows["p_value"] <= threshold)):
        episode.end = float(rows["x"][odd[-1]])
        episode.last_row = int(places[odd[-1]])
    peak = rows["score"].argmax()
    if rows["score"][peak] > episode.score:
        episode.score = float(rows["score"][peak])
        episode.peak_row = int(places[peak])
