"""Keeping a detector's calendar in place when it is given another `timezone`.

Epoch seconds and zone-aware times are the same instants in any zone. A time with no zone is not: on the new
zone's clock it is another instant, while the plant's day goes on as before. Which of the two a feed has shows
only at its next reading, so the change is settled then.
"""

import math
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from online_markov._core.local_time import as_local_times
from online_markov.detect.core import Core
from online_markov.predictor import clock

_NEVER_UTC = ZoneInfo("Etc/GMT-1")  # any zone would do whose offset is never 0


def begin_change(core: Core) -> None:
    """Note the offset of the old zone. The step must not take the new one for daylight saving."""
    if not math.isnan(offset := float(core.detector["offset"][0])):
        core.former_offset = offset
    core.detector["offset"] = np.nan


def lack_zone(t: Any, length: int) -> bool:
    """Whether a column of times was written with no zone, so that its instants depend on `timezone`."""
    in_utc, elsewhere = (as_local_times(t, length, zone).seconds for zone in (None, _NEVER_UTC))
    return not np.array_equal(in_utc, elsewhere, equal_nan=True)


def settle_change(core: Core, seconds: float, offset: float, lacks_zone: bool) -> None:
    """Move a detector's clocks with the times, if the new zone has moved those.

    Parameters
    ----------
    core
        One whose `former_offset` is set.
    seconds, offset
        The first time since the change, as an instant and the offset of the new zone.
    lacks_zone
        Whether that time was given with no zone.
    """
    if math.isnan(seconds) or core.former_offset is None:
        return
    change = offset - core.former_offset
    core.former_offset = None
    stamps = core.detector[0].clock
    elapsed = seconds - stamps.time
    longest = clock.GAP_INTERVALS * stamps.interval + clock.GAP_JITTERS * stamps.jitter
    # A caller may have resolved the times itself, as `watch` does. Then only their spacing shows the move.
    if min(abs(elapsed - stamps.interval), abs(elapsed + change - stamps.interval)) <= longest / 2:
        has_moved = abs(elapsed + change - stamps.interval) < abs(elapsed - stamps.interval)
    else:
        has_moved = lacks_zone
    if has_moved:
        core.detector["shift"] += change
        core.detector["clock"]["time"] -= change
        core.labels["clock"]["time"] -= change
        core.workspace["assessed"] = False
