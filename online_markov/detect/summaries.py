"""From a reading and its forecast to its summaries, their contexts, and a few traits of the feed."""

import math

from online_markov._core.jit import Record, inner, layout
from online_markov.detect import catalogue as c
from online_markov.detect import extremes
from online_markov.detect.logarithm import fast_log
from online_markov.predictor import calendar, clock, context, history
from online_markov.predictor.history import ago
from online_markov.predictor.scales import FIRST, clip

TRAITS = 12  # inputs of the head that describe the feed, not the reading

# What a channel keeps in order to compute its summaries.
MEMORY = layout(
    means=("f8", c.MEAN_COUNT),
    lowest="f8",  # of the readings learned
    highest="f8",
    since_return="i8",  # readings since the feed came back from an excursion; 0 if there was none lately
    unmatched="i8",  # readings left for which the history holds no match for a change that was due
)
DESCRIPTION = layout(
    outlook=calendar.OUTLOOK,
    signals=("f8", c.SIGNAL_COUNT),
    means=("f8", c.MEAN_COUNT),  # with this reading in them
    values=("f8", c.COUNT),  # NaN where a summary does not apply
    classes=("u1", len(c.CONTEXTS)),
    units=("f8", 3),  # by catalogue.IN_STEPS and the others
    traits=("f4", TRAITS),
    novelties=("f4", extremes.NOVELTIES),
    is_due="?",  # a change that the calendar expects, but yesterday did not have
    step="f8",  # absolute; 0 after a gap
    seasonal="f8",  # the usual reading at this time, by the calendar or else the period
)

# After an excursion, the predictor's lags still hold it. These many readings pass before each is trusted.
_LAGS_CLEAR = 36
_SHAPE_CLEAR = 64
_PATTERN_CLEAR = 192
_DUE_CLEAR = 128
_DUE_STEPS = 2.0  # typical steps by which yesterday must differ, for a change to be one that it did not have
_WEEKEND = 3 * 86_400.0  # seconds back to the last working day, which the history may be too short to reach
_FIRST_SHAPE = 96  # readings before there is a stretch to compare with
_LONGEST_MEMORY = 1_000.0  # spreads that a mean may lie from its signal, so that junk fades in a few windows
_MOST_SURPRISE = 15.0  # nats; the other summaries tell larger surprises apart
_MOST_RELATION = 30.0  # standard errors that enter a mean
_HELD = 5  # readings for which a jump must last to be a held jump
_LEAST_STEP = 0.02  # of the typical step: added to mean steps, so that their ratios stay finite
# The most that the two summaries of stillness can be, which keeps them finite on a flat feed.
_CALMEST = 50.0
_SMOOTHEST = 200.0
_OLDEST = 30_000  # readings, past which the tables' fading keeps their sample the same size
_TYPICAL_AGE = 3_000  # readings, at which the head's input for age is 0
# The edges between the classes of a context. Each class holds a fair share of a typical feed.
_ROUGHNESS_EDGES = (0.5, 0.8, 1.25, 2.0)
_LEVEL_EDGES = (-1.0, -0.35, 0.35, 1.3)
_FAR = 2.5  # spreads from the usual level, beyond which a move back is a class of its own


@inner
def describe(channel: Record, reading: Record) -> None:
    """Fill in a present reading's `description`, once its forecast and relation are known."""
    _read_signals(channel, reading)
    _read_calendar(channel, reading)
    _move_means(channel, reading)
    _summarise(channel, reading)
    _classify(channel, reading)
    _note_traits(channel, reading)
    description = reading.description
    description.step = 0.0 if reading.frame.gap else abs(reading.y - channel.engine.context.last)
    run = description.values[c.OF_RUN]
    extremes.describe(
        channel.extremes, channel.engine, reading.y, description.step, run, description.novelties
    )


