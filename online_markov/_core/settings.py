"""Checks on the settings and arguments that several models share."""

import functools
import inspect
import math
import numbers
import reprlib
from collections.abc import Callable
from typing import Any

import numpy as np

from online_markov._core.inputs import as_reading

Bounds = tuple[float, float]

LARGEST_BOUND = 1e300  # so that a reflection across a bound cannot overflow


class FixedSettings:
    """Refuses assignment to the constructor's parameters once they are set.

    What a model has learned depends on its settings, so a new value could not be applied to it.
    """

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _parameter_names(type(self).__init__) and hasattr(self, name):
            raise AttributeError(
                f"{name} is fixed once a {type(self).__name__} is made; "
                f"for a new, empty model with another value, call clone({{{name!r}: value}})"
            )
        super().__setattr__(name, value)


def as_count(value: Any, name: str, most: int, least: int = 1) -> int:
    """A whole number from `least` to `most`. A float such as 1e6 will do, but a bool will not."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a whole number, not {reprlib.repr(value)}")
    if value < least or not value <= most or value % 1:
        raise ValueError(
            f"{name} must be a whole number from {least:,} to {most:,}, not {reprlib.repr(value)}"
        )
    return int(float(value))


def as_positive(value: Any, name: str) -> float:
    """A finite number above 0."""
    if isinstance(value, bool) or not (number := as_reading(value, name)) > 0:
        raise ValueError(f"{name} must be a positive number, not {reprlib.repr(value)}")
    return number


def parse_bounds(bounds: Any, name: str = "bounds") -> Bounds:
    """None or (low, high) as two floats. An end that is None is open, and becomes infinite."""
    if bounds is None:
        return -math.inf, math.inf
    if isinstance(bounds, tuple | list | np.ndarray) and len(bounds) == 2:
        low, high = (
            open_end if end is None or end == open_end else as_reading(end, f"each of {name}")
            for end, open_end in zip(bounds, (-math.inf, math.inf), strict=True)
        )
        if low < high and all(math.isinf(end) or abs(end) <= LARGEST_BOUND for end in (low, high)):
            return low, high
    raise ValueError(
        f"{name} must be (low, high), with low < high and None for an open end, not {reprlib.repr(bounds)}"
    )


def plain_bounds(bounds: Bounds) -> tuple[float | None, ...]:
    """The reverse of `parse_bounds`: a pair with None for an open end."""
    return tuple(end if math.isfinite(end) else None for end in bounds)


@functools.cache
def _parameter_names(constructor: Callable[..., None]) -> frozenset[str]:
    return frozenset(inspect.signature(constructor).parameters)
