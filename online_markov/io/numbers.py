"""Cells of text as numbers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from online_markov.io.base import FEW_ROWS, MISSING_WORDS, SWITCH_WORDS, InputError, show
from online_markov.io.units import split_units

_GROUP = r"[\s'’]"
_EXPONENT = r"(e[-+]?[0-9]+)?"
_LAKHS = r"[1-9][0-9]?(,[0-9]{2})+,[0-9]{3}"
_STYLES = {
    ".": rf"^[-+]?([0-9]*|[1-9][0-9]{{0,2}}((,|{_GROUP})[0-9]{{3}})+|{_LAKHS})(\.[0-9]*)?{_EXPONENT}$",
    ",": rf"^[-+]?([0-9]*|[1-9][0-9]{{0,2}}((\.|{_GROUP})[0-9]{{3}})+)(,[0-9]*)?{_EXPONENT}$",
}
_OTHER = {".": ",", ",": "."}
_STRAY_SHARE = 0.1  # of the cells that show a decimal mark; so few with the other mark are slips
_STRAY_COUNT = 2  # and so are this many, in a column whose own cells showed its mark


@dataclass
class Marks:
    """What some cells show of the decimal mark. Cells such as 1.234 and 1,234 show nothing."""

    points: int = 0  # different cells that can only have a decimal point
    commas: int = 0
    doubtful: str = ""  # a cell that could have either; one with a comma, if there is any
    hundreds: bool = False  # whether there is a cell such as 987

    def count(self, cells: pl.Series) -> None:
        """Take these cells into account."""
        cells = cells.drop_nulls().unique(maintain_order=True)
        plain = _plain(split_units(cells)[0].fill_null(cells))
        self.hundreds |= bool(plain.str.contains(r"^-?[1-9][0-9]{2}$").any())
        marked = plain.filter(plain.str.contains(r"[.,][0-9]"))
        point, comma = (marked.str.contains(style) for style in _STYLES.values())
        self.points += int((point & ~comma).sum())
        self.commas += int((comma & ~point).sum())
        either = marked.filter(point & comma)
        if len(either) and "," not in self.doubtful:
            self.doubtful = either[either.str.contains(",", literal=True).arg_max() or 0]

    def against(self, mark: str) -> int:
        """How many cells contradict a mark, or 0 if they are few enough to be slips."""
        count = self.commas if mark == "." else self.points
        return count if count > _STRAY_SHARE * (self.points + self.commas) else 0

    @property
    def shown(self) -> str | None:
        """The mark of most cells that show one."""
        return "," if self.commas > self.points else "." if self.points else None


class Numbers:
    """Reads one column of values.

    A cell that can be read in one way only is read so. For one such as 1.234, the column's other cells settle
    the decimal mark, or else the rest of the log does. Later cells that contradict it raise an `InputError`.

    Parameters
    ----------
    decimal
        The decimal mark, if the user gave it. Then no cell is read with the other.
    missing
        Numbers and words that mean no reading.
    continental
        Whether the log is of a kind in which 1.234 often means 1234.
    elsewhere
        Gives what the whole log shows. It is called only if the column leaves a doubt.
    """

    def __init__(
        self,
        decimal: str | None,
        missing: Sequence[str],
        continental: bool = False,
        elsewhere: Callable[[], Marks] = Marks,
    ) -> None:
        self.decimal = decimal
        self._given = decimal is not None
        self._continental = continental
        self._elsewhere = elsewhere
        self._marks = Marks()
        self._basis = ""  # what settled the mark: "column", "log", or nothing
        self._absent = [*MISSING_WORDS, *(text.strip().lower() for text in missing)]
        codes = pl.Series(missing, dtype=pl.String).str.replace(",", ".").cast(pl.Float64, strict=False)
        self._codes = codes.drop_nulls().to_numpy()

    def read(self, cells: pl.Series) -> tuple[np.ndarray, np.ndarray]:
        """The values, with NaN for a missing one, and the indices of cells that made no sense."""
        if not self._given and self._could_tell(cells):
            self._marks.count(cells)
            self._settle()
        quick = cells.str.replace_many([".", ","], ["?", "."]) if self.decimal == "," else cells
        values = quick.cast(pl.Float64, strict=False).to_numpy(writable=True)
        rest = np.flatnonzero(np.isnan(values))
        if len(rest):
            text = cells.gather(rest).fill_null("").str.strip_chars().str.to_lowercase()
            present = ~text.is_in(self._absent).to_numpy()
            rest = rest[present]
            if len(rest):
                values[rest] = self._read_styled(_plain(text.filter(present).replace(SWITCH_WORDS)))
                rest = rest[np.isnan(values[rest])]
        values[np.isinf(values) | np.isin(values, self._codes)] = np.nan
        return values, rest

    def _could_tell(self, cells: pl.Series) -> bool:
        """A quick test of whether these cells could settle the mark or contradict it."""
        if self.decimal is None or (self._continental and not self._basis):
            return self._continental or _has(cells, ".") or _has(cells, ",")
        return _has(cells, _OTHER[self.decimal])

    def _settle(self) -> None:
        """Choose the decimal mark by what has been seen so far, or raise an error if it stays in doubt."""
        own = self._marks
        if self.decimal is None and own.shown:
            self.decimal = own.shown
            self._basis = "column"
        if not own.doubtful:
            return
        if self.decimal is None:
            log = self._elsewhere()
            self.decimal = log.shown or "."
            self._basis = "log" if log.shown else ""
            if log.against(self.decimal) or (self._continental and not log.shown and "," in log.doubtful):
                raise self._doubt()
        if own.against(self.decimal) > (_STRAY_COUNT if self._basis == "column" else 0):
            raise self._doubt()
        # With nothing to go by, 1.234 is taken at its word, unless it stands among numbers such as 987.
        if (
            not self._basis
            and not own.points
            and ("," in own.doubtful or (self._continental and own.hundreds))
        ):
            raise self._doubt()

    def _doubt(self) -> InputError:
        return InputError(
            f"the mark in {show(self._marks.doubtful)} may be a decimal mark or stand between thousands. "
            "Name the decimal mark with --decimal . or --decimal ,"
        )

    def _read_styled(self, plain: pl.Series) -> np.ndarray:
        mark = self.decimal or "."
        values = _with_mark(plain, mark)
        if not self._given and np.isnan(values).any():
            return np.where(np.isnan(values), _with_mark(plain, _OTHER[mark]), values)
        return values


def _with_mark(plain: pl.Series, mark: str) -> np.ndarray:
    digits = plain.str.replace_all(f"[^-+0-9e{mark}]", "").str.replace(",", ".", literal=True)
    good = plain.str.contains(_STYLES[mark]).to_numpy()
    return np.where(good, digits.cast(pl.Float64, strict=False).to_numpy(), np.nan)


def _plain(cells: pl.Series) -> pl.Series:
    """Plain numbers for those of spreadsheets, print and accounts: '-2, ="2", + 2, $2, −2, (2) and 2-."""
    text = pl.first().str.normalize("NFKC").str.to_lowercase().str.strip_chars()
    text = text.str.replace_all(r"""^'|^="|"$|[$€£]\s*""", "")
    text = text.str.replace(r"^(?:[-−–]\s*(.+)|\((.+)\)|(.+)-)$", "-${1}${2}${3}").str.replace(r"^\+\s+", "")
    return cells.to_frame().select(text).to_series()


def _has(cells: pl.Series, mark: str) -> bool:
    if len(cells) <= FEW_ROWS:
        return any(mark in cell for cell in cells.to_list() if cell)
    return bool(cells.str.contains(mark, literal=True).any())
