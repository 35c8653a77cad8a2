"""Runs simulated feeds through the detector's own code, and keeps the head's inputs as labelled examples."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from online_markov._core.jit import compiled
from online_markov.detect import channel, head, kinds, machine, relations
from online_markov.predictor.settings import parse_period
from training.detector import faults, healthy, machines
from training.detector.draws import Random, chance, log_uniform

BAG = 12  # readings kept of each fault
_FIRST_OF_BAG = 3  # of those are its first visible ones, so that the head learns to alarm early
_SHORTEST_FEED = 1_500  # readings
_LONGEST_FEED = 30_000
_MACHINE_SHARE = 0.07  # of feeds; each has several channels, so they give about a quarter of the readings
# Faults are played to a copy of the detector, at sites that grow with the root of a feed's size. Those of one
# feed are much alike, so many feeds with a few each teach more than a few with many.
_SITES_PER_ROOT = 0.09
_FAULTY_SHARE = 0.6  # of feeds, which also have faults in their own history
_FIRST_FAULT = 200  # readings
_AFTERMATH = 48  # readings after a fault, plus a share of its length, that count as neither kind
_LEAST_KEPT = 0.01  # share of the healthy readings that are kept, however easy they are
_EASY = -9.0  # the evidence below which a healthy reading is easy
_PACKING = 1_000  # inputs lie well within ±32
_BURST = 40  # readings either side that would belong to the same false alarm


def packed(inputs: np.ndarray) -> np.ndarray:
    """Inputs as 16-bit integers, which halves the memory that millions of examples take."""
    return np.rint(inputs * _PACKING).astype(np.int16)


def unpacked(inputs: np.ndarray) -> np.ndarray:
    return inputs * np.float32(1 / _PACKING)


class Examples(NamedTuple):
    healthy: np.ndarray  # the inputs of healthy readings
    weights: np.ndarray  # how many readings each stands for
    bags: np.ndarray  # the inputs of BAG readings of each fault
    reasons: np.ndarray  # for each of those, counted from 0


class Tracer:
    """The part of a detector that comes before calibration, with its inputs and outputs laid open."""

    def __init__(self, channels: int, weights: np.ndarray) -> None:
        self._weights = weights
        self._channels = channel.new_channels(channels, parse_period("auto"))
        self._channels["meter"]["declared"] = kinds.LEVEL
        self._inverse = relations.widen(np.zeros((0, 0)), channels)
        self._readings = np.zeros(channels, channel.READING)
        self._work = machine.new_work(channels)

    def run(self, table: np.ndarray, times: np.ndarray, keep: bool = True) -> tuple[np.ndarray, np.ndarray]:
        """The head's inputs and outputs for each row and channel. Without `keep`, a copy takes the rows."""
        channels, inverse = self._channels, self._inverse
        if not keep:
            channels, inverse = channels.view(np.uint8).copy().view(channels.dtype), inverse.copy()
        self._readings["description"]["outlook"]["slot"] = 0
        inputs = np.zeros((*table.shape, head.INPUTS), np.float32)
        outputs = np.full((*table.shape, head.OUTPUTS), np.nan, np.float32)
        table = np.ascontiguousarray(table)
        _trace(channels, self._readings, inverse, self._work, self._weights, table, times, inputs, outputs)
        return inputs, outputs


