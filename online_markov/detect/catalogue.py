"""The summaries that describe a reading, and the running means that they are built from.

A summary is one number that is large when the reading is odd in one particular way. `summaries.describe`
computes them, and `tables` learns the law of each. The head is fitted to this list: after a change here,
run `make fit`.
"""

from typing import NamedTuple

import numpy as np

# Signals: the series that the running means follow.
(
    LEVEL,  # the reading
    STEP,  # the size of its step from the one before
    ROOT_STEP,  # the square root of that, so that a few spikes do not dominate a mean
    BEND,  # the size of the change between two steps
    MISS,  # the distance from the point forecast
    SURPRISE,  # minus the log of the forecast density
    SHAPE,  # the distance to the most similar earlier stretch of about 8 readings
    CYCLE,  # the offset from the same point of earlier periods
    DAY,  # the offset from the calendar's level for this time of day
    OUTSIDE_DAYS,  # the distance outside the range of the nearest earlier day
    OUTSIDE_WEEKS,  # the same among earlier days of this weekday
    EXPECTED_STEP,  # the largest mean step of any earlier day at this time
    RELATION,  # what the other channels leave unexplained, in standard errors
    RELATION_SIZE,
    DAY_SIZE,  # the size of DAY
    RAMP,  # the change since the reading RAMP_LAG before
    REPEAT,  # 1 if the reading equals the one before
) = range(17)
SIGNAL_COUNT = REPEAT + 1
RAMP_LAG = 192  # readings: between the windows of two means of the level, which blur a steady climb

# Exponentially weighted means, as (signal, window in readings).
MEANS = (
    *((LEVEL, window) for window in (4, 16, 64, 256, 1024)),
    *((STEP, window) for window in (8, 32, 128)),
    *((ROOT_STEP, window) for window in (12, 64)),
    (BEND, 24),
    (MISS, 16),
    (SURPRISE, 64),
    (SHAPE, 16),
    (CYCLE, 16),
    *((DAY, window) for window in (4, 32)),
    (DAY_SIZE, 128),
    *((OUTSIDE_DAYS, window) for window in (4, 64)),
    (OUTSIDE_WEEKS, 8),
    (EXPECTED_STEP, 64),
    *((RELATION, window) for window in (8, 64)),
    (RELATION_SIZE, 16),
    (RAMP, 8),
    (REPEAT, 1024),
)
(
    LEVEL_4, LEVEL_16, LEVEL_64, LEVEL_256, LEVEL_1024,
    STEP_8, STEP_32, STEP_128, ROOT_STEP_12, ROOT_STEP_64, BEND_24,
    MISS_16, SURPRISE_64, SHAPE_16, CYCLE_16,
    DAY_4, DAY_32, DAY_SIZE_128, OUTSIDE_DAYS_4, OUTSIDE_DAYS_64, OUTSIDE_WEEKS_8, EXPECTED_STEP_64,
    RELATION_8, RELATION_64, RELATION_SIZE_16, RAMP_8, REPEAT_1024,
) = range(len(MEANS))  # fmt: skip
MEAN_COUNT = len(MEANS)
MEAN_SIGNAL = np.array([signal for signal, _ in MEANS])
MEAN_RATE = np.array([1 / window for _, window in MEANS])
# Whether a mean is in the readings' units.
MEAN_HAS_UNITS = ~np.isin(MEAN_SIGNAL, (ROOT_STEP, SURPRISE, SHAPE, RELATION, RELATION_SIZE, REPEAT))


class Context(NamedTuple):
    """What a summary's transition density is conditioned on, cut into five classes."""

    name: str
    classes: tuple[str, ...]


_LOW_TO_HIGH = ("very low", "low", "middling", "high", "very high")
_CALM_TO_ROUGH = ("very calm", "calm", "usual", "rough", "very rough")
CONTEXTS = (
    Context("recent steps", _CALM_TO_ROUGH),
    Context("earlier steps", _CALM_TO_ROUGH),
    Context("the level", _LOW_TO_HIGH),
    Context("the step", ("up from low", "up from high", "down from low", "down from high", "back from afar")),
    Context("the move", ("up from low", "up from high", "down from low", "down from high", "back from afar")),
    Context("the usual steps at this time", _CALM_TO_ROUGH),
    Context("the usual level at this time", _LOW_TO_HIGH),
    Context("the value", ("the lowest seen", "low", "middling", "high", "the highest seen")),
)
(
    BY_RECENT_STEPS,
    BY_EARLIER_STEPS,
    BY_LEVEL,
    BY_STEP,
    BY_MOVE,
    BY_USUAL_STEPS,
    BY_USUAL_LEVEL,
    BY_VALUE,
) = range(len(CONTEXTS))
CLASSES = 5

# What a summary is measured in. The least spread worth believing is a multiple of this.
IN_STEPS, IN_SPREADS, UNIT_FREE = range(3)


class Summary(NamedTuple):
    name: str  # it is saved under this name
    window: int  # the readings that it looks back over
    context: int
    unit: int
    meaning: str  # for people who ask why an alarm was raised


