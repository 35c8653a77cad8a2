"""TransitionDensity: the paper's estimators as a River model."""

import math
import reprlib
from collections.abc import Hashable, Iterator
from typing import Any, Self

import numpy as np
from river import base

from online_markov._core.distribution import Distribution
from online_markov._core.settings import FixedSettings
from online_markov.density import settings
from online_markov.density.bandwidth import is_function
from online_markov.density.chain import Chain
from online_markov.density.estimates import Estimates
from online_markov.density.features import MOST_FEATURES, FeatureDensities
from online_markov.density.inputs import column_names, is_dict, is_frame
from online_markov.density.learner import Learner
from online_markov.state import Saved, State, require

_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


class TransitionDensity(FixedSettings, Estimates, Saved, base.AnomalyDetector):
    """The density of a stream's next reading given its state, learned one reading at a time.

    These are the kernel estimators of Roussas (1967): p_n of a state, q_n of a pair, and t_n = q_n / p_n.
    The state is the last reading, or up to three earlier readings and other features. Pairs are binned, and
    smoothed when read, so each has today's bandwidth while time per reading and memory stay bounded.
    None, NaN and ±inf are missing, and are in no pair. The settings cannot be changed later.

    Parameters
    ----------
    bandwidth
        The kernel's standard deviation: "auto" to choose it from the data, a number, one number for each
        value of the state and one for the reading, a `PowerSchedule`, or a function of n.
    kernel
        "gaussian", "epanechnikov", "biweight", "logistic", or a symmetric function at any scale.
    bounds
        (low, high), between which predictions stay. Either may be None. Readings outside them are counted
        in `n_outside`. For a state of one value, two bounds also pin the grid.
    grid_size
        Nodes of a pinned grid from low to high, by default 256.
    half_life
        The number of pairs after which a pair counts half. By default nothing is forgotten.
    on
        The feature to read from a dict or data frame. By default each has a density of its own.
    given
        A feature, or a list of features, that the state holds. See also `Lag`.
    lag
        How many steps back lies the reading that the state holds, or a list of such lags. By default it is 1,
        or with `given` there is none. Lags come before features in a state.
    marginal_bandwidth
        The paper's separate h1 for p_n. By default p_n is the marginal of q_n, so t_n integrates to 1.
    max_memory
        Bytes. At this cap the bandwidth stops shrinking.

    Examples
    --------
    >>> model = TransitionDensity()
    >>> x = 0.0
    >>> for noise in np.random.default_rng(0).standard_normal(2_000).tolist():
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
        bounds: tuple[float | None, float | None] | None = None,
        grid_size: int | None = None,
        half_life: float | None = None,
        on: Hashable | None = None,
        given: Hashable | list[Hashable] | None = None,
        lag: int | list[int] | None = None,
        marginal_bandwidth: Any = None,
        max_memory: int = 8_000_000,
    ) -> None:
        self.bandwidth = bandwidth
        self.kernel = kernel
        self.bounds = bounds
        self.grid_size = grid_size
        self.half_life = half_life
        self.on = on
        self.given = list(given) if isinstance(given, list) else given
        self.lag = None if lag is None else settings.as_lag(lag)
        self.marginal_bandwidth = marginal_bandwidth
        self.max_memory = max_memory
        self._inputs = settings.new_inputs(on, given, self.lag)
        self._learner = settings.new_learner(self, self._inputs)
        self._features: FeatureDensities | None = None  # takes over if the first dict has several features

    @property
    def n(self) -> int:
        """The number of pairs learned."""
        return self._total("n")

    @property
    def n_missing(self) -> int:
        """The number of missing readings given to learn."""
        return self._total("missing")

    @property
    def n_outside(self) -> int:
        """The number of readings given to learn that lay outside `bounds`."""
        return self._total("outside")

    @property
    def features(self) -> dict[Hashable, "TransitionDensity"]:
        """The density of each feature, if the model was given several and no `on`. Otherwise it is empty."""
        return dict(self._features.densities) if self._features else {}

    def learn_one(self, x: Any, t: Any = None) -> None:
        """Learn one reading.

        Parameters
        ----------
        x
            A number, or a dict of features.
        t
            Not used: readings count in the order that they come in.
        """
        inputs = self._inputs
        reading = x if type(x) is float else inputs.usual_reading(x)
        if math.isfinite(reading) and self._features is None:
            self._learner.learn(inputs.recent[0] if inputs.is_one_lag else inputs.state_of(x), reading)
            inputs.recent.append(reading)
        elif features := self._features_for(x if is_dict(x) else ()):
            features.learn_one(x)
            self._features = features
        else:
            reading = inputs.reading(x)
            self._learner.learn(inputs.state_of(x), reading)
            inputs.recent.append(reading)
            if is_dict(x):
                inputs.note_names(x)

    def learn_many(self, values: Any, t: Any = None) -> None:
        """Learn readings in order. The model is the same as from `learn_one` on each.

        Parameters
        ----------
        values
            A list, array or series, or a data frame with the columns `on` and `given`.
        t
            Not used.
        """
        if features := self._features_for(column_names(values) if is_frame(values) else ()):
            features.learn_many(values)
            self._features = features
        else:
            chunks = self._inputs.pairs(values)
            self._learner.learn_many(chunks)
            self._inputs.advance_many(values, chunks)

    def advance_one(self, x: Any, t: Any = None) -> None:
        """Make a reading the last one, without learning it.

        Parameters
        ----------
        x, t
            As for `learn_one`.
        """
        if features := self._features_for(x if is_dict(x) else ()):
            features.advance_one(x)
        else:
            self._inputs.recent.append(self._inputs.reading(x))

    def score_one(self, x: Any, t: Any = None) -> float:
        """How surprising a reading is, if it comes next.

        Parameters
        ----------
        x, t
            As for `learn_one`. A dict that seems to misspell a feature is refused.

        Returns
        -------
        Minus the log of the density of `predict_one` at the reading. It is always finite. A missing
        reading scores as the peak of a Gaussian kernel, which is as unsurprising as any can be.
        """
        inputs = self._inputs
        score = self._learner.scorer or self._learner.new_scorer()
        reading = x if type(x) is float else inputs.usual_reading(x)
        if math.isfinite(reading) and self._features is None:
            return score(inputs.recent[0] if inputs.is_one_lag else inputs.state_of(x), reading)
        if features := self._features_for(x if is_dict(x) else ()):
            return features.score_one(x)
        state = inputs.state_of(x)
        reading = inputs.reading(x)
        if is_dict(x):
            self._refuse_misspelling(x, self.on, *inputs.given)
        return self._missing_score() if math.isnan(reading) else score(state, reading)

    def score_many(self, values: Any, t: Any = None) -> np.ndarray:
        """Score readings that come next, as `score_one` and then `advance_one` would. The model is unchanged.

        Parameters
        ----------
        values, t
            As for `learn_many`.

        Returns
        -------
        An array with the score of each reading.
        """
        if features := self._features_for(column_names(values) if is_frame(values) else ()):
            return features.score_many(values)
        smoothing = self._learner.scoring
        scores = []
        for states, readings in self._inputs.pairs(values):
            is_present = np.isfinite(readings)
            known_states = np.where(np.isfinite(states), states, np.nan)
            found = smoothing.sums.score_many(
                smoothing.fallback, known_states, np.where(is_present, readings, 0.0)
            )
            scores.append(np.where(is_present, found, self._missing_score()))
        return np.concatenate(scores)

    def predict_one(self, x: Any = None) -> Distribution:
        """The distribution of the next reading.

        It is t_n, reflected at the bounds, and mixed with a heavy-tailed law where few pairs were seen.

        Parameters
        ----------
        x
            The state, by default the present one. With `given` it may be a dict of those features, and
            without, a dict with the newest reading. A missing value is averaged over.

        Returns
        -------
        A `Distribution`, which later learning does not change.
        """
        smoothing = self._only_learner.scoring
        if is_dict(x):
            self._refuse_misspelling(x, *(self._inputs.given or [self.on]))
        return smoothing.sums.distribution(smoothing.fallback, self._inputs.state_to_predict(x))

    def merge(self, other: "TransitionDensity") -> Self:
        """Add the pairs that another model learned, and carry on from its last reading.

        Parameters
        ----------
        other
            A model with the same bounds, grid size, half-life and kind of state. It is unchanged.

        Returns
        -------
        This model.
        """
        self._check_mergeable(other)
        if self._features or other._features:
            features = self._features or FeatureDensities(self._new_density)
            features.add(other.features)
            for name, density in other.features.items():
                features.densities[name].merge(density)
            self._features = features
            return self
        self._learner = self._learner.merged(other._learner)
        if other.n:
            self._inputs.follow(other._inputs)
        return self

    def chain(self) -> Chain:
        """The dynamics as of now, for a state that is one earlier reading.

        Returns
        -------
        A `Chain`, with the transition matrix, later steps, level crossings and simulation.
        """
        if self._inputs.order > 1:
            raise ValueError("chain() needs a state of one value; with several, sample from predict_one")
        if not self._inputs.is_own_past:
            raise ValueError(
                f"chain() feeds each reading back as the next state, but the state is {self.given!r}, "
                f"which is not an earlier {self.on!r}"
            )
        return Chain(self._only_learner, self._inputs.recent[-1])

    def plot(self, change: bool | None = None) -> Any:
        """A heat map of t_n, for a state of one value. It needs the extra `plot`.

        Parameters
        ----------
        change
            Whether the vertical axis is the change to the next reading. By default, whichever shows more.

        Returns
        -------
        A Plotly figure.
        """
        if self._inputs.order > 1:
            raise ValueError("plot() needs a state of one value; with several, draw slices of transition()")
        from online_markov.plot import models

        return models.density(self, change)

    @property
    def _only_learner(self) -> Learner:
        if self._features:
            raise ValueError(
                f"the model has a density for each of {reprlib.repr(list(self.features))}: "
                "ask one of model.features, or name one with on="
            )
        return self._learner

    def _total(self, counter: str) -> int:
        learners = [self._learner, *(density._learner for density in self.features.values())]
        return sum(int(learner.counts.tallies[counter][0]) for learner in learners)

    def _missing_score(self) -> float:
        return math.log(self._learner.scoring.bandwidths[-1]) + _LOG_ROOT_TWO_PI

    def _refuse_misspelling(self, x: Any, *needed: Hashable) -> None:
        # A model that has been given nothing has no names to go by, and its scores say nothing yet.
        if self._inputs.has_been_taught or self.n or self.n_missing:
            self._inputs.refuse_misspelling(x, needed)

    def _features_for(self, names: Any) -> FeatureDensities | None:
        """What takes an input with these features, if each is to have a density of its own."""
        if self._features or len(names) < 2 or self.on is not None:
            return self._features
        return None if self.n or self._inputs.names else FeatureDensities(self._new_density)

    def _new_density(self, name: Hashable) -> "TransitionDensity":
        return self.clone({"on": name})

    def _check_mergeable(self, other: Any) -> None:
        if not isinstance(other, TransitionDensity):
            raise TypeError(f"only a TransitionDensity can be merged, not {type(other).__name__}")
        for name in ("bounds", "grid_size", "half_life"):
            if not np.array_equal(ours := getattr(self, name), theirs := getattr(other, name)):
                raise ValueError(f"models with different {name} cannot be merged: {ours!r} and {theirs!r}")
        if self._inputs.layout != other._inputs.layout:
            raise ValueError(
                "models with different states cannot be merged: "
                f"{self._inputs.layout}, and {other._inputs.layout}"
            )
        for one, several in ((self, other), (other, self)):
            if several._features and not one._features and (one.n or one.on is not None):
                raise ValueError("a model of several features cannot be merged with a model of one")

    def _functions(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in settings.BANDWIDTHS if is_function(getattr(self, name))}

    def _state(self) -> State:
        return {
            "settings": settings.to_state(self._get_params(), self._learner.kernel),
            "inputs": self._inputs.state(),
            "learner": self._learner.state(),
            "features": [density._state() for density in self.features.values()],
        }

    @classmethod
    def _restore(cls, state: State, **functions: Any) -> Self:
        model = cls(**settings.from_state(state["settings"], functions))
        model._inputs.restore(state["inputs"])
        model._learner.restore(state["learner"])
        if state["features"]:
            require(model.on is None and len(state["features"]) <= MOST_FEATURES, "features")
            features = FeatureDensities(model._new_density)
            for saved in state["features"]:
                require(not saved["features"], "features")
                density = TransitionDensity._restore(saved, **functions)
                features.densities[density.on] = density
            model._features = features
        return model

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {}
        yield {"on": "V1", "lag": [1, 2]}
