"""One forecast, frozen as a value: its density, CDF and quantiles, with no further need of the engine.

Each table's rows around u are collapsed into one row of spline nodes, scaled by their share of the mixture.
What the tables leave over goes to each view's Student t. Mass beyond a bound is reflected back inside,
so that a peak on the bound keeps its weight.
"""

import math

import numpy as np

from online_markov._core import spline
from online_markov._core.jit import Record, inner, layout
from online_markov._core.quantile import quantile_solver
from online_markov.forecast import calibration
from online_markov.predictor.scales import clip
from online_markov.predictor.tables import BACK_OFF, COLUMNS, REACH, STRIDE, VIEW_OF, count_tables, transform
from online_markov.predictor.views import LEVEL, VOLATILITY

FARTHEST = 1e305  # no quantile lies beyond
FARTHEST_START = 8.0  # log-odds, for the first guess at a quantile
# Outside this range, a density per unit has lost its precision or overflowed.
LEAST_DENSITY = 1e-200
LARGEST_DENSITY = 1e300
LEAST_TOTAL = 1e-300  # of the mass between the bounds, which is divided by
FIRST_NODE = np.r_[0, np.cumsum(COLUMNS + 3)]

PART = layout(centre="f8", scale="f8", weight="f8", tail="f8")  # `tail` is the Student t's part of `weight`


def snapshot_layout(view_count: int) -> np.dtype:
    """A forecast by the first `view_count` views."""
    tables = count_tables(view_count)
    return layout(
        views=(PART, view_count),
        nodes=("f4", int(FIRST_NODE[tables])),
        low="f8",
        high="f8",
        excess=("f8", len(calibration.KNOTS)),
        # `weigh` fills in the rest.
        start=("f8", tables),  # the mass of a table's splines that hangs off the grid's low end
        mass=("f8", tables),  # and the mass on the grid
        shift="f8",  # the reflected CDF's constant
        total="f8",
    )


@inner
def collapse(engine: Record, frame: Record, snapshot: Record, least: float) -> None:
    """Freeze the prepared forecast, once bounds and calibration are set. Views under `least` are left out."""
    counts = engine.tables.counts
    count = len(frame.tables)
    for k in range(len(frame.views)):
        part = snapshot.views[k]
        part.centre = frame.views[k].centre
        part.scale = frame.views[k].scale
        part.weight = part.tail = 0.0
    for k in range(count):
        snapshot.views[VIEW_OF[k]].weight += frame.tables[k].weight
    for k in range(count - 1, -1, -1):  # fine to coarse, as each passes weight to the one it backs off to
        table = frame.tables[k]
        part = snapshot.views[VIEW_OF[k]]
        # The level view is always kept, for a jump that no other view expects.
        if part.weight < least and VIEW_OF[k] != LEVEL:
            continue
        per_pair = (table.weight + part.tail) / (table.mass + BACK_OFF)
        part.tail = per_pair * BACK_OFF
        a = np.float32(per_pair * table.shares[0])
        b = np.float32(per_pair * table.shares[1])
        c = np.float32(per_pair * table.shares[2])
        d = np.float32(per_pair * table.shares[3])
        first = FIRST_NODE[k]
        row = table.row
        stride = STRIDE[k]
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
    low = snapshot.low
    high = snapshot.high
    first = 0.0
    last = whole
    if low > -math.inf and high < math.inf:  # only what lies within one reflection is kept
        first = _unbounded(snapshot, 2 * low - high, 1.0)[0]
        last = _unbounded(snapshot, 2 * high - low, 1.0)[0]
    snapshot.shift = last if high < math.inf else 0.0
    snapshot.total = max(last - first, LEAST_TOTAL)


@inner
def evaluate(snapshot: Record, y: float, unit: float) -> tuple[float, float]:
    """The CDF at `y`, and the density there per `unit`, before the calibration."""
    low = snapshot.low
    high = snapshot.high
    if not low <= y <= high:
        return (1.0 if y > high else 0.0), 0.0
    below, density = _unbounded(snapshot, y, unit)
    below += snapshot.shift
    for bound in (low, high):
        if math.isfinite(bound):
            beyond, mirrored = _unbounded(snapshot, 2 * bound - y, unit)
            below -= beyond
            density += mirrored
    return min(max(below / snapshot.total, 0.0), 1.0), density / snapshot.total


@inner
def log_density(snapshot: Record, y: float) -> float:
    """Finite and ordered however far out `y` lies, within the bounds."""
    if not snapshot.low <= y <= snapshot.high:
        return -math.inf
    unit = snapshot.views[0].scale
    rank, density = evaluate(snapshot, y, unit)
    stretch = calibration.apply(snapshot.excess, rank)[1]
    if LEAST_DENSITY < density < LARGEST_DENSITY:
        return math.log(density * stretch) - math.log(unit)
    best = -math.inf  # out here the widest Student t is all that matters
    for k in range(len(snapshot.views)):
        part = snapshot.views[k]
        # Its density is scale² / (2 d³). The distance d is halved so as not to overflow, hence the 16.
        distance = max(abs(y / 2 - part.centre / 2), part.scale / 2)
        if part.tail > 0:
            best = max(best, math.log(part.tail / 16) + 2 * math.log(part.scale) - 3 * math.log(distance))
    return best + math.log(stretch)


@inner
def cdf(snapshot: Record, y: float) -> float:
    """The chance of a reading of at most `y`."""
    rank = evaluate(snapshot, y, 1.0)[0]
    return calibration.apply(snapshot.excess, rank)[0] if rank < 1 else 1.0


_solve = quantile_solver(evaluate)


@inner
def quantile(snapshot: Record, share: float) -> float:
    """The reading whose CDF is `share`, for 0 < share < 1."""
    rank = calibration.invert(snapshot.excess, share)
    leader = snapshot.views[0]
    for k in range(len(snapshot.views)):
        if snapshot.views[k].weight > leader.weight:
            leader = snapshot.views[k]
    # Start where the quantile would be if the forecast were a bell. The log-odds are about twice v.
    usual = snapshot.views[VOLATILITY]
    guess = usual.centre + usual.scale * math.sinh(0.5 * clip(math.log(rank / (1 - rank)), FARTHEST_START))
    return _solve(
        snapshot, rank, guess, max(snapshot.low, -FARTHEST), min(snapshot.high, FARTHEST), leader.scale
    )


@inner
def _unbounded(snapshot: Record, y: float, unit: float) -> tuple[float, float]:
    """`evaluate`, before bounds and scaling to a total of 1."""
    below = density = position = stretch = 0.0
    for k in range(len(snapshot.mass)):
        part = snapshot.views[VIEW_OF[k]]
        reach = REACH[VIEW_OF[k]]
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
    shares = spline.weights(offset)
    shares_below = spline.weights_below(offset)
    first = FIRST_NODE[k]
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
