"""Pairs whose state is one value: the lattice that they are binned on, and the cap on its memory."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from online_markov._core.jit import Direct, Record, compiled_short, inlined
from online_markov._core.settings import Bounds
from online_markov.density.counts import (
    COARSEST_CELL,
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
from online_markov.density.grid.sums import MOST_CELLS, TileSums
from online_markov.density.grid.tiles import (
    MARGIN,
    OWNED,
    REACH,
    SIDE,
    TILE_BYTES,
    Placed,
    TileArrays,
    Tiles,
    add_placed,
    is_full,
    place_pair,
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

# Halving the cells does not sharpen the pairs that are already binned, so those limit the bandwidth.
_OCTAVES = 8  # halvings for which the mass binned before each is remembered
_FEWEST_CELLS = 1.85  # the least bandwidth that reads accurately, in the cells that a pair was binned with
_FULL_SAY = 0.35  # the share of the pairs that holds the bandwidth to that limit in full
_NO_SAY = 0.1  # a group smaller than this fraction of that share is ignored
_MOST_AHEAD = 16  # cells in the least bandwidth, beyond which finer cells gain nothing

_STEADY_CELLS = 0.8  # of the usual cells in a bandwidth: enough when it will not shrink before a review
_REBIN_RATIO = 2.4  # cells this many times finer than needed are widened by binning afresh,
_COARSEN_RATIO = 3  # or, once that is impossible, by doubling them, which is harder to undo
_FINEST_BY_LEVEL = 2.0**-56  # of a typical reading, which then lies well within the lattice's reach
_FULL_AFTER_COARSENING = 0.75  # of the cap, so that it is not met again at once
_FULL_AFTER_REFINING = 0.6  # of the cap, so that it does not undo the refinement at once
_SPARE_TILES = 8  # beyond twice those in use, so that a young grid is not regrown at every pair
_BULK = 0.05  # of the mean tile's mass: lighter tiles are not part of the bulk
_RIPPLE = 1e6  # bounds how far repeated refining can raise a count above the true mass


class TileCounts(Counts):
    """Pairs binned with cubic B-splines. Cells follow the bandwidths by factors of two, unless pinned.

    Parameters
    ----------
    bounds, half_life
        As for `TransitionDensity`.
    memory
        The cap, in bytes.
    pinned_cell
        The cell of a grid that the user has pinned to the bounds, or None.
    pins_state
        Whether that grid serves the state too, which it cannot if the state is another quantity.
    """

    def __init__(
        self,
        bounds: Bounds,
        half_life: float | None,
        memory: int,
        pinned_cell: float | None,
        pins_state: bool,
    ) -> None:
        super().__init__(1, bounds, half_life)
        self.most_tiles = (memory - FIXED_BYTES) // TILE_BYTES
        self.pinned = np.array([pins_state, True]) & (pinned_cell is not None)
        origin = 0.0 if pinned_cell is None else bounds[0]
        self.tiles = Tiles(origin, np.full(2, pinned_cell or 1.0), _SPARE_TILES)
        self.coarser_mass = np.zeros((2, _OCTAVES))  # for each axis, binned with cells 2, 4... times as wide
        self.fewest_cells = np.ones(2)  # in a bandwidth, as of the last change to the cells
        self.dropped_mass = 0.0

    def learn(self, state: float, reading: float) -> int:
        return _learn_one.call(self.tallies, self.tiles.arrays, self.log, self.sample, state, reading)

    def learn_many(self, states: np.ndarray, readings: np.ndarray) -> int:
        return _learn_many(self.tallies, self.tiles.arrays, self.log, self.sample, states.ravel(), readings)

    def sums(self, kernel: Kernel, bandwidths: Sequence[float]) -> TileSums:
        return TileSums(self.tallies, self.tiles, kernel, bandwidths)

    def bandwidth_limits(self) -> tuple[np.ndarray, np.ndarray]:
        cell = self.tiles.cell
        least = np.minimum(cell, WIDEST / self.fewest_cells) * self.fewest_cells
        most = np.minimum(cell, WIDEST / MOST_CELLS) * MOST_CELLS
        if self.tally.n:
            return least, most
        return np.where(self.pinned, least, NARROWEST), np.where(self.pinned, most, WIDEST)

    def resolve(self, wanted: Resolution) -> None:
        is_steady = not wanted.shrinking and not self.can_rebin
        cells = wanted.kernel.cells_per_bandwidth * (_STEADY_CELLS if is_steady else 1)
        cell = np.maximum(wanted.narrowest / cells, wanted.widest / (MOST_CELLS / 4))
        cell = np.maximum(cell, abs(wanted.level) * _FINEST_BY_LEVEL)
        if not self.can_rebin:
            ahead = np.minimum(self._find_fewest_cells(), _MOST_AHEAD)
            cell = np.maximum(cell, self.tiles.cell / _MOST_AHEAD * ahead)
        cell = np.where(self.pinned, self.tiles.cell, np.clip(cell, 2 * FINEST_CELL, COARSEST_CELL))
        if ((cell < self.tiles.cell) | (cell >= _REBIN_RATIO * self.tiles.cell)).any():
            if self.can_rebin:
                self._rebin(cell)
            else:
                self._resample(cell)
        self.fewest_cells = self._find_fewest_cells()

    def make_room(self) -> None:
        """Grow the pool. At the cap, drop strays, or else widen the cells."""
        used = len(self.tiles)
        if used + 2 <= self.tiles.capacity <= min(4 * used + _SPARE_TILES, self.most_tiles):
            return
        if used + 2 > self.most_tiles:
            self._drop_strays()
            while (
                len(self.tiles) > _FULL_AFTER_COARSENING * self.most_tiles
                and self.tiles.cell.min() < COARSEST_CELL / 2
            ):
                self._coarsen(self._finer_axis())
                self.fewest_cells = self._find_fewest_cells()
        self.tiles = self.tiles.resized(self._capacity(len(self.tiles)))

    def tile_masses(self) -> np.ndarray:
        """The pairs in each tile, in units of the newest."""
        return np.abs(self.tiles.counts).sum(axis=(1, 2)) / self.tally.weight

    def state(self) -> State:
        return super().state() | {
            "cell": self.tiles.cell,
            "keys": self.tiles.keys,
            "counts": self.tiles.counts,
            "coarser_mass": self.coarser_mass,
            "fewest_cells": self.fewest_cells,
            "dropped_mass": self.dropped_mass,
        }

    def restore(self, state: State) -> None:
        super().restore(state)
        self.coarser_mass = conform(state["coarser_mass"], "f8", (2, _OCTAVES))
        self.dropped_mass = float(state["dropped_mass"])
        masses = np.r_[self.dropped_mass / _RIPPLE, self.coarser_mass.ravel()]
        require(((masses >= 0) & (masses <= self._largest_mass)).all(), "mass")
        self.fewest_cells = conform(state["fewest_cells"], "f8", (2,))
        require(((self.fewest_cells >= 1) & (self.fewest_cells <= 2 * MOST_CELLS)).all(), "bandwidth")

        cell = conform(state["cell"], "f8", (2,))
        require(((cell >= FINEST_CELL) & (cell <= COARSEST_CELL)).all(), "cell")
        require((np.frexp(cell)[0] == np.frexp(self.tiles.cell)[0]).all(), "cell")
        require((cell >= self.tiles.cell)[self.pinned].all(), "cell")
        used = len(state["keys"])
        require(used + 2 <= self.most_tiles, "grid")
        keys = conform(state["keys"], "i8", (used, 2))
        farthest = 2 * (
            np.minimum(REACH // OWNED, 2 * COARSEST_CELL / np.maximum(cell, 1)).astype(np.int64) + 3
        )
        near = (keys >= -farthest) & (keys <= farthest)
        require((near[:, 0] & (near[:, 1] | (keys[:, 1] == MARGIN))).all(), "tile")
        counts = conform(state["counts"], "f8", (used, SIDE, SIDE))
        require((np.abs(counts) <= _RIPPLE * self._largest_mass).all(), "counts")
        self.tiles = Tiles(self.tiles.origin, cell, self._capacity(used)).add(keys, counts)
        require(len(self.tiles) == used, "tile")

    def _divide_counts(self, weight: float) -> None:
        self.tiles.counts[:] /= weight
        self.coarser_mass /= weight
        self.dropped_mass /= weight
        if (faded := self.tile_masses() < FADED).any():
            self.tiles = self.tiles.without(faded)

    def _renumber_batches(self, numbers: np.ndarray) -> None:
        batches = self.tiles.is_margin, slice(None), slice(BATCHES)
        self.tiles.counts[batches] = self.tiles.counts[batches] @ np.eye(BATCHES)[numbers]

    def _joined(self, other: Self) -> Self:
        # A shard that still has its whole log is binned afresh, on the lattice of the other.
        guest, host = sorted((self, other), key=lambda part: (not part.can_rebin, len(part.tiles)))
        host.most_tiles = self.most_tiles
        if not guest.can_rebin:
            host._add_tiles(guest)
        host.make_room()
        host._bin(guest.logged)
        host._extend_log(guest)
        return host

    def _find_fewest_cells(self) -> np.ndarray:
        """The least bandwidth that the grid can give on each axis, in cells."""
        if not self.coarser_mass.any():
            return np.where(self.pinned, 1.0, _FEWEST_CELLS)
        # Pairs binned with wider cells hold it up, but less as their share falls.
        at_least_as_coarse = self.coarser_mass[:, ::-1].cumsum(axis=1)[:, ::-1]
        say = at_least_as_coarse / (_FULL_SAY * max(self.tally.mass, 1.0))
        limits = 2.0 ** np.arange(1, _OCTAVES + 1) * np.cbrt(np.minimum(say, 1)) * (say > _NO_SAY)
        return np.where(self.pinned, 1.0, _FEWEST_CELLS * limits.max(axis=1, initial=1.0))

    def _rebin(self, cell: np.ndarray) -> None:
        """Bin the log afresh, with the widest cells up to `cell` that doubling or halving can give."""
        mantissa = np.frexp(self.tiles.cell)[0]
        cell = np.ldexp(mantissa, np.frexp(cell / mantissa)[1] - 1)
        self.tiles = Tiles(self.tiles.origin, cell, self.tiles.capacity)
        self.coarser_mass[:] = 0.0
        self.dropped_mass = 0.0
        self._bin(self.logged)

    def _resample(self, cell: np.ndarray) -> None:
        """Double or halve the cells in place, until they are near `cell` or the memory is used up."""
        for axis in range(2):
            while cell[axis] >= _COARSEN_RATIO * self.tiles.cell[axis]:
                self._coarsen(axis)
        while (excess := self.tiles.cell / cell).max() > 1 and self._refine(int(excess.argmax())):
            pass
        self.make_room()

    def _bin(self, pairs: np.ndarray) -> None:
        pairs = np.ascontiguousarray(pairs)
        done = 0
        while done < pairs.shape[1]:
            done = bin_pairs(self.tiles.arrays, pairs, done)
            self.make_room()

    def _capacity(self, used: int) -> int:
        return max(min(2 * used + _SPARE_TILES, self.most_tiles), used + 2)

    def _drop_strays(self) -> None:
        masses = self.tile_masses()
        is_pair_tile = ~self.tiles.is_margin
        strays = (masses < STRAY_PAIRS) & ~self.tiles.beside((masses >= STRAY_PAIRS) & is_pair_tile)
        dropped = self.dropped_mass + masses[strays & is_pair_tile].sum() * self.tally.weight
        if (strays & is_pair_tile).mean() > FEWEST_STRAYS and dropped < 2 * MOST_DROPPED * self.tally.mass:
            self.tiles = self.tiles.without(strays)
            self.dropped_mass = float(dropped)

    def _finer_axis(self) -> int:
        """The axis along which the bulk of the counts spreads over more tiles."""
        if self.tiles.cell.max() >= COARSEST_CELL / 2:
            return int(self.tiles.cell.argmin())
        masses = self.tile_masses()
        rows, columns = self.tiles.keys[(masses > _BULK * masses.mean()) & ~self.tiles.is_margin].T
        return int(len(np.unique(columns)) > len(np.unique(rows)))

    def _coarsen(self, axis: int) -> None:
        self.tiles = self.tiles.coarsened(axis)
        self.coarser_mass[axis] = np.r_[self.coarser_mass[axis, 1:], 0.0]

    def _refine(self, axis: int) -> bool:
        """Halve the cells along one axis, if there is room."""
        room = int(_FULL_AFTER_REFINING * self.most_tiles)
        if 2 * len(self.tiles) > room:
            self._drop_strays()
        if len(self.tiles) > room:
            return False
        refined = self.tiles.refined(axis, min(room, 4 * len(self.tiles) + 2))
        if refined is None:
            return False
        self.tiles = refined
        older = self.coarser_mass[axis]
        self.coarser_mass[axis] = np.r_[max(self.tally.mass - older.sum(), 0.0), older[:-2], older[-2:].sum()]
        return True

    def _add_tiles(self, other: Self) -> None:
        """Add the tiles of `other`, on the coarser of the two lattices."""
        for axis in range(2):
            for part, rest in ((self, other), (other, self)):
                while part.tiles.cell[axis] < rest.tiles.cell[axis]:
                    part._coarsen(axis)
        room = len(self.tiles) + len(other.tiles) + 2
        self.tiles = self.tiles.resized(room).add(other.tiles.keys, other.tiles.counts)
        self.coarser_mass += other.coarser_mass
        self.dropped_mass += other.dropped_mass


@inlined
def _place_newest(tally: Record, tiles: TileArrays, x: float, y: float) -> Placed:
    return place_pair(tiles, x, y if tally.low <= y <= tally.high else OUTSIDE, tally.weight, tally.batch)


@Direct
@compiled_short
def _learn_one(
    tallies: np.ndarray, tiles: TileArrays, log: np.ndarray, sample: np.ndarray, x: float, y: float
) -> int:
    tally = tallies[0]
    if not count_pair(tally, log, sample, (x,), y):
        return NOTHING_DUE
    add_placed(tiles, _place_newest(tally, tiles, x, y))
    return what_is_due(tally, is_full(tiles))


@compiled_short
def _learn_many(
    tallies: np.ndarray, tiles: TileArrays, log: np.ndarray, sample: np.ndarray, x: np.ndarray, y: np.ndarray
) -> int:
    # Each pair is added only after the next is placed, so that the processor can work on both at once.
    tally = tallies[0]
    waiting = Placed(-1, -1, 0.0, 0.0, 0.0, 0)
    taken = len(y)
    for i in range(len(y)):
        if count_pair(tally, log, sample, (x[i],), y[i]):
            placed = _place_newest(tally, tiles, x[i], y[i])
            add_placed(tiles, waiting)
            waiting = placed
            if what_is_due(tally, is_full(tiles)) == UPKEEP_DUE:
                taken = i + 1
                break
    add_placed(tiles, waiting)
    return taken


@compiled_short
def bin_pairs(tiles: TileArrays, pairs: np.ndarray, start: int) -> int:
    """Bin the columns of a log from `start` on, until the tiles are full. Gives the column to go on from."""
    for i in range(start, pairs.shape[1]):
        add_placed(
            tiles, place_pair(tiles, pairs[0, i], pairs[READING, i], pairs[WEIGHT, i], int(pairs[BATCH, i]))
        )
        if is_full(tiles):
            return i + 1
    return pairs.shape[1]
