"""The detector's settings, checked."""

import math
import numbers
import reprlib
from collections.abc import Hashable
from typing import Any

from online_markov._core.inputs import as_duration, as_reading

MOST_CHANNELS = 256
_DIRECTIONS = {"both": 0.0, "up": 1.0, "down": -1.0}


def parse_rate(rate: Any) -> tuple[float, float]:
    """A false-alarm rate as (per reading, per second). The one not given is 0."""
    try:
        if isinstance(rate, str) and "/" in rate:
            count, span = rate.split("/")
            if 0 < float(count) < math.inf:
                return 0.0, max(float(count) / as_duration(span), 1e-300)
        elif isinstance(rate, numbers.Real) and 0 < float(rate) <= 0.1:
            return float(rate), 0.0
    except (ValueError, OverflowError):
        pass
    raise ValueError(
        "false_alarm_rate must be a chance per reading, above 0 and at most 0.1, "
        f"or a count per time such as '1/30d', not {reprlib.repr(rate)}"
    )


def parse_direction(direction: Any) -> float:
    if not isinstance(direction, str) or direction not in _DIRECTIONS:
        raise ValueError(f"direction must be 'both', 'up' or 'down', not {reprlib.repr(direction)}")
    return _DIRECTIONS[direction]


def parse_deviation(deviation: Any) -> float:
    size = as_reading(deviation, "min_deviation")
    if not size >= 0:
        raise ValueError(f"min_deviation must be a finite number, 0 or more, not {deviation!r}")
    return size


def parse_channels(on: Any) -> list[Hashable]:
    """The channels that `on` names: one name, or a list of them."""
    names = [] if on is None else list(on) if isinstance(on, list | tuple) else [on]
    if on is not None and not 0 < len(set(names)) == len(names):
        raise ValueError(f"on must name one or more channels, each once, not {reprlib.repr(on)}")
    return names
