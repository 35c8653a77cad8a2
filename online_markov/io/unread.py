"""Noticing that a log can no longer be read, as where an export of another form was joined to it."""

import numpy as np

from online_markov.io.base import LONG_UNREAD, Tally


class UnreadRun:
    """Counts the lines that were skipped as unreadable since the last row that was read."""

    def __init__(self, tally: Tally) -> None:
        self._tally = tally
        self._length = 0
        self._first = (0, "")  # the run's first line, and why it was skipped

    @property
    def is_long(self) -> bool:
        """Whether there are too many for a footer."""
        return self._length >= LONG_UNREAD

    def follow(self, kept: np.ndarray) -> bool:
        """Take in the lines of a block that gave rows. Returns whether the run has just become long."""
        skipped = self._tally.unreadable
        self._tally.unreadable = []
        if len(kept):
            last = int(kept[-1])
            skipped = [(line, why) for line, why in skipped if line > last]
            self._length = 0
        was_long = self.is_long
        if skipped and not self._length:
            self._first = min(skipped)
        self._length += len(skipped)
        return self.is_long and not was_long

    def __str__(self) -> str:
        line, why = self._first
        return (
            f"none of the {self._length:,} lines from line {line} on can be read as those before were: they "
            f"are {why}. If another export begins there, give it as a file of its own"
        )
