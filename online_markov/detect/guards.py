"""One channel's settings, and the alarms that follow from rules: limits, silence, and a long slow drift."""

import math

from online_markov._core.jit import Record, inner, layout
from online_markov.detect import catalogue, kinds, reasons

# A limit alarms again only after this many readings within it, so noise does not flap.
_CLEARING_READINGS = 40
# A channel is silent after _SILENT_FACTOR times its longest usual absence, plus _SILENT_ROWS rows.
_SILENT_FACTOR = 3.0
_SILENT_ROWS = 8.0
# This share of that absence is kept at each reading, so an old outage is forgotten.
_ABSENCE_DECAY = 1 - 1e-4
_ABSENCE_GROWTH = 1.5  # One outage may lengthen it only by this factor, so that the next still alarms.
_PACE_MEMORY = 32  # A channel's pace is the mean over about this many readings.
# A silenced drift must also go this many spreads, so that a daily swing cannot complete it.
_LEAST_DRIFT = 6.0
_RETURNED = 0.25  # A silenced drift is over once it is back within this share of its farthest distance.

GUARD = layout(
    direction="f8",  # 1, -1, or 0 for both
    min_deviation="f8",
    low="f8",  # the limits; infinite for none
    high="f8",
    clearing="i8",  # readings within the limits that are still due; 0 if none was passed lately
    absent="i8",  # rows since its latest reading in which other channels had one
    usual_absence="f8",  # the longest of those, fading
    mean_absence="f8",
    anchor="f8",  # the level before a drift that `min_deviation` has silenced so far
    anchor_spread="f8",  # 0 if there is no such drift
    farthest="f8",  # from the anchor, so far
    stood_out="?",  # it has been odd by itself in this quarantine, and so is part of an event already
)


@inner
def rule(channel: Record, reading: Record, is_ready: bool) -> int:
    """The reason for which a rule opens an incident at this row, or NO_REASON."""
    guard = channel.guard
    if math.isnan(reading.conversion.raw):
        is_due = is_ready and guard.absent == int(_SILENT_FACTOR * guard.usual_absence + _SILENT_ROWS)
        return reasons.SILENT if is_due else reasons.NO_REASON
    if is_beyond(guard, reading) and guard.clearing == 0:
        return reasons.BEYOND_LIMIT
    is_first_reset = reading.conversion.reset and channel.meter.resets == 0
    if is_first_reset and is_ready and channel.meter.declared == kinds.AUTO:
        return reasons.RESET  # it may be no counter after all, but a level that has collapsed
    return reasons.DRIFT if reading.present and _has_drifted_enough(channel) else reasons.NO_REASON


@inner
def is_beyond(guard: Record, reading: Record) -> bool:
    """Whether a reading, as it came, is outside the limits."""
    return reading.conversion.raw < guard.low or reading.conversion.raw > guard.high


@inner
def is_wanted(guard: Record, deviation: float) -> bool:
    """Whether a departure passes `direction` and `min_deviation`."""
    return guard.direction * deviation >= 0 and abs(deviation) >= guard.min_deviation


@inner
def is_waiting(channel: Record, reading: Record) -> bool:
    """Whether a row lacks a channel only because that has a pace of its own, and is not yet due."""
    return math.isnan(reading.conversion.raw) and channel.guard.absent <= channel.guard.usual_absence


@inner
def rows_per_reading(channel: Record) -> float:
    """The mean number of rows from one reading of a channel to its next. It is 1 if every row has one."""
    return 1 + channel.guard.mean_absence


@inner
def rows_per_round(channels: Record) -> int:
    """The rows in which the quickest channel reports once. It is over 1 when channels report in turn."""
    fewest = math.inf
    for channel in channels:
        if channel.learned > 0:
            fewest = min(fewest, rows_per_reading(channel))
    return round(fewest) if fewest < math.inf else 1


@inner
def advance(channel: Record, reading: Record, is_ready: bool) -> None:
    """Move on past a row in which at least one channel had a reading."""
    guard = channel.guard
    if math.isnan(reading.conversion.raw):
        guard.absent += 1
        return
    longest = _ABSENCE_GROWTH * guard.usual_absence + _SILENT_ROWS if is_ready else math.inf
    counted = min(guard.absent, longest) if channel.learned > 0 else 0.0
    guard.usual_absence = max(guard.usual_absence * _ABSENCE_DECAY, counted)
    guard.mean_absence += (counted - guard.mean_absence) / min(max(channel.learned, 1), _PACE_MEMORY)
    guard.absent = 0
    guard.clearing = _CLEARING_READINGS if is_beyond(guard, reading) else max(guard.clearing - 1, 0)
    if guard.anchor_spread > 0:
        distance = abs(channel.memory.means[catalogue.LEVEL_256] - guard.anchor)
        guard.farthest = max(guard.farthest, distance)
        if distance < _RETURNED * guard.farthest or _has_drifted_enough(channel):
            guard.anchor_spread = 0.0


@inner
def note_silenced(channel: Record, origin: float) -> None:
    """Remember where a departure that is still too small began. The model adapts to it, but it may grow."""
    guard = channel.guard
    if guard.anchor_spread == 0 and guard.min_deviation > 0:
        guard.anchor = origin
        guard.anchor_spread = channel.engine.scales.spread
        guard.farthest = 0.0


@inner
def _has_drifted_enough(channel: Record) -> bool:
    """Whether a drift that was silenced has now reached `min_deviation`."""
    guard = channel.guard
    deviation = channel.memory.means[catalogue.LEVEL_16] - guard.anchor
    return 0 < _LEAST_DRIFT * guard.anchor_spread < abs(deviation) and is_wanted(guard, deviation)
