"""Lag: a River transformer that puts earlier readings beside each one."""

import math
import reprlib
from collections import deque
from collections.abc import Hashable, Iterator
from typing import Any, Self

import numpy as np
from river import base

from online_markov._core.inputs import as_reading, pick
from online_markov._core.settings import FixedSettings
from online_markov.density.inputs import is_dict
from online_markov.density.settings import as_lag, check_feature
from online_markov.state import Saved, State, conform


class Lag(FixedSettings, Saved, base.Transformer):
    """Adds the feature "<on>_lag": the value of `on` some steps ago, or None if that was missing.

    River's filters keep flagged readings from their model, so a model that remembers the last reading
    itself goes stale behind one, and raises more alarms. A `Lag` in front of the filter sees every reading.

    Parameters
    ----------
    on
        The feature to remember. By default, a dict's only feature.
    lag
        How many steps back to look. A list adds "<on>_lag<k>" for each lag k in it.

    Examples
    --------
    >>> lag = Lag(on="v")
    >>> lag.learn_one({"v": 1.0})
    >>> lag.transform_one({"v": 2.0})
    {'v': 2.0, 'v_lag': 1.0}
    """

    def __init__(self, on: Hashable | None = None, lag: int | list[int] = 1) -> None:
        check_feature(on, "on")
        self.on = on
        self.lag = lag = as_lag(lag)
        self._suffixes = {k: f"_lag{k}" for k in lag} if isinstance(lag, list) else {lag: "_lag"}
        longest = max(self._suffixes)
        self._recent = deque([math.nan] * longest, longest)  # oldest first

    @property
    def _supervised(self) -> bool:
        return True  # a pipeline teaches a supervised step after it has transformed, not before

    def learn_one(self, x: Any, y: Any = None) -> None:
        """Remember a reading.

        Parameters
        ----------
        x
            A number, or a dict of features.
        y
            Not used.
        """
        self._recent.append(pick(x, self.on))

    def advance_one(self, x: Any, t: Any = None) -> None:
        """The same as `learn_one`, since all that a Lag learns is the recent readings."""
        self.learn_one(x)

    def transform_one(self, x: dict[Any, Any]) -> dict[Any, Any]:
        """Add the earlier readings to a dict.

        Parameters
        ----------
        x
            The features of the reading that comes next.

        Returns
        -------
        A copy of `x`, with one more feature for each lag.
        """
        if not is_dict(x):
            raise TypeError(f"Lag needs a dict of features, not {reprlib.repr(x)}")
        pick(x, self.on)  # a bad reading is refused here, before any later step learns
        name = next(iter(x), None) if self.on is None else self.on
        features = {**x}
        if name is not None:
            for lag, suffix in self._suffixes.items():
                earlier = self._recent[-lag]
                features[f"{name}{suffix}"] = None if math.isnan(earlier) else earlier
        return features

    def _state(self) -> State:
        return {"on": self.on, "lag": self.lag, "recent": np.array(self._recent)}

    @classmethod
    def _restore(cls, state: State, **functions: Any) -> Self:
        model = cls(state["on"], state["lag"])
        model._recent.extend(map(as_reading, conform(state["recent"], "f8", (len(model._recent),)).tolist()))
        return model

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"on": "gallup"}
