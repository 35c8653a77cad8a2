"""Healthy feeds of many kinds.

A feed is a pattern, plus slow wander, noise and habitual bursts, as a sensor and a logger then record it.
The numbers are the ranges of what is drawn. They are wide on purpose: whatever the simulator never does,
the head takes for a fault.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter

from training.detector.draws import (
    Random,
    autoregression,
    chance,
    log_uniform,
    shocks,
    smoothed,
    spell_numbers,
    standardised,
    wave,
)

DAY = 86_400
_START = 1_600_000_000
# Readings a day, and how often each pace is drawn.
_PACES = {24: 0.2, 48: 0.05, 96: 0.07, 144: 0.05, 288: 0.2, 1_440: 0.3, 86_400: 0.13}
_LONGEST_DAY = 1_440  # readings; in a faster feed a day is longer than the simulation


class Feed(NamedTuple):
    values: np.ndarray  # one column for each channel
    times: np.ndarray  # NaN for a feed without times
    period: int  # in readings; 0 for none

    @property
    def day(self) -> int:
        """Readings a day; 0 for a feed without times."""
        return 0 if np.isnan(self.times[0]) else round(DAY / (self.times[1] - self.times[0]))


class Pattern(NamedTuple):
    values: np.ndarray
    period: int = 0


def feed(rng: Random, length: int) -> Feed:
    """A feed of one channel."""
    day = draw_pace(rng)
    pattern = _textbook(rng, length) if chance(rng, 0.14) else series(rng, length, day)
    values, times = pattern.values, draw_times(rng, length, day)
    if chance(rng, 0.15):
        values = _with_gaps(rng, values)
    return Feed(values[:, None], times, pattern.period)


def draw_pace(rng: Random) -> int:
    return int(rng.choice(list(_PACES), p=list(_PACES.values())))


def draw_times(rng: Random, length: int, day: int) -> np.ndarray:
    if chance(rng, 0.3):
        return np.full(length, np.nan)
    return _START + (rng.integers(7 * day) + np.arange(length)) * (DAY / day)


def series(rng: Random, length: int, day: int) -> Pattern:
    """One channel with `day` readings a day, as it is logged."""
    makers = {
        _daily: 0.42,
        _occupied: 0.07,
        _cyclic: 0.14,
        _switching: 0.11,
        _episodic: 0.07,
        _spiky: 0.03,
        _aimless: 0.16,
    }
    maker = list(makers)[rng.choice(len(makers), p=list(makers.values()))]
    if day > _LONGEST_DAY and maker in (_daily, _occupied):
        maker = _aimless
    pattern, period = maker(rng, length, day)
    idles = maker in (_occupied, _switching, _episodic) and chance(rng, 0.5)
    if maker is _spiky:
        values = pattern
    elif idles:  # exactly at rest between spells
        running = pattern > pattern.min() + 0.02 * pattern.std()
        values = pattern + running * _noise(rng, pattern) * rng.random() * chance(rng, 0.8)
    else:
        values = pattern + _wander(rng, length) + _noise(rng, pattern) * chance(rng, 0.93)
        if chance(rng, 0.25):
            bursts, schedule = _bursts(rng, values, day)
            values = values + bursts
            period = schedule or period
        if chance(rng, 0.5):
            values = _with_quirks(rng, values)
        values = _response(rng, standardised(values))
    if chance(rng, 0.3):
        resolution = log_uniform(rng, 0.005, 0.8) * (values.std() + 1e-9)
        values = np.round(values / resolution) * resolution
    if chance(rng, 0.1):
        return Pattern(_compressed(rng, values))
    return Pattern(values, period)


def _daily(rng: Random, length: int, day: int) -> Pattern:
    """Traffic, demand or weather: a daily shape whose size and timing vary, often with weekends."""
    days = np.arange(length) / day + 7 * rng.random()
    slip = log_uniform(rng, 0.001, 0.03) * autoregression(rng, length, day / 2) * chance(rng, 0.6)
    shape = wave(rng, days + gaussian_filter1d(slip, day / 50))
    size = np.exp(log_uniform(rng, 0.01, 0.45) * autoregression(rng, length, day * log_uniform(rng, 0.2, 5)))
    size = smoothed(size, day / 24)
    if chance(rng, 0.5):
        size *= gaussian_filter1d(np.where(days % 7 < 2, rng.uniform(0, 0.9), 1.0), day / 40)
    return Pattern((shape - shape.min() * chance(rng, 0.65)) * size, day)


def _occupied(rng: Random, length: int, day: int) -> Pattern:
    """A room or a tap: in use at random during the working hours, and at rest otherwise."""
    days = np.arange(length) / day + 7 * rng.random()
    slip = log_uniform(rng, 0.001, 0.04) * rng.standard_normal(int(days[-1]) + 1)[days.astype(int)]
    working = np.abs((days + slip) % 1 - 0.5) < rng.uniform(0.15, 0.38)
    if chance(rng, 0.6):
        working &= days % 7 >= 2
    spells = spell_numbers(rng, length, max(day * log_uniform(rng, 0.002, 0.2), 1), log_uniform(rng, 0.7, 3))
    count = spells[-1] + 1
    use = (rng.random(count) < rng.uniform(0.1, 1)) * rng.lognormal(0, log_uniform(rng, 0.01, 0.6), count)
    values = working * use[spells]
    if chance(rng, 0.5):
        values = smoothed(values, max(day * log_uniform(rng, 0.002, 0.1), 1))
    return Pattern(values / (values.std() + 1e-9), day)


def _cyclic(rng: Random, length: int, day: int) -> Pattern:
    """A machine's cycle or a heartbeat, whose pace and size vary."""
    period = log_uniform(rng, 10, 500)
    pace = np.exp(
        log_uniform(rng, 0.001, 0.15) * autoregression(rng, length, period * log_uniform(rng, 0.5, 5))
    )
    size = np.exp(log_uniform(rng, 0.005, 0.25) * autoregression(rng, length, 3 * period))
    return Pattern(wave(rng, np.cumsum(pace / period)) * size, round(period))


