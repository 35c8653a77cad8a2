"""The report: one HTML file that holds its own data, styles and scripts."""

import base64
import html
import json
import string
import zlib
from dataclasses import dataclass
from importlib import resources
from typing import Any

import numpy as np
from plotly.offline import get_plotlyjs

from online_markov.density.estimator import TransitionDensity
from online_markov.detect.verdict import REASONS
from online_markov.plot import figures, words
from online_markov.plot.heat import heat_map
from online_markov.plot.recording import Chunks, Recording
from online_markov.plot.series import Series

CHARTED, RANKED = 100, 2_000  # sensors
POINTS, INCIDENTS = 300_000, 1_000  # for a lone sensor
_INCIDENTS_IN_ALL = 10_000
_FEWEST_PAIRS = 30  # for a heat map


@dataclass(frozen=True)
class About:
    """What the page says of its source. `sensor` names a log's only sensor, if that has no key."""

    title: str
    sensor: str
    timed: bool
    utc: bool
    notes: list[str]


def render(recording: Recording, rates: list[float], about: About) -> bytes:
    """The page. `rates` has the stated false-alarm rate per reading: one for all, or one for each sensor."""
    keys, ranking = list(recording.names), recording.ranking()
    thresholds = np.broadcast_to(rates, len(keys))
    names = [key or about.sensor or "(no name)" for key in keys]
    charted = ranking[:CHARTED]
    listed = min(INCIDENTS, _INCIDENTS_IN_ALL // len(charted))
    details = [
        _sensor(names[number], chunks, float(thresholds[number]), POINTS // len(charted), listed, about)
        for number, chunks in zip(charted, recording.series(charted), strict=True)
    ]
    summary = _summary(recording, thresholds, about) | _fleet(recording, ranking, names, about)
    files = resources.files(__package__)
    template = string.Template((files / "page.html").read_text("utf-8"))
    page = template.substitute(
        title=html.escape(about.title),
        style=(files / "page.css").read_text("utf-8"),
        data="\n".join(map(_block, [summary, *details])),
        plotly=get_plotlyjs(),
        script=(files / "page.js").read_text("utf-8"),
    )
    return page.encode("utf-8", "replace")  # a file's name need not be valid text


def _summary(recording: Recording, thresholds: np.ndarray, about: About) -> dict[str, Any]:
    sensors = recording.sensors
    rows, present, judged, alarms = (
        int(sensors[name].sum()) for name in ("rows", "present", "judged", "alarms")
    )
    chance = float(thresholds @ sensors["judged"])
    realised = f"1 in {words.rough(judged / alarms)} readings" if alarms else "in these readings"
    stated = (
        f"stated rate: 1 in {words.rough(judged / chance)} readings" if chance else "no reading was judged"
    )
    tiles = [
        [f"{alarms:,}", "alarm" + "s" * (alarms != 1), realised],
        [words.rough(chance), "expected by chance", stated],
        [f"{present:,}", "readings", f"{rows - present:,} missing, {present - judged:,} in warm-up"],
    ]
    if len(sensors) > 1:
        tiles.append([f"{len(sensors):,}", "sensors", f"{np.count_nonzero(sensors['alarms']):,} with alarms"])
    first, last = (words.when(x, about.timed) for x in (recording.first, recording.last))
    return {
        "period": f"{first} to {last}" + " UTC" * about.utc if about.timed else "The log has no times.",
        "timed": about.timed,
        "alarmed": bool(alarms),
        "tiles": tiles,
        "notes": about.notes,
    }


def _fleet(recording: Recording, ranking: np.ndarray, names: list[str], about: About) -> dict[str, Any]:
    """A row for each of the worst sensors. A cell is text, or text and a number to sort by."""
    table = []
    for rank, number in enumerate(ranking[:RANKED], 1):
        sensor = recording.sensors[number]
        worst = sensor["worst"]
        quiet = "" if sensor["judged"] else "too few readings"
        table.append(
            [
                _counted(rank),
                names[number],
                _severity(worst["score"]),
                REASONS[sensor["reason"]] if sensor["alarms"] else quiet,
                [words.when(worst["x"], about.timed), worst["x"]] if sensor["alarms"] else ["", 0],
                _counted(sensor["alarms"]),
                _counted(sensor["present"]),
                _counted(sensor["rows"] - sensor["present"]),
            ]
        )
    note = "Worst first. Click a sensor to see it below."
    if len(ranking) > RANKED:
        note += f" The worst {RANKED:,} of {len(ranking):,} are listed."
    if len(ranking) > CHARTED:
        note += f" The worst {CHARTED} have charts; for another, make a report of its rows alone."
    return {"fleet": table, "fleetNote": note}


def _sensor(
    name: str, chunks: Chunks, threshold: float, points: int, listed: int, about: About
) -> dict[str, Any]:
    series, density = Series(chunks, threshold, points, listed), TransitionDensity()
    for rows in chunks():
        density.learn_many(rows["value"])
    table = [
        [
            _counted(one.number),
            [words.when(one.alarm["x"], about.timed), one.alarm["x"]],
            [words.lasting(span := one.end - one.alarm["x"], about.timed), span],
            one.reason,
            [f"{one.alarm['value']:.12g}", one.alarm["value"]],
            words.expected(one.alarm),
            _severity(one.score),
        ]
        for one in series.incidents
    ]
    unit = 1e3 if about.timed else 1  # the page counts in milliseconds
    return {
        "name": name,
        "columns": {"x": series.rows["x"] * unit, **figures.columns(series)},
        "levels": series.levels,
        "readings": figures.readings(series, about.timed, zone="UTC" * about.utc),
        "thinned": series.thinned,
        "incidents": table,
        "spans": [[one.alarm["x"] * unit, one.end * unit] for one in series.incidents],
        "meanings": {
            reason: text for reason, text in words.MEANINGS.items() if any(row[3] == reason for row in table)
        },
        "incidentNote": _incident_note(series),
        "heat": _compact(heat_map(density)) if density.n >= _FEWEST_PAIRS else None,
        "calibration": figures.calibration(series, threshold) if series.judged else None,
        "rateNote": _rate_note(series, threshold),
    }


def _incident_note(series: Series) -> str:
    if not series.judged:
        return "There are too few readings to judge: this sensor was still warming up."
    if not series.alarms:
        return "None. Nothing was odd enough for an alarm."
    some = f"The worst {len(series.incidents):,} of {series.alarms:,} are listed and marked. "
    return some * (len(series.incidents) < series.alarms) + "Worst first. Click one to zoom to it."


def _rate_note(series: Series, threshold: float) -> str:
    if not series.judged:
        return "No reading was judged."
    return (
        f"{words.count(series.alarms, 'alarm')} in {words.count(series.judged, 'judged reading')}, where "
        f"chance alone would raise about {words.rough(threshold * series.judged)}. The curves count odd "
        "readings: a healthy sensor follows the dotted line, and faults lift the left end."
    )


def _counted(number: int) -> list[Any]:
    return [f"{number:,}", int(number)]


def _severity(score: float) -> list[Any]:
    return [f"{score:.1f}", round(float(score), 3)]


def _compact(heat: figures.Figure) -> figures.Figure:
    """Keep three digits of each height, and none of those too small to see, so that they compress."""
    trace = heat["data"][0]
    mantissa, power = np.frexp(np.where(trace["z"] < 1e-4 * trace["zmax"], 0, trace["z"]))
    trace["z"] = np.ldexp(np.rint(mantissa * 256) / 256, power)
    return heat


def _block(data: Any) -> str:
    """JSON that no text in it can break out of."""
    text = json.dumps(data, default=_packed, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    return f'<script type="application/json">{text}</script>'


def _packed(array: np.ndarray) -> Any:
    """An array, as page.js unpacks it. Like bytes of its numbers go together, which deflates far better."""
    if array.size < 50 and np.isfinite(array).all():
        return array.tolist()
    planes = np.ascontiguousarray(array, "<f8").reshape(-1, 1).view(np.uint8).T
    packed = base64.b64encode(zlib.compress(planes.tobytes(), 3)).decode()
    return {"packed": packed, "shape": array.shape}
