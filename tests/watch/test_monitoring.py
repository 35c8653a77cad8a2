"""Metrics and alerts, with the real Prometheus and Alertmanager, and the files in examples/service."""

import subprocess
import sys
from pathlib import Path

from tests import needs
from tests.watch.feeds import readings, shifted
from tests.watch.monitoring import Server, get
from tests.watch.rig import free_port

SERVICE = Path(__file__).parents[2] / "examples" / "service"
ODD_NAME = 'plant/a "b" \\ {c}'


def test_prometheus_scrapes_the_metrics(mosquitto, watch, own, tmp_path):
    promtool = needs.program("promtool")
    port = free_port()
    job = {
        "job_name": "watch",
        "scrape_interval": "200ms",
        "static_configs": [{"targets": [f"127.0.0.1:{port}"]}],
    }
    settings = {"scrape_configs": [job]}
    prometheus = own(Server(needs.program("prometheus"), tmp_path, settings, "--storage.tsdb.path=data"))
    broker = mosquitto()
    watcher = watch(broker.url(), "--metrics", port, "--publish", "events", "--events").ready()
    broker.publish(message for i in range(300) for message in readings([1], f"plant/{i}"))
    broker.publish([("plant/0", "{"), *shifted(ODD_NAME)[:1001]])
    watcher.wait(lambda: b"online_markov_readings_total 1301.0" in get(port, "/metrics"), "the readings")

    page = get(port, "/metrics")
    subprocess.run([promtool, "check", "metrics"], input=page, check=True)
    lines = [line for line in page.decode().splitlines() if line.startswith("online_markov")]
    assert len(lines) < 30  # however many sensors there are
    assert {"online_markov_skipped_total 1.0", 'online_markov_sensors{state="warming_up"} 300.0'} < set(lines)

    def open_incidents():
        return prometheus.ask("/api/v1/query?query=online_markov_incident_open")["data"]["result"]

    prometheus.ready()
    watcher.wait(open_incidents, "a scrape")
    assert [series["metric"]["sensor"] for series in open_incidents()] == [ODD_NAME]


def test_alertmanager_fires_and_resolves(mosquitto, watch, own, tmp_path):
    settings = {"route": {"receiver": "nobody"}, "receivers": [{"name": "nobody"}]}
    options = "--storage.path=data", "--cluster.listen-address="
    manager = own(Server(needs.program("prometheus-alertmanager"), tmp_path, settings, *options)).ready()
    broker = mosquitto()
    url = f"http://127.0.0.1:{manager.port}/api/v2/alerts"
    watcher = watch(broker.url(), "--webhook", url, "--webhook-format", "alertmanager").ready()

    def reasons():
        return [alert["annotations"]["reason"] for alert in manager.ask("/api/v2/alerts")]

    broker.publish(shifted(ODD_NAME)[:1039])
    watcher.wait(lambda: reasons() == ["level shift"], "one alert, corrected")
    assert manager.ask("/api/v2/alerts")[0]["labels"]["sensor"] == ODD_NAME
    broker.publish(shifted(ODD_NAME)[1039:])
    watcher.wait(lambda: reasons() == [], "the all-clear")


def test_a_metrics_port_that_is_taken_is_explained(mosquitto, watch):
    broker = mosquitto()
    watcher = watch(broker.url(), "--metrics", broker.port)
    assert watcher.process.wait(60) == 1 and f"cannot serve metrics on 127.0.0.1:{broker.port}" in watcher.log


def test_the_example_rules_are_valid():
    subprocess.run([needs.program("promtool"), "check", "rules", SERVICE / "rules.yml"], check=True)


def test_the_example_unit_is_valid(tmp_path):
    unit = tmp_path / "online-markov.service"
    text = (SERVICE / unit.name).read_text()
    unit.write_text(text.replace("/opt/online-markov/bin/online-markov", sys.executable))
    said = subprocess.run([needs.program("systemd-analyze"), "verify", unit], capture_output=True, text=True)
    assert said.returncode == 0 and unit.name not in said.stderr
