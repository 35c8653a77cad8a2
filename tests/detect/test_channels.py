import numpy as np
import pandas as pd
import polars as pl
import pytest

from online_markov import MarkovDetector
from tests import processes


def plant(n=4_000, seed=0):
    """Flow follows pressure closely; the temperature goes its own way."""
    pressure, noise = processes.ar(0.9, n, seed), np.random.default_rng(seed + 50).standard_normal(n)
    return {
        "pressure": 5 + pressure,
        "flow": 80 + 10 * pressure + 0.3 * noise,
        "heat": processes.ar(0.5, n, seed + 1),
    }


def test_the_verdict_names_the_channel():
    columns = plant()
    columns["heat"][3_000] += 12
    verdict = MarkovDetector().update_many(columns)[3_000]
    assert (verdict.alarm, verdict.channel, verdict.reason) == (True, "heat", "spike")
    assert abs(verdict.expected) < 2


def test_a_broken_relation_between_channels_that_each_look_normal():
    columns = plant()
    columns["flow"][3_000:] += np.minimum(np.arange(1_000) / 20, 2.5)
    assert not MarkovDetector().update_many(columns["flow"]).alarm[3_000:3_200].any()
    verdicts = MarkovDetector().update_many(columns)
    verdict = verdicts[3_000 + verdicts.alarm[3_000:3_200].argmax()]
    assert verdict.alarm and verdict.reason == "broken relation" and verdict.channel in ("flow", "pressure")


def test_a_second_channel_failing_gets_its_own_alarm():
    columns = plant()
    columns["pressure"][3_000:] += 20
    columns["heat"][3_040] += 15
    verdicts = MarkovDetector().update_many(columns)
    assert verdicts.channel[3_000:3_100][verdicts.alarm[3_000:3_100]].tolist() == ["pressure", "heat"]


def test_a_slow_fault_is_not_lost_in_another_channels_incident():
    columns = plant()
    columns["pressure"][3_000:3_030] += 20
    columns["heat"][3_100:] = columns["heat"][3_100]
    detector = MarkovDetector()
    detector.update_many(columns)
    assert ("heat", "stuck") in [(incident.channel, incident.reason) for incident in detector.incidents]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_and_dicts_agree(frame):
    columns = plant(400)
    columns["flow"][200:205] = np.nan
    detector = MarkovDetector()
    rows = [
        detector.update(dict(zip(columns, row, strict=True))) for row in zip(*columns.values(), strict=True)
    ]
    np.testing.assert_equal(rows, list(MarkovDetector().update_many(frame(columns))))


def test_channels_may_come_and_go():
    columns, detector = plant(), MarkovDetector()
    detector.update_many({name: columns[name][:1_000] for name in ("pressure", "flow")})
    late = detector.update_many({name: columns[name][1_000:] for name in ("heat", "pressure")})
    assert detector.channels == ("pressure", "flow", "heat") and late.ready.all() and late.alarm.sum() <= 1
    assert detector.update({"heat": 20.0}).channel == "heat"


def test_on_picks_the_channels():
    detector = MarkovDetector(on=["flow"])
    detector.update({"flow": 1.0, "site": "north"})
    detector.update_many(pd.DataFrame({"flow": [2.0], "site": ["north"]}))
    assert detector.channels == ("flow",) and detector.counts["readings"] == 2
    with pytest.raises(ValueError, match="no channel to watch"):
        detector.update_many({"Flow": [1.0]})


def test_bare_numbers_can_warm_up_a_named_channel():
    detector = MarkovDetector()
    detector.update_many(processes.ar(0.5, 500))
    assert detector.score_one({"v": 15.0}) == detector.score_one(15.0)
    assert detector.update({"v": 15.0})[2::8] == (True, "v")


def test_too_many_channels_are_refused():
    with pytest.raises(ValueError, match="more than 256"):
        MarkovDetector().update(dict.fromkeys(range(257), 0.0))
