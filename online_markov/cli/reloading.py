"""The settings of `watch`: at its start, and when SIGHUP has `--config` read again."""

import contextlib
import logging
import signal
import time
from collections.abc import Callable, Iterator

import click

from online_markov.cli import configuring
from online_markov.cli.baseline import learn_baseline
from online_markov.cli.config import with_config
from online_markov.cli.errors import release_hangups
from online_markov.cli.running import require_something_to_freeze
from online_markov.cli.settings import Settings
from online_markov.fleet.fleet import Fleet
from online_markov.io.base import InputError, ReadOptions, show
from online_markov.state import StateError
from online_markov.stream.mqtt.messages import Messages
from online_markov.stream.stored_keys import note_columns

log = logging.getLogger("online_markov")

_FLAGS = "running flags"  # the fleet's note of the latest flag on each topic
_FIRST_CHECK = 60.0  # seconds, by which most sensors have spoken
_CHECK_GROWTH = 10  # each later check waits this many times as long, so that the log stays short


class LiveSettings:
    """Gives a fleet its settings, at the start and whenever the file is to be read again.

    Attributes
    ----------
    current
        Those in force.
    """

    _fleet: Fleet
    _messages: Messages

    def __init__(self, settings: Settings) -> None:
        self.current = settings
        self._is_due = False
        self._started = time.monotonic()
        self._check_after = _FIRST_CHECK

    @contextlib.contextmanager
    def reloading_on_sighup(self) -> Iterator[None]:
        """With a `--config`, SIGHUP no longer ends the process. That holds for one sent since its start."""
        with contextlib.ExitStack() as stack:
            if self.current.config and hasattr(signal, "SIGHUP"):
                earlier = signal.signal(signal.SIGHUP, lambda *_: setattr(self, "_is_due", True))
                stack.callback(signal.signal, signal.SIGHUP, earlier)
            release_hangups()
            yield

    @contextlib.contextmanager
    def open(self, reading: ReadOptions, state: str | None) -> Iterator[tuple[Fleet, Messages]]:
        """A fleet that has its settings and its baseline, and what reads the messages for it."""
        settings = self.current
        configuring.combine(settings)  # so that a wrong option makes no state
        with Fleet(store=state) as fleet:
            require_something_to_freeze(settings, fleet)
            flags = fleet.notes[_FLAGS] = fleet.notes.get(_FLAGS, {}) if reading.only_when else {}
            self._fleet = fleet
            self._messages = messages = Messages(reading, fleet, flags)
            note_columns(fleet, messages.value_names, messages.machines)
            for change in self._apply(settings):
                log.warning("%s", change)
            if settings.baseline:
                of_log = configuring.with_states(_for_baseline(reading), fleet.settings)
                learn_baseline(
                    settings.baseline, of_log, fleet, () if messages.machines else messages.value_names
                )
            yield fleet, messages

    def poll(self, changed: Callable[[], None]) -> None:
        """Do what is due, between batches. `changed` is called once new settings are in force."""
        if self._is_due:
            self._is_due = False
            self._reload(changed)
        if time.monotonic() > self._started + self._check_after:
            self._check_after *= _CHECK_GROWTH
            for sentence in self.unmatched():
                log.warning("%s", sentence)

    def unmatched(self) -> list[str]:
        """A sentence for each name in the settings that no message has borne out."""
        sentences = configuring.unused(self._fleet, self.current)
        if (flags := self._messages.flags) and not flags.latest:
            sentences.append(f"No field or topic so far is the flag {show(flags.name)} of --only-when.")
        return sentences

    def _apply(self, settings: Settings) -> list[str]:
        """Give the fleet these settings, or raise an error and change nothing. Returns the changes."""
        messages = self._messages
        columns = [] if messages.machines else messages.value_names
        # Topics are not known beforehand, so a COL can be checked only against named fields.
        if named := messages.named_channels or (columns if len(columns) > 1 else []):
            configuring.require_columns(settings, named, messages.name)
        changes = configuring.configure(self._fleet, settings, columns)
        self.current = settings
        return changes

    def _reload(self, changed: Callable[[], None]) -> None:
        try:
            settings = with_config(self.current.given or self.current)
            if (settings.reading, settings.baseline) != (self.current.reading, self.current.baseline):
                raise InputError("a new channels, exclude, only_when or baseline needs a restart")
            changes = self._apply(settings)
        except (click.ClickException, InputError, StateError) as error:
            log.error("%s. The running settings stay.", str(error).rstrip("."))
            return
        changed()
        log.info("reloaded %s%s", settings.config, "" if changes else ": no sensor's settings changed")
        for sentence in changes + self.unmatched():
            log.warning("%s", sentence)


def _for_baseline(reading: ReadOptions) -> ReadOptions:
    """How to read a log of earlier messages: its columns are `topic`, a time, and their fields."""
    return ReadOptions(
        value=() if reading.is_machine else reading.value,
        key=("topic", *reading.key) if reading.key not in ((), ("none",)) else (),
        missing=reading.missing,
        channels=tuple(glob.rpartition("/")[2] for glob in reading.channels),
        exclude=reading.exclude,
        only_when=reading.only_when,
        max_sensors=reading.max_sensors,
    )
