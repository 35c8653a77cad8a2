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
            # A pipe is answered from its first reading on, so the layout must be taken from what is there.
            if len(lines) == HEAD_LINES or (source.live and any(map(_is_reading, lines[-_LATEST:]))):
                break
    sizes = itertools.accumulate(map(len, lines))
    lines = lines[: max(_FEWEST_LINES, sum(size < _HEAD_CHARACTERS for size in sizes))]
    first = next((line.strip() for line in lines if line.strip() and not line.startswith(("//", "`"))), "")
    if not first:
        raise InputError("there is nothing in it")
    form = JsonLines if first.startswith("{") else Delimited
    return form(source, itertools.chain(head, blocks), lines, options)


def _is_reading(line: str) -> bool:
    if isinstance(record := decode(line), dict):
        return header.has_data([cell for _, cell in leaves(record)])
    if line.startswith("#"):
        return False
    words = line.split()
    return header.has_data(re.split(r'[\t;|,"]', line)) or 2 * header.figures(words) > len(words)
