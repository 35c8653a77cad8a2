"""`forecast_dist(48)` beside Chronos-Bolt-small and the value a week ago.

Run with `python -m benchmarks.horizon [--data DIR]`, after `pip install torch chronos-forecasting`. The model
is downloaded from Hugging Face. DIR holds CSV files with a `value` column, or .npz files with `value` and
`steps` (seconds between readings). The part of a file's name before its first dash names its family.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import polars as pl
import torch
from chronos import BaseChronosPipeline

from online_markov import MarkovForecaster
from tests import processes

STEPS = 48
NEAR = 4  # the first steps, which are also scored alone
CONTEXT = 2_048  # the most readings that Chronos-Bolt takes
ORIGINS = 12  # forecasts of each feed, between these two readings
FIRST_ORIGIN = 3_000
LAST_ORIGIN = 20_000
SHORTEST = 1_000  # readings in a feed
DECILES = np.arange(1, 10) / 10
WEEK = 604_800.0


def chronos_deciles(peer, values):
    """Steps by deciles."""
    context = torch.tensor(values[-CONTEXT:], dtype=torch.float32)
    return peer.predict(context[None], prediction_length=STEPS)[0].numpy().T


def own_deciles(model):
    return np.array([forecast.ppf(DECILES) for forecast in model.forecast_dist(STEPS)])


def milliseconds(job, repeats):
    """The least CPU time."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return min(times) * 1e3


def speed(peer):
    print(f"Milliseconds for {STEPS} steps, on one core each")
    for length, interval in ((CONTEXT, 3_600.0), (20_000, 3_600.0), (20_000, 60.0)):
        times = interval * np.arange(length)
        values = 3 * np.sin(times * np.pi / 43_200) + processes.ar(0.9, length)
        model = MarkovForecaster()
        model.learn_many(values, times)
        own = milliseconds(lambda model=model: model.forecast_dist(STEPS), 50)
        read_out = milliseconds(lambda model=model: own_deciles(model), 50)
        rival = milliseconds(lambda values=values: chronos_deciles(peer, values), 5)
        print(
            f"{length:6,} readings {interval:4.0f} s apart: {own:.2f}, or {read_out:.2f} with deciles;"
            f" Chronos {rival:.0f}, {rival / own:.0f}× and {rival / read_out:.0f}× as long"
        )


def read(path):
    """Values, and their times or NaN."""
    if path.suffix == ".npz":
        with np.load(path) as file:
            return file["value"].astype(float), np.cumsum(file["steps"]).astype(float)
    values = pl.read_csv(path, infer_schema_length=None)["value"].cast(float).to_numpy()
    return values, np.full(len(values), np.nan)


def pinball(deciles, truth):
    """The loss at the first steps, and at all, for deciles by origin, step and level."""
    misses = truth[..., None] - np.array(deciles)
    by_step = np.nanmean(np.maximum(DECILES * misses, (DECILES - 1) * misses), axis=(0, 2))
    return np.array([by_step[:NEAR].mean(), by_step.mean()])


def compare(peer, values, times):
    """Our loss over Chronos's, near and far, and our median's error over that of the value a week ago."""
    last = min(len(values), LAST_ORIGIN) - STEPS
    origins = np.linspace(min(FIRST_ORIGIN, last * 3 // 4), last, ORIGINS).astype(int)
    origins -= 7 * np.arange(ORIGINS)  # so that they do not all fall at one time of day
    origins = [
        i
        for i in np.sort(origins)
        if np.isfinite(values[i - NEAR : i]).all() and np.isfinite(values[i : i + STEPS]).mean() > 0.9
    ]
    model = MarkovForecaster()
    own = []
    for start, stop in zip([0, *origins], origins, strict=False):
        model.learn_many(values[start:stop], times[start:stop])
        own.append(own_deciles(model))
    ahead = np.add.outer(origins, np.arange(STEPS))
    truth = values[ahead]
    ratios = pinball(own, truth) / pinball([chronos_deciles(peer, values[:i]) for i in origins], truth)
    if not times[origins[0]] - times[0] > WEEK:
        return *ratios, np.nan
    last_week = values[times.searchsorted(times[ahead] - WEEK)]
    medians = np.array(own)[..., len(DECILES) // 2]
    return *ratios, np.nanmean(np.abs(medians - truth)) / np.nanmean(np.abs(last_week - truth))


def accuracy(peer, folder, names):
    print(f"\n{'':32}Quantile loss over Chronos's   Error over last week's")
    print(f"{'':32}{f'1 to {NEAR}':>12}{f'1 to {STEPS}':>12}")
    families = {}
    for path in sorted([*folder.glob("*.npz"), *folder.glob("*.csv*")]):
        name = path.name.split(".")[0]
        values, times = read(path)
        if len(values) >= SHORTEST and (not names or name in names):
            near, far, weekly = compare(peer, values, times)
            print(f"{name:32}{near:12.2f}{far:12.2f}{weekly:24.2f}", flush=True)
            families.setdefault(name.split("-")[0], []).append(np.log([near, far]))
    means = {family: np.mean(logs, axis=0) for family, logs in families.items()}
    means["all families"] = np.mean(list(means.values()), axis=0)
    print("\nGeometric means")
    for family, (near, far) in means.items():
        print(f"{family:32}{np.exp(near):12.2f}{np.exp(far):12.2f}")
    near, far = np.exp(np.median(np.concatenate(list(families.values())), axis=0))
    print(f"{'The median feed':32}{near:12.2f}{far:12.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder of feeds")
    parser.add_argument("names", nargs="*", help="the feeds to use, by default all")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    chronos = BaseChronosPipeline.from_pretrained("amazon/chronos-bolt-small", device_map="cpu")
    if arguments.data:
        accuracy(chronos, arguments.data, arguments.names)
    else:
        speed(chronos)
