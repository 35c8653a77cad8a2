"""The readings just after a planned stop, which stay muted while a machine comes back to its usual range."""

import math

from online_markov._core.jit import Record, inner, layout
from online_markov.detect import band, catalogue, channel, guards, kinds, states

_SETTLED = 8  # This many usual readings in a row end a restart; one alone may be passing through the range.
# A restart also ends once it stops getting nearer: when the farthest reading in a window of this many is over
# _NEARER times as far as that in the window before. So a machine that does not come back alarms.
_WINDOW = 24
_NEARER = 0.9
_LONGEST = 1_024  # Any restart is over after this many readings.
_USUAL_WIDTHS = 1.2  # The usual range is this many times as wide as the band around the usual level.

RESTART = layout(
    age="i8",  # rows so far, plus 1; 0 outside a restart
    settled="i8",  # usual rows in a row
    farthest="f8",  # from the usual range in this window, in its half-widths
    farthest_before="f8",  # the same in the window before
)


@inner
def begin(restart: Record) -> None:
    """Start a restart, as a planned stop ends."""
    restart.age = 1
    restart.settled = 0
    restart.farthest = 0.0
    restart.farthest_before = math.inf


@inner
def follow(restart: Record, channels: Record, readings: Record) -> bool:
    """Take in a converted row. True while the restart goes on."""
    distance = _farthest(channels, readings)
    restart.settled = restart.settled + 1 if distance <= 1 else 0
    restart.farthest = max(restart.farthest, distance)
    rows = guards.rows_per_round(channels)
    needed = (
        1 if restart.settled == restart.age else _SETTLED
    )  # A feed that is usual at once is judged at once.
    is_over = restart.settled >= needed * rows or restart.age >= _LONGEST * rows
    if restart.age % (_WINDOW * rows) == 0:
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
    """The largest `_distance` among a row's channels."""
    distance = 0.0
    for i in range(len(channels)):
        if channel.is_ready(channels[i]) and readings[i].present:
            distance = max(distance, _distance(channels[i], readings[i].y))
    return distance


@inner
def _distance(own: Record, y: float) -> float:
    """A reading's distance from the long-run or the recent level, whichever is less. Up to 1 is usual."""
    scales = own.engine.scales
    nearest = math.inf
    for level in (scales["mean"], own.memory.means[catalogue.LEVEL_64]):
        width = max(own.band.widths[band.USUAL, int(y > level)], band.FIRST_WIDTH)
        nearest = min(nearest, abs(y - level) / (_USUAL_WIDTHS * width * scales.spread))
    return nearest
