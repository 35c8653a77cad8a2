"""Posting events to a URL."""

import base64
import datetime as dt
import html
import http.client
import json
import urllib.error
import urllib.request
from collections.abc import Callable
from http import HTTPStatus
from typing import Any
from urllib.parse import unquote_to_bytes, urlsplit

from online_markov.stream.service.outbox import Item, Queue
from online_markov.stream.service.worker import Worker

_TIMEOUT = 10.0  # seconds to connect, and then for each part of the answer
_IDLE_WAIT = 0.1  # seconds between looks at the back-off and at whether to stop
# Alertmanager resolves an alert that is not repeated, unless the alert says when it ends.
_OPEN_ALERT_LASTS = dt.timedelta(days=365)
# These answers are about one event. Any other failure is the receiver's, and would meet the next event too.
_REFUSALS = {HTTPStatus.BAD_REQUEST, HTTPStatus.CONFLICT, HTTPStatus.REQUEST_ENTITY_TOO_LARGE, 422}
_THIS_MACHINE = {"localhost", "127.0.0.1", "::1"}


def as_slack(event: dict[str, Any]) -> Any:
    """The body for Slack's incoming webhooks. Escaping keeps a sensor's name from being a mention or link."""
    return {"text": html.escape(event["message"], quote=False), "mrkdwn": False}


def as_alertmanager(event: dict[str, Any]) -> Any:
    """The body for Alertmanager's /api/v2/alerts. The reason is no label, since a label cannot change."""
    now = dt.datetime.now(dt.UTC)
    alert = {
        "labels": {"alertname": "SensorIncident", "sensor": event["key"], "incident": str(event["incident"])},
        "annotations": {"summary": event["message"], "reason": event["reason"]},
        "startsAt": now.isoformat(),
        "endsAt": (now if event["event"] == "closed" else now + _OPEN_ALERT_LASTS).isoformat(),
    }
    return [alert]


FORMATS: dict[str, Callable[[dict[str, Any]], Any]] = {
    "json": lambda event: event,
    "slack": as_slack,
    "alertmanager": as_alertmanager,
}


class Endpoint:
    """A URL to post to. Any part of it may be a secret, so only its host and port are ever shown."""

    def __init__(self, url: str, form: str = "json") -> None:
        try:
            parts = urlsplit(url)
            # A slash in a password makes the start of the login look like the host.
            in_doubt = "@" in parts.path + parts.query + parts.fragment
            fit = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            in_doubt = fit = False
        if not fit or not (url.isascii() and url.isprintable()) or " " in url:
            raise ValueError("give the webhook as http[s]://HOST[:PORT]/PATH, with odd characters %-encoded")
        address = parts.netloc.rpartition("@")[2]
        self._name = "the webhook" if in_doubt else f"the webhook at {address}"
        self._url = parts._replace(netloc=address).geturl()
        self._format = FORMATS[form]
        self._headers = {"Content-Type": "application/json", "User-Agent": "online-markov"}
        if parts.username is not None:
            login = unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
            self._headers["Authorization"] = "Basic " + base64.b64encode(login).decode()
        proxies: dict[str, str] | None = {} if parts.hostname in _THIS_MACHINE else None
        self._opener = urllib.request.build_opener(_NoRedirects, urllib.request.ProxyHandler(proxies))

    def __str__(self) -> str:
        return self._name

    def post(self, body: bytes) -> None:
        """Post one event. Raises `OSError` or `HTTPException` unless the answer is a success."""
        data = json.dumps(self._format(json.loads(body))).encode()
        self._opener.open(urllib.request.Request(self._url, data, self._headers), timeout=_TIMEOUT).close()


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would follow a redirect with a GET, and so report success for an event that it dropped."""

    def redirect_request(self, *_: Any) -> None:  # type: ignore[override]
        return None


class Webhook(Worker):
    """Posts a queue's events one at a time, until each is taken."""

    def __init__(self, queue: Queue, endpoint: Endpoint) -> None:
        super().__init__()
        self._queue = queue
        self._endpoint = endpoint

    def _step(self) -> None:
        if self._queue.retry_is_due():
            self._queue.rewind()
        for item in self._queue.take(1):
            self._deliver(item)
        self._queue.wait(_IDLE_WAIT)

    def _deliver(self, item: Item) -> None:
        # The receiver's own words are not logged, because they may quote the URL.
        try:
            self._endpoint.post(item.body)
        except urllib.error.HTTPError as error:
            error.close()
            fail = self._queue.hold_back if error.code in _REFUSALS else self._queue.pause
            fail(item, f"{self._endpoint} answered {error.code} {http.client.responses.get(error.code, '')}")
        except (OSError, http.client.HTTPException) as error:
            self._queue.pause(item, f"cannot reach {self._endpoint}: {_cause(error)}")
        else:
            self._queue.remove([item])


def _cause(error: Exception) -> str:
    cause = error.reason if isinstance(error, urllib.error.URLError) else error
    if isinstance(cause, TimeoutError):
        return f"no answer in {_TIMEOUT:.0f} s"
    return getattr(cause, "verify_message", None) or getattr(cause, "strerror", None) or type(cause).__name__
