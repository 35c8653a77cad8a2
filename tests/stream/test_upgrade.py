"""The replay records in a store of the first release still hold.

That release recorded `replays-1.sqlite` by scoring the first 200 rows of each of `FEEDS`, in a run each.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

from online_markov import Fleet
from online_markov.io.batch import Batch
from online_markov.stream.replays import Replays
from online_markov.stream.replays.fingerprints import PAGE_SIZE, PAGES, Ring

STEADY = 1.7e9 + 60.0 * np.arange(300)
CLOCKS = {
    "dated": STEADY,
    "coarse": STEADY // 3_600 * 3_600,
    "future": np.where(np.arange(300) == 199, 9e9, STEADY),
    "elapsed": np.arange(300.0),
    "untimed": np.full(300, np.nan),
    "broker": STEADY,
}
VALUES = 20 + np.arange(300) ** 2 % 101 / 100
FEEDS = {key: Batch(np.full(300, key, object), times, VALUES) for key, times in CLOCKS.items()}


@pytest.fixture
def fleet(tmp_path):
    with Fleet(store=shutil.copy(Path(__file__).with_name("replays-1.sqlite"), tmp_path)) as fleet:
        yield fleet


def new_values(fleet, batch, redelivery=False):
    replays = Replays(fleet, redelivery)
    passed = [*replays.fresh(batch), *replays.finish()]
    replays.save()
    return [value for each in passed for value in each.values]


@pytest.mark.parametrize("key", FEEDS)
def test_a_grown_feed_gives_its_new_rows_once(fleet, key):
    assert new_values(fleet, FEEDS[key], key == "broker") == VALUES[200:].tolist()
    assert new_values(fleet, FEEDS[key], key == "broker") == []


def test_another_run_timed_from_zero_is_new(fleet):
    values = np.where(np.arange(300) % 10 == 9, 0, VALUES)
    assert len(new_values(fleet, Batch(FEEDS["elapsed"].keys, CLOCKS["elapsed"], values))) == 300


def test_spans_outlast_the_fingerprints_unless_they_end_in_the_future(fleet):
    Ring(fleet, "read", PAGES).add(np.zeros(PAGES * PAGE_SIZE, np.uint64))
    assert new_values(fleet, FEEDS["dated"][50:]) == VALUES[200:].tolist()
    assert new_values(fleet, FEEDS["future"][200:]) == VALUES[200:].tolist()
