"""100 million readings through each model, with drift, gaps and wild values: `python -m benchmarks.soak`."""

import argparse
import resource
import time

import numpy as np

from online_markov import MarkovDetector, MarkovForecaster, TransitionDensity, from_bytes
from tests import processes

CHUNK = 1_000_000
AFTERMATH = 300  # readings after a wild value in which an alarm is not false


def chunk(index):
    """Values, times, and which readings lie in the wake of a wild one."""
    rng, step = np.random.default_rng(index), index * CHUNK + np.arange(CHUNK)
    values = processes.ar(0.8, CHUNK, index) + 3 * np.sin(step * 2 * np.pi / 288) + step * 1e-6
    times = 1e9 + 60.0 * (step + 288 * (step // 100_000))  # a day's gap in every 100,000
    values[rng.integers(0, CHUNK, 200)] = np.nan
    wild = rng.integers(1_000, CHUNK - AFTERMATH, 4)
    values[wild] = 65_535, -1e300, 1e300, -9_999
    wake = np.zeros(CHUNK, bool)
    wake[(wild[:, None] + np.arange(AFTERMATH)).ravel()] = True
    return values, times, wake


def surprise(model, values):
    """Mean -log density of fresh readings, on a copy that has been saved and opened."""
    copy, total = from_bytes(model.to_bytes()), []
    for value in values:
        forecast = copy.predict_one() if isinstance(copy, TransitionDensity) else copy.predict_dist_one()
        total.append(-forecast.logpdf(value))
        copy.learn_one(value)
    return np.mean(total)


def soak(model, millions):
    print(type(model).__name__)
    seconds = alarms = odd = 0
    tenth = max(millions // 10, 1)
    for index in range(millions):
        values, times, wake = chunk(index)
        start = time.process_time()
        if isinstance(model, MarkovDetector):
            verdicts = model.update_many(values, times)
            alarms, odd = alarms + verdicts.alarm[~wake].sum(), odd + (verdicts.p_value[~wake] <= 1e-4).sum()
        else:
            model.learn_many(*((values,) if isinstance(model, TransitionDensity) else (values, times)))
        seconds += time.process_time() - start
        if (index + 1) % tenth == 0:
            if isinstance(model, MarkovDetector):
                quality = f"alarms {alarms / tenth / 100:.2f}×, p ≤ 1e-4 {odd / tenth / 100:.2f}× the rate"
            else:
                fresh = chunk(index + 1)[0][:1_000]
                quality = f"surprise {surprise(model, fresh[np.isfinite(fresh)]):.3f} nats"
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            print(
                f"  {index + 1:4} M  {seconds / tenth:6.3f} µs  peak {peak:4.0f} MB  "
                f"saved {len(model.to_bytes()) / 1024:5.0f} KB  {quality}",
                flush=True,
            )
            seconds = alarms = odd = 0


if __name__ == "__main__":
    kinds = {"density": TransitionDensity, "forecaster": MarkovForecaster, "detector": MarkovDetector}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=int, default=100)
    parser.add_argument("--only", choices=kinds)
    args = parser.parse_args()
    for name in [args.only] if args.only else kinds:
        soak(kinds[name](), args.millions)
