"""The command against the library: a long CSV, a slow pipe, and start-up. `python -m benchmarks.command`"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from scipy.signal import lfilter

from online_markov import Fleet

COMMAND = [sys.executable, "-m", "online_markov.cli"]
# A child's peak memory starts at its parent's, so a small process in between measures it.
MEASURED = (
    "import resource, subprocess, sys;"
    "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True);"
    "usage = resource.getrusage(resource.RUSAGE_CHILDREN);"
    "print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)"
)


def feed(rows: int, sensors: int) -> pl.DataFrame:
    noise = np.random.default_rng(0).normal(size=(rows // sensors, sensors))
    row = np.arange(noise.size)
    return pl.DataFrame(
        {
            "time": np.datetime64("2024-01-01", "ms") + row // sensors * np.timedelta64(10, "s"),
            "sensor": "pump-" + pl.Series(row % sensors).cast(pl.String),
            "value": (20 + lfilter([1], [1, -0.95], noise, axis=0)).ravel().round(3),
        }
    )


def run(*arguments: object) -> tuple[float, float, float]:
    """Seconds, CPU seconds and peak megabytes."""
    start = time.perf_counter()
    measures = subprocess.check_output([sys.executable, "-c", MEASURED, *COMMAND, *map(str, arguments)])
    cpu, megabytes = map(float, measures.split())
    return time.perf_counter() - start, cpu, megabytes


def long_file(path: Path, rows: int, sensors: int) -> None:
    table = feed(rows, sensors)
    columns = table["sensor"].to_list(), table["value"].to_numpy(), table["time"].to_numpy()
    start, cpu_start = time.perf_counter(), time.process_time()
    Fleet().update_many(*columns)
    library, library_cpu = time.perf_counter() - start, time.process_time() - cpu_start
    figures = []
    for part in table.head(rows // 5), table:
        part.write_csv(path, datetime_format="%Y-%m-%d %H:%M:%S")
        figures.append(run("score", path))
    (_, _, fifth), (seconds, cpu, megabytes) = figures
    print(
        f"{rows:,} CSV rows, {sensors} sensor(s): {seconds:.1f} s, {seconds / library:.2f}× update_many "
        f"({cpu / library_cpu:.2f}× by CPU time); {megabytes:.0f} MB, and {fifth:.0f} MB for a fifth of them"
    )


def slow_pipe(name: str, lines: list[str], head: str, *options: object) -> None:
    command = [*COMMAND, "score", "-", "--format", "jsonl", *map(str, options)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    delays = []
    with subprocess.Popen(command, text=True, bufsize=1, **pipes) as process:
        process.stdin.write(head)
        for line in lines:
            start = time.perf_counter()
            process.stdin.write(line + "\n")
            assert process.stdout.readline()
            delays.append(1e3 * (time.perf_counter() - start))
            time.sleep(0.002)
    median, high, worst = np.percentile(delays[1:], [50, 99, 100])  # the first line waits for start-up
    print(f"A line on stdin, {name}: median {median:.2f} ms, 99th percentile {high:.2f}, worst {worst:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    rows = parser.parse_args().rows
    Fleet().update_many([""], [0.0])  # compiles, if need be
    with tempfile.TemporaryDirectory() as folder:
        path, small = Path(folder, "feed.csv"), feed(1_000, 4)
        small.write_csv(path)
        for name, *arguments in ("--help", "--help"), ("demo", "demo"), ("1,000 rows", "score", path):
            seconds, cpu, _ = min(run(*arguments) for _ in range(3))
            print(f"Start to finish, {name}: {seconds:.2f} s ({cpu:.2f} s of CPU)")
        head, *lines = small.write_csv().splitlines()
        slow_pipe("CSV", lines, head + "\n")
        slow_pipe("CSV with --state", lines, head + "\n", "--state", Path(folder, "state"))
        slow_pipe("JSON Lines", small.write_ndjson().splitlines(), "")
        for sensors in 1, 100:
            long_file(path, rows, sensors)


if __name__ == "__main__":
    main()
