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

TURN = 360.0  # Angles are in degrees.
# An unwrapped angle is brought back a turn once it is this far from its usual direction. That is past the
# opposite direction, so that noise there does not send it to and fro.
_FARTHEST_ANGLE = 240.0
_MOVED_READINGS = 64  # This many of the history are brought back with it, more than the predictor's lags.
_LONGEST_MOVED_MEAN = 64  # Means over more readings than this stay near the usual direction.
_SMALLEST_WRAP = 0.75 * TURN  # A smaller step is no evidence that a feed is an angle.
_LARGEST_ANGLE = 1e15  # This bound keeps a number of turns within an integer.
_PLAUSIBLE_STEPS = 4.0  # A jump across the end of a range is a wrap if it is within this many typical steps.

_FIRST_RISES = 32  # This many rises in a row from the start mark a counter; chance gives that once in 1e9.
_FIRST_FALLS = 2  # This many falls are forgiven as junk at the start.
_RESET_RISES = 8.0  # A fall by more than this many typical rises is a reset.
_SHORTEST_CYCLE = 8  # With fewer rises than this between resets, the feed is hardly a counter.
_RISES_PER_MISFIT = 256  # A recognised counter survives one more small fall for each so many rises.
_MOST_MISFITS = 8.0  # A recognised kind is given up at this many recent misfits.
_MISFIT_DECAY = 1 - 1 / 64  # This share of their count is kept at each reading that fits.
_RISE_MEMORY = 256  # The mean rise is taken over about this many readings.
_SHORTEST_SPAN = 0.1  # A rise takes at least this many intervals, so two close stamps cannot blow a rate up.
# A stamp is taken to be wrong if ignoring it brings a counter's rate this many times nearer to the last one.
_WRONG_STAMP_RATIO = 4.0
_WRAP_BITS = (8, 16, 24, 31, 32, 64)  # Registers have these widths. Decimal dials wrap at powers of ten.

