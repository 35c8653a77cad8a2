"""What was expected of a reading, and the band that holds 99% of healthy ones.

One band lies around the forecast. For faults so slow that the forecast follows them, there is one around the
usual level for the time of day, and one around the recent level. Each edge is a quantile of the standardised
miss, tracked by stochastic approximation (Robbins and Monro 1951).
"""

import math

import numpy as np

from online_markov._core.jit import Record, inner, layout
from online_markov.detect import catalogue, reasons
from online_markov.predictor import calendar, tables

_OUTSIDE = 0.005  # This share of healthy readings lies beyond each edge.
FIRST_WIDTH = 3.6  # An edge starts this many mean absolute misses out; for normal noise it belongs at 3.2.
_GAIN = 40.0  # This over the count of readings is the best step, for a tail about as steep as a normal one.
_FIRST_COUNT = 200.0  # This is added to that count, so that the first readings cannot throw an edge far.
_LEAST_GAIN = 0.02  # The step never falls below this, so that an edge follows a feed that changes.
_NARROWEST = 1e-3  # A width stays above this, so that it can grow again after a long constant spell.
_WIDEST = 1e6  # It stays below this, so that junk cannot make it overflow.
_NORMAL_EDGE = 2.576  # This many standard errors each way hold 99% of a normal law.
_STIRRING = -5.0  # From this evidence on, a forecast may already be following a fault.
_JUMP = 0.5  # A reading has jumped if it came this share of its distance from the usual level at once.
# In the forecast's scale, the latest misses widen the band as soon as a feed gets rough.
_RECENT_WEIGHT = 0.3
_STEADY_WEIGHT = 0.5  # Misses over a longer stretch count most, since a few say little.
_LASTING_WEIGHT = 0.2  # The long-run miss keeps the band from closing in a calm spell.
_LEAST_DENSITY = 1e-100  # A lower density shows that the predictor has clipped the reading.
_TAIL_POWER = 3  # The predictor's Student-t density falls as this power of the miss.
_WANDER_MEMORY = 512  # The usual distance from the recent level is the mean over about this many readings.
_FEWEST_DAYS = 2  # One earlier day does not show how much days differ.
# These reasons say that a reading is not where it should be.
_ABOUT_LEVEL = (
    reasons.SPIKE,
    reasons.LEVEL_SHIFT,
    reasons.DRIFT,
    reasons.OUT_OF_SEASON,
    reasons.BROKEN_RELATION,
)

RANGE = layout(expected="f8", low="f8", high="f8")
BAND = layout(
    calm=RANGE,  # the forecast at the last reading that followed an ordinary one
    widths=("f8", (3, 2)),  # by FORECAST, USUAL or RECENT, then below or above
    wander="f8",  # the mean distance of a reading from the recent level
    count="i8",
    stirred="?",  # the latest reading had some evidence
)
# The bands. The last two have no widths of their own.
FORECAST, USUAL, RECENT, SAME_TIME, CALM = range(5)
_BY_PREFERENCE = (SAME_TIME, RECENT, CALM, FORECAST, USUAL)


@inner
def around_forecast(channel: Record, reading: Record, out: Record) -> None:
    """The forecast and its band."""
    _around(channel, FORECAST, reading.frame.predicted, _forecast_scale(channel, reading), out)


@inner
def before_fault(channel: Record, reading: Record, reason: int, out: Record) -> None:
    """What would have been expected of an odd reading but for the fault, with its band.

    If the reason is about the level, this is a band that the reading has left, whenever there is one.
    """
    _for_reason(channel, reading, reason, out)
    if reason in _ABOUT_LEVEL and holds(out, reading.y):
        for which in _BY_PREFERENCE:
            _fill(channel, reading, which, out)
            if not holds(out, reading.y):
                return
        _for_reason(channel, reading, reason, out)


@inner
def holds(span: Record, y: float) -> bool:
    """Whether a value lies inside a RANGE."""
    return span.low <= y <= span.high


@inner
def copy(span: Record, out: Record) -> None:
    """Copy one RANGE to another."""
    out.expected = span.expected
    out.low = span.low
    out.high = span.high


@inner
def _for_reason(channel: Record, reading: Record, reason: int, out: Record) -> None:
    """The band that suits a reason best."""
    if reason == reasons.BROKEN_RELATION and abs(reading.relation) > 0:
        reach = _NORMAL_EDGE * abs((reading.y - reading.implied) / reading.relation)
        out.expected = reading.implied
        out.low = reading.implied - reach
        out.high = reading.implied + reach
    elif reason in (reasons.DRIFT, reasons.OUT_OF_SEASON) and not has_jumped(channel, reading):
        _fill(channel, reading, USUAL, out)
    elif channel.band.stirred and reason not in (reasons.STUCK, reasons.QUIETER):
        _fill(channel, reading, CALM, out)
    else:
        _fill(channel, reading, FORECAST, out)


