"""Start a local mosquitto, publish a boiler's temperature with a fault in it, and show the alarm.

It needs the mosquitto program and the `mqtt` extra.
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

READINGS, FAULT = 2_000, 1_800


def boiler():
    """One message a minute. At reading 1,800 a valve sticks open."""
    rng, level, start = np.random.default_rng(0), 0.0, time.time() // 60 * 60 - 60 * READINGS
    for i in range(READINGS):
        level = 0.9 * level + rng.normal(0, 0.2)
        yield json.dumps({"time": start + 60 * i, "value": round(70 + level + 6 * (i >= FAULT), 2)})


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


def main(mosquitto, folder):
    from paho.mqtt import client as mqtt

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    settings = folder / "mosquitto.conf"
    settings.write_text(f"listener {port} 127.0.0.1\nallow_anonymous true\nmax_queued_messages 0\n")
    options = [f"mqtt://127.0.0.1:{port}/plant/#", "--alarms-only", "--format", "jsonl"]
    watch = [sys.executable, "-m", "online_markov.cli", "watch", *options, "--state", folder / "plant.state"]

    with running([mosquitto, "-c", settings], " running"), running(watch, "watching") as watcher:
        sensor = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
        sensor.connect("127.0.0.1", port)
        sensor.loop_start()
        for payload in boiler():
            sensor.publish("plant/boiler", payload, qos=1)
        alarm = json.loads(watcher.stdout.readline())
        sensor.disconnect()
        sensor.loop_stop()
    print("{time}  {key}: {reason}, {value} where {low:.1f} to {high:.1f} was expected".format(**alarm))


if __name__ == "__main__":
    program = shutil.which("mosquitto") or shutil.which("/usr/sbin/mosquitto")
    if not program or not importlib.util.find_spec("paho"):
        print("Skipped: this example needs mosquitto, and pip install '.[mqtt]'.")
    else:
        with tempfile.TemporaryDirectory() as folder:
            main(program, Path(folder))
