"""The bookkeeping for each pair that is learned, whatever holds its count.

A pair is a state, of one to three values, and the reading that followed it. A change is a pair whose reading
differs from its state. Only changes tell the scale of a feed, so they are counted and sampled apart.

To forget, each pair weighs `growth` times as much as the one before. A mass is a sum of such weights.
Every review divides them all by the newest, so that they cannot overflow.
"""

import math
from typing import Any

import numpy as np

from online_markov._core.jit import Record, inlined, layout

MOST_STATE_VALUES = 3  # with more, even millions of pairs leave a kernel estimate mostly empty
LOG_SIZE = 2048  # pairs that are kept raw, enough to settle the bandwidth before they are binned for good
SAMPLE_SIZE = 1024  # changes that are kept raw, to measure the feed and to compare bandwidths on
BATCHES = 19  # stretches of time whose spread gives the variance of p_n, by the method of batch means

# The Lehmer random number generator "MINSTD". Its state is one integer, so it is saved with the model.
RANDOM_MODULUS = 2**31 - 1
_RANDOM_MULTIPLIER = 48_271

# A bandwidth that depends on n is refreshed for scores each time that n grows by one part in this.
_SCHEDULE_STEPS = 32

# The log and the sample hold one pair in each column: its state's values, and then these three rows.
READING = -3
WEIGHT = -2
BATCH = -1
OUTSIDE = math.inf  # stands in the log for a reading outside the bounds

# What the caller must do after a pair is learned.
NOTHING_DUE = 0
BANDWIDTH_DUE = 1
UPKEEP_DUE = 2

TALLY = layout(
    n="i8",
    changes="i8",
    missing="i8",
    outside="i8",
    review_n="i8",  # a review is due when n reaches this,
    review_changes="i8",  # or when the number of changes reaches this
    schedule_n="f8",  # the effective n at which scores take the bandwidth
    schedule_due="i8",  # the n at which that is next refreshed
    low="f8",  # the bounds
    high="f8",
    weight="f8",  # of the newest pair
    growth="f8",
    mass="f8",
    changed_mass="f8",
    squared_mass="f8",  # the sum of squared weights
    batch_mass=("f8", BATCHES),
    batch="i8",  # the batch that new pairs go to,
    batch_end="i8",  # until n reaches this
    last_state=("f8", MOST_STATE_VALUES),
    last_reading="f8",
    logged="i8",  # the columns of the log in use, or -1 once it has overflowed
    sampled="i8",  # the columns of the sample in use
    sample_due="f8",  # the number of changes at which the next is sampled
    random="i8",
)


def as_view(array: np.ndarray) -> np.ndarray:
    """A view of it all, as River's report of a model's memory counts an array that owns its data twice."""
    return array[:]


@inlined
def count_pair(tally: Record, log: np.ndarray, sample: np.ndarray, state: Any, reading: float) -> bool:
    """Count, log and sample a pair, whose state is a tuple or an array. False if a value is missing."""
    if not math.isfinite(reading):
        tally.missing += 1
        return False
    inside = tally.low <= reading <= tally.high
    if not inside:
        tally.outside += 1

    repeat = tally.n > 0 and reading == tally.last_reading
    changed = False
    for axis in range(len(state)):
        if not math.isfinite(state[axis]):
            return False
        repeat &= state[axis] == tally.last_state[axis]
        changed |= state[axis] != reading
    for axis in range(len(state)):
        tally.last_state[axis] = state[axis]
    tally.last_reading = reading

    tally.n += 1
    tally.weight *= tally.growth
    tally.mass += tally.weight
    tally.squared_mass += tally.weight * tally.weight
    if tally.n >= tally.batch_end and not repeat:
        # The batches take turns, each for a share of the history so far, so their number can stay fixed.
        tally.batch = (tally.batch + 1) % BATCHES
        tally.batch_end = tally.n + int(min(tally.mass / tally.weight, float(tally.n)) / BATCHES)
    tally.batch_mass[np.uint64(tally.batch)] += tally.weight

    if tally.logged >= 0:
        if repeat and tally.logged > 0:  # so that a stuck sensor does not fill the log
            log[WEIGHT, tally.logged - 1] += tally.weight
        elif tally.logged < LOG_SIZE:
            _write(log, tally.logged, tally, state, reading if inside else OUTSIDE)
            tally.logged += 1
        else:
            tally.logged = -1

    if changed:
        tally.changes += 1
        tally.changed_mass += tally.weight
        if tally.changes >= tally.sample_due:
            _write(sample, _draw_sample_column(tally), tally, state, reading)
    return True


@inlined
def what_is_due(tally: Record, is_full: bool) -> int:
    """Step the bandwidth's schedule after a pair is counted, and say what the caller must now do."""
    due = NOTHING_DUE
    if tally.n >= tally.schedule_due:
        tally.schedule_n = (
            float(tally.n) if tally.growth == 1 else tally.mass * tally.mass / tally.squared_mass
        )
        tally.schedule_due = tally.n + 1 + tally.n // _SCHEDULE_STEPS
        due = BANDWIDTH_DUE
    if is_full or tally.n >= tally.review_n or tally.changes >= tally.review_changes:
        due = UPKEEP_DUE
    return due


@inlined
def _draw_sample_column(tally: Record) -> int:
    """Where a change goes in the sample: reservoir sampling that skips ahead to the next one to be taken."""
    tally.random = (tally.random + 1) * _RANDOM_MULTIPLIER % RANDOM_MODULUS
    remembered = tally.changed_mass / tally.weight
    if tally.sampled == 0 or (tally.sampled < SAMPLE_SIZE and tally.sampled < remembered):
        tally.sampled += 1
        tally.sample_due = tally.changes
        return tally.sampled - 1
    skip = remembered / tally.sampled * (0.5 + tally.random / RANDOM_MODULUS)
    tally.sample_due = max(tally.sample_due, tally.changes - 1.0) + skip
    return tally.random % tally.sampled


@inlined
def _write(pairs: np.ndarray, column: int, tally: Record, state: Any, reading: float) -> None:
    for axis in range(len(state)):
        pairs[axis, column] = state[axis]
    pairs[READING, column] = reading
    pairs[WEIGHT, column] = tally.weight
    pairs[BATCH, column] = tally.batch
