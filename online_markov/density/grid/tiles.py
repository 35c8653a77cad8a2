"""Pair counts on an unbounded lattice, held in square tiles that are made on first touch.

Tile (row, column) starts at node (OWNED × row, OWNED × column). It overlaps the next tile by three nodes,
so a pair's 4 × 4 block always fits in one tile, and a node's count is the sum over the tiles that hold it.

Each row of tiles also has a margin tile, which counts x alone. Its columns are not nodes: they split the
count into batches of time, and the last holds the part of the total whose x' is in no tile.
"""

from typing import Self

import numpy as np

from online_markov._core.jit import Record, compiled, inlined, layout
from online_markov._core.spline import weights
from online_markov.density.grid.vectors import ROW, add_block

SIDE = ROW  # OWNED + 3, rounded up to whole vectors
OWNED = 16
AREA = SIDE * SIDE
BATCHES = LOST = SIDE - 1
MARGIN = 2**62 + 123_456_789  # the column of a margin tile
REACH = 2**60  # nodes on either side of the origin
TILE_BYTES = 8 * AREA + 100  # with its key and its share of the index

# Halving the resolution is exact. Doubling it inverts that filter, up to the seventh moment.
_COARSEN = np.array([1, 4, 6, 4, 1]) / 8
_REFINE = np.array([-5, 32, -68, 0, 210, 0, -68, 32, -5]) / 128

_LATTICE = layout(used="i8", origin="f8", cell=("f8", 2), per_cell=("f8", 2))

Arrays = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]  # lattice, hash index, keys, flat counts


