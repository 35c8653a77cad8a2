"""Cells for the page's tables. A cell is its text, or a pair of its text and the number to sort it by."""

import math

from online_markov.plot.feed import Feed

Cell = str | tuple[str, float | None]

BLANK: Cell = ("", None)


def number(text: str, order: float) -> Cell:
    """A cell that sorts by `order`. One with no finite number sorts last."""
    return text, float(order) if math.isfinite(order) else None


def counted(count: int) -> Cell:
    """A whole number."""
    return f"{count:,}", count


def severity(score: float) -> Cell:
    """An incident's peak score."""
    return number(f"{score:.1f}", round(score, 3))


def moment(x: float, feed: Feed) -> Cell:
    """A time, or a reading's number."""
    return number(feed.when(x), x)
