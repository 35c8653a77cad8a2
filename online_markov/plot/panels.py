"""The strips of a chart: one channel's readings, or the severity."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from online_markov.plot import stretches, style, words
from online_markov.plot.feed import Feed
from online_markov.plot.history import Episode, History
from online_markov.plot.lines import Line
from online_markov.plot.stretches import Stretch
from online_markov.plot.style import AMBER, BAND, BLUE, GREY, INK, RED, Axis, Trace

# Heights, in pixels.
LANE_HEIGHT = 15  # of a row that has a name on the vertical axis
_SENSOR_HEIGHT = 250
_CHANNEL_HEIGHT = 88
_SEVERITY_HEIGHT = 56
_TITLE_HEIGHT = 22

_LONGEST_LANE = 16  # characters in such a name, which leave room for the chart on a phone
_LEAST_SEVERITY = 1.0  # at the top of its axis, so that a calm feed looks calm
_SEVERITY_ROOM = 1.05  # times the highest severity, so that its peak is not cut
_MARGIN = 0.08  # of the readings' range, left free above and below them
_BAND_LEFT_OFF = (
    0.1  # the share of a band's points that may lie outside a panel, as wide ones do in a warm-up
)
_FARTHEST = 1e15  # times the axis: SVG cannot place a marker much further off
_ARROW_INSET = 0.04  # of a panel's height, which keeps an arrow inside it
_MOST_ARROWS = 200  # more would merge into a bar
_MOST_OUTLINED = 50  # an outline keeps a short stretch visible, but many outlines would hide the readings


class Panel(NamedTuple):
    """One strip of a chart.

    A trace with `meta` is left empty, for that column of `line` to fill. The page does so at each zoom.
    """

    title: str
    axis: Axis
    traces: list[Trace]
    height: int
    line: Line | None = None

    @property
    def headroom(self) -> int:
        """The pixels above it that its title takes."""
        return _TITLE_HEIGHT if self.title else 0

    @property
    def annotation(self) -> dict[str, Any]:
        """Its title, which lacks only the `yref` of its axis."""
        place = {"xref": "paper", "x": 0, "xanchor": "left", "y": 1, "yanchor": "bottom"}
        return {"text": self.title, **place, "showarrow": False, "borderpad": 0, "font": {"weight": "bold"}}

    def filled(self, timed: bool) -> list[Trace]:
        """Its traces, with all the points of its line."""
        if self.line is None:
            return self.traces
        points = self.line.points
        x = style.on_axis(points["x"], timed)
        return [one | {"x": x, "y": points[one["meta"]]} if "meta" in one else one for one in self.traces]


def shading(
    ranges: Sequence[Stretch] | Sequence[Episode], colour: str, timed: bool, y_range: Sequence[float]
) -> Trace:
    """A translucent box over each range of x."""
    bottom, top = y_range
    corners = [(one.start, one.start, one.end, one.end) for one in ranges]
    return {
        "x": separated(style.on_axis(corners, timed).tolist()),
        "y": separated([(bottom, top, top, bottom)] * len(ranges)),
        "mode": "lines",
        "fill": "toself",
        "fillcolor": style.translucent(colour, 0.14),
        "line": {"color": style.translucent(colour, 0.25), "width": int(len(ranges) <= _MOST_OUTLINED)},
        "hoverinfo": "skip",
    }


def separated(shapes: Iterable[Iterable[Any]]) -> list[Any]:
    """The coordinates of several shapes as one list, with the None after each that tells Plotly it ends."""
    return [coordinate for shape in shapes for coordinate in (*shape, None)]


def lanes(names: Sequence[str]) -> Axis:
    """An axis with a row for each name, from 0 at the top."""
    ticks = {"tickvals": list(range(len(names))), "ticktext": words.labels(names, _LONGEST_LANE)}
    return style.axis("", range=[len(names) - 0.5, -0.5], fixedrange=True, tickfont={"size": 11}, **ticks)


def _line(column: str, hover: str, **look: Any) -> Trace:
    return {"meta": column, "mode": "lines", "hovertemplate": hover + " %{y}<extra></extra>", **look}


def severity(line: Line) -> Panel:
    """The score of each row."""
    top = _SEVERITY_ROOM * float(np.nanmax(line.points["y"], initial=_LEAST_SEVERITY))
    axis = style.axis("", range=[0, top], fixedrange=True, nticks=3)
    trace = _line("y", "severity", line={"color": GREY, "width": 1})
    return Panel("Severity", axis, [trace], _SEVERITY_HEIGHT, line)


def readings(title: str, place: int, line: Line, outages: list[Stretch], history: History) -> Panel:
    """One channel's readings and alarms, over what was expected. `outages` are those that are its own."""
    feed = history.feed
    channel = feed.channels[place]
    points = line.points[np.isfinite(line.points["y"])]
    if not (muted := history.is_muted(points["x"])).all():
        points = points[~muted]  # so that the zeros of a stopped machine do not flatten the rest
    incidents = [one for one in history.incidents if place in one.channels]
    # A sensor's band shows what was expected, and a machine has none.
    expected = [feed.drawn(one.alarm, place, one.expected(place)) for one in incidents if feed.is_machine]
    height = _CHANNEL_HEIGHT if feed.is_machine else _SENSOR_HEIGHT
    look = {"color": BLUE, "width": 1.2, "shape": "hv" if channel.labels else "linear"}
    traces = []
    if channel.labels:
        axis = lanes(channel.labels)
        height = max(height, LANE_HEIGHT * len(channel.labels))
    else:
        heights = np.append(points["y"], expected)
        axis = style.axis("", range=style.bulk(heights[np.isfinite(heights)], _MARGIN), hoverformat=".12~g")
        axis["showticklabels"] = bool(len(points))
    # Without band=True, only alarms have a band.
    if len(banded := points[points["low"] < points["high"]]) > history.alarms:
        axis["range"] = _with_room_for_band(axis["range"], banded)
        traces += _band()
    y_range = sorted(axis["range"])
    if outages:
        traces.append(shading(outages, AMBER, feed.timed, y_range) | {"name": stretches.GAP})
    traces += _limits(place, y_range, feed)
    traces.append(_line("y", "reading", name="Reading", legendgroup="readings", line=look))
    if incidents:
        traces += _alarms(incidents, np.array(expected), place, y_range, feed)
    if np.isfinite(points["expected"]).any():
        dashes = {"color": INK, "width": 1, "dash": "dot"}
        traces.append(_line("expected", "expected", name="Expected", legendgroup="expected", line=dashes))
    if len(beyond := points[(points["y"] < y_range[0]) | (points["y"] > y_range[1])]):
        traces.append(_arrows(beyond[:_MOST_ARROWS], y_range, feed.timed))
    if channel.is_counter:
        title = f"{title}: rise {feed.per_step}" if title else f"Rise {feed.per_step}"
    return Panel(title, axis, traces, height, line)