@inner
def advance(memory: Record, reading: Record, learning: bool) -> None:
    """Move a channel's memory on past a reading that `describe` has seen."""
    for k in range(c.MEAN_COUNT):
        memory.means[k] = reading.description.means[k]
    if memory.since_return:
        memory.since_return = (memory.since_return + 1) % _PATTERN_CLEAR
    memory.unmatched = _DUE_CLEAR if reading.description.is_due else max(memory.unmatched - 1, 0)
    if learning:
        memory.lowest = min(memory.lowest, reading.y)
        memory.highest = max(memory.highest, reading.y)


@inner
def _read_signals(channel: Record, reading: Record) -> None:
    engine, frame, signals = channel.engine, reading.frame, reading.description.signals
    now, scales, memory = engine.context, engine.scales, channel.memory
    y = reading.y
    # Means take the reading clipped, as the predictor does, so that one wild value leaves no long trace.
    clipped = context.clip_reading(now, scales, y, frame.gap_error)
    step = clipped - ago(now.history, 1) if y != now.last else 0.0
    miss = abs(clipped - frame.predicted)
    surprise = min(-math.log(frame.density), _MOST_SURPRISE)
    if 0 < memory.since_return < _LAGS_CLEAR:
        miss = min(miss, abs(step))
        surprise = min(surprise, memory.means[c.SURPRISE_64])
    signals[c.LEVEL] = clipped
    signals[c.STEP] = abs(step)
    signals[c.ROOT_STEP] = math.sqrt(abs(step))
    signals[c.BEND] = abs(step - now.step)
    signals[c.MISS] = miss
    signals[c.SURPRISE] = surprise
    signals[c.REPEAT] = y == now.last
    if frame.gap:  # a move over a gap is no step
        signals[c.STEP] = signals[c.ROOT_STEP] = signals[c.BEND] = signals[c.MISS] = math.nan

    signals[c.RAMP] = math.nan
    if engine.seen > c.RAMP_LAG and not memory.since_return:
        signals[c.RAMP] = clipped - ago(now.history, c.RAMP_LAG)
    signals[c.SHAPE] = math.nan
    if engine.seen >= _FIRST_SHAPE and not 0 < memory.since_return < _SHAPE_CLEAR:
        signals[c.SHAPE] = history.nearest_distances(now.history)[0]
    signals[c.CYCLE] = math.nan
    if 0 < 2 * engine.season.period <= engine.seen:
        # An earlier fault is whole in one of these two and faint in the other, so take the nearer.
        by_lag, by_profile = clipped - frame.seasonal, clipped - frame.profile
        signals[c.CYCLE] = by_lag if abs(by_lag) < abs(by_profile) else by_profile
    signals[c.RELATION] = signals[c.RELATION_SIZE] = math.nan
    if not math.isnan(reading.relation):
        signals[c.RELATION] = clip(reading.relation, _MOST_RELATION)
        signals[c.RELATION_SIZE] = abs(signals[c.RELATION])


