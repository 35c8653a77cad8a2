"""MarkovForecaster: the public class over the compiled step."""

import math
from typing import Any, Self

import numpy as np
from river.time_series.base import Forecaster

from online_markov._core.distribution import Distribution
from online_markov._core.inputs import as_reading, as_readings
from online_markov._core.local_time import as_local_time, as_local_times, parse_timezone
from online_markov._core.memory import joined
from online_markov._core.settings import FixedSettings, as_count, parse_bounds, plain_bounds
from online_markov.forecast import archive, calibration, later, model, paths, quantile_forecast
from online_markov.forecast.features import Features
from online_markov.forecast.mixture_forecast import MixtureForecast
from online_markov.predictor import settings, views
from online_markov.state import Saved, State, conform
from online_markov.state.records import NOT_NEGATIVE, Ranges

LONGEST_HORIZON = 10_000  # steps; the archive knows little beyond
MOST_DRAWS = 50_000_000  # readings in one call of `sample_paths`
_MEDIAN_PATHS = 64  # paths that `forecast` simulates, where it must
_DENSITY_PATHS = 512  # and `forecast_dist`
_FEWEST_PATHS = 32  # among which a sampled path is ranked
_PEAK_WIDTH = 0.02  # of the sensor's resolution: the width over which a repeated value is spread
_TINY = 1e-300  # the narrowest scale; a median nearer to 0 is 0
_CHUNK = 2**15  # readings between two chances for Ctrl-C
# What the fields of a loaded model must keep to, beyond being finite
_RANGES = Ranges(
    model.MODEL,
    settings.ENGINE_RANGES
    | dict.fromkeys(("calendar.unit", "calendar.count", "gate.power"), NOT_NEGATIVE)
    | {"calibration.excess": calibration.EXCESS_RANGE, "link.wins": (0, 1)},
)


