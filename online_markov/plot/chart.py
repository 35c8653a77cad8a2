"""The chart of a feed: panels stacked on one time axis, over a backdrop that shades incidents and outages.

There is a panel for the readings of each channel, and under them one for severity.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from online_markov.plot import stretches, style, words
from online_markov.plot.history import Episode, History
from online_markov.plot.lines import Line, lines
from online_markov.plot.stretches import Stretch
from online_markov.plot.style import AMBER, BAND, BLUE, GREY, INK, RED, Axis, Figure, Trace

# Heights, in pixels.
_CAPTION_HEIGHT = 34  # above the panels: a row for the reasons of incidents, and one for other stretches
_FRAME_HEIGHT = 68  # the legend and the time axis
_SENSOR_HEIGHT = 250
_CHANNEL_HEIGHT = 96
_SEVERITY_HEIGHT = 56
_TITLE_HEIGHT = 22

_LONGEST_TITLE = 40  # characters that fit above a panel on a phone
_SEVERITY_TOP = (10, 40)  # so that a calm feed looks calm, and one huge score does not flatten the rest
_FARTHEST = 1e15  # times the axis: SVG cannot place a marker much further off
_WHOLE_HEIGHT = (0, 1)  # the range of the backdrop's hidden axis
_ARROW_INSET = 0.04  # of a panel's height, which keeps an arrow inside it
_MOST_ARROWS = 200  # more would merge into a bar
_MOST_OUTLINED = 50  # an outline keeps a short stretch visible, but many outlines would hide the readings

# The name in the legend, and the colour, of each kind of stretch.
STRETCH_LOOKS = {
    stretches.WARM_UP: (stretches.WARM_UP, GREY),
    **dict.fromkeys(stretches.OUTAGES, (stretches.GAP, AMBER)),
}


class Chart(NamedTuple):
    """A figure whose lines are left empty, so that the page can fill them in afresh at each zoom.

    A trace with `meta` takes that column of the line that `lines` has for its vertical axis.
    """

    figure: Figure
    lines: dict[str, Line]

    def filled(self, timed: bool) -> Figure:
        """The figure with all points of its lines."""
        data = []
        for trace in self.figure["data"]:
            if "meta" in trace:
                points = self.lines[trace["yaxis"]].points
                trace = trace | {"x": style.on_axis(points["x"], timed), "y": points[trace["meta"]]}
            data.append(trace)
        return self.figure | {"data": data}


class _Panel(NamedTuple):
    """One strip of a chart."""

    title: str
    axis: Axis
    traces: list[Trace]
    line: Line
    height: int

    @property
    def headroom(self) -> int:
        """The pixels above it that its title takes."""
        return _TITLE_HEIGHT if self.title else 0


def chart(history: History, channels: Sequence[int], points: int, zone: str = "") -> Chart:
    """Draw a feed. Its panels have the vertical axes y2, y3 and so on, from the top.

    Parameters
    ----------
    history
        The feed and its incidents.
    channels
        The places in `Feed.channels` of those that get a panel.
    points
        About how many points each line keeps.
    zone
        The time zone to name on the axis.

    Returns
    -------
    Chart
        The figure and its lines.
    """
    feed = history.feed
    readings, severity = lines(history, channels, points)
    titles = words.labels(feed.channels, _LONGEST_TITLE) if feed.is_machine else [""]
    panels = [_readings(titles[channel], channel, readings[channel], history) for channel in channels]
    return _stack(_backdrop(history, zone), [*panels, _severity(severity)])


def _stack(backdrop: Figure, panels: Sequence[_Panel]) -> Chart:
    data = list(backdrop["data"])
    layout = backdrop["layout"] | {"annotations": []}
    lines_by_axis = {}
    top = sum(panel.headroom + panel.height for panel in panels)
    total = top + _CAPTION_HEIGHT
    for number, panel in enumerate(panels, 2):  # the backdrop has the first axis
        axis_id = f"y{number}"
        top -= panel.headroom
        layout[f"yaxis{number}"] = panel.axis | {"domain": [(top - panel.height) / total, top / total]}
        top -= panel.height
        if panel.title:
            layout["annotations"].append(_title(panel.title, axis_id))
        data += [trace | {"yaxis": axis_id} for trace in panel.traces]
        lines_by_axis[axis_id] = panel.line

    named = set()
    for place, trace in enumerate(data):  # like traces in several panels get one entry in the legend
        data[place] = trace | {"showlegend": "name" in trace and trace["name"] not in named}
        named.add(trace.get("name"))
    return Chart({"data": data, "layout": layout | {"height": total + _FRAME_HEIGHT}}, lines_by_axis)


def _backdrop(history: History, zone: str) -> Figure:
    """The time axis, and shading that runs behind all panels."""
    timed = history.feed.timed
    traces = []
    for name, colour in dict.fromkeys(STRETCH_LOOKS.values()):
        if alike := [one for one in history.stretches if STRETCH_LOOKS[one.kind][0] == name]:
            traces.append(_shading(alike, colour, timed) | {"name": name})
    if history.incidents:
        traces.append(_shading(history.incidents, RED, timed) | {"legendgroup": "alarms"})
    first, last = history.feed.span
    x_range = style.padded(first, last, 0.005) if first < last else [first - 1, last + 1]
    x_axis = style.time_axis(timed, zone, range=style.on_axis(x_range, timed).tolist())
    if history.feed.is_undated:
        x_axis |= style.undated_formats(last)
    y_axis = {"range": _WHOLE_HEIGHT, "visible": False, "fixedrange": True}
    return style.figure(traces, x_axis, y_axis, hovermode="x unified")


def _shading(
    ranges: Sequence[Stretch] | Sequence[Episode],
    colour: str,
    timed: bool,
    y_range: Sequence[float] = _WHOLE_HEIGHT,
) -> Trace:
    bottom, top = y_range
    corners = [(one.start, one.start, one.end, one.end) for one in ranges]
    return {
        "x": _separated(style.on_axis(corners, timed).tolist()),
        "y": _separated([(bottom, top, top, bottom)] * len(ranges)),
        "mode": "lines",
        "fill": "toself",
        "fillcolor": style.translucent(colour, 0.14),
        "line": {"color": style.translucent(colour, 0.25), "width": int(len(ranges) <= _MOST_OUTLINED)},
        "hoverinfo": "skip",
    }


def _separated(shapes: Iterable[Iterable[Any]]) -> list[Any]:
    """The coordinates of several shapes as one list, with the None after each that tells Plotly it ends."""
    return [coordinate for shape in shapes for coordinate in (*shape, None)]


def _title(text: str, axis_id: str) -> dict[str, Any]:
    place = {"xref": "paper", "x": 0, "xanchor": "left", "yref": f"{axis_id} domain", "y": 1}
    return {"text": text, **place, "yanchor": "bottom", "showarrow": False, "borderpad": 0}


def _line(column: str, hover: str, **look: Any) -> Trace:
    return {"meta": column, "mode": "lines", "hovertemplate": hover + " %{y}<extra></extra>", **look}


def _severity(line: Line) -> _Panel:
    top = 1.05 * float(np.nanmax(line.points["y"], initial=0).clip(*_SEVERITY_TOP))
    axis = style.axis("", range=[0, top], fixedrange=True, nticks=3)
    trace = _line("y", "severity", line={"color": GREY, "width": 1})
    return _Panel("Severity", axis, [trace], line, _SEVERITY_HEIGHT)


def _readings(title: str, channel: int, line: Line, history: History) -> _Panel:
    """One channel's readings over their band, with its alarms marked."""
    feed = history.feed
    points = line.points[np.isfinite(line.points["y"])]
    incidents = [one for one in history.incidents if one.channel == channel]
    y_range = style.bulk(points["y"], 0.08)
    traces = []
    # Without band=True, only alarms have a band.
    if len(banded := points[points["low"] < points["high"]]) > history.alarms:
        y_range = _with_room_for_band(y_range, banded)
        edge = {"line": {"width": 0}, "legendgroup": "band"}
        traces.append(_line("low", "expected from", **edge))
        traces.append(
            _line("high", "expected up to", name="Expected (99%)", fill="tonexty", fillcolor=BAND, **edge)
        )
    # The backdrop has the outages of the whole feed, and a channel may have more.
    if outages := [one for one in line.outages if one not in history.outages]:
        traces.append(_shading(outages, AMBER, feed.timed, y_range) | {"name": stretches.GAP})
    look = {"name": "Reading", "legendgroup": "readings", "line": {"color": BLUE, "width": 1.2}}
    traces.append(_line("y", "reading", **look))
    if incidents:
        traces += _alarms(incidents, y_range, history)
    if len(beyond := points[(points["y"] < y_range[0]) | (points["y"] > y_range[1])]):
        traces.append(_arrows(beyond[:_MOST_ARROWS], y_range, feed.timed))
    axis = style.axis("", range=y_range, hoverformat=".12~g", showticklabels=bool(len(points)))
    height = _CHANNEL_HEIGHT if feed.is_machine else _SENSOR_HEIGHT
    return _Panel(title, axis, traces, line, height)


