"""Where the readings start among a log's first rows, and which row above them names the columns."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import groupby
from typing import Literal

Kind = Literal["blank", "number", "epoch", "date", "clock", "text"]
Row = list[str]

TIME_NAME = re.compile(
    r"[_@]?(date|time|date.?time|time.?stamp|ts|epoch|unix.?time|last_changed|datum|zeit|uhrzeit)"
    r"([ _]?(utc|local|iso|epoch|unix|[mun]?s|sec|seconds)|\W.*)?"
)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_KINDS = re.compile(
    r"(?P<blank>)"
    r"|(?P<epoch>(1\d|2[01])\d{8}(\d{3}){0,3}(\.\d+)?)"
    r"|(?P<date>(\w{3},? )?"
    rf"(\d{{1,4}}(?P<mark>[-/. ])(\d\d?|{_MONTH})(?P=mark)\d{{1,4}}|{_MONTH} \d\d?,? \d{{4}}"
    r"|\d{8}(?=[T ]\d))"
    r"([T ,_:].*)?)"
    r"|(?P<clock>\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[ap]m)?)"
    r"|(?P<number>[-+−(]?[.,]?\d[\d.,'’\s]*(e[-+]?\d+)?[-)]?|[-+]?(nan|inf|infinity)|true|false|on|off)",
    re.IGNORECASE,
)
_NO_READING = {"na", "n/a", "#n/a", "null", "none", "unavailable", "unknown", "-"}
TIMES: tuple[Kind, ...] = ("epoch", "date", "clock")
NUMBERS: tuple[Kind, ...] = ("epoch", "number")


def kind(cell: str) -> Kind:
    """What a cell looks like. This only finds the table: `times` and `numbers` read it."""
    cell = cell.strip()
    if cell.lower() in _NO_READING:
        return "blank"
    match = _KINDS.fullmatch(cell[:64])
    return match.lastgroup if match else "text"  # type: ignore[return-value]


def fold(name: str) -> str:
    """A column's name, as it is compared."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def figures(row: Row) -> int:
    return sum(kind(cell) not in ("blank", "text") for cell in row)


def has_data(row: Row) -> bool:
    return any(kind(cell) not in ("blank", "text") for cell in row)


def find(rows: list[Row], wanted: Sequence[str]) -> tuple[int | None, int]:
    """The index of the header, if there is one, and of the first row of readings."""
    filled = [i for i, row in enumerate(rows) if any(map(str.strip, row))]
    runs = [list(run) for data, run in groupby(filled, lambda i: has_data(rows[i])) if data]
    if not runs:
        return (filled[0], filled[0] + 1) if filled else (None, 0)
    # Details above a table have one figure a line, and may outnumber the few readings that a pipe has sent.
    run = max(
        reversed(runs), key=lambda run: (len(run) > 20, figures(rows[run[len(run) // 2]]) > 1, len(run))
    )
    body = [rows[i] for i in run[-15:]]
    times, numbers = _columns_of(TIMES, body), _columns_of(NUMBERS, body)

    def kinds(i: int, columns: list[int]) -> list[Kind]:
        return [kind(rows[i][column]) if column < len(rows[i]) else "text" for column in columns]

    def fits(i: int) -> bool:
        if any(TIME_NAME.fullmatch(fold(rows[i][c])) for c in numbers if c < len(rows[i])):
            return False  # a header whose other names are numbers
        if times:  # a clock that has not been set yet gives a small number
            return any(
                k in TIMES or (k == "number" and c in numbers)
                for c, k in zip(times, kinds(i, times), strict=True)
            )
        return 2 * kinds(i, numbers).count("text") < max(len(numbers), 1)

    # A line such as "Serial,1234" may fit too, but then the header follows it, with as many cells filled.
    def is_labels(i: int) -> bool:
        return (
            not fits(i) and len(rows[i]) > 1 and set(kinds(i, times + numbers)) == {"text"} and all(rows[i])
        )

    start = next((i for i in filled if fits(i)), runs[0][0])
    if not times or not rows[start][0].strip()[:1].isdigit():
        following = [i for i in filled if i > start][:10]
        labels = next((i for i in following if is_labels(i)), None)
        if labels is not None and not any(is_labels(i) for i in filled if i < start):
            start = next((i for i in filled if i > labels and fits(i)), start)

    def merit(i: int) -> tuple[object, ...]:
        names = {fold(cell) for cell in rows[i]} - {""}
        typed = sum(column < len(rows[i]) and bool(rows[i][column].strip()) for column in {*times, *numbers})
        return (
            len(names & {fold(name) for name in wanted if not name.isdigit()}),
            typed,
            any(map(TIME_NAME.fullmatch, names)),
            len(names),
            set(range(i, start)) <= set(filled),  # a title is set off by an empty row
        )

    width = min(map(len, body))
    above = [i for i in filled if i < start and (len(rows[i]) > 1 or width == 1 or i == start - 1)]
    header = max(above, key=merit, default=None)
    return (None if header is not None and len(rows[header]) == 1 < width and times else header), start


def _columns_of(kinds: Sequence[Kind], rows: list[Row]) -> list[int]:
    return [
        column
        for column in range(max(map(len, rows)))
        if 2 * sum(column < len(row) and kind(row[column]) in kinds for row in rows) > len(rows)
    ]
