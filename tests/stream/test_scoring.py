"""The order of writing and checkpoints."""

import numpy as np
import pytest

from online_markov import Fleet
from online_markov.io.batch import Batch
from online_markov.stream.scoring import Scorer

FEED = Batch(np.full(300, "a", object), 1.7e9 + np.arange(300.0), np.random.default_rng(0).normal(size=300))
THIRDS = FEED[:100], FEED[100:200], FEED[200:]


class Diary:
    def __init__(self, fails_at=None):
        self.events, self.times, self.fails_at = [], [], fails_at

    def write(self, batch, verdicts):
        if self.fails_at in batch.times - 1.7e9:
            raise BrokenPipeError
        self.events.append("write")
        self.times += (batch.times - 1.7e9).tolist()

    def sync(self):
        self.events.append("sync")


def unseen(path):
    with Fleet(store=path) as fleet:
        Scorer(fleet, sink := Diary()).run([FEED])
        assert fleet["a"].counts["readings"] == len(FEED)
    return sink.times


def test_write_then_sync_then_checkpoint(tmp_path, monkeypatch):
    sink = Diary()
    with Fleet(store=tmp_path / "s") as fleet:
        monkeypatch.setattr(fleet, "checkpoint", lambda: sink.events.append("checkpoint"))
        scorer = Scorer(fleet, sink, redelivery=True, every=np.inf)
        scorer.run([*THIRDS[:2], Batch(), THIRDS[1]])
        assert sink.events == ["write", "write", "write", "sync", "checkpoint"]
    assert (scorer.readings, scorer.replays) == (200, 100)


def test_a_silent_source_still_gets_its_checkpoint(tmp_path, monkeypatch):
    monkeypatch.setattr("time.monotonic", lambda: now)
    now = 0
    with Fleet(store=tmp_path / "s") as fleet:
        scorer = Scorer(fleet, sink := Diary(), every=5)
        scorer.score(FEED)
        assert sink.events == ["write"]
        now = 6
        scorer.score(Batch())
        assert sink.events == ["write", "sync"]


def test_what_could_not_be_written_is_not_saved(tmp_path):
    with pytest.raises(BrokenPipeError), Fleet(store=tmp_path / "s") as fleet:
        Scorer(fleet, Diary(fails_at=150), every=0).run(THIRDS)
    assert unseen(tmp_path / "s") == list(range(100, 300))


def test_what_came_before_a_failing_source_is_saved(tmp_path):
    def source():
        yield from THIRDS[:2]
        raise EOFError

    with pytest.raises(EOFError), Fleet(store=tmp_path / "s") as fleet:
        Scorer(fleet, Diary()).run(source())
    assert unseen(tmp_path / "s") == list(range(200, 300))


def test_stopping_saves_and_reads_no_further(tmp_path):
    with Fleet(store=tmp_path / "s") as fleet:
        Scorer(fleet, sink := Diary()).run(THIRDS, stop=lambda: sink.times)
    assert unseen(tmp_path / "s") == list(range(100, 300))


def test_a_machines_channels_keep_their_names(tmp_path):
    values = np.column_stack([FEED.values, FEED.values**2])
    machine = Batch(FEED.keys, FEED.times, values, channels=("flow", "heat"))
    with Fleet(store=tmp_path / "s") as fleet:
        Scorer(fleet, Diary()).run([machine[:200]])
        Scorer(fleet, sink := Diary()).run([machine[100:]])
        assert fleet["a"].channels == ("flow", "heat")
    assert sink.times == list(range(200, 300))
