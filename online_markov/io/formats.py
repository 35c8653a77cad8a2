"""Telling the formats apart, by content and never by name."""

import itertools
import re

from online_markov.io import header
from online_markov.io.base import InputError, ReadOptions
from online_markov.io.delimited import Delimited
from online_markov.io.jsonl import JsonLines
from online_markov.io.parquet import Parquet
from online_markov.io.source import Source
from online_markov.io.table import HEAD_LINES, Table

_HEAD_CHARACTERS = 2**20


def open_table(source: Source, options: ReadOptions) -> Table:
    if source.is_parquet():
        return Parquet(source)
    blocks, head = source.blocks(), []
    lines: list[str] = []
    for block in blocks:
        if block.lines:
            head.append(block)
            lines += block.lines[: HEAD_LINES - len(lines)]
            # A pipe is answered from its first reading on, so the layout must be taken from what is there.
            if len(lines) == HEAD_LINES or (source.live and any(map(_is_reading, lines[-20:]))):
                break
    sizes = itertools.accumulate(map(len, lines))
    lines = lines[: max(10, sum(size < _HEAD_CHARACTERS for size in sizes))]
    first = next((line.strip() for line in lines if line.strip() and not line.startswith(("//", "`"))), "")
    if not first:
        raise InputError("there is nothing in it")
    if first.startswith("PK\x03\x04"):
        raise InputError("it is a zip archive or a workbook. Unpack it, or save the sheet as CSV")
    form = JsonLines if re.match(r"\{|\[\s*(\{|$)", first) else Delimited
    return form(source, itertools.chain(head, blocks), lines, options)


def _is_reading(line: str) -> bool:
    return not line.startswith("#") and header.has_data(re.split(r'[\t;|,"{}]|": ?', line))
