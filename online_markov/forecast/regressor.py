"""MarkovRegressor: the forecaster in the shape that River's pipelines and evaluation expect."""

from typing import Any, Self

from river import base

from online_markov._core.distribution import Distribution
from online_markov._core.settings import FixedSettings
from online_markov.forecast.forecaster import MarkovForecaster
from online_markov.state import Saved, State


class MarkovRegressor(FixedSettings, Saved, base.Regressor):
    """Predicts the next target from the earlier targets and the numeric features in `x`.

    Rows must come in time order, and each target must be learned before the next is predicted.
    It is a thin cover over a `MarkovForecaster`, which is kept in `forecaster`.

    Parameters
    ----------
    period
        "auto" to find one, None for none, a count of readings, or a duration such as "1d" (which needs `t`).
    bounds
        The target's physical range, as (low, high), with None for an open end.
    timezone
        The name of the zone, such as "Europe/Berlin", whose clock the target's days and weeks follow.

    Examples
    --------
    >>> import numpy as np
    >>> from river import evaluate, metrics
    >>> from online_markov import MarkovRegressor
    >>> loads, noise = np.random.default_rng(0).normal(size=(2, 2_000)).tolist()
    >>> rows = [({"load": load}, 50 + 5 * load + e) for load, e in zip(loads, noise)]
    >>> evaluate.progressive_val_score(rows, MarkovRegressor(), metrics.MAE()).get() < 1
    True

    """

    def __init__(
        self,
        period: Any = "auto",
        bounds: tuple[float | None, float | None] | None = None,
        timezone: Any = None,
    ) -> None:
        self.period = period
        self.bounds = bounds
        self.timezone = timezone
        self.forecaster = MarkovForecaster(period, bounds, timezone)

    def learn_one(self, x: Any, y: Any, t: Any = None) -> None:
        """Learn one row.

        Parameters
        ----------
        x
            A dict of its features.
        y
            Its target. None, NaN and ±inf are missing.
        t
            Its time: a datetime, a datetime64 or epoch seconds.
        """
        self.forecaster.learn_one(y, x, t)

    def learn_many(self, X: Any, y: Any, t: Any = None) -> None:
        """Learn several rows, with the same result as `learn_one` on each.

        Parameters
        ----------
        X
            Their features: a pandas or polars frame, a dict of columns or a list of dicts.
        y, t
            Columns of their targets and their times.
        """
        self.forecaster.learn_many(y, t, X)

    def advance_one(self, x: Any, y: Any, t: Any = None) -> None:
        """Move on past a row without learning from it.

        Parameters
        ----------
        x, y, t
            As for `learn_one`.
        """
        self.forecaster.advance_one(y, x, t)

    def predict_one(self, x: Any, t: Any = None) -> float:
        """Predict the next target.

        Parameters
        ----------
        x, t
            Its features and its time.

        Returns
        -------
        Its median.
        """
        return self.forecaster.predict_dist_one(x, t).ppf(0.5)

    def predict_dist_one(self, x: Any, t: Any = None) -> Distribution:
        """The distribution of the next target.

        Parameters
        ----------
        x, t
            Its features and its time.

        Returns
        -------
        A `Distribution`, which later learning does not change.
        """
        return self.forecaster.predict_dist_one(x, t)

    def _state(self) -> State:
        return self.forecaster._state()

    @classmethod
    def _restore(cls, state: State, **functions: Any) -> Self:
        forecaster = MarkovForecaster._restore(state)
        regressor = cls(forecaster.period, forecaster.bounds, forecaster.timezone)
        regressor.forecaster = forecaster
        return regressor
