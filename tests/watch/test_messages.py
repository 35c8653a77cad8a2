import io
import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from online_markov import Fleet
from online_markov.io.base import InputError, ReadOptions
from online_markov.io.rows import RowWriter
from online_markov.stream.mqtt.messages import Messages
from online_markov.stream.scoring import Scorer

NOW = 1_800_000_000.5  # when each message arrives
T = 1_700_000_000


def read(*payloads, **options):
    messages = Messages(ReadOptions(**options))
    texts = [json.dumps(payload) if isinstance(payload, dict) else payload for payload in payloads]
    batch = messages.read(
        [(NOW, "a/b", text.encode() if isinstance(text, str) else text, 0) for text in texts]
    )
    values = [None if math.isnan(x) else x for x in batch.values]
    return list(zip(batch.keys, batch.times, values, strict=True)), messages.tally.counts


@pytest.mark.parametrize(
    ("payload", "options", "when", "value"),
    [
        ("21.5", {}, NOW, 21.5),
        (' "-2e3"\n', {}, NOW, -2000),
        ("ON", {}, NOW, 1),
        ("unavailable", {}, NOW, None),
        ("-9999", {"missing": ("-9999",)}, NOW, None),
        ({"value": 0}, {}, NOW, 0),
        ({"time": T, "value": None}, {}, T, None),
        ({"time": None, "value": False}, {}, NOW, 0),
        ({"Timestamp": T * 1000 + 250, "Value": "21.5"}, {}, T + 0.25, 21.5),
        ({"t": T * 10**9, "value": 1, "about": {"date": "2001-01-01"}}, {}, T, 1),
        ({"ts": "2023-11-14T23:13:20+01:00", "value": 1}, {}, T, 1),
        ({"time": "2023-11-14 22:13:20", "value": 1}, {}, T, 1),
        ({"time": T, "value": 1}, {"time": ("none",)}, NOW, 1),
        ({"at": {"s": T}, "data": {"temp": 3}}, {"time": ("at.s",), "value": ("data.temp",)}, T, 3),
        (
            {"d": "14.11.23", "h": "22:13", "value": 1},
            {"time": ("d", "h"), "time_format": "%d.%m.%y %H:%M"},
            T - 20,
            1,
        ),
        ({"t": 21.5, "h": 45}, {"value": ("t",)}, NOW, 21.5),
        ({"t": 21.5, "h": 45}, {"value": ("h",)}, NOW, 45),
        ({"t": "climate", "value": 45}, {}, NOW, 45),
        ({"t": 21.5, "ts": T, "value": 45}, {}, T, 45),
        ({"time": T + 0.5}, {"value": ("time",)}, NOW, T + 0.5),
        ({"ts": 4711, "value": 1}, {}, NOW, 1),
        ({"time": "1970-01-01T00:00:09", "value": 1}, {}, NOW, 1),
        ({"ts": 4711, "value": 1}, {"time": ("ts",)}, 4711, 1),
        ("21,456", {"decimal": ","}, NOW, 21.456),
        ("21,456", {"decimal": "."}, NOW, 21_456),
        ({"time": T + 0.25, "value": 21.456}, {"decimal": ","}, T + 0.25, 21.456),
        ("[7, 8]", {"value": ("1",)}, NOW, 8),
        ({"data": [[0, 5]]}, {"value": ("data[0][1]",)}, NOW, 5),
        (f'[{{"t": {T}, "v": 1}}, {{"t": {T + 1}, "v": 2}}]', {"value": ("[1].v",)}, T + 1, 2),
        ({"time": T, "e": [{"v": 1}, {"v": 2}]}, {"value": ("e.0.v",)}, T, 1),
        (b'\xef\xbb\xbf{"value": 1}', {}, NOW, 1),
    ],
)
def test_a_message_is_read(payload, options, when, value):
    assert read(payload, **options) == ([("a/b", when, value)], {})


