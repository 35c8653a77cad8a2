"""The rules that every model keeps, as properties."""

import copy
import datetime as dt
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from online_markov import MarkovForecaster, MarkovRegressor, StateError, from_bytes, load
from online_markov.predictor.history import LENGTH
from tests.forecast.tools import integral, log_densities, noise, rain, trained
from tests.processes import ar, simulate

pytestmark = pytest.mark.slow

KINDS = {
    "ar": lambda n, seed: ar(0.9, n, seed),
    "bimodal": lambda n, seed: simulate("bimodal", n, seed),
    "walk": lambda n, seed: np.cumsum(noise(n, seed)),
    "daily": lambda n, seed: 5 * np.sin(np.arange(n) * np.pi / 12) + noise(n, seed),
    "rounded": lambda n, seed: np.round(2 * ar(0.9, n, seed)),
    "two-valued": lambda n, seed: 1.0 * (ar(0.8, n, seed) > 0),
    "rain": rain,
}
BOUNDS = st.sampled_from([None, (0, None), (None, 1), (-1, 2)])


def feeds(n):
    return st.builds(
        lambda kind, seed: KINDS[kind](n, seed), st.sampled_from(list(KINDS)), st.integers(0, 99)
    )


any_readings = st.lists(
    st.none() | st.floats() | st.sampled_from([0.0, 1.0, 1e300, -1e300, 5e-324]), max_size=80
)


@given(feeds(600), st.integers(-600, 600))
def test_a_power_of_two_in_the_units_changes_nothing(values, power):
    scaled = log_densities(values * 2.0**power, 400) + power * np.log(2)
    np.testing.assert_allclose(scaled, log_densities(values, 400), atol=1e-6)


@given(feeds(1_500), st.sampled_from([1e-200, 1e-9, 1.8, 1e7, 1e200]), st.sampled_from([0, -273.15, 1e6]))
def test_units_and_offset_do_not_matter(values, unit, offset):
    change = log_densities((values + offset) * unit, 1_000) + np.log(unit) - log_densities(values, 1_000)
    assert abs(change.mean()) < 0.02


@given(feeds(400), st.lists(st.integers(0, 400), max_size=4), st.booleans(), BOUNDS)
def test_chunks_and_restarts_do_not_matter(values, cuts, stamped, bounds):
    values[::37] = np.nan
    times = np.cumsum(np.where(np.arange(400) % 90, 60.0, 900.0)) if stamped else np.full(400, np.nan)
    single, chunked = MarkovForecaster(bounds=bounds), MarkovForecaster(bounds=bounds)
    for y, t in zip(values.tolist(), times.tolist(), strict=True):
        single.learn_one(y, t=t)
    for chunk, t in zip(np.split(values, sorted(cuts)), np.split(times, sorted(cuts)), strict=True):
        chunked.learn_many(chunk, t)
        chunked = from_bytes(chunked.to_bytes())
    assert chunked.to_bytes() == single.to_bytes()
    assert chunked.forecast(3) == single.forecast(3)


@given(feeds(120))
def test_queries_change_nothing(values):
    asked, quiet = MarkovForecaster(), MarkovForecaster()
    for i, y in enumerate(values):
        x = {"load": y + i % 3}
        if i % 10 == 0:
            asked.forecast(3, [x, None, {"other": 1.0}])
            asked.sample_paths(2, 3)
            assert sum(asked.weights.values()) == pytest.approx(1)
        asked.predict_dist_one({"load": 9.0, "new": 1.0}, 60.0 * i + 6_000 * (i % 2)).cdf(y)
        asked.learn_one(y, x, 60.0 * i)
        quiet.learn_one(y, x, 60.0 * i)
    assert asked.to_bytes() == quiet.to_bytes()


@given(feeds(300))
def test_a_forecast_is_a_value(values):
    model = trained(values)
    forecast = model.predict_dist_one()
    copies, logs = (pickle.loads(pickle.dumps(forecast)), copy.deepcopy(forecast)), forecast.logpdf(values)
    model.learn_many(values + 5)
    forecast.interval()
    for each in (forecast, *copies):
        assert np.array_equal(each.logpdf(values), logs)


