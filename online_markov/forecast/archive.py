"""A long ring of readings, one entry for each interval of time, from which later steps are forecast.

The predictor's own history is too short for that: at one reading a minute it holds a day and a half.
"""

import numpy as np

from online_markov._core.jit import Record, inner, layout
from online_markov.predictor.context import LIMIT
from online_markov.predictor.scales import clip
from online_markov.state import require

LENGTH = 16_384  # more than a week and a half of one-minute readings
# A week of minutes. A longer gap is shortened by whole periods, or it would push out all that is known.
LONGEST_GAP = 10_080
DAYS_A_WEEK = 7

ARCHIVE = layout(
    values=("f8", LENGTH),  # the entry numbered n lies at n % LENGTH
    status=("u1", LENGTH),
    end="i8",  # the number of the next entry
    count="i8",  # entries held
    jump="f8",  # intervals by which the local clock has jumped since the last of them
)
MISSED = 0
PASSED = 1  # given to `advance_one`: forecasts may start from it, but nothing is fitted to it
LEARNED = 2


@inner
def add(archive: Record, y: float, missed: int, period: int, learned: bool | np.bool_) -> None:
    """Add a reading that came after `missed` missed ones. `period` is in readings, or 0 for none."""
    missed += int(archive.jump)
    archive.jump = 0.0
    if missed > 0 and archive.count:
        _skip(archive, missed, period)
    elif 0 < -missed < archive.count:  # when the clock goes back, the repeated hour replaces the first one
        archive.end += missed
        archive.count += missed
    _append(archive, y, LEARNED if learned else PASSED)


@inner
def change_clock(archive: Record, intervals: float) -> None:
    """Note a jump of the local clock, so that the entry a day before the next is at the same local time."""
    archive.jump = clip(archive.jump + np.rint(intervals), LONGEST_GAP)


def read(archive: Record) -> tuple[np.ndarray, np.ndarray]:
    """The values and the status of the entries held, oldest first."""
    end = int(archive["end"]) % LENGTH
    first = LENGTH - int(archive["count"])
    values, status = (
        np.concatenate([ring[end:], ring[:end]])[first:] for ring in (archive["values"], archive["status"])
    )
    return values, status


def check(archive: Record) -> None:
    """Refuse a loaded archive that no model could have written."""
    require(archive["count"] <= min(archive["end"], LENGTH), "count")
    require(abs(archive["jump"]) <= LONGEST_GAP, "jump")
    values, status = read(archive)
    require((np.abs(values) <= LIMIT).all(), "values")
    require((status <= LEARNED).all() and MISSED not in status[-1:], "status")


@inner
def _append(archive: Record, y: float, status: int | np.int64) -> None:
    archive.values[archive.end % LENGTH] = y
    archive.status[archive.end % LENGTH] = status
    archive.end += 1
    archive.count = min(archive.count + 1, LENGTH)


@inner
def _skip(archive: Record, missed: int, period: int) -> None:
    """Leave room for missed readings, so that earlier ones keep their place in the period."""
    if missed > LONGEST_GAP:
        week = DAYS_A_WEEK * period
        cycle = week if week <= LONGEST_GAP else period
        missed = missed % cycle if 0 < cycle <= LONGEST_GAP else 1
    for _ in range(missed):
        _append(archive, 0.0, np.int64(MISSED))
