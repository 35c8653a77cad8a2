"""Outside features: a second regression, which corrects the learned guess and centres the "features" view.

Each feature is standardised and gives three terms: its value, its change, and a bend for U-shaped effects.
"""

import itertools
import math
from collections.abc import Hashable
from typing import Any, NamedTuple, Self

import numpy as np

from online_markov._core import least_squares
from online_markov._core.jit import Record, compiled, inner, layout
from online_markov.forecast import model
from online_markov.forecast.feature_values import ABSENT, MOST, as_columns, as_row
from online_markov.predictor import scales
from online_markov.predictor.context import LIMIT
from online_markov.predictor.scales import FEW, clip
from online_markov.state import State, conform, require
from online_markov.state.records import Ranges

MEMORY = 3000.0  # readings
OWN_TERMS = 3  # the first terms, which are not of features
ON_GUESS, ON_LAST, CONSTANT = range(OWN_TERMS)
TERMS_EACH = 3
FARTHEST_READING = 100.0  # units from its centre; a reading beyond is taken for junk
FARTHEST_FEATURE = 30.0  # units from its centre, at which a feature is clipped
# A centre and unit are renewed once the mean has moved by this many units, or the spread by this factor.
STALE_SHIFT = 4.0
STALE_RATIO = 3.0
BEND_SCALE = 3.0  # divides a feature's square, to make it about as large as the other terms
BEND_STRAIGHTENING = (
    0.1  # per unit; far out the square grows only linearly, so a wild feature cannot dominate
)
CHUNK = 2**10  # readings between two chances for Ctrl-C

SCALER = layout(
    scales=scales.SCALES,
    centre="f8",  # held still while it is near enough, so that coefficients keep their meaning
    unit="f8",  # likewise; 0 until the feature has moved enough
    last="f8",
    seen="?",
    graded="?",  # has been something other than 0 or 1
)
_SCALER_RANGES = Ranges(SCALER, {})


class _Regression(NamedTuple):
    coefficients: np.ndarray
    covariance: np.ndarray
    turn: np.ndarray


class Features:
    """The named features that a forecaster has met, and their regression."""

    def __init__(self) -> None:
        self.names: dict[Hashable, int] = {}
        self.scalers = np.zeros(0, SCALER)
        self.coefficients = np.zeros(OWN_TERMS)
        self.covariance = least_squares.PRIOR * np.eye(OWN_TERMS)
        self.turn = np.zeros(1, np.int64)

    def read(self, x: Any) -> tuple[np.ndarray, dict[Hashable, float]]:
        """The known features of `x` in order, and its new ones."""
        return as_row(x, self.names)

    def extend(self, values: np.ndarray, new: dict[Hashable, float]) -> np.ndarray:
        """Make room for the new features that `read` found, and give all the values."""
        return np.append(values, [new[name] for name in self._add(list(new))])

    def offset(self, state: np.ndarray, values: np.ndarray) -> float:
        """The features' part of the next guess, or NaN if none is there."""
        return _offset(state, self.scalers, self.coefficients, values, False)

    def offsets(self, state: np.ndarray, xs: Any, length: int) -> np.ndarray:
        """The same for each of `length` readings to come."""
        columns, given = as_columns(xs, length, self.names)
        scalers = self.scalers.copy()
        rows = self._rows(columns, 0, length)
        offsets = np.full(length, np.nan)
        for i in np.flatnonzero(given):
            offsets[i] = _offset(state, scalers, self.coefficients, rows[i], True)
        return offsets

    def absorb(self, state: np.ndarray, values: np.ndarray, learning: bool) -> None:
        """Move on past the features of the reading that `state` has just taken in."""
        _absorb(state, self.scalers, self.coefficients, self.covariance, self.turn, values, learning)

    def learn_many(
        self, state: np.ndarray, readings: np.ndarray, times: np.ndarray, utc_offsets: np.ndarray, xs: Any
    ) -> None:
        """Teach `state` several readings with their features. A new feature joins at its first number."""
        length = len(readings)
        columns, given = as_columns(xs, length, self.names)
        joins = {
            name: int(np.isfinite(column).argmax())
            for name, column in columns.items()
            if name not in self.names
        }
        for start, stop in itertools.pairwise(sorted({*joins.values(), *range(0, length, CHUNK), length})):
            if new := [name for name, row in joins.items() if row == start]:
                self._add(new)
            part = slice(start, stop)
            regression = _Regression(self.coefficients, self.covariance, self.turn)
            rows = self._rows(columns, start, stop)
            _learn_many(
                state,
                self.scalers,
                regression,
                readings[part],
                times[part],
                utc_offsets[part],
                rows,
                given[part],
            )

    def state(self) -> State:
        """All that is known, for saving."""
        return vars(self) | {"names": tuple(self.names)}

    @classmethod
    def restore(cls, state: State) -> Self:
        """The reverse of `state`."""
        features = cls()
        count = len(state["names"])
        features.names = {name: i for i, name in enumerate(state["names"])}
        require(len(features.names) == count <= MOST, "feature names")
        size = OWN_TERMS + TERMS_EACH * count
        for name, shape in (
            ("scalers", (count,)),
            ("coefficients", (size,)),
            ("covariance", (size, size)),
            ("turn", (1,)),
        ):
            setattr(features, name, conform(state[name], getattr(features, name).dtype, shape))
        _SCALER_RANGES.check(features.scalers)
        require(
            np.isfinite(features.coefficients).all() and np.isfinite(features.covariance).all(), "regression"
        )
        require(0 <= features.turn[0] < size, "turn")
        return features

    def _add(self, names: list[Hashable]) -> list[Hashable]:
        """Make room for more features, and give the order in which they were added."""
        order = sorted(names, key=repr)  # the order of a dict's keys must not matter
        self.names.update({name: len(self.scalers) + i for i, name in enumerate(order)})
        self.scalers = np.concatenate([self.scalers, np.zeros(len(order), SCALER)], dtype=SCALER)
        before = len(self.coefficients)
        self.coefficients = np.pad(self.coefficients, (0, TERMS_EACH * len(order)))
        covariance = least_squares.PRIOR * np.eye(len(self.coefficients))
        covariance[:before, :before] = self.covariance
        self.covariance = covariance
        return order

    def _rows(self, columns: dict[Hashable, np.ndarray], start: int, stop: int) -> np.ndarray:
        """Some rows of the known features, in order."""
        rows = np.full((stop - start, len(self.names)), ABSENT)
        for name, index in self.names.items():
            if name in columns:
                rows[:, index] = columns[name][start:stop]
        return rows


