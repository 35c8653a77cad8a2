"""The detector's compiled step. Every method of MarkovDetector runs through `run`.

A row is assessed, which changes nothing but working space; then decided on, which may open an incident;
and then absorbed.
"""

import math

import numpy as np

from online_markov._core.jit import Record, compiled_step, inner, layout
from online_markov._core.memory import array_at
from online_markov.detect import (
    band,
    calibration,
    channel,
    gross,
    guards,
    incidents,
    kinds,
    machine,
    pooling,
    reasons,
    restart,
    severity,
    states,
)
from online_markov.detect.lessons import LESSON
from online_markov.predictor import clock, engine

# How far a call goes. SCORE gives only the score and JUDGE the whole verdict; neither changes the model.
SCORE, JUDGE, ADVANCE, LEARN = range(4)
DEFAULT_RATE = 1e-4  # also stands in for a rate per time until the pace of the feed is known
_HIGHEST_RATE = 0.1
_LOWEST_RATE = 1e-15
_DAYLIGHT_SAVING = 3_600.0  # seconds; a larger change of offset is a change in how times are written
_LABEL_SEVERITY = 3.0  # by which the head's severity typically exceeds its evidence

# What a detector keeps apart from its channels.
DETECTOR = layout(
    calibration=calibration.CALIBRATION,
    log=incidents.LOG,
    lingering=severity.LINGERING,
    restart=restart.RESTART,
    clock=clock.CLOCK,
    rate="f8",  # false alarms per reading, or
    rate_per_second="f8",
    position="i8",  # rows so far
    bursting="i8",  # the oddest channel of the latest row that the calibration has seen
    offset="f8",  # of the local clock from UTC at the latest row; NaN before the first
    shift="f8",  # the sum of its changes for daylight saving
    muted_until="f8",  # minus infinity when not muted
)
# Working space that outlasts a call, so that `learn_one` need not assess the row that `score_one` has.
WORKSPACE = layout(
    row=incidents.ROW,
    trial=incidents.LOG,  # a copy, for JUDGE
    shown=band.RANGE,
    evidence="f8",
    lingering="f8",
    assessed="?",
    rebuild="?",  # a channel has turned out to be of another kind
)
# Where a detector's arrays lie, and their sizes. Through these, one call can reach thousands of detectors.
HANDLE = layout(
    detector="u8",
    workspace="u8",
    channels="u8",
    readings="u8",
    labels="u8",
    lessons="u8",
    inverse="u8",
    work="u8",
    channel_count="i8",
    label_count="i8",
    lesson_count="i8",
    inverse_size="i8",
    work_rows="i8",
    work_columns="i8",
)


@compiled_step
def run(
    handles: np.ndarray,
    ends: np.ndarray,
    weights: np.ndarray,
    values: np.ndarray,
    times: np.ndarray,
    rows: np.ndarray,
    out: np.ndarray,
    first: int,
    mode: int,
    with_band: bool,
) -> int:
    """Judge `values[rows[first:]]`, one column a channel, into the same rows of `out`.

    Each of `handles` takes the next stretch of `rows`, up to its entry in `ends`. `times` holds epoch
    seconds and UTC offsets in its two rows. The run stops after an alarm, and when a channel must be
    rebuilt. It then gives the place in `rows` to go on from, and otherwise 0.
    """
    for i in range(len(handles)):
        if first < ends[i]:
            own_rows = rows[first : ends[i]]
            done = _run_detector(handles[i], weights, values, times, own_rows, out, mode, with_band)
            if done:
                return first + done
            first = ends[i]
    return 0


@inner
def _run_detector(
    handle: Record,
    weights: np.ndarray,
    values: np.ndarray,
    times: np.ndarray,
    rows: np.ndarray,
    out: np.ndarray,
    mode: int,
    with_band: bool,
) -> int:
    """`run` for one detector."""
    detector = array_at(handle.detector, (1,), DETECTOR)[0]
    space = array_at(handle.workspace, (1,), WORKSPACE)[0]
    channels = array_at(handle.channels, (handle.channel_count,), channel.CHANNEL)
    readings = array_at(handle.readings, (handle.channel_count,), channel.READING)
    labels = array_at(handle.labels, (handle.label_count,), states.STATES)
    lessons = array_at(handle.lessons, (handle.lesson_count,), LESSON)
    inverse = array_at(handle.inverse, (handle.inverse_size, handle.inverse_size), np.float64)
    work = array_at(handle.work, (handle.work_rows, handle.work_columns), np.float64)
    for place in range(len(rows)):
        row = rows[place]
        verdict, t = out[row], times[0, row]
        if not (space.assessed and _is_same_row(space, readings, values, row, t)):
            for i in range(len(channels)):
                channel.convert(channels[i], readings[i], values[row, i], t + detector.shift)
            space.row.time = t
            space.assessed = False
        verdict.muted = _is_muted(detector, channels, readings, t, mode)
        if verdict.muted:
            _clear(verdict, channels)
        else:
            if not space.assessed:
                _assess(detector, space, channels, readings, labels, inverse, work, weights[0])
            verdict.score = space.row.score
            if mode != SCORE:
                if mode == JUDGE:
                    space.trial = detector.log
                log = space.trial if mode == JUDGE else detector.log
                _decide(log, space, channels, readings, lessons, verdict, with_band)
        if mode <= JUDGE:
            return int(mode == JUDGE and verdict.alarm)
        if verdict.muted:
            for i in range(len(channels)):
                restart.skip(channels[i], readings[i], labels, t + detector.shift)
        else:
            _absorb(detector, space, channels, readings, labels, inverse, work, mode == LEARN)
        space.assessed = False
        detector.position += 1
        _follow_local_clock(detector, channels, t, times[1, row])
        if verdict.alarm or space.rebuild:
            return place + 1
    return 0


