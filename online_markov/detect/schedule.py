"""The calendar of a channel of labels: which of them came in each hour of the last few weeks.

A label is off schedule at an hour at which it does not usually come, and a spell is a run of such hours.
Hours are those of the local clock, numbered from long before 1970.
"""

from online_markov._core.jit import Record, inner, layout
from online_markov.predictor import calendar

MOST_LABELS = 64  # This keeps a channel's matrix of transitions at 32 KB.
_DAY = 24
_WEEK = 7 * _DAY
_WEEKS = 4  # A label is usual if half of these had it, so one holiday does not excuse the next.
_FEWEST_WEEKS = 2  # An hour of the week is judged once it has been seen this often.
_SLACK = 1  # Schedules slip, so a label may come this many hours early or late.
_PAUSE = 2  # A spell goes on if its label is off schedule again within this many hours.
_ABSENCE = 4  # A label that comes when due after this many hours away shows that it has a schedule.
_LONGEST_SPELL = 24  # Spells of this many hours or more count as equally long.
_NEW_SCHEDULE = 2  # After this many spells at one time of day, further ones are a new schedule.
_LONG_WEEKEND = 4 * _DAY  # Those spells may be this many hours apart.
_DISCOUNT = 4.0  # At this many, rare events count half.
_BUDGET_SHARE = 0.25  # The schedule gets this share of the false alarms, beside transitions and dwell times.

HABIT = layout(
    on_time="f8",  # arrivals that the calendar foresaw
    spells="f8",
    last_seen="i8",  # the hour
    first="i8",  # the first hour of the latest spell
    latest="i8",  # and its last so far
    counted="i8",  # hours of that spell which are in `lasted`
    repeats="i8",  # spells just before it that began at the same time of day
)
SCHEDULE = layout(
    habits=(HABIT, MOST_LABELS),
    lasted=("f8", _LONGEST_SPELL),  # how many spells, of any label, have gone on for each number of hours
    hours=("i8", _WEEK),  # the latest hour that was learned at each hour of the week
    weeks=("i8", _WEEK),  # how many have been
    seen=("u1", (_WEEK, MOST_LABELS)),  # a bit for each of those in which the label came, the latest lowest
    hour="i8",  # of the latest label
)


@inner
def hour_of(local_time: float) -> int:
    """The number of the hour that holds a local time."""
    return calendar.slot_of(local_time) // (calendar.SLOTS_A_DAY // _DAY)


@inner
def discounted(count: float) -> float:
    """A count of rare events, less if it is small, so that one fault does not excuse the next."""
    return count * count / (count + _DISCOUNT) if count > 0 else 0.0


@inner
def chance(schedule: Record, code: int, hour: int, readings: float) -> float:
    """The chance per reading of a spell as long as this label's, or 1 if it is on schedule.

    That is the share of readings that began one, less as far as the label has shown itself to be punctual.
    A label that comes at random is off schedule at least as often as it is foreseen, and gets no discount.
    """
    habit = schedule.habits[code]
    if _is_usual(schedule, code, hour) or _repeats(habit, hour) >= _NEW_SCHEDULE:
        return 1.0
    length = _length(habit, hour)
    counted = habit.counted if _goes_on(habit, hour) else 0
    # Each count is this spell, plus the earlier ones.
    as_long = 1 + discounted(schedule.lasted[length] - (counted > length))
    spells = 1 + discounted(habit.spells - (counted > 0))
    return min(as_long * min(spells / (habit.on_time + 1), 1.0) / (_BUDGET_SHARE * readings), 1.0)


@inner
def advance(schedule: Record, code: int, last: int, hour: int, learning: bool) -> None:
    """Move on to a label. `last` is the one that held until now, or -1 if that is unknown."""
    habit = schedule.habits[code]
    if last >= 0:
        schedule.habits[last].last_seen = hour
    if not _is_usual(schedule, code, hour):
        _follow_spell(schedule, habit, hour, learning)
    elif learning and hour - habit.last_seen >= _ABSENCE:
        habit.on_time += not _is_usual(schedule, code, hour - _ABSENCE)
    if learning:
        if last >= 0:
            for between in range(max(schedule.hour + 1, hour - _WEEK + 1), hour):
                _note(schedule, last, between)
        _note(schedule, code, hour)
    habit.last_seen = hour
    schedule.hour = hour


@inner
def _is_usual(schedule: Record, code: int, hour: int) -> bool:
    """Whether a label usually comes at about this hour, or too little is known to say that it does not."""
    for near in range(hour - _SLACK, hour + _SLACK + 1):
        place = near % _WEEK
        skipped = int(schedule.hours[place] == near)  # This week is no evidence for itself.
        weeks = min(schedule.weeks[place] - skipped, _WEEKS)
        with_label = 0
        for back in range(weeks):
            with_label += (int(schedule.seen[place, code]) >> (skipped + back)) & 1
        if weeks < _FEWEST_WEEKS or 2 * with_label >= weeks:
            return True
    return False


@inner
def _note(schedule: Record, code: int, hour: int) -> None:
    place = hour % _WEEK
    if schedule.hours[place] != hour:
        schedule.hours[place] = hour
        schedule.weeks[place] += 1
        for label in range(MOST_LABELS):
            schedule.seen[place, label] = schedule.seen[place, label] % 2**_WEEKS * 2
    schedule.seen[place, code] |= 1


@inner
def _follow_spell(schedule: Record, habit: Record, hour: int, learning: bool) -> None:
    if not _goes_on(habit, hour):
        habit.repeats = _repeats(habit, hour)
        habit.first = hour
        habit.counted = 0
    habit.latest = hour
    if learning:
        habit.spells += habit.counted == 0
        for length in range(max(habit.counted, 0), _length(habit, hour) + 1):
            schedule.lasted[length] += 1
            habit.counted = length + 1


@inner
def _goes_on(habit: Record, hour: int) -> bool:
    """Whether a label that is off schedule at this hour is still in its latest spell."""
    return habit.first <= hour <= habit.latest + _PAUSE


@inner
def _length(habit: Record, hour: int) -> int:
    """The whole hours since the spell at this hour began."""
    return min(hour - habit.first, _LONGEST_SPELL - 1) if _goes_on(habit, hour) else 0


@inner
def _repeats(habit: Record, hour: int) -> int:
    """How many spells in a row, before the one at this hour, began at the same time of day."""
    if _goes_on(habit, hour):
        return habit.repeats
    apart = hour - habit.first + _SLACK
    return habit.repeats + 1 if _DAY <= apart <= _LONG_WEEKEND + _SLACK and apart % _DAY <= 2 * _SLACK else 0