def _switching(rng: Random, length: int, day: int) -> Pattern:
    """A pump, a valve or a set point: a few levels, in turn or at random."""
    levels = rng.standard_normal(rng.choice([2, 2, 3, 4]))
    spells = spell_numbers(rng, length, log_uniform(rng, 6, 400), log_uniform(rng, 0.8, 30))
    count = spells[-1] + 1
    states = np.arange(count) % len(levels) if chance(rng, 0.65) else rng.integers(len(levels), size=count)
    scatter = log_uniform(rng, 0.001, 0.3) * rng.standard_normal(count) * chance(rng, 0.6)
    values = (levels[states] + scatter * (states != levels.argmin()))[spells]
    return Pattern(standardised(smoothed(values, log_uniform(rng, 1, 20)) if chance(rng, 0.4) else values))


def _episodic(rng: Random, length: int, day: int) -> Pattern:
    """Rain, or a river after it: clustered events of very unequal size, each of which dies away."""
    clustering = np.exp(rng.uniform(0, 1.4) * autoregression(rng, length, log_uniform(rng, 3, 200)) - 0.5)
    events = rng.random(length) < log_uniform(rng, 0.004, 0.15) * clustering
    values = events * rng.lognormal(0, rng.uniform(0.1, 1), length)
    for _ in range(rng.integers(3)):
        values = smoothed(values, log_uniform(rng, 1, 40))
    return Pattern(values / (values.std() + 1e-9))


def _spiky(rng: Random, length: int, day: int) -> Pattern:
    """Errors or writes to a disk: often nothing, and otherwise of any size over several powers of ten."""
    sizes = np.exp(rng.uniform(1, 2.3) * autoregression(rng, length, log_uniform(rng, 0.1, 3)))
    values = sizes * (rng.random(length) < log_uniform(rng, 0.02, 1))
    return Pattern(values / (values.std() + 1e-9))


