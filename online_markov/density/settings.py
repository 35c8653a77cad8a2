"""The settings of a TransitionDensity: checked, and turned to and from saved state."""

import math
import reprlib
from collections.abc import Hashable
from typing import Any

import numpy as np

from online_markov._core.settings import Bounds, as_count, as_positive, parse_bounds
from online_markov.density.bandwidth import PowerSchedule, as_rule, is_function
from online_markov.density.clusters.counts import ClusterCounts
from online_markov.density.counts import FINEST_CELL, Counts
from online_markov.density.grid.counts import TileCounts
from online_markov.density.inputs import Inputs
from online_markov.density.kernels import LONGEST_REACH, TABLE_POINTS, Kernel, as_kernel
from online_markov.density.learner import Learner, Rules
from online_markov.density.tally import MOST_STATE_VALUES
from online_markov.state import State, StateError, conform, require

LONGEST_LAG = 100_000  # so that the recent readings take a few megabytes at most
BANDWIDTHS = ("bandwidth", "marginal_bandwidth")

_BYTES_PER_LAG = 33  # a float in a deque
_LEAST_MEMORY = 500_000  # bytes: the fixed parts, and as much again for counts
_LEAST_MEMORY_FOR_SEVERAL = 950_000  # bytes: enough clusters for the widest cells to cover all floats
_MOST_MEMORY = 2 * 10**9  # bytes: slots in a hash table are 32-bit numbers
_DEFAULT_GRID_SIZE = 256  # nodes on each axis, whose counts then take under 1 MB
_LARGEST_GRID_SIZE = 4_096  # whose counts could take over 200 MB
_KERNEL_RANGE = 1e6  # the factor from 1 within which a saved kernel's peak must lie; it is saved as about 1
_SHORTEST_HALF_LIFE = 2  # pairs: any shorter, and the weights could overflow between reviews
_FUNCTION = "function"  # stands in saved settings for the user's code


def check_feature(key: Any, name: str) -> None:
    """Refuse what cannot be the key of a dict."""
    try:
        hash(key)
    except TypeError:
        raise TypeError(f"{name} must name one feature, not {reprlib.repr(key)}") from None


def as_lag(lag: Any) -> int | list[int]:
    """One lag, or a list of different ones."""
    if not isinstance(lag, list | tuple | range | np.ndarray):
        return as_count(lag, "lag", LONGEST_LAG)
    lags = [as_count(item, "each lag", LONGEST_LAG) for item in lag]
    if not lags or len(set(lags)) < len(lags):
        raise ValueError(f"lag must list one or more different lags, not {reprlib.repr(lag)}")
    return lags


def new_inputs(on: Hashable | None, given: Any, lag: int | list[int] | None) -> Inputs:
    """What forms the pairs for these settings. The lag must have been through `as_lag`."""
    lags = [1] if lag is None and given is None else _as_list(lag)
    features = _as_list(given)
    check_feature(on, "on")
    for feature in features:
        check_feature(feature, "given")
    if given is not None and (on is None or not features or len({None, on, *features}) < len(features) + 2):
        raise ValueError(f"given= must name one or more features, other than one named by on=, not {given!r}")
    if (order := len(lags) + len(features)) > MOST_STATE_VALUES:
        raise ValueError(
            f"a state can hold at most {MOST_STATE_VALUES} values, but lag and given name {order}: with "
            "more, a kernel estimate needs more pairs than a feed gives. MarkovForecaster takes more features"
        )
    return Inputs(on, lags, features, order > 1 or isinstance(lag, list) or isinstance(given, list))


