"""The unit in which readings travel from a log or a broker to the detectors."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from online_markov._core.local_time import LocalTimes


@dataclass(frozen=True)
class Batch:
    """Readings in arrival order. A source that is waiting yields `Batch()`, so that its reader can act.

    Where `channels` is given, each key is one machine, and `values` and `labels` have a column a channel.
    """

    keys: np.ndarray = field(default_factory=lambda: np.empty(0, object))  # of str; "" for a lone sensor
    times: np.ndarray = field(default_factory=lambda: np.empty(0))  # epoch seconds; NaN for none
    values: np.ndarray = field(default_factory=lambda: np.empty(0))  # NaN where missing, and for a label
    packets: np.ndarray | None = None  # from a broker: a number that stays the same when it sends one again
    channels: tuple[str, ...] = ()
    labels: np.ndarray | None = None  # shaped like `values`: str in a column of labels, and otherwise None
    offsets: np.ndarray | None = None  # of the local clock from UTC, in seconds; NaN where none was written
    running: np.ndarray | None = None  # False where the running flag says that the machine is stopped

    @property
    def present(self) -> np.ndarray:
        """Which rows have a reading. A machine's row needs one in only one of its channels."""
        cells = np.isfinite(self.values)
        if self.labels is not None:
            cells |= self.labels.astype(bool)
        return cells if cells.ndim == 1 else cells.any(axis=1)

    @property
    def readings(self) -> np.ndarray | dict[str, np.ndarray]:
        """The values and labels as `Fleet.update_many` takes them: one column, or a dict of channels."""
        if not self.channels:
            return _with_labels(self.values, self.labels)
        return {
            name: _with_labels(self.values[:, i], None if self.labels is None else self.labels[:, i])
            for i, name in enumerate(self.channels)
        }

    @property
    def local_times(self) -> np.ndarray | LocalTimes:
        """The times as `Fleet.update_many` takes them, with their offsets if they have any."""
        return self.times if self.offsets is None else LocalTimes(self.times, self.offsets)

    def one_channel(self, names: Sequence[Hashable], places: np.ndarray) -> "Batch":
        """The batch with one value or label a row. A machine's row gives that of one channel, if it has it.

        Parameters
        ----------
        names, places
            Names of channels, and for each row the place of its channel among them, as in `Verdicts`.
        """
        if not self.channels:
            return self
        column_of: dict[Hashable, int] = {name: i for i, name in enumerate(self.channels)}
        columns = np.array([column_of.get(name, -1) for name in names])[places]
        cells = np.arange(len(self)), columns
        values = np.where(columns < 0, np.nan, self.values[cells])
        labels = None if self.labels is None else np.where(columns < 0, np.array(None), self.labels[cells])
        return replace(self, values=values, labels=labels, channels=())

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> "Batch":
        parts = {part.name: getattr(self, part.name) for part in fields(self)}
        return replace(
            self, **{name: its[rows] for name, its in parts.items() if isinstance(its, np.ndarray)}
        )


def as_clock_times(seconds: np.ndarray) -> np.ndarray:
    """Times that were written with no zone, in the type that a detector reads on the clock of its zone."""
    return np.rint(seconds * 1e6).astype("datetime64[us]")


def _with_labels(values: np.ndarray, labels: np.ndarray | None) -> np.ndarray:
    """A column of numbers, or of objects if it has any label."""
    if labels is None or not (labelled := labels.astype(bool)).any():
        return values
    return np.where(labelled, labels, values)
