"""Made the files in this folder, when run with version 0.1.0 of the package. They are never made again."""

import pickle
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

from online_markov import AlarmFilter, MarkovDetector

FOLDER = Path(__file__).parent
LEARNED = 20_000
LATER = 3_000


def main():
    rng, step = np.random.default_rng(0), np.arange(LEARNED + LATER)
    times = 1_700_000_000 + 60.0 * step
    load = lfilter([0.3], [1, -0.95], rng.normal(size=len(step)))
    shifted = (step >= LEARNED - 5) & (step < LEARNED + 20)
    feeds = {
        "heavy": 50 + rng.standard_t(3, len(step)),
        "incident": 50 + load + 25 * (shifted | (step == 9_000)),
        "frozen": 50 + load[:, None] * [1, 2] + rng.normal(0, 0.2, (len(step), 2)),
        "counter": np.cumsum(rng.poisson(20, len(step))),
    }
    later = {}
    for name, values in feeds.items():
        values = values.astype(np.float32)
        detector = MarkovDetector("1/7d", min_deviation=0.01)
        detector.update_many(values[:LEARNED], times[:LEARNED])
        detector.frozen = name == "frozen"
        detector.save(FOLDER / f"{name}.state")
        if name == "incident":
            (FOLDER / "filter.pickle").write_bytes(pickle.dumps(AlarmFilter(detector)))
        later[f"{name}_starts"] = [incident.start for incident in detector.incidents]
        later[f"{name}_values"] = values[LEARNED:]
        later[f"{name}_surprise"] = detector.update_many(values[LEARNED:], times[LEARNED:]).surprise[:50]
    np.savez_compressed(FOLDER / "later.npz", first_time=times[LEARNED], **later)


if __name__ == "__main__":
    main()
