"""What the commands do alike once they run. It loads numba, so commands import it only then."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Generator, Iterator, Sequence
from typing import Protocol

import click
from numba.core import event

from online_markov.cli import configuring
from online_markov.cli.baseline import learn_baseline
from online_markov.cli.errors import say
from online_markov.cli.settings import Settings
from online_markov.fleet.fleet import Fleet
from online_markov.fleet.settings import Settings as FleetSettings
from online_markov.fleet.store import Store
from online_markov.io.base import InputError, ReadOptions, Tally, show
from online_markov.io.batch import Batch
from online_markov.io.log import Log
from online_markov.stream.scoring import Scorer
from online_markov.stream.stored_keys import note_columns


class Feed(Protocol):
    """What a log and a broker's messages both tell of themselves."""

    tally: Tally

    @property
    def sensors(self) -> int: ...


class _CompileNotice(event.Listener):
    said = False

    def on_start(self, _: event.Event) -> None:
        if not self.said:
            self.said = True
            say("Compiling for this machine. Later runs will start at once.")

    def on_end(self, _: event.Event) -> None:
        pass


event.register("numba:compile", _CompileNotice())  # code that is loaded from the cache raises no such event


@contextlib.contextmanager
def open_log(
    file: str, reading: ReadOptions, settings: Settings, state: str | None = None, read_only: bool = False
) -> Iterator[tuple[Log, Fleet]]:
    """A log, and a fleet that has its settings and its baseline. `read_only` works on a copy of the state."""
    with contextlib.ExitStack() as stack:
        # An old state says which columns hold labels. A new one is not made until the log is known to open.
        fleet = None
        if state and (read_only or os.path.exists(state)):
            fleet = stack.enter_context(_copy_of(state) if read_only else Fleet(store=state))
        wanted = configuring.combine(settings, fleet.settings if fleet else None)
        require_something_to_freeze(settings, fleet)
        reading = configuring.with_states(settings.complete(reading), wanted)
        log = stack.enter_context(Log(file, reading))
        settings = configuring.with_columns(settings, log, fleet)
        _require_fit(log, wanted)
        fleet = fleet or stack.enter_context(Fleet(store=state))
        note_columns(fleet, log.value_names, machines=bool(log.channels))
        columns = [] if log.channels else list(log.value_columns.values())
        for change in configuring.configure(fleet, settings, columns):
            say(change)
        if settings.baseline:
            learn_baseline(settings.baseline, reading, fleet, value_names(log), log)
        yield log, fleet
        for sentence in configuring.unused(fleet, settings):
            say(sentence)


def require_something_to_freeze(settings: Settings, fleet: Fleet | None) -> None:
    """Refuse `--frozen` if nothing would have been learned."""
    if settings.detector.get("frozen") and not settings.baseline and not (fleet and len(fleet)):
        raise click.UsageError("--frozen needs a --baseline, or a --state that has learned")


def value_names(log: Log) -> Sequence[str]:
    """The names of a log's columns of readings. With no header, they are the positions in the options."""
    return log.value_names if any(log.value_names) else log.options.value


@contextlib.contextmanager
def _copy_of(state: str) -> Iterator[Fleet]:
    """A state's last checkpoint, in a temporary store. Its owner may be running."""
    with tempfile.TemporaryDirectory() as folder:
        copy = os.path.join(folder, os.path.basename(state))
        with contextlib.closing(Store(state, read_only=True)) as store:
            store.copy_to(copy)
        with Fleet(store=copy) as fleet:
            fleet.store = state  # for messages
            yield fleet


def warm_up() -> None:
    """Load the compiled code now, so that a live feed's first reading does not wait for it."""
    Fleet().update_many([""], [0.0])


def _require_fit(log: Log, settings: FleetSettings) -> None:
    """Refuse a log that these settings cannot score rightly."""
    for rate in settings.values_of("false_alarm_rate"):
        if not log.timed and isinstance(rate, str):
            raise InputError(
                f"{log.name}: the false-alarm rate {rate} needs times. Name their column with --time"
            )
    if log.channels:
        try:
            settings.new_detector().update_many(dict.fromkeys(log.channels, ()), t=())
        except ValueError as error:
            raise InputError(f"{log.name}: --channels cannot be one machine: {error}") from None


def batches(log: Log, progress: bool = True) -> Generator[Batch, None, None]:
    """A log's batches. Says first what was picked, and shows a long file's progress on a terminal."""
    steps = 1_000
    shown = progress and not log.live and sys.stderr.isatty()
    with contextlib.ExitStack() as stack:
        say(log.describe())
        bar = None
        for batch in log:
            if shown and not bar and log.progress < 1:
                bar = stack.enter_context(click.progressbar(length=steps, label="Scoring", file=sys.stderr))
            yield batch
            if bar:
                bar.update(int(steps * log.progress) - bar.pos)


def summarise(log: Feed, scorer: Scorer) -> None:
    """End stderr with the counts."""
    for line in log.tally.lines() + scorer.baselines.findings():
        say(line)
    if warming := [activity.name for activity in scorer.tracker.warming_up()]:
        who = f"{len(warming):,} sensors are" if len(warming) > 1 else f"{show(warming[0])} is"
        who = "The sensor is" if warming == [""] else who
        say(f"{who} still warming up, and so not judged yet. That takes more readings.")
    counts = {
        "readings": scorer.readings - scorer.missing,
        "missing": scorer.missing,
        "already seen": scorer.replays,
        "sensors": log.sensors,
        "alarms": scorer.alarms,
    }
    say(", ".join(f"{name}: {count:,}" for name, count in counts.items()))
