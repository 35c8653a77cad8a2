"""A density for each feature of a dict, for a model that is given several and is not told which to read."""

import contextlib
import reprlib
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

import numpy as np

from online_markov._core.inputs import as_readings, pick
from online_markov.density.inputs import column_names, is_dict, is_frame

MOST_FEATURES = 100  # each takes up to `max_memory`


class FeatureDensities:
    """Models the features as independent, so that the score of a dict is the sum of theirs.

    A feature's density starts when it is first learned. From then on, a dict without it is a missing reading.

    Parameters
    ----------
    new_density
        Makes an empty TransitionDensity with the model's settings, for the feature that it is given.
    """

    def __init__(self, new_density: Callable[[Hashable], Any]) -> None:
        self._new_density = new_density
        self.densities: dict[Hashable, Any] = {}

    def learn_one(self, x: Any) -> None:
        readings = self._readings(x)
        self.add(readings)
        for name, density in self.densities.items():
            density.learn_one(readings.get(name))

    def advance_one(self, x: Any) -> None:
        readings = self._readings(x)
        for name, density in self.densities.items():
            density.advance_one(readings.get(name))

    def score_one(self, x: Any) -> float:
        readings = self._readings(x)
        self._refuse_misspelling(readings)
        return sum((density.score_one(readings.get(name)) for name, density in self.densities.items()), 0.0)

    def learn_many(self, frame: Any) -> None:
        columns, absent = self._columns(frame)
        self.add(columns)
        for name, density in self.densities.items():
            density.learn_many(columns.get(name, absent))

    def score_many(self, frame: Any) -> np.ndarray:
        columns, absent = self._columns(frame)
        self._refuse_misspelling(columns)
        scores = (density.score_many(columns.get(name, absent)) for name, density in self.densities.items())
        return sum(scores, np.zeros(len(absent)))

    def add(self, names: Mapping[Hashable, Any]) -> None:
        """Start a density for each feature that has none."""
        if new := [name for name in names if name not in self.densities]:
            if len(self.densities) + len(new) > MOST_FEATURES:
                raise ValueError(f"there are more than {MOST_FEATURES} features; name one with on=")
            self.densities |= {name: self._new_density(name) for name in new}
            # Scores are summed in one order, whichever order the features came in.
            self.densities = dict(sorted(self.densities.items(), key=lambda item: str(item[0])))

    def _readings(self, x: Any) -> dict[Hashable, float]:
        if not is_dict(x):
            raise TypeError(
                f"the model has learned several features, so it needs a dict, not {reprlib.repr(x)}"
            )
        with _hint_on_failure():
            return {name: pick(x, name) for name in x}

    def _columns(self, frame: Any) -> tuple[dict[Hashable, np.ndarray], np.ndarray]:
        """The columns by name, and one of missing readings."""
        if not is_frame(frame):
            raise TypeError("the model has learned several features, so it needs a data frame")
        with _hint_on_failure():
            columns = {name: as_readings(frame[name], f"column {name!r}") for name in column_names(frame)}
        if len(lengths := {len(column) for column in columns.values()}) > 1:
            raise ValueError(f"the columns must be equally long, not of lengths {sorted(lengths)}")
        return columns, np.full(max(lengths, default=0), np.nan)

    def _refuse_misspelling(self, names: Mapping[Hashable, Any]) -> None:
        """Raise if a feature is absent, and there is a new one that may be a misspelling of it."""
        new = [name for name in names if name not in self.densities]
        if new and len(names) <= len(self.densities):
            absent = [name for name in self.densities if name not in names]
            raise ValueError(
                f"the features {reprlib.repr(absent)} are absent, and {reprlib.repr(new)} are new. If that "
                "is no misspelling, pass None for each missing value"
            )


@contextlib.contextmanager
def _hint_on_failure() -> Iterator[None]:
    """A feature that is no number, such as a time or a label, was most likely not meant to be modelled."""
    try:
        yield
    except TypeError as error:
        raise TypeError(f"{error}; to read just one feature, name it with on=") from None
