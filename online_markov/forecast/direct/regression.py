"""For each horizon, a median regression of the change to come on recent means and seasonal profiles.

It is fitted afresh for each forecast, on a sample of earlier moments (origins), by iteratively reweighted
ridge regression. Only horizons that are powers of two (knots) are fitted; the others interpolate.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dposv

from online_markov._core.jit import compiled_short, inner, vectorised
from online_markov.forecast.direct.series import (
    FAST,
    LATEST,
    PROFILES,
    READINGS,
    SECOND,
    SLOW,
    STEP_SIZES,
    WEEKLY,
    Series,
    at,
    mean,
)

ORIGINS = 512  # more add little accuracy, and cost in proportion
RUN_IN = 64  # first readings that are no origins, since their means have nothing to look back on
RUN_IN_PARTS = 8  # the run-in of a short series is one of this many parts
RIDGE = 10.0  # at one step; it grows with the root of the horizon, as the targets of nearby origins overlap
RELATIVE_RIDGE = 1e-10  # of each term's own sum of squares, for terms that rounding cannot tell apart
HUBER = 0.3  # mean errors; below this the loss is nearly quadratic, which keeps the weights finite
LEAST_ERROR = 1e-6  # typical moves, for a feed that the regression fits exactly
FEWEST_ORIGINS = 1 / 3  # the share of origins whose target must be known for a knot to be fitted
STEADY = 0.9  # the mean sign of the changes above which a feed is taken to keep drifting

FIRST_SPREAD_KNOT = 4  # the knots before it have no steps between them
NEAR_PERIOD = 8  # knots; over less of a period than that, a cycle is nearly straight
SPREAD_WIDTH = 0.6  # of a knot: the range over which horizons are spread, to reach about halfway to the next
_SPREAD = SPREAD_WIDTH * (np.arange(ORIGINS) * math.sqrt(2) % 1 - 0.5)  # a low-discrepancy sequence

VOLATILITY_WINDOWS = (16, 128)  # readings
CALMEST = 0.2  # typical moves added to the recent ones, so that a flat spell has a finite weight

WINDOWS = np.array([2, 4, 8, 16, 32, 64, 256, 1024, 2**20])  # of the readings' means; the last is all of them
PROFILE_WINDOWS = (4, 32)  # of the profiles' means, which say how much of the recent means was seasonal
LONG_PROFILE_WINDOW = 256
# Each profile but the second is also averaged over this share of its period, on either side of the target.
SMOOTHING = np.array([1 / 96, 1 / 96, 1 / 48, 1 / 672])
SHORTEST_SMOOTHED = 5  # readings in a period

# The rows of a matrix of terms. Those before SEASONAL are known at the origin, whatever the horizon.
CONSTANT = len(WINDOWS)
MEDIANS = CONSTANT + 1
PROFILE_MEANS = MEDIANS + 2
DEPARTURES = PROFILE_MEANS + len(PROFILE_WINDOWS) * PROFILES
SEASONAL = DEPARTURES + 4
SMOOTHED = SEASONAL + PROFILES
TERMS = SMOOTHED + len(SMOOTHING)
_PADDED = 4 * math.ceil((TERMS + 1) / 4)  # rows for the terms and the target, in whole blocks for `_products`
# A second fit has only these terms, so it has less variance: the pull of three means, and the daily shape.
SIMPLE_TERMS = np.array([0, 3, len(WINDOWS) - 1, CONSTANT, DEPARTURES, SMOOTHED + SLOW])


class Prediction(NamedTuple):
    """What the regression predicts. Each array has a row for each step."""

    after_origins: np.ndarray  # the reading, with a column for each origin asked about
    terms: np.ndarray  # for the first of them
    simple: np.ndarray  # the change after the first of them, by SIMPLE_TERMS alone


class Regression:
    """The fitted regression, and how it did at its origins. Arrays have a row for each knot.

    Attributes
    ----------
    changes
        From each origin to its target.
    errors
        Of the fit, for those changes.
    usable
        Whether both ends of a change were learned.
    relative_volatility
        How much larger errors are apt to be now than after each origin.
    """

    def __init__(self, series: Series, steps: np.ndarray) -> None:
        """Fit the knots that `steps` lie between."""
        self._series = series
        self._steps = steps
        knots = 2 ** np.arange(max(int(steps.max()) - 1, 1).bit_length() + 1)
        self._above = np.maximum(knots.searchsorted(steps), 1)
        self._shares = (steps / knots[self._above - 1] - 1)[:, None]

        now = len(series.values) - 1
        origins = _choose_origins(series)
        horizons = _choose_horizons(series, knots, len(origins))
        targets = np.minimum(origins + horizons, now)
        self.usable = (targets - origins == horizons) & series.learned[targets] & series.learned[origins]
        self.changes = series.values[targets] - series.values[origins]
        self.errors = np.empty(self.changes.shape)
        self._coefficients = np.zeros((len(knots), TERMS))
        self._simple = np.zeros((len(knots), len(SIMPLE_TERMS)))
        volatility = _volatility(series, np.append(origins, now))
        self.relative_volatility = volatility[-1] / volatility[:-1]
        self._fit(origins, horizons, volatility)

    def interpolate(self, at_knots: np.ndarray) -> np.ndarray:
        """Rows for each step, from rows for each knot."""
        below = at_knots[self._above - 1]
        return below + self._shares * (at_knots[self._above] - below)

    def predict(self, origins: np.ndarray) -> Prediction:
        """Predict each step after each of these moments."""
        predicted = np.empty((len(self._steps), len(origins)))
        first_terms = np.empty((len(self._steps), TERMS))
        terms = np.zeros((TERMS, len(origins)))
        horizons = self._steps[:, None].repeat(len(origins), axis=1)
        _origin_terms(self._series, origins, terms)
        _predict(
            self._series,
            self.interpolate(self._coefficients),
            origins,
            horizons,
            terms,
            predicted,
            first_terms,
        )
        simple = np.vecdot(self.interpolate(self._simple), first_terms[:, SIMPLE_TERMS])
        return Prediction(predicted, first_terms, simple)

    def _fit(self, origins: np.ndarray, horizons: np.ndarray, volatility: np.ndarray) -> None:
        terms = np.zeros((_PADDED, len(origins)))
        weighted = np.empty(terms.shape)
        _origin_terms(self._series, origins, terms)
        counts = self.usable.sum(axis=1)
        fitted = max(int(np.cumprod(counts > FEWEST_ORIGINS * counts[0]).sum()), 1)
        products = np.empty((fitted, _PADDED, _PADDED))
        # Each knot gets one reweighting, by the errors of the coefficients before it. The first gets two.
        for i in (0, *range(fitted)):
            _target_terms(self._series, origins, horizons[i], terms)
            terms[CONSTANT] = horizons[i] / 2**i  # a drift grows with the horizon
            terms[TERMS] = self.changes[i]
            _errors(terms, self._coefficients[max(i - 1, 0)], self.errors[i])
            ridge = RIDGE * math.sqrt(2**i)
            _normal_equations(terms, self.errors[i], self.usable[i], volatility, ridge, weighted, products[i])
            self._coefficients[i] = dposv(products[i, :TERMS, :TERMS], products[i, TERMS, :TERMS])[1]
            _errors(terms, self._coefficients[i], self.errors[i])
        rows = products[:, SIMPLE_TERMS]
        self._simple[:fitted] = np.linalg.solve(rows[:, :, SIMPLE_TERMS], rows[:, :, [TERMS]])[:, :, 0]
        for i in range(fitted, len(horizons)):
            self._extrapolate(i, horizons[fitted - 1] / 2 ** (fitted - 1))

    def _extrapolate(self, i: int, relative_horizons: np.ndarray) -> None:
        """Fill in for a knot that the series is too short for, as if the feed went on as a random walk."""
        self.usable[i] = self.usable[i - 1]
        changes = (self.changes[i - 1] / relative_horizons)[self.usable[i]]
        drift = np.median(changes) if abs(np.sign(changes).sum()) > STEADY * len(changes) else 0.0
        self._coefficients[i] = self._coefficients[i - 1]
        self._coefficients[i, CONSTANT] += drift
        self._simple[i] = self._simple[i - 1]
        self._simple[i, SIMPLE_TERMS == CONSTANT] += drift
        self.changes[i] = self.changes[i - 1] + drift * relative_horizons
        self.errors[i] = math.sqrt(2) * self.errors[i - 1]


def _choose_horizons(series: Series, knots: np.ndarray, count: int) -> np.ndarray:
    """How far ahead each origin looks for each knot: exactly that far, or near a period, spread around it.

    At one exact horizon, a smooth cycle's change is a linear function of the recent means too. A fit that
    leaned on those would be wrong at the steps between knots.
    """
    shortest = min((period for period in series.periods.tolist() if period > 1), default=math.inf)
    spread = (knots >= FIRST_SPREAD_KNOT) & (knots * NEAR_PERIOD >= shortest)
    return knots[:, None] + np.rint((knots * spread)[:, None] * _SPREAD[:count]).astype(np.int64)


def _choose_origins(series: Series) -> np.ndarray:
    """Earlier moments, newest first: every one lately, and ever fewer further back."""
    length = len(series.values)
    period = series.periods[SLOW]
    # In its first period a profile is the readings themselves, which would teach a false lesson.
    first = period if period > 1 else min(RUN_IN, length // RUN_IN_PARTS)
    span = length - 1 - first
    index = np.arange(min(ORIGINS, span))
    return length - 2 - (index + (span - len(index)) * (index / len(index)) ** 2).astype(np.int64)


def _volatility(series: Series, origins: np.ndarray) -> np.ndarray:
    """How large errors are apt to be after each origin: the root of the recent moves' size."""
    sums = series.sums[STEP_SIZES]
    ends = origins + 1
    starts = np.maximum(ends - np.array(VOLATILITY_WINDOWS)[:, None], 0)
    return np.sqrt(((sums[ends] - sums[starts]) / (ends - starts)).sum(axis=0) + CALMEST)


