"""A detector's core as saved state, and back. docs/state.md lists the parts."""

import numpy as np

from online_markov.detect import catalogue, channel, kinds, lessons, reasons, relations, states, step, tables
from online_markov.detect.core import Core, recent_history, replay
from online_markov.detect.settings import MOST_CHANNELS
from online_markov.predictor.settings import ENGINE_RANGES, check_engine
from online_markov.state import State, conform, require
from online_markov.state.records import (
    MAYBE_INFINITE,
    MAYBE_UNKNOWN,
    NOT_NEGATIVE,
    POSITIVE,
    Range,
    Ranges,
    pack_records,
    unpack_records,
)

_RANGES: dict[str, Range] = {
    **ENGINE_RANGES,
    **dict.fromkeys(("waiting", "meter.last", "last_time", "offset", "time", "magnitude"), MAYBE_UNKNOWN),
    **dict.fromkeys(("start_time", "peak_time", "end_time"), MAYBE_UNKNOWN),
    **dict.fromkeys(("guard.low", "guard.high", "muted_until", "farthest_before"), MAYBE_INFINITE),
    **dict.fromkeys(
        ("above", "histogram", "tables.weight", "transitions", "variance", "severity"), NOT_NEGATIVE
    ),
    "history.offset": (-1e30, 1e30),
    "widths": POSITIVE,
    "likeness.reason": (0, len(reasons.REASONS) - 1),
    "meter.declared": (kinds.AUTO, kinds.STATE),
    "meter.kind": (kinds.LEVEL, kinds.STATE),
    "label": (0, states.MOST_LABELS),
    "peak_class": (0, catalogue.CLASSES - 1),
    "waiting_class": (0, catalogue.CLASSES - 1),
}
_DAY = 86_400  # seconds; no zone is that far from UTC
_PARTS = {
    "detector": step.DETECTOR,
    "channels": channel.CHANNEL,
    "labels": states.STATES,
    "lessons": lessons.LESSON,
}
_CHECKS = {name: Ranges(dtype, _RANGES) for name, dtype in _PARTS.items()}
# Records hold reasons and summaries by number, so the names are saved for a later version to map them.
_VOCABULARY = {"reasons": "/".join(reasons.REASONS), "summaries": "/".join(catalogue.INDEX)}


def save(core: Core) -> State:
    """All that a core has learned."""
    return {
        "names": tuple(core.names),
        "codes": {index: tuple(codes) for index, codes in core.codes.items()},
        "vocabulary": _VOCABULARY,
        "inverse": core.inverse,
        "former_offset": core.former_offset,
        **{name: pack_records(getattr(core, name)) for name in _PARTS},
    }


def restore(core: Core, state: State) -> None:
    """Fill a new core with saved state, and refuse any that compiled code could not run safely."""
    names = state["names"]
    require(len(set(names)) == len(names) <= MOST_CHANNELS, "channel names")
    require(tuple(core.names) in ((), names), "channel names")
    if "partial" in state:
        _complete(core, state["partial"], len(names))
    else:
        require(state["vocabulary"] == _VOCABULARY, "list of reasons or summaries")
        for name, dtype in _PARTS.items():
            setattr(core, name, unpack_records(state[name], dtype))
        core.inverse = conform(state["inverse"], np.float64, (relations.size_for(len(names)),) * 2)
        core.codes = {i: {label: code for code, label in enumerate(own)} for i, own in state["codes"].items()}
    core.names = {name: i for i, name in enumerate(names)}
    core.former_offset = offset = state.get("former_offset")
    require(offset is None or abs(offset) < _DAY, "offset of the former zone")
    _check(core)
    core.refresh()


def _check(core: Core) -> None:
    count = len(core.names)
    require(len(core.detector) == 1 and len(core.channels) == count, "number of records")
    for name, ranges in _CHECKS.items():
        ranges.check(getattr(core, name))
    require(np.isfinite(core.inverse).all(), "relations")
    log, knots = core.detector["log"], core.detector["calibration"]["knots"][0]
    require((knots[1:] > knots[:-1]).all(), "calibration")
    require(
        max(log["event"]["likeness"]["channel"][0], log["ring"]["likeness"]["channel"].max()) < max(count, 1),
        "channel",
    )
    require(0 <= core.detector["bursting"][0] < max(count, 1), "channel")
    require(not log["event"]["active"][0] or log["event"]["likeness"]["reason"][0] > 0, "event")
    taught = core.lessons["likeness"]
    require(
        not len(taught) or ((taught["channel"] < max(count, 1)) & (taught["reason"] > 0)).all(), "feedback"
    )
    of_states = np.flatnonzero(core.channels["meter"]["kind"] == kinds.STATE).tolist()
    require(core.codes.keys() == set(of_states), "labels")
    for i in of_states:
        require(
            core.channels["labels"][i] < len(core.labels) and len(core.codes[i]) < states.MOST_LABELS,
            "labels",
        )


def _complete(core: Core, partial: State, count: int) -> None:
    """Make a whole core from the parts that an older format had, and learn the rest from its history."""
    engines = conform(partial["engines"], channel.CHANNEL["engine"], (count,))
    check_engine(engines)
    if count:
        histories = [recent_history(engine) for engine in engines]
        times = max((times for _, times in histories), key=len)
        table = np.full((len(times), count), np.nan)
        for i, (values, _) in enumerate(histories):
            table[len(times) - len(values) :, i] = values
        warmed = replay(table, times, core.period, kinds.AUTO)
        core.channels, core.inverse = warmed.channels, warmed.inverse
        core.detector["calibration"] = warmed.detector["calibration"]
    # Other kinds keep the predictor that their history gave, since the old one saw their raw values.
    for i in np.flatnonzero(core.channels["meter"]["kind"] == kinds.LEVEL).tolist():
        core.channels["engine"][i] = engines[i]
        for name, law in partial["summaries"].items():
            _carry(core.channels[i].tables, catalogue.INDEX[name], {key: law[key][i] for key in law})
    _overlay(core.channels, partial["channels"])
    _overlay(core.detector, partial["detector"])


def _carry(own: np.record, k: int, law: State) -> None:
    """Replace a summary's p_n by an older one that rests on more readings. Its t_n starts from that."""
    if not law["counts"].sum() > own.above[k, tables.OVERALL, 0]:
        return
    require(all(np.isfinite(numbers).all() for numbers in law.values()), "summary")
    own.above[k] = 0.0
    own.centre[k] = law["centre"]
    own.spread[k] = law["spread"]
    own.weight[k] = law["counts"].sum()
    places = tables.NODES_PER_LOG * np.log(np.maximum(law["scores"] + 2, 1.0))
    own.above[k, tables.OVERALL] = law["counts"] @ tables.kernel(places)


def _overlay(records: np.ndarray, fields: State) -> None:
    for name, value in fields.items():
        if isinstance(value, dict):
            _overlay(records[name], value)
        else:
            records[name] = conform(value, records[name].dtype, records[name].shape)
