"""Rows and events that wait on disk until their receivers have confirmed them."""

import logging
import threading
import time
from collections.abc import Sequence
from typing import NamedTuple

from online_markov.stream.backoff import Backoff
from online_markov.stream.service.database import Database

log = logging.getLogger("online_markov")

LIMIT = 1_000_000  # items for each receiver: about 400 MB, and years of events for most plants
_LOOK_AHEAD = 1_000  # items that are searched at a time for those that are not held back


class Item(NamedTuple):
    """A row or an event as JSON, with its sensor."""

    id: int
    key: str
    body: bytes


class Queue:
    """One receiver's items, oldest first. One thread adds to it, and another delivers.

    Delivery goes through the queue in passes. An item that is refused holds back its sensor's later items
    until the next pass, so each sensor's stay in order, and other sensors' are not delayed.

    Attributes
    ----------
    waiting, delivered, dropped, failures
        The items in the queue now, and counts for this run.
    """

    def __init__(self, database: Database, receiver: str) -> None:
        self.receiver = receiver
        self.waiting: int = database.query("SELECT count(*) FROM outbox WHERE receiver = ?", receiver)[0][0]
        self.delivered = 0
        self.dropped = 0
        self.failures = 0
        self._more = threading.Event()  # set if this pass may have items left
        self._database = database
        self._backoff = Backoff()
        self._taken_through = 0  # the id of the last item of this pass
        self._held_back: set[str] = set()
        self._paused = False
        self._next_full_notice = 1
        self._more.set()

    def add(self, items: Sequence[tuple[str, bytes]]) -> None:
        """Add keys and bodies, inside a transaction. Past the limit, the oldest are dropped."""
        self._database.run_many(
            "INSERT INTO outbox (receiver, key, body) VALUES (?, ?, ?)",
            [(self.receiver, key, body) for key, body in items],
        )
        self.waiting += len(items)
        if self.waiting > LIMIT:
            self._drop_oldest(self.waiting - LIMIT)
        self._more.set()

    def take(self, most: int) -> list[Item]:
        """The next items of this pass. They stay in the queue until they are removed."""
        if most < 1 or self._paused or not self._more.is_set():
            return []
        self._more.clear()
        rows = self._database.query(
            "SELECT id, key, body FROM outbox WHERE receiver = ? AND id > ? ORDER BY id LIMIT ?",
            self.receiver,
            self._taken_through,
            max(most, _LOOK_AHEAD) if self._held_back else most,
        )
        if rows:
            self._more.set()  # there may be more
        items = [item for item in map(Item._make, rows) if item.key not in self._held_back][:most]
        if len(items) == most:
            self._taken_through = items[-1].id
        elif rows:
            self._taken_through = rows[-1][0]
        return items

    def wait(self, timeout: float) -> None:
        """Wait up to `timeout` seconds for `take` to have something."""
        if self._paused:
            time.sleep(timeout)
        else:
            self._more.wait(timeout)

    def remove(self, items: Sequence[Item]) -> None:
        """Forget items that the receiver has confirmed."""
        with self._database.transaction():
            self.waiting -= self._database.run_many(
                "DELETE FROM outbox WHERE id = ?", [(item.id,) for item in items]
            )
        self.delivered += len(items)
        if not self._held_back:
            self._backoff.succeed()

    def hold_back(self, item: Item, why: str) -> None:
        """Leave an item, and its sensor's later ones, for the next pass."""
        self.failures += 1
        if not self._held_back:
            log.warning(
                "%s; %s waiting; trying again in %.1f s", why, f"{self.waiting:,}", self._backoff.fail()
            )
        self._held_back.add(item.key)

    def pause(self, item: Item, why: str) -> None:
        """End this pass, because the receiver can take nothing now."""
        self.hold_back(item, why)
        self._paused = True

    def is_held_back(self, item: Item) -> bool:
        """Whether an item's sensor waits for the next pass."""
        return item.key in self._held_back

    def retake(self) -> None:
        """Let `take` give the items of this pass again, apart from those that are held back."""
        self._taken_through = 0
        self._more.set()

    def retry_is_due(self) -> bool:
        """Whether items were held back, and it is time for the next pass."""
        return bool(self._held_back) and self._backoff.is_over()

    def rewind(self) -> None:
        """Begin a pass."""
        self._held_back.clear()
        self._paused = False
        self.retake()

    def _drop_oldest(self, count: int) -> None:
        self._database.query(
            "DELETE FROM outbox WHERE id IN (SELECT id FROM outbox WHERE receiver = ? ORDER BY id LIMIT ?)",
            self.receiver,
            count,
        )
        self.waiting -= count
        self.dropped += count
        if self.dropped >= self._next_full_notice:
            self._next_full_notice = 10 * self.dropped
            log.error(
                "the queue for --%s is full, at %s: dropped the oldest, %s so far",
                self.receiver,
                f"{LIMIT:,}",
                f"{self.dropped:,}",
            )
