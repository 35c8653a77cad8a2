"""Calibration: a learned density g of where readings fall in their own forecasts, the ranks u = F(reading).

Smoothing makes any kernel estimate a little too wide. The forecast handed out is G(F(y)), with density
g(F(y))·f(y). g is piecewise linear: a sum of triangular basis functions (hats), one at each of KNOTS. It is
stored as its excess over 1, so zeros change nothing.
"""

import math

import numpy as np

from online_markov._core.jit import Record, inner, layout

KNOTS = np.array([0.0, 0.015, 0.05, 0.12, 0.3, 0.5, 0.7, 0.88, 0.95, 0.985, 1.0])
AREAS = np.convolve(np.diff(KNOTS), [0.5, 0.5])  # under each knot's hat
LOWEST = 0.2  # of g, so that no reading becomes far less likely than the mixture says
HIGHEST = 3.0  # of g, so that a run of like ranks cannot make the forecast a spike
LEAST_RANK = 1e-300  # with the next, keeps a rank strictly between 0 and 1, where it has a quantile
GREATEST_RANK = 1 - 2.0**-53
EXCESS_RANGE = (-0.999, 100.0)  # wide of what those limits allow, once g is scaled to an area of 1
# The step of online EM falls as FIRST_RATE / (updates + RATE_DELAY), but keeps following the feed.
FIRST_RATE = 2
RATE_DELAY = 150
LEAST_RATE = 0.001
NARROW_HAT = 0.03  # the area below which a hat is seldom hit, and takes smaller steps

CALIBRATION = layout(excess=("f8", len(KNOTS)), updates="i8")


@inner
def apply(excess: np.ndarray, rank: float) -> tuple[float, float]:
    """G and g at a rank."""
    below = 0.0
    j = 0
    while j < len(KNOTS) - 2 and rank > KNOTS[j + 1]:
        below += 0.5 * (excess[j] + excess[j + 1]) * (KNOTS[j + 1] - KNOTS[j])
        j += 1
    height = excess[j] + (excess[j + 1] - excess[j]) * (rank - KNOTS[j]) / (KNOTS[j + 1] - KNOTS[j])
    below += 0.5 * (excess[j] + height) * (rank - KNOTS[j])
    return min(rank + below, 1.0), 1 + height


@inner
def invert(excess: np.ndarray, share: float) -> float:
    """The rank at which G reaches `share`."""
    j = 0
    while True:
        width = KNOTS[j + 1] - KNOTS[j]
        mass = (1 + 0.5 * (excess[j] + excess[j + 1])) * width
        if share <= mass or j == len(KNOTS) - 2:
            break
        share -= mass
        j += 1
    height = 1 + excess[j]
    slope = (excess[j + 1] - excess[j]) / width
    rank = KNOTS[j] + 2 * share / (height + math.sqrt(max(height * height + 2 * slope * share, 0.0)))
    return max(LEAST_RANK, min(GREATEST_RANK, rank))


@inner
def learn(calibration: Record, rank: float) -> None:
    """One step of online EM on the hats' weights."""
    calibration.updates += 1
    excess = calibration.excess
    rate = max(FIRST_RATE / (calibration.updates + RATE_DELAY), LEAST_RATE)
    height = apply(excess, rank)[1]
    total = 0.0
    for j in range(len(KNOTS)):
        other = KNOTS[max(j - 1, 0)] if rank < KNOTS[j] else KNOTS[min(j + 1, len(KNOTS) - 1)]
        hat = max((rank - other) / (KNOTS[j] - other), 0.0) if other != KNOTS[j] else 1.0
        step = rate * min(AREAS[j] / NARROW_HAT, 1.0) * (hat / (AREAS[j] * height) - 1)
        excess[j] = max(LOWEST, min(HIGHEST, (1 + excess[j]) * (1 + step)))
        total += excess[j] * AREAS[j]
    for j in range(len(KNOTS)):
        excess[j] = excess[j] / total - 1
