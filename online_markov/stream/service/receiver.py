"""The thread that moves messages from the broker to the journal."""

import itertools
import logging
import threading
import time

from online_markov.io.base import show
from online_markov.stream.mqtt.broker import Broker, Message
from online_markov.stream.mqtt.client import mqtt
from online_markov.stream.mqtt.connection import Connection, Session
from online_markov.stream.mqtt.messages import LARGEST
from online_markov.stream.service.journal import Journal
from online_markov.stream.service.publisher import Publisher
from online_markov.stream.service.worker import Worker

log = logging.getLogger("online_markov")

_IDLE_WAIT = 0.05  # seconds, after which a quiet connection lets us look for something to publish
_LINGER = 0.005  # seconds that a message waits for others to share its sync
_SMALLEST_WINDOW = 10  # RabbitMQ sends no more than this many messages until they are acknowledged
_GROUP_MESSAGES = 500  # half of mosquitto's default queue, toward which unacknowledged messages count
_GROUP_BYTES = 2**19  # of payloads, to bound memory
_MOST_UNSCORED = 1_000_000  # messages in the journal; past this, further ones wait with the broker
_RECOGNISED = 30_000  # the latest messages, known if they come again; packet numbers repeat after 65,535


class Receiver(Worker):
    """Journals messages in groups, and acknowledges each group once it is on disk.

    It goes on while scoring is slow or paused, so that the broker's queue does not overflow.

    Parameters
    ----------
    clock
        The seconds listened in earlier runs.

    Attributes
    ----------
    appended
        Set whenever the journal grows.
    journaled, scored
        Counts of this run's messages. The reader of the journal keeps `scored`.
    """

    def __init__(
        self, broker: Broker, session: Session, journal: Journal, clock: int, publisher: Publisher | None
    ) -> None:
        super().__init__()
        self.connection = Connection(broker, session, self._take, publisher)
        self.appended = threading.Event()
        self.journaled = 0
        self.scored = 0
        self._journal = journal
        self._publisher = publisher
        self._first_clock = clock
        self._journaled_clock = clock
        self._group: list[Message] = []
        self._group_bytes = 0
        self._group_began = 0.0
        self._warn_of_qos_0 = session.durable
        self._recent: set[tuple[int, int]] = set()  # packet numbers, with hashes of their messages
        self._recent_for = 0  # the connection for which they were read from the journal
        self._asked_to_finish = False
        self._finished = threading.Event()

    @property
    def unscored(self) -> int:
        """The messages that wait in the journal, apart from any that an earlier run left."""
        return max(0, self.journaled - self.scored)

    def finish_taking(self) -> None:
        """Journal no more messages. Publishing goes on."""
        self._asked_to_finish = True
        while self._thread.is_alive() and not self._finished.wait(_IDLE_WAIT):
            pass

    def close(self) -> bool:
        """Stop and leave the broker. Returns whether it is known to have read every acknowledgement."""
        self.stop()
        return self.connection.close()

    def _step(self) -> None:
        if self._asked_to_finish:
            self._commit()
            self.connection.stop_taking()
            self._finished.set()
            self.connection.receive(_IDLE_WAIT)
        elif self.unscored > _MOST_UNSCORED:
            time.sleep(_IDLE_WAIT)
        else:
            self._gather()
            self._commit()

    def _gather(self) -> None:
        """Take messages until the broker pauses, or the group is large enough."""
        self.connection.receive(_IDLE_WAIT)
        while 0 < len(self._group) < _GROUP_MESSAGES and self._group_bytes < _GROUP_BYTES:
            lingering = max(0.0, self._group_began + _LINGER - time.monotonic())
            if not self.connection.receive(lingering if len(self._group) < _SMALLEST_WINDOW else 0.0):
                break

    def _commit(self) -> None:
        clock = self._first_clock + int(self.connection.listened)
        if self._group or (clock > self._journaled_clock and not self._finished.is_set()):
            self._journal.append(clock, self._group)
            self.journaled += len(self._group)
            self._journaled_clock = clock
            self._group = []
            self._group_bytes = 0
            self.appended.set()
        self.connection.acknowledge()

    def _take(self, message: mqtt.MQTTMessage) -> None:
        topic = message.topic
        payload = bytes(message.payload[: LARGEST + 1])  # enough to show that it is too large
        if self._publisher and self._publisher.topics.is_ours(topic, payload):
            return
        if message.dup and self._is_journaled(message.mid, topic, payload):
            return
        if not message.qos and self._warn_of_qos_0:
            self._warn_of_qos_0 = False
            log.warning(
                "%s arrives at QoS 0, which brokers do not keep during a restart. Publish at QoS 1, "
                "or set `upgrade_outgoing_qos true` or `queue_qos0_messages true` in mosquitto.conf",
                show(topic),
            )
        if not self._group:
            self._group_began = time.monotonic()
        self._group.append((time.time(), topic, payload, message.mid if message.qos else 0))
        self._group_bytes += len(payload)

    def _is_journaled(self, packet: int, topic: str, payload: bytes) -> bool:
        """Whether a message that the broker marks as resent is one whose acknowledgement it missed."""
        if self._recent_for != self.connection.attempts:
            latest = itertools.islice(self._journal.latest_messages(), _RECOGNISED)
            self._recent = {(old_packet, hash((old_topic, old))) for _, old_topic, old, old_packet in latest}
            self._recent_for = self.connection.attempts
        return (packet, hash((topic, payload))) in self._recent
