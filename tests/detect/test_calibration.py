import numpy as np
import pytest

from online_markov import MarkovDetector
from tests import processes
from tests.detect.faults import N, alarms, feed, trained


@pytest.mark.parametrize("name", ["ar.5", "varying-noise", "bimodal"])
def test_p_values_are_uniform_on_a_healthy_feed(name):
    verdicts = MarkovDetector().update_many(processes.simulate(name, 200_000, 1))
    for alpha, slack in ((0.5, 0.05), (0.1, 0.1), (0.03, 0.2), (1e-2, 0.15), (1e-3, 0.4)):
        assert np.mean(verdicts.p_value <= alpha) == pytest.approx(alpha, rel=slack)
    assert verdicts.alarm.sum() <= 1.6 * 20


def test_the_rate_holds_from_the_start():
    feeds = (processes.ar(0.9, 2_000, seed) for seed in range(200))
    assert sum(MarkovDetector().update_many(values).alarm.sum() for values in feeds) <= 1.5 * 40


def test_a_rate_per_time_follows_the_pace_of_the_feed():
    values = processes.ar(0.5, 100_000, 2)
    per_time, per_reading = MarkovDetector("1/1000min"), MarkovDetector(1e-3)
    raised = per_time.update_many(values, t=60.0 * np.arange(len(values))).alarm.sum()
    assert per_time.threshold == pytest.approx(per_reading.threshold)
    assert 25 <= raised <= 130
    with pytest.raises(ValueError, match="need a time"):
        per_time.update(0.0)


def test_many_channels_share_one_budget():
    table = np.column_stack([processes.ar(0.7, 20_000, seed) for seed in range(12)])
    verdicts = MarkovDetector(1e-3).update_many(table)
    assert 0.5e-2 <= np.mean(verdicts.p_value <= 1e-2) <= 1.2e-2
    assert 4 <= verdicts.alarm.sum() <= 1.5 * 20


def test_a_rate_per_time_falls_back_to_the_default_while_times_are_missing():
    detector = MarkovDetector("1/30d")
    detector.update_many(feed(0), np.full(N, np.nan))
    assert detector.threshold == 1e-4 and detector.update(90.0, np.nan).alarm


@pytest.mark.parametrize("noise", [0.0, 0.1, 3.0])
def test_the_budget_holds_however_closely_channels_move_together(noise):
    rng = np.random.default_rng(0)
    table = rng.standard_t(5, (20_000, 1)) + noise * rng.standard_normal((20_000, 8))
    assert MarkovDetector().update_many(table).alarm.sum() <= 5  # 2 are due


def test_faults_do_not_use_up_the_budget():
    values = processes.ar(0.8, 100_000, 5)
    clean = trained(values)
    for start in range(10_000, 90_000, 3_700):
        values[start : start + 100] += 25
    probe = values[-1] + 8
    assert trained(values).judge_one(probe).alarm and clean.judge_one(probe).alarm


def test_a_young_model_keeps_near_its_rate_on_heavy_tails():
    feeds = (np.random.default_rng(seed).standard_t(3, 2_000) for seed in range(100))
    assert sum(len(alarms(values)) for values in feeds) <= 4 * 20


def test_sparse_counts_keep_their_rate():
    assert len(alarms(np.random.default_rng(0).poisson(0.02, 100_000))) <= 15


def test_coefficients_do_not_creep_with_age():
    values = 3 * np.sin(np.arange(1_000_000) * 2 * np.pi / 288) + processes.ar(0.8, 1_000_000)
    detector = MarkovDetector()
    detector.update_many(values)
    assert np.abs(detector._core.channels["engine"]["linear"]["coefficients"]).max() < 1.5


@pytest.mark.parametrize("share", [0.05, 0.5])
def test_sizes_over_several_powers_of_ten_do_not_flood(share):
    rng = np.random.default_rng(0)
    feeds = (rng.lognormal(0, 2, 20_000) * (rng.random(20_000) < share) for _ in range(5))
    assert sum(len(alarms(values)) for values in feeds) <= 5 * 10
