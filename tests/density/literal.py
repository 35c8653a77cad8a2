"""Equations (2.8) and (2.9) as the paper writes them: a sum over every pair, with no grid."""

import numpy as np

from tests.processes import gauss

# Each has a standard deviation of 1.
KERNELS = {
    "gaussian": gauss,
    "epanechnikov": lambda u: 0.75 / 5**0.5 * np.maximum(1 - u * u / 5, 0),
    "biweight": lambda u: 15 / 16 / 7**0.5 * np.maximum(1 - u * u / 7, 0) ** 2,
    "logistic": lambda u: np.pi / 48**0.5 / np.cosh(np.clip(u * np.pi / 12**0.5, -300, 300)) ** 2,
}


def estimates(values, x, x_next, bandwidths, kernel="gaussian", h1=None, half_life=np.inf, lag=1):
    """p_n, q_n and t_n at each (x, x_next)."""
    before, after = values[:-lag], values[lag:]
    whole = np.isfinite(before) & np.isfinite(after)
    before, after = before[whole], after[whole]
    weights = 0.5 ** (np.arange(len(before))[::-1] / half_life)
    weights /= weights.sum()

    def near(points, readings, h):
        return KERNELS[kernel](np.clip(points[:, None] - readings, -1e3 * h, 1e3 * h) / h) / h

    p = near(x, before, h1 or bandwidths[0]) @ weights
    q = (near(x, before, bandwidths[0]) * near(x_next, after, bandwidths[1])) @ weights
    return p, q, q / p


def estimates_given(states, readings, x, x_next, bandwidths, kernel="gaussian", weights=None):
    """p_n, q_n and t_n for states of several values, with one in each row of `states` and of `x`."""
    weights = np.ones(len(readings)) if weights is None else weights
    near = weights / weights.sum()
    for points, values, h in zip(x.T, states.T, bandwidths[:-1], strict=True):
        near = near * KERNELS[kernel]((points[:, None] - values) / h) / h
    p = near.sum(axis=1)
    q = (near * KERNELS[kernel]((x_next[:, None] - readings) / bandwidths[-1])).sum(axis=1) / bandwidths[-1]
    return p, q, q / p


def lagged(values, lags):
    """The states and the readings of the pairs that have no missing value."""
    rows = np.transpose([values[max(lags) - lag : len(values) - lag] for lag in (*lags, 0)])
    rows = rows[np.isfinite(rows).all(axis=1)]
    return rows[:, :-1], rows[:, -1]


def error_given(model, states, readings, last=None, **settings):
    """`error` for states of several values."""
    at = np.linspace(len(readings) - (last or len(readings)), len(readings) - 1, 40).astype(int)
    x, x_next = states[at], readings[at]
    got = model.marginal(x), model.joint(x, x_next), model.transition(x, x_next)
    want = estimates_given(states, readings, x, x_next, model.bandwidths, **settings)
    return np.max(
        [np.abs(ours - theirs).max() / theirs.max() for ours, theirs in zip(got, want, strict=True)]
    )


def error(model, values, last=None, **settings):
    """The model's largest error over the peak, at some of the `last` pairs that it learned."""
    lag = settings.get("lag", 1)
    at = np.linspace(len(values) - (last or len(values)), len(values) - 1 - lag, 40).astype(int)
    at = at[(np.abs(values[at]) < 1e200) & (np.abs(values[at + lag]) < 1e200)]
    x, x_next = values[at], values[at + lag]
    got = model.marginal(x), model.joint(x, x_next), model.transition(x, x_next)
    want = estimates(values, x, x_next, model.bandwidths, **settings)
    return np.max(
        [np.abs(ours - theirs).max() / theirs.max() for ours, theirs in zip(got, want, strict=True)]
    )
