"""Feeds as sensors really give them."""

import numpy as np
import pytest

from online_markov import PowerSchedule
from tests import processes
from tests.density import literal
from tests.density.helpers import learned, replaced, scores

HEALTHY, FRESH = processes.ar(0.9, 50_000), processes.ar(0.9, 500, seed=1)


def excess(model):
    """How many nats a reading the model loses on a healthy feed, against its true law."""
    model.advance_one(FRESH[0])
    return (
        scores(model, FRESH[1:].tolist()).mean()
        + np.log(processes.ar_transition(0.9, FRESH[:-1], FRESH[1:])).mean()
    )


@pytest.mark.parametrize("level", [0.0, 21.5, -1e300])
def test_constant(level):
    model = learned(np.full(200, level))
    assert model.predict_one().mode == pytest.approx(level, abs=1e-7, rel=1e-7)
    assert model.score_one(level) + 10 < model.score_one(level + 0.01 * (abs(level) or 1))


def test_two_values_are_peaks_as_wide_as_their_rounding():
    model = learned(np.arange(90) % 2)
    assert np.allclose(model.bandwidths, 12**-0.5)
    assert model.predict_one(0).cdf(0.5) < 0.06
    assert model.score_one(0) + 4 < model.score_one(1)


@pytest.mark.slow
@pytest.mark.parametrize("wild", [65_535.0, 1e15, 1e300, -1.7e308])
@pytest.mark.parametrize("at", [0, 3, 2_500])
def test_one_wild_reading_does_no_lasting_harm(wild, at):
    model, clean = learned(replaced(HEALTHY[:5_000], at, wild)), learned(HEALTHY[:5_000])
    x = HEALTHY[max(at - 1, 0)]
    assert model.predict_one(x).mean == pytest.approx(clean.predict_one(x).mean, abs=0.03)
    assert model.conditional_variance(x) == pytest.approx(clean.conditional_variance(x), rel=0.2)
    assert model.chain().stationary(0.0) == pytest.approx(clean.chain().stationary(0.0), rel=0.05)
    assert excess(model) < excess(clean) + 0.01


@pytest.mark.slow
@pytest.mark.parametrize("before", [5.0, -9.0, 1e300])
def test_a_long_constant_start_does_not_fix_the_scale(before):
    assert excess(learned(np.r_[np.full(100_000, before), HEALTHY[:5_000]])) < 0.1


@pytest.mark.slow
def test_steady_garbage_does_not_cost_resolution():
    rng, values = np.random.default_rng(0), np.tile(HEALTHY, 10)
    model = learned(np.where(rng.random(len(values)) < 0.01, rng.uniform(0, 65_535, len(values)), values))
    assert max(model.bandwidths) < 0.1
    assert excess(model) < 0.03


@pytest.mark.slow
@pytest.mark.parametrize("old", [HEALTHY * 1e-6, HEALTHY * 1e4, HEALTHY + 1e6, np.arange(5e4)])
def test_a_half_life_forgets_an_old_regime(old):
    assert excess(learned(np.r_[old, HEALTHY[:20_000]], half_life=500)) < 0.15


@pytest.mark.slow
def test_rounding_sets_a_floor_on_the_bandwidth():
    tenths = np.round(HEALTHY * 2) * 0.1
    for values in (tenths, np.cumsum(np.diff(tenths, prepend=0))):  # the second has rounding error
        assert np.allclose(learned(values).bandwidths, 0.1 / 12**0.5, rtol=0.2)


@pytest.mark.slow
def test_a_common_value_does_not_sway_the_bandwidth():
    rain = np.where(HEALTHY > 1, np.random.default_rng(0).exponential(size=len(HEALTHY)), 0)
    assert 0.03 < min(learned(rain).bandwidths) <= max(learned(rain).bandwidths) < 0.3


def test_a_counter_is_expected_to_step_on():
    model = learned(np.arange(90) * 10.0)
    assert model.predict_one(5_000.0).ppf(0.5) == pytest.approx(5_010, abs=1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "cap"), [({}, 8e6), ({"bandwidth": PowerSchedule(1, 0.3), "max_memory": 10**6}, 1e6)]
)
def test_the_memory_cap_holds_and_bandwidths_stay_true(settings, cap):
    values = processes.ar(0.999, 10**6) / (1 - 0.999**2) ** 0.5
    model = learned(values[:0], **settings)
    for chunk in np.array_split(values, 50):
        model.learn_many(chunk)
        assert model._raw_memory_usage <= cap
    assert literal.error(model, values) < 5e-3


@pytest.mark.slow
@pytest.mark.parametrize(
    "values", [np.arange(3e5), 1.7e308 * np.sin(np.arange(2e4) ** 2), np.exp(3 * HEALTHY)]
)
def test_feeds_without_a_range_stay_under_the_cap(values):
    model = learned(values, max_memory=10**6)
    assert np.isfinite(scores(model, values[-2:])).all()
    assert model._raw_memory_usage <= 10**6
