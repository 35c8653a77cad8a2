"""The pairs that a model has learned, and kernel sums over them.

There are two kinds of each. `grid` holds states of one value, as counts on a lattice. `clusters` holds states
of several, as a summary of each occupied cell, since a lattice in three or four dimensions is mostly empty.
"""

import abc
import copy
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from online_markov._core.jit import Fields
from online_markov._core.settings import Bounds
from online_markov.density.distribution import TransitionDistribution
from online_markov.density.kernels import Kernel
from online_markov.density.tally import (
    BATCH,
    BATCHES,
    LOG_SIZE,
    RANDOM_MODULUS,
    READING,
    SAMPLE_SIZE,
    TALLY,
    WEIGHT,
    as_view,
)
from online_markov.state import State, conform, require

FIXED_BYTES = 260_000  # the log, the sample, kernels and Python objects, with room to spare

# Cells and bandwidths stay within these, so that their reciprocals are ordinary floats too.
FINEST_CELL = 2.0**-1020
COARSEST_CELL = 2.0**1020
NARROWEST = 4 * FINEST_CELL
WIDEST = 4 * COARSEST_CELL

NEGLIGIBLE_SUM = 1e-5  # of what one pair adds at its own state: about where the kernel is cut
FADED = 1e-6  # of the newest pair's weight: a count below this is let go
# Scattered wild readings each take memory of their own. At the cap they are dropped, to spare the rest.
STRAY_PAIRS = 2.5  # a region with fewer pairs than this holds strays
FEWEST_STRAYS = 0.1  # the share of the memory that they must take, for dropping them to be worthwhile
MOST_DROPPED = 0.05  # the share of the pairs that may ever be dropped, for each value in a pair

_FADED_SAMPLE = 1e-3  # of the newest pair's weight: a lighter change no longer describes the feed
_LARGEST_COUNT = 2**61
_LARGEST_LOG_WEIGHT = 200  # so that a squared mass cannot overflow before the next review
_MASSES = ("mass", "changed_mass", "batch_mass")
_COUNTERS = ("n", "changes", "missing", "outside")

Scorer = Callable[[Any, float], float]  # of a state, as `Counts.learn` takes it, and a reading


class Resolution(NamedTuple):
    """What the counts must be able to serve until the next review. Arrays have one item for each axis."""

    narrowest: np.ndarray  # bandwidths
    widest: np.ndarray
    shrinking: bool  # whether the bandwidths fall between reviews
    kernel: Kernel
    level: float  # a typical reading


class KernelSums(abc.ABC):
    """Sums over the learned pairs of weight × Π K((value - learned value) / bandwidth).

    `states` is an array with one state in each row. Wherever it holds a NaN, so does the sum.
    An instance is good until its counts next need upkeep.
    """

    @abc.abstractmethod
    def of_states(self, states: np.ndarray) -> np.ndarray:
        """The sum over the state's axes alone."""

    @abc.abstractmethod
    def of_pairs(self, states: np.ndarray, readings: np.ndarray) -> np.ndarray:
        """The sum over all the axes. It is never negative."""

    @abc.abstractmethod
    def by_batch(self, states: np.ndarray) -> np.ndarray:
        """`of_states`, with one column for each batch of time."""

    @abc.abstractmethod
    def peaks(self) -> np.ndarray:
        """K(0) on each axis, as these sums apply it."""

    @abc.abstractmethod
    def distribution(self, fallback: np.ndarray, state: Any) -> TransitionDistribution:
        """The distribution of the reading after a state. Missing values of the state are averaged over."""

    @abc.abstractmethod
    def scorer(self, fallback: np.ndarray) -> Scorer:
        """A function that gives minus the log of that distribution's density, without building it."""

    @abc.abstractmethod
    def score_many(self, fallback: np.ndarray, states: np.ndarray, readings: np.ndarray) -> np.ndarray:
        """The `scorer`'s result for each reading. The arrays are contiguous, with NaN for missing values."""


