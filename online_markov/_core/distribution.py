"""The distribution of a future reading, as every model hands it out."""

import abc
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from online_markov._core.inputs import as_reading

_MODE_POINTS = 257  # quantiles among which the mode is first sought
_MODE_ZOOMS = 2  # times that the search then closes in,
_ZOOM_POINTS = 65  # each time on this many points between the best one's neighbours
_LARGEST_LOG = 700.0  # below this, `math.exp` does not overflow
_LEAST_SHARE = 2.0**-54  # a uniform draw may be 0, whose quantile is infinite


def as_points(x: Any, name: str = "x") -> np.ndarray:
    """Points to ask a density at, as a float array of any shape. None becomes NaN, and ±inf stay."""
    array = np.asarray(x.tolist() if isinstance(x, np.ma.MaskedArray) else x)
    if array.dtype.kind in "fiub":
        return array.astype(np.float64)
    cells = np.asarray(x, object) if array.dtype.kind in "US" else array
    points = [cell if type(cell) is float else as_reading(cell, name) for cell in cells.flat]
    return np.array(points, np.float64).reshape(array.shape)


def as_level(level: Any) -> float:
    """The share that an interval is to cover."""
    share = as_reading(level, "level")
    if not 0.0 < share < 1.0:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level!r}")
    return share


def plain(result: np.ndarray) -> Any:
    """A float in place of an array with no dimensions."""
    return result if result.ndim else float(result)


class Distribution(abc.ABC):
    """A continuous distribution on the real line. It is a value: later learning does not change it.

    `pdf`, `logpdf`, `cdf` and `ppf` give a float for a number, and an array of the same shape for a list,
    array or series. A missing point gives NaN.
    """

    # A subclass fills in `_logpdf`, `_cdf`, `_ppf` and `mean`. The first three take and give flat,
    # contiguous float arrays, and see only finite points and shares strictly between 0 and 1.
    # Their `_one` twins do the same for one float, and may be overridden for speed.
    __slots__ = ()

    @abc.abstractmethod
    def _logpdf(self, x: np.ndarray) -> np.ndarray: ...

    @abc.abstractmethod
    def _cdf(self, x: np.ndarray) -> np.ndarray: ...

    @abc.abstractmethod
    def _ppf(self, q: np.ndarray) -> np.ndarray: ...

    def _logpdf_one(self, x: float) -> float:
        return float(self._logpdf(np.array([x]))[0])

    def _cdf_one(self, x: float) -> float:
        return float(self._cdf(np.array([x]))[0])

    def _ppf_one(self, q: float) -> float:
        return float(self._ppf(np.array([q]))[0])

    def _support(self) -> tuple[float, float]:
        return -math.inf, math.inf

    @property
    @abc.abstractmethod
    def mean(self) -> float:
        """The expected reading."""

    @property
    def mode(self) -> float:
        """The likeliest reading."""
        points = self._ppf((np.arange(_MODE_POINTS) + 0.5) / _MODE_POINTS)  # dense where the mass is
        for _ in range(_MODE_ZOOMS):
            best = int(np.argmax(self._logpdf(points)))
            around = points[max(best - 1, 0)], points[best], points[min(best + 1, len(points) - 1)]
            points = np.interp(np.linspace(-1, 1, _ZOOM_POINTS), (-1, 0, 1), around)
        return float(points[np.argmax(self._logpdf(points))])

    def logpdf(self, x: Any) -> Any:
        """The log of the density.

        Parameters
        ----------
        x
            Readings.

        Returns
        -------
        Its value at each, which is -inf outside the bounds.
        """
        if type(x) is float and math.isfinite(x):
            return self._logpdf_one(x)
        return _apply(self._logpdf, as_points(x), (-math.inf, math.inf), (-math.inf, -math.inf))

    def pdf(self, x: Any) -> Any:
        """The density.

        Parameters
        ----------
        x
            Readings.

        Returns
        -------
        Its value at each.
        """
        log = self.logpdf(x)
        if type(log) is float and log < _LARGEST_LOG:
            return math.exp(log)
        with np.errstate(over="ignore"):
            return plain(np.exp(log))

    def cdf(self, x: Any) -> Any:
        """The cumulative distribution function.

        Parameters
        ----------
        x
            Readings.

        Returns
        -------
        For each, the chance of a reading that is no greater.
        """
        if type(x) is float and math.isfinite(x):
            return self._cdf_one(x)
        return _apply(self._cdf, as_points(x), (-math.inf, math.inf), (0.0, 1.0))

    def ppf(self, q: Any) -> Any:
        """The quantile function, which is the inverse of `cdf`.

        Parameters
        ----------
        q
            Chances, from 0 to 1.

        Returns
        -------
        For each, the reading whose `cdf` it is.
        """
        if type(q) is float and 0.0 < q < 1.0:
            return self._ppf_one(q)
        shares = as_points(q, "q")
        if (outside := shares[(shares < 0) | (shares > 1)]).size:
            raise ValueError(f"q must lie between 0 and 1, not {outside[0]:g}")
        return _apply(self._ppf, shares, (0.0, 1.0), self._support())

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """A central prediction interval.

        Parameters
        ----------
        level
            The share of readings that it holds.

        Returns
        -------
        (low, high), with equal chances below and above.
        """
        tail = (1.0 - as_level(level)) / 2
        return self.ppf(tail), self.ppf(1.0 - tail)

    def sample(self, size: int | tuple[int, ...] | None = None, seed: Any = None) -> Any:
        """Random readings.

        Parameters
        ----------
        size
            The shape of the result.
        seed
            A number, or a numpy Generator.

        Returns
        -------
        An array, or one float if `size` is None.
        """
        if size is not None and min(map(operator.index, np.atleast_1d(size)), default=0) < 0:
            raise ValueError(f"size must not be negative, not {size!r}")
        return self.ppf(np.maximum(np.random.default_rng(seed).random(size), _LEAST_SHARE))

    def __repr__(self) -> str:
        low, high = self.interval(0.9)
        return f"Distribution(median={self.ppf(0.5):.6g}, 90% in [{low:.6g}, {high:.6g}])"


def _apply(
    hook: Callable[[np.ndarray], np.ndarray],
    points: np.ndarray,
    ends: tuple[float, float],
    at_ends: tuple[float, float],
) -> Any:
    """Call `hook` on the points strictly between `ends`. Those on an end get `at_ends`, and the rest NaN."""
    flat = points.ravel()
    inside = (flat > ends[0]) & (flat < ends[1])
    if flat.size and inside.all():
        return plain(hook(flat).reshape(points.shape))
    result = np.select([flat == ends[0], flat == ends[1]], at_ends, np.nan)
    if inside.any():
        result[inside] = hook(flat[inside])
    return plain(result.reshape(points.shape))
