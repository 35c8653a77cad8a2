"""Kernel sums over clusters.

A query first weighs the clusters near its state, and then sums the kernel of the reading over them.

A cluster with mean m and variance v stands for its points as K + K'' v / 2 at m, which is their Taylor
expansion to second order, as in the fast Gauss transform (Greengard and Strain, 1991). A kernel other than
the Gaussian may have no second derivative, so there the cluster is two points at m ± √v, which is slower.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from online_markov._core import spline
from online_markov._core.jit import Direct, compiled, compiled_short, inlined, inner, layout, vectorised
from online_markov.density import fallback as fallbacks
from online_markov.density.clusters.table import (
    BLOCK,
    LARGEST_VARIANCE,
    ClusterArrays,
    Clusters,
    position_of,
)
from online_markov.density.counts import NEGLIGIBLE_SUM, KernelSums, Scorer
from online_markov.density.distribution import (
    Mixture,
    Smoothed,
    TransitionDistribution,
    bisect,
    include_column,
    smooth_counts,
)
from online_markov.density.grid.tiles import SIDE, locate, tile_of
from online_markov.density.kernels import Kernel
from online_markov.density.tally import BATCHES, MOST_STATE_VALUES, as_view

# One axis of a query. An axis that is missing, or that the state lacks, has 0 in every field.
_AXIS = layout(value="f8", per_bandwidth="f8", cell_squared="f8")  # the cell in bandwidths, squared


class Window(NamedTuple):
    """A kernel at its bandwidths, and working space for one query. The GIL keeps threads from sharing it."""

    is_gaussian: bool
    reach: float  # of the table
    cut_reach: float  # beyond which the kernel is left out
    peak: float
    densities: np.ndarray  # the kernel's table
    bandwidths: np.ndarray
    axes: np.ndarray  # MOST_STATE_VALUES of _AXIS
    runs: np.ndarray  # the first column and the end of each run of blocks that lie near the state
    weights: np.ndarray  # for each column in those runs, its weight times the kernel of the state


class ClusterSums(KernelSums):
    """Kernel sums for states of several values."""

    def __init__(
        self,
        tallies: np.ndarray,
        pairs: Clusters,
        batches: Clusters,
        kernel: Kernel,
        bandwidths: Sequence[float],
    ) -> None:
        self._tallies = tallies
        self._pairs = pairs
        self._batches = batches
        self._kernel = kernel
        capacity = max(pairs.capacity, batches.capacity)
        self._window = Window(
            kernel.is_gaussian,
            kernel.reach,
            kernel.cut_reach,
            float(kernel.densities.max()),
            kernel.densities,
            np.array(bandwidths, np.float64),
            np.zeros(MOST_STATE_VALUES, _AXIS),
            np.empty((capacity // BLOCK + 1, 2), np.int64),
            as_view(np.zeros(capacity)),
        )

    def of_states(self, states: np.ndarray) -> np.ndarray:
        sums = self._sums(states, np.zeros(len(states)))[0]
        least = NEGLIGIBLE_SUM * self._window.peak ** states.shape[1] * self._tallies["weight"][0]
        return np.where(sums < least, 0.0, sums)

    def of_pairs(self, states: np.ndarray, readings: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(readings), np.nan, np.maximum(self._sums(states, readings)[1], 0.0))

    def by_batch(self, states: np.ndarray) -> np.ndarray:
        sums = np.zeros((len(states), BATCHES))
        _batch_sums(self._batches.arrays, self._window, np.array(states, order="C"), sums)
        sums[np.isnan(states).any(axis=1)] = np.nan
        return sums

    def peaks(self) -> np.ndarray:
        return np.full(len(self._pairs.cell), self._kernel.densities[0])

    def distribution(self, fallback: np.ndarray, state: list[float]) -> TransitionDistribution:
        points = np.empty((2 * len(self._pairs), 2))
        found, one_pair = _near_readings.call(
            self._tallies, self._pairs.arrays, self._window, np.array(state), points
        )
        cell = float(self._window.bandwidths[-1]) / self._kernel.cells_per_bandwidth
        smoothed = _smooth_readings.call(fallback, cell, points[:found], one_pair, self._kernel.standard_taps)
        start = state[fallback["step_axis"][0]]
        return TransitionDistribution(Mixture(fallback, start, 0.0, cell, *smoothed))

    def scorer(self, fallback: np.ndarray) -> Scorer:
        return lambda state, reading: self.score_many(fallback, np.array([state]), np.array([reading])).item()

    def score_many(self, fallback: np.ndarray, states: np.ndarray, readings: np.ndarray) -> np.ndarray:
        scores = np.empty(len(readings))
        _score_many.call(self._tallies, self._pairs.arrays, self._window, fallback, states, readings, scores)
        return scores

    def _sums(self, states: np.ndarray, readings: np.ndarray) -> np.ndarray:
        """The sums over the state's axes, and over all the axes, as two rows."""
        sums = np.empty((2, len(states)))
        _pair_sums(self._pairs.arrays, self._window, np.array(states, order="C"), readings.flatten(), sums)
        sums[:, np.isnan(states).any(axis=1)] = np.nan
        return sums


