import pytest

from tests import needs
from tests.watch.rig import Mosquitto, Watch


@pytest.fixture
def processes():
    started = []
    yield started
    for owner in started:
        owner.process.kill()
        owner.process.wait()


@pytest.fixture
def mosquitto(tmp_path, processes):
    """Starts a broker, with any further lines of configuration."""
    needs.extra("mqtt", "paho")
    program = needs.program("mosquitto")
    return lambda *settings: processes.append(Mosquitto(program, tmp_path, *settings)) or processes[-1]


@pytest.fixture
def watch(tmp_path, processes):
    """Starts a watcher with a state."""

    def start(url, *options, env=None):
        processes.append(Watch(tmp_path, url, "--state", tmp_path / "state", *options, env=env))
        return processes[-1]

    return start