@pytest.mark.parametrize(
    ("payload", "why"),
    [
        ("", "empty"),
        ("online", "not being numbers"),
        ("21,5", "--decimal"),
        ("21,456", "--decimal"),
        ("21 456", "--decimal"),
        ({"value": "21,456"}, "--decimal"),
        ("[1, 2]", "see --value"),
        ('{"value": 1', "valid JSON"),
        ('{"value": ' + "[" * 30_000, "valid JSON"),
        ({"temp": 1}, "no field 'value' (see --value)"),
        ({"value": "9" * 200}, "over 100 characters"),
        ({"time": "01/02/2024 10:00", "value": 1}, "--time-format"),
        ({"time": "9999-01-01T00:00:00", "value": 1}, "unreadable time"),
        ({"time": 1e300, "value": 1}, "unreadable time"),
        ({"date": "2024-01-02", "time": "10:00", "value": 1}, "several fields"),
    ],
)
def test_a_bad_message_is_counted_and_spoils_no_other(payload, why):
    rows, counts = read("1", payload, "2")
    assert [value for *_, value in rows] == [1, 2]
    [(what, count)] = counts.items()
    assert why in what and count == 1


def test_offsets_from_utc_are_kept_for_the_calendar():
    stamps = [
        "2024-03-31T01:59:00+01:00",
        "2024-03-31T03:00:00+0200",
        "2024-04-01",
        "2024-04-01T00:00:00Z",
        T,
    ]
    payloads = [json.dumps({"time": stamp, "value": 1}).encode() for stamp in stamps]
    batch = Messages(ReadOptions()).read([(NOW, "a", payload, 0) for payload in payloads])
    assert np.nan_to_num(batch.offsets).tolist() == [3_600, 7_200, 0, 0, 0]
    assert batch.times[1] - batch.times[0] == 60


def test_nesting_near_the_limit_of_the_stack_is_no_crash():
    rows, counts = read(*('{"value": 1, "x": ' + "[" * n + "]" * n + "}" for n in range(800, 1100)))
    assert len(rows) + counts.total() == 300


def test_keys_name_the_topic_the_key_fields_and_the_value():
    payloads = {"id": 7, "temp": 1, "rh": 2, "t": T}, {"id": 8, "rh": 3, "t": T}, {"rh": 4}
    rows, counts = read(*payloads, key=("id",), value=("temp", "rh"))
    assert rows == [("a/b/7/temp", T, 1), ("a/b/7/rh", T, 2), ("a/b/8/rh", T, 3)]
    assert counts == {"messages skipped for lacking the field of --key": 1}


def test_sensors_past_the_limit_are_skipped():
    rows, counts = read(*({"id": i % 3, "value": i} for i in range(6)), key=("id",), max_sensors=2)
    assert [value for *_, value in rows] == [0, 1, 3, 4] and counts.total() == 2


def test_a_flood_of_bad_messages_is_logged_briefly(caplog):
    read(*[""] * 1500)
    assert len(caplog.records) == 4 and "1,000 so far" in caplog.text


def test_a_time_format_that_cannot_be_used_is_refused_at_the_start():
    with pytest.raises(InputError, match="--time-format"):
        Messages(ReadOptions(time_format="%Y-%m-%d %I:%M"))


LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=8)
LEAVES |= st.datetimes().map(str) | st.just("\ud800")
NAMES = st.sampled_from(["time", "value", "id", "\ud800"])
JSON = st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner))
PAYLOADS = st.fixed_dictionaries({"id": JSON, "value": JSON}, optional={"time": JSON}) | JSON


@settings(max_examples=100)
@given(st.lists(PAYLOADS.map(lambda payload: json.dumps(payload).encode()) | st.binary(), max_size=8))
def test_every_payload_ends_as_a_row_or_a_count(payloads):
    """A payload that raised an error would be delivered again, and stop the watcher for good."""
    messages, out = Messages(ReadOptions(key=("id",))), io.BytesIO()
    batch = messages.read([(NOW, "a", payload, 0) for payload in payloads])
    Scorer(Fleet(), RowWriter(out, "jsonl")).score(batch)
    assert np.isfinite(batch.times).all()
    assert out.getvalue().count(b"\n") + messages.tally.counts.total() == len(payloads)


def test_the_grouping_of_messages_changes_nothing():
    payloads = [
        "1.234",
        "21,5",
        {"ts": 12, "value": 1},
        {"ts": T, "value": "987"},
        "ON",
        {"t": T, "value": 2.5},
    ]
    assert read(*payloads)[0] == [row for payload in payloads for row in read(payload)[0]]
