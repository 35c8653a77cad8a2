import contextlib
import shutil
import sqlite3
import subprocess
import sys

import numpy as np
import pytest

from online_markov import Fleet, MarkovDetector, StateError
from online_markov.fleet import store
from tests.fleet.feeds import assert_same, contents, interleaved, separately


@pytest.fixture
def path(tmp_path):
    """A closed store of four sensors."""
    with Fleet(store=tmp_path / "fleet.db") as fleet:
        fleet.update_many(*interleaved(2000, 4))
        fleet.set_note("s0", 1)
        fleet.notes["rows"] = 2000
    return fleet.store


def stored(path):
    with Fleet(store=path) as fleet:
        return contents(fleet)


def sql(path, statement):
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute(statement)


@pytest.mark.parametrize("max_in_memory", [10_000, 2])
def test_restarts_change_no_verdict(tmp_path, max_in_memory):
    keys, values, times = interleaved(5000, 5)
    parts = []
    for rows in np.array_split(np.arange(5000), 4):
        with Fleet(store=tmp_path / "fleet.db", max_in_memory=max_in_memory) as fleet:
            parts.append(fleet.update_many(keys[rows], values[rows], times[rows]).records)
    assert_same(np.concatenate(parts), separately(keys, values, times))
    assert [file.name for file in tmp_path.iterdir()] == ["fleet.db"]


def test_only_a_checkpoint_reaches_the_store(path):
    before = stored(path)
    with pytest.raises(KeyboardInterrupt), Fleet(store=path, max_in_memory=1) as fleet:
        fleet.update_many(*interleaved(500, 6, seed=1))
        fleet.set_note("s0", 2)
        fleet.notes["rows"] = 2500
        del fleet["s1"]
        raise KeyboardInterrupt
    assert stored(path) == before


def test_a_checkpoint_writes_only_what_changed(path):
    with Fleet(store=path, max_in_memory=2) as fleet:
        write, written = fleet._store.write, []
        fleet._store.write = lambda rows: write(written.append(row[:2]) or row for row in rows)
        fleet.update_many(["s0", "s1", "s2"], [1.0, 2.0, 3.0])
        fleet.checkpoint()
        assert [table for table, _ in written] == ["fleet", *["models", "summaries"] * 3]
        written.clear()
        assert fleet.get_note("s0") == 1 and "s3" in fleet and len(fleet) == 4
        fleet.checkpoint()
        assert [table for table, _ in written] == ["fleet"]


@pytest.mark.parametrize("max_in_memory", [10_000, 1])
def test_a_forgotten_sensor_starts_again(path, max_in_memory):
    with Fleet(store=path, max_in_memory=max_in_memory) as fleet:
        fleet.update_many(["s0", "s1", "s2"], [1.0, 2.0, 3.0])
        del fleet["s0"], fleet["s1"]
        assert sorted(fleet) == ["s2", "s3"]
        fleet.update_many(["s1", "s2"], [5.0, 5.0])
    fresh = MarkovDetector()
    fresh.update(5.0)
    with Fleet(store=path) as fleet:
        assert sorted(fleet) == ["s1", "s2", "s3"] and fleet.get_note("s0") is None
        assert fleet["s1"].to_bytes() == fresh.to_bytes()


def test_a_second_user_is_refused(path):
    with Fleet(store=path) as fleet:
        fleet.checkpoint()
        with pytest.raises(StateError, match="in use by another process"):
            Fleet(store=path)
        code = "import sys; from online_markov.fleet.store import Store; Store(sys.argv[1])"
        other = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True)
        assert f"{path}: the store is in use by another process" in other.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has locks that outlast another handle")
def test_the_owner_may_open_and_copy_the_file_without_letting_a_second_in(path, tmp_path):
    (tmp_path / "symbolic").symlink_to(path)
    (tmp_path / "hard").hardlink_to(path)
    code = "import sys; from online_markov.fleet.store import Store; Store(sys.argv[1])"
    with Fleet(store=path):
        shutil.copy(path, tmp_path / "backup")
        for name in path, tmp_path / "symbolic", tmp_path / "hard":
            other = subprocess.run([sys.executable, "-c", code, name], capture_output=True, text=True)
            assert "in use by another process" in other.stderr
    assert stored(tmp_path / "backup") == stored(path)