@inner
def _read_calendar(channel: Record, reading: Record) -> None:
    description, weeks, time = reading.description, channel.calendar, reading.frame.time
    signals, outlook, level = description.signals, description.outlook, description.signals[c.LEVEL]
    for signal in (c.DAY, c.DAY_SIZE, c.OUTSIDE_DAYS, c.OUTSIDE_WEEKS, c.EXPECTED_STEP):
        signals[signal] = math.nan
    periodic = not math.isnan(signals[c.CYCLE])
    description.is_due = False
    description.seasonal = reading.frame.seasonal if periodic else channel.engine.scales["mean"]
    if math.isnan(time):
        return
    calendar.look_ahead(weeks, time, outlook)
    if outlook.days == 0:
        return
    interval = clock.spacing(channel.engine.context.clock)
    by_day = calendar.expected(weeks, outlook.day, time, interval)
    description.seasonal = by_day
    signals[c.DAY] = level - by_day
    if outlook.weeks > 0:
        by_week = calendar.expected(weeks, outlook.week, time, interval)
        if outlook.weeks > 1:
            description.seasonal = by_week
            signals[c.OUTSIDE_WEEKS] = calendar.distance_outside(
                weeks, outlook, level, calendar.RECENT_DAYS - 1
            )
        if abs(level - by_week) < abs(level - by_day):  # a weekend is not judged by the working days
            signals[c.DAY] = level - by_week
    signals[c.DAY_SIZE] = abs(signals[c.DAY])
    signals[c.OUTSIDE_DAYS] = calendar.distance_outside(weeks, outlook, level, 0)
    signals[c.EXPECTED_STEP] = outlook.most_activity * weeks.unit
    # A Monday morning is like no stretch of a weekend, so the nearest stretch says nothing about it.
    scales, place = channel.engine.scales, (level - weeks.origin) / weeks.unit
    is_unlike = max(outlook.low[0] - place, place - outlook.high[0]) * weeks.unit > _DUE_STEPS * scales.step
    is_turning = abs(outlook.day[2] - outlook.day[0]) * weeks.unit > 0.5 * scales.spread
    is_beyond_history = interval * history.LENGTH < _WEEKEND
    description.is_due = signals[c.OUTSIDE_DAYS] == 0 and is_unlike and is_turning and is_beyond_history
    if description.is_due or channel.memory.unmatched:
        signals[c.SHAPE] = math.nan


@inner
def _move_means(channel: Record, reading: Record) -> None:
    scales, before = channel.engine.scales, channel.memory.means
    signals, means = reading.description.signals, reading.description.means
    least_rate = 1 / (channel.engine.seen + 1)  # a young mean is the plain mean of all readings
    reach = _LONGEST_MEMORY * scales.spread if scales.moves >= FIRST else 0.0
    for k in range(c.MEAN_COUNT):
        signal = signals[c.MEAN_SIGNAL[k]]
        lag = before[k] - signal
        if c.MEAN_HAS_UNITS[k]:
            lag = clip(lag, reach)
        elif c.MEAN_SIGNAL[k] == c.ROOT_STEP:
            lag = clip(lag, math.sqrt(reach))
        means[k] = before[k] if math.isnan(signal) else signal + lag * (1 - max(c.MEAN_RATE[k], least_rate))


