"""What the calendar expects of readings to come, from earlier days and from earlier weeks."""

import math

import numpy as np

from online_markov._core.jit import Record, compiled_short, inner, layout
from online_markov.predictor import calendar, clock
from online_markov.predictor.season import DAY, SLOWEST_DAILY

WEEK = 7 * DAY
ROUNDING = 0.005  # an interval this close to whole seconds is taken to be whole, as stamps jitter
MOST_JITTER = 0.25  # intervals; with more, a count of readings is no measure of time
LONGEST_DAY = 2.0**31  # readings, so that a tiny interval cannot overflow an integer

# The calendar's levels for the next reading, and their changes from the latest one. NaN is "not known".
EXPECTED = layout(
    latest=calendar.OUTLOOK,
    following=calendar.OUTLOOK,
    by_day="f8",
    by_week="f8",
    change_by_day="f8",
    change_by_week="f8",
)

# The columns of `expect_later`: the two levels, then the least and the greatest reading of each earlier day
BY_DAY = 0
BY_WEEK = 1
FIRST_RANGE = 2
COLUMNS = FIRST_RANGE + 2 * len(calendar.DAYS_BACK)


@inner
def uses_calendar(season: Record) -> bool:
    """Whether the `period` setting allows days and weeks: it is "auto", a day or a week."""
    return season.searching or season.given_seconds == DAY or season.given_seconds == WEEK


@inner
def interval_of(stamps: Record) -> float:
    """Seconds between readings, or 0 if they have no times."""
    interval = clock.spacing(stamps)
    whole = np.rint(interval)
    return whole if abs(interval - whole) < ROUNDING * interval else interval


@inner
def readings_a_day(stamps: Record) -> int:
    """The length of a day in readings, or 0 if they are too irregular or too few for that."""
    interval = interval_of(stamps)
    if not (0 < interval <= SLOWEST_DAILY and stamps.jitter < MOST_JITTER * interval):
        return 0
    return int(min(DAY / interval + 0.5, LONGEST_DAY))


@inner
def expect_next(weeks: Record, stamps: Record, t: float, expected: Record) -> None:
    """Fill `expected` for the reading at `t`. One with no time is taken to be on time."""
    interval = clock.spacing(stamps)
    t = stamps.time + interval if math.isnan(t) else t
    expected.by_day, expected.by_week = _levels(weeks, t, interval, expected.following)
    by_day, by_week = _levels(weeks, stamps.time, interval, expected.latest)
    expected.change_by_day = expected.by_day - by_day
    expected.change_by_week = expected.by_week - by_week


@compiled_short
def expect_later(
    weeks: np.ndarray, times: np.ndarray, interval: float, outlooks: np.ndarray, rows: np.ndarray
) -> None:
    """Fill a row of COLUMNS for each of `times`, from an array of one calendar. `outlooks` is scratch."""
    known = weeks[0]
    outlook = outlooks[0]
    for i in range(len(times)):
        rows[i, BY_DAY], rows[i, BY_WEEK] = _levels(known, times[i], interval, outlook)
        unit = known.unit if outlook.slot else math.nan
        for k in range(len(calendar.DAYS_BACK)):
            rows[i, FIRST_RANGE + 2 * k] = known.origin + unit * outlook.low[k]
            rows[i, FIRST_RANGE + 2 * k + 1] = known.origin + unit * outlook.high[k]


@inner
def _levels(weeks: Record, t: float, interval: float, outlook: Record) -> tuple[float, float]:
    if math.isnan(t) or weeks.unit == 0:
        return math.nan, math.nan
    calendar.look_ahead(weeks, t, outlook)
    by_day = calendar.expected(weeks, outlook.day, t, interval)
    by_week = calendar.expected(weeks, outlook.week, t, interval)
    return by_day, by_week
