"""`online-markov report`."""

import contextlib
import math
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from online_markov.cli import options
from online_markov.cli.errors import say
from online_markov.cli.settings import Settings
from online_markov.io.base import InputError, ReadOptions

if TYPE_CHECKING:
    from online_markov.detect.detector import MarkovDetector
    from online_markov.fleet.fleet import Fleet
    from online_markov.io.log import Log
    from online_markov.plot.feed import Channel
    from online_markov.plot.report.page import About, Rules
    from online_markov.stream.scoring import Scorer, Sink


@click.command()
@click.argument("file", type=click.Path(allow_dash=True))
@click.option(
    "--out",
    "-o",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="PAGE.html",
    help="Where to write the page.",
)
@options.reading_options
@options.detector_options
@click.option(
    "--state",
    type=click.Path(exists=True, dir_okay=False),
    metavar="PATH",
    help="Go on from what this state has learned. It is not changed.",
)
def report(file: str, out: Path, reading: ReadOptions, settings: Settings, state: str | None) -> None:
    """Score a log, and write a page of its readings and alarms.

    The page is one file that opens in any browser, with no network. FILE and the options are those of
    `score`, and so are the alarms.

    \b
    Examples:
      online-markov report boiler.csv --out boiler.html
      online-markov report plant.csv --value temp --value flow --out plant.html
      online-markov report pump.csv --channels '*' --exclude setpoint --out pump.html
      online-markov report export.csv --key device --false-alarm-rate 1/30d --out fleet.html
    """
    _require_page_path(out, file)
    try:
        import online_markov.plot  # noqa: F401
    except ModuleNotFoundError as error:
        raise click.ClickException(str(error)) from None

    from online_markov.cli import running
    from online_markov.density.estimator import TransitionDensity
    from online_markov.plot.report.page import render
    from online_markov.plot.report.recording import Recording
    from online_markov.state import write_atomically
    from online_markov.stream.scoring import Scorer

    with (
        running.open_log(file, reading, settings, state, read_only=True) as (log, fleet),
        Recording(log.timed, _channel_names(log, fleet)) as recording,
    ):
        scorer = Scorer(fleet, recording, value_names=running.value_names(log), band=True, every=math.inf)
        scorer.prepare_for(log)
        with contextlib.closing(running.batches(log)) as batches:
            scorer.run(batches)
        if scorer.replays and not scorer.readings:
            scorer = _judge_again(log, fleet, recording)
        running.summarise(log, scorer)
        if scorer.readings == scorer.missing:
            raise InputError(f"{log.name}: there are no readings in it")
        recording.finish()
        page = render(
            recording,
            lambda key: _rules(fleet[scorer.stored_key(key)], recording.channels),
            _about(log, settings, state, scorer),
            TransitionDensity,
        )
        write_atomically(out, page)
    say(f"Wrote {click.format_filename(out)}. Open it in a browser.")


def _judge_again(log: "Log", fleet: "Fleet", sink: "Sink") -> "Scorer":
    """Score a log all of which the state has read, since leaving that out would leave no page."""
    from online_markov.cli.running import value_names
    from online_markov.io.log import Log
    from online_markov.stream.scoring import Scorer

    if log.live:
        raise InputError(f"{fleet.store} has already read all of {log.name}. To see it, leave out --state")
    scorer = Scorer(fleet, sink, value_names=value_names(log), band=True, skip_replays=False)
    with Log(log.name, log.options) as again:
        scorer.prepare_for(again)
        scorer.run(again)
    log.tally.add(
        "rows that the state had read, judged again, so alarms may differ from then", scorer.readings
    )
    return scorer


def _require_page_path(out: Path, file: str) -> None:
    """Refuse a bad `--out` now, since the run may be long."""
    if out.suffix.lower() not in (".html", ".htm"):  # this also keeps `--out *.csv` from replacing a log
        raise click.BadParameter("the name must end in .html", param_hint="--out")
    if not out.parent.is_dir():
        folder = click.format_filename(out.parent)
        raise click.BadParameter(f"there is no folder {folder}", param_hint="--out")
    if out.exists() and Path(file).exists() and out.samefile(file):
        raise click.BadParameter("that is the log itself", param_hint="--out")


def _channel_names(log: "Log", fleet: "Fleet") -> list[Hashable]:
    """The channels of a log's machines. A state may know more, and alarm because they are absent."""
    if not log.channels:
        return []
    known = (name for key in list(fleet) for name in fleet[key].channels)
    return list(dict.fromkeys([*log.channels, *fleet.model.channels, *known]))


def _rules(detector: "MarkovDetector", channels: Sequence[Hashable]) -> "Rules":
    from online_markov._core.local_time import parse_timezone
    from online_markov.plot.report.page import Rules

    described = [_channel(detector, name) for name in channels or detector.channels or [None]]
    return Rules(detector.threshold, described, parse_timezone(detector.timezone))


def _channel(detector: "MarkovDetector", name: Hashable) -> "Channel":
    """One channel's settings."""
    from online_markov.detect.settings import parse_limits
    from online_markov.plot.feed import Channel

    def own(setting: Any, default: Any) -> Any:
        return setting.get(name, default) if isinstance(setting, Mapping) else setting

    return Channel(
        str(name),
        kind=detector.kinds.get(name, "level"),
        limits=parse_limits(own(detector.limits, None)),
        direction=own(detector.direction, "both"),
        min_deviation=own(detector.min_deviation, 0.0),
    )


def _about(log: "Log", settings: Settings, state: str | None, scorer: "Scorer") -> "About":
    """What the page says of the log and the options. A page gets passed on, so it names no folder."""
    from online_markov.plot.report.page import About

    title = Path(log.name).name
    chosen = " ".join([*settings.as_options(), *([f"--state {Path(state).name}"] if state else [])])
    notes = [
        title + log.describe().removeprefix(log.name),
        *log.tally.lines(),
        *([f"rows left out, as the state had read them: {scorer.replays:,}"] if scorer.replays else []),
        *scorer.baselines.findings(),
        f"online-markov report, with {chosen or 'the default settings'}",
    ]
    lone_name = "All channels" if len(log.channels) > 1 else log.value_names[0] or "Readings"
    return About(title, "" if log.keyed else lone_name, "UTC" if log.utc else "", notes)
