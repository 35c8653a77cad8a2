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
from examples.pump_log import START, pump
from tests.plot import browser

# Each case is a number of sensors or channels, the options, and numbers of rows that grow tenfold.
CASES = [
    (1, [], [30_000, 300_000, 3_000_000]),
    (5_000, ["--key", "sensor"], [100_000, 1_000_000]),
    (100, ["--key", "sensor", "--false-alarm-rate", "0.01"], [100_000, 1_000_000]),  # the most incidents
    (20, ["--channels", "*"], [10_000, 100_000]),
]
PICTURE_WIDTH = 1_100  # pixels


def write_log(path, rows, sensors):
    rng = np.random.default_rng(0)
    values = lfilter([1], [1, -0.9], rng.normal(size=(rows // sensors, sensors)), axis=0).ravel()
    values[rng.integers(rows, size=20)] += 30
    row = np.arange(rows)
    columns = {"time": START + row // sensors * np.timedelta64(10, "s"), "value": values.round(3)}
    pl.DataFrame(columns | ({"sensor": row % sensors} if sensors > 1 else {})).write_csv(path)


def write_machine_log(path, rows, channels):
    rng = np.random.default_rng(0)
    values = lfilter([1], [1, -0.9], rng.normal(size=(rows, channels)), axis=0)
    values[rng.integers(rows, size=20), rng.integers(channels, size=20)] += 30
    times = pl.Series("time", START + np.arange(rows) * np.timedelta64(10, "s"))
    pl.DataFrame(values.round(3)).with_columns(times).write_csv(path)


def measure(folder, chromium):
    log = folder / "log.csv"
    page = folder / "report.html"
    write_log(log, 1_000, 1)
    run("report", log, "--out", page)  # compiles
    for sensors, options, sizes in CASES:
        print(f"{sensors:,} series {' '.join(options)}")
        write = write_machine_log if "--channels" in options else write_log
        last_cpu = None
        for rows in sizes:
            write(log, rows, sensors)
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
    """The top of the pump's page, with its blockage chosen."""
    from PIL import Image

    log = folder / "pump.csv"
    page = folder / "report.html"
    picture = folder / "report.png"
    pl.DataFrame(pump()).write_csv(log)
    run("report", log, "--channels", "*", "--only-when", "Running", "--out", page)
    browser.resize(chromium, PICTURE_WIDTH, 1_000)
    browser.open_report(chromium, page)
    browser.click(chromium, "#incidents a", "2025-03-11 16:20:00")
    browser.photograph(chromium, picture, PICTURE_WIDTH)
    why = browser.find(chromium, "#why")[0].rect
    top_part = Image.open(picture).convert("RGB").crop((0, 0, PICTURE_WIDTH, why["y"] + why["height"] + 8))
    target = Path(__file__).parents[1] / "docs" / "img" / "report.png"
    top_part.quantize(256, Image.Quantize.MAXCOVERAGE).save(target, optimize=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--screenshot", action="store_true")
    job = screenshot if parser.parse_args().screenshot else measure
    with tempfile.TemporaryDirectory() as folder, browser.chromium() as chromium:
        job(Path(folder), chromium)
