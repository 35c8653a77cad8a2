"""`status`, `mute`, `unmute` and `feedback`, with and without a running `watch`."""

import contextlib
import csv
import math
import signal
import time

import pytest

from online_markov import Fleet, MarkovDetector
from online_markov.io.base import ReadOptions
from online_markov.stream.mqtt.messages import Messages
from online_markov.stream.service.database import Database
from online_markov.stream.service.journal import Journal
from online_markov.stream.service.outputs import Contents, Outputs
from online_markov.stream.service.watcher import Watcher
from tests.watch.feeds import command, events_of, readings, shifted, write_log


def status(state):
    return {row["key"]: row for row in events_of("status", state, "--format", "jsonl")}


@pytest.fixture
def score(tmp_path, state):
    """Scores messages into the state, and gives the events."""
    options = "--state", state, "--key", "sensor", "--events", "--format", "jsonl"
    return lambda messages: events_of("score", write_log(tmp_path, messages), *options)


def test_status_shows_a_running_service_and_then_its_state(mosquitto, watch, state):
    broker = mosquitto()
    watcher = watch(broker.url(), "--checkpoint-every", "1h", "--direction", "up").ready()
    broker.publish([("plant/young", "null"), ("plant/young", "{"), ("plant/junk", "online")])
    broker.publish(readings(range(20), "plant/young") + shifted()[:1001])
    watcher.wait(lambda: status(state).get("plant/a", {}).get("readings") == 1001, "the status")
    live = status(state)
    fields = "readings", "missing", "skipped", "ready", "incident", "last_value"
    assert {key: tuple(map(row.get, fields)) for key, row in live.items()} == {
        "plant/a": (1001, 0, 0, True, 1, shifted()[1000][1]["value"]),
        "plant/young": (20, 1, 1, False, None, 19),
        "plant/junk": (0, 0, 1, False, None, None),
    }
    assert live["plant/a"]["settings"]["direction"] == "up"
    assert live["plant/young"]["last_seen"] == "2023-11-14T22:13:39Z"
    table = command("status", state).stdout
    assert all(text in table for text in ("incident 1: spike since", "warming up", "no usable message"))
    assert watcher.stop() == 0
    assert status(state) == live and "'plant/young' is still warming up" in watcher.log


def test_a_mute_closes_the_incident_hides_a_stop_and_survives_a_kill(mosquitto, watch, state):
    broker = mosquitto()
    options = broker.url(), "--events", "--checkpoint-every", "1h"
    watcher = watch(*options).ready()
    broker.publish(shifted()[:1001])
    watcher.wrote(1).wait(lambda: status(state), "the status")
    assert "Muted 'plant/a' until unmuted" in command("mute", state, "plant/*").stderr
    assert status(state)["plant/a"]["muted"]
    watcher.stop(signal.SIGKILL)
    broker.publish([*shifted()[1001:1200], *readings([1], "plant/b")])
    watcher = watch(*options).ready()
    watcher.wait(lambda: "plant/b" in status(state), "the backlog")
    command("unmute", state, "plant/a")
    later = shifted()[1200:]
    for _, fields in later[200:]:
        fields["value"] -= 100
    broker.publish(later)
    watcher.wait(lambda: watcher.rows()[-1]["incident"] == 2, "the next fault")
    events = {(event["incident"], event["event"]): event for event in watcher.rows()}
    assert list(events)[:3] == [(1, "opened"), (1, "closed"), (2, "opened")]
    assert "was muted" in events[1, "closed"]["message"] and events[2, "opened"]["value"] < 0


def test_silence_pages_only_after_a_mute_has_run_out(mosquitto, watch, score, state):
    score(shifted()[:10])
    broker = mosquitto()
    watch(broker.url(), "--silent-after", "never").ready().stop()
    command("mute", state, "plant/a", "--for", "3s")
    until = status(state)["plant/a"]["muted_until"]
    watcher = watch(broker.url(), "--events", "--silent-after", "1s").ready().wrote(1)
    broker.publish(shifted()[10:11])
    opened, closed = watcher.wrote(2).rows()[:2]
    assert (opened["reason"], opened["incident"], closed["event"]) == ("silent", 1, "closed")
    assert opened["time"] > until


def test_feedback_reaches_a_running_service(mosquitto, watch, state):
    broker = mosquitto()
    watcher = watch(broker.url()).ready()
    broker.publish(shifted()[:1200])
    watcher.wait(lambda: status(state).get("plant/a", {}).get("readings") == 1200, "the status")
    assert "no incident 7" in command("feedback", state, "plant/a", 7, "normal", code=1).stderr
    command("feedback", state, "plant/a", 1, "normal")
    assert watcher.stop() == 0

    wanted = MarkovDetector()
    for _, fields in shifted()[:1200]:
        wanted.update(fields["value"], fields["time"])
    without = wanted.to_bytes()
    wanted.feedback(1, "normal")
    with Fleet(store=state) as fleet:
        assert fleet["plant/a"].to_bytes() == wanted.to_bytes() != without


def test_commands_change_a_state_that_nobody_has_open(score, state):
    assert score(shifted()[:1001])[-1]["event"] == "opened"
    command("feedback", state, "plant/a", 1, "fault")
    command("mute", state, "plant/a")
    [closed] = score(shifted()[1001:1100])
    assert "was muted" in closed["message"] and "muted" in command("status", state).stdout
    command("unmute", state, "plant/a")
    assert not status(state)["plant/a"]["muted"]


def test_a_wrong_key_or_file_is_explained(score, state, tmp_path):
    score(shifted()[:5] + shifted("plant/b")[:5])
    assert "Did you mean 'plant/a'?" in command("mute", state, "plant/aa", code=1).stderr
    assert "belongs to one" in command("feedback", state, "*", 1, "normal", code=1).stderr
    assert "not an online_markov store" in command("status", tmp_path / "log.jsonl", code=1).stderr


def test_names_stay_text_whatever_made_the_state(state):
    with Fleet(store=state) as fleet:
        for key in "=1+1", "\x1b[2J", 7, ("line", 2):
            fleet.update(key, 1.0)
    assert "\x1b" not in command("status", state, color=True).stdout
    rows = csv.DictReader(command("status", state, "--format", "csv").stdout.splitlines())
    assert {"'=1+1", "7"} < {row["key"] for row in rows}
    command("mute", state, "*")
    assert [row["muted"] for row in status(state).values()] == [True] * 4


def test_status_is_exact_in_a_checkpoint_and_says_how_far_behind_it_is(state, monkeypatch):
    with Fleet(store=state) as fleet, contextlib.closing(Database(state)) as database:
        database.set_fact("running", True)
        outputs = Outputs(database, None, {}, Contents(False, False, False), "")
        watcher = Watcher(fleet, database, Messages(ReadOptions()), outputs, None, math.inf)
        monkeypatch.setattr("online_markov.stream.service.watcher._STATUS_EVERY", math.inf)
        for _ in range(2):  # only the first is shown at once
            Journal(database).append(0, [(time.time(), "plant/a", b"1", 0)])
            watcher.step()
        database.query("UPDATE journal SET time = time - 60")
        assert "are saved, but not shown yet" in command("status", state).stderr
        meanwhile = []
        with monkeypatch.context() as patch:
            patch.setattr(fleet, "checkpoint", lambda: meanwhile.append(status(state)["plant/a"]["readings"]))
            watcher.checkpoint()
        assert meanwhile == [2] and not command("status", state).stderr
