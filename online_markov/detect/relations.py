"""Each channel's linear relation to the others, now and a little earlier.

All channels share one running inverse P of the second moments of z, which holds each channel's level, its
means over a few earlier spans, and a constant. For the entries B of one channel, the residuals of z[B] after
a regression on all other entries are inverse(P[B, B]) (P z)[B]. So one recursive update gives every channel's
regression, and none of them leans on its own past, which would excuse a slow departure.
"""

import math

import numpy as np

from online_markov._core import least_squares
from online_markov._core.jit import Record, inner, layout
from online_markov.detect import catalogue, guards
from online_markov.predictor.history import ago
from online_markov.predictor.scales import FIRST, clip

SPAN_ENDS = np.array([0, 1, 4, 12])  # The earlier spans are lag 1, lags 2 to 4 and lags 5 to 12.
# Each channel has this many entries of z, its level last. The constant comes after all.
TERMS = len(SPAN_ENDS)
MEMORY = 5_000.0  # Old readings fade over about this many.
_LEVEL_PRIOR = 1e3  # A diagonal entry of P starts at this, which is as small a ridge as rounding allows.
_LAG_PRIOR = 1.0  # Earlier spans get a firmer ridge, since most of them explain nothing.
_MOST_PRIORS = 2  # An entry that has grown to this many times its prior is cut back.
_SHRINK = 0.5  # Its row and its column are then multiplied by this.
_SETTLE = 32  # A channel's level and spread are trusted after this many readings.
_FARTHEST = 1e3  # A level is clipped at this many spreads from its anchor.
_STRAYED = 0.3  # A channel whose mean has gone this share of that way is anchored afresh.
_OUTGROWN = 100.0  # So is one whose spread has changed by this factor.
_OVERDUE = 1.5  # A channel is overdue after this many times its usual absence.
_LOST = 256  # After this many more rows, the relations are learned without it.
_LEAST_RESIDUAL = 0.01  # A standard error is at least this many spreads, so that rounding breaks no relation.
_LARGEST_RELATION = 1e9  # A residual is clipped at this many standard errors, so that sums stay finite.
_MOST_LEVERAGE = 16.0  # A row with over this many times the usual leverage gets less weight.
_ROWS_PER_TERM = 2  # The usual leverage is known once there are this many rows for each entry of z.
_OFFSET_MEMORY = 16  # A channel's offset from its relation is the mean over about this many readings.
_BROKEN = 2.0  # A mean residual of this many standard errors shows a broken relation.
_STEADY = 0.9  # Residuals are an offset, and not scatter, if their mean is this share of their mean size.
_CLEARLY_BROKEN = 6.0  # From this many, noise cannot be taken for the repair of that offset.
_REPAIRED = 0.25  # A residual that undoes an adopted offset to within this share of it is a repair.
_USUAL_SIZE = 0.8  # This is the mean absolute value of a standard normal residual.

# Levels are measured from a fixed anchor, since a moving one would blur P.
MEMBER = layout(
    anchor="f8",
    unit="f8",
    count="i8",  # rows learned
    offset="f8",  # the recent mean of the reading, less what the others imply
    standard_offset="f8",  # the same in standard errors
    standard_size="f8",  # and the mean of its absolute value
    adopted="f8",  # the offset by which the anchor was last moved, until that is repaired
)


def size_for(channels: int) -> int:
    """The length of z. A single channel has no relations."""
    return TERMS * channels + 1 if channels > 1 else 0


def widen(inverse: np.ndarray, channels: int) -> np.ndarray:
    """P for more channels. What is known of the earlier ones is kept."""
    size = size_for(channels)
    wider = np.diag([_prior(i, size) for i in range(size)]).reshape(size, size)
    if len(inverse):
        kept = np.r_[: len(inverse) - 1, size - 1]
        wider[np.ix_(kept, kept)] = inverse
    return wider


