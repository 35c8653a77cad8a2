"""The replay record that `score` and `watch` keep for each sensor in a fleet's notes."""

import math
import struct
from typing import Any

# A stretch in format 2: first and last time in microseconds, longest step, whether it is exact, and era.
_STRETCH = struct.Struct("<ddd?q")
# Format 2 takes times nearer to 1970 than this for times of day or elapsed times.
_EARLIEST_DATE = 1e8
# A clock that shows local time may be up to a day ahead of UTC.
_DAY = 86_400.0


def record_1_to_2(mark: Any, clock: Any, now: float) -> dict[str, Any]:
    """Format 1 had a `mark` for a sensor read from logs, and a `clock` for one read from a broker."""
    record: dict[str, Any] = {"version": 2, "stretches": b"", "sample": b"", "inputs": ()}
    if mark is not None:
        record |= {
            "last_time": mark["last"] if math.isfinite(mark["last"]) else math.nan,
            "last_fingerprint": mark["last_print"],
            "closing_count": mark["streak"],
            "closing_digest": mark["digest"],
            "coarse": mark["streak"] > 1,
            "stretches": _stretches(mark, now),
        }
        if mark["last"] == -math.inf:  # with no times, the streak was the whole of the last input
            record["inputs"] = ((0, mark["streak"], mark["digest"], mark["openings"]),)
    if clock is not None:
        record["last_time"], record["coarse"] = clock
    return record


def _stretches(mark: dict[str, Any], now: float) -> bytes:
    """Format 1 knew one span of time, and how far it had got by the end of each era.

    It becomes stretches on a grid of one microsecond, which holds every time.
    """
    ends = mark["by_era_before"], mark["by_last_era"], mark["latest"]
    first = mark["earliest"]
    stretches = b""
    for era, end in enumerate(ends, mark["era"] - 2):
        last = min(end, mark["last"])
        # A span that begins at a reset clock, or ends at a stamp from the future, was never really covered.
        if abs(first) >= _EARLIEST_DATE and first <= last <= now + _DAY:
            stretches += _STRETCH.pack(round(first * 1e6), round(last * 1e6), 1.0, True, era)
            first = last
    return stretches
