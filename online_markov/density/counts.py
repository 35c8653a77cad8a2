"""The learned pairs: their grid, its resolution, and the cap on its memory."""

import copy
import math
from typing import Self

import numpy as np

from online_markov._core.jit import Fields
from online_markov.density.grid.tiles import BATCHES, MARGIN, OWNED, REACH, SIDE, TILE_BYTES, Tiles
from online_markov.density.tally import ENTRY, LOG_SIZE, PRIME, SAMPLE_SIZE, TALLY, bin_entries
from online_markov.state import State, conform, require

FINEST, COARSEST = 2.0**-1020, 2.0**1020  # cells whose reciprocals are floats too
FIXED_BYTES = 260_000  # the log, the sample, kernels and Python objects, with room to spare

_OCTAVES = 8
_SHARPEST = 1.85  # the least bandwidth that reads accurately, in the cells a pair was binned with
_BLURRED, _DROPPED = 0.35, 0.1  # shares of the pairs that may be so, for the sake of the rest
STRAY = 2.5  # pairs in a tile that is not worth its memory
_FADED = 1e-6


class Counts:
    """Binned pairs. With `bounds` the lattice is pinned; without, its cells are powers of two."""

    def __init__(
        self, bounds: tuple[float, float] | None, grid_size: int, half_life: float | None, memory: int
    ) -> None:
        low, high = bounds or (-math.inf, math.inf)
        self.pinned = bounds is not None
        self.most_tiles = (memory - FIXED_BYTES) // TILE_BYTES
        self.origin, self.unit = (low, (high - low) / (grid_size - 1)) if bounds else (0.0, 1.0)
        self.tiles = Tiles(self.origin, np.full(2, self.unit), 8)
        self.tallies = np.zeros(1, TALLY)
        self.log, self.sample = np.zeros(LOG_SIZE, ENTRY), np.zeros(SAMPLE_SIZE, ENTRY)
        self.coarser = np.zeros(
            (2, _OCTAVES)
        )  # for each axis, the mass binned with cells 2, 4... times as wide
        self.dropped = 0.0
        tally = self.tally
        tally.low, tally.high, tally.weight = low, high, 1.0
        tally.growth = 2 ** (1 / half_life) if half_life else 1.0

    @property
    def tally(self) -> Fields:
        return Fields(self.tallies)

    @property
    def moves(self) -> np.ndarray:
        """A fair sample of the pairs whose readings differ."""
        return self.sample[: self.tally.sampled]

    @property
    def rebinnable(self) -> bool:
        """Whether the log still holds every pair, so that any resolution can be had."""
        return bool(self.tally.logged >= 0) and not self.pinned

    def effective_n(self) -> float:
        """The number of equally weighted pairs that would be as informative."""
        tally = self.tally
        return int(tally.n) if tally.growth == 1 or not tally.n else float(tally.mass**2 / tally.squared_mass)

    def sharpest(self) -> np.ndarray:
        """The least bandwidth that the grid can give on each axis, in cells."""
        if self.pinned:
            return np.ones(2)
        # Pairs binned with wider cells hold it up, but less as their share falls.
        shares = self.coarser[:, ::-1].cumsum(axis=1)[:, ::-1] / (_BLURRED * max(self.tally.mass, 1.0))
        holds = 2.0 ** np.arange(1, _OCTAVES + 1) * np.cbrt(np.minimum(shares, 1)) * (shares > 0.1)
        return _SHARPEST * holds.max(axis=1, initial=1.0)

    def resolve(self, cell: np.ndarray) -> None:
        """Make cells no wider than `cell` and not much narrower, as far as the past and the memory allow."""
        if self.pinned:
            return
        if not self.rebinnable:  # what was binned coarsely stays so: run only a little ahead of it
            cell = np.maximum(cell, self.tiles.cell / 16 * np.minimum(self.sharpest(), 16))
        cell = np.clip(cell, FINEST, COARSEST)
        if ((self.tiles.cell <= cell) & (cell < 2.4 * self.tiles.cell)).all():
            return
        if self.rebinnable:
            self.tiles = Tiles(0.0, np.ldexp(0.5, np.frexp(cell)[1]), self.tiles.capacity)
            self.coarser[:], self.dropped = 0.0, 0.0
            self._bin(self.log[: self.tally.logged])
            return
        for axis in range(2):
            while cell[axis] >= 3 * self.tiles.cell[axis]:
                self._coarsen(axis)
        while (coarse := self.tiles.cell / cell).max() > 1 and self._refine(int(coarse.argmax())):
            pass
        self.make_room()

    def make_room(self) -> None:
        """See that the next pair fits: grow, or at the cap drop strays, or else widen the cells."""
        if len(self.tiles) + 2 <= self.tiles.capacity <= min(4 * len(self.tiles) + 8, self.most_tiles):
            return
        if len(self.tiles) + 2 > self.most_tiles:
            self._drop_strays()
            while len(self.tiles) > 0.75 * self.most_tiles and self.tiles.cell.min() < COARSEST / 2:
                self._coarsen(self._finer_axis())
        self.tiles = self.tiles.resized(self._capacity(len(self.tiles)))

    def reweigh(self) -> None:
        """Bring the newest pair's weight back to 1, and let go of what has faded."""
        tally = self.tally
        if (weight := float(tally.weight)) == 1:
            return
        for masses in (self.tiles.counts, self.log["weight"], self.sample["weight"], self.coarser):
            masses /= weight
        for name in ("weight", "mass", "moved_mass", "batch_mass"):
            self.tallies[name] /= weight
        tally.squared_mass /= weight * weight
        self.dropped /= weight
        self._set_sample(self.moves[self.moves["weight"] > 1e-3])
        if (faded := self.tile_masses() < _FADED).any():
            self.tiles = self.tiles.without(faded)

    def merged(self, other: "Counts") -> "Counts":
        """The pairs of both, under this one's cap. Its log may be too long until `trim_log`."""
        parts = copy.deepcopy(self), copy.deepcopy(other)
        for part in parts:
            part.reweigh()
        small, big = sorted(parts, key=lambda part: part.tally.mass)
        small._fold_batches(np.argsort(big.tally.batch_mass), big.tally.mass)
        if big.tally.logged >= 0 > small.tally.logged:
            small, big = big, small
        big.most_tiles = self.most_tiles
        moved = max(big.tally.moved_mass + small.tally.moved_mass, 1.0)
        shares = [_thin(part.moves, SAMPLE_SIZE * part.tally.moved_mass / moved) for part in parts]
        big._set_sample(np.concatenate(shares, dtype=ENTRY))
        if small.tally.logged < 0:
            big._add_tiles(small)
        for name in ("n", "moves", "missing", "outside", "mass", "moved_mass", "squared_mass", "batch_mass"):
            big.tallies[name] += small.tallies[name]
        big.make_room()
        if small.tally.logged > 0:
            big._bin(entries := small.log[: small.tally.logged])
            big.tally.last_x, big.tally.last_y = small.tally.last_x, small.tally.last_y
            if big.tally.logged >= 0:
                big.log = np.concatenate([big.log[: big.tally.logged], entries], dtype=ENTRY)
                big.tally.logged = len(big.log)
        return big

    def trim_log(self) -> None:
        """Bring a merged log back to its usual size."""
        if self.tally.logged > LOG_SIZE:
            self.tally.logged = -1
        self.log = np.resize(self.log, LOG_SIZE).astype(ENTRY)

    def state(self) -> State:
        return {
            "tally": self.tallies,
            "log": self.log[: max(self.tally.logged, 0)],
            "sample": self.moves,
            "cell": self.tiles.cell,
            "keys": self.tiles.keys,
            "counts": self.tiles.counts,
            "coarser": self.coarser,
            "dropped": self.dropped,
        }

    def restore(self, state: State) -> Self:
        """Fill new counts, made with the saved settings, from `state`."""
        fresh, self.tallies = self.tally, conform(state["tally"], TALLY, (1,))
        tally = self.tally
        require((tally.low, tally.high) == (fresh.low, fresh.high), "bounds")
        require(math.isclose(tally.growth, fresh.growth, rel_tol=1e-14) and tally.growth >= 1, "half-life")
        counters = tally.n, tally.moves, tally.missing, tally.outside, tally.review_n, tally.review_moves
        require(all(0 <= count < 2**61 for count in (*counters, tally.batch_end)), "counter")
        require(-1 <= tally.logged <= LOG_SIZE and 0 <= tally.sampled <= SAMPLE_SIZE, "length")
        require(
            0 <= tally.batch < BATCHES and 0 <= tally.draw < PRIME and math.isfinite(tally.sample_due),
            "batch",
        )
        require(math.isfinite(tally.last_x) and math.isfinite(tally.last_y), "last pair")
        ahead = math.log(tally.growth) * max(tally.review_n - tally.n, 0)
        require(tally.weight >= 1 and math.log(tally.weight) + ahead < 200, "weight")
        self.coarser, self.dropped = conform(state["coarser"], "f8", (2, _OCTAVES)), float(state["dropped"])
        most = 2.0 * tally.n * tally.weight
        masses = np.r_[
            tally.mass, tally.moved_mass, self.dropped / 1e6, tally.batch_mass, self.coarser.ravel()
        ]
        require(((masses >= 0) & (masses <= most)).all(), "mass")
        require(tally.n or tally.squared_mass == 0, "mass")
        if tally.n:
            require(tally.mass >= tally.weight / 2 and tally.batch_mass.sum() > tally.mass / 2, "mass")
            require(tally.weight / 2 <= tally.squared_mass / tally.weight <= 2 * tally.mass, "mass")
        for name, length in (("log", max(tally.logged, 0)), ("sample", tally.sampled)):
            getattr(self, name)[:length] = entries = conform(state[name], ENTRY, (length,))
            require(np.isfinite(entries["x"]).all() and np.isfinite(entries["y"]).all(), name)
            require(((entries["weight"] >= 0) & (entries["weight"] <= most)).all(), name)
            require(((entries["batch"] >= 0) & (entries["batch"] < BATCHES)).all(), name)

        cell, used = conform(state["cell"], "f8", (2,)), len(state["keys"])
        require(((cell >= FINEST) & (cell <= COARSEST)).all() and used + 2 <= self.most_tiles, "grid")
        require((np.frexp(cell)[0] == math.frexp(self.unit)[0]).all(), "cell")
        keys, counts = (
            conform(state["keys"], "i8", (used, 2)),
            conform(state["counts"], "f8", (used, SIDE, SIDE)),
        )
        farthest = np.minimum(REACH // OWNED, 2 * COARSEST / np.maximum(cell, 1)).astype(np.int64) + 3
        near = (keys >= -farthest * 2) & (keys <= farthest * 2)
        require((near[:, 0] & (near[:, 1] | (keys[:, 1] == MARGIN))).all(), "tile")
        require((np.abs(counts) <= 1e6 * most).all(), "counts")
        self.tiles = Tiles(self.origin, cell, self._capacity(used)).add(keys, counts)
        require(len(self.tiles) == used, "tile")
        return self

    def _bin(self, entries: np.ndarray) -> None:
        while len(entries):
            entries = entries[bin_entries(self.tallies, self.tiles.arrays, entries) :]
            self.make_room()

    def _capacity(self, used: int) -> int:
        return max(min(2 * used + 8, self.most_tiles), used + 2)

    def tile_masses(self) -> np.ndarray:
        """The pairs in each tile, in units of the newest."""
        return np.abs(self.tiles.counts).sum(axis=(1, 2)) / self.tally.weight

    def _drop_strays(self) -> None:
        """Scattered wild readings take a tile each. Dropping those spares the resolution of all the rest."""
        masses, margin = self.tile_masses(), self.tiles.keys[:, 1] == MARGIN
        strays = (masses < STRAY) & ~self.tiles.beside((masses >= STRAY) & ~margin)
        dropped = self.dropped + masses[strays & ~margin].sum() * self.tally.weight
        if (strays & ~margin).mean() > 0.1 and dropped < _DROPPED * self.tally.mass:
            self.tiles, self.dropped = self.tiles.without(strays), float(dropped)

    def _finer_axis(self) -> int:
        """The axis along which the bulk of the counts spreads over more tiles."""
        keys, cell, masses = self.tiles.keys, self.tiles.cell, self.tile_masses()
        if cell.max() >= COARSEST / 2:
            return int(cell.argmin())
        bulk = keys[(masses > masses.mean() / 20) & (keys[:, 1] != MARGIN)]
        return int(len(np.unique(bulk[:, 1])) > len(np.unique(bulk[:, 0])))

    def _coarsen(self, axis: int) -> None:
        self.tiles = self.tiles.coarsened(axis)
        self.coarser[axis] = np.r_[self.coarser[axis, 1:], 0.0]

    def _refine(self, axis: int) -> bool:
        room = int(0.6 * self.most_tiles)  # so that the cap does not undo it at once
        if 2 * len(self.tiles) > room:
            self._drop_strays()
        if (
            len(self.tiles) > room
            or (tiles := self.tiles.refined(axis, min(room, 4 * len(self.tiles) + 2))) is None
        ):
            return False
        self.tiles, older = tiles, self.coarser[axis]
        self.coarser[axis] = np.r_[max(self.tally.mass - older.sum(), 0.0), older[:-2], older[-2:].sum()]
        return True

    def _set_sample(self, entries: np.ndarray) -> None:
        self.sample[: len(entries)], self.tally.sampled = entries, len(entries)

    def _add_tiles(self, other: "Counts") -> None:
        for axis in range(2):
            for part, rest in ((self, other), (other, self)):
                while part.tiles.cell[axis] < rest.tiles.cell[axis]:
                    part._coarsen(axis)
        room = len(self.tiles) + len(other.tiles) + 2
        self.tiles = self.tiles.resized(room).add(other.tiles.keys, other.tiles.counts)
        self.coarser += other.coarser
        self.dropped += other.dropped

    def _fold_batches(self, lightest: np.ndarray, other_mass: float) -> None:
        """Join neighbouring batches into this shard's share of them: short batches would hide dependence."""
        share = self.tally.mass / max(self.tally.mass + other_mass, 1.0)
        into = lightest[np.arange(BATCHES) * math.ceil(BATCHES * share) // BATCHES]
        fold, margins = np.eye(BATCHES)[into], self.tiles.keys[:, 1] == MARGIN
        self.tiles.counts[margins, :, :BATCHES] = self.tiles.counts[margins, :, :BATCHES] @ fold
        self.tally.batch_mass = self.tally.batch_mass @ fold
        self.log["batch"] = into[self.log["batch"]]


def _thin(entries: np.ndarray, most: float) -> np.ndarray:
    kept = min(len(entries), int(most))
    return entries[np.arange(kept) * len(entries) // max(kept, 1)]
