"""A feed's period: the one that was given or found, and the place of a reading in it."""

import math

import numpy as np

from online_markov._core.jit import Record, inner, layout
from online_markov.predictor import clock, curve, history
from online_markov.predictor.history import LENGTH, ago

DAY = 86_400.0
PROFILE_CELLS = 96
SLOWEST_DAILY = DAY / 4  # seconds between readings; with fewer than four a day, a day has no shape
SHORTEST = 1.5  # readings, which rounds to a period of 2

# A period shows as a dip in the mean absolute difference by lag (the average magnitude difference function).
# Its depth is the share by which the difference lies below its mean over all shorter lags.
LEAST_DEPTH = 0.1
MULTIPLE = 1.5  # times the best lag so far; a longer one may be a multiple of it,
MULTIPLE_MARGIN = 0.05  # and must be this much deeper
BESIDE = 8  # lags on either side, against which a dip's sharpness is judged
SHARP = 5  # standard errors
SHARP_MEMORY = 4000  # readings that count toward those, since the differences forget
# A dip that is not sharp needs more depth: one cycle's share of the readings, within these limits.
BROAD_MEMORY = 6000
MOST_EXTRA_DEPTH = 0.3
TIE = 0.97  # of the best depth, from which the current period is kept
SAME_DIP = 16  # lags within a period over this belong to one dip
DIP_REACH = 12  # a parabola is fitted over a period over this, on either side
LEAST_REACH = 4  # lags
NARROW = 0.9  # a dip this far below the lags LEAST_REACH away needs no parabola
# The period stays while the middle of its dip is within this many lags, plus a period over the second number.
HYSTERESIS = 0.75
HYSTERESIS_SHARE = 500
TINY = 1e-30  # so that a flat feed's differences can be divided by

SEASON = layout(
    given_count="f8",  # the user's period in readings, or 0
    given_seconds="f8",  # or as a duration
    searching="?",
    period="i8",  # in readings, as far as the history reaches; 0 for none
    profile=curve.curve_layout(PROFILE_CELLS),  # the mean reading, given the phase
)


@inner
def review(season: Record, context: Record) -> None:
    """Bring the period in readings up to date."""
    interval = clock.spacing(context.clock)
    period = season.given_count
    if season.searching:
        period = find_period(context.history, season.period)
    elif season.given_seconds > 0 and interval > 0:
        period = season.given_seconds / interval
    season.period = int(period + 0.5) if SHORTEST <= period < LENGTH - 1 else 0


@inner
def phase(season: Record, stamps: Record, t: float, position: int) -> float:
    """A reading's place in the period, from 0 to 1. With times, it is as a rule the time of day."""
    if season.given_count > 0:
        return position / season.given_count % 1.0
    seconds = season.given_seconds
    interval = clock.spacing(stamps)
    if season.searching and interval <= SLOWEST_DAILY and not 0 < season.period * interval < DAY / 2:
        seconds = DAY
    if math.isnan(t):
        t = stamps.time + stamps.interval
    if seconds > 0 and not math.isnan(t):
        return t / seconds % 1.0
    return position % season.period / season.period if season.period > 0 else 0.5


@inner
def usual_reading(past: Record, lag: int, period: int) -> float:
    """The median of the reading at `lag` and one and two periods before, so that a fault has no echo."""
    first = ago(past, lag)
    if lag + 2 * period > min(past.count, history.LENGTH):
        return first
    second = ago(past, lag + period)
    third = ago(past, lag + 2 * period)
    return max(min(first, second), min(max(first, second), third))


@inner
def find_period(past: Record, current: int) -> int:
    """The shortest lag at which the feed clearly repeats, or 0. A tie keeps the current period."""
    differences = past.slow
    stop = min(past.count // 2 + BESIDE, past.count - 1, LENGTH - 2)
    best = 0
    best_depth = current_depth = total = 0.0
    for i in range(max(stop, 0)):
        lag = i + 1
        total += differences[i]
        if lag != current and differences[i] * lag > (1 - LEAST_DEPTH) * (total + TINY):
            continue  # as most lags are too shallow, this saves most of the time
        depth = 1 - differences[i] * lag / (total + TINY)
        if lag == current:
            current_depth = depth
        margin = MULTIPLE_MARGIN if best and lag > MULTIPLE * best else 0.0
        better = depth > max(best_depth + margin, LEAST_DEPTH)
        if better and i > 0 and differences[i] < differences[i - 1] and differences[i] <= differences[i + 1]:
            # A few cycles may match by chance, but seldom much better than at the lags close by.
            beside = min(differences[max(i - BESIDE, 0)], differences[min(i + BESIDE, stop)])
            sharp = (beside - differences[i]) * math.sqrt(min(past.count - i, SHARP_MEMORY)) > SHARP * beside
            if sharp or depth > LEAST_DEPTH + min(lag / min(past.count, BROAD_MEMORY), MOST_EXTRA_DEPTH):
                best = lag
                best_depth = depth
    if (
        current_depth > TIE * best_depth
        and current < MULTIPLE * best
        and abs(current - best) > best // SAME_DIP
    ):
        best = current
    return _middle_of_dip(differences, best, current) if best else 0


@inner
def _middle_of_dip(differences: np.ndarray, lag: int, current: int) -> int:
    """The lowest point of a least-squares parabola, as in a broad dip noise decides which lag is lowest."""
    reach = min(lag // DIP_REACH, LENGTH - 2 - lag)
    at = lag - 1
    if reach < LEAST_REACH or differences[at] < NARROW * min(
        differences[at - LEAST_REACH], differences[at + LEAST_REACH]
    ):
        return lag
    slope = curvature = linear_norm = quadratic_norm = 0.0
    for step in range(-reach, reach + 1):
        quadratic = step * step - reach * (reach + 1) / 3  # centred, so that the two terms are orthogonal
        slope += step * differences[at + step]
        linear_norm += step * step
        curvature += quadratic * differences[at + step]
        quadratic_norm += quadratic * quadratic
    shift = -0.5 * (slope / linear_norm) / (curvature / quadratic_norm) if curvature > 0 else math.inf
    middle = lag + shift if abs(shift) < reach / 2 else lag
    return current if abs(middle - current) < HYSTERESIS + lag / HYSTERESIS_SHARE else int(middle + 0.5)
