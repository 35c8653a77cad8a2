import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs fork, signals and resource limits")

CRASHES = [sys.executable, "-m", "tests.fleet.crashes"]


def run(*command):
    return subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=300)


def test_fifty_kills_in_a_checkpoint_leave_it_or_the_one_before(tmp_path):
    result = run(*CRASHES, "kills", tmp_path / "fleet.db")
    assert result.returncode == 0, result.stderr
    assert int(result.stdout) >= 5, "too few kills came while the file was being written"


def test_a_limit_on_file_size_loses_nothing(tmp_path):
    result = run(*CRASHES, "full", tmp_path / "fleet.db", "limit")
    assert result.stdout == "whole\n", result.stderr


def test_a_full_disk_loses_nothing(tmp_path):
    # A small disk that only this process sees, and that goes with it.
    on_small_disk = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=16m tmpfs "$0" && "$@"', tmp_path]
    if not shutil.which("unshare") or run(*on_small_disk, "true").returncode:
        pytest.skip("this system does not let a process mount a private disk")
    result = run(*on_small_disk, *CRASHES, "full", tmp_path / "fleet.db", "disk")
    assert result.stdout == "whole\n", result.stderr