METER = layout(
    declared="i8",  # the user's setting
    kind="i8",  # in force: never AUTO
    last="f8",  # the latest raw value; NaN before the first
    last_time="f8",
    missed="i8",  # readings since then
    rises="i8",  # since the last fall that no counter would make
    cycle="i8",  # rises since the last reset
    falls="i8",  # while it was modelled as a level
    resets="i8",
    doubt="f8",  # a fading count of misfits: readings that speak against a kind that was only recognised
    rise="f8",  # the mean rise of a reading
    raw_scatter="f8",  # the mean absolute deviation of rises from that, as they came
    timed_scatter="f8",  # and once divided by the time that they took
)
CONVERSION = layout(
    raw="f8",
    value="f8",  # to be modelled; NaN for none
    span="f8",  # raw units for each modelled one: for a counter, the intervals since its last reading
    timed_span="f8",  # those intervals as the stamps have them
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
        _as_rate(meter, engine.context, t, conversion)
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
    elif not (math.isnan(rise) or _is_out_of_order(meter, engine.context.clock, rise, t)):
        _follow_rises(meter, rise, conversion)
    meter.last = conversion.raw
    meter.last_time = t
    meter.missed = 0
    if meter.declared != AUTO or meter.kind == ANGLE:
        return False
    if meter.kind == COUNTER:
        return meter.doubt >= min(1 + meter.rises // _RISES_PER_MISFIT, _MOST_MISFITS)
    return meter.rises >= (_FIRST_RISES if meter.falls <= _FIRST_FALLS else history.LENGTH)


@inner
def shown(conversion: Record, value: float) -> float:
    """A modelled value in the terms of the raw reading."""
    if conversion.kind == LEVEL:
        return value
    return conversion.raw + (value - conversion.value) * conversion.span


@inner
def _as_rate(meter: Record, context: Record, t: float, conversion: Record) -> None:
    """Convert a counter's total to its rise in one usual interval, or to NaN if that is unknown."""
    stamps = context.clock
    rise = conversion.raw - meter.last
    is_timed = stamps.intervals > 0 and not math.isnan(t - meter.last_time)
    conversion.span = conversion.timed_span = 1.0 if is_timed else 1.0 + meter.missed
    if _is_out_of_order(meter, stamps, rise, t):
        conversion.value = math.nan
        return
    if is_timed and t > meter.last_time:
        intervals = max((t - meter.last_time) / clock.spacing(stamps), _SHORTEST_SPAN)
        if not _is_wrong_stamp(rise, intervals, context.last):
            conversion.timed_span = intervals
            # Stamps may jitter while readings are regular, so time is used only where it explains the rises.
            by_time = meter.timed_scatter < meter.raw_scatter or intervals > clock.GAP_INTERVALS
            conversion.span = intervals if by_time else 1.0
    conversion.value = rise / conversion.span
    if rise < 0 and _is_reset(meter, conversion.raw):
        conversion.value = math.nan  # how far it rose before it started again is unknown
        conversion.reset = not _is_wrap(meter, conversion.raw, conversion.span)


@inner
def _is_out_of_order(meter: Record, stamps: Record, rise: float, t: float) -> bool:
    """Whether a total is an earlier one that comes late, or the last one again. Neither gives a rate."""
    if t == meter.last_time:
        return rise == 0 and clock.spacing(stamps) == stamps.interval  # unless readings often share a stamp
    return t < meter.last_time and rise < 0


@inner
def _is_wrong_stamp(rise: float, intervals: float, last_rate: float) -> bool:
    """Whether the time has jumped while the counter rose as usual, as when a clock is set or changes."""
    has_jumped = max(intervals, 1 / intervals) > clock.GAP_INTERVALS
    return has_jumped and _WRONG_STAMP_RATIO * abs(rise - last_rate) < abs(rise / intervals - last_rate)


@inner
def _is_reset(meter: Record, raw: float) -> bool:
    """Whether a fall is too large to be noise: by half of the total, or by many typical rises."""
    return 0 <= raw <= meter.last / 2 or meter.last - raw > _RESET_RISES * meter.rise


@inner
def _is_wrap(meter: Record, raw: float, span: float) -> bool:
    """Whether a fall is one ordinary rise, modulo the range of a register or a dial."""
    fall = meter.last - raw
    slack = _PLAUSIBLE_STEPS * (meter.rise + meter.raw_scatter) * span
    for bits in _WRAP_BITS:
        if 0 <= 2.0**bits - fall <= slack:
            return True
    return 10.0 ** math.ceil(math.log10(fall)) - fall <= slack


@inner
def _follow_rises(meter: Record, rise: float, conversion: Record) -> None:
    """Update the counts that say whether a feed is a counter, and its typical rise."""
    if rise >= 0:
        meter.rises += rise > 0
        meter.cycle += rise > 0
        meter.doubt *= _MISFIT_DECAY
        rate = 1 / min(meter.rises + 1, _RISE_MEMORY)
        # Deviations are clipped, so that one wild rise does not make every later reset look small.
        largest = _RESET_RISES * meter.rise if meter.rises > _SHORTEST_CYCLE else LIMIT
        timed = rise / conversion.timed_span
        meter.rise += rate * min(timed - meter.rise, largest)
        if conversion.timed_span <= clock.GAP_INTERVALS or meter.timed_scatter < meter.raw_scatter:
            meter.raw_scatter += rate * (min(abs(rise - meter.rise), largest) - meter.raw_scatter)
            meter.timed_scatter += rate * (min(abs(timed - meter.rise), largest) - meter.timed_scatter)
    elif meter.kind == COUNTER:
        is_reset = math.isnan(conversion.value)
        meter.resets += conversion.reset
        if not is_reset or meter.cycle < _SHORTEST_CYCLE:
            meter.doubt += 1
        if is_reset:
            meter.cycle = 0
    else:
        meter.falls += 1
        meter.rises = meter.cycle = 0


@inner
def _crosses_north(engine: Record, memory: Record, raw: float) -> bool:
    """Whether a feed that has kept within one turn jumps by nearly a whole one."""
    step = raw - engine.context.last
    if abs(step) < _SMALLEST_WRAP or raw == 0:  # a fall to exactly 0 is more often a dead sensor
        return False
    low = min(memory.lowest, raw, engine.context.last)
    high = max(memory.highest, raw, engine.context.last)
    fits = (low >= 0 and high <= TURN) or (low >= -TURN / 2 and high <= TURN / 2)
    return fits and abs(step - _turns(step)) <= _PLAUSIBLE_STEPS * engine.scales.step


@inner
def _follow_angle(meter: Record, engine: Record, memory: Record, raw: float) -> None:
    """Give up an angle that keeps leaving its range. Keep an unwrapped one near its usual direction."""
    meter.doubt = meter.doubt * _MISFIT_DECAY + (abs(raw) > TURN)
    if meter.doubt >= _MOST_MISFITS:
        meter.kind = LEVEL
    context = engine.context
    offset = context.last - engine.scales["mean"]
    if not (abs(offset) > _FARTHEST_ANGLE and abs(raw) <= TURN):
        return
    turns = _turns(offset)
    context.last -= turns
    context.local_mean -= turns
    for back in range(_MOVED_READINGS):
        context.history.values[(context.history.head + back) & (history.LENGTH - 1)] -= turns
    for k in range(catalogue.MEAN_COUNT):
        if catalogue.MEAN_SIGNAL[k] == catalogue.LEVEL and catalogue.MEAN_RATE[k] >= 1 / _LONGEST_MOVED_MEAN:
            memory.means[k] -= turns


@inner
def _turns(degrees: float) -> float:
    """The nearest whole number of turns, in degrees."""
    return TURN * math.floor(clip(degrees, _LARGEST_ANGLE) / TURN + 0.5)
