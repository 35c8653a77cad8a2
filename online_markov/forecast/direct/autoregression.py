"""A long autoregression of the feed's moves. It follows oscillations that keep no fixed period."""

import functools

import numpy as np
from scipy.linalg import solve_toeplitz

from online_markov._core.jit import compiled_short
from online_markov.forecast.direct.series import Series

ORDER = 128  # lags, in a long series
READINGS_A_LAG = 16  # the least that a shorter series must have
WINDOW = 4_096  # the latest readings, to which it is fitted
LARGEST_MOVE = 8.0  # typical moves; larger ones are clipped, so that a few spikes do not decide the fit
TAPERED = 0.05  # the share of the window over which the weights fall to 0 at its recent end
RIDGE = 1e-4  # of the moves' variance, so that the equations can be solved for a feed with no noise
FARTHEST = 1_024  # steps, by which its forecast has settled


def predict(series: Series, steps: np.ndarray) -> np.ndarray:
    """The reading after each of `steps`, by a fit to the Yule-Walker equations."""
    moves = np.diff(series.values[-WINDOW:])
    order = min(ORDER, len(moves) // READINGS_A_LAG + 1)
    weighted = moves.clip(-LARGEST_MOVE, LARGEST_MOVE) * series.learned[-len(moves) :] * _taper(len(moves))
    covariances = np.correlate(np.concatenate([weighted, np.zeros(order)]), weighted)
    covariances[0] += RIDGE * (covariances[0] + 1)
    coefficients = solve_toeplitz(covariances[:-1], covariances[1:], check_finite=False)

    steps = np.minimum(steps, FARTHEST)
    future = np.concatenate([moves[-order:], np.zeros(steps.max())])
    _continue(coefficients, future)
    return future[order:].cumsum()[steps - 1]


@functools.lru_cache(1)
def _taper(length: int) -> np.ndarray:
    """Weights that fall to 0 at both ends, as cut-off ends would bias the fit. Later readings weigh more."""
    age = np.arange(length, 0, -1) / length
    return np.sqrt(1 - age) * np.minimum(age / TAPERED, 1)


@compiled_short
def _continue(coefficients: np.ndarray, moves: np.ndarray) -> None:
    for t in range(len(coefficients), len(moves)):
        total = 0.0
        for lag in range(len(coefficients)):
            total += coefficients[lag] * moves[np.uint64(t - 1 - lag)]
        moves[t] = total
