"""A counter's total is a dull ramp, so pictures show its rise from one reading to the next."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.lib.recfunctions import require_fields

from online_markov.plot.feed import HOUR, Feed

_JITTER = 1.5  # a step within this factor of the usual one counts as one step
_RESET = 0.5  # a fall to this share of the total, or less, is a reset or a wrap, which has no known rise


def with_rates(feed: Feed) -> Feed:
    """The feed, with the fields that `Feed.drawn` needs for each counter.

    They are its reading before each row, and the number of usual steps since then.
    """
    counters = [place for place, channel in enumerate(feed.channels) if channel.is_counter]
    if not counters:
        return feed
    step = _usual_step(feed, counters[0])
    added = [(f"{name} {place}", "f8") for place in counters for name in ("before", "steps")]

    def chunks() -> Iterator[np.ndarray]:
        latest = {place: np.full(2, np.nan) for place in counters}  # the x and the reading
        for rows in feed.chunks():
            wider = require_fields(rows, np.dtype(rows.dtype.descr + added))
            for place in counters:
                latest[place] = _fill(wider, place, latest[place], step)
            yield wider

    return replace(feed, chunks=chunks, step=step)


def _usual_step(feed: Feed, channel: int) -> float:
    """The median distance in x between a channel's first readings."""
    for rows in feed.chunks():
        steps = np.diff(rows["x"][np.isfinite(rows["values"][:, channel])])
        if (steps > 0).any():
            return float(np.median(steps[steps > 0]))
    return 1.0


def _fill(rows: np.ndarray, channel: int, latest: np.ndarray, step: float) -> np.ndarray:
    """Fill in a counter's fields, given its latest x and reading before these rows. Gives those after."""
    values = rows["values"][:, channel]
    present = np.isfinite(values)
    known = np.vstack([latest, np.column_stack([rows["x"], values])[present]])
    x_before, before = known[present.cumsum() - present].T
    steps = (rows["x"] - x_before) / step
    is_uneven = (steps > _JITTER) | ((steps > 0) & (steps < 1 / _JITTER))
    is_reset = (values < before) & ((values <= _RESET * before) | (steps < 0))  # or a row that came late
    # Where the clock was put forward, the total rises by about one step's worth in a gap of many.
    is_clock_change = np.rint(steps - HOUR / step) == 1
    if is_clock_change.any():
        usual_rise = np.median(np.abs(np.diff(known[np.isfinite(known[:, 1]), 1])))
        is_uneven &= ~(is_clock_change & (values - before < np.sqrt(np.abs(steps)) * usual_rise))
    rows[f"before {channel}"] = np.where(is_reset, np.nan, before)
    rows[f"steps {channel}"] = np.where(is_uneven, steps, 1.0)
    return known[-1]