@compiled
def _learn_many(
    state: np.ndarray,
    scalers: np.ndarray,
    regression: _Regression,
    readings: np.ndarray,
    times: np.ndarray,
    utc_offsets: np.ndarray,
    rows: np.ndarray,
    given: np.ndarray,
) -> None:
    coefficients, covariance, turn = regression
    learning = np.bool_(True)  # numba would compile a copy of each function for a literal
    moving_on = not learning  # `_absorb` does that
    for i in range(len(readings)):
        offset = _offset(state, scalers, coefficients, rows[i], moving_on) if given[i] else math.nan
        model.step(state, readings[i], times[i], utc_offsets[i], offset, learning)
        if given[i]:
            _absorb(state, scalers, coefficients, covariance, turn, rows[i], learning)


@compiled
def _offset(
    state: np.ndarray, scalers: np.ndarray, coefficients: np.ndarray, values: np.ndarray, moving_on: bool
) -> float:
    """The features' part of the next guess. `moving_on` makes these values the scalers' last."""
    total = coefficients[CONSTANT]
    informed = False
    for j in range(len(scalers)):
        value = _value(scalers[j], values[j])
        informed |= not math.isnan(value) and scalers[j].unit > 0
        terms = _terms(scalers[j], value)
        for i in range(TERMS_EACH):
            total += coefficients[OWN_TERMS + TERMS_EACH * j + i] * terms[i]
        if moving_on and not math.isnan(value):
            scalers[j].last = value
    unit = state[0].model.link.unit
    return clip(total * unit, LIMIT) if informed and unit > 0 else math.nan


@compiled
def _absorb(
    state: np.ndarray,
    scalers: np.ndarray,
    coefficients: np.ndarray,
    covariance: np.ndarray,
    turn: np.ndarray,
    values: np.ndarray,
    learning: bool | np.bool_,
) -> None:
    """Fit the pair just absorbed, then update each feature's scaler."""
    own = state[0]
    regression = _Regression(coefficients, covariance, turn)
    if not math.isnan(own.work.learned_target + own.work.offset):
        _fit(own, scalers, regression, values, np.empty(len(coefficients)), np.empty(len(coefficients)))
    if learning and _stale(own.model.link, own.model.engine.scales):
        _rescale_target(own.model.link, own.model.engine.scales, regression)
    for j in range(len(scalers)):
        scaler = scalers[j]
        value = _value(scaler, values[j])
        if math.isnan(value):
            continue
        if not scaler.seen:
            scales.start(scaler.scales, value)
        elif learning:
            scales.learn(scaler.scales, value, value - scaler.last, value - scaler.last, scaler.scales.error)
        scaler.last = value
        scaler.seen = True
        scaler.graded |= value != 0 and value != 1
        if learning and _stale(scaler, scaler.scales):
            _rescale_feature(scaler, OWN_TERMS + TERMS_EACH * j, regression)