@inner
def alarm_rate(rate: float, rate_per_second: float, pace: float) -> float:
    """False alarms per reading. `pace` is the seconds between readings, or 0 while it is unknown."""
    if rate_per_second == 0:
        return rate
    if not pace > 0:
        return DEFAULT_RATE
    return max(min(rate_per_second * pace, _HIGHEST_RATE), _LOWEST_RATE)


@inner
def _is_same_row(space: Record, readings: Record, values: np.ndarray, row: int, t: float) -> bool:
    for i in range(len(readings)):
        if not _is_same(readings[i].conversion.raw, values[row, i]):
            return False
    return _is_same(space.row.time, t)


@inner
def _is_same(a: float, b: float) -> bool:
    return a == b or (math.isnan(a) and math.isnan(b))


@inner
def _is_muted(detector: Record, channels: Record, readings: Record, t: float, mode: int) -> bool:
    """Whether a row falls in a planned stop or the restart after it. A query takes the restart for over."""
    if detector.muted_until > -math.inf:
        if not t >= detector.muted_until:
            return True
        if mode > JUDGE:
            detector.muted_until = -math.inf
            restart.begin(detector.restart)
    if detector.restart.age == 0 and detector.muted_until == -math.inf:
        return False
    if mode <= JUDGE:
        return not restart.is_usual(channels, readings)
    return not _has_reading(readings) or restart.follow(detector.restart, channels, readings)


@inner
def _has_reading(readings: Record) -> bool:
    count = 0
    for reading in readings:
        count += not math.isnan(reading.conversion.raw)
    return count > 0


@inner
def _assess(
    detector: Record,
    space: Record,
    channels: Record,
    readings: Record,
    labels: Record,
    inverse: np.ndarray,
    work: np.ndarray,
    weights: Record,
) -> None:
    row, t = space.row, space.row.time + detector.shift
    machine.weigh(channels, readings, inverse, work, weights, t)
    for i in range(len(channels)):
        if readings[i].judged and readings[i].present:
            channel.conclude(channels[i], readings[i], detector.calibration)
        elif channels[i].meter.kind == kinds.STATE and not math.isnan(readings[i].conversion.raw):
            _weigh_label(detector, channels[i], readings[i], labels[channels[i].labels], row)
    row.oddest, space.evidence = pooling.pool(readings)
    row.score, row.p_value = 0.0, 1.0
    if row.oddest >= 0:
        row.score, space.lingering = severity.score(detector.lingering, channels, readings)
        row.p_value = calibration.p_value(detector.calibration, space.evidence)
    row.position = detector.position
    row.rate = alarm_rate(detector.rate, detector.rate_per_second, detector.clock.pace)
    if row.p_value <= row.rate:
        row.bar = calibration.evidence_at(detector.calibration, row.rate) + pooling.handicap(len(channels))
    space.assessed = True


@inner
def _label_time(detector: Record, row: Record) -> float:
    """What dwell times are measured on: real time, which daylight saving does not move, or else rows."""
    return float(detector.position) if math.isnan(row.time) and math.isnan(detector.clock.time) else row.time


@inner
def _weigh_label(detector: Record, own: Record, reading: Record, labels: Record, row: Record) -> None:
    code = int(reading.conversion.raw)
    t = _label_time(detector, row)
    p, reading.reason, reading.frame.density = states.judge(labels, code, t, row.time + detector.shift)
    reading.evidence = calibration.evidence_at(detector.calibration, p)
    severity.set_from_logit(reading, reading.evidence + _LABEL_SEVERITY)
    reading.transition = states.transition_code(labels, code, reading.reason)
    reading.judged = channel.is_ready(own)