class Counts(abc.ABC):
    """What both kinds of counts share: the tally, the raw log and sample, forgetting, merging and saving."""

    def __init__(self, order: int, bounds: Bounds, half_life: float | None) -> None:
        self.order = order  # the number of values in a state
        self.bounds = bounds
        self.tallies = np.zeros(1, TALLY)
        self.log = as_view(np.zeros((order + 3, LOG_SIZE)))
        self.sample = as_view(np.zeros((order + 3, SAMPLE_SIZE)))
        tally = self.tally
        tally.low, tally.high = bounds
        tally.weight = 1.0
        tally.growth = 2 ** (1 / half_life) if half_life else 1.0

    @abc.abstractmethod
    def learn(self, state: Any, reading: float) -> int:
        """Learn one pair, and say what is due. The state is a float, or a list of several."""

    @abc.abstractmethod
    def learn_many(self, states: np.ndarray, readings: np.ndarray) -> int:
        """Learn pairs from contiguous arrays until upkeep is due, and give the number taken."""

    @abc.abstractmethod
    def make_room(self) -> None:
        """See that the next pair fits, within the cap on memory."""

    @abc.abstractmethod
    def resolve(self, wanted: Resolution) -> None:
        """Fit the cells to the bandwidths, as far as the past and the memory allow."""

    @abc.abstractmethod
    def bandwidth_limits(self) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest bandwidth that the cells can serve, on each axis."""

    @abc.abstractmethod
    def sums(self, kernel: Kernel, bandwidths: Sequence[float]) -> KernelSums:
        """Kernel sums with one bandwidth for each axis, the reading's last."""

    @abc.abstractmethod
    def _divide_counts(self, weight: float) -> None:
        """Divide all the counts by `weight`, and drop those that have faded."""

    @abc.abstractmethod
    def _renumber_batches(self, numbers: np.ndarray) -> None:
        """Move the counts of each batch b to the batch numbers[b]."""

    @abc.abstractmethod
    def _joined(self, other: Self) -> Self:
        """The counts and logs of two copies that may be used up, under this one's cap on memory."""

    @property
    def tally(self) -> Fields:
        return Fields(self.tallies)

    @property
    def can_rebin(self) -> bool:
        """Whether the log still holds every pair, so that a poor choice of cells can be undone."""
        return bool(self.tally.logged >= 0)

    @property
    def logged(self) -> np.ndarray:
        """The pairs in the log."""
        return self.log[:, : max(self.tally.logged, 0)]

    @property
    def changes(self) -> np.ndarray:
        """A fair sample of the pairs whose reading differs from their state."""
        return self.sample[:, : self.tally.sampled]

    def effective_n(self) -> float:
        """Kish's effective sample size: the number of equally weighted pairs that would be as informative."""
        tally = self.tally
        return int(tally.n) if tally.growth == 1 or not tally.n else float(tally.mass**2 / tally.squared_mass)

    def reweigh(self) -> None:
        """Bring the newest pair's weight back to 1, and let go of what has faded."""
        tally = self.tally
        weight = float(tally.weight)
        if weight == 1:
            return
        for name in ("weight", *_MASSES):
            self.tallies[name] /= weight
        tally.squared_mass /= weight * weight
        self.log[WEIGHT] /= weight
        self.sample[WEIGHT] /= weight
        self._set_sample(self.changes[:, self.changes[WEIGHT] > _FADED_SAMPLE])
        self._divide_counts(weight)

    def merged(self, other: Self) -> Self:
        """The pairs of both. The log may be longer than usual until `trim_log` is called."""
        ours = copy.deepcopy(self)
        theirs = copy.deepcopy(other)
        ours.reweigh()
        theirs.reweigh()
        lighter, heavier = sorted((ours, theirs), key=lambda part: part.tally.mass)
        lighter._fold_batches(heavier)
        changed_mass = max(ours.tally.changed_mass + theirs.tally.changed_mass, 1.0)
        samples = [
            _thinned(part.changes, SAMPLE_SIZE * part.tally.changed_mass / changed_mass)
            for part in (lighter, heavier)
        ]
        totals = {
            name: ours.tallies[name] + theirs.tallies[name] for name in (*_COUNTERS, *_MASSES, "squared_mass")
        }
        for part in (ours, theirs):
            for name, total in totals.items():
                part.tallies[name] = total
        result = ours._joined(theirs)
        result._set_sample(np.hstack(samples))
        return result

    def trim_log(self) -> None:
        """Bring a merged log back to its usual size."""
        if self.tally.logged > LOG_SIZE:
            self.tally.logged = -1
        logged = self.logged
        self.log = as_view(np.zeros((len(logged), LOG_SIZE)))
        self.logged[:] = logged

    def state(self) -> State:
        """What must be saved."""
        return {"tally": self.tallies, "log": self.logged, "sample": self.changes}

    def restore(self, state: State) -> None:
        """Fill new counts, made with the saved settings, from `state`."""
        fresh = self.tally
        self.tallies = conform(state["tally"], TALLY, (1,))
        tally = self.tally
        require((tally.low, tally.high) == self.bounds, "bounds")
        require(math.isclose(tally.growth, fresh.growth, rel_tol=1e-14) and tally.growth >= 1, "half-life")
        self._check_tally()
        for name, pairs in (("log", self.logged), ("sample", self.changes)):
            pairs[:] = conform(state[name], "f8", pairs.shape)
            self._check_pairs(pairs[:BATCH], name)
            require(np.isin(pairs[BATCH], np.arange(BATCHES)).all(), name)
        require(np.isfinite(self.changes).all(), "sample")

    @property
    def _largest_mass(self) -> float:
        """More than any honest sum of weights."""
        return float(2.0 * self.tally.n * self.tally.weight)

    def _check_pairs(self, pairs: np.ndarray, name: str) -> None:
        """Refuse loaded columns of (state, reading, weight) that no model could have written."""
        *states, readings, weights = pairs
        require(np.isfinite(states).all() and (readings > -math.inf).all(), name)
        require(((weights >= 0) & (weights <= self._largest_mass)).all(), name)

    def _check_tally(self) -> None:
        tally = self.tally
        for name in (*_COUNTERS, "review_n", "review_changes", "schedule_due", "batch_end"):
            require(0 <= getattr(tally, name) < _LARGEST_COUNT, "counter")
        require(0 <= tally.schedule_n <= 2 * tally.n, "counter")
        require(-1 <= tally.logged <= LOG_SIZE and 0 <= tally.sampled <= SAMPLE_SIZE, "length")
        require(0 <= tally.batch < BATCHES, "batch")
        require(0 <= tally.random < RANDOM_MODULUS and math.isfinite(tally.sample_due), "sample")
        require(np.isfinite([*tally.last_state, tally.last_reading]).all(), "last pair")
        growth_to_come = math.log(tally.growth) * max(tally.review_n - tally.n, 0)
        require(tally.weight >= 1 and math.log(tally.weight) + growth_to_come < _LARGEST_LOG_WEIGHT, "weight")
        masses = np.r_[tally.mass, tally.changed_mass, tally.batch_mass]
        require(((masses >= 0) & (masses <= self._largest_mass)).all(), "mass")
        if tally.n:
            require(tally.mass >= tally.weight / 2 and tally.batch_mass.sum() > tally.mass / 2, "mass")
            require(tally.weight / 2 <= tally.squared_mass / tally.weight <= 2 * tally.mass, "mass")
        else:
            require(tally.squared_mass == 0, "mass")

    def _set_sample(self, pairs: np.ndarray) -> None:
        self.sample[:, : pairs.shape[1]] = pairs
        self.tally.sampled = pairs.shape[1]

    def _extend_log(self, other: Self) -> None:
        """Append the log of `other`, unless this one has overflowed."""
        if other.tally.logged > 0:
            self.tally.last_state = other.tally.last_state
            self.tally.last_reading = other.tally.last_reading
            if self.tally.logged >= 0:
                self.log = np.ascontiguousarray(np.hstack([self.logged, other.logged]))
                self.tally.logged = self.log.shape[1]

    def _fold_batches(self, other: Self) -> None:
        """Join neighbouring batches into this shard's share of them, as short ones would hide dependence."""
        share = self.tally.mass / max(self.tally.mass + other.tally.mass, 1.0)
        lightest = np.argsort(other.tally.batch_mass)
        numbers = lightest[np.arange(BATCHES) * math.ceil(BATCHES * share) // BATCHES]
        self.tally.batch_mass = np.bincount(numbers, self.tally.batch_mass, BATCHES)
        self.log[BATCH] = numbers[self.log[BATCH].astype(int)]
        self._renumber_batches(numbers)


def as_density(sums: np.ndarray, mass: float, bandwidths: Sequence[float]) -> np.ndarray:
    """Kernel sums over the mass and each bandwidth in turn, since the product of those may overflow."""
    return functools.reduce(np.divide, bandwidths, sums / (mass or 1.0))


def states_of(pairs: np.ndarray) -> np.ndarray:
    """The states in a log or a sample, one in each row."""
    return np.ascontiguousarray(pairs[:READING].T)


def _thinned(pairs: np.ndarray, most: float) -> np.ndarray:
    """At most `most` of the columns, evenly spaced."""
    kept = min(pairs.shape[1], int(most))
    return pairs[:, np.arange(kept) * pairs.shape[1] // max(kept, 1)]
