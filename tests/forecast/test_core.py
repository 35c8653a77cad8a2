"""Small checks of the arithmetic, quick enough to run with NUMBA_DISABLE_JIT=1 too."""

import numpy as np
import pytest
from scipy import stats
from scipy.interpolate import BSpline

from online_markov import MarkovForecaster, from_bytes
from online_markov.forecast import snapshot
from online_markov.predictor import engine, tables, views
from tests.forecast.tools import noise, trained
from tests.processes import ar

SPLINE = BSpline.basis_element(np.arange(-2, 3), extrapolate=False)


def shares(position, cells):
    return np.nan_to_num(SPLINE(np.clip(position, 0, 1)[..., None] * cells - np.arange(-1, cells + 2)))


def lean_engine():
    engines = np.zeros(1, engine.engine_layout(views.LEAN))
    engine.initialise(engines, 0.0, 0.0, True)
    return engines[0], np.zeros(1, engine.frame_layout(views.LEAN))[0]


def test_tables_follow_the_literal_sums():
    core, frame = lean_engine()
    view, reach = frame.views[views.VOLATILITY], views.VIEWS[views.VOLATILITY].reach
    *values, asked = ar(0.7, 60)
    pairs = []
    for y in values:
        engine.prepare(core, frame, np.nan)
        engine.density(core, frame, y)
        if core.scales.moves >= 5:
            blur = engine.dither(core, frame)
            moved = y + blur * (abs(blur) > 0.01 * view.scale)
            pairs.append((view.u, 0.5 + np.arcsinh((moved - view.centre) / view.scale) / (2 * reach)))
        engine.absorb(core, frame, y, True)
    engine.prepare(core, frame, np.nan)
    engine.density(core, frame, asked)

    (us, vs), z = np.transpose(pairs), (asked - view.centre) / view.scale
    expected = stats.t.pdf(z * np.sqrt(2), 2) * np.sqrt(2) / view.scale
    for k in np.flatnonzero(tables.VIEW_OF == views.VOLATILITY):
        rows, columns = tables.ROWS[k], tables.COLUMNS[k]
        across = shares(us, rows) @ shares(view.u, rows)
        along = shares(vs, columns) @ shares(0.5 + np.arcsinh(z) / (2 * reach), columns)
        jacobian = columns / (2 * reach * view.scale * np.hypot(1, z))
        expected = (across @ along * jacobian + 2 * expected) / (across.sum() + 2)
        assert frame.tables[k].density / core.scales.error == pytest.approx(expected, rel=1e-3)


def test_a_snapshot_is_the_engines_forecast():
    core, frame = lean_engine()
    frozen = np.zeros(1, snapshot.snapshot_layout(views.LEAN))[0]
    frozen.low, frozen.high = -np.inf, np.inf
    for y in ar(0.7, 30):
        engine.prepare(core, frame, np.nan)
        snapshot.collapse(core, frame, frozen, 0.0)
        density = engine.density(core, frame, y)
        assert snapshot.evaluate(frozen, y, core.scales.error)[1] == pytest.approx(density, rel=1e-4)
        engine.absorb(core, frame, y, True)
    for share in (1e-6, 0.05, 0.5, 0.999):
        assert snapshot.cdf(frozen, snapshot.quantile(frozen, share)) == pytest.approx(share, rel=1e-7)


@pytest.mark.parametrize("bounds", [None, (-1.0, 1.5)])
def test_the_density_is_the_slope_of_a_cdf_that_runs_from_zero_to_one(bounds):
    forecast, points = trained(ar(0.7, 40), bounds=bounds).predict_dist_one(), np.linspace(-0.99, 1.49, 7)
    slopes = (forecast.cdf(points + 1e-6) - forecast.cdf(points - 1e-6)) / 2e-6
    np.testing.assert_allclose(slopes, forecast.pdf(points), rtol=1e-4)
    assert forecast.cdf(bounds or (-1e9, 1e9)) == pytest.approx([0, 1], abs=1e-9)


def test_one_at_a_time_in_bulk_and_resumed_agree():
    values = ar(0.7, 40)
    values[17] = np.nan
    model = from_bytes(trained(values[:25]).to_bytes())
    for y in values[25:]:
        model.learn_one(y)
    assert model.to_bytes() == trained(values).to_bytes()


@pytest.mark.slow
def test_paths_with_features_repeat_by_seed():
    model = MarkovForecaster()
    for load in noise(30):
        model.learn_one(3 * load, {"load": load})
    before, xs = model.to_bytes(), [{"load": 2.0}, {"load": -2.0}]
    paths = model.sample_paths(2, 9, xs, seed=1)
    assert np.array_equal(paths, model.sample_paths(2, 9, xs, seed=1))
    assert not np.array_equal(paths, model.sample_paths(2, 9, xs, seed=2))
    assert model.to_bytes() == before
