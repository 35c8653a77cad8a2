"""A snapshot as the Distribution that users hold."""

import functools
import math

import numpy as np

from online_markov.distribution import Distribution
from online_markov.forecast import snapshot, tables, views
from online_markov.forecast.model import SNAPSHOT
from online_markov.forecast.snapshot import FIRST_NODE
from online_markov.forecast.tables import BACK_OFF, COLUMNS, REACH, VIEW_OF
from online_markov.grid import spline
from online_markov.jit import compiled

_LOGPDF, _CDF, _PPF = range(3)
_HOLDER = int(np.flatnonzero(VIEW_OF == views.STEP)[-1])  # the table whose grid holds simulated readings


class Prediction(Distribution):
    """A forecast: the views' mixture for the next reading, or a smoothed sample for a later one."""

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

    def _support(self) -> tuple[float, float]:
        return float(self._snapshot.view(SNAPSHOT)["low"][0]), float(self._snapshot.view(SNAPSHOT)["high"][0])

    @property
    def mean(self) -> float:
        """The expected reading."""
        parts, (low, high) = self._snapshot.view(SNAPSHOT)["views"][0], self._support()
        slots, masses, view_of, z = _quadrature()
        masses = masses * np.concatenate([self._snapshot.view(SNAPSHOT)["nodes"][0], parts["tail"]])[slots]
        centre = parts["centre"][parts["weight"].argmax()]
        y = parts["centre"][view_of] + parts["scale"][view_of] * z
        if low > -math.inf or high < math.inf:
            y = np.where(y < low, 2 * low - y, np.where(y > high, 2 * high - y, y))
            masses *= (y >= low) & (y <= high)
        total = masses.sum()
        return float(centre + (masses / total) @ (y - centre)) if total > 0 else self.ppf(0.5)


def from_sample(readings: np.ndarray, resolution: float, low: float, high: float) -> Prediction:
    """Smooth simulated readings on one grid, which is finest at their median."""
    ordered = np.sort(readings)
    count = len(ordered)
    centre, bulk = ordered[count // 2], ordered[-1 - count // 100] - ordered[count // 100]
    quartiles = ordered[-1 - count // 4] - ordered[count // 4]
    frozen = np.zeros(1, SNAPSHOT)
    frozen["low"], frozen["high"] = low, high
    scale = max(0.4 * quartiles, bulk / 300, 0.1 * resolution, abs(centre) * 2.0**-48)
    _bin(frozen, ordered, centre, scale, max(scale, bulk / 4))
    return Prediction(frozen.view(np.float64))


@compiled
def _ask(frozen: np.ndarray, what: int, x: float) -> float:
    forecast = frozen.view(SNAPSHOT)[0]
    if what != _LOGPDF or forecast.low > -math.inf or forecast.high < math.inf:
        snapshot.weigh(forecast)
    if what == _LOGPDF:
        return snapshot.log_density(forecast, x)
    return snapshot.cdf(forecast, x) if what == _CDF else snapshot.quantile(forecast, x)


@compiled
def _ask_many(frozen: np.ndarray, what: int, points: np.ndarray) -> np.ndarray:
    answers = np.empty(len(points))
    for i in range(len(points)):
        answers[i] = _ask(frozen, what, points[i])
    return answers


@compiled
def _bin(frozen: np.ndarray, readings: np.ndarray, centre: float, scale: float, tail_scale: float) -> None:
    forecast, each = frozen[0], 1 / (len(readings) + BACK_OFF)
    for k in range(len(forecast.views)):
        forecast.views[k].centre, forecast.views[k].scale = centre, tail_scale
    forecast.views[0].tail = BACK_OFF * each
    forecast.views[views.STEP].scale, forecast.views[views.STEP].weight = scale, 1.0
    for y in readings:
        column, shares = spline.locate(
            tables.transform(y, centre, scale, REACH[views.STEP])[1], COLUMNS[_HOLDER]
        )
        for j in range(4):
            forecast.nodes[FIRST_NODE[_HOLDER] + column + j] += each * shares[j]


@functools.cache
def _quadrature() -> tuple[np.ndarray, ...]:
    """Points that stand in for every node and tail: whose mass each takes, its share, its view, and its z."""
    rows = []
    offsets = (np.arange(16) + 0.5) / 16
    shares = np.array(spline.weights(offsets))  # type: ignore[arg-type]
    for k, (cells, view) in enumerate(zip(COLUMNS, VIEW_OF, strict=True)):
        z = np.sinh((2 * (np.arange(cells)[:, None] + offsets) / cells - 1) * REACH[view])
        mass, moment = np.zeros((2, cells + 3))
        for j in range(4):
            mass[j : j + cells] += shares[j].mean()
            moment[j : j + cells] += (z * shares[j]).mean(axis=1)
        rows += [(FIRST_NODE[k] + j, mass[j], view, moment[j] / mass[j]) for j in range(cells + 3)]
    # The Student t in 16 slices of equal mass, each at its own mean
    edges = np.linspace(0, 1, 17)
    middles = -16 * np.diff(np.sqrt(edges * (1 - edges)))
    rows += [(FIRST_NODE[-1] + view, 1 / 16, view, z) for view in range(len(views.VIEWS)) for z in middles]
    return tuple(map(np.array, zip(*rows, strict=True)))
