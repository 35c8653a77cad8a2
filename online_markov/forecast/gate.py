"""The gate of the mixture of views (Jacobs et al. 1991), and a correction to the linear prediction.

A few dozen bounded, unit-free inputs describe the present, and feed one linear layer. Two outputs correct the
linear prediction and the log of its typical error; the rest are added to the log of each table's weight.
All are trained online on the log-likelihood, by gradient steps normalised as in RMSProp.
"""

import math

import numpy as np

from online_markov._core.jit import Record, inner, layout
from online_markov.forecast.guesses import least_scale
from online_markov.predictor import tables, views
from online_markov.predictor.context import LIMIT
from online_markov.predictor.history import ago
from online_markov.predictor.scales import clip
from online_markov.predictor.views import contrast

INPUTS = 32  # as listed in `evaluate`
FIRST_CALENDAR_INPUT = 28  # from here on, an input may be unknown, and is then 0
TABLES = tables.count_tables(len(views.VIEWS))
CENTRE = TABLES  # the outputs after the tables'
SCALE = TABLES + 1
OUTPUTS = 8 * math.ceil((TABLES + 2) / 8)  # padded to whole vectors

DEGREES_OF_FREEDOM = 4.0  # of the Student t under which the centre and scale are fitted
LEAST_WEIGHT = 1e-5  # of a table, so that it can still earn its way back
LARGEST_SHIFT = 30.0  # typical errors by which the centre may be corrected
LARGEST_LOG_SCALE = 6.0  # the scale may be corrected by a factor of about 400
LARGEST_LOG_WEIGHT = 20.0  # far past LEAST_WEIGHT, and far from overflow
LARGEST_Z = 1e6  # so that its square is a float with room to spare
LARGEST_CENTRE_GRADIENT = 10.0  # times the usual one, when the learned scale is far below the typical error

# The learning rate falls as FIRST_RATE / √(updates + RATE_DELAY), but stays high enough to follow change.
FIRST_RATE = 0.1
RATE_DELAY = 30
LEAST_RATE = 0.003
CORRECTION_RATE = 0.6  # the centre's and scale's share of that rate, as their noise widens the forecast
LEAST_POWER_RATE = 0.002  # the gradients' mean square remembers 500 readings
LEAST_POWER = 1e-4  # so that a table with no weight does not get full-sized steps
POWER_FLOOR = 1e-12  # keeps that mean clear of slow denormal numbers
DECAY = 1e-4  # a faint pull to zero keeps the outputs bounded for ever

# `_soft_clip` is z / (SOFT_SCALE + SOFT_BEND |z|), which is bounded by 1 / SOFT_BEND.
SOFT_SCALE = 1.2
SOFT_BEND = 0.3
LARGEST_INPUT = 1e9  # before that, so that an infinite ratio does not become NaN

GATE = layout(slopes=("f4", (INPUTS, OUTPUTS)), power=("f8", OUTPUTS), updates="i8")
ACTIVATIONS = layout(inputs=("f4", INPUTS), outputs=("f4", OUTPUTS), steps=("f4", OUTPUTS), unit="f8")


