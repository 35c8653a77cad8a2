"""Simulated feeds on which the forecaster's combiner is fitted. No real series is used."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter

MONDAY = 1_704_067_200.0  # 1 January 2024
DAY = 86_400.0
INTERVALS = (1.0, 20.0, 60.0, 300.0, 900.0, 1_800.0, 3_600.0, DAY)  # seconds
INTERVAL_SHARES = (0.09, 0.02, 0.3, 0.11, 0.08, 0.07, 0.3, 0.03)
YOUNG_SHARE = 0.2  # of feeds that are short
UNTIMED_SHARE = 0.15
FOREIGN_CLOCK_SHARE = 0.25  # of feeds whose stamps are not in local time
IRREGULAR_SHARE = 0.04  # of feeds that send only some of their readings


class Span(NamedTuple):
    """When a feed runs. It starts at midnight."""

    length: int  # in readings
    day: float  # likewise
    weekday: int  # of its first day, from 0 for Monday


class Feed(NamedTuple):
    values: np.ndarray  # NaN where missing
    times: np.ndarray  # all NaN for a feed with no times


def simulate(rng: Generator) -> Feed:
    """One feed of a random kind, pace and length, as a sensor would report it."""
    interval = rng.choice(INTERVALS, p=INTERVAL_SHARES)
    length = _length(rng, interval)
    day = DAY / interval if 1 < interval < DAY else rng.choice([7, 365, log_uniform(rng, 5, 600)])
    span = Span(length, day, int(rng.integers(7)))
    shares = {
        weather: 0.21,
        traffic: 0.24,
        sun: 0.06,
        occupancy: 0.12,
        controller: 0.09,
        machine: 0.14,
        chain: 0.08,
        showers: 0.04,
        counter: 0.02,
    }
    values = list(shares)[rng.choice(len(shares), p=list(shares.values()))](rng, span)
    offset = rng.integers(-10, 11) * 3_600.0 * (rng.random() < FOREIGN_CLOCK_SHARE)
    times = MONDAY + DAY * span.weekday + offset + interval * np.arange(length)
    if rng.random() < UNTIMED_SHARE:
        times[:] = np.nan
    irregular = rng.random() < IRREGULAR_SHARE and length > 400
    sent = rng.random(length) < (rng.uniform(0.4, 0.9) if irregular else 1)
    return Feed(_measure(rng, values)[sent], times[sent])


def simulate_schedule(rng: Generator) -> Feed:
    """A fast feed that follows the working week, over three to four weeks."""
    interval = rng.choice([60.0, 120.0, 300.0])
    span = Span(int(rng.uniform(20, 28) * DAY / interval), DAY / interval, int(rng.integers(7)))
    values = occupancy(rng, span, by_timer=rng.random() < 0.35) if rng.random() < 0.75 else traffic(rng, span)
    return Feed(_measure(rng, values), MONDAY + DAY * span.weekday + interval * np.arange(span.length))


def _length(rng: Generator, interval: float) -> int:
    """Fast feeds run longer, to show their days and their weeks."""
    if rng.random() < YOUNG_SHARE:
        return int(log_uniform(rng, 40, 3_000))
    longest = {20.0: 80_000, 60.0: 22_000}.get(interval, 9_000)
    return int(rng.integers(3_000, longest))


def weather(rng: Generator, span: Span) -> np.ndarray:
    """A smooth daily cycle of changing strength, over fronts that last days, and a year."""
    length, day, _ = span
    strength = np.exp(rng.uniform(0, 0.6) * red_noise(rng, length, day * rng.uniform(0.3, 3)))
    values = log_uniform(rng, 0.1, 4) * strength * cycle(rng, length, day, rng.uniform(0.04, 0.15))
    fronts = red_noise(rng, length, day * log_uniform(rng, 0.2, 6), heavy=rng.random() < 0.6)
    values += lag(fronts, day * log_uniform(rng, 0.005, 0.15))
    values += rng.uniform(0, 2) * red_noise(rng, length, day * 60)
    values += log_uniform(rng, 0.01, 0.6) * red_noise(rng, length, log_uniform(rng, 0.2, 5), heavy=True)
    if rng.random() < 0.2:
        values += level_shifts(rng, length)
    if rng.random() < 0.06:
        return (values * rng.uniform(30, 90)) % 360  # a wind vane
    return np.exp(rng.uniform(0.1, 0.6) * standardise(values)) if rng.random() < 0.3 else values


def traffic(rng: Generator, span: Span) -> np.ndarray:
    """Demand or load: a detailed daily shape, weekends, scheduled jobs, bursts and noise."""
    length, day, _ = span
    values = cycle(rng, length, day, log_uniform(rng, 0.01, 0.1))
    values += log_uniform(rng, 0.01, 0.3) * cycle(rng, length, day, log_uniform(rng, 0.0005, 0.01))
    if rng.random() < 0.6:
        other = (
            rng.uniform(0.3, 1) * values + rng.uniform(0, 0.6) * cycle(rng, length, day, 0.06) - rng.random()
        )
        values += lag(days_off(rng, span), day / 24) * (other - values)
    values *= log_uniform(rng, 0.15, 2)
    for memory in (0.02, 0.2, 4):
        size = log_uniform(rng, 0.01, 0.4)
        values += size * red_noise(rng, length, day * memory * log_uniform(rng, 0.3, 3), rng.random() < 0.5)
    if rng.random() < 0.3:
        values += log_uniform(rng, 0.1, 1) * level_shifts(rng, length)
    values = np.exp(rng.uniform(0.1, 0.7) * values)
    size = values.std() * log_uniform(rng, 0.02, 1.2)
    noise = red_noise(rng, length, log_uniform(rng, 0.1, 3), heavy=rng.random() < 0.6)
    values += size * noise * (values / values.mean()) ** rng.uniform(0, 1)
    if rng.random() < 0.45:
        values += size * log_uniform(rng, 0.5, 10) * scheduled_jobs(rng, length)
    if rng.random() < 0.5:
        values += size * log_uniform(rng, 1, 10) * bursts(rng, length)
    if rng.random() < 0.1:
        return rng.poisson(np.maximum(values, 0) / np.abs(values).mean() * log_uniform(rng, 0.3, 50)) * 1.0
    return values


def sun(rng: Generator, span: Span) -> np.ndarray:
    """Zero at night, and dimmed by clouds by day."""
    length, day, _ = span
    days = np.arange(length) / day + rng.uniform(0, 365)
    height = np.sin(2 * np.pi * days) + rng.uniform(0, 0.45) * np.sin(2 * np.pi * days / 365)
    clouds = red_noise(rng, length, day * log_uniform(rng, 0.1, 1.5))
    clouds += rng.uniform(0.1, 0.7) * red_noise(rng, length, log_uniform(rng, 0.5, 8), heavy=True)
    clear = 0.15 + 0.85 / (1 + np.exp(-rng.uniform(0.5, 3) * (clouds + rng.uniform(-0.5, 1.5))))
    values = np.maximum(height, 0) ** rng.uniform(1, 1.4) * clear
    return values + log_uniform(rng, 1e-4, 0.01) * rng.standard_normal(length) * (rng.random() < 0.35)


def occupancy(rng: Generator, span: Span, by_timer: bool = True) -> np.ndarray:
    """A room or a plant that is used in working hours, seen at once or through a slow response."""
    length, day, _ = span
    index, phase = np.divmod(np.arange(length) / day, 1)
    index = index.astype(int)
    lateness = log_uniform(rng, 0.001, 0.04) * rng.standard_normal((2, index[-1] + 1))
    if not by_timer:  # people vary by a quarter of an hour or more, and now and then by hours
        lateness += log_uniform(rng, 0.008, 0.03) * rng.standard_t(2, lateness.shape)
    used = (phase > 0.3 + lateness[0, index]) & (phase < rng.uniform(0.55, 0.85) + lateness[1, index])
    if rng.random() < 0.8:
        used &= days_off(rng, span) == 0
    present = red_noise(rng, length, day * log_uniform(rng, 0.02, 0.2)) > rng.uniform(-3, -0.5)
    values = (
        used * present * np.exp(rng.uniform(0, 0.4) * red_noise(rng, length, day * log_uniform(rng, 0.03, 1)))
    )
    if rng.random() < 0.6:
        values = lag(values, day * log_uniform(rng, 0.01, 0.25))
        values += log_uniform(rng, 0.03, 1.5) * lag(red_noise(rng, length, day * 2, heavy=True), day / 30)
    elif rng.random() < 0.5:
        return values + rng.uniform(0, 0.5) * sun(rng, span)
    return values + log_uniform(rng, 0.002, 0.1) * red_noise(rng, length, log_uniform(rng, 0.2, 3))


def controller(rng: Generator, span: Span) -> np.ndarray:
    """A tank or a thermostat under on-off control: its level, its pump's flow, or a pressure."""
    length, day, _ = span
    demand = rng.uniform(0, 0.5) * cycle(rng, length, day, 0.06)
    demand = np.exp(demand + rng.uniform(0.02, 0.4) * red_noise(rng, length, log_uniform(rng, 1, 300)))
    drain = 1 / log_uniform(rng, 3, 80)
    supply = drain * demand.mean() * rng.uniform(1.3, 4)
    levels = np.empty(length)
    running = np.empty(length)
    level = 0.5
    on = False
    for t, drawn in enumerate((drain * demand).tolist()):
        on = level < 0 or (on and level < 1)
        level = max(level + supply * on - drawn, -1)
        levels[t] = level
        running[t] = on
    noise = log_uniform(rng, 0.003, 0.1) * rng.standard_normal(length)
    views = (
        lag(levels, log_uniform(rng, 0.1, 5)) + noise,
        running * (1 + noise - 0.1 * levels),
        running - rng.random() * demand + levels * rng.random() + noise,
    )
    return views[rng.integers(3)]


