"""A fleet that is given several columns keeps one machine for each key."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from online_markov import Fleet, MarkovDetector
from tests.fleet.feeds import contents

N = 4_500
KEYS = np.array(["pump", "fan", "mill"] * (N // 3))
TIMES = 1.7e9 + 20.0 * np.arange(N)
COLUMNS = {name: np.random.default_rng(seed).normal(50, 1, N) for seed, name in enumerate(["flow", "heat"])}
COLUMNS["heat"][4_200] += 100
COLUMNS["flow"][4_201] += 100


def assert_same_verdicts(verdicts, rows, alone):
    for name, column in alone.to_dict().items():
        np.testing.assert_array_equal(getattr(verdicts, name)[rows], column, err_msg=name)


@pytest.mark.parametrize("max_in_memory", [10, 1])
@pytest.mark.parametrize(
    "table", [dict, pd.DataFrame, pl.DataFrame, lambda c: np.column_stack([*c.values()])]
)
def test_each_machine_gets_the_verdicts_of_its_own_detector(table, max_in_memory):
    verdicts = Fleet(max_in_memory=max_in_memory).update_many(KEYS, table(COLUMNS), t=TIMES)
    assert verdicts.alarm[4_200:4_202].all()
    for key in set(KEYS):
        rows = key == KEYS
        its = table({name: column[rows] for name, column in COLUMNS.items()})
        assert_same_verdicts(verdicts, rows, MarkovDetector().update_many(its, TIMES[rows]))


def test_channels_keep_their_names_when_machines_met_them_in_other_orders():
    fleet = Fleet()
    fleet.update("pump", {"speed": 1.0, "heat": 50.0})
    verdicts = fleet.update_many(KEYS, COLUMNS, t=TIMES)
    assert verdicts.channel[4_200:4_202].tolist() == ["heat", "flow"]


def test_a_sensor_of_one_named_channel_keeps_its_name():
    fleet = Fleet()
    fleet.update("pump", {"heat": 50.0})
    assert fleet.update_many(["pump", "fan"], [50.0, 1.0]).channel.tolist() == ["heat", None]


def test_the_model_chooses_among_the_columns():
    fleet = Fleet(MarkovDetector(on=["heat", "flow"]))
    fleet.update_many(KEYS, pd.DataFrame({"unit": KEYS, **COLUMNS}))
    assert fleet["fan"].channels == ("heat", "flow")


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"flow": [1, 2], "heat": [1, 2]}, "'room' has learned single numbers"),
        ({"flow": [1, 2], "heat": [1]}, "one length"),
        ({"flow": [1, 2], "heat": [1, object()]}, "heat"),
        ({}, "no channel"),
        (np.zeros((2, 10_000)), "channels"),
    ],
)
def test_bad_columns_change_no_detector(values, message):
    fleet = Fleet()
    fleet.update("room", 20.0)
    before = contents(fleet)
    with pytest.raises((TypeError, ValueError), match=message):
        fleet.update_many(["new", "room"], values)
    assert contents(fleet) == before
