"""The bandwidths that users set: numbers, schedules and functions of n."""

import reprlib
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from online_markov._core.inputs import as_reading
from online_markov._core.settings import as_positive

# From the number of pairs to one bandwidth for each axis.
Rule = Callable[[float], list[float]]


@dataclass(frozen=True)
class PowerSchedule:
    """The bandwidth `scale` × n^-`power`. Unlike a function, it is saved with the model.

    Parameters
    ----------
    scale
        The bandwidth after one pair.
    power
        How fast it shrinks. For states of k values, 1 / (5 + k) gives the least error as n grows.

    Examples
    --------
    >>> PowerSchedule(2.0, 0.25)(16)
    1.0
    """

    scale: float
    power: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "scale", as_positive(self.scale, "scale"))
        object.__setattr__(self, "power", as_reading(self.power, "power"))
        if not 0 < self.power < 1:
            raise ValueError(f"power must lie between 0 and 1, or the estimate diverges, not {self.power}")

    def __call__(self, n: float) -> float:
        return float(self.scale * n**-self.power)


def is_function(bandwidth: Any) -> bool:
    """Whether this is the user's own code, which may fail and cannot be saved."""
    return callable(bandwidth) and not isinstance(bandwidth, PowerSchedule)


def as_rule(bandwidth: Any, name: str, lengths: Collection[int]) -> Rule:
    """A number, a sequence of them, or a function of n that gives either, as a function that checks them.

    A sequence may have any of `lengths`. The rule gives as many bandwidths as the least of those.
    """
    axes = min(lengths)

    def checked(value: Any, name: str) -> list[float]:
        if not isinstance(value, tuple | list) and np.ndim(value) == 0:
            return [as_positive(value, name)] * axes
        if len(value) not in lengths:
            raise ValueError(
                f"{name} must be one number, or one for each of {axes} axes, not {reprlib.repr(value)}"
            )
        return [as_positive(item, name) for item in value][:axes]

    if isinstance(bandwidth, str):
        raise ValueError(f"{name} must be a number, a PowerSchedule or a function of n, not {bandwidth!r}")
    if not callable(bandwidth):
        fixed = checked(bandwidth, name)
        return lambda _: fixed
    if isinstance(bandwidth, PowerSchedule) and bandwidth.power * axes >= 1:
        raise ValueError(
            f"{name} needs a power below 1/{axes}, or the estimate diverges, not {bandwidth.power}"
        )
    checked(bandwidth(1), f"{name}(1)")
    return lambda n: checked(bandwidth(n), f"{name}({n})")