@inner
def evaluate(
    engine: Record, gate: Record, recent: Record, frame: Record, guess: Record, seasons: Record, layer: Record
) -> None:
    """Compute the layer's inputs and outputs, and from them the learned centre and scale."""
    now = engine.context
    scales = engine.scales
    predicted = frame.predicted
    last = ago(now.history, 1)
    seasonal = engine.season.period > 0 or engine.season.given_seconds > 0
    layer.unit = unit = math.sqrt(now.recent_error) * math.sqrt(now.steady_error)
    angle = 2 * math.pi * frame.phase
    # The factors bring each input to a spread of about 1.
    for i, value in enumerate((
        1.0,
        # How the last readings went
        _soft_clip(now.miss / unit),
        _soft_clip(0.5 * now.step / unit),
        3 * recent.bias,
        2 * contrast(now.miss, unit),
        2 * contrast(now.step, now.recent_step),
        4 * contrast(now.recent_error, now.steady_error),
        4 * contrast(now.steady_error, scales.error),
        2 * contrast(now.recent_step, now.recent_error),
        # Where the feed stands
        4 * frame.level - 2,
        _soft_clip(2 * (last - now.local_mean) / scales.spread),
        abs(guess.from_anchor) / 3 - 1,
        2 * contrast(1.0 + recent.stay, 3.0),
        math.sin(angle) if seasonal else 0.0,
        math.cos(angle) if seasonal else 0.0,
        # What the other guesses say
        _soft_clip((predicted - last) / unit),
        _soft_clip((guess.quick - predicted) / unit),
        _soft_clip((guess.analogue - predicted) / unit),
        _soft_clip(0.5 * (guess.analogue_level - predicted) / unit),
        _soft_clip((recent.plateau - predicted) / unit),
        _soft_clip(0.5 * (recent.smooth - predicted) / unit),
        _soft_clip(0.5 * (ago(now.history, 2) - predicted) / unit),
        _soft_clip(0.5 * (last + frame.profile - now.profile - predicted) / unit),
        _soft_clip(0.5 * (frame.seasonal - predicted) / unit),
        # How sure they are
        2 * contrast(predicted - last, unit),
        2 * contrast(guess.disagreement, unit),
        2 * _soft_clip(4 * contrast(guess.quick_error, unit)),
        2 * contrast(guess.plateau_width, unit),
    )):  # fmt: skip
        layer.inputs[i] = value
    for i, value in enumerate((
        0.5 * (last + seasons.change_by_day - predicted) / unit,
        0.5 * (last + seasons.change_by_week - predicted) / unit,
        (seasons.by_day - predicted) / (unit + scales.spread),
        (seasons.by_week - predicted) / (unit + scales.spread),
    )):  # fmt: skip
        layer.inputs[FIRST_CALENDAR_INPUT + i] = 0.0 if math.isnan(value) else _soft_clip(value)
    for k in range(OUTPUTS):
        layer.outputs[k] = 0.0
    for i in range(INPUTS):
        strength = layer.inputs[i]
        for k in range(OUTPUTS):
            layer.outputs[k] += gate.slopes[i, k] * strength
    guess.learned = clip(predicted + unit * clip(np.float64(layer.outputs[CENTRE]), LARGEST_SHIFT), LIMIT)
    scale = unit * math.exp(clip(np.float64(layer.outputs[SCALE]), LARGEST_LOG_SCALE))
    guess.learned_error = max(scale, least_scale(scales))


@inner
def reweigh(layer: Record, frame: Record) -> None:
    """Shift the tables' weights toward those that have done well at moments like this."""
    total = 0.0
    for k in range(TABLES):
        frame.tables[k].weight *= math.exp(clip(np.float64(layer.outputs[k]), LARGEST_LOG_WEIGHT))
        total += frame.tables[k].weight
    for k in range(TABLES):
        frame.tables[k].weight = frame.tables[k].weight * ((1 - TABLES * LEAST_WEIGHT) / total) + LEAST_WEIGHT


@inner
def learn(gate: Record, frame: Record, guess: Record, layer: Record, y: float, floor: float) -> None:
    """One normalised gradient step, once the tables have read `y`. The scale is not pushed below `floor`."""
    gate.updates += 1
    rate = max(FIRST_RATE / math.sqrt(gate.updates + RATE_DELAY), LEAST_RATE)
    power_rate = max(1 / gate.updates, LEAST_POWER_RATE)
    z = clip((y - guess.learned) / guess.learned_error, LARGEST_Z)
    score = (DEGREES_OF_FREEDOM + 1) * z / (DEGREES_OF_FREEDOM + z * z)  # the slope of -log density in z
    for k in range(TABLES):
        table = frame.tables[k]
        layer.steps[k] = table.weight * (table.density / frame.density - 1)
    layer.steps[CENTRE] = score * min(layer.unit / guess.learned_error, LARGEST_CENTRE_GRADIENT)
    layer.steps[SCALE] = score * z - 1 if guess.learned_error > floor else max(score * z - 1, 0.0)
    for k in range(OUTPUTS):
        gradient = np.float64(layer.steps[k])
        gate.power[k] += power_rate * (gradient * gradient + POWER_FLOOR - gate.power[k])
        gradient -= DECAY * layer.outputs[k]
        own_rate = rate if k < TABLES else CORRECTION_RATE * rate
        layer.steps[k] = own_rate * gradient / math.sqrt(gate.power[k] + LEAST_POWER)
    for i in range(INPUTS):
        strength = layer.inputs[i]
        for k in range(OUTPUTS):
            gate.slopes[i, k] += layer.steps[k] * strength


@inner
def _soft_clip(z: float) -> float:
    """Close to z while that is small, and bounded by ±3.3."""
    z = clip(z, LARGEST_INPUT)
    return z / (SOFT_SCALE + SOFT_BEND * abs(z))
