"""paho's MQTT client, with buffered reads and writes."""

import contextlib
import select
import socket
import ssl
from collections.abc import Iterator
from typing import Any

from paho.mqtt import client as mqtt
from paho.mqtt.enums import CallbackAPIVersion

from online_markov.stream.mqtt.broker import Broker

_READ_BYTES = 2**16  # more than a TLS record, so that none is left half read where `select` cannot see it


class Client(mqtt.Client):
    """One connection to a broker, driven by `exchange`. It acknowledges nothing by itself.

    paho makes three system calls to read a message and one to acknowledge it. After each, this thread
    would have to wait its turn behind the one that scores. So both directions go through buffers.

    Attributes
    ----------
    failure
        The error that ended the connection, which paho would only log.
    """

    def __init__(self, broker: Broker, version: str, client_id: str, keep_session: bool) -> None:
        super().__init__(
            CallbackAPIVersion.VERSION2,
            client_id,
            clean_session=None if version == "5" else not keep_session,
            protocol=mqtt.MQTTv5 if version == "5" else mqtt.MQTTv311,
            reconnect_on_failure=False,
            manual_ack=True,
        )
        self.failure: OSError | None = None
        self._received = b""
        self._offset = 0  # of the first byte of `_received` that paho has not read
        self._may_read = False  # once for each `exchange`, or a backlog would all be read into memory
        self._unsent = bytearray()
        self._gathering = False
        self.max_inflight_messages = 0  # no limit here: the publisher keeps to the broker's
        self.username_pw_set(broker.username, broker.password)  # type: ignore[arg-type]  # it takes bytes too
        if broker.tls:
            self.tls_set_context(broker.tls)
        self.on_socket_open = _send_without_delay

    def exchange(self, timeout: float) -> bool:
        """Wait up to `timeout` seconds for data, and handle it. Returns whether there was any."""
        sock: Any = self.socket()
        if sock is None:
            return False
        readable, writable, _ = select.select([sock], [sock] if self._unsent else [], [], timeout)
        if writable:
            self._flush()
        if readable:
            self._may_read = True
            self.loop_read()
            while self._offset < len(self._received) and self.socket():
                self.loop_read()
            if self.want_write():  # paho only queues what is sent from a callback
                self.loop_write()
        return bool(readable)

    def ping(self) -> None:
        """Ask the broker for an answer, unless one is awaited already."""
        if self.is_connected() and not self._ping_t:
            self._send_pingreq()

    @contextlib.contextmanager
    def one_write(self) -> Iterator[None]:
        """Send all the packets of the block together."""
        self._gathering = True
        try:
            yield
        finally:
            self._gathering = False
            self._flush()

    def _sock_recv(self, bufsize: int) -> bytes:
        if self._offset == len(self._received):
            if not self._may_read:
                raise BlockingIOError
            self._may_read = False
            try:
                self._received = super()._sock_recv(_READ_BYTES)
            except BlockingIOError:
                raise
            except OSError as error:
                self.failure = error
                raise
            self._offset = 0
        data = self._received[self._offset : self._offset + bufsize]
        self._offset += len(data)
        return data

    def _sock_send(self, buf: bytes) -> int:  # type: ignore[override]
        self._unsent += buf
        if not self._gathering:
            self._flush()
        return len(buf)

    def _flush(self) -> None:
        sock = self.socket()
        if sock is None or not self._unsent:
            return
        try:
            del self._unsent[: sock.send(bytes(self._unsent))]
        except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
            pass
        except OSError:
            self._unsent.clear()  # the next read finds the connection closed, and any reason that was sent


def _send_without_delay(_: mqtt.Client, __: Any, sock: Any) -> None:
    """Turn off Nagle's algorithm, which would hold back the acknowledgements that a broker waits for."""
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
