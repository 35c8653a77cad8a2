"""From odd readings to incidents: one alarm for each event, with a reason.

An event is a run of odd readings. It becomes an incident once the user's settings let it raise an alarm.
"""

from online_markov._core.jit import Record, inner, layout
from online_markov.detect import evidence, kinds
from online_markov.detect.verdict import (
    BROKEN_RELATION,
    DRIFT,
    LEVEL_SHIFT,
    NOISIER,
    OUT_OF_SEASON,
    QUIETER,
    SPIKE,
    STUCK,
)
from online_markov.predictor.history import LENGTH, ago

KEPT = 32  # latest incidents remembered
CALM = 8  # ordinary readings in a row that end an event, with four more for each odd one that it had
REVIEW = 12  # readings after which a jump shows what it was

EVENT = layout(
    active="?",
    reported="?",
    scheduled="?",  # it is like the event before, and as far from it as that was from its own
    start="i8",
    interval="i8",  # readings since the start of the event before
    age="i8",  # readings of its channel since it began
    odd="i8",  # readings in it beyond the threshold
    calm="i8",
    channel="i8",
    reason="i8",
    level="f8",  # where the channel was before it
    noise="f8",  # and its typical miss
    jump="f8",  # its first reading, less that level
    farthest="f8",  # from that level
    largest="f8",  # its largest miss, fading
    displaced="i8",  # readings that stayed where the jump went
    rough="i8",  # readings that moved by far more than usual
)
INCIDENT = layout(
    start="i8",
    peak="i8",
    end="i8",
    start_time="f8",
    peak_time="f8",
    end_time="f8",
    score="f8",
    reason="i8",
    channel="i8",
)


@inner
def begin(event: Record, channel: Record, reading: Record, index: int, position: int) -> None:
    """Start an event at an odd reading of the channel numbered `index`."""
    interval, earlier = position - event.start, event.jump if index == event.channel else 0.0
    on_time = 4 * CALM < interval < LENGTH and abs(interval - event.interval) <= 0.02 * interval
    event.start, event.interval = position, interval if earlier else 0
    event.active, event.reported, event.channel = True, False, index
    event.age = event.odd = event.calm = event.displaced = event.rough = 0

    jumped = _jumped(channel, reading)
    event.reason, event.noise = _diagnose(channel, reading, jumped), channel.engine.scales.error
    if jumped or event.reason == BROKEN_RELATION:
        event.level = reading.frame.predicted
    else:
        event.level = reading.frame.seasonal if event.reason == OUT_OF_SEASON else channel.baseline
    event.jump, event.farthest, event.largest = reading.y - event.level, 0.0, 0.0
    event.scheduled = on_time and earlier != 0 and 0.5 < event.jump / earlier < 1.5


@inner
def is_new(event: Record, channel: Record, reading: Record, index: int, threshold: float) -> bool:
    """Whether a reading inside an event is a fault of its own: a bigger jump, and not the way back."""
    miss = abs(reading.y - reading.frame.predicted)
    if reading.sudden < threshold + 2 or (event.reported and event.age < REVIEW // 2):
        return False
    if index != event.channel:
        return miss > 8 * channel.engine.context.recent_error
    return miss > 2 * event.largest and abs(reading.y - event.level) > 0.5 * miss


@inner
def is_over(event: Record, own: Record, oddest: Record) -> bool:
    """Whether the event's channel is back to normal, and it is another that is odd now."""
    return event.age >= 8 * REVIEW and own.present and own.evidence < 0.3 * oddest.evidence


@inner
def is_creeping(event: Record, reading: Record) -> bool:
    """Whether a silenced drift is still growing. The ranks get used to it, but it may yet come to matter."""
    return not event.reported and event.reason == DRIFT and abs(reading.y - event.level) > event.farthest


@inner
def matters(event: Record, reading: Record, direction: float, min_deviation: float) -> bool:
    """Whether the user wants to hear of an event, judged at one of its readings."""
    if event.scheduled and event.age < event.interval // 2:
        return False
    if event.reason in (STUCK, QUIETER) or (direction == 0 and min_deviation == 0):
        return True
    deviation = reading.y - event.level
    if event.age > 0 and abs(deviation) < max(6 * event.noise, 0.25 * abs(event.jump)):
        return False  # the way back from a silenced jump
    return (direction == 0 or deviation * direction > 0) and abs(deviation) >= min_deviation


@inner
def follow(event: Record, channel: Record, reading: Record) -> None:
    """Take in a reading of the event's channel, and revise the reason."""
    event.largest = max(event.largest * 0.97, abs(reading.y - reading.frame.predicted))
    event.farthest = max(event.farthest, abs(reading.y - event.level))
    if 0 < event.age <= REVIEW:
        step = abs(reading.y - channel.engine.context.last)
        event.displaced += event.jump != 0 and (reading.y - event.level) / event.jump > 0.5
        event.rough += event.age > 2 and step > 3 * channel.engine.scales.step
    if event.age == REVIEW and event.reason in (SPIKE, NOISIER):
        if event.displaced >= REVIEW - 1:
            event.reason = LEVEL_SHIFT if event.reason == SPIKE or event.rough else DRIFT
        elif event.rough >= 3:
            event.reason = NOISIER
    if reading.signals[kinds.REPEATS] >= REVIEW and evidence.strongest(reading, kinds.REPEATS) > 10:
        event.reason = STUCK
    event.age += 1


@inner
def _jumped(channel: Record, reading: Record) -> bool:
    """Whether this very reading is the departure, rather than the last step of a slow one."""
    miss = abs(reading.y - reading.frame.predicted)
    most = miss > (0.4 if reading.sudden > 6 else 0.7) * abs(reading.y - channel.baseline)
    return miss > 3 * channel.engine.scales.error and (most or reading.sudden > 10)


@inner
def _diagnose(channel: Record, reading: Record, jumped: bool) -> int:
    """The reason of the kind of evidence that counts most, made to fit what the feed is like."""
    engine, top = channel.engine, 0
    for k in range(kinds.COUNT):
        if _share(reading, k) > _share(reading, top):
            top = k
    reason, season = kinds.REASON[top], engine.season
    periodic = season.period > 3 or season.given_seconds > 0 or season.given_count > 0
    usual_level = evidence.strongest(reading, kinds.LEVEL) < 7
    if reason == QUIETER and reading.signals[kinds.REPEATS] >= 3:
        return STUCK
    if reason in (STUCK, QUIETER):
        return reason
    if reason == BROKEN_RELATION and reading.sudden < 0.5 * reading.findings[top].rarity:
        return reason
    if jumped:
        # A move that the feed does make, but not at this point of its period.
        reach = 1.5 * engine.scales.largest
        usual_step = abs(reading.y - ago(engine.context.history, 1)) < reach
        usual_level = usual_level or abs(reading.y - engine.context.local_mean) < reach
        return OUT_OF_SEASON if periodic and usual_level and usual_step else SPIKE
    if reason in (DRIFT, OUT_OF_SEASON) and usual_level:
        return OUT_OF_SEASON if periodic else DRIFT
    return NOISIER if usual_level else DRIFT


@inner
def _share(reading: Record, k: int) -> float:
    return kinds.ALARM_WEIGHT[k] * reading.findings[k].rarity ** 2
