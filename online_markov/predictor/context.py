"""What a forecast is conditioned on: the part of a model that moves on even when it is not learning."""

import math

from online_markov._core.jit import Record, inner, layout
from online_markov.predictor import history
from online_markov.predictor.clock import CLOCK
from online_markov.predictor.scales import clip, follow

LIMIT = 1e300  # readings are clipped to this size, so that no difference overflows
BRIDGED = 64  # readings filled in for a gap longer than the history

CONTEXT = layout(
    history=history.HISTORY,  # of tamed readings
    clock=CLOCK,
    last="f8",  # the latest reading, as it came
    step="f8",  # the move that led to it
    miss="f8",  # how far it was from the linear prediction
    repeats="i8",  # readings in a row that equalled the one before
    gap="i8",  # readings missed since the latest
    position="i8",  # readings so far, missed ones included
    tamed="?",
    alone="?",  # the latest reading came after a gap
    local_mean="f8",
    drift="f8",
    recent_step="f8",
    recent_error="f8",
    steady_error="f8",  # between `recent_error` and the slow scale in speed
    profile="f8",  # the seasonal profile at the latest reading
)


@inner
def tame(context: Record, scales: Record, y: float, stride: float) -> float:
    """A reading pulled in to a believable distance. A second far reading in a row is believed."""
    last, reach = history.ago(context.history, 1), 4 * scales.largest + 8 * stride
    if context.tamed or scales.moves < 9 or abs(y - last) <= reach or abs(y - scales["mean"]) <= reach:
        return y
    return last + clip(y - last, reach)


@inner
def stride(context: Record, scales: Record, period: int, missed: int) -> float:
    """The typical distance to the reading that follows `missed` missed ones, the season aside."""
    past, known = context.history, min(context.history.count // 2, history.LENGTH - 1)
    if known < 8:
        return scales.step * math.sqrt(1 + missed)
    lag = min(missed, known)
    distance = float(past.slow[lag])
    if missed > known and distance > 1.4 * past.slow[known // 4]:  # still spreading, as a random walk does
        distance *= math.sqrt(missed / known)
    if 0 < period <= past.count:  # what the season does not explain adds up, to at most a cycle's worth
        unexplained = scales.error * (1 + missed) / scales.spread
        distance = min(distance, 1.5 * past.slow[period - 1], unexplained)
    return max(distance * scales.spread, scales.error)


@inner
def bridge(context: Record, scales: Record, period: int, missed: int, y: float) -> None:
    """Fill the history over missed readings, up to `y`, so that lags keep their meaning and see no jump."""
    past = context.history
    context.position += missed
    unsure = min(scales.step, context.recent_error * math.sqrt(1 + missed))  # of the slope that follows
    context.recent_error = max(context.recent_error, unsure)
    if missed > history.LENGTH:
        missed = missed % period + period * (BRIDGED // period) if period > 0 else BRIDGED
    lag = period if 0 < period < missed * 8 and period <= past.count else 1
    start = history.ago(past, 1) - history.ago(past, lag + 1) if lag > 1 else 0.0
    for _ in range(missed):
        history.push(past, history.ago(past, lag))
    end = y - history.ago(past, lag)
    for back in range(min(missed, history.LENGTH)):
        at = (past.head + back) & (history.LENGTH - 1)
        past.values[at] = clip(past.values[at] + end + (start - end) * ((back + 1) / (missed + 1)), LIMIT)


@inner
def advance(
    context: Record, scales: Record, y: float, tamed: float, predicted: float, learning: bool
) -> None:
    """Move on to the reading `y`."""
    step = tamed - history.ago(context.history, 1)
    context.repeats = context.repeats + 1 if y == context.last else 0
    context.last, context.step, context.miss, context.tamed = y, step, tamed - predicted, tamed != y
    context.gap = 0
    context.position += 1
    if scales.moves <= 9:
        context.local_mean, context.drift = scales["mean"], 0.0
        context.recent_step = context.recent_error = context.steady_error = scales.step
    else:
        floor, miss = max(0.003 * scales.error, 0.25 * scales.resolution), abs(context.miss)
        context.local_mean = tamed + clip((context.local_mean - tamed) * (1 - 1 / 64), 100 * scales.spread)
        context.drift += (clip(step, 6 * scales.step) - context.drift) / 128
        context.recent_step = _track(context.recent_step, abs(step), 0.25, floor, scales.largest)
        context.recent_error = _track(context.recent_error, miss, 0.2, floor, scales.largest)
        context.steady_error = max(follow(context.steady_error, miss, 1 / 30), floor)
        context.steady_error = min(context.steady_error, 100 * context.recent_error)
    history.compare(context.history, tamed, scales.spread, learning)
    history.push(context.history, tamed)


@inner
def _track(scale: float, size: float, rate: float, floor: float, largest: float) -> float:
    return max(scale + rate * (min(size, 4 * largest) - scale), floor)
