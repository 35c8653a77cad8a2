"""Fits the head to examples: back-propagation and AdamW (Loshchilov and Hutter 2019), in numpy.

The evidence is fitted by logistic loss. A fault counts as found if any of its readings stands out (multiple-
instance learning), and a healthy reading weighs so much that a false alarm is as costly as the default
rate implies. Healthy readings are drawn by importance sampling, so that the hard ones are seen often.
"""

import numpy as np
from scipy.special import expit, softmax

from online_markov.detect import catalogue, extremes, head, tables
from online_markov.detect.reasons import SPIKE
from training.detector.draws import Random
from training.detector.examples import Examples, unpacked
from training.optimiser import AdamW, Layers, backward

_HEALTHY_WEIGHT = 500.0  # healthy readings for each fault, as the loss sees them
# The evidence is then moved to the odds of rarer faults. A fit at those odds would be set by the few oddest
# healthy readings of the simulator, which real feeds do not share.
_RARER = 3.0
_EVERY_READING = 0.1  # weight of the loss on all of a fault's readings, which keeps an incident open
_FIRST_READING = 2.0  # weight of the loss on the first reading of a sudden fault
# The weight of each reason's faults, from spikes to broken relations.
_EMPHASIS = np.array([3.0, 2.0, 4.0, 2.5, 3.0, 2.0, 2.5, 1.5])
_SEVERITY_WEIGHT = 0.3
_SEVERITY_ODDS = 20.0  # healthy readings for each faulty one, for the output that ranks
_REASON_WEIGHT = 0.4
_FAULTS_A_STEP = 64
_HEALTHY_A_STEP = 1_024
_STEPS_A_DRAW = 2_000  # steps before the healthy readings' importance is measured again
_LEARNING_RATE = 4e-3
_WEIGHT_DECAY = 0.2
# Real feeds differ from simulated ones, so the head must not lean on any one summary. Each summary's inputs
# are blurred, and now and then dropped (Srivastava et al. 2014).
_BLUR = 0.2
_DROPPED = 0.1
_DISTURBANCES = 32_768  # rows of both, drawn once
_LARGEST_GRADIENT = 5.0

_CONDITIONAL = slice(tables.CONDITIONAL * catalogue.COUNT, (tables.CONDITIONAL + 1) * catalogue.COUNT)


def silent() -> np.ndarray:
    """Weights that find nothing odd, with which to collect the first examples."""
    weights = np.zeros(1, head.WEIGHTS)
    weights["last"][0, head.EVIDENCE, -1] = -7.0
    return weights


