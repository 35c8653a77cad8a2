"""Logs as people save them read like the clean one, or get a message that names the way out."""

import datetime as dt
import gzip
import json
import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from online_markov.io import source
from online_markov.io.base import LONGEST_LINE, InputError
from online_markov.io.log import Log

STAMPS = [dt.datetime(2024, 3, 1, 9, 30) + dt.timedelta(hours=11 * i) for i in range(40)]
TIMES = [stamp.replace(tzinfo=dt.UTC).timestamp() for stamp in STAMPS]
KEYS = ["Küche", "boiler room"] * 20
VALUES = [round(1200 + 300 * math.sin(i), 2) for i in range(40)]


def table(time=str, value=str, mark=",", head="time,sensor,value"):
    rows = [mark.join([time(t), k, value(v)]) for t, k, v in zip(STAMPS, KEYS, VALUES, strict=True)]
    return "".join(f"{row}\n" for row in [head.replace(",", mark), *rows])


def at_line(number, line, text=None):
    lines = (text or CLEAN).splitlines(keepends=True)
    return "".join([*lines[: number - 1], line, *lines[number - 1 :]])


def swapped(text):
    return text.translate(str.maketrans(",.", ".,"))


CLEAN = table()
HEAD, *ROWS = CLEAN.splitlines(keepends=True)
RECORDS = [{"time": str(t), "sensor": k, "value": v} for t, k, v in zip(STAMPS, KEYS, VALUES, strict=True)]
JSONL = "".join(json.dumps(record) + "\n" for record in RECORDS)


def assert_clean(log):
    assert (log.keys, log.times, log.values) == (KEYS, TIMES, VALUES)


SAME = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final line end": CLEAN.rstrip(),
    "gzip": gzip.compress(CLEAN.encode()),
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "cp1252")},
    "decomposed accents": CLEAN.replace("ü", "u\u0308", 3),
    "tabs": table(mark="\t"),
    "bars": table(mark="|"),
    "spaced": table(mark=", "),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "capitals": table(head="TIME,Sensor,VALUE"),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "title": "Boiler house, March\n\n" + CLEAN,
    "details": "Exported,2024-04-01 10:00\nSerial,1234\nInterval,600\n" + CLEAN,
    "sep line": "sep=;\n" + table(mark=";"),
    "comment header": "# a comment\n# " + CLEAN,
    "units": at_line(2, "UTC,,°C\n"),
    "groups": "When,What,What\n" + CLEAN,
    "blank rows": at_line(5, "\n  \n,,\n") + ",,\n\n",
    "zeros after a power cut": at_line(9, "\0" * 512),
    "decimal comma": table(mark=";", value=lambda v: swapped(str(v))),
    "quoted decimal comma": table(value=lambda v: f'"{swapped(str(v))}"'),
    "thousands commas": table(value=lambda v: f'"{v:,}"'),
    "thousands points": table(mark=";", value=lambda v: swapped(f"{v:,}")),
    "thousands spaces": table(mark=";", value=lambda v: swapped(f"{v:,}").replace(".", "\u00a0")),
    "exponents": table(value=lambda v: f"{v:.6E}"),
    "split date and time": table(time=lambda t: f"{t:%d.%m.%Y,%H:%M}", head="Date,Time,sensor,value"),
    "epoch s": table(time=lambda t: str(int(TIMES[STAMPS.index(t)]))),
    "epoch ms": table(time=lambda t: str(int(TIMES[STAMPS.index(t)]) * 10**3)),
    "epoch ns": table(time=lambda t: str(int(TIMES[STAMPS.index(t)]) * 10**9)),
    "offset": table(time=lambda t: f"{t + dt.timedelta(hours=2):%Y-%m-%dT%H:%M:%S}+02:00"),
    "mixed iso": table(time=lambda t: t.isoformat("T "[t.day % 2], ["minutes", "milliseconds"][t.hour % 2])),
    "newest first": HEAD + "".join(reversed(ROWS)),
    "json lines": JSONL,
    "json array": "[\n" + JSONL.replace("\n", ",\n") + "]\n",
    "json numbers as text": "".join(json.dumps(r | {"value": str(r["value"])}) + "\n" for r in RECORDS),
    **{
        form: table(time=lambda t, form=form: f'"{t:{form}}"')
        for form in (
            "%d/%m/%Y %H:%M",
            "%m/%d/%Y %I:%M:%S %p",
            "%Y/%m/%d %H:%M:%S",
            "%d %b %Y %H:%M",
            "%B %d, %Y %H:%M",
            "%Y%m%d%H%M",
            "%Y%m%dT%H%M%SZ",
            "%Y-%m-%d %H:%M:%S,000",
            "%Y-%m-%d %H:%M:%S UTC",
        )
    },
}


