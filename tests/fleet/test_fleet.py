import pickle
import threading

import numba
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from online_markov import Fleet, MarkovDetector, StateError, from_bytes, load
from tests.fleet.feeds import assert_same, contents, interleaved, separately


@pytest.mark.parametrize("band", [False, True])
@pytest.mark.parametrize("max_in_memory", [10_000, 2, 1])
def test_interleaved_rows_get_the_verdicts_of_separate_detectors(band, max_in_memory):
    keys, values, times = interleaved(6000, 5)
    verdicts = Fleet(max_in_memory=max_in_memory).update_many(keys, values, times, band=band)
    assert verdicts.alarm.any()
    assert_same(verdicts.records, separately(keys, values, times, band=band))


@given(cuts=st.lists(st.integers(0, 3000), max_size=6), max_in_memory=st.integers(1, 5))
def test_chunks_eviction_and_saving_change_nothing(cuts, max_in_memory):
    keys, values, times = interleaved(3000, 4)
    fleet, parts = Fleet(max_in_memory=max_in_memory), []
    for rows in np.split(np.arange(3000), sorted(cuts)):
        parts.append(fleet.update_many(keys[rows], values[rows], times[rows]).records)
        assert len(fleet._models.in_memory) <= max_in_memory
        if len(rows) % 2:
            fleet = from_bytes(fleet.to_bytes())
    assert_same(np.concatenate(parts), separately(keys, values, times))


def test_one_at_a_time_is_the_same():
    keys, values, times = interleaved(1500, 3)
    fleet, whole = Fleet(), Fleet()
    scores = [fleet.update(*row).score for row in zip(keys, values, times, strict=True)]
    assert scores == whole.update_many(keys, values, times).score.tolist()
    assert contents(fleet) == contents(whole)


@pytest.mark.parametrize(
    "column",
    [list, tuple, pd.Series, pd.Categorical, pl.Series, lambda keys: pl.Series(keys, dtype=pl.Categorical)],
)
def test_keys_come_in_any_column(column):
    keys, values, times = interleaved(1000, 3)
    verdicts = Fleet().update_many(column(keys.tolist()), values, times)
    assert_same(verdicts.records, separately(keys, values, times))


def test_keys_are_equal_on_disk_as_in_a_dict():
    fleet = Fleet(max_in_memory=1)
    for key in [7, "7", 7.0, b"7", np.int32(7), ("a", 7), np.str_("7"), ("a", np.float64(7)), "é"]:
        fleet.update(key, 1.0)
    assert sorted(map(repr, fleet)) == ["'7'", "'é'", "('a', 7)", "7", "b'7'"]


def test_more_keys_than_a_byte_can_number():
    fleet = Fleet(max_in_memory=50)
    assert len(fleet.update_many(np.arange(600) % 300, np.ones(600))) == 600
    assert sorted(fleet) == list(range(300))


def test_long_runs_use_every_core(monkeypatch):
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 3)
    together = threading.Barrier(3, timeout=10)  # passed only by three threads at once
    monkeypatch.setattr(MarkovDetector, "update_together", lambda *_: together.wait())
    Fleet().update_many(*interleaved(3000, 3))
    assert not together.broken


def test_a_tick_past_the_memory_limit_reloads_only_the_excess():
    fleet, loaded = Fleet(max_in_memory=20), []
    parse = fleet._models._parse
    fleet._models._parse = lambda data: loaded.append(1) or parse(data)
    for _ in range(4):
        fleet.update_many(range(22), np.zeros(22))
    assert len(loaded) == 3 * 2


@pytest.mark.parametrize(
    ("keys", "values", "times", "message"),
    [
        (["s0", "new"], [1.0, "high"], None, "item 1 of readings"),
        (["s0", "new"], [1.0, 2.0], [0, 1.7e12], "milliseconds"),
        (["s0", "new"], [1.0], None, "1 readings but 2 keys"),
        (["s0", "new", None], [1.0, 2.0, 3.0], None, "not None"),
        (["s0", float("nan")], [1.0, 2.0], None, "not nan"),
        (["s0", 1.5], [1.0, 2.0], None, "not 1.5"),
        (["s0", 2**64], [1.0, 2.0], None, "a key must be"),
        (["s0", ["a"]], [1.0, 2.0], None, r"not \['a'\]"),
        (["s0", "\udc80"], [1.0, 2.0], None, "not valid text"),
        (["s0", "x" * 70_000], [1.0, 2.0], None, "65,535 characters"),
        ("s0", [1.0, 2.0], None, "one a reading"),
        ({"s0", "s1"}, [1.0, 2.0], None, "one a reading"),
    ],
)
def test_bad_input_changes_nothing(keys, values, times, message):
    fleet = Fleet()
    fleet.update_many(*interleaved(100, 2))
    before = contents(fleet)
    with pytest.raises((TypeError, ValueError), match=message):
        fleet.update_many(keys, values, times)
    with pytest.raises(TypeError, match="high"):
        fleet.update("new", "high")
    assert contents(fleet) == before


