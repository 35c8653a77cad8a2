"""How numbers, dicts and data frames become pairs of a state and a reading."""

import math
import reprlib
from collections import deque
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from online_markov._core.distribution import as_points
from online_markov._core.inputs import as_reading, as_readings, pick
from online_markov.density.learner import Pairs
from online_markov.state import State, conform, require

_MOST_NAMES = 1_000  # features whose names are remembered. Past that, no name is taken for a misspelling.
_LONGEST_NAME = 100  # characters that are remembered of each


class Inputs:
    """Forms each reading's state, and remembers the recent readings that this takes.

    A state holds the readings `lags` steps back, and then the features `given`. It is a float if it is one
    value, and a list if it is several. NaN stands for a missing value.

    Parameters
    ----------
    on
        The feature that holds the reading, or None for a dict's only feature.
    lags, given
        What the state holds.
    has_state_axis
        Whether the last axis of the points in a query holds the state, even if that is one value.
    """

    def __init__(
        self, on: Hashable | None, lags: list[int], given: list[Hashable], has_state_axis: bool
    ) -> None:
        self.on = on
        self.lags = lags
        self.given = given
        self.order = len(lags) + len(given)
        self.has_state_axis = has_state_axis
        self.is_one_lag = self.order == 1 and not given
        # The state is the reading's own past at one lag, whether it is remembered here or by a `Lag`.
        self.is_own_past = self.is_one_lag or (not lags and given == [f"{on}_lag"])
        longest = max(lags, default=1)
        self.recent = deque([math.nan] * longest, longest)  # oldest first
        # The features of the dicts that were learned, as text. They tell an outage from a misspelling.
        self.names: set[str] = set()
        self.has_been_taught = False  # whether any dict has been learned

    @property
    def layout(self) -> str:
        """What a state holds, in words. Models can be merged only if theirs are the same."""
        if self.order > 1:
            return f"lags {self.lags} and features {self.given}"
        return f"lag {max(self.lags, default=1)}" if self.is_own_past else "another feature"

    def usual_reading(self, x: Any) -> float:
        """The reading in an input that needs no checks, or else NaN. This is only a short cut."""
        if type(x) is dict and self.names and self.names.issuperset(x):
            x = next(iter(x.values()), None) if self.on is None else x.get(self.on)
        return float(x) if isinstance(x, float) else math.nan

    def reading(self, x: Any) -> float:
        """The reading in a number or a dict."""
        if self.on is None and is_dict(x) and not self.names.issuperset(x):
            self._refuse_another_name(x)
        return pick(x, self.on)

    def state_of(self, x: Any) -> Any:
        """The state that comes before a number or a dict."""
        state = [self.recent[-lag] for lag in self.lags]
        if self.given:
            if not is_dict(x):
                raise TypeError(
                    f"with given=, pass a dict with {[self.on, *self.given]}, not {reprlib.repr(x)}"
                )
            state += [pick(x, name) for name in self.given]
        return state[0] if self.order == 1 else state

    def note_names(self, names: Any) -> None:
        """Remember the features of a dict that is learned, if it has all that the model reads."""
        self.has_been_taught = True
        if not self.names.issuperset(names) and len(self.names) < _MOST_NAMES:
            needed = [] if self.on is None else [self.on, *self.given]
            if all(name in names for name in needed):
                self.names.update(sorted(map(_as_text, names))[:_MOST_NAMES])

    def refuse_misspelling(self, x: Mapping[Any, Any], needed: Iterable[Hashable]) -> None:
        """Raise if a dict lacks a needed feature, and has a new one that may be a misspelling of it."""
        for name in needed:
            if name is not None and name not in x and (strangers := self._strangers(x)):
                raise ValueError(
                    f"there is no feature {name!r}, but there is {reprlib.repr(strangers)}. If that is no "
                    f"misspelling, pass {name!r}: None for a missing value"
                )

    def follow(self, other: "Inputs") -> None:
        """Carry on from where another model's inputs have got to."""
        self.recent = other.recent.copy()
        if self.on == other.on and (self.on is not None or not self.names):
            self.names.update(sorted(other.names)[: max(_MOST_NAMES - len(self.names), 0)])

    def pairs(self, values: Any) -> list[Pairs]:
        """The pairs of a column or a frame, in order and in two chunks. ±inf may stand for missing values."""
        readings, *given = self._columns(values)
        # Only the first readings look back into the recent ones. The rest need no copy if they have one lag.
        split = min(len(self.recent), len(readings))
        past = np.concatenate([self.recent, readings[:split]])
        head = [past[len(self.recent) - lag :][:split] for lag in self.lags]
        body = [readings[split - lag :][: len(readings) - split] for lag in self.lags]
        return [
            (_as_rows([*head, *(column[:split] for column in given)]), readings[:split]),
            (_as_rows([*body, *(column[split:] for column in given)]), readings[split:]),
        ]

    def advance_many(self, values: Any, chunks: list[Pairs]) -> None:
        """Move past the pairs that `pairs` gave for these values."""
        for _, readings in chunks:
            self.recent.extend(map(as_reading, readings[-len(self.recent) :].tolist()))
        if is_frame(values):
            self.note_names(column_names(values))

    def state_to_predict(self, x: Any) -> Any:
        """The state that the argument of `predict_one` stands for."""
        if type(x) is float and self.order == 1:
            return as_reading(x)
        if x is None:
            if self.given and not self.is_own_past:
                raise ValueError(
                    f"the next reading depends on {self.given}: pass them to predict_one in a dict"
                )
            return self.recent[0] if self.order == 1 else [self.recent[-lag] for lag in self.lags]
        if is_dict(x):
            if self.given:
                return self.state_of(x)
            reading = self.reading(x)
            following = [self.recent[1 - lag] if lag > 1 else reading for lag in self.lags]
            return reading if self.order == 1 else following
        if self.order == 1 and (not self.has_state_axis or np.ndim(x) == 0):
            return as_reading(x)
        if (points := as_points(x)).shape != (self.order,):
            raise ValueError(f"x must be one state of {self.order} values, not {reprlib.repr(x)}")
        state = [as_reading(value) for value in points.tolist()]
        return state[0] if self.order == 1 else state

    def points(self, x: Any) -> np.ndarray:
        """The states of a query, as an array whose last axis holds each."""
        points = as_points(x)
        if not self.has_state_axis or (self.order == 1 and points.ndim == 0):
            return points[..., None]
        if points.shape[-1:] != (self.order,):
            raise ValueError(
                f"the last axis of x must hold a state's {self.order} values, not shape {points.shape}"
            )
        return points

    def state(self) -> State:
        """What must be saved."""
        return {
            "recent": np.array(self.recent),
            "names": sorted(self.names),
            "has_been_taught": self.has_been_taught,
        }

    def restore(self, state: State) -> None:
        """Take up what `state` gave."""
        self.recent.extend(map(as_reading, conform(state["recent"], "f8", (len(self.recent),)).tolist()))
        require(all(isinstance(name, str) for name in state["names"]), "name")
        self.names = set(state["names"])
        self.has_been_taught = bool(state["has_been_taught"])

    def _columns(self, values: Any) -> list[np.ndarray]:
        """The readings, and then each of the features `given`."""
        if not is_frame(values):
            if self.given:
                raise TypeError(f"with given=, pass a data frame with the columns {[self.on, *self.given]}")
            return [as_readings(values)]
        present = column_names(values)
        if self.on is None:
            if len(present) != 1:
                raise ValueError(f"the columns are {reprlib.repr(present)}; name one with on=")
            self._refuse_another_name(present)
            return [as_readings(values[present[0]])]
        columns = []
        for name in (self.on, *self.given):
            if name in present:
                columns.append(as_readings(values[name], f"column {name!r}"))
            elif present and self.names and not self._strangers(present):
                columns.append(np.full(len(values[present[0]]), np.nan))  # an outage, and not a misspelling
            else:
                raise ValueError(f"the columns are {reprlib.repr(present)}; none is {name!r}")
            if len(columns[-1]) != len(columns[0]):
                raise ValueError(
                    f"{self.on!r} has {len(columns[0])} readings but {name!r} has {len(columns[-1])}"
                )
        return columns

    def _strangers(self, names: Any) -> list[Hashable]:
        """Those of the names that the model neither reads nor has learned beside those that it reads."""
        if len(self.names) >= _MOST_NAMES:
            return []
        read = (self.on, *self.given)
        return [name for name in names if _as_text(name) not in self.names and name not in read]

    def _refuse_another_name(self, names: Any) -> None:
        if self.names and len(names) == 1 and (strangers := self._strangers(names)):
            raise ValueError(f"the model has learned the feature {min(self.names)!r}, not {strangers[0]!r}")


def is_dict(x: Any) -> bool:
    """Whether this is a mapping of features."""
    return type(x) is dict or (x is not None and type(x) is not float and isinstance(x, Mapping))


def is_frame(values: Any) -> bool:
    """Whether this is a data frame or a dict of columns."""
    return isinstance(values, Mapping) or hasattr(type(values), "columns")


def column_names(frame: Any) -> list[Hashable]:
    """The names of a frame's columns."""
    return list(frame if isinstance(frame, Mapping) else frame.columns)


def _as_text(name: Hashable) -> str:
    return str(name)[:_LONGEST_NAME]


def _as_rows(columns: list[np.ndarray]) -> np.ndarray:
    """Columns side by side, in the one layout that compiled code takes."""
    return np.ascontiguousarray(columns[0][:, None] if len(columns) == 1 else np.column_stack(columns))
