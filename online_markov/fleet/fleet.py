"""One detector per sensor."""

import logging
import os
from collections import Counter
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from online_markov.detect.detector import MarkovDetector
from online_markov.detect.verdict import Verdict, Verdicts
from online_markov.fleet.keys import Key, as_key
from online_markov.fleet.rows import Rows
from online_markov.fleet.rules import Rule, Rules
from online_markov.fleet.settings import (
    Change,
    Channels,
    Settings,
    adjust,
    differences,
    named_channels,
    plain_settings,
    read_detector,
)
from online_markov.fleet.storage import HEAD, Storage
from online_markov.fleet.store import Store, unpack
from online_markov.state import LARGEST, Saved, State

log = logging.getLogger("online_markov")


class Fleet(Storage, Saved):
    """One detector per key, made on first sight. Each gives the verdicts that it would give alone.

    Use a fleet from one thread at a time.

    Parameters
    ----------
    model
        Each sensor gets a detector with this one's settings. By default they are the settings saved in
        `store`, or else those of `MarkovDetector()`. Other ones than were saved are taken as by `configure`.
    store
        The path of a SQLite file that keeps the fleet across restarts. It is made if missing, and
        locked until `close`. Whatever happens, it holds the fleet as it was at a `checkpoint`.
    shared_by
        The number of sensors that share the model's false-alarm budget. By default each has all of it.
    max_in_memory
        Past this many sensors, the detectors that have been idle longest go to disk until needed.

    Attributes
    ----------
    notes
        A dict for the caller's own small records, saved in the same transaction as the detectors.
        `set_note` keeps one per key.
    settings
        What each sensor's settings are worked out from. `configure` changes it.

    Examples
    --------
    >>> import numpy as np
    >>> from online_markov import Fleet, MarkovDetector
    >>> fleet = Fleet(MarkovDetector())
    >>> readings = np.random.default_rng(1).normal([20, 900], [0.1, 5], (2000, 2))
    >>> verdicts = fleet.update_many(["room", "kiln"] * 2000, readings.ravel())
    >>> fleet.update("kiln", 905.0).alarm, fleet.update("room", 25.0).alarm
    (False, True)
    """

    def __init__(
        self,
        model: MarkovDetector | None = None,
        store: str | os.PathLike[str] | None = None,
        *,
        shared_by: int | None = None,
        max_in_memory: int = 10_000,
    ) -> None:
        if not isinstance(max_in_memory, int | np.integer) or max_in_memory < 1:
            raise ValueError(f"max_in_memory must be a whole number from 1, not {max_in_memory!r}")
        self.settings: Settings = Settings(
            MarkovDetector() if model is None else model, 1 if shared_by is None else shared_by
        )
        self._has_channels = len(self.settings.model.channels) > 1  # in any detector
        super().__init__(store, int(max_in_memory))
        if self._store:
            try:
                self._resume(self._store, model, shared_by)
            except BaseException:
                self._store.close()
                raise

    @property
    def model(self) -> MarkovDetector:
        """A detector that has learned nothing, with the fleet's settings."""
        return self.settings.model.clone()

    @property
    def shared_by(self) -> int:
        """The number of sensors that share the model's false-alarm budget."""
        return self.settings.shared_by

    @property
    def has_machines(self) -> bool:
        """Whether any key has been given several channels."""
        return self._has_channels

    def configure(
        self, model: MarkovDetector | None = None, shared_by: int | None = None, rules: Rules | None = None
    ) -> list[str]:
        """Change the settings, and keep what the detectors have learned. What is not given stays.

        `period` and `on` cannot change for a sensor that has a detector: then nothing changes.

        Parameters
        ----------
        model, shared_by
            As when a fleet is made.
        rules
            Settings for only some sensors or channels, in place of the earlier rules.

        Returns
        -------
        list of str
            A sentence for each change.
        """
        old = self.settings
        model = old.model if model is None else model
        new = Settings(model, old.shared_by if shared_by is None else shared_by, rules or old.rules)
        has_rules = bool(old.rules.entries or new.rules.entries)
        is_same = old.common.named == new.common.named and (old.rules == new.rules or not has_rules)
        changed = {}
        for key in () if is_same else self:
            channels = self._channels(key) if has_rules else ()
            where = f"{self.store or 'the fleet'}: the sensor {key!r}"
            changed[key] = differences(
                old.profile(key, channels).named, new.profile(key, channels).named, where
            )
        self.settings = new
        counts: Counter[Change] = Counter()
        for key, settings in changed.items():
            if settings:
                counts.update(adjust(self._detector(key), settings))
        return [change.describe(count) for change, count in counts.items()]

    def unused_rules(self) -> list[Rule]:
        """The rules that match no sensor or channel so far."""
        rules = self.settings.rules
        unused = dict(enumerate(rules.entries))
        for key in self:
            # A machine's channels are known only to its detector, so none is loaded needlessly.
            for place in unused.keys() & rules.matching(key, self._has_channels):
                rule = unused[place]
                if not (self._has_channels and rule.channel) or any(
                    map(rule.fits_channel, self._channels(key))
                ):
                    del unused[place]
        return list(unused.values())

    def update(self, key: Key, x: Any, t: Any = None, band: bool = False) -> Verdict:
        """Judge one reading of one sensor, then learn it.

        Parameters
        ----------
        key
            The sensor or machine.
        x
            A number, or a dict of channels.
        t
            Its time.
        band
            Work out `low` and `high` even without an alarm.

        Returns
        -------
        Verdict
        """
        key = self._checked(key)
        detector = self._models.get(key)
        if detector is None:
            detector = self.settings.new_detector(key, tuple(x) if isinstance(x, Mapping) else ())
        elif self.settings.rules.entries and isinstance(x, Mapping):
            self.settings.widen(key, detector, tuple(x))
        verdict = detector.update(x, t, band)
        if not self._has_channels and len(detector.channels) > 1:
            self._has_channels = True
        self._models.put(key, detector)  # only now, so that a bad reading adds no sensor
        return verdict

    def update_many(
        self, keys: Any, values: Any, t: Any = None, band: bool = False, running: Any = None
    ) -> Verdicts:
        """`update` for many interleaved rows, on all cores. Bad input changes no detector.

        Parameters
        ----------
        keys
            The sensor or machine of each row.
        values
            One number a row. Or a frame, a dict of columns or a 2-D array: then each key is a machine,
            and the columns are its channels.
        t
            The time of each row.
        band
            Work out `low` and `high` for every row, not only for alarms.
        running
            For each row, False if its machine is stopped. Those rows and the restart are muted.

        Returns
        -------
        Verdicts
            One for each row, in the order of the rows.
        """
        self._require_open()
        rows = Rows(self.settings, keys, values, t, band, running)
        groups = rows.groups
        self._require_fit([key for key, _ in groups], rows.channels)
        if groups and rows.channels:
            self._has_channels = True
        if len(self._models.in_memory) + len(groups) > self.max_in_memory:
            # Sensors in memory go first, so that none is sent to disk just before its turn.
            groups.sort(key=lambda pair: pair[0] not in self._models.in_memory)
        for start in range(0, len(groups), self.max_in_memory):
            some = groups[start : start + self.max_in_memory]
            rows.update([(key, self._detector(key, rows.channels), its) for key, its in some])
        return rows.verdicts()

    def plot(self, top: int = 30) -> Any:
        """A Plotly figure of the sensors with the worst recent incidents. Needs the extra `plot`."""
        from online_markov.plot import models

        return models.fleet(self, top)

    def __getitem__(self, key: Key) -> MarkovDetector:
        """A sensor's detector. Do not keep it: changes made after the fleet's next call may not be saved."""
        if key not in self:
            raise KeyError(key)
        return self._detector(as_key(key))

    def __repr__(self) -> str:
        named = plain_settings(self.settings.model) | {"shared_by": self.shared_by}
        settings = ", ".join(f"{name}={value!r}" for name, value in named.items() if name != "frozen")
        return f"<Fleet of {settings}, store={self.store!r}>"

    def _require_fit(self, keys: list[Key], channels: Channels) -> None:
        """Refuse single numbers for a machine, and several channels for a sensor of single numbers."""
        if not channels and not self._has_channels:
            return
        for key in keys:
            known = (self._models.get(key) or self.settings.model).channels
            if not channels and len(known) > 1:
                raise ValueError(
                    f"the sensor {key!r} has several channels, so give it a dict or frame of them"
                )
            if len(channels) > 1 and known == (None,):
                raise ValueError(f"the sensor {key!r} has learned single numbers, so it cannot take channels")

    def _channels(self, key: Key) -> Channels:
        return named_channels(self._models.get(key) or self.settings.model) if self._has_channels else ()

    def _detector(self, key: Key, channels: Channels = ()) -> MarkovDetector:
        """The detector for a key, old or new, about to be changed and given these channels."""
        detector = self._models.get_to_change(key)
        if detector is None:
            detector = self.settings.new_detector(key, channels)
            self._models.put(key, detector)
        elif channels:
            self.settings.widen(key, detector, channels)
        return detector

    def _head(self) -> State:
        return {"settings": self.settings.saved, "notes": self.notes, "has_channels": self._has_channels}

    def _resume(self, store: Store, model: MarkovDetector | None, shared_by: int | None) -> None:
        """Take up the store's settings and notes. Any settings that were asked for then replace those."""
        if (data := store.get("fleet", HEAD)) is None:
            return
        head = unpack(data)
        self.settings = Settings.restore(head["settings"])
        self.notes = head["notes"]
        self._has_channels = head["has_channels"]
        for change in self.configure(model, shared_by):
            log.warning("%s: %s", store.name, change)

    def _state(self) -> State:
        self._require_open()
        models, notes = ({key: shelf.dumped(key) for key in shelf} for shelf in self._shelves)
        if sum(len(data or b"") for data in models.values()) > LARGEST // 2:
            raise ValueError("this fleet is too large to save in one piece: give it a store")
        return {**self._head(), "max_in_memory": self.max_in_memory, "models": models, "key_notes": notes}

    @classmethod
    def _restore(cls, state: State, **functions: Any) -> Self:
        settings = Settings.restore(state["settings"])
        fleet = cls(max_in_memory=state["max_in_memory"])
        fleet.settings = settings
        fleet.notes = dict(state["notes"])
        fleet._has_channels = bool(state["has_channels"])
        for key, data in state["models"].items():
            fleet._models.put(as_key(key), read_detector(data))
        for key, note in state["key_notes"].items():
            fleet.set_note(key, unpack(note))
        return fleet
