"""The queries of a TransitionDensity: the paper's estimators, their errors, and their moments."""

import abc
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from online_markov._core.distribution import as_level, as_points, plain
from online_markov.density.counts import as_density
from online_markov.density.inputs import Inputs
from online_markov.density.intervals import Band, Intervals
from online_markov.density.learner import Learner

# A density is infinite if its units put it past the largest float, and a ratio is NaN where nothing is known.
_quietly = np.errstate(over="ignore", divide="ignore", invalid="ignore")


class Estimates(abc.ABC):
    """Queries at states `x` and readings `x_next`, which broadcast against each other.

    Each gives a float for one point, an array for several, and NaN at a point with a missing value.
    """

    _inputs: Inputs

    @property
    @abc.abstractmethod
    def _only_learner(self) -> Learner:
        """The learner, unless the model has one for each of several features."""

    @property
    def bandwidths(self) -> tuple[float, ...]:
        """The kernel's standard deviations, as really in use: for each value of the state, then for x'."""
        return self._only_learner.exact.bandwidths

    @_quietly
    def marginal(self, x: Any) -> Any:
        """p_n(x), the density of the state: equation (2.8).

        Parameters
        ----------
        x
            States. If `lag` or `given` is a list, the last axis holds each state's values, in that order.

        Returns
        -------
        The density at each state.
        """
        learner = self._only_learner
        shape, states = self._flat_states(x)
        bandwidths, sums = learner.marginal_smoothing()
        return plain(as_density(sums.of_states(states), learner.counts.tally.mass, bandwidths).reshape(shape))

    @_quietly
    def joint(self, x: Any, x_next: Any) -> Any:
        """q_n(x, x_next), the density of a pair: equation (2.9).

        Parameters
        ----------
        x
            States, as for `marginal`.
        x_next
            The readings that follow them.

        Returns
        -------
        The density at each pair.
        """
        learner = self._only_learner
        shape, states, readings = self._flat_pairs(x, x_next)
        sums = learner.exact.sums.of_pairs(states, readings)
        return plain(as_density(sums, learner.counts.tally.mass, self.bandwidths).reshape(shape))

    @_quietly
    def transition(self, x: Any, x_next: Any) -> Any:
        """t_n(x_next | x) = q_n / p_n, the density of a reading given its state.

        Parameters
        ----------
        x, x_next
            As for `joint`.

        Returns
        -------
        The density at each pair, and NaN where p_n is 0.
        """
        learner = self._only_learner
        *state_widths, reading_width = self.bandwidths
        marginal_widths, marginal_sums = learner.marginal_smoothing()
        state_shape, distinct_states = self._flat_states(x)
        p = marginal_sums.of_states(distinct_states).reshape(state_shape)
        shape, states, readings = self._flat_pairs(x, x_next)
        q = learner.exact.sums.of_pairs(states, readings).reshape(shape)
        ratio = math.prod(ours / theirs for ours, theirs in zip(marginal_widths, state_widths, strict=True))
        return plain(np.where(p > 0, q / p * ratio / reading_width, np.nan))

    def marginal_interval(self, x: Any, level: float = 0.95) -> tuple[Any, Any]:
        """A confidence interval for the true density p. It allows for bias and for dependence.

        Parameters
        ----------
        x
            States, as for `marginal`.
        level
            The chance that the interval at one point holds the truth.

        Returns
        -------
        (low, high) at each state, and (0, inf) before any pair is learned.
        """
        return self._interval(Intervals.marginal, level, *self._flat_states(x))

    def joint_interval(self, x: Any, x_next: Any, level: float = 0.95) -> tuple[Any, Any]:
        """A confidence interval for the true density q.

        Parameters
        ----------
        x, x_next
            As for `joint`.
        level
            The chance that the interval at one point holds the truth.

        Returns
        -------
        (low, high) at each pair, and (0, inf) before any is learned.
        """
        return self._interval(Intervals.joint, level, *self._flat_pairs(x, x_next))

    def transition_interval(self, x: Any, x_next: Any, level: float = 0.95) -> tuple[Any, Any]:
        """A confidence interval for the true density t.

        Parameters
        ----------
        x, x_next
            As for `joint`.
        level
            The chance that the interval at one point holds the truth.

        Returns
        -------
        (low, high) at each pair, and (0, inf) in a state never seen.
        """
        return self._interval(Intervals.transition, level, *self._flat_pairs(x, x_next))

    @_quietly
    def marginal_standard_error(self, x: Any) -> Any:
        """The asymptotic standard error of p_n, by Theorem 4.1. It ignores dependence and bias.

        Parameters
        ----------
        x
            States, as for `marginal`.

        Returns
        -------
        The standard error at each state.
        """
        return plain(np.sqrt(self.marginal(x)) * self._noise(self._only_learner.marginal_smoothing()[0]))

    @_quietly
    def joint_standard_error(self, x: Any, x_next: Any) -> Any:
        """The asymptotic standard error of q_n, by Theorem 4.2.

        Parameters
        ----------
        x, x_next
            As for `joint`.

        Returns
        -------
        The standard error at each pair.
        """
        return plain(np.sqrt(self.joint(x, x_next)) * self._noise(self.bandwidths))

    @_quietly
    def transition_standard_error(self, x: Any, x_next: Any) -> Any:
        """The asymptotic standard error of t_n, by Theorem 4.3. Its second term needs a `marginal_bandwidth`.

        Parameters
        ----------
        x, x_next
            As for `joint`.

        Returns
        -------
        The standard error at each pair.
        """
        learner = self._only_learner
        *state_widths, reading_width = self.bandwidths
        root_p = np.sqrt(self.marginal(x))
        t = self.transition(x, x_next)
        error = (
            np.sqrt(t)
            / root_p
            * self._noise(state_widths)
            * math.sqrt(learner.kernel.roughness / reading_width)
        )
        if learner.rules.marginal is not None:
            error = np.hypot(error, t / root_p * self._noise(learner.marginal_smoothing()[0]))
        return plain(error)

    def conditional_mean(self, x: Any) -> Any:
        """The mean of the next reading, as `predict_one` distributes it.

        Parameters
        ----------
        x
            States, as for `marginal`.

        Returns
        -------
        The mean after each state, and NaN in a state never seen.
        """
        return plain(self._moments(x)[..., 0])

    def conditional_variance(self, x: Any) -> Any:
        """The variance of the next reading, as `predict_one` distributes it. It includes the kernel's own.

        Parameters
        ----------
        x
            States, as for `marginal`.

        Returns
        -------
        The variance after each state, and NaN in a state never seen.
        """
        return plain(self._moments(x)[..., 1])

    def _flat_states(self, x: Any) -> tuple[tuple[int, ...], np.ndarray]:
        """The shape of a query's result, and its states with one in each row."""
        points = self._inputs.points(x)
        return points.shape[:-1], points.reshape(-1, self._inputs.order)

    def _flat_pairs(self, x: Any, x_next: Any) -> tuple[tuple[int, ...], np.ndarray, np.ndarray]:
        """`_flat_states` and the flat readings, broadcast against each other."""
        points = self._inputs.points(x)
        readings = as_points(x_next, "x_next")
        if points.shape[:-1] != readings.shape:
            shape = np.broadcast_shapes(points.shape[:-1], readings.shape)
            points = np.broadcast_to(points, (*shape, self._inputs.order))
            readings = np.broadcast_to(readings, shape)
        return readings.shape, points.reshape(-1, self._inputs.order), readings.ravel()

    @_quietly
    def _interval(
        self, method: Callable[..., Band], level: float, shape: tuple[int, ...], *points: np.ndarray
    ) -> tuple[Any, Any]:
        share = as_level(level)
        if not self._only_learner.counts.tally.n:
            return plain(np.zeros(shape)), plain(np.full(shape, np.inf))
        low, high = method(Intervals(self._only_learner, share), *points)
        return plain(low.reshape(shape)), plain(high.reshape(shape))

    def _noise(self, bandwidths: Sequence[float]) -> np.float64:
        """√(∫K² / (n h)), with one factor of ∫K² / h for each bandwidth."""
        learner = self._only_learner
        factors = np.sqrt(learner.kernel.roughness / np.array(bandwidths))
        return factors.prod() / np.sqrt(np.float64(learner.counts.effective_n()))

    def _moments(self, x: Any) -> np.ndarray:
        """The mean and the variance after each state, along a new last axis."""
        smoothing = self._only_learner.scoring
        shape, states = self._flat_states(x)
        moments = np.full((len(states), 2), np.nan)
        for row in np.flatnonzero(smoothing.sums.of_states(states) > 0):
            state = states[row].tolist()
            following = smoothing.sums.distribution(smoothing.fallback, state if state[1:] else state[0])
            moments[row] = following.moments()
        return moments.reshape(*shape, 2)
