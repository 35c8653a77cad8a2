"""What `.plot()` draws for each model."""

import heapq
import reprlib
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np
import plotly.graph_objects as go

from online_markov._core.inputs import as_readings, as_times
from online_markov.detect.verdict import Incident, Verdicts
from online_markov.plot import figures, words
from online_markov.plot.figures import BAND, BLUE, RED, axis, figure
from online_markov.plot.series import Series, as_rows

if TYPE_CHECKING:
    from online_markov import Fleet, MarkovDetector, MarkovForecaster, TransitionDensity

_POINTS, _INCIDENTS = 20_000, 1_000
_FANS = {0.99: "#e3edf8", 0.9: "#bcd5ef", 0.5: "#86b2e0"}


def density(model: "TransitionDensity", change: bool | None) -> go.Figure:
    from online_markov.plot.heat import heat_map

    return go.Figure(heat_map(model, change))


def forecast(model: "MarkovForecaster", horizon: int, xs: Any) -> go.Figure:
    """The next reading's density, beside the bands of the readings after it."""
    ahead = model.forecast_dist(horizon, xs)
    if not ahead:
        raise ValueError(f"horizon must be at least 1, not {horizon!r}")
    steps = np.arange(1, len(ahead) + 1)
    edges = np.column_stack([steps - 0.5, steps + 0.5]).ravel()  # flat over each step, so that one shows too
    traces: list[dict[str, Any]] = []
    for level, colour in _FANS.items():
        low, high = np.array([one.interval(level) for one in ahead]).T.repeat(2, axis=1)
        look = {
            "x": edges,
            "mode": "lines",
            "line": {"width": 0},
            "name": f"{level:.0%}",
            "legendgroup": colour,
        }
        traces += [
            {"y": low, "showlegend": False, **look},
            {"y": high, "fill": "tonexty", "fillcolor": colour, **look},
        ]
    medians = [one.ppf(0.5) for one in ahead]
    traces.append({"name": "Median", "x": steps, "y": medians, "line": {"color": BLUE}})
    first, (bottom, top) = ahead[0], ahead[0].interval(0.995)
    points = np.union1d(np.linspace(bottom, top, 300), first.ppf(np.linspace(0.01, 0.99, 200)))
    look = {"mode": "lines", "fill": "tozerox", "fillcolor": BAND, "line": {"color": BLUE}, "xaxis": "x2"}
    traces.append({"name": "Next reading", "x": first.pdf(points), "y": points, "showlegend": False, **look})
    left = axis("Density of the next reading", domain=[0, 0.25], rangemode="tozero", nticks=3)
    right = axis("Steps ahead", domain=[0.3, 1])
    return go.Figure(figure(traces, right, axis("Reading", anchor="x2"), xaxis2=left))


def verdicts(judged: Verdicts, values: Any, t: Any, name: Hashable) -> go.Figure:
    readings = as_readings(values)
    if len(readings) != len(judged):
        raise ValueError(f"there are {len(judged)} verdicts but {len(readings)} readings")
    timed = t is not None
    rows = as_rows(as_times(t, len(readings)) if timed else np.arange(len(readings)), readings, judged)
    if len(judged.channels) > 1:
        if name not in judged.channels:
            raise ValueError(
                f"say which channel these readings are: name= one of {reprlib.repr(judged.channels)}"
            )
        others = judged.records["channel"] != judged.channels.index(name)
        rows["low"][others] = rows["high"][others] = np.nan  # a verdict's band is that of its oddest channel
    band = len(judged.channels) == 1 and np.isfinite(rows["low"][~rows["alarm"]]).any()
    # Verdicts do not carry their detector's threshold, but no alarm lies above it.
    series = Series(lambda: [rows], rows["p_value"][rows["alarm"]].max(initial=0), _POINTS, _INCIDENTS)
    drawn = figures.readings(series, timed, "" if name is None else str(name), band=bool(band))
    x, columns = words.on_axis(series.rows["x"], timed), figures.columns(series)
    for trace in drawn["data"]:
        if "meta" in trace:
            trace.update(x=x, y=columns[trace["meta"]])
    return go.Figure(drawn)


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
                "x": words.on_axis([one.start_time if timed else one.start for one in alike], timed),
                "y": [one.score for one in alike],
                "text": [_describe(one) for one in alike],
                "mode": "markers",
                "marker": {"size": 11},
                "hovertemplate": "%{text}<extra></extra>",
            }
        )
    y = axis("Severity", rangemode="tozero")
    return go.Figure(figure(traces, figures.time_axis(timed), y, showlegend=True, **_unless(incidents)))


def fleet(sensors: "Fleet", top: int) -> go.Figure:
    """The sensors with the worst remembered incidents."""
    if not isinstance(top, int | np.integer) or top < 1:
        raise ValueError(f"top must be a whole number from 1, not {top!r}")
    found = ((key, sensors[key].incidents) for key in list(sensors))
    each = ((key, max(incidents, key=lambda one: one.score)) for key, incidents in found if incidents)
    worst: list[tuple[Hashable, Incident]] = heapq.nlargest(top, each, key=lambda pair: pair[1].score)
    places = list(range(len(worst)))  # not the names, which may look alike once shortened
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
    names = axis("", tickvals=places, ticktext=[words.label(key) for key, _ in worst], autorange="reversed")
    height = max(240, 100 + 22 * len(worst))
    return go.Figure(
        figure([bars], axis("Severity of the worst incident"), names, height=height, **_unless(worst))
    )


def _describe(incident: Incident) -> str:
    timed = bool(np.isfinite(incident.start_time))
    start = words.when(incident.start_time, True) if timed else f"reading {incident.start:,}"
    channel = "" if incident.channel is None else f" in {words.label(incident.channel)}"
    return f"Incident {incident.number}: {incident.reason}{channel}<br>from {start}"


def _unless(incidents: list[Any]) -> dict[str, Any]:
    note = {
        "text": "No incidents",
        "showarrow": False,
        "xref": "paper",
        "yref": "paper",
        "font": {"size": 18},
    }
    return {} if incidents else {"annotations": [note]}