@inner
def _decide(
    log: Record,
    space: Record,
    channels: Record,
    readings: Record,
    lessons: Record,
    verdict: Record,
    with_band: bool,
) -> None:
    event, row = log.event, space.row
    _clear(verdict, channels)
    verdict.score, verdict.p_value = row.score, row.p_value
    verdict.channel = max(row.oddest, 0)
    if _has_reading(readings):
        verdict.alarm = incidents.watch(log, channels, readings, lessons, row)
    is_incident = event.reported and (event.active or verdict.alarm)
    if is_incident:
        verdict.incident = log.count
        verdict.reason = event.likeness.reason
        verdict.channel = event.likeness.channel
    for i in range(len(channels) if verdict.alarm else 0):
        readings[i].expected = math.nan
        if readings[i].present and channels[i].engine.seen > 0:
            band.before_fault(channels[i], readings[i], readings[i].reason, space.shown)
            readings[i].expected = kinds.shown(readings[i].conversion, space.shown.expected)
    own, reading, shown = channels[verdict.channel], readings[verdict.channel], space.shown
    if own.meter.kind == kinds.STATE and not math.isnan(reading.conversion.raw):
        verdict.surprise = -math.log(reading.frame.density)
    if own.engine.seen == 0:
        return
    if reading.present:
        verdict.surprise = band.surprise(own, reading)
    if is_incident and event.calm == 0 and reading.present:
        _expected_in_incident(event, own, reading, verdict.alarm, shown)
    else:
        band.around_forecast(own, reading, shown)
    verdict.expected = reading.expected = kinds.shown(reading.conversion, shown.expected)
    if with_band or verdict.alarm:
        verdict.low = kinds.shown(reading.conversion, shown.low)
        verdict.high = kinds.shown(reading.conversion, shown.high)


@inner
def _expected_in_incident(event: Record, own: Record, reading: Record, alarm: bool, shown: Record) -> None:
    reason = event.likeness.reason
    is_from_onset = reason in (reasons.SPIKE, reasons.LEVEL_SHIFT) or (alarm and reason == reasons.DRIFT)
    if is_from_onset and not (alarm and band.holds(event.before, reading.y)):
        band.copy(event.before, shown)
    else:
        band.before_fault(own, reading, reason, shown)


@inner
def _clear(verdict: Record, channels: Record) -> None:
    """The verdict on a row that is not judged."""
    verdict.score, verdict.p_value = 0.0, 1.0
    verdict.alarm = verdict.ready = False
    verdict.incident = verdict.reason = verdict.channel = 0
    verdict.surprise = verdict.expected = verdict.low = verdict.high = math.nan
    for own in channels:
        verdict.ready |= channel.is_ready(own)


@inner
def _absorb(
    detector: Record,
    space: Record,
    channels: Record,
    readings: Record,
    labels: Record,
    inverse: np.ndarray,
    work: np.ndarray,
    learning: bool,
) -> None:
    row, event, t = space.row, detector.log.event, space.row.time + detector.shift
    if row.oddest >= 0:
        detector.lingering.severity = space.lingering
        if learning and readings[row.oddest].present:  # the evidence of a label is a p-value already
            _calibrate(detector, space, channels, readings)
    if _has_reading(readings):
        clock.tick(detector.clock, row.time)
        for i in range(len(channels)):
            guards.advance(channels[i], readings[i], channel.is_ready(channels[i]))
            if readings[i].present:
                gross.count(channels[i], readings[i], learning)
    is_silenced = event.active and not (event.reported or event.recovery or event.echo)
    if is_silenced and event.likeness.reason in (reasons.DRIFT, reasons.LEVEL_SHIFT):
        guards.note_silenced(channels[event.likeness.channel], event.before.expected)
    machine.absorb(channels, readings, inverse, work, learning)
    for i in range(len(channels)):
        own, conversion = channels[i], readings[i].conversion
        incidents.note_odd_channel(own, readings[i], row)
        if own.meter.kind != kinds.STATE:
            own.misjudged = kinds.advance(own.meter, own.engine, own.memory, t, conversion) and learning
            space.rebuild |= own.misjudged
        elif not math.isnan(conversion.raw):
            states.advance(labels[own.labels], int(conversion.raw), _label_time(detector, row), t, learning)
            own.learned += learning


@inner
def _calibrate(detector: Record, space: Record, channels: Record, readings: Record) -> None:
    """Learn a row's evidence. A burst is followed in its own channel, or the others' rows would end it."""
    if machine.is_lasting_break(channels[space.row.oddest]):  # It is held out, so its evidence stays high.
        return
    i = detector.bursting
    if detector.calibration.burst == 0 or not guards.is_waiting(channels[i], readings[i]):
        calibration.learn(detector.calibration, space.evidence, space.row.p_value, len(channels))
        detector.bursting = space.row.oddest


@inner
def _follow_local_clock(detector: Record, channels: Record, t: float, offset: float) -> None:
    """Channels keep a time that moves with daylight saving. They follow a change from the next row on."""
    if math.isnan(t):
        return
    change = offset - detector.offset
    detector.offset = offset
    if 0 < abs(change) <= _DAYLIGHT_SAVING:
        detector.shift += change
        for own in channels:
            engine.change_clock(own.engine, change)
            own.meter.last_time += change
