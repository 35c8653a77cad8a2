"""Pauses between attempts that keep failing."""

import random
import time

_FIRST_PAUSE = 0.25  # seconds; short enough that a quick restart of the other side goes unnoticed
_LONGEST_PAUSE = 30.0  # seconds; a service that is back is found within this time


class Backoff:
    """Exponential back-off, with jitter so that many clients do not all return at once."""

    def __init__(self) -> None:
        self._pause = _FIRST_PAUSE
        self._retry_at = 0.0

    def fail(self) -> float:
        """Begin a pause, and return its length in seconds."""
        pause = self._pause * random.uniform(0.5, 1)
        self._pause = min(2 * self._pause, _LONGEST_PAUSE)
        self._retry_at = time.monotonic() + pause
        return pause

    def succeed(self) -> None:
        """Make the next pause a short one again."""
        self._pause = _FIRST_PAUSE

    def is_over(self) -> bool:
        """Whether it is time for the next attempt."""
        return time.monotonic() >= self._retry_at
