"""`online-markov demo`."""

import datetime as dt
from importlib import resources
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from online_markov.detect.verdict import Verdict

_ODDEST = 3
_APART = 24  # readings, so that one event does not fill the list


@click.command()
def demo() -> None:
    """Score a real feed that comes with River, and show what stands out."""
    import numpy as np

    from online_markov.cli import running  # noqa: F401 (it says when compiling begins)
    from online_markov.detect.detector import MarkovDetector
    from online_markov.io.log import Log

    # By its path, because importing river.datasets takes longer than all the rest.
    with (
        resources.as_file(resources.files("river") / "datasets" / "water-flow.csv") as path,
        Log(str(path)) as log,
    ):
        (feed,) = (batch for batch in log if len(batch))
    verdicts = MarkovDetector("1/30d").update_many(feed.values, feed.times, band=True)

    severity, oddest = -verdicts.p_value, []
    for _ in range(_ODDEST):
        oddest.append(peak := int(severity.argmax()))
        severity[max(peak - _APART, 0) : peak + _APART + 1] = -np.inf

    click.echo(
        f"Water flow in a pipeline, in litres a second: {len(feed):,} hourly readings (River's WaterFlow)."
    )
    click.echo("Each was scored before it was learned, with a budget of one false alarm in 30 days.")
    for title, rows in (
        ("The oddest readings, a day or more apart", oddest),
        ("Alarms", np.flatnonzero(verdicts.alarm).tolist()),
    ):
        click.echo(f"\n{title}:" + ("" if len(rows) else " none"))
        if len(rows):
            click.echo(
                f"  {'time (UTC)':16}  {'value':>6}  {'expected':>16}  {'score':>6}  {'p-value':>7}  reason"
            )
        for row in rows:
            click.echo(_line(feed.times[row], feed.values[row], verdicts[row]))
    click.echo("\nTo score a log of your own: online-markov score FILE")


def _line(time: float, value: float, verdict: "Verdict") -> str:
    when = dt.datetime.fromtimestamp(time, dt.UTC)
    band = f"{verdict.low:.1f} to {verdict.high:.1f}"
    numbers = f"{value:6.1f}  {band:>16}  {verdict.score:6.1f}  {verdict.p_value:7.0e}"
    return f"  {when:%Y-%m-%d %H:%M}  {numbers}  {verdict.reason}".rstrip()
