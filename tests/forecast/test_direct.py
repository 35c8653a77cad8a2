"""The parts of a direct forecast, against their literal formulas."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from online_markov.forecast.direct import autoregression, combiner, experts, series, support
from online_markov.forecast.direct.regression import Regression
from online_markov.forecast.direct.situation import Situation
from online_markov.forecast.quantile_forecast import LEVELS, from_quantiles
from tests.forecast.tools import noise
from tests.processes import ar
from training.forecast import examples, network


def series_of(values, period=0):
    status = np.full(len(values), 2, np.uint8)
    return series.build(Situation(values, status, 1.0, 0.0, 0, period, np.nan, None, None, None))


def test_a_profile_uses_earlier_periods_alone():
    values = noise(240)
    changed = np.r_[values[:120], noise(119, 1), values[-1]]
    first, second = (np.diff(series_of(each, 12).sums[: series.PROFILES]) for each in (values, changed))
    np.testing.assert_allclose(first[:, :132], second[:, :132], atol=1e-9)
    np.testing.assert_allclose(first[series.LATEST, 12:252], values - values[-1], atol=1e-9)


@pytest.mark.slow
def test_the_regression_recovers_an_autoregression():
    values, steps = ar([0.9], 4_000), np.array([1, 2, 3, 8])
    origins = np.arange(3_999, 2_000, -20)
    predicted = Regression(series_of(values), steps).predict(origins)
    errors = values[-1] + predicted.after_origins - 0.9 ** steps[:, None] * values[origins]
    assert (np.abs(errors).mean(axis=1) < 0.3 * np.sqrt(steps)).all()
    np.testing.assert_allclose(predicted.simple, (0.9**steps - 1) * values[-1], atol=0.75)


@pytest.mark.slow
def test_the_regression_follows_a_smooth_cycle_between_its_knots():
    values, steps = 10 * np.sin(np.arange(1_048) * np.pi / 12) + 0.1 * noise(1_048), np.arange(2, 49)
    predicted = Regression(series_of(values[:1_000], 24), steps).predict(np.array([999]))
    np.testing.assert_allclose(values[999] + predicted.after_origins[:, 0], values[1_001:], atol=0.5)


def test_the_autoregression_continues_beats():
    beats = np.sin(np.arange(3_020) / 2) + np.sin(np.arange(3_020) / 2.3)
    predicted = autoregression.predict(series_of(beats[:3_000]), np.arange(1, 21))
    np.testing.assert_allclose(beats[2_999] + predicted, beats[3_000:], atol=0.05)


def test_sample_quantiles_pass_over_unknown_values():
    samples = np.array([[*noise(30), np.inf], [1.0, 2.0, *[np.inf] * 29]])
    quantiles = experts.quantiles_of(samples)
    np.testing.assert_allclose(quantiles[0], np.quantile(noise(30), LEVELS, method="weibull"))
    assert np.isnan(quantiles[1]).all()


def test_quantiles_keep_to_values_that_the_feed_takes():
    asked = np.array([-0.7, -0.2, 0.4, 0.6, 1.3, 7.0])
    assert support.restrict_values(asked, np.resize([0.0, 1.0], 100)).tolist() == [0, 0, 0, 1, 1, 1]
    assert support.restrict_values(asked, np.round(noise(2_000) * 2) / 2).tolist() == [
        -0.5,
        0,
        0.5,
        0.5,
        1.5,
        7,
    ]
    assert support.restrict_values(asked, np.maximum(noise(500), 0)).tolist() == [0, 0, 0.4, 0.6, 1.3, 7]
    assert support.restrict_values(asked, noise(2_000)).tolist() == asked.tolist()


@pytest.mark.slow
def test_a_normal_law_is_recovered_from_its_quantiles():
    (forecast,) = from_quantiles(stats.norm.ppf(LEVELS)[None], 1e-9, -np.inf, np.inf)
    points = np.linspace(-2.5, 2.5, 41)
    np.testing.assert_allclose(forecast.cdf(points), stats.norm.cdf(points), atol=1e-3)
    np.testing.assert_allclose(forecast.pdf(points), stats.norm.pdf(points), rtol=0.12)
    assert forecast.sample(100_000, seed=0).std() == pytest.approx(1, abs=0.02)


def test_no_mass_lies_between_two_exact_values():
    (forecast,) = from_quantiles(1.0 * (LEVELS[None] > 0.72), 0.02, 0, 1)
    assert forecast.cdf(0.9) - forecast.cdf(0.1) < 0.01
    assert forecast.interval(0.9) == (0, 1)


@pytest.mark.slow
@given(st.integers(0, 99), st.sampled_from([(-np.inf, np.inf), (0, np.inf), (-1, 0.5)]), st.integers(0, 3))
def test_any_quantiles_give_a_proper_distribution(seed, bounds, digits):
    (forecast,) = from_quantiles(np.sort(noise((1, len(LEVELS)), seed).round(digits)), 0.01, *bounds)
    shares = np.array([1e-6, 0.002, 0.03, 0.5, 0.77, 0.998, 1 - 1e-6])
    np.testing.assert_allclose(forecast.cdf(forecast.ppf(shares)), shares, rtol=1e-6)
    assert forecast.cdf(bounds) == pytest.approx([0, 1], abs=1e-12)
    assert forecast.ppf((np.arange(20_000) + 0.5) / 20_000).mean() == pytest.approx(forecast.mean, abs=0.01)
    points = forecast.ppf([1e-3, 0.12, 0.62, 0.9995])
    slopes = (forecast.cdf(points + 1e-9) - forecast.cdf(points - 1e-9)) / 2e-9
    np.testing.assert_allclose(slopes, forecast.pdf(points), rtol=1e-3)


@pytest.mark.slow
def test_the_combiner_can_be_fitted_again_and_the_shipped_one_beats_each_expert():
    unseen = examples.collect(range(10**6, 10**6 + 12))

    def loss(layers):
        return network.loss(combiner.forward(layers, unseen.inputs, unseen.quantiles), unseen)

    start, refitted = (network.fit(np.random.default_rng(0), unseen, steps) for steps in (0, 150))
    assert loss(refitted) < 0.9 * loss(start)
    result = combiner.forward(combiner.fitted(), unseen.inputs, unseen.quantiles)
    alone = [
        network.loss(result._replace(quantiles=each), unseen) for each in unseen.quantiles.swapaxes(0, 1)
    ]
    assert network.loss(result, unseen) < 0.97 * min(alone)
