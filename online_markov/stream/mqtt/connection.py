"""A subscription to an MQTT broker, which reconnects as needed."""

import dataclasses
import logging
import ssl
import time
from collections.abc import Callable
from typing import Any, Protocol

from online_markov.stream.backoff import Backoff
from online_markov.stream.mqtt.broker import Broker
from online_markov.stream.mqtt.client import Client, mqtt

log = logging.getLogger("online_markov")

_RECEIVE_MAXIMUM = 65_535  # the most that MQTT allows, so that a burst does not overflow the broker's queue
_SESSION_SECONDS = 30 * 86_400  # how long an MQTT 5 broker is asked to keep messages for an absent watcher
_KEEPALIVE = 30  # seconds without an answer after which the connection counts as lost
_DISCONNECT_SECONDS = 10.0  # how long we wait for the broker when leaving
_DISCONNECT_POLL = 0.1  # seconds between looks at that limit
_HELD_UP_SECONDS = 1.0  # a longer pause between calls means that this process was not listening
_BUSY = {"Server unavailable", "Server busy", "Quota exceeded", "Connection rate exceeded"}
_OTHER_VERSION = {"5": "3.1.1", "3.1.1": "5"}


@dataclasses.dataclass(frozen=True)
class Session:
    """What to ask of the broker.

    Attributes
    ----------
    durable
        The broker should keep messages while we are away.
    resumed
        It should have such a session already.
    old_topics
        Filters that the session may still be subscribed to.
    ping_interval
        The seconds of quiet after which the broker is asked for a sign of life.
    still_holds
        Says of a topic whether its retained message is true now, as a running flag is, and no old reading.
    """

    topic: str
    client_id: str
    durable: bool = False
    resumed: bool = False
    old_topics: tuple[str, ...] = ()
    ping_interval: float = _KEEPALIVE
    still_holds: Callable[[str], bool] | None = None


class Sender(Protocol):
    """Something that publishes on the connection."""

    def start(self, client: Client, granted_qos: int, limits: Any) -> None:
        """Begin on a new connection, with the QoS of its subscription and the properties of its CONNACK."""

    def send(self, client: Client) -> None:
        """Publish whatever is ready, without waiting."""


