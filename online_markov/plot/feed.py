"""Scored readings, in the one form that every picture of them starts from."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from online_markov.plot import words

if TYPE_CHECKING:
    from online_markov.detect.verdict import Verdicts

_REASON = "S20"  # bytes, which is room for the longest reason
_YEAR = 365 * 86_400  # seconds; times that all lie this soon after the epoch were logged with no date
# The fields that are copied from the verdicts.
_COPIED = {
    "expected": "f8",
    "low": "f8",
    "high": "f8",
    "p_value": "f8",
    "score": "f4",
    "incident": "i8",
    "alarm": "?",
    "ready": "?",
}


def row_type(channels: int) -> np.dtype:
    """A reading and its verdict. `x` is epoch seconds, or the reading's number if there are no times."""
    own = [("x", "f8"), ("values", "f8", (channels,)), ("channel", "i2"), ("reason", _REASON)]
    return np.dtype([*own, *_COPIED.items()])


def as_rows(x: np.ndarray, values: np.ndarray, verdicts: "Verdicts") -> np.ndarray:
    """Join readings to their verdicts. `values` has a column for each of the verdicts' channels."""
    rows = np.zeros(len(values), row_type(values.shape[1]))
    rows["x"] = x
    rows["values"] = np.where(np.isfinite(values), values, np.nan)
    rows["channel"] = verdicts.records["channel"]
    for name in _COPIED:
        rows[name] = getattr(verdicts, name)
    if (inside := rows["incident"] > 0).any():
        rows["reason"][inside] = verdicts.reason[inside]
    return rows


def has_reading(rows: np.ndarray) -> np.ndarray:
    """Marks the rows in which some channel has a value."""
    return ~np.isnan(rows["values"]).all(axis=1)


def was_judged(rows: np.ndarray) -> np.ndarray:
    """Marks the rows that could have raised an alarm by chance."""
    return has_reading(rows) & rows["ready"]


@dataclass(frozen=True)
class Feed:
    """The scored rows of one sensor or machine, which may be too many to hold in memory.

    Attributes
    ----------
    channels
        The names of a machine's channels, or the one name of a sensor.
    chunks
        Gives the rows in the order of their arrival, a chunk at a time. It can be called again.
    timed
        Whether x is a time.
    span
        The first and last x of the whole log, leaving out stray time stamps.
    threshold
        The p-value at or below which a reading is odd.
    """

    channels: Sequence[str]
    chunks: Callable[[], Iterable[np.ndarray]]
    timed: bool
    span: tuple[float, float]
    threshold: float

    @property
    def is_machine(self) -> bool:
        """Whether there are several channels."""
        return len(self.channels) > 1

    @property
    def is_undated(self) -> bool:
        """Whether x is a time of day or an elapsed time, which must not be shown as a date in 1970."""
        return self.timed and self.span[0] >= 0 and self.span[1] < _YEAR

    def when(self, x: float) -> str:
        """A place on the time axis, in words."""
        return words.time_without_date(x) if self.is_undated else words.when(x, self.timed)

    def covers(self, x: np.ndarray) -> np.ndarray:
        """Marks the places that lie within `span`."""
        return (x >= self.span[0]) & (x <= self.span[1])
