"""Simulates feeds, fits the combiner to them, and writes it into the package. Takes about five minutes."""

import argparse

import numpy as np

from online_markov.forecast.direct import combiner
from training.forecast import examples, network

parser = argparse.ArgumentParser(prog="python -m training.forecast", description=__doc__)
parser.add_argument("--feeds", type=int, default=2_700, help="how many feeds to simulate")
parser.add_argument("--steps", type=int, default=8_000, help="how many gradient steps to take")
arguments = parser.parse_args()

collected = examples.collect(range(arguments.feeds))
layers = network.fit(np.random.default_rng(0), collected, arguments.steps)
np.savez(combiner.FILE, *layers)
print(f"Fitted to {len(collected.targets):,} examples, and written to {combiner.FILE}")
