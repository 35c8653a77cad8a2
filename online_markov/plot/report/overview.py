"""The top of the page: the counts for the whole log, and the ranking of its sensors."""

from typing import Any, NamedTuple

from online_markov.plot import stretches, words
from online_markov.plot.history import History
from online_markov.plot.report import chance, tables

_OUTAGE_SHARE = 0.2  # of a limited number of places is kept for outages, which alarms could crowd out
_STRIP_STEPS = 1_000  # the width of a sensor's timeline in the ranking, in its own units


class Sensor(NamedTuple):
    """One sensor of the log, or one machine."""

    key: str
    name: str
    history: History  # with only its worst few incidents
    chance: float  # the number of alarms that chance alone would raise


def ranked(sensors: list[Sensor]) -> list[Sensor]:
    """Those with incidents, by the worst one's severity; then those with outages; then the rest, as given."""

    def order(sensor: Sensor) -> tuple[float, ...]:
        if incidents := sensor.history.incidents:
            return 0, -incidents[0].score
        if outage := sensor.history.worst_outage:
            return 1, *stretches.worst_first(outage)
        return (2,)

    return sorted(sensors, key=order)


def foremost(ranking: list[Sensor], most: int) -> list[Sensor]:
    """The `most` sensors that have the best claim to a place, in the order of the ranking."""
    out = [one.key for one in ranking if one.history.worst_outage and not one.history.incidents]
    keys = [*out[: int(_OUTAGE_SHARE * most)], *(one.key for one in ranking)]
    chosen = set(list(dict.fromkeys(keys))[:most])
    return [one for one in ranking if one.key in chosen]


def headline(sensors: list[Sensor], noun: str) -> dict[str, Any]:
    """The tiles of counts, and the sentences under them. `noun` is "sensor" or "machine"."""
    histories = [one.history for one in sensors]
    rows = sum(one.rows for one in histories)
    present = sum(one.present for one in histories)
    judged = sum(one.judged for one in histories)
    muted = sum(one.muted for one in histories)
    alarms = sum(one.alarms for one in histories)
    by_chance = sum(one.chance for one in sensors)
    stated = sum(one.feed.threshold * one.judged for one in histories)

    realised = f"1 in {words.rough(judged / alarms)} readings" if alarms and judged else "in these readings"
    rate = f"stated rate: 1 in {words.rough(judged / stated)} readings" if stated else "no reading was judged"
    at_most = " at most" if any(chance.is_upper_limit(one.feed) for one in histories) else ""
    left_out = f"{rows - present:,} missing, {present - judged - muted:,} in warm-up"
    if muted:
        left_out += f", {muted:,} muted"
    width = len(histories[0].feed.channels)
    tiles = [
        [f"{alarms:,}", "alarm" if alarms == 1 else "alarms", realised],
        [words.chance(by_chance), f"expected by chance{at_most}", rate],
        [f"{present:,}", f"readings of {width} channels" if width > 1 else "readings", left_out],
    ]
    if len(sensors) > 1:
        alarmed = sum(one.alarms > 0 for one in histories)
        tiles.append([f"{len(sensors):,}", f"{noun}s", f"{alarmed:,} with alarms"])
    finding = chance.comparison(alarms, by_chance) if judged or alarms else "No reading could be judged."
    return {
        "tiles": tiles,
        "finding": finding,
        "aboveChance": bool(chance.exceeds(alarms, by_chance)),
        "outageFinding": _outage_finding(histories, noun),
    }


def _outage_finding(histories: list[History], noun: str) -> str:
    kinds = [outage.kind for one in histories if (outage := one.worst_outage)]
    verbs = {
        stretches.NEVER: "never reported",
        stretches.STOPPED: "stopped reporting",
        stretches.GAP: "had a gap" if sum(map(_gap_count, histories)) == 1 else "had gaps",
        stretches.NOT_YET: "started late",
    }
    sentences = []
    for kind, verb in verbs.items():
        if kind in kinds:
            subject = words.count(kinds.count(kind), noun) if len(histories) > 1 else f"The {noun}"
            sentences.append(f"{subject} {verb}.")
    return " ".join(sentences)


def _gap_count(history: History) -> int:
    return sum(outage.kind == stretches.GAP for outage in history.outages)


def ranking_row(rank: int, sensor: Sensor) -> dict[str, Any]:
    """A sensor's row in the ranking. Its strip marks its incidents, outages and muted stretches."""
    history = sensor.history
    if history.incidents:
        worst = history.incidents[0]
        where = f" in {history.feed.channels[worst.channel].name}" if history.feed.is_machine else ""
        incident = [
            tables.severity(worst.score),
            worst.reason + where,
            tables.moment(worst.start, history.feed),
        ]
    else:
        cause = "muted" if history.muted else "too few readings"
        note = cause if history.present and not history.judged else ""
        incident = [tables.BLANK, note, tables.BLANK]
    outage = tables.BLANK
    if stretch := history.worst_outage:
        length = words.duration(stretch.length, history.feed.timed)
        texts = {
            stretches.NEVER: "never reported",
            stretches.STOPPED: f"stopped {length} early",
            stretches.GAP: f"gap of {length}" if _gap_count(history) == 1 else f"gaps up to {length}",
            stretches.NOT_YET: f"started {length} late",
        }
        outage = tables.number(texts[stretch.kind], stretch.length)
    counts = history.alarms, history.present, history.rows - history.present
    marks: dict[str, list[Any]] = {
        "muted": history.muted_stretches,
        "outage": history.outages,
        "incident": history.incidents,
    }
    return {
        "key": sensor.key,
        "cells": [tables.counted(rank), sensor.name, *incident, outage, *map(tables.counted, counts)],
        "strip": {kind: _strip(ranges, history) for kind, ranges in marks.items()},
    }


def _strip(ranges: list[Any], history: History) -> list[list[int]]:
    first, last = history.feed.span
    scale = _STRIP_STEPS / (last - first or 1)
    return [[round(scale * (x - first)) for x in (one.start, one.end)] for one in ranges]
