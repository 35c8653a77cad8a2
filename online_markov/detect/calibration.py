"""From pooled evidence to a p-value, by tracking the evidence's own quantiles.

Each quantile is the one before plus a gap, and each gap is nudged up by a reading above its quantile and
down by one below, until the share above is right. A reading counts the same however far above it is, so a
fault cannot stretch the tail. The gaps start from those of healthy simulated feeds.
"""

import math

import numpy as np

from online_markov.jit import Record, inner, layout

SHARES = np.array([0.9, 0.5, 0.1, 1e-2, 1e-3, 1e-4, 1e-5])
FIRST_GAPS = np.array([0.42, 0.38, 0.7, 0.95, 0.85, 0.75, 0.75])
NATS = -np.log(SHARES)
COUNT = len(SHARES)
# Readings' worth of trust in the first gaps, and the most readings that a gap remembers.
TRUST = 500 + 40 / SHARES
MEMORY = 5_000 + 200 / SHARES

CALIBRATION = layout(gaps=("f8", COUNT), count="i8")


@inner
def p_value(calibration: Record, evidence: float) -> float:
    """Its logarithm runs in straight lines between the quantiles, and on beyond the last."""
    below = passed = 0.0
    for k in range(COUNT):
        gap = calibration.gaps[k]
        if evidence <= below + gap or k == COUNT - 1:
            return math.exp(-min(passed + (evidence - below) / gap * (NATS[k] - passed), 700.0))
        below, passed = below + gap, NATS[k]
    return 1.0


@inner
def learn(calibration: Record, evidence: float, limit: float) -> None:
    """Take in one reading. Quantiles whose share is below `limit` leave it out."""
    calibration.count += 1
    quantile = 0.0
    for k in range(COUNT):
        quantile += calibration.gaps[k]
        if SHARES[k] >= limit:
            push = (evidence > quantile) / SHARES[k] - 1
            gap = calibration.gaps[k] * (1 + push / min(TRUST[k] + calibration.count, MEMORY[k]))
            calibration.gaps[k] = min(max(gap, 0.5 * FIRST_GAPS[k]), 30 * FIRST_GAPS[k])


@inner
def tempered(evidence: float, count: int) -> float:
    """Evidence from ranks that rest on `count` readings. Short histories overstate how rare a value is."""
    return evidence / (1 + 100 / (count + 100))


@inner
def among(evidence: float, channels: int) -> float:
    """The highest evidence of several channels, less what being the highest gives it by chance."""
    return evidence if channels == 1 else evidence / (1 + 0.15 * math.log(channels))
