"""`watch` beside a bare MQTT client, on a local mosquitto. Run with `python -m benchmarks.watch`."""

import json
import multiprocessing
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path

import numpy as np
from paho.mqtt import client as mqtt

from tests.watch.rig import Mosquitto, Watch

SENSORS, BACKLOG, ROUNDS = 100, 60_000, 2
PACE, PACED_SECONDS = 1_000, 35  # long enough to hold a checkpoint


def backlog(number):
    values = np.random.default_rng(number).normal(20, 1, BACKLOG).round(3).tolist()
    start = 1_700_000_000 + number * BACKLOG
    return [(f"plant/{i % SENSORS}", {"time": start + i, "value": x}) for i, x in enumerate(values)]


def bare_client(broker, lean, afresh=False):
    """Subscribed as the watcher is, but parsing only. Its session outlives it."""
    client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, f"bare{lean}", protocol=mqtt.MQTTv5)
    properties = mqtt.Properties(mqtt.PacketTypes.CONNECT)
    properties.ReceiveMaximum, properties.SessionExpiryInterval = 65_535, 3_600
    client.connect("127.0.0.1", broker.port, clean_start=afresh, properties=properties)
    return client


def drain_bare(broker, lean):
    """By paho's own loop, or by the leanest: one that only reads."""
    parsed, client = [], bare_client(broker, lean)

    def parse(_, __, message):
        parsed.append(json.loads(message.payload))
        if len(parsed) == BACKLOG:
            client.disconnect()

    client.on_message = parse
    start = time.perf_counter()
    if lean:
        while client.socket():
            select.select([client.socket()], [], [])
            client.loop_read()
            client.loop_write()
    else:
        client.loop_forever()
    return time.perf_counter() - start


def subscribe_bare(broker, lean):
    client = bare_client(broker, lean, afresh=True)
    client.on_subscribe = lambda *_: client.disconnect()
    client.subscribe("plant/#", qos=1)
    client.loop_forever()


def rates(broker, folder):
    """The clients drain the same backlog in turn, so that the publisher limits neither."""
    options = folder, broker.url(), "--state", folder / "state"
    Watch(*options).ready().stop()
    ours, theirs = [], {False: [], True: []}
    for number in range(ROUNDS):
        for lean in theirs:
            subscribe_bare(broker, lean)
        broker.publish(backlog(number))
        for lean, times in theirs.items():
            times.append(drain_bare(broker, lean))
        watcher = Watch(*options)
        try:
            # The clock starts at the first rows, which leaves out start-up, and those rows too.
            left = (number + 1) * BACKLOG - watcher.wrote(number * BACKLOG + 1).count
            start = time.perf_counter()
            watcher.wrote((number + 1) * BACKLOG).process.terminate()
            watcher.said("readings:")  # the last checkpoint and acknowledgements count
            ours.append((time.perf_counter() - start) * BACKLOG / left)
        finally:
            watcher.stop(signal.SIGKILL)
    print(f"{BACKLOG:,} messages over {SENSORS} sensors, QoS 1")
    print(f"  watch --state               {BACKLOG / min(ours):8,.0f} a second")
    for lean, name in (False, "loop_forever"), (True, "a lean loop"):
        best = min(theirs[lean])
        print(f"  bare client, {name:14} {BACKLOG / best:8,.0f} a second (watch: {best / min(ours):.2f}x)")


def publish_paced(broker):
    def messages():
        start = time.perf_counter()
        for i, x in enumerate(np.random.default_rng(9).normal(20, 1, PACE * PACED_SECONDS).tolist()):
            time.sleep(max(0.0, start + i / PACE - time.perf_counter()))
            yield f"paced/{i % SENSORS}", {"time": time.time(), "value": x}

    broker.publish(messages())


def delays(broker, folder):
    """Each message carries the time of its publication, and its row is read from the watcher's stdout."""
    command = [sys.executable, "-m", "online_markov.cli", "watch", broker.url("paced/#"), "--format", "jsonl"]
    command += ["--state", folder / "paced"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as watcher:
        try:
            next(line for line in watcher.stderr if b"watching" in line)
            sender = multiprocessing.get_context("fork").Process(target=publish_paced, args=[broker])
            sender.start()
            rows = [(watcher.stdout.readline(), time.time()) for _ in range(PACE * PACED_SECONDS)]
            sender.join()
        finally:
            watcher.kill()
    waits = [at - datetime.fromisoformat(json.loads(row)["time"]).timestamp() for row, at in rows]
    median, high, most = 1e3 * np.percentile(waits, [50, 99, 100])
    print(f"From publication to row, at {PACE:,} messages a second")
    print(f"  median {median:.1f} ms, 99th percentile {high:.1f} ms, longest {most:.0f} ms")


if __name__ == "__main__":
    program = (
        shutil.which("mosquitto") or shutil.which("/usr/sbin/mosquitto") or sys.exit("install mosquitto")
    )
    with tempfile.TemporaryDirectory() as name:
        broker = Mosquitto(program, Path(name))
        try:
            rates(broker, Path(name))
            delays(broker, Path(name))
        finally:
            broker.stop()
