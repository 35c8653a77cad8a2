"""The unit in which readings travel from a log or a broker to the detectors."""

from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np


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

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> "Batch":
        parts = {part.name: getattr(self, part.name) for part in fields(self)}
        return replace(
            self, **{name: its[rows] for name, its in parts.items() if isinstance(its, np.ndarray)}
        )
