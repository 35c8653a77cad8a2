"""Numbers, times and names as people read them."""

import numpy as np

MEANINGS = {
    "spike": "A sudden jump that did not last.",
    "level shift": "The reading jumped and stayed there.",
    "drift": "The reading crept away from its usual level.",
    "stuck": "The same value came again and again.",
    "noisier": "The reading moved about more than usual.",
    "quieter": "The reading moved about less than usual.",
    "out of season": "A usual level, but at the wrong point of the cycle.",
    "broken relation": "Channels that usually move together did not.",
}
_LONGEST_LABEL = 60
_FINEST = -280  # a power of ten; a feed that has only ever read 0 has a band narrower still
_UNITS = {"days": 86_400, "h": 3_600, "min": 60, "s": 1}
# Plotly reads tags and entities in any label, and notebooks read $…$ as mathematics.
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "$": "&#36;"})


def label(name: object) -> str:
    """A user's name for something, safe to put in a Plotly figure."""
    text = str(name)
    return (text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…").translate(_ENTITIES)


def on_axis(x: object, timed: bool) -> np.ndarray:
    """Times go to Plotly as text, because it would shift numbers to the viewer's own zone."""
    x = np.asarray(x, np.float64)
    return np.rint(x * 1e3).astype("datetime64[ms]").astype(str) if timed else x


def when(x: float, timed: bool) -> str:
    return str(on_axis(x, True)).replace("T", " ").removesuffix(".000") if timed else f"{x:,.0f}"


def lasting(span: float, timed: bool) -> str:
    if span <= 0:
        return "1 reading"
    if not timed:
        return f"{span + 1:,.0f} readings"
    unit = next((unit for unit, seconds in _UNITS.items() if span >= 2 * seconds), "s")
    return f"{rough(span / _UNITS[unit])} {unit}"


def rough(number: float) -> str:
    return f"{number:,.0f}" if number >= 9.95 else f"{number:.2g}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + "s" * (number != 1)


def rounded_band(rows: np.ndarray | np.void) -> tuple[np.ndarray, np.ndarray]:
    """`low` and `high`, to three digits of the distance between them."""
    low, high = rows["low"], rows["high"]
    with np.errstate(all="ignore"):
        step = 10.0 ** np.maximum(np.floor(np.log10(high - low)) - 2, _FINEST)
        ends = (np.rint(low / step) * step, np.rint(high / step) * step)
    return np.where(np.isfinite(ends[0]), ends[0], low), np.where(np.isfinite(ends[1]), ends[1], high)


def expected(row: np.void) -> str:
    low, high = rounded_band(row)
    ends = dict.fromkeys(f"{end + 0:.12g}" for end in (low, high))  # one, if they read the same
    return " to ".join(ends) if np.isfinite(low) else "unknown"