def _aimless(rng: Random, length: int, day: int) -> Pattern:
    values = autoregression(rng, length, log_uniform(rng, 0.3, 500))
    return Pattern(
        standardised(gaussian_filter1d(values, log_uniform(rng, 1, 10))) if chance(rng, 0.25) else values
    )


def _textbook(rng: Random, length: int) -> Pattern:
    """The plain processes that people try first."""
    kind = rng.random()
    if kind < 0.62:
        return Pattern(autoregression(rng, length, log_uniform(rng, 0.1, 30), shocks(rng, length)))
    if kind < 0.69:
        return Pattern(np.cumsum(shocks(rng, length)))
    if kind < 0.8:
        return Pattern(rng.poisson(log_uniform(rng, 0.005, 5), length).astype(float))
    if kind < 0.85:
        return Pattern(rng.exponential(1, length) * (rng.random(length) < log_uniform(rng, 0.02, 0.4)))
    if kind < 0.89:
        return Pattern(np.full(length, rng.standard_normal()))
    # A noisy map, whose next reading and noise depend on the last in no linear way.
    gain, bend, noise = rng.uniform(0.5, 2.2), rng.uniform(0.8, 2.6), log_uniform(rng, 0.03, 1)
    swing = rng.uniform(0, 0.8)
    values = rng.standard_normal(length).tolist()
    for i in range(1, length):
        last = values[i - 1]
        values[i] = gain * np.sin(bend * last) + noise * (1 + swing * np.cos(last)) * values[i]
    return Pattern(np.array(values))


def _wander(rng: Random, length: int) -> np.ndarray:
    """Slow changes of level: weather, seasons, growth, and small steps that come often."""
    total = np.zeros(length)
    for _ in range(rng.choice(3, p=[0.3, 0.45, 0.25])):
        slow = autoregression(rng, length, log_uniform(rng, 10, 8_000))
        total += log_uniform(rng, 0.02, 1.2) * (
            smoothed(slow, log_uniform(rng, 1, 30)) if chance(rng, 0.6) else slow
        )
    if chance(rng, 0.12):
        total += np.linspace(0, 2 * rng.standard_normal(), length)
    if chance(rng, 0.1):
        spells = spell_numbers(rng, length, log_uniform(rng, 30, 600), 1.0)
        total += log_uniform(rng, 0.03, 0.7) * rng.standard_normal(spells[-1] + 1)[spells]
    return total


def _noise(rng: Random, pattern: np.ndarray) -> np.ndarray:
    """Noise whose size may cluster in time, and may grow with the pattern."""
    length = len(pattern)
    noise = shocks(rng, length)
    for _ in range(rng.choice(3, p=[0.4, 0.4, 0.2])):
        noise *= np.exp(rng.uniform(0.05, 0.6) * autoregression(rng, length, log_uniform(rng, 2, 2_000)))
    if chance(rng, 0.55):
        noise *= np.exp(np.clip(rng.uniform(0, 0.8) * standardised(pattern), -2, 1.5))
    return log_uniform(rng, 0.005, 1) * autoregression(rng, length, log_uniform(rng, 0.1, 10), noise)


