"""Every benchmark that needs no outside data, or those named, each in a process of its own."""

import subprocess
import sys

ALL = ["wide", "density", "inference", "forecast", "detector", "fleet", "command", "report", "watch"]

failed = []
for name in sys.argv[1:] or ALL:
    print(f"\n== {name}", flush=True)
    if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]).returncode:
        failed.append(name)
sys.exit(f"failed: {', '.join(failed)}" if failed else 0)
