"""Small logs for the tests."""

import datetime as dt

import numpy as np

START = dt.datetime(2024, 1, 15, tzinfo=dt.UTC)


def stamp(i, form="%Y-%m-%d %H:%M:%S", step=60):
    return (START + dt.timedelta(seconds=i * step)).strftime(form)


def seconds(count, step=60):
    return [START.timestamp() + i * step for i in range(count)]


def noise(count, centre=20.0, digits=2):
    return np.random.default_rng(0).normal(centre, 0.3, count).round(digits).tolist()


def text(header, lines):
    return "".join(f"{line}\n" for line in [header, *lines])


def timed(header, cells, mark=","):
    return text(header, (f"{stamp(i)}{mark}{its}" for i, its in enumerate(cells)))