def _bursts(rng: Random, values: np.ndarray, day: int) -> Pattern:
    """Jobs on a schedule, or bursts that come so often that they are the feed's habit."""
    length, period = len(values), 0
    if chance(rng, 0.55):
        period = day if day <= _LONGEST_DAY and chance(rng, 0.6) else int(log_uniform(rng, 10, 600))
        starts = (np.arange(length) + rng.integers(period)) % period == 0
        if chance(rng, 0.3):
            starts &= rng.random(length) < 0.85
    else:
        clustering = np.exp(
            rng.uniform(0, 1.5) * autoregression(rng, length, log_uniform(rng, 10, 500)) - 0.5
        )
        if chance(rng, 0.4):
            clustering *= np.exp(np.clip(standardised(values), -2, 2))
        starts = rng.random(length) < log_uniform(rng, 0.002, 0.05) * clustering
    sizes = starts * rng.lognormal(0, log_uniform(rng, 0.01 if period else 0.05, 0.9), length)
    width = int(log_uniform(rng, 1, 9))
    shape = np.ones(width) if chance(rng, 0.5) else np.exp(-np.arange(4 * width) / (0.5 * width))
    size = np.diff(values).std() * log_uniform(rng, 2, 40) * (1 if chance(rng, 0.85) else -1)
    return Pattern(size * lfilter(shape, [1], sizes), period)


def _with_quirks(rng: Random, values: np.ndarray) -> np.ndarray:
    """Small surprises that real feeds have and nobody calls faults: each is within what the feed has done."""
    values, length = values.copy(), len(values)
    slow = smoothed(values, 30)
    reach = min(np.quantile(np.abs(np.diff(values)), 0.999), 1.5 * slow.std())
    for start in rng.integers(length, size=rng.poisson(length / log_uniform(rng, 400, 3_000))):
        span = slice(start, start + int(log_uniform(rng, 5, 1_500)))
        step = np.arange(1, len(values[span]) + 1)
        shape = np.minimum(step / log_uniform(rng, 0.3, 30), 1)
        shape *= np.minimum(step[::-1] / log_uniform(rng, 1, len(step) + 1), 1)
        if chance(rng, 0.6):
            values[span] += reach * rng.uniform(-0.9, 0.9) * shape
        if chance(rng, 0.5):
            values[span] += (
                (values[span] - slow[span])
                * (log_uniform(rng, 0.5, 1.7) - 1)
                * shape
                * (slow.std() > 0.5 * values.std())
            )
    return values


def _response(rng: Random, values: np.ndarray) -> np.ndarray:
    """How a sensor turns a quantity into a reading: skewed, cut off at an end, counted, or as it is."""
    kind = rng.random()
    if kind < 0.14:
        return np.exp(rng.uniform(0.2, 0.7) * np.clip(values, -5, 5))
    if kind < 0.22:
        return np.maximum(values, np.quantile(values, rng.uniform(0.03, 0.6)))
    if kind < 0.25:
        return np.minimum(values, np.quantile(values, rng.uniform(0.7, 0.98)))
    if kind < 0.32:
        return rng.poisson(log_uniform(rng, 0.1, 300) * np.exp(0.5 * np.clip(values, -4, 4))).astype(float)
    return values


def _compressed(rng: Random, values: np.ndarray) -> np.ndarray:
    """As a historian gives it back: a few stored points, joined by straight lines or held."""
    spells = spell_numbers(rng, len(values), log_uniform(rng, 2, 300), log_uniform(rng, 1.5, 50))
    knots = np.flatnonzero(np.diff(spells, prepend=-1))
    stored = values[: len(knots)] if chance(rng, 0.6) else values[knots]
    if chance(rng, 0.4):
        return stored[np.searchsorted(knots, np.arange(len(values)), "right") - 1]
    lines = np.interp(np.arange(len(values)), np.r_[knots, len(values)], np.r_[stored, stored[0]])
    resolution = log_uniform(rng, 1e-6, 1e-2) * (lines.std() + 1e-9)
    return np.round(lines / resolution) * resolution


def _with_gaps(rng: Random, values: np.ndarray) -> np.ndarray:
    values = values.copy()
    longest = log_uniform(rng, 2, 500)
    for start in rng.integers(len(values), size=int(len(values) * log_uniform(rng, 2e-4, 0.1 / longest) + 1)):
        values[start : start + int(log_uniform(rng, 1, longest))] = np.nan
    return values
