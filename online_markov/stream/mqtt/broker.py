"""Where an MQTT broker is, and how to log in to it."""

import dataclasses
import re
import ssl
from pathlib import Path
from urllib.parse import urlsplit

# Its arrival in epoch seconds, its topic, its payload, and its packet's number, which is 0 at QoS 0.
Message = tuple[float, str, bytes, int]

_PLAIN_PORT = 1883
_TLS_PORT = 8883
# The URL is split here and not by urllib, because "#" and "?" belong to the topic.
_URL = re.compile(r"(mqtts?)://([^/]+)/(.+)", re.IGNORECASE)
# A password may hold slashes, so any colon before an "@" may begin one. An IPv6 address's colons cannot.
_LOGIN = re.compile(r"[^/]*//(?:[^/]*@|(?:\[[^]]*\])?+[^:]*:.*@)", re.DOTALL)
_LEVEL = r"(?:\+|[^/+#\0]*)"
_FILTER = re.compile(rf"(?:{_LEVEL}/)*(?:{_LEVEL}|#)")


@dataclasses.dataclass(frozen=True)
class Broker:
    """A broker's address and login. `version` is "5", "3.1.1", or "auto" to try them in that order."""

    host: str
    port: int
    tls: ssl.SSLContext | None = None
    version: str = "auto"
    username: str | None = dataclasses.field(default=None, repr=False)
    password: bytes | None = dataclasses.field(default=None, repr=False)

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def parse_url(
    url: str, ca_file: Path | None = None, cert_file: Path | None = None, key_file: Path | None = None
) -> tuple[Broker, str]:
    """The broker and the topic filter in mqtt[s]://HOST[:PORT]/TOPIC.

    No error quotes the URL, in case it holds a password.
    """
    if _LOGIN.match(url):
        raise ValueError(
            "other users can see a command's URL, so it may hold no login: see --help. "
            "If the @ belongs to the topic, write it as %40"
        )
    match = _URL.fullmatch(url)
    host, port = _address(match[2]) if match else ("", None)
    if not match or not host:
        raise ValueError("give the broker and topic as mqtt://HOST[:PORT]/TOPIC, or mqtts://... for TLS")
    topic = match[3].replace("%40", "@")
    if not _FILTER.fullmatch(topic):
        raise ValueError("in a topic, + must stand for a whole level, and # for all the last levels")
    if match[1].lower() == "mqtts":
        return Broker(host, port or _TLS_PORT, _tls(ca_file, cert_file, key_file)), topic
    if ca_file or cert_file or key_file:
        raise ValueError("certificates are used only with mqtts://, but the URL starts with mqtt://")
    return Broker(host, port or _PLAIN_PORT), topic


def _tls(ca_file: Path | None, cert_file: Path | None, key_file: Path | None) -> ssl.SSLContext:
    if key_file and not cert_file:
        raise ValueError("a private key needs its certificate too")
    try:
        tls = ssl.create_default_context(cafile=ca_file)  # checks both the chain and the host's name
        if cert_file:
            tls.load_cert_chain(cert_file, key_file)
    except ssl.SSLError as error:
        raise ValueError(f"a certificate or key is not in PEM form, or they do not match: {error}") from None
    return tls


def _address(text: str) -> tuple[str, int | None]:
    """The two parts of HOST[:PORT]. The host is empty if the text is anything else."""
    try:
        parts = urlsplit("//" + text)
        host = (parts.hostname or "").encode("idna").decode()
        return host if parts.netloc == text else "", parts.port
    except ValueError:
        return "", None
