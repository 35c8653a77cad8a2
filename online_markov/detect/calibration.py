"""From evidence to a p-value.

The bulk of the evidence's law is the feed's own, read from a histogram. Its far tail is not: there, faults
would outnumber chance and use up the budget. So the evidence that has a p-value of 1e-4 has a ceiling.
A quiet feed gets a lower one, for as long as that brings few extra alarms. The logarithm of the p-value runs
in straight lines between the knots.
"""

import math

import numpy as np

from online_markov._core.jit import Record, inner, layout

SHARES = np.array([0.9, 0.5, 0.1, 1e-2, 1e-3, 1e-4, 1e-5])  # of healthy readings above each knot
# The knots of a typical feed, which a young model starts from. docs/method.md says how they were set.
TYPICAL = np.array([-13.0, -11.6, -9.0, -5.0, -1.0, 1.65, 6.3])
OWN = 5  # the first knots, which are the feed's own quantiles
_NATS = -np.log(SHARES)
_PULL = 0.8  # of the distance by which the last two own knots both lie below the typical: the tail follows
_MOST_PULL = 4.5
_HEADROOM = 0.8  # of the ceiling for each factor e in a machine's channels, some of which are always unruly
_CAUTION = 0.5  # of the way to the ceiling, and at least
_LEAST_CAUTION = 1.0  # this, that the tail rises after an alarm which the ceiling would not have raised
_CAUTION_FADE = 5e-5  # a reading, so that such alarms settle at half the default rate
# A heavy tail gives many alarms that only just pass, while a fault passes by far. So a surplus of the former,
# over what the default rate allows, lifts the tail a little above the ceiling.
_MARGINAL = 3.0  # evidence past the tail
_ALLOWED = 0.25e-4  # such alarms a reading, since not every false alarm is marginal
_TOLERATED = 22.0  # of the surplus, since a spell of small real faults looks the same
_LIFT = 0.5  # for each one past that
_MOST_LIFT = 4.0
_YOUNG_LIFT = 2.5  # for a model that has seen nothing, and so cannot know that its feed has a heavy tail
_YOUTH = 700.0  # readings, by which that has halved
# Each channel of a young machine may be the one that does something new, so its tail starts higher still.
_YOUNG_MACHINE = 2.0  # for each factor e in the channels
_MACHINE_YOUTH = 900.0  # rows, by which that is over
_TRUST = 200 + 1 / SHARES[:OWN]  # readings' worth of belief in each typical knot
_LEAST_GAP = 0.05  # between two knots of the bulk
_LEAST_TAIL_GAP = 1.0  # between the last of those and the tail

_BINS = 128
_LOWEST = -24.0  # evidence at the first bin's lower edge
_BIN_WIDTH = 0.25
_HALF_LIFE = 20_000.0  # readings
_REFRESH_EVERY = 64  # readings
_LONGEST_BURST = 32  # readings of a burst that are counted; the rest are taken for a fault
_BURST_END = 0.02  # the p-value above which a burst is over

CALIBRATION = layout(
    knots=("f8", len(SHARES)),
    histogram=("f4", _BINS),
    count="i8",
    caution="f8",
    surplus="f8",
    peak="f8",  # how far this burst has passed the knot for 1e-4; 0 if it has not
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
def learn(calibration: Record, evidence: float, p: float, channels: int) -> None:
    """Count the evidence of a row of so many channels, whose p-value was `p`."""
    tail = calibration.knots[OWN]
    calibration.peak = max(calibration.peak, evidence - tail)
    if p > _BURST_END and calibration.peak > 0:
        room = _ceiling(channels) - tail
        if calibration.peak < room:
            calibration.caution += max(_CAUTION * room, _LEAST_CAUTION)
        elif calibration.peak < _MARGINAL:
            calibration.surplus = min(calibration.surplus + 1, _TOLERATED + _MOST_LIFT / _LIFT)
        calibration.peak = 0.0
    calibration.burst = 0 if p > _BURST_END else calibration.burst + (p <= SHARES[OWN - 1])
    if calibration.burst > _LONGEST_BURST:
        return
    place = (evidence - _LOWEST) / _BIN_WIDTH
    calibration.histogram[int(min(place, _BINS - 1)) if place > 0 else 0] += 1
    calibration.count += 1
    if calibration.count % _REFRESH_EVERY == 0:
        _refresh(calibration, channels)


@inner
def lift(calibration: Record) -> float:
    """How far youth, and a surplus of marginal alarms, lift the tail."""
    young = _YOUNG_LIFT * _YOUTH / (_YOUTH + calibration.count)
    return young + _LIFT * max(calibration.surplus - _TOLERATED, 0.0)


@inner
def _ceiling(channels: int) -> float:
    return TYPICAL[OWN] + _HEADROOM * math.log(channels)


@inner
def _refresh(calibration: Record, channels: int) -> None:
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
    shortfall = min(TYPICAL[OWN - 2] - knots[OWN - 2], TYPICAL[OWN - 1] - knots[OWN - 1])
    calibration.caution = max(calibration.caution - _CAUTION_FADE * _REFRESH_EVERY, 0.0)
    calibration.surplus = max(calibration.surplus - _ALLOWED * _REFRESH_EVERY, 0.0)
    lowered = TYPICAL[OWN] - min(max(_PULL * shortfall, 0.0), _MOST_PULL)
    tail = min(lowered + calibration.caution, _ceiling(channels)) + lift(calibration)
    tail += _YOUNG_MACHINE * math.log(channels) * max(1 - calibration.count / _MACHINE_YOUTH, 0.0)
    for k in range(OWN, len(SHARES)):
        knots[k] = tail + TYPICAL[k] - TYPICAL[OWN]
    for k in range(OWN - 1, -1, -1):
        knots[k] = min(knots[k], knots[k + 1] - (_LEAST_TAIL_GAP if k == OWN - 1 else _LEAST_GAP))
