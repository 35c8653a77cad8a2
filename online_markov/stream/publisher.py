"""Rows on their way to an MQTT topic."""

import io
import threading
import time
from collections.abc import Callable
from typing import Any

from online_markov.stream.broker import Broker, mqtt

_MOST_WAITING = 1_000  # messages that the broker has not confirmed
_GRACE = 5.0  # seconds that we still wait for it once asked to stop


class Publisher(io.RawIOBase):
    """A stream that publishes each line written to it, at QoS 1.

    It has a connection of its own, so that waiting for the broker's receipts reads no new readings.
    """

    def __init__(self, broker: Broker, topic: str, stop: Callable[[], object]) -> None:
        self._broker, self.topic, self._stop = broker, topic, stop
        self._sent = self._confirmed = 0
        self._refusal: str | None = None
        self._news = threading.Condition()
        self._client = client = broker.client()
        client.on_publish = self._on_publish
        client.reconnect_delay_set(1, 30)
        client.connect_async(broker.host, broker.port)
        client.loop_start()

    def write(self, lines: Any) -> int:
        for line in bytes(lines).splitlines():
            self.wait(_MOST_WAITING)
            self._sent += 1
            self._client.publish(self.topic, line, qos=1)  # if offline, paho sends it on reconnecting
        return len(lines)

    def wait(self, most: int = 0) -> None:
        """Return when the broker has confirmed all but `most` messages."""
        give_up = time.monotonic() + _GRACE
        with self._news:
            while self._sent - self._confirmed > most and not self._refusal:
                if not self._stop():
                    give_up = time.monotonic() + _GRACE
                elif time.monotonic() > give_up:
                    raise ConnectionError(f"stopped before {self._broker} had confirmed every row")
                self._news.wait(0.1)
        if self._refusal:
            raise ConnectionError(f"{self._broker} refused a row for {self.topic}: {self._refusal}")

    def close(self) -> None:
        if not self.closed:
            self._client.disconnect()
            self._client.loop_stop()
        super().close()

    def _on_publish(self, _: mqtt.Client, __: Any, ___: int, reason: Any, ____: Any) -> None:
        with self._news:
            self._confirmed += 1
            if reason.is_failure:
                self._refusal = str(reason)
            self._news.notify()
