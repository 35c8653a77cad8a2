"""Keeping a fault out of what a channel learns.

Strong evidence starts a quarantine, whatever the user's settings. Its readings are judged but not counted.
It leaves only its peak in each table, as one reading (runs declustering, from extreme value theory), so a
long outage teaches no more than a spike, while a pulse that comes often is soon normal.

A quarantine ends in one of two ways. The evidence dies down; or it lasts, and the new level and scale are
adopted. The regime before an adoption is kept for a while, so that a return to it is no new fault.
"""

import math

import numpy as np

from online_markov._core.jit import Record, inner, layout
from online_markov.detect import catalogue as c
from online_markov.detect import extremes, tables
from online_markov.predictor.scales import FIRST, SCALES, clip

START = 0.0  # evidence at which a quarantine starts: about that of an alarm at the default rate
_FIRST_GUARDED = 64  # readings, from which a warm-up has a range to guard
_GROSS_MARGIN = 2.3  # as the head's input gives it: about three times that range beyond it
_KEEP = -3.0  # evidence that keeps it going
_CALM = 16  # readings below that which end it
_PREDICTOR_LEARNS = 12  # its first readings, so that the predictor, which is robust, still finds pulses
_SOONEST_ADOPTION = 96  # readings; a young model knows too little to hold out for longer
_LATEST_ADOPTION = 256
_SETTLING = 512  # readings after an adoption in which everything is learned
_REGIME_MEMORY = 20_000  # readings for which the regime before an adoption is kept
_BACK = 8  # readings in a row near the old level that end an excursion
_NEAR = 0.25  # of the excursion's farthest point
_GROSS = 4.0  # usual distances, beyond which a departure is an excursion or a new level
_NEW_SCALE = 2.0  # the ratio of steps beyond which a new regime has a scale of its own
_LONG_RUN = 12  # equal readings
_RECORD_RUN = math.log(2)  # the head's input for a run as long as the longest healthy one
_EXTREME = np.float32(2e-3)  # the tail probability below which a summary is part of the fault

REGIME = layout(scales=SCALES, means=("f8", c.MEAN_COUNT))
QUARANTINE = layout(
    before=REGIME,  # as the quarantine began
    former=REGIME,  # before the latest adoption
    peak=("f4", c.COUNT),  # the highest place of each summary in this quarantine
    peak_class=("u1", c.COUNT),
    age="i8",  # readings in this quarantine; 0 outside one
    calm="i8",
    stuck="f8",  # the highest evidence in a run that is longer than any healthy one; 0 outside one
    origin="f8",  # the level that was expected as it began
    home="f8",  # where a return is looked for: the origin, or where a reverse jump landed
    jump="f8",  # its first reading, less the origin
    farthest="f8",  # from the origin
    back="i8",  # readings in a row near home
    settling="i8",  # readings left in which no quarantine may start
    former_left="i8",  # readings for which `former` is still kept
    factor="f8",  # the adopted scale over the former one
    shift="f8",  # the adopted level less the former one
)


