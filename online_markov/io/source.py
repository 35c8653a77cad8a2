"""A file or a pipe, gzipped or not, as blocks of whole lines."""

import codecs
import contextlib
import csv
import gzip
import io
import itertools
import os
import queue
import shutil
import tempfile
import threading
import zlib
from collections.abc import Iterable, Iterator
from typing import IO, Any, NamedTuple

import chardet

from online_markov.io.base import LONGEST_LINE, InputError
from online_markov.io.json_documents import one_record_a_line

BLOCK = 2**22  # bytes read at a time, where that many are waiting
_PIECE = 2**16  # bytes of a pipe that wait as one item
_IDLE = 0.25  # seconds after which a silent pipe yields an empty block
# A log has too few words to tell one single-byte encoding from another, so only the commonest is tried.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "gb18030", "cp932"]


class Block(NamedTuple):
    """Some lines of a log."""

    first: int  # the number of the first line, from 1
    lines: list[str]
    ended: bool = True  # False if the input stops in the last line, with no line end


class Source:
    """The bytes at a path, or on stdin for "-". A regular file can be read many times, a pipe once."""

    def __init__(self, path: str, encoding: str | None) -> None:
        self.encoding = encoding
        self.delimiter: str | None = None  # known, like `form`, only after `replace`
        self.form = ""
        self._copies = contextlib.ExitStack()
        self._open(path)

    def _open(self, path: str) -> None:
        self._file: Any = open(0, "rb", closefd=False) if path == "-" else open(path, "rb")  # noqa: SIM115
        self.live = path == "-" or not self._file.seekable()
        self.size = None if self.live else os.fstat(self._file.fileno()).st_size
        self.position = 0  # bytes of the file that have been read
        self._path = path
        self._stream = _unzipped(self._file)

    def starts_with(self, *signatures: bytes) -> bool:
        """Whether the first bytes, once unzipped, are one of these."""
        try:
            return bool(self._stream.peek(max(map(len, signatures))).startswith(signatures))
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise _damaged(error) from None

    def replace(self, rows: Iterable[list[str]], form: str) -> None:
        """From now on, give these rows as CSV. `form` tells the user where they came from."""
        copy = tempfile.NamedTemporaryFile("w", encoding="utf-8", newline="")  # noqa: SIM115
        self._copies.enter_context(copy)
        csv.writer(copy).writerows(rows)
        copy.flush()
        self._close_file()
        self._open(copy.name)
        self.encoding = "utf-8"
        self.delimiter = ","
        self.form = form

    def seekable(self) -> IO[bytes]:
        """The bytes as a plain file, since Parquet and workbooks are read from their ends."""
        if self._stream is self._file and not self.live:
            return self._file
        copy = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            shutil.copyfileobj(self._stream, copy)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise _damaged(error) from None
        self._file.close()
        self._file = copy
        copy.seek(0)
        return copy

    def blocks(self) -> Iterator[Block]:
        """The lines, a block at a time. A pipe that is silent gives empty blocks."""
        for block in self._split(_arrivals(self._stream) if self.live else _chunks(self._stream)):
            self.position = 0 if self.live else self._file.tell()
            yield block

    def again(self) -> Iterator[Block]:
        """A file's blocks from the start, leaving `blocks` where it is. A pipe has none."""
        if not self.live:
            with open(self._path, "rb") as file:
                yield from self._split(_chunks(_unzipped(file)))

    def close(self) -> None:
        """Close the file, and remove any copy of it."""
        self._close_file()
        self._copies.close()

    def _close_file(self) -> None:
        if not self.live:  # a pipe may have a thread waiting on it, which closing would wait for
            self._file.close()

    def _decode(self, chunks: Iterator[tuple[bytes, bool]]) -> Iterator[tuple[str, bool]]:
        head = next(chunk for chunk in chunks if chunk != (b"", False))
        if not self.encoding:
            found = chardet.detect(head[0], include_encodings=["ascii", *_ENCODINGS])["encoding"]
            self.encoding = found.lower() if found and found != "ascii" else "utf-8"
        # A byte that does not decode is spelled out, so that two sensors' names never become one.
        decoder = io.IncrementalNewlineDecoder(
            codecs.getincrementaldecoder(self.encoding)("backslashreplace"), translate=True
        )
        for data, final in itertools.chain([head], chunks):
            # A power cut leaves NULs, and joining files leaves byte-order marks.
            try:
                yield decoder.decode(data, final).replace("\0", "").replace("\ufeff", ""), final
            except UnicodeError as error:
                raise InputError(f"it is not {self.encoding} text: {error}") from None

    def _split(self, chunks: Iterator[tuple[bytes, bool]]) -> Iterator[Block]:
        number = 1
        rest = ""
        for piece, final in one_record_a_line(self._decode(chunks)):
            text = rest + piece
            lines = text.split("\n")
            if _has_long_line(text) and len(longest := max(lines, key=len)) > LONGEST_LINE:
                raise InputError(
                    f"line {number + lines.index(longest)} is longer than {LONGEST_LINE:,} characters"
                )
            rest = lines.pop()
            yield Block(number, [*lines, rest], ended=False) if final and rest else Block(number, lines)
            number += len(lines)


def _has_long_line(text: str) -> bool:
    """A quick test that misses none: a line past the limit covers a whole stretch of half that length."""
    half = LONGEST_LINE // 2
    return any(text.find("\n", start, start + half) < 0 for start in range(0, len(text) - half + 1, half))


def _unzipped(file: io.BufferedReader) -> Any:
    return gzip.open(file) if file.peek(2).startswith(b"\x1f\x8b") else file


def _damaged(error: Exception) -> InputError:
    return InputError(f"the gzip data is damaged or cut off: {error}")


def _chunks(stream: Any, size: int | None = None) -> Iterator[tuple[bytes, bool]]:
    """Pieces of at least `size` bytes, each with whether it is the last."""
    data = bytearray()
    try:
        while piece := stream.read1(BLOCK):
            data += piece
            if len(data) >= (size or BLOCK):
                yield bytes(data), False
                data.clear()
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        yield bytes(data), False  # what came before the damage is good
        raise _damaged(error) from None
    yield bytes(data), True


def _arrivals(stream: Any) -> Iterator[tuple[bytes, bool]]:
    """`_chunks` for a pipe: whatever has arrived, at once, and nothing now and then while it is silent."""
    waiting: queue.Queue[tuple[bytes, bool] | Exception] = queue.Queue(BLOCK // _PIECE)

    def read() -> None:
        try:
            for data, final in _chunks(stream, 1):
                for start in range(0, len(data), _PIECE):  # small pieces, so that the queue bounds memory
                    waiting.put((data[start : start + _PIECE], False))
                if final:
                    waiting.put((b"", True))
        except Exception as error:
            waiting.put(error)

    threading.Thread(target=read, daemon=True).start()
    final = False
    while not final:
        data = bytearray()
        while len(data) < BLOCK and not final:
            try:
                item = waiting.get(block=not data, timeout=_IDLE)
            except queue.Empty:
                break
            if isinstance(item, Exception):
                yield bytes(data), False
                raise item
            data += item[0]
            final = item[1]
        yield bytes(data), final
