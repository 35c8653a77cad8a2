"""The scoring loop, fed by an MQTT subscription."""

import secrets
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from online_markov.detect.verdict import VERDICT, Verdicts
from online_markov.fleet.fleet import Fleet
from online_markov.io.batch import Batch
from online_markov.io.rows import SILENT
from online_markov.stream.broker import Broker
from online_markov.stream.messages import Messages
from online_markov.stream.publisher import Publisher
from online_markov.stream.scoring import Scorer, Sink
from online_markov.stream.silence import Silence
from online_markov.stream.subscription import WINDOW, Subscription

_WAIT = 0.1  # seconds, after which a quiet feed lets us look at the clock and at signals
_BREATH = 0.01  # seconds between batches, each of which costs as much as a hundred messages
_KEEPALIVE = 30  # seconds


class Watcher:
    """Scores a topic's messages. Rows are written, then a checkpoint is taken, then the broker is told.

    Parameters
    ----------
    silent_after
        Seconds without a message that make a sensor silent: None to learn that, infinity for never.
    every
        Seconds between checkpoints.
    """

    def __init__(
        self,
        fleet: Fleet,
        broker: Broker,
        topic: str,
        sinks: Sequence[Sink],
        publisher: Publisher | None,
        messages: Messages,
        silent_after: float | None,
        every: float,
    ) -> None:
        self.silences = 0
        self._sinks, self._publisher, self._messages = sinks, publisher, messages
        self._silence = Silence(fleet, silent_after)
        self._subscription = Subscription(
            broker,
            topic,
            self._take,
            # Silence is timed by the broker's answers, so they must come at least as often.
            keepalive=int(np.clip(silent_after or _KEEPALIVE, 1, _KEEPALIVE)),
            **_session(fleet, topic),
        )
        self.scorer = Scorer(
            fleet,
            self,
            redelivery=True,
            every=every if fleet.store else 0.0,
            most_unsaved=WINDOW // 2,
            on_checkpoint=self._subscription.acknowledge,
        )
        self._taken = 0  # messages in the batch at hand

    def run(self, stop: Callable[[], object]) -> None:
        """Go on until `stop()` is true. After an error, the last checkpoint stands."""
        try:
            while not stop():
                self._step()
            self.scorer.checkpoint()
            self.sync()
        finally:
            self._subscription.close()

    def write(self, batch: Batch, verdicts: Verdicts) -> None:
        for sink in self._sinks:
            sink.write(batch, verdicts)

    def sync(self) -> None:
        for sink in self._sinks:
            sink.sync()
        if self._publisher:
            self._publisher.wait()
        self._silence.note()

    def _take(self, topic: str, payload: bytes, packet: int) -> None:
        self._taken += 1
        if not self._publisher or topic != self._publisher.topic:  # our own rows are no readings
            self._messages.take(topic, payload, packet)

    def _step(self) -> None:
        self._taken = 0
        self._subscription.receive(_WAIT)
        received, batch = time.monotonic(), self._messages.batch()
        self._silence.hear(set(batch.keys), self._subscription.live_seconds)
        # Skipped messages must be acknowledged too.
        self.scorer.unsaved += max(self._taken - len(batch), 0)
        self.scorer.score(batch)
        if silent := self._silence.newly_silent():
            self._report(silent)
            self.scorer.unsaved += len(silent)
        if self._subscription.stalled:
            self.scorer.checkpoint()
        if self._taken:
            time.sleep(max(0.0, received + _BREATH - time.monotonic()))

    def _report(self, keys: list[str]) -> None:
        """Write an alarm for each silent sensor. Its detector hears nothing of it."""
        blank, records = np.full(len(keys), np.nan), np.zeros(len(keys), VERDICT)
        for name in "score", "p_value", "surprise", "expected", "low", "high":
            records[name] = blank
        records["alarm"], records["ready"], records["reason"] = True, True, SILENT
        self.write(Batch(np.array(keys, object), np.full(len(keys), time.time()), blank), Verdicts(records))
        self.silences += len(keys)


def _session(fleet: Fleet, topic: str) -> dict[str, Any]:
    """The broker's session for this store. Its name is saved before it is first used."""
    if fleet.store is None:
        return {}
    resumed = "mqtt client" in fleet.notes
    name = fleet.notes.setdefault(
        "mqtt client", "markov" + secrets.token_hex(8)
    )  # any broker takes 23 letters
    old_topics = [old for old in fleet.notes.get("mqtt topics", ()) if old != topic]
    fleet.notes["mqtt topics"] = [*old_topics, topic]
    fleet.checkpoint()
    return {"session": name, "resumed": resumed, "old_topics": old_topics}
