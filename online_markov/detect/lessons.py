"""What feedback teaches: which incidents are normal, and which are faults however often they return.

A lesson is one incident with a person's judgement of it. A later incident is compared with it by channel,
reason, direction and size. Each reason has one summary that measures size on a scale that is not learned.
"""

import math

import numpy as np

from online_markov._core.jit import Record, inner, layout
from online_markov.detect import catalogue, reasons

MOST_LESSONS = 1_000  # Each odd reading is compared with every lesson, so their number is bounded.
# No two events are equal, so a lesson holds within these margins.
_LARGER = 1.5  # An incident over this many times as large as a normal one alarms all the same.
_LONGER = 2.0  # So does one over this many times as long.
_LONGER_READINGS = 12  # This is added to that length, since a short incident's varies by more than itself.
_SMALLER = 0.75  # An incident like a fault alarms down to this share of its size.

_MEASURE_OF = {
    reasons.SPIKE: catalogue.OF_JUMP,
    reasons.LEVEL_SHIFT: catalogue.OF_JUMP,
    reasons.DRIFT: catalogue.OF_MOVE_16,
    reasons.STUCK: catalogue.OF_RUN,
    reasons.NOISIER: catalogue.OF_ROUGHNESS,
    reasons.QUIETER: catalogue.OF_CALM,
    reasons.OUT_OF_SEASON: catalogue.OF_JUMP,
    reasons.BROKEN_RELATION: catalogue.OF_RELATION_8,
}
# The summary that measures an incident's size, at the index `reason - 1`.
MEASURE = np.array([_MEASURE_OF[reason] for reason in range(1, reasons.FITTED_REASONS + 1)])

# What incidents are compared by.
LIKENESS = layout(
    channel="i8",
    reason="i8",
    sign="f8",  # of the departure
    magnitude="f8",  # the highest value of the reason's summary; for a label, its code
    jump="f8",  # the highest distance from the recent level
    length="i8",  # readings of its channel, from the first odd one to the last
)
LESSON = layout(likeness=LIKENESS, incident="i8", is_fault="?")


@inner
def is_normal(lessons: Record, now: Record) -> bool:
    """Whether an event, as far as it has gone, is like one that was called normal, and like no fault."""
    is_excused = False
    for lesson in lessons:
        past = lesson.likeness
        if past.channel == now.channel and _is_alike(past, now):
            if lesson.is_fault and now.jump >= _SMALLER * past.jump:
                return False
            is_excused |= not lesson.is_fault and now.length <= _LONGER * past.length + _LONGER_READINGS
    return is_excused


@inner
def recurs(lesson: Record, channel: Record, reading: Record) -> bool:
    """Whether a judged reading of the lesson's channel is its fault again."""
    past = lesson.likeness
    if not lesson.is_fault or past.reason == reasons.UNUSUAL_DWELL:
        return False
    if past.reason == reasons.UNUSUAL_TRANSITION or _is_untimely_label(past):
        return reading.transition == past.magnitude
    if not reading.present or past.reason > reasons.FITTED_REASONS:
        return False
    departure = reading.y - channel.memory.means[catalogue.LEVEL_64]
    is_large = reading.description.values[MEASURE[past.reason - 1]] >= _SMALLER * past.magnitude
    return is_large and (not _has_direction(past.reason) or departure * past.sign > 0)


@inner
def _is_untimely_label(likeness: Record) -> bool:
    """Whether an incident is that of a label off its schedule, whose code is negative."""
    return likeness.reason == reasons.OUT_OF_SEASON and likeness.magnitude < 0


@inner
def _has_direction(reason: int) -> bool:
    """Whether a fault of this kind is a departure upward or downward."""
    return reason in (
        reasons.SPIKE,
        reasons.LEVEL_SHIFT,
        reasons.DRIFT,
        reasons.OUT_OF_SEASON,
        reasons.BROKEN_RELATION,
    )


@inner
def _is_alike(past: Record, now: Record) -> bool:
    """Whether an event is of the same sort as a past one, and not much larger."""
    if max(now.reason, past.reason) > reasons.FITTED_REASONS or _is_untimely_label(now):
        return now.reason == past.reason and now.magnitude == past.magnitude
    if now.reason in (reasons.STUCK, reasons.QUIETER):
        return now.reason == past.reason and now.magnitude <= _LARGER * past.magnitude
    # A reason is often revised, so any two that involve a departure are compared by its direction and size.
    is_same_way = now.sign == past.sign or past.reason == reasons.NOISIER
    is_departure = past.reason not in (reasons.STUCK, reasons.QUIETER) or now.reason == reasons.SPIKE
    is_no_larger = now.jump <= _LARGER * past.jump and (
        now.reason != past.reason or now.magnitude <= _LARGER * past.magnitude
    )
    return is_same_way and is_departure and is_no_larger and not math.isnan(now.jump)
