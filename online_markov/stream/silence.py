"""Which sensors have stopped sending."""

import dataclasses
import math
from collections.abc import Iterable

from online_markov.fleet.fleet import Fleet
from online_markov.fleet.keys import Key

_SHORTEST_LIMIT = 60.0  # seconds, where the limit is learned
_MARGIN = 5  # usual gaps
_GAPS_KEPT, _GAPS_NEEDED = 9, 3
_ONE_BURST = 1.0  # seconds; a backlog that arrives at once says nothing about a sensor's pace


@dataclasses.dataclass(slots=True)
class _Pace:
    heard: float
    burst_began: float
    gaps: tuple[float, ...] = ()
    silent: bool = False


class Silence:
    """Times each sensor's messages. Its clock is the time spent listening, which goes on across restarts.

    A sensor is silent after `limit` seconds. With no limit, it is silent after five times
    the second longest of its last nine gaps, and at least a minute.
    """

    def __init__(self, fleet: Fleet, limit: float | None) -> None:
        self._fleet, self._limit = fleet, limit
        self._start = self._now = self._checked = fleet.notes.get("seconds listened", 0.0)
        self._paces = {key: _Pace(*note) for key in fleet if (note := fleet.get_note(("pace", key)))}
        self._changed: set[Key] = set()

    def hear(self, keys: Iterable[Key], listened: float) -> None:
        """These sensors have just sent something, `listened` seconds of listening since we started."""
        self._now = now = self._start + listened
        for key in keys:
            pace = self._paces.get(key) or self._paces.setdefault(key, _Pace(now, now))
            if now - pace.burst_began >= _ONE_BURST:
                pace.gaps = (*pace.gaps, now - pace.burst_began)[-_GAPS_KEPT:]
                pace.burst_began = now
            pace.heard, pace.silent = now, False
            self._changed.add(key)

    def newly_silent(self) -> list[Key]:
        """Each sensor is named once per silence."""
        shortest = self._limit or _SHORTEST_LIMIT
        if self._now - self._checked < shortest / 10:  # looking at every sensor takes a while
            return []
        self._checked = self._now
        keys = [
            key
            for key, pace in self._paces.items()
            if not pace.silent
            and (quiet := self._now - pace.heard) > shortest
            and quiet > self._allowed(pace)
        ]
        for key in keys:
            self._paces[key].silent = True
        self._changed.update(keys)
        return keys

    def note(self) -> None:
        """Bring the fleet's notes up to date."""
        self._fleet.notes["seconds listened"] = self._now
        for key in self._changed:
            pace = self._paces[key]
            self._fleet.set_note(("pace", key), (pace.heard, pace.burst_began, pace.gaps, pace.silent))
        self._changed.clear()

    def _allowed(self, pace: _Pace) -> float:
        if self._limit:
            return self._limit
        return _MARGIN * sorted(pace.gaps)[-2] if len(pace.gaps) >= _GAPS_NEEDED else math.inf
