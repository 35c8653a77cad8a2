"""One verdict for three sensors. A leak leaves each in its usual range, but breaks their relation."""

import numpy as np
from scipy.signal import lfilter

from online_markov import MarkovDetector

rng = np.random.default_rng(3)
speed = 1_400 + lfilter([20], [1, -0.9], rng.standard_normal(5_000))
pump = {
    "speed": speed,
    "flow": 0.05 * speed + rng.normal(0, 0.1, len(speed)),
    "bearing": 45 + rng.normal(0, 0.5, len(speed)),
}
pump["bearing"][2_000] += 6
pump["flow"][4_000:] -= np.minimum(np.arange(1_000) / 40, 1.0)

verdicts = MarkovDetector().update_many(pump)  # a pandas or polars frame works too
for row in np.flatnonzero(verdicts.alarm):
    print(f"reading {row}: {verdicts.channel[row]}, {verdicts.reason[row]}")

alone = MarkovDetector().update_many(pump["flow"])
print("watching the flow alone notices the leak:", alone.alarm[4_000:].any())
