"""All that a direct forecast starts from, read out of a forecaster's state."""

import math
from typing import Any, NamedTuple

import numpy as np

from online_markov._core.jit import compiled_short
from online_markov.forecast import archive, seasons
from online_markov.forecast.seasons import WEEK
from online_markov.predictor import calendar
from online_markov.predictor.season import DAY

FIRST_SATURDAY = 2 * DAY  # in epoch seconds
WEEKEND = 2 * DAY


class Situation(NamedTuple):
    """A feed's past, in its own units, and the steps that are asked about."""

    values: np.ndarray  # the archive, oldest first
    status: np.ndarray
    unit: float  # the typical move
    interval: float  # seconds between readings, or 0 if times are not to be used
    day: int  # in readings, or 0
    period: int  # the one that the predictor uses, or 0
    local_time: float  # of the archive's last reading, in seconds since 1970
    steps: np.ndarray  # intervals after that reading
    calendar: np.ndarray  # the rows of `seasons.expect_later` for that reading, and then for each step
    following: np.ndarray  # the quantiles of the next reading

    def is_weekend(self, steps: Any) -> Any:
        """Whether it is Saturday or Sunday, that many intervals after the archive's last reading."""
        if not self.day:
            return np.zeros(np.shape(steps), bool)
        weeks = ((self.local_time - FIRST_SATURDAY) % WEEK + steps * self.interval) / WEEK
        return weeks - np.floor(weeks) < WEEKEND / WEEK


def read(state: np.ndarray, steps: np.ndarray, following: np.ndarray) -> Situation:
    """The situation of a forecaster, for `steps` counted from its latest reading, be that missing or not."""
    model = state["model"]
    unit, interval, day, period, missed, time, to_local = _read_numbers(state)
    times = time + interval * np.concatenate([[-missed], steps])
    rows = np.empty((len(times), seasons.COLUMNS))
    seasons.expect_later(model["calendar"], times, interval, np.zeros(1, calendar.OUTLOOK), rows)
    values, status = archive.read(model["archive"][0])
    return Situation(
        values, status, unit, interval, day, period, times[0] + to_local, steps + missed, rows, following
    )


@compiled_short
def _read_numbers(state: np.ndarray) -> tuple[float, float, int, int, int, float, float]:
    model = state[0].model
    stamps = model.engine.context.clock
    season = model.engine.season
    interval = seasons.interval_of(stamps)
    period = season.period
    if season.given_count > 0:  # a given period may be longer than the predictor's history
        period = int(season.given_count + 0.5)
    elif season.given_seconds > 0 and interval > 0:
        period = int(min(season.given_seconds / interval + 0.5, archive.LENGTH))
    dated = seasons.uses_calendar(season)
    return (
        model.engine.scales.step,
        interval if dated else 0.0,
        seasons.readings_a_day(stamps) if dated else 0,
        period,
        model.engine.context.gap + max(int(model.archive.jump), 0),
        stamps.time if dated else math.nan,
        model.zone.utc_offset - model.zone.shift,
    )