@inner
def measure(channels: Record, readings: Record, inverse: np.ndarray, work: np.ndarray) -> None:
    """Set each reading's `relation` and `implied`. The two rows of `work` keep z and P z for `learn`."""
    size = len(inverse)
    terms = work[0]
    pulls = work[1]
    for i in range(len(channels)):
        _fill_terms(channels[i], readings[i], terms[TERMS * i : TERMS * (i + 1)])
    terms[size - 1] = 1.0
    is_complete = not has_lost_channel(channels, readings)
    rows = guards.rows_per_round(channels)
    leverage = least_squares.project(inverse, terms, 1.0, pulls)
    for i in range(len(channels)):
        member = channels[i].member
        reading = readings[i]
        if member.count > (_SETTLE + size) * rows and reading.present and is_complete:
            residual, variance, own_leverage = _eliminate(inverse, pulls, TERMS * i, work[2])
            # The others' own novelty widens the prediction, so that a fault in one is not blamed on all.
            variance *= (1 + max(leverage - own_leverage, 0.0)) / (
                min(member.count, MEMORY * rows) - size / 2
            )
            variance += _LEAST_RESIDUAL**2
            if variance > 0 and math.isfinite(residual):
                reading.relation = clip(residual / math.sqrt(variance), _LARGEST_RELATION)
                reading.implied = reading.y - residual * member.unit
    repaired = _repaired_channel(channels, readings)
    if repaired >= 0:  # The way back is no new fault.
        readings[repaired].repaired = True
        for i in range(len(readings)):
            readings[i].relation = math.nan


@inner
def follow_offsets(channels: Record, readings: Record, is_adopting: bool) -> bool:
    """Take a lasting offset from a relation as normal, or its repair. True if that moved an anchor.

    Regression alone would blend the old relation with the new, and blur both for thousands of readings.
    """
    repaired = _repaired_channel(channels, readings)
    if repaired >= 0:
        member = channels[repaired].member
        member.anchor -= member.adopted
        member.adopted = 0.0
        return True
    adopted = -1
    largest = _BROKEN
    for i in range(len(channels)):
        member = channels[i].member
        reading = readings[i]
        if not math.isnan(reading.relation):
            residual = clip(reading.y - reading.implied, _FARTHEST * member.unit)
            member.offset += (residual - member.offset) / _OFFSET_MEMORY
            member.standard_size += (abs(reading.relation) - member.standard_size) / _OFFSET_MEMORY
            member.standard_offset += (reading.relation - member.standard_offset) / _OFFSET_MEMORY
        size = abs(member.standard_offset)
        if is_adopting and size > largest and size > _STEADY * member.standard_size:
            adopted = i
            largest = size
    if adopted < 0:
        return False
    farthest = channels[adopted].member
    farthest.anchor += farthest.offset
    farthest.adopted = farthest.offset if abs(farthest.standard_offset) > _CLEARLY_BROKEN else 0.0
    for channel in channels:  # One channel's offset showed in the residuals of all.
        channel.member.offset = channel.member.standard_offset = channel.member.standard_size = 0.0
        means = channel.memory.means
        means[catalogue.RELATION_8] = means[catalogue.RELATION_64] = 0.0
        means[catalogue.RELATION_SIZE_16] = min(means[catalogue.RELATION_SIZE_16], _USUAL_SIZE)
    return True


@inner
def is_broken(channel: Record) -> bool:
    """Whether a channel's recent readings have been far from what the others imply."""
    return channel.memory.means[catalogue.RELATION_SIZE_16] > _BROKEN


@inner
def _repaired_channel(channels: Record, readings: Record) -> int:
    """The channel whose reading undoes its adopted offset, or -1."""
    for i in range(len(channels)):
        adopted = channels[i].member.adopted
        if abs(readings[i].y - readings[i].implied + adopted) < _REPAIRED * abs(adopted):
            return i
    return -1


@inner
def learn(channels: Record, inverse: np.ndarray, work: np.ndarray, weight: float) -> None:
    """Add the row that `measure` has just seen, by the Sherman-Morrison formula."""
    size = len(inverse)
    terms = work[0]
    pulls = work[1]
    leverage = _dot(terms[:size], pulls)
    if not 0 < leverage < least_squares.BROKEN_LEVERAGE:
        for i in range(size):
            _reset(inverse, i)
        for i in range(len(channels)):
            channels[i].member.count = 0
        return
    memory = MEMORY * guards.rows_per_round(channels)
    youngest = memory
    for i in range(len(channels)):
        if channels[i].member.count > 0:
            youngest = min(youngest, channels[i].member.count)
    weight *= (
        min(1.0, _MOST_LEVERAGE * size / (leverage * youngest)) if youngest > _ROWS_PER_TERM * size else 1.0
    )
    root = math.sqrt(weight / (1 + weight * leverage))
    least_squares.update_covariance(inverse, pulls, root, memory)
    for i in range(len(channels)):
        _review(channels[i], inverse, TERMS * i)


@inner
def has_lost_channel(channels: Record, readings: Record) -> bool:
    """Whether a channel in the regression is overdue, so that its last value cannot stand in for it."""
    count = 0
    for i in range(len(channels)):
        count += channels[i].member.count > 0 and _is_overdue(channels[i]) and not readings[i].present
    return count > 0


