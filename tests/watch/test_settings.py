"""`watch` with labels, zones, running flags, a baseline and `--config`."""

import os
import signal

import pytest

from tests.watch.feeds import START, command, events_of, readings, shifted, write_log


def status(state):
    return {row["key"]: row for row in events_of("status", state, "--format", "jsonl")}


def test_a_hangup_reloads_the_file_and_a_bad_one_changes_nothing(mosquitto, watch, state, tmp_path):
    broker = mosquitto()
    config = tmp_path / "plant.toml"
    config.write_text('[sensors."plant/b"]\nlimits = "0:5"\n')
    watcher = watch(broker.url(), "--config", config, "--checkpoint-every", "1h").ready()
    broker.publish(shifted()[:200])
    watcher.wrote(200)

    config.write_text('\n[sensors."plant/*"]\nlimits = "100:"\n')
    watcher.process.send_signal(signal.SIGHUP)
    watcher.said("limits changed from None to (100.0, None) for 1 sensor")
    assert status(state)["plant/a"]["settings"]["limits"] == [100, None]
    for text, said in (
        ('\nkind = "meter"', "plant.toml, line 2: kind must be"),
        ("period = 5", "cannot change"),
    ):
        config.write_text(text)
        watcher.process.send_signal(signal.SIGHUP)
        watcher.said(said)
    broker.publish(shifted()[200:201])
    assert [watcher.wrote(201).rows()[-1][name] for name in ("ready", "reason")] == [True, "beyond limit"]
    watcher.stop(signal.SIGKILL)
    assert status(state)["plant/a"]["settings"]["limits"] == [100, None]


def test_labels_misfits_and_local_times(mosquitto, watch, state):
    broker = mosquitto()
    options = (
        "--kind",
        "mode=state",
        "--kind",
        "vane=angle",
        "--limits",
        "tmep=0:1",
        "--timezone",
        "Asia/Tokyo",
    )
    watcher = watch(broker.url(), *options).ready()
    modes = [
        ("plant/pump/mode", {"time": START + i, "value": "RUN" if i % 5 else "IDLE"}) for i in range(600)
    ]
    local = {"time": "2024-07-01T12:00:00", "value": 5}
    broker.publish(
        [*modes, ("plant/pump/mode", "TRIP"), ("plant/pump/vane", "999"), ("plant/pump/vane", local)]
    )
    rows = watcher.wrote(602).rows()
    assert [row["value"] for row in rows[:2]] == ["IDLE", "RUN"]
    assert (rows[600]["value"], rows[600]["alarm"]) == ("TRIP", True)
    assert (rows[601]["value"], rows[601]["time"]) == (5, "2024-07-01T03:00:00Z")
    assert watcher.stop() == 0
    assert "not fitting their kind: 1" in watcher.log and "Nothing so far matches 'tmep'" in watcher.log
    assert status(state)["plant/pump/vane"]["skipped"] == 1
    assert status(state)["plant/pump/mode"]["last_value"] == "TRIP"


def test_a_col_must_be_among_the_named_fields():
    result = command(
        "watch", "mqtt://localhost:1/#", "--value", "a", "--value", "b", "--kind", "c=angle", code=1
    )
    assert "'c' in --kind matches none" in result.stderr


def test_a_machine_with_labels_and_a_flag_in_its_message(mosquitto, watch):
    broker = mosquitto()
    watcher = watch(
        broker.url(), "--channels", "*", "--kind", "mode=state", "--only-when", "on", "--events"
    ).ready()
    messages = []
    for i, (topic, fields) in enumerate(shifted()):
        is_running = not 1000 <= i < 1040
        mode = "TRIP" if i == 1300 else "LOAD" if i % 5 else "UNLOAD"
        messages.append(
            (topic, {"time": fields["time"], "temp": fields["value"], "mode": mode, "on": is_running})
        )
    broker.publish(messages)
    first = watcher.wrote(1).rows()[0]
    assert (first["channel"], first["value"]) == ("mode", "TRIP")
    assert "the channels ['temp', 'mode']" in watcher.log


def test_a_flag_on_its_own_topic_hides_a_stop_and_its_silence_across_a_restart(mosquitto, watch, state):
    broker = mosquitto()
    options = broker.url(), "--only-when", "running", "--events", "--silent-after", "2s"
    watcher = watch(*options).ready()
    messages = shifted("plant/pump/flow")
    broker.publish([*messages[:1000], ("plant/pump/running", "off")])
    watcher.wait(lambda: status(state).get("plant/pump/flow", {}).get("stopped"), "the stop")
    assert watcher.stop() == 0
    watcher = watch(*options).ready()
    broker.publish(messages[1000:1040] + readings([1], "plant/other"))
    assert [(row["key"], row["reason"]) for row in watcher.wrote(1).rows()] == [("plant/other", "silent")]
    messages[1300][1]["value"] = 99
    broker.publish([("plant/pump/running", "on"), *messages[1040:]])
    assert watcher.wrote(2).rows()[1]["value"] == 99


def test_a_frozen_baseline_is_judged_from_the_first_message(mosquitto, watch, state, tmp_path):
    broker = mosquitto()
    options = broker.url(), "--baseline", write_log(tmp_path, shifted()[:1000]), "--frozen"
    watcher = watch(*options).ready()
    broker.publish([(topic, fields | {"value": fields["value"] + 30}) for topic, fields in shifted()[1000:]])
    rows = watcher.wrote(500).said("no longer fits 'plant/a'").rows()
    assert len(rows) == 500 and rows[0]["alarm"] and rows[-1]["incident"]
    assert watcher.stop() == 0
    assert "already learned the baseline" in watch(*options).ready().log
    assert status(state)["plant/a"]["readings"] == 1500


@pytest.mark.parametrize("version", ["5", "3.1.1"])
def test_a_retained_flag_holds_from_the_start_and_a_retained_reading_is_left_out(mosquitto, watch, version):
    broker = mosquitto()
    broker.publish([("plant/pump/running", "off"), ("plant/pump/flow", "99")], retain=True)
    watcher = watch(
        broker.url(), "--only-when", "running", "--limits", "1:", "--mqtt-version", version
    ).ready()
    broker.publish([("plant/pump/flow", "0"), ("plant/fan/flow", "0")])
    rows = watcher.wrote(2).rows()
    assert [(row["key"], row["alarm"]) for row in rows] == [
        ("plant/pump/flow", False),
        ("plant/fan/flow", True),
    ]


def test_a_hangup_while_it_starts_is_a_reload(mosquitto, watch, tmp_path):
    config = tmp_path / "plant.toml"
    os.mkfifo(config)  # so that `watch` waits here, while it is still reading its options
    watcher = watch(mosquitto().url(), "--config", config)
    with open(config, "w"):
        (later := tmp_path / "later").write_text('direction = "up"')
        later.replace(config)
        watcher.process.send_signal(signal.SIGHUP)
    assert watcher.said("reloaded").stop() == 0
