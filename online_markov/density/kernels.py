"""Kernels. Each is held as a table, so that built-in ones and the user's own take the same path."""

import functools
import math
import reprlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from online_markov._core.jit import compiled
from online_markov.density.grid.smooth import SPLINE_VARIANCE

POINTS = 1025
LONGEST = 24.0  # standard deviations that a kernel may reach
_NEGLIGIBLE = 4e-6  # of the peak: a Gaussian is cut at five standard deviations

_SHAPES: dict[str, Callable[[float], float]] = {
    "gaussian": lambda u: math.exp(-u * u / 2),
    "epanechnikov": lambda u: max(1 - u * u, 0.0),
    "biweight": lambda u: max(1 - u * u, 0.0) ** 2,
    "logistic": lambda u: math.exp(-abs(u)) / (1 + math.exp(-abs(u))) ** 2,
}


@dataclass(frozen=True)
class Kernel:
    """A symmetric density with a standard deviation of 1: its heights from 0 to `reach`, at any scale."""

    heights: np.ndarray = field(repr=False, compare=False)

    @functools.cached_property
    def reach(self) -> float:
        u = np.linspace(0, 1, POINTS)
        return math.sqrt(np.trapezoid(self.heights) / np.trapezoid(self.heights * u * u))

    @functools.cached_property
    def roughness(self) -> float:
        """The integral of its square."""
        step = self.reach / (POINTS - 1)
        return float(np.trapezoid(self.heights**2) / (2 * step * np.trapezoid(self.heights) ** 2))

    @property
    def cells(self) -> float:
        """The cells that a bandwidth should span. A short kernel has corners, and can afford more."""
        return max(2.5, 12.5 / self.reach)

    def taps(self, width: float) -> np.ndarray:
        """The taps that smooth by `width` cells in all. They sum to 1."""
        return _taps(self.heights, self.reach * math.sqrt(max(width * width - SPLINE_VARIANCE, 1e-4)))


def as_kernel(kernel: Any) -> Kernel:
    """The kernel with this name, or the table of a function of one number."""
    if isinstance(kernel, Kernel):
        return kernel
    if callable(kernel):
        return _tabulate(kernel)
    if not isinstance(kernel, str) or kernel not in _SHAPES:
        raise ValueError(f"kernel must be a function or one of {list(_SHAPES)}, not {reprlib.repr(kernel)}")
    return _named(kernel)


@functools.cache
def _named(name: str) -> Kernel:
    return _tabulate(_SHAPES[name])


def _tabulate(shape: Callable[[float], float]) -> Kernel:
    def heights(points: np.ndarray) -> np.ndarray:
        found = np.array([float(shape(u)) for u in points])
        if not (np.isfinite(found) & (found >= 0)).all():
            raise ValueError("kernel must give a finite number, not below 0, at every point")
        return found

    # Walk outwards, and stop at the first point past the kernel: further out, its formula may overflow.
    peak = 0.0
    for end in 2.0 ** np.arange(-20, 20, 0.25):
        peak = max(peak, height := heights(np.array([end]))[0])
        if height < _NEGLIGIBLE * peak:
            break
    else:
        raise ValueError("kernel must be positive near 0, and fall to 0 far from it")
    points = np.linspace(0, end, POINTS)
    last = np.flatnonzero(heights(points) >= _NEGLIGIBLE * peak).max(initial=1)
    points = np.linspace(0, points[min(last + 1, POINTS - 1)], POINTS)
    kernel = Kernel(heights(points) / peak)
    if np.abs(heights(-points[1::16]) / peak - kernel.heights[1::16]).max() > 1e-6:
        raise ValueError("kernel must be symmetric about 0")
    if not kernel.reach <= LONGEST:
        raise ValueError(f"kernel has tails too heavy: it must vanish within {LONGEST:g} standard deviations")
    return kernel


@compiled
def _taps(heights: np.ndarray, reach: float) -> np.ndarray:
    half, total = int(reach), 0.0
    taps = np.empty(2 * half + 1)
    for k in range(len(taps)):
        position = abs(k - half) / reach * (POINTS - 1)
        i = min(int(position), POINTS - 2)
        taps[k] = heights[i] + (position - i) * (heights[i + 1] - heights[i]) + 1e-30  # never all zero
        total += taps[k]
    for k in range(len(taps)):
        taps[k] /= total
    return taps
