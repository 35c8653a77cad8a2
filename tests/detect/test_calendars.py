"""Days, weeks and the local clock."""

import datetime as dt
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

from online_markov import Fleet, MarkovDetector, from_bytes
from tests import processes
from tests.detect.faults import MONDAY, alarms


def office(minutes, days, odd_day):
    """A load that is high in working hours, but the other way round on one day."""
    time = 60.0 * minutes * np.arange(days * 1_440 // minutes)
    day, hour = time // 86_400, time % 86_400 / 3_600
    is_open = (day % 7 < 5) != (day == odd_day)
    load = 10 + 30 * is_open * np.clip(np.minimum(hour - 7, 18 - hour), 0, 1)
    return load + processes.ar(0.5, len(time)), MONDAY + time


@pytest.mark.parametrize("minutes", [1, 15, 60])
@pytest.mark.parametrize("odd_day", [37, 41], ids=["idle Wednesday", "busy Sunday"])
def test_a_day_that_breaks_the_week_alarms_and_weekends_do_not(minutes, odd_day):
    values, times = office(minutes, 42, odd_day)
    days = (times[alarms(values, t=times)] - MONDAY) // 86_400
    assert days[days >= 21].tolist()[:1] == [odd_day]


def test_a_drip_at_night():
    rng, flow = np.random.default_rng(0), np.zeros(1_440 * 21)
    for minute in (1_440 * np.arange(21)[:, None] + rng.integers(360, 1_380, (21, 25))).ravel():
        flow[minute : minute + rng.integers(1, 8)] += rng.uniform(3, 10)
    flow[1_440 * 20 :] += rng.random(1_440) < 0.3
    assert alarms(flow.round(1), 1_440 * 20, MONDAY + 60 * np.arange(len(flow)))[0] < 1_440 * 20 + 300


@pytest.mark.parametrize(
    ("zone", "first"), [("Europe/Berlin", "2024-02-20"), ("America/Denver", "2024-09-25")]
)
def test_daylight_saving_does_not_page_however_the_zone_is_given(zone, first):
    times = pd.date_range(first, periods=96 * 50, freq="15min", tz="UTC").tz_convert(zone)
    load = 10 + 30 * ((times.hour >= 7) & (times.hour < 18)) + processes.ar(0.5, len(times))
    seconds = np.array([time.timestamp() for time in times])
    assert alarms(load, 96 * 35, seconds)
    assert not alarms(load, 96 * 35, times) and not alarms(load, 96 * 35, seconds, timezone=zone)
    assert not Fleet().update_many(["a"] * len(load), load, times).alarm[96 * 35 :].any()
    single = MarkovDetector()
    scores = [
        single.update(x, dt.datetime.fromtimestamp(t, ZoneInfo(zone))).score
        for x, t in zip(load, seconds, strict=True)
    ]
    assert scores == MarkovDetector(timezone=zone).update_many(load, seconds).score.tolist()


def test_stamps_that_change_their_zone_are_still_the_same_instants():
    values, seconds = office(60, 42, -1)
    times = pd.to_datetime(seconds, unit="s", utc=True)
    detector = MarkovDetector()
    detector.update_many(values[:800], times[:800])
    assert not detector.update_many(values[800:], times[800:].tz_convert("Asia/Tokyo")).alarm.any()


@pytest.mark.parametrize(
    "zones", [(None, "Asia/Tokyo"), ("America/Lima", "Asia/Tokyo"), ("Asia/Tokyo", None)]
)
@pytest.mark.parametrize("pause", [0, 50])
@pytest.mark.parametrize("naive", [True, False])
def test_another_zone_leaves_the_calendar_in_place(zones, pause, naive):
    values, seconds = office(15, 28, -1)
    times = seconds.astype("datetime64[s]") if naive else seconds
    rest = slice(2_400 + pause, None)
    changed = MarkovDetector(timezone=zones[0])
    changed.update_many(values[:2_400], times[:2_400])
    unchanged = from_bytes(changed.to_bytes())
    changed.timezone = zones[1]
    single = from_bytes(changed.to_bytes())
    expected = unchanged.update_many(values[rest], times[rest]).score.tolist()
    assert changed.update_many(values[rest], times[rest]).score.tolist() == expected
    assert [single.update(x, t).score for x, t in zip(values[rest], times[rest], strict=True)] == expected


def test_a_new_zone_is_followed_in_times_that_the_caller_resolves():
    values, seconds = office(15, 28, -1)
    detector = MarkovDetector()
    detector.update_many(values[:2_400], seconds[:2_400])
    detector.timezone = "Asia/Tokyo"
    scores = detector.update_many(values[2_400:], seconds[2_400:] - 9 * 3_600).score
    assert scores.tolist() == MarkovDetector().update_many(values, seconds).score[2_400:].tolist()


def test_a_fleet_that_is_given_a_zone_keeps_each_calendar():
    values, seconds = office(15, 28, -1)
    keys, values, times = (
        ["a", "b"] * len(values),
        values.repeat(2),
        seconds.repeat(2).astype("datetime64[s]"),
    )
    fleet = Fleet()
    fleet.update_many(keys[:4_800], values[:4_800], times[:4_800])
    fleet.configure(MarkovDetector(timezone="Asia/Tokyo"))
    rest = [slice(4_800, 4_802), slice(4_802, None)]  # one row a sensor, and then many
    scores = np.concatenate([fleet.update_many(keys[its], values[its], times[its]).score for its in rest])
    assert scores.tolist() == Fleet().update_many(keys, values, times).score[4_800:].tolist()


def with_jobs(days, minutes=(180, 850)):
    """A noisy load at one reading a minute, with a short job at each of these minutes of every day."""
    values = processes.ar(0.5, days * 1_440, 3)
    for size, minute in zip((60, 25), minutes, strict=True):
        values.reshape(days, 1_440)[:, minute : minute + 2] += size
    return values, MONDAY + 60.0 * np.arange(len(values))


def test_two_daily_jobs_alarm_on_their_first_two_days_only():
    values, times = with_jobs(12)
    on_jobs = [row for row in alarms(values, t=times) if row % 1_440 in (180, 181, 850, 851)]
    assert on_jobs and max(on_jobs) < 2 * 1_440


@pytest.mark.parametrize(("minute", "size"), [(500, 60), (180, 120), (850, -50)])
def test_a_job_that_is_off_time_or_unlike_itself_still_alarms(minute, size):
    values, times = with_jobs(9)
    values[8 * 1_440 + minute] += size
    assert 8 * 1_440 + minute in alarms(values, t=times)


def test_a_frozen_detector_keeps_a_known_job_and_takes_up_no_new_one():
    values, times = with_jobs(14)
    values[6 * 1_440 + 500 :: 1_440] += 40
    detector = MarkovDetector()
    detector.update_many(values[:8_000], times[:8_000])
    detector.frozen = True
    is_odd = detector.update_many(values[8_000:], times[8_000:]).p_value <= 1e-4
    minutes = (8_000 + np.flatnonzero(is_odd)) % 1_440
    assert minutes[np.isin(minutes, (180, 500, 850))].tolist() == [500] * 8


def test_a_job_is_still_known_after_a_day_or_two_without_it():
    values, times = with_jobs(12)
    values[5 * 1_440 : 7 * 1_440] = processes.ar(0.5, 2 * 1_440, 9)
    assert not [row for row in alarms(values, 7 * 1_440, times) if row % 1_440 in (180, 181, 850, 851)]


def test_a_weekly_job_alarms_on_its_first_two_weeks_only():
    values = processes.ar(0.5, 6 * 2_016, 4)
    values[700::2_016] += 40
    found = alarms(values, t=MONDAY + 300.0 * np.arange(len(values)))
    assert [row for row in found if row % 2_016 == 700] == [700, 2_716]
