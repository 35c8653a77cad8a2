"""Nothing is lost or learned twice, whatever befalls the watcher or the broker."""

import json
import os
import select
import signal
import socket
import sys
import threading
import time

import numpy as np
import pytest

from online_markov import Fleet
from online_markov.io.batch import Batch
from online_markov.io.rows import frame
from tests import needs
from tests.fleet.feeds import interleaved
from tests.watch.feeds import readings
from tests.watch.rig import RabbitMQ, Watch


def learned(tmp_path):
    with Fleet(store=tmp_path / "state") as fleet:
        return {key: fleet[key].counts["readings"] for key in fleet}


def test_three_kills_and_a_broker_restart_change_no_verdict(mosquitto, watch, tmp_path):
    names, values, times = interleaved(20_000, 10)
    keys = np.array([f"plant/{name}" for name in names], object)
    messages = [
        (key, {"time": t, "value": None if np.isnan(x) else x})
        for key, t, x in zip(keys, times.tolist(), values.tolist(), strict=True)
    ]
    broker = mosquitto()
    options = broker.url(), "--checkpoint-every", "1s", "--silent-after", "never"
    watcher = watch(*options).ready()
    for part, mishap in enumerate(["kill", "kill", "restart", "kill", None]):
        sender = threading.Thread(target=broker.publish, args=[messages[part * 4_000 :][:4_000]])
        sender.start()
        watcher.reached(times[part * 4_000 + 2_400])
        if mishap == "kill":
            watcher.stop(signal.SIGKILL)
            watcher = watch(*options).ready()
        if mishap == "restart":  # with readings both queued and unacknowledged
            watcher.process.send_signal(signal.SIGSTOP)
            sender.join()
            broker.stop()
            watcher.process.send_signal(signal.SIGCONT)
            broker.start()
            watcher.said("watching", 2)
        sender.join()
    assert watcher.reached(times[-1]).stop() == 0

    undisturbed = Fleet()
    wanted = frame(Batch(keys, times, values), undisturbed.update_many(keys, values, times))
    assert wanted["alarm"].any()
    lines = watcher.out.read_text().splitlines()
    assert list(dict.fromkeys(lines)) == wanted.write_ndjson().splitlines()  # a repeated row is identical
    with Fleet(store=tmp_path / "state") as fleet:
        assert all(fleet[key].to_bytes() == undisturbed[key].to_bytes() for key in undisturbed)


def test_a_clean_stop_repeats_nothing_even_without_times(mosquitto, watch, tmp_path):
    broker = mosquitto()
    watcher = watch(broker.url()).ready()
    broker.publish(("plant/a", str(i)) for i in range(5000))
    assert watcher.wrote(1).stop() == 0
    broker.publish([("plant/a", "5000")])  # while nobody watches
    watcher = watch(broker.url()).ready().wrote(5001)
    assert watcher.stop(signal.SIGINT) == 0
    assert [row["value"] for row in watcher.rows()] == list(range(5001))
    assert learned(tmp_path) == {"plant/a": 5001}


def test_a_reading_sent_twice_is_learned_once_but_a_clock_may_repeat(mosquitto, watch):
    broker = mosquitto()
    broker.publish(readings([99]), retain=True)
    watcher = watch(broker.url()).ready()
    broker.publish(readings([1, 2, 2]))
    watcher.wrote(2).stop()
    watcher = watch(broker.url()).ready()
    broker.publish([*readings([1, 0]), ("plant/a", {"time": 1_700_000_002, "value": 7})])
    watcher.wrote(4).stop()
    assert [row["value"] for row in watcher.rows()] == [1, 2, 0, 7]
    assert "already seen: 1," in watcher.log


