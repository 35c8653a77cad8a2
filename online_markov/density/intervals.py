"""How sure p_n, q_n and t_n are.

The paper's limits centre on the estimator's mean and ignore dependence, so they miss the true density.
These intervals use the kernel (3 - u²) φ(u) / 2, whose bias is of fourth order, and take the variance
of p_n from batches of time. docs/paper.md gives the formulas. All sums are masses per cell.
"""

import math
from statistics import NormalDist

import numpy as np

from online_markov.density.grid.smooth import SPLINE_VARIANCE, as_read, batch_sums
from online_markov.density.learner import Learner

Band = tuple[np.ndarray, np.ndarray]

_ROUGHNESS = 27 / (32 * math.sqrt(math.pi))  # the integral of that kernel's square


class Intervals:
    """Pointwise intervals at one level, for a model that has learned at least one pair."""

    def __init__(self, learner: Learner, level: float) -> None:
        from scipy.special import stdtrit

        tally = learner.counts.tally
        self.learner, self.mass, self.cell = learner, tally.mass, learner.counts.tiles.cell
        self.width = np.array(learner.smoothing.widths[:2]) / self.cell
        self.taps_x, self.taps_y = map(_taps, self.width)
        self.shares = tally.batch_mass / tally.mass
        self.weight = tally.squared_mass / tally.mass  # of a typical pair
        batches = 1 / (self.shares @ self.shares)
        self.z = NormalDist().inv_cdf(0.5 + level / 2)
        freedom = max(batches - 1, 0.05)
        self.t = float(stdtrit(freedom, 0.5 + level / 2)) * math.sqrt(batches / freedom)

    def marginal(self, x: np.ndarray) -> Band:
        p, batch_error = self._marginal(x)
        counting = self.z**2 * self.weight * _ROUGHNESS / self.width[0]
        # The variance is known too poorly from batches where they hold few pairs, so counting sets a floor.
        low, high = _band(p, counting)
        low, high = np.minimum(low, np.maximum(p - batch_error, 0)), np.maximum(high, p + batch_error)
        return low / self.mass / self.cell[0], high / self.mass / self.cell[0]

    def joint(self, x: np.ndarray, y: np.ndarray) -> Band:
        q, (p, batch_error) = self.learner.pair_sums(x, y, self.taps_x, self.taps_y), self._marginal(x)
        counting = self.z**2 * self.weight * _ROUGHNESS**2 / self.width.prod()
        # q = p × t, so it inherits the part of p's relative variance that dependence adds.
        added = np.maximum(batch_error**2 - self.z**2 * self.weight * _ROUGHNESS / self.width[0] * p, 0)
        low, high = _band(q, counting + np.where(p > 0, added * np.minimum(q / p, 1) / p, 0))
        return low / self.mass / self.cell[0] / self.cell[1], high / self.mass / self.cell[0] / self.cell[1]

    def transition(self, x: np.ndarray, y: np.ndarray) -> Band:
        q, p = self.learner.pair_sums(x, y, self.taps_x, self.taps_y), self._marginal(x)[0]
        squares = self.learner.x_sums(x, as_read(self.taps_x) ** 2)
        low, high = _band(q / p, self.z**2 * self.weight * _ROUGHNESS / self.width[1] * squares / p**2)
        unknown = ((p <= 0) | (squares <= 0)) & ~np.isnan(q)
        return np.where(unknown, 0.0, low / self.cell[1]), np.where(unknown, np.inf, high / self.cell[1])

    def _marginal(self, x: np.ndarray) -> Band:
        """The sum at x, and the half-width of its interval by batches."""
        sums = batch_sums(self.learner.counts.tiles.arrays, x, self.taps_x)
        total = sums.sum(axis=-1)
        return np.maximum(total, 0), self.t * np.linalg.norm(sums - total[..., None] * self.shares, axis=-1)


def _taps(width: float) -> np.ndarray:
    """Taps that, after binning and reading, give the fourth-order kernel: no variance in all."""
    variance = max(width * width - SPLINE_VARIANCE, 0.5)
    half = math.ceil(5 * math.sqrt(variance))
    u2 = np.arange(-half, half + 1) ** 2 / variance
    taps = np.exp(-u2 / 2) * (1 + (1 - u2) * (variance + SPLINE_VARIANCE) / (2 * variance))
    return taps / taps.sum()


def _band(estimate: np.ndarray, c: np.ndarray | float) -> Band:
    """The values f for which (estimate - f)² ≤ c f: a score interval, which is sound for small counts."""
    high = estimate + c / 2 + np.sqrt(c * estimate + c * c / 4)
    return estimate * (estimate / high), high