@given(feeds(300), st.sampled_from([None, np.nan, np.inf, -np.inf]), st.integers(20, 280))
def test_missing_readings_are_counted_and_form_no_pair(values, blank, at):
    model = trained(values[:at])
    learned = model._engine["tables"].copy()
    model.learn_one(blank)
    model.learn_one(values[at])
    assert model._engine["tables"] == learned
    assert model.counts == {"readings": at + 1, "missing": 1, "outside": 0, "disordered": 0}
    assert model.to_bytes() == trained([*values[:at], np.nan, values[at]]).to_bytes()


@given(
    st.sampled_from(["ar", "bimodal", "walk", "daily"]),
    st.sampled_from([65535.0, 1e300, -1.7e308]),
    st.sampled_from([0, 0, 1, 4, 11, 500]),
)
def test_a_wild_reading_does_no_lasting_harm(kind, wild, at):
    values = KINDS[kind](1_500, 0)
    clean = log_densities(values, at + 200).mean()
    values[at] = wild
    assert log_densities(values, at + 200).mean() > clean - 0.02


@given(feeds(500), st.integers(30, 500), BOUNDS, st.sampled_from([1, 1, 4]))
def test_forecasts_are_proper_distributions(values, n, bounds, step):
    values = values[:n] + 0.3 + 0.01 * noise(n)
    forecast = trained(values, bounds=bounds).forecast_dist(step)[-1]
    shares = np.array([1e-4, 0.05, 0.3, 0.5, 0.95, 1 - 1e-4])
    quantiles = forecast.ppf(shares)
    if quantiles[4] - quantiles[1] > 1e-6:  # a feed pinned to its bound is as narrow as floats allow
        assert integral(forecast) == pytest.approx(1, abs=5e-3 if step == 1 else 0.02)
        np.testing.assert_allclose(forecast.cdf(quantiles), shares, rtol=1e-6)
        assert integral(forecast, 1) == pytest.approx(
            forecast.mean, abs=0.03 * (quantiles[4] - quantiles[1]) + 5e-3
        )


@given(any_readings, feeds(60), any_readings, BOUNDS)
def test_any_floats_leave_a_sound_model(before, values, after, bounds):
    model, readings = MarkovForecaster(bounds=bounds), [*before, *values, *after]
    for y, feature in zip(readings, reversed(readings), strict=True):
        forecast = model.predict_dist_one({"a": feature})
        low, high = forecast.interval()
        assert -np.inf < low <= high < np.inf
        assert np.isfinite([forecast.logpdf(0.5), forecast.mean]).all()
        model.learn_one(y, {"a": feature})
    assert np.isfinite(from_bytes(model.to_bytes()).forecast(4)).all()
    assert np.isfinite(model.forecast_dist(3)[-1].interval()).all()


@given(st.sampled_from([0.0, 21.5, -1e-200, 1e300]), st.integers(1, 300))
def test_a_constant_feed_is_forecast_exactly(level, n):
    model = trained([level] * n)
    assert model.forecast(3) == pytest.approx([level] * 3, rel=1e-12, abs=0)
    assert np.isfinite(model.predict_dist_one().logpdf([level, level + 1, -1e308])).all()


def test_a_two_valued_feed_keeps_its_mass_on_them():
    model = trained(np.resize([0.0, 0.0, 0.0, 1.0, 1.0], 1_000))
    assert np.round(model.forecast(7)).tolist() == [0, 0, 0, 1, 1, 0, 0]
    switches = trained(1.0 * (ar(0.98, 4_000) > 0)).sample_paths(12, 1_000, seed=0)
    assert np.isin(np.round(switches), [0, 1]).mean() > 0.98


@pytest.mark.parametrize("values", [ar(0.9, 500), np.zeros(50)])
def test_the_log_density_falls_steadily_far_out(values):
    logs = trained(values).predict_dist_one().logpdf(10.0 ** np.arange(3, 308, 4))
    assert np.isfinite(logs).all()
    assert (np.diff(logs) < 0).all()


def test_advancing_moves_the_forecast_but_teaches_nothing():
    model = trained(ar(0.9, 2_000))
    learned = [model._record["model"][name].copy() for name in ("gate", "guess_fit")], model._engine.copy()
    for y in (0.5, 1.0, 1.5, 2.0):
        model.advance_one(y)
    assert model.forecast(1)[0] == pytest.approx(1.8, abs=0.25)
    assert [model._record["model"][name] for name in ("gate", "guess_fit")] == learned[0]
    assert all(model._engine[name] == learned[1][name] for name in ("tables", "linear", "scales", "season"))