def test_a_sensor_that_outpaces_its_clock_keeps_its_equal_readings_across_a_kill(mosquitto, watch, tmp_path):
    values = [1, 2, *np.random.default_rng(0).integers(3, size=98).tolist()]
    messages = [("plant/a", {"time": 1_700_000_000 + i // 10, "value": x}) for i, x in enumerate(values)]
    broker = mosquitto()
    watcher = watch(broker.url()).ready()
    broker.publish(messages[:45])
    watcher.wrote(45).process.send_signal(signal.SIGSTOP)
    broker.publish(messages[45:55])
    watcher.stop(signal.SIGKILL)
    watcher = watch(broker.url(), "--checkpoint-every", "1h").ready()
    broker.publish(messages[55:58])
    watcher.reached(1_700_000_005)
    broker.stop()  # it will send again what has been learned but not acknowledged
    broker.start()
    watcher.said("watching", 2)
    broker.publish([*messages[58:], *readings([99], "plant/b")])
    assert watcher.reached(1_700_000_099).stop() == 0
    assert learned(tmp_path) == {"plant/a": 100, "plant/b": 1}


def test_skipped_messages_are_counted_and_acknowledged(mosquitto, watch):
    broker = mosquitto()
    watcher = watch(broker.url()).ready()
    broker.publish([("plant/a", "{"), ("plant/a", b"\xff"), ("plant/a", "1" * 5_000_000)])
    assert watcher.said("over 65,536 bytes").stop() == 0
    assert "not being valid JSON: 1\n" in watcher.log and "not being UTF-8 text: 1\n" in watcher.log
    watcher = watch(broker.url()).ready()
    broker.publish(readings([1]), qos=0)
    watcher.wrote(1).stop()
    assert "skipped" not in watcher.log


def test_a_wrong_topic_and_field_can_be_corrected(mosquitto, watch):
    broker = mosquitto()
    watch(broker.url("old"), "--value", "typo").ready().stop()
    watcher = watch(broker.url("new")).ready()
    broker.publish(readings([1], "old") + readings([2], "new"))
    assert [row["key"] for row in watcher.wrote(1).rows()] == ["new"]


def test_it_waits_for_a_broker_and_says_if_the_session_is_gone(mosquitto, watch):
    broker = mosquitto("persistence false")
    watch(broker.url()).ready().stop()
    broker.stop()
    watcher = watch(broker.url()).said("cannot reach", 3)
    pauses = [float(line.split()[-2]) for line in watcher.log.splitlines() if "trying again" in line]
    assert pauses[2] > pauses[0]
    broker.start()
    watcher.said("kept no session").ready()
    broker.stop()
    assert watcher.said("lost the connection").stop() == 0


def test_silence_is_an_event_once_and_pauses_while_disconnected(mosquitto, watch, tmp_path):
    broker = mosquitto()
    options = broker.url(), "--silent-after", "2s", "--alarms-only"
    watcher = watch(*options).ready()
    broker.publish(readings([1]))
    time.sleep(0.3)
    broker.stop()
    time.sleep(3)
    broker.start()
    watcher.said("watching", 2)
    time.sleep(0.3)
    assert watcher.rows() == []
    watcher.wrote(1).stop()
    watcher = watch(*options).ready()
    broker.publish(readings([1], "plant/b"))
    watcher.wrote(2).stop()
    events = [(row["key"], row["reason"], row["alarm"], row["value"]) for row in watcher.rows()]
    assert events == [("plant/a", "silent", True, None), ("plant/b", "silent", True, None)]
    with Fleet(store=tmp_path / "state") as fleet:
        assert fleet["plant/a"].counts == {"readings": 1, "missing": 0, "disordered": 0, "incidents": 1}


@pytest.mark.skipif(sys.platform != "linux", reason="reads the memory in use from /proc")
def test_a_burst_does_not_gather_in_memory(mosquitto, watch):
    broker = mosquitto()
    watcher = watch(broker.url()).ready()
    broker.publish(readings(range(3000)))
    before = watcher.wrote(3000).peak_megabytes()
    watcher.process.send_signal(signal.SIGSTOP)
    broker.publish(("plant/a", {"value": i, "padding": "x" * 50_000}) for i in range(2000))  # 100 MB
    watcher.process.send_signal(signal.SIGCONT)
    assert watcher.wrote(5000).peak_megabytes() < before + 40


def paced(messages, per_second):
    start = time.monotonic()
    for number, message in enumerate(messages):
        time.sleep(max(0.0, start + number / per_second - time.monotonic()))
        yield message


@pytest.mark.parametrize("version", ["5", "3.1.1"])
def test_a_kill_loses_nothing_on_mosquittos_defaults(mosquitto, watch, tmp_path, version):
    """Its queue holds 1,000 messages, counting those that are sent but not acknowledged."""
    broker = mosquitto(defaults=True)
    options = broker.url(), "--mqtt-version", version
    broker.publish([("plant/a", "-1")], retain=True)
    watcher = watch(*options).ready()
    for first in range(0, 2000, 500):
        broker.publish(("plant/a", str(i)) for i in range(first, first + 500))
        watcher.wrote(first + 400)
    watcher.stop(signal.SIGKILL)
    broker.publish(("plant/a", str(i)) for i in range(2000, 2800))
    watcher = watch(*options)
    watcher.wait(lambda: b'"value":2799.0' in watcher.out.read_bytes(), "the last reading").stop()
    # Though they have no times, those that are written twice are written the same.
    rows = [json.loads(line) for line in dict.fromkeys(watcher.out.read_text().splitlines())]
    assert [row["value"] for row in rows] == list(range(2800))
    assert learned(tmp_path) == {"plant/a": 2800}
    assert f"(p{5 if version == '5' else 2}, c0" in broker.log  # how mosquitto logs the protocol


def test_kills_lose_nothing_on_rabbitmq(watch, own, tmp_path):
    needs.extra("mqtt", "paho")
    broker = own(RabbitMQ(needs.program("rabbitmq-server"), tmp_path))
    heard = broker.listen("rows/#")
    options = broker.url(), "--publish", "rows/{key}", "--checkpoint-every", "1s"
    watcher = watch(*options).ready()
    sender = threading.Thread(target=broker.publish, args=[paced(readings(range(3000)), 1000)])
    sender.start()
    for reached, version in (500, "3.1.1"), (2000, "5"):
        watcher.reached(1_700_000_000 + reached).stop(signal.SIGKILL)
        watcher = watch(*options, "--mqtt-version", version).ready()
    sender.join()
    watcher.wait(lambda: heard() and heard()[-1][1]["value"] == 2999, "the last row")
    assert watcher.stop() == 0
    assert learned(tmp_path) == {"plant/a": 3000}
    assert list(dict.fromkeys(row["value"] for _, row in heard())) == list(range(3000))


def test_a_broker_with_a_small_window_does_not_hold_things_up(mosquitto, watch):
    broker = mosquitto("max_inflight_messages 2")  # which it applies to MQTT 3.1.1
    watcher = watch(broker.url(), "--mqtt-version", "3.1.1", "--checkpoint-every", "1h").ready()
    broker.publish(readings(range(300)))
    watcher.wrote(300)


def test_messages_are_taken_while_scoring_is_blocked(mosquitto, own, tmp_path):
    """Nobody reads the rows at first, and meanwhile more arrives than the broker's queue holds."""
    broker = mosquitto(defaults=True)
    os.mkfifo(tmp_path / "rows.jsonl")
    with open(tmp_path / "rows.jsonl", "r+b", buffering=0) as pipe:
        own(Watch(tmp_path, broker.url(), "--mqtt-version", "3.1.1")).ready()
        broker.publish(paced(readings(range(1800)), 600))
        lines = 0
        while lines < 1800:
            assert select.select([pipe], [], [], 60)[0]
            lines += pipe.read(2**16).count(b"\n")


@pytest.mark.parametrize("answer", [b"\x20\x02\x00\x01", b""], ids=["refuses", "hangs up"])
def test_a_broker_without_mqtt_5_gets_mqtt_3(watch, answer):
    """This mock reads the protocol level from each CONNECT packet."""
    needs.extra("mqtt", "paho")
    levels = []
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(60)
        watch(f"mqtt://127.0.0.1:{server.getsockname()[1]}/a")
        for _ in range(2):
            with server.accept()[0] as client:
                levels.append(client.recv(100).partition(b"MQTT")[2][0])
                client.sendall(answer)
    assert levels == [5, 4]


@pytest.mark.parametrize("setting", ["queue_qos0_messages", "upgrade_outgoing_qos"])
def test_qos_0_is_warned_of_and_the_named_settings_keep_it(mosquitto, watch, setting):
    broker = mosquitto(f"{setting} true")
    watcher = watch(broker.url()).ready()
    broker.publish(readings([1]), qos=0)
    watcher.wrote(1).stop()
    assert (setting in watcher.log) == (setting == "queue_qos0_messages")
    broker.publish(readings([2]), qos=0)
    watch(broker.url()).wrote(2)


def test_a_deleted_state_does_not_inherit_the_old_journal(mosquitto, watch, state, tmp_path):
    broker = mosquitto()
    watcher = watch(broker.url()).ready()
    broker.publish(readings([1]))
    watcher.wrote(1).stop(signal.SIGKILL)
    state.unlink()
    assert watch(broker.url()).said("left by another state").ready().stop() == 0
    assert learned(tmp_path) == {}


def test_a_deleted_journal_costs_only_what_was_in_it(mosquitto, watch, tmp_path):
    broker = mosquitto()
    for number in 1, 2:
        watcher = watch(broker.url()).ready()
        broker.publish(readings([number]))
        assert watcher.wrote(number).stop() == 0
        (tmp_path / "state-watch").unlink()
    assert learned(tmp_path) == {"plant/a": 2}
