"""Simulated futures: draw a reading from the forecast, move the context on to it, and draw again."""

import functools
import math

import numpy as np

from online_markov._core.distribution import Distribution
from online_markov._core.jit import compiled
from online_markov._core.memory import joined
from online_markov.forecast import model, snapshot
from online_markov.predictor import context, engine
from online_markov.predictor.context import LIMIT
from online_markov.predictor.scales import FEW, FIRST, clip

LEAST_SHARE = 2.0**-54  # a random share may be 0, which has no quantile
CACHED_HORIZON = 64  # the draws for longer ones would hold much memory
MOST_STEPS = 1e18  # of the sensor's resolution, so that rounding to it cannot overflow


def random_draws(horizon: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """The quantile to take at each step (a row) of each path (a column)."""
    return np.maximum(rng.random((horizon, count)), LEAST_SHARE)


def even_draws(horizon: int, count: int) -> np.ndarray:
    """Fixed draws that cover (0, 1) evenly at each step, in antithetic pairs, so that few paths will do."""
    return (
        _even_draws(horizon, count) if horizon <= CACHED_HORIZON else _even_draws.__wrapped__(horizon, count)
    )


@functools.lru_cache(8)
def _even_draws(horizon: int, count: int) -> np.ndarray:
    half = count // 2
    shocks = np.random.default_rng(0).standard_normal((horizon, half))
    # Chance correlations between steps would make every band too wide or too narrow by the same amount.
    shocks = np.vstack([np.linalg.qr(block.T).Q.T for block in np.split(shocks, range(half, horizon, half))])
    return (np.hstack([shocks, -shocks]).argsort().argsort() + 0.5) / count


def simulate(state: np.ndarray, offsets: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """One row of readings for each step, and one column for each path."""
    readings = np.empty(draws.shape)
    _simulate(state, joined(state), offsets, draws, readings)
    return readings


def match_marginals(readings: np.ndarray, forecasts: list[Distribution], rng: np.random.Generator) -> None:
    """Give each row of `readings` its forecast's distribution, and keep the order of the paths within it.

    This is ensemble copula coupling (Schefzik, Thorarinsdottir and Gneiting 2013). It keeps how the steps
    move together, and removes the errors that pile up in a simulation.
    """
    count = readings.shape[1]
    for row, forecast in zip(readings, forecasts, strict=True):
        shares = (np.arange(count) + rng.random(count)) / count
        row[row.argsort(kind="stable")] = forecast.ppf(shares.clip(LEAST_SHARE, 1 - 2 * LEAST_SHARE))


@compiled
def _simulate(
    state: np.ndarray, scratch: np.ndarray, offsets: np.ndarray, draws: np.ndarray, readings: np.ndarray
) -> None:
    start = state[0].model
    own = scratch[0]
    predictor = own.model.engine
    frame = own.work.frame
    for path in range(readings.shape[1]):
        predictor.context = start.engine.context
        predictor.scales = start.engine.scales
        predictor.seen = start.engine.seen
        predictor.season = start.engine.season
        predictor.response = start.engine.response
        own.model.guess_context = start.guess_context
        for step in range(readings.shape[0]):
            model.prepare(own, math.nan, offsets[step])
            model.take_snapshot(own)
            readings[step, path] = y = clip(snapshot.quantile(own.work.snapshot, draws[step, path]), LIMIT)
            scales = predictor.scales
            if scales.moves >= FEW:  # round as the sensor does, or the dithering would pile up
                last = predictor.context.last
                y = last + np.rint(clip((y - last) / scales.resolution, MOST_STEPS)) * scales.resolution
            if scales.moves >= FIRST and frame.gap == 0:  # the linear prediction counts on these moving
                engine.learn_levels(
                    predictor, frame, y, context.clip_reading(predictor.context, scales, y, 0.0)
                )
            model.absorb(own, y, np.bool_(False))
