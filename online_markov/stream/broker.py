"""Where an MQTT broker is, and how to log in to it."""

import dataclasses
import re
import ssl
from pathlib import Path
from urllib.parse import urlsplit

try:
    from paho.mqtt import client as mqtt
    from paho.mqtt.enums import CallbackAPIVersion
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "MQTT needs paho-mqtt. In your clone, run: pip install '.[mqtt]'", name=error.name
    ) from error

# Split by hand, because "#" and "?" belong to the topic.
_URL = re.compile(r"(mqtts?)://([^/]+)/(.+)", re.IGNORECASE)
_LEVEL = r"(?:\+|[^/+#\0]*)"
_FILTER = re.compile(rf"(?:{_LEVEL}/)*(?:{_LEVEL}|#)")


@dataclasses.dataclass(frozen=True)
class Broker:
    host: str
    port: int
    tls: ssl.SSLContext | None = None
    username: str | None = dataclasses.field(default=None, repr=False)
    password: bytes | None = dataclasses.field(default=None, repr=False)

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def client(self, name: str = "") -> mqtt.Client:
        """An MQTT 5 client that is ready to connect. It acknowledges nothing by itself."""
        client = mqtt.Client(CallbackAPIVersion.VERSION2, name, protocol=mqtt.MQTTv5, manual_ack=True)
        client.username_pw_set(self.username, self.password)  # type: ignore[arg-type]  # bytes are taken too
        if self.tls:
            client.tls_set_context(self.tls)
        return client


def parse_url(
    url: str, ca_file: Path | None = None, cert_file: Path | None = None, key_file: Path | None = None
) -> tuple[Broker, str]:
    """The broker and the topic filter in mqtt[s]://HOST[:PORT]/TOPIC.

    No error quotes the URL, in case it holds a password.
    """
    match = _URL.fullmatch(url)
    host, port = _address(match[2]) if match else ("", None)
    if "@" in url and not host:
        raise ValueError("other users can see a command's URL, so it may hold no login: see --help")
    if not match or not host:
        raise ValueError("give the broker and topic as mqtt://HOST[:PORT]/TOPIC, or mqtts://... for TLS")
    if not _FILTER.fullmatch(match[3]):
        raise ValueError("in a topic, + must stand for a whole level, and # for all the last levels")
    if match[1].lower() == "mqtt":
        if ca_file or cert_file or key_file:
            raise ValueError("certificates are used only with mqtts://, but the URL starts with mqtt://")
        return Broker(host, port or 1883), match[3]
    if key_file and not cert_file:
        raise ValueError("a private key needs its certificate too")
    try:
        tls = ssl.create_default_context(cafile=ca_file)  # checks both the chain and the host's name
        if cert_file:
            tls.load_cert_chain(cert_file, key_file)
    except ssl.SSLError as error:
        raise ValueError(f"a certificate or key is not in PEM form, or they do not match: {error}") from None
    return Broker(host, port or 8883, tls), match[3]


def _address(text: str) -> tuple[str, int | None]:
    """The two parts of HOST[:PORT]. The host is empty if the text is anything else."""
    try:
        parts = urlsplit("//" + text)
        host = (parts.hostname or "").encode("idna").decode()
        return host if parts.netloc == text and "@" not in text else "", parts.port
    except ValueError:
        return "", None