def machine(rng: Generator, span: Span) -> np.ndarray:
    """No calendar: noise with memory at several scales, drift, oscillation and changes of set point."""
    length = span.length
    values = log_uniform(rng, 0.02, 2) * red_noise(rng, length, log_uniform(rng, 0.1, 3), rng.random() < 0.4)
    for _ in range(rng.integers(3)):
        slow = red_noise(rng, length, log_uniform(rng, 3, 5_000), rng.random() < 0.5)
        values += log_uniform(rng, 0.1, 5) * lag(slow, log_uniform(rng, 0.1, 30))
    if rng.random() < 0.45:
        pace = np.exp(log_uniform(rng, 0.001, 0.2) * red_noise(rng, length, log_uniform(rng, 3, 300)))
        turns = np.cumsum(pace) / log_uniform(rng, 2, 200)
        shape = cycle(rng, 256, 256, log_uniform(rng, 0.02, 0.3))
        strength = np.exp(rng.uniform(0, 0.5) * red_noise(rng, length, log_uniform(rng, 20, 500)))
        values += log_uniform(rng, 0.3, 5) * strength * shape[(turns * 256).astype(int) % 256]
    if rng.random() < 0.15:  # beats, as of tides
        turns = np.arange(length) / log_uniform(rng, 5, 100)
        beats = np.sin(2 * np.pi * turns) + rng.random() * np.sin(2 * np.pi * turns * rng.uniform(0.4, 1.1))
        values += log_uniform(rng, 0.3, 5) * beats
    if rng.random() < 0.35:
        values += log_uniform(rng, 0.5, 10) * lag(level_shifts(rng, length), log_uniform(rng, 0.1, 30))
    if rng.random() < 0.25:
        values += log_uniform(rng, 1, 10) * bursts(rng, length)
    if rng.random() < 0.15:
        values += log_uniform(rng, 1, 10) * scheduled_jobs(rng, length)
    return values


