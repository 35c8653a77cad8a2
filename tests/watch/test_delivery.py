"""Nothing is lost or learned twice, whatever befalls the watcher or the broker."""

import json
import signal
import sys
import threading
import time

import numpy as np
import pytest

from online_markov import Fleet
from online_markov.io.base import ReadOptions
from online_markov.io.batch import Batch
from online_markov.io.rows import frame
from online_markov.stream.messages import Messages
from tests.fleet.feeds import interleaved


def readings(numbers, topic="plant/a"):
    return [(topic, {"time": 1_700_000_000 + i, "value": i}) for i in numbers]


def learned(tmp_path):
    with Fleet(store=tmp_path / "state") as fleet:
        return {key: fleet[key].counts["readings"] for key in fleet}


def test_three_kills_and_a_broker_restart_change_no_verdict(mosquitto, watch, tmp_path):
    names, values, times = interleaved(100_000, 100)
    keys = np.array([f"plant/{name}" for name in names], object)
    messages = [
        (key, {"time": t, "value": None if np.isnan(x) else x})
        for key, t, x in zip(keys, times.tolist(), values.tolist(), strict=True)
    ]
    broker = mosquitto()
    options = broker.url(), "--checkpoint-every", "1s", "--silent-after", "never"
    watcher = watch(*options).ready()
    for part, mishap in enumerate(["kill", "kill", "restart", "kill", None]):
        sender = threading.Thread(target=broker.publish, args=[messages[part * 20_000 :][:20_000]])
        sender.start()
        watcher.reached(times[part * 20_000 + 12_000])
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
    assert wanted["alarm"].sum() > 50
    lines = watcher.out.read_text().splitlines()
    assert len(lines) > 100_000, "no kill came between a row and its checkpoint"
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


def test_rows_are_published_and_not_read_back(mosquitto, watch):
    broker, heard = mosquitto(), []
    listener = broker.connect()
    listener.on_message = lambda _, __, message: heard.append(json.loads(message.payload))
    listener.subscribe("verdicts", qos=1)
    watcher = watch(broker.url("#"), "--publish", "verdicts").ready()
    broker.publish(readings(range(3000)))
    while len(heard) < 3000:
        assert listener.loop() == 0 and watcher.process.poll() is None
    assert watcher.stop() == 0
    assert heard == watcher.rows() and "skipped" not in watcher.log


def test_a_row_that_the_broker_refuses_leaves_its_reading_there(mosquitto, watch, tmp_path):
    (tmp_path / "acl").write_text("topic readwrite plant/#\n")
    broker = mosquitto(f"acl_file {tmp_path}/acl")
    watcher = watch(broker.url(), "--publish", "verdicts", "--checkpoint-every", "0.1s").ready()
    broker.publish(readings([1]))
    assert watcher.process.wait(60) == 1 and "refused a row for verdicts: Not authorized" in watcher.log
    assert learned(tmp_path) == {}
    watch(broker.url()).ready().wrote(2).stop()
    assert learned(tmp_path) == {"plant/a": 1}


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
        assert fleet["plant/a"].counts == {"readings": 1, "missing": 0, "disordered": 0, "incidents": 0}


@pytest.mark.skipif(sys.platform != "linux", reason="reads the memory in use from /proc")
def test_a_burst_waits_with_the_broker(mosquitto, watch):
    broker = mosquitto()
    watcher = watch(broker.url()).ready()
    broker.publish(readings(range(3000)))
    before = watcher.wrote(3000).peak_megabytes()
    watcher.process.send_signal(signal.SIGSTOP)
    broker.publish(("plant/a", {"value": i, "padding": "x" * 50_000}) for i in range(4000))  # 200 MB
    watcher.process.send_signal(signal.SIGCONT)
    assert watcher.wrote(7000).peak_megabytes() < before + 40


def watch_here(broker, fleet, stop):
    """A watcher in this process, that would take its first timed checkpoint in an hour."""
    from online_markov.stream.broker import parse_url
    from online_markov.stream.watching import Watcher

    watcher = Watcher(fleet, *parse_url(broker.url()), [], None, Messages(ReadOptions()), None, 3600)
    give_up = time.monotonic() + 60
    watcher.run(lambda: stop(watcher.scorer.readings) or time.monotonic() > give_up)
    return watcher.scorer.readings


def test_a_broker_with_a_small_window_does_not_hold_things_up(mosquitto, tmp_path, monkeypatch, caplog):
    broker = mosquitto()
    monkeypatch.setattr("online_markov.stream.watching.WINDOW", 10**6)
    monkeypatch.setattr("online_markov.stream.subscription.WINDOW", 20)  # which mosquitto honours
    with caplog.at_level("INFO"), Fleet(store=tmp_path / "state") as fleet:
        watch_here(broker, fleet, lambda _: "watching" in caplog.text)
        broker.publish(readings(range(200)))
        assert watch_here(broker, fleet, lambda count: count == 200) == 200
