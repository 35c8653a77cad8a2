"""One forecast, frozen as a value: its density, CDF and quantiles, with no further need of the engine.

Each table's rows around u are collapsed into one row of spline nodes, scaled by their share of the mixture.
What the tables leave over goes to each view's Student t.
"""

import math

import numpy as np

from online_markov.forecast.tables import BACK_OFF, COLUMNS, REACH, STRIDE, VIEW_OF, count_tables, transform
from online_markov.grid import spline
from online_markov.jit import Record, inner, layout

FARTHEST = 1e305  # no quantile lies beyond
FIRST_NODE = np.r_[0, np.cumsum(STRIDE)]  # each table has its nodes, then one slot for their sum

PART = layout(centre="f8", scale="f8", weight="f8", tail="f8")  # `tail` is the Student t's part of `weight`


def snapshot_layout(view_count: int) -> np.dtype:
    tables = count_tables(view_count)
    return layout(
        views=(PART, view_count),
        below=("f8", int(FIRST_NODE[tables])),  # the sum of a table's nodes before this one
        start=("f8", tables),  # the mass of a table's splines that hangs off the grid's low end
        mass=("f8", tables),  # and the mass on the grid
        total="f8",  # 1, but for rounding in the counts
    )


@inner
def take(engine: Record, frame: Record, snapshot: Record) -> None:
    """Freeze the forecast that `prepare` has just set up."""
    counts, count = engine.tables.counts, len(frame.tables)
    snapshot.total = passed = 0.0
    for k in range(count - 1, -1, -1):  # fine to coarse, as each passes weight to the one it backs off to
        table, view, part = frame.tables[k], frame.views[VIEW_OF[k]], snapshot.views[VIEW_OF[k]]
        if k == count - 1 or VIEW_OF[k] != VIEW_OF[k + 1]:
            part.centre, part.scale, part.weight, passed = view.centre, view.scale, 0.0, 0.0
        per_pair = (engine.tables.weights[k] + passed) / (table.mass + BACK_OFF)
        part.tail = passed = per_pair * BACK_OFF
        part.weight += engine.tables.weights[k]
        first, stride, total = FIRST_NODE[k], STRIDE[k], 0.0
        snapshot.below[first] = 0.0
        for j in range(stride - 1):
            node = 0.0
            for i in range(4):
                node += table.shares[i] * counts[np.uint64(table.row + i * stride + j)]
            total += per_pair * node
            snapshot.below[np.uint64(first + j + 1)] = total
        snapshot.start[k] = _table(snapshot, k, 0.0)[0]
        snapshot.mass[k] = _table(snapshot, k, 1.0)[0] - snapshot.start[k]
        snapshot.total += snapshot.mass[k]
    for k in range(len(snapshot.views)):
        snapshot.total += snapshot.views[k].tail


@inner
def evaluate(snapshot: Record, y: float, unit: float) -> tuple[float, float]:
    """The CDF at `y`, and the density there per `unit`."""
    below = density = position = stretch = 0.0
    for k in range(len(snapshot.mass)):
        if k == 0 or VIEW_OF[k] != VIEW_OF[k - 1]:
            part, reach = snapshot.views[VIEW_OF[k]], REACH[VIEW_OF[k]]
            z, position, slope = transform(y, part.centre, part.scale, reach)
            beyond = 0.5 * slope * slope / (1 + abs(z) * slope)
            below += part.tail * (beyond if z < 0 else 1 - beyond)
            density += part.tail * 0.5 * slope**3 * (unit / part.scale)
            stretch = slope * (unit / part.scale) / (2 * reach)
        if position >= 1:
            below += snapshot.mass[k]
        elif position > 0:
            mass, height = _table(snapshot, k, position)
            below += mass - snapshot.start[k]
            density += height * stretch
    return min(max(below / snapshot.total, 0.0), 1.0), density / snapshot.total


@inner
def cdf(snapshot: Record, y: float) -> float:
    """The chance of a reading of at most `y`."""
    return evaluate(snapshot, y, 1.0)[0]


@inner
def quantile(snapshot: Record, p: float) -> float:
    """The reading whose CDF is `p`, for 0 < p < 1: Newton's method on the leading view's v, in a bracket."""
    leader = snapshot.views[0]
    for k in range(len(snapshot.views)):
        if snapshot.views[k].weight > leader.weight:
            leader = snapshot.views[k]
    centre, scale, tail = leader.centre, leader.scale, min(p, 1 - p)
    target = math.log(p / (1 - p))  # the log-odds are nearly straight in v, even far out
    low, high, v, stride = -700.0, 700.0, 0.5 * target, 2.0
    y = centre
    for _ in range(100):
        y, before = max(-FARTHEST, min(FARTHEST, centre + scale * math.sinh(v))), y
        below, density = evaluate(snapshot, y, scale)
        if abs(below - p) <= 1e-10 * tail + 2e-16 * p or (y == before and high - low < 700):
            break
        low, high = (v, high) if below < p else (low, v)
        step = math.copysign(stride, p - below)
        if 0 < below < 1 and density > 0:
            slope = density * math.cosh(v) / (below * (1 - below))
            step = max(-stride, min(stride, (target - math.log(below / (1 - below))) / slope))
        if abs(step) == stride:
            stride *= 2
        elif high - low < 700:  # once bracketed, steps must shrink, or Newton's method can cycle
            stride = max(0.75 * abs(step), 0.25 * stride)
        v = v + step if low < v + step < high else 0.5 * (low + high)
    return y


@inner
def _table(snapshot: Record, k: int, position: float) -> tuple[float, float]:
    """One table's mass below a position on its grid, and its density there."""
    column, offset = spline.split(position, COLUMNS[k])
    shares, shares_below = spline.weights(offset), spline.weights_below(offset)
    at = FIRST_NODE[k] + column
    mass, height = snapshot.below[np.uint64(at)], 0.0
    for j in range(4):
        node = snapshot.below[np.uint64(at + j + 1)] - snapshot.below[np.uint64(at + j)]
        mass += node * shares_below[j]
        height += node * shares[j]
    return mass, height * COLUMNS[k]
