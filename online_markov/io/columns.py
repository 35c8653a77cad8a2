"""Which columns hold the time, the sensor's name and the readings."""

import re
from typing import NamedTuple

import polars as pl

from online_markov.io.base import MOST_DIGITS, InputError, ReadOptions, fold, matches, show
from online_markov.io.header import COUNTER_NAME, NUMBERS, TIME_NAME, kind
from online_markov.io.sample import Sample
from online_markov.io.time_columns import find_time

_VALUE_NAME = re.compile(r"_?(value|val|reading|wert)")
_KEY_NAME = re.compile(
    r"_?(key|name|sensor|device|entity|tag|topic|metric|series|channel|station|node|host|machine|meter"
    r"|room|location|field|measurement|variable|parameter)[ _.-]?(id|name|type)?"
)
# Under these, numbers may be readings rather than names.
_MEASURED_NAME = re.compile(
    r"sensor|probe|metric|channel|machine|meter|room|field|measurement|variable|parameter"
)
_ADDRESS_NAME = re.compile(
    r"id|(ip|mac)([ _]?addr(ess)?)?|addr(ess)?|serial([ _]?(no|number))?|imei|(dev)?_?eui"
)
_NAMING = re.compile(rf"({_KEY_NAME.pattern}|{_ADDRESS_NAME.pattern})([ _]?(no|nr|number))?|.*[ _.-]id|probe")
_REMARK_NAME = re.compile(
    r"(status|quality|flag|label|note|comment|remark|message|error|event|alarm|annotation|description)s?"
)
_CALENDAR_NAME = re.compile(r"year|month|week|(week)?day|dow|hour|minute|second|(time)?[ _]?zone|tz|dst")
_ENOUGH = 30  # rows, from which it shows whether a column's cells repeat
_REPEATS = 3  # rows for each different cell, at the least, in a column of names
_MOST_CODES = 10  # different whole numbers in a column of status codes
_IN_TURN = 0.9  # share of rows on which the name changes, where sensors take turns
_MOST_WATCHED = 20  # columns, since each is read beside those in use
_SCANNED = 50  # different cells of a block that show whether a column has numbers
_QUOTED_CELLS = 8  # of a row, in a message


class Columns(NamedTuple):
    """Positions in a table, from 0."""

    time: list[int]
    key: list[int]
    value: list[int]
    running: list[int]  # the flag of `only_when`, if any
    labels: list[int]  # those of `value` that hold text labels
    watched: list[int]  # no keys, but they could name sensors
    long: bool  # whether the one column of readings could well hold those of several sensors

    @property
    def in_use(self) -> tuple[list[int], ...]:
        """Those of the time, the key, the readings and the running flag."""
        return self.time, self.key, self.value, self.running


def pick(sample: Sample, options: ReadOptions, live: bool) -> Columns:
    """The columns that the options name, and for the rest those that are plain to see."""
    picker = _Picker(sample, options, live)
    time = picker.named("time", options.time)
    key = picker.named("key", options.key)
    value = picker.named("value", options.value)
    running = picker.named("only-when", (options.only_when,) if options.only_when else ())
    if options.is_machine and value:
        raise InputError("give --value or --channels, not both")
    if not options.time:
        time = picker.time()
    if not value:
        value = picker.channels() if options.is_machine else picker.value()
    long = len(value) == 1 and picker.is_long(value[0])
    if not options.key:
        key = picker.key(long)
    labels = [column for column in value if picker.is_state(column)]
    # A glob may have swept up the column that numbers the machines.
    watched = [] if options.key else picker.watched(value if options.is_machine else [])
    return Columns(time, key, value, running, labels, watched, long)


def is_naming(name: str) -> bool:
    """Whether a column's folded name suggests that it names sensors."""
    return bool(_NAMING.fullmatch(name))


