"""Where the readings start among a log's first rows, and which row above them names the columns."""

import re
from collections.abc import Sequence
from itertools import groupby
from typing import Literal

from online_markov.io.base import MISSING_WORDS, fold
from online_markov.io.units import UNIT

Kind = Literal["blank", "number", "quantity", "epoch", "date", "clock", "text"]
Row = list[str]

TIMES: tuple[Kind, ...] = ("epoch", "date", "clock")
NUMBERS: tuple[Kind, ...] = ("epoch", "number", "quantity")  # a quantity is a number with a unit

TIME_NAME = re.compile(
    r"[_@]?(date|time|date.?time|time.?stamp|ts|epoch|unix.?time|last_changed|datum|zeit|uhrzeit)"
    r"([ _]?(utc|local|iso|epoch|unix|[mun]?s|sec|seconds)|\W.*)?"
)
COUNTER_NAME = re.compile(r"#|n|id|index|record|row|no\.?|seq|entry_id|unnamed: \d+|__index_level_\d+__")

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_OCTET = r"(25[0-5]|2[0-4]\d|1?\d?\d)"
_SIGN = r"[-+−–(]?\s*[$€£]?\s?(?=[.,]?\d)"
_NUMBER = _SIGN + r"(\d{1,3}([.,'’\s]\d{2,3})*[.,'’\s]\d{3}|\d*)([.,]\d*)?(e[-+]?\d+)?"
_KINDS = re.compile(
    rf"(?P<text>{_OCTET}(\.{_OCTET}){{3}}|\d+[a-df][\da-f]*|0x[\da-f]+)"  # addresses
    r"|(?P<epoch>(1\d|2[01])\d{8}(\d{3}){0,3}(\.\d+)?)"
    r"|(?P<date>(\w{3},? )?"
    rf"(\d{{1,4}}(?P<mark>[-/. ])(\d\d?|{_MONTH})(?P=mark)\d{{1,4}}|{_MONTH} \d\d?,? \d{{4}}"
    r"|\d{8}(?=[T _-]\d))"
    r"([T ,_:].*|-\d{4,6})?)"
    r"|(?P<clock>\d{1,4}:\d\d(:\d\d)?([.,]\d+)?( ?[ap]m)?(z| ?[-–+] ?\d[\d:]*( ?[ap]m)?)?)"
    rf"|(?P<number>{_NUMBER}[-)]?|true|false|on|off)"
    rf"|(?P<quantity>{_NUMBER}\s*{UNIT})",
    re.IGNORECASE,
)
_LONGEST_CELL = 64  # characters that are looked at; no time or number is longer
_LONG_RUN = 20  # rows; the details above a table are seldom more
_TYPICAL_ROWS = 15  # rows from which the kinds of the columns are taken
_HEADER_REACH = 10  # rows within which a header follows a detail that looks like a reading


def kind(cell: str) -> Kind:
    """What a cell looks like. This only finds the table: `times` and `numbers` read it."""
    cell = cell.strip()
    if cell.lower() in MISSING_WORDS:
        return "blank"
    match = _KINDS.fullmatch(cell[:_LONGEST_CELL].lstrip("'=").strip('"'))
    return match.lastgroup if match else "text"  # type: ignore[return-value]


def figures(row: Row) -> int:
    """How many cells hold a number or a time."""
    return sum(kind(cell) not in ("blank", "text") for cell in row)


def has_data(row: Row) -> bool:
    """Whether any cell holds a number or a time."""
    return any(kind(cell) not in ("blank", "text") for cell in row)


def names_in(row: Row) -> Row:
    """A header's cells, less the mark of a comment."""
    names = [name.strip() for name in row]
    return [re.sub(r"^# ?(?=\w)", "", name) for name in names[:1]] + names[1:]


def is_header_like(row: Row, names: Row) -> bool:
    """Whether a row is another header of the table that has these names, in whatever order."""
    known = {fold(name) for name in names} - {""}
    cells = [fold(cell) for cell in names_in(row)]
    shared = [cell for cell in cells if cell in known]
    if not any(kind(cell) == "text" for cell in shared) or has_data([c for c in cells if c not in known]):
        return False
    return len(shared) > 1 or (len(row) == len(names) and all(cells))


