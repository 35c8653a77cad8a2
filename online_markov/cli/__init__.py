"""The `online-markov` command. Each command imports what is slow to load only when it runs."""

import atexit
import gc

import click

from online_markov.cli.demo import demo
from online_markov.cli.errors import Commands, hangups_held
from online_markov.cli.operate import feedback, mute, status, unmute
from online_markov.cli.report import report
from online_markov.cli.score import score
from online_markov.cli.watch import watch

_GC_THRESHOLD = 100_000  # new objects between garbage collections, where Python's default is 700


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="online-markov")
@click.pass_context
def main(context: click.Context) -> None:
    """Alarms for sensor feeds, at a stated false-alarm rate and each with a reason.

    \b
    Examples:
      online-markov demo
      online-markov score boiler.csv --alarms-only
      online-markov report boiler.csv --out boiler.html
    """
    # Collecting among numba's many objects, as they load and again at exit, would be a fifth of a short run.
    gc.set_threshold(_GC_THRESHOLD)
    atexit.register(gc.freeze)
    if context.invoked_subcommand == "watch":  # it takes seconds to load, and a reload may be asked meanwhile
        context.with_resource(hangups_held())


main.add_command(demo)
main.add_command(score)
main.add_command(watch)
main.add_command(report)
main.add_command(status)
main.add_command(mute)
main.add_command(unmute)
main.add_command(feedback)