@inner
def _summarise(channel: Record, reading: Record) -> None:
    engine, frame, description = channel.engine, reading.frame, reading.description
    now, scales, memory = engine.context, engine.scales, channel.memory
    signals, means, before = description.signals, description.means, memory.means
    y, usual = reading.y, scales["mean"]
    # Adding a multiple of a signal makes a summary NaN whenever that signal is.
    paired = 0 * signals[c.STEP]
    shaped = 0 * signals[c.SHAPE]
    periodic = 0 * signals[c.CYCLE]
    dated = 0 * signals[c.DAY]
    related = 0 * signals[c.RELATION]

    step, last_step = y - now.last, now.last - ago(now.history, 2)
    earlier_step = ago(now.history, 2) - ago(now.history, 3)
    miss = signals[c.MISS] if 0 < memory.since_return < _LAGS_CLEAR else abs(y - frame.predicted)
    least_step = _LEAST_STEP * scales.step
    usual_step = max(channel.tables.centre[c.OF_STEP], least_step)
    roughness = means[c.ROOT_STEP_12] ** 2
    pattern = history.nearest_distances(now.history)[1] * scales.spread + shaped
    values = description.values
    values[c.OF_STEP] = abs(step) + paired
    values[c.OF_MISS] = miss + paired
    values[c.OF_SURPRISE] = signals[c.SURPRISE]
    values[c.OF_JUMP] = abs(y - before[c.LEVEL_16]) + paired
    values[c.OF_BLIP] = _reversal(step, last_step) + paired
    values[c.OF_KINK] = _reversal(step - last_step, last_step - earlier_step) + paired
    values[c.OF_HELD_JUMP] = _held_jump(now.history, y) + paired
    values[c.OF_HEIGHT] = y - usual
    values[c.OF_DEPTH] = usual - y
    values[c.OF_RUN] = now.repeats + 1.0 if step == 0 else 0.0
    values[c.OF_CYCLE] = min(abs(y - frame.seasonal), abs(y - frame.profile)) + periodic
    values[c.OF_RELATION] = abs(reading.relation)
    values[c.OF_MOVE_4] = abs(means[c.LEVEL_4] - means[c.LEVEL_64])
    values[c.OF_DAY_MOVE] = abs(means[c.DAY_4] - means[c.DAY_32]) + dated
    values[c.OF_OUTSIDE_DAYS] = means[c.OUTSIDE_DAYS_4] + dated
    values[c.OF_ROUGHENING] = means[c.STEP_8] / (means[c.STEP_128] + 5 * least_step)
    values[c.OF_SHAPE] = signals[c.SHAPE] * scales.spread
    values[c.OF_OUTSIDE_WEEKS] = means[c.OUTSIDE_WEEKS_8] + 0 * signals[c.OUTSIDE_WEEKS]
    values[c.OF_RELATION_8] = abs(means[c.RELATION_8]) + related
    values[c.OF_ROUGHNESS] = roughness
    values[c.OF_CALM] = usual_step / (roughness + usual_step / _CALMEST)
    values[c.OF_MISS_16] = means[c.MISS_16]
    values[c.OF_MOVE_16] = abs(means[c.LEVEL_16] - means[c.LEVEL_256])
    values[c.OF_HEIGHT_16] = means[c.LEVEL_16] - usual
    values[c.OF_DEPTH_16] = usual - means[c.LEVEL_16]
    values[c.OF_CYCLE_16] = abs(means[c.CYCLE_16]) + periodic
    values[c.OF_SHAPE_16] = means[c.SHAPE_16] * scales.spread + shaped
    values[c.OF_RELATION_NOISE] = means[c.RELATION_SIZE_16] + related
    values[c.OF_SMOOTHNESS] = usual_step / (means[c.BEND_24] + usual_step / _SMOOTHEST)
    values[c.OF_PATTERN] = math.nan if memory.since_return else pattern
    values[c.OF_DAY_OFFSET] = abs(means[c.DAY_32]) + dated
    values[c.OF_ROUGHNESS_32] = means[c.STEP_32]
    values[c.OF_DAY_ACTIVITY] = means[c.ROOT_STEP_64] ** 2 / (means[c.EXPECTED_STEP_64] + least_step) + dated
    values[c.OF_MOVE_64] = abs(means[c.LEVEL_64] - means[c.LEVEL_1024])
    values[c.OF_RAMP] = abs(means[c.RAMP_8]) + 0 * signals[c.RAMP]
    values[c.OF_OUTSIDE_DAYS_64] = means[c.OUTSIDE_DAYS_64] + dated
    values[c.OF_RELATION_64] = abs(means[c.RELATION_64]) + related
    values[c.OF_ROUGHNESS_128] = means[c.STEP_128]
    values[c.OF_DAY_DISTANCE] = means[c.DAY_SIZE_128] + dated
    values[c.OF_OFFSET_256] = abs(means[c.LEVEL_256] - usual)
    description.units[c.IN_STEPS] = max(scales.error, scales.resolution, 0.1 * scales.step)
    description.units[c.IN_SPREADS] = max(scales.spread, scales.resolution)
    description.units[c.UNIT_FREE] = 1.0


@inner
def _reversal(change: float, last_change: float) -> float:
    """How much of one change the next one takes back."""
    return min(abs(change), abs(last_change)) if (change > 0) != (last_change > 0) else 0.0


@inner
def _held_jump(past: Record, y: float) -> float:
    """The gap between the range of the latest readings and that of as many before them, or 0."""
    new_low = new_high = y
    old_low = old_high = ago(past, _HELD)
    for lag in range(1, _HELD):
        new, old = ago(past, lag), ago(past, lag + _HELD)
        new_low, new_high = min(new_low, new), max(new_high, new)
        old_low, old_high = min(old_low, old), max(old_high, old)
    return max(new_low - old_high, old_low - new_high, 0.0)


