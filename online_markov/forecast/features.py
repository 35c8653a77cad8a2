"""Outside features: a second regression, which corrects the learned guess and centres the "features" view.

Each feature is standardised and gives three terms: its value, its change, and a bend for U-shaped effects.
"""

import decimal
import math
import numbers
import reprlib
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from online_markov._core import least_squares
from online_markov._core.inputs import as_reading
from online_markov._core.jit import Record, compiled, inner, layout
from online_markov.predictor import scales
from online_markov.predictor.context import LIMIT
from online_markov.predictor.scales import FEW, clip
from online_markov.predictor.settings import check_numbers
from online_markov.state import State, conform, require

MOST = 256  # features
MEMORY = 3000.0  # readings
OWN_TERMS, TERMS_EACH = 3, 3
ON_GUESS, ON_LAST, CONSTANT = range(OWN_TERMS)
ABSENT = -math.inf  # a key that is not there; NaN is a value that is missing

GAUGE = layout(
    scales=scales.SCALES,
    centre="f8",  # held still while it is near enough, so that coefficients keep their meaning
    unit="f8",  # likewise; 0 until the feature has moved enough
    last="f8",
    seen="?",
    graded="?",  # has been something other than 0 or 1
)
_NUMBER = numbers.Real | np.bool_ | decimal.Decimal


class _Regression(NamedTuple):
    coefficients: np.ndarray
    covariance: np.ndarray
    turn: np.ndarray


class Features:
    """The named features that a forecaster has met, and their regression."""

    def __init__(self) -> None:
        self.names: dict[Hashable, int] = {}
        self.gauges = np.zeros(0, GAUGE)
        self.coefficients = np.zeros(OWN_TERMS)
        self.covariance = least_squares.PRIOR * np.eye(OWN_TERMS)
        self.turn = np.zeros(1, np.int64)

    def read(self, x: Any) -> tuple[np.ndarray, dict[Hashable, float]]:
        """The known features of `x` in order, and its new ones. Text and the like is passed over."""
        if type(x) is not dict and not isinstance(x, Mapping):
            raise TypeError(f"x must be a dict of features or None, not {reprlib.repr(x)}")
        values, new = [ABSENT] * len(self.names), {}
        for name, value in x.items():
            if type(value) is not float:
                is_number = isinstance(value, _NUMBER) and not isinstance(value, np.timedelta64)
                value = as_reading(value, f"feature {name!r}") if is_number else math.nan
            if (at := self.names.get(name)) is not None:
                values[at] = value if value - value == 0.0 else math.nan
            elif value - value == 0.0:
                new[name] = value
        if len(values) + len(new) > MOST:
            raise ValueError(f"x brings the numeric features to {len(values) + len(new)}; the most is {MOST}")
        return np.array(values), new

    def extend(self, values: np.ndarray, new: dict[Hashable, float]) -> np.ndarray:
        """Make room for the new features that `read` found, and give all the values."""
        order = sorted(new, key=repr)  # the order of a dict's keys must not matter
        self.names.update({name: len(values) + i for i, name in enumerate(order)})
        self.gauges = np.concatenate([self.gauges, np.zeros(len(new), GAUGE)], dtype=GAUGE)
        before = len(self.coefficients)
        self.coefficients = np.pad(self.coefficients, (0, TERMS_EACH * len(new)))
        covariance = least_squares.PRIOR * np.eye(len(self.coefficients))
        covariance[:before, :before] = self.covariance
        self.covariance = covariance
        return np.append(values, [new[name] for name in order])

    def offset(self, state: np.ndarray, values: np.ndarray) -> float:
        """The features' part of the next guess, or NaN if none is there."""
        return _offset(state, self.gauges, self.coefficients, values, False)

    def offsets(self, state: np.ndarray, xs: Any) -> list[float]:
        """The same for each of several readings to come."""
        gauges = self.gauges.copy()
        return [
            math.nan if x is None else _offset(state, gauges, self.coefficients, self.read(x)[0], True)
            for x in xs
        ]

    def absorb(self, state: np.ndarray, values: np.ndarray, learning: bool) -> None:
        """Move on past the features of the reading that `state` has just taken in."""
        _absorb(state, self.gauges, self.coefficients, self.covariance, self.turn, values, learning)

    def state(self) -> State:
        return vars(self) | {"names": tuple(self.names)}

    @classmethod
    def restore(cls, state: State) -> Self:
        features, count = cls(), len(state["names"])
        features.names = {name: i for i, name in enumerate(state["names"])}
        require(len(features.names) == count <= MOST, "feature names")
        size = OWN_TERMS + TERMS_EACH * count
        for name, shape in (
            ("gauges", (count,)),
            ("coefficients", (size,)),
            ("covariance", (size, size)),
            ("turn", (1,)),
        ):
            array = conform(state[name], getattr(features, name).dtype, shape)
            check_numbers(array, name)
            setattr(features, name, array)
        return features


