"""Which columns hold the time, the sensor's name and the readings."""

import functools
import re
import shlex
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from online_markov.io.base import InputError, ReadOptions, show
from online_markov.io.header import NUMBERS, TIME_NAME, Kind, fold, kind
from online_markov.io.table import Table

_VALUE_NAME = re.compile(r"_?(value|val|reading|state|wert)")
_KEY_NAME = re.compile(
    r"_?(key|name|sensor|device|entity|tag|topic|metric|series|channel|station|node|host|machine|meter"
    r"|room|location|field|measurement|variable|parameter)[ _.-]?(id|name|type)?"
)
_COUNTER_NAME = re.compile(r"#|id|index|record|row|no\.?|seq|entry_id|unnamed: \d+|__index_level_\d+__")
_LABEL_NAME = re.compile(r"(status|quality|flag|label|note|comment|remark|message)s?")
_ROWS = 200  # of the sample, by which a column's kind is judged


class Columns(NamedTuple):
    time: list[int]
    key: list[int]
    value: list[int]
    spare: list[int]  # unused, yet with one name in all of the first rows: another sensor's may follow


def label(table: Table, column: int) -> str:
    """A column's name, or its position if the name is missing or not its alone."""
    name = table.names[column]
    return name if name and table.names.count(name) == 1 else str(column + 1)


def pick(table: Table, options: ReadOptions) -> Columns:
    """The columns that the options name, and for the rest those that are plain to see."""
    picker = _Picker(table)
    time, key, value = (picker.named(name, getattr(options, name)) for name in ("time", "key", "value"))
    if not options.time:
        time = picker.time()
    if not value:
        value = picker.value()
    if options.key:
        return Columns(time, key, value, [])
    key = picker.key(time, value)
    steady = [c for c in range(len(table.names)) if len({row[c] for row in table.sample}) == 1]
    return Columns(time, key, value, [c for c in steady if picker.could_name(c)][:10])


def several_sensors(table: Table, key: list[int], suspect: int) -> InputError:
    keys = " ".join(f"--key {shlex.quote(label(table, column))}" for column in [*key, suspect])
    return InputError(
        f"the rows seem to come from several sensors, named in {show(label(table, suspect))}. "
        f"Say so with {keys if keys.isprintable() else '--key'}, or give --key none"
    )


