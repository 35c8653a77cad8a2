"""Healthy machines: channels that follow a few shared causes, with delays, bends and noise."""

import numpy as np

from training.detector import healthy
from training.detector.draws import (
    Random,
    autoregression,
    chance,
    log_uniform,
    shocks,
    smoothed,
    standardised,
)


def machine(rng: Random, length: int, channels: int) -> healthy.Feed:
    day = healthy.draw_pace(rng)
    causes = [_cause(rng, length, day) for _ in range(rng.integers(1, channels // 3 + 2))]
    columns = [_channel(rng, [cause.values for cause in causes], day) for _ in range(channels)]
    return healthy.Feed(np.column_stack(columns), healthy.draw_times(rng, length, day), causes[0].period)


def _cause(rng: Random, length: int, day: int) -> healthy.Pattern:
    if chance(rng, 0.35):
        return healthy.Pattern(autoregression(rng, length, log_uniform(rng, 3, 200)))
    values, period = healthy.series(rng, length, day)
    return healthy.Pattern(standardised(values), period)


def _channel(rng: Random, causes: list[np.ndarray], day: int) -> np.ndarray:
    length = len(causes[0])
    if chance(rng, 0.12):  # it has nothing to do with the others
        return healthy.series(rng, length, day).values
    values = np.zeros(length)
    for index in rng.choice(len(causes), min(rng.integers(1, 3), len(causes)), replace=False):
        cause = causes[index]
        if chance(rng, 0.2):
            delay = int(log_uniform(rng, 1, 10))
            cause = np.r_[np.full(delay, cause[0]), cause[:-delay]]
        if chance(rng, 0.2):
            cause = smoothed(cause, log_uniform(rng, 1, 12))
        values += rng.standard_normal() * cause
    values = standardised(values)
    if chance(rng, 0.25):
        values += rng.uniform(-0.2, 0.2) * np.clip(values, -3, 3) ** 2
    if chance(rng, 0.4):
        values += log_uniform(rng, 0.01, 0.5) * standardised(healthy.series(rng, length, day).values)
    noise = autoregression(rng, length, log_uniform(rng, 0.1, 5), shocks(rng, length))
    return values + log_uniform(rng, 0.005, 0.5) * noise
