"""A small network that weighs the experts' quantiles (Vincentisation) and corrects their average.

It is fitted by the pinball loss on simulated feeds alone. `python -m training.forecast` fits it again.
"""

import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from online_markov.forecast.direct.experts import EXPERTS
from online_markov.forecast.direct.inputs import Panel
from online_markov.forecast.quantile_forecast import LEVELS

FILE = Path(__file__).with_name("combiner.npz")
LARGEST_LOGIT = 30.0  # far from overflow, in 32-bit floats
LOWER, UPPER = LEVELS.searchsorted([0.05, 0.95])  # the levels between which a forecast's width is measured
CORRECTION_UNIT = 0.2  # of that width


def _hats(*normal_scores: float) -> np.ndarray:
    """Rows that interpolate over LEVELS, between values given at a few of their normal scores."""
    rows = [np.interp(ndtri(LEVELS), normal_scores, row) for row in np.eye(len(normal_scores))]
    return np.array(rows, np.float32)


# The experts get separate weights for the lower tail, the middle and the upper tail.
WEIGHT_SHAPES = _hats(-2.3, 0, 2.3)
CORRECTION_SHAPES = CORRECTION_UNIT * np.vstack([_hats(-2.9, -2, -1, 0, 1, 2, 2.9), _hats(0)])
# The outputs: logits for each of those parts, logits that all parts share, and then the corrections
SHARED_LOGITS = len(WEIGHT_SHAPES) * EXPERTS
CORRECTIONS = SHARED_LOGITS + EXPERTS
OUTPUTS = CORRECTIONS + len(CORRECTION_SHAPES)

Layers = list[np.ndarray]  # each has a row for each input, and then one of biases


class Pass(NamedTuple):
    """One pass through the combiner, with all that its gradient needs. Each array has a row for each step."""

    activations: list[np.ndarray]  # the inputs, and each hidden layer's
    weights: np.ndarray  # by step, part and expert
    width: np.ndarray
    correction: np.ndarray  # by level, in widths
    quantiles: np.ndarray


def combine(panel: Panel) -> np.ndarray:
    """The quantiles at LEVELS for each step, in the feed's own units."""
    quantiles = np.sort(forward(fitted(), panel.inputs, panel.quantiles).quantiles)
    return panel.centre[:, None] + panel.scale[:, None] * quantiles


def forward(layers: Layers, inputs: np.ndarray, quantiles: np.ndarray) -> Pass:
    """Combine the experts' `quantiles` with a network of these layers."""
    activations = [inputs]
    for layer in layers[:-1]:
        activations.append(np.maximum(activations[-1] @ layer[:-1] + layer[-1], 0))
    outputs = activations[-1] @ layers[-1][:-1] + layers[-1][-1]
    logits = (
        outputs[:, :SHARED_LOGITS].reshape(len(inputs), -1, EXPERTS)
        + outputs[:, None, SHARED_LOGITS:CORRECTIONS]
    )
    weights = np.exp(logits.clip(-LARGEST_LOGIT, LARGEST_LOGIT))
    weights /= weights.sum(axis=2, keepdims=True)
    average = ((weights @ quantiles) * WEIGHT_SHAPES).sum(axis=1)
    # The correction is in proportion to the width, so that a forecast of one exact value stays exact.
    width = average[:, [UPPER]] - average[:, [LOWER]]
    correction = outputs[:, CORRECTIONS:] @ CORRECTION_SHAPES
    return Pass(activations, weights, width, correction, average + width * correction)


@functools.cache
def fitted() -> Layers:
    """The layers that come with the package."""
    with np.load(FILE) as file:
        return [file[name].astype(np.float32) for name in file.files]