@inner
def follow(channel: Record, reading: Record, ready: bool, may_adopt: bool) -> None:
    """Start, continue or end a quarantine at a judged reading, before the channel moves past it."""
    state, evidence = channel.quarantine, reading.own_evidence
    if not ready:  # the head is not fitted for so young a model, but a gross fault must not become normal
        is_gross = reading.description.novelties[extremes.BEYOND_HEALTHY] > _GROSS_MARGIN
        has_range = channel.learned >= _FIRST_GUARDED and channel.engine.scales.moves >= _FIRST_GUARDED // 2
        evidence = START if is_gross and has_range else -math.inf
    if reading.returning:
        _return_to_former(channel, reading)
    state.settling = max(state.settling - 1, 0)
    state.former_left = max(state.former_left - 1, 0)
    if state.age == 0:
        if not (evidence >= START and state.settling == 0):
            return
        begin(channel, reading.frame.predicted)
        state.jump = reading.y - reading.frame.predicted
    state.age += 1
    state.calm = 0 if evidence >= _KEEP else state.calm + 1
    _note_peaks(channel, reading)
    _look_for_return(channel, reading)

    is_run = (
        reading.description.values[c.OF_RUN] > _LONG_RUN and reading.ranking.marginal[c.OF_RUN] < _EXTREME
    )
    is_stuck = is_run and reading.description.novelties[extremes.RUN] > _RECORD_RUN
    state.stuck = max(state.stuck, evidence) if is_stuck else 0.0
    due = state.age >= min(_SOONEST_ADOPTION + channel.tables.age // 16, _LATEST_ADOPTION)
    if state.calm >= _CALM:
        _end(channel, may_adopt)
    elif due and may_adopt and not is_stuck:  # a sensor that is stuck has no regime to adopt
        _end(channel, may_adopt)
        _adopt(channel, reading)


@inner
def begin(channel: Record, level: float) -> None:
    """Note how things stand before an excursion from `level`."""
    state = channel.quarantine
    state.before.scales = channel.engine.scales
    for k in range(c.MEAN_COUNT):
        state.before.means[k] = channel.memory.means[k]
    for k in range(c.COUNT):
        state.peak[k] = 0.0
    state.origin = state.home = level
    state.jump = state.farthest = 0.0
    state.calm = state.back = 0


@inner
def forget_relation(channel: Record) -> None:
    """Put back the means of a channel's residuals, as they were before its quarantine."""
    for k in (c.RELATION_8, c.RELATION_64, c.RELATION_SIZE_16):
        if channel.quarantine.age > 0:
            channel.memory.means[k] = channel.quarantine.before.means[k]


@inner
def teaches_predictor(state: Record) -> bool:
    return state.age <= _PREDICTOR_LEARNS


@inner
def is_return(channel: Record, level: float) -> bool:
    """Whether a reading jumps from an adopted regime back to the one before it."""
    state, now = channel.quarantine, channel.engine.scales
    if state.former_left == 0:
        return False
    former = state.former.scales
    was_away = abs(channel.memory.means[c.LEVEL_4] - former["mean"]) > _GROSS * former.spread
    is_far = abs(level - now["mean"]) > _GROSS * now.spread
    return was_away and is_far and abs(level - former["mean"]) <= _GROSS * former.spread


@inner
def _note_peaks(channel: Record, reading: Record) -> None:
    state, ranking = channel.quarantine, reading.ranking
    for k in range(c.COUNT):
        if ranking.known[k] and ranking.place[k] > state.peak[k]:
            state.peak[k] = ranking.place[k]
            state.peak_class[k] = reading.description.classes[c.CONTEXT[k]]
            if ranking.marginal[k] < _EXTREME:  # the values on the way up were part of the fault too
                tables.forget_waiting(channel.tables, k)


@inner
def _look_for_return(channel: Record, reading: Record) -> None:
    """Once an excursion is over, take it out of the running means, so that it cannot hide the next fault."""
    state, now, level = channel.quarantine, channel.engine.context, reading.y
    state.farthest = max(state.farthest, abs(level - state.origin))
    if state.age > 2 and abs(reading.y - now.last + state.jump) < _NEAR * abs(state.jump):
        state.home = level  # the feed has moved on meanwhile, but the jump is undone
    gross = state.farthest > _GROSS * channel.tables.centre[c.OF_JUMP]
    state.back = state.back + 1 if gross and abs(level - state.home) < _NEAR * state.farthest else 0
    came_unstuck = now.repeats > _LONG_RUN and reading.y != now.last
    if state.back >= _BACK or came_unstuck:
        _restore_means(channel, reading, state.before.means, level - state.origin, state.age)
        if state.age > 2 * _PREDICTOR_LEARNS:  # it was no pulse, so its first readings were no lesson either
            channel.engine.scales = state.before.scales
        state.origin = state.home = level
        state.jump = state.farthest = 0.0
        state.back = 0


@inner
def _restore_means(channel: Record, reading: Record, saved: np.ndarray, moved: float, age: int) -> None:
    """Put saved means back. Those of the level follow the feed as they would have in `age` readings."""
    means = reading.description.means
    for k in range(c.MEAN_COUNT):
        means[k] = saved[k]
        if c.MEAN_SIGNAL[k] == c.LEVEL:
            means[k] += moved * (1 - math.exp(-0.5 * age * c.MEAN_RATE[k]))
    channel.memory.since_return = 1


@inner
def _end(channel: Record, learning: bool) -> None:
    state = channel.quarantine
    state.age = 0
    state.stuck = 0.0
    for k in range(c.COUNT):
        if learning and state.peak[k] > 0:
            tables.count(channel.tables, k, np.float64(state.peak[k]), state.peak_class[k], 1.0)


@inner
def _adopt(channel: Record, reading: Record) -> None:
    """Take the present level and scale as normal. What is known of the feed's shape is kept."""
    state, scales, means = channel.quarantine, channel.engine.scales, reading.description.means
    before = state.before.scales
    state.settling = _SETTLING
    usual = max(channel.tables.centre[c.OF_ROUGHNESS], 0.02 * before.step)
    factor = means[c.ROOT_STEP_12] ** 2 / usual
    if 1 / _NEW_SCALE < factor < _NEW_SCALE or not 1e-100 < factor < 1e100 or means[c.REPEAT_1024] > 0.5:
        factor = 1.0
    shift = means[c.LEVEL_16] - before["mean"]
    if abs(shift) < _GROSS * before.spread:
        shift = 0.0
    if before.moves < FIRST or (factor == 1 and shift == 0):
        return
    state.former = state.before
    state.former_left = _REGIME_MEMORY * (shift != 0)
    state.factor, state.shift = factor, shift

    scales["mean"] = before["mean"] + shift
    scales.spread = max(before.spread * factor, 1e-300)
    scales.step = max(before.step * factor, 1e-300)
    scales.error = max(before.error * factor, 1e-300)
    scales.largest = max(before.largest * factor, 1e-300)
    scales.resolution = min(scales.resolution, scales.step)
    tables.rescale(channel.tables, factor)
    _move_ranges(channel, before["mean"], scales["mean"], factor)
    level = means[c.LEVEL_16]
    for k in range(c.MEAN_COUNT):
        if c.MEAN_SIGNAL[k] == c.LEVEL:
            means[k] = level if shift else means[k]
        elif c.MEAN_SIGNAL[k] != c.ROOT_STEP:
            means[k] = state.before.means[k] * (factor if c.MEAN_HAS_UNITS[k] else 1.0)
    channel.memory.since_return = 1


@inner
def _return_to_former(channel: Record, reading: Record) -> None:
    state, former = channel.quarantine, channel.quarantine.former
    state.age = state.former_left = state.settling = 0
    _move_ranges(channel, former.scales["mean"] + state.shift, former.scales["mean"], 1 / state.factor)
    tables.rescale(channel.tables, 1 / state.factor)
    channel.engine.scales = former.scales
    channel.engine.context.tamed = True  # so that the predictor believes this jump at once
    moved = reading.y - former.means[c.LEVEL_16]
    _restore_means(channel, reading, former.means, moved, _SOONEST_ADOPTION)


@inner
def _move_ranges(channel: Record, old_level: float, new_level: float, factor: float) -> None:
    extremes.move(channel.extremes, old_level, new_level, factor)
    calendar = channel.calendar
    calendar.origin = clip(new_level + (calendar.origin - old_level) * factor, 1e300)
    calendar.unit = min(calendar.unit * factor, 1e300)
