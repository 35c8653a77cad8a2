"""CSV and its kin."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import Any

import numpy as np
import polars as pl

from online_markov.io import header
from online_markov.io.base import LONGEST_LINE, InputError, ReadOptions, Tally, show
from online_markov.io.source import Block, Source
from online_markov.io.table import Cells, Text, check_width

_DELIMITERS = "\t;|, "  # where several fit, the first wins: a comma may be a decimal mark
_UNIT = "\x1f"  # joins cells that have been unquoted
_LONGEST_ROW = 100  # lines; past this, a quote was never closed


class Delimited(Text):
    def __init__(
        self, source: Source, blocks: Iterator[Block], lines: list[str], options: ReadOptions
    ) -> None:
        super().__init__(source, blocks)
        csv.field_size_limit(LONGEST_LINE)
        self._delimiter = options.delimiter or _sniff(lines)
        self.continental = self._delimiter in ";\t"
        check_width(max(line.count(self._delimiter) for line in lines) if self._delimiter != " " else 0)
        rows = [line.split(_UNIT) for line in self._unquote(lines, final=True)]
        named, self._start = header.find(rows, options.value + options.time + options.key)
        self._above = [
            (i + 1, lines[i]) for i in range(self._start) if i != named and "".join(rows[i]).strip()
        ]
        body = [row for row in rows[self._start :] if any(map(str.strip, row))]
        widths = Counter(map(len, body))
        usual = max(widths, key=widths.__getitem__, default=0)
        # Some loggers leave off the empty cells at the end of a row.
        self._fewest = min((n for n, count in widths.items() if n == usual or count > 2), default=0)
        self.names = [""] * usual if named is None else [name.strip() for name in rows[named]]
        if self.names:
            self.names[0] = re.sub(r"^# ?(?=\w)", "", self.names[0])
        width = len(self.names)
        check_width(width)
        if 2 * sum(any(map(str.strip, row[width:])) for row in body) > len(body):
            raise InputError(
                f"the rows have {usual} cells, but the header {show(self.names)} has {width}. "
                "Quote any cell that holds the delimiter, or name another with --delimiter"
            )
        self.sample = [[cell.strip() for cell in (row + [""] * width)[:width]] for row in body]
        self.form = f"{source.encoding} text split at {self._delimiter!r}" + (
            f", from line {self._start + 1}" + (" with no header" if named is None else "")
        )

    def _parse(self, blocks: Iterable[Block], columns: list[int], tally: Tally) -> Iterator[Cells]:
        width = len(self.names)
        needed = max(min(max(columns) + 1, self._fewest), min(width, 2))
        parts = pl.first().list
        picks = [parts.len(), *(parts.get(c, null_on_oob=True).alias(str(i)) for i, c in enumerate(columns))]
        for first, lines, rows, mark in self._rows(blocks, columns, tally):
            split = pl.Series(rows, dtype=pl.String).str.split(mark)
            sizes, *cells = split.to_frame().select(picks).get_columns()
            counts, keep = sizes.to_numpy(), np.ones(len(rows), bool)
            for i in np.flatnonzero((counts > width) | (counts < needed) | (counts == 1)).tolist():
                row = rows[i].split(mark)
                if not rows[i].strip():
                    keep[i] = False
                elif len(row) < needed or "".join(row[width:]).strip():
                    keep[i] = False
                    tally.add("rows skipped for the wrong number of cells", 1, first + i, lines[i])
            cells = cells if keep.all() else [column.filter(keep) for column in cells]
            yield Cells(cells, first + np.flatnonzero(keep))

    def _rows(
        self, blocks: Iterable[Block], columns: list[int], tally: Tally
    ) -> Iterator[tuple[int, list[str], list[str], str]]:
        """For each block: its first line's number, its lines, those as unquoted rows, and their delimiter."""
        for number, line in self._above:
            tally.add("lines skipped above the readings", 1, number, line)
        held: list[str] = []  # the lines of a row whose quote is still open
        for first, lines, ended in _and_end(blocks):
            above = max(self._start + 1 - first, 0)
            first, lines = first + above - len(held), held + lines[above:]
            rows, mark = lines, self._delimiter
            if mark == " " or '"' in "".join(lines):
                rows, mark = self._unquote(lines, final=not ended), _UNIT
            held = lines[len(rows) :]
            if not ended and rows and _is_cut(lines[-1], [row.split(mark) for row in rows[-50:]], columns):
                tally.add("cut-off last line skipped", 1, first + len(rows) - 1, lines[-1])
                rows = rows[:-1]
            if (bare := mark * (len(self.names) - 1)) in rows:  # as a spreadsheet saves an empty row
                rows = ["" if row == bare else row for row in rows]
            yield first, lines, rows, mark

    def _unquote(self, lines: list[str], final: bool) -> list[str]:
        """One text a line: a row's cells joined by `_UNIT`, then "" for each further line that it spans.

        The list stops short at a row whose quote may yet be closed.
        """
        dialect: dict[str, Any] = {"delimiter": self._delimiter, "skipinitialspace": True}
        lines = [line.strip() for line in lines] if self._delimiter == " " else lines
        rows: list[str] = []
        while (start := len(rows)) < len(lines):
            near = takewhile(lambda i: i < len(rows) + _LONGEST_ROW, range(start, len(lines)))  # noqa: B023
            reader = csv.reader((lines[i] + "\n" for i in near), strict=True, **dialect)
            try:
                for row in reader:
                    rows.append(_UNIT.join(row))
                    rows += [""] * (start + reader.line_num - len(rows))
                break
            except csv.Error as error:
                if "end of data" in str(error) and not final and len(lines) - len(rows) < _LONGEST_ROW:
                    break
            # A stray quote spoils its own line only.
            rows.append(_UNIT.join(next(csv.reader([lines[len(rows)]], **dialect))))
        return rows


def _is_cut(line: str, rows: list[list[str]], columns: list[int]) -> bool:
    """Whether a last line with no line end stops short of what the lines before it lead one to expect."""
    *before, last = rows
    before = [row for row in before if len(row) >= len(last)]
    if line.count('"') % 2 or (before and len(last) < min(map(len, before)) and line.strip()):
        return True
    if len(last) - 1 not in columns or len(before) < 10:
        return False
    cell, others = last[-1].strip(), [row[len(last) - 1].strip() for row in before]
    others = [other for other in others if other]
    return all(len(cell) < len(other) for other in others) and any(
        other.startswith(cell[:2]) for other in others
    )


def _and_end(blocks: Iterable[Block]) -> Iterator[Block]:
    """The blocks, and then the end of the input if no block has marked it."""
    last = Block(1, [])
    for last in blocks:
        yield last
    if last.ended:
        yield Block(last.first + len(last.lines), [""], ended=False)


def _sniff(lines: list[str]) -> str:
    """The delimiter of the commonest shape of line, since titles and cut-off lines mislead the sniffer."""
    lines = [line[:2_000] for line in reversed(lines) if line.strip()][:100]
    lines = [line for line in lines if re.search(r"\d", line)] or lines
    shapes = [re.sub(r"[^\t;|,]", "", line) for line in lines]
    usual = Counter(shapes).most_common(1)[0][0]
    sample = [line.strip(" ") for line, shape in zip(lines, shapes, strict=True) if shape == usual]
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_DELIMITERS)
    try:
        # Quoted text is left out: it may hold anything.
        return sniffer.sniff(re.sub(r'"[^"]*"|\'', "x", sample[0]), _DELIMITERS).delimiter
    except csv.Error:  # one column
        return ","
