"""The head: a small neural network from a reading's ranked summaries to its evidence and its reason.

It is fitted on simulated feeds by `make fit`, and is the same for every feed.
"""

import functools
from importlib import resources

import numpy as np

from online_markov._core.jit import Record, inner, layout, vectorised
from online_markov.detect import catalogue, extremes, summaries, tables
from online_markov.detect.reasons import FITTED_REASONS

FIRST_TRAIT = tables.INPUTS_EACH * catalogue.COUNT
FIRST_NOVELTY = FIRST_TRAIT + summaries.TRAITS
INPUTS = FIRST_NOVELTY + extremes.INPUTS
FIRST_WIDTH = 32
SECOND_WIDTH = 16
# The outputs: the log-odds that a fault is under way, a measure for ranking, and a logit for each reason.
EVIDENCE, SEVERITY, FIRST_REASON = range(3)
OUTPUTS = FIRST_REASON + FITTED_REASONS

# A layer has a row for each of its units, whose last entry is the bias.
WEIGHTS = layout(
    first=("f4", (FIRST_WIDTH, INPUTS + 1)),
    second=("f4", (SECOND_WIDTH, FIRST_WIDTH + 1)),
    last=("f4", (OUTPUTS, SECOND_WIDTH + 1)),
)
ACTIVATIONS = layout(
    inputs=("f4", INPUTS),
    first=("f4", FIRST_WIDTH),
    second=("f4", SECOND_WIDTH),
    outputs=("f4", OUTPUTS),
)
FILE = "head.npy"


@functools.cache
def fitted() -> np.ndarray:
    """The weights that ship with the package, as an array of one WEIGHTS."""
    with resources.files(__package__).joinpath(FILE).open("rb") as file:
        return np.load(file).astype(WEIGHTS)


@inner
def evaluate(weights: Record, activations: Record) -> None:
    """From `activations.inputs` to `activations.outputs`."""
    _layer(weights.first, activations.inputs, activations.first, np.float32(0.0))
    _layer(weights.second, activations.first, activations.second, np.float32(0.0))
    _layer(weights.last, activations.second, activations.outputs, np.float32(-np.inf))


@vectorised
def _layer(weights: np.ndarray, inputs: np.ndarray, outputs: np.ndarray, least: np.float32) -> None:
    """One dense layer. With `least` at 0 its units are rectified."""
    count, last = len(inputs), len(outputs) - 1
    for a in range(0, len(outputs), 4):  # four units a pass, so that each input is loaded a quarter as often
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        sum_a = sum_b = sum_c = sum_d = np.float32(0.0)
        for i in range(count):
            sum_a += weights[a, i] * inputs[i]
            sum_b += weights[b, i] * inputs[i]
            sum_c += weights[c, i] * inputs[i]
            sum_d += weights[d, i] * inputs[i]
        outputs[a] = max(sum_a + weights[a, count], least)
        outputs[b] = max(sum_b + weights[b, count], least)
        outputs[c] = max(sum_c + weights[c, count], least)
        outputs[d] = max(sum_d + weights[d, count], least)
