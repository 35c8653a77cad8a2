"""Kinds of reading: what stands between a raw value and the series that a channel models.

A level is modelled as it is, a counter by its rate, and an angle unwrapped. `convert` works out the modelled
value and changes nothing; `advance` then moves on past the reading. Labels are in `states`.
"""

import math

from online_markov._core.jit import Record, inner, layout
from online_markov.detect import catalogue
from online_markov.predictor import clock, history
from online_markov.predictor.context import LIMIT
from online_markov.predictor.scales import clip

KINDS = ("auto", "level", "counter", "angle", "state")
AUTO, LEVEL, COUNTER, ANGLE, STATE = range(len(KINDS))

TURN = 360.0
_FARTHEST_ANGLE = 240.0  # from the usual direction; past the opposite one, so that noise there does not flip
_NEWEST = 64  # readings of the history that move with a flip, which is more than the predictor's lags
_LONGEST_MOVED_MEAN = 64  # readings; longer means of an angle stay near the usual direction
_PLAUSIBLE_STEPS = 4.0  # typical steps, within which a jump across north is taken for a wrap

_FIRST_RISES = 32  # in a row from the start, which mark a counter; chance gives that once in 1e9 or less
_FIRST_FALLS = 2  # that are forgiven as junk at the start
_RESET_RISES = 8.0  # typical rises, beyond which a fall is a reset
_SHORTEST_CYCLE = 8  # rises between resets; with fewer, the feed is hardly a counter
_RISES_PER_DOUBT = 256  # a counter is believed through one more small fall for each of these,
_MOST_DOUBT = 8.0  # up to this many in a short while
_DOUBT_KEPT = 1 - 1 / 64  # at each reading that fits
_RISE_MEMORY = 256  # readings
_SHORTEST_SPAN = 0.1  # intervals, so that two stamps close together cannot blow a rate up
_WRAP_BITS = (8, 16, 24, 31, 32, 64)  # the widths of registers; decimal dials wrap at powers of ten

METER = layout(
    declared="i8",  # the user's setting
    kind="i8",  # in force: never AUTO
    last="f8",  # the latest raw value; NaN before the first
    last_time="f8",
    missed="i8",  # readings since then
    rises="i8",  # since the last fall that no counter would make
    cycle="i8",  # rises since the last reset
    falls="i8",
    resets="i8",
    doubt="f8",  # recent readings that speak against a kind that was only recognised
    rise="f8",  # the mean rise of a reading
    raw_scatter="f8",  # of rises around that mean, as they came
    timed_scatter="f8",  # and once divided by the time that they took
)
CONVERSION = layout(
    raw="f8",
    value="f8",  # to be modelled; NaN for none
    span="f8",  # raw units for each modelled one: for a counter, the intervals since its last reading
    timed_span="f8",
    kind="i8",
    reset="?",  # a counter has started again, and not at the end of its range
)


@inner
def convert(meter: Record, engine: Record, memory: Record, raw: float, t: float, conversion: Record) -> None:
    """Find the value to model for a raw reading, which may be missing."""
    conversion.raw = conversion.value = clip(raw, LIMIT) if math.isfinite(raw) else math.nan
    conversion.span = conversion.timed_span = 1.0
    conversion.kind = meter.kind
    conversion.reset = False
    if math.isnan(conversion.raw):
        return
    if meter.kind == COUNTER:
        _as_rate(meter, engine.context.clock, t, conversion)
    elif meter.kind == ANGLE or (meter.declared == AUTO and _crosses_north(engine, memory, raw)):
        conversion.kind = ANGLE
        if engine.seen > 0 and abs(raw) <= TURN:
            conversion.value = raw + _turns(engine.context.last - raw)


