"""Options that several commands share. Each set reaches a command as one argument."""

import codecs
import functools
import math
from collections.abc import Callable
from typing import Any

import click

from online_markov.cli.settings import Settings, parse_limits
from online_markov.io.base import ReadOptions

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]


def _bundle(argument: str, build: Callable[..., Any], options: dict[str, dict[str, Any]]) -> Decorator:
    """A decorator that adds the options, and passes those that were given to `build`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def bundled(**given: Any) -> Any:
            mine = {name: given.pop(name) for name in options}
            chosen = {name: value for name, value in mine.items() if value is not None}
            return command(**given, **{argument: build(**chosen)})

        wrapped: Command = bundled
        for name, settings in reversed(options.items()):
            flag = "--" + name.replace("_", "-")
            flag += f"/--no-{name}" if settings.get("is_flag") else ""
            wrapped = click.option(flag, **settings)(wrapped)
        return wrapped

    return decorate


def _encoding(name: str) -> str:
    try:
        "a".encode(name)  # refuses codecs that are not for text, as well as unknown ones
    except LookupError:
        raise click.BadParameter(f"{name!r} is not a known text encoding") from None
    return codecs.lookup(name).name


def _delimiter(text: str) -> str:
    mark = {"tab": "\t", r"\t": "\t", "space": " "}.get(text, text)
    if len(mark) != 1 or mark in '"\r\n':
        raise click.BadParameter("it must be 'tab', 'space' or one character other than a quote")
    return mark


def _number_or_text(text: str) -> float | str:
    for kind in int, float:
        try:
            return kind(text)
        except ValueError:
            pass
    return text


def duration(text: str) -> float:
    """The seconds in an option's value, such as 10min."""
    from online_markov._core.inputs import as_duration

    return as_duration(text, "it")


def _silence(text: str) -> float | None:
    return None if text == "auto" else math.inf if text == "never" else duration(text)


def _by_column(parse: Callable[[str], Any], metavar: str, text: str) -> dict[str, Any]:
    """An option that may be repeated, each time for all columns or for those that its COL matches."""

    def split(given: str) -> tuple[str | None, Any]:
        column, equals, value = given.rpartition("=")
        if equals and not column:
            raise ValueError("there is no column before the =")
        return column or None, parse(value)

    return {"type": split, "multiple": True, "metavar": f"[COL=]{metavar}", "help": text}


def _column(text: str, metavar: str = "COL") -> dict[str, Any]:
    return {"multiple": True, "metavar": metavar, "help": text}


_READING: dict[str, dict[str, Any]] = {
    "value": _column("The readings. Give several for a wide file: each is a sensor."),
    "channels": _column("Columns that are one machine, judged together: such as 'temp*' or '*'.", "GLOB"),
    "exclude": _column("Columns to leave out of the machine.", "GLOB"),
    "time": _column("The time, or 'none'. Several are joined: date, then time of day."),
    "key": _column("The sensor's name, or 'none'. Several are joined with '/'."),
    "time_format": {"metavar": "F", "help": "Such as '%d/%m/%Y %H:%M'; ns, us, ms, s, min, h, d; excel."},
    "missing": {
        "multiple": True,
        "metavar": "X",
        "help": "A value that means no reading, such as -9999.",
    },
    "decimal": {"type": click.Choice([".", ","]), "help": "The decimal mark."},
    "delimiter": {"type": _delimiter, "metavar": "C", "help": "A character, 'tab' or 'space'."},
    "encoding": {"type": _encoding, "metavar": "NAME", "help": "Such as cp1251."},
    "only_when": {"metavar": "COL", "help": "A running flag. While it is 0, nothing alarms or is learned."},
    "sheet": {"metavar": "NAME", "help": "The sheet of a workbook, if several have readings."},
    "max_sensors": {
        "type": click.IntRange(1),
        "metavar": "N",
        "help": f"Stop at more sensors than this.  [default: {ReadOptions.max_sensors}]",
    },
}
_MESSAGES = {
    "value": _column("The reading. Give several, and each is a sensor.  [default: value]", "PATH"),
    "channels": _column("Fields, or last levels of topics, that are one machine: such as '*'.", "GLOB"),
    "exclude": _column("Fields or topics to leave out of the machine.", "GLOB"),
    "time": _column("The time, or 'none' for the time of arrival. Several are joined.", "PATH"),
    "key": _column("A field that tells apart the sensors of one topic.", "PATH"),
    "time_format": _READING["time_format"],
    "missing": _READING["missing"],
    "decimal": _READING["decimal"],
    "only_when": _READING["only_when"] | {"metavar": "PATH"},
    "max_sensors": _READING["max_sensors"]
    | {"help": f"Skip the sensors past this many.  [default: {ReadOptions.max_sensors}]"},
}

