"""The learned transition density as a heat map."""

from typing import TYPE_CHECKING

import numpy as np

from online_markov.plot import style, words
from online_markov.plot.style import BLUE, BLUES, GREY, INK, PAPER, Figure

if TYPE_CHECKING:
    from online_markov.density.estimator import TransitionDensity

# The colours change fastest at low densities, so that the tails show.
_COLOUR_STOPS = (0, 0.01, 0.08, 0.3, 0.6, 1)
_COLOURS = (PAPER, *BLUES, BLUE, INK)
_DARKEST = 0.8  # this quantile of the columns' peaks gets the darkest colour, so one sharp peak dims nothing
_CELLS = 80  # along each axis
_THIN = 0.08  # of the readings' range: a narrower forecast would be a mere diagonal line
_TAIL = 1e-3  # the share of readings left off each end of the horizontal axis
_TRIMMED_READINGS = 1.5  # that are left off each end of a short history: one, with its kernel's tail
_LARGEST_TAIL = 0.25  # so that the middle half is always shown
_RANGE_POINTS = 201  # quantiles among which wild readings are sought
_MARGIN = 0.04  # of the range, left free at each end
_MOVE_ROOM = 1.5  # times the largest usual move, on each side of 0
_PROBES = 11  # readings across that axis at which the size of the next move is measured


def heat_map(model: "TransitionDensity", change: bool | None = None, name: str = "Reading") -> Figure:
    """Each column is the density of the next reading, or of the `change` to it, given the reading now.

    `name` says what the readings are, if the model does not.
    """
    if not model.n:
        raise ValueError("the model has learned no pair yet, so there is nothing to plot")
    low, high = _readings_range(model)
    furthest_down, down, up, furthest_up = _usual_moves(model, low, high)
    if change is None:
        change = bool(up - down < _THIN * (high - low))
    if change:
        reach = _MOVE_ROOM * max(-furthest_down, furthest_up)
        x_edges = np.linspace(low, high, _CELLS // 2 + 1)
        y_edges = np.linspace(-reach, reach, _CELLS + 1)
    else:
        x_edges = y_edges = np.linspace(low, high, _CELLS + 1)
    heights = _heights(model, x_edges, y_edges, change)

    peaks = heights.max(axis=0)
    top = float(np.nanquantile(peaks, _DARKEST))
    move = "by" if change else "to"
    trace = {
        "type": "heatmap",
        "x": x_edges,
        "y": y_edges,
        "z": heights,
        "zmin": 0,
        "zmax": top,
        "colorscale": [list(stop) for stop in zip(_COLOUR_STOPS, _COLOURS, strict=True)],
        "colorbar": {
            "thickness": 10,
            "outlinewidth": 0,
            "tickvals": [0, top],
            "ticktext": ["rare", "likely"],
        },
        "hoverongaps": False,
        "hovertemplate": f"from %{{x}} {move} %{{y}}<br>density %{{z:.2~g}}<extra></extra>",
    }
    now = (
        f"{words.label(name if model.on is None else model.on)} now"
        if model.given is None
        else words.label(model.given)
    )
    (lag,) = np.ravel(model.lag or 1)
    later = "next reading" if lag == 1 else f"reading {lag:,} steps later"
    y_title = f"Change to the {later}" if change else later.capitalize()
    frame = {"showgrid": False, "showline": True, "linecolor": GREY, "ticks": "outside", "tickcolor": GREY}
    return style.figure([trace], style.axis(now, **frame), style.axis(y_title, **frame))


def _readings_range(model: "TransitionDensity") -> list[float]:
    """The range of the readings, without the single most extreme at each end, and without wild ones."""
    overall = model.predict_one(np.nan)
    tail = np.clip(_TRIMMED_READINGS / model.n, _TAIL, _LARGEST_TAIL)
    return style.bulk(overall.ppf(np.linspace(tail, 1 - tail, _RANGE_POINTS)), _MARGIN)


def _usual_moves(model: "TransitionDensity", low: float, high: float) -> np.ndarray:
    """The 2%, 10%, 90% and 98% quantiles of the change to the next reading: their medians over the range."""
    probes = np.linspace(low, high, _PROBES + 2)[1:-1].tolist()
    return np.median([model.predict_one(x).ppf([0.02, 0.1, 0.9, 0.98]) - x for x in probes], axis=0)


def _heights(
    model: "TransitionDensity", x_edges: np.ndarray, y_edges: np.ndarray, change: bool
) -> np.ndarray:
    """The mean density in each cell. Columns that hold less than half a reading are NaN.

    A column is worked out where its readings lie, not at its middle, so that no narrow peak is missed.
    """
    overall = model.predict_one(np.nan)
    below = overall.cdf(x_edges)
    shares = np.diff(below)
    within = np.array([0.2, 0.5, 0.8] if change else [0.5])  # quantiles of the column's readings
    seen = np.flatnonzero(shares >= min(0.5 / model.n, shares.max()))
    quantiles = (below[seen, None] + within * shares[seen, None]).clip(0, 1)
    readings = overall.ppf(quantiles).clip(x_edges[0], x_edges[-1])

    heights = np.full((len(y_edges) - 1, len(shares)), np.nan)
    for column, xs in zip(seen, readings.tolist(), strict=True):
        cdf = np.mean([model.predict_one(x).cdf(y_edges + x if change else y_edges) for x in xs], axis=0)
        heights[:, column] = np.diff(cdf) / (y_edges[1] - y_edges[0])
    return heights