@compiled_short
def _origin_terms(series: Series, origins: np.ndarray, terms: np.ndarray) -> None:
    """Fill the rows of `terms` before SEASONAL. It has a column for each origin."""
    values, _, sums, periods = series
    for j in range(len(origins)):
        t = origins[j]
        value = values[t]
        for i in range(len(WINDOWS)):
            terms[i, j] = mean(sums, np.int64(READINGS), t, WINDOWS[i]) - value
        terms[CONSTANT, j] = 1.0
        # Two levels that spikes do not move: the median of 3 readings, and a median of medians of 15
        terms[MEDIANS, j] = _median(value, values[max(t - 1, 0)], values[max(t - 2, 0)]) - value
        medians = _spaced_median(values, t), _spaced_median(values, t - 5), _spaced_median(values, t - 10)
        terms[MEDIANS + 1, j] = _median(*medians) - value
        i = PROFILE_MEANS
        for row in range(PROFILES):
            for width in PROFILE_WINDOWS:
                terms[i, j] = mean(sums, row, t, width) - at(sums, row, t)
                i += 1
        slow = at(sums, np.int64(SLOW), t)
        terms[DEPARTURES, j] = slow - value if periods[SLOW] > 1 else 0.0
        terms[DEPARTURES + 1, j] = at(sums, np.int64(FAST), t) - value if periods[FAST] > 1 else 0.0
        terms[DEPARTURES + 2, j] = mean(sums, np.int64(SLOW), t, np.int64(LONG_PROFILE_WINDOW)) - slow
        terms[DEPARTURES + 3, j] = at(sums, np.int64(WEEKLY), t)


