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
