"""Channels of labels, such as "RUN" and "IDLE": the discrete t_n, and how long each state lasts.

Labels arrive as codes from 0. A stay is a run of one label, and its dwell time is how long it lasts. A
reading is odd if its transition is rare, if a dwell time is much longer or shorter than those before it, or
if its label is off schedule. All three chances are per reading, as the false-alarm rate is.
"""

import math

import numpy as np

from online_markov._core.jit import Record, inner, layout
from online_markov.detect import schedule
from online_markov.detect.reasons import OUT_OF_SEASON, UNUSUAL_DWELL, UNUSUAL_TRANSITION
from online_markov.predictor import clock

MOST_LABELS = schedule.MOST_LABELS
_FIRST_STAYS = 5  # A state's dwell times are judged after this many stays.
# The Student t for a log dwell time has at most this many degrees, to keep a heavy tail.
_MOST_FREEDOM = 30.0
_LEAST_DEVIATION = 0.05  # This is added to the standard deviation of log dwell times, which is 0 for a timer.
_ROUNDING = 0.3  # A time known to within one interval has this standard deviation, 1/√12, in intervals.
# Stays that end by chance are often very short: their logarithm has a Gumbel law, with a long lower tail.
_IRREGULAR = 0.6  # A state whose log dwell times have a larger standard deviation is taken to end by chance.
_GUMBEL_DEVIATION = math.pi / math.sqrt(6)  # This is the standard deviation of the standard Gumbel law.
_MARGIN = 1.25  # An odd dwell time must pass the longest, or the shortest, so far by this factor.
_MOST_GROWTH = 1.5  # One stay may move those two by this factor, so that a fault is not learned at once.
_MEMORY = 1_000.0  # Old dwell times fade over about this many stays.
# A long stay that keeps to a schedule, as a machine's idle night does, is routine and no longer odd.
_LONG_STAYS = 32  # This many are remembered, which is six weeks of nights and weekends.
_EARLIER_STAYS = 2  # This many at the same time of the day or week make a schedule.
_SAME_TIME = 5_400.0  # These seconds of slack allow for daylight saving, and for a last cycle that runs late.
_DAY = 86_400.0
_WEEK = 7 * _DAY

LONG_STAY = layout(start="f8", duration="f8", code="i8", weight="i8")  # in earlier stays
DWELL = layout(count="f8", centre="f8", variance="f8", shortest="f8", longest="f8")  # of log dwell times
STATES = layout(
    dwells=(DWELL, MOST_LABELS),
    long_stays=(LONG_STAY, _LONG_STAYS),  # a ring
    schedule=schedule.SCHEDULE,
    clock=clock.CLOCK,  # in seconds, or in rows for a feed without times
    transitions=("f8", (MOST_LABELS, MOST_LABELS)),  # counts, from a row's label to a column's
    readings="f8",  # learned
    age="f8",  # the time for which it has learned, gaps apart
    long_stay_count="i8",
    label="i8",  # the latest, plus 1; 0 before the first
    duration="f8",  # of the stay so far
    whole="?",  # the start of this stay was seen, so `duration` is more than a lower bound
)


@inner
def judge(states: Record, code: int, t: float, local_time: float) -> tuple[float, int, float]:
    """The p-value of the next label, its reason, and its probability under t_n. `local_time` may be NaN."""
    p, reason, probability = _judge_sequence(states, code, t)
    if not math.isnan(local_time) and states.readings > 0:
        by_schedule = schedule.chance(states.schedule, code, schedule.hour_of(local_time), states.readings)
        if by_schedule < p and _arrivals(states, code) > 0:  # A new label is an unusual transition.
            return by_schedule, OUT_OF_SEASON, probability
    return p, reason, probability


@inner
def _arrivals(states: Record, code: int) -> float:
    """How often a label has been learned."""
    total = 0.0
    for other in range(MOST_LABELS):
        total += states.transitions[other, code]
    return total


