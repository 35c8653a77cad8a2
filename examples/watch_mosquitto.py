"""From a week of history to a running service, as in docs/operating.md, on a local mosquitto.

A boiler's valve sticks open for half an hour. It needs the mosquitto program and the `mqtt` extra.
"""

import contextlib
import importlib.util
import json
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

COMMAND = [sys.executable, "-m", "online_markov.cli"]
CONFIG = Path(__file__).resolve().parent / "service" / "plant.toml"
SHARED = ["--config", CONFIG, "--state", "plant.state", "--events"]  # by `score` and `watch`
WEEK = 7 * 24 * 60  # readings, one a minute
TODAY = 600
FAULT = range(WEEK + 100, WEEK + 130)


def boiler():
    """Its readings, up to now."""
    rng = np.random.default_rng(0)
    start = time.time() // 60 * 60 - 60 * (WEEK + TODAY)
    wander = 0.0
    for i in range(WEEK + TODAY):
        wander = 0.9 * wander + rng.normal(0, 0.2)
        yield {"time": start + 60 * i, "value": round(70 + wander + 8 * (i in FAULT), 2)}


@contextlib.contextmanager
def running(command, ready):
    """A program, from when it has said `ready` until the end of the block."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            said = ""
            while ready not in said:
                said += process.stderr.readline() or sys.exit(said)
            yield process
        finally:
            process.terminate()
            process.communicate()


def learn(history):
    """Make the state from a log whose keys are the topics."""
    with open("history.csv", "w") as file:
        print("topic,time,value", file=file)
        for reading in history:
            print("plant/boiler", reading["time"], reading["value"], sep=",", file=file)
    options = ["--key", "topic", *SHARED]
    subprocess.run([*COMMAND, "score", "history.csv", *options], stdout=subprocess.DEVNULL, check=True)


def publish(port, readings):
    from paho.mqtt import client as mqtt

    sensor = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
    sensor.connect("127.0.0.1", port)
    sensor.loop_start()
    for reading in readings:
        sensor.publish("plant/boiler", json.dumps(reading), qos=1).wait_for_publish()
    sensor.disconnect()
    sensor.loop_stop()


def main(mosquitto):
    readings = list(boiler())
    learn(readings[:WEEK])

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with open("mosquitto.conf", "w") as file:
        print(f"listener {port} 127.0.0.1", "allow_anonymous true", sep="\n", file=file)
    options = [f"mqtt://127.0.0.1:{port}/plant/#", *SHARED, "--format", "jsonl"]

    with (
        running([mosquitto, "-c", "mosquitto.conf"], " running"),
        running([*COMMAND, "watch", *options], "watching") as watcher,
    ):
        publish(port, readings[WEEK:])
        for event in map(json.loads, watcher.stdout):
            print("{time}  {event:8} {reason:12} {message}".format(**event), flush=True)
            if event["event"] == "closed":
                break
    subprocess.run([*COMMAND, "status", "plant.state"], check=True)


if __name__ == "__main__":
    program = shutil.which("mosquitto") or shutil.which("/usr/sbin/mosquitto")
    if not program or not importlib.util.find_spec("paho"):
        print("Skipped: this example needs mosquitto, and pip install '.[mqtt]'.")
    else:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            main(program)