def chain(rng: Generator, span: Span) -> np.ndarray:
    """A nonlinear Markov process: a random map with noise, which may vary in size or have two peaks."""
    length = span.length
    slope, bend, frequency, shift = rng.uniform([-0.5, 0, 0.3, 0], [0.95, 2, 2.5, 6.3]).tolist()
    if rng.random() < 0.35:  # a plain autoregression
        slope = 1 - log_uniform(rng, 0.002, 1)
        bend = 0.0
    size = log_uniform(rng, 0.05, 1)
    varying = rng.random() * (rng.random() < 0.4)
    shocks = rng.standard_normal(length) + (rng.random() < 0.3) * rng.choice([-3, 3], length)
    values = np.empty(length)
    x = 0.0
    for t, shock in enumerate(shocks.tolist()):
        values[t] = x = (
            slope * x + bend * np.sin(frequency * x + shift) + size * (1 + varying * np.cos(x)) * shock
        )
    return values


def showers(rng: Generator, span: Span) -> np.ndarray:
    """Exactly zero most of the time, or a quick rise and a slow fall, as of a river after rain."""
    length = span.length
    wet = np.maximum(red_noise(rng, length, log_uniform(rng, 2, 40)) - rng.uniform(0.3, 1.8), 0)
    values = wet * rng.exponential(1, length) ** rng.uniform(0.3, 1.3)
    return values if rng.random() < 0.6 else lag(values, log_uniform(rng, 3, 200))


