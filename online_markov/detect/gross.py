"""A floor under the evidence of a reading that lies far outside everything healthy, or off a schedule.

The head takes two or three like faults for a habit of the feed, since simulated feeds have such habits.
A gross fault must go on alarming, unless it comes on a schedule or very often.
"""

import math

from online_markov._core.jit import Record, inner, layout
from online_markov.detect import catalogue as c
from online_markov.detect import extremes, tables
from online_markov.predictor.scales import FIRST

# The least gross margin beyond the healthy range, as a share of it: about 10 standard deviations of noise.
_MARGIN = 0.75
# A short range says little of a heavy tail, so that margin is doubled at this many independent readings.
_YOUTH = 150.0
_INDEPENDENT = 0.33  # the ratio of steps to spread from which every reading counts as an independent one
# Spreads that the healthy range reaches on one side, beyond which the margin grows in proportion. On a heavy
# tail, a reading twice as high as any before is only the next peak.
_LIGHT_TAIL = 8.0
_EVIDENCE = 1.95  # at the least gross margin: just enough for an alarm at the default rate
_SLOPE = 6.0  # for each factor e in the margin, with no end, so that a wild reading alarms at any rate

# A feed that mostly stands still has no scale but that of its excursions.
_STILL = 0.75  # the share of equal readings from which a feed counts as such
_FIRST_MOVE = 0.8  # the log of the margin that its first move is given
_LONG_STILL = 1_000  # readings without an excursion, after which the next counts as a first one again
_OUTDONE = 3.0  # times its largest recent excursion, from which another is gross
_MOST_GROWTH = 30.0  # of that largest one at a time, so that junk does not hide what follows

# A quarantine keeps each new peak out of the healthy range. Where the next peak is bound to come, the range
# must grow all the same, or every later one would be new too.
_NEXT = 1.5  # steps of the resolution that hold the next count, even once the range has faded
_HEAVY_TAIL = 16.0  # spreads that the healthy range reaches on one side, from which that holds for any feed
_NEXT_PEAK = 1.5  # times that reach, by which the next peak may pass it

_HABIT = 6.0  # recent excursions, from which they are the feed's habit: about one in 500 readings
_KEPT = 0.5 ** (1 / 2_000)  # of that count and of the largest excursion, at each reading
_APART = 16  # readings between two excursions
_FEWEST_DAYS = 3  # whose median one faulty day cannot sway
_EXPLAINED = 0.3  # of a jump, within which earlier periods or days had the same

_FIRST_SCHEDULE = 1_000  # readings, before which a period may be a coincidence
_LARGE_STEP = 0.4  # as the head's input gives it: three quarters of the largest healthy step
_OFF_CYCLE = 1.2  # likewise: about twice as far from earlier periods as one reading in 1,000 is
_OFF_HOURS = 1.8  # likewise: over three times as far beyond the calendar's activity
_RARE = 2e-4  # the tail probability of that distance, which a short history cannot give

EXCURSIONS = layout(
    recent="f8",  # their fading count
    largest="f8",  # the fading distance of the largest from the healthy range
    since="i8",  # readings since the last
)


@inner
def enforce(channel: Record, reading: Record, lift: float) -> None:
    """Raise a judged reading's evidence to the floor, if it is gross. The floor rises with the `lift`."""
    if reading.returning or reading.repaired:
        return
    reading.untimely = channel.learned >= _FIRST_SCHEDULE and (
        _is_misplaced(reading) or _is_restless(reading)
    )
    if reading.untimely:
        reading.own_evidence = max(reading.own_evidence, _EVIDENCE + lift)
    excursions, excess = channel.excursions, _excess(channel, reading.y)
    if excess > 0 and channel.memory.means[c.REPEAT_1024] > _STILL and excursions.since <= _LONG_STILL:
        excess = min(excess, _log_over(_beyond(channel, reading.y), _OUTDONE * excursions.largest, excess))
    if excess > 0 and excursions.recent <= _HABIT and not _is_expected(channel, reading):
        reading.own_evidence = max(reading.own_evidence, _EVIDENCE + lift + _SLOPE * excess)


@inner
def _beyond(channel: Record, y: float) -> float:
    """How far a reading is outside the healthy range."""
    healthy = channel.extremes.healthy
    return max(y - healthy.high, healthy.low - y, 0.0)


