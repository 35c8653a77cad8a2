"""A broker's messages as batches of readings."""

import datetime as dt
import functools
import logging
import math
import re
import time
from collections import Counter
from collections.abc import Iterable
from typing import Protocol
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from online_markov._core.inputs import as_time
from online_markov.io.base import LONGEST_KEY, ReadOptions, Tally, show
from online_markov.io.batch import Batch
from online_markov.io.numbers import Numbers
from online_markov.io.timeline import read_offsets
from online_markov.io.times import Times
from online_markov.io.values import UNREAD_FLAGS, read_labels
from online_markov.stream.machines import SEPARATOR
from online_markov.stream.mqtt.broker import Message
from online_markov.stream.mqtt.channels import find_channel
from online_markov.stream.mqtt.fields import (
    Decimal,
    Layout,
    Unusable,
    fields_of,
    find_layout,
    find_path,
    is_t,
)
from online_markov.stream.mqtt.flags import Flags

log = logging.getLogger("online_markov")

LARGEST = 2**16  # bytes in a payload
_LONGEST_CELL = 100  # characters in a number or a time
_SHAPES_KEPT = 256  # layouts of messages that are remembered
_KEYS_KEPT = 2**17  # keys of readings that are remembered
_EARLIEST_EPOCH = 1e8  # seconds, in 1973; a smaller number is an uptime, a temperature or an unset clock
_LOOKS_DATED = re.compile(r"\d{9}|\d{4}-")  # epoch time or ISO 8601
_ISO_WITHOUT_ZONE = re.compile(r"\d{4}-\d\d-\d\d|\d{4}-?\d\d-?\d\d[T ][\d:.,]+")
# "21,456" may be a decimal, a number in thousands, or two numbers. One message cannot show which.
_MARK_IN_DOUBT = re.compile(r"\d[,\s'’]+\d")


class Sensors(Protocol):
    """The settings that decide how a sensor's messages are read. `channel` is None except in a machine."""

    def holds_labels(self, key: str, channel: str | None) -> bool: ...

    def zone(self, key: str, channel: str | None) -> ZoneInfo | None: ...


