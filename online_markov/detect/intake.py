"""From readings as users give them to rows of numbers, and through a detector's core."""

import math
import reprlib
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from online_markov._core.local_time import as_local_time, as_local_times
from online_markov.detect import kinds, step, zones
from online_markov.detect.batch import Batch, common_length
from online_markov.detect.core import Core, run
from online_markov.detect.settings import Settings
from online_markov.detect.values import as_value, as_values, code_of, column_names
from online_markov.detect.verdict import UNJUDGED, Explanation


def run_one(
    core: Core, settings: Settings, x: Any, t: Any, mode: int, band: bool = False, explaining: bool = False
) -> Explanation | None:
    """Put one reading through the step, which leaves its verdict in `core.out`."""
    if t is None:
        _require_no_rate_per_time(settings)
        core.time[0, 0] = math.nan
    else:
        core.time[0, 0], core.time[1, 0] = as_local_time(t, settings.timezone)
        if core.former_offset is not None:
            zones.settle_change(core, core.time[0, 0], core.time[1, 0], zones.lack_zone([t], 1))
    if type(x) is not dict and (type(x) is float or not isinstance(x, Mapping)):
        x = {_sole_channel(core): x}
    if not settings.on and not x.keys() <= core.names.keys():
        return run_one(core, settings, _admit(core, settings, x, mode), t, mode, band, explaining)
    if not core.names:
        core.out[0] = UNJUDGED
        return None
    row, declared = core.row, settings.kind
    if declared.rest <= kinds.LEVEL and not declared.named:  # any float fits, which is the common case
        for name, i in core.names.items():
            value = x.get(name)
            row[0, i] = value if type(value) is float else as_value(value, kinds.LEVEL, name)
    else:
        checked = [as_value(x.get(name), declared[name], name) for name in core.names]
        for i, value in enumerate(checked):
            row[0, i] = code_of(core.codes[i], value, mode > step.JUDGE) if i in core.codes else value
    return core.run_one(mode, band, explaining)


def make_batch(core: Core, settings: Settings, values: Any, t: Any, band: bool) -> Batch:
    """Check many rows, and change nothing."""
    if isinstance(values, np.ndarray) and values.ndim == 2:
        values = dict(enumerate(values.T))
    given = column_names(values)
    columns: dict[Hashable, np.ndarray]
    if given is None:
        columns = {None: as_values(values, settings.kind[_sole_channel(core)], None)}
    elif names := [name for name in settings.on if name in given] if settings.on else given:
        columns = {name: as_values(values[name], settings.kind[name], name) for name in names}
    else:
        raise ValueError(f"there is no channel to watch among the columns {reprlib.repr(given)}")
    if t is None:
        _require_no_rate_per_time(settings)
    return Batch(columns, as_local_times(t, common_length(columns), settings.timezone), band, t)


def run_rows(core: Core, settings: Settings, batch: Batch, rows: np.ndarray, mode: int) -> None:
    """Put some rows of a batch through the step, which leaves their verdicts in the batch."""
    if core.former_offset is not None and len(timed := rows[~np.isnan(batch.times[0, rows])]):
        zones.settle_change(core, batch.times[0, timed[0]], batch.times[1, timed[0]], batch.lacks_zone)
    columns = {_sole_channel(core): batch.columns[None]} if None in batch.columns else batch.columns
    _add_channels(core, settings, columns)
    if takes_table(core, batch):
        return run_table([core], [rows], batch, mode)
    table = np.full((len(rows), len(core.names)), np.nan)
    for name, column in columns.items():
        i, own = core.names[name], column[rows]
        table[:, i] = [code_of(core.codes[i], label, True) for label in own] if i in core.codes else own
    out, times = batch.records[rows], np.ascontiguousarray(batch.times[:, rows])
    explanations = run([core], [np.arange(len(rows))], table, times, out, mode, batch.band)
    batch.records[rows] = out
    batch.explanations.update({int(rows[place]): why for place, why in explanations.items()})


def takes_table(core: Core, batch: Batch) -> bool:
    """Whether a core can run on a batch's table just as it is."""
    fits = core.ordered == batch.names or (batch.names == (None,) and len(core.ordered) == 1)
    return fits and bool(core.names) and core.former_offset is None and batch.table is not None


def run_table(cores: list[Core], rows: list[np.ndarray], batch: Batch, mode: int) -> None:
    """`run_rows` in one call, for cores that `takes_table` allows."""
    assert batch.table is not None
    batch.explanations.update(run(cores, rows, batch.table, batch.times, batch.records, mode, batch.band))


def _admit(core: Core, settings: Settings, x: Mapping[Any, Any], mode: int) -> Mapping[Any, Any]:
    """Deal with a reading that has new keys, and give one that has none."""
    for name, value in x.items():
        as_value(value, settings.kind[name], name)
    if mode > step.JUDGE:
        _add_channels(core, settings, x)
        return x
    if None in core.names and len(x) == 1:
        return {None: next(iter(x.values()))}
    return {name: x[name] for name in x if name in core.names}  # a new channel would be warming up


def _add_channels(core: Core, settings: Settings, names: Iterable[Hashable]) -> None:
    if core.add_channels(names):
        core.apply(settings)


def _require_no_rate_per_time(settings: Settings) -> None:
    if settings.false_alarm_rate[1]:
        raise ValueError("false_alarm_rate is per time, so readings need a time")


def _sole_channel(core: Core) -> Hashable:
    if len(core.ordered) > 1:
        raise ValueError(f"a bare number was given, but the channels are {reprlib.repr(core.ordered)}")
    return core.ordered[0]
