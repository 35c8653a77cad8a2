"""`online-markov watch`."""

import contextlib
import dataclasses
import logging
import math
import mmap
import os
import sys
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import click

from online_markov.cli import options
from online_markov.cli.errors import gentle_stop, say
from online_markov.io.base import InputError, ReadOptions

if TYPE_CHECKING:
    from online_markov.stream.broker import Broker

USERNAME, PASSWORD = "ONLINE_MARKOV_MQTT_USERNAME", "ONLINE_MARKOV_MQTT_PASSWORD"

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_OPENINGS = {"csv": b"time,key,value,", "jsonl": b'{"time":'}


def _duration(text: str) -> float:
    from online_markov._core.inputs import as_duration

    return as_duration(text, "it")


def _silence(text: str) -> float | None:
    return None if text == "auto" else math.inf if text == "never" else _duration(text)


def _topic(text: str) -> str:
    if not text or "+" in text or "#" in text:
        raise ValueError("it must be one topic, with no + or #")
    return text


@click.command()
@click.argument("url")
@options.message_options
@options.detector_options
@options.state_option
@click.option("--out", type=click.Path(dir_okay=False), metavar="FILE", help="Add the rows to this file.")
@click.option("--publish", type=_topic, metavar="TOPIC", help="Publish each row there, as JSON.")
@options.format_option
@options.alarms_only_option
@click.option(
    "--silent-after",
    type=_silence,
    default="auto",
    metavar="SPAN",
    help="Report a sensor that sends nothing for this long: such as 10min, or never.  [default: auto]",
)
@click.option(
    "--checkpoint-every",
    type=_duration,
    default="30s",
    show_default=True,
    metavar="SPAN",
    help="With --state.",
)
@click.option("--password-file", type=_FILE, help=f"Its first line is the password for ${USERNAME}.")
@click.option("--ca-file", type=_FILE, help="Trust these certificates, not the system's.")
@click.option("--cert-file", type=_FILE, help="A client certificate.")
@click.option("--key-file", type=_FILE, help="Its private key, if that is not in the same file.")
def watch(
    url: str,
    reading: ReadOptions,
    settings: options.Settings,
    state: str | None,
    out: str | None,
    publish: str | None,
    form: str,
    alarms_only: bool,
    silent_after: float | None,
    checkpoint_every: float,
    **secrets: Any,
) -> None:
    """Score the messages of an MQTT 5 broker until stopped, one sensor per topic.

    URL is mqtt://HOST[:PORT]/TOPIC, or mqtts://... for TLS. The topic may have the wildcards + and #.
    A message is a bare number, or JSON such as {"time": 1700000000, "value": 21.5}. PATH names a field,
    as in data.temp. Rows go to stdout unless --out or --publish is given.

    With --state, a restart or a crash loses no reading. A login is taken from
    $ONLINE_MARKOV_MQTT_USERNAME and $ONLINE_MARKOV_MQTT_PASSWORD.

    \b
    Examples:
      online-markov watch 'mqtt://localhost/plant/#' --state plant.state --out rows.csv
      online-markov watch 'mqtt://localhost/zigbee2mqtt/+' --value temperature --value humidity
      online-markov watch 'mqtts://broker/plant/#' --state plant.state --alarms-only --publish alarms

    Exit codes: 0 stopped by a signal; 1 the broker refused, or the state or output failed; 2 wrong options.
    """
    broker, topic = _broker(url, **secrets)
    if click.get_current_context().get_parameter_source("form") == click.core.ParameterSource.DEFAULT:
        form = "jsonl" if out and out.lower().endswith((".jsonl", ".ndjson")) else form
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("online_markov").setLevel(logging.INFO)

    with contextlib.ExitStack() as stack:
        stopped = stack.enter_context(gentle_stop())
        from online_markov.cli import running
        from online_markov.io.rows import RowWriter
        from online_markov.stream.messages import Messages
        from online_markov.stream.publisher import Publisher
        from online_markov.stream.watching import Watcher

        fleet = stack.enter_context(running.open_fleet(settings, state))
        messages = Messages(reading, fleet)
        running.require_fit(messages, fleet)
        running.warm_up()
        sinks, publisher = [], None
        if out or not publish:
            stream = stack.enter_context(_append(out, form)) if out else sys.stdout.buffer
            header = not (out and os.path.getsize(out))
            sinks.append(RowWriter(stream, form, alarms_only=alarms_only, header=header))
        if publish:
            publisher = stack.enter_context(Publisher(broker, publish, stopped))
            sinks.append(RowWriter(publisher, "jsonl", alarms_only=alarms_only))  # type: ignore[arg-type]
        watcher = Watcher(fleet, broker, topic, sinks, publisher, messages, silent_after, checkpoint_every)
        watcher.run(stopped)
    if watcher.silences:
        say(f"silences: {watcher.silences:,}")
    running.summarise(messages, watcher.scorer)


def _broker(url: str, password_file: Path | None, **certificates: Path | None) -> tuple["Broker", str]:
    try:
        from online_markov.stream.broker import parse_url

        broker, topic = parse_url(url, **certificates)
    except ModuleNotFoundError as error:
        raise click.ClickException(str(error)) from None
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    username, password = os.environ.get(USERNAME) or None, os.fsencode(os.environ.get(PASSWORD, "")) or None
    if password_file:
        password = next(iter(password_file.read_bytes().splitlines()), b"")
    if password is not None and username is None:
        raise click.UsageError(f"a password needs a user's name in ${USERNAME}")
    if password and not broker.tls:
        say("The password goes to the broker unencrypted. Use mqtts:// if it offers TLS.")
    return dataclasses.replace(broker, username=username, password=password), topic


def _append(path: str, form: str) -> IO[bytes]:
    """Open a file of rows to add to it. A last row that a crash cut off goes: it will be written again."""
    if os.path.isfile(path) and os.path.getsize(path):
        with open(path, "r+b") as file:
            opening = _OPENINGS[form]
            if not opening.startswith(file.read(len(opening))):
                raise InputError(f"{path} holds something other than our {form} rows, so it is not added to")
            with mmap.mmap(file.fileno(), 0) as text:
                end = text.rfind(b"\n") + 1
            file.truncate(end)
    return open(path, "ab")
