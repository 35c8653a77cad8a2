"""Settings for only some of a fleet's sensors or channels, chosen by pattern."""

import dataclasses
import fnmatch
import functools
from collections import defaultdict
from collections.abc import Hashable
from typing import Any, NamedTuple

from online_markov.fleet.keys import Key
from online_markov.io.base import fold

# The settings that may differ by channel.
BY_CHANNEL = ("direction", "min_deviation", "kind", "limits")


class Rule(NamedTuple):
    """One setting for some sensors.

    Attributes
    ----------
    setting, value
        A parameter of `MarkovDetector`, or "frozen", and what it is to be.
    sensors
        A key, or a pattern for keys with the wildcards * and ?.
    channel
        A name or pattern, in any letter case, if the rule is only for some channels or columns.
    """

    setting: str
    value: Any
    sensors: str = "*"
    channel: str | None = None

    def fits_channel(self, name: Hashable) -> bool:
        """Whether the rule is for a channel. The levels before a slash in its name may be left out."""
        if self.channel is None:
            return True
        pattern = fold(self.channel)
        path = "/" + fold(str(name))
        return path.endswith("/" + pattern) or fnmatch.fnmatchcase(path, "*/" + pattern)


@dataclasses.dataclass(frozen=True)
class Rules:
    """Rules, of which a later one overrides an earlier one.

    A sensor that is no machine has one column of readings, which counts as its channel.

    Attributes
    ----------
    columns
        The names of the columns that keys end with, as in "pump/temp".
    bare_column
        The column of the other keys.
    """

    entries: tuple[Rule, ...] = ()
    columns: tuple[str, ...] = ()
    bare_column: str = ""

    def matching(self, key: Key, is_machine: bool) -> tuple[int, ...]:
        """The places of the rules for a key. Those of a machine may still be for only some channels."""
        name = "/".join(map(str, key)) if isinstance(key, tuple) else str(key)
        source, column = (name, "") if is_machine else self._split(name)
        names = {name, source, f"{source}/{column}" if source and column else column} - {""} or {""}
        # Where each topic has one value, its last levels say what that is.
        channels = [column] if self.columns else [column, source]
        patterns = names | {glob for glob in self._globs for each in names if fnmatch.fnmatchcase(each, glob)}
        places = sorted(place for pattern in patterns for place in self._places.get(pattern, ()))
        return tuple(
            place for place in places if is_machine or any(map(self.entries[place].fits_channel, channels))
        )

    @functools.cached_property
    def _places(self) -> dict[str, list[int]]:
        """The rules of each pattern. A key is looked up here, so that a section for each sensor is cheap."""
        places = defaultdict(list)
        for place, rule in enumerate(self.entries):
            places[rule.sensors].append(place)
        return places

    @functools.cached_property
    def _globs(self) -> list[str]:
        return [pattern for pattern in self._places if any(mark in pattern for mark in "*?[")]

    def _split(self, name: str) -> tuple[str, str]:
        """A key as what comes before its column, and that column."""
        levels = name.split("/")
        for start in range(len(levels) if self.columns else 0):
            if fold(column := "/".join(levels[start:])) in self.columns:
                return "/".join(levels[:start]), column
        return name, self.bare_column
