"""What a verdict says was expected."""

import numpy as np
import pytest
from scipy import stats

from online_markov import MarkovDetector
from tests import processes
from tests.detect.faults import MONDAY, STEP, feed, spike


def test_an_alarm_says_what_was_expected():
    values = spike(feed(2))
    verdicts = MarkovDetector().update_many(values)
    verdict = verdicts[3_800]
    assert verdict.low < verdict.expected < verdict.high < values[3_800]
    assert verdict.expected == pytest.approx(50 + 0.9 * (values[3_799] - 50), abs=0.6)
    assert 2 * 2.0 < verdict.high - verdict.low < 2 * 3.5  # the true 99% band is ±2.58
    assert np.isnan(verdicts.low[~verdicts.alarm]).all()


@pytest.mark.parametrize("name", ["ar.9", "bimodal", "varying-noise", "skewed"])
def test_the_band_holds_99_percent(name):
    is_skewed = name == "skewed"
    values = (
        np.random.default_rng(0).lognormal(0, 1, 30_000) if is_skewed else processes.simulate(name, 30_000)
    )
    verdicts = MarkovDetector().update_many(values, band=True)
    assert np.mean((verdicts.low <= values) & (values <= verdicts.high)) == pytest.approx(0.99, abs=0.0025)


def test_a_feed_that_was_never_negative_is_not_expected_to_be():
    rng = np.random.default_rng(0)
    verdicts = MarkovDetector().update_many(rng.exponential(5, 3_000) * (rng.random(3_000) < 0.2), band=True)
    assert (verdicts.low[200:] >= 0).all()


def test_a_drift_is_shown_against_the_level_before_it():
    values = feed(1) + np.maximum(STEP - 3_000, 0) * 0.05
    verdicts = MarkovDetector().update_many(values)
    row = 3_000 + verdicts.alarm[3_000:].argmax()
    assert verdicts.expected[row] == pytest.approx(50, abs=1.5) and verdicts.high[row] < values[row]


def test_a_level_shift_is_shown_against_the_level_before_it_for_as_long_as_it_is_odd():
    verdicts = MarkovDetector().update_many(feed(1) + 30 * (STEP >= 3_000), band=True)
    assert (np.abs(verdicts.expected[3_000:3_060] - 50) < 6).all()


def test_a_missing_peak_is_shown_against_the_usual_day():
    hours = np.arange(24 * 4 * 30) / 4
    values = 10 + 30 * np.maximum(np.sin(hours * np.pi / 12), 0) * (hours < 24 * 29)
    verdicts = MarkovDetector().update_many(values + processes.ar(0.5, len(hours)), MONDAY + 3_600 * hours)
    assert verdicts.reason[96 * 29 + 24] == "out of season"
    assert verdicts.expected[96 * 29 + 24] == pytest.approx(40, abs=4)


@pytest.mark.parametrize("name", ["ar.5", "ar.9", "ar.999"])
def test_surprise_is_minus_log_of_the_transition_density(name):
    values, memory = processes.simulate(name, 10_000), float(name[2:])
    truth = -stats.norm.logpdf(values[1:] - memory * values[:-1])
    surprise = MarkovDetector().update_many(values).surprise[1:]
    assert np.mean(surprise[5_000:] - truth[5_000:]) == pytest.approx(0, abs=0.04)
    assert np.corrcoef(surprise[5_000:], truth[5_000:])[0, 1] > 0.95


def test_a_ramp_on_a_still_weekend_leaves_its_band_and_becomes_a_drift():
    day, hour = np.divmod(np.arange(288 * 34) / 12, 24)
    values = 44 + 6 * (day % 7 < 5) * np.clip(np.minimum(hour - 6, 19 - hour), 0, 1)
    values += 0.15 * processes.ar(0.0, len(day))
    values[288 * 33 :] += np.arange(288) / 8
    verdicts = MarkovDetector().update_many(values, MONDAY + 300.0 * np.arange(len(day)))
    row = 288 * 33 + verdicts.alarm[288 * 33 :].argmax()
    assert verdicts.low[row] < 44 < verdicts.high[row] < values[row]
    assert verdicts.reason[288 * 33 + 100] == "drift"


@pytest.mark.parametrize("seed", range(3))
def test_a_drift_inside_the_range_of_a_slow_feed_leaves_its_band(seed):
    values = processes.ar(0.999, len(STEP), seed)
    values += np.maximum(STEP - 3_500, 0) * 0.8 * np.sign(values[:3_500].mean() - values[3_500])
    verdicts = MarkovDetector().update_many(values)
    row = 3_500 + verdicts.alarm[3_500:].argmax()
    assert verdicts.alarm[row] and not verdicts.low[row] <= values[row] <= verdicts.high[row]
