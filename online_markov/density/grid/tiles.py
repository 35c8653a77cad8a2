"""Pair counts on an unbounded lattice, held in square tiles that are made on first touch.

Rows are nodes of the state x, and columns are nodes of the reading y. Tile (row, column) starts at node
(OWNED × row, OWNED × column). It overlaps the next tile by three nodes, so the 4 × 4 block that a pair is
spread over always fits in one tile, and a node's count is the sum over the tiles that hold it.

Each row of tiles also has a margin tile, which counts x alone. Its columns are not nodes. They split the
count into batches of time, and the last, LOST, holds the part of the total whose y is in no tile.
"""

from typing import NamedTuple, Self

import numpy as np

from online_markov._core import spline
from online_markov._core.jit import compiled_short, inlined, layout
from online_markov._core.vectors import ROW_LENGTH, add_block
from online_markov.density.tally import BATCHES, as_view

_OWNED_BITS = 4
OWNED = 1 << _OWNED_BITS
SIDE = ROW_LENGTH  # OWNED + 3, rounded up to whole vectors
AREA = SIDE * SIDE
LOST = BATCHES
MARGIN = 2**62 + 123_456_789  # the column number of a margin tile, which no reading can reach
REACH = 2**60  # nodes on either side of the origin, so that sums of node numbers cannot overflow
TILE_BYTES = 8 * AREA + 100  # with its key and its share of the hash table

_HASH_TABLE_SLACK = 4  # places for each tile, so that linear probing is short
# Multiplicative hashing, of the low bits of a key so that nothing overflows.
_KEY_BITS = 0xFFFFFFF
_ROW_MULTIPLIER = 0x9E3779B1
_COLUMN_MULTIPLIER = 0x6A09E667
_HASH_SHIFT = 14

# The two-scale relation of the cubic B-spline, which doubles the cells exactly.
_COARSEN = np.array([1, 4, 6, 4, 1]) / 8
# Halving the cells cannot be exact. This filter inverts the one above up to the seventh moment.
_REFINE = np.array([-5, 32, -68, 0, 210, 0, -68, 32, -5]) / 128

_LATTICE = layout(used="i8", origin="f8", cell=("f8", 2), per_cell=("f8", 2))


class TileArrays(NamedTuple):
    """Tiles as compiled code takes them. A tile's slot is its position in `keys` and `counts`."""

    lattice: np.ndarray
    slots: np.ndarray  # a hash table from (row, column) to slot, with -1 in free places
    keys: np.ndarray  # the row and column of the tile in each slot
    counts: np.ndarray  # flat, AREA for each slot


class Placed(NamedTuple):
    """A pair whose tiles have been found. Places are in the flat counts, and are -1 if there is none."""

    margin_at: int  # the start of its first line in the margin
    block_at: int  # the start of its 4 × 4 block
    x_offset: float
    y_offset: float
    weight: float
    batch: int


