"""Cells of text as readings."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from online_markov.io.base import InputError, show

_GROUP = r"[\s'’]"
_STYLES = {
    ".": rf"^[-+]?([0-9]*|[1-9][0-9]{{0,2}}((,|{_GROUP})[0-9]{{3}})+)(\.[0-9]*)?([eE][-+]?[0-9]+)?$",
    ",": rf"^[-+]?([0-9]*|[1-9][0-9]{{0,2}}((\.|{_GROUP})[0-9]{{3}})+)(,[0-9]*)?([eE][-+]?[0-9]+)?$",
}
_SWITCHES = {"true": "1", "on": "1", "false": "0", "off": "0"}
_ABSENT = ["", "nan", "inf", "-inf", "na", "n/a", "#n/a", "null", "none", "unavailable", "unknown", "-"]


class Numbers:
    """Reads one log's values. The first cells that show which mark is the decimal one settle it."""

    def __init__(self, decimal: str | None, missing: Sequence[str], continental: bool = False) -> None:
        self.decimal, self._continental = decimal, continental
        self._absent = _ABSENT + [text.strip().lower() for text in missing]
        codes = pl.Series(missing, dtype=pl.String).str.replace(",", ".").cast(pl.Float64, strict=False)
        self._codes = codes.drop_nulls().to_numpy()

    def read(self, cells: pl.Series) -> tuple[np.ndarray, np.ndarray]:
        """The values, with NaN for a missing one, and the indices of cells that made no sense."""
        if self.decimal is None and cells.str.contains("[.,]").any():
            self._settle(cells.str.strip_chars())
        if self.decimal == ",":
            values = np.full(len(cells), np.nan)
        else:
            values = cells.cast(pl.Float64, strict=False).to_numpy(writable=True)
        rest = np.flatnonzero(np.isnan(values))
        if len(rest):
            text = cells.gather(rest).fill_null("").str.strip_chars().str.to_lowercase()
            values[rest] = self._read_styled(text)
            rest = rest[np.isnan(values[rest]) & ~text.is_in(self._absent).to_numpy()]
        values[np.isinf(values) | np.isin(values, self._codes)] = np.nan
        return values, rest

    def _read_styled(self, text: pl.Series) -> np.ndarray:
        mark = self.decimal or "."
        plain = _signed(text.replace(_SWITCHES).str.normalize("NFKC"))
        digits = plain.str.replace_all(f"[^-+0-9e{mark}]", "").str.replace(",", ".", literal=True)
        good = (plain.str.contains(_STYLES[mark]) & ~text.is_in(self._absent)).to_numpy()
        return np.where(good, digits.cast(pl.Float64, strict=False).to_numpy(), np.nan)

    def _settle(self, cells: pl.Series) -> None:
        marked = _signed(cells.filter(cells.str.contains(r"[.,][0-9]")))
        point, comma = (marked.str.contains(style) for style in _STYLES.values())
        points, commas = int((point & ~comma).sum()), int((comma & ~point).sum())
        either = marked.filter(point & comma)
        if points or commas:
            self.decimal = "," if commas > points else "."
        elif len(either):
            # 1.234 is taken at its word, unless it stands among whole numbers such as 987.
            hundreds = self._continental and cells.str.contains(r"^-?[1-9][0-9]{2}$").any()
            if hundreds or either.str.contains(",").any():
                raise InputError(
                    f"the mark in {show(either[0])} may be a decimal mark or stand between thousands. "
                    "Name the decimal mark with --decimal . or --decimal ,"
                )
            self.decimal = "."


def _signed(cells: pl.Series) -> pl.Series:
    """With a plain minus for the ways of print and of accounts: −2, (2) and 2-."""
    return cells.str.replace(r"^(?:−(.+)|\((.+)\)|(.+)-)$", "-${1}${2}${3}")
