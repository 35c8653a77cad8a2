"""How rare a value is among the earlier values of the same quantity, in nats: -log of the share above it.

Each earlier value counts in full for all below it, and by a falling exponential for those above it, so a
record still has a rank, which grows with its margin.
"""

import math

import numpy as np

from online_markov._core.jit import Record, inner, layout
from online_markov.predictor.scales import clip

BINS = 72
WIDTH = 1 / 16  # of a bin, in log(1 + z / 2), where z counts spreads above the centre
DECAY = 1.0  # nats a bin, beyond a value
MEMORY = 10_000  # readings, for the centre and spread
HALF_LIFE = 20_000  # readings, for the counts
FADE_EVERY = 64
ONE_OFF, HABIT = 0.0015, 200.0

RANK = layout(centre="f8", spread="f8", count="i8", above=("f4", BINS))
_KERNEL = np.exp(-DECAY * np.maximum(np.arange(-BINS, BINS), 0)).astype(np.float32)


@inner
def position(rank: Record, value: float, floor: float) -> float:
    """Where a value falls, in bins. `floor` is the least spread worth believing."""
    z = (value - rank.centre) / max(rank.spread, floor)
    return math.log(1 + 0.5 * min(z, 1e100)) / WIDTH if z > 0 else 0.0


@inner
def rarity(rank: Record, place: float) -> tuple[float, float]:
    """A place's rarity, and the weight that it earns in the history.

    A value with no precedent counts for very little, so one fault does not excuse the next. Each return
    multiplies the weight, so what keeps happening is normal by its third or fourth time.
    """
    if not (place > 0 and rank.above[0] >= 16):
        return 0.0, 1.0
    cell = int(min(place, BINS - 2))
    offset = place - cell
    above = rank.above[cell] + min(offset, 1.0) * (rank.above[cell + 1] - rank.above[cell])
    beyond = 0.5 * WIDTH * max(offset - 1, 0.0)  # gentle, since nothing past the last bin can become a habit
    return math.log(rank.above[0] / (abs(above) + 1e-35)) + beyond, min(ONE_OFF + HABIT * above, 1.0)


@inner
def centre_on(rank: Record, value: float, floor: float, weight: float) -> None:
    rank.count += 1
    offset = clip(value - rank.centre, 6 * max(rank.spread, floor) if rank.count > 8 else 50.0)
    rate = weight / min(rank.count, MEMORY)
    rank.centre += rate * offset
    if rank.count > 1:
        rank.spread += rate * (abs(offset) - rank.spread)
    if rank.count % FADE_EVERY == 0:
        # A young model's misses say little about a grown one's, so early counts fade faster.
        kept = np.float32(0.5 ** (FADE_EVERY / min(0.5 * rank.count + 128, HALF_LIFE)))
        for i in range(BINS):
            rank.above[i] *= kept


@inner
def count_in(rank: Record, cell: int, weight: float) -> None:
    start = np.uint64(BINS - min(cell, BINS - 1))
    for i in range(BINS):
        rank.above[i] += np.float32(weight) * _KERNEL[start + np.uint64(i)]
