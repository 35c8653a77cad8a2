"""All the channels of a detector at one row: each one's evidence, then what each learns."""

import numpy as np

from online_markov._core.jit import Record, inner
from online_markov.detect import channel, quarantine, relations

# A row of working space must hold one channel's block of P, and a right-hand side.
_LEAST_WORK = relations.TERMS * (relations.TERMS + 1)
_HELD_OUT_WEIGHT = 0.01  # A row counts this little in the relations while a channel is in quarantine.
_LASTING = 24  # A relation that is still broken after this many readings of quarantine is no chance event.
_ANY_FAULT = 64  # After this many readings of a quarantine, only a fault in the relations is still held out.
_MOST_BROKEN = 4  # A break in more channels is a new way of running, and holding it out would blunt them all.
# A stuck channel is never adopted, so after this many readings the others go on learning.
_LONGEST_STUCK = 256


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
    present = longest = returned = broken = 0
    is_adopting = is_settling = False
    for i in range(len(channels)):
        settling = channels[i].quarantine.settling
        channel.absorb(channels[i], readings[i], learning, len(channels) > 1)
        present += readings[i].present
        is_adopting |= channels[i].quarantine.settling > settling
        is_settling |= channels[i].quarantine.settling > 0
        longest = max(longest, channels[i].quarantine.age)
        broken += _has_broken_relation(channels[i])
        returned += readings[i].present and channels[i].memory.since_return == 2
    if len(channels) == 1:
        return
    for i in range(len(channels) if returned else 0):
        quarantine.forget_relation(channels[i])  # one channel's excursion showed in the residuals of all
    if relations.follow_offsets(channels, readings, is_adopting):
        return  # The row was measured from an anchor that has now moved.
    if learning and present and is_complete:
        # After an adoption the new relations are learned, or each channel in turn would hold them out.
        is_held_out = (0 < broken <= _MOST_BROKEN and not is_settling) or 0 < longest <= _ANY_FAULT
        relations.learn(channels, inverse, work, _HELD_OUT_WEIGHT if is_held_out else 1.0)
    elif learning:
        relations.drop_silent(channels, inverse)


@inner
def is_lasting_break(own: Record) -> bool:
    """Whether a channel's relation has been broken for too long to be chance."""
    return own.quarantine.age > _LASTING and _has_broken_relation(own)


@inner
def _has_broken_relation(own: Record) -> bool:
    """Whether a channel is in a quarantine that will end, with its relation to the others broken."""
    state = own.quarantine
    return state.age > 0 and relations.is_broken(own) and not (state.stuck > 0 and state.age > _LONGEST_STUCK)