@pytest.mark.parametrize(
    "settings", [{"model": object()}, {"max_in_memory": 0}, {"shared_by": 0}, {"shared_by": 2.5}]
)
def test_bad_settings_are_named(settings):
    with pytest.raises((TypeError, ValueError), match=next(iter(settings))):
        Fleet(**settings)


def test_no_rows():
    assert len(Fleet().update_many([], [])) == 0


@pytest.mark.parametrize(("whole", "each"), [(1e-2, 1e-2 / 4), ("1/6h", "0.25/6h")])
def test_a_shared_budget_is_divided(whole, each):
    keys, values, times = interleaved(4000, 4)
    fleet = Fleet(MarkovDetector(false_alarm_rate=whole), shared_by=4)
    verdicts = fleet.update_many(keys, values, times)
    assert fleet["s0"].false_alarm_rate == each
    assert_same(verdicts.records, separately(keys, values, times, MarkovDetector(false_alarm_rate=each)))


def test_saving_keeps_settings_and_notes(tmp_path):
    fleet = Fleet(MarkovDetector(direction="up"), shared_by=3, max_in_memory=2)
    fleet.update_many(*interleaved(500, 3))
    fleet.set_note("s1", {"rows": np.int64(3), "last": [1.5, None]})
    fleet.notes["file"] = "a.csv"
    fleet.save(tmp_path / "fleet")
    for copy in load(tmp_path / "fleet"), pickle.loads(pickle.dumps(fleet)):
        assert contents(copy) == contents(fleet)
        assert copy.get_note("s1") == {"rows": 3, "last": (1.5, None)}
        assert (copy.model.direction, copy.shared_by, copy.max_in_memory) == ("up", 3, 2)


def test_saved_state_must_hold_detectors(monkeypatch):
    fleet = Fleet()
    saved = fleet._state() | {"models": {"a": fleet.to_bytes()}}
    monkeypatch.setattr(fleet, "_state", lambda: saved)
    with pytest.raises(StateError, match="kind of model"):
        from_bytes(fleet.to_bytes())


def test_looking_up_a_stranger_adds_no_sensor():
    fleet = Fleet()
    with pytest.raises(KeyError):
        fleet["pump"]
    assert fleet.get_note("pump", 0) == 0
    assert "pump" not in fleet and len(fleet) == 0


def test_a_sensor_with_channels_refuses_bare_numbers_before_any_other_learns(tmp_path):
    with Fleet(store=tmp_path / "fleet.db") as fleet:
        fleet.update("room", 20.0)
        fleet.update("pump", {"flow": 3.0, "heat": 60.0})
    with Fleet(store=tmp_path / "fleet.db", max_in_memory=1) as fleet:
        before = contents(fleet)
        with pytest.raises(ValueError, match="'pump' has several channels"):
            fleet.update_many(["room", "new", "pump"], [1.0, 2.0, 3.0])
        assert contents(fleet) == before


def test_a_budget_per_time_needs_times():
    fleet = Fleet(MarkovDetector("1/30d"))
    with pytest.raises(ValueError, match="need a time"):
        fleet.update_many(["a"], [1.0])
    assert len(fleet) == 0


def test_a_tick_of_unlike_detectors_gives_what_each_would_alone():
    """They share one compiled call, which has to stop at each alarm and go on with the right detector."""
    values = np.random.default_rng(0).normal(size=(400, 6, 2))
    values[350, [1, 2, 5], 0] = 1_000
    times = 60.0 * np.arange(400)
    fleet, alone = Fleet(), [MarkovDetector() for _ in range(6)]
    for key, detector in enumerate(alone):
        history = dict(zip("ba" if key == 3 else "ab", values[:300, key].T, strict=True))
        fleet.update_many([key] * 300, history, times[:300])
        detector.update_many(history, times[:300])
    for detector in (fleet[2], alone[2]):
        detector.frozen = True
    for detector in (fleet[4], alone[4]):
        detector.mute(times[320])
    alarms = set()
    for tick, t in zip(values[300:], times[300:], strict=True):
        verdicts = fleet.update_many(range(6), {"a": tick[:, 0], "b": tick[:, 1]}, np.full(6, t))
        expected = [own.update({"a": a, "b": b}, t) for own, (a, b) in zip(alone, tick, strict=True)]
        assert repr(list(verdicts)) == repr(expected)
        alarms.update(np.flatnonzero(verdicts.alarm).tolist())
    assert alarms >= {1, 2, 5}
    assert [fleet[key].to_bytes() for key in range(6)] == [own.to_bytes() for own in alone]
