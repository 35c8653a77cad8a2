"""A feed's archive and its seasonal profiles, as arrays with one entry for each interval of time."""

import math
from typing import NamedTuple

import numpy as np

from online_markov._core.jit import compiled_short, inlined, inner
from online_markov.forecast.archive import DAYS_A_WEEK, LEARNED, MISSED
from online_markov.forecast.direct.situation import Situation
from online_markov.predictor.season import DAY

HOUR = 3_600.0
SLOWEST_HOURLY_PACE = 900.0  # seconds between readings; with fewer than four an hour, an hour has no shape
CYCLES_SEEN = 1.25  # a period is used once the archive holds this many, so that some can be fitted to
WEEKS_SEEN = 1.05  # less is enough for a week, which only corrects the day
SPARE = 16  # readings that the archive must hold on top of those
SAME_PERIOD = 0.03  # a period found this close to a whole number of days is the day

# A run of junk stays in the archive for long, so readings are clipped well outside the range of most.
BULK = 0.02  # the share of readings on either side that is left out of that range
SAMPLE = 256  # readings from which it is measured
MARGIN = 4.0  # times that range
LEAST_MARGIN = 50.0  # typical moves, for a feed that mostly rests on one value
FARTHEST = 1e9  # typical moves from the last reading, so that squares stay finite

# The rows of `Series.sums`. The first five are profiles: what earlier periods led one to expect at each time.
SLOW, FAST, LATEST, WEEKLY, SECOND, READINGS, STEP_SIZES = range(7)
PROFILES = SECOND + 1
ROWS = STEP_SIZES + 1
SLOW_MEMORY = 24  # periods: enough to average the weather out of a daily shape
FAST_MEMORY = 3  # periods: follows a shape that changes
WEEKLY_MEMORY = 4  # weeks
SECOND_MEMORY = 32  # periods
PROFILE_CLIP = 3.0  # mean errors; a reading farther from a profile moves it no more than one at this distance
CLIP_SAMPLE = 64  # readings of a period that are enough to measure that mean error

# Constants are passed as np.int64, because numba compiles a copy of a function for each plain literal.
Index = int | np.int64


class Series(NamedTuple):
    """The archive in units of the typical move, with the last reading at 0."""

    values: np.ndarray  # a missed reading repeats the one before
    learned: np.ndarray  # whether a reading may be fitted to
    sums: np.ndarray  # cumulative sums of each row, so that the mean over any window costs one subtraction
    periods: np.ndarray  # of each profile; 1 for a profile that is not in use


def build(situation: Situation) -> Series:
    """The series of a situation's archive."""
    length = len(situation.values)
    main, week, second = choose_periods(situation)
    periods = np.maximum([main, main, main, week, second], 1)
    series = Series(
        np.empty(length), situation.status == LEARNED, np.empty((ROWS, length + max(periods) + 1)), periods
    )
    low, high = _believable_range(situation)
    _fill(series, situation.values, situation.status, situation.unit, low, high)
    return series


def in_units(situation: Situation, readings: np.ndarray) -> np.ndarray:
    """Readings in the units of the situation's series."""
    with np.errstate(over="ignore"):
        return ((readings - situation.values[-1]) / situation.unit).clip(-FARTHEST, FARTHEST)


@inlined
def mean(sums: np.ndarray, row: Index, end: int, width: Index) -> float:
    """The mean of a row over the `width` entries up to and including `end`, or as many as there are."""
    start = max(end + 1 - width, 0)
    return (sums[row, np.uint64(end + 1)] - sums[row, np.uint64(start)]) / (end + 1 - start)


@inlined
def at(sums: np.ndarray, row: Index, time: int) -> float:
    """One entry of a row."""
    return sums[row, np.uint64(time + 1)] - sums[row, np.uint64(time)]


