"""JSON Lines."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import polars as pl

from online_markov.io.base import InputError, Tally
from online_markov.io.source import Block, Source
from online_markov.io.table import Cells, Text, Wanted, check_width

_DEEPEST = 20  # objects within objects; what lies deeper is kept as text
_MOST_LATE = 1_000  # fields that the first lines lack; more are data, such as stamps used as names
_NAME = r'"[^"]*"\s*:'

Record = dict[tuple[str, ...], str]  # the text of each field, by its path


class JsonLines(Text):
    """One object a line. A nested field is named by its path, as in "data.temp"."""

    def __init__(self, source: Source, blocks: Iterator[Block], lines: list[str]) -> None:
        super().__init__(source, blocks)
        records = _records(lines)
        if not records:
            raise InputError("it starts as JSON does, but has no whole object")
        self._met: set[tuple[str, ...]] = set().union(*records)
        self._late = 0
        # A file's columns are all of its fields, so the first record with each joins the sample.
        records += [record for block in source.again() for _, record in self._with_new_fields(block.lines)]
        paths = list(dict.fromkeys(path for record in records for path in record))
        check_width(len(paths))
        self.names = [".".join(path) for path in paths]
        self.sample = [[record.get(path, "") for path in paths] for record in records]
        self.form = f"{source.encoding} JSON"
        self._paths = paths

    def _parse(self, blocks: Iterable[Block], wanted: Wanted, tally: Tally) -> Iterator[Cells]:
        paths = [self._paths[column] for column in wanted.columns]
        for first, lines, _ in blocks:
            for i, _ in self._with_new_fields(lines) if self._source.live and lines else ():
                tally.add("lines that bring fields too late to be read", 1, first + i, lines[i])
            rows = []
            numbers = []
            for number, record in enumerate(_decode_each(lines), first):
                if type(record) is dict:
                    rows.append(record)
                    numbers.append(number)
                elif (line := lines[number - first]).strip():
                    tally.skip("lines skipped for not being JSON objects", number, line)
            yield Cells([_field(rows, path) for path in paths], np.array(numbers, np.int64))

    def _with_new_fields(self, lines: list[str]) -> Iterator[tuple[int, Record]]:
        """The index and record of each line that has a field which no line before it had."""
        # Lines that have the same names in the same order need not all be decoded.
        shapes = pl.Series(lines, dtype=pl.String).str.extract_all(_NAME).list.join("")
        for i in shapes.arg_unique().to_list():
            for record in _records([lines[i]]):
                if not self._met.issuperset(record) and self._late < _MOST_LATE:
                    self._late += len(record.keys() - self._met)
                    self._met.update(record)
                    yield i, record


def _records(lines: list[str]) -> list[Record]:
    return [dict(leaves(record)) for record in map(decode, lines) if isinstance(record, dict)]


# Numbers stay as they were written, to be read like those of any other log.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)


def decode(line: str) -> Any:
    """The JSON value on a line, with its numbers as text. None if there is none."""
    try:
        record, end = _DECODER.raw_decode(line := line.strip(" \t,"))
    except (ValueError, RecursionError):
        return None
    return record if end == len(line) else None


def _decode_each(lines: list[str]) -> list[Any]:
    """`decode` for each line. Sound lines are decoded together as one array, which takes half as long."""
    values = decode(f"[{','.join(lines)}]")
    return values if values and len(values) == len(lines) else list(map(decode, lines))


def _as_text(value: Any) -> str:
    """A JSON value as a cell. An escape may leave half of a character, which no text can hold."""
    return "" if value is None else str(value).encode(errors="backslashreplace").decode()


def leaves(record: dict[str, Any], path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], str]]:
    """The path and the text of each field that is not itself an object."""
    for name, value in record.items():
        if isinstance(value, dict) and len(path) < _DEEPEST:
            yield from leaves(value, (*path, name))
        else:
            yield (*path, name), _as_text(value)


def _field(values: list[Any], path: tuple[str, ...]) -> pl.Series:
    for name in path:
        values = [value.get(name) if type(value) is dict else None for value in values]
    return pl.Series([v if type(v) is str and v.isascii() else _as_text(v) for v in values], dtype=pl.String)
