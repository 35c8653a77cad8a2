"""Finding a reading's value, time and key among the fields of a JSON message."""

import functools
import json
import re
from typing import Any, NamedTuple

from online_markov.io.base import ReadOptions, fold, show
from online_markov.io.header import TIME_NAME
from online_markov.stream.mqtt.channels import is_named

_DEEPEST = 20  # levels of nesting that are looked into
_INDEX = re.compile(r"\[(\d+)\]")


class Unusable(Exception):
    """What is wrong with a message, in words that are the same for all of its kind."""


class Decimal(str):
    """A JSON number with a fraction, as it was written. Its mark is a point, whatever --decimal says."""


class Layout(NamedTuple):
    """The names of the fields that matter, in messages of one shape."""

    time: list[str]
    key: list[str]
    value: list[tuple[str, str]]  # each with the name that it adds to the key, or "" for none


_DECODER = json.JSONDecoder(parse_float=Decimal, parse_int=str, parse_constant=str)


def fields_of(text: str) -> dict[str, str]:
    """The fields of a JSON object or array as text, by paths such as "data.0.temp". Null is ""."""
    try:
        document = _DECODER.decode(text)
    except (ValueError, RecursionError):
        raise Unusable("for not being valid JSON") from None
    fields: dict[str, str] = {}
    _flatten(document, "", fields, _DEEPEST)
    if "\\u" in text:  # an escape may leave half of a character, which no text can hold
        return {_whole(path): type(cell)(_whole(cell)) for path, cell in fields.items()}
    return fields


def find_layout(paths: tuple[str, ...], options: ReadOptions, value_names: list[str]) -> Layout:
    """Match the options to a message's paths: exactly, or else in any letter case.

    With `--channels`, a message that has no field for its value may have a channel in every field.
    """
    find = functools.partial(find_path, paths)

    def require(option: str, names: tuple[str, ...]) -> list[str]:
        found = [] if names == ("none",) else [find(name) for name in names]
        if None in found:
            raise Unusable(f"for lacking the field of --{option}")
        return [path for path in found if path is not None]

    several = len(value_names) > 1
    value = [(path, name if several else "") for name in value_names if (path := find(name))]
    by_field = options.is_machine and not options.value and (not value or is_named("value", options))
    if not value and not by_field:
        raise Unusable(f"for having no field {' or '.join(map(show, value_names))} (see --value)")
    key = require("key", options.key)
    readings = (
        [path for path in paths if is_named(path, options)] if by_field else [path for path, _ in value]
    )
    if options.time:
        time = require("time", options.time)
    else:
        others = [path for path in paths if path not in key + readings]
        time = _guess_time(others, readings[0] if readings else "")
    if by_field:
        # A guessed `t` stays among the channels, since only its content shows which it is.
        times = [path for path in time if options.time or not is_t(path)]
        value = [(path, path) for path in paths if path and path not in key + times]
    return Layout(time, key, value)


def find_path(paths: tuple[str, ...], name: str) -> str | None:
    """The path that an option names: exactly, or else in any letter case."""
    if name in paths:
        return name
    return {fold(path): path for path in paths}.get(fold(_INDEX.sub(r".\1", name).removeprefix(".")))


def is_t(path: str) -> bool:
    """Whether a field is named `t`, which may be a time or a temperature."""
    return path.rpartition(".")[2] == "t"


def _guess_time(paths: list[str], value_path: str) -> list[str]:
    """The outermost field that is named like a time, if there is one. A longer name goes before `t`."""
    # In an array, only the value's own item can hold its time.
    paths = [path for path in paths if value_path.startswith(_item_of(path))]
    names = {path: path.rpartition(".")[2] for path in paths}
    found = [path for path, name in names.items() if name == "t" or TIME_NAME.fullmatch(fold(name))]
    found = [path for path in found if path.count(".") == min(other.count(".") for other in found)]
    found = [path for path in found if names[path] != "t"] or found
    if len(found) > 1:
        raise Unusable("for having several fields that could be the time (see --time)")
    return found


def _item_of(path: str) -> str:
    """The start of a path, up to its last index into an array: "a.0." of "a.0.b". Empty if it has none."""
    match = re.match(r"(.*\.)?\d+\.", path)
    return match[0] if match else ""


def _flatten(node: Any, prefix: str, fields: dict[str, str], depth: int) -> None:
    for name, child in node.items() if type(node) is dict else enumerate(node):
        if isinstance(child, str):
            fields[f"{prefix}{name}"] = child
        elif not isinstance(child, dict | list):
            fields[f"{prefix}{name}"] = "" if child is None else str(child)
        elif depth:
            _flatten(child, f"{prefix}{name}.", fields, depth - 1)


def _whole(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
