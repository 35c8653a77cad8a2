"""Figures as plain dicts in Plotly's schema, which the page and `.plot()` share."""

from typing import Any

import numpy as np

from online_markov.plot import words
from online_markov.plot.series import SHARES, Series

Figure = dict[str, Any]

INK, BLUE, BAND, RED, GREY = "#1d2733", "#1f5fa8", "#cfe0f3", "#c62f2f", "#66717f"
_NUMBER = ".12~g"
_GRID = "#e9ecf0"
_CAPTIONS = 8
_SEVERITY_TOP = 10, 40  # so that a calm sensor looks calm, and one huge score does not flatten the rest
_FARTHEST = 1e15  # times the axis: SVG cannot place a marker much further off
_WILD = 10  # a point this many times the others' range away from them is left off the first view


def figure(traces: list[dict[str, Any]], x: dict[str, Any], y: dict[str, Any], **layout: Any) -> Figure:
    style = {
        "template": {},
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": INK},
        "margin": {"l": 64, "r": 16, "t": 36, "b": 44},
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "traceorder": "normal"},
        "hoverlabel": {"bgcolor": "white", "bordercolor": GREY, "font": {"color": INK}},
        "hovermode": "closest",
    }
    return {"data": traces, "layout": {**style, "xaxis": x, "yaxis": y, **layout}}


def axis(title: str, **settings: Any) -> dict[str, Any]:
    style = {
        "gridcolor": _GRID,
        "zeroline": False,
        "automargin": True,
        "exponentformat": "e",
        "ticklabelstandoff": 3,
    }
    return {"title": {"text": title, "standoff": 10}, **style, **settings}


def time_axis(timed: bool, zone: str = "", **settings: Any) -> dict[str, Any]:
    if timed:
        return axis(zone, type="date", hoverformat="%Y-%m-%d %H:%M:%S", **settings)
    return axis("Reading number", type="linear", hoverformat=",d", tickformat=",d", **settings)


def columns(series: Series) -> dict[str, np.ndarray]:
    """What the lines of `readings` draw. Each of them names its column in `meta`."""
    rows = series.rows
    low, high = (np.where(np.isfinite(end), end, rows["value"]) for end in words.rounded_band(rows))
    return {"value": rows["value"].copy(), "low": low, "high": high, "score": rows["score"].round(1)}


def readings(series: Series, timed: bool, name: str = "", zone: str = "", band: bool = True) -> Figure:
    """The readings over their band, with incidents marked and severity beneath. The lines are left empty."""
    rows = series.rows[np.isfinite(series.rows["value"])]
    x_range, y_range = bulk(rows["x"], 0.005), bulk(rows["value"], 0.08)
    if band and len(banded := rows[rows["ready"] & np.isfinite(rows["low"])]):
        (bottom, top), room = y_range, (y_range[1] - y_range[0]) / 2  # for the band, however wide it is
        y_range[0] = float(np.quantile(banded["low"], 0.1, method="lower").clip(bottom - room, bottom))
        y_range[1] = float(np.quantile(banded["high"], 0.9, method="higher").clip(top, top + room))
    edge = {"line": {"color": BAND, "width": 1}, "legendgroup": "band"}
    traces = [
        _line("low", "expected from", showlegend=False, **edge),
        _line("high", "expected up to", name="Expected (99%)", fill="tonexty", fillcolor=BAND, **edge),
    ] * band + [
        _line("value", "reading", name="Reading", line={"color": BLUE, "width": 1.2}),
        _line("score", "severity", yaxis="y2", showlegend=False, line={"color": GREY, "width": 1}),
        *_incidents(series, timed, y_range),
    ]
    shapes = []
    if len(warming := rows["x"][~rows["ready"]]):
        start, end = words.on_axis(warming[[0, -1]], timed).tolist()
        place = {"x0": start, "x1": end, "yref": "paper", "y0": 0, "y1": 1, "layer": "below"}
        look = {"fillcolor": "rgba(120,130,140,0.14)", "line": {"width": 0}, "showlegend": True}
        shapes.append({"type": "rect", "name": "Warm-up", **place, **look})
    return figure(
        traces,
        time_axis(timed, zone, range=words.on_axis(x_range, timed).tolist(), anchor="y2"),
        axis(words.label(name) or "Reading", range=y_range, domain=[0.24, 1], hoverformat=_NUMBER),
        yaxis2=axis(
            "Severity",
            domain=[0, 0.18],
            range=[0, 1.05 * rows["score"].max(initial=0).clip(*_SEVERITY_TOP)],
            fixedrange=True,
            nticks=3,
        ),
        yaxis3={"overlaying": "y", "range": [0, 1], "visible": False, "fixedrange": True},
        shapes=shapes,
        annotations=_captions(series, timed, x_range),
        hovermode="x unified",
        legend={"orientation": "h", "x": 0, "y": 1.06, "yanchor": "bottom", "traceorder": "normal"},
    )


