"""`online-markov watch`."""

import contextlib
import dataclasses
import hashlib
import importlib
import io
import logging
import math
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from online_markov.cli import options
from online_markov.cli.errors import graceful_stop, say
from online_markov.cli.settings import Settings
from online_markov.io.base import ReadOptions

if TYPE_CHECKING:
    from online_markov.io.rows import RowWriter
    from online_markov.stream.mqtt.broker import Broker
    from online_markov.stream.output import EventWriter
    from online_markov.stream.service.outputs import Contents
    from online_markov.stream.service.webhook import Endpoint

USERNAME = "ONLINE_MARKOV_MQTT_USERNAME"
PASSWORD = "ONLINE_MARKOV_MQTT_PASSWORD"
WEBHOOK = "ONLINE_MARKOV_WEBHOOK"

_LONGEST_PING_INTERVAL = 6.0  # seconds, by which the end of a mute may be late
_PINGS_PER_SILENCE = 10  # so that a silence is noticed at most a tenth late
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def _topic(text: str) -> str:
    if not text or "+" in text or "#" in text or not text.isprintable():
        raise ValueError("it must be one topic, with no + or #")
    if text == "{key}":
        raise ValueError("that is the sensor's own topic. Add to it, as in alarms/{key}")
    return text


def _address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not port.isdecimal() or not 0 < int(port) < 2**16:
        raise ValueError("give it as PORT or HOST:PORT")
    return host.strip("[]") or "127.0.0.1", int(port)


@click.command()
@click.argument("url")
@options.message_options
@options.detector_options
@options.state_option
@click.option("--out", type=click.Path(dir_okay=False), metavar="FILE", help="Add the rows to this file.")
@options.format_option
@options.alarms_only_option
@options.events_option
@options.silent_after_option
@click.option("--publish", type=_topic, metavar="TOPIC", help="Publish each row there. {key} is its sensor.")
@click.option(
    "--webhook", envvar=WEBHOOK, metavar="URL", help=f"Post each event there.  [default: ${WEBHOOK}]"
)
@click.option(
    "--webhook-format",
    type=click.Choice(["json", "slack", "alertmanager"]),
    default="json",
    show_default=True,
    help="Of the bodies.",
)
@click.option("--metrics", type=_address, metavar="[HOST:]PORT", help="Serve Prometheus metrics there.")
@click.option(
    "--checkpoint-every",
    type=options.duration,
    default="30s",
    show_default=True,
    metavar="SPAN",
    help="With --state.",
)
@click.option("--client-id", metavar="ID", help="For the broker.  [default: random, and kept in the state]")
@click.option("--mqtt-version", type=click.Choice(["auto", "5", "3.1.1"]), default="auto", show_default=True)
@click.option("--password-file", type=_FILE, help=f"Its first line is the password for ${USERNAME}.")
@click.option("--ca-file", type=_FILE, help="Trust these certificates, not the system's.")
@click.option("--cert-file", type=_FILE, help="A client certificate.")
@click.option("--key-file", type=_FILE, help="Its private key, if that is not in the same file.")
def watch(
    url: str,
    reading: ReadOptions,
    settings: Settings,
    state: str | None,
    out: str | None,
    form: str,
    alarms_only: bool,
    events: bool,
    silent_after: float | None,
    publish: str | None,
    webhook: str | None,
    webhook_format: str,
    metrics: tuple[str, int] | None,
    checkpoint_every: float,
    client_id: str | None,
    **connection: Any,
) -> None:
    """Score the messages of an MQTT broker until stopped, one sensor per topic.

    URL is mqtt://HOST[:PORT]/TOPIC, or mqtts://... for TLS. The topic may have the wildcards + and #.
    A message is a bare number, or JSON such as {"time": 1700000000, "value": 21.5}. PATH names a field,
    as in data.temp or values[0]. Rows go to stdout unless --out or --publish is given.

    With --state, a restart or a crash loses no reading and no event. A login is taken from
    $ONLINE_MARKOV_MQTT_USERNAME and $ONLINE_MARKOV_MQTT_PASSWORD. SIGHUP reads --config again.

    \b
    Examples:
      online-markov watch 'mqtt://localhost/plant/#' --state plant.state --out rows.csv
      online-markov watch 'mqtt://localhost/zigbee2mqtt/+' --value temperature --value humidity
      online-markov watch 'mqtt://localhost/plant/#' --channels '*' --exclude setpoint
      online-markov watch 'mqtts://broker/plant/#' --state plant.state --events --publish 'alarms/{key}'

    Exit codes: 0 stopped by a signal; 1 the broker refused, or the state or output failed; 2 wrong options.
    """
    _require("paho.mqtt")
    reading = settings.complete(reading)
    if reading.is_machine and len(reading.value) > 1:
        raise click.UsageError("with --channels, --value names the one field that holds each topic's reading")
    if metrics:
        _require("prometheus_client")
    broker, topic = _broker(url, **connection)
    endpoint = _endpoint(webhook, webhook_format) if webhook else None
    if click.get_current_context().get_parameter_source("form") == click.core.ParameterSource.DEFAULT:
        form = "jsonl" if out and out.lower().endswith((".jsonl", ".ndjson")) else form
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("online_markov").setLevel(logging.INFO)
    # The options that decide the output. After a crash, other ones would give other rows from the journal.
    output_options = (reading, alarms_only, events, silent_after, bool(publish), bool(webhook))

    with contextlib.ExitStack() as stack:
        stopped = stack.enter_context(graceful_stop())
        from online_markov.cli import running
        from online_markov.cli.reloading import LiveSettings
        from online_markov.stream.service.outputs import Contents, Outputs
        from online_markov.stream.service.service import Links, Service
        from online_markov.stream.service.watcher import Watcher

        live = LiveSettings(settings)
        stack.enter_context(live.reloading_on_sighup())
        fleet, messages = stack.enter_context(live.open(reading, state))
        contents = Contents(events, alarms_only, messages.machines)
        writer = _writer(stack, out, form, contents) if out or not publish else None
        links = Links(
            broker, topic, client_id, publish, endpoint, messages.flags.is_flag if messages.flags else None
        )
        service = stack.enter_context(Service(fleet, links, _ping_interval(silent_after, messages.machines)))
        running.warm_up()  # after connecting, since compiling takes long enough to fill a broker's queue

        def fingerprint() -> str:
            return hashlib.sha256(repr((output_options, live.current)).encode()).hexdigest()

        outputs = Outputs(service.database, writer, service.queues, contents, fingerprint())
        watcher = Watcher(fleet, service.database, messages, outputs, silent_after, checkpoint_every)
        if metrics:
            from online_markov.stream.service.metrics import Collector, serving

            stack.enter_context(serving(*metrics, Collector(service, watcher, messages)))
        service.run(watcher, stopped, lambda: live.poll(lambda: watcher.note_new_settings(fingerprint())))
        for sentence in live.unmatched():
            say(sentence)
    if watcher.silences:
        say(f"silences: {watcher.silences:,}")
    running.summarise(messages, watcher.scorer)


