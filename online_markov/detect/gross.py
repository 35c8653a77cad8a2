"""A floor under the evidence of a reading that lies far outside everything healthy, or off a schedule.

The head takes two or three like faults for a habit of the feed, since simulated feeds have such habits.
A gross fault must go on alarming, unless it comes on a schedule or very often.
"""

import math

from online_markov._core.jit import Record, inner, layout
from online_markov.detect import catalogue as c
from online_markov.detect import extremes, tables
from online_markov.predictor.scales import FIRST

_MARGIN = 0.75  # of the healthy range, beyond it: about 10 standard deviations of normal noise
_EVIDENCE = 1.6  # at that margin: just enough for an alarm at the default rate
_SLOPE = 6.0  # for each factor e in the margin, with no end, so that a wild reading alarms at any rate
_YOUTH = 150.0  # readings, at which that margin is doubled, as a short range says little of a heavy tail
_FIRST_MOVE = 0.8  # as a log of the margin
_NEXT = 1.5  # steps of the resolution that hold the next count, even once the range has faded
_LONG_STILL = 1_000  # readings without a move, after which the next counts as a first one again
_FIRST_SCHEDULE = 1_000  # readings, before which a period may be a coincidence
_HABIT = 6.0  # recent excursions, from which they are the feed's habit: about one in 500 readings
_KEPT = 0.5 ** (1 / 2_000)  # of that count, at each reading
_APART = 16  # readings between two excursions
_LARGE_STEP = 0.4  # as the head's input gives it: three quarters of the largest healthy step
_OFF_CYCLE = 1.2  # likewise: about twice the farthest that a reading has been from earlier periods
_OFF_HOURS = 1.8  # likewise: over three times the most that activity has passed the calendar's
_RARE = 2e-4  # the tail probability of that distance, which a short history cannot give
_FEWEST_DAYS = 3  # whose median one faulty day cannot sway
_EXPLAINED = 0.3  # of a jump, within which earlier periods or days had the same

EXCURSIONS = layout(recent="f8", since="i8")  # their fading count, and the readings since the last


@inner
def enforce(channel: Record, reading: Record, lift: float) -> None:
    """Raise a judged reading's evidence to the floor, if it is gross. The floor rises with the `lift`."""
    if reading.returning:
        return
    reading.untimely = channel.learned >= _FIRST_SCHEDULE and (
        _is_misplaced(reading) or _is_restless(reading)
    )
    if reading.untimely:
        reading.evidence = max(reading.evidence, _EVIDENCE + lift)
    excess = _excess(channel, reading.y)
    if excess > 0 and channel.excursions.recent <= _HABIT and not _is_expected(channel, reading):
        reading.evidence = max(reading.evidence, _EVIDENCE + lift + _SLOPE * excess)


@inner
def _excess(channel: Record, y: float) -> float:
    """The log of a reading's margin beyond the healthy range, over the least gross margin; or 0."""
    healthy, ever = channel.extremes.healthy, channel.extremes.ever
    if healthy.low != healthy.high:
        return _excess_over(healthy, channel, y)
    if y == healthy.low:
        return 0.0
    # A feed that has never moved has no scale, so its first move is gross, but only just.
    if ever.low >= ever.high:
        return _FIRST_MOVE
    is_rare = channel.excursions.since > _LONG_STILL
    return max(_excess_over(ever, channel, y), _FIRST_MOVE * is_rare)


@inner
def _excess_over(span: Record, channel: Record, y: float) -> float:
    scales = channel.engine.scales
    beyond = max(y - span.high, span.low - y) - scales.resolution  # one more count is no gross fault
    least = _MARGIN * (1 + _YOUTH / (channel.learned + 1)) * (span.high - span.low + scales.spread)
    return math.log(beyond) - math.log(least) if beyond > least > 0 else 0.0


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
    over_record = reading.activations.inputs[tables.OVER_RECORD * c.COUNT + c.OF_CYCLE]
    return is_large and over_record > _OFF_CYCLE and reading.ranking.marginal[c.OF_CYCLE] < _RARE


@inner
def _is_restless(reading: Record) -> bool:
    """Whether the feed keeps moving at an hour at which it has been still on every earlier day."""
    over_record = reading.activations.inputs[tables.OVER_RECORD * c.COUNT + c.OF_DAY_ACTIVITY]
    is_known = reading.description.outlook.weeks > 0
    return is_known and over_record > _OFF_HOURS and reading.ranking.marginal[c.OF_DAY_ACTIVITY] < _RARE


@inner
def count(channel: Record, reading: Record, learning: bool) -> None:
    """Move on past a present reading, before the channel does."""
    excursions, is_gross = channel.excursions, _excess(channel, reading.y) > 0
    if learning:
        _admit_next_count(channel, reading)
        excursions.recent = excursions.recent * _KEPT + (is_gross and excursions.since > _APART)
    excursions.since = 0 if is_gross else excursions.since + 1


@inner
def _admit_next_count(channel: Record, reading: Record) -> None:
    """On a feed of small counts, take the next count into the healthy range when it comes again."""
    healthy, ever, scales = channel.extremes.healthy, channel.extremes.ever, channel.engine.scales
    is_next = healthy.high < reading.y <= healthy.high + _NEXT * scales.resolution
    if is_next and reading.y <= ever.high + 0.5 * scales.resolution and scales.moves >= FIRST:
        healthy.high = reading.y
        healthy.step = max(healthy.step, reading.description.step)