@inner
def _classify(channel: Record, reading: Record) -> None:
    """The class of each context. Apart from the sign of a move, none depends on the reading itself."""
    scales, memory, description = channel.engine.scales, channel.memory, reading.description
    classes, before, last = description.classes, memory.means, channel.engine.context.last
    usual, per_spread = scales["mean"], 1 / scales.spread
    usual_step = channel.tables.centre[c.OF_STEP] + _LEAST_STEP * scales.step
    recent = (before[c.LEVEL_16] - usual) * per_spread
    latest = (last - usual) * per_spread

    classes[c.BY_RECENT_STEPS] = _roughness_class(before[c.STEP_8] / usual_step)
    classes[c.BY_EARLIER_STEPS] = _roughness_class(before[c.STEP_128] / usual_step)
    classes[c.BY_LEVEL] = _level_class(recent)
    classes[c.BY_STEP] = _move_class(latest, reading.y > last)
    classes[c.BY_MOVE] = _move_class(
        (before[c.LEVEL_256] - usual) * per_spread, before[c.LEVEL_4] > before[c.LEVEL_64]
    )
    classes[c.BY_USUAL_STEPS] = classes[c.BY_USUAL_LEVEL] = classes[c.BY_LEVEL]
    if not math.isnan(description.signals[c.DAY]):
        activity = description.outlook.activity * channel.calendar.unit
        classes[c.BY_USUAL_STEPS] = _roughness_class(activity / usual_step)
    classes[c.BY_USUAL_LEVEL] = _level_class((description.seasonal - usual) * per_spread)
    extreme = 0 if last == memory.lowest else c.CLASSES - 1 if last == memory.highest else -1
    classes[c.BY_VALUE] = extreme if extreme >= 0 else min(max(_level_class(latest), 1), c.CLASSES - 2)


@inner
def _roughness_class(ratio: float) -> int:
    """By how mean steps compare with the usual ones."""
    return _class_of(ratio, _ROUGHNESS_EDGES)


@inner
def _level_class(spreads: float) -> int:
    """By the mean absolute deviations above the usual level."""
    return _class_of(spreads, _LEVEL_EDGES)


@inner
def _class_of(value: float, edges: tuple[float, ...]) -> int:
    passed = 0
    for edge in edges:
        passed += value > edge
    return passed


@inner
def _move_class(spreads: float, rising: bool) -> int:
    if abs(spreads) > _FAR and rising == (spreads < 0):
        return 4
    return (0 if rising else 2) + int(spreads > 0)


@inner
def _note_traits(channel: Record, reading: Record) -> None:
    """Each trait is scaled to lie within about -2 to 2."""
    engine, description = channel.engine, reading.description
    scales, signals = engine.scales, description.signals
    dated = not math.isnan(signals[c.DAY])
    for k, trait in enumerate((
        0.5 * fast_log(min(channel.tables.age + 1, _OLDEST) / _TYPICAL_AGE),
        0.5 * fast_log(min(scales.moves + 1, 100) / 100),
        0.0 if math.isnan(signals[c.CYCLE]) else 1.0,
        description.outlook.days / calendar.RECENT_DAYS if dated else 0.0,
        description.outlook.weeks / 2 if dated else 0.0,
        description.means[c.REPEAT_1024],
        0.3 * fast_log(scales.step / scales.spread),
        0.5 * fast_log(min(scales.error / scales.step, 3.0) + 0.01),
        min(scales.resolution / scales.step, 1.0),
        min(reading.frame.gap, 4) / 4,
        1.0 if description.classes[c.BY_VALUE] == 0 else 0.0,
        0.0 if math.isnan(signals[c.RELATION]) else 1.0,
    )):  # fmt: skip
        description.traits[k] = trait