@compiled
def _offset(
    state: np.ndarray, gauges: np.ndarray, coefficients: np.ndarray, values: np.ndarray, moving_on: bool
) -> float:
    total, informed = coefficients[CONSTANT], False
    for j in range(len(gauges)):
        value = _value(gauges[j], values[j])
        informed |= not math.isnan(value) and gauges[j].unit > 0
        terms = _terms(gauges[j], value)
        for i in range(TERMS_EACH):
            total += coefficients[OWN_TERMS + TERMS_EACH * j + i] * terms[i]
        if moving_on and not math.isnan(value):
            gauges[j].last = value
    unit = state[0].model.link.unit
    return clip(total * unit, LIMIT) if informed and unit > 0 else math.nan


@compiled
def _absorb(
    state: np.ndarray,
    gauges: np.ndarray,
    coefficients: np.ndarray,
    covariance: np.ndarray,
    turn: np.ndarray,
    values: np.ndarray,
    learning: bool,
) -> None:
    link, sizes, work = state[0].model.link, state[0].model.engine.scales, state[0].work
    if not math.isnan(work.taught + work.offset):
        terms, gain = np.empty(len(coefficients)), np.empty(len(coefficients))
        terms[ON_GUESS] = clip((work.guess.learned - work.previous) / link.unit, 100.0)
        terms[ON_LAST], terms[CONSTANT] = clip((work.previous - link.centre) / link.unit, 100.0), 1.0
        for j in range(len(gauges)):
            for i, term in enumerate(_terms(gauges[j], _value(gauges[j], values[j]))):
                terms[OWN_TERMS + TERMS_EACH * j + i] = term
        miss, scale = (work.taught - work.guess.informed) / link.unit, work.guess.informed_error / link.unit
        if abs(terms[ON_LAST]) < 100:  # else the reading before was junk
            least_squares.learn(_Regression(coefficients, covariance, turn), terms, miss, scale, MEMORY, gain)
        link.on_guess, link.on_last = coefficients[ON_GUESS], coefficients[ON_LAST]

    if learning and _stale(link, sizes):
        if link.unit == 0:  # start from the forecaster's own guess
            link.on_guess = coefficients[ON_GUESS] = 1.0
        for i in range(CONSTANT, len(coefficients)):
            coefficients[i] *= min(link.unit / sizes.spread, 3.0)
        link.centre, link.unit = sizes["mean"], sizes.spread
        _doubt(covariance, 0, len(coefficients))
    for j in range(len(gauges)):
        gauge = gauges[j]
        value = _value(gauge, values[j])
        if math.isnan(value):
            continue
        if not gauge.seen:
            scales.start(gauge.scales, value)
        elif learning:
            scales.learn(gauge.scales, value, value - gauge.last, value - gauge.last, gauge.scales.error)
        gauge.last, gauge.seen, gauge.graded = value, True, gauge.graded or (value != 0 and value != 1)
        if learning and _stale(gauge, gauge.scales):
            first = OWN_TERMS + TERMS_EACH * j
            for i in range(first, first + TERMS_EACH):
                coefficients[i] *= min(gauge.scales.spread / gauge.unit, 3.0) if gauge.unit > 0 else 0.0
            gauge.centre, gauge.unit = gauge.scales["mean"], gauge.scales.spread
            _doubt(covariance, first, first + TERMS_EACH)
            _doubt(covariance, CONSTANT, CONSTANT + 1)


@inner
def _value(gauge: Record, value: float) -> float:
    if value == ABSENT:  # one-hot encoders leave their zeros out
        return math.nan if gauge.graded else 0.0
    return value if math.isnan(value) else clip(value, LIMIT)


@inner
def _terms(gauge: Record, value: float) -> tuple[float, float, float]:
    if not gauge.unit > 0:
        return 0.0, 0.0, 0.0
    before = clip((gauge.last - gauge.centre) / gauge.unit, 30.0)
    z = before if math.isnan(value) else clip((value - gauge.centre) / gauge.unit, 30.0)
    return z, z - before, z * z / (3 + 0.1 * abs(z))


@inner
def _stale(held: Record, sizes: Record) -> bool:
    near = abs(sizes["mean"] - held.centre) < 4 * held.unit and held.unit / 3 < sizes.spread < 3 * held.unit
    return sizes.moves >= FEW and not near


@inner
def _doubt(covariance: np.ndarray, first: int, stop: int) -> None:
    for i in range(first, stop):
        for j in range(len(covariance)):
            covariance[i, j] = covariance[j, i] = 0.0
        covariance[i, i] = least_squares.PRIOR
