import subprocess
import sys
from pathlib import Path

import pytest

from tests import needs

EXAMPLES = Path(__file__).parent.parent / "examples"
SAYS = {
    "alarm_pipeline.py": "700, 1900, 3200",
    "find_the_order.py": "order 2 gains +",
    "live_loop.py": "level shift",
    "several_channels.py": "broken relation",
    "watch_mosquitto.py": "spike",
}


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.name)
def test_example_runs(path, tmp_path):
    if "mosquitto" in path.name:
        needs.program("mosquitto")
    quick = ["--quick"] if "--quick" in path.read_text(encoding="utf-8") else []
    done = subprocess.run(
        [sys.executable, path, *quick], cwd=tmp_path, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout and SAYS.get(path.name, "") in done.stdout
