"""Lag: a River transformer that puts the previous reading beside each one."""

import math
from collections import deque
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, Self

import numpy as np
from river import base

from online_markov._core.inputs import as_reading, pick
from online_markov.density.settings import LONGEST_LAG, as_count, check_feature
from online_markov.state import Saved, State, conform


class Lag(Saved, base.Transformer):
    """Adds the feature "<on>_lag": the value of `on` some steps ago, or None if that was missing.

    River's filters keep flagged readings from their model, so a model that remembers the last reading
    itself goes stale behind one, and raises more alarms. A `Lag` in front of the filter sees every reading.

    Parameters
    ----------
    on
        The feature to remember. By default, a dict's only feature.
    lag
        How many steps back to look.

    Examples
    --------
    >>> lag = Lag(on="v")
    >>> lag.learn_one({"v": 1.0})
    >>> lag.transform_one({"v": 2.0})
    {'v': 2.0, 'v_lag': 1.0}
    """

    def __init__(self, on: Hashable | None = None, lag: int = 1) -> None:
        check_feature(on, "on")
        self.on, self.lag = on, as_count(lag, "lag", LONGEST_LAG)
        self._recent = deque([math.nan] * self.lag, self.lag)  # oldest first

    @property
    def _supervised(self) -> bool:
        return True  # a pipeline teaches a supervised step after it has transformed, not before

    def learn_one(self, x: Any, y: Any = None) -> None:
        """Remember this reading."""
        self._recent.append(pick(x, self.on))

    def advance_one(self, x: Any, t: Any = None) -> None:
        """The same as `learn_one`, since all that a Lag learns is the context."""
        self.learn_one(x)

    def transform_one(self, x: dict[Any, Any]) -> dict[Any, Any]:
        """A copy of `x` with the earlier reading added."""
        if type(x) is not dict and not isinstance(x, Mapping):
            raise TypeError(f"Lag needs a dict of features, not {x!r}")
        pick(x, self.on)  # a bad reading is refused here, before any later step learns
        name, before = next(iter(x), None) if self.on is None else self.on, self._recent[0]
        return {**x} if name is None else {**x, f"{name}_lag": None if math.isnan(before) else before}

    def _state(self) -> State:
        return {"on": self.on, "lag": self.lag, "recent": np.array(self._recent)}

    @classmethod
    def _restore(cls, state: State, **functions: Any) -> Self:
        model = cls(state["on"], state["lag"])
        model._recent.extend(map(as_reading, conform(state["recent"], "f8", (model.lag,)).tolist()))
        return model

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"on": "gallup"}
