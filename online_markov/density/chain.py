"""The learned dynamics, as a finite Markov chain."""

import functools
import math
from typing import Any, NamedTuple, cast

import numpy as np

from online_markov._core.distribution import as_points, plain
from online_markov._core.inputs import as_reading
from online_markov._core.settings import as_count
from online_markov.density import fallback as fallbacks
from online_markov.density.counts import STRAY_PAIRS
from online_markov.density.grid.counts import TileCounts
from online_markov.density.grid.tiles import OWNED, Tiles
from online_markov.density.learner import Learner

MOST_STATES = 1500  # so that the matrix takes 18 MB at most

_STATES_PER_BANDWIDTH = 2  # in the narrower of the two,
_MOST_PER_BANDWIDTH = 16  # unless that puts more than this in the wider
_WIDENING = 1.25  # of the spacing, each time that there are too many states
_LEAST_BANDWIDTH = 0.6  # in spacings: a narrower kernel would miss the pairs between two states
_PADDING = 4  # bandwidths around the learned readings that have states too
_MOST_STRAYS = 0.1  # the share of the pairs that may be left without states, to keep the spacing fine
_RESTART = 0.01  # pairs' worth of the marginal density in each row, so that no state is a trap
_FARTHEST = 1e308  # from the origin, so that no state overflows
_MOST_SPACINGS = 2.0**52  # from the origin, beyond which floats cannot tell one state from the next
_ROUNDING = 1e-9  # spacings, so that a point exactly on a bound counts as inside
# Limits on counts, past which a call would take hours or all the memory.
_MOST_SQUARED_STEPS = 10**9  # these cost their logarithm, by repeated squaring
_MOST_CROSSING_STEPS = 10**6  # each is a product with the matrix
_MOST_DRAWS = 10**8


class _Neighbours(NamedTuple):
    """How some points lie among the states."""

    below: np.ndarray  # the state below each
    share: np.ndarray  # of the state above it, in a linear interpolation
    known: np.ndarray  # whether it lies between two states, near a learned reading

    def interpolate(self, values: np.ndarray) -> np.ndarray:
        """Values at the points, from one at each state."""
        return (1 - self.share) * values[self.below] + self.share * values[self.below + 1]


