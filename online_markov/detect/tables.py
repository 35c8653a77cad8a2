"""The law of each summary: t_n given its context, and p_n overall, as kernel estimates on a grid.

A value is standardised by its summary's running mean and mean absolute deviation, and placed on a grid of
log(1 + z / 2). Only upper tails are ever asked for, so each row stores the count above each node. The
kernel falls exponentially on the grid, which is a power law in z: a record has a finite rarity, which
grows with its margin.
"""

import math

import numpy as np

from online_markov._core.jit import Record, inlined, inner, layout
from online_markov.detect.catalogue import (
    CLASSES,
    CONTEXT,
    COUNT,
    IN_SPREADS,
    IN_STEPS,
    OF_STEP,
    UNIT,
    UNIT_FREE,
    WINDOW,
)
from online_markov.detect.logarithm import fast_log
from online_markov.predictor.scales import clip

NODES = 32
NODES_PER_LOG = 5.0  # so the grid runs from z = -1 to about 500
OVERALL = CLASSES  # the row of p_n, after those of t_n
BACK_OFF = 20.0  # readings' worth of p_n in each row of t_n, which steadies a class that is seldom seen
# The head's inputs for each summary. The first five say how unusual it is, and the last two how large: a
# deviation can be the largest of its kind and still too small for anyone to care.
(
    CONDITIONAL,  # its rarity, which is minus the log of its tail probability, under t_n
    MARGINAL,  # and under p_n
    HEIGHT,  # its place on the grid
    OVER_1_IN_100,  # its margin over two quantiles of p_n
    OVER_1_IN_1000,
    AGAINST_SPREAD,  # its size beside the spread of the readings
    AGAINST_STEP,  # and beside a step that one in 1,000 exceeds
) = range(7)
INPUTS_EACH = AGAINST_STEP + 1
PER_NAT = 0.2  # rarities are scaled by this, so that the head's inputs are of order 1

# A summary changes little within half its window, so it is counted that often, with that weight.
_LONGEST_STRIDE = 64
_SHORT_WINDOW = 16  # below this it is counted twice as often, so that a brief peak is not missed
_STRIDES = np.clip(WINDOW / np.where(WINDOW < _SHORT_WINDOW, 4, 2), 1, _LONGEST_STRIDE)
STRIDE = 2 ** np.floor(np.log2(_STRIDES)).astype(np.int64)
DELAY = 7  # strides before a value is counted, so that a slow rise cannot excuse itself
# The least spread worth believing, in the summary's unit. A mean over a long window varies less.
_FLOOR = 0.25 / np.sqrt(WINDOW)
_FIRST_VALUES = 8  # only start the mean and deviation
_SKIPPED = 16  # readings at the start, when the feed's scale is still unknown
_FRAME_MEMORY = 10_000.0  # readings, for the mean and deviation
_MOST_DEVIATIONS = 6.0  # that one value may pull them by
_MOST_UNITS = 100.0  # that one of the first values may pull them by
_HALF_LIFE = 20_000.0  # readings, for the counts of a grown model
_FADE_EVERY = 128  # readings
_DELAYS_OF_AGE = 9  # a young model doubles its strides only once it is this many delays old
_LEAST_COUNT = np.float32(1e-30)  # smaller ones are dropped, as denormal floats are slow
_RAREST = np.float32(1e-9)  # the smallest tail probability that is told apart
_HIGHEST = np.float32(NODES + 12)  # places beyond the grid still raise the head's margins, up to here
_LEAD = np.float32(3.0)  # nodes below a quantile at which the head's input for the margin starts to rise
# Sizes enter the head as log(1 + size / scale). The scale is half of the spread or the step, or 4 for a
# summary that has no units.
_PER_UNIT_FREE = np.where(UNIT == UNIT_FREE, 0.25, 0.0)
_PER_SCALE = np.where(UNIT == UNIT_FREE, 0.0, 2.0)
_LARGEST_SIZE = 20.0
_PHASES = 4  # a value is placed to a quarter of a node
_ALL_NODES = np.arange(NODES)

TABLES = layout(
    above=("f4", (COUNT, CLASSES + 1, NODES)),
    centre=("f8", COUNT),
    spread=("f8", COUNT),
    weight=("f4", COUNT),  # readings behind the centre and spread
    one_in_100=("f4", COUNT),  # the places of two quantiles of p_n
    one_in_1000=("f4", COUNT),
    waiting=("f8", (COUNT, DELAY)),  # values not yet counted; NaN for none
    waiting_class=("u1", (COUNT, DELAY)),
    turn=("u1", COUNT),  # the next place in `waiting`
    age="i8",  # readings learned
)
RANKING = layout(
    place=("f4", COUNT),
    conditional=("f4", COUNT),  # the tail probability under t_n
    marginal=("f4", COUNT),  # and under p_n
    known=("u1", COUNT),  # 1, or 0 where a summary does not apply
)


