"""Forecasts of the readings after the next one."""

import numpy as np
import pandas as pd
import pytest

from online_markov import MarkovForecaster
from tests import processes
from tests.forecast.tools import noise, sun, trained
from tests.processes import ar

pytestmark = pytest.mark.slow

MONDAY = 1_704_067_200.0
HOUR = 3_600.0
DECILES = np.arange(1, 10) / 10


@pytest.mark.parametrize("bounds", [None, (0, None)])
@pytest.mark.parametrize("stamped", [False, True])
@pytest.mark.parametrize("hour", [3, 12, 17])
def test_there_is_no_sun_at_night(bounds, stamped, hour):
    power, now = sun(41)[0], 38 * 24 + hour
    model = trained(power[:now], HOUR * np.arange(now) if stamped else None, bounds=bounds)
    night = power[now : now + 48] == 0
    paths = model.sample_paths(48, 100, seed=0)
    assert (np.abs(paths[:, night]) > 10).mean() < 0.005
    assert np.abs(model.forecast(48))[night].max() < 1
    assert np.median(paths[:, (now + np.arange(48)) % 24 == 12]) > 400


def test_a_day_ahead_beats_last_weeks_demand():
    ticks = np.arange(48 * 7 * 10)
    working = ticks // 48 % 7 < 5
    shape = np.exp(np.sin(ticks * np.pi / 24)) + 0.8 * working * (np.abs(ticks % 48 - 26) < 10)
    demand = 20 + 4 * shape + 0.5 * ar(0.99, len(ticks)) + 0.1 * noise(len(ticks), 1)
    model, learned, errors = MarkovForecaster(), 0, []
    for now in range(48 * 7 * 6, len(ticks) - 48, 61):
        model.learn_many(demand[learned:now], MONDAY + 1_800.0 * ticks[learned:now])
        learned = now
        errors.append(np.abs([model.forecast(48), demand[now - 336 : now - 288]] - demand[now : now + 48]))
    own, last_week = np.mean(errors, axis=(0, 2))
    assert own < 0.7 * last_week


def office(local_times):
    """About 50 from eight to six on weekdays, and 5 otherwise."""
    is_open = (local_times.day_of_week < 5) & (local_times.hour >= 8) & (local_times.hour < 18)
    return 5 + 45.0 * is_open + noise(len(local_times))


@pytest.mark.parametrize(("pace", "steps"), [("1min", 240), ("20s", 720)])
def test_the_week_is_known_at_a_fast_pace(pace, steps):
    times = pd.date_range("2024-01-01", "2024-01-22 06:00", freq=pace)
    values, model, learned = office(times), MarkovForecaster(), 0
    for day, expected in (("19", 50), ("20", 5), ("21", 5), ("22", 50)):  # from Friday to Monday
        now = times.searchsorted(pd.Timestamp(f"2024-01-{day} 06:00"))
        model.learn_many(values[learned:now], times[learned:now])
        learned = now
        assert model.forecast(steps)[-1] == pytest.approx(expected, abs=18), day


@pytest.mark.parametrize("change", ["2024-03-31", "2024-10-27"])
def test_forecasts_follow_the_local_clock(change):
    change = pd.Timestamp(change, tz="UTC")
    times = pd.date_range(change - pd.Timedelta(days=35), periods=24 * 38, freq="1h").tz_convert(
        "Europe/Berlin"
    )
    values, saturday, sunday = office(times), 34 * 24 + 12, 35 * 24 + 12
    seconds = (times - pd.Timestamp(0, tz="UTC")).total_seconds().to_numpy()
    zoned = trained(values[:saturday], seconds[:saturday], timezone="Europe/Berlin")
    np.testing.assert_allclose(zoned.forecast(60), values[saturday : saturday + 60], atol=20)

    zoned.learn_many(values[saturday:sunday], seconds[saturday:sunday])
    aware = trained(values[:sunday], times[:sunday])
    assert zoned.forecast(36) == aware.forecast(36)
    np.testing.assert_allclose(aware.forecast(36), values[sunday : sunday + 36], atol=20)
    assert aware.counts["disordered"] == 0


