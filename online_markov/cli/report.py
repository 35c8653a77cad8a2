"""`online-markov report`."""

import contextlib
from pathlib import Path

import click

from online_markov.cli import options
from online_markov.cli.errors import say
from online_markov.io.base import InputError, ReadOptions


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
def report(file: str, out: Path, reading: ReadOptions, settings: options.Settings) -> None:
    """Score a log, and write a page of its readings and alarms.

    The page is one file that opens in any browser, with no network. FILE and the options are those of
    `score`, and so are the alarms.

    \b
    Examples:
      online-markov report boiler.csv --out boiler.html
      online-markov report plant.csv --value temp --value flow --out plant.html
      online-markov report export.csv --key device --false-alarm-rate 1/30d --out fleet.html
    """
    # Checked now, as the run may be long. The suffix also keeps `--out *.csv` from replacing a log.
    if out.suffix.lower() not in (".html", ".htm"):
        raise click.BadParameter("the name must end in .html", param_hint="--out")
    if not out.parent.is_dir():
        raise click.BadParameter(
            f"there is no folder {click.format_filename(out.parent)}", param_hint="--out"
        )
    if out.exists() and Path(file).exists() and out.samefile(file):
        raise click.BadParameter("that is the log itself", param_hint="--out")
    try:
        import online_markov.plot  # noqa: F401
    except ModuleNotFoundError as error:
        raise click.ClickException(str(error)) from None

    if reading.channels or reading.exclude:
        raise click.UsageError("a report has one chart for each sensor, so give --value, not --channels")

    from online_markov.cli import running
    from online_markov.io.log import Log
    from online_markov.plot.page import About, render
    from online_markov.plot.recording import Recording
    from online_markov.state import write_atomically
    from online_markov.stream.scoring import Scorer

    with Log(file, reading) as log, running.open_fleet(settings) as fleet, Recording() as recording:
        running.require_fit(log, fleet)
        scorer = Scorer(fleet, recording, band=True)
        with contextlib.closing(running.batches(log)) as batches:
            scorer.run(batches)
        running.summarise(log, scorer)
        if scorer.readings == scorer.missing:
            raise InputError(f"{log.name}: there are no readings in it")

        title = Path(log.name).name  # a page gets passed on, so it does not tell the folder
        given = settings.detector | ({"shared_by": settings.shared_by} if settings.shared_by else {})
        chosen = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in given.items())
        notes = [title + log.describe().removeprefix(log.name), *log.tally.lines()]
        notes.append(f"online-markov report, with {chosen or 'the default settings'}")
        about = About(title, "" if log.keyed else log.value_names[0] or "Readings", log.timed, log.utc, notes)
        # A rate per time becomes a different rate per reading for each sensor.
        keys = list(recording.names)[: None if isinstance(fleet.model.false_alarm_rate, str) else 1]
        write_atomically(out, render(recording, [fleet[key].threshold for key in keys], about))
    say(f"Wrote {click.format_filename(out)}. Open it in a browser.")
