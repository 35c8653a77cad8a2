"""Learning the known-good log of `--baseline`."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from online_markov.cli.errors import say
from online_markov.detect.verdict import Verdicts
from online_markov.fleet.fleet import Fleet
from online_markov.fleet.settings import named_channels
from online_markov.io.base import InputError, ReadOptions, fold, show
from online_markov.io.batch import Batch
from online_markov.io.log import Log
from online_markov.stream.scoring import Scorer
from online_markov.stream.tracking import Tracker

_LEARNED = "baselines"  # the fleet's note of the digests of those that it has learned
_MOST_REMEMBERED = 100  # digests; the note is written at every checkpoint


class _Learner(Tracker):
    """Lets each sensor in a baseline learn. Its incidents are not followed, and its rows go nowhere."""

    def __init__(self, fleet: Fleet) -> None:
        super().__init__(fleet)
        self.keys: set[str] = set()
        self.muted = 0

    def parts(self, batch: Batch) -> Iterator[Batch]:
        for key in set(batch.keys.tolist()) - self.keys:
            self.keys.add(key)
            if key in self.fleet:
                self.fleet[key].frozen = False
        yield batch

    def observe(self, batch: Batch, names: np.ndarray, verdicts: Verdicts) -> None:
        self.muted += int(np.count_nonzero(verdicts.muted & batch.present))

    def write(self, batch: Batch, verdicts: Verdicts) -> None:
        pass

    def sync(self) -> None:
        pass


def learn_baseline(
    path: str, reading: ReadOptions, fleet: Fleet, value_names: Sequence[str], like: Log | None = None
) -> None:
    """Learn a log unless the fleet has done so before, then freeze those of its sensors that are to be.

    Parameters
    ----------
    value_names
        The names of the columns or fields that will be scored after it.
    like
        The log that will be scored, whose columns it must have. Otherwise it must name each row's topic.
    """
    digest = _digest(path, reading)
    learned = fleet.notes.get(_LEARNED, ())
    if digest in learned:
        say(f"The state has already learned the baseline {path}.")
        return
    learner = _Learner(fleet)
    with Log(path, reading) as log:
        _require_alike(log, like)
        say(log.describe())
        names = value_names if len(log.value_names) == 1 or not any(log.value_names) else log.value_names
        # A frozen sensor has seen readings that it has not learned, so none is skipped as a replay.
        scorer = Scorer(fleet, learner, value_names=names, tracker=learner, skip_replays=False)
        scorer.prepare_for(log)
        scorer.run(log)
    for line in log.tally.lines():
        say(line)
    if not (readings := scorer.readings - scorer.missing - learner.muted):
        raise InputError(f"{path}: there are no readings to learn in it")
    for key in learner.keys:
        detector = fleet[key]
        is_wanted = fleet.settings.profile(key, named_channels(detector)).named["frozen"]
        detector.frozen = is_wanted and detector.ready
    scorer.baselines.forget(learner.keys)
    learner.save()
    if digest:
        fleet.notes[_LEARNED] = (*learned, digest)[-_MOST_REMEMBERED:]
    counts = {
        "readings": readings,
        "sensors": log.sensors,
        "muted": learner.muted,
        "incidents": scorer.alarms,
    }
    say("Learned the baseline. " + ", ".join(f"{name}: {n:,}" for name, n in counts.items() if n))


def _digest(path: str, reading: ReadOptions) -> str | None:
    """Stands for a file or folder and the columns that are read from it. A pipe has none."""
    files = sorted(filter(Path.is_file, [Path(path), *Path(path).rglob("*")]))
    digest = hashlib.sha256(repr((reading.value, reading.channels, reading.exclude, reading.states)).encode())
    for name in files:
        with name.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest() if files else None


def _require_alike(baseline: Log, log: Log | None) -> None:
    if log is None:
        if not baseline.keyed:
            raise InputError(f"{baseline.name}: a baseline for `watch` needs a column 'topic'")
        return
    if baseline.keyed != log.keyed:
        raise InputError(f"only one of {baseline.name} and {log.name} has a column of keys. See --key")
    spell = str if log.keyed or log.channels else fold  # only a lone sensor's name is in no key
    known = {spell(name) for name in baseline.value_columns.values()}
    for name in log.value_columns.values():
        if spell(name) not in known:
            raise InputError(f"{baseline.name} has no readings under {show(name)}, as {log.name} has")
