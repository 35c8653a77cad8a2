"""The facts about a detector that a store keeps beside it, so that they can be read without loading it."""

from typing import Any

from online_markov.detect.detector import MarkovDetector
from online_markov.fleet.settings import plain_settings


def summarise(detector: MarkovDetector) -> dict[str, Any]:
    """A detector's counts, mute and settings. `open` is its open incident's number, reason and start."""
    counts = detector.counts
    latest = detector.incidents[-1] if counts["incidents"] else None
    settings = plain_settings(detector)
    del settings["on"]
    return {
        "readings": counts["readings"],
        "missing": counts["missing"],
        "incidents": counts["incidents"],
        "ready": detector.ready,
        "open": (latest.number, latest.reason, latest.start_time) if latest and latest.ongoing else None,
        "muted": detector.muted,
        "muted_until": detector.muted_until,
        "settings": settings,
    }