@inner
def _excess(channel: Record, y: float) -> float:
    """The log of a reading's margin beyond the healthy range, over the least gross margin; or 0."""
    healthy, scales, beyond = channel.extremes.healthy, channel.engine.scales, _beyond(channel, y)
    if beyond == 0 or healthy.low > healthy.high:
        return 0.0
    if healthy.low == healthy.high:  # with no scale to go by, a move is gross, but only just
        return max(_log_over(beyond, _OUTDONE * channel.excursions.largest, 0.0), _FIRST_MOVE)
    independent = (channel.learned + 1) * min(scales.step / scales.spread / _INDEPENDENT, 1.0)
    least = _MARGIN * (healthy.high - healthy.low + scales.spread)
    extent = extremes.extent_towards(healthy, scales["mean"], y)
    least *= (1 + _YOUTH / independent) * max(extent / (_LIGHT_TAIL * scales.spread), 1.0)
    return _log_over(beyond - scales.resolution, least, 0.0)  # one more count is no gross fault


@inner
def _log_over(size: float, bar: float, with_no_bar: float) -> float:
    """The log of a size over a bar, or 0 if it is not over it."""
    if bar == 0:
        return with_no_bar
    return math.log(size) - math.log(bar) if size > bar else 0.0


@inner
def _is_expected(channel: Record, reading: Record) -> bool:
    """Whether earlier periods or days had the same at this time."""
    description = reading.description
    near = _EXPLAINED * abs(description.values[c.OF_HEIGHT])
    is_first = channel.excursions.since > _APART  # a long fault is soon its own period
    if description.values[c.OF_CYCLE] < near and channel.engine.season.period > _APART and is_first:
        return True
    is_dated = not math.isnan(description.signals[c.DAY]) and description.outlook.days >= _FEWEST_DAYS
    return is_dated and abs(reading.y - description.seasonal) < near


@inner
def _is_misplaced(reading: Record) -> bool:
    """Whether one of the feed's largest steps comes far from where any earlier period had one."""
    is_large = reading.description.novelties[extremes.STEP] > _LARGE_STEP
    margin = reading.activations.inputs[tables.OVER_1_IN_1000 * c.COUNT + c.OF_CYCLE]
    return is_large and margin > _OFF_CYCLE and reading.ranking.marginal[c.OF_CYCLE] < _RARE


@inner
def _is_restless(reading: Record) -> bool:
    """Whether the feed keeps moving at an hour at which it has been still on every earlier day."""
    margin = reading.activations.inputs[tables.OVER_1_IN_1000 * c.COUNT + c.OF_DAY_ACTIVITY]
    is_known = reading.description.outlook.weeks > 0
    return is_known and margin > _OFF_HOURS and reading.ranking.marginal[c.OF_DAY_ACTIVITY] < _RARE


@inner
def count(channel: Record, reading: Record, learning: bool) -> None:
    """Move on past a present reading, before the channel does."""
    excursions, is_gross = channel.excursions, _excess(channel, reading.y) > 0
    if learning:
        if _is_next_count(channel, reading.y) or _is_next_peak(channel, reading.y):
            extremes.widen(channel.extremes.healthy, reading.y, reading.description.step)
        excursions.recent = excursions.recent * _KEPT + (is_gross and excursions.since > _APART)
        excursions.largest *= _KEPT
        if is_gross:
            _note_size(excursions, _beyond(channel, reading.y))
    excursions.since = 0 if is_gross else excursions.since + 1


@inner
def _note_size(excursions: Record, beyond: float) -> None:
    if excursions.largest == 0 or excursions.since > _LONG_STILL:
        excursions.largest = beyond
    else:
        excursions.largest = max(excursions.largest, min(beyond, _MOST_GROWTH * excursions.largest))


@inner
def _is_next_count(channel: Record, y: float) -> bool:
    """Whether, on a feed of small counts, the count above the healthy range has come for a second time."""
    healthy, ever, scales = channel.extremes.healthy, channel.extremes.ever, channel.engine.scales
    is_next = healthy.high < y <= healthy.high + _NEXT * scales.resolution
    return is_next and y <= ever.high + 0.5 * scales.resolution and scales.moves >= FIRST


@inner
def _is_next_peak(channel: Record, y: float) -> bool:
    """Whether a sudden reading passes the healthy range of a heavy tail, but not by far."""
    scales = channel.engine.scales
    extent = extremes.extent_towards(channel.extremes.healthy, scales["mean"], y)
    is_heavy = extent > _HEAVY_TAIL * scales.spread and scales.moves >= FIRST
    return is_heavy and channel.quarantine.age == 0 and 0 < _beyond(channel, y) < _NEXT_PEAK * extent
