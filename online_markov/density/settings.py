"""The settings of a TransitionDensity: checked, and turned to and from saved state."""

import numbers
import reprlib
from typing import Any

import numpy as np

from online_markov._core.inputs import as_reading
from online_markov.density.bandwidth import PowerSchedule, as_positive, as_rule
from online_markov.density.counts import COARSEST, FINEST, Counts
from online_markov.density.kernels import LONGEST, POINTS, Kernel, as_kernel
from online_markov.density.learner import Learner
from online_markov.state import State, StateError, conform, require

LONGEST_LAG = 100_000
BANDWIDTHS = ("bandwidth", "marginal_bandwidth")
_BYTES_PER_LAG = 33  # a float in a deque


def as_count(value: Any, name: str, most: int, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a whole number, not {reprlib.repr(value)}")
    if value < least or not value <= most or value % 1:
        raise ValueError(f"{name} must be a whole number from {least:,} to {most:,}, not {value!r}")
    return int(float(value))


def check_feature(key: Any, name: str) -> None:
    try:
        hash(key)
    except TypeError:
        raise TypeError(f"{name} must name one feature, not {reprlib.repr(key)}") from None


def build(model: Any) -> Learner:
    """A new learner with the model's settings."""
    check_feature(model.on, "on")
    check_feature(model.given, "given")
    if model.given is not None and (model.on in (None, model.given) or model.lag != 1):
        raise ValueError("given= needs on= to name another feature, and excludes lag=")
    if model.half_life is not None and as_positive(model.half_life, "half_life") < 2:
        raise ValueError(f"half_life counts pairs and must be at least 2, not {model.half_life!r}")
    if isinstance(model.bandwidth, PowerSchedule) and model.bandwidth.power >= 0.5:
        raise ValueError(f"bandwidth needs a power below 1/2, or q_n diverges, not {model.bandwidth.power}")
    context = _BYTES_PER_LAG * model.lag
    memory = as_count(model.max_memory, "max_memory", 2 * 10**9, 500_000 + context) - context
    size = as_count(256 if model.grid_size is None else model.grid_size, "grid_size", 4_096, 2)
    if model.bounds is None and model.grid_size is not None:
        raise ValueError("grid_size needs bounds=(low, high); without both, the grid follows the data")
    bounds = None if model.bounds is None else _as_bounds(model.bounds, size)
    automatic = isinstance(model.bandwidth, str) and model.bandwidth == "auto"
    return Learner(
        Counts(bounds, size, model.half_life and float(model.half_life), memory),
        as_kernel(model.kernel),
        None if automatic else as_rule(model.bandwidth, "bandwidth"),
        None if model.marginal_bandwidth is None else as_rule(model.marginal_bandwidth, "marginal_bandwidth"),
        any(callable(getattr(model, name)) for name in BANDWIDTHS),
    )


def is_function(bandwidth: Any) -> bool:
    """Whether this is code, which cannot be saved."""
    return callable(bandwidth) and not isinstance(bandwidth, PowerSchedule)


def to_state(settings: dict[str, Any], kernel: Kernel) -> State:
    state = dict(settings)
    if not isinstance(state["kernel"], str):
        state["kernel"] = kernel.heights
    for name in BANDWIDTHS:
        if is_function(state[name]):
            state[name] = "function"
        elif isinstance(state[name], PowerSchedule):
            state[name] = vars(state[name])
    return state


def from_state(state: State, functions: dict[str, Any]) -> dict[str, Any]:
    settings = dict(state)
    if not isinstance(settings["kernel"], str):
        heights = conform(settings["kernel"], "f8", (POINTS,))
        require(((heights >= 0) & (heights < 1e6)).all() and heights[1:].max() > 1e-6, "kernel")
        settings["kernel"] = kernel = Kernel(heights)
        require(kernel.reach <= LONGEST, "kernel")
    needed = [name for name in BANDWIDTHS if isinstance(settings[name], str) and settings[name] == "function"]
    if sorted(functions) != needed or not all(map(callable, functions.values())):
        wanted = "".join(f", {name}=function" for name in needed)
        raise StateError(f"this model must be opened with the functions it was made with: load(path{wanted})")
    for name in BANDWIDTHS:
        if isinstance(settings[name], dict):
            settings[name] = PowerSchedule(**settings[name])
    return settings | functions


def _as_bounds(bounds: Any, size: int) -> tuple[float, float]:
    if np.shape(bounds) == (2,):
        low, high = (as_reading(end, "each of bounds") for end in bounds)
        if FINEST <= (high - low) / (size - 1) <= COARSEST:
            return low, high
    raise ValueError(f"bounds must be (low, high), finite and with low < high, not {reprlib.repr(bounds)}")
