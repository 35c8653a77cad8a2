"""A machine's channels, as the fields of one message or on separate topics."""

import json
import signal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from online_markov import Fleet
from online_markov.io.base import ReadOptions
from online_markov.stream.machines import Machines
from online_markov.stream.mqtt.messages import Messages
from tests.watch.feeds import START, events_of


def rows_of(batches):
    """Each row as its machine, its seconds from the start, and the values that it has."""
    return [
        (
            key,
            round(time - START, 3),
            {name: x for name, x in zip(batch.channels, row, strict=True) if x == x},
        )
        for batch in batches
        for key, time, row in zip(batch.keys, batch.times.tolist(), batch.values.tolist(), strict=True)
    ]


def read(arrivals, channels=("*",), **options):
    """Readings from (seconds, topic, payload) triples."""
    messages = [
        (START + seconds, topic, json.dumps(payload).encode(), packet + 1)
        for packet, (seconds, topic, payload) in enumerate(arrivals)
    ]
    return Messages(ReadOptions(channels=channels, **options)).read(messages)


def joined(arrivals, **options):
    machines = Machines(Fleet())
    return rows_of([*machines.join(read(arrivals, **options)), *machines.flush()])


@pytest.mark.parametrize(
    ("topic", "payload", "options", "machine", "cells"),
    [
        ("p/m", {"time": START, "a": 1, "b": {"c": True}}, {}, "p/m", {"a": 1, "b.c": 1}),
        ("p/m", {"a": 1, "unit": "C", "id": 7, "x": None, "note": "x" * 999}, {}, "p/m", {"a": 1}),
        ("p/m", {"n": 1, "a": 2}, {"channels": ("n",)}, "p/m", {"n": 1}),
        ("p/m", {"T1": 1, "t2": 2, "x": 3}, {"channels": ("t?",), "exclude": ("t2",)}, "p/m", {"T1": 1}),
        ("p/m", {"a": 1, "b": 2}, {"channels": (), "exclude": ("b",)}, "p/m", {"a": 1}),
        ("p/m", {"t": 21.5, "h": 45}, {}, "p/m", {"t": 21.5, "h": 45}),
        ("p/m", {"t": START, "h": 45}, {}, "p/m", {"h": 45}),
        ("p/m", {"value": 1, "b": 2}, {"channels": ("value", "b")}, "p/m", {"value": 1, "b": 2}),
        ("p", {"dev": "m", "a": 1}, {"key": ("dev",)}, "p/m", {"a": 1}),
        ("p/m/a", 1, {}, "p/m", {"a": 1}),
        ("p/m/a", {"time": START, "value": 1, "quality": 192}, {}, "p/m", {"a": 1}),
        ("p/m/a", {"v": 1, "q": 0}, {"value": ("v",)}, "p/m", {"a": 1}),
        ("p/m/motor/a", 1, {"channels": ("p/+/#",)}, "p/m", {"motor/a": 1}),
        ("p/m/motor", {"a": 1, "b": 2}, {"channels": ("p/m/*",), "exclude": ("b",)}, "p/m", {"motor/a": 1}),
        ("p/other/a", 1, {"channels": ("p/m/*",)}, None, None),
    ],
)
def test_globs_pick_the_machine_and_its_channels(topic, payload, options, machine, cells):
    assert joined([(0, topic, payload)], **options) == ([(machine, 0, cells)] if machine else [])


def test_readings_taken_together_share_a_row_and_others_keep_their_pace():
    arrivals = [
        (0, "m/a", 1),
        (0.02, "m/b", 2),
        (10, "m/a", 3),
        (15, "m/b", 4),
        (20, "m/b", 5),
        (20.3, "m/a", 6),
    ]
    wanted = [(0, {"a": 1, "b": 2}), (10, {"a": 3}), (15, {"b": 4}), (20, {"a": 6, "b": 5})]
    assert [row[1:] for row in joined(arrivals)] == wanted


def test_a_lost_message_does_not_shift_a_quick_feed_for_good():
    arrivals = [(i / 10 + lag, f"m/{name}", i) for i in range(9) for lag, name in [(0, "a"), (0.001, "b")]]
    del arrivals[6]
    assert [cells for *_, cells in joined(arrivals)][3:] == [
        {"b": 3},
        *({"a": i, "b": i} for i in range(4, 9)),
    ]


