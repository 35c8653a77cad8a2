"""Keeping a sensor's detector when the choice of columns changes its key.

With one column of readings a key is `pump`, or "" for a lone sensor. With several it is `pump/temp` or
`temp`. A fleet keeps each sensor under the key that it had first, and notes which column its bare keys mean.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np

from online_markov.fleet.fleet import Fleet
from online_markov.io.base import InputError, fold, show
from online_markov.io.batch import Batch


def note_columns(fleet: Fleet, value_names: Sequence[str], machines: bool = False) -> None:
    """Note the columns that a fleet learns, and refuse those that would be mistaken for others.

    Parameters
    ----------
    machines
        Whether the columns are the channels of machines. A machine knows its channels by name.
    """
    if fleet.notes.get("machines", fleet.has_machines) != machines and len(fleet):
        learned, option = ("sensors one by one", "--value") if machines else ("machines", "--channels")
        raise InputError(f"{fleet.store} has learned {learned}. Give {option} as before, or a new state")
    fleet.notes["machines"] = machines
    if machines:
        return
    known = tuple(fleet.notes.get("columns", ()))
    if len(value_names) > 1:
        fleet.notes["columns"] = tuple(dict.fromkeys([*known, *map(fold, value_names)]))
    elif value_names and (name := fold(value_names[0])) and name not in known:
        learned = fleet.notes.get("column", name)
        if learned != name and len(fleet):
            raise InputError(
                f"{fleet.store} has learned the column {show(learned)}, not {show(name)}. "
                "Give each column a state of its own, or the column its old name"
            )
        fleet.notes["column"] = name


class StoredKeys:
    """Translates between the keys that a source writes and those that a fleet has.

    Parameters
    ----------
    value_names
        The names of the source's columns of readings. One with no name goes by its position, if known.
    """

    def __init__(self, fleet: Fleet, value_names: Sequence[str]) -> None:
        self._fleet = fleet
        self._names = [name for name in value_names if name] if fleet.store is not None else []
        self._lone = len(value_names) == 1
        if self._lone and self._names and self._names[0].isdecimal():
            fleet.notes.setdefault("column position", self._names[0])
        self._bare_column = {fleet.notes.get("column"), fleet.notes.get("column position")}
        self._spelling = _first_spellings(fleet, self._names)
        self._stored: dict[str, str] = {}
        self._written: dict[str, str] = {}  # only where the two differ

    def to_stored(self, batch: Batch) -> Batch:
        """The batch with the fleet's keys. A machine's key does not depend on its columns."""
        if batch.channels:
            channels = tuple(self._spelling.get(name, name) for name in batch.channels)
            return dataclasses.replace(batch, channels=channels)
        if self._names:
            for key in set(batch.keys.tolist()).difference(self._stored):
                self.meet(key)
        return _renamed(batch, self._stored) if self._written else batch

    def meet(self, key: str) -> str:
        """The fleet's key for a sensor that is no machine."""
        if self._names and key not in self._stored:
            stored = self._stored[key] = self._find(key)
            if stored != key:
                self._written[stored] = key
        return self.stored(key)

    def stored(self, key: str) -> str:
        """The fleet's key for one that `to_stored` has met. Any other comes back as it is."""
        return self._stored.get(key, key)

    def to_written(self, batch: Batch) -> Batch:
        """The batch with the source's keys again."""
        return _renamed(batch, self._written) if self._written else batch

    def _find(self, key: str) -> str:
        if self._lone:
            (name,) = self._names
            full = f"{key}/{self._spelling[name]}" if key else self._spelling[name]
            stays_bare = fold(name) in self._bare_column and (key in self._fleet or full not in self._fleet)
            return key if stays_bare else full
        # Names may hold slashes, so the longest that fits is the column.
        name = max((name for name in self._names if f"/{key}".endswith(f"/{name}")), key=len, default="")
        bare = key.removesuffix(name).removesuffix("/")
        full = key.removesuffix(name) + self._spelling.get(name, name)
        was_bare = fold(name) in self._bare_column and full not in self._fleet and bare in self._fleet
        return bare if was_bare else full


def _first_spellings(fleet: Fleet, names: list[str]) -> dict[str, str]:
    """Each column's name as the fleet first met it, since an export may change its letter case."""
    known = fleet.notes.get("spellings", ())
    # Two columns of one log may differ only in case, so a spelling that is in use stands for no other.
    unused = {fold(name): name for name in set(known).difference(names)}
    spelling = {name: name for name in set(known).intersection(names)}
    for name in names:
        if name not in spelling:
            spelling[name] = unused.pop(fold(name), name)
    if names:
        fleet.notes["spellings"] = tuple(dict.fromkeys([*known, *spelling.values()]))
    return spelling


def _renamed(batch: Batch, names: dict[str, str]) -> Batch:
    keys = np.fromiter(map(names.get, batch.keys, batch.keys), object, len(batch))
    return dataclasses.replace(batch, keys=keys)
