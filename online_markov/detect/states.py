"""Channels of labels, such as "RUN" and "IDLE": the discrete t_n, and how long each state lasts.

Labels arrive as codes from 0. A reading is odd if its transition is rare, or if a stay is much longer or
shorter than those before it. Both chances are given per reading, as the false-alarm rate is.
"""

import math

from online_markov._core.jit import Record, inner, layout
from online_markov.detect.reasons import UNUSUAL_DWELL, UNUSUAL_TRANSITION

MOST_LABELS = 64
_HABIT = 4.0  # c rare transitions count as c² / (c + _HABIT), so that one fault does not excuse the next
_FIRST_STAYS = 5  # of a state, before its dwell times are judged
_MOST_FREEDOM = 30.0  # degrees, of the Student t for the log of a dwell time
_LEAST_SCATTER = 0.05  # of that log
_MARGIN = 1.25  # by which a stay must pass the longest, or the shortest, so far
_MOST_GROWTH = 1.5  # of those records at one stay, so that a fault is not learned at once
_MEMORY = 1_000.0  # stays

DWELL = layout(count="f8", centre="f8", variance="f8", shortest="f8", longest="f8")  # logs of durations
STATES = layout(
    dwells=(DWELL, MOST_LABELS),
    transitions=("f8", (MOST_LABELS, MOST_LABELS)),  # counts, from a row's label to a column's
    readings="f8",  # learned
    label="i8",  # the latest, plus 1; 0 before the first
    duration="f8",  # of the stay so far: in seconds, or in readings for a feed without times
    interval="f8",  # between the last two readings, in the same units
    time="f8",
    whole="?",  # the start of this stay was seen
)


@inner
def judge(states: Record, code: int, t: float) -> tuple[float, int, float]:
    """The p-value of the next label, its reason, and its probability under t_n."""
    last = states.label - 1
    if last < 0 or states.readings == 0:
        return 1.0, UNUSUAL_TRANSITION, 1.0
    seen = exits = ways = 0.0
    for other in range(MOST_LABELS):
        seen += states.transitions[last, other]
        if other != last:
            exits += states.transitions[last, other]
            ways += states.transitions[last, other] > 0
    probability = (states.transitions[last, code] + 1 / MOST_LABELS) / (seen + 1)
    by_dwell = _dwell_chance(states, last, code != last, t) if states.whole else 1.0
    by_order = _transition_chance(states, last, code, exits / max(ways, 1.0)) if code != last else 1.0
    return min(by_dwell, by_order), UNUSUAL_DWELL if by_dwell < by_order else UNUSUAL_TRANSITION, probability


@inner
def advance(states: Record, code: int, t: float, learning: bool) -> None:
    """Move on to the next label."""
    last = states.label - 1
    states.interval = _elapsed(states, t)
    states.duration += states.interval
    if learning and last >= 0:
        states.readings += 1
        states.transitions[last, code] += 1
        if code != last and states.whole and states.duration > 0:
            _learn_dwell(states.dwells[last], math.log(states.duration))
    if code != last:
        states.whole = last >= 0
        states.duration = 0.0
    states.label = code + 1
    states.time = t


@inner
def transition_code(states: Record, code: int, reason: int) -> float:
    """A number for the odd transition, or for the state that lasted, by which feedback knows it again."""
    return states.label if reason == UNUSUAL_DWELL else states.label * MOST_LABELS + code


@inner
def interrupt(states: Record) -> None:
    """Forget the present state, as after a planned stop."""
    states.label = 0
    states.whole = False


@inner
def _elapsed(states: Record, t: float) -> float:
    if math.isnan(t - states.time):
        return states.interval if states.interval > 0 else 1.0
    return max(t - states.time, 0.0)


@inner
def _transition_chance(states: Record, last: int, code: int, repeats: float) -> float:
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
    return min((as_rare * as_rare / (as_rare + _HABIT) + 1 / (1 + repeats)) / states.readings, 1.0)


@inner
def _dwell_chance(states: Record, last: int, leaving: bool, t: float) -> float:
    dwell, elapsed = states.dwells[last], _elapsed(states, t)
    if dwell.count < _FIRST_STAYS or not states.duration + elapsed > 0:
        return 1.0
    length = math.log(states.duration + elapsed)
    is_long = length > dwell.longest + math.log(_MARGIN)
    is_short = leaving and length < dwell.shortest - math.log(_MARGIN)
    if not (is_long or is_short):
        return 1.0
    # A duration is known only to within one interval, unless readings come only when the state changes.
    blur = 0.3 * min(states.interval, elapsed) / math.exp(dwell.centre) if states.duration > 0 else 0.0
    z = (length - dwell.centre) / (math.sqrt(dwell.variance) + _LEAST_SCATTER + min(blur, 0.3))
    freedom = min(dwell.count - 1, _MOST_FREEDOM)
    tail = (1 + z * z / freedom) ** (-0.5 * freedom) / max(abs(z), 1.0)
    return min(tail * dwell.count / states.readings, 1.0)


@inner
def _learn_dwell(dwell: Record, length: float) -> None:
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
