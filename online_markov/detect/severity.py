"""The score, which ranks readings by how bad they are.

It wants a longer memory than alarms do, and it rewards what is new, even where that is too common to alarm.
So it has two parts: the log of a severity that lingers, and the novelty of this very reading. The weights
were chosen on public benchmarks, which docs/method.md names.
"""

import math

import numpy as np

from online_markov._core.jit import Record, inner, layout
from online_markov.detect import catalogue as c
from online_markov.detect import extremes, head, tables

_SCALE = 0.25  # of the whole, so that healthy readings mostly score below 1
_OFFSET = 5.0  # the head's severity below minus this counts for next to nothing
_KNEE = 0.4  # past this the head's severity counts by its logarithm, so that one channel cannot outweigh many
_MEMORY = 46.0  # readings, for one channel
_STEADIER = 0.68  # the power of the channels by which that is divided, since a mean over many is steadier
_COMMONER = 1.45  # and by which their total novelty is, since among many some channel always has news
# The ages, in readings, at which each part counts half: to a young model, much is new that is not odd.
_SEVERITY_YOUTH = 5_000.0
_NOVELTY_YOUTH = 65.0

# The weights in the severity: of the head's, and of squared rarities under p_n, as (summary, weight).
_HEAD_SEVERITY = 1.5
_SEVERE = ((c.OF_MISS_16, 77.0), (c.OF_SHAPE, 21.0), (c.OF_SMOOTHNESS, 20.0))
# The weights in the novelty.
_HEAD_NOVELTY = 1.1
_NEW_LEVEL = 20.0  # of the margin beyond every earlier reading
_UNHEALTHY_LEVEL = 0.5  # and beyond every healthy one
_NEW_STEP = 0.66  # of the squared excess over the largest healthy step
_OFF_DAY = ((c.OF_DAY_OFFSET, 1.0), (c.OF_OUTSIDE_DAYS, 0.4))  # of squared rarities under p_n
_NOVEL = ((c.OF_HEIGHT_16, 0.35), (c.OF_OUTSIDE_DAYS_64, 2.1))  # of plain rarities under t_n
_COARSE = 0.8  # a feed that moves by single counts has its novelty divided by 1 plus this
_BEYOND = 0.2  # of the log of the log of a jump over the usual range, so that scores never level off
_USUAL_RANGE = 4.0  # largest recent moves
_MOST_RARITY = 3.0  # as the head's inputs give it: about one in three million

LINGERING = layout(severity="f8")


@inner
def measure(channel: Record, reading: Record) -> None:
    """Set the `severity` and the `novelty` of a reading that the head has seen."""
    inputs, novelties = reading.activations.inputs, reading.description.novelties
    set_from_logit(reading, reading.activations.outputs[head.SEVERITY])
    for k, weight in _SEVERE:
        reading.severity += weight * _squared_rarity(reading, k)
    reading.novelty += (
        _NEW_LEVEL * novelties[extremes.BEYOND_ALL]
        + _UNHEALTHY_LEVEL * novelties[extremes.BEYOND_HEALTHY]
        + _NEW_STEP * novelties[extremes.STEP] ** 2
    )
    for k, weight in _OFF_DAY:
        reading.novelty += weight * _squared_rarity(reading, k)
    for k, weight in _NOVEL:
        reading.novelty += weight * inputs[tables.CONDITIONAL * c.COUNT + k]
    scales = channel.engine.scales
    reading.novelty /= 1 + _COARSE * min(scales.resolution / scales.step, 1.0)
    jump = reading.description.values[c.OF_JUMP]
    reach = _USUAL_RANGE * scales.largest
    if jump > reach:
        reading.novelty += _BEYOND * math.log1p(math.log(jump) - math.log(reach))


@inner
def set_from_logit(reading: Record, logit: float) -> None:
    """Start a reading's `severity` and `novelty` from a logit like the head's."""
    rarity = tables.PER_NAT * softplus(logit + _OFFSET)
    reading.severity = _HEAD_SEVERITY * _KNEE * math.log1p(rarity**2 / _KNEE)
    reading.novelty = _HEAD_NOVELTY * rarity


@inner
def score(lingering: Record, channels: Record, readings: Record) -> tuple[float, float]:
    """The score of a row that has a judged reading, and the severity that lingers after it."""
    severity = novelty = 0.0
    count = age = 0
    for i in range(len(readings)):
        if readings[i].judged:
            severity += readings[i].severity
            novelty += readings[i].novelty
            count += 1
            age = max(age, channels[i].learned)
    rate = count**_STEADIER / _MEMORY
    after = lingering.severity + rate * (severity / count - lingering.severity)
    lasting = math.log1p(after) * age / (age + _SEVERITY_YOUTH)
    return _SCALE * (lasting + novelty / count**_COMMONER * age / (age + _NOVELTY_YOUTH)), after


@inner
def _squared_rarity(reading: Record, k: int) -> float:
    return min(np.float64(reading.activations.inputs[tables.MARGINAL * c.COUNT + k]), _MOST_RARITY) ** 2


@inner
def softplus(x: float) -> float:
    """log(1 + exp(x)), which is always positive."""
    return x if x > 30 else math.log1p(math.exp(max(x, -30.0)))
