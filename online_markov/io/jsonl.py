"""JSON Lines."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import polars as pl

from online_markov.io.base import InputError, ReadOptions, Tally
from online_markov.io.header import fold
from online_markov.io.source import Block, Source
from online_markov.io.table import Cells, Text, Wanted, check_width

_DEEPEST = 20  # objects within objects; what lies deeper is kept as text


class JsonLines(Text):
    """One object a line. A nested field is named by its path, as in "data.temp"."""

    def __init__(
        self, source: Source, blocks: Iterator[Block], lines: list[str], options: ReadOptions
    ) -> None:
        super().__init__(source, blocks)
        records = _records(lines)
        if not records:
            raise InputError("it starts as JSON does, but has no whole object")
        records += _late_records(source, records, options.value + options.time + options.key)
        paths = list(dict.fromkeys(path for record in records for path in record))
        check_width(len(paths))
        self.names = [".".join(path) for path in paths]
        self.sample = [[record.get(path, "") for path in paths] for record in records]
        self.form = f"{source.encoding} JSON"
        self._paths = paths

    def _parse(self, blocks: Iterable[Block], wanted: Wanted, tally: Tally) -> Iterator[Cells]:
        paths = [self._paths[column] for column in wanted.columns]
        for first, lines, _ in blocks:
            rows = []
            numbers = []
            for number, line in enumerate(lines, first):
                if type(record := decode(line)) is dict:
                    rows.append(record)
                    numbers.append(number)
                elif line.strip():
                    tally.add("lines skipped for not being JSON objects", 1, number, line)
            yield Cells([_field(rows, path) for path in paths], np.array(numbers, np.int64))


def _records(lines: list[str]) -> list[dict[tuple[str, ...], str]]:
    return [dict(leaves(record)) for record in map(decode, lines) if isinstance(record, dict)]


def _late_records(
    source: Source, records: list[dict[tuple[str, ...], str]], asked: tuple[str, ...]
) -> list[dict[tuple[str, ...], str]]:
    """For each field that was asked for and is not in `records`, the first record of the file that has it."""
    lacking = {fold(name) for name in asked if name != "none" and not name.isdigit()}
    lacking -= {fold(".".join(path)) for path in set().union(*records)}
    late = []
    for block in source.again() if lacking else ():
        for record in _records(block.lines):
            if found := lacking & {fold(".".join(path)) for path in record}:
                lacking -= found
                late.append(record)
        if not lacking:
            break
    return late


# Numbers stay as they were written, to be read like those of any other log.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)


def decode(line: str) -> Any:
    """The JSON value on a line, with its numbers as text. None if there is none."""
    try:
        record, end = _DECODER.raw_decode(line := line.strip(" \t,"))
    except (ValueError, RecursionError):
        return None
    return record if end == len(line) else None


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
