"""Watch one sensor, restart half way, and print each incident."""

import datetime as dt
import tempfile
from pathlib import Path

import numpy as np

from online_markov import MarkovDetector, load


def boiler():
    """Two weeks of five-minute readings, with a spike, a stuck spell and a lasting shift."""
    step = np.arange(14 * 288)
    values = 60 + 5 * np.sin(step * 2 * np.pi / 288) + np.random.default_rng(1).normal(0, 0.3, len(step))
    values[1_500] += 6
    values[2_400:2_460] = values[2_400]
    values[3_500:] += 8
    return [(dt.datetime(2026, 3, 1) + i * dt.timedelta(minutes=5), value) for i, value in enumerate(values)]


def watch(detector, readings):
    for time, value in readings:
        verdict = detector.update(value, time)
        if verdict.alarm:
            print(f"{time}  {verdict.reason}: {value:.1f}, expected {verdict.low:.1f} to {verdict.high:.1f}")


readings = boiler()
with tempfile.TemporaryDirectory() as folder:
    detector = MarkovDetector(false_alarm_rate="1/90d")
    watch(detector, readings[:2_000])
    detector.save(Path(folder, "boiler.state"))
    detector = load(Path(folder, "boiler.state"))
    watch(detector, readings[2_000:])

print("\nIn hindsight:")
for incident in detector.incidents:
    print(f"{readings[incident.start][0]} to {readings[incident.end][0]}  {incident.reason}")
