"""JSON Lines."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import polars as pl

from online_markov.io.base import InputError, ReadOptions, Tally
from online_markov.io.source import Block, Source
from online_markov.io.table import Cells, Text, check_width


class JsonLines(Text):
    """One object a line. A nested field is named by its path, as in "data.temp"."""

    def __init__(
        self, source: Source, blocks: Iterator[Block], lines: list[str], options: ReadOptions
    ) -> None:
        super().__init__(source, blocks)
        records = [dict(leaves(record)) for record in map(decode, lines) if isinstance(record, dict)]
        if not records:
            raise InputError("JSON must have one object a line; `jq -c '.[]'` turns an array into that")
        paths = list(dict.fromkeys(path for record in records for path in record))
        check_width(len(paths))
        self.names = [".".join(path) for path in paths]
        self.sample = [[record.get(path, "") for path in paths] for record in records]
        self.form = f"{source.encoding} JSON Lines"
        self._paths = paths

    def _parse(self, blocks: Iterable[Block], columns: list[int], tally: Tally) -> Iterator[Cells]:
        paths = [self._paths[column] for column in columns]
        for first, lines, _ in blocks:
            rows, numbers = [], []
            for number, line in enumerate(lines, first):
                if type(record := decode(line)) is dict:
                    rows.append(record)
                    numbers.append(number)
                elif line.strip(" \t[]"):
                    tally.add("lines skipped for not being JSON objects", 1, number, line)
            yield Cells([_field(rows, path) for path in paths], np.array(numbers, np.int64))


# Numbers stay as they were written, to be read like those of any other log.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)


def decode(line: str) -> Any:
    try:
        record, end = _DECODER.raw_decode(line := line.strip(" \t,"))
    except (ValueError, RecursionError):
        return None
    return record if end == len(line) else None


def _as_text(value: Any) -> str:
    """A JSON value as a cell. An escape may leave half of a character, which no text can hold."""
    return "" if value is None else str(value).encode(errors="backslashreplace").decode()


def leaves(record: dict[str, Any], path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], str]]:
    for name, value in record.items():
        if isinstance(value, dict) and len(path) < 20:
            yield from leaves(value, (*path, name))
        else:
            yield (*path, name), _as_text(value)


def _field(values: list[Any], path: tuple[str, ...]) -> pl.Series:
    for name in path:
        values = [value.get(name) if type(value) is dict else None for value in values]
    return pl.Series([v if type(v) is str and v.isascii() else _as_text(v) for v in values], dtype=pl.String)
