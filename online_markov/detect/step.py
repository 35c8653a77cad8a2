"""The detector's compiled step. Every method of MarkovDetector runs through `run`."""

import math

import numpy as np

from online_markov._core.jit import Record, compiled, inner, layout
from online_markov.detect import calibration, evidence, incidents, kinds, relations
from online_markov.detect.evidence import READING
from online_markov.predictor import engine, snapshot, tables, views
from online_markov.predictor.scales import clip

WARM_UP = 128  # readings of a channel
BAND = 0.99  # of the forecast, between `low` and `high`
SCORE_MEMORY = 256  # readings over which a trace of past severity stays in the score
SCORE, ADVANCE, LEARN = range(3)  # how far a call goes

JUDGE = layout(
    rate="f8",  # false alarms per reading, or
    rate_per_second="f8",
    direction="f8",  # 1, -1, or 0 for both
    min_deviation="f8",
    position="i8",  # readings so far
    smoothed="f8",
    calibration=calibration.CALIBRATION,
    event=incidents.EVENT,
    incidents=(incidents.INCIDENT, incidents.KEPT),  # a ring
    incident_count="i8",
)
_SNAPSHOT = snapshot.snapshot_layout(views.LEAN)


@compiled
def run(
    judges: np.ndarray,
    channels: np.ndarray,
    members: np.ndarray,
    inverse: np.ndarray,
    values: np.ndarray,
    times: np.ndarray,
    rows: np.ndarray,
    out: np.ndarray,
    mode: int,
    band: bool,
) -> None:
    """Judge `values[rows]`, one column a channel, into `out[rows]`. With SCORE, nothing else changes."""
    if mode == SCORE:
        judges = judges.copy()
    count = len(channels)
    readings, work = np.zeros(count, READING), np.empty((2, count + 1))
    forecasts = np.empty(1, _SNAPSHOT)
    for row in rows:
        judge, verdict = judges[0], out[row]  # here, because a record does not keep its array alive
        for i in range(count):
            _forecast(channels[i].engine, readings[i], values[row, i], times[row])
        if count > 1:
            relations.measure(readings, members, inverse, work)
        oddest, severity, pooled = _weigh(channels, readings)
        verdict.score, verdict.p_value, verdict.alarm = 0.0, 1.0, False
        if oddest >= 0:
            judge.smoothed += (min(severity, 10.0) - judge.smoothed) / SCORE_MEMORY
            maturity = 1 - 150 / (1_000 + judge.position)  # to a young model, much is new that is not odd
            verdict.score = maturity * (severity + 0.6 * judge.smoothed)
            verdict.p_value = calibration.p_value(judge.calibration, pooled)
            _watch(judge, channels, readings, oddest, verdict, times[row])
            if mode == LEARN:
                calibration.learn(judge.calibration, pooled)
        _describe(judge, channels, readings, max(oddest, 0), verdict)
        if (band or verdict.alarm) and channels[verdict.channel].engine.seen > 0:
            snapshot.take(channels[verdict.channel].engine, readings[verdict.channel].frame, forecasts[0])
            verdict.low = min(snapshot.quantile(forecasts[0], (1 - BAND) / 2), verdict.expected)
            verdict.high = max(snapshot.quantile(forecasts[0], (1 + BAND) / 2), verdict.expected)
        if mode == SCORE:
            continue

        judge.position += 1
        for i in range(count):
            reading = readings[i]
            engine.absorb(channels[i].engine, reading.frame, reading.y, mode == LEARN)
            if reading.present:
                evidence.advance(channels[i], reading, mode == LEARN)
        if count > 1 and mode == LEARN:
            weight = 0.1 if judge.event.active else 1.0
            relations.learn(channels, members, inverse, work, weight)


@inner
def alarm_rate(judge: Record, pace: float) -> float:
    """False alarms per reading, at `pace` seconds a reading."""
    if judge.rate_per_second > 0:
        return max(min(judge.rate_per_second * pace, 0.1), 1e-15)
    return judge.rate


