"""No cell is cut, or read as another column's."""

import numpy as np
import pytest

from online_markov.io.base import InputError
from tests.io.logs import noise, seconds, stamp, text, timed

VALUES = noise(200)


@pytest.mark.parametrize("damaged", ["2", "20.", "20.1", "900.1", "900.1,5"])
@pytest.mark.parametrize("rows", [[150], [30, 70, 110, 150]])
def test_a_short_row_gives_no_wrong_value(read, trickle, damaged, rows):
    log = timed("time,a,b,c", (damaged if i in rows else f"{v},900.1,5" for i, v in enumerate(VALUES)))
    for reader in read, trickle:
        assert reader(log, value=("a",)).values == [v for i, v in enumerate(VALUES) if i not in rows]


def test_a_whole_cell_in_a_short_row_is_kept(read):
    log = timed("time,a,b,c", (f"{v}" + (",90" if i == 150 else ",900.1,5") for i, v in enumerate(VALUES)))
    assert read(log, value=("a",)).values == VALUES


@pytest.mark.parametrize("short", [lambda i: i % 3, lambda i: i > 1_500, lambda i: i % 50], ids=range(3))
def test_a_logger_may_leave_off_empty_cells(read, short):
    log = timed("time,a,b", (f"{v}" + ("" if short(i) else ",900") for i, v in enumerate(noise(2_000))))
    assert read(log, value=("a",)).values == noise(2_000)


@pytest.mark.parametrize("cell", ["{:>9}", "  {:<7}", " {}"])
@pytest.mark.parametrize("blank", [lambda i: i == 150, lambda i: i % 3, lambda i: i < 5], ids=range(3))
def test_a_blank_in_aligned_columns_moves_nothing(read, cell, blank):
    def line(first, *cells):
        return f"{first:<19}" + "".join(map(cell.format, cells))

    rows = (
        line(stamp(i, "%Y-%m-%dT%H:%M:%S"), "" if blank(i) else v, 900.1, 7) for i, v in enumerate(VALUES)
    )
    log = text(line("time", "a", "b", "c"), rows)
    assert [v for v in read(log, value=("a",)).values if v == v] == [
        v for i, v in enumerate(VALUES) if not blank(i)
    ]
    assert read(log, value=("b",)).values == [900.1] * 200


def test_aligned_names_with_spaces(read):
    log = read(
        text(
            "Time                 Air Temp   Wind Speed",
            (f"{stamp(i)}  {v:8}   3" for i, v in enumerate(VALUES)),
        ),
        value=("Air Temp",),
    )
    assert (log.times, log.values) == (seconds(200), VALUES)


@pytest.mark.parametrize("at", [3, 100, 1_500, 2_990])
@pytest.mark.parametrize("order", ["time,flow,temp", "temp,time,flow", "TIME,rh,flow,Temp", "time,temp"])
def test_a_second_header_gives_the_order_from_there_on(read, at, order):
    def lines(names, rows):
        cells = [{"time": stamp(i), "temp": 20 + i % 7, "flow": 900, "rh": 50} for i in rows]
        return text(names, (",".join(str(row[name]) for name in names.lower().split(",")) for row in cells))

    log = read(lines("time,temp,flow", range(at)) + lines(order, range(at, 3_000)), value=("temp",))
    assert (log.times, log.values) == (seconds(3_000), [20 + i % 7 for i in range(3_000)])


def test_a_second_header_on_a_pipe(trickle):
    assert trickle("a,b\n1,2\n1,2\nb,a\n2,1\n", value=("a",)).values == [1, 1, 1]


def test_a_second_header_without_the_column(read):
    first = timed("time,temp,flow", ["1,2"] * 30)
    np.testing.assert_equal(
        read(first + timed("time,flow", "2"), value=("temp",)).values, [1] * 30 + [np.nan]
    )
    with pytest.raises(InputError, match="line 32 has new names, and no 'temp'"):
        read(first + timed("time,rh,flow", ["5,2"]), value=("temp",))


@pytest.mark.parametrize(
    ("before", "last", "kept"),
    [
        (["0.512", "0.498"], "0", True),
        (["0.012", "0.098"], "0.0", True),
        (["5.12", "5.3", "4.98"], "5", True),
        (["20.15", "20.37"], "3", True),
        (["20.15", "20.37"], "20.1", True),
        (["20.15", "20.30"], "20.1", False),
        (["20.15", "20.37"], "20.", False),
        (["20.15", "20.37"], "2", False),
    ],
)
def test_a_last_line_with_no_line_end(read, before, last, kept):
    values = read(timed("time,value", [*before * 10, last]).rstrip()).values
    assert len(values) == 10 * len(before) + kept


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ('"date","CO2"', '"{n}","{time}",{v}'),
        ('"date" "CO2"', '"{n}" "{time}" {v}'),
        ("date\tCO2", "r{n}\t{time}\t{v}"),
        ('"CO2","rh"', '"{time}",{v},50.5'),
        ('"CO2"', '"{time}",{v}'),
        ('"CO2","rh"', '"{n}",{v},50'),
        ('"CO2"', '"{n}",{v}'),
        ("time CO2", "{time} {v}"),
    ],
)
def test_a_column_with_no_cell_in_the_header(read, header, line):
    log = read(
        text(header, (line.format(n=i + 1, time=stamp(i), v=v) for i, v in enumerate(VALUES))), value=("CO2",)
    )
    assert log.values == VALUES
    assert "time" not in line or log.times == seconds(200)


def test_an_aligned_column_that_starts_blank_takes_no_other_column_s_values(read):
    lines = (f"{1_700_000_000 + i}  {2.5 if i >= 150 else '':>6}  {900.1:>6}  {5.5:6}" for i in range(200))
    log = read(text("time        a       b       c", lines), value=("a",))
    np.testing.assert_equal(log.values, [np.nan] * 150 + [2.5] * 50)


def test_a_hint_at_the_delimiter_is_no_header(read):
    assert read(timed("sep=;", ["1.5;a", "2.5;a"], ";")).values == [1.5, 2.5]
