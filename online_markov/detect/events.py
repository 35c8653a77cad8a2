"""An event: a run of odd readings of one channel, with what it looks like so far.

An event becomes an incident once the user's settings let it raise an alarm.
"""

import math

from online_markov._core.jit import Record, inner, layout
from online_markov.detect import band, catalogue, extremes, guards, head, lessons, reasons
from online_markov.detect.reasons import FITTED_REASONS

_ONSET = 3  # For this many first readings, a level shift cannot be told from a spike.
_HELD = 6  # This many readings must stay where a jump went, for it to be a level shift.
_HELD_WINDOW = 2 * _HELD  # Those are counted among this many first readings, as noise may hide some.
_DISPLACED = 0.5  # A reading has stayed if it is nearer to where the jump went than to where it began.
# Another reason needs this many times the votes of the present one, so that it does not flap.
_REVISION = 1.3
_WEAK_VOTE = 0.2  # A reading at the onset, or back at the old level, says little and votes with this weight.
_STUCK_RUN = 12  # A stuck sensor gives at least this many equal readings.
_RARE_RUN = 0.01  # Such a run must also be this rare on its feed.
_LARGEST_KEPT = 0.97  # This share of an event's largest miss is kept at each reading, so that it fades.
_NEW_RATIO = 2  # Inside an event, a jump must be this many times that miss to be a fault of its own.
_NEW_MISSES = 8.0  # It must also exceed this many typical misses.
_NEARER = 0.5  # A jump that lands within this share of its size from the old level is the way back.
_SETTLING = 6  # For this many readings after an alarm, a larger jump is still part of it.
_LEAP = 0.8  # This is the head's input for a step a tenth larger than the largest healthy one.
_UNSEEN = 0.1  # A level this share of the healthy range beyond it is usual at no time of day.
_SMOOTH = 2.0  # A feed whose typical step is this many typical misses keeps its slope through a jump.
_HOME = 0.25  # A reading within this share of a jump from where the feed was is back there.
_UNDONE = 0.35  # A reverse jump undoes a jump if their sizes agree to within this share.
_LONGEST_SHIFT = 20_000  # After this many readings, a jump back is no longer taken for a recovery.
_ECHO = 128  # For this many readings after an incident, a like one may be the same, flaring up again.
_ON_TIME = 0.02  # A third event is on schedule if its interval is within this share of the one before.
_SHORTEST_SCHEDULE = 32  # Events fewer than this many readings apart are one burst, and no schedule.
_MOST_TURNS = 4  # That interval may also be this many times as long, but then the share is of one turn.
_SAME_SIZE = 0.5  # A scheduled jump is within this share of the size of the one before.

EVENT = layout(
    likeness=lessons.LIKENESS,  # its channel and reason among the rest
    before=band.RANGE,  # what was expected as it began
    votes=("f8", FITTED_REASONS),
    sizes=("f8", FITTED_REASONS),  # the highest value of each reason's summary
    start="i8",
    interval="i8",  # readings of its channel since the start of the event before
    age="i8",  # readings of its channel since it began
    calm="i8",  # readings since the last that kept it open
    jump="f8",  # its first reading, less what was expected
    slope="f8",  # of a smooth feed as it began; 0 for a noisy one
    largest="f8",  # its largest miss, fading
    displaced="i8",  # readings that stayed where the jump went
    active="?",
    reported="?",
    jumped="?",  # it began with a jump
    unprecedented="?",  # it has a first step or a level that no time of day would make usual
    returned="?",  # and that jump has been undone
    echo="?",  # it came with no jump, soon after an incident on its channel
    recovery="?",  # it undoes the level shift of the event before
    ruled="?",  # a rule or a lesson began it, and gave its reason
    scheduled="?",  # it is like the event before, and as far from it as that was from its own
)


