"""Simple quantile forecasts (experts), each of which is right for some kind of feed."""

import math
from typing import NamedTuple

import numpy as np

from online_markov._core.jit import compiled_short
from online_markov.forecast import seasons
from online_markov.forecast.direct import analogues, autoregression
from online_markov.forecast.direct.regression import Regression
from online_markov.forecast.direct.series import SECOND, SLOW, WEEKLY, Series, in_units
from online_markov.forecast.direct.situation import Situation
from online_markov.forecast.quantile_forecast import LEVELS, MEDIAN

NAMES = (
    # The regression, plus a sample of its errors
    "regression",  # all of them, scaled to the present volatility
    "regression, recent errors",
    "regression, errors at this phase",
    "regression, errors in this state",
    # What followed earlier moments
    "change at this phase of a like day",
    "change after this shape",
    "reading at this phase",
    "reading at this phase of a like day",
    "reading at this phase of the second period or the week",
    "reading after this state",
    "reading after this context",
    # Others
    "latest readings",
    "next reading",  # the one-step forecast
    "simple regression",
    "autoregression",
    "calendar's range",
    "calendar's change by day",
    "calendar's change by week",
)
EXPERTS = len(NAMES)
REGRESSIONS = 4  # the first experts
CALENDAR_CHANGES = 2  # the last ones
FEWEST = 3  # values; an expert with fewer gives no answer
RECENT_ERRORS = 128  # the latest of the regression's errors, which follow a change in the noise
LATEST_READINGS = 16  # whose spread is the forecast for a feed that is noise around a level


class Answers(NamedTuple):
    """The experts' forecasts, in the series' units, and what was found on the way. Rows are steps."""

    quantiles: np.ndarray  # by step, expert and level; NaN for no answer
    terms: np.ndarray  # of the regression
    unchanged: np.ndarray  # the share of earlier moments at which the reading was the same that far ahead
    closeness: np.ndarray  # of each kind of analogue, for all steps
    calendar: np.ndarray  # its levels by day and by week, with a first row for the latest reading
    earlier_days: np.ndarray  # the middle of its range on each of the days that it looks back to


def consult(situation: Situation, series: Series) -> Answers:
    """Ask every expert about each of the situation's steps."""
    steps = situation.steps
    fit = Regression(series, steps)
    (state, shape, context), closeness = analogues.nearest(series)
    length = len(series.values)
    phase = analogues.same_phase(length, series.periods[SLOW])
    other_phase = analogues.same_phase(
        length, series.periods[SECOND if series.periods[SECOND] > 1 else WEEKLY]
    )
    predicted, terms, simple = fit.predict(np.concatenate([[length - 1], phase, state]))
    centre = predicted[:, :1]

    # In a sample, infinity marks a value that is not known.
    errors = np.where(fit.usable, fit.errors, np.inf)
    recent_errors = np.where(fit.usable.cumsum(axis=1) <= RECENT_ERRORS, errors, np.inf)
    at_knots = quantiles_of(np.stack([errors * fit.relative_volatility, recent_errors]))
    at_knots[np.isnan(at_knots)] = 0.0
    spread = fit.interpolate(at_knots[0])

    after_phase = _what_followed(series, phase, steps)
    after_state = _what_followed(series, state, steps)
    was_weekend = situation.is_weekend(steps[:, None] + (phase + 1 - length))
    like_day = was_weekend == situation.is_weekend(steps[:, None])
    after_like_phase = np.where(like_day, after_phase, np.inf)
    calendar = in_units(situation, situation.calendar)
    ranges = calendar[1:, seasons.FIRST_RANGE :]
    samples = (
        after_phase + (centre - predicted[:, 1 : 1 + len(phase)]),
        after_state + (centre - predicted[:, 1 + len(phase) :]),
        after_like_phase - series.values[phase],
        _what_followed(series, shape, steps) - series.values[shape],
        after_phase,
        after_like_phase,
        _what_followed(series, other_phase, steps),
        after_state,
        _what_followed(series, context, steps),
    )
    following = in_units(situation, situation.following)
    levels = calendar[:, : seasons.FIRST_RANGE]
    by_calendar = following[MEDIAN] + levels[1:] - levels[0]

    quantiles = np.empty((len(steps), EXPERTS, len(LEVELS)))
    for expert, answer in enumerate((
        centre + spread,
        centre + fit.interpolate(at_knots[1]),
        *map(quantiles_of, samples),
        quantiles_of(series.values[-LATEST_READINGS:].copy()),
        following,
        simple[:, None] + spread,
        autoregression.predict(series, steps)[:, None] + spread,
        quantiles_of(np.where(np.isnan(ranges), np.inf, ranges)),
        by_calendar[:, :1] + spread,
        by_calendar[:, 1:] + spread,
    )):  # fmt: skip
        quantiles[:, expert] = answer
    unchanged = (fit.usable & (fit.changes == 0)).sum(axis=1) / (fit.usable.sum(axis=1) + 1)
    earlier_days = (ranges[:, ::2] + ranges[:, 1::2]) / 2
    return Answers(
        quantiles, terms, fit.interpolate(unchanged[:, None])[:, 0], closeness, levels, earlier_days
    )


def quantiles_of(samples: np.ndarray) -> np.ndarray:
    """The quantiles at LEVELS of the finite values along the last axis, which is sorted in place."""
    samples.sort()
    count = math.prod(samples.shape[:-1])
    quantiles = np.empty((count, len(LEVELS)))
    _read_sorted(np.ascontiguousarray(samples).reshape(count, samples.shape[-1]), quantiles)
    return quantiles.reshape(*samples.shape[:-1], len(LEVELS))


def _what_followed(series: Series, origins: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The reading that came each of `steps` (a row) after each origin, or infinity."""
    sample = np.empty((len(steps), len(origins)))
    _look_up(series, origins, steps, sample)
    return sample


@compiled_short
def _look_up(series: Series, origins: np.ndarray, steps: np.ndarray, sample: np.ndarray) -> None:
    for k in range(len(steps)):
        for j in range(len(origins)):
            target = origins[j] + steps[k]
            known = target < len(series.values) and series.learned[target]
            sample[k, j] = series.values[target] if known else math.inf


@compiled_short
def _read_sorted(rows: np.ndarray, quantiles: np.ndarray) -> None:
    for i in range(len(rows)):
        count = rows.shape[1]
        while count and rows[i, count - 1] == math.inf:
            count -= 1
        for j in range(len(LEVELS)):
            quantiles[i, j] = math.nan
            if count >= FEWEST:
                # Weibull's plotting position, at which a further value falls below with just this chance
                position = max(0.0, min(LEVELS[j] * (count + 1) - 1, count - 1.0))
                below = min(int(position), count - 2)
                quantiles[i, j] = rows[i, below] + (position - below) * (rows[i, below + 1] - rows[i, below])