def kernel(places: np.ndarray, nodes: np.ndarray = _ALL_NODES) -> np.ndarray:
    """The share of a value at each place that counts as lying above each node."""
    return np.exp(-np.maximum(nodes - places[:, None], 0.0))


_KERNEL = kernel(np.arange(_PHASES) / _PHASES, np.arange(-NODES, NODES)).astype(np.float32)


@inner
def rank(tables: Record, description: Record, ranking: Record, inputs: np.ndarray) -> None:
    """Place each summary in its table, and write what the head needs into the start of `inputs`."""
    for k in range(COUNT):
        value = description.values[k]
        known = not math.isnan(value) and tables.above[k, OVERALL, 0] > 0
        ranking.known[k] = known
        ranking.place[k] = _stretch(tables, description.units, k, value) if known else 1.0
    for k in range(COUNT):  # loops of plain arithmetic are kept apart, so that they are vectorised
        ranking.place[k] = min(np.float32(NODES_PER_LOG) * fast_log(ranking.place[k]), _HIGHEST)
    for k in range(COUNT):
        place = min(ranking.place[k], np.float32(NODES - 1.001))
        node = np.uint64(place)
        share = place - np.float32(node)
        row = np.uint64(description.classes[CONTEXT[k]])
        low, high = tables.above[k, OVERALL, node], tables.above[k, OVERALL, node + np.uint64(1)]
        marginal = (low + share * (high - low)) / (tables.above[k, OVERALL, 0] + _LEAST_COUNT)
        low, high = tables.above[k, row, node], tables.above[k, row, node + np.uint64(1)]
        borrowed = np.float32(BACK_OFF * STRIDE[k])
        ranking.marginal[k] = marginal
        ranking.conditional[k] = (low + share * (high - low) + borrowed * marginal) / (
            tables.above[k, row, 0] + borrowed
        )
    zero = np.float32(0.0)
    for k in range(COUNT):
        place, scale = ranking.place[k], np.float32(ranking.known[k]) * np.float32(PER_NAT)
        inputs[CONDITIONAL * COUNT + k] = -scale * fast_log(ranking.conditional[k] + _RAREST)
        inputs[MARGINAL * COUNT + k] = -scale * fast_log(ranking.marginal[k] + _RAREST)
        inputs[HEIGHT * COUNT + k] = np.float32(0.5) * scale * place
        inputs[OVER_1_IN_100 * COUNT + k] = scale * max(place + _LEAD - tables.one_in_100[k], zero)
        inputs[OVER_1_IN_1000 * COUNT + k] = scale * max(place + _LEAD - tables.one_in_1000[k], zero)
    _write_sizes(tables, description, ranking, inputs)


@inner
def _write_sizes(tables: Record, description: Record, ranking: Record, inputs: np.ndarray) -> None:
    units = description.units
    deviations = max(math.exp(tables.one_in_1000[OF_STEP] / NODES_PER_LOG) - 2, 0.0)
    large_step = tables.centre[OF_STEP] + deviations * spread_of(tables, units, OF_STEP) + units[IN_STEPS]
    per_step = 1 / large_step
    per_spread = 1 / units[IN_SPREADS]
    for k in range(COUNT):
        size = max(description.values[k], 0.0) if ranking.known[k] else 0.0
        against_spread = size * (_PER_SCALE[k] * per_spread + _PER_UNIT_FREE[k])
        inputs[AGAINST_SPREAD * COUNT + k] = 1 + min(against_spread, _LARGEST_SIZE)
        inputs[AGAINST_STEP * COUNT + k] = 1 + min(size * (_PER_SCALE[k] * per_step), _LARGEST_SIZE)
    for i in range(AGAINST_SPREAD * COUNT, INPUTS_EACH * COUNT):
        inputs[i] = fast_log(inputs[i])


@inner
def learn(tables: Record, description: Record) -> None:
    """Queue the summaries that are due, and count the values that have waited their turn."""
    tables.age += 1
    age = tables.age
    if age <= _SKIPPED:
        return
    longest = 1  # a young model has no readings to spare, so it keeps its strides and delays short
    while longest * DELAY * _DELAYS_OF_AGE <= age and longest < _LONGEST_STRIDE:
        longest *= 2
    for k in range(COUNT):
        stride = min(STRIDE[k], longest)
        if (age + k) & (stride - 1):
            continue
        turn = tables.turn[k] % DELAY
        tables.turn[k] = turn + 1
        value, row = tables.waiting[k, turn], tables.waiting_class[k, turn]
        tables.waiting[k, turn] = description.values[k]
        tables.waiting_class[k, turn] = description.classes[CONTEXT[k]]
        if not math.isnan(value):
            add(tables, description.units, k, value, row, stride)
    _refresh(tables, age % COUNT)
    if age % _FADE_EVERY == 0:
        _fade(tables)


