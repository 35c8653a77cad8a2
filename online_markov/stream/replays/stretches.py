"""The stretches of time that a sensor's readings have covered, which outlast their fingerprints.

An era is the time in which half of the ring of fingerprints fills. See `Ring.era`.
"""

import numpy as np

# Times are whole microseconds. Readings in a stretch are at most `step` apart, and exactly that if `exact`.
# `era` is the ring's era in which they were read. A lone reading is a stretch whose step is 0.
STRETCH = np.dtype([("first", "<f8"), ("last", "<f8"), ("step", "<f8"), ("exact", "?"), ("era", "<i8")])
# The era of stretches whose fingerprints may be gone.
FORGOTTEN = -1
# Stretches kept for a sensor. Dropping one means only that its readings could be learned again.
_MOST_STRETCHES = 256
# Fewer steps than this do not show a sensor's pace.
_FEWEST_STEPS = 8
# A clock is exact if this share of its steps are equal.
_EXACT_SHARE = 0.75
# It is also exact, with holes, if its times fill at least about one in this many places of a grid.
_SPARSEST_GRID = 4
# A steady clock's step may be this many times its median before a reading must be missing.
_JITTER = 1.5
# At an irregular pace, a gap is _IRREGULAR_GAP times this quantile: 1 step in 1,000 of a Poisson process.
_HIGH_QUANTILE = 0.9
_IRREGULAR_GAP = 3.0


def extend(stretches: np.ndarray, times: np.ndarray, era: int) -> np.ndarray:
    """The stretches, in order of time, once they also cover `times`, which were read in `era`."""
    new = np.zeros(len(times), STRETCH)
    new["first"] = new["last"] = _microseconds(times)
    new["era"] = era
    stretches = np.concatenate([stretches, new])
    stretches["era"][stretches["era"] < era - 1] = FORGOTTEN
    lone = stretches["step"] == 0
    steps = np.diff(np.unique(stretches["first"][lone]))
    if len(steps) >= _FEWEST_STEPS:
        stretches["step"][lone], stretches["exact"][lone] = _pace(steps)
    stretches = _join(stretches[np.argsort(stretches["first"], kind="stable")])
    if len(stretches) > _MOST_STRETCHES:
        lengths = np.where(stretches["step"] == 0, np.inf, stretches["last"] - stretches["first"])
        stretches = stretches[np.sort(np.argsort(lengths, kind="stable")[-_MOST_STRETCHES:])]
    return stretches


def covered(stretches: np.ndarray, times: np.ndarray, era: int, exact_only: bool) -> np.ndarray:
    """Which times lie in a stretch whose fingerprints may be gone by `era`."""
    if exact_only:
        stretches = stretches[stretches["exact"]]
    times = _microseconds(times)
    inside = np.zeros(len(times), bool)
    near = (stretches["first"] <= np.nanmax(times)) & (stretches["last"] >= np.nanmin(times))
    for first, last, step, exact, _ in stretches[near & (stretches["era"] < era - 1)].tolist():
        on_grid = (times - first) % step == 0 if exact else True
        inside |= (first <= times) & (times <= last) & on_grid
    return inside


def end(stretches: np.ndarray) -> float:
    """The latest time that is covered, in seconds."""
    return float(stretches["last"].max(initial=-np.inf)) / 1e6


def _microseconds(times: np.ndarray) -> np.ndarray:
    return np.rint(times * 1e6)


def _pace(steps: np.ndarray) -> tuple[float, bool]:
    """The longest step that is no gap, and whether the clock keeps to exactly that step."""
    median, high = np.sort(steps)[[len(steps) // 2, int(_HIGH_QUANTILE * (len(steps) - 1))]]
    if np.count_nonzero(steps == median) >= _EXACT_SHARE * len(steps):
        return median, True
    grid = np.gcd.reduce(steps.astype(np.int64))
    if median <= _SPARSEST_GRID * grid:
        return float(grid), True
    return (_JITTER * median if high <= _JITTER * median else _IRREGULAR_GAP * high), False


def _join(stretches: np.ndarray) -> np.ndarray:
    """Merge neighbours of one era and pace that have no gap between them."""
    left = stretches[:-1]
    right = stretches[1:]
    gap = right["first"] - left["last"]
    same_grid = (left["step"] == right["step"]) & ((gap == left["step"]) | (gap == 0))
    close = (gap >= 0) & (gap <= np.minimum(left["step"], right["step"]))
    alike = (left["era"] == right["era"]) & (left["exact"] == right["exact"])
    joins = alike & np.where(left["exact"], same_grid, close)
    joined = stretches[np.append(True, ~joins)]
    joined["last"] = stretches["last"][np.append(~joins, True)]
    return joined
