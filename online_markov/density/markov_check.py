"""A test of whether the last reading tells all that the last two do."""

import math
from typing import Any, NamedTuple

import numpy as np

from online_markov._core.inputs import as_readings

FEWEST = 200


class MarkovCheck(NamedTuple):
    """A chi-square test. A small `p_value` is evidence that the feed is not first-order Markov."""

    statistic: float
    degrees_of_freedom: int
    p_value: float


def check_markov(values: Any) -> MarkovCheck:
    """Test whether the next reading depends on the one before last, once the last is known.

    It looks at location, spread and skew, and uses ranks, so units and wild readings do not matter.
    It needs 200 runs of three readings with none missing. Dependence that shows only further back escapes it.

    >>> noise = np.random.default_rng(0).standard_normal(2_000)
    >>> check_markov(np.cumsum(noise)).p_value > 0.05
    True
    >>> check_markov(noise[2:] + noise[:-2]).p_value < 0.001
    True
    """
    from scipy.special import chdtrc

    readings = as_readings(values) / 2  # so that no step overflows
    triples = np.array([readings[:-2], readings[1:-1], readings[2:]]).T
    triples = triples[np.isfinite(triples).all(axis=1)]
    if len(triples) < FEWEST:
        raise ValueError(f"the check needs {FEWEST} runs of three readings, but there are {len(triples)}")

    # Among triples with a like middle, the step in and the step out are independent if the feed is Markov.
    # Products of their scores are then uncorrelated in time, so their sum is normal with a plain variance.
    total, squares = np.zeros(9), np.zeros((9, 9))
    for group in np.array_split(np.argsort(triples[:, 1], kind="stable"), int(math.sqrt(len(triples)) / 4)):
        before, now, after = triples[np.sort(group)].T
        basis, sizes, _ = np.linalg.svd(np.c_[np.ones(len(now)), _scores(now)], full_matrices=False)
        basis = basis[:, sizes > 1e-9 * sizes[0]]
        into, out = (s - basis @ (basis.T @ s) for s in (_scores(before - now), _scores(after - now)))
        products = (into[:, :, None] * out[:, None, :]).reshape(-1, 9)
        squares += products.T @ products
        # One visit's step out is tied to the next visit's step in, and the fit leaks that into the products.
        leak = (basis[1:] * basis[:-1]).sum(axis=1, keepdims=True)
        total += products.sum(axis=0) + ((leak * into[1:]).T @ out[:-1]).ravel()
    variances, directions = np.linalg.eigh(squares)
    kept = variances > 1e-2 * max(variances[-1], 1.0)  # a feed of few values has fewer than nine
    statistic = float(((total @ directions[:, kept]) ** 2 / variances[kept]).sum())
    freedom = int(kept.sum())
    return MarkovCheck(statistic, freedom, float(chdtrc(freedom, statistic)) if freedom else 1.0)


def _scores(values: np.ndarray) -> np.ndarray:
    """The first three Legendre polynomials of the ranks. Ties share a rank."""
    _, which, times = np.unique(values, return_inverse=True, return_counts=True)
    ranks = (2 * np.cumsum(times) - times)[which] / len(values) - 1
    return np.polynomial.legendre.legvander(ranks, 3)[:, 1:]