def find(rows: list[Row], wanted: Sequence[str]) -> tuple[int | None, int, int]:
    """Find the first table among a log's first rows.

    Parameters
    ----------
    rows
        The cells of each line.
    wanted
        Names that the user expects in the header.

    Returns
    -------
    The index of the header, if there is one; of the first row of readings; and of the row at which a second
    header or the end comes.
    """
    header, start = _find_longest(rows, wanted)
    if header is None:
        return None, start, len(rows)
    names = names_in(rows[header])
    first = None  # the first header that has readings below it
    latest = header
    for i, row in enumerate(rows):
        if i == header or is_header_like(row, names):
            if first is not None and names_in(row) != names_in(rows[first]):
                return *_find_longest(rows[:i], wanted), i
            latest = i
        elif first is None and latest < i and figures(row) > (len(names) > 2):
            first = latest
    return header, start, len(rows)


def _find_longest(rows: list[Row], wanted: Sequence[str]) -> tuple[int | None, int]:
    """The header and the first row of the table that the longest run of readings belongs to."""
    filled = [i for i, row in enumerate(rows) if any(map(str.strip, row))]
    runs = [list(run) for data, run in groupby(filled, lambda i: has_data(rows[i])) if data]
    if not runs:
        return (filled[0], filled[0] + 1) if filled else (None, 0)

    # Details above a table have one figure a line, and may outnumber the few readings that a pipe has sent.
    def strength(run: list[int]) -> tuple[bool, bool, int]:
        return len(run) > _LONG_RUN, figures(rows[run[len(run) // 2]]) > 1, len(run)

    body = _Body([rows[i] for i in max(reversed(runs), key=strength)[-_TYPICAL_ROWS:]])
    start = next((i for i in filled if body.fits(rows[i])), runs[0][0])
    # A line such as "Serial,1234" may fit too, but then the header follows it, with as many cells filled.
    if not body.times or not rows[start][0].strip()[:1].isdigit():
        following = [i for i in filled if i > start][:_HEADER_REACH]
        labels = next((i for i in following if body.is_labels(rows[i])), None)
        if labels is not None and not any(body.is_labels(rows[i]) for i in filled if i < start):
            start = next((i for i in filled if i > labels and body.fits(rows[i])), start)

    asked = {fold(name) for name in wanted if not name.isdigit()}

    def merit(i: int) -> tuple[object, ...]:
        """How much a row looks like the header, with the weightiest sign first."""
        row = rows[i]
        names = {fold(cell) for cell in row} - {""}
        return (
            len(names & asked),  # names that the user gave
            # Columns of readings that it has a name for
            sum(column < len(row) and bool(row[column].strip()) for column in {*body.times, *body.numbers}),
            any(map(TIME_NAME.fullmatch, names)),
            len({cell.strip() for cell in row} - {""}),  # names differ, while units repeat
            all(any(map(str.strip, below)) for below in rows[i:start]),  # a title is set off by an empty row
        )

    above = [i for i in filled if i < start and (len(rows[i]) > 1 or body.width == 1 or i == start - 1)]
    above = [i for i in above if not rows[i][0].startswith("sep=")]  # Excel's hint at the delimiter
    header = max(above, key=merit, default=None)
    if header is not None and len(rows[header]) == 1 < body.width and body.times:
        is_title = fold(rows[header][0]) not in asked
        return (None if is_title else header), start
    return header, start


class _Body:
    """Some rows of readings, against which other rows are compared."""

    def __init__(self, rows: list[Row]) -> None:
        self.width = min(map(len, rows))
        self.times = _columns_of(TIMES, rows)
        self.numbers = _columns_of(NUMBERS, rows)
        self._quantities = set(_columns_of(["quantity"], rows))

    def fits(self, row: Row) -> bool:
        """Whether a row could be one of the readings."""
        if any(TIME_NAME.fullmatch(fold(row[c])) for c in self.numbers if c < len(row)):
            return False  # a header whose other names are numbers
        if self.times:  # a clock that has not been set yet gives a small number
            kinds = {column: self._kind(row, column) for column in self.times}
            return any(its in TIMES or (its == "number" and c in self.numbers) for c, its in kinds.items())
        texts = sum(self._kind(row, column) == "text" for column in self.numbers)
        return 2 * texts < max(len(self.numbers), 1)

    def is_labels(self, row: Row) -> bool:
        """Whether a row is full, and has text wherever the readings have figures."""
        kinds = {self._kind(row, column) for column in self.times + self.numbers}
        return len(row) > 1 and all(row) and kinds == {"text"} and not self.fits(row)

    def _kind(self, row: Row, column: int) -> Kind:
        found = kind(row[column]) if column < len(row) else "text"
        return "text" if found == "quantity" and column not in self._quantities else found  # a name: "10m"


def _columns_of(kinds: Sequence[Kind], rows: list[Row]) -> list[int]:
    return [
        column
        for column in range(max(map(len, rows)))
        if 2 * sum(column < len(row) and kind(row[column]) in kinds for row in rows) > len(rows)
    ]
