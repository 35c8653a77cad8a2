import math

import pytest

from online_markov import Fleet
from online_markov.stream.silence import Silence


def reports(arrivals, until, limit=None):
    """The seconds at which one sensor, heard at these seconds, is reported."""
    silence, found = Silence(Fleet(), limit), []
    for now in range(until):
        silence.hear(["a"] * arrivals.count(now), now)
        found += [now] * len(silence.newly_silent())
    return found


@pytest.mark.parametrize(("gap", "allowed"), [(1, 60), (10, 60), (600, 3000)])
def test_the_limit_follows_a_sensors_pace(gap, allowed):
    [when] = reports(range(0, 10 * gap + 1, gap), 20_000)
    assert allowed < when - 10 * gap <= allowed + 7


def test_a_backlog_does_not_pass_for_a_quick_pace():
    assert reports([0] * 500 + [600, 1200, 1800] + [2400] * 500 + [3000], 3600) == []


def test_one_outage_does_not_hide_the_next():
    assert len(reports([*range(0, 100, 10), 5000, 5010], 5200)) == 2


def test_never_means_never():
    assert reports(range(20), 5000, math.inf) == []


def test_a_sensor_that_dies_during_a_restart_is_reported():
    fleet = Fleet()
    fleet.update("a", 1.0)
    before = Silence(fleet, 100)
    before.hear(["a"], 10)
    before.hear([], 70)
    before.note()
    after = Silence(fleet, 100)
    after.hear([], 30)
    assert after.newly_silent() == []
    after.hear([], 45)
    assert after.newly_silent() == ["a"]
