"""Streaming transition densities, forecasts and calibrated alarms for sensor feeds."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from online_markov._core.distribution import Distribution as Distribution
    from online_markov.density.bandwidth import PowerSchedule as PowerSchedule
    from online_markov.density.estimator import TransitionDensity as TransitionDensity
    from online_markov.density.lag import Lag as Lag
    from online_markov.density.markov_check import check_markov as check_markov
    from online_markov.detect.detector import MarkovDetector as MarkovDetector
    from online_markov.detect.filter import AlarmFilter as AlarmFilter
    from online_markov.detect.verdict import Verdict as Verdict
    from online_markov.detect.verdict import Verdicts as Verdicts
    from online_markov.fleet.fleet import Fleet as Fleet
    from online_markov.forecast.forecaster import MarkovForecaster as MarkovForecaster
    from online_markov.forecast.regressor import MarkovRegressor as MarkovRegressor
    from online_markov.state import StateError as StateError
    from online_markov.state import from_bytes as from_bytes
    from online_markov.state import load as load

# Each name is imported on first use, because numba and parts of River are slow to load.
_HOMES = {
    "AlarmFilter": "detect.filter",
    "Distribution": "_core.distribution",
    "Fleet": "fleet.fleet",
    "Lag": "density.lag",
    "MarkovDetector": "detect.detector",
    "MarkovForecaster": "forecast.forecaster",
    "MarkovRegressor": "forecast.regressor",
    "PowerSchedule": "density.bandwidth",
    "StateError": "state",
    "TransitionDensity": "density.estimator",
    "Verdict": "detect.verdict",
    "Verdicts": "detect.verdict",
    "check_markov": "density.markov_check",
    "from_bytes": "state",
    "load": "state",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "spark":
        return import_module(f"{__name__}.spark")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
