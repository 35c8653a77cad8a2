"""JSON documents, Parquet and workbooks."""

import datetime as dt
import io
import json
import zipfile

import polars as pl
import pytest
import xlsxwriter

from online_markov.io.base import InputError
from tests.io.logs import START, noise, seconds, stamp

VALUES = noise(200, digits=3)
RECORDS = [{"time": stamp(i), "note": 'a "}, {" b', "value": v} for i, v in enumerate(VALUES)]
STAMPS = [START + dt.timedelta(minutes=i) for i in range(200)]


def assert_right(log):
    assert (log.times, log.values) == (seconds(200), VALUES)


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(RECORDS),
        json.dumps(RECORDS, indent=2),
        json.dumps(RECORDS[:90]) + "\n" + json.dumps(RECORDS[90:]),
        "\n".join(json.dumps(record, indent=2) for record in RECORDS),
        json.dumps(list(zip(seconds(200), VALUES, strict=True))),
        json.dumps(list(zip(seconds(200), VALUES, strict=True)), indent=1),
        json.dumps({"count": 200, "data": RECORDS}),
        json.dumps({"count": 200, "data": RECORDS}, indent=2),
    ],
    ids=range(8),
)
def test_json_documents(read, small_blocks, content):
    log = read(content)
    assert_right(log)
    assert not log.tally.counts


def test_an_array_may_be_longer_than_a_line(read):
    assert read(json.dumps(RECORDS * 100)).values == VALUES * 100


@pytest.mark.parametrize("indent", [None, 1])
def test_a_damaged_record_in_an_array_spoils_no_other(read, indent):
    records = [{"time": stamp(i), "value": v} for i, v in enumerate(VALUES)]
    content = json.dumps([*records[:50], {"value": 777}, *records[50:], {"value": 888}], indent=indent)
    log = read(content.replace(": 777", ": 7 7").rpartition("88")[0])
    assert_right(log)
    assert sum(log.tally.counts.values()) == 2


def test_a_field_that_first_comes_late(read):
    content = '{"ts": 1, "rh": 5}\n' * 1_500 + '{"ts": 2, "temp": 1.5}\n'
    assert read(content, value=("temp",)).values[-1] == 1.5


@pytest.mark.parametrize(
    "line",
    [
        '{"time": 1700000000, "value": 1.5}',
        '{"value":1.5}',
        '{"d": {"temp": "1.5"}}',
        '[{"value": 1.5}',
        "1700000000 1.5",
    ],
)
def test_a_pipe_s_first_line_is_answered(pipe, line):
    log, _ = pipe(line + "\n")
    assert next(filter(len, log)).values.tolist() == [1.5]


@pytest.mark.parametrize("minutes", [120, 330, -210])
def test_parquet_with_a_fixed_offset(read, tmp_path, minutes):
    pd = pytest.importorskip("pandas")
    pytest.importorskip("pyarrow")
    times = pd.DatetimeIndex(STAMPS).tz_convert(dt.timezone(dt.timedelta(minutes=minutes)))
    pd.DataFrame({"temp": VALUES}, index=times).to_parquet(tmp_path / "p")
    log = read(tmp_path / "p")
    assert_right(log)
    assert set(log.offsets) == {60 * minutes}


def test_parquet_with_structs(read, tmp_path):
    pl.DataFrame({"time": STAMPS, "data": [{"air": {"temp": v}, "rh": 5} for v in VALUES]}).write_parquet(
        tmp_path / "p"
    )
    assert_right(read(tmp_path / "p", value=("data.air.temp",)))


def test_a_folder_of_parquet_is_read_in_time_order(read, tmp_path):
    frame = pl.DataFrame({"time": STAMPS, "value": VALUES})
    for sensor in "a", "b%2F1":
        (folder := tmp_path / "table" / f"sensor={sensor}").mkdir(parents=True)
        for part in range(3):
            frame[part::3].write_parquet(folder / f"part-{part}.parquet")
        (folder / ".part-0.parquet.crc").write_text("x")
    (tmp_path / "table" / "_SUCCESS").touch()
    log = read(tmp_path / "table")
    assert (log.keys, log.times[::2], log.values[1::2]) == (["a", "b/1"] * 200, seconds(200), VALUES)


