"""Keep a sensor's glitches out of a River model, by putting AlarmFilter in front of it."""

import numpy as np
from river import linear_model, metrics, optim

from online_markov import AlarmFilter, MarkovDetector

rng = np.random.default_rng(0)
load = rng.normal(0, 1, 4_000)
power = 3 * load + rng.normal(0, 0.1, len(load))
glitch = np.isin(np.arange(len(load)), [700, 1_900, 3_200])
measured = np.where(glitch, 65_535, load)

plain = linear_model.LinearRegression(optim.SGD(0.02))
guard = AlarmFilter(MarkovDetector())
for name, model in (("plain", plain), ("guarded", guard | plain.clone())):
    error = metrics.MAE()
    for reading, target, bad in zip(measured, power, glitch, strict=True):
        x = {"load": reading}
        if not bad:
            error.update(target, model.predict_one(x))
        model.learn_one(x, target)
    print(f"{name}: mean error {error.get():.3g}")

print("alarms at", [incident.start for incident in guard.anomaly_detector.incidents])
