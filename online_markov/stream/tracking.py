"""Following each sensor through its verdicts: when it was last seen, and how its incidents change."""

import functools
import math
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np

from online_markov.detect.verdict import Verdict, Verdicts
from online_markov.fleet.fleet import Fleet
from online_markov.fleet.keys import group
from online_markov.io.batch import Batch
from online_markov.stream.activity import NOTE, UNSCORED, Activity, OpenIncident
from online_markov.stream.events import Event
from online_markov.stream.silence import SHORTEST_LIMIT

_MOST_UNSCORED = 1_000  # topics that are remembered although nothing on them could be scored
_BLANKS_FOR_SILENCE = 30  # missing readings that make a sensor silent, if it has too few others for a pace


class EventSink(Protocol):
    """Where events go."""

    def write_events(self, events: list[Event]) -> None:
        """Pass on some events, in order."""


class Tracker:
    """Keeps each sensor's `Activity`, and turns verdicts into events.

    The events depend on the readings alone, and not on how they are cut into batches.

    Parameters
    ----------
    sink
        Where the events go, if anywhere.

    Attributes
    ----------
    changed
        The keys whose records have changed. Whoever shows them clears it.
    open
        The keys that have an open incident.
    opened
        The incidents opened in this run.
    """

    def __init__(self, fleet: Fleet, sink: EventSink | None = None) -> None:
        self.fleet = fleet
        self.activities: dict[str, Activity] = {}  # those met in this run
        self.changed: set[str] = set()
        self.open: set[str] = set()
        self.opened = 0
        self._sink = sink
        self._unsaved: set[str] = set()

    def __getitem__(self, key: str) -> Activity:
        """A sensor's record. After changing it, call `touch`."""
        activity = self.activities.get(key)
        if activity is None:
            if note := self.fleet.get_note((NOTE, key)):
                activity = Activity.from_note(note)
            elif note := self.fleet.get_note(("pace", key)):
                activity = Activity.from_pace_note(key, note)
            else:
                activity = Activity(str(key))
            self.activities[key] = activity
            if activity.incident:
                self.open.add(key)
        return activity

    @property
    def has_unsaved(self) -> bool:
        """Whether any record has changed since the last `save`."""
        return bool(self._unsaved)

    def touch(self, *keys: str) -> None:
        """Say that these sensors' records have changed."""
        self.changed.update(keys)
        self._unsaved.update(keys)

    def parts(self, batch: Batch) -> Iterator[Batch]:
        """The batch in parts, each of which is to be scored and observed before the next is asked for."""
        yield batch

    def observe(self, batch: Batch, names: np.ndarray, verdicts: Verdicts) -> None:
        """Take in a batch, the keys that its rows were written with, and its verdicts."""
        keys = batch.keys.tolist()
        if not self.activities.keys() >= (distinct := set(keys)):
            self._meet(keys, batch.times)
        self.touch(*distinct)
        present = batch.present
        for key, count in Counter(batch.keys[~present].tolist()).items():
            self.activities[key].blanks += count
        rows = np.flatnonzero(present)
        last_rows = dict(zip(batch.keys[rows].tolist(), rows.tolist(), strict=True))
        last = list(last_rows.values())
        values = [math.nan] * len(last) if batch.channels else np.asarray(batch[last].readings).tolist()
        columns = names[last].tolist(), batch.times[last].tolist(), values, verdicts.ready[last].tolist()
        for key, name, time, value, ready in zip(last_rows, *columns, strict=True):
            activity = self.activities[key]
            activity.name = name
            activity.last_seen = time
            activity.last_value = value
            activity.ready = ready
            activity.silent = False
        running = [True] * len(keys) if batch.running is None else batch.running.tolist()
        for key, is_running in dict(zip(keys, running, strict=True)).items():
            self.activities[key].stopped = not is_running
        if involved := set(batch.keys[verdicts.alarm].tolist()) | (self.open & distinct):
            self._follow_incidents(involved, batch, verdicts, present)

    def finish(self) -> None:
        """The input has ended."""

    def warming_up(self) -> list[Activity]:
        """The sensors whose last reading came before the end of the warm-up."""
        return [activity for activity in self.activities.values() if activity.ready is False]

    def count_skipped(self, key: str, count: int) -> None:
        """Count messages that could not be used."""
        unscored = self.fleet.notes.get(UNSCORED, ())
        if key not in self.activities and key not in self.fleet and key not in unscored:
            if len(unscored) >= _MOST_UNSCORED:
                return
            self.fleet.notes[UNSCORED] = (*unscored, key)
        self[key].skipped += count
        self.touch(key)

    def silence_limit(self, key: str, start: float) -> float:
        """The learned limit for a sensor's gap that began at this time."""
        limit = self[key].pace.limit(start)
        if limit == math.inf and self[key].blanks >= _BLANKS_FOR_SILENCE:
            return SHORTEST_LIMIT
        return limit

    def report_silence(self, key: str, time: float, last_seen: float) -> Verdict | None:
        """Tell a sensor's detector that it is silent. Returns the verdict if that raises an alarm."""
        if key not in self.fleet or self[key].stopped:
            return None
        verdict = self.fleet[key].report_silence(time)._replace(channel=None)
        self[key].silent = not verdict.muted
        self.touch(key)
        if not verdict.alarm:
            return None
        *closed, opened = self._follow(key, time, lambda _: math.nan, verdict)
        self._announce([*closed, opened._replace(last_seen=last_seen, score=math.nan)])
        return verdict

    def close_muted(self, key: str, time: float) -> None:
        """Close a sensor's incident, if it has one, because it has been muted."""
        if self[key].incident:
            self._announce([self._close(key, time)._replace(ended_by="mute")])
            self.touch(key)

    def save(self) -> None:
        """Write the records to the fleet's notes, for its next checkpoint."""
        for key in self._unsaved:
            self.fleet.set_note((NOTE, key), self.activities[key].to_note())
        self._unsaved.clear()

    def _meet(self, keys: list[str], times: np.ndarray) -> None:
        first_times = dict(zip(reversed(keys), reversed(times.tolist()), strict=True))
        for key in dict.fromkeys(keys):
            if math.isnan(self[key].first_seen):
                self[key].first_seen = first_times[key]

    def _follow_incidents(
        self, keys: set[str], batch: Batch, verdicts: Verdicts, present: np.ndarray
    ) -> None:
        """Announce how these sensors' incidents change. Only rows unlike the one before can change one."""
        numbers = verdicts.records["incident"]
        reasons = verdicts.records["reason"]
        found = []
        for key, rows in group(batch.keys, len(batch)):
            if key in keys:
                rows = rows[present[rows] | verdicts.alarm[rows]]
                differs = np.ones(len(rows), bool)
                differs[1:] = (np.diff(numbers[rows]) != 0) | (np.diff(reasons[rows]) != 0)
                for row in rows[differs].tolist():
                    value_in = functools.partial(_value, batch, row)
                    events = self._follow(key, float(batch.times[row]), value_in, verdicts[row])
                    found += [(row, event) for event in events]
        found.sort(key=lambda pair: pair[0])
        self._announce([event for _, event in found])

    def _follow(
        self, key: str, time: float, value_in: Callable[[Any], float | str], verdict: Verdict
    ) -> list[Event]:
        """The events that one verdict brings. `value_in` gives the row's value in a channel."""
        activity = self[key]
        events = []
        if activity.incident and activity.incident.number != verdict.incident:
            ended_by = "mute" if verdict.muted else verdict.reason
            closed = self._close(key, time)
            events.append(
                closed._replace(value=value_in(closed.channel), score=verdict.score, ended_by=ended_by)
            )
        incident = activity.incident
        reason = verdict.reason
        if incident is None and verdict.alarm:
            kind = "opened"
            incident = OpenIncident(
                verdict.incident, time, (reason,), reason, verdict.channel, verdict.expected
            )
            self.open.add(key)
            self.opened += 1
        elif incident and reason not in incident.reasons:
            kind = "updated"
            incident = incident._replace(reasons=(*incident.reasons, reason), reason=reason)
            if verdict.channel != incident.channel:
                incident = incident._replace(channel=verdict.channel, expected=verdict.expected)
        else:  # a reason that comes back is not announced again, so that none can flap
            activity.incident = incident and incident._replace(reason=reason)
            return events
        activity.incident = incident
        event = _event(kind, activity.name, incident, time)
        value = value_in(incident.channel)
        return [*events, event._replace(value=value, low=verdict.low, high=verdict.high, score=verdict.score)]

    def _close(self, key: str, time: float) -> Event:
        activity = self[key]
        assert activity.incident
        event = _event("closed", activity.name, activity.incident, time)
        activity.incident = None
        self.open.discard(key)
        return event._replace(revision=event.revision + 1)

    def _announce(self, events: list[Event]) -> None:
        if events and self._sink is not None:
            self._sink.write_events(events)


def _value(batch: Batch, row: int, channel: Any) -> float | str:
    """A row's number or label. For a machine it is that of one channel, or NaN if the row lacks it."""
    if batch.channels and channel not in batch.channels:
        return math.nan
    cell = (row, batch.channels.index(channel)) if batch.channels else row
    label = None if batch.labels is None else batch.labels[cell]
    return label or float(batch.values[cell])


def _event(kind: str, name: str, incident: OpenIncident, time: float) -> Event:
    return Event(
        kind,
        name,
        incident.number,
        len(incident.reasons) - 1,
        incident.reason,
        incident.channel,
        time,
        incident.started,
        expected=incident.expected,
    )
