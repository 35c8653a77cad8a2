"""Sensors' names as numbers, and what must be followed for each from one block of rows to the next."""

import unicodedata

import numpy as np

from online_markov.io.base import LONGEST_KEY, InputError, show

_FEWEST_FILLED = 5  # cells, before a column can be called sparse
_PATIENCE = 20  # times its usual run of blanks, after which a sparse column's blanks are missing readings


class Keys:
    """Numbers the keys from 0, in order of first sight.

    Parameters
    ----------
    endings
        What follows a key in the name of each of its sensors: one entry for each column that is a sensor.
    named
        Whether the log has key columns.
    most
        The most sensors that there may be.
    """

    def __init__(self, endings: list[list[str]], named: bool, most: int) -> None:
        self._endings = endings
        self._named = named
        self._most = most
        self._written: dict[str | None, int] = {}  # each key as it is written, and its number
        self._meant: dict[str, int] = {}  # the same for each key as it is meant
        self.names = np.empty((0, len(endings)), object)  # by that number and the column

    @property
    def sensors(self) -> int:
        """How many have been met so far."""
        return len(self._meant) * len(self._endings)

    def number(self, keys: list[str | None]) -> np.ndarray:
        """The number of each key."""
        for written in [key for key in dict.fromkeys(keys) if key not in self._written]:
            self._add(written)
        smallest = np.min_scalar_type(-len(self.names))  # small types sort fastest
        return np.fromiter(map(self._written.__getitem__, keys), smallest, len(keys))

    def _add(self, written: str | None) -> None:
        name = unicodedata.normalize("NFC", (written or "").strip())
        if len(name) > LONGEST_KEY:
            raise InputError(f"the key {show(name)} is longer than {LONGEST_KEY:,} characters")
        number = self._written[written] = self._meant.setdefault(name, len(self._meant))
        if self.sensors > self._most:
            raise InputError(
                f"there are more than {self._most:,} sensors. Check --key, or raise --max-sensors"
            )
        if number == len(self.names):
            self.names = np.concatenate([self.names, np.empty((number + 1, len(self._endings)), object)])
        start = [name] if self._named else []
        self.names[number] = ["/".join(start + ending) for ending in self._endings]


class LastSeen:
    """Carries each key's last known number forward, through blocks of rows."""

    def __init__(self, initial: float = np.nan) -> None:
        self._initial = initial
        self._last = np.empty(0)

    def before(self, keys: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """For each row, the last number other than NaN in an earlier row of its key."""
        self._last = _grown(self._last, keys, self._initial)
        order = np.argsort(keys, kind="stable")
        keys = keys[order]
        numbers = numbers[order]
        is_first = np.diff(keys, prepend=-1) != 0
        previous = np.where(is_first, self._last[keys], np.roll(numbers, 1))
        previous = previous[np.maximum.accumulate(np.arange(len(keys)) * (is_first | ~np.isnan(previous)))]
        self._last[keys] = np.where(np.isnan(numbers), previous, numbers)  # a key's last row is stored last
        result = np.empty(len(keys))
        result[order] = previous
        return result


class SparseColumns:
    """Finds the blanks that are no missed readings, as where sensors take turns to fill the rows."""

    def __init__(self) -> None:
        self._limits: dict[int, float] = {}  # the longest run of such blanks, by column
        self._runs: dict[int, _BlankRuns] = {}

    def study(self, keys: np.ndarray, blank: np.ndarray) -> None:
        """Learn from a log's first rows which columns are mostly filled on lone rows of a key."""
        self._limits = {}
        for column in np.flatnonzero(blank.any(axis=0)).tolist():
            gaps = _BlankRuns().before(keys, blank[:, column])[~blank[:, column]]
            if len(gaps) >= _FEWEST_FILLED and np.median(gaps) >= 1:
                self._limits[column] = _PATIENCE * float(np.median(gaps))

    def unused(self, keys: np.ndarray, blank: np.ndarray) -> np.ndarray:
        """Which cells, by row and column, to pass over. A sensor that stays blank has missing readings."""
        unused = np.zeros_like(blank)
        for column, limit in self._limits.items():
            runs = self._runs.setdefault(column, _BlankRuns()).before(keys, blank[:, column])
            unused[:, column] = blank[:, column] & (runs < limit)
        return unused


class _BlankRuns:
    """Counts each key's blank rows since its last filled one."""

    def __init__(self) -> None:
        self._rows = np.empty(0)  # so far, by key
        self._filled = LastSeen(-1)

    def before(self, keys: np.ndarray, blank: np.ndarray) -> np.ndarray:
        self._rows = _grown(self._rows, keys, 0)
        order = np.argsort(keys, kind="stable")
        ranks = np.empty(len(keys))
        ranks[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
        ranks += self._rows[keys]
        np.add.at(self._rows, keys, 1)
        return ranks - 1 - self._filled.before(keys, np.where(blank, np.nan, ranks))


def _grown(by_key: np.ndarray, keys: np.ndarray, initial: float) -> np.ndarray:
    lacking = int(keys.max(initial=0)) + 1 - len(by_key)
    return np.append(by_key, np.full(lacking, initial)) if lacking > 0 else by_key
