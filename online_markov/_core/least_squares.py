"""Recursive least squares with forgetting, made robust by down-weighting large misses."""

import math

import numpy as np

from online_markov._core.jit import Record, inner, layout

PRIOR = 0.05  # variance of a coefficient before any data


def linear_layout(size: int) -> np.dtype:
    return layout(coefficients=("f8", size), covariance=("f8", (size, size)), turn=("i8", 1))


@inner
def reset(linear: Record) -> None:
    for i in range(len(linear.coefficients)):
        linear.coefficients[i] = 0.0
        for j in range(len(linear.coefficients)):
            linear.covariance[i, j] = PRIOR if i == j else 0.0


@inner
def predict(linear: Record, features: np.ndarray) -> float:
    total = 0.0
    for i in range(len(features)):
        total += linear.coefficients[i] * features[i]
    return total


@inner
def learn(
    linear: Record, features: np.ndarray, error: float, scale: float, memory: float, gain: np.ndarray
) -> None:
    """Correct for one `error`, typically of size `scale`. `memory` is in readings; `gain` is scratch."""
    size, covariance = len(features), linear.covariance
    for j in range(size):
        gain[j] = 0.0
    for i in range(size):
        feature = features[i] / scale
        for j in range(size):
            gain[j] += covariance[i, j] * feature
    leverage = 0.0
    for i in range(size):
        leverage += gain[i] * (features[i] / scale)
    if not 0 <= leverage < 1e30:  # rounding has broken the covariance
        reset(linear)
        return
    error = max(-1e9, min(1e9, error / scale))
    # Student-t weights: a miss counts as noise unless the coefficients were unsure enough to explain it.
    root = 1 / math.sqrt(leverage + 1 + 0.2 * error * error / (1 + min(leverage, 100.0)))
    for i in range(size):
        gain[i] *= root
        linear.coefficients[i] += gain[i] * root * error
    for i in range(size):
        own = gain[i]
        for j in range(size):
            covariance[i, j] = (covariance[i, j] - own * gain[j]) * (1 + 1 / memory)

    # Forgetting would blow up the variance of a feature that never moves, so cap each in turn.
    linear.turn[0] = i = (linear.turn[0] + 1) % size
    if covariance[i, i] > PRIOR:
        shrink = math.sqrt(PRIOR / covariance[i, i])
        linear.coefficients[i] *= shrink * shrink  # or, barely held by the data, it creeps for ever
        for j in range(size):
            covariance[i, j] *= shrink
            covariance[j, i] *= shrink
