"""Starting and stopping the parts of `watch`, in an order that loses nothing."""

import contextlib
import dataclasses
import logging
import secrets
import time
from collections.abc import Callable

from online_markov.fleet.fleet import Fleet
from online_markov.stream.mqtt.broker import Broker
from online_markov.stream.mqtt.connection import Session
from online_markov.stream.service.commands import Command
from online_markov.stream.service.database import Database
from online_markov.stream.service.journal import Journal
from online_markov.stream.service.outbox import Queue
from online_markov.stream.service.publisher import Publisher, Topics
from online_markov.stream.service.receiver import Receiver
from online_markov.stream.service.watcher import CLOCK, POSITION, Watcher
from online_markov.stream.service.webhook import Endpoint, Webhook
from online_markov.stream.service.worker import Worker

log = logging.getLogger("online_markov")

_IDLE_WAIT = 0.1  # seconds, after which a quiet feed lets us look for commands and signals
_LEAST_STEP = 0.005  # seconds between batches, each of which costs as much as a hundred messages
_DELIVERY_GRACE = 5.0  # seconds without progress after which a stopping service leaves the rest queued
_LONGEST_GRACE = 20.0  # seconds; service managers kill a process that takes much longer to stop


@dataclasses.dataclass(frozen=True)
class Links:
    """What `watch` is connected to. `publish` is a topic, in which {key} stands for the sensor.

    `is_flag` says whether a topic is that of a running flag, if there are any.
    """

    broker: Broker
    topic: str
    client_id: str | None = None
    publish: str | None = None
    webhook: Endpoint | None = None
    is_flag: Callable[[str], bool] | None = None


