"""What a fleet's detectors are made from."""

import functools
from typing import Any, Self

from online_markov import state
from online_markov.detect.detector import MarkovDetector


class Settings:
    """A detector's settings, and the number of sensors that share its false-alarm budget."""

    def __init__(self, model: MarkovDetector, shared_by: int) -> None:
        if not isinstance(model, MarkovDetector):
            raise TypeError(f"the model must be a MarkovDetector, not {model!r}")
        self.model, self.shared_by = model.clone(), int(shared_by)
        self._each = model.clone({"false_alarm_rate": _share(model.false_alarm_rate, self.shared_by)})

    def new_detector(self) -> MarkovDetector:
        return self._each.clone()

    def differences(self, saved: MarkovDetector, shared_by: int = 1) -> str:
        """How a saved detector's settings depart from these, in words; empty if they do not."""
        ours, theirs = self.named, saved._get_params() | {"shared_by": shared_by}
        return "; ".join(f"{k}={theirs[k]!r}, not {ours[k]!r}" for k in ours if ours[k] != theirs[k])

    @functools.cached_property
    def named(self) -> dict[str, Any]:
        """Each setting as it reads after saving, which turns lists into tuples."""
        return read_detector(self.saved["model"])._get_params() | {"shared_by": self.shared_by}

    @functools.cached_property
    def saved(self) -> state.State:
        return {"model": self.model.to_bytes(), "shared_by": self.shared_by}

    @classmethod
    def restore(cls, saved: state.State) -> Self:
        state.require(isinstance(saved["shared_by"], int) and saved["shared_by"] >= 1, "shared_by")
        return cls(read_detector(saved["model"]), saved["shared_by"])


def read_detector(data: bytes) -> MarkovDetector:
    detector = state.from_bytes(data)
    state.require(isinstance(detector, MarkovDetector), "kind of model")
    return detector


def _share(rate: Any, sensors: int) -> Any:
    """One sensor's part of a rate per reading, such as 1e-4, or per time, such as "1/30d"."""
    if sensors == 1:
        return rate
    if not isinstance(rate, str):
        return rate / sensors
    count, _, span = rate.partition("/")
    return f"{float(count) / sensors!r}/{span}"
