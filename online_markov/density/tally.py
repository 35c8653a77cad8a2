"""What learning one pair does: the compiled step that `learn_one` and `learn_many` share."""

import math

import numpy as np

from online_markov._core.jit import Record, compiled, inlined, inner, layout
from online_markov.density.grid.tiles import BATCHES, Arrays, bin_pair, crowded

LOG_SIZE = 2048
SAMPLE_SIZE = 1024
PRIME = 2**31 - 1

# A move is a pair whose readings differ. Moves alone tell the scale of a feed.
# To forget, new pairs weigh more and more; masses are in those weights, which each review resets to 1.
TALLY = layout(
    n="i8",
    moves="i8",
    missing="i8",
    outside="i8",
    review_n="i8",  # a review is due when n or moves gets this far
    review_moves="i8",
    low="f8",
    high="f8",
    weight="f8",
    growth="f8",
    mass="f8",
    moved_mass="f8",
    squared_mass="f8",
    batch_mass=("f8", BATCHES),
    batch="i8",
    batch_end="i8",
    last_x="f8",
    last_y="f8",
    logged="i8",  # entries in the log, or -1 once it has overflowed
    sampled="i8",
    sample_due="f8",  # the number of moves at which the next is sampled
    draw="i8",
)

# The log holds every pair until it overflows, with a run of equal pairs as one entry. The sample holds moves.
ENTRY = layout(x="f8", y="f8", weight="f8", batch="i8")


@inlined
def _learn(
    tallies: np.ndarray, tiles: Arrays, log: np.ndarray, sample: np.ndarray, x: float, y: float
) -> bool:
    tally = tallies[0]
    if not math.isfinite(y):
        tally.missing += 1
        return False
    y_inside = tally.low <= y <= tally.high
    if not y_inside:
        tally.outside += 1
    if not math.isfinite(x):
        return False

    repeat = tally.n > 0 and x == tally.last_x and y == tally.last_y
    tally.last_x, tally.last_y = x, y
    tally.n += 1
    tally.weight = weight = tally.weight * tally.growth
    tally.mass += weight
    tally.squared_mass += weight * weight
    if tally.n >= tally.batch_end and not repeat:  # batches take turns, each for a share of the history
        tally.batch = (tally.batch + 1) % BATCHES
        tally.batch_end = tally.n + int(min(tally.mass / weight, tally.n) / BATCHES)
    tally.batch_mass[tally.batch] += weight
    if tally.low <= x <= tally.high:
        bin_pair(tiles, x, y if y_inside else math.nan, weight, tally.batch)

    if tally.logged >= 0:
        if repeat and tally.logged > 0:
            log[tally.logged - 1].weight += weight
        elif tally.logged < len(log):
            _write(log, tally.logged, x, y, weight, tally.batch)
            tally.logged += 1
        else:
            tally.logged = -1

    if x != y:
        tally.moves += 1
        tally.moved_mass += weight
        if tally.moves >= tally.sample_due:
            _sample(tally, sample, x, y)
    return tally.n >= tally.review_n or tally.moves >= tally.review_moves or crowded(tiles)


@inner
def _sample(tally: Record, sample: np.ndarray, x: float, y: float) -> None:
    """Reservoir sampling that skips ahead. The draws are seeded, so the same stream gives the same model."""
    tally.draw = (tally.draw + 1) * 48_271 % PRIME
    moves, slot = tally.moved_mass / tally.weight, tally.sampled
    if slot < min(len(sample), moves) or slot == 0:
        tally.sampled += 1
        tally.sample_due = tally.moves
    else:
        slot = tally.draw % slot
        tally.sample_due = max(tally.sample_due, tally.moves - 1) + moves / tally.sampled * (
            0.5 + tally.draw / PRIME
        )
    _write(sample, slot, x, y, tally.weight, tally.batch)


@inlined
def _write(entries: np.ndarray, at: int, x: float, y: float, weight: float, batch: int) -> None:
    entry = entries[at]
    entry.x, entry.y, entry.weight, entry.batch = x, y, weight, batch


@compiled
def learn_pair(
    tally: np.ndarray, tiles: Arrays, log: np.ndarray, sample: np.ndarray, x: float, y: float
) -> bool:
    """Learn that y followed x. True if a review is due or the tiles are crowded."""
    return _learn(tally, tiles, log, sample, x, y)


@compiled
def learn_pairs(
    tally: np.ndarray, tiles: Arrays, log: np.ndarray, sample: np.ndarray, x: np.ndarray, y: np.ndarray
) -> int:
    """`learn_pair` in turn, until it gives True. Gives the number of pairs taken."""
    for i in range(len(y)):
        if _learn(tally, tiles, log, sample, x[i], y[i]):
            return i + 1
    return len(y)


@compiled
def bin_entries(tallies: np.ndarray, tiles: Arrays, entries: np.ndarray) -> int:
    """Bin entries of a log until the tiles are crowded. Gives the number taken."""
    low, high = tallies[0].low, tallies[0].high
    for i in range(len(entries)):
        entry = entries[i]
        if low <= entry.x <= high:
            bin_pair(
                tiles, entry.x, entry.y if low <= entry.y <= high else math.nan, entry.weight, entry.batch
            )
        if crowded(tiles):
            return i + 1
    return len(entries)
