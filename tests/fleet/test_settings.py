"""Changing a fleet's settings, rules for some of its sensors, and stopped machines."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from online_markov import Fleet, MarkovDetector, StateError, from_bytes
from online_markov.fleet.rules import Rule, Rules
from tests.fleet.feeds import assert_same, contents, interleaved

KEYS, VALUES, TIMES = interleaved(1_800, 3)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("false_alarm_rate", "1/30d"),
        ("direction", "up"),
        ("min_deviation", 2.5),
        ("limits", (None, 12.0)),
        ("kind", "angle"),
        ("timezone", "Europe/Berlin"),
    ],
)
def test_a_restart_with_a_new_setting_keeps_what_was_learned(tmp_path, caplog, name, value):
    path = tmp_path / "fleet.db"
    with Fleet(store=path) as fleet:
        fleet.update_many(KEYS[:900], VALUES[:900], TIMES[:900])
        alone = from_bytes(fleet["s1"].to_bytes())
    setattr(alone, name, value)
    Fleet(MarkovDetector(**{name: value}), path, max_in_memory=1).close()
    assert (
        f"{name} changed from {getattr(MarkovDetector(), name)!r} to {value!r} for 3 sensors" in caplog.text
    )
    later = (KEYS == "s1") & (np.arange(len(KEYS)) >= 900)
    with Fleet(store=path) as fleet:
        assert fleet.summary("s1")["settings"][name] == value
        verdicts = fleet.update_many(KEYS[later], VALUES[later], TIMES[later])
    assert verdicts.ready.all()
    assert_same(verdicts.records, alone.update_many(VALUES[later], TIMES[later]).records)


def test_a_new_period_is_refused_and_changes_nothing():
    fleet = Fleet()
    fleet.update_many(KEYS, VALUES)
    before = contents(fleet)
    with pytest.raises(StateError, match="period='auto', which cannot change to 24"):
        fleet.configure(rules=Rules((Rule("direction", "up"), Rule("period", 24, "s2"))))
    assert contents(fleet) == before and not fleet.settings.rules.entries


def test_a_sensor_keeps_a_setting_of_its_own_until_that_one_changes():
    fleet = Fleet()
    fleet.update_many(KEYS, VALUES)
    fleet["s0"].direction = "down"
    assert fleet.configure(shared_by=2) == [
        "false_alarm_rate changed from 0.0001 to 5e-05 for 3 sensors. What was learned is kept."
    ]
    assert fleet.summary("s0")["settings"]["direction"] == "down"
    assert "starts afresh" in fleet.configure(MarkovDetector(kind="state"))[0]


@pytest.mark.parametrize("column", [list, np.array, pd.Series, pl.Series])
def test_each_sensor_is_read_by_its_own_kind_and_zone(column):
    settings = {"s0": {"kind": "state"}, "s1": {"timezone": "Europe/Berlin", "limits": (0, 12)}, "s2": {}}
    rules = [Rule(name, value, key) for key, its in settings.items() for name, value in its.items()]
    fleet = Fleet()
    fleet.configure(rules=Rules(tuple(rules)))
    fleet = from_bytes(fleet.to_bytes())
    values = np.where(KEYS == "s0", np.where(VALUES > 0, "RUN", "STOP").astype(object), VALUES)
    clock_times = (1_711_843_200 + 10 * np.arange(len(KEYS))).astype("datetime64[s]").astype("datetime64[us]")
    verdicts = fleet.update_many(KEYS, values, column(clock_times))
    for key, its in settings.items():
        rows = key == KEYS
        alone = MarkovDetector(**its)
        assert_same(verdicts.records[rows], alone.update_many(values[rows], clock_times[rows]).records)
        assert fleet[key].to_bytes() == alone.to_bytes()
    assert sorted(verdicts.explanations) == np.flatnonzero(verdicts.alarm).tolist() != []


def test_a_channel_that_joins_later_gets_its_rule():
    fleet = Fleet(MarkovDetector(direction="up"))
    fleet.configure(
        rules=Rules((Rule("limits", (0, 5), channel="T*"), Rule("direction", "down", "b", "flow")))
    )
    fleet.update_many(["a", "b"], {"flow": [9.0, 9.0], "amps": [9.0, 9.0]})
    assert fleet.update_many(["a"], {"flow": [9.0], "temp": [9.0]})[0].reason == "beyond limit"
    assert fleet.update("b", {"flow": 9.0, "temp": 9.0}).channel == "temp"
    assert fleet["a"].direction == "up"
    assert fleet["b"].direction == {"flow": "down", "amps": "up", "temp": "up"}


@pytest.mark.parametrize("chunk", [7, 2_000])
def test_a_stopped_machine_is_muted(chunk):
    values = np.random.default_rng(0).normal(50, 1, 2_000)
    running = np.arange(2_000) // 400 != 2
    values[~running] = 0
    values[1_500] = 90
    alone = MarkovDetector()
    wanted = [alone.update_many(values[:800]).records]
    alone.mute()
    wanted.append(alone.update_many(values[800:1_200]).records)
    alone.unmute()
    wanted.append(alone.update_many(values[1_200:]).records)
    fleet = Fleet()
    parts = [slice(start, start + chunk) for start in range(0, 2_000, chunk)]
    got = [fleet.update_many([0] * len(values[s]), values[s], running=running[s]).records for s in parts]
    assert_same(np.concatenate(got), np.concatenate(wanted))
    assert np.flatnonzero(np.concatenate(got)["alarm"]).tolist() == [1_500]


def test_a_mute_outlasts_a_stop():
    fleet = Fleet()
    fleet.update("a", 1.0, 0)
    fleet["a"].mute(until=100)
    verdicts = fleet.update_many(["a"] * 3, [1.0] * 3, [1, 2, 3], running=[True, False, True])
    assert verdicts.muted.all() and fleet["a"].muted_until == 100
