"""What feedback teaches: which incidents are normal, and which are faults however often they return.

An incident is compared with a lesson by its channel, its reason, its direction, and its size. Each reason
has one summary that measures size in a way that learning does not change.
"""

import math

import numpy as np

from online_markov._core.jit import Record, inner, layout
from online_markov.detect import catalogue as c
from online_markov.detect import reasons

MOST_LESSONS = 1_000
_LARGER = 1.5  # than a normal incident, or
_LONGER = 2.0  # times as long, plus
_LONGER_READINGS = 12  # these, before an incident like it pages all the same
_SMALLER = 0.75  # than a fault, down to which an incident like it pages

# The summary that measures each reason, from SPIKE to BROKEN_RELATION.
MEASURE = np.array(
    [c.OF_JUMP, c.OF_JUMP, c.OF_MOVE_16, c.OF_RUN, c.OF_ROUGHNESS, c.OF_CALM, c.OF_JUMP, c.OF_RELATION_8]
)

LIKENESS = layout(
    channel="i8",
    reason="i8",
    sign="f8",  # of the departure
    magnitude="f8",  # the highest value of the reason's summary; for a label, its code
    jump="f8",  # the highest distance from the recent level
    length="i8",  # readings from the first odd one to the last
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
    if past.reason == reasons.UNUSUAL_TRANSITION:
        return reading.transition == past.magnitude
    if not reading.present or past.reason > reasons.FITTED_REASONS:
        return False
    departure = reading.y - channel.memory.means[c.LEVEL_64]
    is_large = reading.description.values[MEASURE[past.reason - 1]] >= _SMALLER * past.magnitude
    return is_large and (not has_direction(past.reason) or departure * past.sign > 0)


@inner
def has_direction(reason: int) -> bool:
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
    if now.reason > reasons.FITTED_REASONS or past.reason > reasons.FITTED_REASONS:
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
