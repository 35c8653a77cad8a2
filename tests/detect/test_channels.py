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
    assert verdict.alarm and verdict.reason == "broken relation"
    assert {verdict.channel, *verdict.related} == {"flow", "pressure"}
    row = 3_000 + verdicts.alarm[3_000:3_200].argmax()
    implied = {"flow": 30 + 10 * columns["pressure"][row], "pressure": (columns["flow"][row] - 30) / 10}
    assert verdict.expected == pytest.approx(implied[verdict.channel], rel=0.02)


def test_a_relation_with_a_lag_is_seen():
    cause, noise = processes.ar(0.3, 4_000, 1), 0.05 * processes.ar(0.0, 4_000, 2)
    effect = np.roll(cause, 1) + noise
    effect[3_000:] = cause[:1_000]  # it looks as it always did, but no longer follows
    verdicts = MarkovDetector().update_many({"cause": cause, "effect": effect})
    assert verdicts.alarm[3_000:3_030].any() and verdicts.channel[3_030] == "effect"


def test_contributions_name_every_channel_in_a_fault():
    columns = {name: processes.ar(0.5, 3_001, seed) for seed, name in enumerate("abcde")}
    columns["b"][3_000] += 15
    columns["d"][3_000] -= 15
    verdicts = MarkovDetector().update_many(columns)
    shares = verdicts[3_000].contributions
    assert shares["b"] + shares["d"] > 0.7 and sum(shares.values()) == pytest.approx(1)
    assert verdicts.contributions[3_000] == shares and verdicts[2_999].contributions is None
    why = verdicts.explanations[3_000]
    assert abs(why.expected["b"]) < 3 and np.interp(why.density.observed, *why.density[3:5]) < 1e-3


def test_a_channel_that_stops_reporting_is_an_incident_until_it_returns():
    columns = plant()
    columns["heat"][3_000:3_300] = np.nan
    verdicts = MarkovDetector().update_many(columns)
    (row,) = 3_000 + np.flatnonzero(verdicts.alarm[3_000:3_400])
    assert row < 3_020 and verdicts[row][9:11] == ("silent", "heat")
    assert verdicts.incident[3_299] and not verdicts.incident[3_300]


def test_channels_at_their_own_paces_are_not_silent_and_are_judged():
    columns = plant(12_000)
    columns["heat"][np.arange(12_000) % 10 > 0] = np.nan
    columns["heat"][11_000] += 15
    for t in (None, 6.0 * np.arange(12_000)):
        verdicts = MarkovDetector().update_many(columns, t)
        assert "silent" not in verdicts.reason and verdicts[11_000][2:11:8] == (True, "heat")


def test_a_standby_unit_that_idles_is_not_stuck():
    columns = plant(12_000)
    is_running = (np.arange(12_000) % 500 < 60) & (np.arange(12_000) < 5_000)
    columns["standby"] = is_running * (40 + processes.ar(0.0, 12_000, 7))
    assert "stuck" not in MarkovDetector().update_many(columns).reason


def test_a_new_key_leaves_a_frozen_detector_its_relations():
    columns, detector = plant(), MarkovDetector()
    detector.update_many({name: column[:3_000] for name, column in columns.items()})
    detector.frozen = True
    columns["flow"][3_100:] += np.minimum(np.arange(900) / 20, 2.5)
    verdicts = detector.update_many(
        {"new": np.zeros(1_000)} | {name: columns[name][3_000:] for name in columns}
    )
    assert "broken relation" in verdicts.reason[100:300]


def test_settings_can_differ_by_channel():
    columns = {name: processes.ar(0.5, 4_000, seed) for seed, name in enumerate("abcd")}
    for row, name in zip((2_000, 2_400, 2_800), "abc", strict=True):
        columns[name][row] -= 20
    columns["d"][50] = 6.0
    settings = {"direction": {"a": "up"}, "min_deviation": {"b": 30}, "limits": {"d": (None, 5.5)}}
    verdicts = MarkovDetector(**settings).update_many(columns)
    assert np.flatnonzero(verdicts.alarm).tolist() == [50, 2_800]
    with pytest.raises(ValueError, match="limits names 'D'"):
        MarkovDetector(on=["d"], limits={"D": (0, 1)})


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
    assert detector.update({"v": 15.0})[2:11:8] == (True, "v")