class Messages:
    """Reads messages, each a bare number or JSON. One that cannot be used is counted and skipped.

    A sensor's key is the topic, then any key fields, then the value's path if there are several.
    A reading with no time gets that of its arrival. How messages are grouped makes no difference.

    Parameters
    ----------
    known
        The sensors that already count toward `options.max_sensors`.
    flags
        The running flags so far, by topic. It is kept up to date.

    Attributes
    ----------
    machines
        Whether readings belong to machines. Each key then names a machine and a channel, for `Machines`.
    tally
        What was skipped, by cause.
    skipped
        The same by sensor, or by topic where the sensor is unknown. The caller clears it.
    settings
        May be set, where some sensors give labels or have a zone.
    flags
        The running flags, with `options.only_when`.
    """

    name = "the broker"
    timed = True

    def __init__(
        self, options: ReadOptions, known: Iterable[str] = (), flags: dict[str, bool] | None = None
    ) -> None:
        self.tally = Tally()
        self.skipped: Counter[str] = Counter()
        self.value_names = list(dict.fromkeys(options.value)) or ["value"]
        self.machines = options.is_machine
        self.settings: Sensors | None = None
        self.flags = Flags(options, {} if flags is None else flags) if options.only_when else None
        self._find_path = functools.lru_cache(_SHAPES_KEPT)(find_path)
        self._known = set(known)
        self._options = options
        self._numbers = Numbers(options.decimal or ".", options.missing)
        sample = [] if options.time_format else [str(time.time())]  # epoch time, in any unit
        self._times = Times(options.time_format, pl.Series(sample, dtype=pl.String), list)
        if options.time_format:
            self._times.read(pl.Series([""]))  # so that a format that cannot be used is refused now
        self._layout = functools.lru_cache(_SHAPES_KEPT)(self._find_layout)
        self._key = functools.lru_cache(_KEYS_KEPT)(self._find_key)
        self._said_no_date = False

    @property
    def sensors(self) -> int:
        """How many sensors, or machines, are known."""
        return len(self._known)

    @property
    def named_channels(self) -> list[str]:
        """The channels that a machine can have, if `--channels` names them all outright. Otherwise none."""
        names = self._options.channels
        return [] if any(mark in name for name in names for mark in "*?[+#") else list(names)

    def read(self, messages: Iterable[Message]) -> Batch:
        """The readings in some messages."""
        rows = []
        for arrival, topic, payload, packet in messages:
            try:
                # At QoS 0 nothing is sent twice, so any number that does not repeat will do.
                rows += self._rows(topic, payload, arrival, packet or int(arrival * 1e6))
            except Unusable as error:
                self._skip(
                    f"messages skipped {error}", topic, payload[:_LONGEST_CELL].decode(errors="replace")
                )
        if not rows:
            return Batch()
        keys, cells, stamps, time_paths, running, arrivals, packets = zip(*rows, strict=True)
        keep = np.ones(len(keys), bool)

        def skip(row: int, why: str, text: str) -> None:
            if keep[row]:
                keep[row] = False
                self._skip(f"readings skipped {why}", keys[row], text)

        labels = self._read_labels(keys, cells)
        numbers = (
            cells
            if labels is None
            else tuple("" if label else cell for label, cell in zip(labels, cells, strict=True))
        )
        values, unread = self._read_values(numbers)
        for row, why in unread:
            skip(row, why, cells[row])
        times = self._read_times(stamps, time_paths, arrivals)
        self._apply_zones(times, keys, stamps, arrivals)
        for row in np.flatnonzero(np.isnan(times)).tolist():
            skip(row, "for an unreadable time (see --time-format)", stamps[row])
        if not self._known.issuperset(map(_sensor, set(keys))):
            for row in np.flatnonzero(keep).tolist():
                if len(self._known) < self._options.max_sensors:
                    self._known.add(_sensor(keys[row]))
                elif _sensor(keys[row]) not in self._known:
                    skip(row, "past --max-sensors", cells[row])
        batch = Batch(
            np.array(keys, object),
            times,
            values,
            np.array(packets),
            labels=labels,
            offsets=self._offsets(stamps),
            running=np.array(running) if self.flags else None,
        )
        return batch if keep.all() else batch[keep]

    def _rows(self, topic: str, payload: bytes, *delivery: float) -> list[tuple]:
        """A tuple for each reading in a message.

        It has the key, the value and the time as text, the time's path, whether the machine is running, and
        then `delivery`: the arrival and the packet's number.
        """
        text = _as_text(payload)
        if self.flags and (owner := self.flags.owner(topic)) is not None:
            self._take_flag(owner, self._flag_in(text))
            return []
        key = topic
        stamp = time_path = ""
        if text[0] not in "{[":
            cells = [("", text.strip('"'))]
        else:
            fields = fields_of(text)
            flag_path = self.flags and self._find_path(tuple(fields), self.flags.name)
            flag = fields.pop(flag_path) if flag_path else None
            if flag is not None and not self._options.key:  # now, since the message may have no reading
                self._take_flag(topic, flag)
                if not fields:
                    return []
            layout = self._layout(tuple(fields))
            cells = [(name, fields[path]) for path, name in layout.value]
            if layout.key:
                key = "/".join([topic, *[fields[path] for path in layout.key]])
            if flag is not None and self._options.key:
                self._take_flag(key, flag)
            if layout.time:
                stamp = " ".join([fields[path] for path in layout.time])
                time_path = layout.time[0]
        if len(stamp) > _LONGEST_CELL:
            raise Unusable(f"for a time of over {_LONGEST_CELL} characters")
        if self.machines and _LOOKS_DATED.match(stamp):
            cells = [(name, cell) for name, cell in cells if name != time_path]
        running = not self.flags or self.flags.is_running(key)
        rows = [
            (its, cell, stamp, time_path, running, *delivery)
            for name, cell in cells
            if (its := self._key(key, name))
        ]
        if not rows:
            raise Unusable("for having no channel that --channels and --exclude leave")
        return rows

    def _flag_in(self, text: str) -> str:
        """The flag in a message on a flag's own topic."""
        if text[0] not in "{[":
            return text.strip('"')
        fields = fields_of(text)
        for name in ("value", *self.value_names):
            if path := self._find_path(tuple(fields), name):
                return fields[path]
        raise Unusable("for having no running flag in the field 'value'")

    def _take_flag(self, topic: str, cell: str) -> None:
        if self.flags and not self.flags.take(topic, cell):
            self._skip(UNREAD_FLAGS, topic, cell)

    def _read_labels(self, keys: tuple[str, ...], cells: tuple[str, ...]) -> np.ndarray | None:
        """Each reading's label, with None for a number or a missing one. None if no sensor gives labels."""
        if self.settings is None:
            return None
        labelled = {key for key in set(keys) if self.settings.holds_labels(*_names(key))}
        if not labelled:
            return None
        words = pl.Series([cell if key in labelled else "" for key, cell in zip(keys, cells, strict=True)])
        return np.array(read_labels(words, self._options.missing), object)

    def _apply_zones(
        self, times: np.ndarray, keys: tuple[str, ...], stamps: tuple[str, ...], arrivals: tuple[float, ...]
    ) -> None:
        """Move the times that were written with no zone from UTC to the clock of their sensor's zone."""
        if self.settings is None:
            return
        for row, stamp in enumerate(stamps):
            is_read = times[row] != arrivals[row] and not math.isnan(times[row])
            if is_read and self._lacks_zone(stamp) and (zone := self.settings.zone(*_names(keys[row]))):
                times[row] = _on_clock(times[row], zone, arrivals[row])

    def _lacks_zone(self, stamp: str) -> bool:
        if self._options.time_format:
            return not self._times.utc
        return bool(_ISO_WITHOUT_ZONE.fullmatch(stamp))

    def _find_key(self, key: str, name: str) -> str | None:
        """The key of a reading that adds this name to its message's key, or None if it is not wanted."""
        levels = [*key.split("/"), name] if name else key.split("/")
        whole = "/".join(levels)
        if len(whole) > LONGEST_KEY or "\n" in whole or "\r" in whole:
            raise Unusable(f"for a key with a line break or over {LONGEST_KEY:,} characters")
        if not self.machines:
            return whole
        names = find_channel(levels, self._options)
        return names and SEPARATOR.join(names)

    def _find_layout(self, paths: tuple[str, ...]) -> Layout:
        return find_layout(paths, self._options, self.value_names)

    def _read_values(self, cells: tuple[str, ...]) -> tuple[np.ndarray, list[tuple[int, str]]]:
        """The values, and the rows that have none, each with the reason."""
        unread = []
        if max(map(len, cells)) > _LONGEST_CELL:
            why = f"for a value of over {_LONGEST_CELL} characters"
            unread = [(row, why) for row, cell in enumerate(cells) if len(cell) > _LONGEST_CELL]
            cells = tuple(cell if len(cell) <= _LONGEST_CELL else "" for cell in cells)
        if self._options.decimal is None:
            why = "for a mark that may be a decimal one or not (see --decimal)"
            if _MARK_IN_DOUBT.search("|".join(cells)):
                unread += [(row, why) for row, cell in enumerate(cells) if _MARK_IN_DOUBT.search(cell)]
        elif self._options.decimal == ",":
            cells = tuple(cell.replace(".", ",") if type(cell) is Decimal else cell for cell in cells)
        values, others = self._numbers.read(pl.Series(cells, dtype=pl.String))
        return values, unread + [(row, "for not being numbers") for row in others]

    def _read_times(
        self, stamps: tuple[str, ...], paths: tuple[str, ...], arrivals: tuple[float, ...]
    ) -> np.ndarray:
        """Epoch seconds, with NaN for a time that cannot be read."""
        if not any(stamps):
            return np.array(arrivals)
        times = self._times.read(pl.Series(stamps, dtype=pl.String)).copy()
        for row in np.flatnonzero(np.isnan(times)):
            times[row] = self._iso_time(stamps[row]) if stamps[row] else arrivals[row]
        if not self._options.time and not self._options.time_format:
            # The field was picked by its name alone, so its content must bear that out.
            for row in np.flatnonzero(~(times >= _EARLIEST_EPOCH)):
                if not math.isnan(times[row]) or is_t(paths[row]):
                    times[row] = arrivals[row]
                    self._say_no_date(paths[row], stamps[row])
        return times

    def _offsets(self, stamps: tuple[str, ...]) -> np.ndarray | None:
        """The offsets from UTC that times are written with, so that calendars follow the local clock."""
        may_have = self._times.has_offsets if self._options.time_format else ":" in "".join(stamps)
        if not may_have:
            return None
        offsets = read_offsets(
            pl.Series([stamp if ":" in stamp or self._options.time_format else "" for stamp in stamps])
        )
        return None if np.isnan(offsets).all() else offsets

    def _iso_time(self, stamp: str) -> float:
        """ISO 8601 is the only text read unasked: no other is sure to mean the same on every device."""
        try:
            seconds = math.nan if self._options.time_format else as_time(dt.datetime.fromisoformat(stamp))
            return as_time(seconds)  # which refuses a year that the detector would
        except ValueError:
            return math.nan

    def _say_no_date(self, path: str, stamp: str) -> None:
        if not self._said_no_date:
            self._said_no_date = True
            log.warning(
                "the field %s holds %s, which is no date, so the time of arrival is used (see --time)",
                show(path),
                show(stamp),
            )

    def _skip(self, why: str, where: str, text: str) -> None:
        """Count something that is not kept, and log it now and then."""
        self.tally.add(why, 1)
        self.skipped[_sensor(where)[:LONGEST_KEY]] += 1
        if self.tally.is_milestone(why):
            count = self.tally.counts[why]
            where = where.replace(SEPARATOR, "/")
            log.warning("%s: %s so far, the last on %s: %s", why, f"{count:,}", show(where), show(text))


def _as_text(payload: bytes) -> str:
    if len(payload) > LARGEST:
        raise Unusable(f"for being over {LARGEST:,} bytes")
    try:
        text = payload.decode().removeprefix("\N{BYTE ORDER MARK}").strip()
    except UnicodeDecodeError:
        raise Unusable("for not being UTF-8 text") from None
    if not text:
        raise Unusable("for being empty")
    return text


def _on_clock(seconds: float, zone: ZoneInfo, arrival: float) -> float:
    """The instant at which a zone's clock shows a time. Of two, as in autumn, the nearer to the arrival."""
    shown = dt.datetime.fromtimestamp(seconds, dt.UTC)
    instants = (shown.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1))
    return min(instants, key=lambda instant: abs(instant - arrival))


def _names(key: str) -> tuple[str, str | None]:
    """A reading's key as its sensor and None, or as its machine and channel."""
    sensor, _, channel = key.partition(SEPARATOR)
    return sensor, channel or None


def _sensor(key: str) -> str:
    """The sensor or machine that a reading's key stands for."""
    return key.partition(SEPARATOR)[0]