@compiled_short
def _target_terms(series: Series, origins: np.ndarray, horizons: np.ndarray, terms: np.ndarray) -> None:
    """Fill the later rows of `terms`: how each profile, as known at each origin, changes over its horizon."""
    sums = series.sums
    for row in range(PROFILES):
        period = series.periods[row]
        if period == 1:
            continue
        reach = 0
        if row != SECOND and period >= SHORTEST_SMOOTHED:
            reach = max(int(period * SMOOTHING[row]), 1 + (row == LATEST))
        for j in range(len(origins)):
            t = origins[j]
            # A profile is known for one period ahead, and then repeats.
            ahead = horizons[j] if horizons[j] <= period else (horizons[j] - 1) % period + 1
            start = at(sums, row, t)
            terms[SEASONAL + row, j] = at(sums, row, t + ahead) - start
            if row != SECOND:
                end = ahead + reach - (period if ahead + reach > period else 0)
                terms[SMOOTHED + row, j] = mean(sums, row, t + end, 2 * reach + 1) - start


@compiled_short
def _predict(
    series: Series,
    coefficients: np.ndarray,
    origins: np.ndarray,
    horizons: np.ndarray,
    terms: np.ndarray,
    predicted: np.ndarray,
    first_terms: np.ndarray,
) -> None:
    for k in range(len(horizons)):
        _target_terms(series, origins, horizons[k], terms)
        for j in range(len(origins)):
            predicted[k, j] = series.values[origins[j]]
        for i in range(TERMS):
            first_terms[k, i] = terms[i, 0]
            coefficient = coefficients[k, i]
            for j in range(len(origins)):
                predicted[k, j] += coefficient * terms[i, j]


