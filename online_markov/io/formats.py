"""Telling the formats apart, by content and never by name."""

import itertools
import re

from online_markov.io import header, workbook
from online_markov.io.base import InputError, ReadOptions
from online_markov.io.delimited import Delimited
from online_markov.io.jsonl import JsonLines, decode, leaves
from online_markov.io.parquet import SIGNATURE, Parquet
from online_markov.io.source import Source
from online_markov.io.table import HEAD_LINES, Table

_PARQUET = SIGNATURE + b"\x15"  # with the start of a page, since a header could begin "PAR1" too
_HEAD_CHARACTERS = 2**20  # very wide lines give a layout from fewer of them
_FEWEST_LINES = 10  # however wide: enough for titles, a header and some readings
_LATEST = 20  # lines of a pipe that are searched for a reading


def open_table(source: Source, options: ReadOptions) -> Table:
    """The table in a source, with its layout worked out from its first lines."""
    if source.starts_with(_PARQUET):
        return Parquet(source.seekable())
    if source.starts_with(*workbook.SIGNATURES):
        name, rows = workbook.read_sheet(source.seekable(), options.sheet)
        source.replace(rows, name)
    blocks = source.blocks()
    head = []
    lines: list[str] = []
    for block in blocks:
        if block.lines:
            head.append(block)
            lines += block.lines[: HEAD_LINES - len(lines)]
            if len(lines) == HEAD_LINES or (source.live and _shows_layout(lines, options)):
                break
    sizes = itertools.accumulate(map(len, lines))
    lines = lines[: max(_FEWEST_LINES, sum(size < _HEAD_CHARACTERS for size in sizes))]
    first = next((line.strip() for line in lines if line.strip() and not line.startswith(("//", "`"))), "")
    if not first:
        raise InputError("there is nothing in it")
    blocks = itertools.chain(head, blocks)
    return (
        JsonLines(source, blocks, lines)
        if first.startswith("{")
        else Delimited(source, blocks, lines, options)
    )


def _shows_layout(lines: list[str], options: ReadOptions) -> bool:
    """Whether a pipe has sent a reading. It is answered from then on, so its layout cannot wait for more."""
    # Messages of other kinds may come first. But a misspelt name must not keep the command silent for long.
    asked = {header.fold(name) for name in options.value if not name.isdecimal() and len(lines) < _LATEST}
    return any(_is_reading(line, asked) for line in lines[-_LATEST:])


def _is_reading(line: str, asked: set[str]) -> bool:
    """Whether a line holds a reading. One of JSON must also have one of the fields `asked`, if any are."""
    if isinstance(record := decode(line), dict):
        cells = {header.fold(".".join(path)): cell for path, cell in leaves(record)}
        return header.has_data(list(cells.values())) and (not asked or not asked.isdisjoint(cells))
    if line.startswith("#"):
        return False
    words = line.split()
    return header.has_data(re.split(r'[\t;|,"]', line)) or 2 * header.figures(words) > len(words)
