"""The forecaster on feeds whose truth is known."""

import datetime as dt

import numpy as np
import pytest
from scipy import stats

from online_markov import MarkovForecaster
from tests import processes
from tests.forecast.tools import UNIT_NOISE, futures, log_densities, noise, rain, trained
from tests.processes import ar

pytestmark = pytest.mark.slow

TICKS = np.arange(4_000)
DAILY = 10 * np.sin(2 * np.pi * TICKS / 288) + 0.1 * noise(4_000)  # read every five minutes


@pytest.mark.parametrize("law", processes.LAWS)
def test_it_comes_close_to_the_true_law(law):
    values = processes.simulate(law, 20_000, 3)
    truth = np.log(processes.transition(law, values[14_999:-1], values[15_000:]))
    logs = log_densities(values[15_000:], model=trained(values[:15_000]))
    assert np.mean(truth - logs) < (0.12 if law == "noisy-map" else 0.04)


def coverage(values, counted):
    model, covered = trained(values[:1_000]), []
    for y, counts in zip(values[1_000:].tolist(), counted[1_000:], strict=True):
        if counts:
            low, high = model.predict_dist_one().interval(0.9)
            covered.append(low <= y <= high)
        model.learn_one(y)
    return np.mean(covered)


def test_bands_are_honest_where_smoothing_would_widen_them():
    rng = np.random.default_rng(0)
    plateaus = np.cumsum(20 * rng.standard_normal(8_000) * (rng.random(8_000) < 0.02))
    assert coverage(plateaus + rng.random(8_000), np.ones(8_000)) == pytest.approx(0.9, abs=0.02)


def test_exact_zeros_at_night_do_not_narrow_the_bands_by_day():
    day = np.arange(12_000) % 48 < 20
    assert coverage(day * (10 + noise(12_000)), day) == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("law", ["ar.9", "ar.999", "threshold", "bimodal"])
def test_bands_twelve_steps_ahead_are_honest(law):
    model, covered = MarkovForecaster(), []
    for i, chunk in enumerate(np.split(processes.simulate(law, 10_000), 25)):
        model.learn_many(chunk)
        if i >= 10:
            low, high = model.forecast_dist(12)[-1].interval(0.9)
            ends = futures(law, chunk[-1], 12, 1_000, i)
            covered.append(np.mean((low <= ends) & (ends <= high)))
    assert 0.85 < np.mean(covered) < 0.95


def test_medians_ahead_decay_as_the_process_does():
    model = trained([*ar(0.9, 8_000), 1.0, 1.5, 2.0])
    np.testing.assert_allclose(model.forecast(12), 2 * 0.9 ** np.arange(1, 13), atol=0.3)
    assert model.forecast(12)[:5] == model.forecast(5)
    assert model.forecast(0) == model.forecast_dist(0) == []


def test_the_first_step_of_a_path_follows_the_forecast():
    model = trained(processes.simulate("bimodal", 3_000))
    paths = model.sample_paths(2, 2_000, seed=0)
    assert paths.shape == (2_000, 2)
    assert stats.kstest(paths[:, 0], model.predict_dist_one().cdf).statistic < 0.04


def test_two_peaks_stay_apart():
    values = processes.simulate("bimodal", 5_000)
    low, between, high = trained(values).predict_dist_one().pdf(0.6 * values[-1] + np.array([-1, 0, 1]))
    assert min(low, high) > 5 * between


def test_weights_name_the_views_that_matter():
    weights = trained(processes.simulate("varying-noise", 10_000)).weights
    assert next(iter(weights)) in ("response", "fine", "level", "step")
    assert sum(weights.values()) == pytest.approx(1)
    assert weights["momentum"] + weights["phase"] < 0.1


@pytest.mark.parametrize(
    ("period", "stamped", "in_use"),
    [("auto", False, 288), ("auto", True, 288), (288, False, 288), ("1d", True, 288), (None, True, None)],
)
def test_the_period_is_found_or_taken(period, stamped, in_use):
    model = trained(DAILY[:3_000], 300.0 * TICKS[:3_000] if stamped else None, period=period)
    assert model.period_in_use == in_use
    if in_use:
        assert np.abs(model.forecast(100) - DAILY[3_000:3_100]).mean() < 0.5


def test_noise_has_no_period():
    assert trained(ar(0.5, 5_000)).period_in_use is None