def counter(rng: Generator, span: Span) -> np.ndarray:
    """A meter's running total, which may wrap."""
    total = np.cumsum(np.abs(traffic(rng, span)))
    return total % (total[-1] / log_uniform(rng, 3, 100)) if rng.random() < 0.3 else total


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def standardise(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / (values.std() + 1e-12)


def lag(values: np.ndarray, memory: float) -> np.ndarray:
    """A first-order lag with a time constant of `memory` readings."""
    kept = np.exp(-1 / memory)
    return lfilter([1 - kept], [1, -kept], values - values[0]) + values[0]


def red_noise(rng: Generator, length: int, memory: float, heavy: bool = False) -> np.ndarray:
    """An AR(1) process of about unit variance. Heavy shocks have Student-t tails and a varying size."""
    shocks = rng.standard_normal(length)
    if heavy:
        size = np.exp(rng.uniform(0, 0.8) * red_noise(rng, length, log_uniform(rng, 5, 1_000)))
        shocks = standardise(size * rng.standard_t(rng.uniform(2.5, 8), length))
    kept = np.exp(-1 / memory)
    return lfilter([np.sqrt(1 - kept**2)], [1, -kept], shocks, zi=[kept * rng.standard_normal()])[0]


def cycle(rng: Generator, length: int, period: float, smoothness: float) -> np.ndarray:
    """A random periodic shape, smooth over that share of its period, which may change slowly."""
    points = 2_048
    frequencies = np.arange(points // 2 + 1)
    spectrum = np.exp(-0.5 * (2 * np.pi * smoothness * (frequencies - 1)) ** 2) * (frequencies > 0)
    shapes = [
        standardise(np.fft.irfft(spectrum * np.fft.rfft(rng.standard_normal(points)))) for _ in range(2)
    ]
    place = (np.arange(length) / period % 1 * points).astype(int)
    drift = rng.uniform(0, 0.4) * red_noise(rng, length, period * log_uniform(rng, 3, 100))
    return shapes[0][place] + gaussian_filter1d(drift, 4) * shapes[1][place]


def days_off(rng: Generator, span: Span) -> np.ndarray:
    """1 at weekends and on holidays. Not every weekend is Saturday and Sunday."""
    length, day, _ = span
    index = (np.arange(length) / day).astype(int) + span.weekday + rng.integers(7) * (rng.random() < 0.1)
    return 1.0 * ((index % 7 >= 5 + (rng.random() < 0.15)) | (rng.random(index[-1] + 1) < 0.03)[index])


def level_shifts(rng: Generator, length: int) -> np.ndarray:
    """Steps that last: between a few set points, or each to a new level."""
    spell = np.cumsum(rng.random(length) < 1 / log_uniform(rng, 30, 4_000))
    levels = rng.standard_normal(spell[-1] + 1)
    return (rng.choice(levels[:3], len(levels)) if rng.random() < 0.4 else levels)[spell]


def bursts(rng: Generator, length: int) -> np.ndarray:
    """Upward spikes at random times, which decay or are cut off."""
    spikes = (rng.random(length) < 1 / log_uniform(rng, 15, 1_000)) * rng.lognormal(
        0, rng.uniform(0.2, 1), length
    )
    if rng.random() < 0.3:
        return np.convolve(spikes, np.ones(int(log_uniform(rng, 2, 40))))[:length]
    return lfilter([1], [1, -np.exp(-1 / log_uniform(rng, 0.2, 15))], spikes)


def scheduled_jobs(rng: Generator, length: int) -> np.ndarray:
    """Pulses at one or two fixed periods, of varying height."""
    values = np.zeros(length)
    for period in rng.choice([2, 3, 5, 5, 10, 10, 15, 20, 30, 60, 60, 120, 180], rng.integers(1, 3)):
        active = (np.arange(length) + rng.integers(period)) % period < max(
            log_uniform(rng, 0.02, 0.4) * period, 1
        )
        values += active * rng.uniform(0.3, 1) * rng.lognormal(0, rng.uniform(0, 0.5), length)
    return lag(values, log_uniform(rng, 0.1, 2))


def _measure(rng: Generator, values: np.ndarray) -> np.ndarray:
    """Saturation, rounding, slow refreshing, glitches and gaps."""
    length = len(values)
    if rng.random() < 0.12:
        values = np.clip(values, *np.quantile(values, [rng.uniform(0, 0.4), min(rng.uniform(0.8, 1.2), 1)]))
    if rng.random() < 0.35:
        resolution = np.abs(np.diff(values)).mean() * log_uniform(rng, 0.2, 4) + 1e-12
        values = np.round(values / resolution) * resolution
    if rng.random() < 0.03:
        every = rng.integers(2, 7)
        values = values[np.arange(length) // every * every]
    if rng.random() < 0.1:
        values = np.where(
            rng.random(length) < 1e-3, values.min() - values.std() * log_uniform(rng, 0.1, 30), values
        )
    if rng.random() < 0.25:
        for start in rng.integers(10, length, rng.integers(1, 12)):
            values[start : start + int(log_uniform(rng, 1, length / 25))] = np.nan
    return -values if rng.random() < 0.12 else values
