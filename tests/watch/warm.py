"""Importing this loads what `watch` needs. It must not start a thread, which a fork would lose."""

import pytest  # noqa: F401 (each fork imports the main module again)

import online_markov.stream.service.service  # noqa: F401
from online_markov.cli import running

running.warm_up()
