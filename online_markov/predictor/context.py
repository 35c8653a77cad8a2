"""What a forecast is conditioned on: the part of a model that moves on even when it is not learning."""

import math

from online_markov._core.jit import Record, inner, layout
from online_markov.predictor import history
from online_markov.predictor.clock import CLOCK
from online_markov.predictor.scales import CLIP, FARTHEST_MOVE, FIRST, ROUNDING_ERROR, clip, update

LIMIT = 1e300  # readings are clipped to this size, so that no difference overflows

FARTHEST_AFTER_GAP = 8  # typical errors over a gap, by which a reading after it may lie farther off
FEWEST_LAGS = 8  # with fewer measured, a feed is taken to spread over a gap as a random walk does
STILL_SPREADING = 1.4  # the growth over a fourfold lag that marks a random walk, for which it would be 2
CYCLE_MARGIN = 1.5  # times the usual change over one period: the most error expected of a seasonal feed
FILLED = 64  # readings filled in for a gap longer than the history
SEASONAL_FILL = 8  # a gap of more than a period over this is filled from the period before

LOCAL_MEMORY = 64  # readings behind the local mean
FARTHEST_LOCAL_MEAN = 100  # spreads from the latest reading, so that it soon follows a huge shift
DRIFT_MEMORY = 128  # readings
RECENT_STEP_RATE = 0.25
RECENT_ERROR_RATE = 0.2
STEADY_ERROR_RATE = 1 / 30
STEADY_LIMIT = 100  # times the recent error, so that the steady one soon follows a calm
LEAST_RECENT = 0.003  # of the typical error, so that a flat spell does not shrink the recent sizes to nothing

CONTEXT = layout(
    history=history.HISTORY,  # of clipped readings
    clock=CLOCK,
    last="f8",  # the latest reading, as it came
    step="f8",  # the move that led to it
    miss="f8",  # its error from the linear prediction
    repeats="i8",  # readings in a row that equalled the one before
    gap="i8",  # readings missed since the latest
    position="i8",  # readings so far, missed ones included
    tamed="?",  # the latest reading was clipped
    alone="?",  # the latest reading came after a gap
    local_mean="f8",
    drift="f8",  # the mean step
    recent_step="f8",
    recent_error="f8",
    steady_error="f8",  # between `recent_error` and the typical error in speed
    profile="f8",  # the seasonal profile at the latest reading
)


@inner
def clip_reading(context: Record, scales: Record, y: float, gap_error: float) -> float:
    """A reading clipped to a believable distance from the last. A second far one in a row is believed."""
    last = history.ago(context.history, 1)
    limit = FARTHEST_MOVE * scales.largest + FARTHEST_AFTER_GAP * gap_error
    if context.tamed or scales.moves < FIRST or abs(y - last) <= limit or abs(y - scales["mean"]) <= limit:
        return y
    return last + clip(y - last, limit)


@inner
def gap_error(context: Record, scales: Record, period: int, missed: int) -> float:
    """The typical distance to the reading that follows `missed` missed ones, the season aside."""
    past = context.history
    known = min(past.count // 2, history.LENGTH - 1)
    if known < FEWEST_LAGS:
        return scales.step * math.sqrt(1 + missed)
    distance = float(past.slow[min(missed, known)])
    if missed > known and distance > STILL_SPREADING * past.slow[known // 4]:
        distance *= math.sqrt(missed / known)
    if 0 < period <= past.count:  # what the season does not explain adds up, to at most a cycle's worth
        unexplained = scales.error * (1 + missed) / scales.spread
        distance = min(distance, CYCLE_MARGIN * past.slow[period - 1], unexplained)
    return max(distance * scales.spread, scales.error)


@inner
def fill_gap(context: Record, scales: Record, period: int, missed: int, y: float) -> None:
    """Fill the history over missed readings, up to `y`, so that lags keep their meaning and see no jump."""
    past = context.history
    context.position += missed
    slope_error = min(scales.step, context.recent_error * math.sqrt(1 + missed))
    context.recent_error = max(context.recent_error, slope_error)
    if missed > history.LENGTH:
        missed = missed % period + period * (FILLED // period) if period > 0 else FILLED
    # Repeat the last period or the last reading, and then tilt that so that it joins both ends.
    lag = period if 0 < period < missed * SEASONAL_FILL and period <= past.count else 1
    start = history.ago(past, 1) - history.ago(past, lag + 1) if lag > 1 else 0.0
    for _ in range(missed):
        history.push(past, history.ago(past, lag))
    end = y - history.ago(past, lag)
    for back in range(min(missed, history.LENGTH)):
        at = (past.head + back) & (history.LENGTH - 1)
        past.values[at] = clip(past.values[at] + end + (start - end) * ((back + 1) / (missed + 1)), LIMIT)


@inner
def advance(
    context: Record, scales: Record, y: float, clipped: float, predicted: float, learning: bool
) -> None:
    """Move on to the reading `y`."""
    context.repeats = context.repeats + 1 if y == context.last else 0
    context.last = y
    context.step = clipped - history.ago(context.history, 1)
    context.miss = clipped - predicted
    context.tamed = clipped != y
    context.gap = 0
    context.position += 1
    if scales.moves <= FIRST:
        context.local_mean = scales["mean"]
        context.drift = 0.0
        context.recent_step = context.recent_error = context.steady_error = scales.step
    else:
        _update_means(context, scales, clipped)
    history.compare(context.history, clipped, scales.spread, learning)
    history.push(context.history, clipped)


@inner
def _update_means(context: Record, scales: Record, y: float) -> None:
    floor = max(LEAST_RECENT * scales.error, ROUNDING_ERROR * scales.resolution)
    ceiling = FARTHEST_MOVE * scales.largest
    error = abs(context.miss)
    local_offset = (context.local_mean - y) * (1 - 1 / LOCAL_MEMORY)
    context.local_mean = y + clip(local_offset, FARTHEST_LOCAL_MEAN * scales.spread)
    context.drift += (clip(context.step, CLIP * scales.step) - context.drift) / DRIFT_MEMORY
    context.recent_step += RECENT_STEP_RATE * (min(abs(context.step), ceiling) - context.recent_step)
    context.recent_step = max(context.recent_step, floor)
    context.recent_error += RECENT_ERROR_RATE * (min(error, ceiling) - context.recent_error)
    context.recent_error = max(context.recent_error, floor)
    steady_error = max(update(context.steady_error, error, STEADY_ERROR_RATE), floor)
    context.steady_error = min(steady_error, STEADY_LIMIT * context.recent_error)
