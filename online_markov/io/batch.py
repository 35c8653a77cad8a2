"""The unit in which readings travel from a log or a broker to the detectors."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Batch:
    """Readings in arrival order. A source that is waiting yields `Batch()`, so that its reader can act."""

    keys: np.ndarray = field(default_factory=lambda: np.empty(0, object))  # of str; "" for a lone sensor
    times: np.ndarray = field(default_factory=lambda: np.empty(0))  # epoch seconds; NaN for none
    values: np.ndarray = field(default_factory=lambda: np.empty(0))  # NaN where missing
    packets: np.ndarray | None = None  # from a broker: a number that stays the same when it sends one again

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> "Batch":
        packets = None if self.packets is None else self.packets[rows]
        return Batch(self.keys[rows], self.times[rows], self.values[rows], packets)
