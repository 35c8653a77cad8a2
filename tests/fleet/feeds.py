"""Interleaved readings for the fleet's tests, and ways to compare what comes of them."""

import numpy as np

from online_markov import MarkovDetector


def interleaved(n, sensors, seed=0):
    """Keys, values and times. Each sensor has its own level, and some readings are spikes or missing."""
    rng = np.random.default_rng(seed)
    which = rng.integers(sensors, size=n)
    values = 10.0 * which + rng.normal(size=n) + 30 * (rng.random(n) < 0.002)
    values[rng.random(n) < 0.01] = np.nan
    return np.array([f"s{i}" for i in which]), values, 1.7e9 + 10.0 * np.arange(n)


def separately(keys, values, times, model=None, band=False):
    """The records that one detector per key gives."""
    out = None
    for key in np.unique(keys):
        rows = keys == key
        records = (
            (model or MarkovDetector()).clone().update_many(values[rows], times[rows], band=band).records
        )
        out = np.zeros(len(keys), records.dtype) if out is None else out
        out[rows] = records
    return out


def assert_same(got, wanted):
    for name in wanted.dtype.names:
        np.testing.assert_array_equal(got[name], wanted[name], err_msg=name)


def contents(fleet):
    """All that a fleet knows."""
    return {key: (fleet[key].to_bytes(), fleet.get_note(key)) for key in fleet}, dict(fleet.notes)
