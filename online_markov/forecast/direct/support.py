"""Keeps quantiles to values that the feed takes.

An average of quantiles can fall where no reading ever does: between "off" and "on", between two steps of a
rounded sensor, or beside the zero that a solar panel rests on at night.
"""

import math

import numpy as np

from online_markov._core.jit import compiled_short, inner
from online_markov.forecast.archive import MISSED
from online_markov.forecast.direct.analogues import CYCLES
from online_markov.forecast.direct.series import choose_periods
from online_markov.forecast.direct.situation import Situation

WINDOW = 2_048  # the latest readings, which say what values the feed takes
NEIGHBOURS = 3  # readings on each side of an empty range, whose spread it is compared with
EMPTY = 10.0  # times that spread; a smooth density leaves such a range about once in a million
PILE_SHARE = 0.05  # of readings that must equal the least or the greatest for it to count as a bound
PILE_RATIO = 10  # times as many as equal the next value, which tells a bound from the end of a rounded range
FEW_VALUES = 8  # a feed with fewer distinct values is taken for a switch, whose extremes are its bounds
RUN_IN = 3  # first periods that are passed over, since a young model clips jumps that it later knows
CHANCE = 1e-4  # a run of equal readings at one phase is taken for a rule once it is this unlikely otherwise


def restrict(quantiles: np.ndarray, situation: Situation) -> np.ndarray:
    """The quantiles for each of the situation's steps, moved out of the ranges that the feed avoids."""
    readings = situation.values[-WINDOW:][situation.status[-WINDOW:] != MISSED]
    quantiles = restrict_values(quantiles, readings)
    if period := choose_periods(situation)[0]:
        _fix_resting_phases(situation.values, situation.status, period, situation.steps, quantiles)
    return quantiles


def restrict_values(quantiles: np.ndarray, readings: np.ndarray) -> np.ndarray:
    """The quantiles, moved out of the ranges that `readings` avoid. Their order is kept."""
    ordered = np.sort(readings)
    starts = np.flatnonzero(ordered[1:] > ordered[:-1]) + 1
    counts = np.diff(starts, prepend=0, append=len(ordered))
    earlier = readings[: len(readings) // 2]
    low = ordered[0] if _is_bound(ordered[0], counts, earlier) else -np.inf
    high = ordered[-1] if _is_bound(ordered[-1], counts[::-1], earlier) else np.inf
    return _leave_empty_ranges(quantiles.clip(low, high), ordered)


def _is_bound(extreme: float, counts: np.ndarray, earlier: np.ndarray) -> bool:
    """Whether readings pile up on an extreme. `counts` are of each distinct value, from there inward."""
    if len(counts) < 2 or counts[0] < PILE_SHARE * 2 * len(earlier):
        return False
    if len(counts) < FEW_VALUES:
        return extreme in earlier  # else the feed may be drifting, and not have gone further yet
    return bool(counts[0] > PILE_RATIO * counts[1])


def _leave_empty_ranges(quantiles: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """Move each quantile in an empty range to within the neighbours' spread of its nearer end."""
    spreads = ordered[NEIGHBOURS:] - ordered[:-NEIGHBOURS]
    below = spreads[: -NEIGHBOURS - 1]
    above = spreads[NEIGHBOURS + 1 :]
    lows = ordered[NEIGHBOURS : -NEIGHBOURS - 1]
    highs = ordered[NEIGHBOURS + 1 : -NEIGHBOURS]
    empty = np.flatnonzero(highs - lows > EMPTY * (below + above))
    if not len(empty):
        return quantiles
    starts = (lows + below)[empty]
    ends = (highs - above)[empty]
    # Where the outermost value is exact, as on a rounded sensor, the range beyond it is empty too.
    if starts[0] == ordered[0]:
        lowest = starts[0]
        starts = np.append(2 * lowest - ends[0], starts)
        ends = np.append(lowest, ends)
    if ends[-1] == ordered[-1]:
        highest = ends[-1]
        ends = np.append(ends, 2 * highest - starts[-1])
        starts = np.append(starts, highest)
    index = np.maximum(starts.searchsorted(quantiles) - 1, 0)
    start = starts[index]
    end = ends[index]
    nearer = np.where(quantiles - start < end - quantiles, start, end)
    return np.where((start < quantiles) & (quantiles < end), nearer, quantiles)


@compiled_short
def _fix_resting_phases(
    values: np.ndarray, status: np.ndarray, period: int, steps: np.ndarray, quantiles: np.ndarray
) -> None:
    """Where all recent periods had one exact value at a step's phase, and not by chance, forecast it."""
    now = len(values) - 1
    usual, cycles = _repeated_value(values, status, period, now - period)
    if usual != values[now] and _is_rule(cycles, _share_equal(values, period, usual, cycles)):
        return  # the feed is breaking its rule at this very moment
    known = math.nan
    share = 1.0
    for k in range(len(steps)):
        value, cycles = _repeated_value(values, status, period, now - (-steps[k]) % period)
        if cycles > 1 and value != known:
            known = value
            share = _share_equal(values, period, value, cycles)
        if _is_rule(cycles, share):
            for j in range(quantiles.shape[1]):
                quantiles[k, j] = value


@inner
def _repeated_value(values: np.ndarray, status: np.ndarray, period: int, latest: int) -> tuple[float, int]:
    """The value at one phase and the number of recent periods that had it, which is 0 unless all did."""
    value = math.nan
    cycles = 0
    for t in range(latest, max(latest - CYCLES * period, RUN_IN * period), -period):
        if status[t] != MISSED:
            if cycles and values[t] != value:
                return math.nan, 0
            value = values[t]
            cycles += 1
    return value, cycles


@inner
def _share_equal(values: np.ndarray, period: int, value: float, cycles: int) -> float:
    """The share of readings, at any phase of the recent periods, that had this value."""
    count = min(CYCLES * period, len(values)) if cycles > 1 else 0
    equal = 1
    for t in range(len(values) - count, len(values)):
        equal += values[np.uint64(t)] == value
    return equal / (count + 1)


@inner
def _is_rule(cycles: int, share: float) -> bool:
    # A rounded cycle repeats a rare value by its shape alone, so no value counts as less than even odds.
    return cycles > 1 and max(share, 0.5) ** cycles < CHANCE
