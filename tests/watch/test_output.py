"""The file that `--out` adds to."""

import os

import pytest

from online_markov.io.base import InputError
from online_markov.stream.output import RotatingFile

HEADER = b"time,key,value\n"
ROW = b"2024-01-15T00:00:00Z,a,1.5\n"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "rows"


@pytest.mark.parametrize(
    ("header", "kept", "cut"),
    [
        (HEADER, HEADER + ROW, b"2024-"),
        (HEADER, ROW, b""),
        (b"", b'{"time":1}\n', b'{"ti'),
        (b"", b"", b'{"ti'),
    ],
)
def test_a_row_cut_off_by_a_crash_is_removed(path, header, kept, cut):
    path.write_bytes(kept + cut)
    with RotatingFile(path, header) as file:
        file.write(b"next\n")
    assert path.read_bytes() == kept + b"next\n"


def test_a_header_cut_off_by_a_crash_is_written_again(path):
    path.write_bytes(HEADER[:6])
    RotatingFile(path, HEADER).close()
    assert path.read_bytes() == HEADER


@pytest.mark.parametrize(
    "rotate", [lambda path: os.truncate(path, 0), lambda path: path.rename(f"{path}.1"), os.unlink]
)
def test_a_rotated_file_starts_again_with_its_header(path, rotate):
    with RotatingFile(path, HEADER) as file:
        file.write(ROW)
        rotate(path)
        file.write(ROW)
    RotatingFile(path, HEADER).close()
    assert path.read_bytes() == HEADER + ROW


@pytest.mark.parametrize("text", [b"time,value\n1,2", b"2024-01-15T00:00:00Z,1.5\n", b'{"time":1}\n'])
def test_another_file_is_not_added_to(path, text):
    path.write_bytes(text)
    with pytest.raises(InputError, match="something other than"):
        RotatingFile(path, HEADER)
    assert path.read_bytes() == text
