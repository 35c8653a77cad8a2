"""What holds for every model, on any stream."""

import math
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from online_markov import PowerSchedule, TransitionDensity, from_bytes
from tests import processes
from tests.density.helpers import learned, replaced, scores

VALUES = processes.ar(0.8, 90)
SETTINGS = st.sampled_from(
    [
        {},
        {"half_life": 5},
        {"bandwidth": PowerSchedule(1, 0.3)},
        {"bounds": (-3, 3), "grid_size": 32},
        {"lag": 3, "kernel": "epanechnikov"},
        {"bounds": (0, None)},
        {"lag": [1, 2]},
        {"lag": [3, 1, 2], "half_life": 5, "bounds": (-3, 3)},
        {"lag": [1, 2], "bandwidth": PowerSchedule(1, 0.2), "kernel": "biweight"},
    ]
)
STREAMS = st.lists(st.one_of(st.floats(-3, 3), st.sampled_from([0.0, 1.0, None]), st.floats()), max_size=40)


@given(STREAMS, SETTINGS, st.integers(0, 40))
def test_chunks_and_resuming_change_nothing(values, settings, cut):
    single = TransitionDensity(**settings)
    assert np.isfinite(scores(single, values)).all()
    resumed = from_bytes(learned(values[:cut], **settings).to_bytes())
    resumed.learn_many(values[cut:])
    assert single.to_bytes() == resumed.to_bytes() == learned(values, **settings).to_bytes()
    assert single.score_one(0.5) == resumed.score_one(0.5)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"half_life": 700},
        {"max_memory": 600_000},
        {"bandwidth": lambda n: n**-0.2},
        {"lag": [1, 2], "max_memory": 10**6},
        {"lag": [1, 2, 3], "half_life": 700},
    ],
)
def test_chunks_and_resuming_change_nothing_through_regridding(settings):
    values = np.cumsum(processes.ar(0.0, 40_000)) / 20
    values[::501], values[::777] = 1e6 * processes.ar(0.0, 80), np.nan
    functions = {"bandwidth": settings["bandwidth"]} if "bandwidth" in settings else {}
    model = TransitionDensity(**settings)
    for i, chunk in enumerate(np.array_split(values, 23)):
        model.learn_many(chunk) if i % 3 else scores(model, chunk.tolist())
        model = from_bytes(model.to_bytes(), **functions)
    assert model.to_bytes() == learned(values, **settings).to_bytes()


@given(STREAMS, STREAMS, SETTINGS)
def test_score_many_is_score_one_and_advance_one(past, values, settings):
    model = learned(past, **settings)
    many = model.score_many(values)
    for x, score in zip(values, many, strict=True):
        assert model.score_one(x) == score
        model.advance_one(x)


@given(STREAMS, SETTINGS)
def test_queries_change_nothing(values, settings):
    model = learned(values, **settings)
    before = model.to_bytes()
    x = np.zeros(np.shape(model.lag))
    model.score_one(1.0), model.score_many([1.0, 2.0]), model.predict_one().interval()
    model.transition(x, [1.0, 1e300]), model.conditional_mean(x), model.transition_standard_error(x, 1.0)
    model.marginal_interval(x), model.joint_interval(x, 1.0), model.transition_interval(x, 1.0)
    TransitionDensity(**settings).merge(model)
    assert model.to_bytes() == before


@given(st.integers(-300, 300), st.sampled_from([0.0, 1e3, -1e9]))
@example(-300, 0.0)
@example(298, 1e9)
def test_units_and_offset_do_not_matter(exponent, offset):
    unit, plain = 10.0 ** min(exponent, 298), learned(VALUES)
    model = learned((VALUES + offset) * unit)
    assert np.allclose(np.divide(model.bandwidths, unit), plain.bandwidths, rtol=1e-4)
    for x in (0.0, 1.0, 50.0):
        score = model.score_one((x + offset) * unit) - math.log(unit)
        assert score == pytest.approx(plain.score_one(x), abs=5e-3)
    assert model.predict_one().ppf(0.9) / unit - offset == pytest.approx(
        plain.predict_one().ppf(0.9), abs=1e-3
    )
    band = model.transition_interval(offset * unit, offset * unit)
    assert np.allclose(np.multiply(band, unit), plain.transition_interval(0, 0), rtol=1e-2)


@given(STREAMS, SETTINGS, st.sampled_from([None, 0.0, 1e6, math.nan]))
def test_predictions_are_proper_distributions(values, settings, x):
    model = learned(values, **settings)
    forecast = model.predict_one(x if x is None else np.full(np.shape(model.lag), x).tolist())
    shares = np.linspace(0.01, 0.99, 9)
    points = forecast.ppf(shares)
    assert (points[1:] >= points[:-1]).all()
    assert np.isfinite([*forecast.logpdf(points), forecast.mean]).all()
    with np.errstate(over="ignore"):  # between its neighbouring floats, the cdf passes the share
        below, above = np.nextafter(points, -np.inf), np.nextafter(points, np.inf)
    assert (forecast.cdf(below) <= shares + 1e-9).all()
    assert (forecast.cdf(above) >= shares - 1e-9).all()


@pytest.mark.parametrize("x", [0.0, 2.5, 100.0, math.nan])
def test_the_density_integrates_to_the_cdf_and_to_one(x):
    forecast = learned(replaced(VALUES, 50, 30.0)).predict_one(x)
    edges = forecast.ppf(np.linspace(1e-3, 1 - 1e-3, 40))
    points = np.unique(np.r_[np.linspace(edges[:-1], edges[1:], 100).ravel(), np.linspace(-8, 38, 500)])
    points = points[(points >= edges[0]) & (points <= edges[-1])]
    assert np.trapezoid(forecast.pdf(points), points) == pytest.approx(0.998, abs=5e-3)