class MarkovForecaster(FixedSettings, Saved, Forecaster):
    """The distribution of a feed's next readings, learned as they come, with nothing to tune.

    Several views of the past each estimate a transition density on a grid, and the next reading's forecast is
    their mixture, weighted by how well each has done. Later readings are forecast directly from the feed's
    seasons and from earlier moments like the present. Time and memory per reading are constant.
    See docs/forecast.md.

    Parameters
    ----------
    period
        "auto" to find one, None for none, a count of readings, or a duration such as "1d" (which needs `t`).
    bounds
        The physical range, as (low, high), with None for an open end. All forecast mass lies inside.
        A reading beyond a bound is counted, and taken to lie on it.
    timezone
        The name of the zone, such as "Europe/Berlin", whose clock the feed's days and weeks follow.
        Without it, the clock is that of zone-aware times, or else UTC.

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

    def __init__(
        self,
        period: Any = "auto",
        bounds: tuple[float | None, float | None] | None = None,
        timezone: Any = None,
    ) -> None:
        self.period = period
        self.bounds = bounds
        self.timezone = timezone
        self._bounds = parse_bounds(bounds)
        self._zone = parse_timezone(timezone)
        self._record = model.new_state(settings.parse_period(period), self._bounds)
        self._features = Features()

    def learn_one(self, y: Any, x: Any = None, t: Any = None) -> None:
        """Learn one reading.

        Parameters
        ----------
        y
            The reading. None, NaN and ±inf are missing.
        x
            A dict of its features. Values that are not numbers are passed over.
        t
            Its time: a datetime, a datetime64 or epoch seconds.
        """
        if x is None and t is None and type(y) is float:
            model.step(self._record, y, math.nan, 0.0, math.nan, True)
        else:
            self._step(y, x, t, learning=True)

    def advance_one(self, y: Any, x: Any = None, t: Any = None) -> None:
        """Move on past a reading without learning from it. The next forecast starts from it all the same.

        Parameters
        ----------
        y, x, t
            As for `learn_one`.
        """
        self._step(y, x, t, learning=False)

    def learn_many(self, values: Any, t: Any = None, xs: Any = None) -> None:
        """Learn several readings, with the same result as `learn_one` on each. Bad input changes nothing.

        Parameters
        ----------
        values
            A list, array or series of readings.
        t
            A column of their times.
        xs
            Their features: a list of dicts, a pandas or polars frame, or a dict of columns.
        """
        values = as_readings(values)
        times, utc_offsets = as_local_times(t, len(values), self._zone)
        if xs is not None:
            self._features.learn_many(self._record, values, times, utc_offsets, xs)
            return
        for start in range(0, len(values), _CHUNK):
            rows = slice(start, start + _CHUNK)
            model.step_many(self._record, values[rows], times[rows], utc_offsets[rows])

    def predict_dist_one(self, x: Any = None, t: Any = None) -> Distribution:
        """The distribution of the next reading.

        Parameters
        ----------
        x
            A dict of its features.
        t
            Its time. By default it is on time.

        Returns
        -------
        A `Distribution`, which later learning does not change.
        """
        offset = math.nan if x is None else self._features.offset(self._record, self._features.read(x)[0])
        return MixtureForecast(self._freeze(t, offset))

    def forecast(self, horizon: int, xs: Any = None) -> list[float]:
        """A point forecast of each of the next readings.

        Parameters
        ----------
        horizon
            How many readings, up to 10,000.
        xs
            The features of each, in any form that `learn_many` takes.

        Returns
        -------
        The median of each reading.
        """
        offsets = self._offsets(horizon, xs)
        medians = [MixtureForecast(self._freeze(None, offsets[0])).ppf(0.5)] if horizon else []
        if horizon > 1:
            medians += self._later(offsets, _MEDIAN_PATHS)[:, quantile_forecast.MEDIAN].tolist()
        return [y if abs(y) > _TINY else 0.0 for y in medians]

    def forecast_dist(self, horizon: int, xs: Any = None) -> list[Distribution]:
        """The distribution of each of the next readings.

        Parameters
        ----------
        horizon, xs
            As for `forecast`.

        Returns
        -------
        A `Distribution` for each reading. The first is that of `predict_dist_one`.
        """
        offsets = self._offsets(horizon, xs)
        first: list[Distribution] = [MixtureForecast(self._freeze(None, offsets[0]))] if horizon else []
        return first + self._later_forecasts(offsets)

    def sample_paths(self, horizon: int, size: int = 1, xs: Any = None, seed: Any = None) -> np.ndarray:
        """Random futures, for questions about several readings together.

        Parameters
        ----------
        horizon, xs
            As for `forecast`.
        size
            How many futures.
        seed
            A number, or a numpy Generator.

        Returns
        -------
        An array of `size` rows of `horizon` readings. Each column follows its `forecast_dist`.
        """
        offsets = self._offsets(horizon, xs)
        size = as_count(size, "size", MOST_DRAWS // max(len(offsets), 1), least=0)
        rng = np.random.default_rng(seed)
        readings = paths.simulate(
            self._record, offsets, paths.random_draws(len(offsets), max(size, _FEWEST_PATHS), rng)
        )
        paths.match_marginals(readings[1:], self._later_forecasts(offsets), rng)
        return readings.T[:size]

    def plot(self, horizon: int = 12, xs: Any = None) -> Any:
        """Draw `forecast_dist`. Needs the extra `plot`.

        Parameters
        ----------
        horizon, xs
            As for `forecast`.

        Returns
        -------
        A Plotly figure.
        """
        from online_markov.plot import models

        return models.forecast(self, horizon, xs)

    @property
    def weights(self) -> dict[str, float]:
        """Each view's share of the next forecast, largest first."""
        weights = self._freeze(None, math.nan).view(model.SNAPSHOT)["views"]["weight"][0].tolist()
        shares = zip((view.name for view in views.VIEWS), weights, strict=True)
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
        y = as_reading(y, "y")
        time, utc_offset = as_local_time(t, self._zone)
        if x is None:
            model.step(self._record, y, time, utc_offset, math.nan, learning)
            return
        values, new = self._features.read(x)
        if new and learning:
            values = self._features.extend(values, new)
        model.step(self._record, y, time, utc_offset, self._features.offset(self._record, values), learning)
        self._features.absorb(self._record, values, learning)

    def _freeze(self, t: Any, offset: float) -> np.ndarray:
        """A snapshot of the forecast for the reading at `t`."""
        time, utc_offset = (math.nan, 0.0) if t is None else as_local_time(t, self._zone)
        frozen = np.zeros(model.SNAPSHOT_FLOATS)
        if not model.freeze(self._record, time, utc_offset, offset, frozen):
            moved = joined(self._record)  # a query must not change the model's clock
            model.follow_zone(moved, utc_offset)
            model.freeze(moved, time, utc_offset, offset, frozen)
        return frozen

    def _offsets(self, horizon: Any, xs: Any) -> np.ndarray:
        """The features' part of the guess at each step, or NaN."""
        horizon = as_count(horizon, "horizon", LONGEST_HORIZON, least=0)
        if xs is None:
            return np.full(horizon, np.nan)
        return self._features.offsets(self._record, xs, horizon)

    def _later(self, offsets: np.ndarray, path_count: int) -> np.ndarray:
        quantiles = later.quantiles(self._record, self.predict_dist_one(), offsets, self._zone, path_count)
        return quantiles.clip(*self._bounds)

    def _later_forecasts(self, offsets: np.ndarray) -> list[Distribution]:
        if len(offsets) < 2:
            return []
        peak = _PEAK_WIDTH * float(self._engine["scales"]["resolution"])
        return quantile_forecast.from_quantiles(self._later(offsets, _DENSITY_PATHS), peak, *self._bounds)

    def _state(self) -> State:
        return {
            "period": settings.plain_period(self.period),
            "bounds": self.bounds if self.bounds is None else plain_bounds(self._bounds),
            "timezone": self._zone and self._zone.key,
            "model": self._record["model"],
            "features": self._features.state(),
        }

    @classmethod
    def _restore(cls, state: State, **functions: Any) -> Self:
        forecaster = cls(state["period"], state["bounds"], state["timezone"])
        saved = conform(state["model"], model.MODEL, (1,))
        _RANGES.check(saved)
        archive.check(saved["archive"][0])
        forecaster._record["model"] = saved
        forecaster._features = Features.restore(state["features"])
        return forecaster
