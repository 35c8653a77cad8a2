"""Counts and their bandwidths, kept in step by reviews that grow rarer as the history lengthens."""

import copy
import math
from typing import NamedTuple

import numpy as np

from online_markov._core.jit import Direct, Fields, layout
from online_markov.density import tally as steps
from online_markov.density.bandwidth import Rule, Scales, correction
from online_markov.density.counts import Counts
from online_markov.density.grid.smooth import batch_sums, pair_sums
from online_markov.density.kernels import Kernel
from online_markov.state import State, conform, require

WIDEST = 256.0  # cells in a bandwidth, which bounds the cost of a query
_SHORTEST_GAP = 512  # pairs between reviews when the half-life is short
_FIRST_CHECKED = 100  # moves from which the data correct the rule of thumb
_LONGEST_UNCHECKED = 10_000  # moves, when the half-life is shorter
_NOTHING = 1e-5  # of one pair at x: about where the kernel is cut
_TINY, _HUGE = 2.0**-1018, 2.0**1022

# What a review found: the feed's robust measures, the automatic bandwidths, and their ratio to the rule
# of thumb. `sharpest` holds the least bandwidths of the grid, in cells. The last two are the number of
# moves when the measures were taken, and when the bandwidths were last found right.
_FOUND = layout(
    level="f8",
    spread="f8",
    drift="f8",
    step="f8",
    chosen=("f8", 2),
    factor=("f8", 2),
    sharpest=("f8", 2),
    moves="i8",
    checked="i8",
)
_learn_pair = Direct(steps.learn_pair)

# The feed's level, spread, drift and step, and what one pair adds to the kernel sum at its own x.
Measures = tuple[float, float, float, float, float]


class Smoothing(NamedTuple):
    """The bandwidths in use, for x, for x' and for p_n alone, and the taps of each."""

    widths: tuple[float, float, float]
    x: np.ndarray
    y: np.ndarray
    p: np.ndarray
    fallback: Measures


