"""What the readers share. It imports nothing heavy, so that `--help` is quick."""

import fnmatch
import reprlib
import unicodedata
from collections import Counter
from dataclasses import dataclass

LONGEST_LINE = 2**20  # characters
MOST_COLUMNS = 10_000  # more are a sign of a wrong delimiter, or of readings laid out in a row
LONGEST_KEY = 1_000  # characters
MOST_DIGITS = 9  # of a position or a year that are looked at, since `int` refuses thousands
FEW_ROWS = 16  # up to which plain Python is quicker than starting a query of polars, as on a live pipe
LONG_UNREAD = 50  # unreadable lines in a row that are no title, footer or passing damage
NOT_NUMBERS = "values that are not numbers, taken as missing"
MISFITS = "values skipped for not fitting their kind"

# What loggers, dashboards and spreadsheets write where there is no reading, in lower case.
MISSING_WORDS = frozenset(
    {"", "-", "--", "---", "–", "—", "na", "n/a", "#n/a", "null", "nil", "none", "undefined"}
    | {"unavailable", "unknown", "nan", "-nan", "inf", "+inf", "-inf", "infinity", "-infinity"}
)
SWITCH_WORDS = {"true": "1", "on": "1", "false": "0", "off": "0"}  # readings of a switch, in lower case
# Epoch times from each of these on are in ms, µs and ns. Each is 1973 in its unit, and past 5000 in the last.
EPOCH_UNIT_STARTS = (1e11, 1e14, 1e17)

_brief = reprlib.Repr()
_brief.maxstring = 70
_brief.maxlist = 30
show = _brief.repr  # a user's text in a message: short, and with control codes escaped


def fold(name: str) -> str:
    """A column's name, as it is compared."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def matches(name: str, glob: str) -> bool:
    """Whether a glob matches a name in any letter case. "Temp [C]" also matches itself."""
    return fold(name) == fold(glob) or fnmatch.fnmatchcase(fold(name), fold(glob))


class InputError(ValueError):
    """The input cannot be read, or could be read in two ways. The message names the way out."""


@dataclass(frozen=True)
class ReadOptions:
    """How to read a log. What is left unset is worked out from the log. A column is a name or a position.

    The fields are the command's options. `channels`, `exclude` and `states` hold globs over the columns'
    names: the channels of one machine, those to leave out of it, and the columns that hold text labels.
    """

    value: tuple[str, ...] = ()
    time: tuple[str, ...] = ()
    key: tuple[str, ...] = ()
    time_format: str | None = None
    missing: tuple[str, ...] = ()
    decimal: str | None = None
    delimiter: str | None = None
    encoding: str | None = None
    max_sensors: int = 100_000
    sheet: str | None = None
    channels: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    states: tuple[str, ...] = ()
    only_when: str | None = None

    @property
    def is_machine(self) -> bool:
        """Whether the columns are to be judged together."""
        return bool(self.channels or self.exclude)


class Tally:
    """Counts of all that did not become a plain reading, each with its first example.

    Attributes
    ----------
    unreadable
        The number and the cause of each line that `skip` was given. Whoever reads it clears it.
    """

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.unreadable: list[tuple[int, str]] = []
        self._examples: dict[str, str] = {}

    def add(self, what: str, count: int, line: int | None = None, text: str | None = None) -> None:
        """Add `count` to the count of `what`. The first line and text given are kept as its example."""
        if count:
            self.counts[what] += int(count)
            if line is not None or text is not None:
                place = "" if line is None else f" on line {line}"
                quoted = "" if text is None else f": {show(text)}"
                self._examples.setdefault(what, f" (first{place}{quoted})")

    def skip(self, what: str, line: int, text: str) -> None:
        """Count a line that could not be read."""
        self.add(what, 1, line, text)
        self.unreadable.append((line, what))

    def is_milestone(self, what: str) -> bool:
        """Whether a count is 1, 10, 100 and so on: as often as a service that runs for months says it."""
        return str(self.counts[what]).rstrip("0") == "1"

    def lines(self) -> list[str]:
        """One line for each count."""
        return [f"{what}: {count:,}{self._examples.get(what, '')}" for what, count in self.counts.items()]