@inner
def _forecast(model: Record, reading: Record, y: float, t: float) -> None:
    engine.prepare(model, reading.frame, t)
    reading.present, reading.y, reading.signals[kinds.RELATION] = math.isfinite(y), math.nan, math.nan
    if reading.present:
        reading.y = clip(y, engine.LIMIT)
        engine.density(model, reading.frame, reading.y)


@inner
def _weigh(channels: Record, readings: Record) -> tuple[int, float, float]:
    """The oddest of the channels that are ready (or -1), and the highest severity and evidence among them."""
    oddest, severity, ready = -1, 0.0, 0
    for i in range(len(channels)):
        if readings[i].present:
            evidence.weigh(channels[i], readings[i])
            if channels[i].engine.seen >= WARM_UP:
                severity, ready = max(severity, readings[i].severity), ready + 1
                if oddest < 0 or readings[i].evidence > readings[oddest].evidence:
                    oddest = i
    if oddest < 0:
        return oddest, 0.0, 0.0
    return oddest, severity, calibration.among(readings[oddest].evidence, ready)


@inner
def _watch(judge: Record, channels: Record, readings: Record, oddest: int, verdict: Record, t: float) -> None:
    """Open, follow or close an event, and keep the record of its incident."""
    event, rate = judge.event, alarm_rate(judge, channels[oddest].engine.context.clock.pace)
    odd = verdict.p_value <= rate
    if odd and not event.active:
        incidents.begin(event, channels[oddest], readings[oddest], oddest, judge.position)
    elif odd:
        sharpest = oddest
        for i in range(len(channels)):
            ready = readings[i].present and channels[i].engine.seen >= WARM_UP
            if ready and readings[i].sudden > readings[sharpest].sudden:
                sharpest = i
        threshold = math.log(len(channels) / rate)
        if incidents.is_new(event, channels[sharpest], readings[sharpest], sharpest, threshold):
            incidents.begin(event, channels[sharpest], readings[sharpest], sharpest, judge.position)
        elif incidents.is_over(event, readings[event.channel], readings[oddest]):
            incidents.begin(event, channels[oddest], readings[oddest], oddest, judge.position)
    if not event.active:
        return

    reading = readings[event.channel]
    creeping = incidents.is_creeping(event, reading)
    if reading.present:
        wanted = incidents.matters(event, reading, judge.direction, judge.min_deviation)
        if (odd or creeping) and wanted and not event.reported:
            verdict.alarm = event.reported = odd = True
            judge.incident_count += 1
        incidents.follow(event, channels[event.channel], reading)
    if event.reported:
        incident = judge.incidents[(judge.incident_count - 1) % incidents.KEPT]
        incident.reason, incident.channel = event.reason, event.channel
        if verdict.alarm:
            incident.start, incident.start_time, incident.score = judge.position, t, -1.0
        if odd:
            incident.end, incident.end_time = judge.position, t
        if odd and verdict.score > incident.score:
            incident.peak, incident.peak_time, incident.score = judge.position, t, verdict.score
    event.odd += odd
    event.calm = 0 if creeping or verdict.p_value <= max(rate, min(30 * rate, 3e-3)) else event.calm + 1
    event.active = event.calm < min(incidents.CALM + 4 * event.odd, 300, 0.05 / rate)


@inner
def _describe(judge: Record, channels: Record, readings: Record, oddest: int, verdict: Record) -> None:
    event = judge.event
    under_way = event.reported and (event.active or verdict.alarm)
    verdict.incident, verdict.reason = judge.incident_count * under_way, event.reason * under_way
    verdict.channel = event.channel if under_way else oddest
    verdict.ready = False
    for i in range(len(channels)):
        verdict.ready |= channels[i].engine.seen >= WARM_UP
    model, reading = channels[verdict.channel].engine, readings[verdict.channel]
    verdict.surprise = verdict.expected = verdict.low = verdict.high = math.nan
    if model.seen > 0:
        verdict.expected = reading.frame.predicted
        if reading.present:
            unit, miss = math.log(model.scales.error), abs(reading.y - verdict.expected)
            beyond = (
                math.log(miss + 5e-324) - unit - math.log(tables.FARTHEST_Z)
            )  # the tail goes on as a cube
            verdict.surprise = unit - math.log(reading.frame.density) + 3 * max(beyond, 0.0)
