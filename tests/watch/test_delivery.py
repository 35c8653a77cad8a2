"""Rows and events reach their receivers at least once, and in order for each sensor."""

import base64
import json
import signal
import threading
import time
from unittest.mock import MagicMock, Mock

import numpy as np
import pytest

from online_markov.stream.service import outbox
from online_markov.stream.service.database import Database
from online_markov.stream.service.webhook import Endpoint, Webhook, as_slack
from tests import needs
from tests.watch.feeds import events_of, readings, shifted, write_log
from tests.watch.rig import until

SECRET = "correct-horse"


def test_rows_are_published_and_not_read_back(mosquitto, watch):
    broker = mosquitto("max_inflight_messages 5")  # its Receive Maximum
    heard = broker.listen("verdicts")
    watcher = watch(broker.url("#"), "--publish", "verdicts").ready()
    broker.publish(readings(range(2000)))
    assert watcher.wait(lambda: len(heard()) == 2000, "the rows").stop() == 0
    assert [row for _, row in heard()] == watcher.rows()
    assert "skipped" not in watcher.log and "lost the connection" not in watcher.log


@pytest.mark.parametrize("version", ["5", "3.1.1"])
def test_a_broker_limited_to_qos_0_gets_its_rows(mosquitto, watch, version):
    broker = mosquitto("max_qos 0")
    heard = broker.listen("verdicts")
    watcher = watch(broker.url(), "--publish", "verdicts", "--mqtt-version", version).ready()
    broker.publish(readings(range(1500)), qos=0)
    assert watcher.wait(lambda: len(heard()) == 1500, "the rows").stop() == 0
    assert "grants only QoS 0" in watcher.log


def test_one_connection_serves_both_ways_under_the_given_client_id(mosquitto, watch):
    broker = mosquitto()
    watch(broker.url(), "--publish", "verdicts", "--client-id", "line-1").ready().stop()
    assert broker.log.count("New client connected") == 1 and " as line-1 " in broker.log


def test_a_sensors_name_stays_text_in_its_topic(mosquitto, watch):
    broker = mosquitto()
    heard = broker.listen("plant/rows/#")
    watcher = watch(broker.url(), "--key", "id", "--publish", "plant/rows/{key}").ready()
    names = {"a+b#": "a%2Bb%23", "{key} 5%\0": "{key} 5%25%00", "/" * 300: "/" * 98 + "%2F" * 202}
    broker.publish(("plant/a", {"id": name, "value": 1}) for name in names)
    watcher.wait(lambda: len(heard()) == 3, "the rows").stop()
    wanted = [(f"plant/rows/plant/a/{topic}", f"plant/a/{name}") for name, topic in names.items()]
    assert [(topic, row["key"]) for topic, row in heard()] == wanted
    assert "skipped" not in watcher.log


def test_a_row_that_the_broker_refuses_waits_and_delays_no_other_sensor(mosquitto, watch, tmp_path):
    (tmp_path / "acl").write_text("topic readwrite plant/#\ntopic readwrite rows/plant/b\n")
    broker = mosquitto(f"acl_file {tmp_path}/acl")
    heard = broker.listen("rows/#")
    watcher = watch(broker.url(), "--publish", "rows/{key}").ready()
    broker.publish(readings([1, 2]) + readings([3], "plant/b"))
    watcher.said("refused to publish to rows/{key}: Not authorized").wait(heard, "the allowed row")
    (tmp_path / "acl").write_text("topic readwrite #\n")
    broker.process.send_signal(signal.SIGHUP)
    watcher.wait(lambda: len(heard()) == 3, "the refused rows")
    assert [row["value"] for _, row in heard()] == [3, 1, 2]


def test_a_broker_that_hangs_up_on_a_topic_still_gets_the_others(queue):
    """On MQTT 3.1.1 that is its only way to refuse. This stand-in for a connection ends at such a topic."""
    needs.extra("mqtt", "paho")
    from online_markov.stream.service.publisher import Publisher, Topics

    queue.add([(key, key.encode()) for key in ["a", "forbidden", "b", "forbidden", "a"]])
    publisher = Publisher(queue, Topics("out/{key}"))
    connections = 0
    while queue.waiting > 2:
        connections += 1
        assert connections < 4
        client = MagicMock()
        client.publish.side_effect = (Mock(mid=number) for number in range(9))
        publisher.start(client, 1, None)
        answered = 0
        for _ in range(9):
            publisher.send(client)
            topics = [call.args[0] for call in client.publish.call_args_list]
            if "out/forbidden" in topics:
                break
            for packet in range(answered, answered := len(topics)):
                client.on_publish(client, None, packet, Mock(is_failure=False), None)
    queue.rewind()
    assert [item.key for item in queue.take(9)] == ["forbidden"] * 2


def test_a_webhook_that_was_down_gets_each_event_once(mosquitto, watch, hook, tmp_path):
    broker = mosquitto()
    url = hook.url.replace("//", f"//ann:{SECRET}@") + f"?token={SECRET}"
    watcher = watch(broker.url(), "--webhook", url).ready()
    broker.publish(shifted())
    watcher.wrote(len(shifted())).said("cannot reach the webhook").stop(signal.SIGKILL)
    assert not any(SECRET.encode() in file.read_bytes() for file in tmp_path.iterdir())

    hook.start()
    watcher = watch(broker.url(), env={"ONLINE_MARKOV_WEBHOOK": url}).ready()
    assert watcher.wait(lambda: hook.taken and hook.taken[-1]["event"] == "closed", "the events").stop() == 0
    assert [event["revision"] for event in hook.taken] == list(range(len(hook.taken)))
    assert hook.taken[0]["event"] == "opened" and hook.taken[-1]["reason"] == "level shift"
    assert {event["id"] for event in hook.taken} == {"plant/a#1"}
    assert hook.requests[0].path == f"/alarms?token={SECRET}"
    assert base64.b64decode(hook.requests[0].headers["Authorization"].split()[1]) == f"ann:{SECRET}".encode()


