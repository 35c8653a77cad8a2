"""From the channels of a row to one piece of evidence, and to one score."""

import math

from online_markov._core.jit import Record, inner, layout

_OFFSET = 6.0  # evidence below minus this counts for next to nothing in a sum
# Evidence for each factor e in the number of channels. The highest of n independent ones is about this much
# times log(n) higher by chance. A fault that shows in all of them gets it back, and so do n copies of one.
_BREADTH = 1.7
_SCORE_OFFSET = 4.0
_SCORE_MEMORY = 8.0  # readings

SMOOTHING = layout(recent="f8")


@inner
def share_of(evidence: float) -> float:
    """A judged reading's part in the evidence of its row."""
    return _softplus(evidence + _OFFSET)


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
    return oddest, readings[oddest].evidence + _BREADTH * math.log(breadth / count)


@inner
def score(smoothing: Record, readings: Record) -> tuple[float, float]:
    """The score of a row that has a judged reading, and what `smoothing.recent` becomes after it."""
    total = 0.0
    for reading in readings:
        if reading.judged:
            total += _softplus(reading.severity + _SCORE_OFFSET) + reading.excess
    recent = smoothing.recent + (total - smoothing.recent) / _SCORE_MEMORY
    return recent, recent


@inner
def _softplus(x: float) -> float:
    return x if x > 30 else math.log1p(math.exp(max(x, -30.0)))
