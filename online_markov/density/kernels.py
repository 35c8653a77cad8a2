"""Kernels. Each is held as a table, so that built-in ones and the user's own take the same path.

On the tiled grid a kernel is applied as taps: its weights at whole numbers of cells from the centre.
"""

import dataclasses
import functools
import math
import reprlib
from collections.abc import Callable
from typing import Any

import numpy as np

TABLE_POINTS = 1025  # enough for linear interpolation to be within about 1e-5 of a smooth kernel
LONGEST_REACH = 24.0  # standard deviations, which bounds the cost of a query
_NEGLIGIBLE = 4e-6  # of the peak: a Gaussian is cut at five standard deviations
# Most of a query's time goes on the kernel's tails. These shares of the peak are where they may be cut.
_SCORING_CUT = 3e-4  # four standard deviations of a Gaussian: further out, the fallback takes over
_SELECTION_CUT = 3e-3  # tails below this do not sway a comparison of bandwidths
_FEWEST_CELLS = 2.5  # in a bandwidth, for the binning error to stay near 1e-4
_CELLS_IN_REACH = 12.5  # what a Gaussian then spans on each side
_TABLE_AXIS = np.linspace(0, 1, TABLE_POINTS)
_SEARCHED_ENDS = 2.0 ** np.arange(-20, 20, 0.25)  # where a user's kernel may end, since it can have any scale
_SYMMETRY_STRIDE = 16  # of the table's points, at which a user's kernel is compared with its mirror image
_ASYMMETRY = 1e-6  # of the peak, which is put down to rounding
_LEAST_VARIANCE = 1e-4  # cells², which leaves one tap where binning alone smooths enough
_LEAST_TAP = 1e-30  # so that the taps are never all 0

# Binning with a cubic B-spline and reading with it each add a variance of 1/3 cell², which taps leave out.
_SPLINE_VARIANCE = 2 / 3
# The two together are the B-spline of degree 7. These are its values at whole numbers.
_BINNING_AND_READING = np.array([1, 120, 1191, 2416, 1191, 120, 1]) / 5040

_SHAPES: dict[str, Callable[[float], float]] = {
    "gaussian": lambda u: math.exp(-u * u / 2),
    "epanechnikov": lambda u: max(1 - u * u, 0.0),
    "biweight": lambda u: max(1 - u * u, 0.0) ** 2,
    "logistic": lambda u: math.exp(-abs(u)) / (1 + math.exp(-abs(u))) ** 2,
}


@dataclasses.dataclass(frozen=True, eq=False)
class Kernel:
    """A symmetric density with a standard deviation of 1.

    `heights` holds its values, up to a factor, at even steps from 0 to `reach`.
    """

    heights: np.ndarray = dataclasses.field(repr=False)
    is_gaussian: bool = dataclasses.field(default=False, repr=False)
    tail_cut: float = dataclasses.field(default=0.0, repr=False)  # a share of the peak

    @functools.cached_property
    def reach(self) -> float:
        """The distance beyond which it is 0."""
        return math.sqrt(np.trapezoid(self.heights) / np.trapezoid(self.heights * _TABLE_AXIS * _TABLE_AXIS))

    @functools.cached_property
    def densities(self) -> np.ndarray:
        """`heights`, scaled so that the kernel integrates to 1."""
        return self.heights / (2 * self.reach * np.trapezoid(self.heights, _TABLE_AXIS))

    @functools.cached_property
    def roughness(self) -> float:
        """The integral of its square."""
        return float(2 * self.reach * np.trapezoid(self.densities**2, _TABLE_AXIS))

    @functools.cached_property
    def cut_reach(self) -> float:
        """The distance beyond which it stays below `tail_cut`."""
        is_kept = np.abs(self.heights) >= self.tail_cut * self.heights.max()
        return self.reach * float(_TABLE_AXIS[is_kept][-1])

    @functools.cached_property
    def for_scoring(self) -> "Kernel":
        """A cheaper copy, for scores and predictions."""
        return dataclasses.replace(self, tail_cut=_SCORING_CUT)

    @functools.cached_property
    def for_selection(self) -> "Kernel":
        """A cheaper copy still, for comparing bandwidths."""
        return dataclasses.replace(self, tail_cut=_SELECTION_CUT)

    @property
    def cells_per_bandwidth(self) -> float:
        """How fine the grid should be. A short kernel has corners, and can afford more cells."""
        return max(_FEWEST_CELLS, _CELLS_IN_REACH / self.reach)

    @functools.cached_property
    def standard_taps(self) -> np.ndarray:
        """The taps for a bandwidth of `cells_per_bandwidth` cells."""
        return self.taps(self.cells_per_bandwidth)

    def taps(self, width: float) -> np.ndarray:
        """The taps that, with binning and reading, smooth by `width` cells. They sum to 1."""
        return _taps(self, width)


