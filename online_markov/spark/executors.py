"""What the executors run: scoring one key's rows, and learning one partition's density."""

import dataclasses
import itertools
import logging
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import types as T
from pyspark.sql.pandas.types import to_arrow_type

from online_markov.density.estimator import TransitionDensity
from online_markov.detect.detector import MarkovDetector
from online_markov.fleet.settings import Settings, adjust, differences, plain_settings, read_detector
from online_markov.fleet.store import pack, unpack
from online_markov.io.batch import Batch, as_clock_times
from online_markov.state import StateError
from online_markov.state.migrations.spark import key_state_1_to_2
from online_markov.stream import kinds
from online_markov.stream.replays import Replays

log = logging.getLogger("online_markov")

# Spark refuses a checkpoint whose schema differs, so the two fields that only version 1 used must stay.
STATE_SCHEMA = "detector binary, newest double, late_batches int"
_STATE_VERSION = 2
# Each key's ring of fingerprints is rewritten with every micro-batch, so it is small: at most 32 KB.
_RING_PAGES = 8
_RING_PAGE_SIZE = 512
# Epoch seconds in the year 5138. A detector refuses later times, which must be in a finer unit.
_LATEST = 1e11

_VERDICT: dict[str, T.DataType] = {
    **dict.fromkeys(["score", "p_value", "surprise", "expected", "low", "high"], T.DoubleType()),
    "alarm": T.BooleanType(),
    "ready": T.BooleanType(),
    "incident": T.LongType(),
    "reason": T.StringType(),
}


@dataclasses.dataclass
class _KeyNotes:
    """One key's replay records, kept as a fleet keeps notes."""

    notes: dict[Any, Any] = dataclasses.field(default_factory=dict)

    def get_note(self, key: Any, default: Any = None) -> Any:
        return self.notes.get(("note", key), default)

    def set_note(self, key: Any, note: Any) -> None:
        self.notes["note", key] = note


