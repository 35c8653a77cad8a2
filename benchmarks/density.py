"""TransitionDensity's speed beside its peers, its accuracy and its memory.

python -m benchmarks.density [speed] [several] [vectors] [accuracy] [memory]
"""

import functools
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
import warnings

import numpy as np
from KDEpy import FFTKDE
from statsmodels.nonparametric.kernel_density import KDEMultivariateConditional

from online_markov import PowerSchedule, TransitionDensity, from_bytes
from tests import processes
from tests.density import literal
from tests.density.helpers import learned

ROUNDS = 5
PEER_SIZE = 20_000  # readings that statsmodels is given


def microseconds(jobs):
    """The least CPU time for an item of each job, printed too. A job is a function and a number of items."""
    best = dict.fromkeys(jobs, np.inf)
    for _, (name, (job, items)) in itertools.product(range(ROUNDS), jobs.items()):
        start = time.process_time()
        job()
        best[name] = min(best[name], (time.process_time() - start) / items * 1e6)
    for name, cost in best.items():
        print(f"  {name:44} {cost:10.3f}")
    return best


def each(function, items):
    """A job that calls a function on each item."""

    def job():
        for item in items:
            function(item)

    return job, len(items)


def score_and_learn(readings, make_model):
    """A job that scores and then learns each reading."""

    def job():
        model = make_model()
        for x in readings:
            model.score_one(x)
            model.learn_one(x)

    return job, len(readings)


def statsmodels_query(values, lags):
    """A job that asks statsmodels for the conditional density at some pairs."""
    states, readings = literal.lagged(values[:PEER_SIZE], lags)
    peer = KDEMultivariateConditional([readings], list(states.T), "c", "c" * len(lags), "normal_reference")
    return lambda: peer.pdf(readings[:100], states[:100]), 100


def speed():
    print(f"States of one value: microseconds of CPU time, best of {ROUNDS}")
    values = processes.simulate("bimodal", 1_000_000)
    pairs = np.column_stack([values[:-1], values[1:]])
    floats = values[:100_000].tolist()
    points = np.linspace(-3, 3, 100)
    model = learned(values[:PEER_SIZE])
    forecast = model.predict_one()
    saved = model.to_bytes()
    cost = microseconds(
        {
            "statsmodels, one query": statsmodels_query(values, [1]),
            "score and learn": score_and_learn(floats, TransitionDensity),
            "score and learn, a schedule": score_and_learn(
                floats, lambda: TransitionDensity(PowerSchedule(0.5, 0.2))
            ),
            "score and learn, dicts": score_and_learn([{"v": x} for x in floats], TransitionDensity),
            "score and learn, the first 1,000": score_and_learn(floats[:1_000], TransitionDensity),
            "score and learn, half_life=1000": score_and_learn(
                floats, lambda: TransitionDensity(half_life=1_000)
            ),
            "KDEpy, a reading of a million": (
                lambda: FFTKDE(bw=0.12).fit(pairs).evaluate((256, 256)),
                len(values),
            ),
            "learn_many, a reading of a million": (lambda: learned(values).transition(0.0, 1.0), len(values)),
            "learn_many, a reading of 1,000": (lambda: learned(values[:1_000]), 1_000),
            "score_many, a reading": (lambda: model.score_many(values[:10_000]), 10_000),
            "score_one": each(model.score_one, floats[:10_000]),
            "predict_one": each(model.predict_one, floats[:2_000]),
            "its logpdf": each(forecast.logpdf, floats[:2_000]),
            "its sample, a draw": (lambda: forecast.sample(10_000, 0), 10_000),
            "transition, a point of 100 × 100": (lambda: model.transition(points[:, None], points), 10_000),
            "transition_interval, the same": (
                lambda: model.transition_interval(points[:, None], points),
                10_000,
            ),
            "chain": (model.chain, 1),
            "to_bytes": (model.to_bytes, 1),
            "from_bytes": (lambda: from_bytes(saved), 1),
        }
    )
    for slower, faster in (
        ("statsmodels, one query", "score and learn"),
        ("KDEpy, a reading of a million", "learn_many, a reading of a million"),
        ("score and learn, a schedule", "score and learn"),
        ("predict_one", "score_one"),
    ):
        print(f"  {slower}: {cost[slower] / cost[faster]:.3g} × {faster}")