def test_time_of_day_helps_when_readings_come_irregularly():
    times = np.cumsum(np.random.default_rng(0).exponential(3 * 3_600, 3_000))
    values = 10 * np.sin(2 * np.pi * times / 86_400) + noise(3_000)
    assert log_densities(values, 2_000, t=times).mean() > log_densities(values, 2_000).mean() + 0.7


@pytest.mark.parametrize("values", [DAILY, np.cumsum(noise(4_000)), ar(0.9, 4_000), ar([1.8, -0.81], 4_000)])
def test_a_six_hour_gap_is_not_one_step(values):
    model, covered = trained(values[:1_500], 300.0 * TICKS[:1_500]), []
    for start in range(1_500, 3_900, 60):
        low, high = model.predict_dist_one(t=300.0 * (start + 71)).interval(0.9)
        covered.append(low < values[start + 71] < high)
        assert high - low < 3 * np.ptp(values)
        model.learn_many(values[start : start + 60], 300.0 * TICKS[start : start + 60])
    assert np.mean(covered) >= 0.75
    pairs = model._engine["tables"]["pairs"]
    model.learn_one(values[3_971], t=300.0 * 3_971)
    assert model._engine["tables"]["pairs"] == pairs


def test_stray_stamps_are_counted_and_their_readings_kept():
    minutes = [*range(50), 49, 51, 52, 5, 54, 55]
    model = trained(ar(0.9, 56), [dt.datetime(2024, 1, 1) + dt.timedelta(minutes=m) for m in minutes])
    assert model.counts == {"readings": 56, "missing": 0, "outside": 0, "disordered": 2}
    assert model._engine["context"]["position"] < 60  # coming back from minute 5 was no gap of 48 readings


def test_a_feed_with_every_other_reading_missing_still_gets_a_fair_width():
    values = ar([0.9], 2_000)
    values[1::2] = np.nan
    assert np.nanmean(log_densities(values, 1_000)) > UNIT_NOISE - 0.7


def test_rounded_readings_get_the_right_chance_for_each_value():
    model = trained(np.random.default_rng(0).choice([20.0, 20.5, 21.0], 6_000, p=[0.2, 0.7, 0.1]))
    chances = np.diff(model.predict_dist_one().cdf([19.75, 20.25, 20.75, 21.25]))
    np.testing.assert_allclose(chances, [0.2, 0.7, 0.1], atol=0.06)


def test_a_dry_spell_is_expected_to_last():
    forecast = trained([*rain(4_000), *[0.0] * 5], bounds=(0, None)).predict_dist_one()
    assert 0.85 < forecast.cdf(0.05) < 0.995
    assert forecast.interval(0.9)[0] == 0


def test_counters_and_trends_keep_climbing():
    counter = np.cumsum(np.round(100 + noise(3_000)))
    assert log_densities(counter, 2_000).mean() > UNIT_NOISE - 0.1
    np.testing.assert_allclose(trained(counter).forecast(12) - counter[-1], 100 * np.arange(1, 13), atol=4)
    assert log_densities(50.0 * TICKS + noise(4_000), 3_000).mean() > UNIT_NOISE - 0.2
    assert np.round(trained(TICKS[:1_997] % 100).forecast(6)).tolist() == [97, 98, 99, 0, 1, 2]


@pytest.mark.parametrize(("shift", "unit"), [(1e4, 1), (0, 1e3), (0, 1e-3)])
def test_it_recovers_from_a_lasting_change(shift, unit):
    values = ar([0.9], 5_000)
    values[2_000:] = values[2_000:] * unit + shift
    assert log_densities(values, 3_000).mean() + np.log(unit) > UNIT_NOISE - 0.1


def test_all_mass_stays_within_bounds():
    values = 90 + 10 * ar(0.9, 2_000)
    model = trained(values, bounds=(0, 100))
    assert model.counts["outside"] == np.sum(values > 100)
    for forecast in [*model.forecast_dist(3), MarkovForecaster(bounds=(0, 100)).predict_dist_one()]:
        assert forecast.cdf([-1, 0, 100, 101]) == pytest.approx([0, 0, 1, 1], abs=1e-12)
        assert forecast.pdf([-0.001, 100.001]).tolist() == [0, 0]
        assert forecast.ppf([0, 1]).tolist() == [0, 100]
        assert 0 <= forecast.ppf(1e-9) < forecast.mean < forecast.ppf(1 - 1e-9) <= 100
    assert np.abs(model.sample_paths(20, 200, seed=0) - 50).max() <= 50
