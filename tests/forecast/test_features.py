"""Outside features, and the two classes as River estimators."""

import numpy as np
import pytest
from river import evaluate, metrics, preprocessing, time_series

from online_markov import MarkovForecaster, MarkovRegressor
from tests import river_checks
from tests.forecast.tools import UNIT_NOISE, log_densities, noise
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
