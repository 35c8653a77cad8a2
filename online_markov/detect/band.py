"""What was expected of a reading, and the band that holds 99% of healthy ones.

There are two: one around the forecast, and one around the usual level for the time of day, for faults so
slow that the forecast follows them. Each edge is a quantile of the standardised miss, tracked by stochastic
approximation (Robbins and Monro 1951).
"""

import math

import numpy as np

from online_markov._core.jit import Record, inner, layout
from online_markov.detect import reasons
from online_markov.predictor import tables

_OUTSIDE = 0.005  # of healthy readings beyond each edge
FIRST_WIDTH = 3.6  # mean absolute misses; for normal noise the edge is at 3.2
_GAIN = 40.0  # over the count of readings: the best step, where the tail's log falls 5 times as fast as z's
_FIRST_COUNT = 200.0
_LEAST_GAIN = 0.02
_NARROWEST = 1e-3
_WIDEST = 1e6
_NORMAL_EDGE = 2.576  # standard errors
_STIRRING = -5.0  # the evidence from which a forecast may already be following a fault
_JUMP = 0.5  # of its distance from the usual level that a reading must make at once to count as a jump

RANGE = layout(expected="f8", low="f8", high="f8")
BAND = layout(
    calm=RANGE,  # the forecast at the last reading that followed an ordinary one
    widths=("f8", (2, 2)),  # by FORECAST or USUAL, then below or above
    count="i8",
    stirred="?",  # the latest reading had some evidence
)
FORECAST, USUAL = range(2)


@inner
def around_forecast(channel: Record, reading: Record, out: Record) -> None:
    """The forecast and its band."""
    _around(channel, FORECAST, reading.frame.predicted, _forecast_scale(channel, reading), out)


@inner
def before_fault(channel: Record, reading: Record, reason: int, out: Record) -> None:
    """What would have been expected of an odd reading but for the fault, with its band."""
    around_forecast(channel, reading, out)
    if reason == reasons.BROKEN_RELATION and abs(reading.relation) > 0:
        reach = _NORMAL_EDGE * abs((reading.y - reading.implied) / reading.relation)
        out.expected = reading.implied
        out.low = reading.implied - reach
        out.high = reading.implied + reach
    elif reason in (reasons.DRIFT, reasons.OUT_OF_SEASON) and not has_jumped(channel, reading):
        _around(channel, USUAL, reading.description.seasonal, channel.engine.scales.spread, out)
    elif channel.band.stirred and reason not in (reasons.STUCK, reasons.QUIETER):
        out.expected = channel.band.calm.expected
        out.low = channel.band.calm.low
        out.high = channel.band.calm.high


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
    beyond = (
        math.log(miss) - unit - math.log(tables.FARTHEST_Z) if reading.frame.density < 1e-100 < miss else 0.0
    )
    return unit - math.log(reading.frame.density) + 3 * max(beyond, 0.0)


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
        _track(
            band.widths,
            USUAL,
            (reading.y - reading.description.seasonal) / channel.engine.scales.spread,
            gain,
        )


@inner
def _forecast_scale(channel: Record, reading: Record) -> float:
    now = channel.engine.context
    return max(
        0.3 * now.recent_error + 0.5 * now.steady_error + 0.2 * channel.engine.scales.error,
        reading.frame.gap_error,
    )


@inner
def _around(channel: Record, which: int, centre: float, scale: float, out: Record) -> None:
    floor = 0.0 if channel.memory.lowest >= 0 and channel.engine.context.last >= 0 else -math.inf
    out.expected = max(centre, floor)  # a flow or a count that has never been negative is not expected to be
    out.low = max(centre - channel.band.widths[which, 0] * scale, floor)
    out.high = max(centre + channel.band.widths[which, 1] * scale, floor)


@inner
def _track(widths: np.ndarray, which: int, miss: float, gain: float) -> None:
    for side in range(2):
        width = widths[which, side]
        is_outside = (miss if side else -miss) > width
        width *= 1 + gain * (1 - _OUTSIDE) if is_outside else 1 - gain * _OUTSIDE * (1 - 0.5 * gain)
        widths[which, side] = min(max(width, _NARROWEST), _WIDEST)