class _FourthOrder(Kernel):
    """L(u) = (3 - u²) φ(u) / 2. Its variance is 0, so its bias is of fourth order in the bandwidth."""

    reach = 5.0

    def taps(self, width: float) -> np.ndarray:
        # The negative lobes are deepened, to cancel the splines' variance too.
        variance = max(width * width - _SPLINE_VARIANCE, 0.5)
        half = math.ceil(self.reach * math.sqrt(variance))
        squares = np.arange(-half, half + 1) ** 2 / variance
        taps = np.exp(-squares / 2) * (1 + (1 - squares) * (variance + _SPLINE_VARIANCE) / (2 * variance))
        return taps / taps.sum()


class _FourthOrderSquared(_FourthOrder):
    """L(u)², for the variance of a sum of L."""

    @functools.cached_property
    def densities(self) -> np.ndarray:
        return FOURTH_ORDER.densities**2

    def taps(self, width: float) -> np.ndarray:
        return as_read(FOURTH_ORDER.taps(width)) ** 2 * width


_SQUARES = (_FourthOrder.reach * _TABLE_AXIS) ** 2
FOURTH_ORDER = _FourthOrder((3 - _SQUARES) * np.exp(-_SQUARES / 2))
FOURTH_ORDER_SQUARED = _FourthOrderSquared(FOURTH_ORDER.heights**2)


def as_read(taps: np.ndarray) -> np.ndarray:
    """The kernel that these taps amount to, once binning and reading have widened them."""
    return np.convolve(taps, _BINNING_AND_READING)


def as_kernel(kernel: Any) -> Kernel:
    """The kernel with this name, or the table of a function of one number."""
    if isinstance(kernel, Kernel):
        return kernel
    if callable(kernel):
        return Kernel(_tabulate(kernel))
    if not isinstance(kernel, str) or kernel not in _SHAPES:
        raise ValueError(f"kernel must be a function or one of {list(_SHAPES)}, not {reprlib.repr(kernel)}")
    return _named(kernel)


@functools.lru_cache(maxsize=16)  # a review tries each width several times
def _taps(kernel: Kernel, width: float) -> np.ndarray:
    reach = kernel.reach * math.sqrt(max(width * width - _SPLINE_VARIANCE, _LEAST_VARIANCE))
    distances = np.abs(np.arange(-int(reach), int(reach) + 1)) / reach
    taps = np.interp(distances, _TABLE_AXIS, kernel.heights) + _LEAST_TAP
    if kernel.tail_cut:
        cut = int(np.argmax(taps > kernel.tail_cut * taps.max()))
        taps = taps[cut : len(taps) - cut]
    return taps / taps.sum()


@functools.cache
def _named(name: str) -> Kernel:
    return Kernel(_tabulate(_SHAPES[name]), is_gaussian=name == "gaussian")


def _tabulate(shape: Callable[[float], float]) -> np.ndarray:
    """A function's heights from 0 to where it becomes negligible, once it is checked to be a kernel."""

    def evaluate(points: np.ndarray) -> np.ndarray:
        values = np.array([float(shape(u)) for u in points])
        if not (np.isfinite(values) & (values >= 0)).all():
            raise ValueError("kernel must give a finite number, not below 0, at every point")
        return values

    # Walk outwards, and stop at the first point past the kernel: further out, its formula may overflow.
    peak = 0.0
    for end in _SEARCHED_ENDS:
        height = evaluate(np.array([end]))[0]
        peak = max(peak, height)
        if height < _NEGLIGIBLE * peak:
            break
    else:
        raise ValueError("kernel must be positive near 0, and fall to 0 far from it")

    points = np.linspace(0, end, TABLE_POINTS)
    last = np.flatnonzero(evaluate(points) >= _NEGLIGIBLE * peak).max(initial=1)
    points = np.linspace(0, points[min(last + 1, TABLE_POINTS - 1)], TABLE_POINTS)
    heights = evaluate(points) / peak
    some = slice(1, None, _SYMMETRY_STRIDE)
    if np.abs(evaluate(-points[some]) / peak - heights[some]).max() > _ASYMMETRY:
        raise ValueError("kernel must be symmetric about 0")
    if not Kernel(heights).reach <= LONGEST_REACH:
        raise ValueError(
            f"kernel has tails too heavy: it must vanish within {LONGEST_REACH:g} standard deviations"
        )
    return heights
