"""Earlier moments that resemble the present, in several senses. What followed them is a sample of the future.

This is the transition density t_n over several steps, with a nearest-neighbour kernel. The senses are:

state    the last few readings
shape    the changes that led to the last reading, whatever the level
context  the means over several windows, and the seasonal profile ahead
"""

import math

import numpy as np

from online_markov._core.jit import compiled_short, inner
from online_markov.forecast.direct.series import READINGS, SLOW, Index, Series

COUNT = 48  # analogues of each kind
CYCLES = 24  # the most periods to look back for the same phase, since seasonal shapes drift
SHORT_PERIOD = 12  # readings; up to this, COUNT periods are all recent
SAME_PHASE = 96  # moments within this fraction of a period count as the same phase
YOUNGEST = 8  # readings; a more recent moment has hardly any future yet
MOST_STRETCHES = 512  # the series is cut into stretches, and each offers one match, so that matches differ

STATE, SHAPE, CONTEXT = range(3)
KINDS = CONTEXT + 1
# Each distance is a weighted sum of absolute differences, over lags or windows.
STATE_LAGS = np.array([0, 1, 2, 4])
STATE_WEIGHTS = np.array([1.0, 0.4, 0.15, 0.1])
SHAPE_LAGS = np.array([1, 2, 4, 7, 12, 20, 32])
SHAPE_WEIGHTS = SHAPE_LAGS**-0.5  # as a random walk's changes grow
CONTEXT_WINDOWS = np.array([1, 4, 16, 64])
PROFILE_LEADS = np.array([1, 6, 18])  # steps ahead at which the seasonal profile must match too
LEAD_STRETCH = 480  # readings in a period for each time that those leads are multiplied
PROFILE_WEIGHT = 1.5  # of each of those leads, where a window's mean has the weight 1
LEAST_DISTANCE = 1e-9  # so that exact matches, too, are ranked by their age


def same_phase(length: int, period: int) -> np.ndarray:
    """The moments a whole number of periods ago and, if the period is long, those close beside them.

    With no period, they are the latest moments.
    """
    if period < 2:
        return length - 1 - np.arange(1, min(COUNT + 1, length))
    cycles = min((length - 1) // period, CYCLES if period > SHORT_PERIOD else COUNT)
    reach = period // SAME_PHASE
    each_side = min((COUNT // cycles - 1) // 2, reach)
    beside = np.arange(-each_side, each_side + 1) * (reach // max(each_side, 1))
    origins = (length - 1 - period * np.arange(1, cycles + 1)[:, None] + beside).ravel()
    return origins[origins >= 0]


def nearest(series: Series) -> tuple[np.ndarray, np.ndarray]:
    """A row of analogues of each kind, and for each kind their mean distance over that of all candidates."""
    length = len(series.values)
    first = min(CONTEXT_WINDOWS[-1], length // 4)
    distances = np.zeros((KINDS, length - YOUNGEST - first))
    _measure(series, first, distances)
    width = math.ceil(distances.shape[1] / MOST_STRETCHES)
    times = np.empty((KINDS, distances.shape[1] // width), np.int64)
    best = np.empty(times.shape)
    count = _best_in_stretches(distances, series.learned[first:], width, times, best)
    if not count:
        return times[:, :0].copy(), np.ones(KINDS)
    best = best[:, :count]
    chosen = np.arange(KINDS)[:, None], best.argpartition(min(COUNT, count) - 1)[:, :COUNT]
    return first + times[chosen], best[chosen].mean(axis=1) / best.mean(axis=1)


@compiled_short
def _measure(series: Series, first: int, distances: np.ndarray) -> None:
    """Add up the distances from the present to each moment from `first` on."""
    values, _, sums, periods = series
    now = len(values) - 1
    for i in range(len(STATE_LAGS)):
        earlier = values[first - STATE_LAGS[i] :]
        wanted = values[now - STATE_LAGS[i]]
        for t in range(distances.shape[1]):
            distances[STATE, t] += STATE_WEIGHTS[i] * abs(earlier[t] - wanted)
    for i in range(len(SHAPE_LAGS)):
        _compare_changes(distances[SHAPE], values, first, now, min(SHAPE_LAGS[i], first), SHAPE_WEIGHTS[i])
    for window in CONTEXT_WINDOWS:
        width = min(window, first)
        _compare_changes(distances[CONTEXT], sums[READINGS], first + 1, now + 1, width, 1 / width)
    period = periods[SLOW]
    if period > 1:
        for lead in PROFILE_LEADS:
            ahead = (lead * max(period // LEAD_STRETCH, 1) - 1) % period + 2
            _compare_changes(
                distances[CONTEXT], sums[SLOW], first + ahead, now + ahead, np.int64(1), PROFILE_WEIGHT
            )


@inner
def _compare_changes(
    total: np.ndarray, row: np.ndarray, first: int, now: int, lag: Index, weight: float
) -> None:
    """Add how far the row's change over `lag` entries, up to each moment, is from that up to `now`."""
    wanted = row[now] - row[now - lag]
    for t in range(len(total)):
        total[t] += weight * abs(row[np.uint64(first + t)] - row[np.uint64(first - lag + t)] - wanted)


@compiled_short
def _best_in_stretches(
    distances: np.ndarray, learned: np.ndarray, width: int, times: np.ndarray, best: np.ndarray
) -> int:
    """Write the time and distance of the best match in each stretch that has one, and give their number."""
    length = distances.shape[1]
    count = 0
    for stop in range(length, width - 1, -width):
        for kind in range(KINDS):
            time = stop - 1
            least = math.inf
            for t in range(stop - 1, stop - width - 1, -1):
                distance = distances[kind, np.uint64(t)] if learned[np.uint64(t)] else math.inf
                time = t if distance < least else time
                least = min(least, distance)
            times[kind, count] = time
            # The feed may have changed since older matches, so they count as farther, even if they are exact.
            best[kind, count] = (least + LEAST_DISTANCE) * (2 - stop / length)
        count += best[0, count] < math.inf
    return count
