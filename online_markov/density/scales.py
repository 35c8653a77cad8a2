"""Robust measures of a feed, from a sample of its changes. Up to a tenth of them may be wild."""

import math
import sys
from typing import NamedTuple

import numpy as np

from online_markov.density.tally import READING

_TRIMMED = 0.1  # the share of values at each end that a measure of spread ignores
_OUTERMOST = 0.01  # the share that a range ignores, so that it holds rare regimes but no lone glitch
_SPAN_PER_DEVIATION = 1.117  # the mean of `_spans` for a standard normal law
_FEWEST_SPANS = 8  # for comparing the units of two axes
_ROUNDING_ERROR = 1e-6  # of a small step: values closer than this count as one
_SHRINK = 4  # values are divided by this, so that no difference of differences overflows


class Scales(NamedTuple):
    """Where readings lie, and how they step on from their state."""

    level: float = 0.0  # a typical reading,
    spread: float = 1.0  # and half the interquartile range around it
    drift: float = 0.0  # a typical step from the state to the reading,
    step: float = 1.0  # and half the interquartile range around that
    wide_spread: float = 1.0  # half the range of the readings, but for the outermost,
    wide_step: float = 1.0  # and the same for the steps
    step_axis: int = 0  # the value of the state from which steps are shortest


def measure_scales(changes: np.ndarray) -> Scales:
    """The scales of a sample, which has one pair in each column."""
    readings = changes[READING] / _SHRINK
    steps_by_axis = np.sort(readings - changes[:READING] / _SHRINK)
    step_axis = int(np.argmin([_midhinge(steps)[1] for steps in steps_by_axis]))
    steps = steps_by_axis[step_axis]
    readings.sort()
    lengths = _restored([*_midhinge(readings), *_midhinge(steps), _half_range(readings), _half_range(steps)])
    return Scales._make([*lengths.tolist(), step_axis])


def measure_noise(changes: np.ndarray) -> np.ndarray:
    """The standard deviation of a reading given its state, roughly, in the units of each axis."""
    readings = changes[READING] / _SHRINK
    ordered = np.sort(readings)
    reading_spans = _spans(ordered)
    noise = _deviation(ordered)
    ratios = []
    for values in changes[:READING] / _SHRINK:
        order = np.argsort(values)
        # Pairs that start alike differ by the noise alone, whatever the shape of the mean.
        between_neighbours = _deviation(np.sort(readings[order[1:]] - readings[order[:-1]])) / math.sqrt(2)
        noise = min(noise, between_neighbours, _deviation(np.sort(readings - values)))
        # This value of the state may be another quantity, in other units.
        spans = _spans(values[order])
        both = (spans > 0) & (reading_spans > 0)
        is_comparable = both.sum() >= _FEWEST_SPANS
        ratios.append(_quantile(np.sort(spans[both] / reading_spans[both]), 0.5) if is_comparable else 1.0)
    return _restored([noise * ratio if noise else 0.0 for ratio in (*ratios, 1.0)])


def measure_resolution(changes: np.ndarray) -> np.ndarray:
    """The step to which each axis is rounded: the typical distance from a value to the nearest other."""
    axes = changes[: READING + 1] / _SHRINK
    small_step = _quantile(np.sort(np.abs(axes[-1] - axes[:-1]).max(axis=0)), 0.25)
    return _restored([_resolution(np.sort(values), small_step) for values in axes])


def _resolution(ordered: np.ndarray, small_step: float) -> float:
    # Between quantities in unlike units, a step says nothing about the one with the smaller values.
    central_range = _quantile(ordered[::-1], _TRIMMED) - _quantile(ordered, _TRIMMED)
    if 0 < central_range < small_step and len(ordered) >= 2 * _FEWEST_SPANS:
        small_step = central_range
    gaps = ordered[1:] - ordered[:-1]
    is_new = gaps > _ROUNDING_ERROR * small_step
    between = np.concatenate([[math.inf], gaps[is_new], [math.inf]])
    nearest = np.minimum(between[:-1], between[1:])  # for each distinct value
    if len(nearest) < len(ordered):
        nearest = nearest[np.concatenate([[0], is_new.cumsum()])]
    return min(_quantile(np.sort(nearest), 0.5), small_step)


def _restored(shrunk: list[float]) -> np.ndarray:
    largest = sys.float_info.max / _SHRINK
    return _SHRINK * np.array([min(max(value, -largest), largest) for value in shrunk])


def _quantile(ordered: np.ndarray, share: float) -> float:
    return float(ordered[int(share * (len(ordered) - 1))])


def _midhinge(ordered: np.ndarray) -> tuple[float, float]:
    """The point midway between the quartiles, and its distance from them."""
    low = _quantile(ordered, 0.25)
    high = _quantile(ordered[::-1], 0.25)
    return low / 2 + high / 2, high / 2 - low / 2


def _half_range(ordered: np.ndarray) -> float:
    """Half the range of the values, without the outermost at each end."""
    left_out = min(max(int(_OUTERMOST * len(ordered)), 1), (len(ordered) - 1) // 2)
    return float(ordered[-1 - left_out] / 2 - ordered[left_out] / 2)


def _spans(ordered: np.ndarray) -> np.ndarray:
    """The quasi-ranges: from the k-th lowest value to the k-th highest, for each k that is not trimmed."""
    return (ordered[::-1] - ordered)[math.ceil(len(ordered) * _TRIMMED) : len(ordered) // 2]


def _deviation(ordered: np.ndarray) -> float:
    """A robust standard deviation. Unlike one from quartiles, it is steady when there are several modes."""
    spans = _spans(ordered)
    return float((spans / max(len(spans), 1)).sum()) / _SPAN_PER_DEVIATION
