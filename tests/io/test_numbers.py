"""A number is read as it was meant, whichever columns are chosen."""

import numpy as np
import pytest

from online_markov.io.base import InputError
from tests.io.logs import noise, text, timed


@pytest.mark.parametrize(
    ("cell", "sign"),
    [
        *[
            (f"{{}}{unit}", 1)
            for unit in (" °C", "°C", "%", " kWh", "V", " m³/h", " deg C", " counts", "\u202f℃")
        ],
        *[(cell, 1) for cell in ("'{}", "+ {}", "${}", '="{}"')],
        *[(cell, -1) for cell in ("'-{}", "- {}", "− {}", "–{}", "'-{} °C", "-   {}")],
    ],
)
@pytest.mark.parametrize("mark", ".,")
def test_cells_as_dashboards_write_them(read, cell, sign, mark):
    log = read(timed("time;temp", (cell.format(str(v).replace(".", mark)) for v in noise(30)), ";"))
    assert log.values == [sign * v for v in noise(30)]


def test_a_lone_column_with_a_unit(read, trickle):
    assert read("temp\n20.5 °C\n21 °C\n").values == trickle("temp\n20.5 °C\n21 °C\n").values == [20.5, 21]


def test_a_unit_s_prefix_may_change(read, trickle):
    log = timed("time,power", ["950 W", "0", "990 W", "1.2 kW", "0.5 MW"])
    assert read(log).values == trickle(log).values == [950, 0, 990, 1_200, 500_000]


def test_each_sensor_has_its_own_unit(read):
    assert (
        read(timed("time,sensor,value", ["a,950 W", "b,1.5 kW", "c,20 °C"] * 2)).values == [950, 1.5, 20] * 2
    )


@pytest.mark.parametrize("cells", [["20 °C", "68 °F"], ["950", "1.2 K"], ["1.2 K", "950"], ["5 kW", "5 kWh"]])
def test_units_that_do_not_convert_are_refused(read, cells):
    with pytest.raises(InputError, match="one unit"):
        read(timed("time,value", cells))


def test_text_after_a_number_is_not_always_a_unit(read, trickle):
    log = timed("time,value", ["20.5", "20.6", "404 error", "20.7 °C", "<0.5"])
    for reader in read, trickle:
        np.testing.assert_equal(reader(log).values, [20.5, 20.6, np.nan, 20.7, np.nan])


@pytest.mark.parametrize(
    ("cell", "other", "value"),
    [
        ("1.200", "21,5", 1_200),
        ("1.200", "21.5", 1.2),
        ("1,200", "21,5", 1.2),
        ("1,200", "21.5", 1_200),
        ("1.200", "21,5 °C", 1_200),
    ],
)
@pytest.mark.parametrize("chosen", [("a",), ("a", "b"), ("b", "a")])
def test_the_decimal_mark_is_the_file_s(read, cell, other, value, chosen):
    log = read(timed("time;a;b", [f"{cell};{other}"] * 5, ";"), value=chosen)
    assert log.values[chosen.index("a")] == value


def test_a_mark_far_down_another_column_settles_it(read, small_blocks):
    assert set(read(timed("time;a;b", ["1.200;0"] * 3_000 + ["1.200;0,2"], ";"), value=("a",)).values) == {
        1_200
    }


def test_a_column_may_have_a_mark_of_its_own(read):
    assert read("time;a;b\n1;1.25;2,5\n2;1.250;2,500\n", value=("a", "b")).values == [1.25, 2.5] * 2


def test_a_version_is_no_evidence(read):
    with pytest.raises(InputError, match="--decimal"):
        read("time;value;firmware\n1;21,456;1.2\n")


@pytest.mark.parametrize("later", ["987,5", "987"])
def test_a_later_row_that_contradicts_the_mark_stops_a_pipe(trickle, later):
    with pytest.raises(InputError, match="--decimal"):
        trickle(text("time;value", ["1;1.200", "2;1.100", f"3;{later}"]))


def test_a_cell_with_one_meaning_is_read_under_either_mark(read, small_blocks):
    assert read(timed("time;value", ["20.5"] * 1_000 + ["21,5"] * 9, ";")).values[-1] == 21.5
