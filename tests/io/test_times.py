"""Times keep their unit, their century and their time of day."""

import re

import numpy as np
import pytest

from online_markov.io.base import InputError
from tests.io.logs import seconds, stamp, text


@pytest.mark.parametrize(
    ("header", "form"),
    [
        *[
            ("time", form)
            for form in ("%Y%m%d%H%M%S000", "%Y%m%d%H%M%S%f", "%Y%m%d%H%M%S.000", "%Y%m%d%H%M%S")
        ],
        *[("time", form) for form in ("%y%m%d%H%M%S", "%y%m%d%H%M", "%y%m%d%H%M%S000", "%d%m%Y%H%M%S")],
        *[("time", form) for form in ("%Y%m%d_%H%M%S", "%Y%m%d-%H%M", "'%Y-%m-%d %H:%M", "%d.%m.%Y %H.%M")],
        *[
            ("Datum;Zeit", f"%d.%m.%Y;{clock}")
            for clock in ("%H.%M", "%H,%M", "%H.%M.%S", "%H%M", "%H%M%S", "%Hh%M")
        ],
        ("Date;Time", "%Y%m%d;%H%M%S"),
        ("Date;Time", "%y%m%d;%H%M"),
        ("Date;Time", "%Y%m%d;%H:%M"),
        ("Time;Date", "%H:%M;%Y-%m-%d"),
        ("Date;Time", "%m/%d/%Y;%I:%M %p"),
        ("Fecha;Hora", "%d/%m/%Y;%H.%M"),
        ("pvm;klo", "%d.%m.%Y;%H.%M"),
        ("date;hour;minute", "%Y-%m-%d;%H;%M"),
        ("year;month;day;hour;minute;second", "%Y;%m;%d;%H;%M;%S"),
        ("DD;MM;YY;hh;mm", "%d;%m;%y;%H;%M"),
        ("Jahr;Monat;Tag;Stunde;Minute", "%Y;%m;%d;%H;%M"),
        ("year;month;day;time", "%Y;%m;%d;%H:%M"),
        ("Year;DOY;MST", "%Y;%j;%H%M"),
        ("Year;DOY;time", "%Y;%j;%H:%M"),
    ],
)
@pytest.mark.parametrize("count", [300, 1_600])
def test_written_times(read, header, form, count):
    log = read(text(f"{header};temp", (f"{stamp(i, form)};20,5" for i in range(count))))
    assert log.times == seconds(count)


