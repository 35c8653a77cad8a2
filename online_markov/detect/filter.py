"""AlarmFilter: the calibrated alarm as a step of a River pipeline."""

import math
from collections.abc import Iterator
from typing import Any, Self

from river import base

from online_markov.detect.detector import MarkovDetector
from online_markov.detect.verdict import Verdict
from online_markov.state import Saved, State, from_bytes, require


class AlarmFilter(base.AnomalyFilter, Saved):
    """Flags readings at the detector's false-alarm rate. In a pipeline, later steps do not learn them.

    The score is log(p-value) / log(rate), so 1 or more is flagged. What the detector's settings silence
    stays below 1.

    River's own filters keep flagged readings from the detector, which leaves a sequential model looking at
    a stale past, and locks it out after a level shift. This one shows the detector every reading; the
    detector itself keeps faults from becoming normal too soon.

    Parameters
    ----------
    anomaly_detector
        A `MarkovDetector`.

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

    anomaly_detector: MarkovDetector

    def __init__(self, anomaly_detector: MarkovDetector) -> None:
        if not isinstance(anomaly_detector, MarkovDetector):
            raise TypeError(f"AlarmFilter needs a MarkovDetector, not {type(anomaly_detector).__name__}")
        self.anomaly_detector = anomaly_detector
        self.verdict: Verdict | None = None
        self._learned: tuple[Any, Any, float] = (None, None, 0.0)

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"anomaly_detector": MarkovDetector()}

    def classify(self, score: float) -> bool:
        return score >= 1

    def score_one(self, x: Any, t: Any = None, **kwargs: Any) -> float:
        # A pipeline scores a dict just after learning it, and means the reading it learned, not a repeat.
        given, contents, score = self._learned
        if isinstance(x, dict) and x is given and x == contents:
            return score
        return self._score(self.anomaly_detector.judge_one(x, t))

    def learn_one(self, x: Any, t: Any = None, **kwargs: Any) -> None:
        self.verdict = self.anomaly_detector.update(x, t)
        self._learned = x, dict(x) if isinstance(x, dict) else None, self._score(self.verdict)

    def _score(self, verdict: Verdict) -> float:
        if verdict.p_value == 1:
            return 0.0
        score = math.log(verdict.p_value) / math.log(self.anomaly_detector.threshold)
        return score if verdict.incident else min(score, 0.99)

    def _state(self) -> State:
        return {"detector": self.anomaly_detector.to_bytes()}

    @classmethod
    def _restore(cls, state: State, **functions: Any) -> Self:
        detector = from_bytes(state["detector"])
        require(isinstance(detector, MarkovDetector), "detector")
        return cls(detector)
