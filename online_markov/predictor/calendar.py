"""What a feed did in each half hour of the last three weeks, by the local clock.

The calendar is kept by time, not by count of readings, so it knows the day and the week at any pace.
Times here are local: epoch seconds plus the zone's offset. `record` writes a reading, and `look_ahead`
gathers what earlier days say about one half hour.
"""

import math

import numpy as np

from online_markov._core.jit import Record, inner, layout
from online_markov.predictor.scales import FIRST, clip

SLOT_SECONDS = 1_800.0  # fine enough for a shift's start, coarse enough for three weeks to fit in 13 KB
SLOTS_A_DAY = 48
SLOTS = 1_024  # a ring of just over three weeks
DAYS_BACK = np.array([1, 2, 3, 4, 5, 6, 7, 14, 21])
RECENT_DAYS = 7  # the first entries of DAYS_BACK; the last of them is also the first same weekday
# Slots hold 32-bit floats, counted in `unit` from `origin`. Past this ratio they would lose the detail.
_PRECISION = 1e5
_LARGEST = 1e30  # units, well inside a 32-bit float
_LAPS = 255  # turns of the ring that a byte tells apart; 0 marks an empty slot

CALENDAR = layout(
    origin="f8",
    unit="f8",  # 0 until the feed's scale is known
    slot="i8",  # of the latest reading, counted from 1970 and made positive by _SLOT_ZERO
    count="f8",  # readings in that slot so far
    low="f8",  # the least and the greatest of them
    high="f8",
    level=("f4", SLOTS),  # the mean reading
    reach=("f4", SLOTS),  # the farthest reading from that mean
    activity=("f4", SLOTS),  # the mean absolute step
    lap=("u1", SLOTS),  # the turn of the ring on which the slot was written
)
_SLOT_ZERO = 2**26  # more slots than lie between the earliest time accepted and 1970

# What earlier days say about one slot, in the calendar's units. NaN stands for "no such day".
OUTLOOK = layout(
    slot="i8",
    unit="f8",  # the calendar's, when this was gathered
    day=("f8", 3),  # the median level of recent days in the slot before, this slot and the next
    week=("f8", 3),  # the same for this weekday alone
    low=("f8", len(DAYS_BACK)),  # the range of each earlier day around this slot
    high=("f8", len(DAYS_BACK)),
    activity="f8",  # the median over recent days
    most_activity="f8",  # the highest on any earlier day around this slot
    days="i8",  # recent days that have this slot
    weeks="i8",
    sorted=("f8", len(DAYS_BACK)),  # working space for medians
)


@inner
def slot_of(local_time: float) -> int:
    """The number of the half hour that holds a local time."""
    return math.floor(local_time / SLOT_SECONDS) + _SLOT_ZERO


@inner
def record(calendar: Record, scales: Record, local_time: float, y: float, step: float) -> None:
    """Add a reading and its step from the one before. `scales` are the predictor's."""
    if math.isnan(local_time) or scales.moves < FIRST:
        return
    suits = calendar.unit / _PRECISION < scales.step < calendar.unit * _PRECISION
    if not (suits and abs(scales["mean"] - calendar.origin) < _PRECISION * scales.spread):
        _restart(calendar, scales["mean"], scales.step)
    slot = slot_of(local_time)
    value = clip((y - calendar.origin) / calendar.unit, _LARGEST)
    at = slot % SLOTS
    if slot != calendar.slot:
        calendar.slot = slot
        calendar.count = 0.0
        calendar.low = calendar.high = value
        calendar.level[at] = calendar.activity[at] = 0.0
        calendar.lap[at] = _lap(slot)
    calendar.count += 1
    calendar.low = min(calendar.low, value)
    calendar.high = max(calendar.high, value)
    level = calendar.level[at] + (value - calendar.level[at]) / calendar.count
    calendar.level[at] = level
    calendar.reach[at] = max(calendar.high - level, level - calendar.low, 0.0)
    size = min(abs(step) / calendar.unit, _LARGEST)
    calendar.activity[at] += (size - calendar.activity[at]) / calendar.count


