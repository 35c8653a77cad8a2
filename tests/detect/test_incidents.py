import numpy as np
import pytest

from online_markov import MarkovDetector
from tests import processes
from tests.detect.faults import SEEDS, STEP, N, alarms, cases, feed, most, put, spike


@pytest.mark.parametrize("name", cases(0))
def test_fault(name):
    assert most(cases(seed)[name].holds() for seed in SEEDS)


@pytest.mark.parametrize(
    ("reason", "make"),
    [
        ("spike", lambda x: spike(x, 3_000)),
        ("level shift", lambda x: x + 30 * (STEP >= 3_000)),
        ("drift", lambda x: x + np.maximum(STEP - 3_000, 0) * 0.06),
        ("stuck", lambda x: put(x, 3_000, N, x[3_000])),
        ("noisier", lambda x: put(x, 3_000, N, x + 6 * np.random.default_rng(0).standard_normal(N))),
        ("quieter", lambda x: put(x, 3_000, N, x[3_000] + (x - x[3_000]) / 30)),
        ("out of season", lambda x: x + 30 * ((STEP % 288 < 6) | (STEP // 6 == 500))),
        ("out of season", lambda x: x + 30 * ((STEP % 200 < 50) & (STEP // 200 != 15))),
    ],
)
def test_reason(reason, make):
    def found(seed):
        detector = MarkovDetector()
        detector.update_many(make(feed(seed)))
        return next((incident.reason for incident in detector.incidents if incident.start >= 3_000), None)

    reasons = [found(seed) for seed in SEEDS]
    assert reasons.count(reason) >= 4, reasons


def test_an_incident_has_one_alarm_a_start_a_peak_and_an_end():
    values = put(feed(1), 3_000, 3_040, feed(1) + 20 + 8 * (STEP == 3_003))
    detector = MarkovDetector()
    verdicts = detector.update_many(values, t=60.0 * STEP)
    (incident,) = (incident for incident in detector.incidents if incident.start >= 2_900)
    assert incident.start == 3_000 <= incident.peak <= incident.end < 3_200
    assert (incident.start_time, incident.end_time) == (180_000.0, 60.0 * incident.end)
    assert incident.score == verdicts.score[incident.peak] and not incident.ongoing
    assert (verdicts.incident[3_000 : incident.end + 1] == incident.number).all()
    assert verdicts.incident[-1] == 0 and verdicts.reason[-1] == ""


def test_a_worse_event_inside_an_incident_gets_through():
    def values(seed):
        return spike(feed(seed) + 20 * (STEP >= 3_000), 3_020, 80)

    assert most(alarms(values(seed), 2_990) == [3_000, 3_020] for seed in SEEDS)


def test_one_fault_does_not_excuse_the_next():
    def values(seed):
        return spike(spike(spike(feed(seed), 1_500, 25), 2_100, 25), 3_500, 25)

    assert most({1_500, 2_100, 3_500} <= set(alarms(values(seed))) for seed in SEEDS)


@pytest.mark.parametrize("period", [200, 1_440])
@pytest.mark.parametrize("length", [1, 30])
def test_a_fault_has_no_echo_a_period_later(period, length):
    def echoes(seed):
        step, at = np.arange(12_000), 10_000
        values = 10 * np.sin(step * 2 * np.pi / period) + processes.ar(0.5, 12_000, seed)
        values[at : at + length] += 40
        return [opened for opened in alarms(values, at + 100) if -5 < opened - at - period < length + 50]

    assert most(not echoes(seed) for seed in SEEDS)


@pytest.mark.parametrize("blips", [1, 2, 3, 4, 6, 12])
def test_blips_on_a_flat_feed_do_not_hide_a_fault(blips):
    values = np.full(N, 21.0)
    values[np.random.default_rng(blips).choice(range(200, 3_400, 7), blips, replace=False)] = 21.1
    assert alarms(spike(values, size=69), 3_800)[0] == 3_800


def test_the_first_move_of_a_feed_of_zeros_is_a_surprise():
    detector = MarkovDetector()
    detector.update_many(np.zeros(300))
    assert 100 < detector.judge_one(1e-3).surprise < detector.judge_one(1.0).surprise


def test_a_pulse_on_a_schedule_alarms_twice():
    def on_pulses(seed):
        return [at for at in alarms(feed(seed) + 30 * (STEP % 300 // 5 == 40)) if at % 300 // 5 == 40]

    assert most(on_pulses(seed) == [200, 500] for seed in SEEDS)


@pytest.mark.parametrize("change", [lambda x: x + 40, lambda x: 1e6 * x, lambda x: 50 + (x - 50) / 1e4])
def test_it_adapts_to_a_lasting_change(change):
    values = 50 + processes.ar([0.9], 30_000, 3)
    values[29_000] += 15
    values[5_000:] = change(values[5_000:])
    verdicts = MarkovDetector().update_many(values)
    assert verdicts.alarm[5_000:5_100].any() and verdicts.alarm[29_000]
    assert np.mean(verdicts.incident[8_000:] > 0) < 0.02


@pytest.mark.parametrize(
    ("direction", "expected"), [("up", [3_000]), ("down", [3_500]), ("both", [3_000, 3_500])]
)
def test_direction(direction, expected):
    def values(seed):
        return spike(spike(feed(seed), 3_000, 20), 3_500, -20)

    assert most(alarms(values(seed), 2_990, direction=direction) == expected for seed in SEEDS)


def test_min_deviation_waits_for_a_drift_to_matter():
    values = 20 + feed(4) / 100 + np.maximum(STEP - 3_000, 0) * 0.002
    assert alarms(values, 3_000)[0] < 3_200
    assert 3_450 < alarms(values, min_deviation=1.0)[0] < 3_600


def test_a_stuck_sensor_is_reported_whatever_the_direction():
    values = put(feed(5), 3_000, N, feed(5)[3_000])
    assert 3_000 < alarms(values, direction="up", min_deviation=10)[0] < 3_030


def test_severity_keeps_growing():
    detector = MarkovDetector()
    detector.update_many(feed(6))
    scores = [detector.score_one(50 + size) for size in (10, 30, 1e2, 1e4, 1e8, 1e30, 1e80)]
    assert np.isfinite(scores).all() and (np.diff(scores) > 0).all()


@pytest.mark.parametrize(("rate", "sigmas"), [(1e-5, 20), (1e-6, 40), (1e-9, 1e3), (1e-15, 1e6)])
def test_a_wild_reading_alarms_at_any_rate(rate, sigmas):
    values = np.r_[processes.ar(0.0, 2_000), sigmas]
    assert alarms(values, false_alarm_rate=rate) == [2_000]


def test_a_drop_to_a_quiet_level_is_a_level_shift():
    detector = MarkovDetector()
    detector.update_many(np.where(STEP < 3_000, feed(0), feed(1) / 100))
    assert detector.incidents[-1][1::7] == (3_000, "level shift")


def test_warm_up_is_visible_and_silent():
    verdicts = MarkovDetector().update_many(spike(feed(7), 100, 1e3)[:200])
    assert verdicts.ready.tolist() == [False] * 128 + [True] * 72
    assert not verdicts.alarm[:128].any() and not verdicts.score[:128].any()
    assert (verdicts.p_value[:128] == 1).all()


def test_a_frozen_detector_never_gets_used_to_a_change():
    values = 50 + processes.ar([0.9], 9_000, 8) + 20 * (np.arange(9_000) >= 4_000)
    odd = {}
    for frozen in (False, True):
        detector = MarkovDetector()
        detector.update_many(values[:4_000])
        detector.frozen = frozen
        odd[frozen] = np.mean(detector.update_many(values[4_000:]).p_value[-1_000:] <= 1e-4)
    assert odd[False] < 0.01 and odd[True] > 0.8


def test_a_frozen_detector_follows_the_context():
    values = processes.ar([0.99], 8_000, 9)
    detector = MarkovDetector()
    detector.update_many(values[:6_000])
    detector.frozen = True
    assert np.std(detector.update_many(values[6_000:]).expected - values[6_000:]) < 1.1
