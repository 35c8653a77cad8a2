"""The chart of a feed: panels stacked on one time axis, over a backdrop that shades incidents and outages.

There is a panel for the readings of each channel, and one for severity. A machine also has a timeline.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from online_markov.plot import panels, stretches, style, words
from online_markov.plot.history import History
from online_markov.plot.lines import lines
from online_markov.plot.panels import Panel
from online_markov.plot.stretches import Stretch
from online_markov.plot.style import AMBER, BLUE, GREY, PURPLE, RED, Figure
from online_markov.plot.timeline import timeline

CAPTION_HEIGHT = 34  # pixels above the panels: a row for the reasons of incidents, and one for stretches
FRAME_HEIGHT = 90  # pixels for a row of the legend, and the time axis
_LONGEST_TITLE = 40  # characters that fit above a panel on a phone
_TIME_MARGIN = 0.005  # of the span at each end, so that a first or last marker is whole
_WHOLE_HEIGHT = (0, 1)  # the range of the backdrop's hidden axis

# The name in the legend, and the colour, of each kind of stretch.
STRETCH_LOOKS = {
    stretches.WARM_UP: (stretches.WARM_UP, GREY),
    stretches.REPEATED: (stretches.REPEATED, BLUE),
    stretches.MUTED: (stretches.MUTED, PURPLE),
    **dict.fromkeys(stretches.OUTAGES, (stretches.GAP, AMBER)),
}


class Chart(NamedTuple):
    """All that can be shown of a feed. The page stacks the panels that a view needs, in scripts/chart.js."""

    backdrop: Figure
    timeline: Panel | None
    channels: dict[int, Panel]  # by their places in `Feed.channels`
    severity: Panel
    outages: dict[int, list[Stretch]]  # of each channel, apart from those that all share

    def stacked(self, timed: bool) -> Figure:
        """A figure of all the panels, with all their points. Their axes are y2, y3 and so on from the top."""
        shown = [one for one in (self.timeline, *self.channels.values(), self.severity) if one]
        data = list(self.backdrop["data"])
        layout = self.backdrop["layout"] | {"annotations": []}
        top = sum(panel.headroom + panel.height for panel in shown)
        total = top + CAPTION_HEIGHT
        for number, panel in enumerate(shown, 2):  # the backdrop has the first axis
            top -= panel.headroom
            layout[f"yaxis{number}"] = panel.axis | {"domain": [(top - panel.height) / total, top / total]}
            top -= panel.height
            if panel.title:
                layout["annotations"].append(panel.annotation | {"yref": f"y{number} domain"})
            data += [trace | {"yaxis": f"y{number}"} for trace in panel.filled(timed)]

        named: set[Any] = set()
        for place, trace in enumerate(data):  # like traces in several panels get one entry in the legend
            data[place] = trace | {"showlegend": "name" in trace and trace["name"] not in named}
            named.add(trace.get("name"))
        return {"data": data, "layout": layout | {"height": total + FRAME_HEIGHT}}


def chart(history: History, channels: Sequence[int], points: int, zone: str = "") -> Chart:
    """Draw a feed.

    Parameters
    ----------
    history
        The feed and its incidents.
    channels
        The places in `Feed.channels` of those that get a panel.
    points
        About how many points their lines keep, in all.
    zone
        The time zone to name on the axis.

    Returns
    -------
    Chart
    """
    feed = history.feed
    readings, severity = lines(history, channels, points)
    titles = words.labels((one.name for one in feed.channels), _LONGEST_TITLE) if feed.is_machine else [""]
    outages = {channel: history.own_outages(line.holes) for channel, line in readings.items()}
    return Chart(
        _backdrop(history, zone),
        timeline(history, outages) if feed.is_machine else None,
        {one: panels.readings(titles[one], one, readings[one], outages[one], history) for one in channels},
        panels.severity(severity),
        outages,
    )


def _backdrop(history: History, zone: str) -> Figure:
    """The time axis, and shading that runs behind all panels."""
    timed = history.feed.timed
    traces = []
    for name, colour in dict.fromkeys(STRETCH_LOOKS.values()):
        if alike := [one for one in history.stretches if STRETCH_LOOKS[one.kind][0] == name]:
            traces.append(panels.shading(alike, colour, timed, _WHOLE_HEIGHT) | {"name": name})
    if history.incidents:
        traces.append(panels.shading(history.incidents, RED, timed, _WHOLE_HEIGHT) | {"legendgroup": "alarm"})
    first, last = history.feed.span
    x_range = style.padded(first, last, _TIME_MARGIN) if first < last else [first - 1, last + 1]
    x_axis = style.time_axis(timed, zone, range=style.on_axis(x_range, timed).tolist())
    if history.feed.is_undated:
        x_axis |= style.undated_formats(last)
    y_axis = {"range": _WHOLE_HEIGHT, "visible": False, "fixedrange": True}
    return style.figure(traces, x_axis, y_axis, hovermode="x unified")
