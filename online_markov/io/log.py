"""A log, however it was saved, as batches of readings."""

import contextlib
import itertools
import os
import pickle
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from online_markov.io.base import InputError, ReadOptions, Tally, show
from online_markov.io.batch import Batch
from online_markov.io.columns import pick
from online_markov.io.formats import open_table
from online_markov.io.keys import Keys, LastSeen, SparseColumns
from online_markov.io.mixing import MixingCheck
from online_markov.io.parquet import Parquet
from online_markov.io.sample import Sample
from online_markov.io.source import Source
from online_markov.io.table import Cells, Table, Wanted, is_blank, join
from online_markov.io.timeline import Timeline
from online_markov.io.unread import UnreadRun
from online_markov.io.values import RunningFlag, Values

_EARLY = 1_000  # rows, after which a log's order and its sparse columns are settled
_MOST_RESTARTS = 3  # steps back that a clock may take in its first few rows
_DESCRIBED = 10  # columns of each sort that `describe` names
_UNTIMED = "rows skipped for an unreadable time"


class _Rows(NamedTuple):
    """Parsed rows, still side by side: `values`, `blank` and `labels` have a column a column of readings."""

    keys: np.ndarray  # as numbers
    times: np.ndarray
    values: np.ndarray
    blank: np.ndarray
    labels: np.ndarray | None
    offsets: np.ndarray | None
    running: np.ndarray | None  # NaN where the flag does not say

    def reversed(self) -> "_Rows":
        return _Rows._make(None if field is None else field[::-1] for field in self)


