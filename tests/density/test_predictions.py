"""Predictions keep to their bounds and to their stated moments."""

import numpy as np
import pandas as pd
import pytest

from online_markov import TransitionDensity
from tests import processes
from tests.density.helpers import learned

pytestmark = pytest.mark.slow

NOISE = processes.ar(0.8, 3_000)
HUMIDITY = np.minimum(99 + 4 * NOISE, 100)  # often exactly at its bound
SHARES = (np.arange(200_000) + 0.5) / 200_000


def state(model, x):
    return np.full(np.shape(model.lag), x).tolist()


@pytest.mark.parametrize("lag", [1, [1, 2]])
@pytest.mark.parametrize("bounds", [(0, 100), (None, 100), (98, 100)])
@pytest.mark.parametrize("x", [100.0, 5.0, 1e6, np.nan])
def test_all_the_mass_is_within_the_bounds(lag, bounds, x):
    model = learned(HUMIDITY, bounds=bounds, lag=lag)
    forecast = model.predict_one(state(model, x))
    low = -np.inf if bounds[0] is None else bounds[0]
    assert forecast.cdf([low, 100.0]).tolist() == [0, 1]
    assert forecast.pdf(100.001) == 0
    points = forecast.ppf(np.linspace(1e-4, 1 - 1e-4, 5_000))
    assert low <= points[0] < points[-1] <= 100
    assert np.trapezoid(forecast.pdf(points), points) == pytest.approx(1, abs=5e-3)


@pytest.mark.parametrize("lag", [1, [1, 2]])
def test_scores_agree_with_a_bounded_prediction_and_stay_finite_beyond_it(lag):
    model = learned(np.r_[HUMIDITY, 100, 100], bounds=(0, 100), lag=lag)
    for x in (95.0, 99.9, 100.0):
        assert model.score_one(x) == pytest.approx(-model.predict_one().logpdf(x), abs=0.01)
    assert model.score_one(99.0) < model.score_one(101.0) < model.score_one(1e6) < np.inf


def test_reflection_keeps_a_density_level_up_to_its_bounds():
    model = learned(np.random.default_rng(0).random(50_000), 0.1, bounds=(0, 1))
    assert np.allclose(model.predict_one(0.5).pdf([0.0, 0.5, 1.0]), 1, atol=0.06)
    assert np.allclose(model.chain().stationary([-0.01, 0.0, 0.5, 1.0, 1.01]), [0, 1, 1, 1, 0], atol=0.06)


@pytest.mark.parametrize("bounds", [(0, 100), (None, 100)])
def test_the_chain_stays_within_the_bounds(bounds):
    chain = learned(HUMIDITY, bounds=bounds).chain()
    paths = chain.simulate(50, x=100.0, paths=200, seed=0)
    assert paths.max() <= 100
    assert paths.mean() == pytest.approx(HUMIDITY.mean(), abs=0.5)
    assert chain.crossing_probability(100, 50, x=99.0) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    ("values", "settings", "x"),
    [
        (NOISE[:30], {}, 0.5),
        (NOISE[:300], {}, 0.5),
        (NOISE[:300], {"lag": [1, 2]}, 0.5),
        (HUMIDITY, {"bounds": (0, 100)}, 100.0),
        (np.r_[NOISE[:300], 0.5, 65_535], {}, 0.5),
    ],
)
def test_samples_have_the_stated_moments(values, settings, x):
    model = learned(values, **settings)
    x = state(model, x)
    draws = model.predict_one(x).ppf(SHARES)
    assert draws.mean() == pytest.approx(model.conditional_mean(x), abs=0.01)
    assert draws.var() == pytest.approx(model.conditional_variance(x), rel=0.03)


def test_a_geysers_waits_are_plausible():
    rng = np.random.default_rng(0)
    waits = np.where(rng.random(272) < 0.35, rng.normal(54, 5, 272), rng.normal(80, 6, 272))
    draws = learned(waits).predict_one(80.0).sample(100_000, seed=0)
    assert -100 < draws.min() < draws.max() < 250
    assert np.mean(draws < 0) < 1e-4


def test_a_rare_jump_across_a_feed_that_is_mostly_still_is_not_unthinkable():
    lamp = np.where(np.arange(3_000) % 100 < 10, 500 + 50 * NOISE, 0.01 * NOISE)
    model = learned(lamp)
    model.advance_one(0.0)
    assert model.score_one(250.0) < 30


def test_a_far_bound_costs_the_chain_no_resolution():
    chain = learned(NOISE, bounds=(-1e300, None)).chain()
    assert chain.stationary(0.0) == pytest.approx(learned(NOISE).chain().stationary(0.0), rel=0.01)


def test_a_chain_needs_the_state_to_be_the_readings_own_past():
    frame = pd.DataFrame({"heat": NOISE[1:], "heat_lag": NOISE[:-1], "load": NOISE[:0:-1]})
    with pytest.raises(ValueError, match=r"'load'.*not an earlier 'heat'"):
        learned(frame, on="heat", given="load").chain()
    chain = learned(frame, on="heat", given="heat_lag").chain()
    assert np.array_equal(chain.matrix, learned(NOISE).chain().matrix)


def test_bounds_are_the_readings_and_not_those_of_another_quantity():
    model = TransitionDensity(on="humidity", given="pressure", bounds=(0, 100))
    model.learn_many({"humidity": 50 + 5 * NOISE, "pressure": 1e5 + 100 * NOISE})
    assert model.predict_one({"pressure": 1e5 + 100}).mean == pytest.approx(55, abs=0.5)