@pytest.mark.parametrize("name", SAME)
def test_reads_like_the_clean_file(read, name):
    log = read(SAME[name])
    assert_clean(log)
    assert all("above" in what or "reverse" in what for what in log.tally.counts)


@pytest.mark.parametrize(
    "name", ["clean", "newest first", "quoted", "utf-16", "json lines", "%d/%m/%Y %H:%M"]
)
def test_block_size_does_not_matter(read, monkeypatch, name):
    monkeypatch.setattr(source, "BLOCK", 301)
    assert_clean(read(SAME[name]))


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (at_line(2, "garbled,Küche,4\n"), "above the readings: 1 (first on line 2"),
        (CLEAN + "Total,,48000\n", "unreadable time: 1 (first on line 42: 'Total')"),
        (at_line(20, HEAD), "repeated headers: 1 (first on line 20"),
        (at_line(7, "2024-03-03 10:00:00,Küche,12024-03-03 10:01:00,Küche,3\n"), "cells: 1 (first on line 7"),
        (at_line(7, '"2024-03-03 1\n'), "cells: 1 (first on line 7"),
        (at_line(7, '"2024-03-03 1\n', SAME["quoted"]), "cells: 1 (first on line 7"),
        (CLEAN + "2024-03-20 1", "cut-off last line skipped: 1 (first on line 42"),
        (CLEAN + "2024-03-20 10:00:00,Küche,14", "cut-off last line"),
        (CLEAN + '2024-03-20 10:00:00,Küche,"1412.5', "cut-off last line"),
        (JSONL + '{"time": "2024-03-20 10:00:00", "value": 14', "JSON objects: 1 (first on line 41"),
    ],
)
def test_a_broken_row_is_counted_and_spoils_no_other(read, content, said):
    log = read(content)
    assert_clean(log)
    assert said in "".join(log.tally.lines())


def test_a_short_last_value_is_not_taken_for_a_cut(read):
    assert read(CLEAN + "2024-03-20 10:00:00,Küche,0").values == [*VALUES, 0.0]


def test_a_column_that_is_half_text_still_holds_the_readings(read):
    np.testing.assert_equal(read("time,v\n1,ERR\n2,5\n3,ERR\n").values, [np.nan, 5, np.nan])


def test_negative_numbers(read):
    assert read("time;v\n1;(2,5)\n2;2,5-\n3;−2,5\n4;-2,5\n").values == [-2.5] * 4


def test_quotes_that_never_close_cost_their_own_lines_only(read):
    log = read("time,v\n" + "1,2\n" * 1_000 + 'a","b\n' * 5_000 + "3,4\n")
    assert log.values == [2] * 1_000 + [4]


def test_missing_values(read):
    cells = ["unavailable", "", "0", "NaN", "-9999.0", "#VALUE!", "inf", "ERR", "−2.5", "on"]
    log = read("time,value\n" + "".join(f"{t},{c}\n" for t, c in enumerate(cells)), missing=("-9999", "err"))
    np.testing.assert_equal(log.values, [np.nan, np.nan, 0, *[np.nan] * 5, -2.5, 1])
    assert log.tally.lines() == [
        "values that are not numbers, taken as missing: 1 (first on line 7: '#VALUE!')"
    ]


