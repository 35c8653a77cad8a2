"""Cubic B-spline binning.

A point `offset` of a cell past node i is spread over nodes i - 1 to i + 2. That adds a variance of
cell² / 3 wherever the point lies, which is what lets a reader undo it.
"""

import numpy as np

from online_markov._core.jit import inner

Weights = tuple[float, float, float, float]


@inner
def weights(offset: float) -> Weights:
    """The shares of the four nodes around a point. They sum to 1."""
    rest = 1.0 - offset
    first, last = rest * rest * rest * (1 / 6), offset * offset * offset * (1 / 6)
    return first, 2 / 3 - offset * offset + 3 * last, 2 / 3 - rest * rest + 3 * first, last


@inner
def weights_below(offset: float) -> Weights:
    """How much of each of the four nodes' splines lies below the point: the integrals of `weights`."""
    rest = 1.0 - offset
    first, last = rest**4 * (1 / 24), offset**4 * (1 / 24)
    return (
        1.0 - first,
        0.5 + offset * (2 / 3 - offset * offset * (1 / 3)) + 3 * last,
        0.5 - rest * (2 / 3 - rest * rest * (1 / 3)) - 3 * first,
        last,
    )


@inner
def add_pair(counts: np.ndarray, at: int, stride: int, across: Weights, along: Weights, mass: float) -> None:
    """Add one pair to the 4 × 4 block of flat `counts` that starts at `at`, with rows `stride` apart."""
    for i in range(4):
        start, share = np.uint64(at + i * stride), mass * across[i]  # unsigned: no negative-index test
        for j in range(4):
            counts[start + np.uint64(j)] += share * along[j]


@inner
def split(position: float, cells: int) -> tuple[int, float]:
    """The cell that holds a `position` in [0, 1], and the offset into it. Anything else goes to an edge."""
    scaled = min(position, 1 - 1e-12) * cells if position > 0 else 0.0
    cell = int(scaled)
    return cell, scaled - cell


@inner
def locate(position: float, cells: int) -> tuple[int, Weights]:
    """The first of the four nodes around a `position` in [0, 1], among cells + 3, and their shares."""
    cell, offset = split(position, cells)
    return cell, weights(offset)
