import copy
import json
import pickle

import numpy as np
import pytest

from online_markov import StateError, TransitionDensity, from_bytes, load
from tests import processes
from tests.density import released
from tests.density.helpers import learned, scores
from tests.test_state import repacked

VALUES = processes.ar(0.8, 60)


def schedule(n):
    return n**-0.2


def test_a_function_is_handed_over_again_and_a_kernel_is_saved_as_its_table(tmp_path):
    model = learned(VALUES, schedule, lambda u: max(1 - abs(u), 0))
    model.save(path := tmp_path / "model")
    with pytest.raises(StateError, match="bandwidth=function"):
        load(path)
    for twin in (load(path, bandwidth=schedule), pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert twin.score_one(0.3) == model.score_one(0.3)
        assert twin.clone().n == 0


@pytest.mark.slow
@pytest.mark.parametrize("name", released.MODELS)
def test_a_released_model_opens_whole_and_learns_on(name):
    recorded = json.loads((released.FOLDER / "answers.json").read_text())[name]
    settings, count = released.MODELS[name]
    model = load(released.FOLDER / f"{name}.state")
    assert repr(model.clone({"bounds": settings.get("bounds")})) == repr(TransitionDensity(**settings))
    assert released.answers(model) == pytest.approx(recorded["saved"], rel=1e-9)

    relearned = TransitionDensity(**settings)
    released.learn(relearned, 0, count)
    for x in (20.0, 23.0, 1e3):  # the last two are scored by the fallback, whose wide part is new
        assert model.predict_one(20.0).logpdf(x) == pytest.approx(
            relearned.predict_one(20.0).logpdf(x), abs=0.1
        )
    assert model.predict_one().mean == pytest.approx(relearned.predict_one().mean, abs=0.01)

    model = from_bytes(model.to_bytes())
    released.learn(model, count)
    assert released.answers(model) == pytest.approx(recorded["continued"], rel=0.01)


def test_a_released_pickle_opens():
    model = pickle.loads((released.FOLDER / "given.pickle").read_bytes())
    assert model.to_bytes() == load(released.FOLDER / "given.state").to_bytes()


def leaves(state, path=()):
    for key, value in state.items():
        yield from leaves(value, (*path, key)) if isinstance(value, dict) else [(*path, key)]


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings", [{}, {"lag": [1, 2]}, {"half_life": 50, "kernel": lambda u: max(1 - abs(u), 0)}]
)
def test_any_damaged_field_is_refused_or_harmless(settings):
    data, refused, paths = learned(VALUES, **settings).to_bytes(), 0, []
    repacked(data, lambda state: paths.extend(leaves(state)))
    for path in paths:
        for bad in (-1, 0, 19, 2**62, -(2**63), 1e-320, 1e308, np.nan, None):

            def damage(state, path=path, bad=bad):
                for key in path[:-1]:
                    state = state[key]
                old = state[path[-1]]
                if isinstance(old, np.ndarray) and bad is not None:
                    with np.errstate(invalid="ignore"):
                        bad = np.array(bad).astype(old.dtype)
                    bad = np.where(np.arange(old.size).reshape(old.shape) < 2, bad, old)
                state[path[-1]] = bad

            try:
                model = from_bytes(repacked(data, damage))
            except StateError:
                refused += 1
                continue
            assert isinstance(model, TransitionDensity)
            if model.given is None:
                assert np.isfinite(scores(model, VALUES[:8].tolist())).all(), (path, bad)
                assert np.isfinite(model.predict_one().ppf(0.5)), (path, bad)
    assert refused > 3 * len(paths)
