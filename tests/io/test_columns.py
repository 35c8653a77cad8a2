"""The right column is scored, and several sensors are never scored as one."""

import re
import shlex

import numpy as np
import pytest

from online_markov.io.base import InputError
from tests.io.logs import noise, seconds, stamp, text, timed

NAMES = {
    "addresses": ["10.0.0.1", "10.0.0.2", "192.168.100.101"],
    "numbers": ["1", "2", "3"],
    "serials": ["1700000001", "1700000417", "1700000093"],
    "dotted": ["1.1", "1.2", "1.3"],
    "like dates": ["1/2/3", "1/2/4", "1/2/5"],
    "hex": ["1A", "2B", "0x3F"],
    "words": ["north", "south", "west"],
}


def in_turn(column, names, rows=60, value="value", apart=40):
    cells = (f"{names[i % 3]},{v + apart * (i % 3):.2f},97" for i, v in enumerate(noise(rows)))
    return timed(f"time,{column},{value},battery", cells)


def suggested(error):
    """The options in a message's first suggestion."""
    words = shlex.split(
        re.search(r"(?:as in|with) (--\S+ .*?)(\. |$)", str(error.value).split("with --value,")[-1])[1]
    )
    options = {}
    for option, name in zip(words[::2], words[1::2], strict=True):
        options[option[2:]] = (*options.get(option[2:], ()), name)
    return options


@pytest.mark.parametrize("names", NAMES.values(), ids=NAMES)
@pytest.mark.parametrize("column", ["host", "sensor", "device", "ip", "id"])
def test_any_names_tell_sensors_apart(read, column, names):
    assert read(in_turn(column, names)).keys == names * 20


@pytest.mark.parametrize("names", ["addresses", "numbers", "words"])
def test_names_on_a_pipe(trickle, names):
    assert trickle(in_turn("sensor", NAMES[names])).keys == NAMES[names] * 20


def test_numbered_sensors_with_several_columns(read):
    assert read(in_turn("sensor", "123", value="temp"), value=("temp",)).keys == list("123") * 20


@pytest.mark.parametrize("names", ["addresses", "numbers", "words"])
@pytest.mark.parametrize("apart", [0, 40])
def test_names_under_any_header_are_noticed(read, trickle, names, apart):
    log = in_turn("where from", NAMES[names], apart=apart)
    for reader in read, trickle:
        with pytest.raises(InputError, match="several sensors") as error:
            reader(log)
        assert reader(log, **suggested(error)).keys == NAMES[names] * 20


def test_sensors_in_no_fixed_order_are_noticed_by_their_levels(read):
    which = np.random.default_rng(0).integers(3, size=200)
    log = timed(
        "time,unit,temp,rh", (f"{k},{v + 40 * k:.2f},{v}" for k, v in zip(which, noise(200), strict=True))
    )
    with pytest.raises(InputError, match="--key unit"):
        read(log, value=("temp",))


def test_a_sensor_that_starts_late_is_noticed(read, small_blocks):
    log = timed("time,site,value", (f"{'ab'[i > 3_000 and i % 2]},1.5" for i in range(4_000)))
    with pytest.raises(InputError, match="--key site"):
        read(log)


def test_one_sensor_after_another_on_a_pipe_is_noticed(trickle):
    with pytest.raises(InputError, match="--key site"):
        trickle(text("time,site,value", (f"{stamp(i)},{site},1.5" for site in "ab" for i in range(20))))


@pytest.mark.parametrize(
    "other",
    [
        lambda i: i % 16,
        lambda i: 40 + i * i % 7,
        lambda i: "RUN" if i % 90 < 50 else "IDLE",
        lambda i: i // 50,
    ],
    ids=["packet counter", "humidity", "mode", "batch"],
)
def test_other_columns_are_not_taken_for_names(read, trickle, other):
    log = timed("time,value,other", (f"{v},{other(i)}" for i, v in enumerate(noise(200))))
    assert read(log).values == trickle(log).values == noise(200)