@pytest.mark.parametrize(
    ("name", "said"), [("_delta_log/0.json", "Delta"), ("a.csv", "Parquet"), (".a", "nothing")]
)
def test_other_folders_are_refused(read, tmp_path, name, said):
    (path := tmp_path / "table" / name).parent.mkdir(parents=True)
    path.write_text("time,value\n1,2\n" * 10)
    with pytest.raises(InputError, match=said):
        read(tmp_path / "table")


def workbook(**sheets):
    file = io.BytesIO()
    with xlsxwriter.Workbook(
        file, {"default_date_format": "dd/mm/yy hh:mm", "remove_timezone": True}
    ) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for i, row in enumerate(rows):
                sheet.write_row(i + 1, 1, row)
    return file.getvalue()


SHEET = [
    ["Boiler"],
    [],
    ["time", "sensor", "value", "note"],
    *([t, 7, v, "1,5"] for t, v in zip(STAMPS, VALUES, strict=True)),
]


def test_a_workbook(read):
    log = read(workbook(About=[["Serial", 1234]], Data=SHEET, Empty=[]))
    assert_right(log)
    assert set(log.keys) == {"7"}
    assert "the sheet 'Data'" in log.describe()


def test_a_workbook_with_the_date_and_the_time_apart(read):
    rows = [[t.date(), t.time(), v] for t, v in zip(STAMPS, VALUES, strict=True)]
    assert_right(read(workbook(Data=[["Date", "Time", "temp"], *rows])))


def test_several_sheets_of_readings_need_a_choice(read):
    content = workbook(May=SHEET[:50], June=SHEET)
    with pytest.raises(InputError, match=r"\['May', 'June'\]. Give --sheet"):
        read(content)
    with pytest.raises(InputError, match="no sheet 'July'"):
        read(content, sheet="July")
    assert_right(read(content, sheet="June"))


def test_a_vast_sheet_is_refused_unread(read):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        sheet = book.add_worksheet()
        sheet.write("A1", 1)
        sheet.write("XFD1048576", 1)
    with pytest.raises(InputError, match="spans more than"):
        read(file.getvalue())


def test_an_archive_is_no_workbook(read):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("log.csv", "time,value\n1,2\n")
    with pytest.raises(InputError, match="Unpack it"):
        read(file.getvalue())


def with_late_field(field, start):
    return "".join(
        json.dumps({"time": 1_700_000_000 + i, "battery": 97} | (field if i >= start else {})) + "\n"
        for i in range(start + 5)
    )


def test_fields_that_come_late_in_a_file_count_like_any_others(read):
    assert read(with_late_field({"value": 2.5}, 1_100)).values[-1] == 2.5
    assert read(with_late_field({"sensor": "b"}, 1_100)).keys[-6:] == ["", *"bbbbb"]
    assert read(with_late_field({"data": {"x": 1}}, 1_100), channels=("*",)).channels == ("battery", "data.x")


def test_a_pipe_waits_a_little_for_the_field_that_was_asked_for(trickle):
    assert trickle(with_late_field({"temp": 2.5}, 3), value=("temp",)).values[3:] == [2.5] * 5
    assert "fields too late to be read: 1" in trickle(with_late_field({"temp": 2.5}, 3)).tally.lines()[0]


@pytest.mark.parametrize("indent", [None, 1])
def test_json_by_columns(read, trickle, indent):
    times = seconds(300)
    values = noise(300)
    by_index = {str(int(1_000 * t)): v for t, v in zip(times, values, strict=True)}
    for reader in [read] if indent else [read, trickle]:
        for document in {"latitude": 52.5, "hourly": {"time": times, "temp": values}}, {"temp": by_index}:
            log = reader(json.dumps(document, indent=indent) + "\n")
            assert (log.times, log.values) == (times, values)
        assert reader(json.dumps(values, indent=indent) + "\n").values == values