@inner
def begin(event: Record, channel: Record, reading: Record, index: int, position: int, ruled: int) -> None:
    """Start an event on the channel numbered `index`. `ruled` is a rule's reason, or NO_REASON."""
    likeness = event.likeness
    earlier_jump = event.jump if index == likeness.channel else 0.0
    interval = round((position - event.start) / guards.rows_per_reading(channel))
    earlier_reason = likeness.reason
    earlier_sign = likeness.sign
    is_on_time = _is_on_time(interval, event.interval)
    was_displaced = event.jumped and not event.returned and event.displaced >= _HELD
    is_soon = event.reported and index == likeness.channel and interval - likeness.length < _ECHO
    event.start = position
    if not is_on_time:
        event.interval = interval
    if not earlier_jump:
        event.interval = 0
    event.active = True
    event.reported = event.jumped = event.unprecedented = event.returned = event.scheduled = False
    event.recovery = event.echo = False
    event.ruled = ruled != reasons.NO_REASON
    event.age = event.calm = event.displaced = likeness.length = 0
    event.jump = event.slope = event.largest = likeness.sign = likeness.jump = 0.0
    event.before.expected = event.before.low = event.before.high = 0.0
    for k in range(FITTED_REASONS):
        event.votes[k] = event.sizes[k] = 0.0
    likeness.channel = index
    likeness.reason = ruled if event.ruled else reading.reason
    likeness.magnitude = reading.transition
    if not reading.present:
        return
    event.jumped = band.has_jumped(channel, reading)
    is_leap = reading.description.novelties[extremes.STEP] > _LEAP
    event.unprecedented = is_leap or _is_unprecedented(channel, reading)
    if not event.ruled:
        likeness.reason = _first_reason(channel, reading, event.jumped)
    if reading.untimely and not event.unprecedented and not event.ruled:
        likeness.reason = reasons.OUT_OF_SEASON
    _rule_out_season(event)
    band.before_fault(channel, reading, likeness.reason, event.before)
    event.jump = reading.y - event.before.expected
    event.recovery = was_displaced and interval < _LONGEST_SHIFT and _undoes(event.jump, earlier_jump)
    event.returned = event.recovery
    scales = channel.engine.scales
    if event.jumped and scales.step > _SMOOTH * scales.error:
        event.slope = event.before.expected - channel.engine.context.last
    likeness.sign = math.copysign(1.0, event.jump)
    is_like = likeness.reason == earlier_reason or likeness.sign == earlier_sign
    event.echo = is_soon and is_like and not event.jumped and likeness.reason != reasons.SPIKE
    is_same_size = earlier_jump != 0 and 1 - _SAME_SIZE < event.jump / earlier_jump < 1 + _SAME_SIZE
    event.scheduled = is_on_time and is_same_size and not event.ruled
    event.ruled |= reading.untimely and not event.unprecedented


@inner
def _is_on_time(interval: int, period: int) -> bool:
    """Whether an interval is a few whole periods. A pulse that is only just odd skips some turns."""
    if period <= _SHORTEST_SCHEDULE:
        return False
    turns = round(interval / period)
    return 0 < turns <= _MOST_TURNS and abs(interval - turns * period) <= _ON_TIME * period


@inner
def follow(event: Record, channel: Record, reading: Record, is_notable: bool) -> None:
    """Take in a present reading of the event's channel. A notable one votes on its reason."""
    likeness = event.likeness
    values = reading.description.values
    event.largest = max(event.largest * _LARGEST_KEPT, abs(reading.y - reading.frame.predicted))
    is_displaced = event.jump != 0 and _departure(event, reading) / event.jump > _DISPLACED
    event.returned |= event.age > 0 and _is_way_back(event, channel, reading)
    event.displaced += is_displaced and event.age < _HELD_WINDOW
    if is_notable:
        for k in range(FITTED_REASONS):
            if values[lessons.MEASURE[k]] > event.sizes[k]:
                event.sizes[k] = values[lessons.MEASURE[k]]
        if not event.ruled:
            _vote(event, reading)
    event.unprecedented |= _is_unprecedented(channel, reading)
    _rule_out_season(event)
    if likeness.reason == reasons.SPIKE and event.displaced >= _HELD and not event.returned:
        likeness.reason = reasons.LEVEL_SHIFT  # even if the readings at the new level are no longer odd
    if likeness.reason <= FITTED_REASONS:
        likeness.magnitude = event.sizes[likeness.reason - 1]
        likeness.jump = event.sizes[reasons.SPIKE - 1]
    event.age += 1


@inner
def is_new(event: Record, channel: Record, reading: Record, index: int) -> bool:
    """Whether an odd reading inside an event is a fault of its own: a bigger jump, and not the way back."""
    if not reading.present or (event.reported and event.age < _SETTLING and event.calm == 0):
        return False
    if index != event.likeness.channel:
        return band.has_jumped(channel, reading) and event.calm >= _SETTLING
    miss = abs(reading.y - reading.frame.predicted)
    typical_miss = max(channel.engine.context.steady_error, channel.engine.scales.error)
    is_large = miss > _NEW_RATIO * event.largest and miss > _NEW_MISSES * typical_miss
    is_near = abs(reading.y - event.before.expected) < _NEARER * miss
    is_way_back = is_near or _is_way_back(event, channel, reading)
    came_unstuck = event.likeness.reason in (reasons.STUCK, reasons.QUIETER) and event.calm < _SETTLING
    return is_large and not is_way_back and not came_unstuck and event.likeness.reason != reasons.BEYOND_LIMIT


