"""The views. Each estimates the density of v = asinh((next reading - centre) / scale) given one number u.

To add one, append it to VIEWS, name its index, and set it in `set_views` of forecast/guesses.py.
"""

import math
from typing import NamedTuple

from online_markov._core.jit import Record, inner


class View(NamedTuple):
    """The fixed shape of one view's tables. docs/forecast.md says what each view suits."""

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
    View("learned", 4.5, 20_000, ((1, 24), (6, 48))),
    View("quick", 4.5, 20_000, ((1, 24), (4, 40))),
    View("analogue", 4.5, 20_000, ((1, 24), (4, 40))),
    View("response", 4.0, 20_000, ((6, 24), (24, 64))),
    View("fine", 3.0, 20_000, ((12, 48), (32, 128))),
    View("recent", 4.0, 200, ((8, 128),)),
    View("plateau", 8.0, 20_000, ((2, 48), (6, 96))),
    View("anchor", 8.0, 20_000, ((8, 48), (32, 96))),
    View("features", 4.5, 20_000, ((1, 24), (12, 40))),
)
LEAN = 6  # the first views: all that the detector carries
RESIDUAL, VOLATILITY, STEP, MOMENTUM, LEVEL, PHASE = range(LEAN)
LEARNED, QUICK, ANALOGUE, RESPONSE, FINE, RECENT, PLATEAU, ANCHOR, FEATURES = range(LEAN, len(VIEWS))
ANCHOR_REACH = VIEWS[ANCHOR].reach

STEP_SCALE = 0.15  # typical moves: narrow, so that the step view resolves a repeated reading
MOMENTUM_SCALE = 0.5  # recent steps
LARGEST_Z = 1e9  # far past where `squash` reaches its ends, and far from overflow


@inner
def squash(z: float) -> float:
    """The real line onto (0, 1)."""
    z = max(-LARGEST_Z, min(LARGEST_Z, z))
    return 0.5 + 0.5 * z / math.sqrt(1 + z * z)


@inner
def contrast(size: float, usual: float) -> float:
    """How two sizes compare, on (-1, 1): a quarter of the log of their ratio, while that is small."""
    size = math.sqrt(abs(size))
    usual = math.sqrt(usual)
    return (size - usual) / (size + usual)


@inner
def set_lean_views(context: Record, scales: Record, frame: Record) -> None:
    """Set the conditioning value, centre and scale of the six views shared with the detector."""
    predicted = frame.predicted
    last = context.last
    views = frame.views
    recent_error = math.sqrt(context.recent_error) * math.sqrt(context.steady_error)
    predicted_level = squash((predicted - scales["mean"]) / (2 * scales.spread))

    set_view(views[RESIDUAL], predicted_level, predicted, scales.error)
    set_view(views[VOLATILITY], squash(context.miss / (2 * recent_error)), predicted, recent_error)
    set_view(views[STEP], frame.level, last, STEP_SCALE * scales.step)
    set_view(
        views[MOMENTUM],
        squash(context.step / context.recent_step),
        last,
        MOMENTUM_SCALE * context.recent_step,
    )
    set_view(views[LEVEL], frame.level, scales["mean"], scales.spread)
    set_view(views[PHASE], frame.phase, scales["mean"], scales.spread)
    if frame.gap:  # the tables hold single steps: keep their shapes, but stretch them over the gap
        set_view(views[RESIDUAL], predicted_level, predicted, frame.gap_error)
        set_view(views[VOLATILITY], 0.5, predicted, max(frame.gap_error, recent_error))
        set_view(
            views[STEP],
            frame.level,
            last,
            STEP_SCALE * max(frame.gap_error + abs(predicted - last), scales.step),
        )
        set_view(views[MOMENTUM], 0.5, predicted, MOMENTUM_SCALE * max(frame.gap_error, context.recent_step))


@inner
def set_view(view: Record, u: float, centre: float, scale: float) -> None:
    """Set what a view is conditioned on, and how it transforms the reading."""
    view.u = u
    view.centre = centre
    view.scale = scale
