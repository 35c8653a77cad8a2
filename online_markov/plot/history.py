"""What happened to a feed: its counts, its incidents and the stretches in which it was not judged."""

import functools
import heapq
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from online_markov.plot import stretches, words
from online_markov.plot.feed import HOUR, NO_CAUSE, Cause, Feed, has_reading, was_judged
from online_markov.plot.stretches import Outages, Runs, Stretch

STATED_SHARES = 10.0 ** -np.arange(0, 6.5, 0.5)  # the p-values at which calibration is checked
_MOST_CHANNELS = 6  # that are shown for one incident; more would not fit on a screen
_LEAST_SHARE = 0.05  # of an alarm's evidence, for a channel to be involved in it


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
    cause: Cause | None = None  # None if its alarm came before the feed's first row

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

    @functools.cached_property
    def involved(self) -> list[int]:
        """That channel, those that gave much of the evidence, and any that implied another reading."""
        if self.cause is None:
            return [self.channel]
        main = [channel for channel, share in self.cause.shares.items() if share >= _LEAST_SHARE]
        return list(dict.fromkeys([self.channel, *main, *self.cause.related]))

    @property
    def channels(self) -> list[int]:
        """The first few of those, whose readings are shown for it."""
        return self.involved[:_MOST_CHANNELS]

    def reading(self, channel: int) -> float:
        """A channel's reading at the alarm."""
        return float(self.alarm["values"][channel])

    def expected(self, channel: int) -> float:
        """What was expected in its place, to three digits of the distance between the two. NaN if unknown."""
        value = self.cause.expected.get(channel, np.nan) if self.cause else np.nan
        miss = abs(self.reading(channel) - value)
        return float(words.rounded(value, miss if miss > 0 else abs(value) / 100))


class History:
    """Reads a feed once, and keeps at most `most` incidents, and as many stretches of each kind.

    Attributes
    ----------
    rows, present, judged, muted, alarms
        Counts of rows: all; with a reading; with one that was judged; with one that was muted; with an alarm.
    present_by_channel
        The number of readings of each channel.
    incidents
        The most severe, worst first. `incident_count` counts all.
    holes, outages
        Where there were no readings: all such stretches, and those that nothing explains.
    muted_stretches, stretches
        Where it was muted. `stretches` has the outages, then those, the warm-up and repeated hours.
    below, below_outside
        The number of judged readings with a p-value of at most each of STATED_SHARES: in all, and outside
        incidents.
    """

    def __init__(self, feed: Feed, most: int) -> None:
        self.feed = feed
        self.most = most
        self.rows = 0
        self.present = 0
        self.judged = 0
        self.muted = 0
        self.alarms = 0
        self.incident_count = 0
        self.present_by_channel = np.zeros(len(feed.channels), np.int64)
        self.below = np.zeros(len(STATED_SHARES), np.int64)
        self.below_outside = np.zeros(len(STATED_SHARES), np.int64)
        self._outages = Outages(feed.span, most)
        self._warm_up = Runs(stretches.WARM_UP, most)
        self._muted = Runs(stretches.MUTED, most)

        episodes = self._episodes(map(self._count, feed.chunks()))
        self.incidents = heapq.nlargest(most, episodes, key=lambda episode: episode.score)
        for incident in self.incidents:
            if incident.alarm["cause"] != NO_CAUSE:
                incident.cause = feed.cause(int(incident.alarm["cause"]))
        self.muted_stretches = self._muted.stretches()
        self.holes = self._outages.stretches()
        self.outages = self._unexplained(self.holes)
        self.stretches = self.outages + self.muted_stretches + self._warm_up.stretches()
        self.stretches += [Stretch(stretches.REPEATED, start, start + HOUR) for start in feed.repeated_hours]

    @property
    def has_more_stretches(self) -> bool:
        """Whether there were too many gaps, or muted stretches, for `stretches` to have them all."""
        return self._outages.overflowed or self._muted.overflowed

    @property
    def worst_outage(self) -> Stretch | None:
        """The outage that matters most: one that never ended, or else the longest."""
        return min(self.outages, key=stretches.worst_first, default=None)

    def channels_by_severity(self) -> list[int]:
        """Every channel: those that raised the worst alarms, then others that took part, then the rest."""
        leading = (one.channel for one in self.incidents)
        others = (channel for one in self.incidents for channel in one.involved)
        return list(dict.fromkeys([*leading, *others, *range(len(self.feed.channels))]))

    def is_muted(self, x: np.ndarray) -> np.ndarray:
        """Marks the places that lie in a muted stretch."""
        starts = np.sort([one.start for one in self.muted_stretches])
        ends = np.sort([one.end for one in self.muted_stretches])
        return starts.searchsorted(x, "right") > ends.searchsorted(x, "left")

    def own_outages(self, holes: list[Stretch]) -> list[Stretch]:
        """The outages among the holes of one channel that the other channels do not share."""
        shared = set(self.holes)
        return self._unexplained([one for one in holes if one not in shared])

    def _unexplained(self, holes: list[Stretch]) -> list[Stretch]:
        """The holes that are outages: not an hour that the clock skipped, nor a planned stop."""
        skips = ((one, self.feed.skipped(one.start, one.end)) for one in holes)
        holes = [one for one, skip in skips if skip <= 0 or one.length - skip > self._outages.limit]
        if not self.muted_stretches:
            return holes
        starts, ends = np.array([(one.start, one.end) for one in self.muted_stretches]).T
        overlaps = (np.minimum(ends, one.end) - np.maximum(starts, one.start) for one in holes)
        return [one for one, overlap in zip(holes, overlaps, strict=True) if overlap.max() < one.length / 2]

    def _count(self, rows: np.ndarray) -> np.ndarray:
        """Add a chunk to the counts and the stretches, and pass it on."""
        present = has_reading(rows)
        judged = was_judged(rows)
        self.rows += len(rows)
        self.present += int(present.sum())
        self.judged += int(judged.sum())
        self.muted += int((present & rows["muted"]).sum())
        self.alarms += int(rows["alarm"].sum())
        self.present_by_channel += np.isfinite(rows["values"]).sum(axis=0)
        self.below += _count_below(rows["p_value"][judged])
        self.below_outside += _count_below(rows["p_value"][judged & (rows["incident"] == 0)])

        x = rows["x"]
        in_span = self.feed.covers(x)
        shown = present & in_span
        self._outages.add(x[shown])
        self._warm_up.add(x[shown], (~rows["ready"] & ~rows["muted"])[shown])
        self._muted.add(x[in_span], rows["muted"][in_span])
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
                _extend(episode, rows[run], done + run, self.feed)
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


def _extend(episode: Episode, rows: np.ndarray, places: np.ndarray, feed: Feed) -> None:
    """Update an incident with more of its rows."""
    episode.reason = rows["reason"][-1].decode()
    odd = np.flatnonzero(feed.is_odd(rows) | (places == episode.first_row))
    if not len(odd):
        return
    episode.end = float(rows["x"][odd[-1]])
    episode.last_row = int(places[odd[-1]])
    peak = odd[rows["score"][odd].argmax()]
    if rows["score"][peak] > episode.score:
        episode.score = float(rows["score"][peak])
        episode.peak_row = int(places[peak])
