"""The learned dynamics, as a finite Markov chain."""

import functools
import math
from typing import Any

import numpy as np

from online_markov._core.distribution import as_points, plain
from online_markov._core.inputs import as_reading
from online_markov.density.counts import STRAY
from online_markov.density.grid.tiles import MARGIN, OWNED, Tiles
from online_markov.density.learner import WIDEST, Learner
from online_markov.density.settings import as_count

MOST_STATES = 1500
_FARTHEST = 1e308
_RESTART = 0.01  # pairs' worth of the marginal density in each row, so that no state is a trap


class Chain:
    """t_n on evenly spaced states, wherever readings have been. Later learning does not change it.

    `states` holds their values, and `matrix[i, j]` the chance of going from state i to state j.
    A step spans the model's `lag`. Each `x` defaults to the model's last reading, and gives NaN if it is
    far from all that were learned.
    """

    @np.errstate(over="ignore")
    def __init__(self, learner: Learner, last: float) -> None:
        tiles, widths = learner.counts.tiles, learner.smoothing.widths
        if not tiles.counts[tiles.keys[:, 1] != MARGIN].any():
            raise ValueError("the model has learned no pair yet, so it has no dynamics")
        self._last, self._origin = last, tiles.origin
        self.spacing, self._places = _place_states(learner)
        self.states = self._origin + self._places * self.spacing
        # With states further apart than a bandwidth, pairs between them would be missed.
        cells = np.minimum(np.maximum(widths[:2], 0.6 * self.spacing) / tiles.cell, WIDEST)
        taps_x, taps_y = map(learner.kernel.taps, cells)
        sums = learner.pair_sums(self.states[:, None], self.states, taps_x, taps_y)
        sums *= self.spacing / tiles.cell[1]
        restart = sums.sum(axis=0) / sums.sum()
        seen = sums.any(axis=1)
        sums += _RESTART * learner.counts.tally.weight * taps_x.max() * restart
        self.matrix = sums / sums.sum(axis=1, keepdims=True)
        self._seen = seen | (restart > 0)

    def transition(self, x: Any, x_next: Any, steps: int = 1) -> Any:
        """The density of the reading `steps` after x, by Chapman–Kolmogorov. x and x_next broadcast."""
        steps = as_count(steps, "steps", 10**9)
        start, end = np.broadcast_arrays(self._start(x), as_points(x_next, "x_next"))
        (rows, known), (columns, inside) = self._around(start), self._around(end)
        needed, which = np.unique([row for row, _ in rows], return_inverse=True)
        ahead = self.matrix[needed]
        if steps * len(needed) > 2 * math.log2(steps) * len(self.states):
            ahead = ahead @ np.linalg.matrix_power(self.matrix, steps - 1)
        else:
            for _ in range(steps - 1):
                ahead = ahead @ self.matrix
        which = which.reshape(2, *start.shape)
        chance = sum(a * b * ahead[i, j] for i, (_, a) in zip(which, rows, strict=True) for j, b in columns)
        return plain(np.where(known & ~np.isnan(end), chance * inside / self.spacing, np.nan))

    def stationary(self, x: Any) -> Any:
        """The density that the chain settles to."""
        points = as_points(x)
        columns, inside = self._around(points)
        chance = sum(share * self._settled[j] for j, share in columns)
        return plain(np.where(np.isnan(points), np.nan, chance * inside / self.spacing))

    def crossing_probability(self, level: float, steps: int, x: Any = None) -> Any:
        """The chance that one of the next `steps` readings lies beyond `level`, on the far side from x."""
        steps, start = as_count(steps, "steps", 10**6), self._start(x)
        if math.isnan(threshold := as_reading(level, "level")):
            raise ValueError(f"level must be a finite number, not {level!r}")
        with np.errstate(over="ignore"):
            above = np.clip((self.states - threshold) / self.spacing + 0.5, 0, 1)
        beyond = np.c_[above, 1 - above]
        crossed = np.zeros_like(beyond)
        for _ in range(steps):
            crossed = self.matrix @ (beyond + (1 - beyond) * crossed)
        rows, known = self._around(start)
        chance = sum(share * crossed[i, (start > threshold).astype(int)] for i, share in rows)
        return plain(np.where(known, np.minimum(chance, 1.0), np.nan))

    def simulate(self, steps: int, x: Any = None, paths: int | None = None, seed: Any = None) -> np.ndarray:
        """The next `steps` readings after x, at random: one path, or an array of shape (paths, steps)."""
        steps, count = (
            as_count(steps, "steps", 10**8),
            1 if paths is None else as_count(paths, "paths", 10**8),
        )
        ((below, _), (above, share)), known = self._around(np.broadcast_to(self._start(x), count))
        if not known.all():
            raise ValueError(f"x must be near a learned reading, not {self._last if x is None else x!r}")
        rng, size = np.random.default_rng(seed), len(self.states)
        ladder = np.cumsum(self.matrix)  # row i climbs from i to i + 1, so one search serves all paths
        state, visited = np.where(rng.random(count) < share, above, below), np.empty((steps, count), np.int64)
        for step in range(steps):
            visited[step] = state = ladder.searchsorted(state + rng.random(count)) % size
        values = (self.states[visited] + self.spacing * (rng.random(visited.shape) - 0.5)).T
        return values[0] if paths is None else values

    @functools.cached_property
    def _settled(self) -> np.ndarray:
        size = len(self.states)
        return np.maximum(np.linalg.solve(np.eye(size) - self.matrix.T + 1, np.ones(size)), 0.0)

    def _start(self, x: Any) -> np.ndarray:
        return as_points(self._last if x is None else x)

    def _around(self, points: np.ndarray) -> tuple[tuple[tuple[np.ndarray, np.ndarray], ...], np.ndarray]:
        """The two states around each point with their shares, and whether the point lies between such."""
        with np.errstate(over="ignore", invalid="ignore"):
            position = (points - self._origin) / self.spacing
        below = np.clip(np.searchsorted(self._places, position, "right") - 1, 0, len(self.states) - 2)
        past = position - self._places[below]
        inside = (past >= 0) & (past <= 1) & (self._seen[below] | self._seen[below + 1])
        share = np.where(inside, past, 0.0)
        return ((below, 1 - share), (below + 1, share)), inside


