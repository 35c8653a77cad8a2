"""Numbers, times, names and reasons as people read them."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from online_markov.plot.style import on_axis

MEANINGS = {
    "spike": "A sudden rise or drop. It may last for one reading, or for many before the level returns.",
    "level shift": "The reading jumped to a new level and held it for some time.",
    "drift": "The reading crept away from its usual level.",
    "stuck": "The same value came again and again, for longer than usual.",
    "noisier": "The reading moved about more than usual.",
    "quieter": "The reading moved about less than usual.",
    "out of season": "The reading would be usual at another point of the day, week or cycle, but not here.",
    "broken relation": "Channels that usually move together did not.",
    "silent": "No readings came for far longer than usual.",
    "beyond limit": "The reading passed a limit that was set for it.",
    "unusual transition": "One state followed another that it seldom or never follows.",
    "unusual dwell": "A state lasted for an unusual time.",
    "reset": "A counter fell back, as it does when its device restarts.",
}

_LONGEST_LABEL = 60  # characters; a longer one would crowd out its figure
_LEAD_IN = 6  # characters shown before the place where two long names first differ
_FINEST_POWER = -280  # of ten; a feed that has only ever read 0 has a band narrower still
_NARROWEST_BAND = 1e-3  # of the usual width: the many digits of a narrower one would only swell a page
_SMALLEST_SPELT_OUT = -8  # a power of ten; "1 in 1,000,000,000" is too long for a label
_SECONDS_IN = {"days": 86_400, "h": 3_600, "min": 60, "s": 1}
# Plotly reads tags and entities in any label, and notebooks read $…$ as mathematics.
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "$": "&#36;"})


def escape(text: str) -> str:
    """Text that a Plotly figure will show as it is."""
    return text.translate(_ENTITIES)


def label(name: object) -> str:
    """A user's name for something, short enough and safe to put in a Plotly figure."""
    return escape(_shorten(str(name), _LONGEST_LABEL))


def labels(names: Iterable[object], longest: int = _LONGEST_LABEL) -> list[str]:
    """`label` for several names. Those that would look alike show the place where they differ."""
    texts = [str(name) for name in names]
    alike = defaultdict(set)
    for text in texts:
        alike[_shorten(text, longest)].add(text)
    shown = []
    for text in texts:
        short = _shorten(text, longest)
        if others := alike[short] - {text}:
            shared = max(_shared_start(text, other) for other in others)
            short = _shorten("…" + text[max(shared - _LEAD_IN, 0) :], longest)
        shown.append(escape(short))
    return shown


def _shared_start(text: str, other: str) -> int:
    """The number of characters with which two texts begin alike."""
    differences = (i for i, (a, b) in enumerate(zip(text, other, strict=False)) if a != b)
    return next(differences, min(len(text), len(other)))


def _shorten(text: str, longest: int) -> str:
    """Cut from the middle, since names such as paths and tags mostly differ at their ends."""
    half = (longest - 1) // 2
    return text if len(text) <= longest else f"{text[:half]}…{text[-half:]}"


def when(x: float, timed: bool) -> str:
    """A time, or a reading's number."""
    return str(on_axis(x, True)).replace("T", " ").removesuffix(".000") if timed else f"{x:,.0f}"


def time_without_date(seconds: float) -> str:
    """A time of day or an elapsed time, as in "10:30:00" or "day 2, 10:30:00"."""
    days = int(seconds // _SECONDS_IN["days"])
    clock = when(seconds, timed=True).partition(" ")[2]
    return f"day {days + 1}, {clock}" if days else clock


def duration(span: float, timed: bool) -> str:
    """A number of seconds in a fitting unit, or a number of readings."""
    if not timed:
        return count(round(span), "reading")
    unit = next((unit for unit, seconds in _SECONDS_IN.items() if span >= 2 * seconds), "s")
    return f"{rough(span / _SECONDS_IN[unit])} {unit}"


def lasting(span: float, timed: bool) -> str:
    """How long a run of readings lasted, given the distance from its first to its last."""
    if span <= 0:
        return "1 reading"
    return duration(span if timed else span + 1, timed)


def rough(number: float) -> str:
    """A positive number, to two digits or to the nearest whole one."""
    return f"{number:,.0f}" if round(number, 1) >= 10 else f"{number:.2g}"


def chance(alarms: float) -> str:
    """An expected number of alarms. The digits of a tiny one would be false precision."""
    return "under 0.01" if 0 < alarms < 0.01 else rough(alarms)


def count(number: int, noun: str) -> str:
    """A number and its noun, as in "1 alarm" or "1,200 alarms"."""
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def reading(value: float) -> str:
    """A reading with all the digits that a log is likely to have given it."""
    return f"{value + 0:.12g}" if np.isfinite(value) else "none"  # adding 0 turns -0 into 0


def estimate(value: float) -> str:
    """A number that was worked out, to three digits."""
    return reading(float(f"{value:.3g}"))


def share(power: float) -> str:
    """A share that is a power of ten, as in "1 in 100"."""
    if power == 0:
        return "all"
    return f"1 in {10**-power:,.0f}" if power >= _SMALLEST_SPELT_OUT else f"1e{power:.0f}"


def rounded(values: np.ndarray | float, scale: np.ndarray | float) -> np.ndarray:
    """Estimates, without the digits that are finer than a hundredth of `scale`."""
    with np.errstate(all="ignore"):
        power = np.maximum(np.floor(np.log10(scale)) - 2, _FINEST_POWER)
        # Dividing by 100 gives the float nearest to a decimal, and multiplying by 0.01 may not.
        factor = 10.0 ** np.abs(power)
        result = np.where(power < 0, np.rint(values * factor) / factor, np.rint(values / factor) * factor)
    return np.where(np.isfinite(result), result, values)


def rounded_band(low: np.ndarray | float, high: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
    """The ends of bands, to three digits of the distance between them."""
    with np.errstate(all="ignore"):
        width = np.asarray(np.subtract(high, low))
    if len(known := width[np.isfinite(width)]):
        width = np.maximum(width, _NARROWEST_BAND * np.median(known))
    return rounded(low, width), rounded(high, width)


def band(low: float, high: float) -> str:
    """An expected range, as in "19.2 to 20.8". It is one number if both ends read the same."""
    if not np.isfinite(low):
        return "unknown"
    return " to ".join(dict.fromkeys(reading(float(end)) for end in rounded_band(low, high)))


def listed(names: list[str]) -> str:
    """Names as in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
