"""Automatic bandwidths: a rule of thumb, corrected by likelihood cross-validation."""

import math
from collections.abc import Callable

import numpy as np

from online_markov.density.counts import NARROWEST, WIDEST, Counts, states_of
from online_markov.density.kernels import Kernel
from online_markov.density.scales import measure_noise, measure_resolution
from online_markov.density.tally import READING, WEIGHT
from online_markov.state import State, conform, require

_LEAST_FACTOR = 2.0**-6  # the range in which cross-validation may move the rule of thumb
_GREATEST_FACTOR = 2.0**4
_FLOAT_PRECISION = 2.0**-52  # of the level: no bandwidth is narrower than the spacing of floats there

_FEWEST_CHANGES = 100  # in the sample, before it is worth cross-validating
_NEW_SHARE = 0.8  # of the history must be new since the bandwidths last settled, for them to be checked again
_SHORTEST_HISTORY = 10_000  # changes that count as the history when the half-life is short, to bound the cost
_ROUNDS = 3  # of correction in one review, while the pairs can still be binned afresh
_SETTLED = 0.3  # a correction is the last if it moves no log bandwidth further than this

_STEP = 1.5  # the ratio between the bandwidths that are compared
_LONGEST_MOVE = 1.5  # in those steps: the parabola through three likelihoods is not trusted further
_HEADROOM = 8  # how far below the grid's widest bandwidth the trials stay, to bound their cost
_TESTED = 512  # pairs that are left out in turn. Later checks use half, as they only look for a gross misfit.
_FEWEST_TESTED = 16  # pairs off the atoms, for an axis to be corrected
_UNSEEN = 0.05  # pairs' worth of density that is added everywhere, which bounds what a lone pair can cost
_FLATTEST = 1e-3  # the least curvature of the likelihood that is assumed
_ATOM_RATIO = 4  # a value this many times as common as both its neighbours is an atom
_MOST_ATOMS = 0.1  # with a greater share of atoms, a wider kernel would gain only by what they spill


class AutomaticBandwidths:
    """One bandwidth for each axis: the noise × n^(-1 / (4 + axes)), times a factor that the data choose."""

    def __init__(self, axes: int) -> None:
        self.values = np.ones(axes)
        self.factors = np.ones(axes)
        self.settled_at = 0  # the number of changes when cross-validation last left them as they were

    def update(self, counts: Counts, kernel: Kernel, level: float, fit_cells: Callable[[], None]) -> None:
        """Choose the bandwidths for these counts. `fit_cells` must make the counts fit the present values."""
        tally = counts.tally
        # A rounded value stands for a uniform law across one step, so no kernel need be narrower than that.
        least = measure_resolution(counts.changes) / math.sqrt(12)
        least = np.maximum(least, max(abs(level) * _FLOAT_PRECISION, NARROWEST))
        shrinkage = max(tally.changed_mass, 1.0) ** (-1 / (4 + len(self.values)))
        rule_of_thumb = np.maximum(measure_noise(counts.changes) * shrinkage, least)
        self.values = (rule_of_thumb * self.factors).clip(least, WIDEST)

        history = min(tally.changes, max(tally.changed_mass, _SHORTEST_HISTORY))
        if tally.sampled < _FEWEST_CHANGES or tally.changes - self.settled_at < _NEW_SHARE * history:
            return
        for _ in range(_ROUNDS if counts.can_rebin else 1):
            fit_cells()
            before = self.values
            corrected = np.maximum(before * _correction(counts, kernel, before), least)
            self.factors = np.clip(corrected / rule_of_thumb, _LEAST_FACTOR, _GREATEST_FACTOR)
            self.values = (rule_of_thumb * self.factors).clip(least, WIDEST)
            if np.abs(np.log(self.values / before)).max() < _SETTLED:
                self.settled_at = int(tally.changes)
                break

    def state(self) -> State:
        """What must be saved."""
        return {"values": self.values, "factors": self.factors, "settled_at": self.settled_at}

    def restore(self, state: State) -> None:
        """Take up what `state` gave."""
        self.values = conform(state["values"], "f8", self.values.shape)
        self.factors = conform(state["factors"], "f8", self.factors.shape)
        self.settled_at = state["settled_at"]
        require(((self.values > 0) & (self.values < math.inf)).all(), "bandwidth")
        require(((self.factors >= _LEAST_FACTOR) & (self.factors <= _GREATEST_FACTOR)).all(), "bandwidth")
        require(isinstance(self.settled_at, int) and 0 <= self.settled_at < 2**62, "counter")


def _correction(counts: Counts, kernel: Kernel, wanted: np.ndarray) -> np.ndarray:
    """By what factor each bandwidth should change, to raise the leave-one-out likelihood of q_n.

    It takes one Newton step on each axis. A slope within its standard error counts for nothing, so that noise
    does not move a good bandwidth. Once the pairs cannot be binned afresh, it takes two standard errors.
    """
    least, most = counts.bandwidth_limits()
    bandwidths = np.maximum(np.minimum(wanted, most / _HEADROOM), least)
    tested = _TESTED if counts.can_rebin else _TESTED // 2
    pairs = counts.changes[:, :: math.ceil(counts.changes.shape[1] / tested)]
    pairs = pairs[:, np.argsort(pairs[0])]  # neighbours read the same memory
    states = states_of(pairs)

    def others(axis: int, ratio: float) -> tuple[np.ndarray, float]:
        """With one bandwidth changed, the sum at each pair over the others, and the kernel's peak."""
        trial = bandwidths.copy()
        trial[axis] *= ratio
        sums = counts.sums(kernel.for_selection, trial)
        peak = sums.peaks().prod()
        return np.maximum(sums.of_pairs(states, pairs[READING]) - pairs[WEIGHT] * peak, 0) / ratio, peak

    present_sums, peak = others(0, 1.0)
    present = np.log(present_sums + _UNSEEN * peak)
    factors = np.ones(len(wanted))
    for axis in range(len(wanted)):
        counted = ~_is_atom(pairs[axis])
        if counted.sum() < _FEWEST_TESTED:
            continue
        narrower, wider = (np.log(others(axis, ratio)[0] + _UNSEEN * peak) for ratio in (1 / _STEP, _STEP))
        slopes = (wider - narrower)[counted] / 2
        curvature = (2 * present - wider - narrower)[counted].mean()
        error = slopes.std() / math.sqrt(len(slopes)) * (1 if counts.can_rebin else 2)
        slope = slopes.mean() - min(max(slopes.mean(), -error), error)
        longest_down = 0.0 if wanted[axis] < least[axis] else _LONGEST_MOVE  # the cells allow no narrower
        longest_up = _LONGEST_MOVE if counted.mean() > 1 - _MOST_ATOMS else 0.0
        factors[axis] = _STEP ** min(max(slope / max(curvature, error, _FLATTEST), -longest_down), longest_up)
    return factors


def _is_atom(values: np.ndarray) -> np.ndarray:
    """Marks values far more common than their neighbours, such as 0 in rainfall. They favour h = 0."""
    ordered = np.sort(values)
    if (ordered[1:] != ordered[:-1]).all():
        return np.zeros(len(values), bool)
    _, which, times = np.unique(values, return_inverse=True, return_counts=True)
    padded = np.concatenate([[1], times, [1]])
    return (times > _ATOM_RATIO * np.maximum(padded[:-2], padded[2:]))[which]