@inner
def matters(event: Record, channel: Record, reading: Record) -> bool:
    """Whether the channel's settings let an event raise an alarm, judged at one of its odd readings."""
    guard = channel.guard
    reason = event.likeness.reason
    if (event.recovery and reason != reasons.STUCK) or (event.scheduled and event.age < event.interval // 2):
        return False
    is_unfiltered = guard.direction == 0 and guard.min_deviation == 0
    if is_unfiltered or not reading.present or reason in (reasons.STUCK, reasons.QUIETER):
        return True
    deviation = reading.y - event.before.expected
    if reason == reasons.BROKEN_RELATION and not math.isnan(reading.implied):
        deviation = reading.y - reading.implied
    if event.age > 1 and abs(deviation) < max(event.before.high - event.before.low, _HOME * abs(event.jump)):
        return False  # the way back from a silenced departure
    return guards.is_wanted(guard, deviation)


@inner
def _is_way_back(event: Record, channel: Record, reading: Record) -> bool:
    is_home = abs(_departure(event, reading)) < _HOME * abs(event.jump)
    step = reading.y - channel.engine.context.last - event.slope
    return is_home or (not event.returned and _undoes(step, event.jump))


@inner
def _departure(event: Record, reading: Record) -> float:
    """How far a reading is from where the feed was heading before the event."""
    return reading.y - event.before.expected - event.slope * min(event.age, _HELD_WINDOW)


@inner
def _undoes(change: float, jump: float) -> bool:
    return abs(change + jump) < _UNDONE * abs(jump)


@inner
def _is_unprecedented(channel: Record, reading: Record) -> bool:
    """Whether a reading lies well outside the range of healthy ones."""
    healthy = channel.extremes.healthy
    return max(reading.y - healthy.high, healthy.low - reading.y) > _UNSEEN * (healthy.high - healthy.low)


@inner
def _rule_out_season(event: Record) -> None:
    """What is usual at no time cannot be out of season."""
    if event.unprecedented and event.likeness.reason == reasons.OUT_OF_SEASON:
        event.likeness.reason = reasons.SPIKE if event.jumped else reasons.DRIFT


@inner
def _first_reason(channel: Record, reading: Record, jumped: bool) -> int:
    if _is_stuck(reading):
        return reasons.STUCK
    if jumped and reading.reason in (reasons.LEVEL_SHIFT, reasons.DRIFT, reasons.STUCK, reasons.QUIETER):
        return reasons.SPIKE
    return reading.reason


@inner
def _vote(event: Record, reading: Record) -> None:
    """Add the head's probabilities for each reason, and revise the event's."""
    outputs = reading.activations.outputs
    votes = event.votes
    likeness = event.likeness
    highest = outputs[head.FIRST_REASON + reading.reason - 1]
    total = 0.0
    for k in range(FITTED_REASONS):
        total += math.exp(outputs[head.FIRST_REASON + k] - highest)
    is_held = event.displaced >= _HELD and event.displaced >= min(event.age, _HELD_WINDOW) - 1
    is_back = event.jumped and abs(_departure(event, reading)) < _HOME * abs(event.jump)
    weight = _WEAK_VOTE if event.age < _ONSET or is_back else 1.0
    best = 0
    for k in range(FITTED_REASONS):
        votes[k] += weight * math.exp(outputs[head.FIRST_REASON + k] - highest) / total
        best = k if votes[k] > votes[best] else best
    reason = best + 1 if votes[best] > _REVISION * votes[likeness.reason - 1] else likeness.reason
    if _is_stuck(reading):
        reason = reasons.STUCK
        votes[reason - 1] = votes[best] + 1
    elif reason == reasons.STUCK and likeness.reason != reasons.STUCK:
        reason = likeness.reason
    elif reason == reasons.SPIKE or (event.jumped and _may_be_shift(event, reason, is_held)):
        reason = reasons.LEVEL_SHIFT if is_held or likeness.reason == reasons.LEVEL_SHIFT else reasons.SPIKE
    if event.age >= _ONSET:
        likeness.reason = reason


@inner
def _may_be_shift(event: Record, reason: int, is_held: bool) -> bool:
    """Whether the head's reason for an event that began with a jump gives way to how long the jump lasted."""
    if reason == reasons.OUT_OF_SEASON:
        return event.unprecedented
    if reason in (reasons.NOISIER, reasons.QUIETER):
        return is_held and not event.returned
    return reason not in (reasons.STUCK, reasons.BROKEN_RELATION)


@inner
def _is_stuck(reading: Record) -> bool:
    run = catalogue.OF_RUN
    return reading.description.values[run] >= _STUCK_RUN and reading.ranking.conditional[run] < _RARE_RUN
