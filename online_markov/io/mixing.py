"""Signs that rows of several sensors are being read as one sensor's, which would be wrong in silence."""

import numpy as np
import polars as pl

from online_markov.io.base import InputError, show
from online_markov.io.columns import Columns, is_naming
from online_markov.io.sample import Sample

_WINDOW = 1_000  # rows that are weighed together
_FEWEST_TIED = 6  # rows, before equal times mean anything
_FEWEST_IN_TURN = 12  # rows, before a fixed order does
_FEWEST_AT_RANDOM = 30  # rows, before anything else does
_REPEATS = 3  # rows for each name, at the least
_ALTERNATING = 0.4  # share of rows on which the name changes; a status changes less often
_TIED = 0.8  # different times per row, below which many rows share a time
_NEARLY_ALL = 0.9  # of the rows, as some may be lost or repeated
_APART = 5  # steps between sensors are this many times those within one, if their levels differ
_SHORTEST_COUNTER = 8  # consecutive numbers that are taken for a counter that wraps, such as a packet's


class MixingCheck:
    """Watches the columns that could name sensors, for as long as the log lasts."""

    def __init__(self, sample: Sample, columns: Columns) -> None:
        self._sample = sample
        self._columns = columns
        self._rows = 0
        # Levels are compared in a column of readings that is not itself watched, if there is one.
        self._compared = int(np.argmin(np.isin(columns.value, columns.watched)))
        self._recent: list[np.ndarray] = []  # the last rows' keys, times, values and watched cells

    def check(self, cells: list[pl.Series], keys: np.ndarray, times: np.ndarray, values: np.ndarray) -> None:
        """Take the next rows, and raise an `InputError` if a watched column seems to name sensors.

        Parameters
        ----------
        cells
            The watched columns.
        keys, times, values
            Each row's key as a number, its time and its readings.
        """
        arrays = [keys, times, values[:, self._compared], *map(_as_codes, cells)]
        if self._recent:
            arrays = [np.concatenate(pair) for pair in zip(self._recent, arrays, strict=True)]
        self._recent = [array[-_WINDOW:].copy() for array in arrays]
        early = self._rows < _WINDOW
        self._rows += len(keys)
        varying = [
            (c, its)
            for c, its in zip(self._columns.watched, arrays[3:], strict=True)
            if its.min() < its.max()
        ]
        if not varying:
            return
        order = np.argsort(arrays[0], kind="stable")
        keys, times, values = (array[order] for array in arrays[:3])
        same_key = keys[1:] == keys[:-1]
        for column, names in varying:
            names = names[order]
            changes = same_key & (names[1:] != names[:-1])
            if not changes.any():
                continue
            # The busiest stretch is weighed, since a second sensor may start at any row.
            busiest = int(np.add.reduceat(changes, np.arange(0, len(changes), _WINDOW)).argmax())
            start = max(min(busiest * _WINDOW, len(keys) - _WINDOW), 0)
            rows = slice(start, start + _WINDOW)
            if _restarts(np.where(same_key, np.diff(times), 0), changes) or self._interleaved(
                column, early, keys[rows], names[rows], times[rows], values[rows]
            ):
                raise self._error(column)

    def _interleaved(
        self,
        column: int,
        early: bool,
        keys: np.ndarray,
        names: np.ndarray,
        times: np.ndarray,
        values: np.ndarray,
    ) -> bool:
        """Whether some rows, sorted by key, come from sensors that take turns."""
        count = len(keys)
        same_key = keys[1:] == keys[:-1]
        alternating = (same_key & (names[1:] != names[:-1])).sum() / max(same_key.sum(), 1)
        if count < _FEWEST_TIED or alternating <= _ALTERNATING:
            return False
        is_text = self._sample.kind(column) not in ("number", "epoch")
        naming = is_naming(self._sample.names[column])
        sensors = _distinct(keys, names)
        repeats = _REPEATS * sensors <= count
        if not np.isnan(times).any() and (stamps := _distinct(keys, times)) < _TIED * count:
            each_reports = repeats and _distinct(names) <= _REPEATS * count / stamps
            if (is_text or naming or each_reports) and _distinct(keys, times, names) > _NEARLY_ALL * count:
                return True
        if not repeats or count < _FEWEST_IN_TURN:
            return False
        in_turn = (
            alternating > _NEARLY_ALL
            and _distinct(keys[1:], names[:-1], names[1:]) <= 2 * sensors < count / 2
        )
        is_counter = not is_text and np.ptp(names) + 1 == _distinct(names) >= _SHORTEST_COUNTER
        if in_turn and (
            naming or is_text or (self._columns.long and not is_counter and count >= _FEWEST_AT_RANDOM)
        ):
            return True
        if count < _FEWEST_AT_RANDOM:
            return False
        unkeyed_text = early and is_text and self._columns.long and not self._columns.key
        return unkeyed_text or (naming and self._columns.long) or _levels_differ(keys, names, values)

    def _error(self, column: int) -> InputError:
        sample = self._sample
        key = self._columns.key
        return InputError(
            f"the rows seem to come from several sensors, named in {show(sample.label(column))}. "
            f"Say so with {sample.option('key', [*key, column])}. "
            f"If that column names no sensors, give {sample.option('key', key) or '--key none'}"
        )


def _as_codes(cells: pl.Series) -> np.ndarray:
    """Equal numbers for equal cells. A whole number stands for itself."""
    hashed = (pl.first().hash() // 4).cast(pl.Int64)
    whole = pl.first().cast(pl.Int32, strict=False)
    return cells.to_frame().select(pl.coalesce(whole, hashed)).to_series().to_numpy()


def _distinct(*columns: np.ndarray) -> int:
    order = np.lexsort(columns)
    return 1 + int(np.any([np.diff(column[order]) != 0 for column in columns], axis=0).sum())


def _restarts(steps: np.ndarray, changes: np.ndarray) -> bool:
    """Whether a column changes mostly where the time starts over, as it does where the next sensor begins."""
    against = min(steps < 0, steps > 0, key=np.sum)
    return bool(len(steps) > _REPEATS and 2 * (against & changes).sum() > changes.sum())


def _levels_differ(keys: np.ndarray, names: np.ndarray, values: np.ndarray) -> bool:
    """Whether the readings move far less between rows of one name than from each row to the next."""
    order = np.lexsort([names, keys])
    within = np.diff(values[order])[(np.diff(keys[order]) == 0) & (np.diff(names[order]) == 0)]
    between = np.diff(values)[np.diff(keys) == 0]
    within, between = (np.abs(steps[np.isfinite(steps)]) for steps in (within, between))
    return bool(len(within) and len(between) and 0 < _APART * within.mean() < between.mean())
