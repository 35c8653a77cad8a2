"""Incidents as events, in `score` and as sentences."""

import csv
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from online_markov import Fleet
from online_markov.io.batch import Batch
from online_markov.stream.events import COLUMNS, Event, iso_time
from online_markov.stream.gaps import GapTracker
from online_markov.stream.scoring import Scorer
from tests.watch.feeds import START, command, events_of, shifted, write_log

MINUTES = {iso_time(START + 60 * minute): minute for minute in range(1500)}


class Sink(list):
    def write(self, batch, verdicts):
        pass

    write_events = list.extend


def test_a_level_shift_opens_is_corrected_and_closes(tmp_path):
    opened, *updated, closed = events_of(
        "score", write_log(tmp_path, shifted()), "--events", "--format", "jsonl"
    )
    assert (opened["event"], opened["reason"], opened["time"]) == (
        "opened",
        "spike",
        iso_time(START + 60_000),
    )
    assert opened["high"] < 25 < 45 < opened["value"] and opened["message"].startswith("plant/a jumped")
    assert {event["event"] for event in updated} == {"updated"}
    assert (closed["event"], closed["reason"]) == ("closed", "level shift")
    assert {(event["id"], event["started"]) for event in (*updated, closed)} == {
        ("plant/a#1", opened["time"])
    }
    assert [event["revision"] for event in (opened, *updated, closed)] == list(range(len(updated) + 2))


def test_an_incident_goes_on_in_the_next_file(tmp_path, state):
    options = "--events", "--format", "jsonl"
    parts = [
        events_of("score", write_log(tmp_path, part), "--state", state, *options)
        for part in (shifted()[:1003], shifted()[1003:])
    ]
    assert parts[0] + parts[1] == events_of("score", write_log(tmp_path, shifted()), *options)


def test_events_as_csv_keep_names_as_text_and_can_fail_the_run(tmp_path):
    result = command("score", write_log(tmp_path, shifted("=a,b")), "--events", "--fail-on-alarm", code=3)
    first = next(csv.DictReader(result.stdout.splitlines()))
    assert tuple(first) == COLUMNS
    assert (first["key"], first["id"], first["message"][:5]) == ("'=a,b", "'=a,b#1", "'=a,b")


def test_a_machines_events_give_the_values_of_the_channel_that_they_name(tmp_path):
    others = np.random.default_rng(1).normal(500, 1, 1500).tolist()
    rows = [
        {"time": its["time"], "x": x, "y": its["value"]}
        for x, (_, its) in zip(others, shifted(), strict=True)
    ]
    log = write_log(tmp_path, [("pump", row) for row in rows])
    events = events_of("score", log, "--channels", "*", "--events", "--format", "jsonl")
    assert events[0]["message"].startswith("pump y ") and events[-1]["event"] == "closed"
    assert all(its["value"] == rows[MINUTES[its["time"]]][its["channel"]] for its in events)


def changes(folder, messages, *options):
    """Each event's sensor, kind, incident, reason and minute."""
    events = events_of("score", write_log(folder, messages), "--events", "--format", "jsonl", *options)
    return [
        (its["key"], its["event"], its["incident"], its["reason"], MINUTES[its["time"]]) for its in events
    ]


def test_a_gap_and_a_run_of_nulls_are_incidents_of_their_own(tmp_path):
    messages = shifted()[:100] + shifted()[130:300]
    for _, fields in messages[170:200]:
        fields["value"] = None
    assert changes(tmp_path, messages) == [
        ("plant/a", "opened", 1, "silent", 104),
        ("plant/a", "closed", 1, "silent", 130),
        ("plant/a", "opened", 2, "silent", 204),
        ("plant/a", "closed", 2, "silent", 230),
    ]
    assert changes(tmp_path, messages, "--silent-after", "1h") == []


def test_a_sensor_that_stops_in_an_incident_is_not_said_to_have_settled(tmp_path):
    log = write_log(tmp_path, shifted()[:1005] + shifted()[1200:1201])
    *_, closed, opened, _ = events_of("score", log, "--events", "--format", "jsonl")
    assert "has a new incident (silent)" in closed["message"] and closed["incident"] == 1
    assert opened["message"] == "plant/a has stopped sending readings: the last was 5 min ago."


def test_a_sensor_that_ends_before_its_log_is_silent(tmp_path):
    assert changes(tmp_path, shifted("dead")[:50] + shifted()[:90]) == [("dead", "opened", 1, "silent", 54)]


def test_on_a_pipe_others_show_that_a_sensor_is_overdue_whatever_their_clocks():
    fleet = Fleet()
    sink = Sink()
    scorer = Scorer(fleet, sink, tracker=GapTracker(fleet, sink, None, live=True))
    for minute in range(40):
        ahead = {"right": 0, "slow": -3_600, "fast": 3_600 + 1e8 * (minute == 10), "dead": 0}
        for key, seconds in list(ahead.items())[: 4 if minute < 20 else 3]:
            scorer.score(
                Batch(np.array([key], object), np.array([START + 60.0 * minute + seconds]), np.ones(1))
            )
    assert [(event.key, event.time) for event in sink if event.key != "fast"] == [("dead", START + 60 * 24)]


def test_a_run_that_ends_in_a_warm_up_says_so(tmp_path):
    log = write_log(tmp_path, shifted() + shifted("young")[:20])
    assert "'young' is still warming up" in command("score", log, "--alarms-only").stderr


@settings(max_examples=5)
@given(st.lists(st.integers(1, 2999), max_size=6))
def test_events_do_not_depend_on_the_batches(cuts):
    keys = np.array(["a", "b"] * 1500, object)
    times = START + 30.0 * np.arange(3000) + 9000 * (np.arange(3000) > 1500)
    values = np.array([its["value"] for _, its in shifted()]).repeat(2)
    values[2400:2800:2] = np.nan
    batch = Batch(keys, times, values)

    def events(edges):
        fleet = Fleet()
        sink = Sink()
        parts = [batch[start:stop] for start, stop in zip([0, *edges], [*edges, None], strict=True)]
        Scorer(fleet, sink, tracker=GapTracker(fleet, sink, None, live=False)).run(parts)
        return [event.to_row() for event in sink]

    assert events(sorted(cuts)) == events([]) != []


@pytest.mark.parametrize(
    ("event", "reason", "fields", "sentence"),
    [
        (
            "opened",
            "spike",
            (81.27, 70, 69.5, 70.5),
            "jumped: it reads 81.27 where 69.5 to 70.5 was expected.",
        ),
        ("opened", "drift", (1e6 + 3.21, 1e6, 1e6 - 1, 1e6 + 1), "1000003.2 where 999999 to 1000001 was"),
        (
            "opened",
            "noisier",
            (70, 70, 69, 71),
            "70, which is odd only together with the readings before it.",
        ),
        ("opened", "stuck", (70, 70, 69, 71), "boiler is stuck: it reads 70."),
        ("opened", "unusual transition", ("OFF\x1b",), "has changed state unusually: it reads OFF\\x1b."),
        ("updated", "level shift", (76.1, 70), "has moved to a new level: it reads 76.1, against 70 before."),
        ("closed", "level shift", (76.1, 70), "settled after 3 h (level shift): it reads 76.1, against 70"),
        ("closed", "silent", (70,), "is sending readings again after 3 h: it reads 70."),
        ("opened", "silent", (math.nan,), "boiler has stopped sending readings."),
    ],
)
def test_the_sentence(event, reason, fields, sentence):
    assert sentence in Event(event, "boiler", 1, 0, reason, None, START + 10_800, START, *fields).sentence()
