"""Silence on a live feed, where it is timed by the arrival of messages."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from online_markov.detect.verdict import Verdict, Verdicts
from online_markov.fleet.fleet import Fleet
from online_markov.io.batch import Batch
from online_markov.stream.activity import UNSCORED
from online_markov.stream.service import commands
from online_markov.stream.silence import CHECKS_PER_LIMIT, SHORTEST_LIMIT
from online_markov.stream.tracking import EventSink, Tracker


class LiveTracker(Tracker):
    """A tracker that knows when each sensor last sent a new value. A null or a repeat does not count.

    Parameters
    ----------
    limit
        Seconds without a new value that make a sensor silent, or None to learn that for each.

    Attributes
    ----------
    clock, now
        The journal's clock, and epoch seconds, as of its first entry with that clock. The caller sets both.
    is_running
        Says whether the running flag of a sensor's name is up. The caller sets it, if there are flags.
    """

    def __init__(self, fleet: Fleet, sink: EventSink, limit: float | None, clock: int = 0) -> None:
        super().__init__(fleet, sink)
        self.clock = clock
        self.now = math.nan
        self.is_running: Callable[[str], bool] | None = None
        self._timed_mutes: set[str] = set()
        self._limit = limit
        self.activities.update({key: self[key] for key in fleet.notes.get(UNSCORED, ())})
        for key in fleet:
            activity = self[key]
            if activity.heard is None:  # it was learned from a file, and may never be heard from
                activity.heard = clock
                self.touch(key)
            if activity.muted_until is not None:
                self._timed_mutes.add(key)

    def observe(self, batch: Batch, names: np.ndarray, verdicts: Verdicts) -> None:
        """Take in a batch, the keys that its rows were written with, and its verdicts."""
        super().observe(batch, names, verdicts)
        present = batch.present
        for key in set(batch.keys[present].tolist()):
            activity = self.activities[key]
            # The clock counts whole seconds, so a backlog does not pass for a quick pace.
            if activity.heard is not None and (gap := self.clock - activity.heard) > 0:
                activity.pace.add(self.now - gap, gap)
            activity.heard = self.clock
        for key in set(batch.keys[~present].tolist()):
            if self.activities[key].heard is None:
                self.activities[key].heard = self.clock
        if self.is_running:
            self._follow_flags(set(batch.keys.tolist()))

    def note_flags(self, topics: set[str]) -> None:
        """Take in that the running flags of these topics have changed, perhaps with no reading."""
        starts = tuple(f"{topic}/" if topic else "" for topic in topics)
        self._follow_flags(key for key, its in self.activities.items() if f"{its.name}/".startswith(starts))

    def _follow_flags(self, keys: Iterable[str]) -> None:
        for key in keys:
            activity = self.activities[key]
            if self.is_running and activity.stopped == self.is_running(activity.name):
                activity.stopped = not activity.stopped
                if activity.heard is not None:  # a machine that starts again gets its whole limit to speak
                    activity.heard = self.clock
                self.touch(key)

    def execute(self, command: commands.Command, now: float) -> None:
        """Carry out an operator's command. Raises `InputError` if that cannot be done."""
        commands.apply(command, self, now)
        if command.action != "feedback":
            self._timed_mutes.difference_update(command.keys)
            if command.until is not None:
                self._timed_mutes.update(command.keys)
            for key in command.keys:  # a machine that starts again gets its whole limit to speak
                if self[key].heard is not None:
                    self[key].heard = self.clock

    def ended_mutes(self) -> tuple[str, ...]:
        """The sensors whose mutes have run out."""
        return tuple(sorted(key for key in self._timed_mutes if (self[key].muted_until or 0) <= self.now))

    def newly_silent(self, last_clock: int) -> dict[str, Verdict]:
        """Report the sensors that have passed their limits, with the clock moved on from `last_clock`."""
        shortest = self._limit or SHORTEST_LIMIT
        interval = shortest / CHECKS_PER_LIMIT
        if self.clock // interval == last_clock // interval:
            return {}
        found = {}
        for key, activity in self.activities.items():
            if activity.silent or activity.heard is None:
                continue
            quiet = self.clock - activity.heard
            if quiet > shortest and quiet > (self._limit or self.silence_limit(key, self.now - quiet)):
                if verdict := self.report_silence(key, self.now, self.now - quiet):
                    found[key] = verdict
                else:  # it is muted, and gets its whole limit again
                    activity.heard = self.clock
                    self.touch(key)
        return dict(sorted(found.items()))
