"""Seeded Markov processes whose transition density is known."""

import math

import numpy as np
from scipy.linalg import toeplitz
from scipy.signal import lfilter

# Mean and standard deviation of the next reading, given this one. "bimodal" also adds a kick of ±1.
LAWS = {
    "ar.5": lambda x: (0.5 * x, 1.0),
    "ar.9": lambda x: (0.9 * x, 1.0),
    "ar.999": lambda x: (0.999 * x, 1.0),
    "varying-noise": lambda x: (np.sin(x), np.cos(x) + 1.3),
    "threshold": lambda x: ((x > 0) * (1 - 0.7 * x) + (x <= 0) * (1.5 + 0.8 * x), 0.4),
    "noisy-map": lambda x: (2 * np.sin(2.5 * x), 0.1),
    "double-well": lambda x: (x + 0.05 * (x - x**3), 0.15),
    "bimodal": lambda x: (0.6 * x, 0.25),
}


def gauss(z, sd=1.0):
    return np.exp(-0.5 * np.clip(z / sd, -1e3, 1e3) ** 2) / (sd * np.sqrt(2 * np.pi))


def simulate(name, n, seed=0):
    """n readings of the process `name`."""
    rng = np.random.default_rng(seed)
    noise, kicks = rng.standard_normal(n).tolist(), (rng.choice([-1.0, 1.0], n) * _kick(name)).tolist()
    law, x, values = LAWS[name], 0.3, []
    for shock, kick in zip(noise, kicks, strict=True):
        mean, sd = law(x)
        x = float(mean + kick + sd * shock)
        values.append(x)
    return np.array(values)


def transition(name, x, x_next):
    """The true transition density. It broadcasts."""
    mean, sd = LAWS[name](np.asarray(x, float))
    return (gauss(x_next - mean - _kick(name), sd) + gauss(x_next - mean + _kick(name), sd)) / 2


def stationary(name, x):
    """The true stationary density, by iterating the transition density on a fine grid. Not for "ar.999"."""
    grid, step = np.linspace(-12, 12, 1201, retstep=True)
    matrix = transition(name, grid[:, None], grid)
    matrix /= np.maximum(matrix.sum(axis=1, keepdims=True), 1e-300)
    shares = gauss(grid) * step
    for _ in range(1_000):
        shares = shares @ matrix
    return transition(name, grid, np.asarray(x, float)[..., None]) @ shares


def ar(phi, n, seed=0):
    """A stationary autoregression. With one coefficient its variance is 1; with several, its noise's is."""
    sd = np.sqrt(1 - phi**2) if np.isscalar(phi) else 1.0
    warm_up = 5_000
    noise = np.random.default_rng(seed).standard_normal(n + warm_up)
    return lfilter([sd], [1, *-np.atleast_1d(phi)], noise)[warm_up:]


def ar_transition(phi, x, x_next, steps=1):
    """The true density of `ar(phi)` some steps after x."""
    return gauss(x_next - phi**steps * x, np.sqrt(1 - phi ** (2 * steps)))


def second_order(n, seed=0):
    """A non-linear process of order two, whose noise has a standard deviation of 0.5."""
    values = [0.0, 0.0]
    for shock in np.random.default_rng(seed).normal(0, 0.5, n + 100).tolist():
        values.append(1.5 * math.tanh(values[-1]) - 0.7 * values[-2] + shock)
    return np.array(values[-n:])


def second_order_transition(x, x_next):
    """Its true transition density. The last axis of x holds the last reading, and then the one before."""
    return gauss(x_next - 1.5 * np.tanh(x[..., 0]) + 0.7 * x[..., 1], 0.5)


def ar_covariance(phi, size):
    """The covariance matrix of `size` readings in a row of `ar(phi)`, for several coefficients."""
    response = lfilter([1], [1, *-np.array(phi)], np.arange(2_000) == 0)
    return toeplitz([response[lag:] @ response[: len(response) - lag] for lag in range(size)])


def _kick(name):
    return float(name == "bimodal")
