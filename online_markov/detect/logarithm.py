"""A logarithm for the head's inputs, which need speed more than precision."""

import math

import numpy as np

from online_markov._core.jit import inlined

_LOG_2 = np.float32(math.log(2))


@inlined
def fast_log(x: float | np.float32) -> np.float32:
    """The natural logarithm of a positive 32-bit float, to within 1e-5. It can be vectorised."""
    bits = np.float32(x).view(np.int32)
    exponent = np.float32(np.int32(bits >> np.int32(23)) - np.int32(127))
    mantissa = np.int32((bits & np.int32(0x7FFFFF)) | np.int32(0x3F800000)).view(np.float32)  # in [1, 2)
    # log(m) = 2 artanh(r), whose series converges fast because r is at most 1/3.
    r = (mantissa - np.float32(1)) / (mantissa + np.float32(1))
    square = r * r
    series = np.float32(2) + square * (
        np.float32(2 / 3) + square * (np.float32(2 / 5) + square * np.float32(2 / 7))
    )
    return exponent * _LOG_2 + r * series
