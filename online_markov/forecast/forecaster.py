"""MarkovForecaster: the public class over the compiled step."""

import math
import operator
import reprlib
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from river.time_series.base import Forecaster

from online_markov._core.distribution import Distribution
from online_markov._core.inputs import as_reading, as_readings, as_time, as_times
from online_markov.forecast import model, paths, smoothing
from online_markov.forecast.features import Features
from online_markov.forecast.prediction import Prediction
from online_markov.predictor import settings, views
from online_markov.state import Saved, State, conform, require

LONGEST_HORIZON = 10_000
MOST_DRAWS = 50_000_000  # readings in one call of `sample_paths`
_POINT_PATHS, _DENSITY_PATHS = 32, 512
_CHUNK = 2**15  # readings between two chances for Ctrl-C


class MarkovForecaster(Saved, Forecaster):
    """The distribution of a feed's next readings, learned as they come, with nothing to tune.

    Several views of the past each estimate a transition density on a grid, and the forecast is their mixture,
    weighted by how well each has done. Time and memory per reading are constant. See docs/forecast.md.

    Parameters
    ----------
    period
        "auto" to find one, None for none, a count of readings, or a duration such as "1d" (which needs `t`).
    bounds
        The physical range, as (low, high), with None for an open end. All forecast mass lies inside.
        A reading beyond a bound is counted, and taken to lie on it.

    Examples
    --------
    >>> import numpy as np
    >>> from online_markov import MarkovForecaster
    >>> hours = np.arange(24 * 60)
    >>> noise = np.random.default_rng(0).normal(0, 0.1, len(hours))
    >>> model = MarkovForecaster()
    >>> model.learn_many(20 + 6 * np.sin(2 * np.pi * hours / 24) + noise)
    >>> model.period_in_use
    24
    >>> [round(end) for end in model.predict_dist_one().interval(0.9)]
    [20, 20]
    >>> [round(y) for y in model.forecast(7)[::2]]
    [20, 23, 25, 26]

    """

    def __init__(self, period: Any = "auto", bounds: tuple[float | None, float | None] | None = None) -> None:
        self.period = period
        self.bounds = bounds
        self._bounds = settings.parse_bounds(bounds)
        self._record = model.new_state(settings.parse_period(period), self._bounds)
        self._features = Features()

    def learn_one(self, y: Any, x: Any = None, t: Any = None) -> None:
        """Learn the reading `y`, with its dict of features `x` and its time `t`. None and NaN are missing."""
        if x is None and t is None and type(y) is float:
            model.step(self._record, y, math.nan, math.nan, True)
        else:
            self._step(y, x, t, True)

    def advance_one(self, y: Any, x: Any = None, t: Any = None) -> None:
        """Move on past a reading without learning from it: the next forecast starts from it all the same."""
        self._step(y, x, t, False)

    def learn_many(self, values: Any, t: Any = None) -> None:
        """`learn_one` for each of a list, array or series of readings, with their times `t`."""
        values = as_readings(values)
        times = as_times(t, len(values))
        for start in range(0, len(values), _CHUNK):
            model.step_many(self._record, values[start : start + _CHUNK], times[start : start + _CHUNK])

    def predict_dist_one(self, x: Any = None, t: Any = None) -> Distribution:
        """The distribution of the next reading, given its features `x` and time `t`."""
        offset = math.nan if x is None else self._features.offset(self._record, self._features.read(x)[0])
        frozen = np.zeros(model.SNAPSHOT_FLOATS)
        model.freeze(self._record, math.nan if t is None else as_time(t), offset, frozen)
        return Prediction(frozen)

    def forecast(self, horizon: int, xs: Sequence[Any] | None = None) -> list[float]:
        """The median of each of the next `horizon` readings. `xs` holds a dict of features for each."""
        horizon = _check_horizon(horizon, xs)
        medians = [self.predict_dist_one(None if xs is None else xs[0]).ppf(0.5)] if horizon else []
        if horizon > 1:
            readings = np.sort(self._simulate(xs, paths.even_draws(horizon, _POINT_PATHS))[1:])
            medians += ((readings[:, _POINT_PATHS // 2 - 1] + readings[:, _POINT_PATHS // 2]) / 2).tolist()
        return [y if abs(y) > 1e-300 else 0.0 for y in medians]  # below the narrowest scale lies only dust

    def forecast_dist(self, horizon: int, xs: Sequence[Any] | None = None) -> list[Distribution]:
        """The distribution of each of the next `horizon` readings. Those after the first are simulated."""
        horizon = _check_horizon(horizon, xs)
        forecasts = [self.predict_dist_one(None if xs is None else xs[0])] if horizon else []
        if horizon > 1:
            resolution = float(self._engine["scales"]["resolution"])
            for readings in self._simulate(xs, paths.even_draws(horizon, _DENSITY_PATHS))[1:]:
                forecasts.append(Prediction(smoothing.smooth(readings, resolution, *self._bounds)))
        return forecasts

    def plot(self, horizon: int = 12, xs: Sequence[Any] | None = None) -> Any:
        """A Plotly figure of `forecast_dist`. Needs the extra `plot`."""
        from online_markov.plot import models

        return models.forecast(self, horizon, xs)

    def sample_paths(
        self, horizon: int, size: int = 1, xs: Sequence[Any] | None = None, seed: Any = None
    ) -> np.ndarray:
        """Random futures: `size` rows of `horizon` readings. `seed` may be a numpy Generator."""
        horizon = _check_horizon(horizon, xs)
        size = _as_count(size, "size", MOST_DRAWS // max(horizon, 1))
        return self._simulate(xs, paths.random_draws(horizon, size, seed)).T

    @property
    def weights(self) -> dict[str, float]:
        """Each view's share of the next forecast, largest first."""
        frozen = np.zeros(model.SNAPSHOT_FLOATS)
        model.freeze(self._record, math.nan, math.nan, frozen)
        names = (view.name for view in views.VIEWS)
        shares = zip(names, frozen.view(model.SNAPSHOT)["views"]["weight"][0].tolist(), strict=True)
        return dict(sorted(shares, key=lambda share: -share[1]))

    @property
    def period_in_use(self) -> float | None:
        """The period in readings, as given or as found so far, or None."""
        return int(self._engine["season"]["period"]) or float(self._engine["season"]["given_count"]) or None

    @property
    def counts(self) -> dict[str, int]:
        """Readings taken in, missing and outside the bounds, and stamps that repeated or stepped back."""
        return {
            "readings": int(self._engine["seen"]),
            "missing": int(self._engine["missing"]),
            "outside": int(self._record["model"]["outside"][0]),
            "disordered": int(self._engine["context"]["clock"]["disordered"]),
        }

    @property
    def _engine(self) -> Any:
        return self._record["model"]["engine"][0]

    def _step(self, y: Any, x: Any, t: Any, learning: bool) -> None:
        y, t = as_reading(y, "y"), as_time(t)
        if x is None:
            model.step(self._record, y, t, math.nan, learning)
            return
        values, new = self._features.read(x)
        if new and learning:
            values = self._features.extend(values, new)
        model.step(self._record, y, t, self._features.offset(self._record, values), learning)
        self._features.absorb(self._record, values, learning)

    def _simulate(self, xs: Sequence[Any] | None, draws: np.ndarray) -> np.ndarray:
        offsets = [math.nan] * len(draws) if xs is None else self._features.offsets(self._record, xs)
        return paths.simulate(self._record, np.array(offsets), draws)

    def _state(self) -> State:
        return {
            "period": settings.plain_period(self.period),
            "bounds": self.bounds if self.bounds is None else settings.plain_bounds(self._bounds),
            "model": self._record["model"],
            "features": self._features.state(),
        }

    @classmethod
    def _restore(cls, state: State, **functions: Any) -> Self:
        forecaster = cls(state["period"], state["bounds"])
        saved = conform(state["model"], model.MODEL, (1,))
        settings.check_numbers(saved)
        settings.check_engine(saved["engine"])
        require((saved["warp"]["excess"] > -1).all(), "excess")
        forecaster._record["model"] = saved
        forecaster._features = Features.restore(state["features"])
        return forecaster


def _check_horizon(horizon: Any, xs: Sequence[Any] | None) -> int:
    horizon = _as_count(horizon, "horizon", LONGEST_HORIZON)
    if xs is not None and (isinstance(xs, dict) or len(xs) != horizon):
        raise ValueError(f"xs must be a list of {horizon} dicts, one for each step, not {reprlib.repr(xs)}")
    return horizon


def _as_count(value: Any, name: str, most: int) -> int:
    try:
        count = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be a whole number, not {reprlib.repr(value)}") from None
    if not 0 <= count <= most:
        raise ValueError(f"{name} must lie between 0 and {most:,}, not {reprlib.repr(value)}")
    return count