@pytest.mark.parametrize(
    ("call", "error", "names"),
    [
        (lambda model: model.learn_one("21.5"), TypeError, "'21.5'"),
        (lambda model: model.learn_one({"a": 1.0}), TypeError, "y must be a number"),
        (lambda model: model.learn_one(1.0, [1.0]), TypeError, "x must be a dict"),
        (lambda model: model.learn_one(1.0, {"new": 1.0}, "noon"), TypeError, "'noon'"),
        (lambda model: model.learn_one(1.0, {"new": 1.0, "big": 10**400}), ValueError, "'big'"),
        (lambda model: model.learn_one(1.0, dict.fromkeys(range(300), 1.0)), ValueError, "most is 256"),
        (lambda model: model.learn_many([1.0, "a"]), TypeError, "item 1"),
        (lambda model: model.learn_many([1.0, 2.0], [0.0]), ValueError, "2 readings but 1 times"),
        (lambda model: model.learn_many([1.0, 2.0], xs=[{"a": 1.0}]), ValueError, "list of 2"),
        (lambda model: model.learn_many([1.0, 2.0], xs={"a": [1.0]}), ValueError, "2 values for 'a'"),
        (lambda model: model.learn_many([1.0, 2.0], xs=[{"a": 1.0}, 5]), TypeError, "item 1 of xs"),
        (lambda model: model.learn_many([1.0], xs={i: [1.0] for i in range(300)}), ValueError, "most is 256"),
        (lambda model: setattr(model, "bounds", (0, 1)), AttributeError, "bounds is fixed"),
        (lambda model: setattr(model, "timezone", "Asia/Tokyo"), AttributeError, "timezone is fixed"),
        (lambda model: model.forecast(-1), ValueError, "horizon"),
        (lambda model: model.forecast(10**9), ValueError, "10,000"),
        (lambda model: model.forecast_dist("2"), TypeError, "horizon"),
        (lambda model: model.forecast(2, [{}]), ValueError, "xs must be a list of 2"),
        (lambda model: model.sample_paths(100, 10**9), ValueError, "size"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(call, error, names):
    model = trained(ar(0.9, 50))
    before = model.to_bytes()
    with pytest.raises(error, match=names):
        call(model)
    assert model.to_bytes() == before


@pytest.mark.parametrize("period", [1, True, -24, np.nan, "daily", "0s", 10**400, [24]])
def test_a_bad_period_is_refused(period):
    with pytest.raises((TypeError, ValueError), match="period must be"):
        MarkovForecaster(period)


@pytest.mark.parametrize("bounds", [(1, 1), (2, 1), (0,), 5, (np.nan, 1), ("a", 1), (np.inf, None)])
def test_bad_bounds_are_refused(bounds):
    with pytest.raises((TypeError, ValueError), match="bounds must be"):
        MarkovForecaster(bounds=bounds)


@pytest.mark.parametrize("kind", [MarkovForecaster, MarkovRegressor])
@pytest.mark.parametrize("period", [None, 24, np.float64(7.5), "1d", dt.timedelta(hours=1)])
def test_files_and_pickles_resume(kind, period, tmp_path):
    def feed(model, rows):
        for i in rows:
            model.learn_one(y=np.sin(i), x={"a": np.cos(i), ("b", 1): i % 2}, t=600.0 * i)
        return model

    model = feed(kind(period, [np.float32(-1), np.inf], "Asia/Tokyo"), range(60))
    model.save(tmp_path / "model")
    copies = load(tmp_path / "model"), pickle.loads(pickle.dumps(model))
    feed(model, range(60, 90))
    for each in copies:
        assert type(each) is kind
        assert feed(each, range(60, 90)).to_bytes() == model.to_bytes()


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("engine.scales.moves", -5),
        ("engine.scales.error", 0.0),
        ("engine.season.period", LENGTH),
        ("engine.context.history.count", -(2**62)),
        ("engine.context.clock.interval", -1.0),
        ("engine.tables.weights", np.nan),
        ("gate.updates", -30),
        ("guess_context.stay", -1),
        ("archive.count", 10**6),
        ("archive.status", 0),
        ("archive.jump", 1e9),
        ("calibration.excess", -2.0),
    ],
)
def test_impossible_saved_state_is_refused(path, value):
    model = trained(ar(0.9, 50))
    field = model._record["model"]
    for name in path.split("."):
        field = field[name]
    field[...] = value
    with pytest.raises(StateError, match=f"bad {name}"):
        from_bytes(model.to_bytes())