class Tiles:
    """A pool of tiles with room for `capacity`. Node i of an axis lies at origin + i × that axis's cell."""

    def __init__(self, origin: float, cell: np.ndarray, capacity: int) -> None:
        self.origin = origin
        self.cell = cell
        self.capacity = capacity
        self.arrays = TileArrays(
            np.array([(0, origin, cell, 1 / cell)], _LATTICE),
            np.full(1 << (_HASH_TABLE_SLACK * capacity - 1).bit_length(), -1, np.int32),
            np.zeros((capacity, 2), np.int64),
            as_view(np.zeros(capacity * AREA)),
        )

    def __len__(self) -> int:
        return int(self.arrays.lattice["used"][0])

    @property
    def keys(self) -> np.ndarray:
        """The row and column of each tile in use."""
        return self.arrays.keys[: len(self)]

    @property
    def counts(self) -> np.ndarray:
        """The counts of each tile in use, as a view."""
        return self.arrays.counts.reshape(-1, SIDE, SIDE)[: len(self)]

    @property
    def is_margin(self) -> np.ndarray:
        """Which of the tiles in use are margins."""
        return self.keys[:, 1] == MARGIN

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
        """A copy with room for `capacity` tiles."""
        return Tiles(self.origin, self.cell, capacity).add(self.keys, self.counts)

    def without(self, marked: np.ndarray) -> "Tiles":
        """A copy that lacks the marked tiles. A margin stays while its row has a tile, and notes the loss."""
        rows = self.keys[:, 0]
        stays = ~marked | self.is_margin & np.isin(rows, rows[~marked])
        rest = Tiles(self.origin, self.cell, self.capacity).add(self.keys[stays], self.counts[stays])
        margin_of = dict(
            zip(rest.keys[rest.is_margin, 0].tolist(), np.flatnonzero(rest.is_margin), strict=True)
        )
        lost = rest.counts[:, :, LOST]
        for row, sums in zip(rows[~stays].tolist(), self.counts[~stays].sum(axis=2), strict=True):
            if row in margin_of:
                lost[margin_of[row]] += sums
        return rest

    def coarsened(self, axis: int) -> "Tiles":
        """The same counts, with cells twice as wide along one axis."""
        result = Tiles(self.origin, self.cell * np.where(np.arange(2) == axis, 2, 1), 2 * len(self) + 2)
        _resample(self.arrays, result.arrays, axis, _COARSEN, False)
        return result

    def refined(self, axis: int, capacity: int) -> "Tiles | None":
        """The same counts, with cells half as wide along one axis. None if they need more tiles."""
        numbers = self.keys[:, axis]
        leaves_reach = (np.abs(numbers) > REACH // (2 * OWNED) - 4) & (numbers != MARGIN)
        source = self.without(leaves_reach) if leaves_reach.any() else self
        result = Tiles(self.origin, self.cell / np.where(np.arange(2) == axis, 2, 1), capacity)
        return result if _resample(source.arrays, result.arrays, axis, _REFINE, True) else None


@inlined
def locate(position: float) -> tuple[bool, int, float]:
    """Whether a position in cells is in reach, the first of its four nodes, and its offset past the next."""
    if not abs(position) < REACH:
        return False, 0, 0.0
    node = np.floor(position)
    return True, int(node) - 1, position - node


@inlined
def locate_on(tiles: TileArrays, axis: int, value: float) -> tuple[bool, int, float]:
    """`locate` for a value on one axis of the lattice."""
    lattice = tiles.lattice[0]
    return locate((value - lattice.origin) * lattice.per_cell[axis])


@inlined
def tile_of(node: int) -> tuple[int, int]:
    """divmod(node, OWNED), as two instructions."""
    return node >> _OWNED_BITS, node & (OWNED - 1)


# Indices are cast to unsigned in the hottest loops, which spares numba's test for a negative one.
@inlined
def probe(tiles: TileArrays, row: int, column: int) -> tuple[int, int]:
    """A tile's slot and its place in the hash table, or -1 and the free place where it would go."""
    mask = len(tiles.slots) - 1
    at = (
        (row & _KEY_BITS) * _ROW_MULTIPLIER + (column & _KEY_BITS) * _COLUMN_MULTIPLIER
    ) >> _HASH_SHIFT & mask
    while True:
        slot = tiles.slots[np.uint64(at)]
        if slot < 0 or (tiles.keys[np.uint64(slot), 0] == row and tiles.keys[np.uint64(slot), 1] == column):
            return int(slot), at
        at = (at + 1) & mask


@inlined
def claim(tiles: TileArrays, row: int, column: int) -> int:
    """The slot of a tile, which is made if need be. -1 if the pool is full."""
    slot, at = probe(tiles, row, column)
    if slot < 0 and tiles.lattice[0].used < len(tiles.keys):
        slot = tiles.lattice[0].used
        tiles.keys[slot, 0] = row
        tiles.keys[slot, 1] = column
        tiles.slots[at] = slot
        tiles.lattice[0].used = slot + 1
    return slot


@inlined
def is_full(tiles: TileArrays) -> bool:
    """Whether the next pair might find no room for its tile and its margin."""
    return tiles.lattice[0].used + 2 > len(tiles.keys)


@inlined
def place_pair(tiles: TileArrays, x: float, y: float, weight: float, batch: int) -> Placed:
    """Find where a pair is counted, and make its tiles."""
    in_reach, node, x_offset = locate_on(tiles, 0, x)
    row, line = tile_of(node)
    margin = claim(tiles, row, MARGIN) if in_reach else -1
    in_reach, node, y_offset = locate_on(tiles, 1, y)
    column, place = tile_of(node)
    slot = claim(tiles, row, column) if in_reach and margin >= 0 else -1
    margin_at = margin * AREA + line * SIDE if margin >= 0 else -1
    block_at = slot * AREA + line * SIDE + place if slot >= 0 else -1
    return Placed(margin_at, block_at, x_offset, y_offset, weight, batch)


@inlined
def add_placed(tiles: TileArrays, pair: Placed) -> None:
    """Count one pair. If its y is out of reach it counts in the margin alone, and if its x is, nowhere."""
    if pair.margin_at < 0:
        return
    shares = spline.weights(pair.x_offset)
    for i in range(4):
        tiles.counts[np.uint64(pair.margin_at + pair.batch + i * SIDE)] += pair.weight * shares[i]
    if pair.block_at >= 0:
        add_block(tiles.counts, pair.block_at, SIDE, shares, spline.weights(pair.y_offset), pair.weight)
    else:
        for i in range(4):
            tiles.counts[pair.margin_at + LOST + i * SIDE] += pair.weight * shares[i]


@compiled_short
def _add(tiles: TileArrays, keys: np.ndarray, counts: np.ndarray) -> None:
    for i in range(len(keys)):
        slot = claim(tiles, keys[i, 0], keys[i, 1])
        for k in range(AREA if slot >= 0 else 0):
            tiles.counts[np.uint64(slot * AREA + k)] += counts[np.uint64(i * AREA + k)]


@compiled_short
def _resample(source: TileArrays, target: TileArrays, axis: int, taps: np.ndarray, finer: bool) -> bool:
    """Share each node of an axis among the nodes around it on a lattice twice as fine, or twice as coarse.

    False if the target runs out of room.
    """
    along = SIDE if axis == 0 else 1  # the stride along the axis,
    across = 1 if axis == 0 else SIDE  # and across it
    for slot in range(source.lattice[0].used):
        row = source.keys[slot, 0]
        column = source.keys[slot, 1]
        is_copied = axis == 1 and column == MARGIN  # its columns are batches, not nodes
        for i in range(SIDE):
            line = slot * AREA + i * along
            is_empty = True
            for j in range(SIDE):
                is_empty &= source.counts[np.uint64(line + j * across)] == 0.0
            last_number = -MARGIN  # most taps fall in the same tile as the one before
            into = 0
            for k in range(0 if is_empty else 1 if is_copied else len(taps)):
                number = column
                place = i
                if not is_copied:
                    # The tap's node, counted on the finer of the two lattices. A coarse node is an even one.
                    node = (source.keys[slot, axis] * OWNED + i) * (2 if finer else 1) + k - len(taps) // 2
                    if taps[k] == 0 or (node & 1 and not finer):
                        continue
                    number, place = tile_of(node if finer else node >> 1)
                if number != last_number:
                    last_number = number
                    into = claim(target, number if axis == 0 else row, column if axis == 0 else number)
                if into < 0:
                    return False
                share = 1.0 if is_copied else taps[k]
                new_line = into * AREA + place * along
                for j in range(SIDE):
                    count = source.counts[np.uint64(line + j * across)]
                    target.counts[np.uint64(new_line + j * across)] += share * count
    return True
