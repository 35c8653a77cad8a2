"""Each view's binned pairs at several resolutions, and the weights that mix them.

A table's density is t = (q + BACK_OFF × the coarser table's) / (p + BACK_OFF), down to a Student t with
two degrees of freedom. It is written and read with the same spline, so its kernel is about 0.8 cells wide;
as pairs accumulate the weight moves to finer tables, which is how the bandwidth shrinks with n.
"""

import math

import numpy as np

from online_markov._core import spline, vectors
from online_markov._core.jit import Record, inner, layout
from online_markov.predictor.views import VIEWS

BACK_OFF = 2.0  # pairs' worth
FARTHEST_Z = 1e90  # so that its cube is still a float
FADE_EVERY = 128  # pairs
LEAST_COUNT = np.float32(1e-7)  # a smaller one fades to 0, clear of slow denormal numbers
LEAST_DENSITY = 1e-300  # so that its log is finite
# The weights follow online EM (Cappé and Moulines 2009), with a step of (pairs + RATE_DELAY)^-½.
RATE_DELAY = 4
LEAST_RATE = 0.01  # so that they keep following the feed
LEAST_WEIGHT = 2e-4  # so that a table can earn its way back
NEGLIGIBLE_DITHER = 0.01  # of a view's scale; a smaller one is not worth another transform
EDGE_SHARES = (1 / 24, 0.5, 23 / 24)  # of the three outermost splines that lie on the grid

_VIEW_OF, _ROWS, _COLUMNS = np.array([(k, *grid) for k, view in enumerate(VIEWS) for grid in view.grids]).T
VIEW_OF, ROWS, COLUMNS = _VIEW_OF.copy(), _ROWS.copy(), _COLUMNS.copy()
REACH = np.array([view.reach for view in VIEWS])
FADE = np.array([0.5 ** (FADE_EVERY / view.half_life) for view in VIEWS])
# The tables lie end to end. A row holds a count for each of columns + 3 nodes, then their mass on the grid.
STRIDE = COLUMNS + 4
START = np.r_[0, np.cumsum((ROWS + 3) * STRIDE)]

VIEW_FRAME = layout(u="f8", centre="f8", scale="f8", position="f8", student="f8", jacobian="f8")
TABLE_FRAME = layout(row="i8", shares=("f8", 4), mass="f8", weight="f8", density="f8")


def count_tables(views: int) -> int:
    """How many tables the first `views` views have."""
    return int(np.sum(views > VIEW_OF))


def tables_layout(views: int) -> np.dtype:
    """The counts and weights of those tables."""
    tables = count_tables(views)
    return layout(counts=("f4", int(START[tables])), weights=("f8", tables), pairs="i8")


@inner
def select_rows(tables: Record, frame: Record) -> None:
    """Find the rows of each table that lie around its view's u, and the pairs they hold: n·p_n."""
    for k in range(len(frame.tables)):
        table = frame.tables[k]
        row, shares = spline.locate(frame.views[VIEW_OF[k]].u, ROWS[k])
        table.row = START[k] + row * STRIDE[k]
        table.mass = 0.0
        table.weight = tables.weights[k]
        for i in range(4):
            table.shares[i] = shares[i]
            table.mass += shares[i] * tables.counts[np.uint64(table.row + (i + 1) * STRIDE[k] - 1)]


@inner
def transform(y: float, centre: float, scale: float, reach: float) -> tuple[float, float, float]:
    """A reading's z, its position on a view's grid (0 to 1 if on it), and 1 / √(1 + z²)."""
    z = max(-FARTHEST_Z, min(FARTHEST_Z, (y - centre) / scale))
    root = math.sqrt(1 + z * z)
    return z, 0.5 + math.copysign(math.log(abs(z) + root), z) / (2 * reach), 1 / root


@inner
def read(tables: Record, frame: Record, y: float, unit: float) -> float:
    """The mixture's density at `y`, per `unit`. Leaves each table's own in the frame."""
    for k in range(len(frame.views)):
        view = frame.views[k]
        _, view.position, slope = transform(y, view.centre, view.scale, REACH[k])
        view.student = 0.5 * slope**3 * (unit / view.scale)
        view.jacobian = slope * (unit / view.scale) / (2 * REACH[k])
    total = density = 0.0
    for k in range(len(frame.tables)):
        table = frame.tables[k]
        view = frame.views[VIEW_OF[k]]
        if k == 0 or VIEW_OF[k] != VIEW_OF[k - 1]:
            density = view.student
        joint = 0.0
        if 0 < view.position < 1:
            column, shares = spline.locate(view.position, COLUMNS[k])
            joint = vectors.read_block(tables.counts, table.row + column, STRIDE[k], _shares(table), shares)
        density = (joint * view.jacobian * COLUMNS[k] + BACK_OFF * density) / (table.mass + BACK_OFF)
        table.density = density
        total += table.weight * density
    return max(total, LEAST_DENSITY)


@inner
def learn(tables: Record, frame: Record, density: float, y: float, dither: float) -> None:
    """Reweigh the tables by how each did in `read`, then add the pair, its reading moved by `dither`."""
    tables.pairs += 1
    count = len(tables.weights)
    rate = max(LEAST_RATE, 1 / math.sqrt(abs(tables.pairs) + RATE_DELAY))
    total = 0.0
    for k in range(count):
        responsibility = min(tables.weights[k] * frame.tables[k].density / density, 1.0)
        tables.weights[k] = max((1 - rate) * tables.weights[k] + rate * responsibility, LEAST_WEIGHT)
        total += tables.weights[k]
    for k in range(len(frame.views)):
        view = frame.views[k]
        if abs(dither) > NEGLIGIBLE_DITHER * view.scale:
            view.position = transform(y + dither, view.centre, view.scale, REACH[k])[1]
    for k in range(count):
        tables.weights[k] /= total
        table = frame.tables[k]
        column, along = spline.locate(frame.views[VIEW_OF[k]].position, COLUMNS[k])
        across = _shares(table)
        vectors.add_block(tables.counts, table.row + column, STRIDE[k], across, along, 1.0)
        mass = 1.0
        if not len(EDGE_SHARES) <= column < COLUMNS[k] - len(EDGE_SHARES):
            for j in range(4):
                mass -= along[j] * (1 - on_grid(column + j, COLUMNS[k]))
        for i in range(4):
            tables.counts[np.uint64(table.row + (i + 1) * STRIDE[k] - 1)] += across[i] * mass
    if tables.pairs % FADE_EVERY == 0:
        for k in range(count):
            fade(tables, k, FADE[VIEW_OF[k]])


@inner
def _shares(table: Record) -> spline.Weights:
    return table.shares[0], table.shares[1], table.shares[2], table.shares[3]


@inner
def on_grid(node: int, cells: int) -> float:
    """The share of a node's spline that lies on the grid."""
    inward = min(node, cells + 2 - node)
    return 1.0 if inward > 2 else EDGE_SHARES[inward]


@inner
def fade(tables: Record, table: int, factor: float) -> None:
    """Multiply one table's counts by `factor`."""
    for i in range(START[table], START[table + 1]):
        count = tables.counts[np.uint64(i)] * np.float32(factor)
        tables.counts[np.uint64(i)] = count if count > LEAST_COUNT else np.float32(0.0)
