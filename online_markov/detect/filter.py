"""AlarmFilter: the calibrated alarm as a step of a River pipeline."""

import math
from collections.abc import Iterator
from typing import Any, Self

from river import base, compose

from online_markov.detect.detector import MarkovDetector
from online_markov.detect.verdict import Verdict
from online_markov.state import Saved, State, from_bytes, require

_BELOW_FLAG = 0.99  # the highest score of a reading that is not flagged


class AlarmFilter(base.AnomalyFilter, Saved):
    """Flags readings at the detector's false-alarm rate. In a pipeline, later steps do not learn them.

    The score is log(p-value) / log(rate), so 1 or more is flagged. What the detector's settings silence
    stays below 1, and an alarm that a rule raises gets at least 1.

    Parameters
    ----------
    anomaly_detector
        A `MarkovDetector`, or a pipeline of transformers that ends in one.
    protect_anomaly_detector
        The detector holds faults out of what it learns by itself, and adopts a change that lasts. With
        True it learns no flagged reading at all, so a new level stays flagged for good.

    Attributes
    ----------
    verdict
        The detector's `Verdict` on the latest reading learned, with the alarm and its reason.

    Examples
    --------
    >>> import numpy as np
    >>> from online_markov import AlarmFilter, MarkovDetector
    >>> guard = AlarmFilter(MarkovDetector())
    >>> for reading in np.random.default_rng(0).normal(20, 0.5, 1_000):
    ...     guard.learn_one({"temperature": reading})
    >>> [guard.classify(guard.score_one({"temperature": reading})) for reading in (20.5, 27.0)]
    [False, True]
    """

    def __init__(self, anomaly_detector: Any, protect_anomaly_detector: bool = False) -> None:
        self.anomaly_detector = anomaly_detector
        self.protect_anomaly_detector = bool(protect_anomaly_detector)
        if not isinstance(self._parts[-1], MarkovDetector):
            raise TypeError(
                "AlarmFilter needs a MarkovDetector, or a pipeline that ends in one, "
                f"not {type(self._parts[-1]).__name__}"
            )
        self.verdict: Verdict | None = None
        self._learned: tuple[Any, Any, float] = (None, None, 0.0)

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"anomaly_detector": MarkovDetector()}

    def classify(self, score: float) -> bool:
        """Whether a score from `score_one` flags its reading."""
        return score >= 1

    def score_one(self, x: Any, t: Any = None, **kwargs: Any) -> float:
        """The score of a reading `x` at the time `t`. The model does not change."""
        # A pipeline scores a dict just after learning it, and means the reading it learned, not a repeat.
        given, contents, score = self._learned
        if isinstance(x, dict) and x is given and x == contents:
            return score
        *transformers, detector = self._parts
        verdict = detector.judge_one(_transform(transformers, x), t, explain=False)
        return _score(verdict, detector)

    def learn_one(self, x: Any, t: Any = None, **kwargs: Any) -> None:
        """Show the detector a reading `x` at the time `t`, and keep its `verdict`."""
        *transformers, detector = self._parts
        is_withheld = False
        if self.protect_anomaly_detector:
            reading = _transform(transformers, x)
            verdict = detector.judge_one(reading, t)
            is_withheld = self.classify(_score(verdict, detector))
        if is_withheld:
            detector.advance_one(reading, t)
        else:
            verdict = detector.update(_transform(transformers, x, learning=True), t)
        self.verdict = verdict
        self._learned = x, dict(x) if isinstance(x, dict) else None, _score(verdict, detector)

    def __reduce__(self) -> tuple[Any, ...]:
        if len(self._parts) == 1:
            return super().__reduce__()
        return type(self), (self.anomaly_detector, self.protect_anomaly_detector), {"verdict": self.verdict}

    @property
    def _parts(self) -> list[Any]:
        """Any transformers, then the detector."""
        model = self.anomaly_detector
        return list(model.steps.values()) if isinstance(model, compose.Pipeline) else [model]

    def _state(self) -> State:
        if len(self._parts) > 1:
            raise TypeError(
                "River's transformers can only be pickled: pickle this filter, or save its detector"
            )
        return {
            "detector": self._parts[-1].to_bytes(),
            "protect": self.protect_anomaly_detector,
            "verdict": self.verdict and self.verdict._asdict(),
        }

    @classmethod
    def _restore(cls, state: State, **functions: Any) -> Self:
        detector = from_bytes(state["detector"])
        require(isinstance(detector, MarkovDetector), "detector")
        model = cls(detector, state["protect"])
        model.verdict = None if state["verdict"] is None else Verdict(**state["verdict"])
        return model


def _transform(transformers: list[Any], x: Any, learning: bool = False) -> Any:
    """A reading as the detector gets it."""
    for transformer in transformers:
        if learning and hasattr(transformer, "learn_one"):  # some transformers learn nothing
            transformer.learn_one(x)
        x = transformer.transform_one(x)
    return x


def _score(verdict: Verdict, detector: MarkovDetector) -> float:
    score = 0.0 if verdict.p_value == 1 else math.log(verdict.p_value) / math.log(detector.threshold)
    if verdict.alarm or verdict.reason == "beyond limit":
        return max(score, 1.0)
    return score if verdict.incident else min(score, _BELOW_FLAG)
