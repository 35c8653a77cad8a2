"""JSON arrays and indented objects as JSON Lines, a piece at a time, so that their size does not matter."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

from online_markov.io.base import LONGEST_LINE, InputError

Piece = tuple[str, bool]  # some text, and whether it is the last

_UNDECIDED = re.compile(r"\s*(\[\s*(\[\s*)?|\{ *)?")
_DOCUMENT = re.compile(r'\s*((//|```).*\n\s*)?(\[\s*(\{|\[\s*[-"\d])|\{ *\n)')
# An object that holds an array or an object by index, or an array of numbers.
_WRAPPER = re.compile(r'\s*(\{[^\[]{0,10000}(\[|\{\s*"\d)|\[\s*(null|-?\d[-+.\deE]*)\s*,)')
_END_OF_OBJECT = re.compile(r"\A.*\n(?<![{\[]\n)|\n[}\]]")
_LONGEST_WRAPPED = 2**26  # characters; an object around the records is held in memory whole
_FEWEST_WRAPPED = 20  # rows within the first object; with fewer, it is taken for one record of a feed
_MOST_IN_RECORD = 200  # values; a pipe's first line that has more may be a whole table
_BETWEEN = re.compile(r"[\s,\]]*(\[\s*(?=[\[{\]]))?[\s\]]*")  # the marks of the arrays around the records
_NEXT_RECORD = re.compile(r"(?<=[\n,}])\s*(?=\{)")
_USUAL_RECORD = 2**10  # characters that hold most records whole
_DECODER = json.JSONDecoder(strict=False, parse_int=str)


def one_record_a_line(pieces: Iterator[Piece]) -> Iterator[Piece]:
    """Put each record of a JSON document on a line of its own. Any other text passes unchanged."""
    head = ""
    final = False
    while not final and _is_undecided(head):
        text, final = next(pieces)
        head += text
    if final and (wrapped := _wrapped_records(head)):
        return iter([("".join(json.dumps(record) + "\n" for record in wrapped), True)])
    pieces = itertools.chain([(head, final)], pieces)
    return _lines(pieces) if _DOCUMENT.match(head) else pieces


def _is_undecided(head: str) -> bool:
    """Whether more text is needed to tell what a text is. A whole record on a pipe must not wait for it."""
    if _UNDECIDED.fullmatch(head):
        return len(head) < LONGEST_LINE
    if not _WRAPPER.match(head) or len(head) > _LONGEST_WRAPPED:
        return False
    end = _END_OF_OBJECT.search(head.lstrip())
    is_large = head.count("{") > _FEWEST_WRAPPED or head.count(",") > _MOST_IN_RECORD
    return not end or (is_large and not head.lstrip()[end.end() :].strip())


def _wrapped_records(text: str) -> list[dict[str, Any]] | None:
    """The records of a text that is one value: an array of numbers, or an object around a table."""
    try:
        document = json.loads(text) if _WRAPPER.match(text) else {}
    except (ValueError, RecursionError):
        return None
    if isinstance(document, list):
        return [{"value": number} for number in document]
    tables = [its for its in document.values() if isinstance(its, list) and its and isinstance(its[0], dict)]
    parts = [document, *(its for its in document.values() if isinstance(its, dict))]
    tables = tables or [rows for part in parts if len(rows := _from_columns(part)) > _FEWEST_WRAPPED]
    return tables[0] if len(tables) == 1 and len(tables[0]) > 1 else None


def _from_columns(part: dict[str, Any]) -> list[dict[str, Any]]:
    """The rows of an object that has an array for each column, or as pandas writes, an object by index."""
    columns = {name: its for name, its in part.items() if isinstance(its, list)}
    if part and all(isinstance(its, dict) and all(key[:1].isdigit() for key in its) for its in part.values()):
        index = list(next(iter(part.values())))
        columns = {"index": index} | {name: list(map(its.get, index)) for name, its in part.items()}
    if len(set(map(len, columns.values()))) != 1:
        return []
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _lines(pieces: Iterator[Piece]) -> Iterator[Piece]:
    rest = ""
    for piece, final in pieces:
        text = rest + piece
        lines = []
        start = 0
        while True:
            start = _BETWEEN.match(text, start).end()  # type: ignore[union-attr]
            if start == len(text) or (end := _end_of_record(text, start, final)) is None:
                break
            line = text[start:end].replace("\n", " ")
            lines.append(_as_object(line) if line.startswith("[") else line)
            start = end
        rest = text[start:]
        if len(rest) > LONGEST_LINE:
            raise InputError(f"a JSON record is longer than {LONGEST_LINE:,} characters")
        yield "".join(line + "\n" for line in lines), final


def _end_of_record(text: str, start: int, final: bool) -> int | None:
    """Where a record ends, whole or damaged. None if its end may be yet to come."""
    size = _USUAL_RECORD
    while True:
        # An error counts the lines before it, so the decoder is given no more text than it needs.
        part = text[start : start + size]
        try:
            return start + _DECODER.raw_decode(part)[1]
        except RecursionError:
            raise InputError("the JSON is nested too deeply") from None
        except json.JSONDecodeError as error:
            unfinished = error.msg.startswith("Unterminated")
            if not unfinished and (following := _NEXT_RECORD.search(part, max(error.pos - 1, 1))):
                return start + following.end()
        if start + size >= len(text):
            return len(text) if final else None
        size *= 4


def _as_object(line: str) -> str:
    """A record such as [1700000000, 20.5], with its positions as names."""
    try:
        return json.dumps({str(position): cell for position, cell in enumerate(_DECODER.decode(line), 1)})
    except ValueError:
        return line
