"""A table's first rows, column by column."""

import functools
import itertools
import shlex
from collections import Counter
from collections.abc import Iterable, Sequence

from online_markov.io.base import InputError, fold, show
from online_markov.io.header import NUMBERS, Kind, kind
from online_markov.io.table import Table

_JUDGED = 200  # different cells by which a column's kind is judged
_LISTED = 31  # columns in a message: one more than `show` prints, so that it marks the rest
_LONGEST_QUOTED = 60  # characters in a name that a suggested option spells out


class Sample:
    """What the columns are picked by.

    Attributes
    ----------
    names
        The columns' names, folded.
    rows
        How many rows there are.
    """

    def __init__(self, table: Table, missing: Sequence[str]) -> None:
        self.table = table
        self.names = [fold(name) for name in table.names]
        self.rows = len(table.sample)
        self._missing = {text.strip().lower() for text in missing}
        self.kind = functools.cache(self._judge)

    def cells(self, column: int) -> list[str]:
        """A column's cells."""
        return [row[column] for row in self.table.sample]

    def distinct(self, *columns: int) -> int:
        """How many different rows there are in these columns."""
        return len(set(zip(*map(self.cells, columns), strict=True)))

    def changes(self, column: int) -> float:
        """The share of rows in which a column differs from the row before."""
        return sum(a != b for a, b in itertools.pairwise(self.cells(column))) / max(self.rows - 1, 1)

    def is_whole(self, column: int, ending: str = "") -> bool:
        """Whether a column's numbers are all bare digits, or digits and this ending."""
        cells = set(self.cells(column))
        return all(cell.removesuffix(ending).isdigit() or kind(cell) not in NUMBERS for cell in cells)

    def label(self, column: int) -> str:
        """A column's name, or its position if the name is missing or not its alone."""
        name = self.table.names[column]
        return name if name and self.table.names.count(name) == 1 else str(column + 1)

    def option(self, option: str, columns: Iterable[int]) -> str:
        """The words that name these columns on a command line."""
        return " ".join(f"--{option} {self._as_word(column)}" for column in columns)

    def listed(self, columns: Iterable[int]) -> str:
        """These columns' labels, for a message."""
        return show([self.label(column) for column in itertools.islice(columns, _LISTED)])

    def unclear(self, what: str, option: str, found: list[int], example: list[int]) -> InputError:
        """The error for several columns that could each be what `option` names."""
        return InputError(
            f"several columns could hold {what}: {self.listed(found)}. "
            f"Choose with --{option}, as in {self.option(option, example)}"
        )

    def _as_word(self, column: int) -> str:
        label = self.label(column)
        return (
            shlex.quote(label) if label.isprintable() and len(label) <= _LONGEST_QUOTED else str(column + 1)
        )

    def _judge(self, column: int) -> Kind:
        """The commonest kind among a column's different cells, so that a long run of "ERR" counts once."""
        cells = itertools.islice(dict.fromkeys(self.cells(column)), _JUDGED)
        kinds = Counter(kind(cell) for cell in cells if cell.lower() not in self._missing)
        del kinds["blank"]
        return max(sorted(kinds), key=lambda found: (kinds[found], found != "text"), default="blank")
