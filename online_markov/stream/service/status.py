"""One row for each sensor of a state, read without loading any detector."""

import contextlib
import time
from collections.abc import Iterable
from typing import Any

from online_markov.fleet import ownership
from online_markov.fleet.keys import Key
from online_markov.fleet.store import Store, pack, unpack
from online_markov.stream.activity import NOTE, UNSCORED, Activity
from online_markov.stream.events import iso_time, known
from online_markov.stream.service.database import Database, path_beside
from online_markov.stream.service.journal import Journal

Row = dict[str, Any]

_SHOWN = "status position"  # the fact that says up to which entry of the journal the rows go
_NO_DETECTOR: Row = {"readings": 0, "missing": 0, "incidents": 0, "ready": False, "open": None}
_NO_DETECTOR |= {"muted": False, "muted_until": None, "settings": None}


def status_row(summary: dict[str, Any] | None, activity: Activity) -> Row:
    """A sensor's row, from its detector's summary and its record."""
    summary = summary or _NO_DETECTOR
    number, reason, since = summary["open"] or (None, None, None)
    is_frozen = summary["settings"] and summary["settings"]["frozen"]
    return {
        "key": activity.name,
        "readings": summary["readings"],
        "ready": summary["ready"],
        "last_seen": iso_time(activity.last_seen),
        "last_value": known(activity.last_value),
        "missing": summary["missing"],
        "skipped": activity.skipped,
        "incidents": summary["incidents"],
        "incident": number,
        "reason": reason,
        "since": iso_time(since),
        "muted": summary["muted"],
        "muted_until": iso_time(activity.muted_until or summary["muted_until"]),
        "stopped": activity.stopped,
        "baseline": ("no longer fits" if activity.unfit else "fits") if is_frozen else None,
        "settings": summary["settings"],
    }


def publish_rows(database: Database, rows: Iterable[tuple[Key, Row]], position: int) -> None:
    """Replace these sensors' rows in the table that `watch` keeps, as of a position in its journal."""
    packed = [(pack(key), pack(row)) for key, row in rows]
    with database.transaction():
        database.run_many("INSERT OR REPLACE INTO status VALUES (?, ?)", packed)
        database.set_fact(_SHOWN, position)


def lag(state: str) -> float:
    """The seconds since the arrival of the oldest message that the rows do not show yet, or 0."""
    if not path_beside(state).exists():
        return 0.0
    with contextlib.closing(Database(state)) as database:
        arrival = database.get_fact("running") and Journal(database).next_arrival(
            database.get_fact(_SHOWN, 0)
        )
    return time.time() - arrival if arrival else 0.0


def read_rows(state: str) -> dict[Key, Row]:
    """Each sensor's latest row, by its key in the fleet."""
    live = {}
    if path_beside(state).exists():
        with contextlib.closing(Database(state)) as database:
            live = {unpack(key): unpack(row) for key, row in database.query("SELECT key, row FROM status")}
    # A checkpoint would keep us waiting, and without Linux's locks the owner keeps us out altogether.
    if live and (not ownership.AVAILABLE or ownership.is_owned(state)):
        return live
    # A `watch` that was killed knew more than its last checkpoint, unless another run has gone on since.
    rows = _saved_rows(state)
    return rows | {
        key: row for key, row in live.items() if key not in rows or _count(row) >= _count(rows[key])
    }


def _count(row: Row) -> int:
    return row["readings"] + row["missing"]


def _saved_rows(state: str) -> dict[Key, Row]:
    rows = {}
    with contextlib.closing(Store(state, read_only=True)) as store, store.snapshot():
        head = store.get("fleet", pack("head"))
        unscored = unpack(head)["notes"].get(UNSCORED, ()) if head else ()
        for key in [*map(unpack, store.keys("models")), *unscored]:
            note = store.get("notes", pack((NOTE, key)))
            activity = (
                Activity.from_note(unpack(note)) if note else Activity(key if type(key) is str else str(key))
            )
            rows[key] = status_row(_summary(store, pack(key)), activity)
    return rows


def _summary(store: Store, key: bytes) -> dict[str, Any] | None:
    if data := store.get("summaries", key):
        return unpack(data)
    if data := store.get("models", key):  # it was last saved by version 0.1.0
        from online_markov.fleet.settings import read_detector
        from online_markov.fleet.summary import summarise

        return summarise(read_detector(data))
    return None