def test_asking_across_a_change_of_the_clock_changes_nothing():
    times = pd.date_range(end="2024-03-31 03:00", periods=200, freq="1h", tz="Europe/Berlin")
    model = trained(office(times[:-1]), times[:-1])
    before = model.to_bytes()
    assert model.predict_dist_one(t=times[-1]).ppf(0.5) == pytest.approx(5, abs=3)
    assert model.to_bytes() == before


@pytest.mark.parametrize("missed", [5, 24 * 7 * 100 + 5])
def test_a_gap_keeps_the_phase(missed):
    hours = np.r_[:1_000, 1_000 + missed : 1_030 + missed]
    wave = lambda hours: 10 * np.sin(hours * np.pi / 12)  # noqa: E731
    model = trained(wave(hours) + 0.1 * noise(len(hours)), HOUR * hours)
    np.testing.assert_allclose(model.forecast(24), wave(hours[-1] + np.arange(1, 25)), atol=1)
    model.learn_many([None] * 3)
    np.testing.assert_allclose(model.forecast(24), wave(hours[-1] + np.arange(4, 28)), atol=1)


def test_a_run_of_junk_does_no_lasting_harm():
    values = 10 * np.sin(np.arange(3_024) * np.pi / 12) + 0.3 * noise(3_024)
    values[2_500:2_520] = 65_535
    assert np.abs(trained(values[:3_000]).forecast(24) - values[3_000:]).mean() < 0.6


def test_quantiles_come_close_to_those_of_an_autoregression():
    values, model, excess = ar([0.9], 8_000), MarkovForecaster(), []
    steps = np.arange(1, 25)
    spread = np.sqrt((1 - 0.81**steps) / 0.19)
    for i, chunk in enumerate(np.split(values, 40)):
        model.learn_many(chunk)
        if i >= 20:
            truth = (chunk[-1] * 0.9**steps)[:, None] + spread[:, None] * [-1.2816, 0, 1.2816]
            own = np.array([forecast.ppf([0.1, 0.5, 0.9]) for forecast in model.forecast_dist(24)])
            excess.append(np.abs(own - truth) / spread[:, None])
    assert np.mean(excess) < 0.2


def test_paths_follow_the_forecasts_and_move_together_as_the_process_does():
    model = trained(ar(0.9, 6_000))
    paths = model.sample_paths(12, 2_000, seed=0)
    for column, forecast in zip(paths.T, model.forecast_dist(12), strict=True):
        np.testing.assert_allclose(
            np.mean(column[:, None] < forecast.ppf(DECILES), axis=0), DECILES, atol=0.03
        )
    assert np.corrcoef(paths[:, -2:].T)[0, 1] == pytest.approx(0.89, abs=0.06)
    assert model.sample_paths(3, 0).shape == (0, 3)


@pytest.mark.parametrize("bounds", [None, (-1, 1)])
def test_samples_have_the_stated_mean(bounds):
    for forecast in trained(processes.simulate("bimodal", 2_000), bounds=bounds).forecast_dist(3):
        samples = forecast.sample(40_000, seed=0)
        assert samples.mean() == pytest.approx(forecast.mean, abs=0.03)
        assert bounds is None or np.abs(samples).max() <= 1


@pytest.mark.parametrize("length", [20, 40, 300])
def test_a_horizon_may_be_far_longer_than_the_feed(length):
    counter = np.cumsum(100 + noise(length))
    assert trained(counter).forecast(1_000)[-1] == pytest.approx(counter[-1] + 100_000, rel=0.25)
    low, high = trained(noise(length)).forecast_dist(400)[-1].interval(0.9)
    assert -60 < low < -0.8 and 0.8 < high < 60


def test_readings_that_were_only_passed_are_not_fitted_to():
    model = trained(noise(2_000))
    for y in [*(50 * noise(300, 1)), *noise(300, 2)]:
        model.advance_one(y)
    assert np.ptp(model.forecast_dist(5)[-1].interval(0.9)) < 5


def test_a_feed_with_no_two_readings_in_a_row_gets_a_broad_forecast():
    values = noise(3_000)
    values[1::2] = np.nan
    low, high = trained(values).forecast_dist(4)[-1].interval(0.9)
    assert low < -1.5 and high > 1.5