def choose_periods(situation: Situation) -> tuple[int, int, int]:
    """The main period, seven of those, and a second one, in readings. One that is not in use is 0.

    The main period is the day, or else the predictor's. The second is the predictor's, if that is unrelated,
    or else the hour, on which scheduled jobs repeat.
    """

    def if_seen(period: float, cycles: float = CYCLES_SEEN) -> int:
        return round(period) if period >= 2 and cycles * period + SPARE <= len(situation.values) else 0

    found = situation.period
    daily = round(situation.interval / DAY, 1) == 1
    main = if_seen(situation.day) or if_seen(found) or if_seen(DAYS_A_WEEK * daily)
    related = main and min(found % main, -found % main) <= SAME_PERIOD * main and found > main / 2
    second = 0 if related else if_seen(found)
    if not second and situation.day and situation.interval <= SLOWEST_HOURLY_PACE:
        second = if_seen(HOUR / situation.interval)
    return main, if_seen(DAYS_A_WEEK * main, WEEKS_SEEN), second


def _believable_range(situation: Situation) -> tuple[float, float]:
    """Where readings are clipped, in the series' units. The last reading is always inside."""
    stride = len(situation.values) // SAMPLE | 1  # odd, so that it shares no factor with most periods
    sample = np.sort(situation.values[::-stride][situation.status[::-stride] != MISSED])
    outer = int(BULK * len(sample))
    last = float(situation.values[-1])
    low = min((float(sample[outer]) - last) / situation.unit, 0.0)
    high = max((float(sample[-1 - outer]) - last) / situation.unit, 0.0)
    margin = max(MARGIN * (high - low), LEAST_MARGIN)
    return max(low - margin, -FARTHEST), min(high + margin, FARTHEST)


@compiled_short
def _fill(
    series: Series, readings: np.ndarray, status: np.ndarray, unit: float, low: float, high: float
) -> None:
    values, learned, sums, periods = series
    length = len(values)
    last = readings[length - 1]
    value = 0.0
    for t in range(length):
        if status[t] != MISSED:
            value = max(low, min(high, (readings[t] - last) / unit))
        values[t] = value

    # Each row is first written entry by entry, one place to the right, and then summed in place.
    for row in range(ROWS):
        for t in range(sums.shape[1]):
            sums[row, t] = 0.0
    for row, memory in ((SLOW, SLOW_MEMORY), (FAST, FAST_MEMORY), (LATEST, 1), (SECOND, SECOND_MEMORY)):
        _smooth(values, learned, periods[row], memory, sums[row, 1:])
    week = periods[WEEKLY]
    if week > 1:  # the weekly profile is of what the slow one leaves; in the first week that is too young
        left = sums[READINGS, :length]
        for t in range(length):
            left[t] = values[t] - sums[SLOW, 1 + (t if t >= week else week + t % periods[SLOW])]
        _smooth(left, learned, week, np.int64(WEEKLY_MEMORY), sums[WEEKLY, 1:])
        for t in range(week):
            sums[WEEKLY, t + 1] = 0.0
    sums[READINGS, 0] = 0.0
    for t in range(length):
        sums[READINGS, t + 1] = values[t]
        sums[STEP_SIZES, t + 1] = abs(values[t] - values[np.uint64(max(t - 1, 0))])
    for t in range(1, sums.shape[1]):
        for row in range(ROWS):
            sums[row, np.uint64(t)] += sums[row, np.uint64(t - 1)]


@inner
def _smooth(values: np.ndarray, learned: np.ndarray, period: int, memory: Index, profile: np.ndarray) -> None:
    """Seasonal exponential smoothing. Each entry past the first period depends on earlier periods alone."""
    if period == 1:
        return
    for t in range(period):
        profile[t] = values[t]
    for start in range(0, len(values), period):
        count = min(period, len(values) - start)
        rate = 1 / min(start // period + 1, memory)
        stride = 1 + count // CLIP_SAMPLE
        errors = 0.0
        for t in range(start, start + count, stride):
            errors += abs(values[t] - profile[t])
        limit = PROFILE_CLIP * errors * stride / count if memory > 1 else math.inf
        for i in range(count):
            now = np.uint64(start + i)
            error = max(-limit, min(limit, values[now] - profile[now]))
            profile[np.uint64(start + i + period)] = profile[now] + rate * learned[now] * error
