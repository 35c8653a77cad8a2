"""The latest readings, and how closely the present resembles each earlier moment.

For every lag, a running mean of |reading - the reading that lag ago| is kept at three speeds. The two
quick ones name the nearest analogues of the present; the slow one dips at the feed's period.
"""

import numpy as np

from online_markov.jit import Record, inner, layout

LENGTH = 2048  # a power of two, and more than a week of five-minute readings
SHORT, LONG = 8, 48  # readings over which an analogue must match

HISTORY = layout(
    values=("f8", LENGTH),  # a ring, newest first from `head`
    short=("f4", LENGTH),  # by lag - 1
    long=("f4", LENGTH),
    slow=("f4", LENGTH),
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
def compare(history: Record, y: float, unit: float, learning: bool) -> None:
    """Measure a reading, not yet pushed, against all earlier ones, and find the nearest analogues."""
    head, known = history.head & (LENGTH - 1), min(history.count, LENGTH)
    before_wrap = min(known, LENGTH - head)
    slow_rate = np.float32(learning / min(history.count / 2 + 1, 2000))
    for first, stop, shift in ((0, before_wrap, head), (before_wrap, known, head - LENGTH)):
        for i in range(first, stop):
            lag = np.uint64(i)  # unsigned indices let the loop vectorise
            gap = np.float32(min(abs(y - history.values[np.uint64(i + shift)]) * (1 / unit), 30.0))
            gap += np.float32(1e-6)  # keeps the means clear of slow denormal numbers
            history.short[lag] += np.float32(1 / SHORT) * (gap - history.short[lag])
            history.long[lag] += np.float32(1 / LONG) * (gap - history.long[lag])
            history.slow[lag] += slow_rate * (gap - history.slow[lag])
    if 0 < known < LENGTH:  # a lag seen for the first time starts as a poor match
        history.short[known] = history.long[known] = 4.0
        history.slow[known] = history.slow[known - 1]
    history.short_lag = _nearest(history.short, 2 * SHORT, known)
    history.long_lag = _nearest(history.long, LONG, known)


@inner
def find_period(history: Record, current: int) -> int:
    """The shortest lag at which the feed clearly repeats, or 0. A tie keeps the current period."""
    slow = history.slow
    stop = min(2 * history.count // 3, LENGTH - 2)
    best, depth, total, kept = 0, 0.0, 0.0, 0.0
    for i in range(max(stop, 0)):
        total += slow[i]
        if i > 0 and slow[i] < slow[i - 1] and slow[i] <= slow[i + 1]:
            dip = 1 - slow[i] * (i + 1) / total  # against the mean over all shorter lags
            if dip < 0.1 + min((i + 1) / history.count, 0.3):  # a few cycles may match by chance
                continue
            if i + 1 == current:
                kept = dip
            # A multiple of the period must be clearly better than the period itself.
            if dip > depth + (0.05 if best and i + 1 > 1.5 * best else 0.0):
                best, depth = i + 1, dip
    return current if kept > 0.97 * depth and current < 1.5 * best else best


@inner
def _nearest(distances: np.ndarray, first: int, stop: int) -> int:
    # Positive floats order as their bits do. With the index in the low bits, one integer minimum finds both.
    best = np.int32(2**31 - LENGTH)
    for i in range(first, stop):
        bits = np.float32(distances[np.uint64(i)]).view(np.int32)
        best = min(best, np.int32((bits & -LENGTH) | i))
    return (best & (LENGTH - 1)) + 1
