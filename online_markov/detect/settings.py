"""The detector's settings, checked."""

import math
import numbers
import reprlib
from collections.abc import Callable, Hashable, Mapping
from typing import Any, Generic, TypeVar
from zoneinfo import ZoneInfo

from online_markov._core.inputs import as_duration, as_reading
from online_markov._core.local_time import parse_timezone
from online_markov._core.settings import Bounds, parse_bounds, plain_bounds
from online_markov.detect.kinds import KINDS

T = TypeVar("T")

MOST_CHANNELS = 256  # the relations between them cost the square of their number
_HIGHEST_RATE = 0.1  # per reading; an alarm that common says nothing
_LOWEST_RATE = 1e-300  # per second, since 0 stands for a rate that was not given
_DIRECTIONS = {"both": 0.0, "up": 1.0, "down": -1.0}


class ByChannel(Generic[T]):
    """A setting that is one value for all channels, or {channel: value} with a default for the rest."""

    def __init__(self, given: Any, parse: Callable[[Any], T], default: Any) -> None:
        is_mapping = isinstance(given, Mapping)
        self.named = {name: parse(value) for name, value in given.items()} if is_mapping else {}
        self.rest = parse(default if is_mapping else given)

    def __getitem__(self, channel: Hashable) -> T:
        return self.named.get(channel, self.rest)


def parse_rate(rate: Any) -> tuple[float, float]:
    """A false-alarm rate as (per reading, per second). The one not given is 0."""
    try:
        if isinstance(rate, str) and "/" in rate:
            count, span = rate.split("/")
            if 0 < float(count) < math.inf:
                return 0.0, max(float(count) / as_duration(span), _LOWEST_RATE)
        elif isinstance(rate, numbers.Real) and 0 < float(rate) <= _HIGHEST_RATE:
            return float(rate), 0.0
    except (ValueError, OverflowError):
        pass
    raise ValueError(
        f"false_alarm_rate must be a chance per reading, above 0 and at most {_HIGHEST_RATE}, "
        f"or a count per time such as '1/30d', not {reprlib.repr(rate)}"
    )


def parse_direction(direction: Any) -> float:
    """The sign of the departures that may alarm, or 0 for both."""
    if not isinstance(direction, str) or direction not in _DIRECTIONS:
        raise ValueError(f"direction must be 'both', 'up' or 'down', not {reprlib.repr(direction)}")
    return _DIRECTIONS[direction]


def parse_deviation(deviation: Any) -> float:
    """A `min_deviation` as a number."""
    size = as_reading(deviation, "min_deviation")
    if not size >= 0:
        raise ValueError(f"min_deviation must be a finite number, 0 or more, not {deviation!r}")
    return size


def parse_limits(limits: Any) -> Bounds:
    """Limits as two numbers, which are infinite where there is none."""
    return parse_bounds(limits, "limits")


def plain_limits(limits: Any) -> Any:
    """Limits that `parse_limits` accepts, in a form that can be saved."""
    if isinstance(limits, Mapping):
        return {name: plain_limits(pair) for name, pair in limits.items()}
    return None if limits is None else plain_bounds(parse_limits(limits))


def parse_kind(kind: Any) -> int:
    """A kind as its index in KINDS."""
    if not isinstance(kind, str) or kind not in KINDS:
        raise ValueError(f"kind must be one of {', '.join(map(repr, KINDS))}, not {reprlib.repr(kind)}")
    return KINDS.index(kind)


class Settings:
    """The settings that can be assigned to, parsed, under their own names.

    Parameters
    ----------
    on
        As for `MarkovDetector`. A setting given by channel may name only these, if there are any.
    """

    NAMES = ("false_alarm_rate", "direction", "min_deviation", "kind", "limits", "timezone")

    false_alarm_rate: tuple[float, float]
    direction: ByChannel[float]
    min_deviation: ByChannel[float]
    kind: ByChannel[int]
    limits: ByChannel[Bounds]
    timezone: ZoneInfo | None

    def __init__(self, on: Any) -> None:
        self.on = parse_channels(on)

    def assign(self, name: str, value: Any) -> None:
        """Check and keep a setting. A bad value changes nothing."""
        parsed: Any
        if name in _BY_CHANNEL:
            parsed = ByChannel(value, *_BY_CHANNEL[name])
            if self.on and (strangers := [key for key in parsed.named if key not in self.on]):
                raise ValueError(f"{name} names {reprlib.repr(strangers[0])}, which is not among those in on")
        else:
            parsed = parse_rate(value) if name == "false_alarm_rate" else parse_timezone(value)
        setattr(self, name, parsed)


# The settings that may differ by channel, each with its parser and its default.
_BY_CHANNEL: dict[str, tuple[Callable[[Any], Any], Any]] = {
    "direction": (parse_direction, "both"),
    "min_deviation": (parse_deviation, 0.0),
    "limits": (parse_limits, None),
    "kind": (parse_kind, "auto"),
}


def parse_channels(on: Any) -> list[Hashable]:
    """The channels that `on` names: one name, or a list of them."""
    names = [] if on is None else list(on) if isinstance(on, list | tuple) else [on]
    if on is not None and not 0 < len(set(names)) == len(names):
        raise ValueError(f"on must name one or more channels, each once, not {reprlib.repr(on)}")
    return names