def test_machines_keep_their_own_channels():
    fleet = Fleet()
    machines = Machines(fleet)
    machines.join(read([(0, "pump", {"flow": 1}), (0, "fan", {"rpm": 2, "amps": 3})]))
    for batch in machines.tick(2):
        fleet.update_many(batch.keys, batch.readings, batch.times)
    assert {key: fleet[key].channels for key in fleet} == {"pump": ("flow",), "fan": ("rpm", "amps")}


def test_a_row_waits_briefly_for_its_other_channels_even_across_a_restart():
    fleet = Fleet()
    before = Machines(fleet, 7)
    assert rows_of([*before.join(read([(0, "m/a", 1)])), *before.tick(8)]) == []
    before.save()
    after = Machines(fleet, 8)
    assert rows_of([*after.join(read([(0, "m/b", 2)])), *after.tick(9)]) == [("m", 0, {"a": 1, "b": 2})]


def test_a_command_for_one_machine_leaves_the_row_of_another_waiting():
    machines = Machines(Fleet())
    machines.join(read([(0, "m/a", 1), (0, "k/a", 2)]))
    assert rows_of(machines.flush(["k"])) == [("k", 0, {"a": 2})]
    assert rows_of([*machines.join(read([(0, "m/b", 3)])), *machines.flush()]) == [("m", 0, {"a": 1, "b": 3})]


def test_channels_past_the_limit_are_skipped_aloud(caplog):
    [(_, _, cells)] = joined([(0, "m", {f"c{i}": i for i in range(300)})])
    assert len(cells) == 256 and "'c256' and any others are skipped" in caplog.text


@given(
    st.lists(st.tuples(st.integers(0, 3), st.sampled_from(["m/a", "m/b", "m/c", "k/a"]))), st.integers(0, 9)
)
def test_no_reading_is_lost_however_messages_are_grouped(arrivals, cut):
    arrivals = [(seconds, topic, number) for number, (seconds, topic) in enumerate(arrivals)]
    machines = Machines(Fleet())
    batch = read(arrivals)
    rows = rows_of([*machines.join(batch[:cut]), *machines.join(batch[cut:]), *machines.flush()])
    assert sorted(rows, key=lambda row: row[0]) == sorted(joined(arrivals), key=lambda row: row[0])
    assert sorted(x for *_, cells in rows for x in cells.values()) == list(range(len(arrivals)))


def test_both_forms_give_the_verdicts_of_score_through_a_kill_and_a_stop(mosquitto, watch, tmp_path):
    values = np.random.default_rng(0).normal(20, 1, (700, 3)).round(3)
    values[600:620, 1] += 25
    rows = [
        {"time": START + 60 * i, "a": a, "b": b, "c": None if i % 3 else c}  # c is slower
        for i, (a, b, c) in enumerate(values.tolist())
    ]
    messages = []
    for row in rows:
        messages.append(("plant/whole", row))
        apart = [(f"plant/apart/{name}", {"time": row["time"], "value": row[name]}) for name in "abc"]
        messages += [message for message in apart if message[1]["value"] is not None]
    broker = mosquitto()
    options = broker.url(), "--channels", "*", "--checkpoint-every", "0.2s"
    watcher = watch(*options).ready()
    cut = messages.index(("plant/whole", rows[300]))
    broker.publish(messages[:cut])
    watcher.wrote(300).stop(signal.SIGKILL)
    # The stop comes after the first channel of a row. The message after that shows that it has arrived.
    whole = messages.index(("plant/whole", rows[450]))
    broker.publish([*messages[cut:whole], messages[whole + 1], messages[whole]])
    assert watch(*options).ready().reached(rows[450]["time"]).stop() == 0
    broker.publish(messages[whole + 2 :])
    watcher = watch(*options).ready()
    assert watcher.reached(rows[-1]["time"]).stop() == 0

    (tmp_path / "log.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    wanted = events_of("score", tmp_path / "log.jsonl", "--channels", "*", "--format", "jsonl")
    assert wanted[600]["alarm"] and wanted[600]["channel"] == "b"
    for key in "plant/whole", "plant/apart":
        written = {row["time"]: row for row in watcher.rows() if row["key"] == key}
        assert list(written.values()) == [row | {"key": key} for row in wanted]
