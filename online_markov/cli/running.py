"""What the commands do alike once they run. It loads numba, so commands import it only then."""

import contextlib
import sys
from collections.abc import Generator
from typing import Protocol

import click
from numba.core import event

from online_markov.cli.errors import say
from online_markov.cli.options import Settings
from online_markov.detect.detector import MarkovDetector
from online_markov.fleet.fleet import Fleet
from online_markov.io.base import InputError, Tally, show
from online_markov.io.batch import Batch
from online_markov.io.log import Log
from online_markov.stream.scoring import Scorer
from online_markov.stream.stored_keys import note_columns


class Feed(Protocol):
    """What a log and a broker's messages both tell of themselves."""

    name: str
    timed: bool
    value_names: list[str]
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


def open_fleet(settings: Settings, state: str | None = None) -> Fleet:
    """A fleet to use in a `with` block. If no detector option was given, a state keeps its own."""
    try:
        model = MarkovDetector(**settings.detector)
    except (TypeError, ValueError) as error:
        raise click.UsageError(str(error)) from None
    return Fleet(model if settings.detector else None, state, shared_by=settings.shared_by)


def warm_up() -> None:
    """Load the compiled code now, so that a live feed's first reading does not wait for it."""
    Fleet().update_many([""], [0.0])


def require_fit(log: Feed, fleet: Fleet, channels: tuple[str, ...] = ()) -> None:
    """Refuse a log that this fleet cannot score rightly. `channels` are those of its machines, if any."""
    if not log.timed and isinstance(rate := fleet.model.false_alarm_rate, str):
        raise InputError(
            f"{log.name}: the false-alarm rate {rate} needs times. Name their column with --time"
        )
    if channels:
        try:
            fleet.model.update_many(dict.fromkeys(channels, ()), t=())
        except ValueError as error:
            raise InputError(f"{log.name}: --channels cannot be one machine: {error}") from None
    note_columns(fleet, log.value_names, machines=bool(channels))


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
    for line in log.tally.lines():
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
