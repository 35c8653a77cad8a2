"""Pairs whose state is several values: their clusters, the width of the cells, and the cap on memory."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from online_markov._core.jit import Direct, compiled_short, inlined
from online_markov._core.settings import Bounds
from online_markov.density.clusters.sums import ClusterSums
from online_markov.density.clusters.table import (
    FARTHEST_CELL,
    LARGEST_VARIANCE,
    ClusterArrays,
    Clusters,
    add_incoming,
    is_full,
)
from online_markov.density.counts import (
    FADED,
    FEWEST_STRAYS,
    FINEST_CELL,
    FIXED_BYTES,
    MOST_DROPPED,
    NARROWEST,
    STRAY_PAIRS,
    WIDEST,
    Counts,
    Resolution,
)
from online_markov.density.kernels import Kernel
from online_markov.density.tally import (
    BATCH,
    BATCHES,
    NOTHING_DUE,
    OUTSIDE,
    READING,
    UPKEEP_DUE,
    WEIGHT,
    count_pair,
    what_is_due,
)
from online_markov.state import State, conform, require

_WIDEST_CELL = 0.9  # bandwidths, while memory allows: the sums are then within 1% of their peak
_WIDEST_CELL_AT_CAP = 1.5  # bandwidths: beyond this, the bandwidth is widened with the cells
_COARSEN_RATIO = 2.5  # cells this many times finer than needed are doubled. Above 2, so as not to flip back.
_BATCH_CELL = 2  # the batches give only a variance, so their cells can be this many times as wide
_PAIRS_SHARE = 0.7  # of the memory. The batches have the rest.
_SPARE_SHARE = 0.08  # of the clusters may be added before they are sorted again. Each query reads all those.
_SPARE_CLUSTERS = 256  # so that a small table is not sorted too often
_FULL_AFTER_COARSENING = 0.75  # of the cap, so that it is not met again at once
_FULL_BEFORE_REFINING = 0.35  # of the cap: halving a cell may double the clusters
_STRAY_REGION = 16  # cells across the region in which a stray is alone


class ClusterCounts(Counts):
    """Pairs summarised by clusters. Cells are powers of two, about as wide as the bandwidths.

    A second table holds each state with the number of its batch in place of its reading.

    Parameters
    ----------
    order
        The number of values in a state.
    bounds, half_life
        As for `TransitionDensity`.
    memory
        The cap, in bytes.
    """

    def __init__(self, order: int, bounds: Bounds, half_life: float | None, memory: int) -> None:
        super().__init__(order, bounds, half_life)
        most = (memory - FIXED_BYTES) // Clusters.bytes_each(order + 1)
        self.most_pairs = int(_PAIRS_SHARE * most)
        self.most_batches = most - self.most_pairs
        cell = np.ones(order + 1)
        self.pairs = Clusters(cell, _SPARE_CLUSTERS)
        self.batches = Clusters(_batch_cell(cell), _SPARE_CLUSTERS)
        self.dropped_mass = 0.0

    def learn(self, state: list[float], reading: float) -> int:
        return self._learn(np.array([state]), np.array([reading]))[1]

    def learn_many(self, states: np.ndarray, readings: np.ndarray) -> int:
        return self._learn(states, readings)[0]

    def sums(self, kernel: Kernel, bandwidths: Sequence[float]) -> ClusterSums:
        return ClusterSums(self.tallies, self.pairs, self.batches, kernel, bandwidths)

    def bandwidth_limits(self) -> tuple[np.ndarray, np.ndarray]:
        least = self.pairs.cell / _WIDEST_CELL_AT_CAP if self.tally.n else np.zeros(self.order + 1)
        return np.maximum(least, NARROWEST), np.full(self.order + 1, WIDEST)

    def resolve(self, wanted: Resolution) -> None:
        widest = np.clip(_WIDEST_CELL * wanted.narrowest, FINEST_CELL, WIDEST)
        cell = self.pairs.cell
        is_unfit = cell < widest / _COARSEN_RATIO
        if self._fullness() < _FULL_BEFORE_REFINING:
            is_unfit |= cell > widest
        if not is_unfit.any():
            return
        cell = np.where(is_unfit, _power_of_two(widest), cell)
        if self.can_rebin:
            self.pairs = Clusters(cell, 1)
            self.batches = Clusters(_batch_cell(cell), 1)
            self.dropped_mass = 0.0
            self._add_log(self.logged)
        else:
            self._regroup(cell)
        self._tidy()

    def make_room(self) -> None:
        """Sort and grow the tables. At the cap, drop strays, or else widen the cells."""
        if self._fullness() >= 1:
            self._tidy()
        if is_full(self.pairs.arrays):
            self.pairs = _with_room(self.pairs, self.most_pairs)
        if is_full(self.batches.arrays):
            self.batches = _with_room(self.batches, self.most_batches)

    def state(self) -> State:
        return super().state() | {
            "cell": self.pairs.cell,
            "pairs": {"columns": self.pairs.columns, "capacity": self.pairs.capacity},
            "batches": {"columns": self.batches.columns, "capacity": self.batches.capacity},
            "dropped_mass": self.dropped_mass,
        }

    def restore(self, state: State) -> None:
        super().restore(state)
        cell = conform(state["cell"], "f8", (self.order + 1,))
        require(((cell >= FINEST_CELL) & (cell <= WIDEST)).all(), "cell")
        require((np.frexp(cell)[0] == 0.5).all(), "cell")
        self.dropped_mass = float(state["dropped_mass"])
        require(0 <= self.dropped_mass <= self._largest_mass, "mass")
        self.pairs = self._restore_table(state["pairs"], cell, self.most_pairs)
        self.batches = self._restore_table(state["batches"], _batch_cell(cell), self.most_batches)
        require(np.isin(self.batches.columns[self.order], np.arange(BATCHES)).all(), "batch")

    def _restore_table(self, state: State, cell: np.ndarray, most: int) -> Clusters:
        axes = len(cell)
        used = state["columns"].shape[1]
        require(isinstance(state["capacity"], int) and used < state["capacity"] <= most, "capacity")
        columns = conform(state["columns"], "f8", (2 * axes + 1, used))
        self._check_pairs(columns[[*range(axes), -1]], "cluster")
        require(((columns[axes:-1] >= 0) & (columns[axes:-1] <= LARGEST_VARIANCE)).all(), "cluster")
        clusters = Clusters(cell, state["capacity"]).add(columns)
        require(len(clusters) == used, "cluster")
        return clusters

    def _learn(self, states: np.ndarray, readings: np.ndarray) -> tuple[int, int]:
        tables = self.pairs.arrays, self.batches.arrays
        return _learn_many.call(self.tallies, *tables, self.log, self.sample, states, readings)

    def _divide_counts(self, weight: float) -> None:
        self.pairs.weights[:] /= weight
        self.batches.weights[:] /= weight
        self.dropped_mass /= weight
        self.pairs = self.pairs.without(self.pairs.weights < FADED)
        self.batches = self.batches.without(self.batches.weights < FADED)

    def _renumber_batches(self, numbers: np.ndarray) -> None:
        batches = self.batches.columns[self.order]
        batches[:] = numbers[batches.astype(int)]
        self.batches = self.batches.regrouped(self.batches.cell)

    def _joined(self, other: Self) -> Self:
        # A shard that still has its whole log is clustered afresh, on the lattice of the other.
        guest, host = sorted((self, other), key=lambda part: (not part.can_rebin, len(part.pairs)))
        host.most_pairs = self.most_pairs
        host.most_batches = self.most_batches
        if guest.can_rebin:
            host._add_log(guest.logged)
            host._extend_log(guest)
        else:
            cell = np.maximum(host.pairs.cell, guest.pairs.cell)
            host.pairs = host.pairs.regrouped(cell, guest.pairs)
            host.batches = host.batches.regrouped(_batch_cell(cell), guest.batches)
            host.dropped_mass += guest.dropped_mass
        host._tidy()
        return host

    def _add_log(self, log: np.ndarray) -> None:
        """Add logged pairs, each as a cluster with no variance."""
        no_variance = np.zeros((self.order + 1, log.shape[1]))

        def extended(clusters: Clusters, last_axis: np.ndarray) -> Clusters:
            columns = np.hstack(
                [clusters.columns, np.vstack([log[:READING], last_axis, no_variance, log[WEIGHT]])]
            )
            return Clusters(clusters.cell, columns.shape[1] + 1).add(columns)

        self.pairs = extended(self.pairs, log[READING])
        self.batches = extended(self.batches, log[BATCH])

    def _fullness(self) -> float:
        """The share of its cap that the fuller table takes."""
        return max(len(self.pairs) / self.most_pairs, len(self.batches) / self.most_batches)

    def _regroup(self, cell: np.ndarray) -> None:
        self.pairs = self.pairs.regrouped(cell)
        self.batches = self.batches.regrouped(_batch_cell(cell))

    def _tidy(self) -> None:
        """Bring both tables under their caps, and sort them with room to spare."""
        if self._fullness() >= 1:
            self._drop_strays()
            while self._fullness() > _FULL_AFTER_COARSENING and self.pairs.cell.min() < WIDEST:
                self._coarsen()
        self.pairs = _with_room(self.pairs, self.most_pairs)
        self.batches = _with_room(self.batches, self.most_batches)

    @np.errstate(over="ignore")
    def _coarsen(self) -> None:
        """Widen the cells along the axis on which the clusters take the most of them."""
        cell = self.pairs.cell.copy()
        occupied = [np.unique(numbers) for numbers in self.pairs.cell_numbers(1)]
        axis = np.where(cell < WIDEST, [len(numbers) for numbers in occupied], 0).argmax()
        # Doubling would join few clusters if most are further apart, so the cells take the usual gap at once.
        gaps = np.sort(np.diff(occupied[axis]))
        gap = max(gaps[len(gaps) // 4], 2) if len(gaps) else FARTHEST_CELL
        cell[axis] = min(cell[axis] * _power_of_two(gap), WIDEST)
        self._regroup(cell)

    def _drop_strays(self) -> None:
        least_mass = STRAY_PAIRS * self.tally.weight
        strays = _mass_around(self.pairs) < least_mass
        dropped = self.dropped_mass + float(self.pairs.weights[strays].sum())
        if strays.mean() > FEWEST_STRAYS and dropped < (self.order + 1) * MOST_DROPPED * self.tally.mass:
            self.pairs = self.pairs.without(strays)
            self.batches = self.batches.without(_mass_around(self.batches) < least_mass)
            self.dropped_mass = dropped


def _power_of_two(most: Any) -> Any:
    """The greatest power of two up to each value."""
    return np.ldexp(0.5, np.frexp(most)[1])


def _batch_cell(cell: np.ndarray) -> np.ndarray:
    return np.r_[_BATCH_CELL * cell[:-1], 1.0]


def _with_room(clusters: Clusters, most: int) -> Clusters:
    """A sorted copy, with spare columns as far as the cap allows."""
    used = len(clusters)
    return clusters.sorted(max(min(used + int(_SPARE_SHARE * used) + _SPARE_CLUSTERS, most), used + 1))


def _mass_around(clusters: Clusters) -> np.ndarray:
    """For each cluster, the weight of all those in its region."""
    _, regions = np.unique(clusters.cell_numbers(_STRAY_REGION), axis=1, return_inverse=True)
    return np.bincount(regions, clusters.weights)[regions]


@inlined
def _add_point(clusters: ClusterArrays, state: np.ndarray, last_axis: float, weight: float) -> None:
    for row in range(len(clusters.incoming)):
        clusters.incoming[row] = state[row] if row < len(state) else 0.0
    clusters.incoming[len(state)] = last_axis
    clusters.incoming[-1] = weight
    add_incoming(clusters)


@Direct
@compiled_short
def _learn_many(
    tallies: np.ndarray,
    pairs: ClusterArrays,
    batches: ClusterArrays,
    log: np.ndarray,
    sample: np.ndarray,
    states: np.ndarray,
    readings: np.ndarray,
) -> tuple[int, int]:
    """Learn pairs until upkeep is due. Gives the number taken, and what the last of them made due."""
    tally = tallies[0]
    due = NOTHING_DUE
    for i in range(len(readings)):
        if count_pair(tally, log, sample, states[i], readings[i]):
            is_inside = tally.low <= readings[i] <= tally.high
            _add_point(pairs, states[i], readings[i] if is_inside else OUTSIDE, tally.weight)
            _add_point(batches, states[i], float(tally.batch), tally.weight)
            due = what_is_due(tally, is_full(pairs) or is_full(batches))
            if due == UPKEEP_DUE:
                return i + 1, due
    return len(readings), due
