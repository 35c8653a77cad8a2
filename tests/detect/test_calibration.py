import numpy as np
import pytest

from online_markov import MarkovDetector
from tests import processes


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
    alarms = per_time.update_many(values, t=60.0 * np.arange(len(values))).alarm.sum()
    assert per_time.threshold == pytest.approx(per_reading.threshold)
    assert 40 <= alarms <= 130
    with pytest.raises(ValueError, match="need a time"):
        per_time.update(0.0)


def test_many_channels_share_one_budget():
    table = np.column_stack([processes.ar(0.7, 20_000, seed) for seed in range(12)])
    verdicts = MarkovDetector(1e-3).update_many(table)
    assert np.mean(verdicts.p_value <= 1e-2) == pytest.approx(1e-2, rel=0.4)
    assert 4 <= verdicts.alarm.sum() <= 1.5 * 20


def test_long_faults_raise_a_grown_models_threshold_only_a_little():
    values, detector = processes.ar(0.8, 500_000, 5), MarkovDetector()
    detector.update_many(values[:400_000])
    before = detector._judge["calibration"]["gaps"][0, :6].sum()
    for start in range(410_000, 460_000, 10_000):
        values[start : start + 500] += 20
    detector.update_many(values[400_000:])
    assert detector._judge["calibration"]["gaps"][0, :6].sum() == pytest.approx(before, rel=0.2)
    assert detector.update(values[-1] + 20).alarm  # the same fault once more


def test_coefficients_do_not_creep_with_age():
    values = 3 * np.sin(np.arange(1_000_000) * 2 * np.pi / 288) + processes.ar(0.8, 1_000_000)
    detector = MarkovDetector()
    detector.update_many(values)
    assert np.abs(detector._channels["engine"]["linear"]["coefficients"]).max() < 1.5
