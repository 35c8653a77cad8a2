"""Reading the file of `--config`. docs/settings.md describes it."""

import bisect
import dataclasses
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from online_markov.cli.settings import Settings, parse_limits
from online_markov.detect.detector import MarkovDetector
from online_markov.fleet.rules import BY_CHANNEL, Rule
from online_markov.io.base import show

_LARGEST = 2**20  # bytes, which is room for thousands of sections
_FOR_SENSORS = ("false_alarm_rate", *BY_CHANNEL, "timezone", "period", "frozen")
_FOR_READING = ("channels", "exclude", "only_when")
_FOR_ALL = ("shared_by", "baseline", *_FOR_READING)
_TYPES = {
    "frozen": (bool, "true or false"),
    "shared_by": (int, "a whole number from 1"),
    "baseline": (str, "the name of a file"),
    "only_when": (str, "the name of a column"),
    "channels": (list, "a glob or a list of them"),
    "exclude": (list, "a glob or a list of them"),
}
_PLACE = re.compile(r" \(at (?:line (\d+), column \d+|end of document)\)$")  # in tomllib's messages

Keys = tuple[str, ...]  # the way to a value, through the tables that hold it


class ConfigError(click.ClickException):
    """The file cannot be used. The message has its name and the line."""

    exit_code = 2


class _Mistake(Exception):
    def __init__(self, keys: Keys, message: str) -> None:
        self.keys = keys
        self.message = message


def with_config(given: Settings) -> Settings:
    """The settings in the options' file, as it is now. An option replaces the file's top-level setting."""
    path = Path(given.config or "")
    text = _read(path)
    try:
        top, rules = _settings(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        place = _PLACE.search(str(error))
        line = (place and place[1]) or len(text.splitlines())
        raise ConfigError(f"{path}, line {line}: this is not TOML: {_PLACE.sub('', str(error))}") from None
    except RecursionError:
        raise ConfigError(f"{path}: its brackets are nested too deeply") from None
    except _Mistake as mistake:
        raise ConfigError(f"{path}, line {_line_of(mistake.keys, text)}: {mistake.message}") from None
    return dataclasses.replace(
        given,
        detector={name: top[name] for name in _FOR_SENSORS if name in top} | given.detector,
        shared_by=given.shared_by or top.get("shared_by", 1),
        rules=(*rules, *given.rules),
        baseline=given.baseline or (str(path.parent / top["baseline"]) if "baseline" in top else None),
        reading={name: top[name] for name in _FOR_READING if name in top},
        given=given,
    )


def _read(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(_LARGEST + 1)
        if len(data) > _LARGEST:
            raise ConfigError(f"{path}: it is over {_LARGEST:,} bytes")
        return data.decode().removeprefix("\N{BYTE ORDER MARK}")
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = data[: error.start].count(b"\n") + 1
        raise ConfigError(f"{path}, line {line}: this is not UTF-8 text") from None


def _settings(document: dict[str, Any]) -> tuple[dict[str, Any], list[Rule]]:
    """The settings for all sensors, and the rules for some."""
    sections = document.pop("sensors", {})
    if not isinstance(sections, dict):
        raise _Mistake(("sensors",), 'a section must begin as in [sensors."plant/*"]')
    rules = list(_rules(document, (), "*"))
    top = {rule.setting: rule.value for rule in rules if rule.channel is None}
    rules = [rule for rule in rules if rule.channel is not None]
    for pattern, table in sections.items():
        if not isinstance(table, dict):
            raise _Mistake(("sensors", pattern), 'a section must have a pattern, as in [sensors."plant/*"]')
        rules += _rules(table, ("sensors", pattern), pattern)
    return top, rules


def _rules(table: dict[str, Any], section: Keys, pattern: str) -> Iterator[Rule]:
    known = _FOR_SENSORS if section else _FOR_SENSORS + _FOR_ALL
    for key, value in table.items():
        keys = (*section, key)
        name = key.replace("-", "_")
        if name in _FOR_ALL and section:
            raise _Mistake(keys, f"{name} is for all sensors, so it must come before the first section")
        if name not in known:
            hint = '. A section begins as in [sensors."plant/*"]' if isinstance(value, dict) else ""
            raise _Mistake(keys, f"there is no setting {show(key)}. There are {', '.join(known)}{hint}")
        if name in BY_CHANNEL and isinstance(value, dict):
            for channel, its in value.items():
                yield Rule(name, _checked(name, its, (*keys, channel)), pattern, channel)
        else:
            yield Rule(name, _checked(name, value, keys), pattern)


def _checked(name: str, value: Any, keys: Keys) -> Any:
    """A setting's value in the form that the options give it."""
    if name in _TYPES:
        kind, words = _TYPES[name]
        value = [value] if kind is list and isinstance(value, str) else value
        is_right = type(value) is kind and (kind is bool or bool(value))
        if not is_right or (kind is int and value < 1) or (kind is list and set(map(type, value)) != {str}):
            raise _Mistake(keys, f"{name} must be {words}, not {show(value)}")
        return tuple(value) if kind is list else value
    try:
        if isinstance(value, bool | dict):
            raise ValueError(f"{name} cannot be {show(value)}")
        if name == "limits":
            value = parse_limits(value) if isinstance(value, str) else value
        value = tuple(value) if isinstance(value, list) else None if value == "none" else value
        MarkovDetector(**{name: value})
    except (TypeError, ValueError) as error:
        raise _Mistake(keys, str(error)) from None
    return value


def _line_of(keys: Keys, text: str) -> int:
    """The line on which a value begins. tomllib keeps no places, so this finds the shortest start with it."""
    lines = text.split("\n")

    def has_it(count: int) -> bool:
        for end in range(count, len(lines) + 1):
            try:
                node = tomllib.loads("\n".join(lines[:end]) + "\n")
            except tomllib.TOMLDecodeError:  # the cut is inside a value of several lines
                continue
            for key in keys:
                if key not in node:
                    return False
                node = node[key]
            break
        return True

    return bisect.bisect_left(range(len(lines)), True, key=has_it)
