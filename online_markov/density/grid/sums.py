"""Kernel sums over tiles.

The kernel is separable. A query first collapses the rows around x into one line of counts, and then smooths
that line along y. Both steps read with the spline that did the binning. Compiled code works in mass per cell.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from online_markov._core import spline
from online_markov._core.jit import Direct, compiled, compiled_short, fused, inlined, vectorised
from online_markov._core.vectors import add_rows
from online_markov.density import fallback as fallbacks
from online_markov.density.counts import NEGLIGIBLE_SUM, KernelSums, Scorer
from online_markov.density.distribution import (
    Mixture,
    Smoothed,
    TransitionDistribution,
    include_column,
    smooth_counts,
)
from online_markov.density.grid.tiles import (
    AREA,
    LOST,
    MARGIN,
    OWNED,
    REACH,
    SIDE,
    TileArrays,
    Tiles,
    locate_on,
    probe,
    tile_of,
)
from online_markov.density.kernels import Kernel, as_read

MOST_CELLS = 256.0  # in a bandwidth, which bounds the cost of a query
_THREE_ZEROS = np.zeros(3)
_ALL_ROWS = -1  # stands for the number of rows around an x that is missing


class Window(NamedTuple):
    """The taps of both axes, and working space for one query. The GIL keeps threads from sharing it."""

    x_taps: np.ndarray  # with three zeros at each end
    y_taps: np.ndarray
    x_peak: float  # what a pair of weight 1 adds to the sum at its own x, at most
    row_weights: np.ndarray
    line: np.ndarray


class TileSums(KernelSums):
    """Kernel sums for states of one value."""

    def __init__(
        self, tallies: np.ndarray, tiles: Tiles, kernel: Kernel, bandwidths: Sequence[float]
    ) -> None:
        self._tallies = tallies
        self._tiles = tiles
        self._arrays = tiles.arrays
        x_cell, self._y_cell = tiles.cell.tolist()
        # Only a model that has learned nothing can have bandwidths that its cells do not suit.
        self._x_width = min(bandwidths[0] / x_cell, MOST_CELLS)
        self._y_width = min(bandwidths[1] / self._y_cell, MOST_CELLS)
        x_taps = kernel.taps(self._x_width)
        y_taps = x_taps if self._y_width == self._x_width else kernel.taps(self._y_width)
        self._window = Window(
            np.concatenate([_THREE_ZEROS, x_taps, _THREE_ZEROS]),
            y_taps,
            float(kernel.densities.max()) / max(self._x_width, 1.0),
            np.empty(len(x_taps) + 3),
            np.empty(len(y_taps) + 3 * SIDE),
        )

    def of_states(self, states: np.ndarray) -> np.ndarray:
        sums = self.by_batch(states).sum(axis=1)
        least = NEGLIGIBLE_SUM * self._window.x_peak * self._x_width * self._tallies["weight"][0]
        return np.where(sums < least, 0.0, sums)

    def of_pairs(self, states: np.ndarray, readings: np.ndarray) -> np.ndarray:
        sums = np.empty(len(readings))
        _pair_sums(self._arrays, self._window, states.flatten(), readings.flatten(), sums)
        return np.maximum(sums, 0.0) * (self._x_width * self._y_width)

    def by_batch(self, states: np.ndarray) -> np.ndarray:
        sums = np.zeros((len(states), SIDE))
        _margin_sums(self._arrays, self._window, states.flatten(), sums)
        sums[np.isnan(states[:, 0])] = np.nan
        return sums[:, :LOST] * self._x_width

    def table(self, states: np.ndarray, readings: np.ndarray) -> np.ndarray:
        """`of_pairs` with a row for each of the flat `states`, and a column for each reading."""
        sums = self.of_pairs(states.repeat(len(readings)), np.tile(readings, len(states)))
        return sums.reshape(len(states), len(readings))

    def peaks(self) -> np.ndarray:
        kernels = as_read(self._window.x_taps), as_read(self._window.y_taps)
        return np.array([kernel[len(kernel) // 2] for kernel in kernels]) * [self._x_width, self._y_width]

    def distribution(self, fallback: np.ndarray, state: float) -> TransitionDistribution:
        smoothed = _smooth_at.call(self._tallies, self._arrays, self._window, fallback, state)
        return TransitionDistribution(Mixture(fallback, state, self._tiles.origin, self._y_cell, *smoothed))

    def scorer(self, fallback: np.ndarray) -> Scorer:
        tallies = self._tallies
        arrays = self._arrays
        window = self._window
        return lambda state, reading: _score_one.call(tallies, arrays, window, fallback, state, reading)

    def score_many(self, fallback: np.ndarray, states: np.ndarray, readings: np.ndarray) -> np.ndarray:
        scores = np.empty(len(readings))
        _score_many(self._tallies, self._arrays, self._window, fallback, states.ravel(), readings, scores)
        return scores


@fused
def _weigh_rows(tiles: TileArrays, window: Window, x: float) -> tuple[int, int]:
    """Put the weights of the rows around x in the window. Gives the first row and the number of rows."""
    in_reach, node, offset = locate_on(tiles, 0, x)
    if not in_reach:
        return 0, _ALL_ROWS if math.isnan(x) else 0
    # The weights are the taps, convolved with the spline's four shares.
    a, b, c, d = spline.weights(offset)
    taps = window.x_taps
    weights = window.row_weights
    for k in range(len(weights)):
        weights[k] = a * taps[k + 3] + b * taps[k + 2] + c * taps[k + 1] + d * taps[k]
    return node - ((len(weights) - 3) >> 1), len(weights)


@inlined
def _add_column(
    tiles: TileArrays, window: Window, rows: tuple[int, int], column: int, line: np.ndarray
) -> None:
    """Add the weighted rows of one column of tiles to line[:SIDE]."""
    first, length = rows
    if length == _ALL_ROWS:
        for slot in range(tiles.lattice[0].used):
            if tiles.keys[slot, 1] == column:
                for i in range(AREA):
                    line[i % SIDE] += tiles.counts[slot * AREA + i]
    elif length > 0:
        for row in range(tile_of(first - 3)[0], tile_of(first + length - 1)[0] + 1):
            slot = probe(tiles, row, column)[0]
            if slot >= 0:
                shift = row * OWNED - first
                top = -shift if shift < 0 else 0
                bottom = length - shift if length - shift < SIDE else SIDE
                shares = window.row_weights[top + shift : bottom + shift]
                add_rows(line, shares, tiles.counts[slot * AREA + top * SIDE :], SIDE)


@inlined
def _pair_sum(tiles: TileArrays, window: Window, rows: tuple[int, int], y: float, least: float) -> float:
    """The kernel sum at y over the weighted rows. Each smoothed node counts as at least `least`."""
    in_reach, node, offset = locate_on(tiles, 1, y)
    if not in_reach:
        return 0.0
    taps = window.y_taps
    line = window.line
    first = node - (len(taps) >> 1)
    left = tile_of(first - 3)[0]
    for k in range(len(line)):
        line[k] = 0.0
    for column in range(left, tile_of(first + len(taps) + 2)[0] + 1):
        _add_column(tiles, window, rows, column, line[(column - left) * OWNED :])
    a, b, c, d = _smooth_four(taps, line[first - left * OWNED :])
    shares = spline.weights(offset)
    return (
        shares[0] * max(a, least)
        + shares[1] * max(b, least)
        + shares[2] * max(c, least)
        + shares[3] * max(d, least)
    )


@vectorised
def _smooth_four(taps: np.ndarray, counts: np.ndarray) -> spline.Weights:
    """The first four smoothed nodes of a line."""
    a = b = c = d = 0.0
    for k in range(len(taps)):
        a += taps[k] * counts[k]
        b += taps[k] * counts[k + 1]
        c += taps[k] * counts[k + 2]
        d += taps[k] * counts[k + 3]
    return a, b, c, d


@inlined
def _one_pair(tallies: np.ndarray, window: Window, x: float) -> float:
    """What a new pair that started from x would add to the kernel sum there."""
    return tallies[0].weight * (1.0 if math.isnan(x) else window.x_peak)


@compiled_short
def _score(
    tallies: np.ndarray, tiles: TileArrays, window: Window, fallback_array: np.ndarray, x: float, y: float
) -> float:
    fallback = fallback_array[0]
    rows = _weigh_rows(tiles, window, x)
    line = window.line
    for j in range(SIDE):
        line[j] = 0.0
    _add_column(tiles, window, rows, MARGIN, line)
    total = -line[LOST]
    for j in range(LOST):
        total += line[j]
    share = fallbacks.share_for(max(total, 0.0) / _one_pair(tallies, window, x))
    mass = 0.0
    if total > 0 and fallback.low <= y <= fallback.high:
        for number in range(fallback.first_image, fallback.last_image + 1):
            image = fallbacks.mirror_image(fallback, y, number)
            if fallbacks.is_in_reach(fallback, image):
                mass += _pair_sum(tiles, window, rows, image, 0.0) * ((1 - share) / total)
    return -fallbacks.log_density(fallbacks.parts_for(fallback, x, share), mass, tiles.lattice[0].cell[1], y)


_score_one = Direct(_score)


@compiled_short
def _score_many(
    tallies: np.ndarray,
    tiles: TileArrays,
    window: Window,
    fallback: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    scores: np.ndarray,
) -> None:
    for i in range(len(y)):
        scores[i] = _score(tallies, tiles, window, fallback, x[i], y[i])


@compiled_short
def _pair_sums(tiles: TileArrays, window: Window, x: np.ndarray, y: np.ndarray, sums: np.ndarray) -> None:
    for i in range(len(x)):
        if math.isnan(x[i]) or math.isnan(y[i]):
            sums[i] = math.nan
        else:
            sums[i] = _pair_sum(tiles, window, _weigh_rows(tiles, window, x[i]), y[i], -math.inf)


@compiled_short
def _margin_sums(tiles: TileArrays, window: Window, x: np.ndarray, sums: np.ndarray) -> None:
    for i in range(len(x)):
        _add_column(tiles, window, _weigh_rows(tiles, window, x[i]), MARGIN, sums[i])


@Direct
@compiled
def _smooth_at(
    tallies: np.ndarray, tiles: TileArrays, shared: Window, fallback: np.ndarray, x: float
) -> Smoothed:
    """Collapse the rows around x in every column of tiles that has any, and smooth the line that results."""
    # This function lets other threads run, so it takes working space of its own.
    window = Window(
        shared.x_taps, shared.y_taps, shared.x_peak, np.empty(len(shared.row_weights)), shared.line
    )
    first, length = rows = _weigh_rows(tiles, window, x)
    top = -REACH if length == _ALL_ROWS else tile_of(first - 3)[0]
    bottom = REACH if length == _ALL_ROWS else tile_of(first + length - 1)[0]
    columns = np.empty(tiles.lattice[0].used, np.int64)
    found = 0
    for slot in range(len(columns) if length else 0):
        # One unsigned comparison tests both ends, and is almost always false, which the processor predicts.
        if np.uint64(tiles.keys[slot, 0] - top) <= np.uint64(bottom - top) and tiles.keys[slot, 1] != MARGIN:
            found = include_column(columns, found, tiles.keys[slot, 1])
    counts = np.zeros((found, SIDE))
    for k in range(found):
        _add_column(tiles, window, rows, columns[k], counts[k])
    one_pair = _one_pair(tallies, window, x)
    return smooth_counts(fallback, tiles.lattice[0].cell[1], columns[:found], counts, one_pair, window.y_taps)
