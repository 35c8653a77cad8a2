"""Several steps ahead: draw a reading from the forecast, move the context on to it, and draw again."""

import functools
import math
from typing import Any

import numpy as np

from online_markov._core.jit import compiled
from online_markov.forecast import model
from online_markov.predictor import context, engine, snapshot
from online_markov.predictor.context import LIMIT
from online_markov.predictor.scales import FEW, FIRST, clip


def random_draws(horizon: int, paths: int, seed: Any) -> np.ndarray:
    """The quantile to take at each step (a row) of each path (a column)."""
    return np.maximum(np.random.default_rng(seed).random((horizon, paths)), 2.0**-54)


def even_draws(horizon: int, paths: int) -> np.ndarray:
    """Fixed draws that cover (0, 1) evenly at each step, in mirrored pairs, so that few paths are needed."""
    return _even_draws(horizon, paths) if horizon <= 64 else _even_draws.__wrapped__(horizon, paths)


@functools.lru_cache(8)
def _even_draws(horizon: int, paths: int) -> np.ndarray:
    half = paths // 2
    shocks = np.random.default_rng(0).standard_normal((horizon, half))
    # Chance correlations between steps would make every band too wide or too narrow by the same amount.
    shocks = np.vstack([np.linalg.qr(block.T).Q.T for block in np.split(shocks, range(half, horizon, half))])
    return (np.hstack([shocks, -shocks]).argsort().argsort() + 0.5) / paths


def simulate(state: np.ndarray, offsets: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """One row of readings for each step, and one column for each path."""
    readings = np.empty(draws.shape)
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
            model.take(own)
            readings[step, path] = y = clip(snapshot.quantile(own.work.snapshot, draws[step, path]), LIMIT)
            if core.scales.moves >= FEW:  # round as the sensor does, or the blur would pile up
                last, resolution = core.context.last, core.scales.resolution
                y = last + np.rint(clip((y - last) / resolution, 1e18)) * resolution
            if core.scales.moves >= FIRST and frame.gap == 0:  # the linear prediction counts on these moving
                engine.follow(core, frame, y, context.tame(core.context, core.scales, y, 0.0))
            model.absorb(own, y, np.bool_(False))
