"""The readings just after a planned stop, which stay muted while a machine comes back to its usual range."""

import math

from online_markov._core.jit import Record, inner, layout
from online_markov.detect import band, catalogue, channel, kinds, states

_SETTLED = 8  # usual readings in a row that end a restart
_WINDOW = (
    24  # readings; a restart also ends once the farthest of these is no nearer than that of those before
)
_NEARER = 0.9
_LONGEST = 1_024  # readings
_USUAL_WIDTHS = 1.2  # of the band around the usual level

RESTART = layout(
    age="i8",  # readings so far, plus 1; 0 outside a restart
    settled="i8",
    farthest="f8",  # from the usual range in this window, in its half-widths
    farthest_before="f8",
)


@inner
def begin(restart: Record) -> None:
    restart.age = 1
    restart.settled = _SETTLED - 1  # so a feed that is usual at once is judged at once
    restart.farthest = 0.0
    restart.farthest_before = math.inf


@inner
def follow(restart: Record, channels: Record, readings: Record) -> bool:
    """Take in a converted row. True while the restart goes on."""
    distance = _farthest(channels, readings)
    restart.settled = restart.settled + 1 if distance <= 1 else 0
    restart.farthest = max(restart.farthest, distance)
    is_over = restart.settled >= _SETTLED or restart.age >= _LONGEST
    if restart.age % _WINDOW == 0:
        is_over |= restart.farthest > _NEARER * restart.farthest_before
        restart.farthest_before = restart.farthest
        restart.farthest = 0.0
    restart.age = 0 if is_over else restart.age + 1
    return not is_over


@inner
def is_usual(channels: Record, readings: Record) -> bool:
    """Whether every channel of a converted row is in its usual range."""
    return _farthest(channels, readings) <= 1


@inner
def skip(own: Record, reading: Record, labels: Record, t: float) -> None:
    """Pass over a muted reading. To the predictor it is a gap, and a counter goes on from its value."""
    own.readings += not math.isnan(reading.conversion.raw)
    own.missing += math.isnan(reading.conversion.raw)
    if own.meter.kind == kinds.STATE:
        states.interrupt(labels[own.labels])
    elif not math.isnan(reading.conversion.raw):
        own.meter.last = reading.conversion.raw
        own.meter.last_time = t
        own.meter.missed = 0
    if math.isnan(t):
        own.engine.context.gap += 1


@inner
def _farthest(channels: Record, readings: Record) -> float:
    distance = 0.0
    for i in range(len(channels)):
        if channel.is_ready(channels[i]) and readings[i].present:
            distance = max(distance, _distance(channels[i], readings[i].y))
    return distance


@inner
def _distance(own: Record, y: float) -> float:
    """How far a reading is from where the channel was and usually is, where 1 is the edge of the usual."""
    scales, widths = own.engine.scales, own.band.widths
    nearest = math.inf
    for level in (scales["mean"], own.memory.means[catalogue.LEVEL_64]):
        width = max(widths[band.USUAL, int(y > level)], band.FIRST_WIDTH)
        nearest = min(nearest, abs(y - level) / (_USUAL_WIDTHS * width * scales.spread))
    return nearest
