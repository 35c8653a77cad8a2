"""The latest readings, and how closely the present resembles each earlier moment.

For every lag, running means are kept of the gap between a reading and the one that lag before it. `short`
is its size and `long` its variance, which ignores a difference in level: they name the nearest analogues
of the present. `slow` is its size over thousands of readings, and dips at the feed's period.
"""

import math

import numpy as np

from online_markov._core.jit import Record, inner, layout

LENGTH = 2048  # a power of two, and more than a week of five-minute readings
SHORT, LONG = 8, 32  # readings over which an analogue must match
STRETCH = 512
SELDOM = 4  # readings between two turns of what changes slowly
FAR = np.float32(30.0)  # units beyond which two readings are simply different
TINY = np.float32(1e-6)  # keeps the means clear of slow denormal numbers

HISTORY = layout(
    values=("f8", LENGTH),  # a ring, newest first from `head`
    short=("f4", LENGTH),  # by lag - 1
    long=("f4", LENGTH),
    offset=("f4", LENGTH),
    slow=("f4", LENGTH),
    gaps=("f4", STRETCH),  # working space, zero between readings
    head="i8",
    count="i8",
    short_lag="i8",
    long_lag="i8",
)


@inner
def ago(history: Record, lag: int) -> float:
    """The reading `lag` steps before the one to come."""
    return history.values[(history.head + lag - 1) & (LENGTH - 1)]


@inner
def push(history: Record, y: float) -> None:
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
    head, known = history.head & (LENGTH - 1), min(history.count, LENGTH)
    first = 0
    while first < known:  # by stretches, as a loop over doubles would halve the width of every vector
        start = (head + first) & (LENGTH - 1)
        count = min(STRETCH, known - first, LENGTH - start)
        for i in range(count):  # unsigned indices let the loops vectorise
            history.gaps[np.uint64(i)] = (y - history.values[np.uint64(start + i)]) * (1 / unit)
        for i in range(count):
            lag, gap = np.uint64(first + i), history.gaps[np.uint64(i)]
            gap = (gap if gap < FAR else FAR) + TINY
            gap = gap if gap > -FAR else -FAR
            history.short[lag] = _toward(history.short[lag], abs(gap), 1 / SHORT)
            change = gap - history.offset[lag]
            history.offset[lag] = _toward(history.offset[lag], gap, 0.5 / LONG)
            history.long[lag] = _toward(history.long[lag], change * change + TINY * TINY, 1 / LONG)
        first += count
    for i in range(STRETCH):
        history.gaps[i] = 0.0
    due = history.count % SELDOM == 0
    if due and learning:
        rate = np.float32(SELDOM / min(history.count / 2 + SELDOM, 2000))
        for i in range(known):
            history.slow[np.uint64(i)] += rate * (history.short[np.uint64(i)] - history.slow[np.uint64(i)])
    if 0 < known < LENGTH:  # a lag seen for the first time starts as its neighbour
        history.short[known], history.long[known] = history.short[known - 1], history.long[known - 1]
        history.slow[known], history.offset[known] = history.slow[known - 1], history.offset[known - 1]
    known = min(known, LENGTH - 2)  # the reading before an analogue must be in the ring too
    history.short_lag = nearest(history.short, 2 * SHORT, known)
    if due:
        history.long_lag = nearest(history.long, 3 * LONG // 2, known)


@inner
def nearest_distances(history: Record) -> tuple[float, float]:
    """How far the short and the long analogue are from the present, in the units of `compare`."""
    short = history.short[(history.short_lag - 1) & (LENGTH - 1)]
    return short, math.sqrt(abs(history.long[(history.long_lag - 1) & (LENGTH - 1)]))


@inner
def find_period(history: Record, current: int) -> int:
    """The shortest lag at which the feed clearly repeats, or 0. A tie keeps the current period."""
    slow = history.slow
    stop = min(history.count // 2 + 8, history.count - 1, LENGTH - 2)
    best, depth, total, kept = 0, 0.0, 0.0, 0.0
    for i in range(max(stop, 0)):
        total += slow[i]
        dip = 1 - slow[i] * (i + 1) / (total + 1e-30)  # against the mean over all shorter lags
        if i + 1 == current:
            kept = dip
        # A multiple of the period must be clearly better than the period itself.
        better = dip > max(depth + (0.05 if best and i + 1 > 1.5 * best else 0.0), 0.1)
        if better and i > 0 and slow[i] < slow[i - 1] and slow[i] <= slow[i + 1]:
            # A few cycles may match by chance, but seldom much better than at the lags close by.
            beside = min(slow[max(i - 8, 0)], slow[min(i + 8, stop)])
            sharp = (beside - slow[i]) * math.sqrt(min(history.count - i, 4000)) > 5 * beside
            if sharp or dip > 0.1 + min((i + 1) / min(history.count, 6000), 0.3):
                best, depth = i + 1, dip
    if kept > 0.97 * depth and current < 1.5 * best and abs(current - best) > best // 16:
        best = current
    return _middle(slow, best, current) if best else 0


@inner
def _middle(slow: np.ndarray, lag: int, current: int) -> int:
    """The middle of the dip around `lag`. In a broad dip, noise decides which lag is lowest."""
    reach = min(lag // 12, LENGTH - 2 - lag)
    if reach < 4 or slow[lag - 1] < 0.9 * min(slow[lag - 5], slow[lag + 3]):
        return lag
    tilt = bend = squares = fourths = 0.0
    for step in range(-reach, reach + 1):  # a parabola, by least squares
        height, centred = slow[lag - 1 + step], step * step - reach * (reach + 1) / 3
        tilt, squares = tilt + step * height, squares + step * step
        bend, fourths = bend + centred * height, fourths + centred * centred
    shift = -0.5 * (tilt / squares) / (bend / fourths) if bend > 0 else math.inf
    middle = lag + shift if abs(shift) < reach / 2 else lag
    return current if abs(middle - current) < 0.75 + lag / 500 else int(middle + 0.5)


@inner
def _toward(mean: np.float32, value: np.float32, rate: float) -> np.float32:
    """A running mean's next value, cut to 16 bits: the rest is noise that would bloat saved state."""
    bits = np.float32(mean + np.float32(rate) * (value - mean)).view(np.int32)
    return np.int32(bits & np.int32(-256)).view(np.float32)


@inner
def nearest(distances: np.ndarray, first: int, stop: int) -> int:
    """The lag with the least distance, among indices from `first` to before `stop`."""
    # Positive floats order as their bits do. With the index in the low bits, one integer minimum finds both.
    best = np.int32(2**31 - LENGTH)
    for i in range(first, stop):
        bits = np.float32(distances[np.uint64(i)]).view(np.int32)
        best = min(best, np.int32((bits & -LENGTH) | i))
    return int(best & (LENGTH - 1)) + 1
