"""Readings as users give them, checked against each channel's kind."""

import math
import numbers
import reprlib
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from online_markov._core.inputs import as_column, as_reading, as_readings, is_blank
from online_markov.detect.kinds import ANGLE, COUNTER, KINDS, STATE, TURN
from online_markov.detect.states import MOST_LABELS

# The values that fit a kind, and how to say so.
_RANGES = {
    COUNTER: (0.0, math.inf, "is never negative"),
    ANGLE: (-TURN, TURN, "lies from -360 to 360 degrees"),
}
_LONGEST_LABEL = 1_000  # characters; longer text is no state, and labels are kept for ever


def as_value(value: Any, kind: int, channel: Hashable) -> Any:
    """One reading as a float, with NaN for missing; or for a state as a label, with None for missing."""
    name = "a reading" if channel is None else f"channel {channel!r}"
    if kind == STATE:
        return _as_label(value, name)
    try:
        number = as_reading(value, name)
    except TypeError as error:
        raise TypeError(
            f"{error}; for labels, set kind='state'" if isinstance(value, str) else error
        ) from None
    if kind in _RANGES and (number < _RANGES[kind][0] or number > _RANGES[kind][1]):
        raise ValueError(f"{name} is {number:g}, but its kind is {KINDS[kind]!r}, which {_RANGES[kind][2]}")
    return number


def as_values(values: Any, kind: int, channel: Hashable) -> np.ndarray:
    """`as_value` for a list, array or series."""
    name = "readings" if channel is None else f"column {channel!r}"
    if kind == STATE:
        cells = values if isinstance(values, list | tuple) else as_column(values, name).tolist()
        return np.fromiter((_as_label(cell, f"each of {name}") for cell in cells), object, len(cells))
    column = as_readings(values, name)
    if kind in _RANGES:
        low, high, _ = _RANGES[kind]
        for misfit in column[np.isfinite(column) & ((column < low) | (column > high))][:1]:
            as_value(misfit, kind, channel)
    return column


def column_names(values: Any) -> list[Hashable] | None:
    """The names in a frame or a dict of columns, or None for a single column."""
    if isinstance(values, Mapping):
        return list(values)
    return list(getattr(values, "column_names", values.columns)) if hasattr(values, "columns") else None


def code_of(codes: dict[Hashable, int], label: Hashable, is_kept: bool) -> float:
    """A label's code, which a new label is given if `is_kept`. Those past the limit share the last code."""
    if label is None:
        return math.nan
    code = codes.get(label, min(len(codes), MOST_LABELS - 1))
    if is_kept and code < MOST_LABELS - 1:
        codes[label] = code
    return code


def _as_label(value: Any, name: str) -> Hashable:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, str):
        if len(value) > _LONGEST_LABEL:
            raise ValueError(f"{name} is over {_LONGEST_LABEL:,} characters long, which no state's label is")
        return str(value) or None
    if is_blank(value):
        return None
    if not isinstance(value, numbers.Real):
        raise TypeError(
            f"{name} must be text, a number or None, as its kind is 'state', not {reprlib.repr(value)}"
        )
    number = as_reading(value, name)
    return None if math.isnan(number) else number
