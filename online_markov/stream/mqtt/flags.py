"""The running flags of `--only-when`, which come as fields or on topics of their own."""

import functools
import math

import polars as pl

from online_markov.io.base import LONGEST_KEY, ReadOptions, fold
from online_markov.io.numbers import Numbers
from online_markov.io.values import read_flags

_WORDS_KEPT = 256  # different cells whose meaning is remembered


class Flags:
    """Whether each machine is running. A flag holds for its topic and all below it, until the next flag.

    Parameters
    ----------
    saved
        The latest flag by topic. It is kept up to date, so that it can be saved with the fleet.

    Attributes
    ----------
    flipped
        The topics whose flags have changed. The caller clears it.
    """

    def __init__(self, options: ReadOptions, saved: dict[str, bool]) -> None:
        self.name = options.only_when or ""
        self.latest = saved
        self.flipped: set[str] = set()
        self._most = options.max_sensors
        self._ending = "/" + fold(self.name)
        self._numbers = Numbers(options.decimal or ".", options.missing)
        self._read = functools.lru_cache(_WORDS_KEPT)(self._read_cell)

    def owner(self, topic: str) -> str | None:
        """If a topic is a flag's own, the levels before the flag's name."""
        if not fold("/" + topic).endswith(self._ending):
            return None
        return "/".join(topic.split("/")[: -self._ending.count("/")])

    def is_flag(self, topic: str) -> bool:
        """Whether a topic is a flag's own."""
        return self.owner(topic) is not None

    def take(self, topic: str, cell: str) -> bool:
        """Note a topic's flag. Returns False if the cell makes no sense. A missing one changes nothing."""
        flag, is_readable = self._read(cell[:LONGEST_KEY])
        has_room = topic in self.latest or (len(self.latest) < self._most and len(topic) <= LONGEST_KEY)
        if not math.isnan(flag) and has_room and self.latest.get(topic) != bool(flag):
            self.latest[topic] = bool(flag)
            self.flipped.add(topic)
        return is_readable

    def is_running(self, key: str) -> bool:
        """The nearest flag at or above a key. A machine runs until its flag says otherwise."""
        while key and key not in self.latest:
            key = key.rpartition("/")[0]
        return self.latest.get(key, True)

    def _read_cell(self, cell: str) -> tuple[float, bool]:
        flags, unread = read_flags(pl.Series([cell]), self._numbers)
        return float(flags[0]), not len(unread)
