"""A forecast that is known by its quantiles, as the Distribution that users hold.

Between quantiles, the CDF is a monotone rational quadratic spline (Gregory and Delbourgo 1982). Its density
is continuous, and in a wide cell between two sharp peaks it keeps nearly all the mass at the peaks. Beyond
the outermost quantiles lie Pareto tails, cut off at any bound.
"""

import functools
import math
import sys

import numpy as np

from online_markov._core.distribution import Distribution, as_level
from online_markov._core.jit import compiled_short, inner

LEVELS = np.array([0.002, 0.01, 0.025, *np.arange(1, 20) / 20, 0.975, 0.99, 0.998])
FIRST_DECILE, MEDIAN, LAST_DECILE = LEVELS.searchsorted([0.1, 0.5, 0.9]).tolist()
MASSES = np.diff(LEVELS)
LAST = len(LEVELS) - 1
TAIL_MASS = LEVELS[0]
TAIL_INDEX = 4.0  # the chance of lying d beyond falls as d⁻⁴, so the variance is finite
TAIL_SCALE = 3.0  # widths of the outermost cell, which about continues a Student t's density
FLOAT_STEPS = 2.0**-44  # of a value: the narrowest peak in which floats still tell the quantiles apart
FARTHEST = 1e305  # no quantile lies beyond
LEAST_KEPT = 1e-300  # of a tail, which is divided by, even where it has no room before its bound
QUADRATURE_POINTS = 8  # in each cell, for the mean

_LOGPDF, _CDF, _PPF = range(3)


class QuantileForecast(Distribution):
    """The forecast of a reading after the next one. `from_quantiles` makes them."""

    __slots__ = ("_high", "_knots", "_low", "_peak")

    def __init__(self, knots: np.ndarray, peak: float, low: float, high: float) -> None:
        self._knots = knots
        self._peak = peak
        self._low = low
        self._high = high

    def _ask(self, what: int, points: np.ndarray) -> np.ndarray:
        answers = np.empty(len(points))
        _answer(self._knots, self._low, self._high, what, points, answers)
        return answers

    def _logpdf(self, x: np.ndarray) -> np.ndarray:
        return self._ask(_LOGPDF, x)

    def _cdf(self, x: np.ndarray) -> np.ndarray:
        return self._ask(_CDF, x)

    def _ppf(self, q: np.ndarray) -> np.ndarray:
        return self._ask(_PPF, q)

    def _support(self) -> tuple[float, float]:
        return self._low, self._high

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """The central interval that holds a share `level` of readings, with all of any peak on a bound.

        The parameters and the result are those of `Distribution.interval`.
        """
        tail = tail_share(level)
        low, high = self._ppf(np.array([tail, 1.0 - tail])).tolist()
        return (
            self._low if low - self._low <= self._peak else low,
            self._high if self._high - high <= self._peak else high,
        )

    @property
    def mean(self) -> float:
        """The expected reading."""
        shares, masses = _quadrature()
        middle = self._knots[MEDIAN]
        return float(middle + masses @ (self._ppf(shares) - middle))


def tail_share(level: float) -> float:
    """The share of readings on each side of a central interval. It leaves 1 - share below 1."""
    return max((1.0 - as_level(level)) / 2, sys.float_info.epsilon / 2)


def from_quantiles(quantiles: np.ndarray, peak: float, low: float, high: float) -> list[Distribution]:
    """A distribution for each row of ordered quantiles at LEVELS, with all its mass from `low` to `high`.

    Quantiles that are equal are spread over a width of `peak`, which leaves a median where it is.
    """
    quantiles = quantiles.clip(max(low, -FARTHEST), min(high, FARTHEST))
    # The outermost cells are the thinnest, and the width must leave floats between their ends too.
    largest = np.maximum(np.abs(quantiles[:, [0]]), np.abs(quantiles[:, [LAST]]))
    peaks = np.minimum(np.maximum(peak, largest * (FLOAT_STEPS / TAIL_MASS)), high / 2 - low / 2)
    knots = quantiles.clip(low + peaks / 2, high - peaks / 2) + peaks * (LEVELS - 0.5)
    return [
        QuantileForecast(row, width, low, high)
        for row, width in zip(knots, peaks[:, 0].tolist(), strict=True)
    ]


@functools.cache
def _quadrature() -> tuple[np.ndarray, np.ndarray]:
    """Shares and masses for Gauss-Legendre quadrature in each cell. In the tails, cells shrink."""
    tail = TAIL_MASS * 4.0 ** np.arange(-10, 0)
    edges = np.concatenate([[0], tail, LEVELS, 1 - tail[::-1], [1]])
    nodes, weights = np.polynomial.legendre.leggauss(QUADRATURE_POINTS)
    halves = np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + halves * (nodes + 1)).ravel(), (halves * weights).ravel()


