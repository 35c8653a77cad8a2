"""The next reading's forecast, a snapshot of the views' mixture, as the Distribution that users hold."""

import functools
import math

import numpy as np

from online_markov._core import spline
from online_markov._core.distribution import Distribution
from online_markov._core.jit import compiled
from online_markov.forecast import calibration, snapshot
from online_markov.forecast.model import SNAPSHOT
from online_markov.forecast.quantile_forecast import tail_share
from online_markov.forecast.snapshot import FIRST_NODE
from online_markov.predictor import views
from online_markov.predictor.tables import COLUMNS, REACH, VIEW_OF

_LOGPDF, _CDF, _PPF, _END = range(4)  # what `_ask` is asked for; the last is an end of an interval
_SLICES = 16  # points that stand in for each cell of a table, and for a Student t, in the mean
_PEAK = 2  # widths of the anchor's view within which an interval's end lies in a peak on a bound


class MixtureForecast(Distribution):
    """The forecast of the next reading."""

    __slots__ = ("_snapshot",)

    def __init__(self, frozen: np.ndarray) -> None:
        self._snapshot = frozen

    def _logpdf(self, x: np.ndarray) -> np.ndarray:
        return _ask_many(self._snapshot, _LOGPDF, x)

    def _cdf(self, x: np.ndarray) -> np.ndarray:
        return _ask_many(self._snapshot, _CDF, x)

    def _ppf(self, q: np.ndarray) -> np.ndarray:
        return _ask_many(self._snapshot, _PPF, q)

    def _logpdf_one(self, x: float) -> float:
        return _ask(self._snapshot, _LOGPDF, x)

    def _cdf_one(self, x: float) -> float:
        return _ask(self._snapshot, _CDF, x)

    def _ppf_one(self, q: float) -> float:
        return _ask(self._snapshot, _PPF, q)

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """The central interval that holds a share `level` of readings, with all of any peak on a bound.

        The parameters and the result are those of `Distribution.interval`.
        """
        tail = tail_share(level)
        return _ask(self._snapshot, _END, tail), _ask(self._snapshot, _END, 1.0 - tail)

    def _support(self) -> tuple[float, float]:
        return float(self._snapshot.view(SNAPSHOT)["low"][0]), float(self._snapshot.view(SNAPSHOT)["high"][0])

    @property
    def mean(self) -> float:
        """The expected reading."""
        forecast = self._snapshot.view(SNAPSHOT)
        low, high = self._support()
        parts = forecast["views"][0]
        slots, masses, view_of, z = _quadrature()
        kept = np.flatnonzero(parts["tail"][view_of])
        masses = masses[kept] * np.concatenate([forecast["nodes"][0], parts["tail"]])[slots[kept]]
        y = parts["centre"][view_of[kept]] + parts["scale"][view_of[kept]] * z[kept]
        if low > -math.inf or high < math.inf:
            y = np.where(y < low, 2 * low - y, np.where(y > high, 2 * high - y, y))
            masses *= (y >= low) & (y <= high)
        order = y.argsort(kind="stable")
        y = y[order]
        masses = masses[order]
        running = masses.cumsum()
        if not running[-1] > 0:
            return self.ppf(0.5)
        ranks = (running - masses / 2) / running[-1]
        masses *= 1 + np.interp(ranks, calibration.KNOTS, forecast["excess"][0])
        middle = y[ranks.searchsorted(0.5) - 1]
        return float(middle + (masses / masses.sum()) @ (y - middle))


@compiled
def _ask(frozen: np.ndarray, what: int, x: float) -> float:
    forecast = frozen.view(SNAPSHOT)[0]
    if what == _LOGPDF:
        return snapshot.log_density(forecast, x)
    if what == _CDF:
        return snapshot.cdf(forecast, x)
    y = snapshot.quantile(forecast, x)
    # A peak on a bound stands for readings exactly on it, which an interval that cut the peak would miss.
    bound = forecast.low if x < 0.5 else forecast.high
    return bound if what == _END and abs(y - bound) < _PEAK * forecast.views[views.ANCHOR].scale else y


@compiled
def _ask_many(frozen: np.ndarray, what: int, points: np.ndarray) -> np.ndarray:
    answers = np.empty(len(points))
    for i in range(len(points)):
        answers[i] = _ask(frozen, what, points[i])
    return answers


@functools.cache
def _quadrature() -> tuple[np.ndarray, ...]:
    """Points that stand in for every node and tail: whose mass each takes, its share, its view, and its z."""
    rows = []
    offsets = (np.arange(_SLICES) + 0.5) / _SLICES
    shares = np.transpose([spline.weights(offset) for offset in offsets])
    for k, (cells, view) in enumerate(zip(COLUMNS, VIEW_OF, strict=True)):
        z = np.sinh((2 * (np.arange(cells)[:, None] + offsets) / cells - 1) * REACH[view])
        mass, moment = np.zeros((2, cells + 3))
        for j in range(4):
            mass[j : j + cells] += shares[j].mean()
            moment[j : j + cells] += (z * shares[j]).mean(axis=1)
        rows += [(FIRST_NODE[k] + j, mass[j], view, moment[j] / mass[j]) for j in range(cells + 3)]
    # The Student t in slices of equal mass, each at its own mean
    edges = np.linspace(0, 1, _SLICES + 1)
    middles = -_SLICES * np.diff(np.sqrt(edges * (1 - edges)))
    rows += [
        (FIRST_NODE[-1] + view, 1 / _SLICES, view, z) for view in range(len(views.VIEWS)) for z in middles
    ]
    return tuple(map(np.array, zip(*rows, strict=True)))
