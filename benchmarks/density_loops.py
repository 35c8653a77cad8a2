"""Times the density with its "vector" loops or with "plain" ones, for `python -m benchmarks.density vectors`.

numba's cache cannot tell the two apart, so NUMBA_CACHE_DIR must name an empty folder.
"""

import json
import os
import sys
import time
import timeit

import numpy as np

import online_markov
from online_markov._core import vectors
from online_markov._core.jit import inlined
from online_markov._core.spline import add_pair
from online_markov._core.vectors import ROW_LENGTH
from tests import processes


@inlined
def add_rows(line, shares, counts, stride):
    for i in range(len(shares)):
        share = shares[i]
        row = counts[np.uint64(i * stride) :]
        for j in range(ROW_LENGTH):
            line[j] += share * row[j]


def microseconds(job, items):
    return min(timeit.repeat(job, timer=time.process_time, number=1, repeat=7)) / items * 1e6


if __name__ == "__main__":
    if os.listdir(os.environ["NUMBA_CACHE_DIR"]):
        sys.exit(__doc__)
    if sys.argv[1] == "plain":  # before the modules that use them are imported
        vectors.add_block = add_pair
        vectors.add_rows = add_rows
    values = np.tile(processes.simulate("bimodal", 200_000), 5)
    model = online_markov.TransitionDensity()
    start = time.process_time()
    for x in values[:1_000].tolist():
        model.score_one(x)
        model.learn_one(x)
    costs = {"seconds to compile scoring and learning": time.process_time() - start}
    model.learn_many(values[1_000:20_000])
    costs["µs to score a reading"] = microseconds(lambda: model.score_many(values[:20_000]), 20_000)
    costs["µs to learn one"] = microseconds(lambda: model.clone().learn_many(values), len(values))
    print(json.dumps(costs))