@compiled_short
def _answer(
    knots: np.ndarray, low: float, high: float, what: int, points: np.ndarray, answers: np.ndarray
) -> None:
    for i in range(len(points)):
        x = points[i]
        if what == _PPF:
            answers[i] = max(low, -FARTHEST, min(high, FARTHEST, _quantile(knots, low, high, x)))
        elif low <= x <= high:
            below, log_density = _evaluate(knots, low, high, x)
            answers[i] = (below if low < x < high else 1.0 * (x == high)) if what == _CDF else log_density
        else:
            answers[i] = 1.0 * (x > high) if what == _CDF else -math.inf


@inner
def _evaluate(knots: np.ndarray, low: float, high: float, x: float) -> tuple[float, float]:
    """The CDF and the log density."""
    if x < knots[0]:
        return _tail(knots[0] / 2 - x / 2, knots[1] - knots[0], knots[0] - low)
    if x >= knots[LAST]:
        beyond, log_density = _tail(
            x / 2 - knots[LAST] / 2, knots[LAST] - knots[LAST - 1], high - knots[LAST]
        )
        return 1 - beyond, log_density
    cell = _cell(knots, x)
    width = knots[cell + 1] - knots[cell]
    left, right = _end_slopes(knots, cell)
    u = (x - knots[cell]) / width
    between = u * (1 - u)
    denominator = 1 + (left + right - 2) * between
    slope = (right * u * u + 2 * between + left * (1 - u) ** 2) / denominator**2
    below = LEVELS[cell] + MASSES[cell] * (u * u + left * between) / denominator
    return below, math.log(MASSES[cell] * slope) - math.log(width)


@inner
def _quantile(knots: np.ndarray, low: float, high: float, share: float) -> float:
    if share < LEVELS[0]:
        return knots[0] - _tail_distance(share, knots[1] - knots[0], knots[0] - low)
    if share >= LEVELS[LAST]:
        return knots[LAST] + _tail_distance(1 - share, knots[LAST] - knots[LAST - 1], high - knots[LAST])
    cell = _cell(LEVELS, share)
    left, right = _end_slopes(knots, cell)
    part = (share - LEVELS[cell]) / MASSES[cell]
    # The spline's odds r = u / (1 - u) solve (1 - part) r² + 2 b r = part. Each form avoids cancellation.
    b = 0.5 * (left * (1 - part) - right * part)
    root = math.sqrt(b * b + part * (1 - part))
    u = part / (part + b + root) if b > 0 else (root - b) / (root - b + 1 - part)
    return knots[cell] + u * (knots[cell + 1] - knots[cell])


@inner
def _cell(edges: np.ndarray, x: float) -> int:
    cell = 0
    while cell < LAST - 1 and x >= edges[cell + 1]:
        cell += 1
    return cell


@inner
def _end_slopes(knots: np.ndarray, cell: int) -> tuple[float, float]:
    """The density at each end of a cell over the cell's mean density. At a knot it is a geometric mean."""
    width = knots[cell + 1] - knots[cell]
    left = right = TAIL_MASS * TAIL_INDEX / TAIL_SCALE / MASSES[0]
    if cell > 0:
        left = math.sqrt(MASSES[cell - 1] / MASSES[cell] * (width / (knots[cell] - knots[cell - 1])))
    if cell < LAST - 1:
        right = math.sqrt(MASSES[cell + 1] / MASSES[cell] * (width / (knots[cell + 2] - knots[cell + 1])))
    return left, right


@inner
def _tail(half_distance: float, width: float, room: float) -> tuple[float, float]:
    """The mass beyond a point in a tail that has `room` to its bound, and the log density there."""
    scale = TAIL_SCALE * width
    cut_off = (1 + room / scale) ** -TAIL_INDEX
    log_distance = math.log(half_distance + scale / 2) - math.log(scale / 2)  # halved, so as not to overflow
    beyond = TAIL_MASS * max(math.exp(-TAIL_INDEX * log_distance) - cut_off, 0.0) / _kept(room, scale)
    log_density = math.log(TAIL_MASS * TAIL_INDEX / _kept(room, scale)) - math.log(scale)
    return min(beyond, TAIL_MASS), log_density - (TAIL_INDEX + 1) * log_distance


@inner
def _tail_distance(beyond: float, width: float, room: float) -> float:
    """The reverse of `_tail`."""
    scale = TAIL_SCALE * width
    survival = (1 + room / scale) ** -TAIL_INDEX + beyond / TAIL_MASS * _kept(room, scale)
    return scale * (survival ** (-1 / TAIL_INDEX) - 1)


@inner
def _kept(room: float, scale: float) -> float:
    """The share of a Pareto tail that lies inside its bound."""
    return max(-math.expm1(-TAIL_INDEX * math.log1p(room / scale)), LEAST_KEPT)
