"""The arguments of `Verdicts.plot`, which may be arrays or frames, as a `Feed`."""

import reprlib
from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from online_markov._core.inputs import as_column, as_readings, as_times
from online_markov._core.settings import parse_bounds
from online_markov.plot import angles, counters, repeated_hours, style
from online_markov.plot.feed import Cause, Channel, Feed, as_codes, as_rows

if TYPE_CHECKING:
    from online_markov.detect.verdict import Verdicts


_RULES = (b"silent", b"beyond limit", b"reset")  # reasons that raise an alarm at any p-value


class Settings(Protocol):
    """What a detector and its verdicts both tell of their channels."""

    @property
    def kinds(self) -> Mapping[Hashable, str]: ...

    @property
    def limits(self) -> Any: ...


class Given(NamedTuple):
    """What a caller gave to be drawn."""

    feed: Feed
    channels: list[int]  # the places in `feed.channels` of those whose readings were given
    zone: str  # "UTC" if the times had a zone, and otherwise ""


def read(judged: "Verdicts", values: Any, t: Any, name: Hashable, settings: Settings) -> Given:
    """Join readings and times to their verdicts. The parameters are those of `Verdicts.plot`."""
    columns = _as_columns(values, judged.channels)
    if columns is not None and isinstance(t, str):
        if t not in columns:
            raise ValueError(f"t={t!r} is not among the columns, which are {reprlib.repr(list(columns))}")
        t = columns.pop(t)
    elif t is None and _holds_times(index := getattr(values, "index", None)):
        t = index
    if columns is not None and judged.channels == (None,) and len(columns) == 1 and name is None:
        (name,) = columns

    chosen = _choose(judged.channels, columns, values, name)
    table = np.full((len(judged), len(judged.channels)), np.nan)
    codes: list[dict[str, int]] = [{} for _ in judged.channels]
    for channel, (column, what) in chosen.items():
        readings = _as_numbers(column, what, codes[channel])
        if len(readings) != len(judged):
            raise ValueError(f"there are {len(judged)} verdicts but {len(readings)} readings")
        table[:, channel] = readings
    rows = as_rows(np.arange(len(judged)) if t is None else as_times(t, len(judged)), table, judged)
    rows["cause"][list(judged.explanations)] = list(judged.explanations)
    places = {one: place for place, one in enumerate(judged.channels)}

    def cause(row: int) -> Cause:
        return Cause.of(judged.explanations[row], places)

    names = ["Reading" if one is None else str(one) for one in judged.channels]
    if len(names) == 1 and name is not None:
        names = [str(name)]
    first, last = style.bulk(rows["x"][np.isfinite(rows["x"])], margin=0)
    by_rule = np.isin(rows["reason"], _RULES)
    # Verdicts do not carry their detector's threshold, but only an alarm that a rule raised lies above it.
    threshold = rows["p_value"][rows["alarm"] & ~by_rule].max(initial=0)
    channels = [
        Channel(shown, list(labels), settings.kinds.get(one, "level"), _limits(settings.limits, one))
        for one, shown, labels in zip(judged.channels, names, codes, strict=True)
    ]
    feed = Feed(channels, lambda: [rows], t is not None, (first, last), threshold, cause)
    feed = repeated_hours.side_by_side(angles.with_centres(counters.with_rates(feed)))
    return Given(feed, list(chosen), "UTC" if _has_zone(t) else "")


def _limits(limits: Any, channel: Hashable) -> tuple[float, float]:
    return parse_bounds(limits.get(channel) if isinstance(limits, Mapping) else limits, "limits")


def _as_columns(values: Any, channels: tuple[Hashable, ...]) -> dict[Hashable, Any] | None:
    """A frame's columns by name, or None for the readings of one channel."""
    if isinstance(values, np.ndarray) and values.ndim == 2:
        names = channels if len(channels) == values.shape[1] else range(values.shape[1])
        return dict(zip(names, values.T, strict=True))
    if isinstance(values, Mapping):
        return dict(values)
    if hasattr(values, "columns"):  # an Arrow table's are the data, and its names are elsewhere
        return {name: values[name] for name in getattr(values, "column_names", values.columns)}
    return None


def _choose(
    channels: tuple[Hashable, ...], columns: dict[Hashable, Any] | None, values: Any, name: Hashable
) -> dict[int, tuple[Any, str]]:
    """The readings to draw, and their name for errors, by their places among the verdicts' channels."""
    if len(channels) > 1 and name not in channels and (columns is None or name is not None):
        raise ValueError(f"say which channel these readings are: name= one of {reprlib.repr(channels)}")
    if columns is None:
        return {channels.index(name) if len(channels) > 1 else 0: (values, "readings")}

    wanted: dict[int, Hashable]
    if channels == (None,):  # bare numbers were judged, so their column has to be named or alone
        wanted = {0: next(iter(columns)) if len(columns) == 1 else name}
        advice = "pick one with name="
    else:
        wanted = {place: one for place, one in enumerate(channels) if name not in channels or one == name}
        advice = f"none is among {reprlib.repr(tuple(wanted.values()))}"
    found = {place: one for place, one in wanted.items() if one in columns}
    if not found:
        raise ValueError(f"the columns are {reprlib.repr(list(columns))}; {advice}")
    return {place: (columns[one], f"column {one!r}") for place, one in found.items()}


def _as_numbers(values: Any, what: str, codes: dict[str, int]) -> np.ndarray:
    """Readings as they are, or text labels as their places in `codes`."""
    try:
        return as_readings(values, what)
    except (TypeError, ValueError):
        cells = np.array(as_column(values, what).tolist(), object)
        is_label = np.array([isinstance(cell, str) and cell != "" for cell in cells])
        if not is_label.any():
            raise
    numbers = np.full(len(cells), np.nan)
    numbers[is_label] = as_codes(cells[is_label], codes)
    return numbers


def _holds_times(index: Any) -> bool:
    return getattr(getattr(index, "dtype", None), "kind", "") == "M"


def _has_zone(t: Any) -> bool:
    """Whether a pandas or polars column of times has a zone."""
    dtype = getattr(t, "dtype", None)
    return bool(getattr(dtype, "tz", None) or getattr(dtype, "time_zone", None))
