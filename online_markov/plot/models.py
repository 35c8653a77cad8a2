"""What `.plot()` draws for each model."""

import heapq
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np
import plotly.graph_objects as go

from online_markov.plot import chart, frames, style, words
from online_markov.plot.feed import Feed
from online_markov.plot.heat import heat_map
from online_markov.plot.history import Episode, History
from online_markov.plot.style import BAND, BLUE, RED, Trace, axis, figure

if TYPE_CHECKING:
    from online_markov import Fleet, MarkovDetector, MarkovForecaster, TransitionDensity
    from online_markov.detect.verdict import Incident, Verdicts

_POINTS = 20_000  # in a figure; a browser draws many more only slowly
_INCIDENTS = 1_000  # marked in a figure
_STACKED = 8  # channels; more would not fit on a screen
_CAPTIONS = 8  # the worst incidents have their reasons written above them
_CAPTION_WIDTH = 0.12  # of the time axis
_FANS = {0.99: "#e3edf8", 0.9: "#bcd5ef", 0.5: "#86b2e0"}  # the colour of each forecast band
_BAR_HEIGHT = 22  # pixels


def density(model: "TransitionDensity", change: bool | None) -> go.Figure:
    """The transition density as a heat map."""
    return go.Figure(heat_map(model, change))


def forecast(model: "MarkovForecaster", horizon: int, xs: Any) -> go.Figure:
    """The next reading's density, beside the bands of the readings after it."""
    ahead = model.forecast_dist(horizon, xs)
    if not ahead:
        raise ValueError(f"horizon must be at least 1, not {horizon!r}")
    steps = np.arange(1, len(ahead) + 1)
    traces = [trace for level in _FANS for trace in _fan(ahead, steps, level)]
    medians = [one.ppf(0.5) for one in ahead]
    traces.append({"name": "Median", "x": steps, "y": medians, "line": {"color": BLUE}})

    # Evenly spaced points draw the tails, and quantiles catch any narrow peak.
    first = ahead[0]
    points = np.union1d(np.linspace(*first.interval(0.995), 300), first.ppf(np.linspace(0.01, 0.99, 200)))
    look = {"mode": "lines", "fill": "tozerox", "fillcolor": BAND, "line": {"color": BLUE}, "xaxis": "x2"}
    traces.append({"name": "Next reading", "x": first.pdf(points), "y": points, "showlegend": False, **look})
    left = axis("Density of the next reading", domain=[0, 0.25], rangemode="tozero", nticks=3)
    right = axis("Steps ahead", domain=[0.3, 1])
    return go.Figure(figure(traces, right, axis("Reading", anchor="x2"), xaxis2=left))


def _fan(ahead: list[Any], steps: np.ndarray, level: float) -> list[Trace]:
    """One band of a forecast. It is flat over each step, so that a single step shows too."""
    low, high = np.array([one.interval(level) for one in ahead]).T.repeat(2, axis=1)
    look = {
        "x": np.column_stack([steps - 0.5, steps + 0.5]).ravel(),
        "mode": "lines",
        "line": {"width": 0},
        "name": f"{level:.0%}",
        "legendgroup": f"{level:.0%}",
    }
    return [
        {"y": low, "showlegend": False, **look},
        {"y": high, "fill": "tonexty", "fillcolor": _FANS[level], **look},
    ]


def verdicts(judged: "Verdicts", values: Any, t: Any, name: Hashable, settings: frames.Settings) -> go.Figure:
    """The report's chart, for readings and their verdicts."""
    feed, given, zone = frames.read(judged, values, t, name, settings)
    history = History(feed, _INCIDENTS)
    channels = [channel for channel in history.channels_by_severity() if channel in given][:_STACKED]
    drawn = chart.chart(history, channels, _POINTS, zone).stacked(feed.timed)
    layout = drawn["layout"]
    layout["annotations"] += _captions(history.incidents, feed)
    if not feed.is_machine:
        layout["yaxis2"]["title"] = {"text": words.label(feed.channels[0].name)}
    if len(channels) < len(given):
        layout["xaxis"]["title"]["text"] += (
            f"<br>{len(channels)} of {len(given)} channels; pick another with name="
        )
    return go.Figure(drawn)


def _captions(incidents: list[Episode], feed: Feed) -> list[dict[str, Any]]:
    """The reasons of the worst few incidents, where they will not overlap."""
    width = _CAPTION_WIDTH * (feed.span[1] - feed.span[0])
    chosen: list[Episode] = []
    for incident in incidents[:_CAPTIONS]:
        if all(abs(incident.start - other.start) > width for other in chosen):
            chosen.append(incident)
    look = {"y": 1, "yref": "paper", "yanchor": "top", "showarrow": False, "font": {"color": RED, "size": 11}}
    return [{"x": style.on_axis(one.start, feed.timed).item(), "text": one.reason, **look} for one in chosen]


def detector(model: "MarkovDetector") -> go.Figure:
    """The incidents that a detector remembers, by time and severity, with a colour for each reason."""
    incidents = model.incidents
    timed = bool(incidents) and all(np.isfinite(one.start_time) for one in incidents)
    traces = []
    for reason in dict.fromkeys(one.reason for one in incidents):
        alike = [one for one in incidents if one.reason == reason]
        traces.append(
            {
                "name": reason,
                "x": style.on_axis([one.start_time if timed else one.start for one in alike], timed),
                "y": [one.score for one in alike],
                "text": [_describe(one) for one in alike],
                "mode": "markers",
                "marker": {"size": 11},
                "hovertemplate": "%{text}<extra></extra>",
            }
        )
    severity = axis("Severity", rangemode="tozero")
    layout = {"showlegend": True, "annotations": _note_if_none(incidents)}
    return go.Figure(figure(traces, style.time_axis(timed), severity, **layout))


def fleet(sensors: "Fleet", top: int) -> go.Figure:
    """The sensors with the worst remembered incidents."""
    if not isinstance(top, int | np.integer) or top < 1:
        raise ValueError(f"top must be a whole number from 1, not {top!r}")
    found = ((key, sensors[key].incidents) for key in list(sensors))
    each = ((key, max(incidents, key=lambda one: one.score)) for key, incidents in found if incidents)
    worst = heapq.nlargest(top, each, key=lambda pair: pair[1].score)
    places = list(range(len(worst)))  # not the names, since the keys 7 and "7" would share a bar
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": [one.score for _, one in worst],
        "y": places,
        "text": [one.reason for _, one in worst],
        "hovertext": [_describe(one) for _, one in worst],
        "hovertemplate": "%{hovertext}<extra></extra>",
        "marker": {"color": RED},
    }
    names = axis("", tickvals=places, ticktext=words.labels(key for key, _ in worst), autorange="reversed")
    layout = {"height": max(240, 100 + _BAR_HEIGHT * len(worst)), "annotations": _note_if_none(worst)}
    return go.Figure(figure([bars], axis("Severity of the worst incident"), names, **layout))


def _describe(incident: "Incident") -> str:
    timed = bool(np.isfinite(incident.start_time))
    start = words.when(incident.start_time, True) if timed else f"reading {incident.start:,}"
    channel = "" if incident.channel is None else f" in {words.label(incident.channel)}"
    return f"Incident {incident.number}: {incident.reason}{channel}<br>from {start}"


def _note_if_none(incidents: list[Any]) -> list[dict[str, Any]]:
    note = {
        "text": "No incidents",
        "showarrow": False,
        "xref": "paper",
        "yref": "paper",
        "font": {"size": 18},
    }
    return [] if incidents else [note]
