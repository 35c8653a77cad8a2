"""`watch` beside a bare MQTT client on a local mosquitto, and `status` beside loading every detector.

Run with `python -m benchmarks.watch [rates] [delays] [status]`, on Linux.
"""

import json
import multiprocessing
import os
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

from online_markov import Fleet
from tests.watch.rig import Mosquitto, Watch

SENSORS = 100
BACKLOG = 60_000
ROUNDS = 2
PACE = 1_000
PACED_SECONDS = 35  # long enough to hold a checkpoint
STORED_SENSORS = 10_000
STORED_READINGS = 200  # of each, which is past the warm-up
COMMAND = [sys.executable, "-m", "online_markov.cli"]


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
    """Seconds of wall clock and of CPU: by paho's own loop, or by the leanest, which only reads."""
    parsed, client = [], bare_client(broker, lean)

    def parse(_, __, message):
        parsed.append(json.loads(message.payload))
        if len(parsed) == BACKLOG:
            client.disconnect()

    client.on_message = parse
    start = np.array([time.perf_counter(), time.process_time()])
    if lean:
        while client.socket():
            select.select([client.socket()], [], [])
            client.loop_read()
            client.loop_write()
    else:
        client.loop_forever()
    return [time.perf_counter(), time.process_time()] - start


def clocks(watcher):
    """The wall clock, and the seconds of CPU that the watcher has used."""
    fields = Path(f"/proc/{watcher.process.pid}/stat").read_text().rpartition(")")[2].split()
    user, system = map(int, fields[11:13])
    return np.array([time.perf_counter(), (user + system) / os.sysconf("SC_CLK_TCK")])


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
            start = clocks(watcher)
            watcher.wrote((number + 1) * BACKLOG)
            ours.append((clocks(watcher) - start) * BACKLOG / left)
        finally:
            watcher.stop()
    print(f"{BACKLOG:,} messages over {SENSORS} sensors, QoS 1")
    for name, times in ("watch --state", ours), ("paho's loop", theirs[False]), ("a lean loop", theirs[True]):
        wall, cpu = np.min(times, axis=0)
        print(f"  {name:14} {BACKLOG / wall:8,.0f} a second, {1e6 * cpu / BACKLOG:4.0f} µs of CPU each")


def publish_paced(broker):
    def messages():
        start = time.perf_counter()
        for i, x in enumerate(np.random.default_rng(9).normal(20, 1, PACE * PACED_SECONDS).tolist()):
            time.sleep(max(0.0, start + i / PACE - time.perf_counter()))
            yield f"paced/{i % SENSORS}", {"time": time.time(), "value": x}

    broker.publish(messages())


def delays(broker, folder):
    """Each message carries the time of its publication, and its row is read from the watcher's stdout."""
    command = [*COMMAND, "watch", broker.url("paced/#"), "--format", "jsonl"]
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


def status(broker, folder):
    """The whole command, start-up included, against only the loading of the detectors."""
    path = folder / "large"
    keys = np.array([f"large/{i}" for i in range(STORED_SENSORS)], object)
    values = np.random.default_rng(0).normal(20, 1, STORED_SENSORS * STORED_READINGS)
    with Fleet(store=path, max_in_memory=500) as fleet:
        fleet.update_many(keys.repeat(STORED_READINGS), values)
    with Fleet(store=path, max_in_memory=500) as fleet:
        start = time.perf_counter()
        for key in keys:
            fleet[key]
        loading = time.perf_counter() - start

    def show(when):
        times = []
        for _ in range(3):
            start = time.perf_counter()
            table = subprocess.run([*COMMAND, "status", path], capture_output=True, check=True).stdout
            times.append(time.perf_counter() - start)
            assert table.count(b"\n") == STORED_SENSORS + 1
        print(f"  status, {when:20} {min(times):5.2f} s, or {min(times) / loading:.3f} of that")

    print(f"{STORED_SENSORS:,} sensors, whose detectors take {loading:.1f} s to load")
    show("on the store alone")
    watcher = Watch(folder, broker.url("large/#"), "--state", path).ready()
    try:
        show("while watch runs")
    finally:
        watcher.stop(signal.SIGKILL)


if __name__ == "__main__":
    program = (
        shutil.which("mosquitto") or shutil.which("/usr/sbin/mosquitto") or sys.exit("install mosquitto")
    )
    with tempfile.TemporaryDirectory() as name:
        broker = Mosquitto(program, Path(name))
        try:
            for part in rates, delays, status:
                if part.__name__ in sys.argv or len(sys.argv) == 1:
                    part(broker, Path(name))
        finally:
            broker.stop()