def _band() -> list[Trace]:
    edge = {"line": {"width": 0}, "legendgroup": "band"}
    fill = {"name": "Expected (99%)", "fill": "tonexty", "fillcolor": BAND}
    return [_line("low", "expected from", **edge), _line("high", "expected up to", **fill, **edge)]


def _limits(place: int, y_range: list[float], feed: Feed) -> list[Trace]:
    """A line at each limit. A counter's limits are on its total, which is not drawn."""
    channel = feed.channels[place]
    levels = [one for one in channel.limits if abs(one / _FARTHEST) < np.abs(y_range).max()]
    if not levels or channel.is_counter:
        return []
    levels = [level - float(feed.turns(place, level)) for level in levels]
    trace = {
        "name": "Limit",
        "x": separated([style.on_axis(feed.span, feed.timed).tolist()] * len(levels)),
        "y": separated((level, level) for level in levels),
        "mode": "lines",
        "line": {"color": RED, "width": 1, "dash": "dash"},
        "hoverinfo": "skip",
        "legendgroup": "limits",
    }
    return [trace]


def _with_room_for_band(y_range: list[float], points: np.ndarray) -> list[float]:
    """Widen a range to hold most of the band, but leave the readings at least half of the height."""
    bottom, top = y_range
    room = (top - bottom) / 2
    low = np.quantile(points["low"], _BAND_LEFT_OFF, method="lower").clip(bottom - room, bottom)
    high = np.quantile(points["high"], 1 - _BAND_LEFT_OFF, method="higher").clip(top, top + room)
    return [float(low), float(high)]


def _alarms(
    incidents: list[Episode], expected: np.ndarray, channel: int, y_range: list[float], feed: Feed
) -> list[Trace]:
    """A ring on the reading at each alarm. A diamond marks the expected value, where there is one."""
    rows = np.array([one.alarm for one in incidents])

    def markers(name: str, y: np.ndarray, texts: list[str], **marker: Any) -> Trace:
        return {
            "name": name,
            "x": style.on_axis(rows["x"], feed.timed).tolist(),
            "y": np.where(np.abs(y / _FARTHEST) > np.abs(y_range).max(), np.nan, y),
            "text": texts,
            "customdata": [one.number for one in incidents],
            "mode": "markers",
            "marker": {"size": 9, **marker},
            "hovertemplate": "%{text}<extra></extra>",
            "legendgroup": name.lower(),
        }

    values = feed.drawn(rows, channel, rows["values"][:, channel])
    texts = [f"Incident {one.number}: {one.reason}" for one in incidents]
    traces = [markers("Alarm", values, texts, color=RED, symbol="circle-open", line={"width": 2})]
    if np.isfinite(expected).any():
        texts = [f"expected at the alarm {words.reading(value)}" for value in expected]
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
