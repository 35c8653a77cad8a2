"""When a sensor counts as silent."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from online_markov import Fleet
from online_markov.io.batch import Batch
from online_markov.stream.service.listening import LiveTracker
from online_markov.stream.silence import Pace
from tests.watch.feeds import START

HOUR = 3_600


def listen(tracker, arrivals, seconds, value=1.0):
    """The seconds at which one sensor, heard at `arrivals`, is reported."""
    found = []
    for second in seconds:
        last = tracker.clock
        tracker.clock = second
        tracker.now = START + second
        if count := arrivals.count(second):
            batch = Batch(np.full(count, "a", object), np.full(count, tracker.now), np.full(count, value))
            tracker.observe(
                batch, batch.keys, tracker.fleet.update_many(batch.keys, batch.values, batch.times)
            )
        found += [second] * len(tracker.newly_silent(last))
    return found


def reports(arrivals, until, limit=None, value=1.0):
    return listen(LiveTracker(Fleet(), None, limit), arrivals, range(until), value)


def silences(times):
    """The times at which a log's silences begin."""
    times = START + np.asarray(times, float)
    return [times[index] - START for index in Pace().add_many(times[:-1], np.diff(times))]


@pytest.mark.parametrize(("gap", "allowed"), [(1, 60), (10, 60), (600, 3000)])
def test_the_limit_follows_a_sensors_pace(gap, allowed):
    [when] = reports(range(0, 10 * gap + 1, gap), 10_000)
    assert allowed < when - 10 * gap <= allowed + 7


def test_a_backlog_does_not_pass_for_a_quick_pace():
    assert reports([0] * 500 + [600, 1200, 1800] + [2400] * 500 + [3000], 3600) == []


def test_one_outage_does_not_hide_the_next():
    assert len(reports([*range(0, 100, 10), 5000, 5010], 5200)) == 2


def test_never_means_never():
    assert reports(range(20), 5000, math.inf) == []


def test_a_sensor_that_has_only_sent_nulls_is_silent():
    assert reports(range(200), 200, value=math.nan) == [66]


def test_a_sensor_that_dies_during_a_restart_is_reported():
    fleet = Fleet()
    before = LiveTracker(fleet, None, 100)
    assert listen(before, [10], range(70)) == []
    before.save()
    assert listen(LiveTracker(fleet, None, 100), [], range(70, 200)) == [120]


def test_a_sensor_from_a_history_that_is_never_heard_from_is_reported():
    fleet = Fleet()
    fleet.update("a", 1.0)
    assert listen(LiveTracker(fleet, None, 100), [], range(200)) == [110]


def test_the_pace_that_the_first_release_saved_is_kept():
    fleet = Fleet()
    fleet.update("a", 1.0)
    fleet.set_note(("pace", "a"), (300.5, 300.5, (100.0, 100.0, 100.0), False))
    assert listen(LiveTracker(fleet, None, None), [], range(400, 1000)) == [804]


def test_readings_at_random_times_seldom_pass_for_silence():
    gaps = np.random.default_rng(0).exponential(600, 40_000)
    assert len(silences(gaps.cumsum())) <= 6  # 2 are expected


def test_nights_become_routine_but_an_outage_by_day_does_not():
    days = [day * 24 * HOUR + minute * 60 for day in range(8) for minute in range(6 * 60, 22 * 60)]
    times = [time for time in days if not 6 * 24 + 10 < time / HOUR < 6 * 24 + 11]
    assert [round(time / HOUR) for time in silences(times)] == [22, 24 + 22, 6 * 24 + 10]


def test_bursts_become_routine_but_a_missed_one_does_not():
    times = [600 * burst + i / 100 for burst in [*range(9), 12] for i in range(100)]
    assert [time // 600 for time in silences(times)] == [0, 1, 2, 8]


@given(st.lists(st.sampled_from([1.0, 20.0, 70.0, 400.0, 9000.0]), max_size=80))
def test_many_gaps_at_once_are_judged_as_one_by_one(gaps):
    starts = START + np.cumsum([0, *gaps])[:-1]
    single, together, wanted = Pace(), Pace(), {}
    for index, (start, gap) in enumerate(zip(starts, gaps, strict=True)):
        if gap > single.limit(start):
            wanted[index] = single.limit(start)
        single.add(start, gap)
    assert together.add_many(starts, np.array(gaps)) == wanted
    assert together == single
