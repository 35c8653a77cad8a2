"""The hour that a local clock runs through twice in autumn, for which a time axis has room only once."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from online_markov.plot.feed import HOUR, Feed

_DAY = 24 * HOUR
_LAST_CHANGE = 4 * HOUR  # in the day; every zone repeats an hour between 23:00 and 04:00
_SHORTEST_SUMMER = 150 * _DAY  # a clock that goes back again sooner has been set, or its rows overlap


def side_by_side(feed: Feed) -> Feed:
    """The feed with the two runs through each repeated hour squeezed into its two halves.

    `Feed.when` gives the times back as they were written.
    """
    turns = _find_turns(feed) if feed.timed and not feed.is_undated else {}
    if not turns:
        return feed

    def chunks() -> Iterator[np.ndarray]:
        done = 0
        for rows in feed.chunks():
            rows = rows.copy()
            x = rows["x"]
            for start, first_repeated in turns.items():
                inside = np.flatnonzero((x >= start) & (x < start + HOUR))
                is_second = done + inside >= first_repeated
                x[inside] = start + (x[inside] - start + HOUR * is_second) / 2
            done += len(rows)
            yield rows

    span = feed.span
    for start in turns:  # a log that begins or ends in such an hour must still show all of its rows
        span = min(span[0], start), max(span[1], start + HOUR)
    return replace(feed, chunks=chunks, span=span, repeated_hours=tuple(turns))


def _find_turns(feed: Feed) -> dict[float, int]:
    """The start of each repeated hour, and the number of the first row of its second run."""
    turns: dict[float, int] = {}
    before = np.full(2, np.nan)  # the last two times of the chunk before
    done = 0
    for rows in feed.chunks():
        x = np.concatenate([before, rows["x"]])
        steps = np.diff(x)
        usual = steps[:-1]
        step = steps[1:]
        # One usual step, less an hour, that stays within one hour of the clock.
        is_turn = (step < 0) & (np.abs(step + HOUR - usual) <= usual / 2) & (x[2:] // HOUR == x[1:-1] // HOUR)
        for row in np.flatnonzero(is_turn).tolist():
            start = float(rows["x"][row] // HOUR * HOUR)
            is_at_night = (start + HOUR) % _DAY <= _LAST_CHANGE
            if is_at_night and all(abs(start - other) > _SHORTEST_SUMMER for other in turns):
                turns[start] = done + row
        before = x[-2:]
        done += len(rows)
    return turns
