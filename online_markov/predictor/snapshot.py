"""One forecast, frozen as a value: its density, CDF and quantiles, with no further need of the engine.

Each table's rows around u are collapsed into one row of spline nodes, scaled by their share of the mixture.
What the tables leave over goes to each view's Student t. Mass beyond a bound is reflected back inside,
so that a peak on the bound keeps its weight.
"""

import math

import numpy as np

from online_markov._core import spline
from online_markov._core.jit import Record, inner, layout
from online_markov.predictor import warp
from online_markov.predictor.scales import clip
from online_markov.predictor.tables import BACK_OFF, COLUMNS, REACH, STRIDE, VIEW_OF, count_tables, transform
from online_markov.predictor.views import LEVEL, VOLATILITY

FARTHEST = 1e305  # no quantile lies beyond
FIRST_NODE = np.r_[0, np.cumsum(COLUMNS + 3)]

PART = layout(centre="f8", scale="f8", weight="f8", tail="f8")  # `tail` is the Student t's part of `weight`


def snapshot_layout(view_count: int) -> np.dtype:
    tables = count_tables(view_count)
    return layout(
        views=(PART, view_count),
        nodes=("f4", int(FIRST_NODE[tables])),
        low="f8",
        high="f8",
        excess=("f8", len(warp.KNOTS)),
        # `weigh` fills in the rest.
        start=("f8", tables),  # the mass of a table's splines that hangs off the grid's low end
        mass=("f8", tables),  # and the mass on the grid
        shift="f8",  # the reflected CDF's constant
        total="f8",
    )


@inner
def take(engine: Record, frame: Record, snapshot: Record) -> None:
    """Freeze the forecast that `prepare` has just set up."""
    snapshot.low, snapshot.high = -math.inf, math.inf
    for j in range(len(warp.KNOTS)):
        snapshot.excess[j] = 0.0
    collapse(engine, frame, snapshot, 0.0)


@inner
def collapse(engine: Record, frame: Record, snapshot: Record, least: float) -> None:
    """`take`, into a snapshot whose bounds and warp are set. Views lighter than `least` are left out."""
    counts, count = engine.tables.counts, len(frame.tables)
    for k in range(len(frame.views)):
        view, part = frame.views[k], snapshot.views[k]
        part.centre, part.scale, part.weight, part.tail = view.centre, view.scale, 0.0, 0.0
    for k in range(count):
        snapshot.views[VIEW_OF[k]].weight += frame.tables[k].weight
    for k in range(count - 1, -1, -1):  # fine to coarse, as each passes weight to the one it backs off to
        table, part = frame.tables[k], snapshot.views[VIEW_OF[k]]
        if (
            part.weight < least and VIEW_OF[k] != LEVEL
        ):  # which is kept, for a jump that no other view expects
            continue
        per_pair = (table.weight + part.tail) / (table.mass + BACK_OFF)
        part.tail = per_pair * BACK_OFF
        a, b = np.float32(per_pair * table.shares[0]), np.float32(per_pair * table.shares[1])
        c, d = np.float32(per_pair * table.shares[2]), np.float32(per_pair * table.shares[3])
        first, row, stride = FIRST_NODE[k], table.row, STRIDE[k]
        for j in range(COLUMNS[k] + 3):
            snapshot.nodes[np.uint64(first + j)] = (
                a * counts[np.uint64(row + j)]
                + b * counts[np.uint64(row + stride + j)]
                + c * counts[np.uint64(row + 2 * stride + j)]
                + d * counts[np.uint64(row + 3 * stride + j)]
            )
    weigh(snapshot)


@inner
def weigh(snapshot: Record) -> None:
    """Sum the masses, once the nodes and tails are set. A view with no tail is left out."""
    whole = 0.0
    for k in range(len(snapshot.mass)):
        if snapshot.views[VIEW_OF[k]].tail > 0:
            snapshot.start[k] = _table(snapshot, k, 0.0)[0]
            snapshot.mass[k] = _table(snapshot, k, 1.0)[0] - snapshot.start[k]
            whole += snapshot.mass[k]
    for k in range(len(snapshot.views)):
        whole += snapshot.views[k].tail
    low, high, first, last = snapshot.low, snapshot.high, 0.0, whole
    if low > -math.inf and high < math.inf:  # only what lies within one reflection is kept
        first, last = _open(snapshot, 2 * low - high, 1.0)[0], _open(snapshot, 2 * high - low, 1.0)[0]
    snapshot.shift = last if high < math.inf else 0.0
    snapshot.total = max(last - first, 1e-300)


@inner
def evaluate(snapshot: Record, y: float, unit: float) -> tuple[float, float]:
    """The CDF at `y`, and the density there per `unit`, before the warp."""
    low, high = snapshot.low, snapshot.high
    if not low <= y <= high:
        return (1.0 if y > high else 0.0), 0.0
    below, density = _open(snapshot, y, unit)
    below += snapshot.shift
    for bound in (low, high):
        if math.isfinite(bound):
            beyond, mirrored = _open(snapshot, 2 * bound - y, unit)
            below, density = below - beyond, density + mirrored
    return min(max(below / snapshot.total, 0.0), 1.0), density / snapshot.total


