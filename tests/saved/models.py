"""One small model of each kind. `python -m tests.saved.models` saves them for a new format version."""

from pathlib import Path

import numpy as np

import online_markov as om
from online_markov.state.registry import KINDS

FOLDER = Path(__file__).parent
STEP = np.arange(300)
# By formula, not from a random generator, whose streams may change between numpy versions.
VALUES = np.round(20 + np.sin(STEP * np.pi / 12) + 0.2 * np.sin(STEP**2.0) + 9 * (STEP == 250), 2)
TIMES = 1_700_000_000 + 3_600.0 * STEP


def build():
    density, forecaster, regressor = om.TransitionDensity(), om.MarkovForecaster(), om.MarkovRegressor()
    detector, guard, fleet = om.MarkovDetector("1/1y"), om.AlarmFilter(om.MarkovDetector()), om.Fleet()
    density.learn_many(VALUES)
    forecaster.learn_many(VALUES, TIMES)
    detector.update_many({"a": VALUES, "b": VALUES[::-1].clip(max=22)}, TIMES)
    fleet.update_many(["pump"] * 300, VALUES, TIMES)
    for step, value in enumerate(VALUES.tolist()):
        regressor.learn_one({"wave": np.sin(step * np.pi / 12)}, value)
        guard.learn_one({"v": value})
    lag = om.Lag(on="v")
    lag.learn_one({"v": 20.0})
    models = (density, forecaster, regressor, detector, guard, fleet, lag)
    return {type(model).__name__: model for model in models}


def use(model, values):
    """Query a model and teach it, through all its compiled paths. Returns what it expected to come first."""
    t = TIMES[-1] + 3_600.0 * np.arange(1, len(values) + 1)
    if isinstance(model, om.TransitionDensity):
        expected = model.predict_one().ppf(0.5)
        model.transition_interval(20.0, 20.5), model.marginal(values), model.score_one(values[0])
        model.learn_many(values)
    elif isinstance(model, om.MarkovForecaster):
        expected = model.predict_dist_one().ppf(0.5)
        model.forecast(2)
        model.learn_many(values, t)
    elif isinstance(model, om.MarkovRegressor):
        expected = model.predict_one({"wave": 0.0})
        for value in values[:20]:
            model.learn_one({"wave": 0.0}, value)
    elif isinstance(model, om.Lag):
        expected = model.transform_one({"v": 0.0}).get("v_lag")
    elif isinstance(model, om.Fleet):
        expected = model.update_many(["pump"] * len(values), values, t, band=True).expected[0]
    else:
        detector = getattr(model, "anomaly_detector", model)
        verdicts = detector.update_many(dict.fromkeys(detector.channels, values), t, band=True)
        expected, _ = verdicts[0].expected, (detector.incidents, verdicts.to_dict())
    return expected


if __name__ == "__main__":
    for name, model in build().items():
        if KINDS[name].version > 1:
            model.save(FOLDER / f"{name}-{KINDS[name].version}.state")
