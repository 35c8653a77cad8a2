"""A forecaster that version 0.1.0 pickled, after more readings than its history holds."""

import datetime as dt
import pickle

import numpy as np
import pytest

from online_markov import from_bytes
from tests.saved.models import FOLDER

pytestmark = pytest.mark.slow

# The feed, by formula. The pickle is of `MarkovForecaster(bounds=(0, None))` after `learn_one` on 2,500 rows.
STEP = np.arange(2_600)
LOAD = np.sin(STEP**2.0)
VALUES = np.round(20 + 5 * np.sin(STEP * np.pi / 12) + LOAD + 0.2 * np.sin(STEP**3.0), 2)
VALUES[2_400:2_403] = np.nan
TIMES = 1_700_000_000 + 3_600.0 * STEP
SHARES = [0.05, 0.5, 0.95]


def opened():
    return pickle.loads((FOLDER / "MarkovForecaster-1.pickle").read_bytes())


def test_it_forecasts_the_next_reading_as_it_did():
    model = opened()
    assert (model.bounds, model.timezone, model.period_in_use) == ((0, None), None, 24)
    assert model.counts == {"readings": 2_497, "missing": 3, "outside": 0, "disordered": 0}
    np.testing.assert_allclose(
        model.predict_dist_one().ppf(SHARES), [23.857984, 24.523209, 25.113808], atol=1e-5
    )
    np.testing.assert_allclose(
        model.predict_dist_one({"load": 0.5}).ppf(SHARES), [24.375018, 24.923783, 25.410315], atol=1e-5
    )


def test_its_history_serves_later_steps_at_once():
    np.testing.assert_allclose(opened().forecast(48), (VALUES - LOAD)[2_500:2_548], atol=1)


def test_its_first_local_time_is_no_change_of_the_clock():
    model = opened()
    times = [
        dt.datetime.fromtimestamp(time, dt.timezone(dt.timedelta(hours=9))) for time in TIMES[2_500:2_510]
    ]
    model.learn_many(VALUES[2_500:2_510], times)
    np.testing.assert_allclose(
        from_bytes(model.to_bytes()).forecast(24), (VALUES - LOAD)[2_510:2_534], atol=1
    )