@dataclasses.dataclass(frozen=True)
class Scoring:
    """Scores plain rows. The driver makes it, and sends it to the executors.

    Attributes
    ----------
    readings
        The names of the plain columns of readings.
    channels
        The user's names for them, or none for a sensor of single numbers.
    on_local_clock
        Whether the times are to be read on the clock of the model's zone.
    """

    settings: Settings
    readings: list[str]
    channels: tuple[str, ...]
    ticks_per_second: float
    on_local_clock: bool
    band: bool

    def added_columns(self) -> dict[str, T.DataType]:
        """The columns that each row gains, with their types."""
        counts: dict[str, T.DataType] = {"bad_values": T.LongType()} if self.channels else {}
        return self._verdict_columns() | {"skipped": T.StringType()} | counts

    def partition(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Score a sorted partition of a batch job. That is one input, so a repeated row is a reading."""
        for pieces in _by_key(batches):
            detector = self.settings.new_detector()
            for piece in pieces:
                rows = piece.drop_columns("group")
                added = self._score(detector, self._batch(rows), replays=None)
                yield pa.record_batch(dict(zip(rows.column_names, rows.columns, strict=True)) | added)

    def micro_batch(self, _: Any, pieces: Iterable[pd.DataFrame], state: Any) -> Iterator[pd.DataFrame]:
        """Score one key's rows in a micro-batch, and update its state."""
        detector, notes = self._resume(state.get[0]) if state.exists else self._start()
        rows = pd.concat(pieces).sort_values(["tick", *self.readings], ignore_index=True)
        replays = Replays(notes, redelivery=True, pages=_RING_PAGES, page_size=_RING_PAGE_SIZE)
        added = self._score(detector, self._batch(rows), replays)
        replays.save()
        saved = {"version": _STATE_VERSION, "detector": detector.to_bytes(), "notes": notes.notes}
        state.update((pack(saved), None, None))
        yield pd.concat([rows, pa.table(added).to_pandas()], axis=1)

    def _verdict_columns(self) -> dict[str, T.DataType]:
        return _VERDICT | {"channel": T.StringType()} if self.channels else _VERDICT

    def _start(self) -> tuple[MarkovDetector, _KeyNotes]:
        return self.settings.new_detector(), _KeyNotes()

    def _resume(self, data: bytes) -> tuple[MarkovDetector, _KeyNotes]:
        saved = key_state_1_to_2(bytes(data)) or unpack(data)
        if saved["version"] != _STATE_VERSION:
            raise StateError("the checkpoint was made by a newer version: upgrade online_markov")
        detector = read_detector(saved["detector"])
        new = differences(plain_settings(detector), self.settings.common.named, "the checkpoint")
        for change in adjust(detector, new):
            log.warning(change.describe(sensors=1))
        return detector, _KeyNotes(saved["notes"])

    def _batch(self, rows: pa.RecordBatch | pd.DataFrame) -> Batch:
        """One key's rows."""
        times = np.asarray(rows["tick"], float) / self.ticks_per_second
        values = np.full((len(times), len(self.readings)), np.nan)
        labels = None
        for place, name in enumerate(self.readings):
            column = np.asarray(rows[name])
            if column.dtype != object:
                values[:, place] = column
                continue
            labels = np.full(values.shape, None) if labels is None else labels
            labels[:, place] = [cell if isinstance(cell, str) else None for cell in column]
        if not self.channels:
            values = values[:, 0]
            labels = None if labels is None else labels[:, 0]
        return Batch(np.full(len(times), "", object), times, values, channels=self.channels, labels=labels)

    def _score(self, detector: MarkovDetector, batch: Batch, replays: Replays | None) -> dict[str, pa.Array]:
        """The added columns for one key's rows."""
        scored = np.abs(batch.times) <= _LATEST
        skipped = np.full(len(batch), None)
        skipped[~scored] = "bad time"
        skipped[np.isnan(batch.times)] = "no time"
        if replays and scored.any():
            seen = np.flatnonzero(scored)[replays.find(batch[scored])]
            skipped[seen] = "already seen"
            scored[seen] = False
        misfits = kinds.find_misfits(self.settings, batch)
        counts = {}
        if self.channels:
            batch = kinds.without(batch, misfits)
            counts["bad_values"] = pa.array(misfits.sum(axis=1), pa.int64())
        else:
            skipped[scored & misfits] = "bad value"
            scored &= ~misfits
        times = as_clock_times(batch.times[scored]) if self.on_local_clock else batch.times[scored]
        verdicts = detector.update_many(batch[scored].readings, times, band=self.band)
        places = pa.array(scored.cumsum() - 1, mask=~scored)
        added = {
            name: pa.array(getattr(verdicts, name), to_arrow_type(kind), from_pandas=True).take(places)
            for name, kind in self._verdict_columns().items()
        }
        return added | {"skipped": pa.array(skipped, pa.string())} | counts


def fit_partition(
    blank: TransitionDensity, reading: str, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """One row with the saved density of the column `reading`, in a sorted partition."""
    density = blank.clone()
    for pieces in _by_key(batches):
        for piece in pieces:
            density.learn_many(piece[reading].to_numpy(zero_copy_only=False))
        density.learn_many(np.full(np.max(density.lag or 1), np.nan))  # so that no pair joins two sensors
    yield pa.record_batch({"shard": [density.to_bytes()]})


def _by_key(batches: Iterable[pa.RecordBatch]) -> Iterator[Iterator[pa.RecordBatch]]:
    """For each key in a sorted partition, its rows in pieces, so that one key may be larger than memory."""

    def pieces() -> Iterator[pa.RecordBatch]:
        for batch in batches:
            ends = pc.run_end_encode(batch["group"]).run_ends.to_pylist()
            yield from (batch[start:end] for start, end in itertools.pairwise([0, *ends]))

    return (run for _, run in itertools.groupby(pieces(), lambda piece: piece["group"][0].as_py()))