@inner
def advance(meter: Record, engine: Record, memory: Record, t: float, conversion: Record) -> bool:
    """Move on past a reading that the channel has absorbed. True if it turns out to be of another kind."""
    if math.isnan(conversion.raw):
        meter.missed += 1
        return False
    rise = conversion.raw - meter.last
    meter.kind = conversion.kind
    if meter.kind == ANGLE:
        _follow_angle(meter, engine, memory, conversion.raw)
    elif not math.isnan(rise):
        _follow_rises(meter, rise, conversion)
    meter.last = conversion.raw
    meter.last_time = t
    meter.missed = 0
    if meter.declared != AUTO or meter.kind == ANGLE:
        return False
    if meter.kind == COUNTER:
        return meter.doubt >= min(1 + meter.rises // _RISES_PER_DOUBT, _MOST_DOUBT)
    return meter.rises >= (_FIRST_RISES if meter.falls <= _FIRST_FALLS else history.LENGTH)


@inner
def shown(conversion: Record, value: float) -> float:
    """A modelled value in the terms of the raw reading."""
    if conversion.kind == LEVEL or math.isnan(conversion.value):
        return value if conversion.kind == LEVEL else math.nan
    return conversion.raw + (value - conversion.value) * conversion.span


@inner
def _as_rate(meter: Record, stamps: Record, t: float, conversion: Record) -> None:
    rise = conversion.raw - meter.last
    conversion.span = conversion.timed_span = 1.0 + meter.missed
    if t > meter.last_time and stamps.intervals > 0:
        conversion.timed_span = max((t - meter.last_time) / clock.spacing(stamps), _SHORTEST_SPAN)
        # Stamps may jitter while the readings are regular, so time is used only where it explains the rises.
        by_time = meter.timed_scatter < meter.raw_scatter or conversion.timed_span > 1.5
        conversion.span = conversion.timed_span if by_time else 1.0
    conversion.value = rise / conversion.span
    if rise < 0 and _is_reset(meter, conversion.raw):
        conversion.value = math.nan  # how far it rose before it started again is unknown
        conversion.reset = not _is_wrap(meter, conversion.raw, conversion.span)


@inner
def _is_reset(meter: Record, raw: float) -> bool:
    return 0 <= raw <= meter.last / 2 or meter.last - raw > _RESET_RISES * meter.rise


@inner
def _is_wrap(meter: Record, raw: float, span: float) -> bool:
    """Whether a fall is one ordinary rise, modulo the range of a register or a dial."""
    fall, slack = meter.last - raw, _PLAUSIBLE_STEPS * (meter.rise + meter.raw_scatter) * span
    for bits in _WRAP_BITS:
        if 0 <= 2.0**bits - fall <= slack:
            return True
    return 10.0 ** math.ceil(math.log10(fall)) - fall <= slack


@inner
def _follow_rises(meter: Record, rise: float, conversion: Record) -> None:
    if rise >= 0:
        meter.rises += rise > 0
        meter.cycle += rise > 0
        meter.doubt *= _DOUBT_KEPT
        rate = 1 / min(meter.rises + 1, _RISE_MEMORY)
        # The mean is clipped, so that one wild rise does not make every later reset look small.
        reach = _RESET_RISES * meter.rise if meter.rises > _SHORTEST_CYCLE else LIMIT
        timed = rise / conversion.timed_span
        meter.rise += rate * min(timed - meter.rise, reach)
        if conversion.timed_span <= 1.5 or meter.timed_scatter < meter.raw_scatter:
            meter.raw_scatter += rate * (min(abs(rise - meter.rise), reach) - meter.raw_scatter)
            meter.timed_scatter += rate * (min(abs(timed - meter.rise), reach) - meter.timed_scatter)
    elif meter.kind == COUNTER:
        is_reset = math.isnan(conversion.value)
        meter.resets += conversion.reset
        meter.doubt += not is_reset or meter.cycle < _SHORTEST_CYCLE
        meter.cycle *= not is_reset
    else:
        meter.falls += 1
        meter.rises = meter.cycle = 0


@inner
def _crosses_north(engine: Record, memory: Record, raw: float) -> bool:
    """Whether a feed that has kept within one turn jumps by nearly a whole one."""
    step = raw - engine.context.last
    if abs(step) < 0.75 * TURN or raw == 0:  # a fall to exactly 0 is more often a dead sensor
        return False
    low, high = min(memory.lowest, raw, engine.context.last), max(memory.highest, raw, engine.context.last)
    fits = (low >= 0 and high <= TURN) or (low >= -TURN / 2 and high <= TURN / 2)
    return fits and abs(step - _turns(step)) <= _PLAUSIBLE_STEPS * engine.scales.step


@inner
def _follow_angle(meter: Record, engine: Record, memory: Record, raw: float) -> None:
    meter.doubt = meter.doubt * _DOUBT_KEPT + (abs(raw) > TURN)
    if meter.doubt >= _MOST_DOUBT:
        meter.kind = LEVEL
    now = engine.context
    offset = now.last - engine.scales["mean"]
    if not (abs(offset) > _FARTHEST_ANGLE and abs(raw) <= TURN):
        return
    # The unwrapped angle has gone round, so the present is renumbered to lie near the usual direction again.
    turns = _turns(offset)
    now.last -= turns
    now.local_mean -= turns
    for back in range(_NEWEST):
        now.history.values[(now.history.head + back) & (history.LENGTH - 1)] -= turns
    for k in range(catalogue.MEAN_COUNT):
        if catalogue.MEAN_SIGNAL[k] == catalogue.LEVEL and catalogue.MEAN_RATE[k] >= 1 / _LONGEST_MOVED_MEAN:
            memory.means[k] -= turns


@inner
def _turns(degrees: float) -> float:
    """The nearest whole number of turns, in degrees."""
    return TURN * math.floor(clip(degrees, 1e15) / TURN + 0.5)
