"""A log's delimiter, and the lines that have another, as where two exports were joined."""

import csv
import io
import re
from collections import Counter

from online_markov.io import header
from online_markov.io.base import InputError, show
from online_markov.io.header import Row, kind

_MARKS = "\t;|,"  # where several fit, the first wins: a comma may be a decimal mark
_SNIFFED_LINES = 100  # enough to outnumber titles and damaged lines
_SNIFFED_CHARACTERS = 2_000  # of each line; the sniffer is slow on long ones
_TYPICAL_LINES = 5  # that show what a row of readings looks like
_QUOTED = re.compile(r'"[^"]*"')
_DOUBTFUL_NUMBER = re.compile(r"\s*-?[1-9]\d{0,2}([.,])\d{3}\s*")  # a decimal, or a number in thousands


def sniff(lines: list[str]) -> str:
    """The delimiter of a log that begins with these lines."""
    line = _typical(lines)[0][:_SNIFFED_CHARACTERS].strip(" ")
    if not _marks_in(line) and kind(line) in header.NUMBERS and not re.search(r"\d\s+\d", line):
        return ","  # one column, as in "20.5 °C"
    sniffer = csv.Sniffer()
    sniffer.preferred = [*_MARKS, " "]
    try:
        # Quoted text is left out: it may hold anything.
        return sniffer.sniff(_QUOTED.sub("x", line).replace("'", "x"), _MARKS + " ").delimiter
    except csv.Error:  # one column
        return ","


class Unifier:
    """Rewrites the rows and headers that have another delimiter, so that a whole log has one.

    Parameters
    ----------
    lines, delimiter
        The log's first lines, and the delimiter of most of them.
    check_decimals
        Whether to refuse a number that the other export may mean in another way.

    Attributes
    ----------
    names
        The log's header, by which a later one is known. The caller sets it.
    """

    def __init__(self, lines: list[str], delimiter: str, check_decimals: bool) -> None:
        typical = _typical(lines)[:_TYPICAL_LINES]
        rows = [_split(line, delimiter) for line in typical]
        self.names: Row = []
        self._delimiter = delimiter
        self._width = len(rows[0])
        self._figures = max(map(header.figures, rows))
        self._is_timed = any(map(_has_time, rows))
        numbers = "".join(cell for row in rows for cell in row if kind(cell) in header.NUMBERS)
        self._unseen_decimals = [mark for mark in ".," if check_decimals and mark not in numbers]
        self._others = _MARKS.replace(delimiter, "") if delimiter in _MARKS and self._width > 1 else ""
        # A line that has the log's delimiter may yet be split by one of these, as "10:00;20,5" is.
        self._stronger = [mark for mark in _MARKS.partition(delimiter)[0] if mark not in typical[0]]
        self._known: set[tuple[str, int]] = set()  # delimiters and numbers of cells that have given a row

    def unify(self, lines: list[str], first: int) -> list[str]:
        """The lines with the log's delimiter. `first` is the number of the first."""
        text = "\n".join(lines)
        if not (marks := [mark for mark in self._others if mark in text]):
            return lines
        suspects = {i for i, line in enumerate(lines) if self._delimiter not in line}
        for mark in set(marks).intersection(self._stronger):
            suspects.update(i for i, line in enumerate(lines) if mark in line)
        found = []
        for i in sorted(suspects):
            unquoted = _QUOTED.sub("", lines[i])
            if mark := next((mark for mark in marks if mark in unquoted), ""):
                row = _split(lines[i], mark)
                found.append((i, mark, row))
                if (mark, len(row)) not in self._known and self._belongs(lines[i], mark):
                    self._known.add((mark, len(row)))
        lines = list(lines)
        for i, mark, row in found:  # only now, since a header comes before the rows that vouch for it
            if (mark, len(row)) in self._known:
                self._require_plain_numbers(row, first + i)
                lines[i] = _join(row, self._delimiter)
        return lines

    def _belongs(self, line: str, mark: str) -> bool:
        """Whether a line that is split at `mark` is the log's header, or one of its rows."""
        row = _split(line, mark)
        if header.is_header_like(row, self.names):
            return True
        as_it_is = _split(line, self._delimiter)
        if len(as_it_is) == self._width and _has_time([cell for cell in as_it_is if mark not in cell]):
            return False  # the mark is in a note
        figures = header.figures(row)
        if 2 * figures <= self._figures or figures < header.figures(as_it_is):
            return False
        return _has_time(row) if self._is_timed else len(row) == self._width

    def _require_plain_numbers(self, row: Row, line: int) -> None:
        for cell in row:
            if (match := _DOUBTFUL_NUMBER.fullmatch(cell)) and match[1] in self._unseen_decimals:
                raise InputError(
                    f"line {line} has another delimiter, so the mark in {show(cell)} may be a decimal mark "
                    "or stand between thousands. Split the file where the delimiter changes"
                )


def _typical(lines: list[str]) -> list[str]:
    """The last lines that have the commonest marks, newest first. Titles and cut lines would mislead."""
    lines = [line for line in reversed(lines) if line.strip()][:_SNIFFED_LINES]
    lines = [line for line in lines if re.search(r"\d", line)] or lines
    marks = [_marks_in(line[:_SNIFFED_CHARACTERS]) for line in lines]
    usual = Counter(marks).most_common(1)[0][0]
    return [line for line, its in zip(lines, marks, strict=True) if its == usual]


def _marks_in(line: str) -> str:
    return re.sub(f"[^{_MARKS}]", "", line)


def _has_time(row: Row) -> bool:
    return any(kind(cell) in header.TIMES for cell in row)


def _split(line: str, delimiter: str) -> Row:
    return next(csv.reader([line], delimiter=delimiter)) if '"' in line else line.split(delimiter)


def _join(row: Row, delimiter: str) -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="").writerow(row)
    return text.getvalue()