@inner
def _fit(
    own: Record,
    scalers: np.ndarray,
    regression: _Regression,
    values: np.ndarray,
    terms: np.ndarray,
    gain: np.ndarray,
) -> None:
    """Learn the pair just absorbed. `terms` and `gain` are working space."""
    link = own.model.link
    work = own.work
    terms[ON_GUESS] = clip((work.guess.learned - work.previous) / link.unit, FARTHEST_READING)
    terms[ON_LAST] = clip((work.previous - link.centre) / link.unit, FARTHEST_READING)
    terms[CONSTANT] = 1.0
    for j in range(len(scalers)):
        for i, term in enumerate(_terms(scalers[j], _value(scalers[j], values[j]))):
            terms[OWN_TERMS + TERMS_EACH * j + i] = term
    error = (work.learned_target - work.guess.informed) / link.unit
    if abs(terms[ON_LAST]) < FARTHEST_READING:
        least_squares.learn(regression, terms, error, work.guess.informed_error / link.unit, MEMORY, gain)
    link.on_guess = regression.coefficients[ON_GUESS]
    link.on_last = regression.coefficients[ON_LAST]


@inner
def _rescale_target(link: Record, sizes: Record, regression: _Regression) -> None:
    coefficients = regression.coefficients
    if link.unit == 0:  # start from the forecaster's own guess
        link.on_guess = coefficients[ON_GUESS] = 1.0
    for i in range(CONSTANT, len(coefficients)):
        coefficients[i] *= min(link.unit / sizes.spread, STALE_RATIO)
    link.centre = sizes["mean"]
    link.unit = sizes.spread
    _reset_variances(regression.covariance, np.int64(0), len(coefficients))


@inner
def _rescale_feature(scaler: Record, first_term: int, regression: _Regression) -> None:
    factor = min(scaler.scales.spread / scaler.unit, STALE_RATIO) if scaler.unit > 0 else 0.0
    for i in range(first_term, first_term + TERMS_EACH):
        regression.coefficients[i] *= factor
    scaler.centre = scaler.scales["mean"]
    scaler.unit = scaler.scales.spread
    _reset_variances(regression.covariance, first_term, first_term + TERMS_EACH)
    _reset_variances(regression.covariance, np.int64(CONSTANT), np.int64(CONSTANT + 1))


@inner
def _value(scaler: Record, value: float) -> float:
    if value == ABSENT:  # one-hot encoders leave their zeros out
        return math.nan if scaler.graded else 0.0
    return value if math.isnan(value) else clip(value, LIMIT)


@inner
def _terms(scaler: Record, value: float) -> tuple[float, float, float]:
    """A feature's standardised value, its change, and a bend: a square that straightens far out."""
    if not scaler.unit > 0:
        return 0.0, 0.0, 0.0
    before = clip((scaler.last - scaler.centre) / scaler.unit, FARTHEST_FEATURE)
    z = before if math.isnan(value) else clip((value - scaler.centre) / scaler.unit, FARTHEST_FEATURE)
    return z, z - before, z * z / (BEND_SCALE + BEND_STRAIGHTENING * abs(z))


@inner
def _stale(held: Record, sizes: Record) -> bool:
    """Whether a held centre and unit have fallen too far from the running mean and spread."""
    near = abs(sizes["mean"] - held.centre) < STALE_SHIFT * held.unit
    alike = held.unit / STALE_RATIO < sizes.spread < STALE_RATIO * held.unit
    return sizes.moves >= FEW and not (near and alike)


@inner
def _reset_variances(covariance: np.ndarray, first: int | np.int64, stop: int | np.int64) -> None:
    """Make some coefficients as uncertain as at the start."""
    for i in range(first, stop):
        for j in range(len(covariance)):
            covariance[i, j] = covariance[j, i] = 0.0
        covariance[i, i] = least_squares.PRIOR
