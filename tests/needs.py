"""Tests of real components skip where one is missing, or fail if ONLINE_MARKOV_REQUIRE_ALL=1."""

import importlib.util
import os
import shutil

import pytest


def need(present, reason):
    """Go on only if `present`. Works in a test, in a fixture and at the top of a module."""
    __tracebackhide__ = True
    if present:
        return
    if os.environ.get("ONLINE_MARKOV_REQUIRE_ALL") == "1":
        pytest.fail(f"{reason}, and ONLINE_MARKOV_REQUIRE_ALL=1", pytrace=False)
    pytest.skip(reason, allow_module_level=True)


def program(*names):
    """The path of the first of these programs that is installed."""
    __tracebackhide__ = True
    folders = os.pathsep.join([*os.get_exec_path(), "/usr/sbin"])  # where Debian puts servers
    path = next(filter(None, (shutil.which(name, path=folders) for name in names)), None)
    need(path, f"{names[0]} is not installed")
    return path


def extra(name, *modules):
    """Go on only if the modules that the extra `name` installs are there."""
    __tracebackhide__ = True
    for module in modules:
        need(importlib.util.find_spec(module), f"{module} is not installed: pip install '.[{name}]'")
