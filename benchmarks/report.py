"""The time, memory and size of a report, and how soon it opens. Run with `python -m benchmarks.report`.

With `--screenshot`, it remakes docs/img/report.png instead. Both need Chromium and chromedriver.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from scipy.signal import lfilter

from benchmarks.command import run
from tests.plot import browser

# Each case is a number of sensors, the options, and numbers of rows that grow tenfold.
CASES = [
    (1, [], [10_000, 100_000, 1_000_000, 10_000_000]),
    (5_000, ["--key", "sensor"], [100_000, 1_000_000]),
    (100, ["--key", "sensor", "--false-alarm-rate", "0.01"], [300_000, 3_000_000]),  # the most incidents
]
START = np.datetime64("2025-03-03T00:00:00", "ms")


def write_log(path, rows, sensors):
    rng = np.random.default_rng(0)
    values = lfilter([1], [1, -0.9], rng.normal(size=(rows // sensors, sensors)), axis=0).ravel()
    values[rng.integers(rows, size=20)] += 30
    row = np.arange(rows)
    columns = {"time": START + row // sensors * np.timedelta64(10, "s"), "value": values.round(3)}
    pl.DataFrame(columns | ({"sensor": row % sensors} if sensors > 1 else {})).write_csv(path)


def measure(folder, chromium):
    log = folder / "log.csv"
    page = folder / "report.html"
    write_log(log, 1_000, 1)
    run("report", log, "--out", page)  # compiles
    for sensors, options, sizes in CASES:
        print(f"{sensors:,} sensor(s) {' '.join(options)}")
        last_cpu = None
        for rows in sizes:
            write_log(log, rows, sensors)
            seconds, cpu, megabytes = run("report", log, "--out", page, *options)
            growth = f", {cpu / last_cpu:.1f}× that for a tenth of them" if last_cpu else ""
            last_cpu = cpu
            start = time.perf_counter()
            browser.open_report(chromium, page)
            opened = time.perf_counter() - start
            print(
                f"{rows:>12,} rows: {seconds:.1f} s ({cpu:.1f} s of CPU{growth}) and {megabytes:.0f} MB; "
                f"a page of {page.stat().st_size / 1e6:.1f} MB, open in {opened:.1f} s",
                flush=True,
            )


def screenshot(folder, chromium):
    """A simulated week of a boiler's temperature, with three faults."""
    from PIL import Image

    step = np.arange(2_016)
    rng = np.random.default_rng(3)
    values = 70 + 2 * np.sin(2 * np.pi * step / 288) + lfilter([1], [1, -0.7], rng.normal(0, 0.4, len(step)))
    values[1_250] += 7
    values[750:830] = values[750]
    values[1_720:] -= 6
    log = folder / "boiler.csv"
    page = folder / "report.html"
    picture = folder / "report.png"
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
