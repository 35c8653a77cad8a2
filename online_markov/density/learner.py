"""Counts and their bandwidths, kept in step by reviews that grow rarer as the history lengthens."""

import copy
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from online_markov.density.bandwidth import Rule
from online_markov.density.counts import NARROWEST, Counts, KernelSums, Resolution, Scorer
from online_markov.density.fallback import new_fallback
from online_markov.density.kernels import Kernel
from online_markov.density.scales import Scales, measure_scales
from online_markov.density.selection import AutomaticBandwidths
from online_markov.density.tally import UPKEEP_DUE
from online_markov.state import State, require

_GROWTH_BETWEEN_REVIEWS = 4  # of the history, when nothing is forgotten and the bandwidths change only then
_SHORTEST_GAP = 512  # pairs between reviews when the half-life is short
_CONSTANT_SCALE = 2.0**-20  # of its value: the scale assumed for a feed that has never changed
# Cells cannot be sharpened later, so they are planned for a schedule's bandwidth at this many times n,
_PLANNED_GROWTH = 16
_PLANNED_SLACK = 1.6  # which may span fewer cells than usual by this factor
_SPLINE_CELLS = 4  # how far binning and reading widen a kernel, in cells, which are at most a bandwidth wide

# States with one in each row, and their readings.
Pairs = tuple[np.ndarray, np.ndarray]


class Rules(NamedTuple):
    """The user's bandwidths."""

    joint: Rule | None  # None for automatic ones
    marginal: Rule | None  # None if p_n is the marginal of q_n
    depend_on_n: bool
    may_fail: bool  # whether either runs the user's own code


class Smoothing(NamedTuple):
    """What queries need, for one number of pairs."""

    n: float
    bandwidths: tuple[float, ...]  # the reading's last
    sums: KernelSums
    fallback: np.ndarray


