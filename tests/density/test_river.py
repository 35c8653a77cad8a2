import pickle

import numpy as np
import pandas as pd
import pytest
from river import anomaly

from online_markov import Lag, PowerSchedule, TransitionDensity
from tests import processes
from tests.density.helpers import learned, scores
from tests.river_checks import check_estimator


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        TransitionDensity(),
        TransitionDensity(on="V1"),
        TransitionDensity(on="V1", given="V2", lag=1),
        Lag(on="gallup"),
    ],
)
def test_rivers_checks(model):
    check_estimator(model)


def test_clone_and_repr():
    model = learned([1.0, 2.0], PowerSchedule(1, 0.2), on="v")
    assert model.clone().n == 0
    assert "PowerSchedule(scale=1.0, power=0.2)" in repr(model.clone())


def test_explicit_pairs_give_the_same_scores_as_implicit_ones():
    rows = [{"v": x, "other": 1.0} for x in [*processes.ar(0.8, 40).tolist(), None, 0.5, 0.0]]
    pipeline = Lag(on="v") | TransitionDensity(on="v", given="v_lag")
    first = scores(pipeline, rows[:20])
    found = np.r_[first, scores(pickle.loads(pickle.dumps(pipeline)), rows[20:])]
    assert np.array_equal(found, scores(TransitionDensity(on="v"), rows))


def test_a_pipeline_gives_the_distribution_of_its_next_reading():
    values = processes.ar((0.5, 0.3), 200)
    pipeline = Lag(on="v", lag=[1, 2]) | TransitionDensity(on="v", given=["v_lag1", "v_lag2"])
    found = scores(pipeline, [{"v": x} for x in values])
    plain = TransitionDensity(lag=[1, 2])
    assert np.array_equal(found, scores(plain, values))
    assert pipeline.predict_one({}).interval() == plain.predict_one().interval()


def test_models_behind_lags_merge_whatever_their_features_are_called():
    values = processes.ar(0.5, 41)
    first, second = (
        learned({name: values[1:], f"{name}_lag": values[:-1]}, on=name, given=f"{name}_lag") for name in "ab"
    )
    assert first.merge(second).merge(learned(values)).n == 120
    with pytest.raises(ValueError, match="another feature"):
        first.merge(TransitionDensity(on="a", given="b"))


def test_given_may_be_another_quantity():
    x = processes.ar(0.0, 90)
    model = learned(
        pd.DataFrame({"load": 1e6 * x, "heat": x + processes.ar(0.0, 90, 1) / 4}), on="heat", given="load"
    )
    assert 1e5 < model.bandwidths[0] / model.bandwidths[1] < 1e7
    assert model.predict_one({"load": 1e6}).ppf(0.5) == pytest.approx(1, abs=0.25)
    for call in (lambda: model.score_one(1.0), lambda: model.learn_many(x)):
        with pytest.raises(TypeError, match="given="):
            call()


def test_lag():
    lag = Lag(lag=2)
    for x in (1.0, None, 3.0):
        lag.advance_one({"v": x})
    assert lag.transform_one({"v": 4}) == {"v": 4, "v_lag": None}
    lag.learn_one({"v": 4})
    assert lag.transform_one({"v": 5}) == {"v": 5, "v_lag": 3.0}
    with pytest.raises(ValueError, match="on="):
        lag.transform_one({"a": 1, "b": 2})


@pytest.mark.slow
@pytest.mark.parametrize("phi", [0.5, 0.95])
def test_behind_a_lag_rivers_filter_holds_its_rate_and_recovers_from_a_shift(phi):
    gate = anomaly.QuantileFilter(TransitionDensity(on="v", given="v_lag"), q=0.99)
    pipeline, flags = Lag(on="v") | gate, []
    for x in (processes.ar(phi, 30_000) + 30 * (np.arange(30_000) >= 20_000)).tolist():
        flags.append(gate.classify(pipeline.score_one({"v": x})))
        pipeline.learn_one({"v": x})
    assert 0.01 / 1.5 < np.mean(flags[2_000:20_000]) < 0.015
    assert flags[20_000]
    assert np.mean(flags[20_001:20_500]) < 0.1
    assert 0.01 / 1.5 < np.mean(flags[22_000:]) < 0.015
