"""A smooth function on [0, 1], fitted one point at a time: the mean of the next reading given u."""

import numpy as np

from online_markov._core import spline
from online_markov._core.jit import Record, inner, layout


def curve_layout(cells: int) -> np.dtype:
    """A cubic B-spline over this many cells."""
    return layout(heights=("f8", cells + 3), counts=("f4", cells + 3))


@inner
def height(curve: Record, u: float, unseen: float) -> float:
    """The curve at `u`. Nodes without data stand at `unseen`."""
    node, shares = spline.locate(u, len(curve.heights) - 3)
    total = unseen
    for i in range(4):
        if curve.counts[node + i] > 0:
            total += shares[i] * (curve.heights[node + i] - unseen)
    return total


@inner
def fit(curve: Record, u: float, unseen: float, error: float, memory: float) -> None:
    """Correct for one `error` at `u`. Each node averages over its last `memory` points."""
    node, shares = spline.locate(u, len(curve.heights) - 3)
    for i in range(4):
        if not curve.counts[node + i] > 0:
            curve.heights[node + i] = unseen
        curve.counts[node + i] = min(curve.counts[node + i] + shares[i], memory)
        curve.heights[node + i] += error * shares[i] / (0.5 * curve.counts[node + i] + 0.5)


@inner
def forget(curve: Record, u: float) -> None:
    """Drop what is known around `u`."""
    node = spline.split(u, len(curve.heights) - 3)[0]
    for i in range(4):
        curve.counts[node + i] = 0.0
