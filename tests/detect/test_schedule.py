"""The calendar of a state."""

import numpy as np
import pandas as pd
import pytest

from online_markov import MarkovDetector, from_bytes
from tests.detect.faults import MONDAY, alarms, trained

DAY, HOUR = np.divmod(np.arange(288 * 63) / 12, 24)
TIMES = MONDAY + 300.0 * np.arange(len(DAY))
IS_SHIFT = (HOUR >= 6) & (HOUR < 18)
IS_WORKING = IS_SHIFT & (DAY % 7 < 5)


def labels(is_running):
    return np.where(is_running, "RUN", "IDLE").tolist()


def days_of_alarms(values, step=1):
    return DAY[::step][
        alarms(values[::step], t=TIMES[::step], kind="state", false_alarm_rate="1/30d")
    ].tolist()


@pytest.mark.parametrize("step", [1, 12])
def test_idle_wednesdays_and_a_running_sunday_alarm_each_time(step):
    is_running = IS_WORKING & ~np.isin(DAY, [30, 37]) | IS_SHIFT & (DAY == 48)
    assert [day for day in days_of_alarms(labels(is_running), step) if day >= 7] == [30, 37, 48]


def test_the_reason_and_feedback_survive_a_save():
    values = labels(IS_WORKING & ~np.isin(DAY, [30, 44]) | IS_SHIFT & (DAY == 48))
    cut = 288 * 32
    detector = trained(values[:cut], TIMES[:cut], kind="state")
    last = detector.incidents[-1]
    assert (last.reason, DAY[last.start], HOUR[last.start]) == ("out of season", 30, 7)
    detector.feedback(last.number, "normal")
    verdicts = from_bytes(detector.to_bytes()).update_many(values[cut:], TIMES[cut:])
    assert DAY[cut:][verdicts.alarm].tolist() == [48]


@pytest.mark.parametrize("first_day", range(7))
def test_only_the_first_night_and_the_first_weekend_may_alarm(first_day):
    stays = np.random.default_rng(0).integers(2, 6, len(DAY))
    cycling = np.repeat(np.resize(["RUN", "IDLE"], len(DAY)), stays)[: len(DAY)]
    start = 288 * first_day
    for values in labels(IS_WORKING), np.where(IS_WORKING, cycling, "IDLE").tolist():
        found = alarms(values[start:], t=TIMES[start:], kind="state")
        assert len(found) <= 2 and max(found, default=0) < 288 * 9


def test_a_new_shift_alarms_twice():
    is_running = IS_WORKING | (DAY >= 42) & (DAY % 7 < 5) & (HOUR >= 18) & (HOUR < 22)
    assert days_of_alarms(labels(is_running)) == [42, 43]


def test_a_schedule_follows_the_local_clock():
    times = pd.date_range("2024-02-19", periods=len(DAY), freq="5min", tz="Europe/Berlin")
    is_running = (times.hour >= 6) & (times.hour < 18) & (times.day_of_week < 5)
    assert not alarms(labels(is_running), t=times, kind="state")


@pytest.mark.parametrize(("count", "stay"), [(2, 30), (2, 120), (4, 12)])
def test_states_with_no_schedule_keep_the_rate(count, stay):
    rng = np.random.default_rng(0)
    codes = np.repeat(rng.integers(count, size=100_000 // stay), rng.geometric(1 / stay, 100_000 // stay))
    verdicts = MarkovDetector(kind="state").update_many(codes, MONDAY + 300.0 * np.arange(len(codes)))
    assert verdicts.alarm.sum() <= 15  # 10 are stated
