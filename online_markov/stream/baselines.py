"""Noticing that a frozen detector no longer fits its sensor, or that a sensor has nothing to freeze."""

from collections.abc import Callable, Iterable

import numpy as np

from online_markov.detect.verdict import Verdicts
from online_markov.fleet.keys import group
from online_markov.io.base import show
from online_markov.io.batch import Batch
from online_markov.stream.tracking import Tracker

_SHARES = "odd shares"  # the fleet's note of each frozen sensor's recent share of odd readings
_ODD = 0.01  # the p-value up to which a reading is odd; so is any in an incident
_MEMORY = 1_000  # readings, over which the share is a moving average
# A baseline stops fitting past this share. That takes 357 odd readings in a row, which no passing fault has.
_UNFIT = 0.3
_FIT_AGAIN = 0.1  # lower, so that the message cannot flap
_MOST_NAMED = 5  # sensors in one message


class BaselineCheck:
    """Follows the sensors whose settings say that they are frozen.

    Parameters
    ----------
    say
        Is given a sentence as soon as there is something to say of a sensor.
    """

    def __init__(self, tracker: Tracker, say: Callable[[str], None]) -> None:
        self._fleet = tracker.fleet
        self._tracker = tracker
        self._say = say
        self._shares: dict[str, float] = self._fleet.notes.setdefault(_SHARES, {})
        self._learning: dict[str, None] = {}
        self.review()

    def review(self) -> None:
        """Take account of new settings."""
        self._is_needed = any(self._fleet.settings.values_of("frozen"))
        self._learning.clear()
        self.forget([key for key in self._shares if not self._is_frozen(key)])

    def forget(self, keys: Iterable[str]) -> None:
        """Start again for these sensors, since their baselines have changed."""
        for key in keys:
            if self._shares.pop(key, None) is not None and self._tracker[key].unfit:
                self._tracker[key].unfit = False
                self._tracker.touch(key)

    def observe(self, batch: Batch, verdicts: Verdicts) -> None:
        """Take in a batch and its verdicts."""
        if not self._is_needed:
            return
        judged = batch.present & ~verdicts.muted
        odd = (verdicts.p_value <= _ODD) | (verdicts.incident > 0)
        for key, rows in group(batch.keys, len(batch)):
            if key in self._learning or not self._fleet.settings.profile(key, batch.channels).named["frozen"]:
                continue
            if key in self._shares or self._is_frozen(key):
                self._follow(key, odd[rows[judged[rows]]])
            else:
                self._learning[key] = None
                self._say(_no_baseline([self._tracker[key].name]))

    def findings(self) -> list[str]:
        """What there is to say at the end of a run."""
        unfit = [activity.name for activity in self._tracker.activities.values() if activity.unfit]
        learning = [self._tracker[key].name for key in self._learning]
        return [words(names) for words, names in ((_unfit, unfit), (_no_baseline, learning)) if names]

    def _is_frozen(self, key: str) -> bool:
        summary = self._fleet.summary(key)
        return bool(summary and summary["settings"]["frozen"])

    def _follow(self, key: str, odd: np.ndarray) -> None:
        kept = 1 - 1 / _MEMORY
        added = float((kept ** np.flatnonzero(odd[::-1])).sum()) / _MEMORY
        share = self._shares[key] = self._shares.get(key, 0.0) * kept ** len(odd) + added
        activity = self._tracker[key]
        is_unfit = share > (_FIT_AGAIN if activity.unfit else _UNFIT)
        if is_unfit != activity.unfit:
            activity.unfit = is_unfit
            fits = f"The frozen baseline fits {_listed([activity.name])} again."
            self._say(_unfit([activity.name]) if is_unfit else fits)


def _unfit(names: list[str]) -> str:
    return (
        f"The frozen baseline no longer fits {_listed(names)}: many of the latest readings are odd. "
        "If that is the new normal, give a newer --baseline, or --no-frozen."
    )


def _no_baseline(names: list[str]) -> str:
    return f"There is no baseline to keep for {_listed(names)}, so learning goes on there. See --baseline."


def _listed(names: list[str]) -> str:
    if names == [""]:
        return "the sensor"
    more = len(names) - _MOST_NAMED
    return ", ".join(map(show, names[:_MOST_NAMED])) + (f" and {more:,} more" if more > 0 else "")
