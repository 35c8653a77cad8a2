"""Changes to incidents, as rows for people and for programs."""

import csv
import datetime as dt
import io
import json
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from online_markov.io.writing import FORMULA_STARTS

COLUMNS = (
    *("time", "event", "key", "incident", "reason", "channel", "value", "expected", "low", "high"),
    *("score", "started", "id", "revision", "message"),
)
_EPOCH = dt.datetime(1970, 1, 1)
_UNITS = {"days": 86_400, "h": 3_600, "min": 60}
_DIGITS = 4  # significant digits in a sentence, unless more are needed to tell its numbers apart
_LONE_DIGITS = 6  # of a number that has no other to be told from
_MOST_DIGITS = 12  # fewer than a float holds, so that no rounding error shows
_OPENINGS = {
    "spike": "jumped",
    "level shift": "has moved to a new level",
    "drift": "is drifting",
    "stuck": "is stuck",
    "noisier": "is noisier than usual",
    "quieter": "is quieter than usual",
    "out of season": "is unusual for this time",
    "broken relation": "is out of step with the other channels",
    "beyond limit": "is beyond its limit",
    "unusual transition": "has changed state unusually",
    "unusual dwell": "has been in a state for an unusual time",
    "reset": "has been reset",
    "silent": "has stopped sending readings",
}
_WITHOUT_BAND = {"stuck", "quieter", "beyond limit"}  # their readings may lie inside it


class Event(NamedTuple):
    """One change to an incident. Times are epoch seconds, and NaN stands for what is unknown.

    Attributes
    ----------
    event
        "opened", "updated" or "closed".
    revision
        0 when it opens, and one more with each event after that.
    value, expected, low, high, score
        Those of the reading that brought the change. On closing, `expected` is still that of the opening.
    last_seen
        For a silence, the time of the reading before it.
    ended_by
        On closing: "mute", the reason of the incident that takes its place, or "" if it has just ended.
    """

    event: str
    key: str
    incident: int
    revision: int
    reason: str
    channel: Any
    time: float
    started: float
    value: float | str = math.nan
    expected: float = math.nan
    low: float = math.nan
    high: float = math.nan
    score: float = math.nan
    last_seen: float = math.nan
    ended_by: str = ""

    def to_row(self, utc: bool = True) -> dict[str, Any]:
        """The event by the names in `COLUMNS`, with None for what is unknown. `utc` puts a Z on the times."""
        row = self._asdict() | {
            "time": iso_time(self.time, utc),
            "started": iso_time(self.started, utc),
            "id": f"{self.key}#{self.incident}",
            "message": self.sentence(),
        }
        return {name: known(row[name]) for name in COLUMNS}

    def sentence(self) -> str:
        """What happened, for a person."""
        subject = " ".join(str(part) for part in (self.key, self.channel) if part not in ("", None))
        subject = printable(subject) or "The sensor"
        if self.event == "closed":
            return self._closing(subject)
        what = _OPENINGS.get(self.reason, f"is unusual ({self.reason})")
        if self.reason == "silent":
            quiet = self.time - self.last_seen
            return f"{subject} {what}" + (f": the last was {span(quiet)} ago." if quiet >= 1 else ".")
        value, low, high = _figures(self.value, self.low, self.high)
        reading = f": it reads {value}" if value else ""
        if value and low and high and self.reason not in _WITHOUT_BAND:
            if isinstance(self.value, str) or not self.low <= self.value <= self.high:
                reading += f" where {low if low == high else f'{low} to {high}'} was expected"
            else:
                reading += ", which is odd only together with the readings before it"
        elif self.event == "updated" and self.reason not in _WITHOUT_BAND:
            value, before = _figures(self.value, self.expected)
            reading = f": it reads {value}, against {before} before" if value and before else reading
        return f"{subject} {what}{reading}."

    def _closing(self, subject: str) -> str:
        lasted = self.time - self.started
        after = f" after {span(lasted)}" if lasted >= 1 else ""
        if self.ended_by == "mute":
            return f"{subject} was muted, which closed its incident ({self.reason}){after}."
        value, before = _figures(self.value, self.expected)
        reading = f": it reads {value}" if value else ""
        if self.reason == "silent" and (value or self.channel is None):
            return f"{subject} is sending readings again{after}{reading}."
        if self.ended_by:
            new = f"{subject} has a new incident ({self.ended_by})"
            return f"{new}, which closed its last ({self.reason}){after}."
        # An incident also ends when a new level has been learned, so this does not say "back to normal".
        reading += f", against {before} before" if value and before else ""
        return f"{subject} has settled{after} ({self.reason}){reading}."


def encode(rows: Sequence[dict[str, Any]], form: str) -> bytes:
    """Rows as lines of "jsonl", or of "csv" with no header."""
    if form == "jsonl":
        lines = (json.dumps(row, ensure_ascii=False, separators=(",", ":")) + "\n" for row in rows)
        return "".join(lines).encode()
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell, row.values()) for row in rows)
    return text.getvalue().encode()


def iso_time(seconds: float | None, utc: bool = True) -> str | None:
    """A time in ISO 8601, or None if there is none."""
    if seconds is None or not math.isfinite(seconds):
        return None
    return (_EPOCH + dt.timedelta(seconds=seconds)).isoformat() + "Z" * utc


def known(value: Any) -> Any:
    """The value, or None for a number that JSON cannot hold."""
    return None if isinstance(value, float) and not math.isfinite(value) else value


def span(seconds: float) -> str:
    """A length of time, roughly."""
    for unit, size in _UNITS.items():
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.0f} s"


def printable(text: str) -> str:
    """A user's text with its control codes escaped, so that it cannot move a terminal's cursor."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def _cell(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, dict | list | tuple):
        return json.dumps(value)
    return "'" + value if isinstance(value, str) and value.startswith(tuple(FORMULA_STARTS)) else value


def _figures(*values: float | str) -> list[str]:
    """Values as text, with enough digits to tell them apart. An unknown one is ""."""
    numbers = [value for value in values if not isinstance(value, str) and math.isfinite(value)]
    largest = max(map(abs, numbers), default=0.0)
    spread = max(numbers, default=0.0) - min(numbers, default=0.0)
    # Two digits of the spread show, however far from zero the numbers are.
    digits = math.ceil(math.log10(largest / spread)) + 2 if 0 < spread < largest else _DIGITS
    digits = min(max(digits, _DIGITS), _MOST_DIGITS) if spread else _LONE_DIGITS
    return [_figure(value, digits) for value in values]


def _figure(value: float | str, digits: int) -> str:
    if isinstance(value, str):
        return printable(value)
    return f"{float(f'{value:.{digits}g}') + 0.0:.{_MOST_DIGITS}g}" if math.isfinite(value) else ""
