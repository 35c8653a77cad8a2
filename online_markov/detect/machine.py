"""All the channels of a detector at one row: each one's evidence, then what each learns."""

import numpy as np

from online_markov._core.jit import Record, inner
from online_markov.detect import channel, quarantine, relations

_LEAST_WORK = relations.TERMS * (relations.TERMS + 1)
_HELD_OUT = 64  # readings of a quarantine, after which a new relation starts to be learned
_LEAST_WEIGHT = 0.01


def new_work(channels: int) -> np.ndarray:
    """Working space for the relations of this many channels."""
    return np.zeros((3, max(relations.size_for(channels), _LEAST_WORK)))


@inner
def weigh(
    channels: Record, readings: Record, inverse: np.ndarray, work: np.ndarray, weights: Record, t: float
) -> None:
    """Find the evidence of each reading that `channel.convert` has seen."""
    for i in range(len(channels)):
        channel.forecast(channels[i], readings[i], t)
    if len(channels) > 1:
        relations.measure(channels, readings, inverse, work)
    for i in range(len(channels)):
        if readings[i].present:
            channel.weigh(channels[i], readings[i], weights)


@inner
def absorb(channels: Record, readings: Record, inverse: np.ndarray, work: np.ndarray, learning: bool) -> None:
    """Move on past the row that `weigh` has seen."""
    is_complete = not relations.has_lost_channel(channels, readings)
    present = longest = returned = 0
    for i in range(len(channels)):
        channel.absorb(channels[i], readings[i], learning, len(channels) > 1)
        present += readings[i].present
        longest = max(longest, channels[i].quarantine.age)
        returned += readings[i].present and channels[i].memory.since_return == 2
    if len(channels) == 1:
        return
    for i in range(len(channels) if returned else 0):
        quarantine.forget_relation(channels[i])  # one channel's excursion showed in the residuals of all
    if learning and present and is_complete:
        relations.learn(channels, inverse, work, _weight(longest))
    elif learning:
        relations.drop_silent(channels, inverse)


@inner
def _weight(quarantined: int) -> float:
    """How much a row counts in the relations, when a channel has been in quarantine for so many readings."""
    return 1.0 if quarantined == 0 or quarantined > _HELD_OUT else _LEAST_WEIGHT
