"""The pipe in docs/spark.md, run with kcat against librdkafka's mock cluster. That is not a real broker."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from tests import needs
from tests.watch.rig import until

ROOT = Path(__file__).parents[2]
RECIPE = re.search(r"```bash\n(.*?)```", (ROOT / "docs/spark.md").read_text(), re.S)[1]


class MockCluster:
    """It lives inside a kcat producer, for as long as that does."""

    def __init__(self, kcat):
        self._kcat = kcat
        options = "-P", "-b", "127.0.0.1", "-t", "readings", "-X", "test.mock.num.brokers=1"
        self._host = subprocess.Popen(
            [kcat, *options], stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )
        self.address = re.search(r"127\.0\.0\.1:\d+", self._host.stderr.readline())[0]

    def send(self, numbers):
        messages = ({"sensor": f"s{i % 3}", "time": 1_700_000_000 + i, "value": i} for i in numbers)
        lines = "".join(f"{message['sensor']}|{json.dumps(message)}\n" for message in messages)
        command = self._kcat, "-P", "-b", self.address, "-t", "readings", "-K", "|"
        subprocess.run(command, input=lines, text=True, check=True, timeout=120)

    def stop(self):
        if self._host.poll() is None:
            self._host.kill()
            self._host.communicate()


@pytest.fixture
def cluster():
    cluster = MockCluster(needs.program("kcat"))
    yield cluster
    cluster.stop()


@pytest.fixture
def start_pipe(cluster, tmp_path):
    """Starts the recipe, with every row added to rows.jsonl."""
    command = f"'{sys.executable}' -m online_markov.cli"
    script = RECIPE.replace("broker:9092", cluster.address).replace("online-markov", command)
    script = script.replace("--alarms-only", "--format jsonl >> rows.jsonl")
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    pipes = []

    def start(option=""):
        lines = script.replace("kcat", f"kcat {option}")
        pipes.append(
            subprocess.Popen(["bash", "-c", lines], cwd=tmp_path, env=environment, start_new_session=True)
        )
        return pipes[-1]

    yield start
    for pipe in pipes:
        if pipe.poll() is None:
            os.killpg(pipe.pid, signal.SIGKILL)
            pipe.wait()


def test_a_restart_repeats_nothing_and_a_lost_broker_is_a_failure(cluster, start_pipe, tmp_path):
    rows = tmp_path / "rows.jsonl"
    cluster.send(range(1_500))
    assert start_pipe("-e").wait(120) == 0  # with -e, kcat stops at the end of the topic

    cluster.send(range(1_500, 2_000))
    pipe = start_pipe()
    until(lambda: rows.read_text().count("\n") >= 2_000, "the later rows")
    cluster.stop()
    assert pipe.wait(120) == 1
    assert sorted(pl.read_ndjson(rows)["value"]) == list(range(2_000))
