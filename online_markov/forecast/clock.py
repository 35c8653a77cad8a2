"""A feed's timestamps: its usual interval, its gaps, and stamps that repeat or step back."""

import math

from online_markov.jit import Record, inner, layout

CLOCK = layout(
    time="f8",  # the latest stamp, in epoch seconds; NaN before the first
    interval="f8",  # usual seconds between two stamps that differ
    jitter="f8",  # mean distance from that interval
    pace="f8",  # mean seconds per reading, repeated stamps included
    intervals="i8",
    disordered="i8",  # stamps that repeated or stepped back
)


@inner
def skipped(clock: Record, t: float) -> int:
    """How many readings should have come between the latest stamp and `t`."""
    elapsed = t - clock.time
    if clock.intervals < 4 or not elapsed > 1.5 * clock.interval + 6 * clock.jitter:
        return 0
    return int(min(elapsed / clock.interval - 0.5, 1e9))


@inner
def tick(clock: Record, t: float) -> None:
    """Move to the stamp `t`. A reading without one is taken to be on time."""
    if math.isnan(t):
        clock.time += clock.interval
        return
    elapsed = t - clock.time
    clock.time = t
    if elapsed <= 0:
        clock.disordered += 1
        clock.pace -= clock.pace / min(clock.intervals + clock.disordered, 1024)
    elif elapsed > 0:
        clock.intervals += 1
        if clock.intervals == 1 or (clock.intervals <= 4 and elapsed < clock.interval / 8):
            clock.interval = clock.pace = elapsed  # the first interval may itself be a gap
        rate = 1 / min(clock.intervals, 32)
        error = min(elapsed - clock.interval, 0.5 * clock.interval + 4 * clock.jitter)
        clock.jitter += rate * (abs(error) - clock.jitter)
        clock.interval += rate * error
        counted = min(elapsed, 32 * clock.interval)
        clock.pace += (counted - clock.pace) / min(clock.intervals + clock.disordered, 1024)
