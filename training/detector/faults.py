"""Faults to plant in a healthy feed. Each is sized to lie beyond the feed's own habits."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from online_markov.detect import reasons
from training.detector.draws import Random, autoregression, chance, log_uniform, smoothed
from training.detector.healthy import Feed

LONGEST = 2_000  # readings of a fault
_REMEMBERED = 12_000  # readings of the past that set a fault's size
_ONSET = 3  # first readings of an abrupt fault, which cannot be told from a spike


class Fault(NamedTuple):
    values: np.ndarray  # they replace the feed's next readings
    reason: int
    visible: int = 0  # the first of them at which the fault can be seen
    abrupt: bool = False

    def reasons(self) -> np.ndarray:
        """The reason that fits each reading."""
        onset = self.abrupt & (np.arange(len(self.values)) < _ONSET)
        return np.where(onset, reasons.SPIKE, self.reason)


class Site:
    """A point in one channel of a healthy feed, with what is usual before it."""

    def __init__(self, feed: Feed, channel: int, start: int) -> None:
        self.table = table = feed.values
        self.period = feed.period
        self.day = feed.day
        self.channel = channel
        self.start = start
        self.past = table[max(start - _REMEMBERED, 0) : start, channel]
        self.ahead = table[start : start + LONGEST, channel]
        self.steps = np.diff(self.past)

    @cached_property
    def largest_step(self) -> float:
        """A step that only one in a thousand exceeds. A feed that has never moved is given one."""
        return upper(self.steps) or float(np.nanmax(np.abs(self.steps))) or 1.0

    def largest_change(self, lag: int) -> float:
        return upper(self.past[lag:] - self.past[:-lag]) or self.largest_step


Maker = Callable[[Random, Site, int], Fault | None]


def upper(sizes: np.ndarray, share: float = 0.999) -> float:
    """A high quantile of the sizes that are known, or 0."""
    sizes = np.abs(sizes[np.isfinite(sizes)])
    index = int(share * (len(sizes) - 1) + 0.5)
    return float(np.partition(sizes, index)[index]) if len(sizes) else 0.0


def moving_mean(values: np.ndarray, window: int) -> np.ndarray:
    known = np.isfinite(values)
    sums = np.cumsum(np.r_[0, np.where(known, values, 0)])
    counts = np.cumsum(np.r_[0, known])
    return (
        np.where(counts[window:] - counts[:-window] == window, sums[window:] - sums[:-window], np.nan)
        / window
    )


def draw_maker(rng: Random, related: bool) -> Maker:
    """A kind of fault. Only a channel that has others beside it can break a relation."""
    if related and chance(rng, 0.5):
        return _broken_relation
    weights = np.array(list(_MAKERS.values()))
    return list(_MAKERS)[rng.choice(len(weights), p=weights / weights.sum())]


def plant(rng: Random, site: Site, maker: Maker, sign: int) -> Fault | None:
    """A fault of one kind and direction, or None if that kind would not show here."""
    if not np.isfinite(site.past[-3:]).all():
        return None
    fault = maker(rng, site, sign)
    return fault if fault and fault.visible < len(fault.values) and np.isfinite(fault.values).all() else None


def _margin(rng: Random, least: float = 1.3) -> float:
    """How far beyond the feed's habit a fault goes. Most are modest, since those are the hard ones."""
    return log_uniform(rng, 6, 1e3) if chance(rng, 0.08) else log_uniform(rng, least, 4 * least)


def _spike(rng: Random, site: Site, sign: int) -> Fault:
    length = 1 if chance(rng, 0.6) else rng.integers(2, 6)
    values = site.ahead[: length + 2].copy()
    values[:length] += sign * _margin(rng) * site.largest_step * np.r_[1, rng.uniform(0.4, 1.2, length - 1)]
    return Fault(values, reasons.SPIKE)