class Learner:
    """Learns pairs, and gives their kernel sums at the bandwidths that are due."""

    def __init__(self, counts: Counts, kernel: Kernel, rules: Rules) -> None:
        self.counts = counts
        self.kernel = kernel
        self.rules = rules
        self.scales = Scales()
        self.automatic = AutomaticBandwidths(counts.order + 1)
        self.measured_at = 0  # the number of changes when the scales were measured
        # Pairs that can be learned with no way back, because they surely call none of the user's functions.
        self._safe_pairs = 0.0 if rules.may_fail else math.inf
        self._exact: Smoothing | None = None
        self._scoring: Smoothing | None = None
        self.scorer: Scorer | None = None  # the last that `new_scorer` gave, for as long as it is good

    def learn(self, state: Any, reading: float) -> None:
        """Learn one pair. The state is a float, or a list of several."""
        self._safe_pairs -= 1.0
        if self._safe_pairs < 0.0:
            self.learn_many([(np.array(state, ndmin=2), np.array([reading]))])
        elif due := self.counts.learn(state, reading):
            if due == UPKEEP_DUE:
                self._keep_up()
            elif self.rules.depend_on_n:
                self._drop_caches()

    def learn_many(self, chunks: Sequence[Pairs]) -> None:
        """Learn all the chunks of pairs, or none if a bandwidth function raises."""
        backup = None
        if self.rules.may_fail and self._would_review(chunks):
            backup = copy.deepcopy((self.counts, self.scales, self.automatic, self.measured_at))
        try:
            for states, readings in chunks:
                done = 0
                while done < len(readings):
                    done += self.counts.learn_many(states[done:], readings[done:])
                    self._keep_up()
        except Exception:
            if backup:
                self.counts, self.scales, self.automatic, self.measured_at = backup
                self._drop_caches()
            raise
        finally:
            if self.rules.may_fail:
                self._safe_pairs = min(self._until_review()) - 1.0

    def merged(self, other: "Learner") -> "Learner":
        """A learner with these rules and the pairs of both."""
        result = Learner(self.counts.merged(other.counts), self.kernel, self.rules)
        longer = max(self, other, key=lambda part: part.counts.tally.changes)
        result.scales = longer.scales
        result.automatic = copy.deepcopy(longer.automatic)
        result.measured_at = longer.measured_at
        if result.counts.tally.n:
            result._review()
        result.counts.trim_log()
        return result

    @property
    def scoring(self) -> Smoothing:
        """The smoothing of scores and predictions, which follows a schedule in small steps to stay fast."""
        if self._scoring is None:
            tally = self.counts.tally
            n = int(tally.schedule_n) if tally.growth == 1 else float(tally.schedule_n)
            self._scoring = self._smoothing(self.kernel.for_scoring, n)
        return self._scoring

    @property
    def exact(self) -> Smoothing:
        """The smoothing of the paper's estimators, with a schedule's bandwidth for this very n."""
        n = self.counts.effective_n() if self.rules.depend_on_n else 1
        if self._exact is None or self._exact.n != n:
            self._exact = self._smoothing(self.kernel, n)
        return self._exact

    def new_scorer(self) -> Scorer:
        """A function that scores a reading after a state."""
        self.scorer = self.scoring.sums.scorer(self.scoring.fallback)
        return self.scorer

    def marginal_smoothing(self) -> tuple[tuple[float, ...], KernelSums]:
        """The bandwidths of p_n, one for each value of the state, and the sums that have them."""
        smoothing = self.exact
        if self.rules.marginal is None:
            return smoothing.bandwidths[:-1], smoothing.sums
        bandwidths = self._limited([*self.rules.marginal(max(smoothing.n, 1)), smoothing.bandwidths[-1]])
        return bandwidths[:-1], self.counts.sums(self.kernel, bandwidths)

    def fallback(self, bandwidth: float) -> np.ndarray:
        """The fallback that goes with this bandwidth for the reading."""
        reach = (self.kernel.reach + _SPLINE_CELLS) * bandwidth
        return new_fallback(self.scales, bandwidth, self.counts.bounds, reach)

    def state(self) -> State:
        """What must be saved."""
        return {
            "counts": self.counts.state(),
            "scales": self.scales._asdict(),
            "automatic": self.automatic.state(),
            "measured_at": self.measured_at,
        }

    def restore(self, state: State) -> None:
        """Fill a new learner, made with the saved settings, from `state`."""
        self.counts.restore(state["counts"])
        self.automatic.restore(state["automatic"])
        self.scales = scales = Scales(**state["scales"])
        self.measured_at = state["measured_at"]
        require(all(isinstance(value, float) and math.isfinite(value) for value in scales[:-1]), "scale")
        require(min(scales.spread, scales.step, scales.wide_spread, scales.wide_step) >= 0, "scale")
        require(isinstance(scales.step_axis, int) and 0 <= scales.step_axis < self.counts.order, "axis")
        require(isinstance(self.measured_at, int), "counter")

    def _smoothing(self, kernel: Kernel, n: float) -> Smoothing:
        bandwidths = self._limited(self._wanted(max(n, 1)))
        return Smoothing(n, bandwidths, self.counts.sums(kernel, bandwidths), self.fallback(bandwidths[-1]))

    def _drop_caches(self) -> None:
        self._scoring = None
        self.scorer = None
        self._exact = None

    def _wanted(self, n: float) -> list[float]:
        *state_widths, reading_width = (
            self.rules.joint(n) if self.rules.joint else self.automatic.values.tolist()
        )
        low, high = self.counts.bounds
        # A kernel wider than the bounds is flat between them, and would take ever more reflections.
        return [*state_widths, min(reading_width, high - low)]

    def _limited(self, bandwidths: list[float]) -> tuple[float, ...]:
        least, most = self.counts.bandwidth_limits()
        return tuple(np.minimum(np.maximum(bandwidths, least), most).tolist())

    def _until_review(self) -> tuple[int, int]:
        """The pairs, and the changes, either of which brings the next review."""
        tally = self.counts.tally
        return max(int(tally.review_n), 1) - int(tally.n), max(int(tally.review_changes - tally.changes), 0)

    def _would_review(self, chunks: Sequence[Pairs]) -> bool:
        pairs, changes = self._until_review()
        for states, readings in chunks:
            pairs -= len(readings)
            changes -= int((states != readings[:, None]).any(axis=1).sum())
        return min(pairs, changes) <= 0

    def _keep_up(self) -> None:
        self._drop_caches()
        self.counts.make_room()
        if self.counts.tally.n and min(self._until_review()) <= 0:
            self._review()

    @np.errstate(over="ignore")  # what overflows is clipped
    def _review(self) -> None:
        """Measure the feed, choose the bandwidths, fit the cells to them, and set the next review."""
        counts = self.counts
        tally = counts.tally
        counts.reweigh()
        if not tally.changes:
            level = float(tally.last_reading)
            scale = max((abs(level) or 1.0) * _CONSTANT_SCALE, NARROWEST)
            self.scales = Scales(level, scale, 0.0, scale, scale, scale)
            self.automatic.values = np.full(counts.order + 1, scale)
        elif tally.changes != self.measured_at and tally.sampled:
            self.scales = measure_scales(counts.changes)
            self.measured_at = int(tally.changes)
            if self.rules.joint is None:
                self.automatic.update(counts, self.kernel, self.scales.level, self._fit_cells)
        self._fit_cells()
        tally.schedule_n = counts.effective_n()
        tally.review_n = self._next_review(int(tally.n), tally.mass)
        tally.review_changes = self._next_review(int(tally.changes), tally.changed_mass)

    def _next_review(self, count: int, mass: float) -> int:
        if count > 1 and not self.rules.depend_on_n and self.counts.tally.growth == 1:
            return _GROWTH_BETWEEN_REVIEWS * count
        return count + int(max(mass, min(count, _SHORTEST_GAP), 1))

    def _fit_cells(self) -> None:
        """Fit the cells to the bandwidths, and to where a steep schedule is about to take them."""
        n = self.counts.effective_n()
        now = self._bandwidth_table(n)
        planned = np.minimum(now, _PLANNED_SLACK * self._bandwidth_table(_PLANNED_GROWTH * n))
        self.counts.resolve(
            Resolution(
                planned.min(axis=0), now.max(axis=0), self.rules.depend_on_n, self.kernel, self.scales.level
            )
        )

    def _bandwidth_table(self, n: float) -> np.ndarray:
        """The wanted bandwidths, with a column for each axis: a row for q_n, and one for a separate p_n."""
        joint = self._wanted(n)
        return np.array([joint, [*self.rules.marginal(n), joint[-1]]] if self.rules.marginal else [joint])
