"""Short excursions that come at the same time each day or week, such as a backup or a flush.

A quarantine keeps them out of what is learned, and the calendar's slots are too wide to show them. So the
latest few are remembered. One that repeats an earlier one on time is routine, and raises no alarm. The same
excursion at any other time still does.
"""

import math

from online_markov._core.jit import Record, inner, layout
from online_markov.predictor import clock

KEPT = 13  # excursions: two days of a job that runs every four hours, and the present one
_PERIODS = (86_400.0, 7 * 86_400.0)  # seconds
_LONGEST = 48  # readings; the calendar learns a longer excursion
_LATE = 120.0  # seconds by which a job may be early or late, or half the time between readings if more
_LARGER = 1.5  # times an earlier excursion, beyond which one is no repeat of it
_REPEATS = 2  # earlier periods that must have had it, so that a fault on two days running is not excused
_LOOK_BACK = 4  # periods among which they are sought, since a weekend, a gap or a fault may hide one

EXCURSION = layout(start="f8", end="f8", low="f8", high="f8")  # its times, and its offsets from the forecast
ROUTINE = layout(
    ring=(EXCURSION, KEPT),
    count="i8",
    origin="f8",  # the forecast as the present quarantine began
    is_noted="?",  # that quarantine has a place in the ring
)


@inner
def is_routine(channel: Record, reading: Record) -> bool:
    """Whether earlier days or weeks had an excursion at this time that reached about as far."""
    memory, time = channel.routine, reading.frame.time
    slack = max(_LATE, 0.5 * clock.spacing(channel.engine.context.clock))
    offset = reading.y - (memory.origin if channel.quarantine.age else reading.frame.predicted)
    for period in _PERIODS:
        found = 0
        for back in range(1, _LOOK_BACK + 1):
            found += _had_one(memory, time - back * period, slack, offset)
        if found >= _REPEATS:
            return True
    return False


@inner
def follow(channel: Record, reading: Record, is_strong: bool, learning: bool) -> None:
    """Note a reading in quarantine. One with strong evidence makes its excursion longer."""
    memory, time, age = channel.routine, reading.frame.time, channel.quarantine.age
    if age == 1:
        # A frozen detector takes up no new routine, but has to follow a known one from day to day.
        memory.is_noted = (learning or reading.routine) and not math.isnan(time)
        memory.count += memory.is_noted
        memory.origin = reading.frame.predicted
    if not memory.is_noted or math.isnan(time):
        return
    excursion = memory.ring[(memory.count - 1) % KEPT]
    if age == 1:
        excursion.start = excursion.end = time
        excursion.low = excursion.high = 0.0
    if is_strong and age > _LONGEST:
        excursion.low = excursion.high = 0.0
    elif is_strong:
        excursion.end = time
        excursion.low = min(excursion.low, reading.y - memory.origin)
        excursion.high = max(excursion.high, reading.y - memory.origin)


@inner
def _had_one(memory: Record, time: float, slack: float, offset: float) -> bool:
    for i in range(min(memory.count, KEPT)):
        excursion = memory.ring[i]
        spare = (_LARGER - 1) * (excursion.high - excursion.low)
        is_on_time = excursion.start - slack <= time <= excursion.end + slack
        if is_on_time and excursion.low - spare < offset < excursion.high + spare:
            return True
    return False
