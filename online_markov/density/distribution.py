"""The distribution of the next reading: t_n as a cubic spline on a lattice, mixed with the fallback."""

import math
from typing import NamedTuple

import numpy as np

from online_markov._core import spline
from online_markov._core.distribution import Distribution
from online_markov._core.jit import Direct, Record, compiled, compiled_short, inlined, inner, vectorised
from online_markov._core.quantile import quantile_solver
from online_markov._core.vectors import add_rows
from online_markov.density import fallback as fallbacks
from online_markov.density.grid.tiles import OWNED, REACH, SIDE, locate

_WILD_SCALES = 20  # a reading this far from the median is taken for a glitch, if it was seen only once
_WILD_PAIRS = 1.05  # the pairs' worth of mass that is left out for that reason: one, with room for rounding
_ZEROS = 4  # at both ends of a run of nodes, so that a spline can be read anywhere

# Sixteen points that stand in for one node's spline in a moment: their distances in cells, and their shares.
_OFFSETS = (np.arange(4) + 0.5) / 4
_QUADRATURE_POINTS = (_OFFSETS + 1 - np.arange(4)[:, None]).ravel()
_QUADRATURE_SHARES = np.transpose([spline.weights(offset) for offset in _OFFSETS]).ravel() / len(_OFFSETS)


class Mixture(NamedTuple):
    """The parts of a distribution, as compiled code takes them. Node i lies at origin + i × cell."""

    fallback: np.ndarray
    start: float  # the state's value on the fallback's step axis
    origin: float
    cell: float
    fallback_share: float
    nodes: np.ndarray  # increasing, in runs of consecutive nodes
    masses: np.ndarray  # at each node
    below: np.ndarray  # the mass at all earlier nodes


Smoothed = tuple[float, np.ndarray, np.ndarray, np.ndarray]


class TransitionDistribution(Distribution):
    """The distribution of the reading that follows one state."""

    __slots__ = ("_mixture",)

    def __init__(self, mixture: Mixture) -> None:
        self._mixture = mixture

    def _logpdf(self, x: np.ndarray) -> np.ndarray:
        return self._apply(_log_densities, x)

    def _cdf(self, x: np.ndarray) -> np.ndarray:
        return self._apply(_cdfs, x)

    def _ppf(self, q: np.ndarray) -> np.ndarray:
        return self._apply(_quantiles, q)

    def _support(self) -> tuple[float, float]:
        fallback = self._mixture.fallback[0]
        return float(fallback["low"]), float(fallback["high"])

    @property
    def mean(self) -> float:
        """The expected reading."""
        return self.moments()[0]

    @np.errstate(over="ignore", invalid="ignore")
    def moments(self) -> tuple[float, float]:
        """The mean and the variance."""
        parts = fallbacks.part_moments(_parts(self._mixture), self._support())
        if self._mixture.below[-1] > 0:
            parts.append(self._learned_moments())
        masses, means, deviations = np.transpose([part for part in parts if part[0] > 0])
        # Halves of distances from the heaviest part neither overflow nor lose digits to a large offset.
        anchor = means[masses.argmax()] / 2
        halves = means / 2 - anchor
        shift = masses @ halves
        return float(2 * (anchor + shift)), float(masses @ (4 * (halves - shift) ** 2 + deviations**2))

    def _learned_moments(self) -> tuple[float, float, float]:
        """The mass, the mean and the standard deviation of the part that is t_n."""
        _, _, origin, cell, _, nodes, masses, _ = self._mixture
        mode = int(nodes[masses.argmax()])
        centre = origin + mode * cell
        shares = masses[masses > 0, None] * _QUADRATURE_SHARES
        points = (nodes[masses > 0, None] - mode) + _QUADRATURE_POINTS  # in cells from the centre
        low, high = ((bound - centre) / cell for bound in self._support())
        while ((points < low) | (points > high)).any() and low < high:
            points = np.where(points < low, 2 * low - points, np.minimum(points, 2 * high - points))
        mean = np.average(points, weights=shares)
        variance = np.average((points - mean) ** 2, weights=shares)
        return float(shares.sum()), float(np.nan_to_num(centre + mean * cell)), math.sqrt(variance) * cell

    def _apply(self, function: Direct, points: np.ndarray) -> np.ndarray:
        results = np.empty(len(points))
        function.call(self._mixture, points, results)
        return results


