"""Quantiles of a distribution whose CDF and density can be evaluated, in compiled code."""

import math
import sys
from collections.abc import Callable
from typing import Any

from online_markov._core.jit import inner

_LARGEST = sys.float_info.max
_SMALLEST = 5e-324
_TOLERANCE = 1e-12  # of the chance in the nearer tail
_ROUNDING = 4e-16  # the relative error of a CDF that is a sum of a few terms
_NEWTON_STEPS = 40  # after these only bisection is used, because Newton's method can cycle
_MOST_STEPS = _NEWTON_STEPS + 100  # bisection needs about 64 steps to isolate one float

Evaluate = Callable[[Any, float, float], tuple[float, float]]
Solver = Callable[[Any, float, float, float, float, float], float]


def quantile_solver(evaluate: Evaluate) -> Solver:
    """Make a function that inverts a CDF, by Newton's method safeguarded with bisection.

    Parameters
    ----------
    evaluate
        A compiled function of (law, y, unit) that gives the CDF at y, and the density there times `unit`.
        The unit is a typical length, which keeps the density from overflowing at extreme scales.

    Returns
    -------
    A compiled function of (law, share, guess, low, high, unit) that gives the y from `low` to `high`
    whose CDF is `share`, for 0 < share < 1. The ends may be infinite.
    """

    @inner
    def solve(law: Any, share: float, guess: float, low: float, high: float, unit: float) -> float:
        low = max(low, -_LARGEST)
        high = min(high, _LARGEST)
        y = min(max(guess, low), high)
        for step in range(_MOST_STEPS):
            below, density = evaluate(law, y, unit)
            if abs(share - below) <= _TOLERANCE * min(share, 1 - share) + _ROUNDING * share:
                break
            if below < share:
                low = y
            else:
                high = y
            if step < _NEWTON_STEPS and 0 < below < 1 and density > 0:
                # The step is taken on the log-odds, which are far straighter than the CDF in the tails.
                miss = math.log(share / below) + math.log((1 - below) / (1 - share))
                y += miss * below * (1 - below) / density * unit
            if not low < y < high:
                y = _midpoint(low, high)
            if not low < y < high:
                break
        return y

    return solve


@inner
def _midpoint(low: float, high: float) -> float:
    """A point that about halves the number of floats between `low` and `high`."""
    if low < 0 < high:
        return 0.0
    small = max(min(abs(low), abs(high)), _SMALLEST)
    large = max(abs(low), abs(high))
    if large / 4 > small:
        return math.copysign(math.sqrt(small) * math.sqrt(large), low / 2 + high / 2)
    return low + (high - low) / 2
