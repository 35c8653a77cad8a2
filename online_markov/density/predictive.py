"""The distribution of the next reading: t_n, with one pair's worth of a heavy-tailed fallback.

The fallback is two Cauchy laws, for a feed that steps on from x and for one that returns to its level.
"""

import math
import sys

import numpy as np

from online_markov._core.distribution import Distribution
from online_markov._core.jit import Direct, compiled, inner
from online_markov._core.spline import weights, weights_below
from online_markov.density.grid import smooth
from online_markov.density.grid.tiles import MARGIN, OWNED, REACH, SIDE, Arrays, locate
from online_markov.density.learner import Learner, Measures

_MAX = sys.float_info.max
_FAR = 30  # spreads from the bulk, beyond which one pair is too wild to count in a moment

Cauchy = tuple[float, float, float]  # share, centre, scale
Fallback = tuple[Cauchy, Cauchy]
# The lattice; nodes, in runs with zeros at both ends; their masses; the mass before each; the fallback.
Mixture = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, Fallback]


class Predictive(Distribution):
    """The next reading given x. If x is NaN, the next reading whatever came before."""

    __slots__ = ("_mixture",)

    def __init__(self, learner: Learner, x: float) -> None:
        smoothing, tiles = learner.smoothing, learner.counts.tiles
        keys, pad = tiles.keys, len(smoothing.y) // 2 + 4
        near = keys[:, 1] != MARGIN
        if x == x:
            row = (x - tiles.origin) / float(tiles.cell[0]) / OWNED
            near &= np.abs(keys[:, 0] - row) < len(smoothing.x) / OWNED + 3 + abs(row) * 2.0**-50
        columns = np.unique(keys[near, 1]) if near.any() else np.zeros(1, np.int64)
        sums = smooth.column_sums(tiles.arrays, np.array([x]), smoothing.x, columns)[0]
        lengths = np.minimum(np.diff(columns, append=REACH // 2) * 1.0 * OWNED, SIDE + 2 * pad).astype(
            np.int64
        )
        places = np.cumsum(lengths) - lengths  # a wide gap between tiles is cut short
        nodes = np.repeat(columns * OWNED - pad - places, lengths) + np.arange(lengths.sum())
        line = np.bincount((places[:, None] + pad + np.arange(SIDE)).ravel(), sums.ravel(), len(nodes))
        masses = np.maximum(np.convolve(line, smoothing.y, "same"), 0.0)
        prior = _prior(learner.counts.tallies, smoothing.fallback, x)
        total = float(masses.sum() + prior)
        masses /= total
        fallback = _fallback(smoothing.fallback, x, float(prior / total))
        self._mixture: Mixture = tiles.arrays[0].copy(), nodes, masses, np.cumsum(masses) - masses, fallback

    def _logpdf(self, x: np.ndarray) -> np.ndarray:
        return _evaluate.call(self._mixture, x, True)

    def _cdf(self, x: np.ndarray) -> np.ndarray:
        return _evaluate.call(self._mixture, x, False)

    def _ppf(self, q: np.ndarray) -> np.ndarray:
        return _quantiles(self._mixture, q)

    @property
    def mean(self) -> float:
        """The expected reading. A Cauchy tail counts at its centre, and one wild reading not at all."""
        (share, mean, _), fallback = self.moments(), self._mixture[4]
        parts = [(weight, centre) for weight, centre, _ in ((share, mean, 0.0), *fallback) if weight > 0]
        total, anchor = sum(weight for weight, _ in parts), max(parts)[1] / 2
        return 2 * (anchor + sum(weight / total * (centre / 2 - anchor) for weight, centre in parts))

    def moments(self) -> tuple[float, float, float]:
        """The share, mean and variance of the part that is t_n, leaving out one wild reading's worth."""
        lattice, nodes, masses, before, (near, back) = self._mixture
        if not masses.any():
            return 0.0, math.nan, math.nan
        cell, origin = float(lattice["cell"][0, 1]), float(lattice["origin"][0])
        middle = int(nodes[np.searchsorted(before, masses.sum() / 2) - 1])
        away = (nodes - middle).astype(np.float64)
        outwards = np.argsort(-np.abs(away), kind="stable")
        lone = outwards[np.cumsum(masses[outwards]) < 1.05 * (near[0] + back[0])]
        kept = masses.copy()
        kept[lone[np.abs(away[lone]) > _FAR * (max(near[2], back[2]) / cell)]] = 0.0
        share = float(kept.sum())
        mean = float(kept @ away) / share
        variance = float(kept @ (away - mean) ** 2) / share + 1 / 3  # the spline's own
        return share, origin + (middle + mean) * cell, variance * cell * cell


@inner
def _prior(tallies: np.ndarray, measures: Measures, x: float) -> float:
    """What one new pair at x would add to the kernel sum."""
    _, _, _, _, peak = measures
    return tallies[0].weight * (1.0 if math.isnan(x) else peak)


@inner
def _fallback(measures: Measures, x: float, share: float) -> Fallback:
    level, spread, drift, step, _ = measures
    if math.isnan(x):
        return (0.0, level, step), (share, level, spread)
    ratio = min(max(step / spread, 1e-6), 1e6)  # the shorter its steps, the less a feed is drawn back
    near = share / (1 + ratio * ratio)
    return (near, min(max(x + drift, -_MAX), _MAX), step), (near * ratio * ratio, level, spread)


@inner
def _log_density(mass: float, cell: float, fallback: Fallback, y: float) -> float:
    """log(mass / cell + the fallback's density), at any scale and any distance."""
    first, second = _log_cauchy(fallback[0], y), _log_cauchy(fallback[1], y)
    third = math.log(mass) - math.log(cell) if mass > 0 else -math.inf
    top = max(first, second, third)
    return top + math.log(math.exp(first - top) + math.exp(second - top) + math.exp(third - top))


@inner
def _log_cauchy(part: Cauchy, y: float) -> float:
    share, centre, scale = part
    if not share > 0:
        return -math.inf
    quarter = math.hypot(y / 4 - centre / 4, scale / 4)
    return math.log(share / (16 * math.pi)) + math.log(scale) - 2 * math.log(quarter)


@Direct
@compiled
def surprise(
    tallies: np.ndarray,
    tiles: Arrays,
    taps_x: np.ndarray,
    taps_y: np.ndarray,
    measures: Measures,
    x: float,
    y: float,
) -> float:
    """-Predictive(x).logpdf(y), from the few tiles around (x, y)."""
    across, line = np.empty(len(taps_x) + 3), np.empty(smooth.line_length(taps_y))
    rows = smooth.spread(tiles, x, taps_x, across)
    prior = _prior(tallies, measures, x)
    total = smooth.row_sum(tiles, across, rows, line) + prior
    mass = smooth.pair_sum(tiles, across, rows, y, taps_y, line, 0.0) / total
    return -_log_density(mass, tiles[0][0].cell[1], _fallback(measures, x, prior / total), y)


@inner
def _read(mixture: Mixture, y: float) -> tuple[float, float]:
    """The mass per cell of the t_n part at y, and the whole mixture's cdf there."""
    lattice, nodes, masses, before, fallback = mixture
    reached, node, offset = locate(lattice[0], 1, y)
    if not reached:
        node = 4 * REACH if y > lattice[0].origin else -4 * REACH
    at, end = 0, len(nodes) - 4
    while at < end:  # in a gap this finds the zeros that start the next run
        middle = (at + end) // 2
        at, end = (middle + 1, end) if nodes[middle] < node else (at, middle)
    mass, below = 0.0, before[at]
    heights, areas = weights(offset), weights_below(offset)
    for k in range(4):
        mass, below = mass + heights[k] * masses[at + k], below + areas[k] * masses[at + k]
    for share, centre, scale in fallback:
        below += share / math.pi * math.atan2(scale / 2, centre / 2 - y / 2)
    return mass, min(below, 1.0)


@Direct
@compiled
def _evaluate(mixture: Mixture, y: np.ndarray, log_density: bool) -> np.ndarray:
    result = np.empty(len(y))
    for i in range(len(y)):
        mass, below = _read(mixture, y[i])
        result[i] = _log_density(mass, mixture[0][0].cell[1], mixture[4], y[i]) if log_density else below
    return result


@compiled
def _quantiles(mixture: Mixture, shares: np.ndarray) -> np.ndarray:
    """Newton's method, inside a bracket that is halved whenever a step would leave it."""
    lattice, nodes, _, before, fallback = mixture
    cell, result = lattice[0].cell[1], np.empty(len(shares))
    for i in range(len(shares)):
        at = min(np.searchsorted(before, shares[i] * before[-1]), len(nodes) - 1)
        y = lattice[0].origin + (nodes[at] - 0.5) * cell if before[-1] > 0 else fallback[0][1]
        low, high, y = -_MAX, _MAX, min(max(y, -_MAX), _MAX)
        for attempt in range(200):
            mass, below = _read(mixture, y)
            miss = shares[i] - below
            if abs(miss) <= 1e-12 * min(shares[i], 1 - shares[i]) + 4e-16 * shares[i]:
                break
            low, high = (y, high) if miss > 0 else (low, y)
            y += miss * math.exp(min(-_log_density(mass, cell, fallback, y), 709.0))
            if attempt > 60 or not low < y < high:
                y = _between(low, high)
            if not low < y < high:
                break
        result[i] = y
    return result


@inner
def _between(low: float, high: float) -> float:
    """A midpoint that halves the number of floats in the bracket."""
    if low < 0 < high:
        return 0.0
    small, large = max(min(abs(low), abs(high)), 5e-324), max(abs(low), abs(high))
    if large / 4 > small:
        return math.copysign(math.sqrt(small) * math.sqrt(large), low / 2 + high / 2)
    return low + (high - low) / 2