def test_readings_under_a_name_like_a_key(read):
    assert read(timed("time,sensor", range(100))).values == list(range(100))
    assert set(read(timed("time,value,meter", (f"1.5,{i}" for i in range(100)))).keys) == {""}


@pytest.mark.parametrize("start", ["", "ERR", "n/a"])
@pytest.mark.parametrize("length", [200, 1_200])
def test_a_value_column_that_starts_blank(read, start, length):
    log = read(timed("time,value,battery", [f"{start},97"] * length + ["1.5,97"] * 50))
    np.testing.assert_equal(log.values, [np.nan] * length + [1.5] * 50)


def test_another_column_that_starts_blank_could_be_the_readings(read, trickle):
    log = timed("time,temp,battery", [",97"] * 1_200 + ["1.5,97"])
    for reader in read, trickle:
        with pytest.raises(InputError, match=r"\['battery', 'temp'\]"):
            reader(log)
    assert read(timed("time,spare,temp", [",1.5"] * 1_200)).value_names == ["temp"]


@pytest.mark.parametrize("state", ["1", "on", "OK", ""])
def test_a_constant_state_is_not_the_reading(read, state):
    assert read(timed("time,state,temp", (f"{state},{v}" for v in noise(50)))).values == noise(50)


def test_a_state_that_varies(read):
    assert read(timed("time,state,battery", (f"{v},{v + 1}" for v in noise(50)))).values == noise(50)
    assert read(timed("time,entity_id,state,battery", (f"a,1,{v}" for v in noise(50)))).values == [1] * 50
    with pytest.raises(InputError, match="--value temp"):
        read(timed("time,state,temp", (f"{i // 20},{v}" for i, v in enumerate(noise(50)))))


def test_a_temperature_named_t_is_no_time(read):
    log = read(text("t,value", (f"{v},1" for v in noise(50))))
    assert not log.timed


@pytest.mark.parametrize("name", ["it's hot", "x" * 100, "$HOME", "-t"])
def test_a_suggested_column_can_be_typed(read, name):
    log = timed(f"time,battery,{name}", (f"97,{v}" for v in noise(50)))
    with pytest.raises(InputError) as error:
        read(log)
    assert read(log, **suggested(error)).values == noise(50)


def test_a_blank_sensor_has_missing_readings(read):
    log = read(
        text("time,sensor,value", (f"{stamp(i)},{cells}" for i in range(50) for cells in ("a,1", "b,")))
    )
    assert log.keys == ["a", "b"] * 50
    np.testing.assert_equal(log.values, [1, np.nan] * 50)


def test_a_sparse_column_that_stops_has_missing_readings(read, small_blocks):
    cells = ["1," if i % 2 or i > 2_000 else ",2" for i in range(3_000)]
    log = read(timed("time,a,b", cells), value=("b",))
    assert log.times == seconds(3_000)[:2_001:2] + seconds(3_000)[2_021:]
    assert np.isnan(log.values[1_001:]).all()


def test_names_that_look_like_dates_are_noticed(read):
    with pytest.raises(InputError, match="--key obis"):
        read(in_turn("obis", ["1.8.0", "2.8.0", "1.8.1"], apart=0))


@pytest.mark.parametrize("codes", [("0.0", "1.0"), ("-1", "1"), ("on", "off")])
def test_a_status_code_is_not_taken_for_the_reading(read, codes):
    log = timed("time,state,temp", (f"{codes[i // 50]},{v}" for i, v in enumerate(noise(100))))
    with pytest.raises(InputError) as error:
        read(log)
    assert suggested(error) == {"value": ("temp",)}


@pytest.mark.parametrize("dead", ["", "ERR"])
def test_a_sensor_that_starts_dead_is_preferred_to_a_constant(read, dead):
    log = timed("time,temp,battery", (f"{v if i > 1_100 else dead},97" for i, v in enumerate(noise(1_200))))
    with pytest.raises(InputError) as error:
        read(log)
    assert suggested(error) == {"value": ("temp",)}
