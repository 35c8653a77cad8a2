"""`online-markov status`, `mute`, `unmute` and `feedback`. They work whether or not `watch` is running."""

import difflib
import fnmatch
import sys
import time
from typing import TYPE_CHECKING, Any

import click

from online_markov.cli import options
from online_markov.cli.errors import say
from online_markov.io.base import InputError, show

if TYPE_CHECKING:
    from online_markov.stream.service.commands import Command

_state_argument = click.argument("state", type=click.Path(exists=True, dir_okay=False))
_HEADINGS = ("sensor", "readings", "missing", "skipped", "last seen", "last value", "state")
_LEFT_ALIGNED = {"sensor", "last seen", "state"}
_LONGEST_LAG = 5.0  # seconds; `watch` renews the rows more often than this, unless it is held up


@click.command()
@_state_argument
@click.argument("key", required=False)
@click.option(
    "--format",
    "form",
    type=click.Choice(["table", "csv", "jsonl"]),
    default="table",
    show_default=True,
    help="csv and jsonl also give each sensor's settings.",
)
def status(state: str, key: str | None, form: str) -> None:
    """Show each sensor's readings, warm-up, open incident and mute.

    KEY picks sensors, and may have the wildcards * and ?.

    \b
    Examples:
      online-markov status plant.state
      online-markov status plant.state 'plant/line1/*' --format jsonl
    """
    from online_markov.stream.events import encode, span
    from online_markov.stream.service.status import lag

    if (seconds := lag(state)) > _LONGEST_LAG:
        say(f"Messages of the last {span(seconds)} are saved, but not shown yet: `watch` is busy or stopped.")
    rows = sorted(_find(state, key).values(), key=lambda row: row["key"])
    if not rows:
        say(f"{state} has no sensors yet.")
    elif form == "table":
        click.echo(_table(rows))
    else:
        header = [{name: name for name in rows[0]}] if form == "csv" else []
        sys.stdout.buffer.write(encode([*header, *rows], form))


@click.command()
@_state_argument
@click.argument("key")
@click.option("--for", "span", type=options.duration, metavar="SPAN", help="Such as 2h.  [default: no end]")
def mute(state: str, key: str, span: float | None) -> None:
    """Begin a planned stop: no alarms, and nothing is learned.

    KEY is a sensor, or a pattern with the wildcards * and ?. An open incident is closed.

    \b
    Examples:
      online-markov mute plant.state plant/boiler --for 2h
      online-markov mute plant.state 'plant/line1/*'
    """
    from online_markov.stream.events import iso_time
    from online_markov.stream.service.commands import Command

    sensors = _find(state, key, scored=True)
    until = round(time.time() + span) if span else None
    ending = f"until {iso_time(until)}" if until else "until unmuted"
    _give(state, Command("mute", tuple(sensors), until), f"Muted {_named(sensors)} {ending}.")


@click.command()
@_state_argument
@click.argument("key")
def unmute(state: str, key: str) -> None:
    """End a planned stop. KEY is a sensor, or a pattern with the wildcards * and ?."""
    from online_markov.stream.service.commands import Command

    sensors = _find(state, key, scored=True)
    _give(state, Command("unmute", tuple(sensors)), f"Unmuted {_named(sensors)}.")


@click.command()
@_state_argument
@click.argument("key")
@click.argument("incident", type=click.IntRange(1, 2**62))
@click.argument("label", type=click.Choice(["normal", "fault"]))
def feedback(state: str, key: str, incident: int, label: str) -> None:
    """Say what one of a sensor's incidents was.

    After "normal", incidents like it raise no alarm. After "fault" they do, however often they return.

    \b
    Example:
      online-markov feedback plant.state plant/boiler 3 normal
    """
    from online_markov.stream.service.commands import Command

    sensors = _find(state, key, scored=True)
    if len(sensors) > 1:
        raise InputError(f"{show(key)} fits {len(sensors):,} sensors, but an incident belongs to one")
    command = Command("feedback", tuple(sensors), incident=incident, label=label)
    _give(state, command, f"Marked incident {incident} of {_named(sensors)} as {label}.")


def _find(state: str, pattern: str | None, scored: bool = False) -> dict[Any, dict[str, Any]]:
    """The rows of the sensor with this name, or else of all that fit it as a pattern.

    `scored` leaves out topics that have no detector.
    """
    from online_markov.stream.service.status import read_rows

    rows = {key: row for key, row in read_rows(state).items() if row["settings"] or not scored}
    if pattern is None:
        return rows
    found = {key: row for key, row in rows.items() if row["key"] == pattern}
    found = found or {key: row for key, row in rows.items() if fnmatch.fnmatchcase(row["key"], pattern)}
    if not found:
        near = difflib.get_close_matches(pattern, [row["key"] for row in rows.values()], 1)
        hint = f"Did you mean {show(near[0])}?" if near else "`status` lists them, and '*' stands for all."
        raise InputError(f"{state} has no sensor {show(pattern)}. {hint}")
    return found


def _give(state: str, command: "Command", done: str) -> None:
    from online_markov.stream.service.commands import give

    if give(state, command):
        say(done)
    else:
        say("Saved. It takes effect once `watch` has scored the messages that came before it.")


def _named(sensors: dict[Any, dict[str, Any]]) -> str:
    first, *others = sensors.values()
    if others:
        return f"{len(sensors):,} sensors"
    return show(first["key"]) if first["key"] else "the sensor"


def _table(rows: list[dict[str, Any]]) -> str:
    from online_markov.stream.events import printable

    lines: list[tuple[str, ...]] = [_HEADINGS]
    for row in rows:
        counts = [f"{row[name]:,}" for name in ("readings", "missing", "skipped")]
        last = row["last_value"]
        value = f"{last:.7g}" if isinstance(last, float) else printable(last or "")
        lines.append((printable(row["key"]), *counts, _short(row["last_seen"]), value, _state(row)))
    columns = []
    for cells in zip(*lines, strict=True):
        pad = str.ljust if cells[0] in _LEFT_ALIGNED else str.rjust
        width = max(map(len, cells))
        columns.append([pad(cell, width) for cell in cells])
    return "\n".join("  ".join(cells).rstrip() for cells in zip(*columns, strict=True))


def _state(row: dict[str, Any]) -> str:
    baseline = {None: "", "fits": " (frozen)", "no longer fits": " (its frozen baseline no longer fits)"}
    return _condition(row) + baseline[row["baseline"]]


def _condition(row: dict[str, Any]) -> str:
    if row["muted"]:
        return f"muted until {_short(row['muted_until'])}" if row["muted_until"] else "muted"
    if row["stopped"]:
        return "stopped"
    if row["incident"]:
        since = f" since {_short(row['since'])}" if row["since"] else ""
        return f"incident {row['incident']}: {row['reason']}{since}"
    if not row["settings"]:
        return "no usable message"
    return "ok" if row["ready"] else "warming up"


def _short(stamp: str | None) -> str:
    """A time to the second."""
    return stamp[: len("2024-01-31T10:30:00")] + "Z" if stamp else ""