def several():
    values = processes.second_order(1_000_000)
    for lags in ([1, 2], [1, 2, 3]):
        print(f"States of {len(lags)} values: microseconds of CPU time, best of {ROUNDS}")
        young = learned(values[:PEER_SIZE], lag=lags)
        old = learned(values, lag=lags)
        floats = values[PEER_SIZE:][:2_000].tolist()
        copies = [from_bytes(young.to_bytes()) for _ in range(ROUNDS)]
        cost = microseconds(
            {
                "statsmodels, one query": statsmodels_query(values, lags),
                "score and learn, n = 20,000": score_and_learn(floats, copies.pop),
                "score and learn, n = 1,000,000": score_and_learn(floats, lambda old=old: old),
                "learn_many, a reading of 100,000": (
                    functools.partial(learned, values[:100_000], lag=lags),
                    100_000,
                ),
                "predict_one, n = 20,000": each(young.predict_one, [None] * 200),
            }
        )
        ratio = cost["statsmodels, one query"] / cost["score and learn, n = 20,000"]
        print(
            f"  statsmodels: {ratio:.0f} × score and learn; {old._raw_memory_usage / 1e6:.1f} MB at a million"
        )


def vectors():
    print("Hand-written vector instructions against plain numba loops, each compiled afresh")
    for loops in ("vector", "plain"):
        with tempfile.TemporaryDirectory() as cache:
            command = [sys.executable, "-m", "benchmarks.density_loops", loops]
            output = subprocess.check_output(command, env=os.environ | {"NUMBA_CACHE_DIR": cache})
        print(f"  {loops:7}", ", ".join(f"{name} {cost:.3g}" for name, cost in json.loads(output).items()))


def accuracy():
    print("Largest error over the peak against the paper's sums, and nats lost at n = 100,000")
    stops = (0, 300, 2_000, 15_000, 100_000)
    for name in processes.LAWS:
        values = processes.simulate(name, stops[-1], 1)
        fresh = processes.simulate(name, 5_000, 2)
        model = TransitionDensity()
        errors = []
        for start, stop in itertools.pairwise(stops):
            model.learn_many(values[start:stop])
            errors.append(literal.error(model, values[:stop]))
        lost = model.score_many(fresh)[1:] + np.log(processes.transition(name, fresh[:-1], fresh[1:]))
        print(f"  {name:28} {max(errors):8.1e} {lost.mean():7.3f}")

    values = processes.second_order(stops[-1], 1)
    fresh = processes.second_order(5_000, 2)
    truth = np.log(processes.second_order_transition(*literal.lagged(fresh, [1, 2])))
    for lags in ([1], [1, 2], [1, 2, 3]):
        model = TransitionDensity(lag=lags)
        errors = []
        for start, stop in itertools.pairwise(stops):
            model.learn_many(values[start:stop])
            errors.append(literal.error_given(model, *literal.lagged(values[:stop], lags)))
        lost = model.score_many(fresh)[3:] + truth[1:]
        print(f"  {f'second order, lag={lags}':28} {max(errors):8.1e} {lost.mean():7.3f}")


def memory():
    print("AR(0.999) with noise of sd 1")
    values = processes.ar([0.999], 10**7)
    model = TransitionDensity()
    for start, stop in itertools.pairwise((0, 10**4, 10**5, 10**6, 10**7)):
        model.learn_many(values[start:stop])
        sizes = f"{model._raw_memory_usage / 1e6:.2f} MB, {len(model.to_bytes()) / 1e6:.2f} MB saved"
        print(f"  n = {stop:10,}: {sizes}, bandwidths {np.round(model.bandwidths, 3)}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", FutureWarning)  # from statsmodels
    parts = {part.__name__: part for part in (speed, several, vectors, accuracy, memory)}
    for name in sys.argv[1:] or parts:
        parts[name]()
