"""Features by name: misspellings, outages, and several at once."""

import numpy as np
import pandas as pd
import pytest

from online_markov import TransitionDensity, from_bytes
from tests import processes
from tests.density.helpers import learned, scores

FRAME = pd.DataFrame({name: processes.ar(0.8, 40, seed) for seed, name in enumerate(["temp", "load", "hum"])})


@pytest.mark.parametrize(
    ("settings", "columns"),
    [
        ({}, ["temp"]),
        ({"on": "temp"}, FRAME.columns),
        ({"on": "load", "given": "temp"}, FRAME.columns),
        ({}, FRAME.columns),
    ],
)
def test_a_misspelt_key_gets_no_score(settings, columns):
    model = from_bytes(learned(FRAME[columns], **settings).to_bytes())
    misspelt = FRAME[columns].rename(columns={"temp": "tmep"})
    with pytest.raises(ValueError, match=r"'temp'.*'tmep'"):
        model.score_one(misspelt.iloc[0].to_dict())
    with pytest.raises(ValueError, match="'tmep'"):
        model.score_many(misspelt)


@pytest.mark.parametrize("settings", [{"on": "tmep"}, {"on": "load", "given": "tmep"}])
def test_a_misspelt_setting_is_refused_at_the_second_reading(settings):
    with pytest.raises(ValueError, match=r"no feature 'tmep'.*'temp'"):
        scores(TransitionDensity(**settings), FRAME[:2].to_dict("records"))
    with pytest.raises(ValueError, match="none is 'tmep'"):
        learned(FRAME, **settings)


def test_a_model_that_learned_bare_numbers_knows_its_feature_too():
    model = learned(FRAME["temp"], on="temp")
    for call in (model.score_one, model.predict_one):
        with pytest.raises(ValueError, match="no feature 'temp'"):
            call({"tmep": 1.0})


def test_the_only_feature_cannot_change_its_name():
    model = learned(FRAME[["temp"]])
    for call in (model.learn_one, model.advance_one, model.predict_one):
        with pytest.raises(ValueError, match="'temp', not 'load'"):
            call({"load": 1.0})
    assert model.n == 39


def test_an_outage_is_a_missing_reading():
    model = learned(FRAME, on="temp")
    outages = [{}, {"hum": 1.0}, {"temp": None, "new": 1.0}]
    assert scores(model, outages).tolist() == [model.score_one(None)] * 3
    model.learn_many(FRAME[["hum"]])
    assert model.n_missing == 43


def test_several_features_each_get_a_density():
    rows = FRAME.to_dict("records")
    model = TransitionDensity(lag=2)
    found = scores(model, rows)
    apart = {name: TransitionDensity(lag=2) for name in FRAME}
    assert np.allclose(found[1:], sum(scores(apart[name], FRAME[name]) for name in FRAME)[1:])
    assert model.features["hum"].transition(0.0, 0.1) == apart["hum"].transition(0.0, 0.1)
    assert model.to_bytes() == from_bytes(learned(FRAME, lag=2).to_bytes()).to_bytes()
    assert np.allclose(model.score_many(FRAME), sum(apart[name].score_many(FRAME[name]) for name in FRAME))
    assert TransitionDensity(lag=2).merge(model).merge(model).n == 2 * model.n == 2 * 3 * 38
    for call, message in [
        (model.predict_one, "model.features"),
        (lambda: model.marginal(0.0), "model.features"),
        (lambda: model.learn_one(1.0), "needs a dict"),
        (lambda: model.learn_one({"temp": 1.0, "hum": "x"}), "'hum'.*on="),
        (lambda: model.learn_one(dict.fromkeys(range(200), 1.0)), "on="),
        (lambda: model.merge(apart["hum"]), "several features"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            call()
    assert model.n == 3 * 38