class Tiles:
    """A pool of tiles with room for `capacity`. Node i of an axis lies at origin + i × that axis's cell."""

    def __init__(self, origin: float, cell: np.ndarray, capacity: int) -> None:
        lattice = np.array([(0, origin, cell, 1 / cell)], _LATTICE)
        index = np.full(1 << (4 * capacity - 1).bit_length(), -1, np.int32)
        counts = np.zeros((capacity, AREA)).reshape(-1)
        self.arrays: Arrays = lattice, index, np.zeros((capacity, 2), np.int64), counts
        self.origin, self.cell, self.capacity = origin, cell, capacity

    def __len__(self) -> int:
        return int(self.arrays[0]["used"][0])

    @property
    def keys(self) -> np.ndarray:
        """The row and column of each tile in use."""
        return self.arrays[2][: len(self)]

    @property
    def counts(self) -> np.ndarray:
        """The counts of each tile in use, as a view."""
        return self.arrays[3].reshape(-1, SIDE, SIDE)[: len(self)]

    def add(self, keys: np.ndarray, counts: np.ndarray) -> Self:
        """Add tiles of the same lattice. There must be room."""
        _add(self.arrays, keys, counts.reshape(-1))
        return self

    def beside(self, marked: np.ndarray) -> np.ndarray:
        """Which tiles are marked, or touch one that is."""
        places = self.keys @ [1, 1j]
        around = np.add.outer([-1, 0, 1], [-1j, 0, 1j]).ravel()
        return np.isin(places, places[marked, None] + around)

    def resized(self, capacity: int) -> "Tiles":
        return Tiles(self.origin, self.cell, capacity).add(self.keys, self.counts)

    def without(self, doomed: np.ndarray) -> "Tiles":
        """A copy that lacks the marked tiles. A margin stays while its row has a tile, and notes the loss."""
        keys, counts = self.keys, self.counts
        margin = keys[:, 1] == MARGIN
        stays = ~doomed | margin & np.isin(keys[:, 0], keys[~doomed, 0])
        rest = Tiles(self.origin, self.cell, self.capacity).add(keys[stays], counts[stays])
        margins = rest.keys[:, 1] == MARGIN
        slot_of = dict(zip(rest.keys[margins, 0].tolist(), np.flatnonzero(margins), strict=True))
        lost = rest.counts[:, :, LOST]
        for row, sums in zip(keys[~stays, 0].tolist(), counts[~stays].sum(axis=2), strict=True):
            if row in slot_of:
                lost[slot_of[row]] += sums
        return rest

    def coarsened(self, axis: int) -> "Tiles":
        """The same counts, with cells twice as wide along one axis."""
        result = Tiles(self.origin, self.cell * np.where(np.arange(2) == axis, 2, 1), 2 * len(self) + 2)
        _resample(self.arrays, result.arrays, axis, _COARSEN, False)
        return result

    def refined(self, axis: int, capacity: int) -> "Tiles | None":
        """The same counts, with cells half as wide along one axis. None if they need more tiles."""
        far = (np.abs(self.keys[:, axis]) > REACH // (2 * OWNED) - 4) & (self.keys[:, axis] != MARGIN)
        source = self.without(far) if far.any() else self
        result = Tiles(self.origin, self.cell / np.where(np.arange(2) == axis, 2, 1), capacity)
        return result if _resample(source.arrays, result.arrays, axis, _REFINE, True) else None


@inlined
def locate(lattice: Record, axis: int, value: float) -> tuple[bool, int, float]:
    """Whether a value is within reach, the first of its four nodes, and its offset past the second."""
    position = (value - lattice.origin) * lattice.per_cell[axis]
    if not abs(position) < REACH:
        return False, 0, 0.0
    node = np.floor(position)
    return True, int(node) - 1, position - node


@inlined
def tile_of(node: int) -> tuple[int, int]:
    """divmod(node, OWNED), as two instructions."""
    return node >> 4, node & 15


@inlined
def probe(tiles: Arrays, row: int, column: int) -> int:
    """The place in the index that holds a tile's slot, or -1 there if the tile does not exist."""
    _, index, keys, _ = tiles
    mask = len(index) - 1
    at = ((row & 0xFFFFFFF) * 0x9E3779B1 + (column & 0xFFFFFFF) * 0x6A09E667) >> 14 & mask
    while True:  # the index is at most a quarter full
        slot = index[np.uint64(at)]
        if slot < 0 or (keys[np.uint64(slot), 0] == row and keys[np.uint64(slot), 1] == column):
            return at
        at = (at + 1) & mask


@inlined
def claim(tiles: Arrays, row: int, column: int) -> int:
    """The slot of a tile, which is made if need be. -1 if the pool is full."""
    lattice, index, keys, _ = tiles
    at = np.uint64(probe(tiles, row, column))
    slot = lattice[0].used
    if index[at] < 0 and slot < len(keys):
        keys[slot, 0], keys[slot, 1] = row, column
        index[at] = slot
        lattice[0].used = slot + 1
    return int(index[at])


@inlined
def crowded(tiles: Arrays) -> bool:
    """Whether the next pair might find no room."""
    return tiles[0][0].used + 2 > len(tiles[2])


@inlined
def bin_pair(tiles: Arrays, x: float, y: float, mass: float, batch: int) -> None:
    """Count one pair. If y is NaN or out of reach it counts in the margin alone; if x is, nowhere."""
    lattice, counts = tiles[0][0], tiles[3]
    reached, node, offset = locate(lattice, 0, x)
    row, line = tile_of(node)
    margin = claim(tiles, row, MARGIN) if reached else -1
    if margin < 0:
        return
    across = weights(offset)
    reached, node, offset = locate(lattice, 1, y)
    column, place = tile_of(node)
    slot = claim(tiles, row, column) if reached else -1
    if slot >= 0:
        add_block(counts, slot * AREA + line * SIDE + place, across, weights(offset), mass)
    for i in range(4):
        start = margin * AREA + (line + i) * SIDE
        counts[np.uint64(start + batch)] += mass * across[i]
        if slot < 0:
            counts[start + LOST] += mass * across[i]


@compiled
def _add(tiles: Arrays, keys: np.ndarray, counts: np.ndarray) -> None:
    for i in range(len(keys)):
        slot = claim(tiles, keys[i, 0], keys[i, 1])
        for k in range(AREA if slot >= 0 else 0):
            tiles[3][np.uint64(slot * AREA + k)] += counts[np.uint64(i * AREA + k)]


@compiled
def _resample(source: Arrays, target: Arrays, axis: int, taps: np.ndarray, finer: bool) -> bool:
    """Share each node of an axis among the nodes around it on a lattice twice as fine, or as coarse."""
    keys, counts, result = source[2], source[3], target[3]
    step, other = (SIDE, 1) if axis == 0 else (1, SIDE)
    cells = np.empty(SIDE)
    for slot in range(source[0][0].used):
        row, column = keys[slot, 0], keys[slot, 1]
        copied, last_key, into = axis == 1 and column == MARGIN, -MARGIN, 0
        for i in range(SIDE):
            filled = False
            for j in range(SIDE):
                cells[j] = counts[np.uint64(slot * AREA + i * step + j * other)]
                filled |= cells[j] != 0.0
            for k in range(0 if not filled else 1 if copied else len(taps)):
                key, place, share = column, i, 1.0
                if not copied:
                    node = (keys[slot, axis] * OWNED + i) * (2 if finer else 1) + k - len(taps) // 2
                    if taps[k] == 0 or (not finer and node & 1):
                        continue
                    (key, place), share = tile_of(node if finer else node >> 1), taps[k]
                if key != last_key:
                    last_key = key
                    into = claim(target, key if axis == 0 else row, column if axis == 0 else key)
                if into < 0:
                    return False
                for j in range(SIDE):
                    result[np.uint64(into * AREA + place * step + j * other)] += share * cells[j]
    return True
