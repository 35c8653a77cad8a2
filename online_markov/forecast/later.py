"""The quantiles of the readings after the next one: which method gives them, and how two are merged."""

import datetime as dt
import math

import numpy as np

from online_markov._core.distribution import Distribution
from online_markov._core.local_time import as_local_times
from online_markov.forecast import paths
from online_markov.forecast.archive import LEARNED
from online_markov.forecast.direct import combiner, inputs, situation, support
from online_markov.forecast.quantile_forecast import FIRST_DECILE, LAST_DECILE, LEVELS, MEDIAN
from online_markov.predictor.context import LIMIT
from online_markov.predictor.scales import FIRST

LATEST = 1e11  # epoch seconds: the latest time that a model accepts
FEWEST_PAIRS = 0.05  # the share of entries that must be learned pairs, or the regression has nothing to fit
FEWEST_ENTRIES = 16  # of the archive; before that, the feed is taken for a random walk
# The direct forecast knows no features. As its median leaves the simulated deciles, it counts as wider.
DISAGREEMENT = 10.0  # times the distance
# A step crosses a change of the clock only this many times the change ahead, as it is then forecast as if it
# were that much nearer or farther.
CLOCK_CHANGE_LEAD = 4


def quantiles(
    state: np.ndarray, following: Distribution, offsets: np.ndarray, zone: dt.tzinfo | None, path_count: int
) -> np.ndarray:
    """A row of quantiles at LEVELS for each step after the first.

    Parameters
    ----------
    state
        The forecaster's.
    following
        The forecast of the next reading, made without features.
    offsets
        The features' part of the guess at each step from the first, or NaN.
    zone
        The local clock's.
    path_count
        How many paths to simulate, if that is needed.
    """
    first = following.ppf(LEVELS)
    steps = _local_steps(state, len(offsets), zone)
    direct = _direct(state, first, steps) if is_ready(state) else _random_walk(first, steps)
    if np.isnan(offsets).all():
        return direct
    return _merge(direct, _simulated(state, offsets, path_count))


def is_ready(state: np.ndarray) -> bool:
    """Whether enough is known of the feed for a direct forecast."""
    model = state["model"]
    return bool(
        model["archive"]["count"][0] >= FEWEST_ENTRIES and model["engine"]["scales"]["moves"][0] >= FIRST
    )


def _direct(state: np.ndarray, following: np.ndarray, steps: np.ndarray) -> np.ndarray:
    now = situation.read(state, steps, following)
    learned = now.status == LEARNED
    if np.count_nonzero(learned[1:] & learned[:-1]) < FEWEST_PAIRS * len(learned):
        return _random_walk(following, steps)
    with np.errstate(over="ignore"):
        return support.restrict(combiner.combine(inputs.assemble(now)).clip(-LIMIT, LIMIT), now)


def _random_walk(following: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The next reading's quantiles, widened by the root of the step."""
    return following[MEDIAN] + np.sqrt(steps)[:, None] * (following - following[MEDIAN]).clip(-LIMIT, LIMIT)


def _local_steps(state: np.ndarray, horizon: int, zone: dt.tzinfo | None) -> np.ndarray:
    """The steps from 2 to `horizon`, counted on the local clock, which may jump on the way."""
    steps = np.arange(2, horizon + 1)
    if zone is None:
        return steps
    model = state["model"][0]
    clock = model["engine"]["context"]["clock"]
    interval = float(clock["interval"])
    time = float(clock["time"] - model["zone"]["shift"])
    if math.isnan(time) or interval == 0:
        return steps
    offsets = as_local_times(np.clip(time + interval * steps, -LATEST, LATEST), len(steps), zone).offsets
    jumps = np.rint((offsets - model["zone"]["utc_offset"]) / interval)
    return steps + np.where(steps >= CLOCK_CHANGE_LEAD * np.abs(jumps), jumps, 0).astype(np.int64)


def _simulated(state: np.ndarray, offsets: np.ndarray, path_count: int) -> np.ndarray:
    readings = paths.simulate(state, offsets, paths.even_draws(len(offsets), path_count))
    return np.sort(np.quantile(readings[1:], LEVELS, axis=1, method="hazen").T)


def _merge(direct: np.ndarray, simulated: np.ndarray) -> np.ndarray:
    """Weigh the two by inverse variance. Where the features point elsewhere, trust the simulation."""
    direct_width, simulated_width = (
        rows[:, LAST_DECILE] - rows[:, FIRST_DECILE] for rows in (direct, simulated)
    )
    distance = np.abs(direct[:, MEDIAN] - simulated[:, MEDIAN])
    direct_width = np.hypot(direct_width, DISAGREEMENT * np.maximum(distance - simulated_width / 2, 0))
    share = np.cos(np.arctan2(direct_width, simulated_width)) ** 2  # s² / (s² + d²), which cannot overflow
    return share[:, None] * direct + (1 - share[:, None]) * simulated
