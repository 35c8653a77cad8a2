"""Why a row raised an alarm, read from the working space that the step left."""

import math
from collections.abc import Hashable, Sequence

import numpy as np

from online_markov._core.jit import Record
from online_markov.detect import catalogue, pooling, reasons, relations, tables
from online_markov.detect.verdict import Explanation, SummaryDensity

_LEAST_SHARE = 0.01  # of the evidence, below which a channel is left out
_MOST_RELATED = 4
_LEAST_COEFFICIENT = 0.2  # of the largest, below which a channel is not named as related
_STRETCHES = np.exp(np.arange(tables.NODES) / tables.NODES_PER_LOG)


def explain(
    verdict: Record,
    channels: np.ndarray,
    readings: np.ndarray,
    inverse: np.ndarray,
    names: Sequence[Hashable],
) -> Explanation:
    """The explanation of an alarm, just after the step has given its `verdict`."""
    index, reason = int(verdict["channel"]), int(verdict["reason"])
    by_rule = reason in (reasons.SILENT, reasons.BEYOND_LIMIT, reasons.RESET) or not readings["judged"][index]
    shares = {index: 1.0} if by_rule else _shares(readings, index)
    related = _related(inverse, index) if reason == reasons.BROKEN_RELATION and len(inverse) else []
    has_summaries = not by_rule and readings["present"][index]
    return Explanation(
        {names[i]: share for i, share in shares.items()},
        tuple(names[i] for i in related),
        {names[i]: float(readings["expected"][i]) for i in shares},
        _density(channels["tables"][index], readings[index]) if has_summaries else None,
    )


def _shares(readings: np.ndarray, index: int) -> dict[int, float]:
    evidence = readings["evidence"].tolist()
    parts = {i: pooling.share_of(evidence[i]) for i in np.flatnonzero(readings["judged"]).tolist()}
    least = _LEAST_SHARE * sum(parts.values())
    kept = sorted((i for i in parts if parts[i] >= least or i == index), key=lambda i: -parts[i])
    total = sum(parts[i] for i in kept)
    return {i: parts[i] / total for i in kept}


def _related(inverse: np.ndarray, index: int) -> list[int]:
    """The channels with the largest standardised coefficients in this one's regression."""
    levels = slice(relations.TERMS - 1, -1, relations.TERMS)
    sizes = np.abs(inverse[levels, levels][index])
    sizes[index] = 0.0
    largest = np.argsort(-sizes, kind="stable")[:_MOST_RELATED].tolist()
    return [i for i in largest if sizes[i] > _LEAST_COEFFICIENT * sizes.max()]


def _density(own: Record, reading: Record) -> SummaryDensity:
    ranking, description = reading["ranking"], reading["description"]
    k = int(np.argmin(np.where(ranking["known"] > 0, ranking["conditional"], math.inf)))
    summary = catalogue.SUMMARIES[k]
    context, row = catalogue.CONTEXTS[summary.context], description["classes"][summary.context]
    above = own["above"][k].astype(float)
    marginal = above[tables.OVERALL] / max(above[tables.OVERALL, 0], 1e-30)
    borrowed = tables.BACK_OFF * tables.STRIDE[k]
    return SummaryDensity(
        summary.name,
        summary.meaning,
        f"{context.name}: {context.classes[row]}",
        own["centre"][k] + tables.spread_of(own, description["units"], k) * (_STRETCHES - 2),
        (above[row] + borrowed * marginal) / (above[row, 0] + borrowed),
        marginal,
        float(description["values"][k]),
    )