@inner
def _judge_sequence(states: Record, code: int, t: float) -> tuple[float, int, float]:
    """`judge`, by the transition and the dwell time alone."""
    last = states.label - 1
    if last < 0 or states.readings == 0:
        return 1.0, UNUSUAL_TRANSITION, 1.0
    exits = 0.0
    successors = 0.0
    for other in range(MOST_LABELS):
        if other != last:
            exits += states.transitions[last, other]
            successors += states.transitions[last, other] > 0
    # Additive smoothing, with one pseudo-count spread over all labels.
    total = exits + states.transitions[last, last]
    probability = (states.transitions[last, code] + 1 / MOST_LABELS) / (total + 1)
    is_after_gap = _is_after_gap(states, t)
    if is_after_gap and _arrivals(states, code) > 0:  # Any known state may have been reached meanwhile.
        return 1.0, UNUSUAL_TRANSITION, probability
    by_dwell = 1.0 if is_after_gap else _dwell_chance(states, last, code != last, t)
    by_order = _transition_chance(states, last, code, exits / max(successors, 1.0)) if code != last else 1.0
    return min(by_dwell, by_order), UNUSUAL_DWELL if by_dwell < by_order else UNUSUAL_TRANSITION, probability


@inner
def advance(states: Record, code: int, t: float, local_time: float, learning: bool) -> None:
    """Move on to the next label."""
    if _is_after_gap(states, t):
        interrupt(states)
    last = states.label - 1
    states.duration += _elapsed(states, t)
    if not math.isnan(local_time):
        schedule.advance(states.schedule, code, last, schedule.hour_of(local_time), learning)
    if learning and last >= 0:
        states.age += _elapsed(states, t)
        states.readings += 1
        states.transitions[last, code] += 1
        if code != last and states.whole and states.duration > 0:
            _learn_stay(states, last, t)
    if code != last:
        states.whole = last >= 0
        states.duration = 0.0
    states.label = code + 1
    clock.tick(states.clock, t)


@inner
def transition_code(states: Record, code: int, reason: int) -> float:
    """A number for the odd transition or state, by which feedback knows it again."""
    if reason == OUT_OF_SEASON:
        return -1 - code
    return states.label if reason == UNUSUAL_DWELL else states.label * MOST_LABELS + code


@inner
def interrupt(states: Record) -> None:
    """Forget the present state, as after a planned stop."""
    states.label = 0
    states.whole = False


@inner
def _elapsed(states: Record, t: float) -> float:
    """The time since the last label. A reading with no time is taken to be on time."""
    if math.isnan(t - states.clock.time):
        return states.clock.interval if states.clock.interval > 0 else 1.0
    return max(t - states.clock.time, 0.0)


@inner
def _is_after_gap(states: Record, t: float) -> bool:
    """Whether an outage, or a clock that was set, leaves it unknown what happened since the last label."""
    stamps = states.clock
    last = states.label - 1
    if last < 0 or stamps.intervals < clock.FIRST_INTERVALS:
        return False
    elapsed = t - stamps.time
    if not elapsed > clock.GAP_INTERVALS * stamps.interval + clock.GAP_JITTERS * stamps.jitter:
        return elapsed < 0
    # A feed that is logged only when it changes seldom repeats a label. There a long wait is a long stay.
    total = 0.0
    for other in range(MOST_LABELS):
        total += states.transitions[last, other]
    return 2 * states.transitions[last, last] >= total > 0


@inner
def _transition_chance(states: Record, last: int, code: int, exits_per_successor: float) -> float:
    """The share of readings whose transition is at least this rare.

    An unseen one gets the share of those seen once (Good 1953), and a little more that falls as the usual
    ways out of this state are repeated.
    """
    own = states.transitions[last, code]
    as_rare = 0.0
    for row in range(MOST_LABELS):
        for column in range(MOST_LABELS):
            count = states.transitions[row, column]
            as_rare += count if count <= max(own, 1.0) and column != row else 0.0
    return min((schedule.discounted(as_rare) + 1 / (1 + exits_per_successor)) / states.readings, 1.0)