def _shift(rng: Random, site: Site, sign: int) -> Fault:
    values = site.ahead[: int(log_uniform(rng, 8, 300))]
    return Fault(values + sign * _margin(rng, 1.1) * site.largest_step, reasons.LEVEL_SHIFT, abrupt=True)


def _surge(rng: Random, site: Site, sign: int) -> Fault:
    """A ragged rise or dip that builds over a few readings and then recovers."""
    rise = int(log_uniform(rng, 1, 12))
    values = site.ahead[: rise + int(log_uniform(rng, 3, 60))]
    step = np.arange(1, len(values) + 1)
    shape = np.minimum(np.minimum(step / rise, step[::-1] / log_uniform(rng, 1, len(values) / 2)), 1)
    shape *= np.exp(rng.uniform(0, 0.3) * autoregression(rng, len(values), 2))
    margin = _margin(rng, 1.1)
    values = values + sign * margin * site.largest_change(rise) * shape
    reason = reasons.SPIKE if len(values) < 8 else reasons.LEVEL_SHIFT
    return Fault(values, reason, int(rise / margin), abrupt=rise < _ONSET)


def _drift(rng: Random, site: Site, sign: int) -> Fault:
    length = min(int(log_uniform(rng, 30, 600)), len(site.past) // 3, len(site.ahead))
    margin = log_uniform(rng, 1.2, 3.5)
    ramp = np.arange(1, length + 1) / length
    values = site.ahead[:length] + sign * margin * site.largest_change(length) * ramp
    return Fault(values, reasons.DRIFT, int(0.8 * length / margin))


def _new_level(rng: Random, site: Site, sign: int) -> Fault | None:
    """A level never seen before, reached at once, in a while, or as slowly as a leak."""
    middle = np.nanmedian(site.past)
    extent = np.nanmax(sign * (site.past - middle))
    if extent < 0.2 * np.nanmax(np.abs(site.past - middle)) or extent == 0:
        return None
    rise = min(int(log_uniform(rng, 1, 1_500)) if chance(rng, 0.6) else 1, len(site.past) // 3)
    values = site.ahead[: rise + int(log_uniform(rng, 1, 60))]
    if len(values) <= rise:
        return None
    margin = log_uniform(rng, 1.2, 3)
    shift = middle + sign * extent * margin - values[rise - 1]
    values = values + shift * np.minimum(np.arange(1, len(values) + 1) / rise, 1)
    reason = reasons.SPIKE if len(values) < 8 else reasons.LEVEL_SHIFT if rise < 12 else reasons.DRIFT
    return Fault(values, reason, int(0.8 * rise / margin), abrupt=rise < _ONSET)


def _leak(rng: Random, site: Site, sign: int) -> Fault | None:
    """A slow and steady departure of a feed whose long-run level has been steady."""
    length = min(int(log_uniform(rng, 400, LONGEST)), len(site.ahead))
    if len(site.past) < 2 * length:
        return None
    slow = moving_mean(site.past, 200)
    usual = upper(slow - np.nanmedian(site.past), 1.0)
    margin = log_uniform(rng, 3, 10)
    ramp = sign * margin * usual * np.arange(1, length + 1) / length
    is_steady = 0 < usual < np.nanstd(site.past)
    return Fault(site.ahead[:length] + ramp, reasons.DRIFT, int(2.4 * length / margin)) if is_steady else None


def _stuck(rng: Random, site: Site, sign: int) -> Fault | None:
    """One value for far longer than any earlier run. A long rest at the feed's idle level is no fault."""
    longest = np.diff(np.flatnonzero(np.r_[True, site.steps != 0, True])).max()
    resting = site.past[-1] == np.nanmin(site.past) and longest > 3
    length = int(max(longest * log_uniform(rng, 2, 5) * (2 if resting else 1), log_uniform(rng, 20, 80)))
    if length > min(len(site.ahead), 500, len(site.past) // 2):
        return None
    return Fault(np.full(length, site.past[-1]), reasons.STUCK, max(int(1.5 * longest), 13))


def _noisier(rng: Random, site: Site, sign: int) -> Fault | None:
    values = site.ahead[: int(log_uniform(rng, 24, 200))]
    if chance(rng, 0.3):  # the feed's own movements grow
        slow = smoothed(np.r_[site.past[-1], values], log_uniform(rng, 4, 100))[1:]
        louder = slow + (values - slow) * log_uniform(rng, 2.5, 8)
        rough = np.mean(np.diff(louder) ** 2) > 1.5 * upper(moving_mean(site.steps**2, 24))
        return Fault(louder, reasons.NOISIER, 4) if rough else None
    usual = np.sqrt(upper(moving_mean(site.steps**2, 32), 0.99))
    noise = log_uniform(rng, 1.1, 4) * usual * rng.standard_normal(len(values))
    return Fault(values + noise, reasons.NOISIER, 3) if usual else None


def _quieter(rng: Random, site: Site, sign: int) -> Fault | None:
    values = np.r_[site.past[-1], site.ahead[: int(log_uniform(rng, 70, 250))]]
    if chance(rng, 0.6):  # a clogged line
        values = smoothed(values, log_uniform(rng, 3, 50))
    else:  # a lost gain
        values = values[0] + (values - values[0]) / log_uniform(rng, 3, 100)
    calmest = upper(moving_mean(np.abs(site.steps), 64), 0.001)
    return (
        Fault(values[1:], reasons.QUIETER, 24)
        if np.abs(np.diff(values[20:])).mean() < 0.6 * calmest
        else None
    )


def _out_of_season(rng: Random, site: Site, sign: int) -> Fault | None:
    """Readings that would be normal at another point of the period, or a cycle of the wrong shape."""
    period, past = site.period, site.past
    if period < 10 or len(past) < 3 * period:
        return None
    length = min(max(int(period * log_uniform(rng, 0.1, 0.9)), 4), 600, len(site.ahead))
    values, kind = site.ahead[:length], rng.integers(7)
    if kind <= 2:
        other = site.table[site.start - int(period * rng.uniform(0.15, 0.85)) :, site.channel][:length]
    elif kind == 3:
        other = values[::-1]
    elif kind == 4:
        other = np.interp(
            np.arange(length) * rng.choice([0.5, 0.7, 1.5, 2]), np.arange(len(site.ahead)), site.ahead
        )
    elif kind == 5:  # the peak fails to come, or is too large
        slow = smoothed(values, max(period / 50, 1))
        other = values + (rng.choice([0, 0, 0.3, 1.8]) - 1) * (slow - slow[0])
    else:
        other = values + sign * np.nanstd(past) * log_uniform(rng, 0.2, 1.5)
    step = np.arange(1, length + 1)
    blend = np.minimum(step / max(length * log_uniform(rng, 0.01, 0.35), 1), 1)
    change = (other - values) * blend
    usual = upper(
        moving_mean(np.abs(past[period:] - past[:-period]), length),
        max(1 - 4e-4 * length * max(1, 200 / period), 0.95),
    )
    if not np.abs(change).mean() > max(1.3 * usual, 0.4 * np.nanstd(past)):
        return None
    return Fault(
        values + change, reasons.OUT_OF_SEASON, int(np.argmax(np.abs(change) > 0.5 * np.abs(change).max()))
    )


def _wrong_day(rng: Random, site: Site, sign: int) -> Fault | None:
    """A working day that is idle, or a day off that is busy."""
    day, week = site.day, 7 * site.day
    if not 0 < 2.1 * week < site.start:
        return None
    column = site.table[:, site.channel]
    length = min(max(int(day * rng.uniform(0.3, 1)), 6), 600, len(site.ahead))
    values = site.ahead[:length]
    others = [column[site.start - back * day :][:length] for back in range(1, 7)]
    other = max(others, key=lambda other: np.abs(other - values).mean())
    past = column[max(site.start - 4 * week, 0) : site.start]
    usual = upper(moving_mean(np.abs(past[week:] - past[:-week]), length), 0.98)
    change = (other - values) * np.minimum(np.arange(1, length + 1) / (0.1 * length), 1)
    if not np.abs(change).mean() > 1.3 * usual:
        return None
    return Fault(
        values + change, reasons.OUT_OF_SEASON, int(np.argmax(np.abs(change) > 0.5 * np.abs(change).max()))
    )


def _misplaced_peak(rng: Random, site: Site, sign: int) -> Fault | None:
    """The sharpest peak of the last period comes again, at a point where none ever has."""
    period, past = site.period, site.past
    if period < 20 or len(past) < 5 * period:
        return None
    length = int(rng.integers(2, 10))
    first = len(past) - period + int(np.argmax(np.abs(site.steps[-period:])))
    change = (past[first:][:length] - past[first - 1]) if first + length <= len(past) else np.zeros(length)
    if not abs(change[0]) > 1.5 * upper(site.steps[period:] - site.steps[:-period], 0.999):
        return None
    nearby = [site.steps[-back * period - 8 :][:16] for back in range(1, 5)]
    is_quiet = np.abs(nearby).max() < 0.4 * abs(change[0])
    return Fault(site.ahead[:length] + change, reasons.OUT_OF_SEASON) if is_quiet else None


def _active_at_rest(rng: Random, site: Site, sign: int) -> Fault | None:
    """A drip: small movements at a time when the feed has been still in every earlier period."""
    period, length = site.period, int(log_uniform(rng, 30, 200))
    length = min(length, period // 4)
    if not 12 < length < len(site.ahead) or period > len(site.past) / 3:
        return None
    earlier = [
        site.steps[-back * period :][:length] for back in range(1, min(len(site.steps) // period, 7) + 1)
    ]
    size = np.nanstd(site.past) * log_uniform(rng, 0.1, 1.5)
    drips = size * (rng.random(length) < rng.uniform(0.1, 0.5))
    still = np.abs(earlier).mean(axis=1).max() < 0.2 * np.abs(np.diff(drips)).mean()
    return Fault(site.ahead[:length] + drips, reasons.OUT_OF_SEASON, 10) if still else None


def _broken_relation(rng: Random, site: Site, sign: int) -> Fault | None:
    """A channel leaves the others, gently enough that it looks normal by itself."""
    rows = site.table[max(site.start - 3_000, 0) : site.start]
    others = np.c_[np.delete(rows, site.channel, axis=1), np.ones(len(rows))]
    own = rows[:, site.channel]
    usual = upper(own - others @ np.linalg.lstsq(others, own)[0], 0.99)
    values = site.ahead[: int(log_uniform(rng, 30, 300))]
    if not usual < own.std():
        return None
    if chance(rng, 0.5):
        change = sign * usual * log_uniform(rng, 1.3, 6)
    else:  # it goes its own way, as it did at some earlier time
        change = own[rng.integers(max(len(own) - len(values), 1)) :][: len(values)]
        change = np.resize(change, len(values)) - values
    change = change * np.minimum(np.arange(1, len(values) + 1) / log_uniform(rng, 1, len(values)), 1)
    beyond = np.abs(change) > 1.3 * usual
    if beyond.sum() < 8 or np.abs(np.diff(change, prepend=0)).max() > site.largest_step:
        return None
    return Fault(values + change, reasons.BROKEN_RELATION, int(beyond.argmax()))


# These suit few feeds, so they are tried at every site, and the rarest twice.
RARE: tuple[Maker, ...] = (_active_at_rest, _active_at_rest, _wrong_day, _misplaced_peak)
# How often each other kind is tried. Those that often would not show are tried more.
_MAKERS: dict[Maker, float] = {
    _spike: 1.5,
    _shift: 1.2,
    _surge: 1.5,
    _drift: 1.6,
    _new_level: 1.2,
    _leak: 0.7,
    _stuck: 1.2,
    _noisier: 1.0,
    _quieter: 1.3,
    _out_of_season: 10.0,
}
