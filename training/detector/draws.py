"""Random numbers and random series that the simulators share."""

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter

Random = np.random.Generator
_WAVE_POINTS = 512


def log_uniform(rng: Random, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def chance(rng: Random, probability: float) -> bool:
    return rng.random() < probability


def standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / (values.std() + 1e-12)


def smoothed(values: np.ndarray, window: float) -> np.ndarray:
    """An exponentially weighted mean that starts at the first value."""
    rate = min(1 / window, 1.0)
    return lfilter([rate], [1, rate - 1], values, zi=[(1 - rate) * values[0]])[0]


def autoregression(rng: Random, length: int, memory: float, shocks: np.ndarray | None = None) -> np.ndarray:
    """AR(1) of unit variance, which forgets over `memory` readings."""
    kept = np.exp(-1 / memory)
    shocks = rng.standard_normal(length) if shocks is None else shocks
    return lfilter([np.sqrt(1 - kept**2)], [1, -kept], shocks, zi=[kept * rng.standard_normal()])[0]


def shocks(rng: Random, length: int) -> np.ndarray:
    """Independent noise of about unit size: normal, heavy-tailed or skewed."""
    kind = rng.random()
    if kind < 0.55:
        return rng.standard_normal(length)
    if kind < 0.8:
        return 0.8 * rng.standard_t(log_uniform(rng, 2.7, 10), length)
    if kind < 0.9:
        shape = log_uniform(rng, 0.5, 6)
        return (rng.gamma(shape, 1, length) - shape) / np.sqrt(shape)
    if kind < 0.96:
        return standardised(rng.lognormal(0, rng.uniform(0.3, 0.9), length))
    return rng.uniform(-1.7, 1.7, length)


def wave(rng: Random, phase: np.ndarray) -> np.ndarray:
    """A random periodic shape of unit variance, at phases counted in periods."""
    grid = np.arange(_WAVE_POINTS) / _WAVE_POINTS
    around = (grid - rng.random()) % 1
    kind = rng.integers(5)
    if kind <= 1:  # a few harmonics
        harmonics = np.arange(1, rng.integers(2, 10))[:, None]
        sizes = rng.standard_normal(harmonics.shape) / harmonics ** rng.uniform(0.8, 2.2)
        shape = (sizes * np.cos(2 * np.pi * (harmonics * grid + rng.random(harmonics.shape)))).sum(axis=0)
    elif kind == 2:  # a working shift
        shape = 1.0 * (around < rng.uniform(0.15, 0.65))
        shape = gaussian_filter1d(shape, log_uniform(rng, 0.3, 25), mode="wrap")
    elif kind == 3:  # peaks, as in a heartbeat
        shape = np.zeros(_WAVE_POINTS)
        for _ in range(rng.integers(1, 7)):
            distance = (grid - rng.random() + 0.5) % 1 - 0.5
            shape += rng.standard_normal() * np.exp(-0.5 * (distance / log_uniform(rng, 0.008, 0.12)) ** 2)
    else:  # filling and draining
        top = rng.uniform(0.03, 0.97)
        shape = np.minimum(around / top, (1 - around) / (1 - top))
        shape = gaussian_filter1d(shape, log_uniform(rng, 0.3, 8), mode="wrap")
    return np.interp(phase % 1, grid, standardised(shape), period=1)


def spell_numbers(rng: Random, length: int, mean: float, regularity: float) -> np.ndarray:
    """For each reading, the number of the spell that it is in. Spells have gamma-distributed lengths."""
    lengths = np.maximum(rng.gamma(regularity, mean / regularity, int(4 * length / mean) + 50), 1)
    return np.searchsorted(np.cumsum(lengths), np.arange(length), "right")
