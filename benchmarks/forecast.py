"""MarkovForecaster beside skaters, SNARIMAX and the last value. Run with `python -m benchmarks.forecast`.

With `--data DIR`, it compares one-step log densities with skaters' on the `value` column of each CSV there.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import polars as pl
import skaters
from river import datasets, time_series

from online_markov import MarkovForecaster
from tests import processes
from tests.forecast.tools import futures, noise, sun

AHEAD, LENGTH, WARM_UP = 12, 1_200, 400
EVERY = 9  # readings between two scored forecasts
DEMO_AHEAD = 24
DEMO_WARM_UP = 100
DENSITY_LENGTH = 6_000  # readings of each file
DENSITY_WARM_UP = 500
SHARES = (np.arange(20) + 0.5) / 20


def microseconds(job, items, repeats=3):
    """CPU time per item, at best."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        for item in items:
            job(item)
        times.append(time.process_time() - start)
    return min(times) / len(items) * 1e6


class Skater:
    """skaters' general forecaster, which learns a reading and gives its forecasts in one call."""

    def __init__(self, steps):
        self.skater, self.state, self.forecasts = skaters.laplace(k=steps), None, None

    def learn_one(self, y):
        self.forecasts, self.state = self.skater(y, self.state)


def speed():
    values = processes.ar(0.9, 5_000).tolist()
    model, peer = MarkovForecaster(), Skater(1)
    model.learn_many(values)
    for y in values[:1_000]:
        peer.learn_one(y)

    def ours(y):
        model.predict_dist_one().logpdf(y)
        model.learn_one(y)

    def with_interval(y):
        forecast = model.predict_dist_one()
        forecast.logpdf(y)
        forecast.interval(0.9)
        model.learn_one(y)

    def theirs(y):
        peer.forecasts[0].logpdf(y)
        peer.learn_one(y)

    own, rival = microseconds(ours, values), microseconds(theirs, values[:500])
    print(f"learn, predict and logpdf  {own:8.1f} µs; skaters {rival:.0f} µs, {rival / own:.0f}× as long")
    print(f"a 90% interval on top      {microseconds(with_interval, values) - own:8.1f} µs")
    bulk = microseconds(model.learn_many, [np.array(values)]) / len(values)
    print(f"learn_many, a reading      {bulk:8.1f} µs")
    columns = {name: noise(len(values), seed) for seed, name in enumerate("abc")}
    informed = MarkovForecaster()
    bulk = microseconds(lambda xs: informed.learn_many(values, xs=xs), [columns]) / len(values)
    print(f"the same with 3 features   {bulk:8.1f} µs")
    far = Skater(AHEAD)
    for y in values[:200]:
        far.learn_one(y)
    rival = microseconds(far.learn_one, values[:50])
    own = microseconds(model.forecast, [AHEAD] * 20)
    print(f"forecast({AHEAD})               {own:8.0f} µs; skaters, k={AHEAD}, {rival:.0f} µs")
    print(f"forecast_dist({AHEAD})          {microseconds(model.forecast_dist, [AHEAD] * 3):8.0f} µs")
    coming = {name: column[:AHEAD] for name, column in columns.items()}
    own = microseconds(lambda xs: informed.forecast_dist(AHEAD, xs), [coming])
    print(f"the same with 3 features   {own:8.0f} µs")
    own = microseconds(lambda size: model.sample_paths(AHEAD, size), [1_000])
    print(f"sample_paths({AHEAD}, 1_000)    {own:8.0f} µs")
    print(f"a model's size             {model._record.nbytes / 1e3:8.0f} KB")


def errors(quantiles, y):
    """The CRPS, from the pinball loss at SHARES, and the absolute error of the median, which comes last."""
    misses = y - np.array(quantiles[:-1])
    return 2 * np.mean(np.maximum(SHARES * misses, (SHARES - 1) * misses)), abs(y - quantiles[-1])


def score(values):
    """For each model: CRPS and MAE at 1 step, then at AHEAD, as shares of the last value's."""
    ours, near, far = MarkovForecaster(), Skater(1), Skater(AHEAD)
    arimas = [time_series.SNARIMAX(p=p, d=d, q=q) for p, d, q in ((2, 0, 0), (3, 1, 1), (12, 0, 0))]
    rows, shares = [], [*SHARES.tolist(), 0.5]
    for i, y in enumerate(values[:-AHEAD]):
        for model in (ours, near, far, *arimas):
            model.learn_one(y)
        if i < WARM_UP or i % EVERY:
            continue
        first, last = values[i + 1], values[i + AHEAD]
        own = ours.forecast_dist(AHEAD)
        theirs = [
            [each.quantile(share) for share in shares] for each in (near.forecasts[0], far.forecasts[-1])
        ]
        points = [*(arima.forecast(AHEAD) for arima in arimas), [y]]  # a point's CRPS is its absolute error
        rows.append(
            [
                (*errors(own[0].ppf(shares), first), *errors(own[-1].ppf(shares), last)),
                (*errors(theirs[0], first), *errors(theirs[1], last)),
                *(np.repeat([abs(first - point[0]), abs(last - point[-1])], 2) for point in points),
            ]
        )
    markov, skater, *arima, naive = np.mean(rows, axis=0)
    return np.array([markov, skater, np.fmin.reduce(arima)]) / naive


