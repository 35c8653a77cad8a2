"""A broker's messages as batches of readings."""

import datetime as dt
import functools
import logging
import math
import time
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from online_markov._core.inputs import as_time
from online_markov.io.base import LONGEST_KEY, ReadOptions, Tally, show
from online_markov.io.batch import Batch
from online_markov.io.header import TIME_NAME, fold
from online_markov.io.jsonl import decode, leaves
from online_markov.io.numbers import Numbers
from online_markov.io.times import Times

log = logging.getLogger("online_markov")

LARGEST = 2**16  # bytes in a payload
_LONGEST_CELL = 100  # characters in a number or a time

Path = tuple[str, ...]


class _Unusable(Exception):
    """What is wrong with a message, in words that are the same for all of its kind."""


class _Fields(NamedTuple):
    """Where the parts of a reading are, in messages of one shape."""

    time: list[Path]
    key: list[Path]
    value: list[tuple[Path, str]]  # each with the ending that it gives the key


class Messages:
    """Collects messages, each a JSON object or a bare number. One that cannot be used is counted in `tally`.

    A sensor's key is the topic, then any key fields, then the value's path if there are several.
    A reading with no time gets that of its arrival.
    """

    name, timed = "the broker", True

    def __init__(self, options: ReadOptions, known: Iterable[str] = ()) -> None:
        self.tally = Tally()
        self.value_names = list(dict.fromkeys(options.value)) or ["value"]
        self._known = set(known)
        self._options = options
        self._numbers = Numbers(".", options.missing)
        sample = [] if options.time_format else [str(time.time())]  # epoch time, in any unit
        self._times = Times(options.time_format, pl.Series(sample, dtype=pl.String), list)
        if options.time_format:
            self._times.read(pl.Series([""]))  # so that a format that cannot be used is refused now
        self._fields = functools.lru_cache(256)(self._find_fields)
        self._rows: list[tuple[str, str, str, float, int]] = []  # key, time, value, arrival, packet

    @property
    def sensors(self) -> int:
        return len(self._known)

    def take(self, topic: str, payload: bytes, packet: int = 0) -> None:
        try:
            self._rows += [(*_checked(*cells), time.time(), packet) for cells in self._read(topic, payload)]
        except _Unusable as why:
            self._skip(f"messages skipped {why}", topic, payload[:100].decode(errors="replace"))

    def batch(self) -> Batch:
        """The readings taken since the last call."""
        if not self._rows:
            return Batch()
        (keys, stamps, cells, arrivals, packets), self._rows = zip(*self._rows, strict=True), []
        values, unread = self._numbers.read(pl.Series(cells, dtype=pl.String))
        times = self._times.read(pl.Series(stamps, dtype=pl.String)).copy()
        keep = np.ones(len(keys), bool)
        for row in unread:
            keep[row] = self._skip("readings skipped for not being numbers", keys[row], cells[row])
        for row in np.flatnonzero(np.isnan(times) & keep):
            times[row] = self._other_time(stamps[row]) if stamps[row] else arrivals[row]
            if math.isnan(times[row]):
                why = "readings skipped for an unreadable time (see --time-format)"
                keep[row] = self._skip(why, keys[row], stamps[row])
        if not self._known.issuperset(keys):
            for row in np.flatnonzero(keep):
                if len(self._known) < self._options.max_sensors:
                    self._known.add(keys[row])
                elif keys[row] not in self._known:
                    keep[row] = self._skip("readings skipped past --max-sensors", keys[row], cells[row])
        return Batch(np.array(keys, object), times, values, np.array(packets))[keep]

    def _read(self, topic: str, payload: bytes) -> list[tuple[str, str, str]]:
        """The key, time and value of each reading in a message, as text."""
        if len(payload) > LARGEST:
            raise _Unusable(f"for being over {LARGEST:,} bytes")
        try:
            text = payload.decode("utf-8-sig" if payload.startswith(b"\xef") else "utf-8").strip()
        except UnicodeDecodeError:
            raise _Unusable("for not being UTF-8 text") from None
        if not text:
            raise _Unusable("for being empty")
        if not text.startswith("{"):
            return [(topic, "", text.strip('"'))]
        if type(record := decode(text)) is not dict:
            raise _Unusable("for not being valid JSON")
        try:
            cells = dict(leaves(record))
        except RecursionError:
            raise _Unusable("for being nested too deeply") from None
        fields = self._fields(tuple(cells))
        stamp = " ".join([cells[path] for path in fields.time])
        key = "/".join([topic, *[cells[path] for path in fields.key]])
        return [(key + ending, stamp, cells[path]) for path, ending in fields.value]

    def _find_fields(self, paths: tuple[Path, ...]) -> _Fields:
        options, names = self._options, {".".join(path): path for path in paths}
        folded = {fold(name): path for name, path in names.items()}

        def find(name: str) -> Path | None:
            return names.get(name) or folded.get(fold(name))

        def required(option: str, asked: tuple[str, ...]) -> list[Path]:
            found = [] if asked == ("none",) else [find(name) for name in asked]
            if None in found:
                raise _Unusable(f"for lacking the field of --{option}")
            return list(filter(None, found))

        wanted = self.value_names
        value = [(path, f"/{name}" * (len(wanted) > 1)) for name in wanted if (path := find(name))]
        if not value:
            raise _Unusable(f"for having no field {' or '.join(map(show, wanted))} (see --value)")
        stamps = required("time", options.time) if options.time else _plain_time(paths)
        return _Fields(stamps, required("key", options.key), value)

    def _other_time(self, stamp: str) -> float:
        """ISO 8601 is the only text read unasked: no other is sure to mean the same on every device."""
        try:
            seconds = math.nan if self._options.time_format else as_time(dt.datetime.fromisoformat(stamp))
            return as_time(seconds)  # which refuses a year that the detector would
        except ValueError:
            return math.nan

    def _skip(self, why: str, where: str, text: str) -> bool:
        """Count something that is not kept, and so return False. A service may run for months: say so now."""
        self.tally.add(why, 1)
        if str(count := self.tally.counts[why]).rstrip("0") == "1":
            log.warning("%s: %s so far, the last on %s: %s", why, f"{count:,}", show(where), show(text))
        return False


def _checked(key: str, stamp: str, cell: str) -> tuple[str, str, str]:
    if len(key) > LONGEST_KEY or "\n" in key or "\r" in key:
        raise _Unusable(f"for a key with a line break or over {LONGEST_KEY:,} characters")
    if len(stamp) > _LONGEST_CELL or len(cell) > _LONGEST_CELL:
        raise _Unusable(f"for a time or value of over {_LONGEST_CELL} characters")
    return key, stamp, cell


def _plain_time(paths: tuple[Path, ...]) -> list[Path]:
    """The outermost field that is named like a time, if there is one."""
    found = [path for path in paths if path[-1] == "t" or TIME_NAME.fullmatch(fold(path[-1]))]
    found = [path for path in found if len(path) == min(map(len, found))]
    if len(found) > 1:
        raise _Unusable("for having several fields that could be the time (see --time)")
    return found
