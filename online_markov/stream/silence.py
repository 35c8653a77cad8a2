"""How long a sensor may go without a reading before it counts as silent."""

import dataclasses
import math

import numpy as np

SHORTEST_LIMIT = 60.0  # seconds; a shorter pause is a hiccup of the network, whatever the sensor's pace
CHECKS_PER_LIMIT = 10  # how often all sensors are looked at, within the shortest limit
_MARGIN = 5  # usual gaps; with the next three, readings at random times pass the limit once in 20,000
_GAPS_KEPT = 32  # few enough that a new pace is soon learned
_OUTAGES_IGNORED = 2  # the usual gap is the longest but for this many, so an outage does not hide the next
_GAPS_PER_OUTAGE = 8  # while there are few gaps, one is ignored for each this many
_GAPS_NEEDED = 3  # before that, nothing is known of the pace

_PAUSES_KEPT = 16  # enough nights to include a weekend
_DAY = 86_400  # seconds
_SAME_TIME_OF_DAY = 5_400  # seconds; it allows for daylight saving and for sunsets that move
_DAYS_NEEDED = 2  # earlier pauses at that time of day, which make it a routine
_BURSTS_NEEDED = 3  # earlier pauses that took up most of the time, which shows a sensor that sends in bursts
_ROUTINE_MARGIN = 1.25  # times the longest routine pause


@dataclasses.dataclass(slots=True)
class Pace:
    """A sensor's recent gaps between readings, in seconds.

    Attributes
    ----------
    pauses
        The start, in epoch seconds, and the length of the latest gaps that were far longer than usual.
    """

    gaps: tuple[float, ...] = ()
    pauses: tuple[tuple[float, float], ...] = ()

    def limit(self, start: float) -> float:
        """The longest gap that is no silence, for one that begins at this time. Infinite while unknown."""
        return max(self._usual_limit(), _ROUTINE_MARGIN * self._routine_pause(start))

    def add(self, start: float, gap: float) -> None:
        """Learn a gap that began at this time."""
        if gap > SHORTEST_LIMIT and gap > self._usual_limit():
            self.pauses = (*self.pauses, (start, gap))[-_PAUSES_KEPT:]
        self.gaps = (*self.gaps, gap)[-_GAPS_KEPT:]

    def add_many(self, starts: np.ndarray, gaps: np.ndarray) -> dict[int, float]:
        """`add` for each gap in turn. Returns the index and the limit of each that was a silence."""
        known = len(self.gaps)
        every = np.concatenate([self.gaps, gaps])
        # Few gaps can be past their limit, which is at least the margin over the shortest of the last three.
        padded = np.concatenate([np.full(_GAPS_NEEDED, np.inf), every])
        shortest = np.min([padded[known + i :][: len(gaps)] for i in range(_GAPS_NEEDED)], axis=0)
        silences = {}
        for index in np.flatnonzero(gaps > np.maximum(SHORTEST_LIMIT, _MARGIN * shortest)).tolist():
            self.gaps = tuple(every[: known + index][-_GAPS_KEPT:].tolist())
            if gaps[index] > (limit := self.limit(starts[index])):
                silences[index] = limit
            self.add(float(starts[index]), float(gaps[index]))
        self.gaps = tuple(every[-_GAPS_KEPT:].tolist())
        return silences

    def _usual_limit(self) -> float:
        if len(self.gaps) < _GAPS_NEEDED:
            return math.inf
        ignored = min(_OUTAGES_IGNORED, len(self.gaps) // _GAPS_PER_OUTAGE)
        return max(SHORTEST_LIMIT, _MARGIN * sorted(self.gaps)[-1 - ignored])

    def _routine_pause(self, start: float) -> float:
        """The longest earlier pause that makes one from this time routine, such as a night, or else 0."""
        at_this_time = [length for began, length in self.pauses if _is_whole_days(start - began)]
        longest = max(at_this_time) if len(at_this_time) >= _DAYS_NEEDED else 0.0
        if len(self.pauses) >= _BURSTS_NEEDED:
            latest = self.pauses[-_BURSTS_NEEDED:]
            lengths = [length for _, length in latest]
            if sum(lengths) > (start - latest[0][0]) / 2:
                longest = max(longest, *lengths)
        return longest


def _is_whole_days(seconds: float) -> bool:
    return seconds > _DAY / 2 and abs(math.remainder(seconds, _DAY)) <= _SAME_TIME_OF_DAY