def fit(rng: Random, examples: Examples, steps: int, with_context: bool = True) -> np.ndarray:
    """The head's weights after this many steps from a random start. Without context it has no t_n."""
    shapes = [head.WEIGHTS[name].shape[::-1] for name in head.WEIGHTS.names]
    layers = [(rng.standard_normal(shape) / np.sqrt(shape[0])).astype(np.float32) for shape in shapes]
    layers[-1][-1, head.EVIDENCE] = -6.0
    # Centred inputs make the descent far better conditioned. The centre is folded into the bias afterwards.
    centre = unpacked(examples.healthy[:: len(examples.healthy) // 10_000 + 1]).mean(axis=0)
    noise, masks = _disturbances(rng)
    if not with_context:
        masks[:, _CONDITIONAL] = layers[0][_CONDITIONAL] = 0.0
    optimiser = AdamW(layers, _WEIGHT_DECAY, _LARGEST_GRADIENT)
    shares = examples.weights / examples.weights.sum(dtype=np.float64)
    for first in range(0, steps, _STEPS_A_DRAW):
        chances = shares * _importance(layers, examples.healthy, centre) if first else np.sqrt(shares)
        chances /= chances.sum()
        draws = rng.choice(len(shares), (_STEPS_A_DRAW, _HEALTHY_A_STEP), p=chances)
        for step, drawn in enumerate(draws[: steps - first], first):
            chosen = rng.integers(len(examples.bags), size=_FAULTS_A_STEP)
            inputs = np.concatenate([examples.bags[chosen].reshape(-1, head.INPUTS), examples.healthy[drawn]])
            noisy, masked = rng.integers(_DISTURBANCES - len(inputs), size=2)
            centred = unpacked(inputs) - centre + noise[noisy:][: len(inputs)]
            activations = forward(layers, centred * masks[masked:][: len(inputs)])
            weights = shares[drawn] / chances[drawn] / _HEALTHY_A_STEP
            slopes = _loss_slopes(activations[-1], examples.reasons[chosen], weights)
            rate = _LEARNING_RATE * min(step / 100, 0.505 + 0.495 * np.cos(np.pi * step / steps))
            optimiser.step(backward(layers, activations[:-1], slopes), float(rate))
    layers[0][-1] -= centre @ layers[0][:-1]
    layers[-1][-1, head.EVIDENCE] -= np.log(_RARER)
    return np.array([tuple(layer.T for layer in layers)], head.WEIGHTS)


def forward(layers: Layers, inputs: np.ndarray) -> list[np.ndarray]:
    """The inputs, each hidden layer's activations, and the outputs."""
    activations = [inputs]
    for layer in layers:
        sums = activations[-1] @ layer[:-1] + layer[-1]
        activations.append(sums if layer is layers[-1] else np.maximum(sums, 0))
    return activations


def _disturbances(rng: Random) -> tuple[np.ndarray, np.ndarray]:
    """Rows of noise to add to the inputs, and rows of zeros and ones to multiply them by."""
    shape = _DISTURBANCES, catalogue.COUNT
    noise = np.zeros((_DISTURBANCES, head.INPUTS), np.float32)
    masks = np.ones_like(noise)
    noise[:, : head.FIRST_TRAIT] = np.tile(_BLUR * rng.standard_normal(shape), tables.INPUTS_EACH)
    masks[:, : head.FIRST_TRAIT] = np.tile(rng.random(shape) > _DROPPED, tables.INPUTS_EACH)
    masks[:, head.FIRST_NOVELTY :] = rng.random((_DISTURBANCES, extremes.INPUTS)) > _DROPPED
    noise[:, head.FIRST_NOVELTY :] = _BLUR * rng.standard_normal((_DISTURBANCES, extremes.INPUTS))
    return noise, masks


def _importance(layers: Layers, inputs: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Roughly the size of each healthy reading's gradient, with a floor so that none is ignored."""
    chunks = np.array_split(inputs, len(inputs) // 4_096 + 1)
    evidence = np.concatenate(
        [forward(layers, unpacked(chunk) - centre)[-1][:, head.EVIDENCE] for chunk in chunks]
    )
    return expit(evidence) + 1 / _HEALTHY_WEIGHT


def _loss_slopes(outputs: np.ndarray, reasons: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The loss's derivative by each output. The faults' readings come first, then the healthy ones."""
    count, bag = reasons.shape
    slopes = np.zeros_like(outputs)
    faulty, healthy = outputs[: count * bag].reshape(count, bag, -1), outputs[count * bag :]
    of_faulty, of_healthy = slopes[: count * bag].reshape(count, bag, -1), slopes[count * bag :]

    evidence = faulty[..., head.EVIDENCE]
    attention = softmax(evidence, axis=1)
    highest = (attention * evidence).sum(axis=1, keepdims=True)  # a smooth maximum
    of_faulty[..., head.EVIDENCE] = -expit(-highest) * attention - _EVERY_READING * expit(-evidence) / bag
    # A jump should alarm at once, not at the reading after it, when it has become easier to see.
    is_sudden = reasons[:, 0] == SPIKE - 1
    of_faulty[:, 0, head.EVIDENCE] -= _FIRST_READING * is_sudden * expit(-evidence[:, 0])
    of_faulty[..., head.EVIDENCE] *= _EMPHASIS[reasons[:, -1], None]
    of_healthy[:, head.EVIDENCE] = _HEALTHY_WEIGHT * weights * expit(healthy[:, head.EVIDENCE])

    of_faulty[..., head.SEVERITY] = -_SEVERITY_WEIGHT * expit(-faulty[..., head.SEVERITY]) / bag
    of_healthy[:, head.SEVERITY] = (
        _SEVERITY_WEIGHT * _SEVERITY_ODDS * weights * expit(healthy[:, head.SEVERITY])
    )

    # A reason matters most at the readings that stand out, since those are the ones that are reported.
    wrong = softmax(faulty[..., head.FIRST_REASON :], axis=2) - np.eye(head.FITTED_REASONS)[reasons]
    of_faulty[..., head.FIRST_REASON :] = _REASON_WEIGHT * wrong * softmax(evidence / 4, axis=1)[..., None]
    of_faulty /= count
    return slopes
