"""Back-propagation and AdamW (Loshchilov and Hutter 2019), for networks of dense layers with ReLU between."""

import numpy as np

_MOMENTUM = 0.9
_POWER_MOMENTUM = 0.99

Layers = list[np.ndarray]  # each has a row for each input, and then one of biases


def backward(layers: Layers, inputs: list[np.ndarray], slopes: np.ndarray) -> Layers:
    """The loss's gradient, from each layer's `inputs` and the loss's `slopes` by the outputs."""
    gradients = []
    for layer, own_inputs in zip(layers[::-1], inputs[::-1], strict=True):
        gradients.append(np.vstack([own_inputs.T @ slopes, slopes.sum(axis=0)]))
        if layer is not layers[0]:
            slopes = (slopes @ layer[:-1].T) * (own_inputs > 0)
    return gradients[::-1]


class AdamW:
    """Changes the layers in place. A gradient whose norm is over `largest_gradient` is scaled down."""

    def __init__(self, layers: Layers, weight_decay: float, largest_gradient: float) -> None:
        self._layers = layers
        self._weight_decay = weight_decay
        self._largest_gradient = largest_gradient
        self._means = [np.zeros_like(layer) for layer in layers]
        self._powers = [np.zeros_like(layer) for layer in layers]

    def step(self, gradients: Layers, rate: float) -> None:
        """Take one step against the gradients."""
        norm = np.sqrt(sum(float((gradient**2).sum()) for gradient in gradients))
        shrink = min(1.0, self._largest_gradient / float(norm))
        for layer, gradient, mean, power in zip(
            self._layers, gradients, self._means, self._powers, strict=True
        ):
            mean += (1 - _MOMENTUM) * (shrink * gradient - mean)
            power += (1 - _POWER_MOMENTUM) * ((shrink * gradient) ** 2 - power)
            layer[:-1] *= 1 - rate * self._weight_decay
            layer -= rate * mean / (np.sqrt(power) + 1e-8)
