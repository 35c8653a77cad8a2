"""What the page shows of one sensor or machine. Places on the time axis are in the page's units."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from online_markov.plot import chart, stretches, words
from online_markov.plot.calibration import calibration
from online_markov.plot.feed import Feed
from online_markov.plot.heat import heat_map
from online_markov.plot.history import History
from online_markov.plot.panels import Panel
from online_markov.plot.report import chance, incident, tables
from online_markov.plot.report.overview import Sensor
from online_markov.plot.report.packing import Deflated
from online_markov.plot.stretches import Stretch
from online_markov.plot.style import Figure

if TYPE_CHECKING:
    from online_markov.density.estimator import TransitionDensity

_CHANNELS_AT_FIRST = 3  # of a machine, under its timeline, until an incident is chosen
_FEWEST_PAIRS = 30  # of readings in a row, for a heat map
_FAINTEST = 1e-4  # of the heat map's darkest colour: a fainter cell looks blank
_HEAT_LEVELS = 256  # for each power of two: finer steps of colour cannot be seen


def describe(
    sensor: Sensor, points: int, most: int, zone: str, new_density: Callable[[], "TransitionDensity"]
) -> dict[str, Any]:
    """All that the page needs of a sensor.

    Parameters
    ----------
    sensor
        The sensor.
    points
        About how many points its channels keep, in all.
    most
        The number of incidents to list, and of stretches of each kind.
    zone
        The time zone to name on the axis.
    new_density
        Makes the model that the heat map is learned by.
    """
    history = History(sensor.history.feed, most)
    feed = history.feed
    unit = 1e3 if feed.timed else 1  # JavaScript counts time in milliseconds
    in_order = history.channels_by_severity()
    drawn = chart.chart(history, in_order, points, zone)
    reasons = {reason for one in history.incidents for reason in (one.reason, one.first_reason)}
    numeric = [place for place in in_order if not feed.channels[place].labels]
    return {
        "name": sensor.name,
        "backdrop": Deflated(drawn.backdrop),
        "timeline": drawn.timeline and _panel(drawn.timeline, unit),
        "channels": [
            _panel(drawn.channels[place], unit) | {"name": channel.name}
            for place, channel in enumerate(feed.channels)
        ],
        "severity": _panel(drawn.severity, unit),
        "worstChannels": in_order[:_CHANNELS_AT_FIRST],
        "chartNote": _chart_note(history, drawn),
        "incidents": Deflated([incident.describe(one, feed, unit) for one in history.incidents]),
        "incidentNote": _incident_note(history),
        "meanings": {reason: text for reason, text in words.MEANINGS.items() if reason in reasons},
        "revised": any(one.reason != one.first_reason for one in history.incidents),
        "stretches": Deflated(_stretches(history, drawn, unit)),
        "heat": _heat(history, numeric[0], new_density()) if numeric else None,
        "noHeat": "There are too few readings in a row to tell." if numeric else "States have no heat map.",
        "calibration": calibration(history, sensor.chance) if history.judged else None,
        "rateNote": _rate_note(sensor),
    }


def _panel(panel: Panel, unit: float) -> dict[str, Any]:
    """A panel, with its line's places and levels, and those of its columns that some trace draws."""
    line = None
    if panel.line:
        points = panel.line.points
        line = {"x": points["x"] * unit, "levels": panel.line.levels}
        line |= {one["meta"]: points[one["meta"]] for one in panel.traces if "meta" in one}
    sizes = {"height": panel.height, "headroom": panel.headroom}
    return {
        "title": panel.annotation,
        "axis": panel.axis,
        "traces": Deflated(panel.traces),
        "line": line,
        **sizes,
    }


def _stretches(history: History, drawn: chart.Chart, unit: float) -> list[dict[str, Any]]:
    """The stretches of the whole feed, and then the outages of single channels."""
    feed = history.feed
    found = [_stretch(one, feed, unit) for one in history.stretches]
    for place, outages in drawn.outages.items():
        found += [_stretch(one, feed, unit, place) for one in outages]
    return found


def _stretch(stretch: Stretch, feed: Feed, unit: float, channel: int | None = None) -> dict[str, Any]:
    # An outage lies between two readings, while other stretches include those at their ends.
    is_outage = stretch.kind in stretches.OUTAGES
    length = (words.duration if is_outage else words.lasting)(stretch.length, feed.timed)
    cells = [
        stretch.kind,
        "all" if channel is None else feed.channels[channel].name,
        tables.moment(stretch.start, feed),
        tables.moment(stretch.end, feed),
        tables.number(length, stretch.length),
    ]
    return {
        "range": [stretch.start * unit, stretch.end * unit],
        "channel": channel,
        "cells": cells,
        "caption": f"{stretch.kind}: {'2 h drawn as 1' if stretch.kind == stretches.REPEATED else length}",
        "color": chart.STRETCH_LOOKS[stretch.kind][1],
        "listed": stretch.kind not in (stretches.WARM_UP, stretches.REPEATED),
    }


def _chart_note(history: History, drawn: chart.Chart) -> str:
    feed = history.feed
    lines = [panel.line for panel in drawn.channels.values() if panel.line]
    notes = []
    if any(line.thinned for line in lines):
        notes.append("Ordinary stretches are thinned to their highs and lows.")
    if not all(feed.covers(line.points["x"]).all() for line in lines):
        notes.append("Some readings have times far from the rest. Zoom out to find them.")
    if history.has_more_stretches:
        notes.append("Only the longest gaps and muted stretches are marked and listed.")
    return " ".join(notes)


def _incident_note(history: History) -> str:
    if history.incident_count > len(history.incidents):
        return f"The worst {len(history.incidents):,} of {history.incident_count:,} are listed and marked."
    if history.incidents:
        return "The most severe first. Choose one to zoom to it."
    if history.judged:
        return "None. Nothing was odd enough for an alarm."
    if not history.present:
        return "None. It never reported a reading."
    if history.muted:
        return "None. It was muted or warming up throughout."
    return "None. There were too few readings to judge, so it was still warming up."


def _rate_note(sensor: Sensor) -> str:
    history = sensor.history
    if not history.judged:
        return "No reading was judged."
    at_most = (
        " at most, given the departures that are silenced" if chance.is_upper_limit(history.feed) else ""
    )
    return (
        f"{words.count(history.alarms, 'alarm')} in {words.count(history.judged, 'judged reading')}, where "
        f"chance alone would raise {words.chance(sensor.chance)}{at_most}. The curves count odd readings: "
        "a healthy feed follows the dotted line or stays under it, and faults lift the left end."
    )


def _heat(history: History, channel: int, density: "TransitionDensity") -> Figure | None:
    """A heat map, learned outside incidents and muted stretches. Its heights are rounded, to compress."""
    feed = history.feed
    for rows in feed.chunks():
        values = feed.drawn(rows, channel, rows["values"][:, channel])
        density.learn_many(np.where((rows["incident"] > 0) | rows["muted"], np.nan, values))
    if density.n < _FEWEST_PAIRS:
        return None
    name = feed.channels[channel].name if feed.is_machine else "Reading"
    if feed.channels[channel].is_counter:
        name = f"Rise of {name}" if feed.is_machine else "Rise"
    heat = heat_map(density, name=name)
    trace = heat["data"][0]
    mantissa, power = np.frexp(np.where(trace["z"] < _FAINTEST * trace["zmax"], 0, trace["z"]))
    trace["z"] = np.ldexp(np.rint(mantissa * _HEAT_LEVELS) / _HEAT_LEVELS, power)
    return heat
