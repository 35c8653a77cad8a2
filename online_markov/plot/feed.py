"""Scored readings, in the one form that every picture of them starts from."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta, tzinfo
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from online_markov.plot import words

if TYPE_CHECKING:
    from online_markov.detect.verdict import Explanation, SummaryDensity, Verdicts

NO_CAUSE = -1  # in the field `cause` of a row that raised no alarm
HOUR = 3_600  # seconds
TURN = 360.0  # degrees
MOST_LABELS = 64  # of one channel, as in a detector; any more share the last code
_REASON = "S20"  # bytes, which is room for the longest reason
_EPOCH = datetime(1970, 1, 1)
_YEAR = 365 * 86_400  # seconds; times that all lie this soon after the epoch were logged with no date
_RISE_PRECISION = 1e-3  # leaves a counter's rise six digits, and so drops the noise of a subtraction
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
    "muted": "?",
}


class Channel(NamedTuple):
    """One column of readings, and the settings that bear on its picture."""

    name: str
    labels: Sequence[str] = ()  # of a channel of states, whose values are places in this list
    kind: str = "level"
    limits: tuple[float, float] = (-math.inf, math.inf)
    direction: str = "both"
    min_deviation: float = 0.0

    @property
    def is_counter(self) -> bool:
        """Whether its rise is drawn in place of its total."""
        return self.kind == "counter"

    def text(self, value: float) -> str:
        """A reading, in words."""
        return self.labels[int(value)] if self.labels and np.isfinite(value) else words.reading(value)


class Cause(NamedTuple):
    """A detector's `Explanation` of an alarm, with places in `Feed.channels` for the channels' names."""

    shares: dict[int, float]
    related: list[int]
    expected: dict[int, float]
    density: "SummaryDensity | None"

    @classmethod
    def of(cls, explanation: "Explanation", places: Mapping[Hashable, int]) -> Self:
        """Convert an explanation, given the place of each channel's name."""
        return cls(
            {places[name]: share for name, share in explanation.contributions.items()},
            [places[name] for name in explanation.related],
            {places[name]: value for name, value in explanation.expected.items()},
            explanation.density,
        )


def row_type(channels: int) -> np.dtype:
    """A reading and its verdict.

    `x` is epoch seconds, or the reading's number if there are no times. `cause` is what `Feed.cause` takes.
    """
    own = [
        ("x", "f8"),
        ("values", "f8", (channels,)),
        ("channel", "i2"),
        ("reason", _REASON),
        ("cause", "i8"),
    ]
    return np.dtype([*own, *_COPIED.items()])


def as_rows(x: np.ndarray, values: np.ndarray, verdicts: "Verdicts") -> np.ndarray:
    """Join readings to their verdicts. `values` has a column for each channel. No row has a cause yet."""
    rows = np.zeros(len(values), row_type(values.shape[1]))
    rows["x"] = x
    rows["values"] = np.where(np.isfinite(values), values, np.nan)
    rows["channel"] = verdicts.records["channel"]
    rows["cause"] = NO_CAUSE
    for name in _COPIED:
        rows[name] = getattr(verdicts, name)
    if (inside := rows["incident"] > 0).any():
        rows["reason"][inside] = verdicts.reason[inside]
    return rows


def as_codes(labels: Iterable[str], codes: dict[str, int]) -> list[int]:
    """The place of each label in `codes`, which gains those that are new."""
    found = []
    for label in labels:
        is_kept = label in codes or len(codes) < MOST_LABELS - 1
        found.append(codes.setdefault(label if is_kept else "(any other)", len(codes)))
    return found


def has_reading(rows: np.ndarray) -> np.ndarray:
    """Marks the rows in which some channel has a value."""
    return ~np.isnan(rows["values"]).all(axis=1)


def was_judged(rows: np.ndarray) -> np.ndarray:
    """Marks the rows that could have raised an alarm by chance."""
    return has_reading(rows) & rows["ready"] & ~rows["muted"]


