"""Calibration: a learned density g of where readings fall in their own forecasts, the ranks u = F(reading).

Smoothing makes any kernel estimate a little too wide. The forecast handed out is G(F(y)), with density
g(F(y))·f(y). g is straight between KNOTS, and is stored as its excess over 1, so zeros change nothing.
"""

import math

import numpy as np

from online_markov._core.jit import Record, inner, layout

KNOTS = np.array([0.0, 0.015, 0.05, 0.12, 0.3, 0.5, 0.7, 0.88, 0.95, 0.985, 1.0])
AREAS = np.convolve(np.diff(KNOTS), [0.5, 0.5])  # under each knot's hat
LOWEST, HIGHEST = 0.2, 3.0  # of g

WARP = layout(excess=("f8", len(KNOTS)), updates="i8")


@inner
def apply(excess: np.ndarray, rank: float) -> tuple[float, float]:
    """G and g at a rank."""
    below, j = 0.0, 0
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
        share, j = share - mass, j + 1
    height, slope = 1 + excess[j], (excess[j + 1] - excess[j]) / width
    rank = KNOTS[j] + 2 * share / (height + math.sqrt(max(height * height + 2 * slope * share, 0.0)))
    return max(1e-300, min(1 - 2.0**-53, rank))


@inner
def learn(warp: Record, rank: float) -> None:
    """One step of online EM on the hats' weights."""
    warp.updates += 1
    excess, rate = warp.excess, max(2 / (warp.updates + 150), 0.001)
    height, total = apply(excess, rank)[1], 0.0
    for j in range(len(KNOTS)):
        other = KNOTS[max(j - 1, 0)] if rank < KNOTS[j] else KNOTS[min(j + 1, len(KNOTS) - 1)]
        hat = max((rank - other) / (KNOTS[j] - other), 0.0) if other != KNOTS[j] else 1.0
        # A narrow hat is seldom hit, so it takes smaller steps.
        step = rate * min(AREAS[j] / 0.03, 1.0) * (hat / (AREAS[j] * height) - 1)
        excess[j] = max(LOWEST, min(HIGHEST, (1 + excess[j]) * (1 + step)))
        total += excess[j] * AREAS[j]
    for j in range(len(KNOTS)):
        excess[j] = excess[j] / total - 1
