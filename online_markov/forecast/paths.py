"""Several steps ahead: draw a reading from the forecast, move the context on to it, and draw again."""

import functools
import math
from typing import Any

import numpy as np

from online_markov.forecast import context, engine, model
from online_markov.forecast.context import LIMIT
from online_markov.forecast.scales import FIRST, clip
from online_markov.forecast.tables import BACK_OFF, COLUMNS, REACH, STRIDE, VIEW_OF
from online_markov.jit import Record, compiled, inner


def random_draws(horizon: int, paths: int, seed: Any) -> np.ndarray:
    """Two uniforms for each step of each path: one picks the table, the other the reading."""
    return np.random.default_rng(seed).random((horizon, 2, paths))


def even_draws(horizon: int, paths: int) -> np.ndarray:
    """Fixed draws that cover (0, 1) evenly at each step, in mirrored pairs, so that few paths are needed."""
    return _even_draws(horizon, paths) if horizon <= 64 else _even_draws.__wrapped__(horizon, paths)


@functools.lru_cache(8)
def _even_draws(horizon: int, paths: int) -> np.ndarray:
    half = paths // 2
    draws = (random_draws(horizon, half, 0).argsort() + 0.25) / half
    mirrored = draws.copy()
    mirrored[:, 1] = 1 - draws[:, 1]
    return np.concatenate([draws, mirrored], axis=2)


def simulate(state: np.ndarray, offsets: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """One row of readings for each step, and one column for each path."""
    readings = np.empty((draws.shape[0], draws.shape[2]))
    scratch = state.view(np.uint8).copy().view(state.dtype)  # numpy would copy field by field
    _simulate(state, scratch, offsets, draws, readings)
    return readings


@compiled
def _simulate(
    state: np.ndarray, scratch: np.ndarray, offsets: np.ndarray, draws: np.ndarray, readings: np.ndarray
) -> None:
    start, own = state[0].model, scratch[0]
    core, frame = own.model.engine, own.work.frame
    for path in range(readings.shape[1]):
        core.context, core.scales, core.seen = start.engine.context, start.engine.scales, start.engine.seen
        core.season, core.response, own.model.trail = start.engine.season, start.engine.response, start.trail
        for step in range(readings.shape[0]):
            model.prepare(own, math.nan, offsets[step])
            y = _draw(core.tables.counts, frame, draws[step, 0, path], draws[step, 1, path])
            y = 2 * own.low - y if y < own.low else 2 * own.high - y if y > own.high else y
            readings[step, path] = y = clip(max(own.low, min(own.high, y)), LIMIT)
            if core.scales.moves >= 5:  # round as the sensor does, or the blur would pile up
                last, resolution = core.context.last, core.scales.resolution
                y = last + np.rint(clip((y - last) / resolution, 1e18)) * resolution
            if core.scales.moves >= FIRST and frame.gap == 0:  # the linear prediction counts on these moving
                engine.follow(core, frame, y, context.tame(core.context, core.scales, y, 0.0))
            model.absorb(own, y, np.bool_(False))


@inner
def _draw(counts: np.ndarray, frame: Record, choice: float, share: float) -> float:
    """A reading from the mixture. For each `choice`, it rises with `share`."""
    k = 0
    while k < len(frame.tables) - 1 and choice >= frame.tables[k].weight:
        choice -= frame.tables[k].weight
        k += 1
    choice /= frame.tables[k].weight
    which = VIEW_OF[k]
    view = frame.views[which]
    while k >= 0 and VIEW_OF[k] == which:
        table = frame.tables[k]
        own = table.mass / (table.mass + BACK_OFF)
        if choice < own:
            position = _position(counts, table, k, share)
            return view.centre + view.scale * math.sinh((2 * position - 1) * REACH[which])
        choice, k = (choice - own) / (1 - own), k - 1
    share = max(share, 1e-16)
    return view.centre + view.scale * (2 * share - 1) / (2 * math.sqrt(share * (1 - share)))  # the Student t


@inner
def _position(counts: np.ndarray, table: Record, k: int, share: float) -> float:
    """Where a table's row reaches `share` of its mass, taking each node's count as even over one cell."""
    left = share * table.mass
    for j in range(COLUMNS[k] + 3):
        node = 0.0
        for i in range(4):
            node += table.shares[i] * counts[np.uint64(table.row + i * STRIDE[k] + j)]
        if left < node:
            return max(0.0, min(1.0, (j - 1.5 + left / node) / COLUMNS[k]))
        left -= node
    return 1.0