class _Picker:
    def __init__(self, table: Table) -> None:
        self._table = table
        self._names = [fold(name) for name in table.names]
        self._free = dict.fromkeys(range(len(table.names)))
        self._kind = functools.cache(self._judge)

    def named(self, option: str, asked: tuple[str, ...]) -> list[int]:
        if asked == ("none",) and option != "value" and "none" not in self._names:
            return []
        return self._take(list(dict.fromkeys(self._find(option, name) for name in asked)))

    def time(self) -> list[int]:
        dates, clocks = self._where("date"), self._where("clock")
        hinted = [c for c in self._free if TIME_NAME.fullmatch(self._names[c]) or self._table.names[c] == "t"]
        dateless = [c for c in dates if ":" not in "".join(self._cells(c))]
        # "18.00.00" looks like a date, and only its name says that it is the time of day.
        clocks += [c for c in dateless if re.match("time|zeit|uhrzeit", self._names[c]) and len(dateless) > 1]
        days = [c for c in dateless if c not in clocks] or [c for c in hinted if self._names[c] == "date"]
        if len(clocks) == 1 and len(days) == 1 and days != clocks and set(dates) <= {*days, *clocks}:
            return self._take(days + clocks)
        epochs = self._where("epoch") if len(self._where(*NUMBERS)) > 1 else []
        epochs = [c for c in epochs if not self._is(_VALUE_NAME, c) and not self._is(_KEY_NAME, c)]
        found = dates or [c for c in hinted if self._kind(c) != "blank" or not self._table.sample]
        found = found or clocks or epochs
        if len(found) > 1:
            found = [c for c in found if c in hinted] or found
        if len(found) > 1:
            found = [c for c in found if c not in dateless and len(set(self._cells(c))) > 1] or found
        if len(found) > 1:
            raise self._unclear("several columns could hold the time", "time", found)
        return self._take(found)

    def value(self) -> list[int]:
        numeric = self._where(*NUMBERS) if self._table.sample else list(self._free)
        named = [c for c in self._free if self._is(_VALUE_NAME, c)]
        found = [c for c in named if c in numeric] or [c for c in numeric if not self._is_label(c)]
        found = found or named or numeric
        if not found:
            row = [*self._table.sample, self._table.names][0]
            raise InputError(
                f"no column holds plain numbers, in rows such as {show(row[:8])}. "
                "If this is a log, say how to read it with --value, --delimiter or --encoding"
            )
        if len(found) > 1:
            raise self._unclear("several columns could hold the readings", "value", found)
        return self._take(found)

    def key(self, time: list[int], value: list[int]) -> list[int]:
        key = self._take([c for c in self._free if self._is(_KEY_NAME, c) and self._holds_names(c)])
        rows = self._table.sample

        def distinct(columns: list[int]) -> int:
            return len({tuple(row[c] for c in columns) for row in rows})

        # Scoring several sensors as one would be wrong in silence, so look for signs of them.
        stamps = distinct(time + key) if time else len(rows)
        long = not key and (self._is(_VALUE_NAME, value[0]) or len(self._where(*NUMBERS)) == 0)
        suspects = []
        for c in self._free:
            if not self.could_name(c):
                continue
            text, few = self._kind(c) == "text", 3 * distinct([c]) <= len(rows)
            parts_ties = stamps < 0.8 * len(rows) and distinct([*time, *key, c]) > 0.95 * len(rows)
            alternates = sum(a[c] != b[c] for a, b in pairwise(rows)) > 0.4 * len(rows)
            if (parts_ties and (text or few)) or (long and few and alternates and text):
                suspects.append(c)
        if suspects:
            raise several_sensors(self._table, key, suspects[0])
        return key

    def could_name(self, column: int) -> bool:
        """Whether a column that was not picked might hold sensors' names."""
        if column not in self._free or self._is(_LABEL_NAME, column):
            return False
        return all(map(str.isdigit, self._cells(column))) or self._kind(column) == "text"

    def _find(self, option: str, name: str) -> int:
        found = [c for c, its in enumerate(self._table.names) if its == name]
        found = found or [c for c, its in enumerate(self._names) if its == fold(name)]
        if len(found) > 1:
            positions = ", ".join(str(c + 1) for c in found)
            raise InputError(f"columns {positions} are all named {show(name)}. Give --{option} a position")
        if found:
            return found[0]
        if name.isdecimal() and 1 <= int(name[:9]) <= len(self._names):
            return int(name) - 1
        raise InputError(
            f"there is no column {show(name)} for --{option}. The columns of this {self._table.form} "
            f"are {show(self._labels(list(range(len(self._names)))[:31]))}"
        )

    def _take(self, columns: list[int]) -> list[int]:
        for column in columns:
            self._free.pop(column, None)
        return columns

    def _cells(self, column: int) -> list[str]:
        return [row[column] for row in self._table.sample[:_ROWS]]

    def _judge(self, column: int) -> Kind:
        kinds = Counter(found for found in map(kind, set(self._cells(column))) if found != "blank")
        # A tie must not depend on the order of a set, and text such as "ERR" loses it.
        return max(sorted(kinds), key=lambda found: (kinds[found], found != "text"), default="blank")

    def _where(self, *kinds: Kind) -> list[int]:
        return [c for c in self._free if self._kind(c) in kinds]

    def _is(self, pattern: re.Pattern[str], column: int) -> bool:
        return bool(pattern.fullmatch(self._names[column]))

    def _holds_names(self, column: int) -> bool:
        """Text does. Numbers do under "sensor_id", but under "sensor" they may be its readings."""
        if self._kind(column) not in NUMBERS:
            return True
        cells = self._cells(column)
        whole = all(cell.isdigit() for cell in cells if kind(cell) in NUMBERS)
        return whole and (self._names[column].endswith(("id", "key")) or not self._where(*NUMBERS)[1:])

    def _is_label(self, column: int) -> bool:
        """Whether a column of numbers counts rows or names sensors."""
        unnamed = column == 0 and not self._names[0] and any(self._names)
        named = self._is(_COUNTER_NAME, column) or self._is(TIME_NAME, column)
        whole = all(cell.isdigit() for cell in self._cells(column))
        return unnamed or named or (self._is(_KEY_NAME, column) and whole)

    def _labels(self, columns: list[int]) -> list[str]:
        return [label(self._table, column) for column in columns[:31]]

    def _unclear(self, what: str, option: str, columns: list[int]) -> InputError:
        labels = self._labels(columns)
        return InputError(
            f"{what}: {show(labels)}. Choose with --{option}, as in --{option} {show(labels[0])}"
        )
