import contextlib

import pytest

from tests import needs
from tests.watch.rig import Hook, Mosquitto, Watch


@pytest.fixture
def own():
    """Takes a process or server, and closes it when the test ends."""
    with contextlib.ExitStack() as stack:
        yield lambda thing: stack.enter_context(contextlib.closing(thing))


@pytest.fixture
def mosquitto(tmp_path, own):
    """Starts a broker, with any further lines of configuration."""
    needs.extra("mqtt", "paho")
    program = needs.program("mosquitto")
    return lambda *settings, **options: own(Mosquitto(program, tmp_path, *settings, **options))


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def watch(tmp_path, state, own):
    """Starts a watcher with a state."""
    return lambda url, *options, env=None: own(Watch(tmp_path, url, "--state", state, *options, env=env))


@pytest.fixture
def hook(own):
    return own(Hook())
