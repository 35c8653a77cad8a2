"""What the page shows of one sensor. Places on the time axis are in the page's units."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from online_markov.plot import chart, stretches, words
from online_markov.plot.calibration import calibration
from online_markov.plot.feed import Feed
from online_markov.plot.heat import heat_map
from online_markov.plot.history import Episode, History
from online_markov.plot.report import tables
from online_markov.plot.report.overview import Sensor
from online_markov.plot.report.packing import Deflated
from online_markov.plot.stretches import Stretch
from online_markov.plot.style import Figure

if TYPE_CHECKING:
    from online_markov.density.estimator import TransitionDensity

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
        About how many points each of its lines keeps.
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
    drawn = chart.chart(history, [0], points, zone)
    reasons = {reason for one in history.incidents for reason in (one.reason, one.first_reason)}
    return {
        "name": sensor.name,
        "figure": drawn.figure,
        "lines": {axis_id: _line(drawn, axis_id, unit) for axis_id in drawn.lines},
        "chartNote": _chart_note(history, drawn),
        "incidents": Deflated([_incident(one, feed, unit) for one in history.incidents]),
        "incidentNote": _incident_note(history),
        "meanings": {reason: text for reason, text in words.MEANINGS.items() if reason in reasons},
        "revised": any(one.reason != one.first_reason for one in history.incidents),
        "stretches": Deflated([_stretch(one, feed, unit) for one in history.stretches]),
        "heat": _heat(history, new_density()),
        "calibration": calibration(history, sensor.chance) if history.judged else None,
        "rateNote": _rate_note(sensor),
    }


def _line(drawn: chart.Chart, axis_id: str, unit: float) -> dict[str, np.ndarray]:
    """A line's places and levels, and those of its columns that some trace draws."""
    line = drawn.lines[axis_id]
    used = [one["meta"] for one in drawn.figure["data"] if "meta" in one and one["yaxis"] == axis_id]
    return {"x": line.points["x"] * unit, "levels": line.levels} | {name: line.points[name] for name in used}


def _incident(incident: Episode, feed: Feed, unit: float) -> dict[str, Any]:
    length = incident.end - incident.start
    reason = incident.reason
    if incident.first_reason != reason:
        reason += f" (at first: {incident.first_reason})"
    cells = [
        tables.counted(incident.number),
        tables.moment(incident.start, feed),
        tables.number(words.lasting(length, feed.timed), length),
        reason,
        tables.reading(incident.reading),
        tables.number(words.band(incident.alarm), incident.alarm["low"]),
        tables.severity(incident.score),
    ]
    return {
        "number": incident.number,
        "reason": incident.reason,
        "range": [incident.start * unit, incident.end * unit],
        "cells": cells,
        "story": _story(incident, feed),
    }


def _story(incident: Episode, feed: Feed) -> str:
    """What happened, in a few sentences."""
    opening = f"At {'' if feed.timed else 'reading '}{feed.when(incident.start)}, the sensor"
    value = words.reading(incident.reading)
    if np.isnan(incident.reading):
        sentences = [f"{opening} gave no reading."]
    elif np.isnan(incident.alarm["low"]):
        sentences = [f"{opening} read {value}."]
    elif incident.alarm["low"] <= incident.reading <= incident.alarm["high"]:
        sentences = [f"{opening} read {value}, which by itself was not odd."]
    else:
        sentences = [f"{opening} read {value}, where {words.band(incident.alarm)} was expected."]
    if incident.end > incident.start:
        sentences.append(
            f"Odd readings went on for {words.lasting(incident.end - incident.start, feed.timed)}."
        )
    if incident.first_reason != incident.reason:
        sentences.append(f"The alarm said “{incident.first_reason}”, before later readings showed more.")
    return " ".join(sentences)


def _stretch(stretch: Stretch, feed: Feed, unit: float) -> dict[str, Any]:
    # An outage lies between two readings, while the warm-up includes those at its ends.
    is_outage = stretch.kind in stretches.OUTAGES
    length = (words.duration if is_outage else words.lasting)(stretch.length, feed.timed)
    cells = [
        stretch.kind,
        tables.moment(stretch.start, feed),
        tables.moment(stretch.end, feed),
        tables.number(length, stretch.length),
    ]
    return {
        "range": [stretch.start * unit, stretch.end * unit],
        "cells": cells,
        "caption": f"{stretch.kind}: {length}",
        "color": chart.STRETCH_LOOKS[stretch.kind][1],
        "listed": is_outage,
    }


def _chart_note(history: History, drawn: chart.Chart) -> str:
    feed = history.feed
    lines = drawn.lines.values()
    notes = []
    if any(line.thinned for line in lines):
        notes.append("Ordinary stretches are thinned to their highs and lows.")
    if not all(feed.covers(line.points["x"]).all() for line in lines):
        notes.append("Some readings have times far from the rest. Zoom out to find them.")
    if history.has_more_gaps:
        notes.append("Only the longest gaps are marked and listed.")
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
    return "None. There were too few readings to judge, so it was still warming up."


def _rate_note(sensor: Sensor) -> str:
    history = sensor.history
    if not history.judged:
        return "No reading was judged."
    at_most = " at most, given the departures that are silenced" if sensor.rules.silences else ""
    return (
        f"{words.count(history.alarms, 'alarm')} in {words.count(history.judged, 'judged reading')}, where "
        f"chance alone would raise {words.chance(sensor.chance)}{at_most}. The curves count odd readings: "
        "a healthy feed follows the dotted line or stays under it, and faults lift the left end."
    )


def _heat(history: History, density: "TransitionDensity") -> Figure | None:
    """The heat map, learned outside incidents. Its heights are rounded, so that they compress."""
    for rows in history.feed.chunks():
        density.learn_many(np.where(rows["incident"] > 0, np.nan, rows["values"][:, 0]))
    if density.n < _FEWEST_PAIRS:
        return None
    heat = heat_map(density)
    trace = heat["data"][0]
    mantissa, power = np.frexp(np.where(trace["z"] < _FAINTEST * trace["zmax"], 0, trace["z"]))
    trace["z"] = np.ldexp(np.rint(mantissa * _HEAT_LEVELS) / _HEAT_LEVELS, power)
    return heat
