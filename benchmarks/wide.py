"""Every public method, on 1,000 and a million readings, and start-up: `python -m benchmarks.wide`.

The feed is a simulated thermostat, on which no default was chosen. The other benchmarks hold the peers.
"""

import os
import subprocess
import sys
import tempfile
import time

import numpy as np

import online_markov as om

SIZES = 1_000, 1_000_000


def thermostat(n):
    """A room that is heated below 19 degrees and left to cool above 21, read to two decimals."""
    level, heating, values = 20.0, True, []
    for shock in np.random.default_rng(77).standard_t(5, n).tolist():
        heating = level < (21 if heating else 19)
        level += (0.08 if heating else -0.03) + 0.02 * shock
        values.append(round(level, 2))
    return np.array(values)


def microseconds(job, items=1):
    """Per item: the best of three spells of at least 20 ms, or one run if that takes over a second."""
    best = np.inf
    for _ in range(3):
        start, calls = time.perf_counter(), 0
        while not calls or time.perf_counter() - start < 0.02:
            job()
            calls += 1
        best = min(best, (time.perf_counter() - start) / calls)
        if best > 1:
            break
    return best / items * 1e6


def jobs(values):
    """Name -> (function, items). Batches go through a new model; other calls ask a taught one."""
    n, some = len(values), values[:1_000]
    keys, few = np.arange(n) % 10, some.tolist()
    density, forecaster, detector, fleet = (
        om.TransitionDensity(),
        om.MarkovForecaster(),
        om.MarkovDetector(),
        om.Fleet(),
    )
    for job in (density.learn_many, forecaster.learn_many, detector.update_many):
        job(values)
    fleet.update_many(keys, values)
    regressor, guard, lag = (
        om.MarkovRegressor(),
        om.AlarmFilter(om.from_bytes(detector.to_bytes())),
        om.Lag(on="v"),
    )
    regressor.forecaster = om.from_bytes(forecaster.to_bytes())
    chain, x = density.chain(), float(values[-1])

    def each(method):
        return lambda: [method(value) for value in few], len(few)

    found = {
        "density.learn_many": (lambda: om.TransitionDensity().learn_many(values), n),
        "density.score_one": each(density.score_one),
        "density.predict_one": each(density.predict_one),
        "density.marginal, each": (lambda: density.marginal(some), len(some)),
        "density.joint, each": (lambda: density.joint(some, some), len(some)),
        "density.transition, each": (lambda: density.transition(some, some), len(some)),
        "density.transition": (lambda: density.transition(x, x), 1),
        "density.marginal_interval": (lambda: density.marginal_interval(x), 1),
        "density.joint_interval": (lambda: density.joint_interval(x, x), 1),
        "density.transition_interval": (lambda: density.transition_interval(x, x), 1),
        "density.transition_standard_error": (lambda: density.transition_standard_error(x, x), 1),
        "density.conditional_mean": (lambda: density.conditional_mean(x), 1),
        "density.merge": (lambda: om.TransitionDensity().merge(density), 1),
        "density.chain": (density.chain, 1),
        "chain.simulate, each": (lambda: chain.simulate(1_000, seed=0), 1_000),
        "forecaster.learn_many": (lambda: om.MarkovForecaster().learn_many(values), n),
        "forecaster.predict_dist_one": (forecaster.predict_dist_one, 1),
        "forecaster.forecast(12)": (lambda: forecaster.forecast(12), 1),
        "forecaster.forecast_dist(12)": (lambda: forecaster.forecast_dist(12), 1),
        "forecaster.sample_paths, each": (lambda: forecaster.sample_paths(12, 100, seed=0), 1_200),
        "detector.update_many": (lambda: om.MarkovDetector().update_many(values), n),
        "detector.update_many, band": (lambda: om.MarkovDetector().update_many(values, band=True), n),
        "detector.score_one": each(detector.score_one),
        "detector.judge_one": each(detector.judge_one),
        "filter.score_one": each(guard.score_one),
        "fleet.update_many, 10 keys": (lambda: om.Fleet().update_many(keys, values), n),
    }
    for name, forecast in (
        ("density's", density.predict_one()),
        ("forecaster's", forecaster.predict_dist_one()),
    ):
        found[f"{name} logpdf"], found[f"{name} cdf"] = each(forecast.logpdf), each(forecast.cdf)
        found[f"{name} interval"] = (lambda forecast=forecast: forecast.interval(0.9), 1)
        found[f"{name} sample, each"] = (lambda forecast=forecast: forecast.sample(1_000, 0), 1_000)
    for name, model in (("density", density), ("forecaster", forecaster), ("detector", detector)):
        found[f"{name}.to_bytes"] = (model.to_bytes, 1)
        found[f"{name} from_bytes"] = (lambda data=model.to_bytes(): om.from_bytes(data), 1)  # noqa: B008
    for name, model in (("density", density), ("forecaster", forecaster), ("detector", detector)):
        found[f"{name}.learn_one"], found[f"{name}.advance_one"] = (
            each(model.learn_one),
            each(model.advance_one),
        )
    return found | {
        "detector.update": each(detector.update),
        "filter.learn_one": each(guard.learn_one),
        "fleet.update": each(lambda value: fleet.update(0, value)),
        "regressor.learn_one": each(lambda value: regressor.learn_one({"a": value % 1}, value)),
        "regressor.predict_one": each(lambda value: regressor.predict_one({"a": value % 1})),
        "lag.transform_one": each(lambda value: lag.transform_one({"v": value})),
    }


def seconds(arguments, env=None, rounds=3):
    def run():
        start = time.perf_counter()
        subprocess.run([sys.executable, *arguments], env=env, check=True, capture_output=True)
        return time.perf_counter() - start

    return min(run() for _ in range(rounds))


def start_up():
    print(f"import online_markov {seconds(['-c', 'import online_markov']):.2f} s")
    print(f"online-markov --help {seconds(['-m', 'online_markov.cli', '--help']):.2f} s")
    use = "import online_markov as om; m = om.{}(); m.learn_one(1.0); m.learn_one(2.0); m.{}"
    for name, arguments in {
        "online-markov demo": ["-m", "online_markov.cli", "demo"],
        "TransitionDensity": ["-c", use.format("TransitionDensity", "score_one(1.0)")],
        "MarkovForecaster": ["-c", use.format("MarkovForecaster", "predict_dist_one().interval(0.9)")],
        "MarkovDetector": ["-c", use.format("MarkovDetector", "update(1.0)")],
    }.items():
        with tempfile.TemporaryDirectory() as cache:
            env = os.environ | {"NUMBA_CACHE_DIR": cache}
            print(
                f"{name}: first run {seconds(arguments, env, 1):.1f} s, then {seconds(arguments, env):.2f} s"
            )


if __name__ == "__main__":
    for job, _ in jobs(thermostat(300)).values():
        job()  # compile
    columns = [{name: microseconds(*job) for name, job in jobs(thermostat(n)).items()} for n in SIZES]
    print(f"{'µs a call, or a reading':36}", *(f"{n:>10,}" for n in SIZES))
    for name in sorted(columns[0]):
        print(f"{name:36}", *(f"{column[name]:10.2f}" for column in columns))
    start_up()
