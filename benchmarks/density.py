"""TransitionDensity's speed beside its peers, its accuracy and its memory. `python -m benchmarks.density`"""

import itertools
import time
import warnings

import numpy as np
from KDEpy import FFTKDE
from statsmodels.nonparametric.kernel_density import KDEMultivariateConditional

from online_markov import PowerSchedule, TransitionDensity, from_bytes
from tests import processes
from tests.density import literal
from tests.density.helpers import learned


def score_and_learn(readings, **settings):
    model = TransitionDensity(**settings)
    for x in readings:
        model.score_one(x)
        model.learn_one(x)


def speed():
    values = processes.simulate("bimodal", 1_000_000)
    pairs, head, floats = np.c_[values[:-1], values[1:]], values[:20_000], values[:100_000].tolist()
    dicts, points = [{"v": x} for x in floats], np.linspace(-3, 3, 100)
    peer = KDEMultivariateConditional([head[1:]], [head[:-1]], "c", "c", "normal_reference")
    model = learned(head)
    forecast, saved = model.predict_one(), model.to_bytes()
    jobs = {  # a job, and the number of items it handles
        "statsmodels, one query at n = 20,000": (lambda: peer.pdf(head[1:201], head[:200]), 200),
        "score and learn": (lambda: score_and_learn(floats), len(floats)),
        "score and learn, dicts": (lambda: score_and_learn(dicts), len(floats)),
        "score and learn, first 1,000": (lambda: score_and_learn(floats[:1_000]), 1_000),
        "score and learn, half_life=1000": (lambda: score_and_learn(floats, half_life=1_000), len(floats)),
        "score and learn, a schedule": (
            lambda: score_and_learn(floats[:10_000], bandwidth=PowerSchedule(0.5, 0.2)),
            10_000,
        ),
        "KDEpy, a reading of a million": (
            lambda: FFTKDE(bw=0.12).fit(pairs).evaluate((256, 256)),
            len(values),
        ),
        "learn_many, a reading of a million": (lambda: learned(values).transition(0.0, 1.0), len(values)),
        "learn_many, a reading of 1,000": (lambda: learned(values[:1_000]), 1_000),
        "transition, a point of 100 × 100": (lambda: model.transition(points[:, None], points), 10_000),
        "transition_interval, the same": (lambda: model.transition_interval(points[:, None], points), 10_000),
        "predict_one": (lambda: [model.predict_one(x) for x in floats[:200]], 200),
        "its logpdf": (lambda: [forecast.logpdf(x) for x in floats[:200]], 200),
        "its sample, a draw": (lambda: forecast.sample(10_000, 0), 10_000),
        "chain": (model.chain, 1),
        "to_bytes": (model.to_bytes, 1),
        "from_bytes": (lambda: from_bytes(saved), 1),
    }
    best = dict.fromkeys(jobs, np.inf)
    for _, (name, (job, items)) in itertools.product(range(4), jobs.items()):
        start = time.process_time()
        job()
        best[name] = min(best[name], (time.process_time() - start) / items * 1e6)
    print("Microseconds of CPU time, best of four")
    for name, microseconds in best.items():
        print(f"  {name:38} {microseconds:10.3f}")
    ratio = best["statsmodels, one query at n = 20,000"] / best["score and learn"]
    print(f"  score and learn: {ratio:.0f}× statsmodels")
    ratio = best["KDEpy, a reading of a million"] / best["learn_many, a reading of a million"]
    print(f"  learn_many: {ratio:.1f}× KDEpy")


def accuracy():
    print("Largest error over the peak against the paper's sums, and nats lost at n = 100,000")
    for name in processes.LAWS:
        values, fresh = processes.simulate(name, 100_000, 1), processes.simulate(name, 5_000, 2)
        model, errors = TransitionDensity(), []
        for start, stop in itertools.pairwise((0, 300, 2_000, 15_000, 100_000)):
            model.learn_many(values[start:stop])
            errors.append(literal.error(model, values[:stop]))
        lost = np.log(processes.transition(name, fresh[:-1], fresh[1:])).sum()
        for x, x_next in itertools.pairwise(fresh.tolist()):
            model.advance_one(x)
            lost += model.score_one(x_next)
        print(f"  {name:14} {max(errors):8.1e} {lost / (len(fresh) - 1):7.3f}")


def memory():
    print("AR(0.999) with noise of sd 1")
    values, model = processes.ar([0.999], 10**7), TransitionDensity()
    for start, stop in itertools.pairwise((0, 10**4, 10**5, 10**6, 10**7)):
        model.learn_many(values[start:stop])
        sizes = f"{model._raw_memory_usage / 1e6:.2f} MB, {len(model.to_bytes()) / 1e6:.2f} MB saved"
        print(f"  n = {stop:10,}: {sizes}, bandwidths {np.round(model.bandwidths, 3)}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", FutureWarning)  # from statsmodels
    speed()
    accuracy()
    memory()