class Connection:
    """Hands each message to `take`. The broker keeps it until `acknowledge` is called.

    A refusal before the first success is a mistake to report, and raises `ConnectionError`.
    A later one may pass, as when the broker starts up, and is retried.

    Attributes
    ----------
    listened
        A clock in seconds, which runs only while the broker is known to be answering.
    subscribed
        Whether messages can arrive now.
    attempts, subscriptions
        How often a connection has been tried, and the subscription made.
    """

    def __init__(
        self,
        broker: Broker,
        session: Session,
        take: Callable[[mqtt.MQTTMessage], None],
        publisher: Sender | None = None,
    ) -> None:
        self.listened = 0.0
        self.subscribed = False
        self.attempts = 0
        self.subscriptions = 0
        self._broker = broker
        self._session = session
        self._take: Callable[[mqtt.MQTTMessage], None] | None = take
        self._publisher = publisher
        self._version = "5" if broker.version == "auto" else broker.version
        self._client: Client | None = None
        self._backoff = Backoff()
        self._answered = False  # whether the broker has replied on this connection
        self._ever_accepted = False
        self._is_new_session = True
        self._limits: Any = None  # the properties of the broker's reply
        self._unacknowledged: list[int] = []
        self._last_heard = time.monotonic()
        self._last_left = time.monotonic()

    def receive(self, timeout: float) -> bool:
        """Wait up to `timeout` seconds for packets, and handle them. Returns whether there were any."""
        self._last_heard += max(0.0, time.monotonic() - self._last_left - _HELD_UP_SECONDS)
        heard = False
        if client := self._client:
            if self._publisher and self.subscribed:
                self._publisher.send(client)
            heard = client.exchange(timeout)
            if heard and client.is_connected():
                now = time.monotonic()
                self.listened += now - self._last_heard
                self._last_heard = now
            elif time.monotonic() - self._last_heard >= self._session.ping_interval:
                client.ping()
            client.loop_misc()
        elif self._backoff.is_over():
            self._connect()
        else:
            time.sleep(timeout)
        self._last_left = time.monotonic()
        return heard

    def acknowledge(self) -> None:
        """Let the broker forget every message taken so far."""
        if self._client:
            with self._client.one_write():
                for packet in self._unacknowledged:
                    self._client.ack(packet, 1)
        self._unacknowledged.clear()

    def stop_taking(self) -> None:
        """Leave any further messages with the broker."""
        self._take = None

    def close(self) -> bool:
        """Leave. Returns whether the broker is known to have read all our acknowledgements."""
        client = self._client
        if client is None:
            return False
        self.stop_taking()
        client.on_disconnect = None
        answers: list[object] = []
        if client.is_connected():
            # The broker answers in order. Closing with its data unread could discard what we sent.
            client.on_subscribe = lambda *answer: answers.append(answer)
            self._subscribe(client)
            give_up = time.monotonic() + _DISCONNECT_SECONDS
            while not answers and client.socket() and time.monotonic() < give_up:
                client.exchange(_DISCONNECT_POLL)
        client.disconnect()
        return bool(answers)

    def _connect(self) -> None:
        session = self._session
        # Each connection has a new client, so that paho resends nothing by itself.
        client = Client(self._broker, self._version, session.client_id, session.durable)
        client.on_connect = self._on_connect
        client.on_subscribe = self._on_subscribe
        client.on_message = self._on_message
        client.on_disconnect = self._on_disconnect
        options: dict[str, Any] = {}
        if self._version == "5":
            properties = mqtt.Properties(mqtt.PacketTypes.CONNECT)
            properties.ReceiveMaximum = _RECEIVE_MAXIMUM
            properties.SessionExpiryInterval = _SESSION_SECONDS if session.durable else 0
            options = {"clean_start": not session.durable, "properties": properties}
        self.attempts += 1
        self._answered = False
        try:
            client.connect(self._broker.host, self._broker.port, _KEEPALIVE, **options)
        except OSError as error:
            self._retry(self._tls_refusal(error) or f"cannot reach {self._broker}: {error.strerror or error}")
        else:
            self._client = client

    def _tls_refusal(self, error: OSError | None) -> str | None:
        """Why TLS was refused, if that is what the error means. At the start, this is raised."""
        if isinstance(error, ssl.SSLCertVerificationError):
            why = f"{self._broker} is not trusted: {error.verify_message}"
        elif not isinstance(error, ssl.SSLError):
            return None
        elif "ALERT" in (reason := error.reason or ""):
            alert = reason.partition("ALERT_")[2].replace("_", " ").lower()
            why = f"{self._broker} refused the TLS connection: {alert}. Check the client certificate"
            why += " (--cert-file and --key-file)"
        elif reason == "WRONG_VERSION_NUMBER":
            why = f"{self._broker} does not speak TLS. Check the port, or use mqtt://"
        else:
            return None
        if not self._ever_accepted:
            raise ConnectionError(why)
        return why

    def _retry(self, why: str) -> None:
        log.warning("%s; trying again in %.1f s", why, self._backoff.fail())

    def _subscribe(self, client: mqtt.Client) -> None:
        if self._version == "5":
            options = mqtt.SubscribeOptions
            retained = (
                options.RETAIN_SEND_IF_NEW_SUB if self._session.still_holds else options.RETAIN_DO_NOT_SEND
            )
            client.subscribe(self._session.topic, options=options(1, retainHandling=retained))
        else:
            client.subscribe(self._session.topic, 1)

    def _on_connect(self, client: mqtt.Client, _: Any, flags: Any, reason: Any, limits: Any) -> None:
        if (
            reason == "Unsupported protocol version"
            and self._version == "5"
            and self._broker.version == "auto"
        ):
            return  # the connection now closes unanswered, which leads to the other version
        self._answered = True
        if reason.is_failure:
            why = f"{self._broker} refused the MQTT {self._version} connection: {reason}"
            if not self._ever_accepted and str(reason) not in _BUSY:
                raise ConnectionError(why)
            log.warning("%s", why)
            return
        if (self._session.resumed or self._ever_accepted) and not flags.session_present:
            log.warning("%s kept no session, so readings sent while we were away are lost", self._broker)
        self._ever_accepted = True
        self._is_new_session = not flags.session_present
        self._limits = limits
        self._last_heard = time.monotonic()
        self._subscribe(client)
        if self._session.old_topics:
            client.unsubscribe(list(self._session.old_topics))

    def _on_subscribe(self, client: Any, _: Any, __: int, reasons: list[Any], ___: Any) -> None:
        (granted,) = reasons
        if granted.is_failure:
            raise ConnectionError(
                f"{self._broker} refused the subscription to {self._session.topic}: {granted}"
            )
        if granted.value == 0:
            log.warning("%s grants only QoS 0, so a restart loses what is sent meanwhile", self._broker)
        if self._publisher:
            self._publisher.start(client, granted.value, self._limits)
        self._backoff.succeed()
        self.subscribed = True
        self.subscriptions += 1

    def _on_message(self, _: mqtt.Client, __: Any, message: mqtt.MQTTMessage) -> None:
        if self._take is None:
            return
        if message.qos:
            self._unacknowledged.append(message.mid)
        # A retained message is old, and MQTT 3.1.1 sends it with every subscription. In a resumed session
        # it could overtake the queued messages that came before it, which include it anyway.
        holds = self._session.still_holds
        if not message.retain or (holds and self._is_new_session and holds(message.topic)):
            self._take(message)

    def _on_disconnect(self, client: Any, _: Any, flags: Any, reason: Any, __: Any) -> None:
        if self._client is None or client is not self._client:  # paho may report one loss twice
            return
        failure = client.failure
        self._client = None
        self.subscribed = False
        self._unacknowledged.clear()  # on the next connection these numbers may mean other messages
        if why := self._tls_refusal(failure):
            self._retry(why)
        elif self._answered:
            said = f": {reason}" if flags.is_disconnect_packet_from_server else ""
            self._retry(f"lost the connection to {self._broker}{said}")
        else:
            self._handle_no_answer()

    def _handle_no_answer(self) -> None:
        """Some older brokers hang up on MQTT 5. So does a proxy whose broker is down, so keep alternating."""
        if self._broker.version == "auto" and not self._ever_accepted:
            self._version = _OTHER_VERSION[self._version]
            if self._version == "3.1.1":
                return
        hint = "a client certificate (--cert-file)" if self._broker.tls else "TLS (mqtts://)"
        self._retry(f"{self._broker} closed the connection without an answer. It may need {hint}")
