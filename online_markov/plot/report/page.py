"""Assembles the page, and keeps its size bounded however long the log is."""

import html
import string
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo
from importlib import resources
from typing import TYPE_CHECKING, Any, NamedTuple

from plotly.offline import get_plotlyjs

from online_markov.plot import chart, style
from online_markov.plot.feed import Channel
from online_markov.plot.history import History
from online_markov.plot.report import density, overview, packing
from online_markov.plot.report.chance import chance_alarms
from online_markov.plot.report.overview import Sensor
from online_markov.plot.report.recording import Recording
from online_markov.plot.report.sensor import describe

if TYPE_CHECKING:
    from online_markov.density.estimator import TransitionDensity

# With these limits, the largest page can still be mailed.
MOST_RANKED = 2_000  # sensors in the ranking
MOST_CHARTED = 100  # sensors with charts
MOST_PANELS = 600  # channels, over all machines with charts
MOST_POINTS = 300_000  # readings, shared among the charts
MOST_INCIDENTS = 1_000  # of one sensor
MOST_INCIDENTS_IN_ALL = 10_000
_MARKS_IN_RANKING = 20  # incidents, and outages, in the strip of each sensor

# In the order in which they go into the page.
_STYLES = ("page", "tables", "narrow", "print")
_SCRIPTS = (
    "dom",
    "data",
    "address",
    "tables",
    "figures",
    "lines",
    "captions",
    "chart",
    "why",
    "sensor",
    "main",
)


class Rules(NamedTuple):
    """The settings of one sensor's detector."""

    threshold: float  # the false-alarm rate per reading
    channels: Sequence[Channel]  # in the order of `Recording.channels`
    zone: tzinfo | None


@dataclass(frozen=True)
class About:
    """What the page says of its source."""

    title: str  # the log's name
    lone_name: str  # for the log's only sensor, if that has no key
    zone: str  # of the times; "" if the log gives none
    notes: list[str]  # on how the log was read and scored


def render(
    recording: Recording,
    rules_of: Callable[[str], Rules],
    about: About,
    new_density: Callable[[], "TransitionDensity"],
) -> bytes:
    """Make the page.

    Parameters
    ----------
    recording
        The scored rows. It must be finished.
    rules_of
        Gives the alarm settings of the sensor with a given key.
    about
        What to say of the log.
    new_density
        Makes the model that each heat map is learned by.

    Returns
    -------
    bytes
        The HTML, in UTF-8.
    """
    ranking = overview.ranked([_sensor(recording, key, rules_of(key), about) for key in recording.keys])
    if ranking[0].history.feed.is_undated:
        about = replace(about, zone="")
    room = MOST_PANELS // (len(recording.channels) or 1)
    charted = overview.foremost(ranking, min(max(room, 1), MOST_CHARTED))
    points = MOST_POINTS // len(charted)
    incidents = min(MOST_INCIDENTS, MOST_INCIDENTS_IN_ALL // len(charted))
    blocks = [packing.block(_summary(recording, ranking, charted, about))]
    blocks += [packing.block(describe(one, points, incidents, about.zone, new_density)) for one in charted]

    page = string.Template(_source("page.html")).substitute(
        title=html.escape(about.title),
        styles="\n".join(_source(f"styles/{name}.css") for name in _STYLES),
        data="\n".join(blocks),
        plotly=get_plotlyjs(),
        scripts="\n".join(_source(f"scripts/{name}.js") for name in _SCRIPTS),
    )
    return page.encode("utf-8", "replace")  # a file's name need not be valid text


def _source(path: str) -> str:
    return (resources.files(__package__) / path).read_text("utf-8")


def _sensor(recording: Recording, key: str, rules: Rules, about: About) -> Sensor:
    zone = rules.zone if recording.timed and not about.zone else None  # times in UTC never skip an hour
    history = History(recording.feed(key, rules.threshold, rules.channels, zone), _MARKS_IN_RANKING)
    return Sensor(key, key or about.lone_name or "(no name)", history, chance_alarms(history))


def _summary(
    recording: Recording, ranking: list[Sensor], charted: list[Sensor], about: About
) -> dict[str, Any]:
    """The first block of data: all that is not about one sensor."""
    period = "The log has no times."
    if recording.timed:
        first, last = map(ranking[0].history.feed.when, recording.span)
        period = f"{first} to {last} {about.zone}".strip()

    ranks = {one.key: rank for rank, one in enumerate(ranking, 1)}
    listed = overview.foremost(ranking, MOST_RANKED)
    note = "Those with incidents come first, by the severity of the worst. Then come those with outages."
    if len(listed) < len(ranking):
        note += f" {len(listed):,} of {len(ranking):,} are listed."
    if len(charted) < len(ranking):
        note += f" {len(charted)} have charts; for another, make a report of its rows alone."
    noun = "machine" if len(recording.channels) > 1 else "sensor"
    return overview.headline(ranking, noun) | {
        "noun": noun,
        "title": about.title,
        "period": period,
        "timed": recording.timed,
        "notes": about.notes,
        "ranking": [overview.ranking_row(ranks[one.key], one) for one in listed],
        "rankingNote": note,
        "charted": [one.key for one in charted],
        "densityFigure": density.empty_figure(),
        "look": {
            "dark": style.DARK,
            "alarm": style.RED,
            "paper": style.PAPER,
            "captionHeight": chart.CAPTION_HEIGHT,
            "frameHeight": chart.FRAME_HEIGHT,
        },
    }