@dataclass(frozen=True)
class Feed:
    """The scored rows of one sensor or machine, which may be too many to hold in memory.

    Attributes
    ----------
    channels
        Those of a machine, or the one of a sensor.
    chunks
        Gives the rows in the order of their arrival, a chunk at a time. It can be called again.
    timed
        Whether x is a time.
    span
        The first and last x of the whole log, leaving out stray time stamps.
    threshold
        The p-value at or below which a reading is odd.
    cause
        Gives the cause of an alarm, from the field `cause` of its row.
    step
        The usual distance in x between two rows, if there is a counter. `counters.with_rates` finds it.
    zone
        The zone of the clock, if x is a local time whose zone is known.
    centres
        The usual direction of each angle, by its place in `channels`. `angles.with_centres` finds them.
    repeated_hours
        The start of each hour that the clock ran through twice. See `repeated_hours.side_by_side`.
    """

    channels: Sequence[Channel]
    chunks: Callable[[], Iterable[np.ndarray]]
    timed: bool
    span: tuple[float, float]
    threshold: float
    cause: Callable[[int], Cause]
    step: float = math.nan
    zone: tzinfo | None = None
    centres: Mapping[int, float] = field(default_factory=dict)
    repeated_hours: tuple[float, ...] = ()

    @property
    def is_machine(self) -> bool:
        """Whether there are several channels."""
        return len(self.channels) > 1

    @property
    def is_undated(self) -> bool:
        """Whether x is a time of day or an elapsed time, which must not be shown as a date in 1970."""
        return self.timed and self.span[0] >= 0 and self.span[1] < _YEAR

    @property
    def per_step(self) -> str:
        """What a counter's rise is measured over, as in "per 5 min"."""
        if not self.timed and self.step == 1:
            return "per reading"
        return f"per {words.duration(self.step, self.timed)}"

    def when(self, x: float) -> str:
        """A place on the time axis, in words."""
        for start in self.repeated_hours:
            if start <= x < start + HOUR:
                is_second, seconds = divmod(2 * (x - start), HOUR)
                return words.when(start + seconds, timed=True) + (" (second time)" if is_second else "")
        return words.time_without_date(x) if self.is_undated else words.when(x, self.timed)

    def skipped(self, start: float, end: float) -> float:
        """The seconds by which the clock was put forward between two places, for daylight saving."""
        if self.zone is None:
            return 0.0
        first, last = (
            self.zone.utcoffset(_EPOCH + timedelta(seconds=x)) or timedelta() for x in (start, end)
        )
        return (last - first).total_seconds()

    def is_odd(self, rows: np.ndarray) -> np.ndarray:
        """Marks the rows of incidents that are odd: by their p-value, or by a rule that holds it open."""
        low, high = np.array([channel.limits for channel in self.channels]).T
        is_beyond = ((rows["values"] < low) | (rows["values"] > high)).any(axis=1)
        is_silent = rows["reason"] == b"silent"
        return (rows["p_value"] <= self.threshold) | is_beyond | is_silent

    def drawn(self, rows: Any, channel: int, values: Any) -> Any:
        """Values that a channel had, or might have had, at some rows, as its panel shows them.

        A counter is shown as its rise in one usual step, which is what a detector models. An angle is
        moved by the whole turns that bring the row's reading within half a turn of its usual direction.
        """
        if channel in self.centres:
            return values - self.turns(channel, rows["values"][..., channel])
        if not self.channels[channel].is_counter:
            return values
        with np.errstate(over="ignore", invalid="ignore"):
            rise = (values - rows[f"before {channel}"]) / rows[f"steps {channel}"]
        return words.rounded(rise, _RISE_PRECISION * np.abs(rise))

    def turns(self, channel: int, degrees: Any) -> Any:
        """The whole turns, in degrees, between angles and a channel's usual direction. 0 for other kinds."""
        return TURN * np.rint(np.nan_to_num(degrees - self.centres.get(channel, degrees)) / TURN)

    def covers(self, x: np.ndarray) -> np.ndarray:
        """Marks the places that lie within `span`."""
        return (x >= self.span[0]) & (x <= self.span[1])
