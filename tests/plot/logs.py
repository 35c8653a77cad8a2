"""Simulated logs with plain, large faults, and a reader for the data in a page."""

import base64
import json
import re
import zlib

import numpy as np

START = 1_700_000_000
LONG_NAMES = [f"site/north-plant/building-7/air-handling-unit-12/supply-fan/bearing-{end}" for end in "12"]
GROSS_ONLY = "--min-deviation", "4"  # eight times the noise, so that no chance alarm upsets a test
SPIKES = {1_000: 15, 1_090: -60, 1_400: 200, 2_900: 30}  # the row and size of each, in "Température"


def minutes(count):
    return START + 60 * np.arange(count)


def noise(count, seed=0, level=20):
    return np.random.default_rng(seed).normal(level, 0.5, count).round(2)


def plant():
    """Fifty hours of several sensors, by name."""
    names = ["quiet", "Température", *LONG_NAMES, "hole", "absent rows", "dies", "never", "late"]
    feeds = {name: noise(3_000, seed) for seed, name in enumerate(names)}
    feeds["Température"][list(SPIKES)] += list(SPIKES.values())
    feeds[LONG_NAMES[0]][2_000] += 10
    feeds[LONG_NAMES[1]][2_500] += 12
    feeds["hole"][1_501:1_680] = np.nan
    feeds["absent rows"][2_701:] = np.nan
    feeds["dies"][1_800:] = np.nan
    feeds["never"][:] = np.nan
    feeds["late"][:600] = np.nan
    return feeds


def pump():
    """The columns of a machine. A spike comes first, then a fault in two channels, then one that dies."""
    names = ["speed", "flow", "pressure", "<b>heat</b> $x$", "vibration", "setpoint"]
    columns = {name: noise(1_500, seed, level=20 * (seed + 1)) for seed, name in enumerate(names)}
    columns["vibration"][600] += 30
    columns["flow"][900:920] -= 15
    columns["pressure"][900:920] += 15
    columns["speed"][1_300:] = np.nan
    return {"time": minutes(1_500), **columns, "energy": 1e6 + noise(1_500, seed=9).cumsum().round(2)}


def long_form(feeds):
    """The columns of a log with a row for each minute of each feed."""
    table = np.column_stack(list(feeds.values()))
    names = np.tile(list(feeds), len(table))
    return {"time": minutes(len(table)).repeat(len(feeds)), "sensor": names, "value": table.ravel()}


def blocks(page):
    """The summary, then the data of each sensor that has a chart."""

    def unpack(part):
        if "deflatedJson" in part:
            return json.loads(zlib.decompress(base64.b64decode(part["deflatedJson"])), object_hook=unpack)
        if "deflatedNumbers" in part:
            planes = np.frombuffer(zlib.decompress(base64.b64decode(part["deflatedNumbers"])), np.uint8)
            return planes.reshape(8, -1).T.copy().view("<f8").reshape(part["shape"]) / part["divisor"]
        return part

    found = re.findall('<script type="application/json">(.*)</script>', page.read_text("utf-8"))
    return [json.loads(block, object_hook=unpack) for block in found]
