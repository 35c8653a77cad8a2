import math

import numpy as np
import pytest
from scipy.special import expit, logit

from online_markov._core.quantile import quantile_solver


def logistic_mixture(law, y, unit):
    """The CDF and the scaled density of equal parts of logistic laws with these centres and one scale."""
    centres, scale = law
    with np.errstate(over="ignore"):
        below = expit((y - np.array(centres)) / scale)
    return float(below.mean()), float((below * (1 - below)).mean()) * (unit / scale)


solve = quantile_solver(logistic_mixture)


@pytest.mark.parametrize("scale", [1e-300, 1.0, 1e300])
@pytest.mark.parametrize("share", [1e-12, 0.3, 0.999])
@pytest.mark.parametrize("guess", [0.0, -1e308, math.inf])
def test_it_finds_the_closed_form_from_any_guess_at_any_scale(scale, share, guess):
    found = solve(([5 * scale], scale), share, guess, -math.inf, math.inf, scale)
    assert found / scale == pytest.approx(5 + logit(share), abs=1e-9)


def test_it_crosses_a_gap_with_no_density():
    found = solve(([-1e6, 1e6], 1.0), 0.75, -1e6, -math.inf, math.inf, 1.0)
    assert found == pytest.approx(1e6, abs=1e-6)


def test_it_stays_within_the_bracket():
    assert solve(([0.0], 1.0), 0.99, 0.0, -1.0, 2.0, 1.0) == pytest.approx(2.0)
