"""Real brokers on free loopback ports, a publisher, a webhook, and the watcher as a process of its own."""

import contextlib
import getpass
import json
import os
import select
import signal
import socket
import subprocess
import threading
import time
from datetime import datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from tests.watch.forked import Forked


def until(holds, what, seconds=120):
    give_up = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < give_up, f"gave up waiting for {what}"
        time.sleep(0.02)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Broker:
    """A broker's process, which listens on `port`."""

    def url(self, topic="plant/#"):
        return f"mqtt://127.0.0.1:{self.port}/{topic}"

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def close(self):
        self.process.kill()
        self.process.wait()

    def listen(self, topic):
        """A function that gives the (topic, JSON) pairs published there so far."""
        client, heard, subscribed = self.connect(), [], []
        client.on_message = lambda _, __, message: heard.append((message.topic, json.loads(message.payload)))
        client.on_subscribe = lambda *_: subscribed.append(True)
        client.subscribe(topic, qos=1)
        while not subscribed:
            assert client.loop() == 0

        def so_far():
            while select.select([client.socket()], [], [], 0.01)[0]:
                assert client.loop(0) == 0
            return heard

        return so_far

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


class Mosquitto(Broker):
    """Keeps its sessions on disk and never drops a queued message, unless it is left on its `defaults`."""

    def __init__(self, program, folder, *settings, defaults=False):
        self.port = free_port()
        self._command = [program, "-c", folder / "mosquitto.conf"]
        self._log = folder / "mosquitto.log"
        lines = [f"user {getpass.getuser()}", "allow_anonymous true"]
        if not defaults:
            lines += ["persistence true", f"persistence_location {folder}/"]
            lines += ["max_queued_messages 0", "set_tcp_nodelay true"]
        lines += [f"listener {self.port} 127.0.0.1", *settings]
        self._command[-1].write_text("\n".join(lines) + "\n")
        self.start()

    @property
    def log(self):
        return self._log.read_text()

    def start(self):
        with open(self._log, "w") as log:
            self.process = subprocess.Popen(self._command, stderr=log)
        until(lambda: " running" in self.log or self.process.poll() is not None, "mosquitto")
        assert self.process.poll() is None, self.log


class RabbitMQ(Broker):
    """Its MQTT plugin on its defaults, which leave at most 10 messages unacknowledged."""

    def __init__(self, program, folder):
        self.port = free_port()
        settings = ["listeners.tcp = none", f"mqtt.listeners.tcp.default = 127.0.0.1:{self.port}"]
        settings += ["distribution.listener.interface = 127.0.0.1"]
        (folder / "rabbitmq.conf").write_text("\n".join(settings) + "\n")
        (folder / "plugins").write_text("[rabbitmq_mqtt].\n")
        env = os.environ | {
            "PATH": f"{Path(program).parent}{os.pathsep}{os.environ['PATH']}",  # its Erlang is beside it
            "HOME": str(folder),
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": str(free_port()),
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_NODENAME": "rabbit@localhost",
            "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(folder / "data"),
            "RABBITMQ_LOGS": "-",
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+sbwt none +sbwtdcpu none +sbwtdio none",  # no spinning
        }
        # Erlang would otherwise start its name server as a daemon, which outlives the test.
        self._names = subprocess.Popen(["epmd"], env=env)
        with open(log := folder / "rabbitmq.log", "w") as file:
            self.process = subprocess.Popen([program], stdout=file, stderr=file, env=env, process_group=0)
        try:
            until(
                lambda: "startup complete" in log.read_text() or self.process.poll() is not None,
                "RabbitMQ",
                seconds=600,
            )
            assert self.process.poll() is None, log.read_text()
        except BaseException:
            self.close()
            raise

    def close(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self._names.kill()
        self._names.wait()
        self.process.wait()


class Hook(HTTPServer):
    """A webhook's receiver. It refuses connections until `start`. `answer(body)` gives each status."""

    def __init__(self, answer=lambda body: 200):
        super().__init__(("127.0.0.1", 0), _Handler, bind_and_activate=False)
        self.server_bind()
        self.url = f"http://127.0.0.1:{self.server_port}/alarms"
        self.answer = answer
        self.taken = []
        self.requests = []
        self._started = False

    def start(self):
        self._started = True
        self.server_activate()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def handle_error(self, *_):
        """A watcher that is killed leaves its request unfinished."""

    def close(self):
        if self._started:
            self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(self)
        if (status := self.server.answer(body)) == 200:
            self.server.taken.append(body)
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def do_GET(self):
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


class Watch:
    """`online-markov watch`, writing JSON Lines to `folder/rows.jsonl`."""

    def __init__(self, folder, url, *options, env=None):
        self.out, self._log = folder / "rows.jsonl", folder / f"watch-{time.monotonic_ns()}.log"
        self._read = self.count = 0
        self.process = Forked(["watch", url, "--out", self.out, *options], self._log, env or {})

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

    def close(self):
        self.stop(signal.SIGKILL)