class Learner:
    """Learns pairs, and gives their kernel sums. A `rule` of None means automatic bandwidths."""

    def __init__(
        self, counts: Counts, kernel: Kernel, rule: Rule | None, marginal_rule: Rule | None, varies: bool
    ) -> None:
        self.counts, self.kernel = counts, kernel
        self.rule, self.marginal_rule, self.varies = rule, marginal_rule, varies
        self.findings = np.array([(0, 1, 0, 1, 1, 1, 1, 0, 0)], _FOUND)
        self._smoothing: Smoothing | None = None

    def learn_pair(self, x: float, y: float) -> None:
        counts = self.counts
        if self.varies:
            self._smoothing = None
            if self._is_due(1, x != y):  # a user's function may fail, which `learn_pairs` undoes
                return self.learn_pairs((np.array([x]), np.array([y])))
        if _learn_pair.call(counts.tallies, counts.tiles.arrays, counts.log, counts.sample, x, y):
            self._tend()

    def learn_pairs(self, *chunks: tuple[np.ndarray, np.ndarray]) -> None:
        """Learn all the chunks of (x, y), or none if a bandwidth function raises."""
        counts, before = self.counts, None
        if self.varies:
            self._smoothing, pairs = None, sum(len(y) for _, y in chunks)
            if self._is_due(pairs, pairs):
                before = copy.deepcopy((counts, self.findings))
        try:
            for x, y in chunks:
                while len(y):
                    taken = steps.learn_pairs(
                        counts.tallies, counts.tiles.arrays, counts.log, counts.sample, x, y
                    )
                    x, y = x[taken:], y[taken:]
                    self._tend()
        except Exception:
            if before:
                self.counts, self.findings = before
            raise

    def merged(self, other: "Learner") -> "Learner":
        result = copy.copy(self)
        result.findings = max(self, other, key=lambda part: part.counts.tally.moves).findings.copy()
        result.counts, result._smoothing = self.counts.merged(other.counts), None
        if result.counts.tally.n:
            result._review()
        result.counts.trim_log()
        return result

    @property
    def smoothing(self) -> Smoothing:
        if self._smoothing is None:
            level, spread, drift, step, chosen, _, sharpest, *_ = self.findings.item()
            cell_x, cell_y = self.counts.tiles.cell.tolist()
            wanted = self._wanted(max(self.counts.effective_n(), 1), chosen)
            if self.counts.tally.n or self.counts.pinned:
                limits = zip(wanted, (cell_x, cell_y, cell_x), sharpest[[0, 1, 0]].tolist(), strict=True)
                x, y, p = (min(max(h, cell * least), cell * WIDEST, _HUGE) for h, cell, least in limits)
            else:
                x, y, p = (min(max(h, _TINY), _HUGE) for h in wanted)
                cell_x, cell_y = max(x, p), y
            taps = self.kernel.taps(x / cell_x)
            self._smoothing = Smoothing(
                (x, y, p),
                taps,
                self.kernel.taps(y / cell_y),
                taps if p == x else self.kernel.taps(p / cell_x),
                (level, max(spread, y), drift, max(step, y), min(cell_x / x, 1.0) / math.sqrt(2 * math.pi)),
            )
        return self._smoothing

    def x_sums(self, x: np.ndarray, taps: np.ndarray) -> np.ndarray:
        """The kernel sum at each x, as mass per cell."""
        sums = batch_sums(self.counts.tiles.arrays, x, taps).sum(axis=-1)
        return np.where(sums < _NOTHING * taps.max() * self.counts.tally.weight, 0.0, sums)

    def pair_sums(self, x: np.ndarray, y: np.ndarray, taps_x: np.ndarray, taps_y: np.ndarray) -> np.ndarray:
        """The kernel sum at each (x, y), which broadcast, as mass per cell²."""
        x, y = np.broadcast_arrays(x, y)
        sums = pair_sums(self.counts.tiles.arrays, x.flatten(), y.flatten(), taps_x, taps_y)
        return np.maximum(sums, 0.0).reshape(x.shape)

    def state(self) -> State:
        return {"counts": self.counts.state(), "findings": self.findings}

    def restore(self, state: State) -> None:
        self.counts.restore(state["counts"])
        self.findings = conform(state["findings"], _FOUND, (1,))
        found = Fields(self.findings)
        sizes = np.r_[abs(found.level), abs(found.drift), found.spread, found.step, found.chosen]
        require(((sizes >= 0) & (sizes < math.inf)).all() and found.chosen.min() > 0, "scale")
        require(((found.factor >= 2**-6) & (found.factor <= 2**4)).all(), "bandwidth")
        require(((found.sharpest >= 1) & (found.sharpest <= 2 * WIDEST)).all(), "bandwidth")

    def _is_due(self, more_pairs: int = 0, more_moves: int = 0) -> bool:
        tally = self.counts.tally
        n = tally.n + more_pairs
        return bool(n > 0 and (n >= tally.review_n or tally.moves + more_moves >= tally.review_moves))

    def _tend(self) -> None:
        tiles = self.counts.tiles
        self.counts.make_room()
        if self.counts.tiles.cell is not tiles.cell:
            self.findings["sharpest"], self._smoothing = self.counts.sharpest(), None
        if self._is_due():
            self._review()

    def _wanted(self, n: float, chosen: np.ndarray) -> tuple[float, float, float]:
        x, y = self.rule(n) if self.rule else chosen.tolist()
        return x, y, self.marginal_rule(n)[0] if self.marginal_rule else x

    @np.errstate(over="ignore")  # what overflows is clipped
    def _review(self) -> None:
        counts, found, tally = self.counts, Fields(self.findings), self.counts.tally
        self._smoothing = None
        counts.reweigh()
        if not tally.moves:  # nothing tells the scale yet
            found.level = tally.last_y
            found.spread = found.step = found.chosen = max((abs(tally.last_y) or 1.0) * 2.0**-20, _TINY)
        elif tally.moves != found.moves and tally.sampled:
            scales = Scales(counts.moves)
            found.level, found.spread = scales.level, scales.spread
            found.drift, found.step, found.moves = scales.drift, scales.step, tally.moves
            if self.rule is None:
                self._choose(scales)
        self._resolve()
        tally.review_n = self._next_review(int(tally.n), tally.mass)
        tally.review_moves = self._next_review(int(tally.moves), tally.moved_mass)

    def _next_review(self, count: int, mass: float) -> int:
        if count > 1 and not self.varies and self.counts.tally.growth == 1:
            return 4 * count
        return count + int(max(mass, min(count, _SHORTEST_GAP), 1))

    def _choose(self, scales: Scales) -> None:
        """Start from noise × n^(-1/6), and let the data correct the factor on it."""
        counts, found = self.counts, Fields(self.findings)
        thumb = scales.noise * max(counts.tally.moved_mass, 1.0) ** (-1 / 6)
        # A repeated value is as wide as the rounding that made it.
        least = np.maximum(scales.resolution / math.sqrt(12), max(abs(scales.level) * 2.0**-52, _TINY))
        thumb = np.maximum(thumb, least)
        found.chosen = (thumb * found.factor).clip(least, _HUGE)
        tally = counts.tally
        history = min(tally.moves, max(tally.moved_mass, _LONGEST_UNCHECKED))
        if tally.sampled < _FIRST_CHECKED or tally.moves - found.checked < 0.8 * history:
            return
        for _ in range(3 if counts.tally.logged >= 0 else 1):
            self._resolve()
            widths = np.minimum(found.chosen, counts.tiles.cell * WIDEST / 8) / counts.tiles.cell
            change = correction(counts, self.kernel, np.maximum(widths, found.sharpest))
            change[(widths < found.sharpest) & (change < 1)] = 1.0  # the grid cannot try narrower ones
            before = found.chosen.copy()
            found.factor = np.clip(np.maximum(before * change, least) / thumb, 2**-6, 2**4)
            found.chosen = (thumb * found.factor).clip(least, _HUGE)
            if np.abs(np.log(found.chosen / before)).max() < 0.3:
                found.checked = tally.moves  # settled, so the next review can skip this
                break

    def _resolve(self) -> None:
        """Fit the cells to the bandwidths, and to where a steep schedule is about to take them."""
        counts, found = self.counts, Fields(self.findings)
        n = counts.effective_n()
        now = self._wanted(n, found.chosen)
        x, y, p = (
            min(h, 1.6 * later) for h, later in zip(now, self._wanted(16 * n, found.chosen), strict=True)
        )
        finest = np.array([max(now[0], now[2]), now[1]]) / (WIDEST / 4)
        steady = not self.varies and not counts.rebinnable  # no slack is needed for shrinking between reviews
        cell = np.maximum(np.array([min(x, p), y]) / (self.kernel.cells * (0.8 if steady else 1)), finest)
        counts.resolve(np.maximum(cell, abs(found.level) * 2.0**-56))
        found.sharpest = counts.sharpest()
