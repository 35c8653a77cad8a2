"""Exports of two forms in one file are read whole, or refused at the line where they change."""

import json

import pytest

from online_markov.io.base import InputError
from tests.io.logs import noise, seconds, stamp, text

VALUES = noise(1_500)
CUTS = [3, 300, 960, 1_200, 1_497]


def export(rows, mark=",", names=("time", "flow", "temp"), header=True, number=str):
    def line(i):
        cells = {"time": stamp(i), "flow": "7", "rh": "40", "temp": number(VALUES[i])}
        return mark.join(cells[name] for name in names).replace(".", "," if mark == ";" else ".")

    return "".join(f"{one}\n" for one in [mark.join(names)] * header + [*map(line, rows)])


@pytest.mark.parametrize("at", CUTS)
@pytest.mark.parametrize("marks", [",;", ";,", ",\t", "\t;", "|,"])
@pytest.mark.parametrize(
    "second",
    [{}, {"header": False}, {"names": ("temp", "rh", "time", "flow")}],
    ids=["same", "bare", "other"],
)
def test_the_delimiter_may_change(read, small_blocks, at, marks, second):
    log = read(export(range(at), marks[0]) + export(range(at, 1_500), marks[1], **second), value=("temp",))
    assert (log.times, log.values) == (seconds(1_500), VALUES)


@pytest.mark.parametrize("names", [("time", "temp"), ("temp", "time")])
def test_a_decimal_comma_does_not_pass_for_the_old_delimiter(read, trickle, names):
    log = export(range(60), names=("time", "temp")) + export(range(60, 120), ";", names)
    for reader in read, trickle:
        assert reader(log).values == VALUES[:120]


def test_a_note_with_other_marks_stays_one_cell(read):
    notes = {1_100: "a;b", 1_200: "1;2;3", 1_300: '"4\t5\t6"'}
    log = text("time,temp,note", (f"{stamp(i)},{v},{notes.get(i, '')}" for i, v in enumerate(VALUES)))
    assert read(log, value=("temp",)).values == VALUES


def test_a_number_that_the_other_export_may_mean_otherwise_is_refused(read):
    log = export(range(1_200)) + export(range(1_200, 1_500), ";", number="{:.3f}".format)
    with pytest.raises(InputError, match=r"line 1203 has another delimiter.*decimal mark"):
        read(log, value=("temp",))


OTHER_FORMS = {
    "spaces": lambda i: f"{stamp(i, '%Y-%m-%dT%H:%M:%S')} 7 {VALUES[i]}",
    "wider": lambda i: f"{stamp(i)},7,40,{VALUES[i]}",
    "times": lambda i: f"{stamp(i, 'day %j at %Hh%M')},7,{VALUES[i]}",
    "JSON": lambda i: json.dumps({"time": stamp(i), "temp": VALUES[i]}),
}


@pytest.mark.parametrize("at", [100, 700, 1_200])
@pytest.mark.parametrize("form", OTHER_FORMS)
def test_a_form_that_cannot_be_read_is_refused(read, at, form):
    with pytest.raises(InputError):
        read(export(range(at)) + text("", map(OTHER_FORMS[form], range(at, 1_500))), value=("temp",))


def test_the_refusal_names_the_line_and_the_cause(read):
    log = "".join(OTHER_FORMS["JSON"](i) + "\n" for i in range(1_200)) + export(range(1_200, 1_500))
    with pytest.raises(InputError, match=r"301 lines from line 1201 on.*not being JSON"):
        read(log)


@pytest.mark.parametrize("footer", ["Total,7,20\n" * 10, ",,\n" * 500, ",0,0\n" * 500])
def test_a_footer_is_no_other_export(read, footer):
    assert read(export(range(1_500)) + footer, value=("temp",)).values == VALUES
