import csv
import subprocess
import sys

import pytest
from click.testing import CliRunner

from online_markov.cli import main
from online_markov.cli.watch import PASSWORD, USERNAME
from online_markov.stream.mqtt.broker import parse_url
from tests import needs
from tests.watch.rig import until

SECRET = "correct-horse"


def certificate(folder, name, host):
    """A self-signed certificate for a host, and its key."""
    files = folder / f"{name}.crt", folder / f"{name}.key"
    command = f"req -x509 -newkey rsa:2048 -nodes -subj /CN={name} -addext subjectAltName={host}".split()
    command += ["-out", files[0], "-keyout", files[1]]
    subprocess.run([needs.program("openssl"), *command], check=True, capture_output=True)
    return files


def test_tls_and_a_login(mosquitto, watch, tmp_path):
    (cert, key), passwords = certificate(tmp_path, "broker", "IP:127.0.0.1"), tmp_path / "passwords"
    subprocess.run([needs.program("mosquitto_passwd"), "-b", "-c", passwords, "ann", SECRET], check=True)
    broker = mosquitto(
        f"certfile {cert}", f"keyfile {key}", f"password_file {passwords}", "allow_anonymous false"
    )
    url, env = broker.url().replace("mqtt:", "mqtts:"), {USERNAME: "ann", PASSWORD: SECRET + "!"}

    untrusting = watch(url, env=env)
    assert untrusting.process.wait(60) == 1 and "is not trusted: self-signed" in untrusting.log
    wrong = watch(url, "--ca-file", cert, env=env)
    assert wrong.process.wait(60) == 1 and "Not authorized" in wrong.log

    (tmp_path / "secret").write_text(SECRET + "\r\n")
    right = watch(url, "--ca-file", cert, "--password-file", tmp_path / "secret", "--publish", "out", env=env)
    right.ready()
    broker.publish([("plant/a", str(i)) for i in range(500)], login=("ann", SECRET), ca_file=cert)
    assert right.wrote(500).stop() == 0
    assert SECRET not in untrusting.log + wrong.log + right.log
    assert not any(SECRET.encode() in file.read_bytes() for file in tmp_path.glob("state*"))


def test_a_certificate_for_another_host_is_refused(mosquitto, watch, tmp_path):
    cert, key = certificate(tmp_path, "broker", "DNS:other.invalid")
    broker = mosquitto(f"certfile {cert}", f"keyfile {key}")
    watcher = watch(broker.url().replace("mqtt:", "mqtts:"), "--ca-file", cert)
    assert watcher.process.wait(60) == 1 and "mismatch" in watcher.log


def test_a_client_certificate_is_taken_or_its_refusal_explained(mosquitto, watch, tmp_path):
    cert, key = certificate(tmp_path, "broker", "IP:127.0.0.1")
    mine, my_key = certificate(tmp_path, "client", "DNS:client.invalid")
    broker = mosquitto(f"certfile {cert}", f"keyfile {key}", f"cafile {mine}", "require_certificate true")
    url = broker.url().replace("mqtt:", "mqtts:")
    assert watch(url, "--ca-file", cert, "--cert-file", mine, "--key-file", my_key).ready().stop() == 0
    for offered in [], ["--cert-file", cert, "--key-file", key]:
        watcher = watch(url, "--ca-file", cert, *offered)
        assert watcher.process.wait(60) == 1
        assert "refused the TLS connection" in watcher.log and "--cert-file" in watcher.log
    watch(broker.url()).said("It may need TLS")


def test_with_no_state_rows_go_to_stdout_as_csv(mosquitto, tmp_path):
    broker, out, log = mosquitto(), tmp_path / "out", tmp_path / "log"
    command = [sys.executable, "-m", "online_markov.cli", "watch", broker.url("+")]
    with open(out, "w") as stdout, open(log, "w") as stderr:
        process = subprocess.Popen(command, stdout=stdout, stderr=stderr)
    try:
        until(lambda: "watching" in log.read_text(), "the subscription")
        broker.publish([("=cmd", {"time": 1_700_000_000, "value": 21.5})])
        until(lambda: out.read_text().count("\n") == 2, "a row")
    finally:
        process.terminate()
    assert process.wait(60) == 0
    [row] = csv.DictReader(out.read_text().splitlines())
    assert (row["time"], row["key"], row["value"]) == ("2023-11-14T22:13:20Z", "'=cmd", "21.5")


@pytest.mark.parametrize(
    ("url", "message"),
    [
        (f"mqtt://ann:{SECRET}@HOST/a", "no login"),
        (f"mqtt://ann:{SECRET}/x@HOST/a", "no login"),
        (f"mqtt://ann:{SECRET}@HOST", "no login"),
        (f"mqtt://ann:1234/{SECRET}@HOST/", "no login"),
        (f"mqtt://ann:/{SECRET}@HOST/a", "no login"),
        (f"mqtt://site/ann:{SECRET}@HOST/a", "no login"),
        (f"mqtt://{SECRET}@HOST/a", "no login"),
        ("mqtt://HOST", "mqtt://HOST[:PORT]/TOPIC"),
        ("http://HOST/a", "mqtt://HOST[:PORT]/TOPIC"),
        ("mqtt://HOST99999/a", "mqtt://HOST[:PORT]/TOPIC"),
        ("mqtt://a..b/a", "mqtt://HOST[:PORT]/TOPIC"),
        ("mqtt://HOST/a/#/b", "whole level"),
        ("mqtt://HOST/a+", "whole level"),
    ],
)
def test_a_bad_url_is_explained_and_not_quoted(url, message):
    with pytest.raises(ValueError) as caught:
        parse_url(url.replace("HOST", "broker.invalid:1"))
    assert message in str(caught.value) and SECRET not in str(caught.value)


def test_a_url_gives_the_host_the_port_and_the_whole_topic():
    for url, wanted in {
        "mqtt://broker.invalid/a/+/b?c@d/#": ("broker.invalid:1883", "a/+/b?c@d/#"),
        "mqtt://broker.invalid:1/c%40d": ("broker.invalid:1", "c@d"),
        "mqtts://[::1]//a@b": ("[::1]:8883", "/a@b"),
    }.items():
        broker, topic = parse_url(url)
        assert (str(broker), topic) == wanted


def test_a_missing_extra_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "paho.mqtt", None)
    result = CliRunner().invoke(main, ["watch", "no-url"])
    assert result.exit_code == 1 and "pip install" in result.stderr and "[mqtt]" in result.stderr
