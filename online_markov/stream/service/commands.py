"""What an operator can tell the sensors of a state, whether or not `watch` is running on it."""

import contextlib
import time
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from online_markov.fleet import ownership
from online_markov.io.base import InputError, show
from online_markov.stream.service.database import Database, path_beside
from online_markov.stream.service.journal import Journal

if TYPE_CHECKING:
    from online_markov.stream.tracking import Tracker

_REPLY_WAIT = 30.0  # seconds; a busy `watch` may be in a checkpoint, or behind with its journal
_REPLY_POLL = 0.02  # seconds


class Command(NamedTuple):
    """One order for some sensors.

    Attributes
    ----------
    action
        "mute", "unmute" or "feedback"; or "flush", which only ends the wait for machines' channels.
    keys
        The sensors' keys in the fleet.
    until
        When a mute ends, in epoch seconds.
    incident, label
        For feedback: the incident's number, and "normal" or "fault".
    """

    action: str
    keys: tuple[str, ...] = ()
    until: float | None = None
    incident: int = 0
    label: str = ""


def give(state: str, command: Command) -> bool:
    """Have a command carried out.

    Returns
    -------
    bool
        False if it is saved but has to wait, behind messages that `watch` has yet to score.
    """
    if not path_beside(state).exists():
        _apply_to_store(state, command, watched=False)
        return True
    with contextlib.closing(Database(state)) as database:
        # Only a `watch` that stops cleanly leaves its journal empty. Otherwise the command joins the line.
        with database.transaction():
            position = Journal(database).append_command(command) if database.get_fact("running") else None
        if position is None:
            _apply_to_store(state, command, watched=True)
            return True
        return _await_reply(state, Journal(database), position)


def apply(command: Command, tracker: "Tracker", now: float, watched: bool = True) -> None:
    """Carry out a command on a fleet. Raises `InputError` if that cannot be done.

    Parameters
    ----------
    watched
        `watch` ends a mute by this machine's clock, since a sensor's may be wrong. Otherwise the
        detector ends it, by the times of the readings.
    """
    for key in command.keys:
        if key not in tracker.fleet:
            raise InputError(f"there is no sensor {show(key)}")
        detector = tracker.fleet[key]
        activity = tracker[key]
        if command.action == "mute":
            detector.mute(None if watched else command.until)
            activity.muted_until = command.until if watched else None
            activity.silent = False
            tracker.close_muted(key, now)
        elif command.action == "unmute":
            detector.unmute()
            activity.muted_until = None
        else:
            try:
                detector.feedback(command.incident, command.label)
            except ValueError as error:
                raise InputError(f"{show(activity.name)}: {error.args[0]}") from None
        tracker.touch(key)


def _await_reply(state: str, journal: Journal, position: int) -> bool:
    give_up = time.monotonic() + _REPLY_WAIT
    while (reply := journal.get_reply(position)) is None:
        if time.monotonic() > give_up or (ownership.AVAILABLE and not ownership.is_owned(Path(state))):
            return False
        time.sleep(_REPLY_POLL)
    if reply:
        raise InputError(reply)
    return True


def _apply_to_store(state: str, command: Command, watched: bool) -> None:
    from online_markov.fleet.fleet import Fleet
    from online_markov.stream.tracking import Tracker

    with Fleet(store=state) as fleet:
        tracker = Tracker(fleet)
        # Nobody is here to announce that an incident has closed. The sensor's next reading will.
        incidents = {key: tracker[key].incident for key in command.keys}
        apply(command, tracker, time.time(), watched)
        for key, incident in incidents.items():
            tracker[key].incident = incident
        tracker.save()
