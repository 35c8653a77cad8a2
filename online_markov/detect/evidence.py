"""The kinds of evidence that one channel offers. Each is a signal, averaged over a window, then ranked.

To add one, list it in KINDS; a new signal also needs a line in `_signals`.
"""

import math
from typing import NamedTuple

import numpy as np

from online_markov.detect import ranks
from online_markov.detect.verdict import BROKEN_RELATION, DRIFT, NOISIER, OUT_OF_SEASON, QUIETER, SPIKE, STUCK
from online_markov.forecast import views
from online_markov.forecast.engine import engine_layout, frame_layout
from online_markov.forecast.history import ago
from online_markov.forecast.scales import clip
from online_markov.jit import Record, inner, layout

SIGNAL_COUNT = 15
SURPRISE, MISS, BIAS, LEVEL, SHIFT, TREND, SEASON, MOTION, REPEATS, SHAPE, PATTERN, RELATION, UNSEASONAL, PHASE, ECHO = range(15)
UP, DOWN, EITHER, SMALL = range(4)  # which way is odd; SMALL is the logarithm going down


class Kind(NamedTuple):
    name: str
    signal: int
    window: int
    side: int
    reason: int
    weight: float


KINDS = (
    Kind("surprise", SURPRISE, 1, UP, SPIKE, 1),
    Kind("surprise", SURPRISE, 4, UP, NOISIER, 1),
    Kind("surprise", SURPRISE, 16, UP, NOISIER, 1),
    Kind("surprise", SURPRISE, 64, UP, NOISIER, 1),
    Kind("miss", MISS, 1, UP, SPIKE, 1),
    Kind("miss", MISS, 4, UP, NOISIER, 1),
    Kind("miss", MISS, 16, UP, NOISIER, 1),
    Kind("miss", MISS, 64, UP, NOISIER, 1),
    Kind("bias", BIAS, 16, EITHER, DRIFT, 1),
    Kind("level", LEVEL, 1, UP, DRIFT, 1),
    Kind("level", LEVEL, 1, DOWN, DRIFT, 1),
    Kind("level", LEVEL, 16, UP, DRIFT, 1),
    Kind("level", LEVEL, 16, DOWN, DRIFT, 1),
    Kind("level", LEVEL, 64, UP, DRIFT, 1),
    Kind("level", LEVEL, 64, DOWN, DRIFT, 1),
    Kind("shift", SHIFT, 8, EITHER, DRIFT, 1),
    Kind("shift", SHIFT, 32, EITHER, DRIFT, 1),
    Kind("trend", TREND, 32, EITHER, DRIFT, 1),
    Kind("season", SEASON, 1, EITHER, OUT_OF_SEASON, 1),
    Kind("season", SEASON, 16, EITHER, OUT_OF_SEASON, 1),
    Kind("season", SEASON, 64, EITHER, OUT_OF_SEASON, 1),
    Kind("unseasonal", UNSEASONAL, 64, UP, OUT_OF_SEASON, 1),
    Kind("phase", PHASE, 1, UP, OUT_OF_SEASON, 1),
    Kind("phase", PHASE, 8, UP, OUT_OF_SEASON, 1),
    Kind("phase", PHASE, 32, UP, OUT_OF_SEASON, 1),
    Kind("motion", MOTION, 16, SMALL, QUIETER, 1),
    Kind("motion", MOTION, 64, SMALL, QUIETER, 1),
    Kind("motion", MOTION, 16, UP, NOISIER, 1),
    Kind("echo", ECHO, 1, EITHER, OUT_OF_SEASON, 1),
    Kind("echo", ECHO, 8, EITHER, OUT_OF_SEASON, 1),
    Kind("repeats", REPEATS, 1, UP, STUCK, 1),
    Kind("shape", SHAPE, 1, UP, NOISIER, 1),
    Kind("shape", SHAPE, 16, UP, NOISIER, 1),
    Kind("pattern", PATTERN, 1, UP, OUT_OF_SEASON, 1),
    Kind("relation", RELATION, 1, EITHER, BROKEN_RELATION, 1),
    Kind("relation", RELATION, 16, EITHER, BROKEN_RELATION, 1),
)
COUNT = len(KINDS)
SIGNAL, WINDOW, SIDE, REASON, WEIGHT = (np.array(column) for column in list(zip(*KINDS, strict=True))[1:])
FLOOR = np.where(SIGNAL == REPEATS, 1.0, 0.02)
STARTS = np.where((SIGNAL == SHAPE) | (SIGNAL == PATTERN), 96, 16)  # readings before a signal means anything

DELAY = 128  # readings before a value joins its history, so that a slow rise cannot excuse itself

CHANNEL = layout(
    engine=engine_layout(views.LEAN),
    averages=("f8", COUNT),
    ranks=(ranks.RANK, COUNT),
    waiting=("u1", (DELAY, COUNT)),  # a ring of the bins of values not yet in their histories
    waiting_weights=("f4", (DELAY, COUNT)),
    queued="i8",
    released="i8",
    baseline="f8",  # the mean of about 512 readings
)
READING = layout(
    frame=frame_layout(views.LEAN),
    y="f8",
    present="?",
    relation="f8",  # its miss, given the other channels; NaN where there are none
    signals=("f8", SIGNAL_COUNT),
    averages=("f8", COUNT),
    values=("f8", COUNT),
    places=("f8", COUNT),
    rarities=("f8", COUNT),
    weights=("f8", COUNT),
    pooled="f8",
    sudden="f8",  # the part of `pooled` that speaks of this reading alone
)
ABSENT = 255  # in `waiting`


