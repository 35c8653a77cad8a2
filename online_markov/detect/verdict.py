"""What the detector says of a reading, of many, and of an incident."""

import struct
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from online_markov._core.jit import layout
from online_markov.detect.reasons import REASONS as REASONS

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
    muted="?",
)
UNJUDGED = (0.0, 1.0, False, False, 0, *[np.nan] * 4, 0, 0, False)  # as a record of VERDICT
# The fields of one record, from its bytes. numpy's `item` takes twice as long.
read_fields = struct.Struct("".join(VERDICT[name].char for name in VERDICT.names or ())).unpack_from
_REASON_NAMES = np.array(REASONS, object)


class Verdict(NamedTuple):
    """The detector's judgement of one reading. From `surprise` to `reason`, it speaks of `channel`."""

    score: float  # severity: finite, unit-free, higher is odder; 0 until ready
    p_value: float  # on a healthy feed, at most alpha on a share alpha of readings; 1 until ready
    alarm: bool  # this reading opens an incident
    ready: bool  # warm-up is over
    incident: int  # the number of the incident under way, from 1; 0 outside one
    surprise: float  # -log of the transition density at this reading
    expected: float  # the forecast; in an incident, what was expected but for the fault
    low: float  # the 99% band around that: NaN except on alarms, or with band=True
    high: float
    reason: str  # what the incident looks like so far; "" outside one
    channel: Hashable  # None for bare numbers
    muted: bool = False  # the reading fell in a planned stop or its restart, and was not judged
    contributions: dict[Hashable, float] | None = None  # on alarms, each channel's share of the evidence
    related: tuple[Hashable, ...] = ()  # on an alarm for a broken relation, those that imply `expected`


class SummaryDensity(NamedTuple):
    """The learned law of the summary that stood out most at an alarm."""

    summary: str  # its name
    meaning: str  # what it measures, in words
    context: str  # what t_n was conditioned on, in words
    values: np.ndarray  # a rising grid of the summary's values, evenly spaced on a logarithmic scale
    conditional: np.ndarray  # the chance under t_n of a value at least as high as each
    marginal: np.ndarray  # the same under p_n
    observed: float  # the summary's value at the alarm


class Explanation(NamedTuple):
    """Why a reading raised an alarm."""

    contributions: dict[Hashable, float]  # shares that sum to 1, largest first
    related: tuple[Hashable, ...]
    expected: dict[Hashable, float]  # for each channel that contributes
    density: SummaryDensity | None  # None when a rule or a label raised it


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
    """Many verdicts. Each field of `Verdict` is an array here, and `verdicts[i]` is one `Verdict`.

    Attributes
    ----------
    explanations
        An `Explanation` for each row that raised an alarm, by the row's index.
    kinds, limits
        Those of the detector that gave the verdicts. A fleet's verdicts, which mix detectors, have none.
    """

    def __init__(
        self,
        records: np.ndarray,
        channels: Sequence[Hashable] = (None,),
        explanations: Mapping[int, Explanation] | None = None,
        kinds: Mapping[Hashable, str] | None = None,
        limits: Any = None,
    ) -> None:
        self.records = records
        self.channels = tuple(channels) or (None,)
        self.explanations = dict(explanations or {})
        self.kinds = kinds or {}
        self.limits = limits

    def __getattr__(self, name: str) -> np.ndarray:
        if name not in Verdict._fields:
            raise AttributeError(f"Verdicts has no field {name!r}")
        if name in ("contributions", "related"):
            column = np.empty(len(self), object)
            column.fill(Verdict._field_defaults[name])
            for row, explanation in self.explanations.items():
                column[row] = getattr(explanation, name)
            return column
        column = self.records[name]
        if name == "channel":
            return np.fromiter(self.channels, object)[column]
        return _REASON_NAMES[column] if name == "reason" else column

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, index: int) -> Verdict:
        return as_verdict(self.records.item(index), self.channels, self.explanations.get(index % len(self)))

    def __iter__(self) -> Iterator[Verdict]:
        for row, fields in enumerate(self.records.tolist()):
            yield as_verdict(fields, self.channels, self.explanations.get(row))

    def __repr__(self) -> str:
        return f"<Verdicts: {len(self)} readings, {self.alarm.sum()} alarms>"

    def take(self, rows: np.ndarray) -> "Verdicts":
        """Some of the verdicts, with their explanations.

        Parameters
        ----------
        rows
            Their indices, or a mask.

        Returns
        -------
        Verdicts
        """
        indices = np.arange(len(self))[rows]
        places = np.flatnonzero(np.isin(indices, list(self.explanations))).tolist()
        explanations = {place: self.explanations[int(indices[place])] for place in places}
        return Verdicts(self.records[indices], self.channels, explanations, self.kinds, self.limits)

    def plot(self, values: Any, t: Any = None, name: Hashable = None, detector: Any = None) -> Any:
        """Draw the readings that were judged, with their alarms. Needs the extra `plot`.

        Parameters
        ----------
        values
            The readings: an array, a frame, or a dict of columns.
        t
            Their times, or the name of that column. By default, a pandas index of times.
        name
            The one channel to draw.
        detector
            For one sensor's verdicts from a fleet, its detector, which has its kinds and limits.

        Returns
        -------
        plotly.graph_objects.Figure
        """
        from online_markov.plot import models

        return models.verdicts(self, values, t, name, self if detector is None else detector)

    def to_dict(self) -> dict[str, np.ndarray]:
        """The fields that are plain columns.

        Returns
        -------
        dict
            An array for each field, ready for `pandas.DataFrame` or `polars.DataFrame`.
        """
        return {name: getattr(self, name) for name in VERDICT.names or ()}


def as_verdict(
    fields: tuple[Any, ...], channels: Sequence[Hashable], explanation: Explanation | None = None
) -> Verdict:
    """A `Verdict` from one record of VERDICT, given as a tuple."""
    score, p_value, alarm, ready, incident, surprise, expected, low, high, reason, channel, muted = fields
    contributions, related = (None, ()) if explanation is None else explanation[:2]
    return tuple.__new__(
        Verdict,
        (score, p_value, alarm, ready, incident, surprise, expected, low, high,
         REASONS[reason], channels[channel], muted, contributions, related),
    )  # fmt: skip