@inner
def drop_silent(channels: Record, inverse: np.ndarray) -> None:
    """Go on without the channels that have been missing for long."""
    for i in range(len(channels)):
        if (
            channels[i].member.count > 0
            and channels[i].guard.absent > _LOST + channels[i].guard.usual_absence
        ):
            _forget_channel(channels[i].member, inverse, TERMS * i)


@inner
def _is_overdue(channel: Record) -> bool:
    return channel.guard.absent >= _OVERDUE * channel.guard.usual_absence


@inner
def _forget_channel(member: Record, inverse: np.ndarray, first: int) -> None:
    """Start afresh on the channel whose entries begin at `first`."""
    member.count = 0
    member.offset = member.standard_offset = member.standard_size = member.adopted = 0.0
    for i in range(first, min(first + TERMS, len(inverse))):
        _forget(inverse, i)


@inner
def _fill_terms(channel: Record, reading: Record, terms: np.ndarray) -> None:
    member = channel.member
    past = channel.engine.context.history
    for k in range(TERMS):
        terms[k] = 0.0
    if member.count == 0:
        return
    level = reading.y if reading.present else ago(past, 1)
    age = int(not reading.present)  # A channel that is not due has the terms of its latest reading.
    terms[TERMS - 1] = clip((level - member.anchor) / member.unit, _FARTHEST)
    # Earlier spans enter as differences from the level, which spans the same space and keeps P well scaled.
    for k in range(TERMS - 1):
        total = 0.0
        for lag in range(SPAN_ENDS[k] + 1, SPAN_ENDS[k + 1] + 1):
            total += ago(past, lag + age) - level
        terms[k] = clip(total / (SPAN_ENDS[k + 1] - SPAN_ENDS[k]) / member.unit, _FARTHEST)


@inner
def _eliminate(
    inverse: np.ndarray, pulls: np.ndarray, first: int, space: np.ndarray
) -> tuple[float, float, float]:
    """Gaussian elimination on one channel's block of P, with P z as its right-hand side.

    Gives the residual of the channel's level, the sum of its squares so far, and the block's leverage.
    """
    width = TERMS + 1
    for row in range(TERMS):
        for column in range(TERMS):
            space[row * width + column] = inverse[first + row, first + column]
        space[row * width + TERMS] = pulls[first + row]
    leverage = pivot = pull = 0.0
    for row in range(TERMS):
        pivot = space[row * width + row]
        pull = space[row * width + TERMS]
        leverage += pull * pull / pivot
        for below in range(row + 1, TERMS):
            ratio = space[below * width + row] / pivot
            for column in range(row + 1, width):
                space[below * width + column] -= ratio * space[row * width + column]
    return pull / pivot, 1 / pivot, leverage


@inner
def _review(channel: Record, inverse: np.ndarray, first: int) -> None:
    """Anchor a channel that is new or has changed beyond recognition, and keep P bounded."""
    member = channel.member
    scales = channel.engine.scales
    alike = member.unit / _OUTGROWN < scales.spread < member.unit * _OUTGROWN
    near = abs(scales["mean"] - member.anchor) < _STRAYED * _FARTHEST * member.unit
    settled = scales.count >= _SETTLE and scales.moves >= FIRST and channel.guard.absent == 0
    if not (member.count > 0 and alike and near):
        _forget_channel(member, inverse, first)
        member.anchor = scales["mean"]
        member.unit = scales.spread
        member.count = int(settled)
        return
    member.count += 1
    for i in range(first, first + TERMS):
        # Forgetting would blow up an entry that never moves.
        if inverse[i, i] > _MOST_PRIORS * _prior(i, len(inverse)):
            for j in range(len(inverse)):
                inverse[i, j] *= _SHRINK
                inverse[j, i] *= _SHRINK


@inner
def _prior(i: int, size: int) -> float:
    return _LEVEL_PRIOR if i % TERMS == TERMS - 1 or i == size - 1 else _LAG_PRIOR


@inner
def _forget(inverse: np.ndarray, i: int) -> None:
    """Take an entry out of the regression: its Schur complement is the inverse for the others alone."""
    if inverse[i, i] > 0:
        for row in range(len(inverse)):
            ratio = inverse[row, i] / inverse[i, i]
            for column in range(len(inverse) if row != i and ratio != 0 else 0):
                inverse[row, column] -= ratio * inverse[i, column]
    _reset(inverse, i)


@inner
def _reset(inverse: np.ndarray, i: int) -> None:
    for j in range(len(inverse)):
        inverse[i, j] = inverse[j, i] = 0.0
    inverse[i, i] = _prior(i, len(inverse))


@inner
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total
