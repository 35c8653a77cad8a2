"""How many alarms chance alone would raise, and how the real number compares."""

import numpy as np
from scipy.special import pdtr, pdtrc

from online_markov.plot.feed import Feed, was_judged
from online_markov.plot.history import History

_TAIL = 50  # the largest departures, to which a tail is fitted: its exponent is then known to about 15%
_LEVEL_WINDOW = 2_048  # readings; a detector looks back no further for the usual level
_SIGNIFICANT = 0.05  # a count of alarms that is less likely than this is more, or fewer, than chance


def is_upper_limit(feed: Feed) -> bool:
    """Whether settings silence some odd readings, so that chance may raise fewer alarms than is said."""
    return any(channel.direction != "both" or channel.min_deviation > 0 for channel in feed.channels)


def chance_alarms(history: History) -> float:
    """The number of alarms to expect of a healthy feed with as many judged readings.

    With `min_deviation`, an alarm needs a reading that is both odd and far from what was expected. So its
    chance is at most that of the rarer of the two. A machine's rows hold no forecast for each channel, so
    its number stays the stated one.
    """
    feed = history.feed
    stated = feed.threshold * history.judged
    if feed.is_machine or not feed.channels[0].min_deviation:
        return stated
    return min(stated, _departures_beyond(history))


def _departures_beyond(history: History) -> float:
    """The expected number of healthy readings that depart by `min_deviation` in the watched direction.

    The largest departures give a Pareto tail, by Hill's estimator. Most noise has a lighter tail, so the
    number errs on the high side. Alarms count as departures censored at `min_deviation`: leaving them out
    would thin a heavy tail, and their full size would let one fault thicken a light one.
    """
    min_deviation = history.feed.channels[0].min_deviation
    largest = np.empty(0)
    for rows in history.feed.chunks():
        departures = _healthy_departures(rows, history.feed)
        largest = np.sort(np.append(largest, departures[departures > 0]))[-_TAIL:]
    if len(largest) < _TAIL or largest[0] >= min_deviation:
        return np.inf  # too few departures to tell, or so many large ones that the setting hides little
    log_limit = np.log(min_deviation) - np.log(largest[0])
    log_excess = (np.log(largest) - np.log(largest[0])).sum() + history.alarms * log_limit
    if log_excess == 0:
        return 0.0
    exponent = _TAIL / log_excess
    return (_TAIL + history.alarms) * float(np.exp(-exponent * log_limit))


def _healthy_departures(rows: np.ndarray, feed: Feed) -> np.ndarray:
    """How far each reading outside incidents lay from its forecast or the usual level, whichever is more.

    The forecast follows a feed that wanders, so a false alarm for drift departs only from the usual level.
    That is the median of the readings nearby, with no incident between.
    """
    values = feed.drawn(rows, 0, rows["values"][:, 0])
    places = np.flatnonzero(was_judged(rows) & (rows["incident"] == 0) & np.isfinite(values))
    values = values[places]
    expected = feed.drawn(rows, 0, rows["expected"])[places]
    incidents_before = rows["alarm"].cumsum()[places]
    blocks = np.split(values, np.flatnonzero(np.diff(incidents_before + places // _LEVEL_WINDOW)) + 1)
    with np.errstate(over="ignore", invalid="ignore"):
        from_level = np.concatenate([block - np.median(block) if len(block) else block for block in blocks])
        signed = np.stack([values - expected, from_level])
    return {"both": np.abs(signed), "up": signed, "down": -signed}[feed.channels[0].direction].max(axis=0)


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