@compiled_short
def _errors(terms: np.ndarray, coefficients: np.ndarray, errors: np.ndarray) -> None:
    for j in range(len(errors)):
        errors[j] = terms[TERMS, j]
    for i in range(TERMS):
        coefficient = coefficients[i]
        for j in range(len(errors)):
            errors[j] -= coefficient * terms[i, j]


@compiled_short
def _normal_equations(
    terms: np.ndarray,
    errors: np.ndarray,
    usable: np.ndarray,
    volatility: np.ndarray,
    ridge: float,
    weighted: np.ndarray,
    products: np.ndarray,
) -> None:
    """Fill `products`, under the weights by which least squares approaches least absolute deviations.

    `errors` is overwritten with the roots of those weights, and `weighted` is working space.
    """
    total = count = 0.0
    for j in range(len(errors)):
        total += usable[j] * abs(errors[j]) / volatility[j]
        count += usable[j]
    typical = total / max(count, 1.0) + LEAST_ERROR
    for j in range(len(errors)):
        scale = typical * volatility[j]
        errors[j] = usable[j] / math.sqrt(scale * (abs(errors[j]) + HUBER * scale))
    for i in range(_PADDED):
        for j in range(len(errors)):
            weighted[i, j] = terms[i, j] * errors[j]
    _products(weighted, products)
    for i in range(TERMS):
        products[i, i] += ridge + RELATIVE_RIDGE * products[i, i]


@vectorised
def _products(rows: np.ndarray, products: np.ndarray) -> None:
    """rows @ rows.T, four sums at a time. BLAS would start threads, which cost far more on a busy machine."""
    for i in range(len(rows)):
        for k in range(0, i + 1, 4):
            first = second = third = fourth = 0.0
            for j in range(rows.shape[1]):
                first += rows[i, j] * rows[k, j]
                second += rows[i, j] * rows[k + 1, j]
                third += rows[i, j] * rows[k + 2, j]
                fourth += rows[i, j] * rows[k + 3, j]
            for offset, total in enumerate((first, second, third, fourth)):
                products[i, k + offset] = products[k + offset, i] = total


@inner
def _spaced_median(values: np.ndarray, end: int) -> float:
    return _median(values[max(end, 0)], values[max(end - 2, 0)], values[max(end - 4, 0)])


@inner
def _median(a: float, b: float, c: float) -> float:
    return max(min(a, b), min(max(a, b), c))