def new_learner(model: Any, inputs: Inputs) -> Learner:
    """A learner with the model's settings."""
    order = inputs.order
    is_automatic = isinstance(model.bandwidth, str) and model.bandwidth == "auto"
    marginal = model.marginal_bandwidth
    rules = Rules(
        None if is_automatic else as_rule(model.bandwidth, "bandwidth", [order + 1]),
        None if marginal is None else as_rule(marginal, "marginal_bandwidth", [order, order + 1]),
        depend_on_n=callable(model.bandwidth) or callable(marginal),
        may_fail=is_function(model.bandwidth) or is_function(marginal),
    )
    return Learner(_new_counts(model, inputs), as_kernel(model.kernel), rules)


def to_state(settings: dict[str, Any], kernel: Kernel) -> State:
    """The constructor's arguments, in a form that can be saved."""
    state = dict(settings)
    if not isinstance(state["kernel"], str):
        state["kernel"] = kernel.heights
    for name in BANDWIDTHS:
        if is_function(state[name]):
            state[name] = _FUNCTION
        elif isinstance(state[name], PowerSchedule):
            state[name] = vars(state[name])
    if isinstance(state["given"], list):  # a list would come back as a tuple, which names one feature
        state["given"] = {"features": state["given"]}
    return state


def from_state(state: State, functions: dict[str, Any]) -> dict[str, Any]:
    """The reverse of `to_state`, with the user's functions put back."""
    settings = dict(state)
    if not isinstance(settings["kernel"], str):
        heights = conform(settings["kernel"], "f8", (TABLE_POINTS,))
        require(
            ((heights >= 0) & (heights < _KERNEL_RANGE)).all() and heights[1:].max() > 1 / _KERNEL_RANGE,
            "kernel",
        )
        settings["kernel"] = Kernel(heights)
        require(settings["kernel"].reach <= LONGEST_REACH, "kernel")
    needed = [name for name in BANDWIDTHS if isinstance(settings[name], str) and settings[name] == _FUNCTION]
    if sorted(functions) != needed or not all(map(callable, functions.values())):
        wanted = "".join(f", {name}=function" for name in needed)
        raise StateError(f"this model must be opened with the functions it was made with: load(path{wanted})")
    for name in BANDWIDTHS:
        if isinstance(settings[name], dict):
            settings[name] = PowerSchedule(**settings[name])
    if isinstance(settings["given"], dict):
        settings["given"] = list(settings["given"]["features"])
    return settings | functions


def _new_counts(model: Any, inputs: Inputs) -> Counts:
    half_life = None if model.half_life is None else as_positive(model.half_life, "half_life")
    if half_life is not None and half_life < _SHORTEST_HALF_LIFE:
        raise ValueError(f"half_life counts pairs and must be at least 2, not {model.half_life!r}")
    recent_bytes = _BYTES_PER_LAG * len(inputs.recent)
    least = _LEAST_MEMORY if inputs.order == 1 else _LEAST_MEMORY_FOR_SEVERAL
    memory = as_count(model.max_memory, "max_memory", _MOST_MEMORY, least + recent_bytes) - recent_bytes
    bounds = parse_bounds(model.bounds)
    if inputs.order == 1:
        return TileCounts(
            bounds, half_life, memory, _pinned_cell(bounds, model.grid_size), inputs.is_own_past
        )
    if model.grid_size is not None:
        raise ValueError(
            "grid_size is for states of one value; with several, the cells follow the bandwidths"
        )
    return ClusterCounts(inputs.order, bounds, half_life, memory)


def _pinned_cell(bounds: Bounds, grid_size: Any) -> float | None:
    low, high = bounds
    if not math.isfinite(high - low):
        if grid_size is not None:
            raise ValueError("grid_size needs bounds=(low, high); without both, the grid follows the data")
        return None
    nodes = as_count(
        _DEFAULT_GRID_SIZE if grid_size is None else grid_size, "grid_size", _LARGEST_GRID_SIZE, 2
    )
    if (cell := (high - low) / (nodes - 1)) < FINEST_CELL:
        raise ValueError(f"the bounds {bounds} are too close together")
    return cell


def _as_list(setting: Any) -> list[Any]:
    return [] if setting is None else list(setting) if isinstance(setting, list) else [setting]