def collect(rng: Random, readings: int, weights: np.ndarray) -> Examples:
    """Examples from about this many simulated readings. `weights` decide the quarantines and what is hard."""
    parts = []
    while readings > 0:
        length = int(log_uniform(rng, _SHORTEST_FEED, _LONGEST_FEED))
        if chance(rng, _MACHINE_SHARE):
            feed = machines.machine(rng, length // 2 + _SHORTEST_FEED, int(log_uniform(rng, 2, 13)))
        else:
            feed = healthy.feed(rng, length)
        parts.append(_of_feed(rng, feed, weights))
        readings -= feed.values.size
    return joined(parts)


def joined(parts: list[Examples]) -> Examples:
    return Examples(*map(np.concatenate, zip(*parts, strict=True)))


def _of_feed(rng: Random, feed: healthy.Feed, weights: np.ndarray) -> Examples:
    length, channels = feed.values.shape
    tracer = Tracer(channels, weights)
    table, is_healthy = _with_faults(rng, feed)
    starts = rng.integers(_FIRST_FAULT, length - 64, int(_SITES_PER_ROOT * feed.values.size**0.5))
    starts = np.unique(starts[is_healthy[starts]])
    traces, bags, reasons = [], [], []
    for done, start in zip([0, *starts], [*starts, length], strict=True):
        traces.append(tracer.run(table[done:start], feed.times[done:start]))
        for index, fault in _faults_at(rng, feed, start) if start < length else ():
            rows = feed.values[start : start + len(fault.values)].copy()
            rows[:, index] = fault.values
            inputs = tracer.run(rows, feed.times[start : start + len(rows)], keep=False)[0]
            first = np.minimum(fault.visible + np.arange(_FIRST_OF_BAG), len(rows) - 1)
            kept = np.r_[first, rng.integers(fault.visible, len(rows), BAG - _FIRST_OF_BAG)]
            bags.append(inputs[kept, index])
            reasons.append(fault.reasons()[kept] - 1)

    evidence = np.concatenate([outputs[..., head.EVIDENCE] for _, outputs in traces])
    chances = np.clip(_LEAST_KEPT * np.exp(np.minimum(evidence - _EASY, 9)), _LEAST_KEPT, 1)
    kept = is_healthy[:, None] & (rng.random(chances.shape) < chances)
    inputs = np.concatenate([inputs for inputs, _ in traces])[kept]
    return Examples(
        packed(inputs),
        (_share_of_burst(evidence)[kept] / chances[kept]).astype(np.float32),
        packed(np.array(bags).reshape(-1, BAG, head.INPUTS)),
        np.array(reasons, np.int8).reshape(-1, BAG),
    )


def _share_of_burst(evidence: np.ndarray) -> np.ndarray:
    """A burst of odd readings is one false alarm, so each of them counts for less than a lone one."""
    odd = np.pad(np.cumsum(evidence > -2, axis=0), ((_BURST + 1, _BURST), (0, 0)), "edge")
    return np.maximum(odd[2 * _BURST + 1 :] - odd[: -2 * _BURST - 1], 1) ** -0.5


def _faults_at(rng: Random, feed: healthy.Feed, start: int) -> Iterator[tuple[int, faults.Fault]]:
    channels = feed.values.shape[1]
    site = faults.Site(feed, int(rng.integers(channels)), start)
    for maker in [*(faults.draw_maker(rng, channels > 1) for _ in range(3)), *faults.RARE]:
        if fault := faults.plant(rng, site, maker, rng.choice([-1, 1])):
            yield site.channel, fault


def _with_faults(rng: Random, feed: healthy.Feed) -> tuple[np.ndarray, np.ndarray]:
    """The feed with faults in its history, often of one kind, and which rows are still healthy."""
    table = feed.values.copy()
    length, channels = table.shape
    is_healthy = np.ones(length, bool)
    gap = log_uniform(rng, 1_200, 8_000) if chance(rng, _FAULTY_SHARE) else np.inf
    recurring = rng.random()
    start = _FIRST_FAULT + rng.exponential(gap)
    maker = None
    while start < length - 64:
        start = int(start)
        if maker is None or not chance(rng, recurring):
            maker, sign, index = (
                faults.draw_maker(rng, channels > 1),
                rng.choice([-1, 1]),
                rng.integers(channels),
            )
        fault = faults.plant(rng, faults.Site(feed, index, start), maker, sign)
        if fault is None:
            maker = None
            start += _AFTERMATH
            continue
        stop = start + len(fault.values)
        table[start:stop, index] = fault.values
        is_healthy[start : stop + _AFTERMATH + len(fault.values) // 2] = False
        start = stop + _AFTERMATH + rng.exponential(gap)
    return table, is_healthy


@compiled
def _trace(
    channels: np.ndarray,
    readings: np.ndarray,
    inverse: np.ndarray,
    work: np.ndarray,
    weights: np.ndarray,
    table: np.ndarray,
    times: np.ndarray,
    inputs: np.ndarray,
    outputs: np.ndarray,
) -> None:
    for row in range(len(table)):
        for i in range(len(channels)):
            channel.convert(channels[i], readings[i], table[row, i], times[row])
        machine.weigh(channels, readings, inverse, work, weights[0], times[row])
        for i in range(len(channels)):
            if readings[i].judged:
                for k in range(head.INPUTS):
                    inputs[row, i, k] = readings[i].activations.inputs[k]
                for k in range(head.OUTPUTS):
                    outputs[row, i, k] = readings[i].activations.outputs[k]
                outputs[row, i, head.EVIDENCE] = readings[i].own_evidence
        machine.absorb(channels, readings, inverse, work, np.bool_(True))
