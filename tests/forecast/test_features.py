"""Outside features, and the two classes as River estimators."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import evaluate, metrics, preprocessing, time_series

from online_markov import MarkovForecaster, MarkovRegressor
from tests import river_checks
from tests.forecast.tools import UNIT_NOISE, log_densities, noise, sun
from tests.processes import ar

pytestmark = pytest.mark.slow

N = 2_000
LOAD, NOISE = noise(N, 1), noise(N, 2)
XS = [{"load": load} for load in LOAD.tolist()]


@pytest.mark.parametrize(
    "values",
    [
        50 + 5 * LOAD + NOISE,
        5 * LOAD + ar([0.9], N),
        np.cumsum(3 * LOAD + NOISE),
        3 * LOAD + np.cumsum(NOISE),
        3 * LOAD**2 + NOISE,
    ],
    ids=["direct", "with memory", "drives the step", "on a walk", "U-shaped"],
)
def test_a_feature_explains_what_it_can(values):
    assert log_densities(values, 1_000, XS).mean() > UNIT_NOISE - 0.1


def test_useless_features_cost_little():
    xs, values = [dict(enumerate(row)) for row in noise((N, 20), 3).tolist()], ar(0.9, N)
    assert log_densities(values, 500, xs).mean() > log_densities(values, 500).mean() - 0.01


@pytest.mark.parametrize(("unit", "offset"), [(1e-100, 0), (1e100, 0), (-3, 1e6)])
def test_a_features_units_do_not_matter(unit, offset):
    xs = [{"load": x["load"] * unit + offset} for x in XS]
    assert log_densities(5 * LOAD + NOISE, 1_000, xs).mean() > UNIT_NOISE - 0.1


def test_wild_missing_and_text_features_do_no_lasting_harm():
    xs = [x | {"site": "north", "note": None} for x in XS]
    for at, junk in ((0, 1e300), (300, 65535), (400, None), (401, np.inf), (500, "unavailable")):
        xs[at]["load"] = junk
    assert log_densities(5 * LOAD + NOISE, 1_000, xs).mean() > UNIT_NOISE - 0.1


def test_an_absent_indicator_is_zero():
    xs = [{"holiday": 1} if load > 1 else {} for load in LOAD]
    assert log_densities(8 * (LOAD > 1) + NOISE, 1_000, xs).mean() > UNIT_NOISE - 0.1


def test_future_features_steer_the_forecast():
    model = MarkovForecaster()
    log_densities(50 + 5 * LOAD + NOISE, N, XS, model=model)
    xs = [{"load": load} for load in (1.0, -2.0, 0.0, 2.0)]
    np.testing.assert_allclose(model.forecast(4, xs), [55, 40, 50, 60], atol=0.6)
    assert np.ptp(model.forecast_dist(4, xs)[-1].interval(0.9)) < 4.5
    for forecast in model.forecast_dist(2):  # without them, it is as unsure as it should be
        assert 14 < np.ptp(forecast.interval(0.9)) < 22


def test_learning_rows_in_bulk_is_learning_them_one_by_one():
    xs = [x | {"site": "north"} | ({"late": i % 7} if i > 1_500 else {}) for i, x in enumerate(XS)]
    xs[3], xs[40], xs[41], xs[42] = None, {}, {"load": None, "holiday": True}, {"load": np.inf}
    values, times = 5 * LOAD + NOISE, 60.0 * np.arange(N)
    single, bulk = MarkovForecaster(), MarkovForecaster()
    log_densities(values, N, xs, times, single)
    bulk.learn_many(values[:20], times[:20], xs[:20])
    bulk.learn_many(values[20:], times[20:], xs[20:])
    assert bulk.to_bytes() == single.to_bytes()


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, dict])
def test_a_frame_of_features_is_its_rows(frame):
    columns = {"load": LOAD[:200], "site": ["north"] * 200, "late": [None] * 50 + [0, 3, 1] * 50}
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    by_rows, regressor = MarkovForecaster(), MarkovRegressor()
    by_rows.learn_many(5 * LOAD[:200], xs=rows)
    regressor.learn_many(frame(columns), 5 * LOAD[:200])
    assert regressor.forecaster.to_bytes() == by_rows.to_bytes()
    assert by_rows.forecast(2, frame({"load": [1.0, -1.0]})) == by_rows.forecast(
        2, [{"load": 1}, {"load": -1}]
    )


def test_features_bring_no_sun_at_night():
    power, clear = sun(40)
    xs = [{"clear": value} for value in (clear + 0.1 * noise(len(clear))).tolist()]
    model, noon = MarkovForecaster(), 38 * 24 + 12
    model.learn_many(power[:noon], 3_600.0 * np.arange(noon), xs[:noon])
    paths = model.sample_paths(36, 200, xs[noon : noon + 36], seed=0)
    assert (np.abs(paths[:, power[noon : noon + 36] == 0]) > 10).mean() < 0.02


def test_a_schedule_overrules_a_long_idle_spell():
    running = np.resize(np.repeat(np.random.default_rng(0).random(60) < 0.3, 50), N) & (np.arange(N) < 1_500)
    model = MarkovForecaster()
    model.learn_many(running * (100 + NOISE), xs={"running": running})
    np.testing.assert_allclose(
        model.forecast(6, {"running": [0, 0, 0, 1, 1, 1]}), [0] * 3 + [100] * 3, atol=10
    )


@pytest.mark.parametrize("kind", [MarkovForecaster, MarkovRegressor])
def test_rivers_checks_pass(kind):
    river_checks.check_estimator(kind())


def test_the_regressor_works_in_a_pipeline():
    pipeline = preprocessing.StandardScaler() | MarkovRegressor()
    rows = zip(XS, (50 + 5 * LOAD + NOISE).tolist(), strict=True)
    assert evaluate.progressive_val_score(rows, pipeline, metrics.MAE()).get() < 0.95


def test_river_can_evaluate_the_forecaster():
    model, rows = MarkovForecaster(), [({}, y) for y in (10 * np.sin(np.arange(300) / 20)).tolist()]
    assert isinstance(model, time_series.base.Forecaster)
    assert max(evaluate.evaluate(rows, model, metrics.MAE(), horizon=2).get()) < 0.6