class _Picker:
    """Gives each column at most one role. A method that picks columns takes them out of `_free`."""

    def __init__(self, sample: Sample, options: ReadOptions, live: bool) -> None:
        self._sample = sample
        self._options = options
        self._live = live
        self._names = sample.names
        self._free = dict.fromkeys(range(len(sample.names)))

    def named(self, option: str, asked: tuple[str, ...]) -> list[int]:
        """The columns that an option names."""
        if asked == ("none",) and option != "value" and "none" not in self._names:
            return []
        return self._take(list(dict.fromkeys(self._find(option, name) for name in asked)))

    def time(self) -> list[int]:
        """The columns of the time."""
        # A name such as 1.2.3 looks like a date, and a meter's reading may look like an epoch time.
        spoken_for = [c for c in self._free if self._is(_VALUE_NAME, c) or is_naming(self._names[c])]
        # Beside "Jahr", "Tag" is German for the day, and no sensor's tag.
        spoken_for = [c for c in spoken_for if self._names[c] != "tag" or "jahr" not in self._names]
        return self._take(find_time(self._sample, [c for c in self._free if c not in spoken_for]))

    def value(self) -> list[int]:
        """The one column of readings. If several could be it, the error suggests the likeliest."""
        sample = self._sample
        numeric = self._numeric() if sample.rows else list(self._free)
        named = [c for c in self._free if self._is(_VALUE_NAME, c)]
        found = self._states() or [c for c in named if c in numeric] or named
        if not found:
            found = [c for c in numeric if not self._is_bookkeeping(c)]
            found += self._filled_later(found)
            found = self._with_state_settled(found) or [c for c in self._free if self._names[c] == "state"]
        if not (found := found or numeric):
            row = [*sample.table.sample, sample.table.names][0]
            raise InputError(
                f"no column holds numbers, in rows such as {show(row[:_QUOTED_CELLS])}. "
                "If this is a log, say how to read it with --value, --delimiter or --encoding"
            )
        if len(found) > 1:
            likeliest = max(
                found, key=lambda c: (self._may_vary(c), not sample.is_whole(c), sample.distinct(c))
            )
            raise sample.unclear("the readings", "value", found, [likeliest])
        return self._take(found)

    def channels(self) -> list[int]:
        """The columns that the globs match. One that is not named outright must be able to hold readings."""
        options = self._options
        for glob in options.channels + options.exclude:
            if not any(self.matches(c, (glob,)) for c in range(len(self._names))):
                raise self._no_column(glob, "channels" if glob in options.channels else "exclude")
        outright = {fold(glob) for glob in options.channels}
        found = [
            c
            for c in self._free
            if self.matches(c, options.channels or ("*",))
            and not self.matches(c, options.exclude)
            and (self._names[c] in outright or self._could_be_channel(c))
        ]
        if not found:
            raise InputError("none of the columns that --channels and --exclude leave holds readings")
        return self._take(found)

    def key(self, long: bool) -> list[int]:
        """The columns that name sensors. `long` is as `is_long` gives it."""
        found = [c for c in self._free if self._is(_KEY_NAME, c) and self._holds_names(c, long)]
        if not found:
            found = [c for c in self._free if self._is(_ADDRESS_NAME, c) and self._several_repeat(c)][:1]
        return self._take(found)

    def is_long(self, value: int) -> bool:
        """Whether the table may be in long form, with all sensors' readings in the one column `value`."""
        others = [c for c in self._numeric() if not is_naming(self._names[c])]
        return self._is(_VALUE_NAME, value) or self._names[value] == "state" or not others

    def watched(self, channels: list[int]) -> list[int]:
        """The unused columns and the `channels` that could name sensors, the likeliest first."""
        sample = self._sample
        found = []
        for c in [*self._free, *channels]:
            codes = sample.kind(c) in NUMBERS and self._may_repeat(c) and sample.is_whole(c)
            # A name such as 1.8.0 looks like a date, but dates do not take turns.
            dotted = sample.kind(c) == "date" and self._several_repeat(c) and sample.changes(c) > _IN_TURN
            possible = is_naming(self._names[c]) or sample.kind(c) == "text" or codes or dotted
            if possible and not self._is(_REMARK_NAME, c) and not self._is(_CALENDAR_NAME, c):
                found.append(c)
        found.sort(key=lambda c: (not is_naming(self._names[c]), sample.kind(c) != "text"))
        return found[:_MOST_WATCHED]

    def matches(self, column: int, globs: tuple[str, ...]) -> bool:
        """Whether a glob matches a column's name, or the position of one that has none."""
        name = self._names[column] or str(column + 1)
        return any(matches(name, glob) for glob in globs)

    def is_state(self, column: int) -> bool:
        """Whether a column is said to hold labels, by a glob or by its position."""
        return self.matches(column, self._options.states) or str(column + 1) in self._options.states

    def _states(self) -> list[int]:
        """The columns that are said to hold labels, if the readings are among them."""
        found = [c for c in self._free if self.is_state(c) and not self._is_bookkeeping(c)]
        found = [c for c in found if not self._is(_KEY_NAME, c)]
        named = [c for c in found if self._is(_VALUE_NAME, c) or self._names[c] in ("state", "status")]
        return named or [c for c in found if self._sample.kind(c) == "text"] or found

    def _filled_later(self, others: list[int]) -> list[int]:
        """The named columns that start blank and have numbers later, or on a pipe may have.

        If none of the `others` varies, a file's column that starts with one word, such as "ERR", counts too.
        """
        sample = self._sample
        blank = [c for c in self._free if sample.kind(c) == "blank"]
        if not self._live and not any(map(self._may_vary, others)):
            blank += [c for c in self._free if sample.kind(c) == "text" and sample.distinct(c) == 1]
        blank = [c for c in blank if sample.rows and self._names[c]]
        blank = [c for c in blank if not (self._is(_REMARK_NAME, c) or is_naming(self._names[c]))]
        if self._live or not blank:
            return blank
        found = set()
        for cells in sample.table.scan(blank):
            found |= {c for c, its in zip(blank, cells.columns, strict=True) if self._has_numbers(its)}
            if len(found) == len(blank):
                break
        return sorted(found)

    def _has_numbers(self, cells: pl.Series) -> bool:
        filled = cells.filter(cells.str.contains("[0-9]") & ~cells.is_in(self._options.missing))
        return any(kind(cell) in NUMBERS for cell in filled.unique(maintain_order=True).head(_SCANNED))

    def _with_state_settled(self, found: list[int]) -> list[int]:
        """Home automation calls the reading "state". Elsewhere that is a status code beside the reading."""
        sample = self._sample
        states = [c for c in self._free if self._names[c] == "state"]
        if len(states) != 1 or not (others := [c for c in found if c not in states]):
            return found
        state = states[0]
        if "entity_id" in self._names:
            return states
        if state not in found:
            return found
        others_vary = any(map(self._may_vary, others))
        if sample.distinct(state) == 1 and others_vary:
            return others
        has_fractions = any(re.search(r"[.,]\d*[1-9]", cell) for cell in sample.cells(state))
        measured = has_fractions or sample.distinct(state) > _MOST_CODES
        return states if measured or (sample.distinct(state) > 1 and not others_vary) else found

    def _could_be_channel(self, column: int) -> bool:
        its = self._sample.kind(column)
        if self._is_bookkeeping(column) or (self._is(_KEY_NAME, column) and self._holds_names(column, False)):
            return False
        if its == "blank":
            return bool(self._names[column]) and not self._is(_REMARK_NAME, column)
        return its in NUMBERS or self.is_state(column)

    def _holds_names(self, column: int, long: bool) -> bool:
        """Whether a column that is named like a key is one. Numbers under "sensor" may be its readings."""
        sample = self._sample
        if sample.kind(column) not in NUMBERS or self._names[column].endswith(("id", "key", "name")):
            return True
        repeats = self._may_repeat(column)
        if not self._is(_MEASURED_NAME, column):
            return sample.is_whole(column) or (long and repeats)
        in_turn = self._several_repeat(column) and sample.changes(column) > _IN_TURN
        if not sample.is_whole(column):
            return long and in_turn
        return (long and repeats) or (in_turn and sample.distinct(column) <= _MOST_CODES)

    def _may_vary(self, column: int) -> bool:
        """Whether a column of readings varies in the first rows, or has no numbers there to tell by."""
        return self._sample.distinct(column) > 1 or self._sample.kind(column) not in NUMBERS

    def _may_repeat(self, column: int) -> bool:
        return self._sample.rows < _ENOUGH or self._sample.distinct(column) <= self._sample.rows / _REPEATS

    def _several_repeat(self, column: int) -> bool:
        return 1 < self._sample.distinct(column) <= self._sample.rows / _REPEATS

    def _is_bookkeeping(self, column: int) -> bool:
        """Whether a column counts rows, tells the time or names sensors."""
        unnamed = column == 0 and not self._names[0] and any(self._names)
        named = self._is(COUNTER_NAME, column) or self._is(TIME_NAME, column)
        naming = is_naming(self._names[column]) and self._sample.is_whole(column)
        return (
            unnamed
            or named
            or (naming and (self._may_repeat(column) or not self._is(_MEASURED_NAME, column)))
        )

    def _numeric(self) -> list[int]:
        return [c for c in self._free if self._sample.kind(c) in NUMBERS]

    def _find(self, option: str, name: str) -> int:
        found = [c for c, its in enumerate(self._sample.table.names) if its == name]
        found = found or [c for c, its in enumerate(self._names) if its == fold(name)]
        if len(found) > 1:
            positions = ", ".join(str(c + 1) for c in found)
            raise InputError(f"columns {positions} are all named {show(name)}. Give --{option} a position")
        if found:
            return found[0]
        if name.isdecimal() and 1 <= int(name[:MOST_DIGITS]) <= len(self._names):
            return int(name) - 1
        raise self._no_column(name, option)

    def _no_column(self, name: str, option: str) -> InputError:
        return InputError(
            f"there is no column {show(name)} for --{option}. The columns of {self._sample.table.form} "
            f"are {self._sample.listed(range(len(self._names)))}"
        )

    def _take(self, columns: list[int]) -> list[int]:
        for column in columns:
            self._free.pop(column, None)
        return columns

    def _is(self, pattern: re.Pattern[str], column: int) -> bool:
        return bool(pattern.fullmatch(self._names[column]))
