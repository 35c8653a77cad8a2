"""Weighted points, summarised by one cluster for each occupied cell of a lattice.

A cluster keeps the weight of its points, and their mean and variance on each axis. These are the clustering
features of BIRCH (Zhang, Ramakrishnan and Livny, 1996): two clusters are joined without their points.

Clusters are columns of one table, and a hash table finds the column of a cell. For queries, the columns are
sorted so that neighbours are close, and each block of them has a bounding box. New clusters go at the end.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from online_markov._core.jit import compiled_short, inlined, inner
from online_markov.density.tally import as_view

BLOCK = 64  # columns that share a bounding box: enough to fill vector instructions, and few to skip in vain
LARGEST_VARIANCE = 0.5  # in cells²: a cluster from a far coarser lattice is narrowed to this
FARTHEST_CELL = 2.0**60  # cell numbers are clipped to this, so that they fit an integer

_BYTES_FOR_QUERIES = 20  # for each column: the boxes, and the working space of scores and of estimates
_STRIP = 3  # cells across the strips that sorting cuts the lattice into, for blocks about as long as wide
_HASH_TABLE_SLACK = 2  # places for each column, so that linear probing is short
# Multiplicative hashing, of the low bits of a cell's number so that nothing overflows.
_KEY_BITS = 0xFFFFFFF
_MULTIPLIER = 0x9E3779B1
_HASH_SHIFT = 14


class ClusterArrays(NamedTuple):
    """Clusters as compiled code takes them."""

    used: np.ndarray  # one number: the columns in use
    per_cell: np.ndarray  # 1 / the cell's width, on each axis
    slots: np.ndarray  # a hash table from cell to column, with -1 in free places
    table: np.ndarray  # rows: the mean on each axis, the variance on each in cells², and the weight
    boxes: np.ndarray  # for each block and axis, the lowest and the highest cell number
    incoming: np.ndarray  # one column, which `add_incoming` adds


class Clusters:
    """A table with room for `capacity` clusters. The last axis is the reading's, and the rest the state's."""

    def __init__(self, cell: np.ndarray, capacity: int) -> None:
        axes = len(cell)
        self.cell = cell
        self.capacity = capacity
        self.arrays = ClusterArrays(
            np.zeros(1, np.int64),
            1 / cell,
            as_view(np.full(1 << (_HASH_TABLE_SLACK * capacity - 1).bit_length(), -1, np.int32)),
            as_view(np.zeros((2 * axes + 1, capacity))),
            np.tile([math.inf, -math.inf], (math.ceil(capacity / BLOCK), axes, 1)),
            np.zeros(2 * axes + 1),
        )

    def __len__(self) -> int:
        return int(self.arrays.used[0])

    @staticmethod
    def bytes_each(axes: int) -> int:
        """The memory for one cluster, with its share of everything that grows with the table."""
        hash_table = 4 * 2 * _HASH_TABLE_SLACK  # its size is rounded up to a power of two
        return 8 * (2 * axes + 1) + hash_table + _BYTES_FOR_QUERIES

    @property
    def columns(self) -> np.ndarray:
        """The clusters, as a view."""
        return self.arrays.table[:, : len(self)]

    @property
    def weights(self) -> np.ndarray:
        """The weight of each cluster, as a view."""
        return self.columns[-1]

    @np.errstate(over="ignore")
    def cell_numbers(self, width: float) -> np.ndarray:
        """Where each cluster lies among cells that are `width` times as wide, with a row for each axis."""
        positions = self.columns[: len(self.cell)] / self.cell[:, None]
        return np.floor(positions.clip(-FARTHEST_CELL, FARTHEST_CELL) / width)

    def add(self, columns: np.ndarray) -> Self:
        """Add clusters whose variances are in these cells. There must be room."""
        _add_columns(self.arrays, np.ascontiguousarray(columns))
        return self

    @np.errstate(over="ignore")
    def columns_for(self, cell: np.ndarray) -> np.ndarray:
        """A copy of the clusters, with their variances in other cells."""
        columns = self.columns.copy()
        ratio = np.minimum(self.cell / cell, FARTHEST_CELL)[:, None]
        columns[len(cell) : -1] = np.minimum(columns[len(cell) : -1] * ratio**2, LARGEST_VARIANCE)
        return columns

    def regrouped(self, cell: np.ndarray, *others: "Clusters") -> "Clusters":
        """These clusters and any others on a new lattice, joined where they now share a cell."""
        columns = np.hstack([part.columns_for(cell) for part in (self, *others)])
        return Clusters(cell, columns.shape[1] + 1).add(columns)

    def without(self, marked: np.ndarray) -> "Clusters":
        """A copy that lacks the marked clusters."""
        return Clusters(self.cell, self.capacity).add(self.columns[:, ~marked])

    def sorted(self, capacity: int) -> "Clusters":
        """A copy with room for `capacity`, in which clusters with nearby states are close together."""
        last_state_axis = len(self.cell) - 2
        strips = self.cell_numbers(_STRIP)[:last_state_axis]
        order = np.lexsort((self.columns[last_state_axis], *strips))
        return Clusters(self.cell, capacity).add(self.columns[:, order])


@inlined
def position_of(clusters: ClusterArrays, axis: int, value: float) -> float:
    """A value in cells from 0."""
    return min(max(value * clusters.per_cell[axis], -FARTHEST_CELL), FARTHEST_CELL)


@inlined
def is_full(clusters: ClusterArrays) -> bool:
    """Whether the next point might find no room."""
    return clusters.used[0] >= clusters.table.shape[1]


@inner
def add_incoming(clusters: ClusterArrays) -> None:
    """Join the incoming cluster to the one in its cell, or else give it a column, if one is free."""
    at = _probe(clusters)
    if clusters.slots[at] >= 0:
        _join(clusters, clusters.slots[at])
    elif not is_full(clusters):
        column = clusters.used[0]
        clusters.slots[at] = column
        clusters.used[0] += 1
        for row in range(len(clusters.incoming)):
            clusters.table[row, column] = clusters.incoming[row]
        for axis in range(len(clusters.per_cell)):
            number = np.floor(position_of(clusters, axis, clusters.incoming[axis]))
            box = clusters.boxes[column // BLOCK, axis]
            box[0] = min(box[0], number)
            box[1] = max(box[1], number)


@inlined
def _probe(clusters: ClusterArrays) -> int:
    """The place in the hash table for the incoming cluster's cell. A cluster's mean tells its cell."""
    axes = len(clusters.per_cell)
    key = 0
    for axis in range(axes):
        number = math.floor(position_of(clusters, axis, clusters.incoming[axis]))
        key = ((key + number) & _KEY_BITS) * _MULTIPLIER >> _HASH_SHIFT
    mask = len(clusters.slots) - 1
    at = key & mask
    while clusters.slots[at] >= 0:
        is_same = True
        for axis in range(axes):
            theirs = position_of(clusters, axis, clusters.table[axis, clusters.slots[at]])
            is_same &= np.floor(theirs) == np.floor(position_of(clusters, axis, clusters.incoming[axis]))
        if is_same:
            break
        at = (at + 1) & mask
    return at


@inlined
def _join(clusters: ClusterArrays, column: int) -> None:
    """Pool the incoming cluster with the one in a column, by the law of total variance."""
    table = clusters.table
    incoming = clusters.incoming
    axes = len(clusters.per_cell)
    table[-1, column] += incoming[-1]
    share = incoming[-1] / table[-1, column] if incoming[-1] > 0 else 0.0
    for axis in range(axes):
        mean = table[axis, column]
        gap = 0.0 if incoming[axis] == mean else incoming[axis] - mean  # both may be infinite
        if math.isfinite(gap):
            # Rounding must not carry the mean out of its cell.
            table[axis, column] = min(
                max(mean + share * gap, min(mean, incoming[axis])), max(mean, incoming[axis])
            )
        cells = min(abs(gap) * clusters.per_cell[axis], 1.0)
        variance = (1 - share) * (table[axes + axis, column] + share * cells * cells)
        table[axes + axis, column] = min(variance + share * incoming[axes + axis], LARGEST_VARIANCE)


@compiled_short
def _add_columns(clusters: ClusterArrays, columns: np.ndarray) -> None:
    for column in range(columns.shape[1]):
        for row in range(len(clusters.incoming)):
            clusters.incoming[row] = columns[row, column]
        add_incoming(clusters)
