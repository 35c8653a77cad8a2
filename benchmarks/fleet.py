"""A fleet's memory, speed and checkpoints. Run with `python -m benchmarks.fleet`."""

import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from river import anomaly, preprocessing
from scipy.signal import lfilter

from online_markov import Fleet, MarkovDetector

SENSORS, PEERS, HISTORY, TICKS = 5_000, 200, 1_000, 20


def seconds(job, *args):
    start = time.perf_counter()
    job(*args)
    return time.perf_counter() - start


def wander(shape, seed):
    """AR(1) along the first axis."""
    return lfilter([1], [1, -0.9], np.random.default_rng(seed).normal(size=shape), axis=0)


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e6 if sys.platform == "darwin" else 1e6 / 1024
    )


def tick_peers(pipelines, values):
    for pipeline, value in zip(pipelines, values.tolist(), strict=False):
        x = {"value": value}
        pipeline.score_one(x)
        pipeline.learn_one(x)


def many_sensors(store):
    keys = [f"plant/{i}/temperature" for i in range(SENSORS)]
    Fleet().update_many(["compile"], [0.0])
    empty, fleet = peak_megabytes(), Fleet(store=store)
    for first in range(0, SENSORS, 100):
        fleet.update_many(keys[first : first + 100] * HISTORY, wander((HISTORY, 100), first).ravel())
    whole = seconds(fleet.checkpoint)
    peak, size = peak_megabytes(), store.stat().st_size
    print(f"{SENSORS:,} sensors of {HISTORY:,} readings each")
    print(
        f"  peak memory of the process  {peak:8.0f} MB   ({1e3 * (peak - empty) / SENSORS:.0f} KB a sensor)"
    )
    print(f"  store                       {size / 1e6:8.0f} MB   ({size / 1e3 / SENSORS:.0f} KB a sensor)")
    print(f"  checkpoint, all changed     {whole:8.2f} s    ({1e3 * whole / SENSORS:.2f} ms a sensor)")
    fleet.update_many(keys[:10], np.zeros(10))
    print(f"  checkpoint, ten changed     {1e3 * seconds(fleet.checkpoint):8.1f} ms")

    pipelines = [preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=i) for i in range(PEERS)]
    for values in wander((260, PEERS), 1):  # past its first window, before which it does not score
        tick_peers(pipelines, values)
    rounds = [
        (seconds(fleet.update_many, keys, values), seconds(tick_peers, pipelines, values) * SENSORS / PEERS)
        for values in wander((TICKS, SENSORS), 2)
    ]
    ours, theirs = np.median(rounds, axis=0)
    print(f"  a tick of all               {1e3 * ours:8.1f} ms   ({1e6 * ours / SENSORS:.1f} µs a sensor)")
    print(f"  HalfSpaceTrees, from {PEERS}    {1e3 * theirs:8.1f} ms   ({theirs / ours:.1f}x as long)")
    fleet.close(checkpoint=False)

    start = time.perf_counter()
    fleet = Fleet(store=store)
    opening, loading = time.perf_counter() - start, seconds(fleet.update_many, keys, np.zeros(SENSORS))
    print(f"  opening the store           {opening:8.2f} s")
    print(f"  loading every sensor        {loading:8.2f} s    ({1e3 * loading / SENSORS:.2f} ms a sensor)")
    fleet.close(checkpoint=False)


def one_row_each():
    """One row a sensor, against a row of a long batch. Detectors that outgrow the CPU's cache cost more."""
    grown = MarkovDetector()
    grown.update_many(wander(3_000, 4))
    row = min(seconds(grown.update_many, values) for values in wander((5_000, 9), 5).T.copy()) / 5_000
    print(f"One row a sensor, where a row of a long batch takes {1e6 * row:.1f} µs on one core")
    for sensors in (10, 50, 500):
        keys = [f"sensor {i}" for i in range(sensors)]
        fleet = Fleet()
        fleet.update_many(keys * 2_500, wander((2_500, sensors), 6).ravel())
        tick = np.median([seconds(fleet.update_many, keys, values) for values in wander((99, sensors), 7)])
        each = tick / sensors
        print(f"  {sensors:3} sensors                 {1e6 * each:8.1f} µs a sensor ({each / row:.1f}x)")


def many_rows(rows=2_000_000, sensors=8):
    values = wander((rows // sensors, sensors), 3)
    keys = [f"sensor {i}" for i in range(sensors)] * len(values)
    alone = sum(seconds(MarkovDetector().update_many, column) for column in values.T)
    together = seconds(Fleet().update_many, keys, values.ravel())
    print(f"{rows:,} interleaved rows of {sensors} sensors")
    print(f"  separate detectors          {1e6 * alone / rows:8.2f} µs a row")
    print(f"  Fleet.update_many           {1e6 * together / rows:8.2f} µs a row ({alone / together:.1f}x)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        many_sensors(Path(folder) / "fleet.db")
    one_row_each()
    many_rows()
