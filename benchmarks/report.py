"""The time, memory and size of a report, and how soon it opens. Run with `python -m benchmarks.report`.

With `--screenshot`, it remakes docs/img/report.png instead. Both need Chromium and chromedriver.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from scipy.signal import lfilter

from tests.plot import browser

CASES = (1_000, 1), (1_000_000, 1), (3_000_000, 1), (1_000_000, 5_000)  # rows, sensors
START = np.datetime64("2025-03-03T00:00:00", "ms")


def write_log(path, rows, sensors):
    rng = np.random.default_rng(0)
    values = lfilter([1], [1, -0.9], rng.normal(size=(rows // sensors, sensors)), axis=0).ravel()
    values[rng.integers(rows, size=20)] += 30
    row = np.arange(rows)
    columns = {"time": START + row // sensors * np.timedelta64(10, "s"), "value": values.round(3)}
    pl.DataFrame(columns | ({"sensor": row % sensors} if sensors > 1 else {})).write_csv(path)


def run(*arguments):
    """A command's seconds, CPU seconds and peak megabytes."""
    command, start = [sys.executable, "-m", "online_markov.cli", *arguments], time.perf_counter()
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, command
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, megabytes


def measure(folder, chromium):
    log, page = folder / "log.csv", folder / "report.html"
    write_log(log, 1_000, 1)
    run("report", log, "--out", page)  # compiles
    for rows, sensors in CASES:
        # In a process of its own, because a child's peak memory starts from its parent's.
        code = f"from benchmarks.report import write_log; write_log({str(log)!r}, {rows}, {sensors})"
        subprocess.run([sys.executable, "-c", code], check=True)
        keys = ["--key", "sensor"] * (sensors > 1)
        seconds, cpu, megabytes = run("report", log, "--out", page, *keys)
        _, score_cpu, _ = run("score", log, *keys)
        start = time.perf_counter()
        browser.open_report(chromium, page)
        opened = time.perf_counter() - start
        redrawn = chromium.execute_script(
            "const start = performance.now(); return zoom().then(() => performance.now() - start)"
        )
        print(
            f"{rows:>9,} rows, {sensors:>5,} sensors: made in {seconds:.1f} s ({cpu:.1f} s of CPU, "
            f"{cpu / score_cpu:.1f}x that of `score`) and {megabytes:.0f} MB; a page of "
            f"{page.stat().st_size / 1e6:.1f} MB, open in {opened:.1f} s, redrawn in {redrawn:.0f} ms",
            flush=True,
        )


def screenshot(folder, chromium):
    """A simulated week of a boiler's temperature, with three faults."""
    from PIL import Image

    step, rng = np.arange(2_016), np.random.default_rng(3)
    values = 70 + 2 * np.sin(2 * np.pi * step / 288) + lfilter([1], [1, -0.7], rng.normal(0, 0.4, len(step)))
    values[1_250] += 7
    values[750:830] = values[750]
    values[1_720:] -= 6
    log, page, picture = folder / "boiler.csv", folder / "report.html", folder / "report.png"
    times = START + step * np.timedelta64(5, "m")
    pl.DataFrame({"time": times, "Supply temperature": values.round(2)}).write_csv(log)
    run("report", log, "--out", page)
    browser.resize(chromium, 1_100, 1_000)
    browser.open_report(chromium, page)
    chromium.execute_script("document.querySelector('footer').remove()")
    browser.photograph(chromium, picture, 1_100)
    target = Path(__file__).parents[1] / "docs" / "img" / "report.png"
    Image.open(picture).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE).save(target, optimize=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--screenshot", action="store_true")
    job = screenshot if parser.parse_args().screenshot else measure
    with tempfile.TemporaryDirectory() as folder, browser.chromium() as chromium:
        job(Path(folder), chromium)