@inner
def look_ahead(calendar: Record, local_time: float, outlook: Record) -> None:
    """Fill `outlook` for the half hour of `local_time`, unless it holds that already."""
    slot = slot_of(local_time)
    if slot == outlook.slot and calendar.unit == outlook.unit:
        return
    outlook.slot = slot
    outlook.unit = calendar.unit
    for side in range(3):
        around = slot + side - 1
        outlook.day[side], days = _median(calendar, calendar.level, around, 0, RECENT_DAYS, outlook.sorted)
        outlook.week[side], weeks = _median(
            calendar, calendar.level, around, RECENT_DAYS - 1, len(DAYS_BACK), outlook.sorted
        )
        if side == 1:
            outlook.days = days
            outlook.weeks = weeks
    outlook.activity = _median(calendar, calendar.activity, slot, 0, RECENT_DAYS, outlook.sorted)[0]
    outlook.most_activity = 0.0
    for k in range(len(DAYS_BACK)):
        _gather_day(calendar, slot - DAYS_BACK[k] * SLOTS_A_DAY, outlook, k)


@inner
def expected(calendar: Record, levels: np.ndarray, local_time: float, interval: float) -> float:
    """The reading that an outlook's `day` or `week` implies, for readings `interval` seconds apart."""
    level = levels[1]
    if interval <= SLOT_SECONDS / 2:
        # A slot's mean belongs to the middle of its readings, so interpolate between those middles.
        offset = (local_time + interval / 2) / SLOT_SECONDS - math.floor(local_time / SLOT_SECONDS) - 0.5
        neighbour = levels[2] if offset > 0 else levels[0]
        if not math.isnan(neighbour):
            level += abs(offset) * (neighbour - level)
    return calendar.origin + calendar.unit * level


@inner
def distance_outside(calendar: Record, outlook: Record, y: float, first: int) -> float:
    """How far `y` lies outside the range of the nearest earlier day, from entry `first` of DAYS_BACK on."""
    value = (y - calendar.origin) / calendar.unit
    nearest = math.inf
    for k in range(first, len(DAYS_BACK)):
        if outlook.low[k] <= outlook.high[k]:
            nearest = min(nearest, max(outlook.low[k] - value, value - outlook.high[k], 0.0))
    return nearest * calendar.unit if nearest < math.inf else math.nan


@inner
def find(calendar: Record, slot: int) -> int:
    """Where a slot lies in the ring, or -1. A slow feed's stamps may fall either side of a slot's edge."""
    for near in (slot, slot - 1, slot + 1):
        if calendar.lap[near % SLOTS] == _lap(near):
            return near % SLOTS
    return -1


@inner
def _lap(slot: int) -> int:
    return 1 + slot // SLOTS % _LAPS


@inner
def _restart(calendar: Record, origin: float, unit: float) -> None:
    calendar.origin = origin
    calendar.unit = unit
    calendar.slot = 0
    for at in range(SLOTS):
        calendar.lap[at] = 0


@inner
def _median(
    calendar: Record, column: np.ndarray, slot: int, first: int, stop: int, ordered: np.ndarray
) -> tuple[float, int]:
    """The median of a column at this time of day over DAYS_BACK[first:stop], and how many days have it."""
    count = 0
    for k in range(first, stop):
        at = find(calendar, slot - DAYS_BACK[k] * SLOTS_A_DAY)
        if at >= 0:
            place = count
            while place > 0 and ordered[place - 1] > column[at]:  # insertion sort
                ordered[place] = ordered[place - 1]
                place -= 1
            ordered[place] = column[at]
            count += 1
    return (0.5 * (ordered[(count - 1) // 2] + ordered[count // 2]) if count else math.nan), count


@inner
def _gather_day(calendar: Record, slot: int, outlook: Record, k: int) -> None:
    """Note one earlier day's range. It reaches the neighbouring slots' levels, as schedules slip a little."""
    at = find(calendar, slot)
    outlook.low[k] = outlook.high[k] = math.nan
    if at < 0:
        return
    low = np.float64(calendar.level[at]) - calendar.reach[at]
    high = np.float64(calendar.level[at]) + calendar.reach[at]
    for near in (slot - 1, slot, slot + 1):
        at = find(calendar, near)
        if at >= 0:
            low = min(low, np.float64(calendar.level[at]))
            high = max(high, np.float64(calendar.level[at]))
            outlook.most_activity = max(outlook.most_activity, np.float64(calendar.activity[at]))
    outlook.low[k] = low
    outlook.high[k] = high
