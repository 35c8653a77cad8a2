"""From judged rows to incidents: one alarm for each event that the user wants to hear of."""

import math

from online_markov._core.jit import Record, inner, layout
from online_markov.detect import channel, events, guards, lessons, reasons

KEPT = 32  # This many of the latest incidents are remembered.
_CALM = 24  # This many ordinary readings in a row end an event.
_CALM_SHARE = 0.05  # At a high rate, this share of the readings between two false alarms ends it sooner.
_NOTABLE_TIMES = 6.0  # A p-value within this many times the false-alarm rate keeps an event open.
_NOTABLE = 1e-3  # A p-value above this never does, unless it is odd, since chance gives too many.
_FRESH = 24  # Channels that go wrong within this many readings of each other are one incident.
_FEW = 2  # An incident in more channels than this is the machine's, and takes in any that follow.
WHOLE_FEED = 1.0  # This is the magnitude of a silence in which no channel reports.
_DOUBT_SHARE = 0.1  # An echo alarms only at this share of the false-alarm rate.
_RECOVERED = 48  # After this many readings without evidence in an event's channel, another's fault is new.
_BAND_SPREADS = 3  # The band before a long drift reaches this many spreads each way, as for normal noise.
_STILL_ODD = 2.0  # A channel with this much evidence would alarm at the default rate, if it stood alone.

INCIDENT = layout(
    likeness=lessons.LIKENESS,
    start="i8",
    peak="i8",
    end="i8",
    start_time="f8",
    peak_time="f8",
    end_time="f8",
    score="f8",
)
LOG = layout(event=events.EVENT, ring=(INCIDENT, KEPT), count="i8", own_calm="i8")
# What one row gives to `watch`.
ROW = layout(
    position="i8",
    time="f8",
    rate="f8",
    p_value="f8",
    score="f8",
    oddest="i8",
    bar="f8",  # in an odd row, the evidence at which one channel would have made it odd by itself
)


@inner
def watch(log: Record, channels: Record, readings: Record, taught: Record, row: Record) -> bool:
    """Open, follow or close the event at a row. True if the row raises an alarm."""
    event = log.event
    is_odd = row.p_value <= row.rate
    is_notable = row.p_value <= max(row.rate, min(_NOTABLE_TIMES * row.rate, _NOTABLE))
    is_forced = _begin_by_rule(event, channels, readings, row)
    is_known_fault = _recurring(event, channels, readings, taught, row)
    if is_odd and not is_forced and not is_known_fault:
        is_another = _is_another(log, channels, readings, row.oddest)
        index = row.oddest if is_another else _unrelated_fault(event, channels, readings, row)
        if index >= 0:
            events.begin(event, channels[index], readings[index], index, row.position, reasons.NO_REASON)
    if not event.active:
        return False

    index = event.likeness.channel
    own = channels[index]
    reading = readings[index]
    is_held = is_known_fault or _is_held_open(event, channels, readings)
    if reading.present:
        events.follow(event, own, reading, is_notable and (row.oddest == index or reading.evidence > 0))
    if is_odd or is_held:
        event.likeness.length = round(_readings_since(event, own, row))
    is_own = row.oddest == index or reading.evidence > 0 or is_held
    # A channel with a slow pace of its own has not calmed down just because it is not yet due.
    is_due = not guards.is_waiting(own, reading)
    log.own_calm = 0 if (is_own and is_notable) or event.start == row.position else log.own_calm + is_due
    alarm = not event.reported and (is_forced or is_known_fault or (is_odd and is_own))
    if alarm and not (is_known_fault or event.likeness.reason == reasons.BEYOND_LIMIT):
        is_faint = event.echo and row.p_value > _DOUBT_SHARE * row.rate
        is_wanted = is_forced or (events.matters(event, own, reading) and not is_faint)
        alarm = is_wanted and not lessons.is_normal(taught, event.likeness)
    if alarm:
        open_incident(log, row)
    if event.reported:
        _update_incident(log, row, is_odd or is_held or alarm)
    event.calm = 0 if is_notable or is_held or alarm else event.calm + is_due
    event.active = event.calm < min(_CALM, _CALM_SHARE / (row.rate * guards.rows_per_reading(own)))
    return alarm


@inner
def open_incident(log: Record, row: Record) -> None:
    """Make the event an incident."""
    log.event.reported = True
    log.count += 1
    incident = log.ring[(log.count - 1) % KEPT]
    incident.likeness = log.event.likeness
    incident.start = incident.peak = incident.end = row.position
    incident.start_time = incident.peak_time = incident.end_time = row.time
    incident.score = row.score


