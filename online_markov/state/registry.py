"""The kinds of model that can be saved: where each is defined, and how its older formats are upgraded."""

from collections.abc import Callable
from typing import NamedTuple

from online_markov.state.checks import State
from online_markov.state.migrations import detector, forecaster
from online_markov.state.migrations.density import density_1_to_2


class Kind(NamedTuple):
    """One kind of model. Its first migration turns format 1 into format 2, the next 2 into 3, and so on."""

    module: str  # imported only when such a model is opened
    migrations: tuple[Callable[[State], State], ...] = ()

    @property
    def version(self) -> int:
        """The format that is written today."""
        return len(self.migrations) + 1


KINDS = {
    "AlarmFilter": Kind("online_markov.detect.filter", (detector.filter_from_1_to_2,)),
    "Fleet": Kind("online_markov.fleet.fleet"),
    "Lag": Kind("online_markov.density.lag"),
    "MarkovDetector": Kind("online_markov.detect.detector", (detector.from_1_to_2,)),
    "MarkovForecaster": Kind("online_markov.forecast.forecaster", (forecaster.from_1_to_2,)),
    "MarkovRegressor": Kind("online_markov.forecast.regressor", (forecaster.from_1_to_2,)),
    "TransitionDensity": Kind("online_markov.density.estimator", (density_1_to_2,)),
}
NEWEST = max(kind.version for kind in KINDS.values())