@pytest.mark.parametrize(
    ("content", "options", "said"),
    [
        ("time,v\n01/02/2024,1\n02/02/2024,2\n", {}, "--time-format %d/%m/%Y or --time-format %m/%d/%Y"),
        ("time,v\n13/02/2024,1\n02/14/2024,2\n01/02/2024,2\n", {}, "both day-first and month-first"),
        ("time,v\n45352.5,1\n45352.6,2\n", {}, "--time-format excel"),
        ("time,v\nnoon,1\nlater,2\n", {}, "'noon' is in no known format"),
        (CLEAN, {"time_format": "%d/%m/%Y"}, "does not fit --time-format"),
        (CLEAN, {"time_format": "%Y-%m-%d %Q"}, "--time-format"),
        (b"PK\x03\x04\x14", {}, "save the sheet as CSV"),
        (
            "ts,probe,x\n" + "".join(f"{i // 2},{i % 2},1.5\n" for i in range(20)),
            {"value": ("x",)},
            "--key probe",
        ),
        ("ts,probe,x\n" + "".join(f"{i},{k},1\n" for k in "ab" for i in range(2_000)), {}, "--key probe"),
        ("ts,probe,x\n" + "".join(f"{-i},{k},1\n" for k in "ab" for i in range(2_000)), {}, "--key probe"),
        ("time;v\n1;1,234\n2;987\n", {}, "--decimal"),
        ("time;v\n1;1.234\n2;987\n", {}, "--decimal"),
        ("time,v\n1,2,5\n2,3,5\n", {}, "the rows have 3 cells"),
        ("time,a,b\n1,2.5,3\n", {}, "--value a"),
        ("sent,seen,v\n2024-01-01,2024-01-02,3\n", {}, "--time sent"),
        (table(head="time,where,value"), {}, "--key where"),
        (CLEAN, {"value": ("temp",)}, "no column 'temp' .* 'sensor', 'value'"),
        (CLEAN, {"value": ("4",)}, "no column '4'"),
        ("time,v,v\n1,2,3\n", {"value": ("v",)}, "columns 2, 3"),
        (CLEAN, {"max_sensors": 1}, "--max-sensors"),
        (CLEAN.replace("Küche", "k" * 1001), {}, "longer than 1,000 characters"),
        (at_line(3, "9" * (LONGEST_LINE + 1) + "\n"), {}, "line 3 is longer"),
        ("1," * 10_001 + "\n", {}, "more than 10,000 columns"),
        (gzip.compress(CLEAN.encode())[:-30], {}, "gzip data is damaged or cut off"),
        (b"PAR1\x15 and no more", {}, "Parquet"),
        ("", {}, "nothing in it"),
    ],
    ids=lambda item: str(item)[:20],
)
def test_a_doubt_names_the_way_out(read, content, options, said):
    with pytest.raises(InputError, match=said):
        read(content, **options)


def test_options_settle_doubts(read):
    assert read("time,v\n01/02/2024 00:00:00.25,1\n", time_format="%d/%m/%Y %H:%M:%S.%f").times == [
        1706745600.25
    ]
    assert read("time,v\n45352.5,1\n", time_format="excel").times == [1709294400]
    assert read("d,h,v\n1970-01-02,3,1\n", time=("d", "h"), time_format="%Y-%m-%d %H").times == [27 * 3_600]
    assert read("time,v\n1970-02,1\n", time_format="%Y-%m").times == [31 * 86_400]
    assert read("time,v\n1500,1\n", time_format="ms").times == [1.5]
    assert read("time;v\n1;1,234\n", decimal=",").values == [1.234]
    assert read("time;v\n1;1,234\n", decimal=".").values == [1234]
    assert read("time:v\n1:2\n", delimiter=":").values == [2]
    assert read("key,v\nКотёл,1\n".encode("cp1251"), encoding="cp1251").keys == ["Котёл"]
    assert set(read(table(head="time,where,value"), key=("none",)).keys) == {""}
    assert np.isnan(read(CLEAN, time=("none",)).times).all()


def test_a_date_far_down_the_file_settles_day_and_month(read, monkeypatch):
    monkeypatch.setattr(source, "BLOCK", 2**12)
    log = read("time,v\n" + "02/01/2024 10:00,1\n" * 3_000 + "13/01/2024 10:00,1\n")
    assert log.times[0] == dt.datetime(2024, 1, 2, 10, tzinfo=dt.UTC).timestamp()


def test_a_decimal_comma_far_down_the_file_is_read(read, monkeypatch):
    monkeypatch.setattr(source, "BLOCK", 2**12)
    assert read("time;rain\n" + "1;0\n" * 3_000 + "2;0,2\n").values[-1] == 0.2


def test_a_name_far_down_an_ascii_file_is_utf8(read):
    assert read("key,v\n" + "sensor.outdoor_temperature,1\n" * 10_000 + "Küche,2\n").keys[-1] == "Küche"


@pytest.mark.parametrize(
    "content",
    [
        "1.5\n2.5\n3.5\n",
        "level\n1.5\n2.5\n3.5\n",
        "water level\n1.5\n2.5\n3.5\n",
        "Tank 2\n\nlevel\n1.5\n2.5\n3.5\n",
        ",level\n0,1.5\n1,2.5\n2,3.5\n",
        "Serial,1234\nname,level\na,1.5\na,2.5\na,3.5\n",
        "1700000000,1.5\n1700000001,2.5\n1700000002,3.5\n",
        "2024-01-01 10:00:00  1.5\n2024-01-01 10:00:01  2.5\n2024-01-01 10:00:02  3.5\n",
        "Time,T\n23:59:58,1.5\n23:59:59,2.5\n00:00:00,3.5\n",
        'time,v,note\n1,1.5,"two\nlines"\n2,2.5,5" pipe\n3,3.5\n',
    ],
)
def test_plain_layouts_need_no_option(read, content):
    log = read(content)
    assert log.values == [1.5, 2.5, 3.5]
    assert all("above" in what or "steps back" in what for what in log.tally.counts)


