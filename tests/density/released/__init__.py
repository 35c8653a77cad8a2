"""Models that version 0.1.0 grew and saved, and what it answered as it went on learning.

The files were written by running this one with 0.1.0 installed. Never regenerate them with a later version.
"""

import json
import pickle
import random
from pathlib import Path

import numpy as np

from online_markov import PowerSchedule, TransitionDensity

FOLDER = Path(__file__).parent
# The settings of each model, and the number of readings that it had learned when it was saved.
MODELS = {
    "grown": ({}, 3_000),
    "forgetful": ({"half_life": 200, "lag": 2, "kernel": "biweight", "bandwidth": 1.5}, 2_500),
    "young": ({"bandwidth": PowerSchedule(1.0, 0.2), "bounds": (17, 24), "grid_size": 32}, 200),
    "given": ({"on": "v", "given": "v_lag", "marginal_bandwidth": 0.2}, 100),
}


def feed():
    """An autoregression with gaps. Python promises that `random()` gives the same numbers in any version."""
    rng = random.Random(0)
    values = [20.0]
    for _ in range(20_000):
        values.append(10 + values[-1] / 2 + 2 * (rng.random() + rng.random() + rng.random() - 1.5))
    return np.where(np.arange(len(values)) % 997 == 50, np.nan, np.round(values, 3))


def learn(model, start, stop=None):
    values = feed()
    frame = {"v": values[start:stop], "v_lag": np.r_[np.nan, values[:-1]][start:stop]}
    model.learn_many(frame["v"] if model.given is None else frame)


def answers(model):
    x = [19.0, 20.0, 21.5]
    return np.r_[
        model.n,
        model.n_missing,
        model.n_outside,
        model.bandwidths,
        model.transition(x, 20.5),
        *model.marginal_interval(x),
    ].tolist()


if __name__ == "__main__":
    recorded = {}
    for name, (settings, learned) in MODELS.items():
        model = TransitionDensity(**settings)
        learn(model, 0, learned)
        model.save(FOLDER / f"{name}.state")
        recorded[name] = {"saved": answers(model)}
        if name == "given":
            (FOLDER / "given.pickle").write_bytes(pickle.dumps(model))
        learn(model, learned)
        recorded[name]["continued"] = answers(model)
    (FOLDER / "answers.json").write_text(json.dumps(recorded) + "\n")
