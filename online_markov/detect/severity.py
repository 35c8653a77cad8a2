"""The score, which ranks readings by how bad they are.

It wants a longer memory than alarms do, and it rewards what is new, even where that is too common to alarm.
So it has two parts: the log of a severity that lingers, and the novelty of this very reading. The weights
were chosen on public benchmarks, which docs/detector.md names.
"""

import math

from online_markov._core.jit import Record, inner, layout
from online_markov.detect import catalogue as c
from online_markov.detect import extremes, head, tables

_OFFSET = 5.0  # the head's severity below minus this counts for next to nothing
_KNEE = 0.4  # past this the head's severity counts by its logarithm, so that one channel cannot outweigh many
_MEMORY = 60.0  # readings, for one channel; a mean over many is steadier, and needs a shorter one
_AT_ONCE = 0.35  # the weight of this reading's own severity, beside the lingering one
_GAIN = 3.0  # before the logarithm
# The ages, in readings, at which each part counts half: to a young model, much is new that is not odd.
_SEVERITY_YOUTH = 1_500.0
_NOVELTY_YOUTH = 50.0
# Squared rarities under t_n or p_n that add to the head's severity, as (input, summary, weight).
_SEVERE = (
    (tables.CONDITIONAL, c.OF_MISS, 0.7),
    (tables.MARGINAL, c.OF_MISS_16, 1.4),
    (tables.MARGINAL, c.OF_SHAPE, 1.6),
    (tables.MARGINAL, c.OF_SMOOTHNESS, 0.7),
)
# Those that add to the novelty.
_NOVEL = ((tables.MARGINAL, c.OF_DAY_OFFSET, 0.3), (tables.MARGINAL, c.OF_OUTSIDE_DAYS, 0.4))
_NEW_LEVEL = 7.0  # the weight of the margin beyond every earlier reading
_NEW_STEP = 0.5  # of the squared excess over the largest healthy step
_BEYOND = 0.5  # for each factor e by which a jump passes the usual range, so that scores never level off

LINGERING = layout(severity="f8")


@inner
def measure(channel: Record, reading: Record) -> None:
    """Set the `severity` and the `novelty` of a reading that the head has seen."""
    inputs, novelties = reading.activations.inputs, reading.description.novelties
    reading.severity = from_logit(reading.activations.outputs[head.SEVERITY])
    for row, k, weight in _SEVERE:
        reading.severity += weight * inputs[row * c.COUNT + k] ** 2
    reading.novelty = _NEW_LEVEL * novelties[extremes.BEYOND_ALL] + _NEW_STEP * novelties[extremes.STEP] ** 2
    for row, k, weight in _NOVEL:
        reading.novelty += weight * inputs[row * c.COUNT + k] ** 2
    jump, reach = reading.description.values[c.OF_JUMP], 4 * channel.engine.scales.largest
    if jump > reach:
        reading.novelty += _BEYOND * (math.log(jump) - math.log(reach))


@inner
def from_logit(logit: float) -> float:
    """A severity on the scale of a squared rarity."""
    return _KNEE * math.log1p((tables.PER_NAT * softplus(logit + _OFFSET)) ** 2 / _KNEE)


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
    severity /= count
    after = lingering.severity + (severity - lingering.severity) * math.sqrt(count) / _MEMORY
    lasting = math.log1p(_GAIN * (after + _AT_ONCE * severity)) * age / (age + _SEVERITY_YOUTH)
    return lasting + novelty / count * age / (age + _NOVELTY_YOUTH), after


@inner
def softplus(x: float) -> float:
    """log(1 + exp(x)), which is always positive."""
    return x if x > 30 else math.log1p(math.exp(max(x, -30.0)))
