"""Channels of one machine, text labels and running flags."""

import numpy as np
import pytest

from online_markov.io.base import InputError, ReadOptions
from online_markov.io.log import Log
from tests.io.logs import noise, seconds, text, timed

PLANT = timed(
    "time,device,Temp [C],temp_out,flow,mode,run,record",
    ["a,1,2,3,RUN,1,1", "b,4,,6,IDLE,0,2", "a,7,8,9,,,3", "b,1,2,3, RUN ,,4"],
)


def test_the_matching_columns_are_one_machine_for_each_key(read):
    log = read(PLANT, channels=("temp*", "flow"))
    assert log.channels == ("Temp [C]", "temp_out", "flow")
    assert (log.keys, log.times, log.sensors) == (list("abab"), seconds(4), 2)
    np.testing.assert_equal(log.values, [[1, 2, 3], [4, np.nan, 6], [7, 8, 9], [1, 2, 3]])


@pytest.mark.parametrize(
    ("options", "channels"),
    [
        ({"channels": ("*",)}, ("Temp [C]", "temp_out", "flow", "run")),
        ({"exclude": ("temp*",), "only_when": "run"}, ("flow",)),
        ({"channels": ("Temp [C]", "record")}, ("Temp [C]", "record")),
        ({"channels": ("*",), "exclude": ("temp*", "run"), "states": ("mode",)}, ("flow", "mode")),
    ],
)
def test_a_glob_passes_over_columns_that_hold_no_readings(read, options, channels):
    log = read(PLANT, **options)
    assert log.channels == channels
    assert np.shape(log.values) == (4, len(channels))


def test_a_machine_with_no_key_that_comes_newest_first(read):
    log = read("time,a,b\n3,5,6\n2,3,4\n1,1,2\n", channels=("*",))
    assert (log.keyed, log.keys, log.values) == (False, [""] * 3, [[1, 2], [3, 4], [5, 6]])


def test_labels_stay_text(read):
    log = read(PLANT, channels=("flow", "mode"), states=("mode",))
    assert log.labels == [[None, "RUN"], [None, "IDLE"], [None, None], [None, "RUN"]]
    assert not log.tally.counts
    assert read(PLANT, states=("mode",)).labels == ["RUN", "IDLE", None, "RUN"]
    assert read(PLANT, value=("flow", "run"), states=("run",)).labels[:4] == [None, "1", None, "0"]


def test_a_log_of_labels_alone(read, trickle):
    log = timed("time,pump", ["RUN", "STOP", "n/a"])
    assert read(log, states=("*",)).labels == trickle(log, states=("*",)).labels == ["RUN", "STOP", None]


def test_a_blank_running_flag_keeps_its_key_s_last(read, trickle):
    for reader in read, trickle:
        assert reader(PLANT, value=("flow",), only_when="run").running == [True, False, True, False]
    assert read(PLANT, value=("flow",), only_when="mode").running == [True, False, True, True]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"channels": ("speed*",)}, "no column 'speed\\*' for --channels"),
        ({"channels": ("*",), "exclude": ("flwo",)}, "no column 'flwo' for --exclude"),
        ({"channels": ("m*",)}, "none of the columns"),
        ({"channels": ("*",), "value": ("flow",)}, "not both"),
        ({"value": ("flow",), "only_when": "device"}, "column of flags"),
    ],
)
def test_a_mistake_is_named(read, options, said):
    with pytest.raises(InputError, match=said):
        read(PLANT, **options)


def test_a_glob_does_not_hide_the_column_that_numbers_the_machines(read):
    log = timed("time,pump,flow", (f"{i % 2 + 1},{v + 40 * (i % 2):.2f}" for i, v in enumerate(noise(100))))
    with pytest.raises(InputError, match="--key pump"):
        read(log, channels=("*",))
    assert read(log, channels=("*",), key=("pump",)).channels == ("flow",)
    assert read(log, channels=("*",), key=("none",)).channels == ("pump", "flow")


def test_a_batch_gives_a_fleet_its_labels_and_its_local_clock(tmp_path):
    path = tmp_path / "log"
    rows = ["2024-03-31T01:30+01:00,1.5,RUN", "2024-03-31T03:30+02:00,,IDLE", "2024-03-31T04:30+02:00,,"]
    path.write_text(text("time,flow,mode", rows))
    with Log(str(path), ReadOptions(channels=("*",), states=("mode",))) as log:
        (batch,) = filter(len, log)
    np.testing.assert_equal(batch.readings["flow"], [1.5, np.nan, np.nan])
    np.testing.assert_equal(batch.readings["mode"].tolist(), ["RUN", "IDLE", np.nan])
    assert batch.present.tolist() == [True, True, False]
    assert np.diff(batch.local_times.seconds).tolist() == [3_600, 3_600]
    assert batch.local_times.offsets.tolist() == [3_600, 7_200, 7_200]
