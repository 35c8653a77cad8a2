"""From the channels of a row to one piece of evidence."""

import math

from online_markov._core.jit import Record, inner
from online_markov.detect.severity import softplus

_OFFSET = 9.0  # evidence below minus this counts for next to nothing in a sum
# Evidence for each factor e in the number of channels. The highest of n is about this much times log(n)
# higher by chance. A fault that shows in all of them gets it back, and so do n copies of one.
_BREADTH = 1.8


@inner
def share_of(evidence: float) -> float:
    """A judged reading's part in the evidence of its row."""
    return softplus(evidence + _OFFSET)


@inner
def handicap(channels: int) -> float:
    """The evidence that a lone channel loses by being one of so many."""
    return _BREADTH * math.log(channels)


@inner
def pool(readings: Record) -> tuple[int, float]:
    """The oddest judged channel, or -1, and the evidence of the row."""
    oddest, count = -1, 0
    for i in range(len(readings)):
        if readings[i].judged:
            count += 1
            if oddest < 0 or readings[i].evidence > readings[oddest].evidence:
                oddest = i
    if count <= 1:
        return oddest, readings[max(oddest, 0)].evidence
    total = 0.0
    for i in range(len(readings)):
        if readings[i].judged:
            total += share_of(readings[i].evidence)
    breadth = total / share_of(readings[oddest].evidence)
    return oddest, readings[oddest].evidence + _BREADTH * math.log(breadth) - handicap(count)
