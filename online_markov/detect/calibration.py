"""From pooled evidence to a p-value, by tracking the evidence's own quantiles.

Each quantile is the one before plus a gap, and each gap is nudged up by a reading above its quantile and
down by one below, until the share above is right. A reading counts the same however far above it is, so a
fault hardly stretches the tail. The gaps start from those of healthy simulated feeds.
"""

import math

import numpy as np

from online_markov._core.jit import Record, inner, layout

SHARES = np.array([0.9, 0.5, 0.1, 1e-2, 1e-3, 1e-4, 1e-5])
FIRST_GAPS = np.array([0.45, 0.40, 0.70, 0.90, 0.80, 0.74, 0.80])
NATS = -np.log(SHARES)
COUNT = len(SHARES)
# Readings' worth of trust in the first gaps, and the most readings that a gap remembers.
TRUST = 8_000 + 150 / SHARES
MEMORY = 20_000 + 400 / SHARES
USUAL = 5  # the index of 1e-4, the default rate
SHORT_BURST, LONGEST_BURST = 10, 48  # readings of a burst that count in full, and at all

CALIBRATION = layout(
    gaps=("f8", COUNT),
    surplus="f8",  # recent bursts above the usual quantile, beyond twice what is due
    burst="i8",  # very odd readings since the last ordinary one
    count="i8",
)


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
def learn(calibration: Record, evidence: float) -> None:
    calibration.count += 1
    # A fault must not desensitise the tail, so a burst counts only for as long as chance could explain.
    share, longest = p_value(calibration, evidence), min(1 + calibration.count // 4_000, LONGEST_BURST)
    calibration.burst = calibration.burst + (share <= 1e-4) if share <= 0.1 else 0
    limit = 0.05 if calibration.burst > longest else 0.0
    quantile = 0.0
    for k in range(COUNT):
        quantile += calibration.gaps[k]
        if SHARES[k] >= limit:
            above = evidence > quantile
            push = (above / SHARES[k] - 1) / min(TRUST[k] + calibration.count, MEMORY[k])
            if SHARES[k] < 0.05 and calibration.burst > SHORT_BURST:
                push *= SHORT_BURST / calibration.burst
            if k == USUAL and calibration.burst <= 3:
                # A surplus of bursts shows a feed unlike the simulated ones, so this gap must move faster.
                push *= 1 + max(calibration.surplus - 2, 0.0) * (calibration.count < TRUST[k])
                calibration.surplus = min(max(calibration.surplus + above - 2 * SHARES[k], 0.0), 8.0)
            gap = calibration.gaps[k] * (1 + push)
            calibration.gaps[k] = min(max(gap, 0.3 * FIRST_GAPS[k]), 30 * FIRST_GAPS[k])


@inner
def among(evidence: float, channels: int) -> float:
    """The highest evidence of several channels, less what being the highest gives it by chance."""
    return evidence if channels == 1 else evidence / (1 + 0.15 * math.log(channels))