@inner
def _dwell_chance(states: Record, last: int, leaving: bool, t: float) -> float:
    """The chance per reading of a dwell time this extreme, by a Student t on its logarithm."""
    dwell = states.dwells[last]
    elapsed = _elapsed(states, t)
    if dwell.count < _FIRST_STAYS or not states.duration + elapsed > 0:
        return 1.0
    duration = states.duration + elapsed
    length = math.log(duration)
    is_long = _is_long(dwell, duration) and not _is_routine(states, last, t - duration, duration)
    is_short = leaving and states.whole and length < dwell.shortest - math.log(_MARGIN)
    if not (is_long or is_short):
        return 1.0
    deviation = math.sqrt(dwell.variance) + _LEAST_DEVIATION
    # A dwell time is known only to within one interval, unless readings come only when the state changes.
    if states.duration > 0:
        deviation += _ROUNDING * min(min(states.clock.interval, elapsed) / math.exp(dwell.centre), 1.0)
    z = (length - dwell.centre) / deviation
    freedom = min(dwell.count - 1, _MOST_FREEDOM)
    tail = (1 + z * z / freedom) ** (-0.5 * freedom) / max(abs(z), 1.0)  # close to the t's, far out
    if is_short and dwell.variance > _IRREGULAR**2:
        tail = max(tail, math.exp(_GUMBEL_DEVIATION * z - np.euler_gamma))
    stays = 0.0
    for other in range(MOST_LABELS):
        stays += states.dwells[other].count
    return min(tail * stays / states.readings, 1.0)


@inner
def _is_long(dwell: Record, duration: float) -> bool:
    return dwell.count >= _FIRST_STAYS and math.log(duration / _MARGIN) > dwell.longest


@inner
def _is_routine(states: Record, code: int, start: float, duration: float) -> bool:
    """Whether earlier stays as long began at this time of day, or for those over a day, of the week."""
    count = 0
    for k in range(_LONG_STAYS):
        earlier = states.long_stays[k]
        if earlier.code == code and _MARGIN * earlier.duration >= duration:
            period = _WEEK if earlier.duration > _DAY else _DAY
            apart = start - earlier.start
            if apart > period / 2 and (apart + _SAME_TIME) % period <= 2 * _SAME_TIME:
                count += earlier.weight
    return count >= _EARLIER_STAYS


@inner
def _learn_stay(states: Record, code: int, t: float) -> None:
    """Learn the stay that ends at `t`. A routine one is kept apart, so that it excuses none off schedule."""
    start = t - states.duration
    is_routine = False
    if _is_long(states.dwells[code], states.duration) and not math.isnan(start):
        is_routine = _is_routine(states, code, start, states.duration)
        newest = states.long_stays[states.long_stay_count % _LONG_STAYS]
        newest.start = start
        newest.duration = states.duration
        newest.code = code
        # A long stay in the first week is far more likely a schedule than a fault.
        is_first = states.age - states.duration < _WEEK
        newest.weight = _EARLIER_STAYS if is_first else 1
        states.long_stay_count += 1
    if not is_routine:
        _learn_dwell(states.dwells[code], math.log(states.duration))


@inner
def _learn_dwell(dwell: Record, length: float) -> None:
    """Update the running mean, variance and extremes of a state's log dwell times."""
    if dwell.count == 0:
        dwell.shortest = dwell.longest = length
    elif dwell.count >= _FIRST_STAYS:
        growth = math.log(_MOST_GROWTH)
        length = min(max(length, dwell.shortest - growth), dwell.longest + growth)
    dwell.count += 1
    rate = 1 / min(dwell.count, _MEMORY)
    offset = length - dwell.centre
    dwell.centre += rate * offset
    dwell.variance = (1 - rate) * (dwell.variance + rate * offset * offset)
    dwell.shortest = min(dwell.shortest + (dwell.centre - dwell.shortest) / _MEMORY, length)
    dwell.longest = max(dwell.longest + (dwell.centre - dwell.longest) / _MEMORY, length)