class Service:
    """The journal, the outbox and their threads. Messages are journaled from the start of a `with` block.

    Parameters
    ----------
    ping_interval
        The journal's clock runs by the broker's answers, so one is asked for after this many quiet seconds.

    Attributes
    ----------
    queues
        By receiver: "publish" or "webhook".
    """

    def __init__(self, fleet: Fleet, links: Links, ping_interval: float) -> None:
        self.database = Database(fleet.store)
        self._fleet = fleet
        self._links = links
        self._journal = Journal(self.database)
        self._announced = 0
        self._adopt_journal()
        self.queues = self._open_queues()
        publisher = Publisher(self.queues["publish"], Topics(links.publish)) if links.publish else None
        clock = max(self._journal.last_clock(), int(fleet.notes.get(CLOCK, 0)))
        self.receiver = Receiver(links.broker, self._session(ping_interval), self._journal, clock, publisher)
        self._workers: list[Worker] = [self.receiver]
        if links.webhook:
            self._workers.append(Webhook(self.queues["webhook"], links.webhook))

    def __enter__(self) -> "Service":
        self.database.set_fact("running", True)
        for worker in self._workers:
            worker.start()
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.closing(self.database):
            self._stop_workers()

    def run(self, watcher: Watcher, stop: Callable[[], object], between: Callable[[], None]) -> None:
        """Score until `stop()` is true, calling `between` between batches.

        After an error, the last checkpoint and the journal stand.
        """
        while not stop():
            started = time.monotonic()
            self.receiver.appended.clear()
            busy = watcher.step()
            self.receiver.scored = watcher.message_count
            between()
            self._check_workers()
            if busy:
                time.sleep(max(0.0, started + _LEAST_STEP - time.monotonic()))
            else:
                self.receiver.appended.wait(_IDLE_WAIT)
        self._finish(watcher)

    def _finish(self, watcher: Watcher) -> None:
        self.receiver.finish_taking()
        if (
            self._fleet.store is None
        ):  # Otherwise a machine's unfinished row is saved, for the rest to join it.
            self._journal.append_command(Command("flush"))
        while watcher.step():
            pass
        watcher.checkpoint()
        self._await_deliveries()
        self._check_workers()
        acknowledged = self._stop_workers()
        while not self._mark_stopped(watcher.position, acknowledged):
            watcher.step()
            watcher.checkpoint()
        self.database.shrink()
        for name, queue in self.queues.items():
            if queue.waiting and self._fleet.store is None:
                raise ConnectionError(
                    f"stopped with {queue.waiting:,} undelivered by --{name}, and no --state"
                )
            if queue.waiting:
                log.warning("%s undelivered by --%s are kept for the next start", f"{queue.waiting:,}", name)

    def _mark_stopped(self, position: int, acknowledged: bool) -> bool:
        """Send later commands to the store. Returns False, and does nothing, if one has just come."""
        with self.database.transaction():
            if self._journal.end() > position:
                return False
            self.database.set_fact("running", False)
            self.database.query("DELETE FROM status")
        if acknowledged:
            self._journal.discard(position)
        return True

    def _await_deliveries(self) -> None:
        """Give the receivers a little time, unless they are failing."""
        start = last_progress = time.monotonic()
        failures = {name: queue.failures for name, queue in self.queues.items()}
        delivered = 0
        while any(queue.waiting and queue.failures == failures[name] for name, queue in self.queues.items()):
            now = time.monotonic()
            if (total := sum(queue.delivered for queue in self.queues.values())) > delivered:
                delivered = total
                last_progress = now
            if now > min(last_progress + _DELIVERY_GRACE, start + _LONGEST_GRACE):
                return
            time.sleep(_LEAST_STEP)

    def _stop_workers(self) -> bool:
        """Returns whether the broker is known to have read every acknowledgement."""
        workers = self._workers
        self._workers = []
        for worker in workers[1:]:
            worker.stop(_IDLE_WAIT)  # a post that is under way may be repeated at the next start
        return bool(workers) and self.receiver.close()

    def _check_workers(self) -> None:
        for worker in self._workers:
            worker.check()
        # Said here and not on subscribing, so that it also means that scoring has begun.
        if (subscriptions := self.receiver.connection.subscriptions) > self._announced:
            self._announced = subscriptions
            log.info("watching %s on %s", self._links.topic, self._links.broker)

    def _adopt_journal(self) -> None:
        """Tie the journal to the store by a shared name, since either file may have been deleted."""
        notes = self._fleet.notes
        name = self.database.get_fact("name")
        if (
            name is not None
            and name == notes.get("journal")
            and self._journal.end() >= notes.get(POSITION, 0)
        ):
            return
        with self.database.transaction():
            if name is not None:
                log.warning("%s was left by another state, and is emptied", self.database.name)
            for table in "journal", "outbox", "status", "facts":
                self.database.query(f"DELETE FROM {table}")
        notes |= {"journal": secrets.token_hex(8), POSITION: 0}
        self._save()
        self.database.set_fact("name", notes["journal"])

    def _open_queues(self) -> dict[str, Queue]:
        asked = {"publish": self._links.publish, "webhook": self._links.webhook}
        queues = {name: Queue(self.database, name) for name in asked}
        for name, queue in queues.items():
            if queue.waiting and not asked[name]:
                log.warning("%s undelivered are kept until --%s is given again", f"{queue.waiting:,}", name)
        return {name: queue for name, queue in queues.items() if asked[name]}

    def _session(self, ping_interval: float) -> Session:
        """The broker's session for this store. Its name is saved before it is first used."""
        notes = self._fleet.notes
        topic = self._links.topic
        saved_id = notes.get("mqtt client")
        client_id = self._links.client_id or saved_id or "markov" + secrets.token_hex(8)  # at most 23 letters
        if self._fleet.store is None:
            return Session(topic, client_id, ping_interval=ping_interval, still_holds=self._links.is_flag)
        if saved_id not in (None, client_id):
            log.warning("the client id was %s: what the broker kept for that one is not read", saved_id)
        old_topics = tuple(old for old in notes.get("mqtt topics", ()) if old != topic)
        notes |= {"mqtt client": client_id, "mqtt topics": [*old_topics, topic]}
        self._save()
        return Session(
            topic, client_id, True, saved_id == client_id, old_topics, ping_interval, self._links.is_flag
        )

    def _save(self) -> None:
        if self._fleet.store is not None:
            self._fleet.checkpoint()