class Chain:
    """t_n on evenly spaced states, wherever readings have been. Later learning does not change it.

    A step spans the model's `lag`. The chain stays within the model's bounds.

    Attributes
    ----------
    states
        The value of each state.
    spacing
        The distance between neighbouring states.
    matrix
        `matrix[i, j]` is the chance of going from state i to state j.
    """

    @np.errstate(over="ignore")
    def __init__(self, learner: Learner, last: float) -> None:
        counts = cast(TileCounts, learner.counts)
        if not counts.tiles.counts[~counts.tiles.is_margin].any():
            raise ValueError("the model has learned no pair yet, so it has no dynamics")
        smoothing = learner.exact
        self._last = last
        self._bounds = counts.bounds
        self._origin, self.spacing, self._places = _place_states(counts, smoothing.bandwidths)
        self.states = self._origin + self._places * self.spacing

        bandwidths = np.maximum(smoothing.bandwidths, _LEAST_BANDWIDTH * self.spacing)
        bandwidths = np.minimum(bandwidths, counts.bandwidth_limits()[1])
        kernel_sums = counts.sums(learner.kernel, bandwidths.tolist())
        fallback = learner.fallback(bandwidths[1])[0]
        sums = np.zeros((len(self.states), len(self.states)))
        for number in range(fallback.first_image, fallback.last_image + 1):
            images = np.array([fallbacks.mirror_image(fallback, state, number) for state in self.states])
            sums += kernel_sums.table(self.states, images)
        sums *= self.spacing / bandwidths[1]
        restart = sums.sum(axis=0) / sums.sum()
        self._seen = sums.any(axis=1) | (restart > 0)
        sums += _RESTART * counts.tally.weight * learner.kernel.densities.max() * restart
        self.matrix = sums / sums.sum(axis=1, keepdims=True)

    def transition(self, x: Any, x_next: Any, steps: int = 1) -> Any:
        """The density of a later reading, by the Chapman–Kolmogorov equation.

        Parameters
        ----------
        x
            Readings to start from, or None for the model's last.
        x_next
            Later readings, which broadcast against `x`.
        steps
            How many steps later they are.

        Returns
        -------
        The density at each, and NaN for a start far from every learned reading.
        """
        steps = as_count(steps, "steps", _MOST_SQUARED_STEPS)
        starts, ends = np.broadcast_arrays(self._start(x), as_points(x_next, "x_next"))
        start = self._neighbours(starts)
        end = self._neighbours(ends)
        needed, which = np.unique([start.below, start.below + 1], return_inverse=True)
        ahead = self.matrix[needed]
        if steps * len(needed) > 2 * math.log2(steps) * len(self.states):  # squaring is then the cheaper
            ahead = ahead @ np.linalg.matrix_power(self.matrix, steps - 1)
        else:
            for _ in range(steps - 1):
                ahead = ahead @ self.matrix
        lower, upper = (
            (1 - end.share) * ahead[rows, end.below] + end.share * ahead[rows, end.below + 1]
            for rows in which.reshape(2, *starts.shape)
        )
        chance = (1 - start.share) * lower + start.share * upper
        return plain(np.where(start.known & ~np.isnan(ends), chance * end.known / self.spacing, np.nan))

    def stationary(self, x: Any) -> Any:
        """The density that the chain settles to.

        Parameters
        ----------
        x
            Readings.

        Returns
        -------
        The density at each.
        """
        points = as_points(x)
        around = self._neighbours(points)
        density = around.interpolate(self._settled) * around.known / self.spacing
        return plain(np.where(np.isnan(points), np.nan, density))

    def crossing_probability(self, level: float, steps: int, x: Any = None) -> Any:
        """The chance that the readings cross a level.

        Parameters
        ----------
        level
            The level. A reading crosses it by lying on the far side from the start.
        steps
            How many of the next readings count.
        x
            Readings to start from, by default the model's last.

        Returns
        -------
        The chance from each start, and NaN for one far from every learned reading.
        """
        steps = as_count(steps, "steps", _MOST_CROSSING_STEPS)
        starts = self._start(x)
        if math.isnan(threshold := as_reading(level, "level")):
            raise ValueError(f"level must be a finite number, not {level!r}")
        with np.errstate(over="ignore"):
            above = np.clip((self.states - threshold) / self.spacing + 0.5, 0, 1)
        beyond = np.column_stack([above, 1 - above])  # for a start below the level, and for one above it
        crossed = np.zeros_like(beyond)
        for _ in range(steps):
            crossed = self.matrix @ (beyond + (1 - beyond) * crossed)
        start = self._neighbours(starts)
        chance = np.where(
            starts > threshold, start.interpolate(crossed[:, 1]), start.interpolate(crossed[:, 0])
        )
        return plain(np.where(start.known, np.minimum(chance, 1.0), np.nan))

    def simulate(self, steps: int, x: Any = None, paths: int | None = None, seed: Any = None) -> np.ndarray:
        """Random readings that follow one another.

        Parameters
        ----------
        steps
            The length of a path.
        x
            The reading to start from, by default the model's last.
        paths
            The number of paths.
        seed
            A number, or a numpy Generator.

        Returns
        -------
        An array of shape (paths, steps), or one path if `paths` is None.
        """
        steps = as_count(steps, "steps", _MOST_DRAWS)
        count = 1 if paths is None else as_count(paths, "paths", _MOST_DRAWS)
        start = self._neighbours(np.broadcast_to(self._start(x), count))
        if not start.known.all():
            raise ValueError(f"x must be near a learned reading, not {self._last if x is None else x!r}")
        rng = np.random.default_rng(seed)
        cumulative = np.cumsum(self.matrix)  # row i climbs from i to i + 1, so one search serves all paths
        state = start.below + (rng.random(count) < start.share)
        visited = np.empty((steps, count), np.int64)
        for step in range(steps):
            visited[step] = state = cumulative.searchsorted(state + rng.random(count)) % len(self.states)
        values = self.states[visited] + self.spacing * (rng.random(visited.shape) - 0.5)
        values = values.clip(*self._bounds).T
        return values[0] if paths is None else values

    @functools.cached_property
    def _settled(self) -> np.ndarray:
        """The chance of each state in the long run."""
        size = len(self.states)
        return np.maximum(np.linalg.solve(np.eye(size) - self.matrix.T + 1, np.ones(size)), 0.0)

    def _start(self, x: Any) -> np.ndarray:
        return as_points(self._last if x is None else x)

    def _neighbours(self, points: np.ndarray) -> _Neighbours:
        with np.errstate(over="ignore", invalid="ignore"):
            position = (points - self._origin) / self.spacing
        below = np.clip(np.searchsorted(self._places, position, "right") - 1, 0, len(self.states) - 2)
        past = position - self._places[below]
        # A state stands for half a spacing on either side, which at a bound reaches up to it.
        known = (np.abs(past - 0.5) <= 1 + _ROUNDING) & (self._seen[below] | self._seen[below + 1])
        known &= (points >= self._bounds[0]) & (points <= self._bounds[1])
        return _Neighbours(below, np.where(known, past.clip(0, 1), 0.0), known)


