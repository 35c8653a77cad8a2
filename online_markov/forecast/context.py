"""What a forecast is conditioned on: the part of a model that moves on even when it is not learning."""

from online_markov.forecast import history
from online_markov.forecast.clock import CLOCK
from online_markov.forecast.scales import clip, follow
from online_markov.jit import Record, inner, layout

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
    local_mean="f8",
    drift="f8",
    recent_step="f8",
    recent_error="f8",
    steady_error="f8",  # between `recent_error` and the slow scale in speed
    profile="f8",  # the seasonal profile at the latest reading
)


@inner
def tame(context: Record, scales: Record, y: float) -> float:
    """A reading pulled in to a believable distance. A second far reading in a row is believed."""
    last, reach = history.ago(context.history, 1), 4 * scales.largest
    if context.tamed or scales.moves < 9 or abs(y - last) <= reach or abs(y - scales.mean) <= reach:
        return y
    return last + clip(y - last, reach)


@inner
def bridge(context: Record, period: int, missed: int) -> None:
    """Fill the history over missed readings, so that lags keep their meaning."""
    context.position += missed
    if missed > history.LENGTH:
        missed = missed % period if period > 0 else 0
    for _ in range(missed):
        seasonal = 0 < period < missed * 8 and period <= context.history.count
        history.push(context.history, history.ago(context.history, period if seasonal else 1))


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
        context.local_mean, context.drift = scales.mean, 0.0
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
