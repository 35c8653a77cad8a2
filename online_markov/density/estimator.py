"""TransitionDensity: the paper's estimators as a River model."""

import math
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any, Self

import numpy as np
from river import base

from online_markov._core.distribution import Distribution, as_level, as_points, plain
from online_markov._core.inputs import as_reading, as_readings, pick
from online_markov.density import settings
from online_markov.density.chain import Chain
from online_markov.density.intervals import Intervals
from online_markov.density.predictive import Predictive, surprise
from online_markov.state import Saved, State, conform

# A density is infinite if its units put it past the largest float, and a ratio is NaN where nothing is known.
_quietly = np.errstate(over="ignore", divide="ignore", invalid="ignore")


class TransitionDensity(Saved, base.AnomalyDetector):
    """The density of a stream's next reading given its last, learned one reading at a time.

    These are the kernel estimators of Roussas (1967): p_n of a reading, q_n of a pair, and t_n = q_n / p_n.
    Pairs are binned on a grid and smoothed when read, so each is smoothed with today's bandwidth, while
    time per reading and memory stay bounded. None, NaN and ±inf are missing, and are in no pair.

    Parameters
    ----------
    bandwidth
        The kernel's standard deviation: "auto" to choose it from the data, a number, a pair for (x, x'),
        a `PowerSchedule`, or a function of n.
    kernel
        "gaussian", "epanechnikov", "biweight", "logistic", or a symmetric function at any scale.
    bounds
        (low, high) pins the grid. Readings outside it are counted in `n_outside`.
    grid_size
        Nodes from low to high, by default 256.
    half_life
        The number of pairs after which a pair counts half. By default nothing is forgotten.
    on
        The feature to read from a dict or data frame.
    given
        The feature that holds x, in place of the last reading. See `Lag`.
    lag
        Condition on the reading this many steps back.
    marginal_bandwidth
        The paper's separate h1 for p_n. By default p_n is the marginal of q_n, so t_n integrates to 1.
    max_memory
        Bytes. At this cap the bandwidth stops shrinking.

    Examples
    --------
    >>> rng, x, model = np.random.default_rng(0), 0.0, TransitionDensity()
    >>> for noise in rng.standard_normal(2_000).tolist():
    ...     x = 0.5 * x + noise
    ...     model.learn_one(x)
    >>> round(model.transition(1.0, 0.5), 1)  # the truth is 0.399
    0.4
    >>> model.score_one(x / 2) < model.score_one(x + 5) < model.score_one(1e6)
    True
    """

    def __init__(
        self,
        bandwidth: Any = "auto",
        kernel: Any = "gaussian",
        bounds: tuple[float, float] | None = None,
        grid_size: int | None = None,
        half_life: float | None = None,
        on: Hashable | None = None,
        given: Hashable | None = None,
        lag: int = 1,
        marginal_bandwidth: Any = None,
        max_memory: int = 8_000_000,
    ) -> None:
        self.bandwidth, self.marginal_bandwidth, self.kernel = bandwidth, marginal_bandwidth, kernel
        self.bounds, self.grid_size, self.max_memory = bounds, grid_size, max_memory
        self.half_life, self.on, self.given = half_life, on, given
        self.lag = settings.as_count(lag, "lag", settings.LONGEST_LAG)
        self._learner = settings.build(self)
        self._recent = deque([math.nan] * self.lag, self.lag)  # oldest first

    @property
    def n(self) -> int:
        """The number of pairs learned."""
        return int(self._learner.counts.tally.n)

    @property
    def n_missing(self) -> int:
        """The number of missing readings given to learn."""
        return int(self._learner.counts.tally.missing)

    @property
    def n_outside(self) -> int:
        """The number of readings given to learn that lay outside `bounds`."""
        return int(self._learner.counts.tally.outside)

    @property
    def bandwidths(self) -> tuple[float, float]:
        """The kernel's standard deviations for x and for x', as really in use."""
        return self._learner.smoothing.widths[:2]

    def learn_one(self, x: Any, t: Any = None) -> None:
        """Learn one reading: a number or a dict. Readings count in arrival order, so `t` is not used."""
        value = pick(x, self.on)
        self._learner.learn_pair(self._recent[0] if self.given is None else self._given(x), value)
        self._recent.append(value)

    def learn_many(self, values: Any, t: Any = None) -> None:
        """Learn a list, array or series in order, or a data frame with the columns `on` and `given`."""
        readings = as_readings(self._column(values, self.on))
        if self.given is None:
            head = readings[: self.lag]
            chunks = [
                (np.array(self._recent)[: len(head)], head),
                (readings[: -self.lag], readings[self.lag :]),
            ]
        elif (column := self._column(values, self.given)) is values:
            raise TypeError(f"with given=, pass a data frame with the columns {self.on!r} and {self.given!r}")
        elif len(before := as_readings(column)) != len(readings):
            raise ValueError(f"{self.on!r} has {len(readings)} readings but {self.given!r} has {len(before)}")
        else:
            chunks = [(before, readings)]
        self._learner.learn_pairs(*chunks)
        self._recent.extend(map(as_reading, readings[-self.lag :].tolist()))

    def advance_one(self, x: Any, t: Any = None) -> None:
        """Make `x` the last reading, without learning it."""
        self._recent.append(pick(x, self.on))

    def score_one(self, x: Any, t: Any = None) -> float:
        """-log of the density of `predict_one` at this reading: finite, and higher is odder.

        A missing reading scores as the peak of a Gaussian kernel, which is as unsurprising as any can be.
        """
        value, learner = pick(x, self.on), self._learner
        before = self._recent[0] if self.given is None else self._given(x)
        widths, taps_x, taps_y, _, fallback = learner.smoothing
        if value != value:
            return math.log(widths[1]) + math.log(2 * math.pi) / 2
        counts = learner.counts
        return float(
            surprise.call(counts.tallies, counts.tiles.arrays, taps_x, taps_y, fallback, before, value)
        )

    def predict_one(self, x: Any = None) -> Distribution:
        """The distribution of the next reading given `x`, by default the last reading.

        It is t_n mixed with one pair's worth of a heavy-tailed law, so it is a proper density in any state.
        """
        before = self._recent[0] if x is None else pick(x, self.on if self.given is None else self.given)
        return Predictive(self._learner, before)

    def merge(self, other: "TransitionDensity") -> Self:
        """Add the pairs that `other` learned, and carry on from its last reading. `other` is unchanged."""
        if not isinstance(other, TransitionDensity):
            raise TypeError(f"only a TransitionDensity can be merged, not {type(other).__name__}")
        for name in ("bounds", "grid_size", "half_life", "lag"):
            if not np.array_equal(ours := getattr(self, name), theirs := getattr(other, name)):
                raise ValueError(f"models with different {name} cannot be merged: {ours!r} and {theirs!r}")
        self._learner = self._learner.merged(other._learner)
        if other.n:
            self._recent = other._recent.copy()
        return self

    @_quietly
    def marginal(self, x: Any) -> Any:
        """p_n(x), equation (2.8)."""
        learner = self._learner
        sums = learner.x_sums(as_points(x), learner.smoothing.p)
        return plain(sums / (learner.counts.tally.mass or 1.0) / learner.counts.tiles.cell[0])

    @_quietly
    def joint(self, x: Any, x_next: Any) -> Any:
        """q_n(x, x_next), equation (2.9). The arguments broadcast."""
        learner, cell = self._learner, self._learner.counts.tiles.cell
        sums = learner.pair_sums(*_pair(x, x_next), learner.smoothing.x, learner.smoothing.y)
        return plain(sums / (learner.counts.tally.mass or 1.0) / cell[0] / cell[1])

    @_quietly
    def transition(self, x: Any, x_next: Any) -> Any:
        """t_n(x_next | x) = q_n / p_n, and NaN where p_n is 0. The arguments broadcast."""
        learner, (start, end) = self._learner, _pair(x, x_next)
        p = learner.x_sums(start, learner.smoothing.p)
        q = learner.pair_sums(start, end, learner.smoothing.x, learner.smoothing.y)
        return plain(np.where(p > 0, q / p / learner.counts.tiles.cell[1], np.nan))

    def marginal_interval(self, x: Any, level: float = 0.95) -> tuple[Any, Any]:
        """(low, high) for the true density p at each x. It allows for bias and for dependence."""
        return self._interval(Intervals.marginal, level, as_points(x))

    def joint_interval(self, x: Any, x_next: Any, level: float = 0.95) -> tuple[Any, Any]:
        """(low, high) for the true density q at each point."""
        return self._interval(Intervals.joint, level, *_pair(x, x_next))

    def transition_interval(self, x: Any, x_next: Any, level: float = 0.95) -> tuple[Any, Any]:
        """(low, high) for the true density t at each point, and (0, inf) where nothing is known."""
        return self._interval(Intervals.transition, level, *_pair(x, x_next))

    @_quietly
    def marginal_standard_error(self, x: Any) -> Any:
        """The asymptotic standard error of p_n by Theorem 4.1. It ignores dependence and bias."""
        return plain(np.sqrt(self.marginal(x)) * self._noise(self._learner.smoothing.widths[2]))

    @_quietly
    def joint_standard_error(self, x: Any, x_next: Any) -> Any:
        """The asymptotic standard error of q_n by Theorem 4.2."""
        return plain(np.sqrt(self.joint(x, x_next)) * self._noise(*self.bandwidths))

    @_quietly
    def transition_standard_error(self, x: Any, x_next: Any) -> Any:
        """The asymptotic standard error of t_n by Theorem 4.3, whose second term needs a separate h1."""
        p, t = np.sqrt(self.marginal(x)), self.transition(x, x_next)
        (across, along), root = self.bandwidths, np.sqrt(t)
        error = root / p * self._noise(across) * math.sqrt(self._learner.kernel.roughness / along)
        if self.marginal_bandwidth is not None:
            error = np.hypot(error, t / p * self._noise(self._learner.smoothing.widths[2]))
        return plain(error)

    def conditional_mean(self, x: Any) -> Any:
        """The mean of t_n given each x, and NaN in a state never seen."""
        return plain(self._moments(x)[..., 0])

    def conditional_variance(self, x: Any) -> Any:
        """The variance of t_n given each x. It includes the kernel's own, `bandwidths[1] ** 2`."""
        return plain(self._moments(x)[..., 1])

    def chain(self) -> Chain:
        """The dynamics as of now: the transition matrix, later steps, level crossings and simulation."""
        return Chain(self._learner, self._recent[-1])

    def plot(self, change: bool | None = None) -> Any:
        """A Plotly heat map of t_n, by the next reading or by the `change` to it. Needs the extra `plot`."""
        from online_markov.plot import models

        return models.density(self, change)

    def _column(self, values: Any, name: Hashable | None) -> Any:
        """A column of a data frame or of a dict of columns. Anything else is a column already."""
        if not isinstance(values, Mapping) and not hasattr(type(values), "columns"):
            return values
        names = list(values if isinstance(values, Mapping) else values.columns)
        if name is None and len(names) == 1:
            return values[names[0]]
        if name in names:
            return values[name]
        if name is not None and names and self.n:  # seen before, so this is an outage and not a slip
            return np.full(len(values[names[0]]), np.nan)
        raise ValueError(
            f"the columns are {names}; " + ("name one with on=" if name is None else f"none is {name!r}")
        )

    def _given(self, x: Any) -> float:
        if type(x) is not dict and not isinstance(x, Mapping):
            raise TypeError(f"with given=, pass a dict with {self.on!r} and {self.given!r}, not {x!r}")
        return pick(x, self.given)

    @_quietly
    def _interval(self, method: Callable[..., Any], level: float, *points: np.ndarray) -> tuple[Any, Any]:
        share = as_level(level)
        if not self.n:
            low = np.zeros(np.broadcast_shapes(*(array.shape for array in points)))
            return plain(low), plain(low + np.inf)
        low, high = method(Intervals(self._learner, share), *points)
        return plain(low), plain(high)

    def _noise(self, *widths: float) -> np.float64:
        """√(∫K² / (n h)), with one factor for each bandwidth."""
        factors = np.sqrt(self._learner.kernel.roughness / np.array(widths))
        return factors.prod() / np.sqrt(np.float64(self._learner.counts.effective_n()))

    def _moments(self, x: Any) -> np.ndarray:
        points = as_points(x)
        unknown = (math.nan, math.nan)
        found = [
            Predictive(self._learner, v).moments()[1:] if v == v else unknown for v in points.ravel().tolist()
        ]
        return np.reshape(found, (*points.shape, 2))

    def _functions(self) -> dict[str, Any]:
        return {name: f for name in settings.BANDWIDTHS if settings.is_function(f := getattr(self, name))}

    def _state(self) -> State:
        return {
            "settings": settings.to_state(self._get_params(), self._learner.kernel),
            "recent": np.array(self._recent),
            **self._learner.state(),
        }

    @classmethod
    def _restore(cls, state: State, **functions: Any) -> Self:
        model = cls(**settings.from_state(state["settings"], functions))
        model._learner.restore(state)
        model._recent.extend(map(as_reading, conform(state["recent"], "f8", (model.lag,)).tolist()))
        return model

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"on": "V1"}


def _pair(x: Any, x_next: Any) -> tuple[np.ndarray, np.ndarray]:
    return as_points(x), as_points(x_next, "x_next")
