"""A machine's incidents over all its channels: a lane for each channel, and a bar where it took part."""

from collections.abc import Mapping, Sequence
from typing import Any

from online_markov.plot import panels, stretches, style, words
from online_markov.plot.history import Episode, History
from online_markov.plot.panels import Panel
from online_markov.plot.stretches import Stretch
from online_markov.plot.style import AMBER, PALE_RED, RED, Trace

_MOST_LANES = 20  # more would push the readings off the screen, so the last lane takes all other channels
_BAR_HEIGHT = 9  # pixels


def timeline(history: History, outages: Mapping[int, list[Stretch]]) -> Panel:
    """The timeline. `outages` has those of single channels."""
    feed = history.feed
    # Channels with something to show get their lanes first, and the lanes then follow the log's order.
    active = {channel for one in history.incidents for channel in one.involved}
    by_claim = sorted(history.channels_by_severity(), key=lambda one: not (one in active or outages.get(one)))
    own = sorted(by_claim if len(by_claim) <= _MOST_LANES else by_claim[: _MOST_LANES - 1])
    names = [feed.channels[channel].name for channel in own]
    if len(own) < len(by_claim):
        names.append(f"{len(by_claim) - len(own)} others")
    lane_of = dict.fromkeys(by_claim, len(own)) | {channel: lane for lane, channel in enumerate(own)}

    gaps = [(lane_of[channel], one) for channel, its in outages.items() for one in its]
    others = [(lane_of[channel], one) for one in history.incidents for channel in one.involved[1:]]
    leading = [(lane_of[one.channel], one) for one in history.incidents]
    texts = [
        f"Incident {one.number}: {one.reason} in {words.label(feed.channels[one.channel].name)}"
        for one in history.incidents
    ]
    clickable = {
        "text": panels.separated(zip(texts, texts, strict=True)),
        "customdata": panels.separated((one.number, one.number) for one in history.incidents),
        "hoverinfo": "text",
    }
    traces = [
        _bars(stretches.GAP, gaps, style.translucent(AMBER, 0.4), feed.timed),
        _bars("Took part", others, PALE_RED, feed.timed),
        _bars("Raised it", leading, RED, feed.timed) | clickable,
    ]
    # Plotly draws an axis only if some trace is on it, and a calm machine has no bars.
    shown = [one for one in traces if one["x"]] or [{"x": [], "y": []}]
    return Panel("Incidents by channel", panels.lanes(names), shown, panels.LANE_HEIGHT * len(names))


def _bars(name: str, bars: Sequence[tuple[int, Any]], colour: str, timed: bool) -> Trace:
    """A bar for each lane and range. The ticks at its ends keep a short one visible."""
    ranges: list[Episode | Stretch] = [one for _, one in bars]
    return {
        "name": name,
        "x": panels.separated(style.on_axis([(one.start, one.end) for one in ranges], timed).tolist()),
        "y": panels.separated((lane, lane) for lane, _ in bars),
        "mode": "lines+markers",
        "line": {"color": colour, "width": _BAR_HEIGHT},
        "marker": {"symbol": "line-ns", "size": _BAR_HEIGHT - 2, "line": {"color": colour, "width": 3}},
        "hoverinfo": "skip",
    }