def test_kills_at_random_moments_lose_no_event(mosquitto, watch, hook, own, tmp_path):
    rng = np.random.default_rng(0)
    values = rng.normal(20, 1, (4000, 6))
    for sensor in range(6):
        for start in range(500 + 40 * sensor, 3800, 400):
            values[start : start + rng.choice([1, 30]), sensor] += rng.uniform(30, 60) * rng.choice([-1, 1])
    messages = [
        (f"plant/{sensor}", {"time": 1_700_000_000 + i, "value": value})
        for (i, sensor), value in zip(np.ndindex(values.shape), values.ravel().tolist(), strict=True)
    ]
    hook.answer = lambda _: time.sleep(0.01) or (503 if rng.random() < 0.05 else 200)
    hook.start()
    broker = mosquitto()
    heard = broker.listen("events/#")
    options = "--events", "--publish", "events/{key}", "--webhook", hook.url, "--silent-after", "never"
    options += "--checkpoint-every", "0.3s"
    watcher = watch(broker.url(), *options).ready()
    for part in np.array_split(np.arange(len(messages)), 6):
        sender = threading.Thread(target=broker.publish, args=[[messages[i] for i in part]])
        sender.start()
        time.sleep(rng.uniform(0, 0.8))
        watcher.stop(signal.SIGKILL)
        sender.join()
        heard()
        watcher = watch(broker.url(), *options).ready()

    wanted = events_of(
        "score", write_log(tmp_path, messages), "--key", "sensor", "--events", "--format", "jsonl"
    )
    assert len(wanted) > 40

    def by_sensor(events):
        """Each sensor's events in the order of their first arrival."""
        return sorted({json.dumps(event): event for event in events}.values(), key=lambda event: event["key"])

    for received in lambda: hook.taken, lambda: [event for _, event in heard()], watcher.rows:
        watcher.wait(lambda: len(by_sensor(received())) >= len(wanted), "the events")  # noqa: B023
        assert by_sensor(received()) == by_sensor(wanted)


@pytest.fixture
def queue(own):
    return outbox.Queue(own(Database()), "webhook")


def deliver(queue, hook, bodies, done):
    queue.add([(body["key"], json.dumps(body).encode()) for body in bodies])
    webhook = Webhook(queue, Endpoint(hook.start().url))
    webhook.start()
    until(done, "the deliveries")
    webhook.stop()
    webhook.check()


def test_an_event_that_is_rejected_holds_back_only_its_own_sensor(queue, hook):
    bodies = [{"key": key, "n": n} for n, key in enumerate("abab")]
    hook.answer = lambda body: 400 if body["n"] == 0 and len(hook.taken) < 2 else 200
    deliver(queue, hook, bodies, lambda: not queue.waiting)
    assert [body["n"] for body in hook.taken] == [1, 3, 0, 2]


def test_a_redirect_is_no_delivery(queue, hook, caplog):
    hook.answer = lambda _: 302
    deliver(queue, hook, [{"key": "a"}], lambda: queue.failures)
    assert queue.waiting == 1 and "answered 302" in caplog.text


def test_a_receiver_that_hangs_is_given_up_on(queue, hook, caplog, monkeypatch):
    monkeypatch.setattr("online_markov.stream.service.webhook._TIMEOUT", 0.1)
    hook.answer = lambda _: time.sleep(0.5) or 200
    deliver(queue, hook, [{"key": "a"}], lambda: queue.failures)
    assert queue.waiting == 1 and "no answer in" in caplog.text


def test_a_full_queue_drops_the_oldest_and_says_so(queue, caplog, monkeypatch):
    monkeypatch.setattr(outbox, "LIMIT", 3)
    queue.add([("a", b"%d" % number) for number in range(5)])
    assert [item.body for item in queue.take(9)] == [b"2", b"3", b"4"]
    assert (queue.waiting, queue.dropped) == (3, 2) and "is full" in caplog.text


@pytest.mark.parametrize(
    "url", ["ftp://h.invalid/S", "h.invalid/S", "http://a:S/x@h.invalid/", "http://h.invalid/S S"]
)
def test_a_bad_webhook_is_refused_without_quoting_it(url):
    with pytest.raises(ValueError) as caught:
        Endpoint(url.replace("S", SECRET))
    assert SECRET not in str(caught.value)


def test_what_may_be_part_of_a_login_is_not_shown_as_the_host():
    assert str(Endpoint("http://ann:1234/x@h.invalid/")) == "the webhook"
    assert str(Endpoint("https://ann:x@h.invalid:8443/token")) == "the webhook at h.invalid:8443"


def test_a_sensors_name_cannot_mention_a_chat_channel():
    assert as_slack({"message": "<!channel> & co jumped."})["text"] == "&lt;!channel&gt; &amp; co jumped."
