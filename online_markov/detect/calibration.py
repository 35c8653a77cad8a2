"""From evidence to a p-value.

The bulk of the evidence's law is the feed's own, read from a histogram. Its far tail is not: there, faults
would outnumber chance and use up the budget. So the evidence that has a p-value of 1e-4 is a constant of the
head, which a quiet feed can lower but nothing can raise. The logarithm of the p-value runs in straight lines between these knots.
"""

import math

import numpy as np

from online_markov._core.jit import Record, inner, layout

SHARES = np.array([0.9, 0.5, 0.1, 1e-2, 1e-3, 1e-4, 1e-5])  # of healthy readings above each knot
# The knots of a typical feed, which a young model starts from. docs/detector.md says how they were set.
TYPICAL = np.array([-13.0, -11.6, -9.0, -5.0, -2.0, 1.8, 6.3])
OWN = 5  # the first knots, which are the feed's own quantiles
_NATS = -np.log(SHARES)
_LEADER = 3  # the knot by which a feed counts as quiet; the next is swayed by its faults
_PULL = 0.8  # of the distance by which that knot lies below the typical, that the tail follows
_MOST_PULL = 4.5
_TRUST = 200 + 1 / SHARES[:OWN]  # readings' worth of belief in each typical knot
_LEAST_GAP = 0.05  # between two knots of the bulk
_LEAST_TAIL_GAP = 1.0  # between the last of those and the tail

_BINS = 128
_LOWEST = -24.0  # evidence at the first bin's lower edge
_BIN_WIDTH = 0.25
_HALF_LIFE = 20_000.0  # readings
_REFRESH_EVERY = 64  # readings
_LONGEST_BURST = 8  # readings of a burst that are counted; the rest are taken for a fault
_BURST_END = 0.02  # the p-value above which a burst is over

CALIBRATION = layout(
    knots=("f8", len(SHARES)),
    histogram=("f4", _BINS),
    count="i8",
    burst="i8",  # rare readings since the last ordinary one
)


@inner
def p_value(calibration: Record, evidence: float) -> float:
    """The share of healthy readings whose evidence is at least this high."""
    knots, k = calibration.knots, 1
    while k < len(SHARES) - 1 and evidence > knots[k]:
        k += 1
    along = (evidence - knots[k - 1]) / (knots[k] - knots[k - 1])
    return math.exp(-min(max(_NATS[k - 1] + along * (_NATS[k] - _NATS[k - 1]), 0.0), 700.0))


@inner
def evidence_at(calibration: Record, p: float) -> float:
    """The inverse of `p_value`."""
    knots, k, nats = calibration.knots, 1, -math.log(max(p, 1e-300))
    while k < len(SHARES) - 1 and nats > _NATS[k]:
        k += 1
    return knots[k - 1] + (nats - _NATS[k - 1]) / (_NATS[k] - _NATS[k - 1]) * (knots[k] - knots[k - 1])


@inner
def learn(calibration: Record, evidence: float, p: float) -> None:
    """Count a reading's evidence, whose p-value was `p`."""
    calibration.burst = 0 if p > _BURST_END else calibration.burst + (p <= SHARES[OWN - 1])
    if calibration.burst > _LONGEST_BURST:
        return
    place = (evidence - _LOWEST) / _BIN_WIDTH
    calibration.histogram[int(min(place, _BINS - 1)) if place > 0 else 0] += 1
    calibration.count += 1
    if calibration.count % _REFRESH_EVERY == 0:
        _refresh(calibration)


@inner
def _refresh(calibration: Record) -> None:
    histogram, knots = calibration.histogram, calibration.knots
    # A young model's evidence still falls as it learns, so its early counts fade faster.
    kept = np.float32(0.5 ** (_REFRESH_EVERY / min(calibration.count + 1_000, _HALF_LIFE)))
    total = 0.0
    for i in range(_BINS):
        histogram[i] = histogram[i] * kept if histogram[i] > 1e-9 else np.float32(0.0)
        total += histogram[i]
    above, k = 0.0, OWN - 1
    for i in range(_BINS - 1, -1, -1):
        while k >= 0 and above + histogram[i] > SHARES[k] * total:
            own = _LOWEST + _BIN_WIDTH * (i + 1 - (SHARES[k] * total - above) / histogram[i])
            knots[k] = own + (TYPICAL[k] - own) * _TRUST[k] / (_TRUST[k] + calibration.count)
            k -= 1
        above += histogram[i]
    pull = max(min(_PULL * (knots[_LEADER] - TYPICAL[_LEADER]), 0.0), -_MOST_PULL)
    for k in range(OWN, len(SHARES)):
        knots[k] = TYPICAL[k] + pull
    for k in range(OWN - 1, -1, -1):
        knots[k] = min(knots[k], knots[k + 1] - (_LEAST_TAIL_GAP if k == OWN - 1 else _LEAST_GAP))
