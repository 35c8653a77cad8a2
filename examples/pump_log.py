"""Writes pump.csv, the simulated log that the README scores and draws."""

import numpy as np
import polars as pl
from scipy.signal import lfilter

START = np.datetime64("2025-03-03T00:00:00", "ms")


def pump():
    """Three simulated weeks of a pump that follows a daily load, with four faults and a planned stop."""
    step = np.arange(21 * 288)
    rng = np.random.default_rng(1)

    def noise(size, memory=0.8):
        return lfilter([1], [1, -memory], rng.normal(0, size, len(step)))

    load = 50 + 12 * np.sin(2 * np.pi * step / 288) + noise(1.2, memory=0.95)
    channels = {
        "Speed": 20 * load + noise(4),
        "Flow": 1.6 * load + noise(0.4),
        "Pressure": 2 + 0.04 * load + noise(0.015),
        "Current": 0.5 * load + noise(0.15),
        "Bearing heat": 40 + 0.2 * load + noise(0.2),
        "Vibration": 2 + noise(0.08, memory=0.3),
    }
    channels["Vibration"][1_500] += 3
    channels["Flow"][2_500:2_560] -= 20  # a blockage
    channels["Pressure"][2_500:2_560] += 0.8
    channels["Bearing heat"][4_300:4_600] += np.linspace(0, 10, 300)
    channels["Current"][5_400:5_480] = channels["Current"][5_400]
    running = (step < 3_300) | (step >= 3_500)
    columns = {name: (running * values).round(2) for name, values in channels.items()}
    return {"time": START + step * np.timedelta64(5, "m"), **columns, "Running": 1 * running}


if __name__ == "__main__":
    log = pl.DataFrame(pump())
    log.write_csv("pump.csv", datetime_format="%Y-%m-%d %H:%M")
    print(f"pump.csv has {len(log):,} rows")