@inlined
def _bell(square: float) -> float:
    """exp(-square / 2) for a square up to 25, by scaling and squaring. Unlike `exp`, it runs on vectors."""
    x = square * (-1 / 128)  # a 64th of the exponent, so that five terms of Taylor's series suffice
    result = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24))))
    for _ in range(6):  # to the power 64
        result *= result
    return result


@inlined
def _tabled(window: Window, distance: float, variance: float) -> float:
    """The kernel's mean at distance ± √variance, both in bandwidths."""
    steps = len(window.densities) - 1
    total = 0.0
    for sign in (-1.0, 1.0):
        position = abs(distance + sign * math.sqrt(variance)) * (steps / window.reach)
        if position < steps:
            at = int(position)
            total += window.densities[at] + (position - at) * (
                window.densities[at + 1] - window.densities[at]
            )
    return total / 2


@inlined
def _cell_squared(clusters: ClusterArrays, window: Window, axis: int) -> float:
    """What turns a variance in cells into one in bandwidths."""
    cell = 1 / (clusters.per_cell[axis] * window.bandwidths[axis])
    return cell * cell


@inner
def _weigh(clusters: ClusterArrays, window: Window, state: np.ndarray) -> tuple[int, float]:
    """Fill the window's runs and weights. Gives the number of runs, and the kernel's peak.

    The kernel leaves out any axis on which the state is missing.
    """
    peak = 1.0
    for axis in range(len(state)):
        is_known = not math.isnan(state[axis])
        query = window.axes[axis]
        query.value = state[axis] if is_known else 0.0
        query.per_bandwidth = 1 / window.bandwidths[axis] if is_known else 0.0
        query.cell_squared = _cell_squared(clusters, window, axis) if is_known else 0.0
        peak *= window.peak if is_known else 1.0
    runs = _find_runs(clusters, window, len(state))
    for run in range(runs):
        if window.is_gaussian:
            _weigh_gaussian(clusters.table, window, peak, window.runs[run, 0], window.runs[run, 1])
        else:
            _weigh_tabled(clusters.table, window, window.runs[run, 0], window.runs[run, 1])
    return runs, peak


