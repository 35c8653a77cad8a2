"""Recursive least squares with exponential forgetting, made robust by down-weighting large errors."""

import math

import numpy as np

from online_markov._core.jit import Record, fused, inner, layout

PRIOR = 0.05  # variance of a coefficient before any data
BROKEN_LEVERAGE = 1e30  # one this large, or below 0, shows that rounding has broken the covariance
DEGREES_OF_FREEDOM = 5  # of the Student t whose weights the errors get
LARGEST_ERROR = 1e9  # typical errors, so that its square is safe
LARGEST_LEVERAGE = 100.0  # beyond this, unsure coefficients excuse no more of an error


def linear_layout(size: int) -> np.dtype:
    """A regression on `size` features."""
    return layout(coefficients=("f8", size), covariance=("f8", (size, size)), turn=("i8", 1))


@inner
def predict(linear: Record, features: np.ndarray) -> float:
    """The regression's value at these features."""
    total = 0.0
    for i in range(len(features)):
        total += linear.coefficients[i] * features[i]
    return total


@inner
def learn(
    linear: Record, features: np.ndarray, error: float, scale: float, memory: float, gain: np.ndarray
) -> None:
    """Correct for one `error`, typically of size `scale`. `memory` is in readings; `gain` is scratch."""
    size = len(features)
    covariance = linear.covariance
    leverage = project(covariance, features, scale, gain)
    if not 0 <= leverage < BROKEN_LEVERAGE:
        _reset(linear)
        return
    error = max(-LARGEST_ERROR, min(LARGEST_ERROR, error / scale))
    # An error counts as noise unless the coefficients were unsure enough to explain it.
    excess = (1 / DEGREES_OF_FREEDOM) * error * error / (1 + min(leverage, LARGEST_LEVERAGE))
    root = 1 / math.sqrt(leverage + 1 + excess)
    update_covariance(covariance, gain, root, memory)
    for i in range(size):
        linear.coefficients[i] += gain[i] * root * error

    # Forgetting would blow up the variance of a feature that never moves, so cap each in turn.
    linear.turn[0] = i = (linear.turn[0] + 1) % size
    if covariance[i, i] > PRIOR:
        shrink = math.sqrt(PRIOR / covariance[i, i])
        linear.coefficients[i] *= shrink * shrink  # or, barely held by the data, it creeps for ever
        for j in range(size):
            covariance[i, j] *= shrink
            covariance[j, i] *= shrink


@fused
def project(covariance: np.ndarray, row: np.ndarray, scale: float, gain: np.ndarray) -> float:
    """For x = row / scale, write P x into `gain`, and give the leverage xᵀ P x."""
    size = len(covariance)
    for j in range(size):
        gain[j] = 0.0
    grouped = size - size % 4
    for i in range(0, grouped, 4):  # four rows a pass, so that `gain` is stored a quarter as often
        a, b, c, d = row[i] / scale, row[i + 1] / scale, row[i + 2] / scale, row[i + 3] / scale
        for j in range(size):
            first_two = covariance[i, j] * a + covariance[i + 1, j] * b
            gain[j] += first_two + covariance[i + 2, j] * c + covariance[i + 3, j] * d
    for i in range(grouped, size):
        term = row[i] / scale
        for j in range(size):
            gain[j] += covariance[i, j] * term
    leverage = 0.0
    for i in range(size):
        leverage += gain[i] * (row[i] / scale)
    return leverage


@fused
def update_covariance(covariance: np.ndarray, gain: np.ndarray, root: float, memory: float) -> None:
    """Add a row to P by the Sherman-Morrison formula, and forget a little.

    `gain` is from `project`, and is multiplied by `root`: √(w / (1 + w × leverage)) for a row of weight w.
    """
    size = len(covariance)
    for i in range(size):
        gain[i] *= root
    for i in range(size):
        own = gain[i]
        for j in range(size):
            covariance[i, j] = (covariance[i, j] - own * gain[j]) * (1 + 1 / memory)


@inner
def _reset(linear: Record) -> None:
    for i in range(len(linear.coefficients)):
        linear.coefficients[i] = 0.0
        for j in range(len(linear.coefficients)):
            linear.covariance[i, j] = PRIOR if i == j else 0.0
