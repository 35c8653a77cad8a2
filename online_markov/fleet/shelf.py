"""Things by key, of which only the most recently used stay in memory."""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

import msgpack

from online_markov.fleet.keys import Key
from online_markov.fleet.store import Row, Store

T = TypeVar("T")


class Shelf(Generic[T]):
    """One table of a fleet. The newest copy of an item is in memory, else in the spill, else in the store.

    Changed items that leave memory wait in the spill, a temporary file. So only a checkpoint
    writes to the store, and one that fails loses nothing.
    """

    def __init__(
        self,
        table: str,
        store: Store | None,
        room: int,
        dump: Callable[[T], bytes],
        parse: Callable[[bytes], T],
    ) -> None:
        self.in_memory: OrderedDict[Key, T] = OrderedDict()  # least recently used first
        self._table, self._store, self._room, self._dump, self._parse = table, store, room, dump, parse
        self._spill: Store | None = None
        self._changed: dict[Key, None] = {}  # in memory, and newer than any copy on disk
        self._removed: set[Key] = set()  # since the last checkpoint, so the store's copy is void

    def get(self, key: Key) -> T | None:
        item = self.in_memory.get(key)
        if item is not None:
            self.in_memory.move_to_end(key)
        elif (data := self._on_disk(key)) is not None:
            self._make_room()
            self.in_memory[key] = item = self._parse(data)
        return item

    def put(self, key: Key, item: T) -> None:
        """Add or replace an item, or say that it has changed."""
        if key not in self.in_memory:
            self._make_room()
        self.in_memory[key] = item
        self._changed[key] = None

    def remove(self, key: Key) -> None:
        if self._spill:
            self._spill.write([(self._table, pack(key), None)])
        if self._store:
            self._removed.add(key)
        self.in_memory.pop(key, None)
        self._changed.pop(key, None)

    def __contains__(self, key: Key) -> bool:
        return key in self.in_memory or self._on_disk(key) is not None

    def __iter__(self) -> Iterator[Key]:
        stored = [key for key in self._keys_in(self._store) if key not in self._removed]
        return iter(dict.fromkeys([*stored, *self._keys_in(self._spill), *self._changed]))

    def dumped(self, key: Key) -> bytes | None:
        """An item as it is saved, without bringing it into memory."""
        return self._dump(self.in_memory[key]) if key in self._changed else self._on_disk(key)

    def changes(self) -> Iterator[Row]:
        """What the store lacks."""
        for key in dict.fromkeys([*self._removed, *self._keys_in(self._spill), *self._changed]):
            yield self._table, pack(key), self.dumped(key)

    def forget_changes(self) -> None:
        """The store has them now, or they are not wanted."""
        spill, self._spill = self._spill, None
        self._removed.clear()
        self._changed.clear()
        if spill:
            spill.close()

    def _keys_in(self, file: Store | None) -> list[Key]:
        return [unpack(key) for key in file.keys(self._table)] if file else []

    def _on_disk(self, key: Key) -> bytes | None:
        data = self._spill.get(self._table, pack(key)) if self._spill else None
        if data is None and self._store and key not in self._removed:
            return self._store.get(self._table, pack(key))
        return data

    def _make_room(self) -> None:
        if len(self.in_memory) < self._room:
            return
        key, item = next(iter(self.in_memory.items()))
        if key in self._changed:
            self._spill = self._spill or Store()
            self._spill.write([(self._table, pack(key), self._dump(item))])
            del self._changed[key]
        del self.in_memory[key]


def pack(value: Any) -> bytes:
    return msgpack.packb(value, default=_plain)


def unpack(data: bytes) -> Any:
    return msgpack.unpackb(data, use_list=False, strict_map_key=False)


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"a note may hold numbers, text, bytes, lists and dicts, but not {value!r}")
