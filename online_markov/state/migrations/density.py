"""The formats of a saved TransitionDensity."""

import math
import sys

import numpy as np

from online_markov.state.checks import State

# The fields of the tally that format 2 renames. A pair whose readings differ was a move, and is now a change.
_RENAMED = {
    "moves": "changes",
    "review_moves": "review_changes",
    "moved_mass": "changed_mass",
    "last_y": "last_reading",
    "draw": "random",
}
_STATE_VALUES = 3  # that the tally of format 2 has room for


def density_1_to_2(state: State) -> State:
    """Format 2 holds states of several values, and names its parts. Every count is carried over as it is."""
    settings = dict(state["settings"])
    if settings["lag"] == 1:
        settings["lag"] = None  # the new default, with which `given` still stands in for the last reading
    counts = state["counts"]
    found = {name: values[0] for name, values in state["findings"].items()}
    tally = _tally(counts["tally"])
    log = _pairs(counts["log"])
    log[1, (log[1] < tally["low"]) | (log[1] > tally["high"])] = math.inf  # now marks a reading out of bounds
    learner = {
        "counts": {
            "tally": tally,
            "log": log,
            "sample": _pairs(counts["sample"]),
            "cell": counts["cell"],
            "keys": counts["keys"],
            "counts": counts["counts"],
            "coarser_mass": counts["coarser"],
            "fewest_cells": found["sharpest"],
            "dropped_mass": counts["dropped"],
        },
        "scales": _scales(found, counts["sample"]),
        "automatic": {
            "values": found["chosen"],
            "factors": found["factor"],
            "settled_at": int(found["checked"]),
        },
        "measured_at": int(found["moves"]),
    }
    inputs = {"recent": state["recent"], "names": (), "has_been_taught": False}
    return {"settings": settings, "inputs": inputs, "learner": learner, "features": ()}


def _tally(old: State) -> State:
    """Each field is an array with one row."""
    tally = {_RENAMED.get(name, name): values for name, values in old.items()}
    tally["last_state"] = np.pad(tally.pop("last_x")[:, None], ((0, 0), (0, _STATE_VALUES - 1)))
    n = int(tally["n"][0])
    is_weighted = n and tally["growth"][0] != 1
    effective_n = float(tally["mass"][0]) ** 2 / float(tally["squared_mass"][0]) if is_weighted else float(n)
    return tally | {"schedule_n": np.array([effective_n]), "schedule_due": np.array([n + 1], np.int64)}


def _pairs(entries: State) -> np.ndarray:
    return np.array([entries[name] for name in ("x", "y", "weight", "batch")], np.float64)


def _scales(found: State, sample: State) -> State:
    """Format 2 adds half the range of the readings and of the steps, without the outermost hundredth."""
    scales: State = {name: float(found[name]) for name in ("level", "spread", "drift", "step")}
    left_out = max(len(sample["y"]) // 100, 1)
    for name, quarters in (("spread", sample["y"] / 4), ("step", sample["y"] / 4 - sample["x"] / 4)):
        kept = np.sort(quarters)[left_out:-left_out].tolist()
        scales[f"wide_{name}"] = min(2 * (kept[-1] - kept[0]), sys.float_info.max) if kept else scales[name]
    return scales | {"step_axis": 0}
