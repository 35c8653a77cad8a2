"""The stated against the realised share of odd readings."""

import numpy as np

from online_markov.plot import style, words
from online_markov.plot.history import STATED_SHARES, History
from online_markov.plot.style import BLUE, GREY, RED, Figure, Trace

_MOST_TICKS = 4  # their labels are long, and must fit on a phone
_MARGIN = 0.3  # powers of ten to spare at the ends of the axes


def calibration(history: History, chance: float) -> Figure:
    """The share of readings with a p-value at or below each stated share, and the share that alarmed.

    `chance` is the number of alarms that chance alone would raise.
    """
    threshold = history.feed.threshold
    least = np.log10(min(threshold, 1 / history.judged)) - _MARGIN
    stated = {
        "name": "Stated",
        "x": [10**least, 1],
        "y": [10**least, 1],
        "mode": "lines",
        "line": {"color": GREY, "dash": "dot", "width": 1},
        "hoverinfo": "skip",
    }
    traces = [stated, _shares("All readings", history.below, least, GREY if history.alarms else BLUE)]
    if history.alarms:
        alarms = {
            "name": "Alarms",
            "x": [threshold],
            "y": [history.alarms / history.judged],
            "mode": "markers",
            "marker": {"color": RED, "size": 11, "symbol": "diamond"},
            "hovertemplate": f"{words.count(history.alarms, 'alarm')}<br>"
            f"{words.chance(chance)} expected by chance<extra></extra>",
        }
        traces += [_shares("Outside incidents", history.below_outside, least, BLUE), alarms]

    powers = np.arange(0, least, np.floor(least / _MOST_TICKS))
    scale = {
        "type": "log",
        "range": [least, _MARGIN],
        "tickvals": 10.0**powers,
        "ticktext": [words.share(power) for power in powers],
    }
    return style.figure(
        traces, style.axis("Stated share of readings", **scale), style.axis("Realised share", **scale)
    )


def _shares(name: str, below: np.ndarray, least: float, colour: str) -> Trace:
    total = below[0]  # every p-value is at most 1
    shown = (below > 0) & (np.log10(STATED_SHARES) > least)
    return {
        "name": name,
        "x": STATED_SHARES[shown],
        "y": below[shown] / total,
        "customdata": np.column_stack([below, STATED_SHARES * total])[shown].tolist(),
        "mode": "lines+markers",
        "line": {"color": colour},
        "hovertemplate": "%{customdata[0]:,} readings had p ≤ %{x:.1~e}<br>"
        "%{customdata[1]:,.2~r} expected<extra></extra>",
    }
