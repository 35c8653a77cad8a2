"""The service's figures, for Prometheus."""

import contextlib
from collections import Counter
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, ProcessCollector, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from online_markov.stream.mqtt.messages import Messages
from online_markov.stream.service.service import Service
from online_markov.stream.service.watcher import Watcher

_PREFIX = "online_markov_"
_MOST_NAMED = 100  # open incidents that get a series of their own; there are no other series by sensor


class Collector:
    """Reads the counts when they are asked for, so that they cost nothing until then.

    It runs in the server's thread. So it copies each container, which Python does in one step, before
    going through it.
    """

    def __init__(self, service: Service, watcher: Watcher, messages: Messages) -> None:
        self._service = service
        self._watcher = watcher
        self._messages = messages

    def collect(self) -> Iterator[Metric]:
        """All the metrics."""
        yield from self._intake()
        yield from self._sensors()
        yield from self._deliveries()

    def _intake(self) -> Iterator[Metric]:
        scorer = self._watcher.scorer
        receiver = self._service.receiver
        counters = {
            "messages": ("Messages taken from the broker.", receiver.journaled),
            "readings": ("Readings scored.", scorer.readings - scorer.missing),
            "missing": ("Readings with no value.", scorer.missing),
            "replays": ("Readings skipped as already seen.", scorer.replays),
            "skipped": ("Messages and readings that could not be used.", self._messages.tally.counts.total()),
            "incidents": ("Incidents opened.", self._watcher.tracker.opened),
        }
        for name, (text, value) in counters.items():
            yield CounterMetricFamily(_PREFIX + name, text, value)
        gauges = {
            "broker_connected": ("1 while subscribed to the broker.", receiver.connection.subscribed),
            "unscored_messages": ("Messages that wait in the journal.", receiver.unscored),
            "checkpoint_timestamp_seconds": ("When the state was last up to date.", self._watcher.saved_at),
        }
        for name, (text, level) in gauges.items():
            yield GaugeMetricFamily(_PREFIX + name, text, float(level))

    def _sensors(self) -> Iterator[Metric]:
        activities = list(self._watcher.tracker.activities.values())
        states = Counter(activity.ready for activity in activities)
        sensors = GaugeMetricFamily(_PREFIX + "sensors", "Sensors, by warm-up.", labels=["state"])
        sensors.add_metric(["ready"], states[True])
        sensors.add_metric(["warming_up"], states[False])
        yield sensors

        incidents = [(incident, activity.name) for activity in activities if (incident := activity.incident)]
        yield GaugeMetricFamily(_PREFIX + "open_incidents", "Incidents that are open.", len(incidents))
        text = f"1 for each open incident, up to the oldest {_MOST_NAMED}."
        named = GaugeMetricFamily(_PREFIX + "incident_open", text, labels=["sensor", "reason"])
        for incident, name in sorted(incidents, key=lambda pair: pair[0].started)[:_MOST_NAMED]:
            named.add_metric([name, incident.reason], 1)
        yield named

    def _deliveries(self) -> Iterator[Metric]:
        families = {
            "waiting": (GaugeMetricFamily, "queued", "Rows or events that wait for a receiver."),
            "delivered": (CounterMetricFamily, "delivered", "Rows or events that a receiver confirmed."),
            "failures": (CounterMetricFamily, "delivery_failures", "Attempts to deliver that failed."),
            "dropped": (CounterMetricFamily, "dropped", "Rows or events dropped from a full queue."),
        }
        for attribute, (kind, name, text) in families.items():
            family = kind(_PREFIX + name, text, labels=["receiver"])
            for receiver, queue in self._service.queues.items():
                family.add_metric([receiver], getattr(queue, attribute))
            yield family


@contextlib.contextmanager
def serving(host: str, port: int, collector: Collector) -> Iterator[None]:
    """Serve the metrics over HTTP during the block."""
    registry = CollectorRegistry()
    registry.register(collector)  # type: ignore[arg-type]
    ProcessCollector(registry=registry)
    try:
        server, _ = start_http_server(port, host, registry)
    except OSError as error:
        raise OSError(error.errno, f"cannot serve metrics on {host}:{port}: {error.strerror}") from None
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()
