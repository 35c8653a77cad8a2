"""Faults to plant in a real feed. Each is sized by the feed's own past, so that it lies beyond its habits."""

import zlib

import numpy as np
from scipy.signal import lfilter

REASONS = {  # the reasons that a person would accept for each fault
    "spike": {"spike"},
    "offset": {"level shift"},
    "drift": {"drift", "level shift"},
    "noisy": {"noisier"},
    "stuck": {"stuck"},
    "muffled": {"quieter"},
    "wrong hours": {"out of season"},
}
FIRST = 1_000  # readings before the first fault
LONGEST = 400  # readings of a fault
SITES = 8  # in each feed


def usual(sizes, share=0.999):
    sizes = np.abs(sizes[np.isfinite(sizes)])
    return float(np.quantile(sizes, share)) if len(sizes) else 0.0


def moving_mean(values, width):
    return np.convolve(values, np.ones(width) / width, "valid")


def faults(past, ahead, day, rng):
    """Each fault that makes sense here, with the readings that replace the start of `ahead`."""
    steps, sign = np.diff(past), rng.choice([-1, 1])
    jump = usual(steps)
    if jump == 0:
        return
    yield "spike", ahead[:8] + sign * 2 * jump * (np.arange(8) == 0)
    yield "offset", ahead[:50] + sign * 2 * jump
    yield "drift", ahead[:200] + sign * 1.5 * usual(past[200:] - past[:-200]) * np.arange(1, 201) / 200
    yield "noisy", ahead[:60] + rng.normal(0, 1.5 * np.sqrt(usual(moving_mean(steps**2, 32), 0.99)), 60)
    longest_run = np.diff(np.flatnonzero(np.r_[True, steps != 0, True])).max()
    if (hold := max(3 * longest_run, 30)) <= LONGEST:
        yield "stuck", np.full(hold, past[-1])
    smooth = lfilter([0.05], [1, -0.95], ahead[:150], zi=[0.95 * past[-1]])[0]
    if np.abs(np.diff(smooth[-65:])).mean() < usual(moving_mean(np.abs(steps), 64), 0.001) / 2:
        yield "muffled", smooth
    if day >= 24 and len(past) > 4 * day:
        length = min(day // 3, LONGEST)
        other = np.r_[past, ahead][len(past) - day // 2 :][:length]
        daily_change = usual(moving_mean(np.abs(past[day:] - past[:-day]), length), 0.95)
        if np.abs(other - ahead[:length]).mean() > 1.5 * daily_change:
            blend = np.minimum(np.arange(1, length + 1) / max(length // 4, 1), 1)
            yield "wrong hours", ahead[:length] * (1 - blend) + other * blend


def sites(name, times, values, excused):
    """(start, faults there), in order. Starts are spread evenly in the logarithm of the feed's age."""
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    day = round(86_400 / np.median(np.diff(times)))
    starts = np.exp(rng.uniform(np.log(FIRST), np.log(len(values) - LONGEST), SITES)).astype(int)
    for start in np.unique(starts).tolist():
        if (
            not excused[start - 8 : start + LONGEST].any()
            and np.isfinite(values[start - 8 : start + 8]).all()
        ):
            past = np.where(excused[:start], np.nan, values[:start])
            found = faults(past, values[start:][:LONGEST], day, rng)
            yield start, [(kind, new) for kind, new in found if np.isfinite(new).all()]