def _place_states(counts: TileCounts, bandwidths: tuple[float, ...]) -> tuple[float, float, np.ndarray]:
    """An origin, a spacing, and the states near learned readings, in spacings from the origin."""
    low, high = counts.bounds
    masses = counts.tile_masses() * ~counts.tiles.is_margin
    readings = _filled_nodes(counts.tiles, masses > 0)
    may_drop_strays = masses[masses < STRAY_PAIRS].sum() < _MOST_STRAYS * masses.sum()
    wanted = max(min(bandwidths) / _STATES_PER_BANDWIDTH, max(bandwidths) / _MOST_PER_BANDWIDTH)
    while True:
        # Each bound lies midway between two places, so that no state straddles it.
        spacing = wanted
        if math.isfinite(high - low):
            spacing = (high - low) / max(math.ceil((high - low) / wanted), 2)
        origin = next(
            (math.fmod(bound, spacing) + spacing / 2 for bound in (low, high) if math.isfinite(bound)), 0.0
        )
        offsets = readings - origin
        near = np.unique(np.round(offsets[np.abs(offsets) / _MOST_SPACINGS < spacing] / spacing))
        padding = math.ceil(_PADDING * (max(bandwidths) / spacing)) + 1
        places = np.unique(near[:, None] + np.arange(-padding, padding + 1))
        places = places[(places > (low - origin) / spacing) & (places < (high - origin) / spacing)]
        if 0 < len(places) <= MOST_STATES:
            return origin, spacing, places
        if may_drop_strays:  # wild readings go before the resolution does
            may_drop_strays = False
            readings = _filled_nodes(counts.tiles, masses >= STRAY_PAIRS)
        else:
            wanted *= _WIDENING


def _filled_nodes(tiles: Tiles, chosen: np.ndarray) -> np.ndarray:
    """The values of the nodes, of either axis, that have counts in the chosen tiles."""
    is_filled = tiles.counts[chosen] != 0
    offsets = []
    for axis in range(2):
        slots, lines = np.nonzero(is_filled.any(axis=2 - axis))
        offsets.append(np.unique(tiles.keys[chosen, axis][slots] * OWNED + lines) * tiles.cell[axis])
    return tiles.origin + np.clip(np.concatenate(offsets), -_FARTHEST, _FARTHEST)
