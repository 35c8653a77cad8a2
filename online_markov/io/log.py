"""A log, however it was saved, as batches of readings."""

import itertools
import pickle
import tempfile
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from online_markov.io.base import LONGEST_KEY, NOT_NUMBERS, InputError, ReadOptions, Tally, show
from online_markov.io.batch import Batch
from online_markov.io.columns import label, pick, several_sensors
from online_markov.io.formats import open_table
from online_markov.io.numbers import Numbers
from online_markov.io.source import Source
from online_markov.io.table import Cells
from online_markov.io.times import Times

_EARLY = 1_000  # rows of a pipe, after which its order and its sparse columns are settled


class _Rows(NamedTuple):
    """Parsed rows, still side by side: `values` and `blank` have a column for each column of readings."""

    sources: np.ndarray  # the number of each row's key
    times: np.ndarray
    values: np.ndarray
    blank: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "_Rows":
        return _Rows(*(field[rows] for field in self))


class Log:
    """Opens a file, or stdin for "-", and works out how to read it. Iterate over it once, for its batches.

    Memory does not grow with the log. Whatever is not a plain reading is counted in `tally`.

    Attributes
    ----------
    keyed
        Whether there are sensors' names. If not, every key is "".
    utc
        Whether the times name an instant. If not, they are clock readings with no zone.
    value_names
        The names of the columns of readings, with "" for one that has none.
    """

    def __init__(self, path: str, options: ReadOptions | None = None) -> None:
        self._options = options = options or ReadOptions()
        self.name = "stdin" if path == "-" else path
        self.tally = Tally()
        self._source = Source(path, options.encoding)
        try:
            self._table = table = open_table(self._source, options)
            self._columns = time, key, value, self._spare = pick(table, options)
            sample = [" ".join(row[column] for column in time) for row in table.sample]
            self._times = time and Times(
                options.time_format, pl.Series(sample, dtype=pl.String), self._all_times
            )
        except InputError as error:
            self.close()
            raise self._named(error) from None
        self._numbers = Numbers(options.decimal, options.missing, table.continental)
        self.live = self._source.live
        self.keyed = bool(key) or len(value) > 1
        self.timed = bool(time)
        self.utc = bool(self._times and self._times.utc)
        self.value_names = [table.names[column] for column in value]
        self._suffixes = [[label(table, column)] if len(value) > 1 else [] for column in value]
        self._numbered: dict[str | None, int] = {}  # each key as it is written, and its number
        self._sources: dict[str, int] = {}  # the same for each key as it is meant
        self._keys = np.empty((0, len(value)), object)  # by that number and the column of readings
        self._last = np.empty(0)  # the last time, by that number
        self._sparse = np.zeros(len(value), bool)
        self._early: _Rows | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._source.close()

    @property
    def progress(self) -> float:
        """The share of a file that has been read."""
        return self._table.progress

    @property
    def sensors(self) -> int:
        """How many have been met so far."""
        return len(self._sources) * len(self._suffixes)

    def describe(self) -> str:
        """What was picked, in a line."""
        time, key, value = (
            ", ".join(show(label(self._table, column)) for column in columns[:10])
            + ", …" * (len(columns) > 10)
            for columns in (self._columns.time, self._columns.key, self._columns.value)
        )
        parts = [
            f"value {value}",
            f"time {time} as {self._times}" if time else "no time",
            key and f"key {key}",
        ]
        return f"{self.name}: {self._table.form}; " + "; ".join(filter(None, parts))

    def __iter__(self) -> Iterator[Batch]:
        try:
            yield from map(self._batch, self._oldest_first())
        except InputError as error:
            raise self._named(error) from None

    def _named(self, error: InputError) -> InputError:
        return InputError(f"{self.name}: {error}")

    def _all_times(self) -> Iterator[pl.Series]:
        return (_join(cells.columns, " ") for cells in self._table.scan(self._columns.time))

    def _oldest_first(self) -> Iterator[_Rows | None]:
        """The parsed rows, with None for a block that has none."""
        time, key, value, _ = self._columns
        blocks = self._table.read(time + key + value, self.tally)
        parsed = (self._parse(cells) if len(cells.lines) else None for cells in blocks)
        for rows in parsed:
            if rows is None or not self._study(rows):
                yield rows
            elif self.live:
                raise InputError(
                    "the newest reading comes first. Name the file instead of piping it, or sort it"
                )
            else:
                yield from self._reversed(itertools.chain([rows], filter(None, parsed)))

    def _reversed(self, blocks: Iterator[_Rows]) -> Iterator[_Rows]:
        with tempfile.TemporaryFile() as spool:
            starts = []
            for rows in blocks:
                starts.append(spool.tell())
                pickle.dump(rows, spool)
                self.tally.add("rows read in reverse, as the newest came first", len(rows.times))
            for start in reversed(starts):
                spool.seek(start)
                yield pickle.load(spool).take(slice(None, None, -1))

    def _study(self, rows: _Rows) -> bool:
        """Learn from the first rows which columns are sparse. True if the newest comes first."""
        if self._early is not None:
            if len(self._early.times) >= _EARLY or not self.live:
                return False
            rows = _Rows(*map(np.concatenate, zip(self._early, rows, strict=True)))
        self._early = rows
        # Where sensors take turns to fill a row, a blank is no missed reading: it breaks no pair.
        filled = (~rows.blank).sum(axis=0)
        self._sparse = (filled >= 5) & (2 * (~rows.blank[1:] & ~rows.blank[:-1]).sum(axis=0) < filled)
        steps = _steps(rows.sources, rows.times, np.full(len(self._last), np.nan))
        return (steps < 0).sum() > max(2 * (steps > 0).sum(), 2 if self.live else 1)

    def _parse(self, cells: Cells) -> _Rows:
        (names, readings), lines, times = self._dated(cells)
        count = len(lines)
        text = pl.concat(readings) if len(readings) > 1 else readings[0]
        values, unread = self._numbers.read(text)
        if len(unread):
            first = int(unread[np.argmin(unread % count)])
            self.tally.add(NOT_NUMBERS, len(unread), lines[first % count], text[first])
        blank = _blank(text) if np.isnan(values).any() else np.zeros(len(values), bool)
        sources = np.broadcast_to(self._number(_join(names, "/").to_list() if names else [""]), count)
        if self._spare and not self.live:
            self._require_one_sensor(np.where(sources[1:] == sources[:-1], np.diff(times), 0), lines)
        shape = (len(readings), count)
        return _Rows(sources, times, values.reshape(shape).T, blank.reshape(shape).T)

    def _dated(self, cells: Cells) -> tuple[list[list[pl.Series]], np.ndarray, np.ndarray]:
        """Cells of keys and of readings, lines and times, less the rows that are empty or lack a time."""
        (columns, lines), rest = cells, iter(cells.columns)
        stamps, names, readings = ([next(rest) for _ in part] for part in self._columns[:3])
        if self._times:
            times = self._times.read(text := _join(stamps, " "))
            skip = np.isnan(times)
            if skip.any() and len(
                bad := np.flatnonzero(skip & ~_all_blank(columns))
            ):  # totals, headers, noise
                self.tally.add(
                    "rows skipped for an unreadable time", len(bad), lines[bad[0]], text[int(bad[0])]
                )
        else:
            times = np.full(len(lines), np.nan)
            skip = _all_blank(columns) if names else np.zeros(len(lines), bool)
        if not skip.any():
            return [names, readings], lines, times
        return [[c.filter(~skip) for c in part] for part in (names, readings)], lines[~skip], times[~skip]

    def _require_one_sensor(self, steps: np.ndarray, lines: np.ndarray) -> None:
        """Where the time first starts over, a spare column must not change: that would be the next sensor."""
        jumps = min(np.flatnonzero(steps < 0), np.flatnonzero(steps > 0), key=len)
        if len(jumps):
            spare, self._spare = self._spare, []
            jump = jumps[np.abs(steps[jumps]).argmax()]
            for cells in self._table.scan(spare):
                if (around := np.isin(cells.lines, lines[jump : jump + 2])).any():
                    for column, its in zip(spare, cells.columns, strict=True):
                        if its.filter(around).n_unique() > 1:
                            raise several_sensors(self._table, self._columns.key, column)
                    return

    def _number(self, keys: list[str | None]) -> np.ndarray:
        """The number of each key, from 0 in order of first sight."""
        for written in [key for key in dict.fromkeys(keys) if key not in self._numbered]:
            name = unicodedata.normalize("NFC", (written or "").strip())
            if len(name) > LONGEST_KEY:
                raise InputError(f"the key {show(name)} is longer than {LONGEST_KEY:,} characters")
            number = self._numbered[written] = self._sources.setdefault(name, len(self._sources))
            if self.sensors > self._options.max_sensors:
                raise InputError(
                    f"there are more than {self._options.max_sensors:,} sensors. "
                    "Check --key, or raise --max-sensors"
                )
            if number == len(self._last):
                self._keys = np.concatenate([self._keys, np.empty((number + 1, len(self._suffixes)), object)])
                self._last = np.concatenate([self._last, np.full(number + 1, np.nan)])
            prefix = [name] if self._columns.key else []
            self._keys[number] = ["/".join(prefix + suffix) for suffix in self._suffixes]
        return np.fromiter(
            map(self._numbered.__getitem__, keys), np.min_scalar_type(len(self._last)), len(keys)
        )

    def _batch(self, rows: _Rows | None) -> Batch:
        if rows is None:
            return Batch()
        self.tally.add(
            "steps back in time, kept in order", (_steps(rows.sources, rows.times, self._last) < 0).sum()
        )
        batch = Batch(
            self._keys[rows.sources].ravel(), rows.times.repeat(len(self._sparse)), rows.values.ravel()
        )
        if self._sparse.any():
            unused = (rows.blank & self._sparse).ravel()
            self.tally.add("blank cells skipped in sparse columns", unused.sum())
            return batch[~unused]
        return batch


def _blank(cells: pl.Series) -> np.ndarray:
    return (cells.fill_null("").str.strip_chars() == "").to_numpy()


def _all_blank(columns: list[pl.Series]) -> np.ndarray:
    return np.all([_blank(column) for column in columns], axis=0)


def _join(columns: list[pl.Series], mark: str) -> pl.Series:
    if len(columns) == 1:
        return columns[0]
    parts = [pl.lit(column).fill_null("").str.strip_chars() for column in columns]
    return pl.select(pl.concat_str(parts, separator=mark)).to_series()


def _steps(sources: np.ndarray, times: np.ndarray, last: np.ndarray) -> np.ndarray:
    """The time from each key's previous row to each row, in no set order. Brings `last` up to date."""
    order = np.argsort(sources, kind="stable")
    sources, times = sources[order], times[order]
    before = np.where(np.diff(sources.astype(np.int64), prepend=-1) != 0, last[sources], np.roll(times, 1))
    last[sources] = times
    return times - before
