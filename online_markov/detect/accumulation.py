"""Evidence that builds up over readings, as in the Shiryaev-Roberts procedure for change points.

The head judges each reading by itself. A drift or a wrong day can stay just short of an alarm for dozens of
readings, which chance seldom does, so recent evidence counts towards the present reading's.
"""

import math

from online_markov._core.jit import Record, inner, layout

# Successive readings share their summaries, so their odds are not independent: their roots are summed.
_TEMPERATURE = 2.0
_MEMORY = 40.0  # readings
_WEIGHT = 5.0  # of the mean of recent roots, beside the present one
_LEAST = -7.0  # evidence below which a reading is ordinary, and neither gives nor takes any
_MOST = 1.0  # evidence that one reading may give, so that a spike leaves little behind
_MOST_GAIN = 4.0  # so that the evidence falls as soon as a fault is over
_TINY = 1e-9  # keeps the mean clear of slow denormal numbers

RECENT = layout(roots="f8")  # the fading mean of the roots of the odds


@inner
def accumulated(recent: Record, evidence: float) -> float:
    """A reading's evidence, with that of the readings before it."""
    if evidence <= _LEAST:
        return evidence
    gain = _TEMPERATURE * math.log1p(_WEIGHT * recent.roots * math.exp(-evidence / _TEMPERATURE))
    return evidence + min(gain, _MOST_GAIN, evidence - _LEAST)


@inner
def advance(recent: Record, evidence: float, restart: bool) -> None:
    """Move on past a reading that had this evidence by itself. As usual, the sum restarts after an alarm."""
    if restart:
        recent.roots = 0.0
        return
    root = math.exp(min(evidence, _MOST) / _TEMPERATURE) if evidence > _LEAST else _TINY
    recent.roots += (root - recent.roots) / _MEMORY
