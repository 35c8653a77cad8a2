"""Each channel's linear relation to all the others, from one running inverse of their second moments.

With P that inverse and z the channels' levels, (P z)[i] is proportional to what is left of channel i
after regressing it on the rest.
"""

import math

import numpy as np

from online_markov._core.jit import Record, inner, layout
from online_markov.detect.kinds import RELATION
from online_markov.predictor.scales import clip

MEMORY = 3000.0  # readings
PRIOR = 1e3  # the most a diagonal entry of P may be: as small a ridge as rounding allows
SETTLE = 32  # readings of a channel before its level and spread are trusted

MEMBER = layout(anchor="f8", unit="f8", count="i8")  # a fixed frame, since a moving one would blur P


@inner
def measure(readings: Record, members: Record, inverse: np.ndarray, work: np.ndarray) -> None:
    """Set each reading's RELATION signal. `work` keeps z and P z for `learn`, intercept last."""
    size, levels, pulls = len(inverse), work[0], work[1]
    for i in range(size - 1):
        reading, member = readings[i], members[i]
        y = reading.y if reading.present else reading.frame.predicted
        levels[i] = clip((y - member.anchor) / member.unit, 1e3) if member.count > 0 else 0.0
    levels[size - 1] = 1.0
    for j in range(size):
        pulls[j] = 0.0
    for i in range(size):
        for j in range(size):
            pulls[j] += inverse[i, j] * levels[i]
    leverage = _dot(levels, pulls)
    for i in range(size - 1):
        count = members[i].count
        if count > SETTLE + 2 * size and inverse[i, i] > 0:
            # The others' own novelty widens the prediction, so that a fault in one is not blamed on all.
            others = max(leverage - pulls[i] * pulls[i] / inverse[i, i], 0.0)
            readings[i].signals[RELATION] = pulls[i] * math.sqrt(
                min(count, MEMORY) / (inverse[i, i] * (1 + others))
            )


@inner
def learn(channels: Record, members: Record, inverse: np.ndarray, work: np.ndarray, weight: float) -> None:
    size, levels, pulls = len(inverse), work[0], work[1]
    leverage, youngest = _dot(levels, pulls), MEMORY
    if not (0 < leverage < 1e30 and inverse[size - 1, size - 1] > 0):  # new, or broken by rounding
        for i in range(size):
            _forget(inverse, i)
        for i in range(size - 1):
            members[i].count = 0
        return
    for i in range(size - 1):
        if members[i].count > 0:
            youngest = min(youngest, members[i].count)
    weight *= min(1.0, 16 * size / (leverage * youngest)) if youngest > 4 * size else 1.0
    root = math.sqrt(weight / (1 + weight * leverage))
    for i in range(size):
        pulls[i] *= root
    for i in range(size):
        own = pulls[i]
        for j in range(size):
            inverse[i, j] = (inverse[i, j] - own * pulls[j]) * (1 + 1 / MEMORY)

    for i in range(size - 1):
        member, sizes = members[i], channels[i].engine.scales
        outgrown = not member.unit / 100 < sizes.spread < member.unit * 100
        if (
            sizes.count < SETTLE
            or member.count == 0
            or outgrown
            or abs(sizes["mean"] - member.anchor) > 300 * member.unit
        ):
            member.anchor, member.unit, member.count = sizes["mean"], sizes.spread, int(sizes.count >= SETTLE)
            _forget(inverse, i)
            continue
        member.count += 1
        if inverse[i, i] > 2 * PRIOR:  # forgetting would blow up a channel that never moves
            for j in range(size):
                inverse[i, j] *= 0.5
                inverse[j, i] *= 0.5


@inner
def _forget(inverse: np.ndarray, i: int) -> None:
    for j in range(len(inverse)):
        inverse[i, j] = inverse[j, i] = 0.0
    inverse[i, i] = PRIOR


@inner
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total