@inner
def weigh(channel: Record, reading: Record) -> None:
    """Rank each kind of evidence at a reading, and pool the ranks."""
    _signals(channel, reading)
    seen, pooled, sudden = channel.engine.seen, 0.0, 0.0
    for k in range(COUNT):
        signal, average = reading.signals[SIGNAL[k]], channel.averages[k]
        reading.places[k], reading.rarities[k] = -1.0, 0.0
        if not math.isnan(signal) and seen >= STARTS[k]:
            if WINDOW[k] > 1:  # clipped, or one wild reading would linger
                average += (clip(signal, 15.0 if SIGNAL[k] != SHAPE else 30.0) - average) / min(WINDOW[k], seen - STARTS[k] + 1)
            else:
                average = clip(signal, 1e100)
            reading.values[k] = value = _oddness(average, SIDE[k])
            reading.places[k] = ranks.position(channel.ranks[k], value, FLOOR[k])
            rarity, reading.weights[k] = ranks.rarity(channel.ranks[k], reading.places[k])
            reading.rarities[k] = rarity
            pooled += WEIGHT[k] * rarity * rarity
            if REASON[k] == SPIKE:
                sudden = max(sudden, rarity)
        reading.averages[k] = average
    reading.pooled, reading.sudden = math.sqrt(pooled / 8), sudden


@inner
def advance(channel: Record, reading: Record, learning: bool) -> None:
    """Move the averages on past a reading that the engine has absorbed, and add it to the histories."""
    for k in range(COUNT):
        channel.averages[k] = reading.averages[k]
    sizes = channel.engine.scales
    if sizes.moves <= 9:
        channel.baseline = sizes.mean
    else:
        tamed = ago(channel.engine.context.history, 1)
        offset = clip(channel.baseline - tamed, 100 * sizes.spread)
        channel.baseline = tamed + offset * (1 - 1 / min(channel.engine.seen + 1, 512))
    if not learning:
        return
    slot = channel.queued % DELAY
    channel.queued += 1
    for k in range(COUNT):
        channel.waiting[slot, k] = ABSENT
        if reading.places[k] >= 0:
            if channel.ranks[k].count >= 8:
                channel.waiting[slot, k] = int(min(reading.places[k] + 0.5, ranks.BINS - 1))
                channel.waiting_weights[slot, k] = reading.weights[k]
            ranks.centre_on(channel.ranks[k], reading.values[k], FLOOR[k])
    if channel.queued - channel.released >= min(DELAY, channel.queued // 8):
        slot = channel.released % DELAY
        channel.released += 1
        for k in range(COUNT):
            if channel.waiting[slot, k] != ABSENT:
                ranks.count_in(channel.ranks[k], int(channel.waiting[slot, k]), channel.waiting_weights[slot, k])


@inner
def strongest(reading: Record, signal: int) -> float:
    """The highest rarity among the kinds of evidence built on one signal."""
    best = 0.0
    for k in range(COUNT):
        if SIGNAL[k] == signal:
            best = max(best, reading.rarities[k])
    return best


@inner
def _signals(channel: Record, reading: Record) -> None:
    now, sizes, frame = channel.engine.context, channel.engine.scales, reading.frame
    y, past, signals = reading.y, now.history, reading.signals
    miss = (y - frame.predicted) / sizes.error if frame.gap == 0 else math.nan
    signals[SURPRISE] = -math.log(frame.density)
    signals[MISS], signals[BIAS] = abs(miss), miss
    signals[LEVEL] = (y - sizes.mean) / sizes.spread
    signals[SHIFT] = (y - now.local_mean) / sizes.spread
    signals[TREND] = (y - channel.baseline) / sizes.spread
    signals[SEASON] = (y - frame.profile) / sizes.spread
    signals[MOTION] = abs(y - now.last) / sizes.step if frame.gap == 0 else math.nan
    signals[REPEATS] = now.repeats + 1 if y == now.last else 0
    signals[SHAPE] = past.short[(past.short_lag - 1) % len(past.short)] * (sizes.spread / sizes.step)
    signals[PATTERN] = math.sqrt(past.long[(past.long_lag - 1) % len(past.long)]) * (sizes.spread / sizes.error)
    signals[UNSEASONAL] = abs(signals[SEASON])
    signals[PHASE] = -math.log(frame.tables[11].density * (sizes.spread / sizes.error) + 1e-300)
    signals[ECHO] = (y - frame.seasonal) / sizes.spread if channel.engine.season.period > 0 else math.nan
    signals[RELATION] = reading.relation


@inner
def _oddness(average: float, side: int) -> float:
    if side == SMALL:
        return -math.log(abs(average) + 0.01)
    return abs(average) if side == EITHER else average if side == UP else -average