@inner
def note_odd_channel(own: Record, reading: Record, row: Record) -> None:
    """Remember, for as long as its quarantine lasts, that a channel has made a row odd by itself."""
    is_odd = row.p_value <= row.rate and reading.evidence >= row.bar
    own.guard.stood_out = own.quarantine.age > 0 and (own.guard.stood_out or is_odd)


@inner
def _update_incident(log: Record, row: Record, is_odd: bool) -> None:
    incident = log.ring[(log.count - 1) % KEPT]
    incident.likeness = log.event.likeness
    if is_odd:
        incident.end = row.position
        incident.end_time = row.time
        if row.score > incident.score:
            incident.peak = row.position
            incident.peak_time = row.time
            incident.score = row.score


@inner
def _begin_by_rule(event: Record, channels: Record, readings: Record, row: Record) -> bool:
    """Begin the event that a rule calls for, if any. A limit comes before the other rules."""
    index = -1
    reason = reasons.NO_REASON
    for i in range(len(channels)):
        ruled = guards.rule(channels[i], readings[i], channel.is_ready(channels[i]))
        if ruled != reasons.NO_REASON and (index < 0 or ruled == reasons.BEYOND_LIMIT != reason):
            index = i
            reason = ruled
    is_reported = event.active and event.reported
    if is_reported and event.likeness.reason == reasons.SILENT and index < 0:
        is_whole = event.likeness.magnitude == WHOLE_FEED
        event.active = not is_whole and math.isnan(readings[event.likeness.channel].conversion.raw)
    if index < 0 or (is_reported and reason == reasons.DRIFT and index == event.likeness.channel):
        return False
    events.begin(event, channels[index], readings[index], index, row.position, reason)
    if reason == reasons.DRIFT:
        guard = channels[index].guard
        event.before.expected = guard.anchor
        event.before.low = guard.anchor - _BAND_SPREADS * guard.anchor_spread
        event.before.high = guard.anchor + _BAND_SPREADS * guard.anchor_spread
    return True


@inner
def _recurring(event: Record, channels: Record, readings: Record, taught: Record, row: Record) -> bool:
    """Whether a fault that feedback has named is under way. If no incident is, it begins an event."""
    for lesson in taught:
        i = lesson.likeness.channel
        if i < len(channels) and lessons.recurs(lesson, channels[i], readings[i]):
            if not (event.active and event.reported):
                events.begin(event, channels[i], readings[i], i, row.position, lesson.likeness.reason)
            return True
    return False


@inner
def _is_another(log: Record, channels: Record, readings: Record, oddest: int) -> bool:
    """Whether an odd row begins an event, rather than belonging to the one under way."""
    event = log.event
    if not event.active or events.is_new(event, channels[oddest], readings[oddest], oddest):
        return True
    if oddest == event.likeness.channel:
        return event.likeness.reason == reasons.RESET
    if event.likeness.reason == reasons.SILENT:
        return True
    return log.own_calm >= (_RECOVERED if event.reported else 1) and event.calm > 0


@inner
def _unrelated_fault(event: Record, channels: Record, readings: Record, row: Record) -> int:
    """A channel that goes wrong by itself during an incident that has stayed within a few others, or -1."""
    found = -1
    involved = 0
    for i in range(len(channels)):
        age = channels[i].quarantine.age
        involved += age > _FRESH
        is_own_fault = readings[i].present and readings[i].reason != reasons.BROKEN_RELATION
        is_later = (
            age <= _FRESH < _readings_since(event, channels[i], row) and not channels[i].guard.stood_out
        )
        if is_later and i != event.likeness.channel and is_own_fault and readings[i].evidence >= row.bar:
            found = i
    return found if involved <= _FEW else -1


@inner
def _readings_since(event: Record, own: Record, row: Record) -> float:
    """About how many readings a channel has had since an event began."""
    return (row.position - event.start) / guards.rows_per_reading(own)


@inner
def _is_held_open(event: Record, channels: Record, readings: Record) -> bool:
    """Whether an incident's channel is still silent or odd by itself, or some channel is beyond a limit.

    One odd channel among many need not make its row notable.
    """
    if not event.reported:
        return False
    is_held = event.likeness.reason == reasons.SILENT
    is_held |= event.active and readings[event.likeness.channel].evidence >= _STILL_ODD
    for i in range(len(channels)):
        is_held |= guards.is_beyond(channels[i].guard, readings[i])
    return is_held
