"""Where the commands write their rows and events."""

import contextlib
import io
import mmap
import os
import re
import stat
from typing import IO, Any

from online_markov.detect.verdict import Verdicts
from online_markov.io import writing
from online_markov.io.base import InputError
from online_markov.io.batch import Batch
from online_markov.stream.events import COLUMNS, Event, encode

EVENT_HEADER = ",".join(COLUMNS).encode() + b"\n"
_CSV_ROW = re.compile(rb"\d{4}-\d\d-\d\dT[\d:.]+Z,")
_JSON_OPENING = b'{"time":'
_LONGEST_LINE = 2**14  # bytes; no row of ours is longer


class EventWriter:
    """Writes events to a stream, in place of rows. CSV starts with a header, unless `header` is False."""

    def __init__(self, stream: IO[bytes], form: str, *, utc: bool = True, header: bool = True) -> None:
        self._stream = stream
        self._form = form
        self._utc = utc
        if header and form == "csv":
            writing.write_all(stream, EVENT_HEADER)

    def write(self, batch: Batch, verdicts: Verdicts) -> None:
        """Write nothing: a reading has no row of its own here."""

    def write_events(self, events: list[Event]) -> None:
        """Write one row for each event."""
        writing.write_all(self._stream, encode([event.to_row(self._utc) for event in events], self._form))

    def sync(self) -> None:
        """Make the rows as durable as the checkpoint that will follow."""
        writing.sync(self._stream)


class RotatingFile(io.RawIOBase):
    """A file of rows to add to, which may be rotated at any time: emptied, renamed or deleted.

    Parameters
    ----------
    header
        The line that begins a CSV file, or b"" for JSON Lines. Each new or emptied file gets it.
    """

    def __init__(self, path: str, header: bytes) -> None:
        self._path = path
        self._header = header
        self._file: IO[bytes] | None = None
        self._begun = False
        if os.path.isfile(path) and os.path.getsize(path):
            self._resume()
        self.write(b"")

    def write(self, data: Any) -> int:
        """Add whole lines."""
        file = self._current()
        status = os.fstat(file.fileno())
        if not status.st_size and (stat.S_ISREG(status.st_mode) or not self._begun):
            file.write(self._header)
        self._begun = True
        file.write(data)
        file.flush()
        return len(data)

    def fileno(self) -> int:
        assert self._file
        return self._file.fileno()

    def close(self) -> None:
        if self._file:
            self._file.close()
        super().close()

    def _current(self) -> IO[bytes]:
        """The file that has the name now."""
        if self._file:
            with contextlib.suppress(FileNotFoundError):
                if os.path.samestat(os.stat(self._path), os.fstat(self._file.fileno())):
                    return self._file
            os.fsync(self._file.fileno())
            self._file.close()
        self._file = open(self._path, "ab")  # noqa: SIM115 (closed with this object)
        return self._file

    def _resume(self) -> None:
        """Check that the file is ours. A last row that a crash cut off goes: it will be written again."""
        with open(self._path, "r+b") as file:
            if not self._is_ours(file.readline(_LONGEST_LINE)):
                raise InputError(
                    f"{self._path} holds something other than rows of this form, so it is not added to"
                )
            with mmap.mmap(file.fileno(), 0) as text:
                end = text.rfind(b"\n") + 1
            file.truncate(end)

    def _is_ours(self, first_line: bytes) -> bool:
        if not self._header:
            return _JSON_OPENING.startswith(first_line[: len(_JSON_OPENING)])
        # A file that was emptied just as a row was added has no header.
        enough_cells = first_line.count(b",") >= self._header.count(b",")
        return self._header.startswith(first_line) or bool(_CSV_ROW.match(first_line) and enough_cells)
