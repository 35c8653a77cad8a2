"""An MQTT subscription whose messages stay with the broker until they are acknowledged."""

import logging
import random
import select
import ssl
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from online_markov.stream.broker import Broker, mqtt

log = logging.getLogger("online_markov")

WINDOW = 65_535  # unacknowledged messages that we accept, the most that MQTT allows
_SESSION_SECONDS = 30 * 86_400  # how long the broker keeps messages for a watcher that is away
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 30.0  # seconds between attempts to connect
_BUSY = {"Server unavailable", "Server busy", "Quota exceeded", "Connection rate exceeded"}
_BATCH = 2_000  # messages
_SPURT = 200  # acknowledgements between batches: a checkpoint's all at once would hold up new readings
_FAREWELL = 10.0  # seconds that we wait for the broker when leaving
_SMALLEST_WINDOW = 10  # some brokers leave only a few messages unacknowledged, whatever we ask for


class Subscription:
    """Hands each message to `take(topic, payload, packet)`, reconnecting as needed.

    `packet` is the message's id, which stays the same if the broker sends it again.

    The socket is read only inside `receive`, so a burst waits with the broker and not in our memory.
    With a `session` name, the broker also keeps what arrives while we are away.
    """

    def __init__(
        self,
        broker: Broker,
        topic: str,
        take: Callable[[str, bytes, int], None],
        session: str | None = None,
        resumed: bool = False,
        old_topics: Sequence[str] = (),
        keepalive: int = 30,
    ) -> None:
        self.live_seconds = 0.0  # a clock that runs only while the broker is known to be answering
        self._broker, self._topic, self._take, self._old_topics = broker, topic, take, list(old_topics)
        self._expect_session, self._ever_connected = resumed, False
        self._held: list[int] = []  # the ids of this connection's messages since the last checkpoint
        self._safe: deque[int] = deque()  # and of earlier ones, of which the broker has yet to be told
        self._least_window, self._released, self._idle = _SMALLEST_WINDOW, 0, False
        self._pause, self._retry_at = _FIRST_PAUSE, 0.0
        self._last_heard = self._left_at = time.monotonic()

        self._client = client = broker.client(session or "")
        client.on_connect, client.on_subscribe = self._on_connect, self._on_subscribe
        client.on_message, client.on_disconnect = self._on_message, self._on_disconnect
        properties = mqtt.Properties(mqtt.PacketTypes.CONNECT)
        properties.ReceiveMaximum = WINDOW
        properties.SessionExpiryInterval = _SESSION_SECONDS if session else 0
        client.connect_async(
            broker.host, broker.port, keepalive, clean_start=not session, properties=properties
        )

    @property
    def stalled(self) -> bool:
        """Whether the broker may be sending nothing only because it waits for acknowledgements."""
        return self._idle and len(self._held) >= self._least_window

    def receive(self, timeout: float) -> None:
        """Wait up to `timeout` seconds for a message, then take those that are ready, up to a batch."""
        now = time.monotonic()
        self._last_heard += max(0.0, now - self._left_at - 1)  # we were held up, so nobody could be heard
        self._idle, packets = False, 0
        if self._client.socket() is None:
            time.sleep(min(timeout, max(0.0, self._retry_at - now)))
            if now >= self._retry_at:
                self._connect()
        elif self._exchange(0.0 if self._safe else timeout):
            packets, self._released = 1, 0
            while packets < _BATCH and self._exchange(0.0):
                packets += 1
            if self._client.is_connected():
                self.live_seconds += (now := time.monotonic()) - self._last_heard
                self._last_heard = now
        elif not self._safe:  # if acknowledging freed nothing, the broker's limit is higher than we thought
            self._idle, self._least_window = True, max(self._least_window, self._released + 1)
        self._send_acknowledgements(_SPURT + 2 * packets)
        self._client.loop_misc()
        self._left_at = time.monotonic()

    def acknowledge(self) -> None:
        """Let the broker forget every message taken so far. `receive` and `close` tell it."""
        self._released = len(self._held) if self._idle else 0
        self._safe.extend(self._held)
        self._held.clear()

    def close(self) -> None:
        """Leave, once the broker has read our acknowledgements. What arrives meanwhile stays with it."""
        self._client.on_message = self._client.on_disconnect = None
        self._send_acknowledgements(len(self._safe))
        if self._client.is_connected():
            answers: list[object] = []
            self._client.on_subscribe = lambda *answer: answers.append(answer)
            self._subscribe()  # it answers in order; closing with data unread could discard what we sent
            give_up = time.monotonic() + _FAREWELL
            while not answers and self._client.socket() and time.monotonic() < give_up:
                self._exchange(0.1)
        self._client.disconnect()

    def _send_acknowledgements(self, most: int) -> None:
        for _ in range(most):
            if not self._safe or self._client.socket() is None:
                return
            self._client.ack(self._safe.popleft(), 1)

    def _exchange(self, timeout: float) -> bool:
        """Write what is waiting and read one packet. Say whether there was any to read."""
        sock: Any = self._client.socket()
        if sock is None:
            return False
        decrypted = isinstance(sock, ssl.SSLSocket) and sock.pending()  # select cannot see these bytes
        writing = [sock] if self._client.want_write() else []
        readable, writable, _ = select.select([sock], writing, [], 0.0 if decrypted else timeout)
        if writable:
            self._client.loop_write()
        if readable or decrypted:
            self._client.loop_read()
        return bool(readable or decrypted)

    def _connect(self) -> None:
        try:
            self._client.reconnect()
        except OSError as error:
            if isinstance(error, ssl.SSLCertVerificationError) and not self._ever_connected:
                raise ConnectionError(f"{self._broker} is not trusted: {error.verify_message}") from None
            self._back_off(f"cannot reach {self._broker}: {error.strerror or error}")

    def _back_off(self, why: str) -> None:
        pause = self._pause * random.uniform(0.5, 1)  # so that many watchers do not return at once
        self._pause, self._retry_at = min(2 * self._pause, _LONGEST_PAUSE), time.monotonic() + pause
        log.warning("%s; trying again in %.1f s", why, pause)

    def _subscribe(self) -> None:
        # A retained message is an old reading, which would come again on every start.
        options = mqtt.SubscribeOptions(qos=1, retainHandling=mqtt.SubscribeOptions.RETAIN_DO_NOT_SEND)
        self._client.subscribe(self._topic, options=options)

    def _on_connect(self, client: mqtt.Client, _: Any, flags: Any, reason: Any, __: Any) -> None:
        if reason.is_failure:
            # At the start a refusal is a mistake to report. Later it may pass, as a broker starts up.
            if not self._ever_connected and str(reason) not in _BUSY:
                raise ConnectionError(f"{self._broker} refused the MQTT 5 connection: {reason}")
            log.warning("%s refused the connection: %s", self._broker, reason)
            return
        if self._expect_session and not flags.session_present:
            log.warning("%s kept no session, so readings sent while we were away are lost", self._broker)
        self._ever_connected = self._expect_session = True
        self._last_heard = time.monotonic()
        self._subscribe()
        if self._old_topics:
            client.unsubscribe(self._old_topics)

    def _on_subscribe(self, _: mqtt.Client, __: Any, ___: int, reasons: list[Any], ____: Any) -> None:
        if reasons[0].is_failure:
            raise ConnectionError(f"{self._broker} refused the subscription to {self._topic}: {reasons[0]}")
        if reasons[0].value == 0:
            log.warning("%s grants only QoS 0, so readings can be lost", self._broker)
        self._pause = _FIRST_PAUSE
        log.info("watching %s on %s", self._topic, self._broker)

    def _on_message(self, _: mqtt.Client, __: Any, message: mqtt.MQTTMessage) -> None:
        if message.qos:
            self._held.append(message.mid)
        packet = message.mid if message.qos else random.getrandbits(63)  # at QoS 0 none is sent twice
        self._take(message.topic, bytes(message.payload), packet)

    def _on_disconnect(self, _: mqtt.Client, __: Any, flags: Any, reason: Any, ___: Any) -> None:
        self._held.clear()  # on the next connection these ids may mean other messages
        self._safe.clear()
        said = f": {reason}" if flags.is_disconnect_packet_from_server else ""
        self._back_off(f"lost the connection to {self._broker}{said}")
