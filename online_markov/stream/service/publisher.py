"""Publishing an outbox's rows or events, on the subscription's own connection."""

import re
from typing import Any
from urllib.parse import quote

from online_markov.stream.mqtt.client import Client, mqtt
from online_markov.stream.service.outbox import Item, Queue

_MOST_IN_FLIGHT = 500  # unconfirmed messages, unless the broker allows fewer
_IN_FLIGHT_UNSTATED = 10  # MQTT 3.1.1 cannot state a limit, and brokers take at least this many
_MOST_HANG_UPS = 5  # in a pass; each interrupts the readings too, which matter more than a prompt delivery
_MOST_LEVELS = 100  # of a key; mosquitto hangs up on a topic with more than 200
_HEADER_BYTES = 10  # the most that a PUBLISH packet adds to its topic and payload
# Wildcards, the escape itself, a leading $ (the broker's own topics), and what MQTT forbids in text.
_NONCHARACTERS = "".join(chr(plane * 0x10000 + last) for plane in range(17) for last in (0xFFFE, 0xFFFF))
_UNSAFE = re.compile(f"^[$]|[+#%\x00-\x1f\x7f-\x9f\ufdd0-\ufdef{_NONCHARACTERS}]")


class Topics:
    """A topic in which {key} stands for a sensor's name."""

    def __init__(self, template: str) -> None:
        self.template = template
        self._pattern = re.compile(".*".join(map(re.escape, template.split("{key}"))), re.DOTALL)

    def for_key(self, key: str) -> str:
        """The sensor's topic. Characters that a topic cannot hold are percent-encoded."""
        levels = _UNSAFE.sub(lambda match: quote(match[0]), key).split("/", _MOST_LEVELS)
        levels[-1] = levels[-1].replace("/", "%2F")
        return self.template.replace("{key}", "/".join(levels))

    def is_ours(self, topic: str, payload: bytes) -> bool:
        """Whether a message is one that we published. Real sensors' topics may fit the template too."""
        if "{key}" not in self.template:
            return topic == self.template
        return b'"incident":' in payload and b'"reason":' in payload and bool(self._pattern.fullmatch(topic))


class Publisher:
    """Sends a queue's items within the broker's limits. An item leaves the queue once it is confirmed."""

    def __init__(self, queue: Queue, topics: Topics) -> None:
        self.topics = topics
        self._queue = queue
        self._qos = 1
        self._window = _IN_FLIGHT_UNSTATED
        self._largest_packet: int | None = None
        self._in_flight: dict[int, Item] = {}  # by packet number
        self._confirmed: list[Item] = []
        self._send_singly = 0  # this many more items go one at a time
        self._hang_ups = 0  # in this pass, over items that the broker would not take
        self._last_refused: Item | None = None  # on this connection

    def start(self, client: mqtt.Client, granted_qos: int, limits: Any) -> None:
        """Begin on a new connection, with the QoS of its subscription and the properties of its CONNACK."""
        self._qos = min(granted_qos, getattr(limits, "MaximumQoS", 1))
        allowed = _MOST_IN_FLIGHT if client.protocol == mqtt.MQTTv5 or not self._qos else _IN_FLIGHT_UNSTATED
        self._window = min(allowed, getattr(limits, "ReceiveMaximum", allowed))
        self._largest_packet = getattr(limits, "MaximumPacketSize", None)
        self._remove_confirmed()
        self._learn_from_hang_up()
        self._queue.retake()
        client.on_publish = self._on_publish

    def send(self, client: Client) -> None:
        """Fill the window."""
        self._remove_confirmed()
        if self._queue.retry_is_due():
            if self._in_flight:  # going back to the start now would send these twice
                return
            self._queue.rewind()
            self._hang_ups = 0
            self._last_refused = None
        window = 1 if self._send_singly else self._window
        items = self._queue.take(window - len(self._in_flight))
        self._send_singly = max(0, self._send_singly - len(items))
        with client.one_write():
            for item in items:
                self._publish(client, item)

    def _learn_from_hang_up(self) -> None:
        """Brokers may hang up on a topic that they forbid. Sending it again at once would stop all intake."""
        unanswered = list(self._in_flight.values())
        self._in_flight.clear()
        culprit = self._last_refused or (unanswered[0] if len(unanswered) == 1 else None)
        self._last_refused = None
        if culprit is None:
            self._send_singly = len(unanswered) + 1 if unanswered else 0
            return
        self._hang_ups += 1
        wait = self._queue.pause if self._hang_ups >= _MOST_HANG_UPS else self._queue.hold_back
        wait(culprit, f"the broker hung up on a message to {self.topics.template}, which it may forbid")

    def _publish(self, client: Client, item: Item) -> None:
        topic = self.topics.for_key(item.key)
        if (
            self._largest_packet
            and len(topic.encode()) + len(item.body) + _HEADER_BYTES > self._largest_packet
        ):
            self._queue.hold_back(item, f"the broker takes no packet over {self._largest_packet} bytes")
            return
        sent = client.publish(topic, item.body, self._qos)
        if self._qos:
            self._in_flight[sent.mid] = item
        else:  # no confirmation will come
            self._confirmed.append(item)

    def _remove_confirmed(self) -> None:
        if self._confirmed:
            self._queue.remove(self._confirmed)
            self._confirmed = []

    def _on_publish(self, _: mqtt.Client, __: Any, packet: int, reason: Any, ___: Any) -> None:
        item = self._in_flight.pop(packet, None)
        if item and reason.is_failure:
            self._last_refused = item
            self._queue.hold_back(item, f"the broker refused to publish to {self.topics.template}: {reason}")
        elif item and not self._queue.is_held_back(item):  # or else it has overtaken one, and goes again
            self._confirmed.append(item)
