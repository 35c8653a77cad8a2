"""Many rows, checked once, that one detector or several will judge."""

import functools
import reprlib
from collections.abc import Hashable
from typing import Any

import numpy as np

from online_markov._core.local_time import LocalTimes
from online_markov.detect import zones
from online_markov.detect.verdict import VERDICT, Explanation


class Batch:
    """Checked readings and times, and the verdicts that detectors have given on them so far.

    `MarkovDetector.batch` makes one, and `MarkovDetector.update_rows` fills it in.

    Attributes
    ----------
    columns
        The readings of each channel. A column of bare numbers has the name None.
    times
        Epoch seconds and UTC offsets, as two rows.
    records, explanations
        As in `Verdicts`.
    """

    def __init__(self, columns: dict[Hashable, np.ndarray], times: LocalTimes, band: bool, t: Any) -> None:
        self._given_times = t
        self.columns = columns
        self.times = np.array(times)
        self.band = bool(band)
        self.records = np.zeros(len(self), VERDICT)
        self.explanations: dict[int, Explanation] = {}
        self.names = tuple(columns)

    def __len__(self) -> int:
        return self.times.shape[1]

    @functools.cached_property
    def table(self) -> np.ndarray | None:
        """The columns side by side, which all detectors with just these channels share. None with labels."""
        if any(column.dtype == object for column in self.columns.values()):
            return None
        return np.column_stack(list(self.columns.values()))

    @functools.cached_property
    def lacks_zone(self) -> bool:
        """Whether the times were given with no zone."""
        return zones.lack_zone(self._given_times, len(self))


def common_length(columns: dict[Hashable, np.ndarray]) -> int:
    """The number of rows, which all columns must share."""
    lengths = {len(column) for column in columns.values()}
    if len(lengths) != 1:
        raise ValueError(
            f"the channels must be columns of one length, not of lengths {reprlib.repr(sorted(lengths))}"
        )
    return lengths.pop()
