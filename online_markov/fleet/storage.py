"""Where a fleet's detectors and notes are kept: in memory, and in its store at each checkpoint."""

import abc
import os
from collections.abc import Iterator
from itertools import chain
from typing import Any, Self

from online_markov.detect.detector import MarkovDetector
from online_markov.fleet.keys import Key, as_key
from online_markov.fleet.settings import read_detector
from online_markov.fleet.shelf import Shelf
from online_markov.fleet.store import Store, pack, unpack
from online_markov.fleet.summary import summarise
from online_markov.state import State

HEAD = pack("head")  # the key of the one row that describes the whole fleet
_NOTES_IN_MEMORY = 100_000  # past this many, the least recently used wait on disk


class Storage(abc.ABC):
    """The part of `Fleet` that holds detectors and notes by key. It knows nothing of readings or settings."""

    def __init__(self, store: str | os.PathLike[str] | None, max_in_memory: int) -> None:
        self.store = store
        self.max_in_memory = max_in_memory
        self.notes: dict[Any, Any] = {}
        self._closed = False
        self._store = None if store is None else Store(store)
        self._models = Shelf(
            "models", self._store, max_in_memory, MarkovDetector.to_bytes, read_detector, summarise
        )
        self._notes: Shelf[bytes] = Shelf("notes", self._store, _NOTES_IN_MEMORY, bytes, bytes)

    def summary(self, key: Key) -> dict[str, Any] | None:
        """Describe a sensor's detector, without loading it if it is in the store.

        Parameters
        ----------
        key
            The sensor or machine.

        Returns
        -------
        dict or None
            Its counts, warm-up, open incident, mute and settings. None if there is no such sensor.
        """
        key = self._checked(key)
        if (
            self._store
            and key not in self._models.in_memory
            and (data := self._models.dumped(key, "summaries"))
        ):
            return unpack(data)
        detector = self._models.get(key)
        return None if detector is None else summarise(detector)

    def get_note(self, key: Key, default: Any = None) -> Any:
        """Read a key's note.

        Parameters
        ----------
        key
            The key that `set_note` was given.
        default
            What to return if it has no note.

        Returns
        -------
        Any
            A copy of the note, with tuples for lists.
        """
        note = self._notes.get(self._checked(key))
        return default if note is None else unpack(note)

    def set_note(self, key: Key, note: Any) -> None:
        """Keep a small record for a key, such as how far its feed was read. It is saved with the detectors.

        Parameters
        ----------
        key
            Any key, whether or not it has a detector.
        note
            Numbers, text, bytes, and lists and dicts of them.
        """
        self._notes.put(self._checked(key), pack(note))

    def checkpoint(self) -> None:
        """Write what has changed to the store, all or nothing. After an error it can be tried again."""
        self._require_open()
        if self._store is None:
            raise ValueError("this fleet has no store: make it with Fleet(model, store=path), or use save")
        self._store.write(chain([("fleet", HEAD, pack(self._head()))], *(s.changes() for s in self._shelves)))
        for shelf in self._shelves:
            shelf.forget_changes()

    def close(self, checkpoint: bool = True) -> None:
        """Take a last checkpoint and unlock the store. If the checkpoint fails, the fleet stays open."""
        if self._store and checkpoint and not self._closed:
            self.checkpoint()
        self._closed = True
        for shelf in self._shelves:
            shelf.forget_changes()
            shelf.in_memory.clear()
        if self._store:
            self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        # An error may have struck between an update and its note, so the last checkpoint stands.
        try:
            self.close(checkpoint=error is None)
        finally:
            self.close(checkpoint=False)

    def __delitem__(self, key: Key) -> None:
        """Forget a sensor and its note."""
        if key not in self:
            raise KeyError(key)
        for shelf in self._shelves:
            shelf.remove(as_key(key))

    def __contains__(self, key: Key) -> bool:
        return self._checked(key) in self._models

    def __iter__(self) -> Iterator[Key]:
        self._require_open()
        return iter(self._models)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __bool__(self) -> bool:
        return True

    @abc.abstractmethod
    def _head(self) -> State:
        """What a checkpoint saves about the fleet as a whole."""

    @property
    def _shelves(self) -> tuple[Shelf[Any], ...]:
        return self._models, self._notes

    def _require_open(self) -> None:
        if self._closed:
            raise ValueError("this fleet is closed")

    def _checked(self, key: Key) -> Key:
        self._require_open()
        return as_key(key)