@inlined
def bisect(numbers: np.ndarray, count: int, number: float) -> int:
    """The first place in numbers[:count], which increase, that holds `number` or a greater one."""
    place = 0
    while place < count:
        middle = (place + count) >> 1
        if numbers[middle] < number:
            place = middle + 1
        else:
            count = middle
    return place


@inlined
def include_column(columns: np.ndarray, count: int, column: int) -> int:
    """Insert a column into columns[:count] in order, unless it is there. Gives the new count."""
    place = bisect(columns, count, column)
    if place < count and columns[place] == column:
        return count
    for later in range(count, place, -1):
        columns[later] = columns[later - 1]
    columns[place] = column
    return count + 1


@compiled
def smooth_counts(
    fallback: np.ndarray,
    cell: float,
    columns: np.ndarray,
    counts: np.ndarray,
    one_pair: float,
    taps: np.ndarray,
) -> Smoothed:
    """Smooth the readings that followed a state into the last four fields of a Mixture.

    Parameters
    ----------
    fallback
        The model's fallback.
    cell
        Of the reading's lattice.
    columns, counts
        The numbers of some columns of tiles, increasing, and for each a row of SIDE counts. These are the
        readings, weighted by the kernel of the state.
    one_pair
        What the newest pair would add to those counts, had it started from this very state.
    taps
        The kernel of the reading.
    """
    # Columns are laid end to end, with room for the kernel around each. A wider gap is cut short.
    pad = len(taps) // 2 + _ZEROS
    longest = SIDE + 2 * pad
    length = longest
    for k in range(1, len(columns)):
        length += min((columns[k] - columns[k - 1]) * OWNED, longest)
    length += -length % SIDE  # whole rows for `add_rows`
    nodes = np.empty(length, np.int64)
    masses = np.empty(length)
    below = np.empty(length)
    line = np.zeros(length + len(taps))  # the counts before smoothing, shifted by half the kernel
    for i in range(length):
        nodes[i] = i
    place = 0
    for k in range(len(columns)):
        if k > 0:
            place += min((columns[k] - columns[k - 1]) * OWNED, longest)
        run = nodes[place : place + longest + SIDE]
        for i in range(len(run)):
            run[i] = columns[k] * OWNED - pad + i
        for i in range(SIDE):
            line[np.uint64(place + pad + len(taps) // 2 + i)] += counts[k, i]

    total = _convolve(line, taps, masses)
    total -= _drop_wild(fallback[0], cell, nodes, masses, total, one_pair)
    share = fallbacks.share_for(max(total, 0.0) / one_pair)
    scale = (1 - share) / total if total > 0 else 0.0
    running = 0.0
    for i in range(length):
        masses[i] *= scale
        below[i] = running
        running += masses[i]
    return share, nodes, masses, below


@vectorised
def _convolve(line: np.ndarray, taps: np.ndarray, masses: np.ndarray) -> float:
    """Smooth a line into `masses`, none of them negative. Gives their total."""
    for i in range(len(masses)):
        masses[i] = 0.0
    for start in range(0, len(masses), SIDE):
        add_rows(masses[start:], taps, line[start:], 1)
    total = 0.0
    for i in range(len(masses)):
        masses[i] = masses[i] if masses[i] > 0 else 0.0  # halving the cells leaves small negative ripples
        total += masses[i]
    return total


@inner
def _drop_wild(
    fallback: Record, cell: float, nodes: np.ndarray, masses: np.ndarray, total: float, one_pair: float
) -> float:
    """Clear the outermost pair's worth of mass, where it is far from the median. Gives the mass cleared."""
    far = _WILD_SCALES * (max(fallback.level_scale, fallback.step_scale) / cell)
    first = 0
    last = len(nodes) - 1
    if nodes[last] - nodes[first] <= far:
        return 0.0
    median = 0
    running = masses[0]
    while running < total / 2 and median < last:
        median += 1
        running += masses[median]
    dropped = 0.0
    while first < last:
        is_left = nodes[median] - nodes[first] > nodes[last] - nodes[median]
        outermost = first if is_left else last
        if (
            abs(nodes[outermost] - nodes[median]) <= far
            or dropped + masses[outermost] > _WILD_PAIRS * one_pair
        ):
            break
        dropped += masses[outermost]
        masses[outermost] = 0.0
        first += is_left
        last -= not is_left
    return dropped


@inner
def _read_spline(mixture: Mixture, y: float) -> tuple[float, float]:
    """The mass of t_n below `y`, and its mass per cell there, before any reflection."""
    in_reach, node, offset = locate((y - mixture.origin) / mixture.cell)
    if not in_reach:
        node = 4 * REACH if y > mixture.origin else -4 * REACH
    # In a gap, this finds the zeros that start the next run.
    at = bisect(mixture.nodes, len(mixture.nodes) - _ZEROS, node)
    heights = spline.weights(offset)
    areas = spline.weights_below(offset)
    below = mixture.below[at]
    mass = 0.0
    for k in range(4):
        below += areas[k] * mixture.masses[at + k]
        mass += heights[k] * mixture.masses[at + k]
    return below, mass


@inner
def _read_reflected(mixture: Mixture, y: float) -> tuple[float, float]:
    """`_read_spline` with the mass beyond the bounds reflected in, for a `y` between them."""
    fallback = mixture.fallback[0]
    below = 0.0
    mass = 0.0
    for number in range(fallback.first_image, fallback.last_image + 1):
        up_to_y, height = _read_spline(mixture, fallbacks.mirror_image(fallback, y, number))
        up_to_low, _ = _read_spline(mixture, fallbacks.mirror_image(fallback, fallback.low, number))
        below += abs(up_to_y - up_to_low)
        mass += height
    return below, mass


@inner
def _cdf_and_density(law: tuple[Mixture, fallbacks.Parts], y: float, unit: float) -> tuple[float, float]:
    mixture, parts = law
    fallback = mixture.fallback[0]
    if not fallback.low <= y <= fallback.high:
        return (1.0 if y > fallback.high else 0.0), 0.0
    below, mass = _read_reflected(mixture, y)
    more_below, density = fallbacks.cdf_and_density(parts, y, unit)
    return (1.0 if y == fallback.high else min(below + more_below, 1.0)), density + mass * unit / mixture.cell


_solve = quantile_solver(_cdf_and_density)


@inlined
def _parts(mixture: Mixture) -> fallbacks.Parts:
    return fallbacks.parts_for(mixture.fallback[0], mixture.start, mixture.fallback_share)


@Direct
@compiled_short
def _log_densities(mixture: Mixture, points: np.ndarray, results: np.ndarray) -> None:
    fallback = mixture.fallback[0]
    parts = _parts(mixture)
    for i in range(len(points)):
        y = points[i]
        if fallback.low <= y <= fallback.high:
            results[i] = fallbacks.log_density(parts, _read_reflected(mixture, y)[1], mixture.cell, y)
        else:
            results[i] = -math.inf


@Direct
@compiled_short
def _cdfs(mixture: Mixture, points: np.ndarray, results: np.ndarray) -> None:
    law = mixture, _parts(mixture)
    for i in range(len(points)):
        results[i] = _cdf_and_density(law, points[i], mixture.cell)[0]


@Direct
@compiled_short
def _quantiles(mixture: Mixture, shares: np.ndarray, results: np.ndarray) -> None:
    fallback = mixture.fallback[0]
    parts = _parts(mixture)
    learned = mixture.below[-1]
    for i in range(len(shares)):
        guess = parts[0].centre
        if learned > 0:  # the quantile of t_n alone, to the nearest node
            at = bisect(mixture.below, len(mixture.below) - 1, shares[i] * learned)
            guess = mixture.origin + (mixture.nodes[at] - 1) * mixture.cell
        results[i] = _solve((mixture, parts), shares[i], guess, fallback.low, fallback.high, mixture.cell)
