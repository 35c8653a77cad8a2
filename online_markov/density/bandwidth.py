"""Bandwidths: those that users set, and those chosen from the data."""

import math
import reprlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from online_markov._core.inputs import as_reading
from online_markov.density.counts import Counts
from online_markov.density.grid.smooth import as_read, pair_sums
from online_markov.density.kernels import Kernel

Rule = Callable[[float], tuple[float, float]]

_SPAN_PER_SD = 1.117  # the mean of `_spans` for a normal law
_LARGEST_QUARTER = np.finfo(float).max / 4
_STEP = 1.5  # the ratio between bandwidths that are compared
_TESTED = 512


@dataclass(frozen=True)
class PowerSchedule:
    """The bandwidth `scale` × n^-`power`. Unlike a function, it is saved with the model.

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


def as_positive(value: Any, name: str) -> float:
    if isinstance(value, bool) or not (number := as_reading(value, name)) > 0:
        raise ValueError(f"{name} must be a positive number, not {reprlib.repr(value)}")
    return number


def as_rule(bandwidth: Any, name: str) -> Rule:
    """A number, a pair, or a function of n that gives either, as a function that gives a checked pair."""

    def pair(value: Any, name: str) -> tuple[float, float]:
        if isinstance(value, tuple | list | np.ndarray) and np.shape(value) == (2,):
            return as_positive(value[0], name), as_positive(value[1], name)
        return (as_positive(value, name),) * 2

    if isinstance(bandwidth, str):
        raise ValueError(f"{name} must be a number, a PowerSchedule or a function of n, not {bandwidth!r}")
    if not callable(bandwidth):
        fixed = pair(bandwidth, name)
        return lambda _: fixed
    pair(bandwidth(1), f"{name}(1)")
    return lambda n: pair(bandwidth(n), f"{name}({n})")


class Scales:
    """Robust measures of a feed, from a sample of its moves. Up to a tenth of them may be wild."""

    def __init__(self, moves: np.ndarray) -> None:
        x, y = moves["x"] / 4, moves["y"] / 4  # so that no difference overflows
        order, steps = np.argsort(x), np.sort(y - x)
        xs, ys = x[order], np.sort(y)
        self.level, self.spread = _whole(_middle(ys))
        self.drift, self.step = _whole(_middle(steps))

        # Moves that start alike differ by the noise alone, whatever the shape of the mean.
        noise = min(_deviation(steps), _deviation(ys), _deviation(np.sort(np.diff(y[order]))) / math.sqrt(2))
        spans_x, spans_y = _spans(xs), _spans(ys)
        both = (spans_x > 0) & (spans_y > 0)
        # x may be another quantity, in other units.
        ratio = _quantile(np.sort(spans_x[both] / spans_y[both]), 0.5) if both.sum() >= 8 else 1.0
        self.noise = _whole([noise and noise * ratio, noise])

        small_step = _quantile(np.sort(np.abs(steps)), 0.25)
        self.resolution = _whole([_resolution(v, small_step) for v in (xs, ys)])


def correction(counts: Counts, kernel: Kernel, widths: np.ndarray) -> np.ndarray:
    """By what factors bandwidths of `widths` cells should change, to raise the leave-one-out likelihood.

    A gain within its standard error counts for nothing, so that noise does not move a good bandwidth.
    Once the pairs cannot be binned afresh, a wrong move costs more, and it takes two standard errors.
    """
    tested = _TESTED if counts.rebinnable else _TESTED // 2  # later checks only look for a gross misfit
    moves = counts.moves[:: math.ceil(len(counts.moves) / tested)]
    moves = moves[np.argsort(moves["x"])]  # neighbours read the same tiles
    x, y = moves["x"].copy(), moves["y"].copy()
    taps = [[_core(kernel.taps(width * _STEP**k)) for k in (-1, 0, 1)] for width in widths]
    peaks = [[_peak(row) for row in axis] for axis in taps]
    unseen = 0.05 * peaks[0][1] * peaks[1][1]  # bounds what a lone pair can cost

    def likelihood(i: int, j: int) -> np.ndarray:
        own = moves["weight"] * peaks[0][i] * peaks[1][j]
        return np.log(
            np.maximum(pair_sums(counts.tiles.arrays, x, y, taps[0][i], taps[1][j]) - own, 0) + unseen
        )

    now, factors = likelihood(1, 1), np.ones(2)
    trials = (x, likelihood(0, 1), likelihood(2, 1)), (y, likelihood(1, 0), likelihood(1, 2))
    for axis, (values, narrower, wider) in enumerate(trials):
        if (fair := ~_is_atom(values)).sum() < 16:
            continue
        slopes, bend = (wider - narrower)[fair] / 2, (2 * now - wider - narrower)[fair].mean()
        error = slopes.std() / math.sqrt(len(slopes)) * (1 if counts.rebinnable else 2)
        slope = slopes.mean() - min(max(slopes.mean(), -error), error)
        widest = 1.5 if fair.mean() > 0.9 else 0.0  # a wider kernel would gain only by an atom's spill
        factors[axis] = _STEP ** min(max(slope / max(bend, error, 1e-3), -1.5), widest)
    return factors


def _core(taps: np.ndarray) -> np.ndarray:
    """Taps without their thin tails, which take half the time and do not sway the choice."""
    cut = int(np.argmax(taps > 3e-3 * taps.max()))
    core = taps[cut : len(taps) - cut]
    return core / core.sum()


def _peak(taps: np.ndarray) -> float:
    """What a pair adds to the kernel sum at its own place."""
    kernel = as_read(taps)
    return float(kernel[len(kernel) // 2])


def _is_atom(values: np.ndarray) -> np.ndarray:
    """Marks values far more common than their neighbours, such as 0 in rainfall. They favour h = 0."""
    _, which, times = np.unique(values, return_inverse=True, return_counts=True)
    padded = np.concatenate([[1], times, [1]])
    return (times > 4 * np.maximum(padded[:-2], padded[2:]))[which]


def _whole(quarters: Any) -> np.ndarray:
    return np.array([4 * min(max(value, -_LARGEST_QUARTER), _LARGEST_QUARTER) for value in quarters])


def _quantile(ordered: np.ndarray, share: float) -> float:
    return float(ordered[int(share * (len(ordered) - 1))])


def _middle(ordered: np.ndarray) -> tuple[float, float]:
    """The point midway between the quartiles, and its distance from them."""
    low, high = _quantile(ordered, 0.25), _quantile(ordered[::-1], 0.25)
    return low / 2 + high / 2, high / 2 - low / 2


def _spans(ordered: np.ndarray) -> np.ndarray:
    """The lengths of the central ranges that hold up to 80% of the values."""
    return (ordered[::-1] - ordered)[math.ceil(len(ordered) / 10) : len(ordered) // 2]


def _deviation(ordered: np.ndarray) -> float:
    """A robust standard deviation. Unlike one from quartiles, it is steady when there are several modes."""
    spans = _spans(ordered)
    return float((spans / max(len(spans), 1)).sum()) / _SPAN_PER_SD


def _resolution(ordered: np.ndarray, small_step: float) -> float:
    """The typical distance from a reading to the nearest other value. Rounding error makes no new value."""
    gaps = np.diff(ordered)
    ends = np.flatnonzero(gaps > 1e-6 * small_step)
    between = np.concatenate([[math.inf], gaps[ends], [math.inf]])
    nearest = np.minimum(between[:-1], between[1:]).repeat(np.diff(np.concatenate([[-1], ends, [len(gaps)]])))
    return min(_quantile(np.sort(nearest), 0.5), small_step)