# Each passes `reading`, a ReadOptions: for a log, and for a broker's messages.
reading_options = _bundle("reading", ReadOptions, _READING)
message_options = _bundle("reading", ReadOptions, _MESSAGES)


def _settings(
    shared_by: int | None = None, baseline: str | None = None, config: str | None = None, **options: Any
) -> Settings:
    detector = {}
    rules = []
    for name, given in options.items():
        for column, value in given if isinstance(given, tuple) else [(None, given)]:
            if column:
                rules.append((name, value, "*", column))
            else:
                detector[name] = None if value == "none" else value
    settings = Settings(detector, shared_by, tuple(rules), baseline, config)
    if config is None:
        return settings
    from online_markov.cli.config import with_config

    return with_config(settings)


# Passes `settings`, a Settings.
detector_options = _bundle(
    "settings",
    _settings,
    {
        "false_alarm_rate": {
            "type": _number_or_text,
            "metavar": "RATE",
            "help": "For each sensor: per reading, or per time as in 1/30d.  [default: 1e-4]",
        },
        "shared_by": {
            "type": click.IntRange(1),
            "metavar": "N",
            "help": "Make that rate a budget for N sensors together.",
        },
        "direction": _by_column(str, "WAY", "Which departures alarm: both, up or down.  [default: both]"),
        "min_deviation": _by_column(float, "X", "No alarm for a smaller departure, in the sensor's units."),
        "kind": _by_column(str, "KIND", "level, counter, angle, or state for labels.  [default: auto]"),
        "limits": _by_column(parse_limits, "LOW:HIGH", "Always alarm outside these. Either may be left out."),
        "timezone": {"metavar": "ZONE", "help": "Of the calendar, and of times with no zone: Europe/Berlin."},
        "period": {
            "type": _number_or_text,
            "metavar": "P",
            "help": "A count of readings, a duration such as 1d, or 'none'.  [default: auto]",
        },
        "baseline": {
            "type": click.Path(exists=True),
            "metavar": "FILE",
            "help": "Learn this known-good log first, and write no rows for it.",
        },
        "frozen": {"is_flag": True, "default": None, "help": "Judge, and learn no more. A state keeps this."},
        "config": {"metavar": "FILE.toml", "help": "These settings, with sections that match sensors."},
    },
)

state_option = click.option(
    "--state",
    type=click.Path(dir_okay=False),
    metavar="PATH",
    help="A file that keeps the models between runs. What they have already read is skipped.",
)
format_option = click.option(
    "--format",
    "form",
    type=click.Choice(["csv", "jsonl"]),
    default="csv",
    show_default=True,
    help="Of the rows.",
)
alarms_only_option = click.option(
    "--alarms-only", is_flag=True, help="Write only the rows that raise an alarm."
)
events_option = click.option(
    "--events", is_flag=True, help="Write a row only when an incident is opened, updated or closed."
)
silent_after_option = click.option(
    "--silent-after",
    type=_silence,
    default="auto",
    metavar="SPAN",
    help="A sensor with no reading for this long is silent: such as 10min, or never.  [default: auto]",
)
