"""What the combiner is told about each step: the experts' answers and the feed's state, free of units."""

from typing import NamedTuple

import numpy as np

from online_markov.forecast.direct import experts, series
from online_markov.forecast.direct.experts import CALENDAR_CHANGES, EXPERTS, REGRESSIONS, Answers
from online_markov.forecast.direct.series import SECOND, SLOW, STEP_SIZES, WEEKLY, Series
from online_markov.forecast.direct.situation import Situation
from online_markov.forecast.quantile_forecast import FIRST_DECILE, LAST_DECILE, MEDIAN
from online_markov.forecast.seasons import BY_WEEK
from online_markov.predictor.calendar import DAYS_BACK, RECENT_DAYS

TAIL_SHARE = 0.01  # of the regression's 98% range that is added to the scale, for a feed that seldom moves
LEAST_SCALE = 1e-3  # typical moves
FARTHEST_EXPERT = 12.0  # scales from the regression; even a tiny weight on a farther one would spoil the mix
# The calendar may know of a change that nothing in the archive hints at, such as a weekend.
FARTHEST_CALENDAR = 200.0
_FARTHEST = np.repeat([FARTHEST_EXPERT, FARTHEST_CALENDAR], [EXPERTS - CALENDAR_CHANGES, CALENDAR_CHANGES])
TELLING_DAYS = np.isin(DAYS_BACK, (1, 7, 14, 21))  # whether those agree says how far to trust the week
ACTIVITY_WINDOWS = 4 ** np.arange(6)  # readings over which the mean move is measured
LONGEST_REST = 1_024  # equal readings that are counted
BOUND = 4.0  # of a compressed input


class Panel(NamedTuple):
    """What the combiner works from. Each array has a row for each step."""

    quantiles: np.ndarray  # by step, expert and level, in `scale` from `centre`
    inputs: np.ndarray
    centre: np.ndarray  # the regression's median, in the feed's own units
    scale: np.ndarray  # the forecast's rough width, likewise


def assemble(situation: Situation) -> Panel:
    """Consult the experts, and describe their answers."""
    past = series.build(situation)
    answers = experts.consult(situation, past)
    centre = answers.quantiles[:, 0, MEDIAN]
    quantiles = answers.quantiles - centre[:, None, None]
    silent = np.isnan(quantiles[:, :, MEDIAN])
    _repeat_regression(quantiles, silent)
    widths = quantiles[:, :REGRESSIONS, LAST_DECILE] - quantiles[:, :REGRESSIONS, FIRST_DECILE]
    scale = widths.mean(axis=1) / 2 + TAIL_SHARE * (quantiles[:, 0, -2] - quantiles[:, 0, 1]) + LEAST_SCALE

    sizes = _sizes(past, answers, quantiles, centre) / scale[:, None]
    inputs = np.concatenate([sizes / (1 + np.abs(sizes) / BOUND), _facts(situation, past, answers)], axis=1)
    quantiles /= scale[:, None, None]
    _repeat_regression(quantiles, np.abs(quantiles[:, :, MEDIAN]) > _FARTHEST)
    unit = situation.unit
    return Panel(
        quantiles.astype(np.float32),
        inputs.astype(np.float32),
        situation.values[-1] + centre * unit,
        scale * unit,
    )


def _repeat_regression(quantiles: np.ndarray, where: np.ndarray) -> None:
    steps, replaced = where.nonzero()
    quantiles[steps, replaced] = quantiles[steps, 0]


def _sizes(past: Series, answers: Answers, quantiles: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """The inputs that are lengths. The factors bring each to about the size of the scale."""
    medians = quantiles[:, :, MEDIAN]
    moves = past.sums[STEP_SIZES, : len(past.values) + 1]
    windows = np.minimum(ACTIVITY_WINDOWS, len(past.values))
    for_all_steps = np.concatenate(
        [3 * (moves[-1] - moves[-1 - windows]) / windows, past.values[-4:-1], answers.calendar[0]]
    )
    sizes = np.concatenate(
        [
            2 * centre[:, None],
            2 * medians[:, 1:],
            2 * (medians - quantiles[:, :, FIRST_DECILE]),
            2 * (quantiles[:, :, LAST_DECILE] - medians),
            answers.terms,
            answers.calendar[1:] - centre[:, None],
            answers.earlier_days[:, TELLING_DAYS] - answers.calendar[1:, [BY_WEEK]],
            np.broadcast_to(for_all_steps, (len(centre), len(for_all_steps))),
        ],
        axis=1,
    )
    sizes[np.isnan(sizes)] = 0.0
    return sizes


def _facts(situation: Situation, past: Series, answers: Answers) -> np.ndarray:
    """The inputs that have no units. The divisors bring each to about the size of 1."""
    steps = situation.steps
    length = len(past.values)
    period = past.periods[SLOW]
    has_moved = past.values[: -LONGEST_REST - 1 : -1] != 0  # from the last reading, newest first
    rest = int(has_moved.argmax()) if has_moved.any() else LONGEST_REST
    columns = (
        np.log(steps) / 2,
        1 / steps,
        np.log(length / steps) / 3,
        answers.unchanged,
        *np.isnan(answers.calendar[1:] - answers.calendar[0]).T,
        np.isfinite(answers.earlier_days[:, RECENT_DAYS:]).sum(axis=1),
        situation.is_weekend(steps),
        situation.is_weekend(steps - situation.day),
        situation.is_weekend(0),
        np.isnan(answers.quantiles[:, experts.NAMES.index("reading at this phase of a like day"), 0]),
        *(past.periods[row] > 1 for row in (SLOW, WEEKLY, SECOND)),
        period == situation.day,
        np.log(period) / 4,
        np.log(length / period) / 4,
        *np.sqrt(answers.closeness),
        np.log1p(rest) / 3,
    )
    facts = np.empty((len(steps), len(columns)))
    for j, column in enumerate(columns):
        facts[:, j] = column
    return facts
