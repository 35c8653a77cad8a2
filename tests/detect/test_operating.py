"""Planned stops, feedback and silence."""

import time

import numpy as np
import pytest

from online_markov import MarkovDetector, from_bytes
from tests import processes
from tests.detect.faults import MONDAY, STEP, N, feed, trained

LATER = np.arange(1_000)


def raised(verdicts):
    return np.flatnonzero(verdicts.alarm).tolist()


@pytest.mark.parametrize("has_times", [False, True])
@pytest.mark.parametrize(
    "restart",
    [0 * LATER, -50 * np.exp(-LATER / 30), -50 * np.exp(-LATER / 20) * np.cos(LATER / 4), 60 * (LATER < 5)],
)
def test_neither_a_planned_stop_nor_its_restart_pages(has_times, restart):
    times = np.split(MONDAY + 60.0 * np.arange(N + 3_000), [N, N + 2_000]) if has_times else [None] * 3
    detector = trained(feed(0), times[0])
    learned = detector._core.channels["tables"].tobytes()
    detector.mute()
    stop = detector.update_many(np.zeros(2_000), times[1])
    assert (
        stop.muted.all() and not stop.alarm.any() and detector._core.channels["tables"].tobytes() == learned
    )
    detector = from_bytes(detector.to_bytes())
    assert detector.muted and detector.muted_until is None
    detector.unmute()
    assert raised(detector.update_many(feed(1)[:1_000] + restart + 15 * (LATER == 400), times[2])) == [400]


def test_a_machine_that_does_not_come_back_pages():
    detector = trained(feed(0))
    detector.mute()
    detector.unmute()
    assert raised(detector.update_many(feed(1)[:1_000] - 50))[0] < 60


@pytest.mark.parametrize("until", [MONDAY + 60.0 * (N + 119), "2h"])
def test_a_stop_with_an_end_ends_by_itself(until):
    detector = trained(feed(0), MONDAY + 60.0 * STEP)
    detector.mute(until)
    verdicts = detector.update_many(feed(1)[:1_000], MONDAY + 60.0 * (N + LATER))
    assert np.flatnonzero(verdicts.muted).tolist() == list(range(119)) and not detector.muted


def test_readings_without_times_go_by_the_computers_clock():
    detector = trained(feed(0))
    detector.mute(time.time() + 3_600)
    assert detector.update(50.0).muted
    detector.mute(time.time() - 1)
    assert not detector.update(50.0).muted


def test_a_counter_goes_on_from_where_a_stop_left_it():
    total = np.cumsum(np.random.default_rng(0).poisson(100, N)).astype(float)
    detector = trained(total[:3_000])
    detector.mute()
    detector.update_many(total[3_000:3_200])
    detector.unmute()
    assert not raised(detector.update_many(total[3_200:]))


@pytest.mark.parametrize(
    ("size", "length", "pages"),
    [(-12, 5, False), (-10, 3, False), (12, 5, True), (-40, 5, True), (-12, 200, True)],
    ids=["the same", "smaller", "the other way", "larger", "longer"],
)
def test_normal_silences_only_incidents_like_it(size, length, pages):
    values = processes.ar(0.5, 9_000)
    values[4_000:4_005] -= 12
    values[7_317 : 7_317 + length] += size
    detector = trained(values[:5_000])
    detector.feedback(detector.incidents[-1].number, "normal")
    assert bool(raised(from_bytes(detector.to_bytes()).update_many(values[5_000:]))) == pages


def test_normal_for_a_dip_leaves_a_stuck_sensor_as_loud_as_before():
    values = processes.ar(0.5, 5_000)
    values[4_000:4_005] -= 12
    detector = trained(values)
    detector.feedback(detector.incidents[-1].number, "normal")
    assert raised(detector.update_many(np.full(40, values[-1])))


def test_a_fault_keeps_paging_even_on_a_schedule():
    step = np.arange(20_000)
    values = processes.ar(0.5, 20_000) - 12 * ((step % 400 < 4) & (step >= 2_000))
    told, untold = trained(values[:2_200]), trained(values[:2_200])
    told.feedback(told.incidents[-1].number, "fault")
    assert 2_200 + np.array(raised(told.update_many(values[2_200:]))) == pytest.approx(
        np.arange(2_400, 20_000, 400)
    )
    assert len(raised(untold.update_many(values[2_200:]))) < 10


def test_feedback_can_be_corrected_and_bad_feedback_is_refused():
    detector = trained(np.r_[processes.ar(0.5, 2_000), 15.0, processes.ar(0.5, 500, 1)])
    number = detector.incidents[-1].number
    detector.feedback(number, "normal")
    assert not detector.judge_one(15.0).alarm
    detector.feedback(number, "fault")
    assert detector.judge_one(15.0).alarm
    with pytest.raises(ValueError, match="no incident 99"):
        detector.feedback(99, "normal")
    with pytest.raises(ValueError, match="'normal' or 'fault'"):
        detector.feedback(number, "fine")


def test_a_silence_is_one_incident_that_the_next_reading_closes():
    detector = trained(feed(0), MONDAY + 60.0 * STEP)
    first, again = (detector.report_silence(MONDAY + 60.0 * (N + wait)) for wait in (30, 60))
    assert (first.alarm, first.reason, again.alarm, again.incident) == (True, "silent", False, first.incident)
    detector = from_bytes(detector.to_bytes())
    assert detector.update(None, MONDAY + 60.0 * (N + 70)).incident == first.incident
    assert not detector.update(50.0, MONDAY + 60.0 * (N + 90)).incident and not detector.incidents[-1].ongoing


def test_a_muted_sensor_may_be_silent():
    detector = MarkovDetector()
    detector.mute()
    assert not detector.report_silence(MONDAY).alarm and not detector.incidents