def accuracy():
    hours = np.arange(LENGTH)
    feeds = {
        "River's WaterFlow": [y for _, y in datasets.WaterFlow()],
        "daily cycle": (3 * np.sin(hours * np.pi / 12) + processes.ar(0.8, LENGTH)).tolist(),
        **{law: processes.simulate(law, LENGTH).tolist() for law in ("ar.9", "bimodal")},
    }
    print("\nErrors over the last value's: ours / skaters / SNARIMAX (the best of three, in hindsight)")
    print(
        f"{'':24}" + "".join(f"{f'{kind} at {step}':20}" for step in (1, AHEAD) for kind in ("CRPS", "MAE"))
    )
    tables = []
    for name, values in feeds.items():
        tables.append(score(values[:LENGTH]))
        show(name, tables[-1])
    show("median", np.median(tables, axis=0))


def show(name, table):
    print(
        f"{name:24}"
        + "".join(f"{'/'.join(f'{e:.2f}' if e < 10 else '>10' for e in column):20}" for column in table.T),
        flush=True,
    )


def coverage():
    print(f"\nShare of the true process inside the 90% band, {AHEAD} steps ahead")
    for law in processes.LAWS:
        model, covered = MarkovForecaster(), []
        for i, chunk in enumerate(np.split(processes.simulate(law, 12_000, 5), 60)):
            model.learn_many(chunk)
            if i >= 20:
                low, high = model.forecast_dist(AHEAD)[-1].interval(0.9)
                ends = futures(law, chunk[-1], AHEAD, 1_000, i)
                covered.append(np.mean((low <= ends) & (ends <= high)))
        print(f"{law:24}{np.mean(covered):.1%}")


def night():
    power = sun(41)[0]
    shares = []
    for now in range(38 * 24, 39 * 24, 3):
        model = MarkovForecaster()
        model.learn_many(power[:now], 3_600.0 * np.arange(now))
        shares.append(np.mean(model.sample_paths(48, 200, seed=0)[:, power[now : now + 48] == 0] > 40))
    print(f"\nSampled night readings above 40 W, of a 900 W panel after 38 nights: {np.mean(shares):.2%}")


def demo_feed():
    """Scored at every reading, since a few outages make most of its error, and a sample may miss them."""
    rows = list(datasets.WaterFlow())
    values = np.array([y for _, y in rows])
    model, errors = MarkovForecaster(), []
    for i, (x, y) in enumerate(rows[:-DEMO_AHEAD]):
        model.learn_one(y, t=x["Time"])
        if i >= DEMO_WARM_UP:
            errors.append(
                np.abs([model.forecast(DEMO_AHEAD), [y] * DEMO_AHEAD] - values[i + 1 : i + 1 + DEMO_AHEAD])
            )
    print(f"\nRiver's WaterFlow: the median's error over the last value's, at steps 1 to {DEMO_AHEAD}")
    for name, average in (("mean", np.mean), ("median", np.median)):
        own, last = average(errors, axis=0)
        print(f"{name} error: {own.sum() / last.sum():.2f} in all; {np.round(own / last, 2)}")


def dithered(path):
    """A file's first readings, spread over their resolution, as repeats make log densities unbounded."""
    values = (
        pl.read_csv(path, infer_schema_length=None)["value"]
        .drop_nulls()
        .cast(float)
        .to_numpy()[:DENSITY_LENGTH]
    )
    levels = np.unique(values)
    resolution = np.median(np.diff(levels)) if len(levels) < len(values) / 2 else 0.0
    width = max(resolution, 0.05 * np.abs(np.diff(values)).mean())
    return (values + width * np.random.default_rng(0).uniform(-0.5, 0.5, len(values))).tolist()


def log_densities(folder):
    print(f"{'':28}Nats a reading above skaters   Inside the 90% band")
    gains = []
    for path in sorted(folder.glob("*.csv*")):
        values = dithered(path)
        ours, theirs, rows = MarkovForecaster(), Skater(1), []
        for i, y in enumerate(values):
            if i >= min(DENSITY_WARM_UP, len(values) // 3):
                forecast = ours.predict_dist_one()
                rows.append(
                    (forecast.logpdf(y) - theirs.forecasts[0].logpdf(y), abs(forecast.cdf(y) - 0.5) <= 0.45)
                )
            ours.learn_one(y)
            theirs.learn_one(y)
        gain, covered = np.mean(rows, axis=0)
        gains.append(gain)
        print(f"{path.name.split('.')[0]:28}{gain:28.3f}{covered:22.1%}", flush=True)
    print(f"median {np.median(gains):.3f}, least {min(gains):.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder of CSV files, each with a `value` column")
    folder = parser.parse_args().data
    if folder:
        log_densities(folder)
    else:
        speed()
        coverage()
        night()
        demo_feed()
        accuracy()