def test_without_linuxs_locks_a_second_user_is_still_refused(path, monkeypatch):
    monkeypatch.setattr("online_markov.fleet.ownership.AVAILABLE", False)
    with Fleet(store=path), pytest.raises(StateError, match="in use"):
        Fleet(store=path)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the owner locks readers out")
def test_a_reader_sees_the_last_checkpoint_while_the_owner_runs(path):
    with Fleet(store=path) as fleet, contextlib.closing(store.Store(path, read_only=True)) as reader:
        fleet.update("new", 1.0)
        assert len(reader.keys("models")) == 4
        fleet.checkpoint()
        assert len(reader.keys("models")) == 5
        with pytest.raises(OSError):
            reader.write([("notes", b"key", b"data")])


def test_an_emptied_store_is_refused(path):
    path.write_bytes(b"")
    with pytest.raises(StateError, match="the store is empty"):
        Fleet(store=path)
    assert path.read_bytes() == b""


def test_a_store_keeps_its_settings(tmp_path):
    path = tmp_path / "fleet.db"
    model = MarkovDetector(false_alarm_rate=1e-3, on=["v"])
    Fleet(model, path, shared_by=5).close()
    for asked in None, model:
        with Fleet(asked, path) as fleet:
            assert (fleet.model.false_alarm_rate, fleet.shared_by) == (1e-3, 5)


@pytest.mark.parametrize(
    "make",
    [
        lambda path: path.write_text("time,value\n" * 100),
        lambda path: path.write_text("x"),
        lambda path: Fleet().save(path),
        lambda path: sql(path, "CREATE TABLE orders (id)"),
    ],
)
def test_a_foreign_file_is_refused_and_left_alone(tmp_path, make):
    make(path := tmp_path / "other")
    before = path.read_bytes()
    with pytest.raises(StateError, match="other: this is not an online_markov store"):
        Fleet(store=path)
    assert path.read_bytes() == before


def test_a_newer_store_is_refused(path):
    sql(path, f"PRAGMA user_version = {store.VERSION + 1}")
    with pytest.raises(StateError, match="upgrade online_markov"):
        Fleet(store=path)


def test_a_cut_off_store_is_refused(path):
    path.write_bytes(path.read_bytes()[:-20_000])
    with pytest.raises(StateError, match="corrupt"):
        Fleet(store=path)


def test_a_damaged_byte_is_harmless_or_refused(path):
    whole, before, refused = path.read_bytes(), stored(path), 0
    keys = [i for i in range(len(whole)) if whole[i : i + 3] == b"\xa2s1"]  # in the table and in its index
    used = np.flatnonzero(np.frombuffer(whole, np.uint8))
    rng = np.random.default_rng(0)
    for at in [*keys, *rng.choice(used[:400], 60), *rng.choice(used, 30)]:
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x14]) + whole[at + 1 :])
        try:
            assert stored(path) == before, at
        except (StateError, OSError):
            refused += 1
    assert refused > 30


def test_a_place_that_cannot_hold_a_store_is_named(tmp_path):
    for path in tmp_path, tmp_path / "missing" / "fleet.db":
        with pytest.raises(OSError, match="writable file in a writable folder"):
            Fleet(store=path)


def test_a_checkpoint_needs_an_open_store(path):
    with pytest.raises(ValueError, match="no store"):
        Fleet().checkpoint()
    fleet = Fleet(store=path)
    fleet.close()
    fleet.close()
    with pytest.raises(ValueError, match="closed"):
        fleet.update("s0", 1.0)


def test_a_note_that_cannot_be_saved_spoils_nothing(path):
    before = stored(path)
    with pytest.raises(TypeError, match="a note may hold"), Fleet(store=path) as fleet:
        fleet.update("s0", 1.0)
        fleet.notes["open file"] = object()
    assert stored(path) == before
