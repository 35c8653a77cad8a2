import os
import threading

import numpy as np
import pytest

from online_markov.io import source
from online_markov.io.base import ReadOptions
from online_markov.io.log import Log


def drained(log):
    """The log, with each field of its batches as one list."""
    batches = [batch for batch in log if len(batch)]
    for field in "keys", "times", "values", "labels", "offsets", "running":
        parts = [getattr(batch, field) for batch in batches if getattr(batch, field) is not None]
        setattr(log, field, np.concatenate(parts).tolist() if parts else [])
    return log


@pytest.fixture
def read(tmp_path):
    """Reads text, bytes or a path to its end."""

    def read(content, **options):
        path = content if isinstance(content, os.PathLike) else tmp_path / "log"
        if path is not content:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        with Log(str(path), ReadOptions(**options)) as log:
            return drained(log)

    return read


@pytest.fixture
def trickle(read, monkeypatch):
    """As `read`, from a pipe that gives one line at a time."""

    def trickle(text, **options):
        def arrivals(stream):
            yield from ((line, False) for line in stream)
            yield b"", True

        def open_live(self, path, opened=source.Source._open):
            opened(self, path)
            self.live = True

        with monkeypatch.context() as patch:
            patch.setattr(source, "_arrivals", arrivals)
            patch.setattr(source.Source, "_open", open_live)
            patch.setattr(source.Source, "_close_file", lambda self: self._file.close())
            return read(text, **options)

    return trickle


@pytest.fixture
def small_blocks(monkeypatch):
    """Makes a short file come in many blocks, as a long one does."""
    chunks = source._chunks

    class Slow:
        def __init__(self, stream):
            self.read1 = lambda _: stream.read1(2**12)

    monkeypatch.setattr(source, "_chunks", lambda stream, size=2**12: chunks(Slow(stream), size))


@pytest.fixture
def pipe(tmp_path):
    """A Log on a named pipe that has been sent some text, and the pipe's other end."""
    ends = []

    def pipe(text):
        os.mkfifo(path := tmp_path / "pipe")

        def send():
            ends.append(open(path, "w", buffering=1, encoding="utf-8"))  # noqa: SIM115
            ends[0].write(text)

        (sender := threading.Thread(target=send)).start()
        log = Log(str(path))
        sender.join()
        return log, ends[0]

    yield pipe
    for end in ends:
        end.close()
