"""What the present moment says about the next reading's centre and scale, and about which views to trust.

A few dozen bounded, unit-free cues feed one linear layer. Two outputs correct the linear prediction and
the log of its typical miss; the rest tilt the log of each table's weight. All climb the log-likelihood.
"""

import math

import numpy as np

from online_markov._core.jit import Record, inner, layout
from online_markov.predictor import tables, views
from online_markov.predictor.context import LIMIT
from online_markov.predictor.history import ago
from online_markov.predictor.scales import clip
from online_markov.predictor.views import contrast

CUES = 28
TABLES = tables.count_tables(len(views.VIEWS))
CENTRE, SCALE = TABLES, TABLES + 1  # the outputs after the tables'
OUTPUTS = -(-(TABLES + 2) // 8) * 8  # whole vectors
FREEDOM = 4.0  # of the Student t that the centre and scale are fitted under
LEAST_WEIGHT = 1e-5

REGIME = layout(slopes=("f4", (CUES, OUTPUTS)), power=("f8", OUTPUTS), updates="i8")
MOMENT = layout(cues=("f4", CUES), outputs=("f4", OUTPUTS), nudges=("f4", OUTPUTS), unit="f8")


@inner
def look(engine: Record, regime: Record, trail: Record, frame: Record, guess: Record, moment: Record) -> None:
    """Read the cues, and from them the learned centre and scale."""
    now, sizes, predicted = engine.context, engine.scales, frame.predicted
    last, seasonal = ago(now.history, 1), engine.season.period > 0 or engine.season.given_seconds > 0
    moment.unit = unit = math.sqrt(now.recent_error) * math.sqrt(now.steady_error)
    angle = 2 * math.pi * frame.phase
    for i, cue in enumerate((
        1.0,
        # How the last readings went
        _soften(now.miss / unit),
        _soften(0.5 * now.step / unit),
        3 * trail.bias,
        2 * contrast(now.miss, unit),
        2 * contrast(now.step, now.recent_step),
        4 * contrast(now.recent_error, now.steady_error),
        4 * contrast(now.steady_error, sizes.error),
        2 * contrast(now.recent_step, now.recent_error),
        # Where the feed stands
        4 * frame.level - 2,
        _soften(2 * (last - now.local_mean) / sizes.spread),
        abs(guess.from_anchor) / 3 - 1,
        2 * contrast(1.0 + trail.stay, 3.0),
        math.sin(angle) if seasonal else 0.0,
        math.cos(angle) if seasonal else 0.0,
        # What the other guesses say
        _soften((predicted - last) / unit),
        _soften((guess.quick - predicted) / unit),
        _soften((guess.analogue - predicted) / unit),
        _soften(0.5 * (guess.analogue_level - predicted) / unit),
        _soften((trail.plateau - predicted) / unit),
        _soften(0.5 * (trail.smooth - predicted) / unit),
        _soften(0.5 * (ago(now.history, 2) - predicted) / unit),
        _soften(0.5 * (last + frame.profile - now.profile - predicted) / unit),
        _soften(0.5 * (frame.seasonal - predicted) / unit),
        # And how sure they are
        2 * contrast(predicted - last, unit),
        2 * contrast(guess.discord, unit),
        2 * _soften(4 * contrast(guess.quick_error, unit)),
        2 * contrast(guess.plateau_width, unit),
    )):  # fmt: skip
        moment.cues[i] = cue
    for k in range(OUTPUTS):
        moment.outputs[k] = 0.0
    for i in range(CUES):
        strength = moment.cues[i]
        for k in range(OUTPUTS):
            moment.outputs[k] += regime.slopes[i, k] * strength
    guess.learned = clip(predicted + unit * clip(np.float64(moment.outputs[CENTRE]), 30.0), LIMIT)
    scale = unit * math.exp(clip(np.float64(moment.outputs[SCALE]), 6.0))
    guess.learned_error = max(scale, 0.25 * sizes.resolution)


@inner
def tilt(moment: Record, frame: Record) -> None:
    """Tilt the tables' weights toward those that have done well at moments like this."""
    total = 0.0
    for k in range(TABLES):
        frame.tables[k].weight *= math.exp(clip(np.float64(moment.outputs[k]), 20.0))
        total += frame.tables[k].weight
    for k in range(TABLES):
        frame.tables[k].weight = frame.tables[k].weight * ((1 - TABLES * LEAST_WEIGHT) / total) + LEAST_WEIGHT


@inner
def learn(regime: Record, frame: Record, guess: Record, moment: Record, y: float, floor: float) -> None:
    """One normalised gradient step, once the tables have read `y`. The scale is not pushed below `floor`."""
    regime.updates += 1
    pace, forget = max(0.1 / math.sqrt(regime.updates + 30), 0.003), max(1 / regime.updates, 0.002)
    z = clip((y - guess.learned) / guess.learned_error, 1e6)
    pull = (FREEDOM + 1) * z / (FREEDOM + z * z)
    for k in range(TABLES):
        table = frame.tables[k]
        moment.nudges[k] = table.weight * (table.density / frame.density - 1)
    moment.nudges[CENTRE] = pull * min(moment.unit / guess.learned_error, 10.0)
    moment.nudges[SCALE] = pull * z - 1 if guess.learned_error > floor else max(pull * z - 1, 0.0)
    for k in range(OUTPUTS):
        gradient = np.float64(moment.nudges[k])
        regime.power[k] += forget * (gradient * gradient + 1e-12 - regime.power[k])
        gradient -= 1e-4 * moment.outputs[k]  # a faint pull to zero keeps the outputs bounded for ever
        moment.nudges[k] = (pace if k < TABLES else 0.6 * pace) * gradient / math.sqrt(regime.power[k] + 1e-4)
    for i in range(CUES):
        strength = moment.cues[i]
        for k in range(OUTPUTS):
            regime.slopes[i, k] += moment.nudges[k] * strength


@inner
def _soften(z: float) -> float:
    z = clip(z, 1e9)
    return z / (1.2 + 0.3 * abs(z))
