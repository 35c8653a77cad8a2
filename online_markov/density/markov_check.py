"""A test of whether the last few readings tell all that one more would.

It is a test of conditional independence by the covariance of residuals, like the generalised covariance
measure of Shah and Peters (2020), with local regressions on ranks. docs/paper.md gives the method.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from online_markov._core.inputs import as_readings
from online_markov._core.settings import as_count
from online_markov.density.tally import MOST_STATE_VALUES

FEWEST_RUNS = 200  # for each value in the state, so that the statistic is close to its limiting law

_DEGREE = 3  # of the polynomials in the ranks, which catch location, spread and skew
_GROUP_SIZE = 4  # times the root of the number of runs: groups grow narrower, while their fits grow surer
_SINGULAR = 1e-9  # of the largest singular value: below this, a regressor repeats the others
_CONSTANT = 1e-2  # of the largest variance: below this, a product adds no degree of freedom
_TAIL = 0.05  # the share at each end that is outside the central range
_WILD = 3  # central ranges from the median: a linear fit leaves out a row with a value further than this
_FARTHEST = 1e100  # central ranges, to which values are clipped so that a residual cannot overflow
_SHRINK = 8  # readings are divided by this, so that no difference of differences overflows
_ROUNDING = 1e-9  # keeps an exact root from being rounded down
_DIGITS = 9  # that a residual keeps, so that rounding error breaks no tie


class MarkovCheck(NamedTuple):
    """A chi-square test. A small `p_value` is evidence that the feed is not Markov of the order tested."""

    statistic: float
    degrees_of_freedom: int
    p_value: float


def check_markov(values: Any, order: int = 1) -> MarkovCheck:
    """Test whether a reading depends on the one `order` + 1 steps back, once the `order` between are known.

    It looks at location, spread and skew, and uses ranks, so units and wild readings do not matter.
    Dependence that shows only further back escapes it.

    Parameters
    ----------
    values
        Readings in order: a list, array or series. It needs 200 × `order` runs of `order` + 2 readings with
        none missing.
    order
        1, 2 or 3: the order to test, as in `TransitionDensity(lag=[1, ..., order])`.

    Returns
    -------
    The statistic, its degrees of freedom, and the p-value.

    Examples
    --------
    >>> from scipy.signal import lfilter
    >>> values = lfilter([1], [1, -0.5, -0.3], np.random.default_rng(0).standard_normal(2_000))
    >>> check_markov(values).p_value < 0.001
    True
    >>> check_markov(values, order=2).p_value > 0.05
    True
    """
    from scipy.special import chdtrc

    order = as_count(order, "order", MOST_STATE_VALUES)
    runs = _runs(as_readings(values), order)
    total = np.zeros(_DEGREE**2)
    covariance = np.zeros((_DEGREE**2, _DEGREE**2))
    for group in _groups(runs[:, 1:-1], int(math.sqrt(len(runs)) / _GROUP_SIZE)):
        group_total, group_covariance = _sum_of_products(runs[group])
        total += group_total
        covariance += group_covariance

    variances, directions = np.linalg.eigh(covariance)
    kept = variances > _CONSTANT * max(variances[-1], 1.0)
    statistic = float(((total @ directions[:, kept]) ** 2 / variances[kept]).sum())
    degrees = int(kept.sum())
    return MarkovCheck(statistic, degrees, float(chdtrc(degrees, statistic)) if degrees else 1.0)


def _runs(readings: np.ndarray, order: int) -> np.ndarray:
    """Each run of `order` + 2 readings with none missing, as a row: the earliest, a state, and the next."""
    length = order + 2
    padded = np.concatenate([readings / _SHRINK, np.full(length, np.nan)])
    runs = sliding_window_view(padded, length)
    runs = runs[np.isfinite(runs).all(axis=1)]
    if len(runs) < FEWEST_RUNS * order:
        raise ValueError(
            f"the check needs {FEWEST_RUNS * order} runs of {length} readings, but there are {len(runs)}"
        )
    return runs


def _coordinates(states: np.ndarray) -> np.ndarray:
    """The states as nearly uncorrelated columns: the newest value, and what it leaves of each earlier one."""
    columns = states[:, -1:]
    for earlier in states.T[-2::-1]:
        columns = np.column_stack([columns, _unexplained(earlier - states[:, -1], columns)])
    return columns


def _groups(states: np.ndarray, count: int) -> list[np.ndarray]:
    """At most `count` groups of rows with like states, each in order of time. Each axis is cut in turn."""
    order = states.shape[1]
    groups = [np.arange(len(states))]
    for axis in range(order):
        cuts = int((count / len(groups)) ** (1 / (order - axis)) + _ROUNDING)
        groups = [
            np.sort(part)
            for group in groups
            for part in np.array_split(
                group[np.argsort(_coordinates(states[group])[:, axis], kind="stable")], cuts
            )
        ]
    return groups


def _sum_of_products(runs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For runs with like states, the sum of the products of the two sides' residuals, and its covariance."""
    states = _coordinates(runs[:, 1:-1])
    order = states.shape[1]
    basis = _basis(states)
    sides = [runs[:, 0] - runs[:, 1], runs[:, -1] - runs[:, -2]]  # the step in, and the step out
    if order > 1:
        sides = [_unexplained(step, states) for step in sides]
    into, out = (scores - basis @ (basis.T @ scores) for scores in map(_scores, sides))
    products = (into[:, :, None] * out[:, None, :]).reshape(len(runs), -1)
    # One visit's step out is tied to the next visits' steps in, and the fit leaks that into the products.
    leak = np.zeros((_DEGREE, _DEGREE))
    for gap in range(1, order + 1):
        leverage = (basis[gap:] * basis[:-gap]).sum(axis=1, keepdims=True)
        leak += (leverage * into[gap:]).T @ out[:-gap]
    # If the feed is Markov, the products are uncorrelated in time. The fit has taken some degrees of freedom.
    covariance = products.T @ products / (1 - basis.shape[1] / len(runs))
    return products.sum(axis=0) + leak.ravel(), covariance


