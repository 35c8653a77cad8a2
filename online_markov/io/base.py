"""What the readers share. It imports nothing heavy, so that `--help` is quick."""

import reprlib
from collections import Counter
from dataclasses import dataclass

LONGEST_LINE = 2**20  # characters
MOST_COLUMNS = 10_000
LONGEST_KEY = 1_000  # characters
NOT_NUMBERS = "values that are not numbers, taken as missing"

_brief = reprlib.Repr()
_brief.maxstring, _brief.maxlist = 70, 30
show = _brief.repr  # a user's text in a message: short, and with control codes escaped


class InputError(ValueError):
    """The input cannot be read, or could be read in two ways. The message names the way out."""


@dataclass(frozen=True)
class ReadOptions:
    """How to read a log. What is left unset is worked out from the log. A column is a name or a position."""

    value: tuple[str, ...] = ()
    time: tuple[str, ...] = ()
    key: tuple[str, ...] = ()
    time_format: str | None = None
    missing: tuple[str, ...] = ()
    decimal: str | None = None
    delimiter: str | None = None
    encoding: str | None = None
    max_sensors: int = 100_000


class Tally:
    """Counts of all that did not become a plain reading, each with its first example."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._examples: dict[str, str] = {}

    def add(self, what: str, count: int, line: int | None = None, text: str | None = None) -> None:
        if count:
            self.counts[what] += int(count)
            if line is not None:
                quoted = "" if text is None else f": {show(text)}"
                self._examples.setdefault(what, f" (first on line {line}{quoted})")

    def lines(self) -> list[str]:
        return [f"{what}: {count:,}{self._examples.get(what, '')}" for what, count in self.counts.items()]