def _place_states(learner: Learner) -> tuple[float, np.ndarray]:
    """The spacing of the states, and their places in multiples of it: all that lie near a learned reading."""
    tiles, widths = learner.counts.tiles, learner.smoothing.widths[:2]
    masses = learner.counts.tile_masses() * (tiles.keys[:, 1] != MARGIN)
    spacing, found = max(min(widths) / 2, max(widths) / 16), _filled_nodes(tiles, masses > 0)
    spare_strays = masses[masses < STRAY].sum() < 0.1 * masses.sum()
    while True:
        pad = math.ceil(min(learner.kernel.reach, 4) * (max(widths) / spacing)) + 1
        near = np.unique(np.round(found[np.abs(found) / 2.0**52 < spacing] / spacing))
        places = np.unique(near[:, None] + np.arange(-pad, pad + 1))
        if 0 < len(places) <= MOST_STATES:
            return spacing, places
        if spare_strays:  # wild readings go before the resolution does
            spare_strays, found = False, _filled_nodes(tiles, masses >= STRAY)
        else:
            spacing *= 1.25


def _filled_nodes(tiles: Tiles, chosen: np.ndarray) -> np.ndarray:
    """How far from the origin lie the nodes, of either axis, that have counts in the chosen tiles."""
    filled, found = tiles.counts[chosen] != 0, []
    for axis in range(2):
        slots, lines = np.nonzero(filled.any(axis=2 - axis))
        found.append(np.unique(tiles.keys[chosen, axis][slots] * OWNED + lines) * tiles.cell[axis])
    return np.clip(np.concatenate(found), -_FARTHEST, _FARTHEST)