@inner
def log_density(snapshot: Record, y: float) -> float:
    """Finite and ordered however far out `y` lies, within the bounds."""
    if not snapshot.low <= y <= snapshot.high:
        return -math.inf
    unit = snapshot.views[0].scale
    rank, density = evaluate(snapshot, y, unit)
    stretch = warp.apply(snapshot.excess, rank)[1]
    if 1e-200 < density < 1e300:
        return math.log(density * stretch) - math.log(unit)
    best = -math.inf  # out here the widest Student t is all that matters
    for k in range(len(snapshot.views)):
        part = snapshot.views[k]
        distance = max(abs(y / 2 - part.centre / 2), part.scale / 2)
        if part.tail > 0:
            best = max(best, math.log(part.tail / 16) + 2 * math.log(part.scale) - 3 * math.log(distance))
    return best + math.log(stretch)


@inner
def cdf(snapshot: Record, y: float) -> float:
    """The chance of a reading of at most `y`."""
    rank = evaluate(snapshot, y, 1.0)[0]
    return warp.apply(snapshot.excess, rank)[0] if rank < 1 else 1.0


@inner
def quantile(snapshot: Record, p: float) -> float:
    """The reading whose CDF is `p`, for 0 < p < 1: Newton's method on the leading view's v, in a bracket."""
    p, leader = warp.invert(snapshot.excess, p), snapshot.views[0]
    for k in range(len(snapshot.views)):
        if snapshot.views[k].weight > leader.weight:
            leader = snapshot.views[k]
    centre, scale, tail = leader.centre, leader.scale, min(p, 1 - p)
    target = math.log(p / (1 - p))  # the log-odds are nearly straight in v, even far out
    low = math.asinh(clip((snapshot.low - centre) / scale, 1e300))
    high = math.asinh(clip((snapshot.high - centre) / scale, 1e300))
    usual = snapshot.views[VOLATILITY]  # about right if the forecast is a bell
    v = math.asinh(
        clip((usual.centre - centre + usual.scale * math.sinh(0.5 * clip(target, 8.0))) / scale, 1e9)
    )
    stride, y = 2.0, math.nan
    if not low < v < high:
        inset = min(1.0, 0.5 * (high - low))
        v = low + inset if v <= low else high - inset
    for _ in range(100):
        y, before = clip(centre + scale * math.sinh(v), FARTHEST), y
        below, density = evaluate(snapshot, y, scale)
        if abs(below - p) <= 1e-10 * tail + 2e-16 * p or y == before:
            break
        low, high = (v, high) if below < p else (low, v)
        step = math.copysign(stride, p - below)
        if 0 < below < 1 and density > 0:
            slope = density * math.cosh(v) / (below * (1 - below))
            step = max(-stride, min(stride, (target - math.log(below / (1 - below))) / slope))
            if abs(below - p) <= 1e-5 * tail and abs(step) < 1e-5:  # the step will square this error
                y = centre + scale * math.sinh(v + step)
                break
        if abs(step) == stride:
            stride *= 2
        else:  # steps must shrink, or Newton's method can cycle
            stride = max(0.75 * abs(step), 0.25 * stride)
        v = v + step if low < v + step < high else 0.5 * (low + high)
    return max(snapshot.low, min(snapshot.high, y))


@inner
def _open(snapshot: Record, y: float, unit: float) -> tuple[float, float]:
    """`evaluate`, before bounds and scaling to a total of 1."""
    below = density = position = stretch = 0.0
    for k in range(len(snapshot.mass)):
        part, reach = snapshot.views[VIEW_OF[k]], REACH[VIEW_OF[k]]
        if not part.tail > 0:
            continue
        if k == 0 or VIEW_OF[k] != VIEW_OF[k - 1]:
            z, position, slope = transform(y, part.centre, part.scale, reach)
            beyond = 0.5 * slope * slope / (1 + abs(z) * slope)
            below += part.tail * (beyond if z < 0 else 1 - beyond)
            stretch = slope * (unit / part.scale)
            density += part.tail * 0.5 * slope * slope * stretch
            stretch /= 2 * reach
        if 0 < position < 1:
            mass, height = _table(snapshot, k, position)
            below += mass - snapshot.start[k]
            density += height * stretch
        elif position >= 1:
            below += snapshot.mass[k]
    return below, density


@inner
def _table(snapshot: Record, k: int, position: float) -> tuple[float, float]:
    """One table's mass below a position on its grid, and its density there."""
    column, offset = spline.split(position, COLUMNS[k])
    shares, shares_below, first = spline.weights(offset), spline.weights_below(offset), FIRST_NODE[k]
    mass = other = height = 0.0
    for j in range(first, first + column - 1, 2):  # two sums, which the processor runs side by side
        mass += np.float64(snapshot.nodes[np.uint64(j)])
        other += np.float64(snapshot.nodes[np.uint64(j + 1)])
    if column % 2:
        mass += np.float64(snapshot.nodes[np.uint64(first + column - 1)])
    for j in range(4):
        node = np.float64(snapshot.nodes[np.uint64(first + column + j)])
        other += node * shares_below[j]
        height += node * shares[j]
    return mass + other, height * COLUMNS[k]