def _ping_interval(silent_after: float | None, machines: bool) -> float:
    """The seconds between pings on a quiet feed: as many as may be, since each is a write to disk."""
    if machines:  # a row waits a second or two for its other channels
        return 1.0
    return max(1.0, min(_LONGEST_PING_INTERVAL, (silent_after or math.inf) / _PINGS_PER_SILENCE))


def _require(module: str) -> None:
    try:
        importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise click.ClickException(
            f"{error.name} is missing. In your clone, run: pip install '.[mqtt]'"
        ) from None


def _broker(
    url: str, mqtt_version: str, password_file: Path | None, **certificates: Path | None
) -> tuple["Broker", str]:
    from online_markov.stream.mqtt.broker import parse_url

    try:
        broker, topic = parse_url(url, **certificates)
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    username = os.environ.get(USERNAME) or None
    password = os.fsencode(os.environ.get(PASSWORD, "")) or None
    if password_file:
        password = next(iter(password_file.read_bytes().splitlines()), b"")
    if password is not None and username is None:
        raise click.UsageError(f"a password needs a user's name in ${USERNAME}")
    if password and not broker.tls:
        say("The password goes to the broker unencrypted. Use mqtts:// if it offers TLS.")
    return dataclasses.replace(broker, version=mqtt_version, username=username, password=password), topic


def _endpoint(url: str, form: str) -> "Endpoint":
    from online_markov.stream.service.webhook import Endpoint

    try:
        return Endpoint(url, form)
    except ValueError as error:
        raise click.UsageError(str(error)) from None


def _writer(
    stack: contextlib.ExitStack, out: str | None, form: str, contents: "Contents"
) -> "RowWriter | EventWriter":
    """What writes to the file, or to stdout if there is none."""
    from online_markov.fleet.fleet import Fleet
    from online_markov.io.batch import Batch
    from online_markov.stream.output import RotatingFile

    if out is None:
        return contents.writer(sys.stdout.buffer, form, header=True)
    header = io.BytesIO()
    contents.writer(header, form, header=True).write(Batch(), Fleet().update_many([], []))
    file: Any = stack.enter_context(RotatingFile(out, header.getvalue()))
    return contents.writer(file, form, header=False)
