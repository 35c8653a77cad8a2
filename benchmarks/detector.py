"""The detector's speed, size and calibration. Run with `python -m benchmarks.detector`."""

import pickle
import time

import numpy as np
from river import anomaly, preprocessing
from scipy.signal import lfilter

from online_markov import MarkovDetector, from_bytes
from online_markov.detect import channel
from tests import processes


def microseconds(jobs):
    """Best of four rounds, taken in turn. Each job is (function, items it handles)."""
    best = dict.fromkeys(jobs, np.inf)
    for _ in range(4):
        for name, (job, items) in jobs.items():
            start = time.perf_counter()
            job()
            best[name] = min(best[name], (time.perf_counter() - start) / items * 1e6)
    return best


def score_and_learn(model, rows):
    for x in rows:
        model.score_one(x)
        model.learn_one(x)
    return model


def peer():
    return preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=1)


def speed():
    values = processes.simulate("double-well", 200_000, 21)
    rows = [{"value": x} for x in values[:20_000].tolist()]
    took = microseconds(
        {
            "HalfSpaceTrees": (lambda: score_and_learn(peer(), rows), len(rows)),
            "score_one + learn_one": (lambda: score_and_learn(MarkovDetector(), rows), len(rows)),
            "update": (lambda: list(map(MarkovDetector().update, rows)), len(rows)),
            "update_many": (lambda: MarkovDetector().update_many(values), len(values)),
        }
    )
    for name, us in took.items():
        print(f"{name:22} {us:5.1f} µs  {took['HalfSpaceTrees'] / us:4.1f}×")
    for count in (2, 10, 50):
        table = np.column_stack([processes.ar(0.8, 5_000, seed) for seed in range(count)])
        together, apart = microseconds(
            {
                "together": (lambda table=table: MarkovDetector().update_many(table), table.size),
                "apart": (lambda table=table: [MarkovDetector().update_many(x) for x in table.T], table.size),
            }
        ).values()
        print(f"{count} channels: {together:.1f} µs a channel, {together / apart:.2f}× the channels alone")
    detector = MarkovDetector()
    detector.update_many(values, 60.0 * np.arange(len(values)))
    (us,) = microseconds(
        {"save": (lambda: [from_bytes(detector.to_bytes()) for _ in range(50)], 50)}
    ).values()
    print(f"saving and loading: {us:.0f} µs, or {us / took['update_many']:.0f} readings")
    held = channel.CHANNEL.itemsize + channel.READING.itemsize
    theirs = len(pickle.dumps(score_and_learn(peer(), rows)))
    print(
        f"{held / 1024:.0f} KB a channel in memory, {len(detector.to_bytes()) / 1024:.0f} KB saved; "
        f"peer {theirs / 1024:.0f} KB pickled"
    )


def healthy(n, seed):
    rng, noise = np.random.default_rng(seed), processes.ar([0.5], n, seed)
    return {
        "AR(1), φ = 0.5": noise,
        "AR(1), φ = 0.999": processes.ar(0.999, n, seed),
        "daily cycle": 10 * np.sin(np.arange(n) * 2 * np.pi / 288) + noise,
        "rounded": np.round(noise),
        "Student t₃ noise": lfilter([1], [1, -0.8], rng.standard_t(3, n)),
        "mostly zero": rng.exponential(1, n) * (rng.random(n) < 0.1),
    }


def calibration():
    print("over the stated rate: p ≤ 1e-2, 1e-3, 1e-4, alarms; alarms in the first 2,000, the next 8,000")
    young = [healthy(10_000, seed) for seed in range(100, 200)]
    for name, values in healthy(1_000_000, 31).items():
        verdicts = MarkovDetector().update_many(values)
        shares = [np.mean(verdicts.p_value <= alpha) / alpha for alpha in (1e-2, 1e-3, 1e-4)]
        early = np.mean([MarkovDetector().update_many(feeds[name]).alarm for feeds in young], axis=0) / 1e-4
        figures = *shares, verdicts.alarm.mean() / 1e-4, early[:2_000].mean(), early[2_000:].mean()
        print(f"  {name:18}", *(f"{figure:5.2f}" for figure in figures))


if __name__ == "__main__":
    speed()
    calibration()
