"""`online-markov demo`."""

import datetime as dt
from importlib import resources

import click


@click.command()
def demo() -> None:
    """Score a real feed that comes with River, and show its incidents."""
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
    verdicts = MarkovDetector().update_many(feed.values, feed.times)

    click.echo(
        f"Water flow in a pipeline, in litres a second: {len(feed):,} hourly readings (River's WaterFlow).\n"
        f"Each was judged before it was learned, with the default settings. The first "
        f"{np.sum(~verdicts.ready)} were a warm-up.\n"
    )
    click.echo(
        f"  {'alarm (UTC)':16}  {'flow':>6}  {'expected':>14}  {'farthest':>8}  {'p-value':>7}  reason"
    )
    for row in np.flatnonzero(verdicts.alarm).tolist():
        alarm = verdicts[row]
        rows = np.flatnonzero(verdicts.incident == alarm.incident)
        farthest = feed.values[rows[np.abs(feed.values[rows] - alarm.expected).argmax()]]
        when = dt.datetime.fromtimestamp(feed.times[row], dt.UTC)
        band = f"{alarm.low:.1f} to {alarm.high:.1f}"
        numbers = f"{feed.values[row]:6.1f}  {band:>14}  {farthest:8.1f}  {alarm.p_value:7.0e}"
        click.echo(f"  {when:%Y-%m-%d %H:%M}  {numbers}  {verdicts[int(rows[-1])].reason}")
    click.echo("\nTo score a log of your own: online-markov score FILE")
