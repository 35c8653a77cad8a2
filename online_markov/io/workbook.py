"""A sheet of an Excel or OpenDocument workbook, as rows of text."""

import datetime as dt
import itertools
import re
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, Any

from online_markov.io.base import InputError, show
from online_markov.io.header import Row, has_data
from online_markov.io.table import HEAD_LINES

SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # .xlsx and .ods are zip archives; .xls is the other

# A sheet is held in memory whole, with its empty cells.
_MOST_BYTES = 2**30  # unzipped
_MOST_CELLS = 50_000_000  # in a sheet's extent, which one stray cell can make huge
_FEWEST_READINGS = 10  # rows; a sheet with fewer is a cover page, if another has more
_EXTENT = re.compile(rb'<dimension ref="\w+:([A-Z]+)(\d+)"')
_EXTENT_WITHIN = 2**12  # bytes from the start of a sheet


def read_sheet(file: IO[bytes], asked: str | None) -> tuple[str, Iterator[Row]]:
    """Read the sheet that holds the readings.

    Parameters
    ----------
    file
        The workbook.
    asked
        The sheet's name. It may be left out if only one sheet has readings.

    Returns
    -------
    Words that name the sheet, and its rows.
    """
    import python_calamine

    try:
        _check_size(file)
        book = python_calamine.load_workbook(file)
        if asked is not None and asked not in book.sheet_names:
            raise InputError(f"there is no sheet {show(asked)}. The sheets are {show(book.sheet_names)}")
        name = asked or _only_sheet(book)
        return f"the sheet {show(name)}", _rows(book, name)
    except (python_calamine.CalamineError, zipfile.BadZipFile, zlib.error, NotImplementedError) as error:
        raise InputError(
            f"it is no workbook that can be read ({error}). Unpack it, or save the sheet as CSV"
        ) from None


def _check_size(file: IO[bytes]) -> None:
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            if sum(part.file_size for part in archive.infolist()) > _MOST_BYTES:
                raise InputError(f"it unzips to more than {_MOST_BYTES:,} bytes. Save the sheet as CSV")
            for name in (name for name in archive.namelist() if name.startswith("xl/worksheets/")):
                with archive.open(name) as sheet:
                    extent = _EXTENT.search(sheet.read(_EXTENT_WITHIN))
                if extent and _column_number(extent[1]) * int(extent[2]) > _MOST_CELLS:
                    raise InputError(f"a sheet spans more than {_MOST_CELLS:,} cells. Save it as CSV")
    file.seek(0)


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))


def _only_sheet(book: Any) -> str:
    names: list[str] = book.sheet_names
    if len(names) == 1:
        return names[0]
    heads = {name: itertools.islice(_rows(book, name), HEAD_LINES) for name in names}
    readings = {name: sum(map(has_data, rows)) for name, rows in heads.items()}
    found = [name for name in names if readings[name] >= _FEWEST_READINGS]
    found = found or [name for name in names if readings[name]]
    if len(found) != 1:
        raise InputError(f"the readings could be on any of the sheets {show(found or names)}. Give --sheet")
    return found[0]


def _rows(book: Any, name: str) -> Iterator[Row]:
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    return ([_as_text(cell) for cell in row] for row in (sheet.iter_rows() if sheet.height else ()))


def _as_text(cell: object) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")  # every number is a float here, sensors' names included
    if isinstance(cell, dt.timedelta):
        minutes, seconds = divmod(cell.total_seconds(), 60)
        return f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
    return str(cell).replace("\n", " ")
