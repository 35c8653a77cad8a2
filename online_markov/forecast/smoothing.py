"""Simulated readings as a snapshot: binned on three grids, which are mixed by leave-one-out likelihood."""

import numpy as np

from online_markov._core import spline
from online_markov._core.jit import compiled
from online_markov.forecast.model import SNAPSHOT, SNAPSHOT_FLOATS
from online_markov.predictor import snapshot, views
from online_markov.predictor.snapshot import FIRST_NODE
from online_markov.predictor.tables import BACK_OFF, COLUMNS, REACH, VIEW_OF, transform

# Whose finest grids are borrowed: for a bell, for finer shapes, and for a peak with long tails
_GRIDS = np.array([np.flatnonzero(view == VIEW_OF)[-1] for view in (views.RECENT, views.FINE, views.ANCHOR)])


def smooth(readings: np.ndarray, resolution: float, low: float, high: float) -> np.ndarray:
    """A snapshot of the density that a few hundred readings were drawn from."""
    ordered, count = np.sort(readings), len(readings)
    median, tenth = ordered[count // 2], count // 10
    least = max(0.05 * resolution, abs(median) * 2.0**-48)
    spread = max((ordered[-1 - count // 20] - ordered[count // 20]) / 3.3, least)  # a bell's sd
    widths = ordered[tenth:] - ordered[:-tenth]
    densest = widths.argmin()
    peak_width = max(widths[densest], (ordered[-2] - ordered[1]) / 1000, least)
    centres = np.array([median, median, ordered[densest + tenth // 2]])
    frozen = np.zeros(SNAPSHOT_FLOATS)
    _fill(frozen, ordered, centres, np.array([3.5 * spread, 0.6 * spread, peak_width]), spread, low, high)
    return frozen


@compiled
def _fill(
    frozen: np.ndarray,
    readings: np.ndarray,
    centres: np.ndarray,
    scales: np.ndarray,
    spread: float,
    low: float,
    high: float,
) -> None:
    forecast, count = frozen.view(SNAPSHOT)[0], len(readings)
    forecast.low, forecast.high = low, high
    for k in range(len(forecast.views)):
        forecast.views[k].centre, forecast.views[k].scale = centres[0], spread
    forecast.views[views.RESIDUAL].tail = BACK_OFF / (count + BACK_OFF)

    held_out = np.zeros((count, len(_GRIDS)))  # each reading's density by the others, per `spread`
    for g, k in enumerate(_GRIDS):
        part, reach = forecast.views[VIEW_OF[k]], REACH[VIEW_OF[k]]
        part.centre, part.scale, part.tail = centres[g], scales[g], 1e-9
        for reading_back in (False, True):
            for i in range(count):
                _, position, slope = transform(readings[i], part.centre, part.scale, reach)
                column, shares = spline.locate(position, COLUMNS[k])
                for j in range(4):
                    at = FIRST_NODE[k] + column + j
                    if not reading_back:
                        forecast.nodes[at] += shares[j]
                    elif 0 < position < 1:
                        others = max(forecast.nodes[at] - shares[j], 0.0)
                        held_out[i, g] += (
                            others * shares[j] * slope * (spread / part.scale) * COLUMNS[k] / reach
                        )

    weights, earned = np.ones(len(_GRIDS)), np.zeros(len(_GRIDS))
    for _ in range(20):
        for i in range(count):
            total = 1e-9
            for g in range(len(_GRIDS)):
                total += weights[g] * held_out[i, g]
            for g in range(len(_GRIDS)):
                earned[g] += weights[g] * held_out[i, g] / total
        for g in range(len(_GRIDS)):
            weights[g], earned[g] = (earned[g] + 1) / (count + len(_GRIDS)), 0.0
    total = weights[0] + weights[1] + weights[2]
    for g, k in enumerate(_GRIDS):
        forecast.views[VIEW_OF[k]].weight = weights[g]
        for at in range(FIRST_NODE[k], FIRST_NODE[k + 1]):
            forecast.nodes[at] *= weights[g] / total / (count + BACK_OFF)
    snapshot.weigh(forecast)
