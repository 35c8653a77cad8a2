"""Kernel sums over tiles.

A kernel is a row of taps, one for each node, with the centre in the middle. Counts are smoothed with the
taps and read with the spline that binned them. Sums are masses per cell.
"""

import math

import numpy as np

from online_markov._core.jit import compiled, inlined
from online_markov._core.spline import weights
from online_markov.density.grid.tiles import AREA, LOST, MARGIN, OWNED, SIDE, Arrays, locate, probe
from online_markov.density.grid.vectors import add_rows

SPLINE_VARIANCE = 2 / 3  # what binning and reading add, in cells², and taps must leave out
_TWO_SPLINES = np.array([1, 120, 1191, 2416, 1191, 120, 1]) / 5040  # binning then reading, at whole lags


def as_read(taps: np.ndarray) -> np.ndarray:
    """The kernel that these taps amount to, once binning and reading have widened them."""
    return np.convolve(taps, _TWO_SPLINES)


@inlined
def spread(tiles: Arrays, x: float, taps: np.ndarray, across: np.ndarray) -> tuple[int, int]:
    """Put the weights of the rows around x in `across`, which has len(taps) + 3 places.

    Gives the first row, and the number of rows: 0 for an x out of reach, -1 for NaN, meaning all rows.
    """
    reached, node, offset = locate(tiles[0][0], 0, x)
    if not reached:
        return 0, -1 if math.isnan(x) else 0
    a, b, c, d = weights(offset)
    back1 = back2 = back3 = 0.0
    for k in range(len(taps) + 3):
        tap = taps[k] if k < len(taps) else 0.0
        across[k] = a * tap + b * back1 + c * back2 + d * back3
        back1, back2, back3 = tap, back1, back2
    return node - len(taps) // 2, len(taps) + 3


@inlined
def gather(tiles: Arrays, across: np.ndarray, rows: tuple[int, int], column: int, line: np.ndarray) -> None:
    """Add the weighted rows of one column of tiles to line[:SIDE]."""
    lattice, index, keys, counts = tiles
    first, length = rows
    if length < 0:
        for slot in range(lattice[0].used):
            if keys[slot, 1] == column:
                for i in range(AREA):
                    line[i % SIDE] += counts[slot * AREA + i]
    if length <= 0:
        return
    for row in range((first - 3) // OWNED, (first + length - 1) // OWNED + 1):
        slot = int(index[probe(tiles, row, column)])
        if slot < 0:
            continue
        shift = row * OWNED - first
        top, bottom = max(0, -shift), min(SIDE, length - shift)
        add_rows(line, across[top + shift : bottom + shift], counts[slot * AREA + top * SIDE :])


@inlined
def line_length(taps: np.ndarray) -> int:
    """The scratch space that `pair_sum` needs."""
    return len(taps) + 3 * SIDE


@inlined
def pair_sum(
    tiles: Arrays,
    across: np.ndarray,
    rows: tuple[int, int],
    y: float,
    taps: np.ndarray,
    line: np.ndarray,
    least: float,
) -> float:
    """The kernel sum at y over the weighted rows. Each smoothed node counts as at least `least`."""
    reached, node, offset = locate(tiles[0][0], 1, y)
    if not reached:
        return 0.0
    first = node - len(taps) // 2
    left = (first - 3) // OWNED
    for k in range(len(line)):
        line[k] = 0.0
    for column in range(left, (first + len(taps) + 2) // OWNED + 1):
        gather(tiles, across, rows, column, line[(column - left) * OWNED :])
    a = b = c = d = 0.0
    for k in range(len(taps)):
        tap, cells = taps[k], line[np.uint64(first - left * OWNED + k) :]
        a, b, c, d = a + tap * cells[0], b + tap * cells[1], c + tap * cells[2], d + tap * cells[3]
    w = weights(offset)
    return w[0] * max(a, least) + w[1] * max(b, least) + w[2] * max(c, least) + w[3] * max(d, least)


@inlined
def row_sum(tiles: Arrays, across: np.ndarray, rows: tuple[int, int], line: np.ndarray) -> float:
    """The total of `pair_sum` over all y."""
    for j in range(SIDE):
        line[j] = 0.0
    gather(tiles, across, rows, MARGIN, line)
    total = -line[LOST]
    for j in range(LOST):
        total += line[j]
    return max(total, 0.0)


@compiled
def pair_sums(
    tiles: Arrays, x: np.ndarray, y: np.ndarray, taps_x: np.ndarray, taps_y: np.ndarray
) -> np.ndarray:
    """The kernel sum at each (x, y), and NaN where either is."""
    across, line, sums = np.empty(len(taps_x) + 3), np.empty(line_length(taps_y)), np.empty(len(x))
    for i in range(len(x)):
        if math.isnan(x[i]) or math.isnan(y[i]):
            sums[i] = math.nan
        else:
            sums[i] = pair_sum(
                tiles, across, spread(tiles, x[i], taps_x, across), y[i], taps_y, line, -math.inf
            )
    return sums


@compiled
def column_sums(tiles: Arrays, x: np.ndarray, taps: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The rows around each x, summed for each of these columns of tiles. For a NaN, all rows."""
    across, sums = np.empty(len(taps) + 3), np.zeros((len(x), len(columns), SIDE))
    for i in range(len(x)):
        rows = spread(tiles, x[i], taps, across)
        for k in range(len(columns)):
            gather(tiles, across, rows, columns[k], sums[i, k])
    return sums


def batch_sums(tiles: Arrays, x: np.ndarray, taps: np.ndarray) -> np.ndarray:
    """The kernel sum of x alone, for an x of any shape, with one more axis for the batches."""
    sums = column_sums(tiles, x.ravel(), taps, np.array([MARGIN])).reshape(*x.shape, SIDE)[..., :LOST]
    sums[np.isnan(x)] = np.nan
    return sums
