"""Fits the combiner to examples by the pinball loss, with back-propagation in numpy."""

import itertools

import numpy as np
from numpy.random import Generator

from online_markov.forecast.direct import combiner
from online_markov.forecast.direct.combiner import Layers, Pass
from online_markov.forecast.quantile_forecast import LEVELS
from training.forecast.examples import Examples
from training.optimiser import AdamW, backward

HIDDEN = (128, 64)  # units in each hidden layer
BATCH = 384
LEARNING_RATE = 3e-3
WARM_UP = 100  # steps over which the rate rises, before it falls as a cosine
WEIGHT_DECAY = 0.7  # strong, since with less it learns what holds only in the simulator
LARGEST_GRADIENT = 0.1
FIRST_OUTPUTS = 0.1  # of their usual random size, so that the fit starts near the experts' plain average
LEAST_SPREAD = 0.05  # added to an input's spread, so that a rare one is not blown up

# The pinball loss is small in the tails, so each level's is divided by its size under a rough bell.
_LEVEL_WEIGHTS = np.gradient(LEVELS) / np.sqrt(LEVELS * (1 - LEVELS))
_LEVEL_WEIGHTS /= _LEVEL_WEIGHTS.sum()


def fit(rng: Generator, examples: Examples, steps: int) -> Layers:
    """The combiner's layers after this many steps from a random start."""
    sizes = (examples.inputs.shape[1], *HIDDEN, combiner.OUTPUTS)
    layers = [
        np.vstack([rng.standard_normal((rows, columns)) / np.sqrt(rows), np.zeros(columns)], dtype=np.float32)
        for rows, columns in itertools.pairwise(sizes)
    ]
    layers[-1] *= FIRST_OUTPUTS
    # Standardised inputs make the descent better conditioned. That is folded into the first layer afterwards.
    centre = examples.inputs.mean(axis=0)
    spread = np.sqrt(examples.inputs.std(axis=0) + LEAST_SPREAD)
    optimiser = AdamW(layers, WEIGHT_DECAY, LARGEST_GRADIENT)
    for step in range(steps):
        rows = rng.integers(len(examples.targets), size=BATCH)
        batch = Examples(*(column[rows] for column in examples))
        result = combiner.forward(layers, (batch.inputs - centre) / spread, batch.quantiles)
        rate = LEARNING_RATE * min(step / WARM_UP, 0.5 + 0.5 * np.cos(np.pi * step / steps))
        optimiser.step(backward(layers, result.activations, loss_slopes(result, batch)), float(rate))
    layers[0][:-1] /= spread[:, None]
    layers[0][-1] -= centre @ layers[0][:-1]
    return layers


def loss(result: Pass, batch: Examples) -> float:
    """The weighted mean of the pinball loss."""
    misses = batch.targets[:, None] - result.quantiles
    return float(
        np.mean(batch.weights * (np.maximum(LEVELS * misses, (LEVELS - 1) * misses) @ _LEVEL_WEIGHTS))
    )


def loss_slopes(result: Pass, batch: Examples) -> np.ndarray:
    """The derivative of `loss` by each of the network's outputs."""
    count = len(batch.targets)
    above = result.quantiles > batch.targets[:, None]
    by_quantile = ((above - LEVELS) * _LEVEL_WEIGHTS * batch.weights[:, None] / count).astype(np.float32)
    by_correction = (by_quantile * result.width) @ combiner.CORRECTION_SHAPES.T
    by_width = (by_quantile * result.correction).sum(axis=1)
    by_quantile[:, combiner.UPPER] += by_width
    by_quantile[:, combiner.LOWER] -= by_width
    by_weight = (by_quantile[:, None] * combiner.WEIGHT_SHAPES) @ batch.quantiles.mT
    by_logit = result.weights * (by_weight - (result.weights * by_weight).sum(axis=2, keepdims=True))
    return np.hstack([by_logit.reshape(count, -1), by_logit.sum(axis=1), by_correction])
