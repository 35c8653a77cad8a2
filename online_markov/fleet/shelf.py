"""Things by key, of which only the most recently used stay in memory."""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

from online_markov.fleet.keys import Key
from online_markov.fleet.store import Row, Store, pack, unpack

T = TypeVar("T")


class Shelf(Generic[T]):
    """One table of a fleet. The newest copy of an item is in memory, else in the spill, else in the store.

    Changed items that leave memory wait in the spill, a temporary file. So only a checkpoint
    writes to the store, and one that fails loses nothing.

    Parameters
    ----------
    table, store
        Where the items are saved. With no store, they last as long as the shelf.
    room
        The number of items that stay in memory.
    dump, parse
        Turn an item into bytes, and back.
    summarise
        Describes an item. The description is saved beside it, to be read without parsing the item.
    """

    def __init__(
        self,
        table: str,
        store: Store | None,
        room: int,
        dump: Callable[[T], bytes],
        parse: Callable[[bytes], T],
        summarise: Callable[[T], Any] | None = None,
    ) -> None:
        self.in_memory: OrderedDict[Key, T] = OrderedDict()  # least recently used first
        self._table = table
        self._store = store
        self._room = room
        self._parse = parse
        self._dumpers = {table: dump}  # for each table that has a row per item
        if summarise and store:
            self._dumpers["summaries"] = lambda item: pack(summarise(item))
        self._spill: Store | None = None
        self._changed: dict[Key, None] = {}  # in memory, and newer than any copy on disk
        self._removed: set[Key] = set()  # since the last checkpoint, so the store's copy is void

    def get(self, key: Key) -> T | None:
        """An item, brought into memory, or None."""
        item = self.in_memory.get(key)
        if item is not None:
            self.in_memory.move_to_end(key)
        elif (data := self._on_disk(self._table, key)) is not None:
            self._make_room()
            self.in_memory[key] = item = self._parse(data)
        return item

    def get_to_change(self, key: Key) -> T | None:
        """`get`, for an item that is about to change."""
        item = self.get(key)
        if item is not None:
            self._changed[key] = None
        return item

    def put(self, key: Key, item: T) -> None:
        """Add or replace an item, or say that it has changed."""
        if key not in self.in_memory:
            self._make_room()
        self.in_memory[key] = item
        self._changed[key] = None

    def remove(self, key: Key) -> None:
        """Forget an item, wherever it is."""
        if self._spill:
            self._spill.write((table, pack(key), None) for table in self._dumpers)
        if self._store:
            self._removed.add(key)
        self.in_memory.pop(key, None)
        self._changed.pop(key, None)

    def __contains__(self, key: Key) -> bool:
        return key in self.in_memory or self._on_disk(self._table, key) is not None

    def __iter__(self) -> Iterator[Key]:
        stored = [key for key in self._keys_in(self._store) if key not in self._removed]
        return iter(dict.fromkeys([*stored, *self._keys_in(self._spill), *self._changed]))

    def dumped(self, key: Key, table: str | None = None) -> bytes | None:
        """An item as it is saved, or its row in the table of summaries, without bringing it into memory."""
        table = table or self._table
        if key in self._changed:
            return self._dumpers[table](self.in_memory[key])
        return self._on_disk(table, key)

    def changes(self) -> Iterator[Row]:
        """The rows that the store lacks."""
        for key in dict.fromkeys([*self._removed, *self._keys_in(self._spill), *self._changed]):
            for table in self._dumpers:
                yield table, pack(key), self.dumped(key, table)

    def forget_changes(self) -> None:
        """Drop the record of changes, because the store has them now or they are not wanted."""
        spill = self._spill
        self._spill = None
        self._removed.clear()
        self._changed.clear()
        if spill:
            spill.close()

    def _keys_in(self, file: Store | None) -> list[Key]:
        return [unpack(key) for key in file.keys(self._table)] if file else []

    def _on_disk(self, table: str, key: Key) -> bytes | None:
        data = self._spill.get(table, pack(key)) if self._spill else None
        if data is None and self._store and key not in self._removed:
            return self._store.get(table, pack(key))
        return data

    def _make_room(self) -> None:
        if len(self.in_memory) < self._room:
            return
        key, item = next(iter(self.in_memory.items()))
        if key in self._changed:
            self._spill = self._spill or Store()
            self._spill.write((table, pack(key), dump(item)) for table, dump in self._dumpers.items())
            del self._changed[key]
        del self.in_memory[key]
