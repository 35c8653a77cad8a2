"""How well the intervals, the dynamics and the Markov check agree with known processes.

python -m benchmarks.inference [--runs 200]
"""

import argparse
import functools
import itertools

import numpy as np
from scipy.stats import multivariate_normal

from online_markov import TransitionDensity, check_markov
from tests import processes

N = 10_000


def learned(values, shards=1, **settings):
    models = [TransitionDensity(**settings) for _ in range(shards)]
    for model, shard in zip(models, np.array_split(values, shards), strict=True):
        model.learn_many(shard)
    return functools.reduce(TransitionDensity.merge, models)


def coverage(label, draw, x, x_next, p, t, runs, **settings):
    hits = []
    for seed in range(runs):
        model = learned(draw(seed), **settings)
        bands = (
            model.marginal_interval(x),
            model.joint_interval(x, x_next),
            model.transition_interval(x, x_next),
        )
        hits.append(
            [np.mean((low <= f) & (f <= high)) for (low, high), f in zip(bands, (p, p * t, t), strict=True)]
        )
    print(f"  {label:34}", *(f"{share:7.1%}" for share in np.mean(hits, axis=0)), flush=True)


def intervals(runs):
    print(f"Share of nominal 95% intervals that cover p, q and t (n = {N:,}, {runs} runs)")
    for phi in (0.5, 0.95):
        for settings in ({}, {"half_life": 1_000}, {"shards": 3}, {"shards": 20}, {"lag": 5}):
            steps = settings.get("lag", 1)
            x = np.repeat([0.0, 1.0, -1.5], 3)
            x_next = phi**steps * x + np.sqrt(1 - phi ** (2 * steps)) * np.tile([0.0, 1.0, -1.5], 3)
            truth = processes.gauss(x), processes.ar_transition(phi, x, x_next, steps)
            label = " ".join([f"AR({phi})", *(f"{name}={value}" for name, value in settings.items())])
            count = runs // 4 if settings.get("shards") == 20 else runs
            coverage(label, functools.partial(processes.ar, phi, N), x, x_next, *truth, count, **settings)
    for name in ("bimodal", "threshold", "varying-noise", "noisy-map"):
        typical = processes.simulate(name, 200, seed=10**6)[100:]
        x, x_next = typical[:-1:3], typical[1::3]
        truth = processes.stationary(name, x), processes.transition(name, x, x_next)
        coverage(name, functools.partial(processes.simulate, name, N), x, x_next, *truth, runs // 2)


def intervals_for_several(runs):
    print(f"The same for states of several values ({runs} runs)")
    for phi in ((0.5, 0.2), (1.2, -0.25), (0.5, 0.1, 0.15)):
        order = len(phi)
        covariance = processes.ar_covariance(phi, order + 1)
        corners = np.array(list(itertools.product([-1.0, 0.5], repeat=order + 1)))
        points = corners @ np.linalg.cholesky(covariance).T  # in order of time
        x = points[:, -2::-1]
        p = multivariate_normal(cov=covariance[1:, 1:]).pdf(x)
        t = multivariate_normal(cov=covariance).pdf(points) / p
        lags = list(range(1, order + 1))
        for settings in ({}, {"half_life": 2_000}, {"shards": 3}):
            label = " ".join([f"AR{phi}", *(f"{name}={value}" for name, value in settings.items())])
            draw = functools.partial(processes.ar, phi, N)
            coverage(label, draw, x, points[:, -1], p, t, runs, lag=lags, **settings)


def dynamics():
    print("Largest error over the peak against AR(1)'s closed forms (n = 200,000)")
    rng = np.random.default_rng(0)
    points = np.linspace(-4, 4, 161)
    for phi in (0.5, 0.95):
        chain = learned(processes.ar(phi, 200_000)).chain()
        found = {
            f"{k} steps": (chain.transition(1.0, points, k), processes.ar_transition(phi, 1.0, points, k))
            for k in (1, 5, 20)
        }
        found["stationary"] = chain.stationary(points), processes.gauss(points)
        print(
            f"  AR({phi})",
            *(f"{name} {abs(got - want).max() / want.max():.1%}," for name, (got, want) in found.items()),
        )
        x = np.zeros(200_000)
        crossed = np.zeros(len(x), bool)
        for _ in range(20):
            x = phi * x + np.sqrt(1 - phi**2) * rng.standard_normal(len(x))
            crossed |= x > 1.5
        ours = chain.crossing_probability(1.5, 20, x=0.0)
        print(f"    crossing 1.5 from 0 within 20 steps: {ours:.3f}, by simulation {crossed.mean():.3f}")


def varying_spread(n, seed):
    """The spread, and not the mean, follows the reading before last."""
    x = np.random.default_rng(seed).standard_normal(n).tolist()
    for i in range(2, n):
        x[i] *= (1 + 0.5 * x[i - 2] ** 2) ** 0.5
    return np.array(x)


def markov_check(runs):
    print(f"Share of streams that check_markov rejects at 5% (n = 5,000, {runs} runs)")
    streams = {name: functools.partial(processes.simulate, name) for name in processes.LAWS}
    streams["random walk"] = lambda n, seed: np.cumsum(processes.ar(0.0, n, seed))
    streams["two values"] = lambda n, seed: np.cumsum(processes.ar(0.0, n, seed) > 1) % 2
    streams["counter"] = lambda n, seed: np.cumsum(np.random.default_rng(seed).poisson(2, n))
    for phi in ((0.5, 0.1), (0.5, 0.3), (1.2, -0.25)):
        streams[f"second order: AR{phi}"] = functools.partial(processes.ar, phi)
    streams["second order: spread"] = varying_spread
    for name, draw in streams.items():
        rejected = np.mean([check_markov(draw(5_000, seed)).p_value < 0.05 for seed in range(runs)])
        print(f"  {name:34} {rejected:7.1%}", flush=True)


def higher_orders(runs):
    print(f"The same at orders 2 and 3 ({runs} runs)")
    streams = {
        "first order: random walk": lambda n, seed: np.cumsum(processes.ar(0.0, n, seed)),
        "second order: non-linear": processes.second_order,
        "second order: spread": varying_spread,
        "second order: AR(1.9, -0.95)": functools.partial(processes.ar, (1.9, -0.95)),
        "third order: AR(0.5, 0.1, 0.12)": functools.partial(processes.ar, (0.5, 0.1, 0.12)),
        "fourth order: AR(0.5, 0.1, 0, 0.12)": functools.partial(processes.ar, (0.5, 0.1, 0, 0.12)),
    }
    for name, draw in streams.items():
        series = [draw(5_000, seed) for seed in range(runs)]
        rejected = [
            np.mean([check_markov(values, order).p_value < 0.05 for values in series]) for order in (2, 3)
        ]
        print(f"  {name:34}", *(f"{share:7.1%}" for share in rejected), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    runs = parser.parse_args().runs
    intervals(runs)
    intervals_for_several(runs // 2)
    dynamics()
    markov_check(runs)
    higher_orders(runs // 2)
