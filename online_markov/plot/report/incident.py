"""What the page says of one incident: its row in the table, its story, and why it was odd."""

from typing import Any

import numpy as np

from online_markov.plot import words
from online_markov.plot.feed import Channel, Feed
from online_markov.plot.history import Episode
from online_markov.plot.report import density, tables
from online_markov.plot.report.tables import Cell

# What raised an alarm that has no density, by its first reason.
_RAISED_BY = {
    "silent": "A rule raised this alarm: the channel gave no reading for far longer than it usually does, "
    "while others went on.",
    "beyond limit": "A rule raised this alarm: a reading beyond a limit always does, however usual it is.",
    "reset": "A rule raised this alarm: the readings had only ever risen, as a counter's do, and then fell.",
    "unusual transition": "The counts of which state follows which raised this alarm: this change of state "
    "had seldom or never been seen.",
    "unusual dwell": "The lengths of earlier stays raised this alarm: a state lasted far longer, or far less "
    "long, than it had before.",
}
_RAISED_BY_FEEDBACK = "This alarm was raised because it is like an earlier one that was marked as a fault."
_RAISED_EARLIER = "This incident was open when the log began, so its alarm is not in this report."


def describe(incident: Episode, feed: Feed, unit: float) -> dict[str, Any]:
    """All that the page needs of an incident. `unit` turns x into the page's units."""
    channel = feed.channels[incident.channel]
    length = incident.end - incident.start
    reason = incident.reason
    if incident.first_reason != reason:
        reason += f" (at first: {incident.first_reason})"
    others = len(incident.involved) - 1
    name = channel.name if feed.is_machine else ""
    band = words.band(incident.alarm["low"], incident.alarm["high"])
    cells = [
        tables.counted(incident.number),
        tables.moment(incident.start, feed),
        tables.number(words.lasting(length, feed.timed), length),
        reason,
        f"{name} and {others} more" if others else name,
        _reading(incident.reading(incident.channel), channel),
        tables.BLANK if channel.labels else tables.number(band, incident.alarm["low"]),
        tables.severity(incident.score),
    ]
    law = incident.cause and incident.cause.density
    raised_by = _RAISED_BY.get(incident.first_reason, _RAISED_BY_FEEDBACK)
    return {
        "number": incident.number,
        "reason": incident.reason,
        "range": [incident.start * unit, incident.end * unit],
        "cells": cells,
        "story": _story(incident, feed),
        "channels": incident.channels,
        "contributions": _contributions(incident, feed) if feed.is_machine else [],
        "why": density.describe(law, name)
        if law
        else {"note": raised_by if incident.cause else _RAISED_EARLIER},
    }


def _reading(value: float, channel: Channel) -> Cell:
    return tables.number(channel.text(value), value)


def _contributions(incident: Episode, feed: Feed) -> list[list[Cell]]:
    """A row for each channel that is stacked, and one for the evidence of all others."""
    if incident.cause is None:
        return []
    shares = incident.cause.shares
    rows = []
    for place in incident.channels:
        channel = feed.channels[place]
        expected = incident.expected(place)
        rows.append(
            [
                channel.name,
                _share(shares.get(place, 0)),
                _reading(incident.reading(place), channel),
                _reading(expected, channel) if np.isfinite(expected) else tables.BLANK,
            ]
        )
    if rest := [share for place, share in shares.items() if place not in incident.channels]:
        rows.append([words.count(len(rest), "other"), _share(sum(rest)), tables.BLANK, tables.BLANK])
    return rows


def _share(share: float) -> Cell:
    return tables.number(f"{share:.0%}", round(share, 3))


def _story(incident: Episode, feed: Feed) -> str:
    """What happened, in a few sentences."""
    who = feed.channels[incident.channel].name if feed.is_machine else "the sensor"
    when = f"{'' if feed.timed else 'reading '}{feed.when(incident.start)}"
    sentences = [f"At {when}, {who} {_what_was_read(incident, feed)}."]
    if incident.cause and incident.cause.related:
        names = [feed.channels[place].name for place in incident.cause.related]
        sentences.append(f"That expectation came from {words.listed(names)}.")
    if incident.end > incident.start:
        what = "That" if incident.reason == "silent" else "Odd readings"
        sentences.append(f"{what} went on for {words.lasting(incident.end - incident.start, feed.timed)}.")
    if incident.first_reason != incident.reason:
        sentences.append(f"The alarm said “{incident.first_reason}”, before later readings showed more.")
    return " ".join(sentences)


def _what_was_read(incident: Episode, feed: Feed) -> str:
    place = incident.channel
    channel = feed.channels[place]
    value = incident.reading(place)
    if np.isnan(value):
        return "gave no reading"
    read = f"read {channel.text(value)}"
    lowest, highest = channel.limits
    if value < lowest:
        return f"{read}, below its limit of {words.reading(lowest)}"
    if value > highest:
        return f"{read}, above its limit of {words.reading(highest)}"

    row = incident.alarm
    shown, low, high = (float(feed.drawn(row, place, one)) for one in (value, row["low"], row["high"]))
    if channel.is_counter and np.isfinite(shown):
        read += f", a rise of {words.reading(shown)} {feed.per_step}"
    if np.isnan(low):
        return read
    if low <= shown <= high:
        return f"{read}, which by itself was not odd"
    return f"{read}, where {words.band(low, high)} was expected"
