"""The learned law of the summary that stood out at an alarm, with the alarm's reading marked.

A page may list thousands of incidents, so it holds one empty figure, and for each incident only the numbers
that scripts/why.js fills it with. The horizontal axis counts the nodes of the summary's grid, which is
logarithmic in the distance from the usual values.
"""

import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np

from online_markov.plot import style, words
from online_markov.plot.style import BAND, BLUE, GREY, RED, Figure

if TYPE_CHECKING:
    from online_markov.detect.verdict import SummaryDensity

_HEIGHT = 270  # pixels
_TITLE_WIDTH = 28  # characters that fit under the axis on a phone
_HIGHEST_POWER = 0.8  # of ten, which leaves room above the curves for the reading's label
_LOWEST_POWER = -6  # of ten: a smaller share rests on the kernel's tail, and hardly on any reading
_TICKS = 5  # about, which is as many as fit on a phone
_SPARE_NODES = 4  # shown past the reading, and past the last share that is high enough to be drawn
_ROUNDING = 300  # as the scale for `words.rounded`, this rounds a tick to a unit of at most three cells
_COMMON = 0.01  # a value that comes this often cannot be the whole cause of an alarm


def empty_figure() -> Figure:
    """The figure, without any one incident's numbers. Each trace's `meta` names the curve that it takes."""
    conditional = {"name": "In this context, t<sub>n</sub>", "fill": "tozeroy", "fillcolor": BAND}
    marginal = {"name": "Overall, p<sub>n</sub>"}
    shared = {"mode": "lines", "x0": 0.5, "hoverinfo": "skip"}  # a share lies between two nodes
    traces = [
        {"meta": "conditional", "line": {"color": BLUE, "width": 1.5}, **conditional, **shared},
        {"meta": "marginal", "line": {"color": GREY, "width": 1.5, "dash": "dot"}, **marginal, **shared},
    ]
    powers = range(0, _LOWEST_POWER - 1, -2)
    ticks = {"tickvals": [10.0**power for power in powers], "ticktext": [words.share(one) for one in powers]}
    y_axis = style.axis("Share of readings", type="log", range=[_LOWEST_POWER, _HIGHEST_POWER], **ticks)
    line = {"type": "line", "yref": "paper", "y0": 0, "y1": 1, "line": {"color": RED, "width": 2}}
    label = {"yref": "paper", "y": 1, "yanchor": "top", "showarrow": False, "font": {"color": RED}}
    return style.figure(traces, style.axis(""), y_axis, height=_HEIGHT, shapes=[line], annotations=[label])


def describe(density: "SummaryDensity", channel: str) -> dict[str, Any]:
    """The numbers for the figure, and a note on it. `channel` is "" unless it is one of a machine's."""
    nodes = np.arange(len(density.values))
    place = float(np.interp(density.observed, density.values, nodes))
    powers = {name: _powers(getattr(density, name)) for name in ("conditional", "marginal")}
    last_drawn = np.flatnonzero(np.maximum(*powers.values()) > _LOWEST_POWER).max(initial=0)
    cells = int(max(place, last_drawn)) + _SPARE_NODES
    observed = words.estimate(density.observed)
    where = f" in {channel}" if channel else ""
    is_beyond = density.observed > density.values[-1]
    return {
        "powers": {name: curve[:cells].tolist() for name, curve in powers.items()},
        "range": [0, min(cells, len(nodes))],
        "ticks": _ticks(density.values[: cells + 1]),
        "title": "<br>".join(textwrap.wrap(density.meaning.capitalize(), _TITLE_WIDTH)),
        "place": round(place, 2),
        "label": f"This reading: {observed}" + (" (off the scale)" if is_beyond else ""),
        "note": f"What stood out most{where} was {density.meaning}: {observed}. {_rarity(density, place)}",
    }


def _powers(tails: np.ndarray) -> np.ndarray:
    """The logarithm of the share of readings between each node and the next, from the upper tails."""
    shares = np.maximum(-np.diff(tails), 10.0 ** (_LOWEST_POWER - 1))
    return np.log10(shares).round(2)


def _ticks(values: np.ndarray) -> dict[str, list[Any]]:
    """Round values of the summary, about evenly spread over these nodes."""
    stride = -(-len(values) // _TICKS)
    widths = np.diff(values)[1::stride]  # of the cells at the chosen nodes
    chosen = np.unique(words.rounded(values[1:-1:stride], _ROUNDING * widths))
    chosen = chosen[(chosen >= values[0]) & (chosen <= values[-1])]
    places = np.interp(chosen, values, np.arange(len(values)))
    return {"tickvals": places.round(2).tolist(), "ticktext": [words.reading(value) for value in chosen]}


def _rarity(density: "SummaryDensity", place: float) -> str:
    lowest = 10.0**_LOWEST_POWER
    tail = float(np.interp(place, np.arange(len(density.values)), density.conditional))
    odds = f"about 1 in {float(f'{1 / tail:.1g}'):,.0f}" if tail > lowest else f"under 1 in {1 / lowest:,.0f}"
    sentence = f"Given the context ({density.context}), the learned chance of a value this high is {odds}."
    if tail > _COMMON:
        sentence += " That is not rare by itself, so the alarm rests on several signs together."
    return sentence
