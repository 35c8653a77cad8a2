"""`online-markov score`."""

import contextlib
import sys

import click

from online_markov.cli import options
from online_markov.cli.errors import ALARMED, graceful_stop, say
from online_markov.cli.settings import Settings
from online_markov.io.base import MISFITS, NOT_NUMBERS, InputError, ReadOptions


@click.command()
@click.argument("file", type=click.Path(allow_dash=True))
@options.reading_options
@options.detector_options
@options.state_option
@options.format_option
@options.alarms_only_option
@options.events_option
@options.silent_after_option
@click.option("--fail-on-alarm", is_flag=True, help=f"Exit with {ALARMED} if there was an alarm.")
def score(
    file: str,
    reading: ReadOptions,
    settings: Settings,
    state: str | None,
    form: str,
    alarms_only: bool,
    events: bool,
    silent_after: float | None,
    fail_on_alarm: bool,
) -> None:
    """Score a log, writing one row per reading to stdout.

    FILE is CSV, TSV, JSON, Parquet or a workbook, gzipped or not; a folder of Parquet; or - for stdin,
    where each line is answered as it comes. Columns and formats are worked out where that is plain, and
    stderr says what was picked. COL is a column's name, or its position from 1.

    \b
    Examples:
      online-markov score boiler.csv > scored.csv
      online-markov score plant.csv --value temp --value flow --alarms-only
      online-markov score pump.csv --channels '*' --exclude setpoint
      online-markov score pump.csv --channels '*' --kind mode=state --limits temp=0:90 --only-when run
      online-markov score today.csv --baseline good.csv --frozen
      online-markov score export.csv --key device --time Date --time Time --missing -9999
      online-markov score today.csv --state plant.state --false-alarm-rate 1/30d
      tail -F -n +1 feed.jsonl | online-markov score - --format jsonl

    Exit codes: 0 done; 1 the input, state or output failed; 2 wrong options; 3 see --fail-on-alarm;
    130 or 143 stopped by a signal; 141 stdout was closed.
    """
    from online_markov.cli import running
    from online_markov.io.rows import RowWriter
    from online_markov.stream.gaps import GapTracker
    from online_markov.stream.output import EventWriter
    from online_markov.stream.scoring import Scorer

    if silent_after and not events:
        raise click.UsageError("--silent-after needs --events, since a gap has no row of its own")
    if file == "-":
        running.warm_up()
    with running.open_log(file, reading, settings, state) as (log, fleet):
        names = running.value_names(log)
        notice = say if log.live else None  # a file's notices come with the counts at its end
        if events:
            changes = EventWriter(sys.stdout.buffer, form, utc=log.utc)
            tracker = GapTracker(fleet, changes, silent_after, log.live, log.utc)
            scorer = Scorer(fleet, changes, value_names=names, tracker=tracker, say=notice)
        else:
            rows = RowWriter(
                sys.stdout.buffer,
                form,
                keyed=log.keyed,
                machines=bool(log.channels),
                utc=log.utc,
                alarms_only=alarms_only,
            )
            scorer = Scorer(fleet, rows, value_names=names, say=notice)
        scorer.prepare_for(log)
        # On a terminal the rows themselves show progress, and a bar would tear them.
        with (
            graceful_stop() as stopped,
            contextlib.closing(running.batches(log, not sys.stdout.isatty())) as batches,
        ):
            scorer.run(batches, stopped)
    running.summarise(log, scorer)
    if stopped():
        sys.exit(stopped())
    # With a state, a stretch with no readings is no mistake.
    if (
        scorer.readings == scorer.missing
        and not scorer.replays
        and (log.tally.counts[NOT_NUMBERS] or log.tally.counts[MISFITS] or not state)
    ):
        raise InputError(f"{log.name}: there are no readings in it")
    if fail_on_alarm and (scorer.alarms or scorer.tracker.opened):
        sys.exit(ALARMED)
