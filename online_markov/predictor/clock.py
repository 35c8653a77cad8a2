"""A feed's timestamps: its usual interval, its gaps, and stamps that repeat or step back."""

import math

from online_markov._core.jit import Record, inner, layout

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
    if clock.intervals < 4 or not elapsed > 1.5 * clock.interval + 6 * clock.jitter:
        return 0
    return int(min(elapsed / clock.interval - 0.5, 1e9))


@inner
def tick(clock: Record, t: float) -> None:
    """Move to the stamp `t`. A reading without one is taken to be on time."""
    if math.isnan(t):
        clock.time += clock.interval
        return
    elapsed, late = _elapsed(clock, t), skipped(clock, t) > 0
    if not math.isnan(elapsed):
        clock.lead = max(clock.lead - (t - clock.time), 0.0)
    clock.time = t
    if elapsed <= 0:
        clock.disordered += 1
        clock.pace -= clock.pace / min(clock.intervals + clock.disordered, 1024)
    elif elapsed > 0:
        clock.intervals += 1
        if clock.intervals == 1 or (clock.intervals <= 4 and elapsed < clock.interval / 8):
            clock.interval = clock.pace = elapsed  # the first interval may itself be a gap
        rate = 1 / min(clock.intervals, 32)
        clock.late = max(clock.late + rate * (late - clock.late), 1e-9)
        if not late or clock.late > 0.08:  # a rare gap says nothing about the usual interval
            error = min(elapsed - clock.interval, 0.5 * clock.interval + 4 * clock.jitter)
            clock.jitter += rate * (abs(error) - clock.jitter)
            clock.interval += rate * error
        counted = min(elapsed, 32 * clock.interval)
        clock.pace += (counted - clock.pace) / min(clock.intervals + clock.disordered, 1024)


@inner
def spacing(clock: Record) -> float:
    """Seconds per reading: the usual interval, unless readings often share a stamp."""
    return clock.pace if clock.pace < 0.75 * clock.interval else clock.interval


@inner
def _elapsed(clock: Record, t: float) -> float:
    # Coming back from a stray old stamp is no gap.
    elapsed = t - clock.time
    return elapsed - clock.lead if elapsed > clock.lead else elapsed
