"""What the commands remember of a sensor, beside its detector."""

import dataclasses
import math
from typing import Any, NamedTuple, Self

from online_markov.stream.silence import Pace

NOTE = "activity"  # a sensor's is the fleet's note under (NOTE, key)
# The fleet's note that lists keys with an activity but no detector, because all their messages were skipped.
UNSCORED = "unscored"


class OpenIncident(NamedTuple):
    """An incident whose opening has been announced, and whose closing has not.

    Attributes
    ----------
    reasons
        Those announced so far, in order.
    reason
        The latest, which may be an earlier one again.
    expected
        The value that was expected when it opened.
    """

    number: int
    started: float
    reasons: tuple[str, ...]
    reason: str
    channel: Any
    expected: float


@dataclasses.dataclass(slots=True)
class Activity:
    """One sensor's record. Times are epoch seconds, or NaN.

    Attributes
    ----------
    name
        The key that its rows have, which may be longer than its key in the fleet.
    ready
        Whether its warm-up was over at its last reading, or None if it has had none.
    first_seen
        The time of its first row, with a value or not.
    last_seen, last_value
        Its last reading that had a value or a label. A machine has no one value.
    stepped_back
        Whether that reading was earlier than the one before it.
    blanks, skipped
        Counts of its rows that had no value, and of its messages that could not be used.
    heard
        When `watch` last had a new value from it, on the journal's clock.
    silent
        Whether its present silence has been reported.
    muted_until
        When `watch` is to end its mute, by this machine's clock.
    stopped
        Whether its running flag says that its machine is stopped.
    unfit
        Whether its frozen baseline has stopped fitting.
    """

    name: str
    ready: bool | None = None
    first_seen: float = math.nan
    last_seen: float = math.nan
    last_value: float | str = math.nan
    stepped_back: bool = False
    blanks: int = 0
    skipped: int = 0
    heard: float | None = None
    silent: bool = False
    muted_until: float | None = None
    stopped: bool = False
    unfit: bool = False
    incident: OpenIncident | None = None
    pace: Pace = dataclasses.field(default_factory=Pace)

    @property
    def quiet_since(self) -> float:
        """The time of its last value, or of its first row if it has had none."""
        return self.first_seen if math.isnan(self.last_seen) else self.last_seen

    def to_note(self) -> dict[str, Any]:
        """The record as it is saved."""
        note = {name: getattr(self, name) for name in self.__slots__}
        return note | {"pace": (self.pace.gaps, self.pace.pauses)}

    @classmethod
    def from_note(cls, note: dict[str, Any]) -> Self:
        """The inverse of `to_note`."""
        incident = note["incident"] and OpenIncident(*note["incident"])
        fields: dict[str, Any] = note | {"incident": incident, "pace": Pace(*note["pace"])}
        return cls(**fields)

    @classmethod
    def from_pace_note(cls, name: str, note: tuple[Any, ...]) -> Self:
        """The record that version 0.1.0 kept under ("pace", key)."""
        heard, _, gaps, silent = note
        return cls(name, heard=heard, silent=silent, pace=Pace(gaps))
