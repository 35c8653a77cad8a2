"""How sure p_n, q_n and t_n are.

The paper's limits centre on the estimator's mean and ignore dependence, so they miss the true density.
These intervals use the kernel L(u) = (3 - u²) φ(u) / 2, whose bias is of fourth order, and take the variance
of p_n by the method of batch means. docs/paper.md gives the formulas.
"""

import math
from statistics import NormalDist

import numpy as np

from online_markov.density.counts import as_density
from online_markov.density.kernels import FOURTH_ORDER, FOURTH_ORDER_SQUARED
from online_markov.density.learner import Learner

Band = tuple[np.ndarray, np.ndarray]

_ROUGHNESS = 27 / (32 * math.sqrt(math.pi))  # the integral of L²
_FEWEST_DEGREES = 0.05  # of freedom, so that the pairs of a single batch give a wide interval and not NaN


class Intervals:
    """Pointwise intervals at one level, for a model that has learned at least one pair.

    Each method takes states with one in each row, and works in kernel sums until its last line.
    """

    def __init__(self, learner: Learner, level: float) -> None:
        from scipy.special import stdtrit

        self._counts = counts = learner.counts
        tally = counts.tally
        self._bandwidths = learner.exact.bandwidths
        self._sums = counts.sums(FOURTH_ORDER, self._bandwidths)
        self._batch_shares = tally.batch_mass / tally.mass

        chance = 0.5 + level / 2
        typical_weight = tally.squared_mass / tally.mass
        # Were pairs independent, a half-width² would be this times the sum, times _ROUGHNESS for each axis.
        self._poisson_factor = NormalDist().inv_cdf(chance) ** 2 * typical_weight
        batches = 1 / (self._batch_shares @ self._batch_shares)
        degrees = max(batches - 1, _FEWEST_DEGREES)
        self._batch_factor = float(stdtrit(degrees, chance)) * math.sqrt(batches / degrees)

    def marginal(self, states: np.ndarray) -> Band:
        """The interval for p."""
        p = self._sums.of_states(states)
        batch_error = self._batch_error(states)
        # Batches that hold few pairs give the variance too poorly, so independence sets a floor.
        low, high = _score_interval(p, self._poisson_factor * _ROUGHNESS**self._counts.order)
        low = np.minimum(low, np.maximum(p - batch_error, 0))
        high = np.maximum(high, p + batch_error)
        return self._as_densities(low, high, self._bandwidths[:-1])

    def joint(self, states: np.ndarray, readings: np.ndarray) -> Band:
        """The interval for q."""
        p = self._sums.of_states(states)
        q = self._sums.of_pairs(states, readings)
        independent = self._poisson_factor * _ROUGHNESS**self._counts.order
        # q = p × t, so it inherits the part of p's relative variance that dependence adds.
        added = np.maximum(self._batch_error(states) ** 2 - independent * p, 0)
        inherited = np.where(p > 0, added * np.minimum(q / p, 1) / p, 0)
        return self._as_densities(*_score_interval(q, independent * _ROUGHNESS + inherited), self._bandwidths)

    def transition(self, states: np.ndarray, readings: np.ndarray) -> Band:
        """The interval for t, and (0, inf) where nothing is known."""
        p = self._sums.of_states(states)
        q = self._sums.of_pairs(states, readings)
        squares = self._counts.sums(FOURTH_ORDER_SQUARED, self._bandwidths).of_states(states)
        low, high = _score_interval(q / p, self._poisson_factor * _ROUGHNESS * squares / p**2)
        unknown = ((p <= 0) | (squares <= 0)) & ~np.isnan(q)
        width = self._bandwidths[-1]
        return np.where(unknown, 0.0, low / width), np.where(unknown, np.inf, high / width)

    def _batch_error(self, states: np.ndarray) -> np.ndarray:
        """The half-width of the interval for the sum at each state, by batch means."""
        sums = self._sums.by_batch(states)
        deviations = sums - sums.sum(axis=1, keepdims=True) * self._batch_shares
        return self._batch_factor * np.linalg.norm(deviations, axis=1)

    def _as_densities(self, low: np.ndarray, high: np.ndarray, bandwidths: tuple[float, ...]) -> Band:
        mass = self._counts.tally.mass
        return as_density(low, mass, bandwidths), as_density(high, mass, bandwidths)


def _score_interval(estimate: np.ndarray, factor: np.ndarray | float) -> Band:
    """The values f for which (estimate - f)² ≤ factor × f. Unlike estimate ± error, it suits small counts."""
    high = estimate + factor / 2 + np.sqrt(factor * estimate + factor * factor / 4)
    return estimate * (estimate / high), high