def test_wide_columns_are_sensors(read):
    content = "time,site,a,b\n1,x,1,2\n2,x,3,\n3,y,5,6\n"
    log = read(content, value=("A", "4"))
    assert (log.keys, log.times) == (["a", "b"] * 3, [1, 1, 2, 2, 3, 3])
    np.testing.assert_equal(log.values, [1, 2, 3, np.nan, 5, 6])
    assert read(content, value=("a", "b"), key=("site",)).keys[-3:] == ["x/b", "y/a", "y/b"]


def test_sensors_that_take_turns_have_no_missing_readings(read):
    log = read("time,a,b\n" + "".join(f"{t},{t},\n{t}.5,,{t}\n" for t in range(9)), value=("a", "b"))
    assert log.keys == ["a", "b"] * 9
    assert log.values == [t // 2 for t in range(18)]


def test_a_step_back_keeps_its_place(read):
    log = read("time,v\n1,1\n2,2\n3,3\n2,4\n3,5\n3,6\n")
    assert log.values == [1, 2, 3, 4, 5, 6]
    assert log.tally.lines() == ["steps back in time, kept in order: 1"]


def test_a_step_back_beside_a_steady_name_is_one_sensor(read):
    assert len(read("time,site,v\n" + "1,a,1\n2,a,2\n3,a,3\n" * 2).values) == 6


def test_a_day_may_end_at_24(read):
    log = read("time,v\n1970-01-01 23:00,1\n1970-01-01 24:00,2\n1970-01-02 01:00,3\n")
    assert log.times == [23 * 3_600, 24 * 3_600, 25 * 3_600]


def test_names_may_be_numbers(read):
    assert read("time,101,102\n0,5,6\n1,5,7\n", value=("102",)).values == [6, 7]


def test_nested_json(read):
    log = read('{"ts": 1, "data": {"t.1": NaN}}\n{"ts": 2, "data": {"t.1": 2}}\n{"ts": 3, "data": "x"}\n')
    np.testing.assert_equal(log.values, [np.nan, 2, np.nan])
    assert "value 'data.t.1'" in log.describe()


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("zone", [None, "Asia/Kolkata"])
def test_parquet(read, tmp_path, pack, zone):
    time = pl.Series(STAMPS).dt.replace_time_zone("UTC").dt.convert_time_zone(zone) if zone else STAMPS
    pl.DataFrame({"t": time, "sensor": KEYS, "x": VALUES, "y": [[1]] * 40}).write_parquet(tmp_path / "p")
    log = read(pack((tmp_path / "p").read_bytes()))
    assert_clean(log)
    assert log.utc == bool(zone)


@pytest.mark.parametrize("name", ["clean", "title", "details", "json lines", "quoted", "decimal comma"])
def test_a_pipe_is_answered_line_by_line(pipe, name):
    lines = SAME[name].splitlines(keepends=True)
    log, end = pipe("".join(lines[:-39]))
    batches = filter(len, log)
    for i, line in enumerate(lines[-39:]):
        batch = next(batches)
        assert (*batch.keys, *batch.times, *batch.values) == (KEYS[i], TIMES[i], VALUES[i])
        end.write(line)


def test_a_pipe_refuses_newest_first(pipe):
    log, _ = pipe(SAME["newest first"])
    with pytest.raises(InputError, match="newest reading comes first"):
        list(log)


@given(
    st.lists(st.tuples(st.integers(0, 400), st.binary(max_size=3)), max_size=8), st.sampled_from(list(SAME))
)
def test_damage_never_crashes(tmp_path_factory, edits, name):
    data = bytearray(SAME[name] if isinstance(SAME[name], bytes) else SAME[name].encode())
    for place, text in edits:
        data[place : place + 1] = text
    (path := tmp_path_factory.mktemp("damaged") / "log").write_bytes(data)
    try:
        with Log(str(path)) as log:
            assert sum(map(len, log)) <= 50
    except InputError as error:
        assert str(path) in str(error)


def test_a_few_rows_are_read_as_many_are(read, monkeypatch):
    rows = [
        "1;a;1,5",
        "",
        " ; ;",
        "2;b",
        "TIME;Sensor;Value",
        "3;a;2,5;;",
        "4;a;3,5;extra",
        "5;b;",
        "6;b;4,5",
    ]
    content = "\n".join(["time;sensor;value", *rows, ""])
    few = read(content)
    for module in "layout", "delimited", "numbers":
        monkeypatch.setattr(f"online_markov.io.{module}.FEW_ROWS", 0)
    many = read(content)
    np.testing.assert_equal((few.keys, few.times, few.values), (many.keys, many.times, many.values))
    assert few.tally.lines() == many.tally.lines() != [] and few.values[-1] == 4.5