def test_t_n_integrates_to_one():
    points = np.linspace(-6, 6, 121)
    table = learned(VALUES).transition([[0.0], [1.0]], points)
    assert np.allclose(np.trapezoid(table, points), 1, atol=1e-4)


@pytest.mark.parametrize("last", [0.3, 1e6, None])
def test_the_score_is_the_log_of_the_prediction_and_stays_ordered(last):
    model = learned(VALUES)
    model.advance_one(last)
    points = (last or 0) + np.array([0, 10, 1e3, 1e6, 1e12, 1e300])
    found = [model.score_one(x) for x in points]
    assert np.allclose(found, -model.predict_one().logpdf(points), atol=1e-4)
    assert (np.diff(found) > 0).all()
    assert model.n == 89


def test_a_prediction_is_a_value():
    model = learned(VALUES[:40])
    forecast = model.predict_one()
    before = forecast.pdf(0.1), forecast.mean
    model.learn_many(100 + VALUES[:40])
    assert (forecast.pdf(0.1), forecast.mean) == before
    assert pickle.loads(pickle.dumps(forecast)).pdf(0.1) == before[0]


@pytest.mark.parametrize("missing", [None, math.nan, math.inf, -math.inf, pd.NA, {}])
def test_no_pair_spans_a_missing_reading(missing):
    model = TransitionDensity(0.01)
    scores(model, [0.0, 1.0, missing, 2.0, 0])
    assert (model.n, model.n_missing) == (2, 1)
    assert model.joint(1.0, 2.0) == 0 < model.joint(2.0, 0.0)
    assert -10 < model.score_one(missing) <= model.score_one(1.0)


@pytest.mark.parametrize("box", [list, tuple, np.float32, pd.Series, pl.Series])
def test_containers(box):
    values = [1.0, 2.5, math.nan, 0.0, 3.0]
    expected = learned(np.array(values)).to_bytes()
    assert learned(box(values)).to_bytes() == expected
    rows = TransitionDensity()
    assert np.array_equal(scores(rows, [{"v": x} for x in box(values)]), scores(TransitionDensity(), values))
    for frame in (pd.DataFrame, pl.DataFrame):
        assert learned(frame({"v": values})).to_bytes() == rows.to_bytes()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.learn_one("1.5"), "'1.5'"),
        (lambda m: m.learn_one({"a": 1, "b": 2}), "'a', 'b'"),
        (lambda m: m.learn_many([1.0, 2.0, "x"]), "item 2"),
        (lambda m: m.learn_many(np.ones((2, 2))), "shape"),
        (lambda m: m.learn_many(pd.DataFrame({"a": [1], "b": [2]})), "on="),
        (lambda m: m.advance_one(1j), "1j"),
        (lambda m: m.merge(TransitionDensity(lag=2)), "lag"),
        (lambda m: m.merge([1.0]), "list"),
        (lambda m: m.marginal_interval(0.0, 95), "level"),
        (lambda m: m.joint(0.0, "x"), "x_next"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(call, message):
    model = learned(VALUES[:10])
    before = model.to_bytes()
    with pytest.raises((TypeError, ValueError), match=message):
        call(model)
    assert model.to_bytes() == before


def test_a_bandwidth_function_that_fails_changes_nothing():
    model = learned(VALUES[:16], lambda n: 1.0 if n < 200 else -1.0)
    before = model.to_bytes()
    for learn in (lambda: model.learn_many(VALUES), lambda: model.learn_one(0.5)):
        with pytest.raises(ValueError, match=r"bandwidth\(256\)"):
            learn()
        assert model.to_bytes() == before


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"bandwidth": 0}, "bandwidth"),
        ({"bandwidth": "scott"}, "scott"),
        ({"bandwidth": PowerSchedule(1, 0.6)}, "below 1/2"),
        ({"kernel": "box"}, "gaussian"),
        ({"kernel": lambda u: 1 / (1 + u * u)}, "too heavy"),
        ({"kernel": lambda u: math.exp(-((u - 1) ** 2))}, "symmetric"),
        ({"kernel": lambda u: 1.1 - u * u}, "below 0"),
        ({"bounds": (1, 1)}, "bounds"),
        ({"grid_size": 64}, "needs bounds"),
        ({"half_life": 0.5}, "half_life"),
        ({"lag": 1.5}, "lag"),
        ({"lag": [1, 1]}, "different lags"),
        ({"lag": [1, 2, 3, 4]}, "at most 3"),
        ({"on": "y", "given": ["a", "b"], "lag": [1, 2]}, "at most 3"),
        ({"on": "y", "given": ["a", "y"]}, "other than"),
        ({"lag": [1, 2], "bandwidth": (1, 1)}, "3 axes"),
        ({"lag": [1, 2], "bandwidth": PowerSchedule(1, 0.4)}, "below 1/3"),
        ({"lag": [1, 2], "bounds": (0, 1), "grid_size": 64}, "one value"),
        ({"given": "a"}, "on="),
        ({"on": ["a", "b"]}, "one feature"),
        ({"max_memory": 1_000}, "max_memory"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        TransitionDensity(**settings)


@pytest.mark.parametrize("name", TransitionDensity()._get_params())
def test_a_setting_cannot_be_assigned(name):
    model = learned(VALUES)
    before = model.to_bytes()
    with pytest.raises(AttributeError, match=f"{name} is fixed.*clone"):
        setattr(model, name, 2)
    assert model.to_bytes() == before
