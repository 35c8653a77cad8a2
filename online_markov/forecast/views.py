"""The views. Each estimates the density of v = asinh((next reading - centre) / scale) given a summary u.

To add one, append it to VIEWS and give it a line in `aim`.
"""

import math
from typing import NamedTuple

from online_markov.jit import Record, inner


class View(NamedTuple):
    name: str
    reach: float  # the grid spans v from -reach to reach
    half_life: float  # of its counts, in readings
    grids: tuple[tuple[int, int], ...]  # cells along (u, v), coarse to fine; each backs off to the one before


VIEWS = (
    View("residual", 5.0, 20_000, ((1, 24), (6, 48))),
    View("volatility", 4.5, 20_000, ((1, 24), (6, 40))),
    View("step", 7.0, 20_000, ((1, 32), (12, 64))),
    View("momentum", 6.0, 20_000, ((1, 32), (8, 48))),
    View("level", 4.0, 20_000, ((1, 24), (12, 48))),
    View("phase", 4.0, 20_000, ((1, 16), (24, 32))),
)
LEAN = 6  # the first views: all that the detector carries
RESIDUAL, VOLATILITY, STEP, MOMENTUM, LEVEL, PHASE = range(len(VIEWS))


@inner
def squash(z: float) -> float:
    """The real line onto (0, 1)."""
    z = max(-1e9, min(1e9, z))
    return 0.5 + 0.5 * z / math.sqrt(1 + z * z)


@inner
def aim(context: Record, scales: Record, frame: Record) -> None:
    """Set each view's u, centre and scale from what is known before the reading."""
    predicted, last, views = frame.predicted, context.last, frame.views
    recent_error = math.sqrt(context.recent_error) * math.sqrt(context.steady_error)
    predicted_level = squash((predicted - scales.mean) / (2 * scales.spread))

    _set(views[RESIDUAL], predicted_level, predicted, scales.error)
    _set(views[VOLATILITY], squash(context.miss / (2 * recent_error)), predicted, recent_error)
    _set(views[STEP], frame.level, last, 0.15 * scales.step)
    _set(views[MOMENTUM], squash(context.step / context.recent_step), last, 0.5 * context.recent_step)
    _set(views[LEVEL], frame.level, scales.mean, scales.spread)
    _set(views[PHASE], frame.phase, scales.mean, scales.spread)
    if frame.gap:  # the tables hold single steps: keep their shapes, but stretch them over the gap
        _set(views[RESIDUAL], predicted_level, predicted, frame.stride)
        _set(views[VOLATILITY], 0.5, predicted, max(frame.stride, recent_error))
        _set(views[STEP], frame.level, last, 0.15 * max(frame.stride + abs(predicted - last), scales.step))
        _set(views[MOMENTUM], 0.5, predicted, 0.5 * max(frame.stride, context.recent_step))


@inner
def _set(view: Record, u: float, centre: float, scale: float) -> None:
    view.u, view.centre, view.scale = u, centre, scale