def test_too_many_channels_are_refused():
    with pytest.raises(ValueError, match="more than 256"):
        MarkovDetector().update(dict.fromkeys(range(257), 0.0))


@pytest.mark.parametrize("size", [8.0, 30.0])
def test_a_lasting_break_is_held_out_and_then_adopted_and_its_repair_is_no_fault(size):
    columns = plant(6_100)
    columns["flow"][3_000:5_000] += size * np.minimum(np.arange(2_000) / 20, 1)
    columns["flow"][4_000:4_050] += 4
    columns["flow"][6_000:6_050] -= 4
    verdicts = MarkovDetector().update_many(columns)
    first, second, third = 3_000 + np.flatnonzero(verdicts.alarm[3_000:])
    assert first < 3_020 and 4_000 <= second < 4_050 and 6_000 <= third < 6_050
    assert verdicts.incident[3_220] and not verdicts.incident[3_350]
    implied = {"flow": 30 + 10 * columns["pressure"][3_220], "pressure": (columns["flow"][3_220] - 30) / 10}
    late = verdicts[3_220]
    assert abs(late.expected - implied[late.channel]) < 0.15 * abs(
        columns[late.channel][3_220] - late.expected
    )


def in_turn(table):
    """The same readings with each channel in a row of its own, and their times."""
    length, count = table.shape
    rows = np.full((length, count, count), np.nan)
    rows[:, range(count), range(count)] = table
    return rows.reshape(-1, count), (300.0 * np.arange(length)[:, None] + 40 * np.arange(count)).ravel()


def unrelated(n=3_400):
    return np.column_stack([processes.ar(0.5, n, seed) for seed in range(6)])


@pytest.mark.parametrize("lag", [0, 5])
def test_one_event_in_channels_that_report_in_turn_is_one_incident(lag):
    table = unrelated()
    table[3_000:3_100, 0] += 30
    table[3_000 + lag : 3_100, 1:3] += 30
    for rows, t, step in [(table, 300.0 * np.arange(3_400), 1), (*in_turn(table), 6)]:
        verdicts = MarkovDetector("1/1y").update_many(rows, t)
        assert (np.flatnonzero(verdicts.alarm) // step).tolist() == [3_000]


def test_a_long_fault_does_not_blunt_channels_that_report_in_turn():
    table = unrelated(6_001)
    for start in range(1_000, 5_000, 500):
        table[start : start + 80, 0] += 30 * (-1) ** (start // 500)
    table[6_000, 3] += 18
    assert MarkovDetector("1/30d").update_many(*in_turn(table)).alarm[-3]


def test_a_restart_waits_for_every_channel_that_reports_in_turn():
    table = unrelated()
    table[3_000:3_060, 5] -= 40 * np.minimum(np.arange(60, 0, -1) / 40, 1)
    rows, t = in_turn(table)
    detector = MarkovDetector("1/1y")
    detector.update_many(rows[:18_000], t[:18_000])
    detector.mute()
    detector.update_many(rows[18_000:18_120], t[18_000:18_120])
    detector.unmute()
    verdicts = detector.update_many(rows[18_120:], t[18_120:])
    assert verdicts.muted[:200].all() and not verdicts.muted[400:].any() and not verdicts.alarm.any()


@pytest.mark.parametrize("rate", [1e-4, 1e-6])
def test_one_channel_that_keeps_climbing_is_one_incident(rate):
    columns = plant(4_000) | {k: processes.ar(0.5, 4_000, k) for k in range(10, 16)}
    columns["flow"][3_000:3_250] += np.linspace(0, 12, 250)
    verdicts = MarkovDetector(rate).update_many(columns)
    (row,) = 3_000 + np.flatnonzero(verdicts.alarm[3_000:3_250])
    assert verdicts.incident[row:3_250].all()