@inner
def _find_runs(clusters: ClusterArrays, window: Window, order: int) -> int:
    """Note the runs of blocks whose boxes the kernel reaches, and give their number."""
    # The Gaussian's reach is a ball about a cluster's mean. Any other is a cube about its two points.
    margin = 0.0 if window.is_gaussian else math.sqrt(LARGEST_VARIANCE)
    used = clusters.used[0]
    runs = 0
    for start in range(0, used, BLOCK):
        square = 0.0
        for axis in range(order):
            query = window.axes[axis]
            position = position_of(clusters, axis, query.value)
            box = clusters.boxes[start // BLOCK, axis]
            gap = max(max(box[0] - position, position - box[1] - 1) - margin, 0.0)
            part = gap * gap * query.cell_squared
            square = square + part if window.is_gaussian else max(square, part)
        if square < window.cut_reach * window.cut_reach:
            if runs == 0 or window.runs[runs - 1, 1] != start:
                window.runs[runs, 0] = start
                runs += 1
            window.runs[runs - 1, 1] = min(start + BLOCK, used)
    return runs


@vectorised
def _weigh_gaussian(table: np.ndarray, window: Window, peak: float, start: int, end: int) -> None:
    # Three axes are written out, so that there is one flat loop. An unused third reads the second's rows.
    axes = len(table) // 2
    third = axes - 2
    means = table[0, start:end], table[1, start:end], table[third, start:end]
    variances = table[axes, start:end], table[axes + 1, start:end], table[axes + third, start:end]
    a = window.axes[0]
    b = window.axes[1]
    c = window.axes[2]
    values = a.value, b.value, c.value
    scales = a.per_bandwidth, b.per_bandwidth, c.per_bandwidth
    halves = a.cell_squared / 2, b.cell_squared / 2, c.cell_squared / 2
    masses = table[-1, start:end]
    weights = window.weights[start:end]
    limit = window.cut_reach * window.cut_reach
    for i in range(len(weights)):
        u = ((means[0][i] - values[0]) * scales[0]) ** 2
        v = ((means[1][i] - values[1]) * scales[1]) ** 2
        w = ((means[2][i] - values[2]) * scales[2]) ** 2
        weight = peak * masses[i] * _bell(u + v + w)
        weight *= 1 + halves[0] * variances[0][i] * (u - 1)
        weight *= 1 + halves[1] * variances[1][i] * (v - 1)
        weight *= 1 + halves[2] * variances[2][i] * (w - 1)
        weights[i] = weight if u + v + w < limit else 0.0


@inner
def _weigh_tabled(table: np.ndarray, window: Window, start: int, end: int) -> None:
    axes = len(table) // 2
    for i in range(start, end):
        weight = table[-1, i]
        for axis in range(axes - 1):
            query = window.axes[axis]
            if query.per_bandwidth > 0 and weight != 0:
                distance = (table[axis, i] - query.value) * query.per_bandwidth
                weight *= _tabled(window, distance, table[axes + axis, i] * query.cell_squared)
        window.weights[i] = weight


@vectorised
def _sum_at(clusters: ClusterArrays, window: Window, runs: int, y: float) -> tuple[float, float, float]:
    """Sums of the weights: all, those whose reading is within the bounds, and times the kernel at y."""
    axis = len(clusters.per_cell) - 1
    scale = 1 / window.bandwidths[axis]
    cell_squared = _cell_squared(clusters, window, axis)
    limit = window.cut_reach * window.cut_reach
    total = inside = at_y = 0.0
    for run in range(runs):
        start = window.runs[run, 0]
        end = window.runs[run, 1]
        means = clusters.table[axis, start:end]
        variances = clusters.table[-2, start:end]
        weights = window.weights[start:end]
        for i in range(len(weights)):
            total += weights[i]
            inside += weights[i] if means[i] < math.inf else 0.0
        if window.is_gaussian:
            for i in range(len(weights)):
                square = ((means[i] - y) * scale) ** 2
                kernel = window.peak * _bell(square) * (1 + cell_squared / 2 * variances[i] * (square - 1))
                at_y += weights[i] * (kernel if square < limit else 0.0)
        else:
            for i in range(len(weights)):
                if weights[i] != 0:
                    at_y += weights[i] * _tabled(window, (means[i] - y) * scale, cell_squared * variances[i])
    return total, inside, at_y


@compiled_short
def _pair_sums(
    clusters: ClusterArrays, window: Window, states: np.ndarray, readings: np.ndarray, sums: np.ndarray
) -> None:
    runs = 0
    for i in range(len(readings)):
        is_new = i == 0
        for axis in range(states.shape[1]):
            is_new |= states[i, axis] != states[i - 1, axis]
        if is_new:  # a density is often drawn along many readings for one state
            runs = _weigh(clusters, window, states[i])[0]
        sums[0, i], _, sums[1, i] = _sum_at(clusters, window, runs, readings[i])


@compiled_short
def _batch_sums(batches: ClusterArrays, window: Window, states: np.ndarray, sums: np.ndarray) -> None:
    for i in range(len(states)):
        for run in range(_weigh(batches, window, states[i])[0]):
            for column in range(window.runs[run, 0], window.runs[run, 1]):
                sums[i, int(batches.table[states.shape[1], column])] += window.weights[column]


@Direct
@compiled_short
def _score_many(
    tallies: np.ndarray,
    clusters: ClusterArrays,
    window: Window,
    fallback_array: np.ndarray,
    states: np.ndarray,
    readings: np.ndarray,
    scores: np.ndarray,
) -> None:
    fallback = fallback_array[0]
    for i in range(len(readings)):
        y = readings[i]
        runs, peak = _weigh(clusters, window, states[i])
        total = mass = 0.0
        for number in range(fallback.first_image, fallback.last_image + 1):
            image = fallbacks.mirror_image(fallback, y, number)
            if number == 0 or fallbacks.is_in_reach(fallback, image):
                _, total, at_image = _sum_at(clusters, window, runs, image)
                mass += at_image
        share = fallbacks.share_for(max(total, 0.0) / (peak * tallies[0].weight))
        parts = fallbacks.parts_for(fallback, states[i, fallback.step_axis], share)
        mass = mass * ((1 - share) / total) if total > 0 and fallback.low <= y <= fallback.high else 0.0
        scores[i] = -fallbacks.log_density(parts, mass, window.bandwidths[-1], y)


@Direct
@compiled_short
def _near_readings(
    tallies: np.ndarray, clusters: ClusterArrays, window: Window, state: np.ndarray, points: np.ndarray
) -> tuple[int, float]:
    """Write the reading and the weight of one or two points for each cluster near the state.

    Gives the number of points, and the weight that a new pair from this very state would have.
    """
    runs, peak = _weigh(clusters, window, state)
    axis = len(state)
    cell = 1 / clusters.per_cell[axis]
    found = 0
    for run in range(runs):
        for column in range(window.runs[run, 0], window.runs[run, 1]):
            weight = window.weights[column]
            if weight > 0:
                deviation = math.sqrt(clusters.table[-2, column]) * cell
                count = 2 if deviation > 0 else 1
                for k in range(count):
                    points[found, 0] = clusters.table[axis, column] + (2 * k - 1) * deviation
                    points[found, 1] = weight / count
                    found += 1
    return found, peak * tallies[0].weight


@Direct
@compiled
def _smooth_readings(
    fallback: np.ndarray, cell: float, points: np.ndarray, one_pair: float, taps: np.ndarray
) -> Smoothed:
    """Bin weighted readings on a lattice with this cell, and smooth them."""
    columns = np.empty(len(points), np.int64)
    found = 0
    for i in range(len(points)):
        in_reach, node, _ = locate(points[i, 0] / cell)
        if in_reach:
            found = include_column(columns, found, tile_of(node)[0])
    counts = np.zeros((found, SIDE))
    for i in range(len(points)):
        in_reach, node, offset = locate(points[i, 0] / cell)
        if in_reach:
            column, place = tile_of(node)
            line = counts[bisect(columns, found, column)]
            shares = spline.weights(offset)
            for k in range(4):
                line[place + k] += points[i, 1] * shares[k]
    return smooth_counts(fallback, cell, columns[:found], counts, one_pair, taps)
