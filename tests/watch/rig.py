"""A real mosquitto on a free loopback port, a publisher, and the watcher as a process of its own."""

import getpass
import json
import os
import signal
import socket
import subprocess
import sys
import time
from datetime import datetime
from pathlib import Path


def until(holds, what, seconds=120):
    give_up = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < give_up, f"gave up waiting for {what}"
        time.sleep(0.02)


class Mosquitto:
    """Keeps its sessions on disk and never drops a queued message, unless `settings` say otherwise."""

    def __init__(self, program, folder, *settings):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self._command, self._log = [program, "-c", folder / "mosquitto.conf"], folder / "mosquitto.log"
        lines = [f"user {getpass.getuser()}", "persistence true", f"persistence_location {folder}/"]
        lines += ["max_queued_messages 0", "set_tcp_nodelay true", "allow_anonymous true"]
        lines += [f"listener {self.port} 127.0.0.1", *settings]
        self._command[-1].write_text("\n".join(lines) + "\n")
        self.start()

    def url(self, topic="plant/#"):
        return f"mqtt://127.0.0.1:{self.port}/{topic}"

    def start(self):
        with open(self._log, "w") as log:
            self.process = subprocess.Popen(self._command, stderr=log)
        until(lambda: " running" in self._log.read_text() or self.process.poll() is not None, "mosquitto")
        assert self.process.poll() is None, self._log.read_text()

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def connect(self, login=None, ca_file=None):
        from paho.mqtt import client as mqtt

        client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, protocol=mqtt.MQTTv5)
        if login:
            client.username_pw_set(*login)
        if ca_file:
            client.tls_set(str(ca_file))
        client.connect("127.0.0.1", self.port)
        client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while not client.is_connected():
            assert client.loop() == 0
        return client

    def publish(self, messages, qos=1, retain=False, **login):
        """Send (topic, payload) pairs, and return when the broker has them. A dict goes as JSON."""
        client, waiting = self.connect(**login), set()
        client.on_publish = lambda _, __, mid, *___: waiting.discard(mid)
        for topic, payload in messages:
            payload = json.dumps(payload) if isinstance(payload, dict) else payload
            if not (sent := client.publish(topic, payload, qos, retain)).is_published():
                waiting.add(sent.mid)
            while len(waiting) >= 20:
                assert client.loop() == 0
        while waiting:
            assert client.loop() == 0
        client.disconnect()


class Watch:
    """`online-markov watch`, writing JSON Lines to `folder/rows.jsonl`."""

    def __init__(self, folder, url, *options, env=None):
        self.out, self._log = folder / "rows.jsonl", folder / f"watch-{time.monotonic_ns()}.log"
        self._read = self.count = 0
        command = [sys.executable, "-m", "online_markov.cli", "watch", url, "--out", self.out, *options]
        with open(self._log, "w") as log:
            self.process = subprocess.Popen(command, stderr=log, env=os.environ | (env or {}))

    @property
    def log(self):
        return self._log.read_text()

    def wait(self, holds, what):
        until(lambda: holds() or self.process.poll() is not None, what)
        assert holds(), self.log
        return self

    def said(self, text, times=1):
        return self.wait(lambda: self.log.count(text) >= times, repr(text))

    def ready(self):
        return self.said("watching")

    def wrote(self, count):
        """Wait until the file has this many rows."""

        def enough():
            with open(self.out, "rb") as file:
                file.seek(self._read)
                self.count += file.read().count(b"\n")
                self._read = file.tell()
            return self.count >= count

        return self.wait(enough, f"{count} rows")

    def reached(self, seconds):
        """Wait until the last row is of this time or later."""

        def late_enough():
            with open(self.out, "rb") as file:
                file.seek(max(0, self.out.stat().st_size - 1000))
                lines = file.read().split(b"\n")[1:-1]
            return lines and datetime.fromisoformat(json.loads(lines[-1])["time"]).timestamp() >= seconds

        return self.wait(late_enough, f"the time {seconds}")

    def peak_megabytes(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6

    def rows(self):
        return [json.loads(line) for line in self.out.read_bytes().split(b"\n")[:-1]]

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(60)
