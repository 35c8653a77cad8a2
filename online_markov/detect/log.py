"""A detector's log of incidents, as users read it and add to it."""

import math
import numbers
import reprlib
from typing import Any

import numpy as np

from online_markov.detect import incidents, lessons, reasons
from online_markov.detect.core import Core
from online_markov.detect.verdict import Incident

_JUDGEMENTS = ("normal", "fault")


def count(core: Core) -> int:
    """How many incidents there have been."""
    return int(core.detector["log"]["count"][0])


def is_ongoing(core: Core) -> bool:
    """Whether the latest incident is still open."""
    event = core.detector["log"]["event"]
    return bool(event["active"][0] and event["reported"][0])


def latest(core: Core) -> list[Incident]:
    """The incidents that are still remembered, oldest first."""
    ring = core.detector["log"]["ring"][0]
    total = count(core)
    found = []
    for number in _remembered(core):
        (channel, reason, *_), *fields = ring.item((number - 1) % incidents.KEPT)
        is_open = number == total and is_ongoing(core)
        found.append(
            Incident._make((number, *fields, reasons.REASONS[reason], core.ordered[channel], is_open))
        )
    return found


def give_feedback(core: Core, number: Any, judgement: Any) -> None:
    """Turn a person's judgement of a remembered incident into a lesson."""
    if not isinstance(judgement, str) or judgement not in _JUDGEMENTS:
        raise ValueError(f"feedback must be 'normal' or 'fault', not {reprlib.repr(judgement)}")
    kept = _remembered(core)
    if isinstance(number, bool) or not isinstance(number, numbers.Integral) or int(number) not in kept:
        known = f"those remembered are {kept[0]} to {kept[-1]}" if kept else "there has been none"
        raise ValueError(f"there is no incident {reprlib.repr(number)}: {known}")
    lesson = np.zeros(1, lessons.LESSON)
    lesson["likeness"] = core.detector["log"]["ring"]["likeness"][0, (int(number) - 1) % incidents.KEPT]
    if judgement == "normal" and lesson["likeness"]["reason"] == reasons.BEYOND_LIMIT:
        raise ValueError(f"incident {number} passed a limit, which always alarms: change `limits` instead")
    if math.isnan(lesson["likeness"]["magnitude"][0]):
        raise ValueError(
            f"incident {number} was saved by version 0.1.0, which kept too little to know it again"
        )
    lesson["incident"] = number
    lesson["is_fault"] = judgement == "fault"
    core.teach(lesson)


def open_silence(core: Core, t: float) -> bool:
    """Open an incident for a feed that has stopped, unless one is open or it is muted. True if it opened."""
    detector = core.detector[0]
    event = detector.log.event
    likeness = event.likeness
    is_known = (
        is_ongoing(core) and likeness.reason == reasons.SILENT and likeness.magnitude == incidents.WHOLE_FEED
    )
    if is_known or (detector.muted_until > -math.inf and not t >= detector.muted_until):
        return False
    core.detector["log"]["event"] = np.zeros(1, event.dtype)
    event.active = event.ruled = True
    event.start = detector.position
    likeness.reason = reasons.SILENT
    likeness.magnitude = incidents.WHOLE_FEED
    if lessons.is_normal(core.lessons, likeness):
        event.active = False
        return False
    row = np.zeros(1, incidents.ROW)[0]
    row.position = detector.position
    row.time = t
    incidents.open_incident(detector.log, row)
    return True


def _remembered(core: Core) -> range:
    """The numbers of the incidents that the log still has."""
    total = count(core)
    return range(max(total - incidents.KEPT, 0) + 1, total + 1)
