"""A fault must not blind the detector to the next one, nor linger."""

import numpy as np
import pytest

from online_markov import MarkovDetector
from tests import processes
from tests.detect.faults import SEEDS, alarms, most, trained


def noise(seed, length):
    return np.random.default_rng(seed).normal(20, 0.5, length)


@pytest.mark.parametrize("outage", [0.0, -9999.0, 20.1, 65_535.0])
@pytest.mark.parametrize("wait", [300, 3_000])
def test_an_outage_hides_no_later_fault(outage, wait):
    past = np.r_[noise(0, 10_000), np.full(400, outage), noise(1, wait)]
    detector = trained(past)
    assert [(i.start < 10_030, i.reason) for i in detector.incidents if i.start >= 10_000] == [
        (True, "stuck")
    ]
    for fault in ([25.0], noise(2, 30) + 3, np.full(40, 19.9)):
        assert detector.clone(include_attributes=True).update_many(fault).alarm.any()


def test_an_incident_closes_soon_after_its_fault_and_the_next_one_alarms():
    step = np.arange(7_000)
    faults = 10 * (step // 100 == 51) + 7 * (step // 10 == 532)
    assert most(alarms(noise(seed, 7_000) + faults, 5_000) == [5_100, 5_320] for seed in SEEDS)


@pytest.mark.parametrize("length", [1, 5, 60])
def test_a_fault_that_recurs_at_no_schedule_keeps_alarming(length):
    values = noise(0, 32_000)
    starts = 5_000 + 2_200 * np.arange(12) + np.random.default_rng(1).integers(0, 1_500, 12)
    values[starts[:, None] + np.arange(length)] -= 6
    found = np.array(alarms(values))
    assert sum(((start <= found) & (found < start + 5)).any() for start in starts) >= 11


@pytest.mark.parametrize("sigmas", [12, 40, 1e4])
def test_gross_spikes_alarm_every_time_even_in_a_young_model(sigmas):
    values, rows = noise(0, 5_000), [400, 810, 1_300, 1_900, 3_000, 4_000]
    values[rows] += 0.5 * sigmas
    assert alarms(values) == rows


def test_a_gross_fault_in_the_warm_up_is_not_learned_as_normal():
    values = noise(0, 1_000)
    for start in (90, 210, 870):
        values[start : start + 12] -= 17
    assert alarms(values) == [210, 870]


def test_spikes_that_come_all_the_time_become_the_feeds_habit():
    values = noise(0, 30_000) + 10 * (np.random.default_rng(1).random(30_000) < 0.005)
    assert len(alarms(values, 5_000)) <= 5


def test_the_return_from_an_adopted_level_is_no_new_fault():
    values = noise(0, 9_000)
    values[4_000:6_000] += 20
    values[8_000] += 6
    assert alarms(values, 3_000) == [4_000, 8_000]


def test_a_frozen_detector_keeps_its_rate():
    values = processes.ar(0.9, 40_000)
    detector = trained(values[:20_000])
    detector.frozen = True
    assert np.mean(detector.update_many(values[20_000:]).incident > 0) < 0.01
    assert detector.update_many(np.full(60, values[-1])).alarm.any()


def test_a_model_that_has_learned_nothing_is_not_ready():
    detector = MarkovDetector()
    for value in noise(0, 500).tolist():
        detector.advance_one(value)
    assert not detector.ready and not detector.update(1e6).ready


@pytest.mark.parametrize("sign", [1, -1])
def test_a_slow_leak_is_caught(sign):
    leak = sign * np.r_[np.zeros(6_000), 0.002 * np.arange(4_000)]
    assert most(alarms(processes.ar(0.8, 10_000, seed) * 0.6 + leak, 6_000) for seed in SEEDS)


def test_a_drift_that_the_model_adapts_to_still_reaches_min_deviation():
    ramp = np.r_[np.zeros(5_000), np.linspace(0, 25, 25_000)]
    verdicts = MarkovDetector(min_deviation=15).update_many(noise(0, 30_000) + ramp)
    (row,) = np.flatnonzero(verdicts.alarm)
    assert 18_000 < row < 22_000 and verdicts[row].reason == "drift"
    assert verdicts[row].expected == pytest.approx(20, abs=1)


def test_a_pump_that_starts_is_not_stuck():
    values = np.zeros(5_000)
    values[1_700:1_750] = (noise(0, 50) + 5) * (np.arange(50) % 10 < 6)
    reasons = {incident.reason for incident in trained(values).incidents}
    assert reasons and reasons <= {"spike", "level shift", "noisier"}


def test_junk_on_a_flat_feed_does_not_hide_the_next_fault():
    values = np.zeros(6_000)
    values[[1_500, 3_100, 4_400]] = 1e300, 5.0, 5.0
    assert alarms(values) == [1_500, 3_100, 4_400]


@pytest.mark.parametrize("phi", [0.0, 0.8])
def test_a_muffled_sensor_is_quieter(phi):
    values = processes.ar(phi, 3_150, 1)
    for i in range(3_000, 3_150):
        values[i] = 0.95 * values[i - 1] + 0.05 * values[i]
    assert [(i.start < 3_100, i.reason) for i in trained(values).incidents if i.start >= 3_000] == [
        (True, "quieter")
    ]
