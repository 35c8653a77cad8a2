"""How many alarms chance alone would raise, and how the real number compares."""

from typing import NamedTuple

import numpy as np
from scipy.special import pdtr, pdtrc

from online_markov.plot.feed import was_judged
from online_markov.plot.history import History

_TAIL = 50  # the largest departures, to which a tail is fitted: its exponent is then known to about 15%
_LEVEL_WINDOW = 2_048  # readings; a detector looks back no further for the usual level
_SIGNIFICANT = 0.05  # a count of alarms that is less likely than this is more, or fewer, than chance


class Rules(NamedTuple):
    """The settings that decide which of a sensor's odd readings raise an alarm."""

    threshold: float  # the false-alarm rate per reading
    direction: str = "both"
    min_deviation: float = 0.0

    @property
    def silences(self) -> bool:
        """Whether some odd readings raise no alarm, which makes the chance count an upper limit."""
        return self.direction != "both" or self.min_deviation > 0


def chance_alarms(history: History, rules: Rules) -> float:
    """The number of alarms to expect of a healthy feed with as many judged readings.

    With `min_deviation`, an alarm needs a reading that is both odd and far from what was expected. So its
    chance is at most that of the rarer of the two.
    """
    stated = rules.threshold * history.judged
    return min(stated, _departures_beyond(history, rules)) if rules.min_deviation else stated


def _departures_beyond(history: History, rules: Rules) -> float:
    """The expected number of healthy readings that depart by `min_deviation` in the watched direction.

    The largest departures give a Pareto tail, by Hill's estimator. Most noise has a lighter tail, so the
    number errs on the high side. Alarms count as departures censored at `min_deviation`: leaving them out
    would thin a heavy tail, and their full size would let one fault thicken a light one.
    """
    largest = np.empty(0)
    for rows in history.feed.chunks():
        departures = _healthy_departures(rows, rules.direction)
        largest = np.sort(np.append(largest, departures[departures > 0]))[-_TAIL:]
    if len(largest) < _TAIL or largest[0] >= rules.min_deviation:
        return np.inf  # too few departures to tell, or so many large ones that the setting hides little
    log_limit = np.log(rules.min_deviation) - np.log(largest[0])
    log_excess = (np.log(largest) - np.log(largest[0])).sum() + history.alarms * log_limit
    if log_excess == 0:
        return 0.0
    exponent = _TAIL / log_excess
    return (_TAIL + history.alarms) * float(np.exp(-exponent * log_limit))


def _healthy_departures(rows: np.ndarray, direction: str) -> np.ndarray:
    """How far each reading outside incidents lay from its forecast or the usual level, whichever is more.

    The forecast follows a feed that wanders, so a false alarm for drift departs only from the usual level.
    That is the median of the readings nearby, with no incident between.
    """
    places = np.flatnonzero(was_judged(rows) & (rows["incident"] == 0))
    values = rows["values"][places, 0]
    incidents_before = rows["alarm"].cumsum()[places]
    blocks = np.split(values, np.flatnonzero(np.diff(incidents_before + places // _LEVEL_WINDOW)) + 1)
    with np.errstate(over="ignore", invalid="ignore"):
        from_level = np.concatenate([block - np.median(block) if len(block) else block for block in blocks])
        signed = np.stack([values - rows["expected"][places], from_level])
    return {"both": np.abs(signed), "up": signed, "down": -signed}[direction].max(axis=0)


def exceeds(alarms: int, chance: float) -> bool:
    """Whether there are significantly more alarms than a Poisson count with the mean `chance`."""
    return alarms > 0 and pdtrc(alarms - 1, chance) < _SIGNIFICANT


def comparison(alarms: int, chance: float) -> str:
    """How a number of alarms compares with chance, in a sentence."""
    if not alarms:
        return "There were no alarms."
    if exceeds(alarms, chance):
        return "There were more alarms than chance explains, so look for real events among them."
    compared = "fewer" if pdtr(alarms, chance) < _SIGNIFICANT else "no more"
    return (
        f"There were {compared} alarms than chance alone could raise, though a severe one may still be real."
    )