@pytest.mark.parametrize(
    ("clock", "step"),
    [
        (lambda s: s // 3_600 * 100 + s // 60 % 60, 600),
        (lambda s: s // 3_600 * 10_000 + s // 60 % 60 * 100, 60),
        (lambda s: s // 3_600, 3_600),
        (lambda s: f"{s / 3_600:.2f}", 1_800),
        (lambda s: f"{s / 86_400:.6f}", 900),
        (lambda s: round(s // 3_600 + s // 60 % 60 / 100, 2), 600),
        (lambda s: s, 60),
    ],
    ids=["HHMM", "HHMMSS", "hours", "decimal hours", "fractions of a day", "hours.minutes", "seconds"],
)
def test_a_time_of_day_as_a_number(read, clock, step):
    log = read(
        text(
            "date,time,temp",
            (f"{stamp(i, '%Y-%m-%d', step)},{clock(i * step % 86_400)},1.5" for i in range(300)),
        )
    )
    assert log.times == seconds(300, step)


@pytest.mark.parametrize(
    ("header", "form"),
    [
        ("Datum;von;bis", "{date};{clock};{end_clock}"),
        ("Date;To;From", "{date};{end_clock};{clock}"),
        ("Day;A;B", "{date};{clock};{end_clock}"),
        ("Date;Period", "{date};{clock} - {end_clock}"),
        ("Date;Period", "{date};{clock}-{end_clock}"),
        ("from;to", "{date} {clock};{end_date} {end_clock}"),
        ("Start Date;Start Time;End Date;End Time", "{date};{clock};{end_date};{end_clock}"),
        ("MTU", "{date} {clock} - {end_date} {end_clock}"),
        ("time", "{date} {clock}-{end_clock}"),
    ],
)
def test_a_period_is_read_as_its_start(read, header, form):
    def line(i):
        date, clock, end_date, end_clock = (
            stamp(j, its, 900) for j in (i, i + 1) for its in ("%d.%m.%Y", "%H:%M")
        )
        return form.format(date=date, clock=clock, end_date=end_date, end_clock=end_clock) + ";1,5"

    assert read(text(f"{header};kWh", map(line, range(200)))).times == seconds(200, 900)


@pytest.mark.parametrize(
    "header", ["#YY  MM DD hh mm WTMP\n#yr  mo dy hr mn degC", "# YY MM DD hh mm WTMP", ""]
)
def test_parts_of_a_time_show_that_the_newest_comes_first(read, header):
    log = read(text(header, (stamp(i, f"%Y %m %d %H %M {i}.5") for i in reversed(range(300)))))
    assert (log.times, log.values) == (seconds(300), [i + 0.5 for i in range(300)])


@pytest.mark.parametrize(
    ("name", "unit"),
    [
        *[
            (name, 1e-3)
            for name in ("time_ms", "Time (ms)", "TimeMs", "millis", "elapsed_ms", "t [ms]", "time,v\nms")
        ],
        ("Time [µs]", 1e-6),
        ("Time (s)", 1),
        ("time_min", 60),
        ("Elapsed Time (h)", 3_600),
        ("time (days)", 86_400),
    ],
)
@pytest.mark.parametrize("first", [0, 30_000])
def test_a_unit_in_the_header(read, name, unit, first):
    counts = np.arange(first if unit < 86_400 else 0, first + 50)[:50]
    np.testing.assert_allclose(read(text(f"{name},v", (f"{n},1.5" for n in counts))).times, counts * unit)


@pytest.mark.parametrize("first", [1_701_010_000, 1_705_120_030, 1_700_000_000_000])
@pytest.mark.parametrize("count", [1, 50])
def test_epoch_times_that_could_pass_for_stamps(read, first, count):
    scale = 1_000 if first > 1e12 else 1
    log = read(text("time,v", (f"{first + i * scale},1.5" for i in range(count))))
    assert log.times == [first / scale + i for i in range(count)]


def test_a_day_first_stamp_is_settled_or_refused(read):
    def log(count):
        return text("time,v", (f"{stamp(i, '%d%m%y%H%M%S', 600)},1.5" for i in range(count)))

    assert read(log(200)).times == seconds(200, 600)
    with pytest.raises(InputError, match="--time-format %d%m%y%H%M%S"):
        read(log(100))
    assert read(log(100), time_format="%d%m%y%H%M%S").times == seconds(100, 600)


@pytest.mark.parametrize("form", ["%H.%M", "%H%M", "%H%M%S", "%H:%M"])
def test_a_time_of_day_alone(read, form):
    assert read(text("time;v", (f"{stamp(i, form)};1" for i in range(200)))).times == list(
        range(0, 12_000, 60)
    )


def test_an_elapsed_time_runs_past_a_day(read):
    assert read(text("time,v", (f"{hour}:00:00,1" for hour in range(120)))).times == list(
        range(0, 432_000, 3_600)
    )
    assert read("time,v\n00:59.5,1\n01:00.0,1\n").times == [59.5, 60]


def test_a_log_may_change_between_dates_and_epoch_times(read):
    lines = [f"{stamp(i) if i < 1_100 else int(time)},1" for i, time in enumerate(seconds(1_200))]
    assert read(text("time,v", lines)).times == seconds(1_200)
    lines = [f"{stamp(i) if i > 1_100 else int(time)},1" for i, time in enumerate(seconds(1_200))]
    assert read(text("time,v", lines)).times == seconds(1_200)


def test_later_dates_in_the_other_order_are_refused(read, small_blocks):
    with pytest.raises(InputError, match="both day-first and month-first"):
        read(text("time,v", ["13/01/2024 10:00,1"] * 2_000 + ["01/14/2024 10:00,1"] * 500))


def test_a_suggested_format_reads_every_row(read):
    cells = ["01/02/2024 22:00", "01/02/2024 23:00", "02/02/2024", "02/02/2024 01:00:30", "02/02/2024 02:00"]
    log = text("time,v", (f"{cell},1" for cell in cells))
    with pytest.raises(InputError) as error:
        read(log)
    times = read(log, time_format=re.search("'(%d.*?)'", str(error.value))[1]).times
    assert np.diff(times).tolist() == [3_600, 3_600, 3_630, 3_570]


def test_offsets_from_utc_are_carried(read):
    cells = [
        "2024-03-31T01:30:00+01:00",
        "2024-03-31T03:30:00+0200",
        "2024-03-31T00:00:00-03:30",
        "2024-03-31T04:00:00Z",
    ]
    log = read(text("time,a,b", (f"{cell},1,2" for cell in cells)), value=("a", "b"))
    np.testing.assert_equal(log.offsets[::2], [3_600, 7_200, -12_600, np.nan])
    assert read(f"time,v\n{stamp(0)},1\n").offsets == read("time,v\n2024-03-31T04:00:00Z,1\n").offsets == []


@pytest.mark.parametrize(
    ("header", "form", "step"),
    [
        ("date,time,ampm,x", "%Y-%m-%d,%I:%M,%p,2.5", 1_800),
        ("stamp_date time half x", "%Y-%m-%d %I:%M:%S %p 2.5", 1_800),
        ("timestamp,x", "%Y%m%d%H%M.0,2.5", 60),
        ("timestamp,x", "%y%m%d,2.5", 86_400),
    ],
)
def test_a_half_day_apart_and_stamps_that_pass_for_counts(read, header, form, step):
    assert read(text(header, (stamp(i, form, step) for i in range(60)))).times == seconds(60, step)


def test_a_count_since_a_date(read):
    log = read(text("time (hours since 2024-01-14 12:00),x", (f"{12 + i},2.5" for i in range(60))))
    assert log.times == seconds(60, 3_600)


def test_a_header_alone_may_have_a_date_and_a_time(read):
    assert read("Date,Time,value\n").values == []


def test_a_temperature_named_t_is_not_kept_as_a_pipe_s_time(trickle):
    log = "".join(f'{{"t": {20 + i % 2}, "h": 45}}\n' for i in range(20))
    with pytest.raises(InputError, match="--time none"):
        trickle(log, value=("h",))
    assert trickle(log, value=("h",), time=("none",)).values == [45] * 20


@pytest.mark.parametrize("ending", ["", ".0"])
@pytest.mark.parametrize("order", [1, -1])
def test_parts_of_a_time_in_either_order_and_as_floats(read, ending, order):
    rows = [["Year", "DOY", "MST", "x"]]
    rows += [[f"2024{ending}", f"15{ending}", f"{i // 60 * 100 + i % 60}{ending}", "2.5"] for i in range(200)]
    assert read("".join(",".join(row[::order]) + "\n" for row in rows), value=("x",)).times == seconds(200)
