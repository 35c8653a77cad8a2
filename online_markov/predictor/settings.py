"""Checks on what reaches the engine from outside: a user's settings, and loaded state."""

import datetime as dt
import functools
import numbers
import reprlib
from typing import Any

import numpy as np

from online_markov._core.inputs import as_duration
from online_markov.predictor import history
from online_markov.state.records import MAYBE_UNKNOWN, NOT_NEGATIVE, POSITIVE, Range, Ranges

LONGEST_PERIOD = 1e9  # readings
# What the fields of a loaded engine must keep to, beyond being finite.
ENGINE_RANGES: dict[str, Range] = {
    "clock.time": MAYBE_UNKNOWN,
    **dict.fromkeys(("season.period", "history.head"), (0, history.LENGTH - 1)),
    **dict.fromkeys(
        (f"scales.{name}" for name in ("resolution", "step", "largest", "error", "spread")), POSITIVE
    ),
    **dict.fromkeys(("recent_step", "recent_error", "steady_error", "tables.weights"), POSITIVE),
    **dict.fromkeys(("clock.lead", "clock.interval", "clock.jitter", "tables.counts"), NOT_NEGATIVE),
    **dict.fromkeys(("given_count", "given_seconds"), NOT_NEGATIVE),
}


def parse_period(period: Any) -> tuple[float, float, bool]:
    """A period as (readings, seconds, whether to search for one). What was not given is 0."""
    if period is None:
        return 0.0, 0.0, False
    if isinstance(period, str) and period == "auto":
        return 0.0, 0.0, True
    problem = (
        "period must be 'auto', None, a count of 2 to 1e9 readings, or a duration such as '1d', "
        f"not {reprlib.repr(period)}"
    )
    if isinstance(period, str | dt.timedelta | np.timedelta64):
        try:
            return 0.0, as_duration(period), False
        except ValueError:
            raise ValueError(problem) from None
    if not isinstance(period, numbers.Real):
        raise TypeError(problem)
    if period < 2 or not period <= LONGEST_PERIOD:
        raise ValueError(problem)
    return float(period), 0.0, False


def plain_period(period: Any) -> Any:
    """A period that `parse_period` accepts, in a form that can be saved."""
    if period is None or isinstance(period, str | int):
        return period
    count, seconds, _ = parse_period(period)
    return count or f"{seconds:.6f}".rstrip("0").rstrip(".") + "s"


def check_engine(engines: np.ndarray) -> None:
    """Refuse a loaded array of engines on which compiled code could misbehave."""
    _ranges(engines.dtype).check(engines)


@functools.cache
def _ranges(dtype: np.dtype) -> Ranges:
    return Ranges(dtype, ENGINE_RANGES)
