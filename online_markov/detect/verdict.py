"""What the detector says of a reading, of many, and of an incident."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from online_markov._core.jit import layout

REASONS = (
    "",
    "spike",
    "level shift",
    "drift",
    "stuck",
    "noisier",
    "quieter",
    "out of season",
    "broken relation",
)
NO_REASON, SPIKE, LEVEL_SHIFT, DRIFT, STUCK, NOISIER, QUIETER, OUT_OF_SEASON, BROKEN_RELATION = range(9)

VERDICT = layout(
    score="f8",
    p_value="f8",
    alarm="?",
    ready="?",
    incident="i8",
    surprise="f8",
    expected="f8",
    low="f8",
    high="f8",
    reason="i4",  # in REASONS
    channel="i4",
)
_REASON_NAMES = np.array(REASONS, object)


class Verdict(NamedTuple):
    """The detector's judgement of one reading. Its last six fields speak of the oddest channel."""

    score: float  # severity: finite, unit-free, higher is odder; 0 until ready
    p_value: float  # on a healthy feed, at most alpha on a share alpha of readings; 1 until ready
    alarm: bool  # this reading opens an incident
    ready: bool  # warm-up is over
    incident: int  # the number of the incident under way, from 1; 0 outside one
    surprise: float  # -log of the forecast density at this reading
    expected: float
    low: float  # the forecast's 99% band: NaN except on alarms, or with band=True
    high: float
    reason: str  # what the incident looks like so far; "" outside one
    channel: Hashable  # None for bare numbers


class Incident(NamedTuple):
    """One event. `start`, `peak` and `end` count readings from 0; times are epoch seconds, or NaN."""

    number: int
    start: int
    peak: int
    end: int  # its last odd reading so far
    start_time: float
    peak_time: float
    end_time: float
    score: float  # at the peak
    reason: str
    channel: Hashable
    ongoing: bool


class Verdicts:
    """Many verdicts. Each field of `Verdict` is an array here, and `verdicts[i]` is one `Verdict`."""

    def __init__(self, records: np.ndarray, channels: Sequence[Hashable] = (None,)) -> None:
        self.records, self.channels = records, tuple(channels) or (None,)

    def __getattr__(self, name: str) -> np.ndarray:
        if name not in Verdict._fields:
            raise AttributeError(f"Verdicts has no field {name!r}")
        column = self.records[name]
        if name == "channel":
            return np.fromiter(self.channels, object)[column]
        return _REASON_NAMES[column] if name == "reason" else column

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, index: int) -> Verdict:
        return as_verdict(self.records.item(index), self.channels)

    def __iter__(self) -> Iterator[Verdict]:
        return (as_verdict(fields, self.channels) for fields in self.records.tolist())

    def __repr__(self) -> str:
        return f"<Verdicts: {len(self)} readings, {self.alarm.sum()} alarms>"

    def plot(self, values: Any, t: Any = None, name: Hashable = None) -> Any:
        """A Plotly figure of the readings that were judged, with band and alarms. Needs the extra `plot`."""
        from online_markov.plot import models

        return models.verdicts(self, values, t, name)

    def to_dict(self) -> dict[str, np.ndarray]:
        """The fields as columns, ready for `pandas.DataFrame` or `polars.DataFrame`."""
        return {name: getattr(self, name) for name in Verdict._fields}


def as_verdict(fields: tuple[Any, ...], channels: Sequence[Hashable]) -> Verdict:
    return tuple.__new__(Verdict, (*fields[:-2], REASONS[fields[-2]], channels[fields[-1]]))
