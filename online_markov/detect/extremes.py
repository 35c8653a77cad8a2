"""The range of a channel's readings, its largest step and its longest run, and how far a reading passes them.

The tables say how rare a value is. These say by how much it is new, which is what tells a fault from one more
peak on a spiky feed. Each is kept for healthy readings, and the range again with the faults in.
"""

import math

import numpy as np

from online_markov._core.jit import Record, inner, layout
from online_markov.predictor.context import LIMIT
from online_markov.predictor.scales import clip

# The novelties of a reading.
(
    BEYOND_SETTLED,  # the margin outside the range of healthy readings, as that stood a few hundred ago
    BEYOND_HEALTHY,
    STEP,  # the excess over the largest healthy step
    RUN,
    TAIL,  # how far the feed has reached on this side
    REACH,  # how much of that this reading goes
    BEYOND_ALL,  # the margin outside the range with the faults in
) = range(7)
NOVELTIES = BEYOND_ALL + 1
INPUTS = BEYOND_ALL  # the head gets the others, since an earlier fault must not excuse the next
_BLOCK = 256  # readings, after two of which an extreme has settled
_FIRST_BLOCK = 64  # in a young model, which has too few readings to wait so long
# The shares of an extreme's distance from the usual level that are kept at the end of each block.
_KEPT = 0.996  # a half-life of 44,000 readings
_KEPT_OF_FAULTS = 0.99  # a half-life of 18,000
_LEAST_STEP = 0.1  # of the typical step: added to the largest, so that their ratio stays finite
_LEAST_RUN = 3  # readings added to the longest run, so that a first repeat is no record
_MARGIN_SCALE = 0.7  # brings the margins to the size of the head's other inputs
_MOST_GROWTH = 4.0  # times the healthy extreme that a fault may count for, so that junk is soon forgotten
_FINEST = 8.0  # margins are told apart from about an eighth of the range
_LARGEST_INPUT = 3.0  # a logarithm

SPAN = layout(low="f8", high="f8", step="f8")
EXTREMES = layout(
    healthy=SPAN,
    closed=SPAN,  # `healthy` at the end of the last block
    settled=SPAN,  # and of the one before, so that a slow rise cannot excuse itself
    ever=SPAN,
    run="f8",  # the longest healthy run of equal readings that has ended
)


def initialise(extremes: np.ndarray) -> None:
    """Start an array of zeroed records with empty ranges."""
    for name in ("healthy", "closed", "settled", "ever"):
        extremes[name]["low"] = LIMIT
        extremes[name]["high"] = -LIMIT


@inner
def describe(extremes: Record, engine: Record, y: float, step: float, run: float, out: np.ndarray) -> None:
    """Write the novelties of a reading, from its absolute step and its run of equal readings."""
    healthy, scales = extremes.healthy, engine.scales
    usual = scales["mean"]
    extent = max(extent_towards(healthy, usual, y), 0.0) + scales.spread
    out[BEYOND_SETTLED] = _margin(extremes.settled, y, scales.spread)
    out[BEYOND_HEALTHY] = _margin(healthy, y, scales.spread)
    out[BEYOND_ALL] = _margin(extremes.ever, y, scales.spread)
    out[STEP] = _excess(step, healthy.step + _LEAST_STEP * scales.step)
    out[RUN] = _excess(run, extremes.run + _LEAST_RUN)
    out[TAIL] = 0.5 * clip(math.log(extent / (4 * scales.spread)), _LARGEST_INPUT)
    out[REACH] = _excess(abs(y - usual), extent)


@inner
def extent_towards(span: Record, usual: float, y: float) -> float:
    """How far a SPAN reaches from the usual level, on the side of a reading."""
    return span.high - usual if y > usual else usual - span.low


@inner
def learn(extremes: Record, y: float, step: float, is_healthy: bool) -> None:
    """Take in a reading and its absolute step."""
    healthy, ever = extremes.healthy, extremes.ever
    if is_healthy:
        widen(healthy, y, step)
    width = healthy.high - healthy.low
    if width > 0:
        y = min(max(y, healthy.low - _MOST_GROWTH * width), healthy.high + _MOST_GROWTH * width)
    widen(ever, y, 0.0)


@inner
def ends_block(age: int) -> bool:
    """Whether a block ends once so many healthy readings have been learned."""
    return age % (_BLOCK if age > 2 * _BLOCK else _FIRST_BLOCK) == 0


@inner
def close_block(extremes: Record, usual: float) -> None:
    """Let the extremes of a block of readings settle, and all of them fade a little."""
    extremes.settled = extremes.closed
    _fade(extremes.healthy, usual, _KEPT)
    _fade(extremes.ever, usual, _KEPT_OF_FAULTS)
    if extremes.healthy.low <= extremes.healthy.high:
        widen(extremes.ever, extremes.healthy.low, 0.0)
        widen(extremes.ever, extremes.healthy.high, 0.0)
    extremes.closed = extremes.healthy
    extremes.run *= _KEPT


@inner
def move(extremes: Record, old_level: float, new_level: float, factor: float) -> None:
    """Follow the feed to a new level and scale."""
    for span in (extremes.healthy, extremes.closed, extremes.settled, extremes.ever):
        if span.low <= span.high:
            span.low = clip(new_level + (span.low - old_level) * factor, LIMIT)
            span.high = clip(new_level + (span.high - old_level) * factor, LIMIT)
            span.step = min(span.step * factor, LIMIT)


@inner
def _margin(span: Record, y: float, spread: float) -> float:
    beyond = max(y - span.high, span.low - y)
    if beyond <= 0 or span.low > span.high:
        return 0.0
    return min(_MARGIN_SCALE * math.log1p(_FINEST * beyond / (span.high - span.low + spread)), _LARGEST_INPUT)


@inner
def _excess(size: float, record: float) -> float:
    """The log of a size over half the record, or 0 below that."""
    return min(math.log(2 * size / record), _LARGEST_INPUT) if 2 * size > record else 0.0


@inner
def widen(span: Record, y: float, step: float) -> None:
    """Stretch a SPAN to hold a reading and its absolute step."""
    span.low = min(span.low, y)
    span.high = max(span.high, y)
    span.step = max(span.step, step)


@inner
def _fade(span: Record, usual: float, kept: float) -> None:
    if span.low < usual < span.high:
        span.low = usual + (span.low - usual) * kept
        span.high = usual + (span.high - usual) * kept
    span.step *= kept