class Log:
    """Opens a log and works out how to read it. Iterate over it once, for its batches.

    Memory does not grow with the log. Whatever is not a plain reading is counted in `tally`.

    Parameters
    ----------
    path
        A file, a folder of Parquet files, or "-" for stdin.
    options
        What the user has said of it.

    Attributes
    ----------
    live
        Whether it is a pipe, whose lines are answered as they come.
    keyed
        Whether there are sensors' names. If not, every key is "".
    timed, utc
        Whether there are times, and whether they name an instant or are clock readings with no zone.
    value_names
        The names of the columns of readings, with "" for one that has none.
    channels
        The names of a machine's channels, if the options ask for one. Each key is then one machine.
    value_columns
        What each of those is called in keys and options, by its position from 1.
    holds_labels
        May be set to a function of a key and a machine's channel, or None, that says whether its cells
        are labels. By default they are in the columns that `options.states` names.
    was_running
        May be set to a function that says whether a key's machine was running before the log began.
    say
        May be set to a function that is told when a pipe's lines can no longer be read.
    """

    def __init__(self, path: str, options: ReadOptions | None = None) -> None:
        self.name = "stdin" if path == "-" else path
        self.options = options or ReadOptions()
        self.tally = Tally()
        self.holds_labels: Callable[[str, str | None], bool] | None = None
        self.was_running: Callable[[str], bool] = lambda _: True
        self.say: Callable[[str], None] = lambda _: None
        self._open = contextlib.ExitStack()
        try:
            with self._naming_errors():
                self._prepare(path, self.options)
        except BaseException:
            self.close()
            raise

    def _prepare(self, path: str, options: ReadOptions) -> None:
        self._table = table = self._open_table(path, options)
        self._sample = sample = Sample(table, options.missing)
        self._columns = columns = pick(sample, options, self.live)
        if len(columns.time) == 1:
            table.order_by(columns.time[0])
        self._timeline = Timeline(sample, columns.time, options.time_format) if columns.time else None
        # From a pipe's first lines, a temperature named "t" cannot be told from an elapsed time.
        self._time_is_guess = (
            self.live and not options.time and [sample.names[c] for c in columns.time] == ["t"]
        )
        self._values = Values(sample, columns, options, self.tally)
        self._flag = RunningFlag(sample, columns.running[0], options, self.tally) if columns.running else None
        self._mixing = MixingCheck(sample, columns)

        labels = [sample.label(column) for column in columns.value]
        self.channels = tuple(labels) if options.is_machine else ()
        endings = [[label] for label in labels] if len(labels) > 1 and not self.channels else [[]]
        self.keyed = bool(columns.key) or len(endings) > 1
        self.timed = bool(columns.time)
        self.utc = bool(self._timeline and self._timeline.utc)
        self.value_names = [table.names[column] for column in columns.value]
        self.value_columns = {column + 1: sample.label(column) for column in columns.value}

        self._keys = Keys(endings, bool(columns.key), options.max_sensors)
        self._sparse = SparseColumns()
        self._last_times = LastSeen()
        self._last_flags = LastSeen()
        self._early: list[np.ndarray] = []  # the first rows' keys, times and blanks

    def _open_table(self, path: str, options: ReadOptions) -> Table:
        self.live = False
        if path != "-" and os.path.isdir(path):
            table: Table = Parquet(Path(path))
        else:
            source = self._open.enter_context(contextlib.closing(Source(path, options.encoding)))
            table = open_table(source, options)
            self.live = source.live
        return self._open.enter_context(contextlib.closing(table))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the file."""
        self._open.close()

    @property
    def progress(self) -> float:
        """The share of a file that has been read."""
        return self._table.progress

    @property
    def sensors(self) -> int:
        """How many sensors, or machines, have been met so far."""
        return self._keys.sensors

    def describe(self) -> str:
        """What was picked, in a line."""
        time, key, value, running = (
            ", ".join(show(self._sample.label(column)) for column in columns[:_DESCRIBED])
            + ", …" * (len(columns) > _DESCRIBED)
            for columns in self._columns.in_use
        )
        parts = [
            f"{'channels' if self.channels else 'value'} {value}",
            f"time {time} as {self._timeline}" if time else "no time",
            key and f"key {key}",
            running and f"only when {running}",
        ]
        return f"{self.name}: {self._table.form}; " + "; ".join(filter(None, parts))

    def scan_keys(self) -> Iterator[str]:
        """The keys in a file, found by a pass of its own. Some come more than once."""
        with self._naming_errors():
            for cells in self._table.scan(self._columns.key) if self._columns.key else ():
                yield from join(cells.columns, "/").drop_nulls().str.strip_chars().unique()

    def __iter__(self) -> Iterator[Batch]:
        with self._naming_errors():
            for rows in self._oldest_first():
                yield Batch() if rows is None else self._batch(rows)

    @contextlib.contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None

    def _oldest_first(self) -> Iterator[_Rows | None]:
        """The parsed rows, with None for a block that has none."""
        columns = self._columns
        wanted = Wanted(list(itertools.chain(*columns.in_use)), columns.watched)
        parsed = self._parsed(wanted)
        held: list[_Rows] = []  # a file's first rows, until there are enough to tell its order
        newest_first = False
        for rows in parsed:
            if rows is not None:
                newest_first = self._study(rows)
                held.append(rows)
            if self.live:
                if newest_first:
                    raise InputError(
                        "the time runs backwards. If the newest reading comes first, name the file instead "
                        "of piping it. If that column is no time, give --time none"
                    )
                held.clear()
                yield rows
            if self._early and len(self._early[0]) >= _EARLY:
                break
        self._early = []
        rest = itertools.chain(held, parsed)
        yield from self._reversed(filter(None, rest)) if newest_first else rest

    def _reversed(self, blocks: Iterator[_Rows]) -> Iterator[_Rows]:
        """The rows from last to first, through a temporary file."""
        with tempfile.TemporaryFile() as spool:
            starts = []
            for rows in blocks:
                starts.append(spool.tell())
                pickle.dump(rows, spool)
                self.tally.add("rows read in reverse, as the newest came first", len(rows.times))
            for start in reversed(starts):
                spool.seek(start)
                yield pickle.load(spool).reversed()

    def _study(self, rows: _Rows) -> bool:
        """Learn from the first rows which columns are sparse. True if, so far, the newest comes first."""
        early = [rows.keys, rows.times, rows.blank]
        if self._early:
            early = [np.concatenate(pair) for pair in zip(self._early, early, strict=True)]
        keys, times, blank = self._early = early
        self._sparse.study(keys, blank)
        steps = times - LastSeen().before(keys, times)
        back = int((steps < 0).sum())
        forward = int((steps > 0).sum())
        if self._time_is_guess and min(back, forward) > max(_MOST_RESTARTS, (back + forward) / 4):
            raise InputError("'t' runs both ways, so it may be no time. Give --time none, or --time t")
        return back > max(2 * forward, 2 if self.live else 1)

    def _parsed(self, wanted: Wanted) -> Iterator[_Rows | None]:
        """Each block's rows. A log that ends in many lines that cannot be read has lost readings."""
        unread = UnreadRun(self.tally)
        for cells in self._table.read(wanted, self.tally):
            times, cells = self._timed(cells) if len(cells.lines) else (np.empty(0), cells)
            if unread.follow(cells.lines) and self.live:
                self.say(f"{self.name}: {unread}")
            yield self._parse(times, cells) if len(times) else None
        if unread.is_long and self.sensors:
            raise InputError(str(unread))

    def _parse(self, times: np.ndarray, cells: Cells) -> _Rows:
        lines = cells.lines
        stamps, names, readings, flags, watched = self._split(cells)
        keys = np.broadcast_to(self._keys.number(join(names, "/").to_list() if names else [""]), len(lines))
        labelled = self._labelled(keys)
        values = self._values.numbers(readings, keys, lines, labelled)
        if watched:
            self._mixing.check(watched, keys, times, values)
        blank = np.isnan(values)
        for column in np.flatnonzero(blank.any(axis=0)):
            blank[:, column] = is_blank(readings[column])
        offsets = self._timeline.offsets(stamps) if self._timeline else None
        running = self._flag.read(flags[0], lines) if self._flag else None
        labels = None if labelled is None else self._values.labels(readings, labelled)
        return _Rows(keys, times, values, blank, labels, offsets, running)

    def _labelled(self, keys: np.ndarray) -> np.ndarray | None:
        """Which cells hold labels, by row and column. None if none do."""
        if self.holds_labels:
            distinct, places = np.unique(keys, return_inverse=True)
            channels = self.channels or [None]
            by_key = [
                [self.holds_labels(name, channel) for name in names for channel in channels]
                for names in self._keys.names[distinct]
            ]
            labelled = np.array(by_key)[places]
        elif self._columns.labels:
            labelled = np.tile(np.isin(self._columns.value, self._columns.labels), (len(keys), 1))
        else:
            return None
        return labelled if labelled.any() else None

    def _running(self, keys: np.ndarray, flags: np.ndarray) -> np.ndarray:
        """Whether each row's machine runs. A blank flag leaves it as it was."""
        flags = np.where(np.isnan(flags), self._last_flags.before(keys, flags), flags)
        if (unknown := np.isnan(flags)).any():
            distinct, places = np.unique(keys[unknown], return_inverse=True)
            were_running = [self.was_running(name) for name in self._keys.names[distinct, 0]]
            flags[unknown] = np.array(were_running)[places]
        return flags == 1

    def _split(self, cells: Cells) -> list[list[pl.Series]]:
        """The cells of the time, key, value, running and watched columns."""
        rest = iter(cells.columns)
        return [[next(rest) for _ in part] for part in (*self._columns.in_use, self._columns.watched)]

    def _timed(self, cells: Cells) -> tuple[np.ndarray, Cells]:
        """The times and the cells, less the rows that are empty or lack a time, such as totals."""
        stamps, names, readings, _, _ = self._split(cells)
        times = self._timeline.read(stamps) if self._timeline else np.full(len(cells.lines), np.nan)
        skip = np.isnan(times) if stamps or names else np.zeros(len(times), bool)
        if not skip.any():
            return times, cells
        empty = np.all([is_blank(column) for column in stamps + names + readings], axis=0)
        if not stamps:
            skip = empty
        elif len(bad := np.flatnonzero(skip & ~empty)):
            texts = join(stamps, " ").gather(bad)
            self.tally.add(_UNTIMED, len(bad), cells.lines[bad[0]], texts[0])
            # A blank time is no other format: a spreadsheet's formulas may run on below its readings.
            self.tally.unreadable += [
                (line, _UNTIMED) for line in cells.lines[bad[~is_blank(texts)]].tolist()
            ]
        return times[~skip], Cells([column.filter(~skip) for column in cells.columns], cells.lines[~skip])

    def _batch(self, rows: _Rows) -> Batch:
        """The rows as a batch: a row for each machine, or else one for each cell of readings."""
        steps = rows.times - self._last_times.before(rows.keys, rows.times)
        self.tally.add("steps back in time, kept in order", (steps < 0).sum())
        running = None if rows.running is None else self._running(rows.keys, rows.running)
        keys = self._keys.names[rows.keys].ravel()
        if self.channels:
            return Batch(
                keys, rows.times, rows.values, None, self.channels, rows.labels, rows.offsets, running
            )

        width = rows.values.shape[1]
        batch = Batch(
            keys,
            rows.times.repeat(width),
            rows.values.ravel(),
            labels=None if rows.labels is None else rows.labels.ravel(),
            offsets=None if rows.offsets is None else rows.offsets.repeat(width),
            running=None if running is None else running.repeat(width),
        )
        unused = self._sparse.unused(rows.keys, rows.blank).ravel()
        self.tally.add("blank cells skipped in sparse columns", unused.sum())
        return batch[~unused] if unused.any() else batch
