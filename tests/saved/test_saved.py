"""Every state saved by a released version opens, whole. Never regenerate these files: add a migration."""

import shutil

import numpy as np
import pytest

import online_markov as om
from online_markov import state
from online_markov.state.registry import KINDS
from tests.saved.models import FOLDER, VALUES, build, use


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.state")), ids=lambda path: path.name)
def test_a_saved_model_opens_and_remembers_its_feed(path):
    model = om.load(path)
    assert type(model).__name__ == path.stem.split("-")[0]
    assert use(model, VALUES[12:60]) == pytest.approx(20, abs=0.7)


def test_every_model_has_a_file_in_the_current_format():
    saved = [name for name in om.__all__ if state.Saved in getattr(getattr(om, name), "__mro__", ())]
    assert set(saved) == set(build())
    assert all((FOLDER / f"{name}-{KINDS[name].version}.state").exists() for name in build())


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.sqlite")), ids=lambda path: path.name)
def test_a_saved_store_opens_with_its_incidents(path, tmp_path):
    with om.Fleet(store=shutil.copy(path, tmp_path)) as fleet:
        assert fleet["pump"].counts["readings"] == 300
        assert 250 in [incident.start for incident in fleet["pump"].incidents]
        assert np.isclose(use(fleet, VALUES[12:60]), 20, atol=0.7)
