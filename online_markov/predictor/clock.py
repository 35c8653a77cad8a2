"""A feed's timestamps: its usual interval, its gaps, and stamps that repeat or step back."""

import math

from online_markov._core.jit import Record, inner, layout

FIRST_INTERVALS = 4  # before this many, the usual interval is too uncertain to tell a gap by
FIRST_GAP_RATIO = 8  # one of them this much shorter shows that the first was itself a gap
# A stamp comes after a gap if it is this many intervals, plus this many jitters, after the one before.
GAP_INTERVALS = 1.5
GAP_JITTERS = 6
MOST_MISSED = 1e9  # readings in one gap
INTERVAL_MEMORY = 32  # stamps
# One stamp may lengthen the usual interval as if it were this many intervals, plus this many jitters, late.
LATEST_INTERVALS = 0.5
LATEST_JITTERS = 4
FREQUENT_GAPS = 0.08  # the share of stamps after a gap, beyond which the feed has rather slowed down
LEAST_SHARE = 1e-9  # keeps that share clear of slow denormal numbers
PACE_MEMORY = 1024  # readings: long, since many may share one stamp
LONGEST_COUNTED = 32  # intervals of a gap that count toward the pace
SHARED_STAMPS = 0.75  # a pace below this share of the interval means that readings often share a stamp

CLOCK = layout(
    time="f8",  # the latest stamp, in epoch seconds; NaN before the first
    lead="f8",  # how far an earlier stamp lay ahead of it
    interval="f8",  # usual seconds between two stamps that differ
    jitter="f8",  # mean distance from that interval
    pace="f8",  # mean seconds per reading, repeated stamps included
    late="f8",  # the share of recent stamps that came after a gap
    intervals="i8",
    disordered="i8",  # stamps that repeated or stepped back
)


@inner
def skipped(clock: Record, t: float) -> int:
    """How many readings should have come between the latest stamp and `t`."""
    elapsed = _elapsed(clock, t)
    if (
        clock.intervals < FIRST_INTERVALS
        or not elapsed > GAP_INTERVALS * clock.interval + GAP_JITTERS * clock.jitter
    ):
        return 0
    return int(min(elapsed / clock.interval - 0.5, MOST_MISSED))


@inner
def tick(clock: Record, t: float) -> None:
    """Move to the stamp `t`. A reading without one is taken to be on time."""
    if math.isnan(t):
        clock.time += clock.interval
        return
    elapsed = _elapsed(clock, t)
    late = skipped(clock, t) > 0
    if not math.isnan(elapsed):
        clock.lead = max(clock.lead - (t - clock.time), 0.0)
    clock.time = t
    if elapsed <= 0:
        clock.disordered += 1
        clock.pace -= clock.pace / min(clock.intervals + clock.disordered, PACE_MEMORY)
    elif elapsed > 0:
        _learn_interval(clock, elapsed, late)


@inner
def spacing(clock: Record) -> float:
    """Seconds per reading: the usual interval, unless readings often share a stamp."""
    return clock.pace if clock.pace < SHARED_STAMPS * clock.interval else clock.interval


@inner
def _learn_interval(clock: Record, elapsed: float, late: bool) -> None:
    clock.intervals += 1
    if clock.intervals == 1 or (
        clock.intervals <= FIRST_INTERVALS and elapsed < clock.interval / FIRST_GAP_RATIO
    ):
        clock.interval = clock.pace = elapsed
    rate = 1 / min(clock.intervals, INTERVAL_MEMORY)
    clock.late = max(clock.late + rate * (late - clock.late), LEAST_SHARE)
    if not late or clock.late > FREQUENT_GAPS:  # a rare gap says nothing about the usual interval
        error = min(
            elapsed - clock.interval, LATEST_INTERVALS * clock.interval + LATEST_JITTERS * clock.jitter
        )
        clock.jitter += rate * (abs(error) - clock.jitter)
        clock.interval += rate * error
    counted = min(elapsed, LONGEST_COUNTED * clock.interval)
    clock.pace += (counted - clock.pace) / min(clock.intervals + clock.disordered, PACE_MEMORY)


@inner
def _elapsed(clock: Record, t: float) -> float:
    # Coming back from a stray old stamp is no gap.
    elapsed = t - clock.time
    return elapsed - clock.lead if elapsed > clock.lead else elapsed