@inlined
def add(tables: Record, units: np.ndarray, k: int, value: float, row: int, weight: float) -> None:
    """Count a value of summary `k` in a class, as `weight` readings, and move its centre and spread."""
    started = tables.weight[k] >= _FIRST_VALUES * weight
    if started:
        count(tables, k, place_of(tables, units, k, value), row, weight)
        reach = _MOST_DEVIATIONS * spread_of(tables, units, k)
    else:
        reach = _MOST_UNITS * units[UNIT[k]]
    offset = clip(value - tables.centre[k], reach)
    first = tables.weight[k] == 0
    tables.weight[k] = min(tables.weight[k] + weight, _FRAME_MEMORY)
    rate = weight / np.float64(tables.weight[k])
    tables.centre[k] += rate * offset
    if not first:
        tables.spread[k] += rate * (abs(offset) - tables.spread[k])


@inlined
def count(tables: Record, k: int, place: float, row: int, weight: float) -> None:
    """Add the kernel at a place to p_n, and to one class of t_n."""
    place = min(max(place, 0.0), np.float64(_HIGHEST))
    fine = int(min(place, NODES - 1) * _PHASES + 0.5)
    start, phase = np.uint64(NODES - fine // _PHASES), np.uint64(fine % _PHASES)
    own = np.uint64(min(row, CLASSES - 1))
    for i in range(NODES):
        added = np.float32(weight) * _KERNEL[phase, start + np.uint64(i)]
        tables.above[k, OVERALL, i] += added
        tables.above[k, own, i] += added


@inlined
def place_of(tables: Record, units: np.ndarray, k: int, value: float) -> float:
    """Where a value of summary `k` lies on the grid, in nodes."""
    return NODES_PER_LOG * np.float64(fast_log(np.float32(_stretch(tables, units, k, value))))


@inner
def spread_of(tables: Record, units: np.ndarray, k: int) -> float:
    """What summary `k` is standardised by."""
    return max(tables.spread[k], _FLOOR[k] * units[UNIT[k]])


@inner
def forget_waiting(tables: Record, k: int) -> None:
    """Drop the values of summary `k` that are not yet counted."""
    for turn in range(DELAY):
        tables.waiting[k, turn] = math.nan


@inner
def rescale(tables: Record, factor: float) -> None:
    """Expect every summary that has units to be `factor` times as large. The laws keep their shapes."""
    for k in range(COUNT):
        forget_waiting(tables, k)
        if UNIT[k] != UNIT_FREE:
            tables.centre[k] = clip(tables.centre[k] * factor, 1e300)
            tables.spread[k] = min(tables.spread[k] * factor, 1e300)


@inner
def quantile(tables: Record, k: int, share: float) -> float:
    """The place above which p_n has a `share` of its mass."""
    wanted = share * tables.above[k, OVERALL, 0]
    for node in range(1, NODES):
        below, above = tables.above[k, OVERALL, node - 1], tables.above[k, OVERALL, node]
        if above < wanted <= below:
            return node - 1 + math.log(below / wanted) / math.log(below / (above + 1e-30))
    return NODES - 1.0


@inner
def _stretch(tables: Record, units: np.ndarray, k: int, value: float) -> float:
    """z + 2, which is at least 1. The place is its logarithm."""
    z = (value - tables.centre[k]) / spread_of(tables, units, k)
    return min(z + 2, 1e30) if z > -1 else 1.0


@inner
def _refresh(tables: Record, k: int) -> None:
    tables.one_in_100[k] = quantile(tables, k, 1e-2)
    tables.one_in_1000[k] = quantile(tables, k, 1e-3)


@inner
def _fade(tables: Record) -> None:
    # A young model's centres and spreads still move, so its early counts fade faster.
    kept = np.float32(0.5 ** (_FADE_EVERY / min(tables.age + _FADE_EVERY, _HALF_LIFE)))
    for k in range(COUNT):
        for row in range(CLASSES + 1):
            for i in range(NODES):
                faded = tables.above[k, row, i] * kept
                tables.above[k, row, i] = faded if faded > _LEAST_COUNT else np.float32(0.0)
