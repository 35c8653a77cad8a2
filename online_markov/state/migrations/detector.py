"""Migrations of `MarkovDetector` and `AlarmFilter`."""

import numpy as np

from online_markov.state.checks import State, require
from online_markov.state.migrations import predictor

# Format 1 ranked 21 quantities. These have a summary of the same meaning in format 2: its name, the old
# index, the scale that the old one was counted in, and the least spread that it was standardised by.
_MATCHES = (
    ("surprise", 0, None, 0.25),
    ("miss", 1, "error", 0.25),
    ("height", 4, "unit", 0.5),
    ("depth", 5, "unit", 0.5),
    ("height 16", 6, "unit", 0.125),
    ("depth 16", 7, "unit", 0.125),
    ("run", 15, None, 1.0),
    ("shape", 16, "step", 0.02),
    ("shape 16", 17, "step", 0.02),
    ("pattern", 18, "error", 0.02),
)
# A rank had 72 bins, 16 to a unit of log(1 + z / 2). The first held every value below the centre.
_SCORES = np.r_[-0.7, 2 * np.expm1(np.arange(1, 72) / 16)]
# Its nine reasons, from "" to "broken relation", are the first of format 2, in the same order.
_REASONS = 9
_JUMPS = (1, 2)  # "spike" and "level shift"
_BAND = 3.2  # mean absolute misses that hold 99% of normal noise


def from_1_to_2(state: State) -> State:
    """Carry over the settings, predictor, counters, incidents and ranks. Loading learns the rest."""
    judge, channels = state["judge"], state["channels"]
    engines = predictor.from_1_to_2(channels["engine"])
    for records in (judge["event"], judge["incidents"]):
        require((records["reason"] < _REASONS).all(), "reason")
    detector = {"position": judge["position"], "log": _log(judge)}
    if len(state["names"]):
        clocks = engines["context"]["clock"]
        longest = int(np.argmax(engines["seen"]))
        detector["clock"] = {name: field[longest : longest + 1] for name, field in clocks.items()}
    counters = {
        "readings": engines["seen"],
        "missing": engines["missing"],
        "learned": engines["seen"] * (engines["scales"]["count"] > 0),
    }
    partial = {
        "engines": engines,
        "channels": counters,
        "summaries": _summaries(channels),
        "detector": detector,
    }
    return {
        "settings": state["settings"],
        "frozen": state["frozen"],
        "names": state["names"],
        "partial": partial,
    }


def filter_from_1_to_2(state: State) -> State:
    """Format 1 kept no verdict. Its detector is saved whole inside it, and is upgraded when it is opened."""
    return {"detector": state["detector"], "protect": False, "verdict": None}


def _log(judge: State) -> State:
    event, ring = judge["event"], judge["incidents"]
    kept = ("start", "peak", "end", "start_time", "peak_time", "end_time", "score")
    return {
        "count": judge["incident_count"],
        "ring": {name: ring[name] for name in kept} | {"likeness": _likeness(ring)},
        "event": {
            **{name: event[name] for name in ("active", "reported", "scheduled", "start", "interval", "age")},
            **{name: event[name] for name in ("jump", "largest", "displaced")},
            "jumped": np.isin(event["reason"], _JUMPS),
            "votes": 1.0 * event["age"][:, None] * (np.arange(1, _REASONS) == event["reason"][:, None]),
            "likeness": _likeness(event) | {"sign": np.sign(event["jump"])},
            "before": {
                "expected": event["level"],
                "low": event["level"] - _BAND * event["noise"],
                "high": event["level"] + _BAND * event["noise"],
            },
        },
    }


def _likeness(records: State) -> State:
    unknown = np.full(records["reason"].shape, np.nan)
    return {"channel": records["channel"], "reason": records["reason"], "magnitude": unknown}


def _summaries(channels: State) -> State:
    """For each match and channel: a centre, a spread, and counts of values at standard scores from them."""
    ranks, laws = channels["tracks"]["rank"], {}
    scales = {None: 1.0, "unit": channels["unit"], **channels["engine"]["scales"]}
    for name, index, scale, least in _MATCHES:
        above = ranks["above"][:, index].astype(float)
        laws[name] = {
            "centre": ranks["centre"][:, index] * scales[scale],
            "spread": np.maximum(ranks["spread"][:, index], least) * scales[scale],
            "scores": np.broadcast_to(_SCORES, above.shape),
            "counts": np.maximum(-np.diff(above, append=0.0), 0.0),
        }
    return laws