SUMMARIES = (
    Summary("step", 1, BY_STEP, IN_STEPS, "the step from the last reading"),
    Summary("miss", 1, BY_USUAL_STEPS, IN_STEPS, "the distance from the forecast"),
    Summary("surprise", 1, BY_RECENT_STEPS, UNIT_FREE, "the surprise of the reading"),
    Summary("jump", 1, BY_RECENT_STEPS, IN_STEPS, "the distance from the recent level"),
    Summary("blip", 1, BY_LEVEL, IN_STEPS, "a step that the next one reversed"),
    Summary("kink", 1, BY_RECENT_STEPS, IN_STEPS, "one step out of line with those on either side"),
    Summary("held jump", 1, BY_EARLIER_STEPS, IN_STEPS, "a jump that lasted"),
    Summary("height", 1, BY_USUAL_LEVEL, IN_SPREADS, "the height above the usual level"),
    Summary("depth", 1, BY_USUAL_LEVEL, IN_SPREADS, "the depth below the usual level"),
    Summary("run", 1, BY_VALUE, UNIT_FREE, "the number of equal readings in a row"),
    Summary("cycle", 1, BY_USUAL_LEVEL, IN_STEPS, "the distance from earlier periods"),
    Summary("relation", 1, BY_RECENT_STEPS, UNIT_FREE, "the distance from what other channels imply"),
    Summary("move 4", 4, BY_MOVE, IN_STEPS, "the change of level over a few readings"),
    Summary("day move", 4, BY_USUAL_STEPS, IN_STEPS, "a quick change against the usual day"),
    Summary("outside days", 4, BY_USUAL_LEVEL, IN_STEPS, "the distance outside every earlier day"),
    Summary("roughening", 8, BY_USUAL_STEPS, UNIT_FREE, "recent steps, over earlier ones"),
    Summary("shape", 8, BY_EARLIER_STEPS, IN_STEPS, "the distance to the most similar short stretch"),
    Summary("outside weeks", 8, BY_USUAL_LEVEL, IN_STEPS, "the distance outside this weekday's range"),
    Summary("relation 8", 8, BY_LEVEL, UNIT_FREE, "the recent offset from what other channels imply"),
    Summary("roughness", 12, BY_USUAL_STEPS, IN_STEPS, "the typical size of recent steps"),
    Summary("calm", 12, BY_USUAL_STEPS, UNIT_FREE, "the usual steps, over recent ones"),
    Summary("miss 16", 16, BY_USUAL_STEPS, IN_STEPS, "the forecast's recent misses"),
    Summary("move 16", 16, BY_MOVE, IN_STEPS, "the change of level over dozens of readings"),
    Summary("height 16", 16, BY_USUAL_LEVEL, IN_SPREADS, "the recent height above the usual level"),
    Summary("depth 16", 16, BY_USUAL_LEVEL, IN_SPREADS, "the recent depth below the usual level"),
    Summary("cycle 16", 16, BY_USUAL_LEVEL, IN_STEPS, "the recent offset from earlier periods"),
    Summary("shape 16", 16, BY_EARLIER_STEPS, IN_STEPS, "recent distances to the most similar stretch"),
    Summary("relation noise", 16, BY_EARLIER_STEPS, UNIT_FREE, "the scatter around what others imply"),
    Summary("smoothness", 24, BY_LEVEL, UNIT_FREE, "the usual steps, over recent bends"),
    Summary("pattern", 32, BY_EARLIER_STEPS, IN_STEPS, "the distance to the most similar long stretch"),
    Summary("day offset", 32, BY_USUAL_LEVEL, IN_STEPS, "the offset from the usual day"),
    Summary("roughness 32", 32, BY_LEVEL, IN_STEPS, "the size of steps over dozens of readings"),
    Summary("day activity", 64, BY_USUAL_STEPS, UNIT_FREE, "recent steps, over those of earlier days"),
    Summary("move 64", 64, BY_LEVEL, IN_STEPS, "the change of level over hundreds of readings"),
    Summary("ramp", 64, BY_MOVE, IN_STEPS, "the change since about 200 readings ago"),
    Summary("outside days 64", 64, BY_USUAL_LEVEL, IN_STEPS, "the lasting distance outside earlier days"),
    Summary("relation 64", 64, BY_LEVEL, UNIT_FREE, "the lasting offset from what other channels imply"),
    Summary("roughness 128", 128, BY_LEVEL, IN_STEPS, "the size of steps over a long stretch"),
    Summary("day distance", 128, BY_USUAL_LEVEL, IN_STEPS, "the lasting distance from the usual day"),
    Summary("offset 256", 256, BY_EARLIER_STEPS, IN_SPREADS, "the lasting offset from the usual level"),
)
COUNT = len(SUMMARIES)
INDEX = {summary.name: k for k, summary in enumerate(SUMMARIES)}
WINDOW = np.array([summary.window for summary in SUMMARIES])
CONTEXT = np.array([summary.context for summary in SUMMARIES])
UNIT = np.array([summary.unit for summary in SUMMARIES])

# The index of each summary, in the same order.
(
    OF_STEP, OF_MISS, OF_SURPRISE, OF_JUMP, OF_BLIP, OF_KINK, OF_HELD_JUMP, OF_HEIGHT, OF_DEPTH,
    OF_RUN, OF_CYCLE, OF_RELATION, OF_MOVE_4, OF_DAY_MOVE, OF_OUTSIDE_DAYS,
    OF_ROUGHENING, OF_SHAPE, OF_OUTSIDE_WEEKS, OF_RELATION_8, OF_ROUGHNESS, OF_CALM, OF_MISS_16,
    OF_MOVE_16, OF_HEIGHT_16, OF_DEPTH_16, OF_CYCLE_16, OF_SHAPE_16, OF_RELATION_NOISE, OF_SMOOTHNESS,
    OF_PATTERN, OF_DAY_OFFSET, OF_ROUGHNESS_32, OF_DAY_ACTIVITY, OF_MOVE_64, OF_RAMP, OF_OUTSIDE_DAYS_64,
    OF_RELATION_64, OF_ROUGHNESS_128, OF_DAY_DISTANCE, OF_OFFSET_256,
) = range(COUNT)  # fmt: skip