@inner
def _fill(channel: Record, reading: Record, which: int, out: Record) -> None:
    """One of the bands. The forecast's stands in for any that is not known."""
    around_forecast(channel, reading, out)
    if which == USUAL:
        _around(channel, USUAL, reading.description.seasonal, channel.engine.scales.spread, out)
    elif which == RECENT and channel.band.wander > 0:
        _around(channel, RECENT, channel.memory.means[catalogue.LEVEL_256], channel.band.wander, out)
    elif which == SAME_TIME and not math.isnan(reading.description.signals[catalogue.DAY]):
        _at_same_time(channel, reading, out)
    elif which == CALM and channel.band.stirred:
        copy(channel.band.calm, out)


@inner
def _at_same_time(channel: Record, reading: Record, out: Record) -> None:
    """The range of earlier days at this time, of this weekday if possible, widened by a typical miss."""
    outlook = reading.description.outlook
    first = calendar.RECENT_DAYS - 1 if outlook.weeks >= _FEWEST_DAYS else 0
    low = high = reading.description.seasonal
    days = 0
    for k in range(first, len(calendar.DAYS_BACK)):
        if outlook.low[k] <= outlook.high[k]:
            low = min(low, channel.calendar.origin + channel.calendar.unit * outlook.low[k])
            high = max(high, channel.calendar.origin + channel.calendar.unit * outlook.high[k])
            days += 1
    if days >= _FEWEST_DAYS:
        miss = channel.engine.scales.error
        _set(channel, reading.description.seasonal, low - miss, high + miss, out)


@inner
def has_jumped(channel: Record, reading: Record) -> bool:
    """Whether this very reading is the departure, rather than the last step of a slow one."""
    miss = reading.y - reading.frame.predicted
    edge = channel.band.widths[FORECAST, int(miss > 0)] * _forecast_scale(channel, reading)
    is_most = abs(miss) > _JUMP * abs(reading.y - reading.description.seasonal)
    return abs(miss) > edge and is_most and not channel.band.stirred


@inner
def surprise(channel: Record, reading: Record) -> float:
    """Minus the log of the transition density at a present reading."""
    unit = math.log(channel.engine.scales.error)
    # Past the clip, extend the Student-t tail, whose density falls as z⁻³.
    miss = abs(reading.y - reading.frame.predicted)
    is_clipped = reading.frame.density < _LEAST_DENSITY < miss
    beyond = math.log(miss) - unit - math.log(tables.FARTHEST_Z) if is_clipped else 0.0
    return unit - math.log(reading.frame.density) + _TAIL_POWER * max(beyond, 0.0)


@inner
def advance(channel: Record, reading: Record, learning: bool) -> None:
    """Move on past a present reading, before the predictor does."""
    band = channel.band
    if not band.stirred:
        around_forecast(channel, reading, band.calm)
    band.stirred = reading.evidence > _STIRRING or channel.quarantine.age > 0
    if learning:
        band.count += 1
        gain = max(_GAIN / (band.count + _FIRST_COUNT), _LEAST_GAIN)
        miss = (reading.y - reading.frame.predicted) / _forecast_scale(channel, reading)
        _track(band.widths, FORECAST, miss, gain)
        miss = (reading.y - reading.description.seasonal) / channel.engine.scales.spread
        _track(band.widths, USUAL, miss, gain)
        distance = reading.description.signals[catalogue.LEVEL] - channel.memory.means[catalogue.LEVEL_256]
        band.wander += (abs(distance) - band.wander) / min(band.count, _WANDER_MEMORY)
        if band.wander > 0:
            _track(band.widths, RECENT, distance / band.wander, gain)


@inner
def _forecast_scale(channel: Record, reading: Record) -> float:
    """The miss to expect at this reading. It is larger after a gap."""
    now = channel.engine.context
    lately = _RECENT_WEIGHT * now.recent_error + _STEADY_WEIGHT * now.steady_error
    return max(lately + _LASTING_WEIGHT * channel.engine.scales.error, reading.frame.gap_error)


@inner
def _around(channel: Record, which: int, centre: float, scale: float, out: Record) -> None:
    widths = channel.band.widths
    _set(channel, centre, centre - widths[which, 0] * scale, centre + widths[which, 1] * scale, out)


@inner
def _set(channel: Record, expected: float, low: float, high: float, out: Record) -> None:
    # A flow or a count that has never been negative is not expected to be.
    floor = 0.0 if channel.memory.lowest >= 0 and channel.engine.context.last >= 0 else -math.inf
    out.expected = max(expected, floor)
    out.low = max(low, floor)
    out.high = max(high, floor)


@inner
def _track(widths: np.ndarray, which: int, miss: float, gain: float) -> None:
    """Move a band's edges by one standardised miss. The steps balance when _OUTSIDE of them lie beyond."""
    for side in range(2):
        width = widths[which, side]
        is_outside = (miss if side else -miss) > width
        width *= 1 + gain * (1 - _OUTSIDE) if is_outside else 1 - gain * _OUTSIDE * (1 - 0.5 * gain)
        widths[which, side] = min(max(width, _NARROWEST), _WIDEST)