def _with_room_for_band(y_range: list[float], points: np.ndarray) -> list[float]:
    """Widen a range to hold most of the band, but leave the readings at least half of the height."""
    bottom, top = y_range
    room = (top - bottom) / 2
    low = np.quantile(points["low"], 0.1, method="lower").clip(bottom - room, bottom)
    high = np.quantile(points["high"], 0.9, method="higher").clip(top, top + room)
    return [float(low), float(high)]


def _alarms(incidents: list[Episode], y_range: list[float], history: History) -> list[Trace]:
    """A ring on the reading at each alarm. On a machine, which has no band, the expected value too."""

    def markers(name: str, values: list[float], texts: list[str], **marker: Any) -> Trace:
        y = np.array(values)
        y[np.abs(y / _FARTHEST) > np.abs(y_range).max()] = np.nan
        return {
            "name": name,
            "x": style.on_axis([one.start for one in incidents], history.feed.timed).tolist(),
            "y": y,
            "text": texts,
            "customdata": [one.number for one in incidents],
            "mode": "markers",
            "marker": {"size": 9, **marker},
            "hovertemplate": "%{text}<extra></extra>",
            "legendgroup": "alarms",
        }

    values = [one.reading for one in incidents]
    texts = [f"Incident {one.number}: {one.reason}" for one in incidents]
    traces = [markers("Alarm", values, texts, color=RED, symbol="circle-open", line={"width": 2})]
    if history.feed.is_machine:
        expected = [one.expected for one in incidents]
        texts = [f"expected {words.reading(value)}" for value in expected]
        traces.append(markers("Expected", expected, texts, color=INK, symbol="diamond"))
    return traces


def _arrows(points: np.ndarray, y_range: list[float], timed: bool) -> Trace:
    """Marks, at a panel's edge, for the wild readings that its range leaves out."""
    above = points["y"] > y_range[1]
    bottom, top = style.padded(y_range[0], y_range[1], -_ARROW_INSET)
    return {
        "name": "Off the chart",
        "x": style.on_axis(points["x"], timed).tolist(),
        "y": np.where(above, top, bottom),
        "mode": "markers",
        "marker": {
            "color": INK,
            "size": 9,
            "symbol": np.where(above, "triangle-up", "triangle-down").tolist(),
        },
        "hoverinfo": "skip",
        "legendgroup": "arrows",
    }
