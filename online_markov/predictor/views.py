"""The views. Each estimates the density of v = asinh((next reading - centre) / scale) given a summary u.

To add one, append it to VIEWS, name its index, and give it a line in `aim_further`.
"""

import math
from typing import NamedTuple

from online_markov._core.jit import Record, inner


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


@inner
def squash(z: float) -> float:
    """The real line onto (0, 1)."""
    z = max(-1e9, min(1e9, z))
    return 0.5 + 0.5 * z / math.sqrt(1 + z * z)


@inner
def contrast(size: float, usual: float) -> float:
    """How two sizes compare, on (-1, 1): a quarter of the log of their ratio, while that is small."""
    size, usual = math.sqrt(abs(size)), math.sqrt(usual)
    return (size - usual) / (size + usual)


@inner
def aim(context: Record, scales: Record, frame: Record) -> None:
    """Set each view's u, centre and scale from what is known before the reading."""
    predicted, last, views = frame.predicted, context.last, frame.views
    recent_error = math.sqrt(context.recent_error) * math.sqrt(context.steady_error)
    predicted_level = squash((predicted - scales["mean"]) / (2 * scales.spread))

    _set(views[RESIDUAL], predicted_level, predicted, scales.error)
    _set(views[VOLATILITY], squash(context.miss / (2 * recent_error)), predicted, recent_error)
    _set(views[STEP], frame.level, last, 0.15 * scales.step)
    _set(views[MOMENTUM], squash(context.step / context.recent_step), last, 0.5 * context.recent_step)
    _set(views[LEVEL], frame.level, scales["mean"], scales.spread)
    _set(views[PHASE], frame.phase, scales["mean"], scales.spread)
    if frame.gap:  # the tables hold single steps: keep their shapes, but stretch them over the gap
        _set(views[RESIDUAL], predicted_level, predicted, frame.stride)
        _set(views[VOLATILITY], 0.5, predicted, max(frame.stride, recent_error))
        _set(views[STEP], frame.level, last, 0.15 * max(frame.stride + abs(predicted - last), scales.step))
        _set(views[MOMENTUM], 0.5, predicted, 0.5 * max(frame.stride, context.recent_step))


@inner
def aim_further(scales: Record, trail: Record, guess: Record, frame: Record) -> None:
    """The same for the views past the lean ones."""
    views, error = frame.views, scales.error
    _set(views[LEARNED], 0.5 + 0.5 * contrast(guess.learned_error, error), guess.learned, guess.learned_error)
    _set(views[QUICK], squash(trail.quick.miss / (2 * guess.quick_error)), guess.quick, guess.quick_error)
    _set(views[ANALOGUE], 0.5 + 0.5 * contrast(guess.discord, error), guess.analogue, guess.discord)
    _set(views[RESPONSE], frame.level, frame.response, error)
    _set(views[FINE], frame.level, scales["mean"], scales.spread)
    _set(views[RECENT], frame.level, scales["mean"], scales.spread)
    _set(views[PLATEAU], 1 - 1 / math.sqrt(1 + trail.stay), trail.plateau, guess.plateau_width)
    _set(views[ANCHOR], 0.5 + guess.from_anchor / 16, guess.anchor, guess.anchor_width)
    level = squash((guess.informed - scales["mean"]) / (2 * scales.spread))
    _set(views[FEATURES], level, guess.informed, guess.informed_error)


@inner
def _set(view: Record, u: float, centre: float, scale: float) -> None:
    view.u, view.centre, view.scale = u, centre, scale
