"""Older formats of MarkovForecaster and MarkovRegressor."""

import numpy as np

from online_markov.state.checks import State
from online_markov.state.migrations import predictor

_HISTORY_LENGTH = 2_048
_ARCHIVE_LENGTH = 16_384
_LEARNED = 2  # the status of an entry of the archive
_CALENDAR_SLOTS = 1_024
_CALENDAR_INPUTS = 4  # of the gate


def from_1_to_2(state: State) -> State:
    """Add the time zone, an empty calendar, and an archive that starts with the predictor's history."""
    model = dict(state["model"])
    model["engine"] = predictor.from_1_to_2(model["engine"])
    model["guess_fit"] = model.pop("habits")
    model["guess_context"] = model.pop("trail")
    model["calibration"] = model.pop("warp")
    gate = model.pop("regime")
    model["gate"] = gate | {"slopes": np.pad(gate["slopes"], ((0, 0), (0, _CALENDAR_INPUTS), (0, 0)))}
    model["link"] = model["link"] | {"wins": np.zeros(1)}
    model["zone"] = {"shift": np.zeros(1), "utc_offset": np.zeros(1), "known": np.zeros(1, bool)}
    model["calendar"] = _empty_calendar()
    model["archive"] = _archive(model["engine"]["context"]["history"])
    features = dict(state["features"])
    features["scalers"] = features.pop("gauges")
    return state | {"timezone": None, "model": model, "features": features}


def _empty_calendar() -> State:
    return {
        **{name: np.zeros(1) for name in ("origin", "unit", "count", "low", "high")},
        **{name: np.zeros((1, _CALENDAR_SLOTS), np.float32) for name in ("level", "reach", "activity")},
        "slot": np.zeros(1, np.int64),
        "lap": np.zeros((1, _CALENDAR_SLOTS), np.uint8),
    }


def _archive(history: State) -> State:
    count = min(max(int(history["count"][0]), 0), _HISTORY_LENGTH)
    newest_first = np.roll(history["values"][0], -int(history["head"][0]))[:count]
    values = np.zeros((1, _ARCHIVE_LENGTH))
    values[0, :count] = newest_first[::-1]
    status = np.zeros((1, _ARCHIVE_LENGTH), np.uint8)
    status[0, :count] = _LEARNED
    held = np.array([count], np.int64)
    return {"values": values, "status": status, "end": held, "count": held, "jump": np.zeros(1)}
