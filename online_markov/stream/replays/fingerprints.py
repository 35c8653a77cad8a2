"""Fingerprints of readings, and the ring that keeps the latest of them with a fleet.

Saved state holds fingerprints and digests, so the way they are computed must never change.
"""

import functools
import hashlib
from typing import Any, Protocol

import numpy as np

from online_markov.io.batch import Batch
from online_markov.state import require

# The low bits of a fingerprint depend on the value. The others depend only on the key and the time.
VALUE_BITS = np.uint64(2**24 - 1)
FINGERPRINT = np.dtype("<u8")
# Fingerprints in one note. A checkpoint rewrites only the pages that have grown.
PAGE_SIZE = 2**12
# Pages in a store's ring, which then takes 16 MB.
PAGES = 2**9
# 2**64 over the golden ratio, the usual multiplier of Fibonacci hashing.
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_HASHES_KEPT = 2**17  # of keys and labels; more than the most sensors in a run, by default


class Notes(Protocol):
    """Where replay records are kept. A `Fleet` is one such place."""

    notes: dict[Any, Any]

    def get_note(self, key: Any, default: Any = None) -> Any: ...

    def set_note(self, key: Any, note: Any) -> None: ...


def fingerprint_rows(batch: Batch) -> np.ndarray:
    """64 bits for each row, of one value or several. Sorting brings together those of one key and time."""
    stamps = mix(_hashes(batch.keys) ^ _bits(np.rint(batch.times * 1e6)))
    return stamps & ~VALUE_BITS | mix(stamps ^ value_bits(batch)) & VALUE_BITS


def value_bits(batch: Batch) -> np.ndarray:
    """64 bits for each row's values and labels, equal for equal rows in any order of channels."""
    bits = _bits(batch.values)
    if batch.labels is not None:
        labelled = batch.labels.astype(bool)
        bits[labelled] = _hashes(batch.labels[labelled])
    if batch.channels:
        bits = bits[:, np.argsort(batch.channels)]
    first, *others = np.atleast_2d(bits.T)
    return functools.reduce(lambda bits, column: mix(bits) ^ column, others, first)


def digests(fingerprints: np.ndarray, count: int = 0, digest: int = 0) -> np.ndarray:
    """The running digest after each fingerprint. `count` others came before, with the digest `digest`."""
    places = np.arange(count + 1, count + len(fingerprints) + 1, dtype=np.uint64)
    return mix(fingerprints + places).cumsum() + np.uint64(digest)


def mix(bits: np.ndarray) -> np.ndarray:
    """Scramble integers, so that each bit going in can change each bit coming out."""
    for _ in range(3):
        bits = (bits ^ bits >> np.uint64(32)) * _MULTIPLIER
    return bits ^ bits >> np.uint64(32)


def count_in(known: np.ndarray, fingerprints: np.ndarray) -> np.ndarray:
    """How often each fingerprint occurs in the sorted array `known`."""
    return known.searchsorted(fingerprints, "right") - known.searchsorted(fingerprints)


def count_times_in(known: np.ndarray, fingerprints: np.ndarray) -> np.ndarray:
    """How often the sorted array `known` has each fingerprint's key and time, with any value."""
    return known.searchsorted(fingerprints | VALUE_BITS, "right") - known.searchsorted(
        fingerprints & ~VALUE_BITS
    )


def _bits(numbers: np.ndarray) -> np.ndarray:
    """The bits of floats, with one pattern for all that is missing and one for both zeros."""
    return np.where(np.isfinite(numbers), numbers + 0.0, np.inf).view(np.uint64)


def _hashes(texts: np.ndarray) -> np.ndarray:
    """64 bits for each text."""
    cells = texts.tolist()
    distinct = {text: _hash(text) for text in set(cells)}
    return np.fromiter(map(distinct.__getitem__, cells), np.int64, len(cells)).view(np.uint64)


@functools.lru_cache(_HASHES_KEPT)
def _hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), signed=True)


class Ring:
    """The fingerprints that were added last, in a circular buffer of `pages` notes.

    Attributes
    ----------
    count
        How many were ever added.
    """

    def __init__(self, notes: Notes, name: str, pages: int, page_size: int = PAGE_SIZE) -> None:
        self._notes = notes
        self._name = name
        self._pages = pages
        self._page_size = page_size
        self.count = notes.notes.get(name, 0)
        require(isinstance(self.count, int) and self.count >= 0, name)

    @property
    def era(self) -> int:
        """How many times half of the ring has been filled. It holds this era and the last one whole."""
        return self.count // (self._pages * self._page_size // 2)

    def read(self) -> np.ndarray:
        """All that it holds, oldest first."""
        end = -(-self.count // self._page_size)
        pages = map(self._page, range(max(end - self._pages, 0), end))
        return np.concatenate([np.empty(0, FINGERPRINT), *pages])

    def add(self, fingerprints: np.ndarray) -> None:
        """Add fingerprints, each page of which replaces the oldest."""
        if not len(fingerprints):
            return
        first, filled = divmod(self.count, self._page_size)
        waiting = np.concatenate([self._page(first), fingerprints]) if filled else fingerprints
        for number, start in enumerate(range(0, len(waiting), self._page_size), first):
            page = waiting[start : start + self._page_size].astype(FINGERPRINT)
            self._notes.set_note((self._name, number % self._pages), page.tobytes())
        self.count += len(fingerprints)
        self._notes.notes[self._name] = self.count

    def _page(self, number: int) -> np.ndarray:
        data = self._notes.get_note((self._name, number % self._pages))
        size = min(self._page_size, self.count - number * self._page_size)
        require(isinstance(data, bytes) and len(data) == size * FINGERPRINT.itemsize, self._name)
        return np.frombuffer(data, FINGERPRINT)
