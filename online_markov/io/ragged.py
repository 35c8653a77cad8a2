"""Rows with too few cells: left short by the logger, cut off, or with blanks in aligned text."""

import re
from collections import Counter
from collections.abc import Sequence

from online_markov.io.header import Row

_HABIT = 0.1  # share of rows from which a width is the logger's habit, and no accident
_FEWEST_FOR_HABIT = 3  # rows; two may be two accidents
_ENOUGH = 10  # whole rows that it takes to say what a cell should look like
_DIGITS_AS_ZERO = str.maketrans("123456789", "0" * 9)
_WORD = re.compile(r'"[^"]*"|\S+')


def shape(cell: str) -> str:
    """A cell with 0 for each digit, and no sign."""
    return cell.strip().lstrip("+-").translate(_DIGITS_AS_ZERO)


class ShortRows:
    """Tells which short rows can be trusted.

    Parameters
    ----------
    nearby
        Rows of the same table, short ones included.
    names
        The header.
    columns
        The columns that are needed.
    """

    def __init__(self, nearby: list[Row], names: Row, columns: Sequence[int]) -> None:
        self._columns = columns
        self._widths = Counter(min(len(row), len(names)) for row in nearby)
        self._widest = max(self._widths, default=0)
        whole = [row for row in nearby if len(row) >= self._widest]
        self._shapes = [{shape(row[c]) for row in whole} for c in range(self._widest)]

    def is_sound(self, row: Row) -> bool:
        """Whether the needed cells of a short row are whole, and in their own columns."""
        if len(row) < 2:
            return False
        count = self._widths[len(row)]
        if len(row) >= self._widest or 2 * count > self._widths.total():
            return True
        present = {c: shape(row[c]) for c in self._columns if c < len(row)}
        strange = {c: its for c, its in present.items() if its and its not in self._shapes[c]}
        if count >= max(_HABIT * self._widths.total(), _FEWEST_FOR_HABIT):
            # The logger leaves off empty cells. That moves the others only if it does so in mid-row.
            return not any(its in later for c, its in strange.items() for later in self._shapes[c + 1 :])
        if strange or len(present) < len(self._columns):
            return False
        last = len(row) - 1
        return last not in present or not any(_is_start(present[last], its) for its in self._shapes[last])


def is_cut(last: Row, before: list[Row], columns: Sequence[int]) -> bool:
    """Whether a last row with no line end visibly stops short of the rows before it."""
    column = len(last) - 1
    others = [cell for row in before if column < len(row) and (cell := row[column].strip())]
    if column not in columns or len(others) < _ENOUGH:
        return False
    cell = last[column].strip()
    if re.fullmatch(r"0([.,]0+)?", cell):  # loggers write a zero in a form of its own
        return False
    shorter = all(len(cell) < len(other) for other in others)
    if not shorter or not any(other.startswith(cell[:2]) for other in others):
        return False
    whole_parts = {len(re.split("[.,]", other)[0]) for other in others}
    if not cell[-1:].isdigit() or len(re.split("[.,]", cell)[0]) not in whole_parts:
        return True
    # Only decimals are lacking. They may be zeros, unless this logger writes those out.
    padded = [len(zeros[1]) for other in others if (zeros := re.search(r"[.,](\d*0)$", other))]
    decimals = len(re.sub(r"^[^.,]*[.,]?", "", cell))
    return decimals < min(padded, default=0)


def _is_start(part: str, whole: str) -> bool:
    return whole.startswith(part) and whole != part


class Alignment:
    """Where each column stands in text that is lined up with spaces, so that a blank cell moves no other.

    Parameters
    ----------
    lines
        The header and some rows. Those that have `width` words show where the columns are.
    """

    def __init__(self, lines: list[str], width: int) -> None:
        self._width = width
        spans = [[word.span() for word in _WORD.finditer(line.expandtabs())] for line in lines]
        columns = zip(*(row for row in spans if len(row) == width), strict=True)
        self._spans = [(min(start for start, _ in its), max(end for _, end in its)) for its in columns]

    def place(self, line: str) -> Row | None:
        """The cells of a line that has too few words, or None if it is not plain where they belong."""
        if len(cells := line.split(" ")) == self._width and '"' not in line:  # one space between cells
            return cells
        row: Row = []
        for word in _WORD.finditer(line.expandtabs()):
            under = [
                c for c, (start, end) in enumerate(self._spans) if start < word.end() and word.start() < end
            ]
            if len(under) != 1 or under[0] < len(row):
                return None
            row += [""] * (under[0] - len(row)) + [word[0].strip('"')]
        # With no spaces after it, the last word may have been cut, so the row stays short.
        return row + [""] * (self._width - len(row)) if line.endswith(" ") else row