def calibration(series: Series, threshold: float) -> Figure:
    """The share of readings with a p-value at or below each stated share, and the rate of alarms."""
    judged = series.judged
    least = np.log10(min(threshold, 1 / judged)) - 0.3
    traces = [
        {
            "name": "Stated",
            "x": [10**least, 1],
            "y": [10**least, 1],
            "mode": "lines",
            "line": {"color": GREY, "dash": "dot", "width": 1},
            "hoverinfo": "skip",
        },
        _shares("All readings", series.below, least, GREY if series.alarms else BLUE),
        *[_shares("Outside incidents", series.below_outside, least, BLUE)] * bool(series.alarms),
        {
            "name": "Alarms",
            "x": [threshold] * bool(series.alarms),
            "y": [series.alarms / judged] * bool(series.alarms),
            "mode": "markers",
            "marker": {"color": RED, "size": 11, "symbol": "diamond"},
            "hovertemplate": f"{words.count(series.alarms, 'alarm')}<br>"
            f"{words.rough(threshold * judged)} expected by chance<extra></extra>",
        },
    ]
    powers = np.arange(0, least, -1 - int(-least // 5.5))
    ticks = [f"1 in {10**-power:,.0f}" if power > -9 else f"1e{power:.0f}" for power in powers]
    scale = {"type": "log", "range": [least, 0.15], "tickvals": 10.0**powers, "ticktext": ["all", *ticks[1:]]}
    return figure(traces, axis("Stated share of readings", **scale), axis("Realised share", **scale))


def bulk(points: np.ndarray, margin: float) -> list[float]:
    """A range for an axis that one wild point, such as 65535 or a stamp from 1970, cannot squash."""
    if not len(points):
        return [0.0, 1.0]
    points = points.clip(-1e300, 1e300)
    low, high = np.quantile(points, [0.02, 0.98], method="nearest")
    if low < high:
        points = points[(points >= low - _WILD * (high - low)) & (points <= high + _WILD * (high - low))]
    low, high = float(points.min()), float(points.max())
    room = margin * (high - low or abs(high) or 1)
    return [low - room, high + room]


def _shares(name: str, below: np.ndarray, least: float, colour: str) -> dict[str, Any]:
    seen, total = (below > 0) & (np.log10(SHARES) > least), below[0]  # every p-value is at most 1
    return {
        "name": name,
        "x": SHARES[seen],
        "y": below[seen] / total,
        "customdata": np.column_stack([below, SHARES * total])[seen].tolist(),
        "mode": "lines+markers",
        "line": {"color": colour},
        "hovertemplate": "%{customdata[0]:,} readings had p ≤ %{x:.1~e}<br>"
        "%{customdata[1]:,.2~r} expected<extra></extra>",
    }


def _line(column: str, hover: str, **look: Any) -> dict[str, Any]:
    return {"meta": column, "mode": "lines", "hovertemplate": hover + " %{y}<extra></extra>", **look}


def _captions(series: Series, timed: bool, x_range: list[float]) -> list[dict[str, Any]]:
    """The reasons of the worst few incidents, where they will not overlap."""
    chosen: dict[float, str] = {}
    for one in series.incidents[:_CAPTIONS]:
        if all(abs(one.alarm["x"] - x) > 0.09 * (x_range[1] - x_range[0]) for x in chosen):
            chosen[one.alarm["x"]] = one.reason
    look = {
        "y": 1,
        "yref": "paper",
        "yanchor": "bottom",
        "showarrow": False,
        "font": {"color": RED, "size": 11},
    }
    return [{"x": words.on_axis(x, timed).item(), "text": text, **look} for x, text in chosen.items()]


def _incidents(series: Series, timed: bool, y_range: list[float]) -> list[dict[str, Any]]:
    """A stripe over each incident, and a ring on its alarm, or an arrow if that is off the chart."""
    incidents = series.incidents
    starts = words.on_axis([one.alarm["x"] for one in incidents], timed).tolist()
    ends = words.on_axis([one.end for one in incidents], timed).tolist()
    values = np.array([one.alarm["value"] for one in incidents])
    values[np.abs(values / _FARTHEST) > np.abs(y_range).max()] = np.nan
    stripes = {
        "x": [x for start, end in zip(starts, ends, strict=True) for x in (start, start, end, end, None)],
        "y": [0, 1, 1, 0, None] * len(incidents),
        "yaxis": "y3",
        "mode": "lines",
        "fill": "toself",
        "fillcolor": "rgba(198,47,47,0.10)",
        "line": {"color": "rgba(198,47,47,0.16)", "width": 1},
        "hoverinfo": "skip",
        "showlegend": False,
        "legendgroup": "alarms",
    }
    rings = {
        "name": "Alarm",
        "x": starts,
        "y": values,
        "text": [
            f"Alarm {one.number}: {one.reason}, expected {words.expected(one.alarm)}" for one in incidents
        ],
        "mode": "markers",
        "marker": {"color": RED, "size": 9, "symbol": "circle-open", "line": {"width": 2}},
        "hovertemplate": "%{text}<extra></extra>",
        "legendgroup": "alarms",
    }
    rows = series.rows[(series.rows["value"] < y_range[0]) | (series.rows["value"] > y_range[1])][:200]
    above = rows["value"] > y_range[1]
    arrows = {
        "name": "Off the chart",
        "uid": "off",
        "x": words.on_axis(rows["x"], timed).tolist(),
        "y": np.where(above, 0.985, 0.015),
        "yaxis": "y3",
        "mode": "markers",
        "marker": {
            "color": INK,
            "size": 9,
            "symbol": ["triangle-up" if up else "triangle-down" for up in above],
        },
        "hoverinfo": "skip",
    }
    return [stripes, rings] * bool(incidents) + [arrows] * bool(len(rows))
