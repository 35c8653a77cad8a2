"""The latest readings, and how closely the present resembles each earlier moment.

For every lag, running means are kept of the difference between a reading and the one that lag before it.
`short` is its size and `long` its variance, which ignores a difference in level: they name the nearest
analogues of the present. `slow` is its size over thousands of readings, and dips at the feed's period.
"""

import math

import numpy as np

from online_markov._core.jit import Record, fused, inner, layout
from online_markov._core.memory import on_stack

LENGTH = 2048  # a power of two, and more than a week of five-minute readings
SHORT = 8  # readings over which the short analogue must match
LONG = 32  # and the long one
SLOW_MEMORY = 2000  # readings
STRETCH = 512  # lags that are compared in one loop
SELDOM = 4  # readings between two turns of what changes slowly
FAR = np.float32(30.0)  # units beyond which two readings are simply different
TINY = np.float32(1e-6)  # keeps the means clear of slow denormal numbers

HISTORY = layout(
    values=("f8", LENGTH),  # a ring, newest first from `head`
    short=("f4", LENGTH),  # by lag - 1
    long=("f4", LENGTH),
    offset=("f4", LENGTH),  # the mean difference, around which `long` is measured
    slow=("f4", LENGTH),
    head="i8",
    count="i8",
    short_lag="i8",
    long_lag="i8",
)
_new_stretch = on_stack(layout(gaps=("f4", STRETCH)))


@inner
def ago(history: Record, lag: int) -> float:
    """The reading `lag` steps before the one to come."""
    return history.values[(history.head + lag - 1) & (LENGTH - 1)]


@inner
def push(history: Record, y: float) -> None:
    """Add the newest reading."""
    history.head = (history.head - 1) & (LENGTH - 1)
    history.values[history.head] = y
    history.count += 1


@inner
def splice(history: Record, count: int, kept: int) -> None:
    """Make earlier readings `count` steps older, or younger if it is negative. The newest `kept` stay."""
    head = history.head
    history.head = (head - count) & (LENGTH - 1)
    for i in range(kept + max(count, 0)):
        back = i if count > 0 else kept - 1 - i  # in the order that reads each value before it is overwritten
        history.values[(history.head + back) & (LENGTH - 1)] = history.values[(head + back) & (LENGTH - 1)]


@inner
def compare(history: Record, y: float, unit: float, learning: bool) -> None:
    """Measure a reading, not yet pushed, against all earlier ones, and find the nearest analogues."""
    known = min(history.count, LENGTH)
    _update_distances(history, y, unit, known)
    due = history.count % SELDOM == 0
    if due and learning:
        rate = np.float32(SELDOM / min(history.count / 2 + SELDOM, SLOW_MEMORY))
        for i in range(known):
            history.slow[np.uint64(i)] += rate * (history.short[np.uint64(i)] - history.slow[np.uint64(i)])
    if 0 < known < LENGTH:  # a lag seen for the first time starts as its neighbour
        history.short[known] = history.short[known - 1]
        history.long[known] = history.long[known - 1]
        history.slow[known] = history.slow[known - 1]
        history.offset[known] = history.offset[known - 1]
    known = min(known, LENGTH - 2)  # the reading before an analogue must be in the ring too
    # The most recent lags are passed over, since a smooth feed always resembles them.
    history.short_lag = nearest(history.short, 2 * SHORT, known)
    if due:
        history.long_lag = nearest(history.long, 3 * LONG // 2, known)


@inner
def nearest_distances(history: Record) -> tuple[float, float]:
    """How far the short and the long analogue are from the present, in the units of `compare`."""
    short = history.short[(history.short_lag - 1) & (LENGTH - 1)]
    return short, math.sqrt(abs(history.long[(history.long_lag - 1) & (LENGTH - 1)]))


@fused
def _update_distances(history: Record, y: float, unit: float, known: int) -> None:
    """Take a reading into the running means of the first `known` lags."""
    gaps = _new_stretch().gaps
    for first in range(0, known, STRETCH):  # by stretches, as a loop over doubles would halve every vector
        count = min(STRETCH, known - first)
        start = (history.head + first) & (LENGTH - 1)
        unwrapped = min(count, LENGTH - start)
        for i in range(unwrapped):  # unsigned indices let the loops vectorise
            gaps[np.uint64(i)] = (y - history.values[np.uint64(start + i)]) * (1 / unit)
        for i in range(count - unwrapped):
            gaps[np.uint64(unwrapped + i)] = (y - history.values[np.uint64(i)]) * (1 / unit)
        for i in range(count):
            lag = np.uint64(first + i)
            gap = gaps[np.uint64(i)]
            gap = (gap if gap < FAR else FAR) + TINY
            gap = gap if gap > -FAR else -FAR
            history.short[lag] = _update(history.short[lag], abs(gap), 1 / SHORT)
            change = gap - history.offset[lag]
            history.offset[lag] = _update(history.offset[lag], gap, 0.5 / LONG)
            history.long[lag] = _update(history.long[lag], change * change + TINY * TINY, 1 / LONG)


@inner
def _update(mean: np.float32, value: np.float32, rate: float) -> np.float32:
    """A running mean's next value."""
    return mean + np.float32(rate) * (value - mean)


@inner
def nearest(distances: np.ndarray, first: int, stop: int) -> int:
    """The lag with the least distance, among indices from `first` to before `stop`."""
    # Positive floats order as their bits do. With the index in the low bits, one integer minimum finds both.
    best = np.int32(2**31 - LENGTH)
    for i in range(first, stop):
        bits = np.float32(distances[np.uint64(i)]).view(np.int32)
        best = min(best, np.int32((bits & -LENGTH) | i))
    return int(best & (LENGTH - 1)) + 1