def _basis(states: np.ndarray) -> np.ndarray:
    """Orthonormal columns that span the polynomials of the states' ranks, up to a total degree of _DEGREE."""
    terms = [(0, np.ones(len(states)))]
    for column in states.T:
        polynomials = list(enumerate(_scores(column).T, 1))
        terms += [
            (a + b, term * factor) for a, term in terms for b, factor in polynomials if a + b <= _DEGREE
        ]
    basis, sizes, _ = np.linalg.svd(np.transpose([term for _, term in terms]), full_matrices=False)
    return basis[:, sizes > _SINGULAR * sizes[0]]


def _unexplained(values: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The residuals of a linear regression that wild readings do not tilt, in arbitrary units."""
    table = np.column_stack([columns, values])
    low, middle, high = np.quantile(table, [_TAIL, 0.5, 1 - _TAIL], axis=0, method="nearest")
    with np.errstate(over="ignore"):
        table = ((table - middle) / np.where(high > low, high - low, 1.0)).clip(-_FARTHEST, _FARTHEST)
    inliers = table[(np.abs(table) < _WILD).all(axis=1)]
    inliers = inliers - inliers.mean(axis=0)
    slopes = np.linalg.lstsq(inliers[:, :-1], inliers[:, -1], rcond=_SINGULAR)[0]
    return np.round(table[:, -1] - table[:, :-1] @ slopes, _DIGITS)


def _scores(values: np.ndarray) -> np.ndarray:
    """The Legendre polynomials of the ranks, from the first degree on. Ties share a rank."""
    _, which, times = np.unique(values, return_inverse=True, return_counts=True)
    ranks = (2 * np.cumsum(times) - times)[which] / len(values) - 1
    return np.polynomial.legendre.legvander(ranks, _DEGREE)[:, 1:]
