"""The kinds of evidence. Each is a signal, averaged over a window, then ranked against its own history.

To add one, list it here; a new signal also needs a line in `evidence._signals`.
"""

from typing import NamedTuple

import numpy as np

from online_markov.detect import verdict

SIGNALS = (
    "surprise",  # -log of the forecast density
    "miss",  # distance from the point forecast
    "level",  # offset from the long-run mean
    "trend",  # offset from the mean of about 512 readings
    "season",  # distance from the seasonal profile
    "echo",  # offset from the reading a period ago, or from the profile if that is nearer
    "motion",  # size of the step
    "repeats",  # equal readings in a row
    "shape",  # distance to the most similar 8 readings in the history
    "pattern",  # the same for 32 readings, whatever their level
    "relation",  # what the other channels leave unexplained
)
SURPRISE, MISS, LEVEL, TREND, SEASON, ECHO, MOTION, REPEATS, SHAPE, PATTERN, RELATION = range(11)
UP, DOWN, EITHER, SMALL = range(4)  # which way is odd; SMALL is the logarithm going down


class Kind(NamedTuple):
    signal: int
    window: int
    side: int
    delay: int  # readings before a value joins its history, so that a slow rise cannot excuse itself
    reason: int
    score_weight: float
    alarm_weight: float  # favours short windows, as the chance peaks of long ones use up the budget


KINDS = (
    Kind(SURPRISE, 1, UP, 128, verdict.SPIKE, 0.25, 0.5),
    Kind(MISS, 1, UP, 128, verdict.SPIKE, 0.375, 1),
    Kind(MISS, 8, UP, 128, verdict.NOISIER, 0, 1),
    Kind(MISS, 32, UP, 32, verdict.NOISIER, 0.5, 0),
    Kind(LEVEL, 1, UP, 32, verdict.DRIFT, 2.5, 1.5),
    Kind(LEVEL, 1, DOWN, 32, verdict.DRIFT, 2.5, 1.5),
    Kind(LEVEL, 16, UP, 512, verdict.DRIFT, 0.25, 1),
    Kind(LEVEL, 16, DOWN, 512, verdict.DRIFT, 0.25, 1),
    Kind(TREND, 32, EITHER, 512, verdict.DRIFT, 0.25, 1),
    Kind(SEASON, 64, UP, 32, verdict.OUT_OF_SEASON, 1, 0.5),
    Kind(ECHO, 1, EITHER, 32, verdict.OUT_OF_SEASON, 0.25, 1.5),
    Kind(ECHO, 16, EITHER, 32, verdict.OUT_OF_SEASON, 0.5, 0),
    Kind(MOTION, 16, UP, 32, verdict.NOISIER, 2.25, 0),
    Kind(MOTION, 16, SMALL, 32, verdict.QUIETER, 0, 0.75),
    Kind(MOTION, 64, SMALL, 128, verdict.QUIETER, 1.5, 0.75),
    Kind(REPEATS, 1, UP, 128, verdict.STUCK, 0.25, 1),
    Kind(SHAPE, 1, UP, 32, verdict.NOISIER, 4, 0.125),
    Kind(SHAPE, 16, UP, 32, verdict.NOISIER, 2, 0.25),
    Kind(PATTERN, 1, UP, 512, verdict.OUT_OF_SEASON, 2, 0),
    Kind(RELATION, 1, EITHER, 128, verdict.BROKEN_RELATION, 0.25, 1),
    Kind(RELATION, 16, EITHER, 128, verdict.BROKEN_RELATION, 4, 0.5),
)
COUNT = len(KINDS)
SIGNAL, WINDOW, SIDE, DELAY, REASON, SCORE_WEIGHT, ALARM_WEIGHT = map(np.array, zip(*KINDS, strict=True))
SCORE_WEIGHT, ALARM_WEIGHT = SCORE_WEIGHT / 20, ALARM_WEIGHT / 14  # fixed, so no kind dilutes the others
# The least spread worth believing. Without it, a feed that is forecast perfectly would alarm at nothing.
_FLOORS = {REPEATS: 1.0, SURPRISE: 0.25, MISS: 0.25, LEVEL: 0.5, TREND: 0.4}
FLOOR = np.array([max(_FLOORS.get(kind.signal, 0) / kind.window**0.5, 0.02) for kind in KINDS])
STARTS = np.where(np.isin(SIGNAL, (SHAPE, PATTERN)), 96, 16)  # readings before a signal means anything
CLIP = np.where(SIGNAL == SHAPE, 30.0, 8.0)  # of what enters an average, or one wild reading would linger
