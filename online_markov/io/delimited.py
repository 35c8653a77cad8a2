"""CSV and its kin."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import Any

import numpy as np
import polars as pl

from online_markov.io import delimiters, header
from online_markov.io.base import (
    FEW_ROWS,
    LONG_UNREAD,
    LONGEST_LINE,
    InputError,
    ReadOptions,
    Tally,
    fold,
    show,
)
from online_markov.io.header import Row, kind
from online_markov.io.layout import Layout, Lines
from online_markov.io.ragged import Alignment
from online_markov.io.source import Block, Source
from online_markov.io.table import Cells, Text, Wanted, check_width

_JOINER = "\x1f"  # joins cells that have been unquoted
_LONGEST_ROW = 100  # lines; past this, a quote was never closed
_SOUGHT_NAMES = 100  # any later header has one of the first so many
_ALIGNED_LINES = 100  # that show where the columns of aligned text stand
_TIMED_READING = re.compile(r"\W*(\d{1,4}[-/.]\d\d?[-/.]\d{1,4}.\d\d?:\d\d|1\d{9})\S*?[\s;|,]\W*\d")


class Delimited(Text):
    """Text split at a delimiter, below any titles. A later header may put the columns in another order."""

    def __init__(
        self, source: Source, blocks: Iterator[Block], lines: list[str], options: ReadOptions
    ) -> None:
        super().__init__(source, blocks)
        csv.field_size_limit(LONGEST_LINE)
        self._delimiter = source.delimiter or options.delimiter or delimiters.sniff(lines)
        self._spaced = self._delimiter == " "
        self.continental = self._delimiter in ";\t"
        self.typed = source.delimiter is not None
        check_width(0 if self._spaced else max(line.count(self._delimiter) for line in lines))
        self._unifier = None
        if not (source.delimiter or options.delimiter):
            self._unifier = delimiters.Unifier(lines, self._delimiter, check_decimals=not options.decimal)
            lines = self._unifier.unify(lines, 1)
        rows = [line.split(_JOINER) for line in self._unquote(lines, final=True)]
        named, self._start, stop = header.find(rows, options.value + options.time + options.key)
        self._above = [
            (i + 1, lines[i]) for i in range(self._start) if i != named and "".join(rows[i]).strip()
        ]
        self._require_no_readings_above()
        filled = [i for i in range(self._start, stop) if any(map(str.strip, rows[i]))]
        body = [rows[i] for i in filled]
        self._header = [] if named is None else self._names(lines[named], rows[named], self._width(body))
        if self._unifier:
            self._unifier.names = self._header
        self._unnamed = self._find_unnamed(body)
        self.names = self._with_unnamed(self._header) or [""] * self._width(body)
        width = len(self.names)
        check_width(width)
        if 2 * sum(any(map(str.strip, row[width:])) for row in body) > len(body):
            raise InputError(
                f"the rows have {self._width(body)} cells, but the header {show(self.names)} has {width}. "
                "Name each column, and quote any cell that holds the delimiter"
            )
        if named is not None and named + 1 < self._start and len(rows[named + 1]) == width:
            self.units = rows[named + 1]
        whole = [i for i in filled if len(rows[i]) == width][:_ALIGNED_LINES]
        self._head = [lines[i] for i in ([] if named is None else [named]) + whole]
        if self._spaced:
            alignment = Alignment(self._head, width)
            body = [
                rows[i] if len(rows[i]) >= width else alignment.place(lines[i]) or rows[i] for i in filled
            ]
        self.sample = [[cell.strip() for cell in (row + [""] * width)[:width]] for row in body]
        self.form = source.form or f"{source.encoding} text split at {self._delimiter!r}"
        self.form += f", from line {self._start + 1}" + (" with no header" if named is None else "")

    def _require_no_readings_above(self) -> None:
        """Refuse a log whose supposed titles are another export's readings."""
        readings = [(number, line) for number, line in self._above if _TIMED_READING.match(line)]
        if len(readings) >= LONG_UNREAD:
            raise InputError(
                f"lines {readings[0][0]} to {readings[-1][0]}, such as {show(readings[0][1])}, look like "
                f"readings, but not like those from line {self._start + 1} on. Split the file there"
            )

    def _names(self, line: str, row: Row, width: int) -> Row:
        """The names in a header of `width` columns. In aligned text, a name may hold single spaces."""
        if self._spaced and len(row) > width:
            spread = re.split(r"\s{2,}", line.strip().removeprefix("#").strip())
            if len(spread) in (width, width - 1) and len(spread) > 1 and '"' not in line:
                row = spread
            elif row[0] == "#":
                row = row[1:]
        return header.names_in(row)

    def _width(self, body: list[Row]) -> int:
        """The number of cells in a whole row."""
        widths = Counter(map(len, body))
        usual = max(widths, key=widths.__getitem__, default=0)
        # In aligned text a blank is no cell, so most rows may be short.
        return max(n for n in widths if n == usual or widths[n] > 2) if self._spaced and body else usual

    def _find_unnamed(self, body: list[Row]) -> int | None:
        """The column that the header has no cell for: row names, or the second word of a date and time."""
        names = self._header
        rows = [row for row in body if len(row) == len(names) + 1 and row[-1].strip()]
        if not names or 2 * len(rows) <= len(body):
            return None
        kinds = [kind(cell) for cell in rows[-1]]
        times = [c for c, name in enumerate(names) if header.TIME_NAME.fullmatch(fold(name))]
        if self._spaced and "date" in kinds:
            date = kinds.index("date")
            if kinds[date + 1 : date + 2] == ["clock"] and times in ([], [date]):
                return date + 1
        if times:
            return 0 if kinds[times[0] + 1] in header.TIMES and kinds[times[0]] != "date" else None
        firsts = [row[0].strip() for row in rows]
        counts = all(map(str.isdigit, firsts)) and firsts == sorted(firsts, key=lambda n: (len(n), n))
        # With a bare decimal comma, as in "1,20,5", the extra cell is the last.
        split_number = self._delimiter == "," and all("".join(row[-2:]).strip("-").isdigit() for row in rows)
        if len(set(firsts)) < len(firsts) or split_number or kinds[-1] == "text":
            return None
        are_row_numbers = counts and not header.COUNTER_NAME.fullmatch(fold(names[0]))
        return 0 if kinds[0] == "date" or are_row_numbers else None

    def _with_unnamed(self, names: Row) -> Row:
        at = self._unnamed
        return names if at is None else [*names[:at], "", *names[at:]]

    def _parse(self, blocks: Iterable[Block], wanted: Wanted, tally: Tally) -> Iterator[Cells]:
        for number, line in self._above:
            tally.add("lines skipped above the readings", 1, number, line)
        layout = Layout(self.names, wanted.columns, len(wanted.needed), self._head)
        for lines, ended in self._rows(blocks):
            start = 0
            for i in self._headers(lines):
                yield layout.cells(lines.part(start, i), self._spaced, tally)
                tally.add("repeated headers", 1, lines.first + i, lines.raw[i])
                row = lines.rows[i].split(lines.mark)
                names = self._with_unnamed(self._names(lines.raw[i], row, len(self.names)))
                if names != layout.names:
                    positions = self._positions(names, wanted, lines.first + i)
                    layout = Layout(names, positions, len(wanted.needed), [lines.raw[i]])
                start = i + 1
            rest = lines.part(start, len(lines.rows)) if start else lines
            yield layout.cells(rest if ended else layout.without_cut(rest, tally), self._spaced, tally)

    def _headers(self, lines: Lines) -> list[int]:
        """The indices of the rows that are headers, as where files were joined or a logger started again."""
        words = [name for name in self._header if kind(name) == "text"][:_SOUGHT_NAMES]
        if not words or not lines.rows:
            return []
        if len(lines.rows) <= FEW_ROWS:
            text = "\n".join(lines.rows).casefold()
            if not any(word.casefold() in text for word in words):
                return []
        edge = _as_pattern(lines.mark)
        pattern = rf"(?i)(^#?|{edge})\s*({'|'.join(map(pl.escape_regex, words))})\s*({edge}|$)"
        found = np.flatnonzero(lines.series.str.contains(pattern).to_numpy()).tolist()
        return [i for i in found if header.is_header_like(lines.rows[i].split(lines.mark), self._header)]

    def _positions(self, names: Row, wanted: Wanted, line: int) -> list[int]:
        """Where the wanted columns are under another header. One that it lacks is placed past the end."""
        old = _numbered(self.names)
        new = {name: position for position, name in enumerate(_numbered(names))}
        lost = [column for column in wanted.needed if old[column] not in new]
        if lost and {name for name, _ in new.keys() - set(old)} - {""}:
            raise InputError(
                f"the header on line {line} has new names, and no {show(self.names[lost[0]])}. "
                "Give the column its old name there, or split the file at that line"
            )
        return [new.get(old[column], len(names)) for column in wanted.columns]

    def _rows(self, blocks: Iterable[Block]) -> Iterator[tuple[Lines, bool]]:
        """Each block's lines below the header, and whether the last of them has a line end."""
        held: list[str] = []  # the lines of a row whose quote is still open
        for first, lines, ended in _and_end(blocks):
            if self._unifier:
                lines = self._unifier.unify(lines, first)
            above = max(self._start + 1 - first, 0)
            first += above - len(held)
            lines = held + lines[above:]
            if self._spaced or '"' in "".join(lines):
                rows = self._unquote(lines, final=not ended)
                held = lines[len(rows) :]
                yield Lines(first, lines[: len(rows)], rows, _JOINER), ended
            else:
                yield Lines(first, lines, lines, self._delimiter), ended

    def _has_plain_quotes(self, lines: list[str]) -> bool:
        """Whether quotes only wrap cells that need none, so that removing them is all there is to do."""
        mark = _as_pattern(self._delimiter)
        cell = f'(?:"[^"{mark}]*"|[^"{mark}]*)'
        return bool(lines) and pl.Series(lines).str.contains(f"^{cell}(?:{mark}{cell})*$").all()

    def _unquote(self, lines: list[str], final: bool) -> list[str]:
        """One text a line: a row's cells joined by `_JOINER`, then "" for each further line that it spans.

        The list stops short at a row whose quote may yet be closed.
        """
        if not self._spaced and self._has_plain_quotes(lines):
            return "\n".join(lines).replace('"', "").replace(self._delimiter, _JOINER).split("\n")
        dialect: dict[str, Any] = {"delimiter": self._delimiter, "skipinitialspace": True}
        lines = [line.strip() for line in lines] if self._spaced else lines
        rows: list[str] = []
        while (start := len(rows)) < len(lines):
            near = takewhile(lambda i: i < len(rows) + _LONGEST_ROW, range(start, len(lines)))  # noqa: B023
            reader = csv.reader((lines[i] + "\n" for i in near), strict=True, **dialect)
            try:
                for row in reader:
                    rows.append(_JOINER.join(row))
                    rows += [""] * (start + reader.line_num - len(rows))
                break
            except csv.Error as error:
                if "end of data" in str(error) and not final and len(lines) - len(rows) < _LONGEST_ROW:
                    break
            # A stray quote spoils its own line only.
            rows.append(_JOINER.join(next(csv.reader([lines[len(rows)]], **dialect))))
        return rows


def _as_pattern(mark: str) -> str:
    """A character as a regular expression of polars."""
    return rf"\x{{{ord(mark):x}}}"


def _numbered(names: Row) -> list[tuple[str, int]]:
    """Each name with its count so far, which tells apart columns of one name."""
    seen: Counter[str] = Counter()
    numbered = []
    for name in map(fold, names):
        seen[name] += 1
        numbered.append((name, seen[name]))
    return numbered


def _and_end(blocks: Iterable[Block]) -> Iterator[Block]:
    """The blocks, and then the end of the input if no block has marked it."""
    last = Block(1, [])
    for last in blocks:
        yield last
    if last.ended:
        yield Block(last.first + len(last.lines), [""], ended=False)
