"""The look that all figures share. A figure is a plain dict in Plotly's schema, so it can go into a page."""

from typing import Any

import numpy as np

Figure = dict[str, Any]
Trace = dict[str, Any]
Axis = dict[str, Any]

PAPER = "#ffffff"
INK = "#1d2733"
GREY = "#66717f"
GRID = "#e9ecf0"
BLUE = "#1f5fa8"
RED = "#c62f2f"
PALE_RED = "#e9a3a0"
AMBER = "#a86400"
PURPLE = "#7655b5"
BLUES = ["#eef4fb", "#bcd5ef", "#5f9bd6"]  # from faint to strong

# What the page uses in dark mode. Translucent colours suit both backgrounds, so they are not listed.
DARK = {
    PAPER: "#1a2029",
    INK: "#e3e8ee",
    GREY: "#9aa6b4",
    GRID: "#2b3440",
    BLUE: "#6db0f5",
    RED: "#ff7b72",
    PALE_RED: "#8a4b4b",
    AMBER: "#e3b341",
    PURPLE: "#b79cf0",
    **dict(zip(BLUES, ["#1e2a3a", "#27466b", "#3c76b5"], strict=True)),
}
BAND = "rgba(70,140,215,0.26)"
CLEAR = "rgba(0,0,0,0)"

_DAY = 86_400  # seconds
_BULK = (0.02, 0.98)  # the quantiles between which points are taken to be ordinary
_WILD = 10  # a point is wild if it lies this many times the ordinary points' range away from them
LARGEST = 1e300  # beyond this, the width of a range, or a place in pixels, could overflow


def figure(traces: list[Trace], x_axis: Axis, y_axis: Axis, **layout: Any) -> Figure:
    """A figure in the shared look. `layout` adds to that look, or overrides it."""
    look = {
        "template": {},
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": INK},
        "paper_bgcolor": PAPER,
        "plot_bgcolor": CLEAR,
        "margin": {"l": 44, "r": 12, "t": 28, "b": 40},
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "traceorder": "normal"},
        "hoverlabel": {"bgcolor": PAPER, "bordercolor": GREY, "font": {"color": INK}},
        "hovermode": "closest",
    }
    return {"data": traces, "layout": {**look, "xaxis": x_axis, "yaxis": y_axis, **layout}}


def axis(title: str, **settings: Any) -> Axis:
    """An axis in the shared look. `settings` adds to that look, or overrides it."""
    look = {
        "gridcolor": GRID,
        "zeroline": False,
        "automargin": True,
        "exponentformat": "e",
        "minexponent": 6,
        "ticklabelstandoff": 3,
    }
    return {"title": {"text": title, "standoff": 10}, **look, **settings}


def time_axis(timed: bool, zone: str = "", **settings: Any) -> Axis:
    """An axis of times, titled with their zone, or else of reading numbers."""
    if timed:
        return axis(zone, type="date", hoverformat="%Y-%m-%d %H:%M:%S", **settings)
    return axis("Reading number", type="linear", hoverformat=",d", tickformat=",d", **settings)


def undated_formats(seconds: float) -> Axis:
    """Settings for a `time_axis` of times of day or elapsed times, of which the latest is `seconds`."""
    day = "\nday %-j" if seconds >= _DAY else ""
    stops = [
        {"dtickrange": [None, 999], "value": "%H:%M:%S.%L" + day},  # milliseconds between ticks
        {"dtickrange": [999, None], "value": "%H:%M:%S" + day},
    ]
    return {"tickformatstops": stops, "hoverformat": "day %-j, %H:%M:%S" if day else "%H:%M:%S"}


def on_axis(x: Any, timed: bool) -> np.ndarray:
    """Places for `time_axis`. Times go as text, because Plotly would shift numbers to the viewer's zone."""
    x = np.asarray(x, np.float64)
    return np.rint(x * 1e3).astype("datetime64[ms]").astype(str) if timed else x


def translucent(colour: str, opacity: float) -> str:
    """A colour such as "#c62f2f", for a fill that lets the background through."""
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{opacity})"


def fences(points: np.ndarray) -> tuple[float, float]:
    """The limits outside which a point is wild, as a reading of 65535 or a stamp from 1970 usually is."""
    if not len(points):
        return -np.inf, np.inf
    low, high = np.quantile(points.clip(-LARGEST, LARGEST), _BULK, method="nearest")
    if low == high:
        return -np.inf, np.inf
    reach = _WILD * (high - low)
    return low - reach, high + reach


def bulk(points: np.ndarray, margin: float) -> list[float]:
    """A range for an axis that holds all points but the wild ones, with a share `margin` to spare."""
    if not len(points):
        return [0.0, 1.0]
    lowest, highest = fences(points)
    points = points.clip(-LARGEST, LARGEST)
    ordinary = points[(points >= lowest) & (points <= highest)]
    return padded(float(ordinary.min()), float(ordinary.max()), margin)


def padded(low: float, high: float, margin: float) -> list[float]:
    """A range with a share `margin` of its width added at each end. It has a width even if low == high."""
    room = margin * (high - low or abs(high) or 1)
    return [low - room, high + room]
