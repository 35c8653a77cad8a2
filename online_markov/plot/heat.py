"""The learned transition density as a heat map."""

import numpy as np

from online_markov.density.estimator import TransitionDensity
from online_markov.plot import words
from online_markov.plot.figures import BLUE, INK, Figure, axis, bulk, figure

_COLOURS = [[0, "#ffffff"], [0.01, "#eef4fb"], [0.08, "#bcd5ef"], [0.3, "#5f9bd6"], [0.6, BLUE], [1, INK]]
_CELLS = 80
_THIN = 0.08  # of the readings' range: a narrower forecast would be a mere diagonal line


def heat_map(model: TransitionDensity, change: bool | None = None) -> Figure:
    """Each column is the density of the next reading, or of the `change` to it, given the reading now."""
    if not model.n:
        raise ValueError("the model has learned no pair yet, so there is nothing to plot")
    overall, tail = model.predict_one(np.nan), min(max(1e-3, 1.5 / model.n), 0.25)
    low, high = bulk(overall.ppf(np.linspace(tail, 1 - tail, 201)), 0.04)
    across = np.linspace(low, high, 13)[1:-1].tolist()
    moves = np.array([model.predict_one(x).ppf([0.02, 0.1, 0.9, 0.98]) - x for x in across])
    furthest_down, down, up, furthest_up = np.quantile(moves, 0.5, axis=0)
    if change is None:
        change = bool(up - down < _THIN * (high - low))

    # Each cell is a mean, taken where its column's readings lie, so that no narrow peak is missed.
    columns, within = (_CELLS // 2, np.array([0.2, 0.5, 0.8])) if change else (_CELLS, np.array([0.5]))
    reach = 1.5 * max(-furthest_down, furthest_up)
    x_edges = np.linspace(low, high, columns + 1)
    y_edges = np.linspace(-reach, reach, _CELLS + 1) if change else x_edges
    below = overall.cdf(x_edges)
    shares = np.diff(below)
    seen = np.flatnonzero(shares >= min(0.5 / model.n, shares.max()))
    starts = overall.ppf((below[seen, None] + within * shares[seen, None]).clip(0, 1)).clip(low, high)
    heights = np.full((_CELLS, columns), np.nan)
    for column, points in zip(seen, starts.tolist(), strict=True):
        below = np.mean([model.predict_one(x).cdf(y_edges + x * change) for x in points], axis=0)
        heights[:, column] = np.diff(below) / (y_edges[1] - y_edges[0])

    name = "Reading" if model.on is None else words.label(model.on)
    now = f"{name} now" if model.given is None else words.label(model.given)
    later = "next reading" if model.lag == 1 else f"reading {model.lag:,} steps later"
    top = float(np.quantile(heights[:, seen].max(axis=0), 0.8))
    move = "by" if change else "to"
    trace = {
        "type": "heatmap",
        "x": x_edges,
        "y": y_edges,
        "z": heights,
        "zmin": 0,
        "zmax": top,
        "colorscale": _COLOURS,
        "colorbar": {
            "thickness": 10,
            "outlinewidth": 0,
            "tickvals": [0, top],
            "ticktext": ["rare", "likely"],
        },
        "hoverongaps": False,
        "hovertemplate": f"from %{{x}} {move} %{{y}}<br>density %{{z:.2~g}}<extra></extra>",
    }
    frame = {"showgrid": False, "showline": True, "linecolor": "#c9cfd6", "ticks": "outside"}
    y_title = f"Change to the {later}" if change else later.capitalize()
    return figure([trace], axis(now, **frame), axis(y_title, **frame))
