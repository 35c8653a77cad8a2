"""Fingerprints of readings, and the journal that keeps the latest of them with a fleet."""

import functools
import hashlib

import numpy as np

from online_markov.fleet.fleet import Fleet
from online_markov.io.batch import Batch
from online_markov.state import require

# Saved state holds prints, so none of these numbers, and nothing in `prints`, may change.
PAGE = 2**12  # prints in one note: a checkpoint rewrites only the pages that have grown
PAGES = 2**9
VALUE_BITS = np.uint64(2**24 - 1)  # of a print; the others stand for the key and the time
_PRINT = np.dtype("<u8")


def prints(batch: Batch) -> np.ndarray:
    """64 bits for each reading. Sorting them brings together those of one key and time."""
    keys = np.fromiter(map(_print_of_key, batch.keys), np.uint64, len(batch))
    stamps = mix(keys ^ _bits(np.rint(batch.times * 1e6)))
    return stamps & ~VALUE_BITS | mix(stamps ^ _bits(batch.values)) & VALUE_BITS


def mix(bits: np.ndarray) -> np.ndarray:
    """Scramble integers, so that each bit going in can change each bit coming out."""
    for _ in range(3):
        bits = (bits ^ bits >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio
    return bits ^ bits >> np.uint64(32)


def _bits(numbers: np.ndarray) -> np.ndarray:
    """One pattern for all that is missing, and one for both zeros."""
    return np.where(np.isfinite(numbers), numbers + 0.0, np.inf).view(np.uint64)


@functools.lru_cache(2**17)
def _print_of_key(key: str) -> int:
    return int.from_bytes(hashlib.blake2b(key.encode(), digest_size=8).digest())


class Journal:
    """The last prints that were added, in a ring of `pages` notes. It holds at least one page fewer."""

    def __init__(self, fleet: Fleet, name: str, pages: int) -> None:
        self._fleet, self._name, self._pages = fleet, name, pages
        self.count = fleet.notes.get(name, 0)  # of all that were ever added
        require(isinstance(self.count, int) and self.count >= 0, name)
        self._open = [self._page(self.count // PAGE)] if self.count % PAGE else []
        self._unwritten = 0

    def read(self) -> np.ndarray:
        """What the last checkpoint held, oldest first. Call it before `add`."""
        end = -(-self.count // PAGE)
        return np.concatenate([np.empty(0, _PRINT), *map(self._page, range(max(end - self._pages, 0), end))])

    def add(self, new: np.ndarray) -> None:
        self._open.append(new)
        self.count += len(new)
        self._unwritten += len(new)
        if self._unwritten >= PAGE:
            self.save()

    def save(self) -> None:
        """Hand the prints to the fleet, for its next checkpoint."""
        if not self._unwritten:
            return
        waiting = np.concatenate(self._open).astype(_PRINT)
        first = (self.count - len(waiting)) // PAGE
        for page, start in enumerate(range(0, len(waiting), PAGE), first):
            self._fleet.set_note((self._name, page % self._pages), waiting[start : start + PAGE].tobytes())
        self._fleet.notes[self._name] = self.count
        self._open, self._unwritten = [waiting[len(waiting) - self.count % PAGE :].copy()], 0

    def _page(self, number: int) -> np.ndarray:
        data = self._fleet.get_note((self._name, number % self._pages))
        size = min(PAGE, self.count - number * PAGE) * _PRINT.itemsize
        require(isinstance(data, bytes) and len(data) == size, self._name)
        return np.frombuffer(data, _PRINT)
