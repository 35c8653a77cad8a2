"""A detector's arrays, and the loop that runs the compiled step over them."""

import functools
import itertools
import math
import reprlib
import time
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from online_markov._core.jit import Direct
from online_markov._core.memory import aligned_zeros, joined
from online_markov.detect import (
    calibration,
    channel,
    head,
    kinds,
    lessons,
    machine,
    relations,
    restart,
    states,
    step,
)
from online_markov.detect.explain import explain
from online_markov.detect.settings import MOST_CHANNELS, Settings
from online_markov.detect.verdict import VERDICT, Explanation
from online_markov.predictor import clock, history

Period = tuple[float, float, bool]  # as `parse_period` gives it

_FIRST_ROW = np.zeros(1, np.int64)
_ONE = np.ones(1, np.int64)
_KEPT_IN_REBUILD = ("guard", "learned", "readings", "missing", "presence")
_run = Direct(step.run)


class Core:
    """What a detector has learned, with working space. It takes numbers alone, already checked."""

    def __init__(self, period: Period) -> None:
        self.period = period
        self.names: dict[Hashable, int] = {}
        self.codes: dict[int, dict[Hashable, int]] = {}  # of the labels in each channel of states
        self.detector = joined(_new_detector())
        self.channels = aligned_zeros(0, channel.CHANNEL)
        self.labels = np.zeros(0, states.STATES)
        self.lessons = np.zeros(0, lessons.LESSON)
        self.inverse = np.zeros((0, 0))
        self.former_offset: float | None = None  # from a change of zone until the next time; see `zones`
        self.refresh()

    def refresh(self) -> None:
        """Make new working space. Call it after replacing any array."""
        count = len(self.names)
        self.ordered = tuple(self.names) or (None,)
        self.row = np.zeros((1, count))
        self.time = np.zeros((2, 1))
        self.out = np.zeros(1, VERDICT)
        self.out_bytes: Any = self.out.view(np.uint8)
        self.workspace = np.zeros(1, step.WORKSPACE)
        self.readings = aligned_zeros(count, channel.READING)
        self.has_deadline = math.isfinite(self.detector["muted_until"][0])
        self._work = machine.new_work(count)
        for name in ("handle", "handle_bytes"):
            vars(self).pop(name, None)

    @functools.cached_property
    def handle(self) -> np.ndarray:
        """Where the step finds the arrays, as one HANDLE."""
        self._arrays = (  # held, so that no address can outlive its array
            self.detector, self.workspace, self.channels, self.readings, self.labels, self.lessons,
            self.inverse, self._work,
        )  # fmt: skip
        addresses = [array.ctypes.data for array in self._arrays]
        sizes = (len(self.channels), len(self.labels), len(self.lessons), len(self.inverse))
        return np.array([(*addresses, *sizes, *self._work.shape)], step.HANDLE)

    @functools.cached_property
    def handle_bytes(self) -> bytes:
        """The same as bytes, which join far faster than records."""
        return self.handle.tobytes()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A copy must not run on the arrays of its original."""
        vars(self).update(state)
        self.refresh()

    def run_one(self, mode: int, band: bool, explaining: bool) -> Explanation | None:
        """Put `row` and `time` through the step, into `out`. An alarm can give its explanation."""
        if self.has_deadline:
            self.check_deadline(self.time[0, 0])
        if _run.call(self.handle, _ONE, _weights, self.row, self.time, _FIRST_ROW, self.out, 0, mode, band):
            return self.attend(self.out[0], explaining)
        return None

    def add_channels(self, names: Iterable[Hashable]) -> bool:
        """Give each new name a channel. True if there was any."""
        new = [name for name in names if name not in self.names]
        if not new:
            return False
        count = len(self.names) + len(new)
        if None in self.names and len(new) == 1:  # warmed up on bare numbers, and now given dicts
            self.names = {new[0]: 0}
        elif count > MOST_CHANNELS:
            raise ValueError(f"{count} channels are more than {MOST_CHANNELS}; use a Fleet, or on=")
        elif None in self.names or (None in new and count > 1):
            raise ValueError(
                f"bare numbers cannot be mixed with named channels such as {reprlib.repr(new[-1])}"
            )
        else:
            self.channels = joined(self.channels, *[_new_channel(self.period)] * len(new))
            self.inverse = relations.widen(self.inverse, count)
            self.names = {name: i for i, name in enumerate([*self.names, *new])}
        self.refresh()
        return True

    def apply(self, settings: Settings) -> None:
        """Bring the detector and each channel in line with the settings."""
        self.detector["rate"], self.detector["rate_per_second"] = settings.false_alarm_rate
        self.workspace["assessed"] = False
        guards = self.channels["guard"]
        for name, i in self.names.items():
            guards["direction"][i] = settings.direction[name]
            guards["min_deviation"][i] = settings.min_deviation[name]
            guards["low"][i], guards["high"][i] = settings.limits[name]
            self._declare(i, settings.kind[name])

    def _declare(self, index: int, kind: int) -> None:
        """Set a channel's kind. It keeps what it has learned, as far as that holds for the new kind."""
        meters = self.channels["meter"]
        modelled = meters["kind"][index]
        if kind == meters["declared"][index]:
            return
        meters["declared"][index] = kind
        if kinds.STATE in (kind, modelled):
            self._start_afresh(index, kind)
        elif kind != kinds.AUTO and (kind == kinds.COUNTER) != (modelled == kinds.COUNTER):
            self._rebuild(index, kind)
        elif kind != kinds.AUTO:
            meters["kind"][index] = kind
        self.refresh()

    def mute(self, until: float) -> None:
        """Start a planned stop, which ends any incident."""
        self._mute_until(until)
        self.detector["log"]["event"]["active"] = False

    def unmute(self) -> None:
        """End a planned stop, if one is under way."""
        if self.detector["muted_until"][0] > -math.inf:
            self._mute_until(-math.inf)
            restart.begin(self.detector[0].restart)

    def _mute_until(self, until: float) -> None:
        self.detector["muted_until"] = until
        self.has_deadline = math.isfinite(until)
        self.workspace["assessed"] = False

    def teach(self, lesson: np.ndarray) -> None:
        """Add a lesson. It replaces an earlier one on the same incident."""
        others = self.lessons[self.lessons["incident"] != lesson["incident"]]
        if len(others) >= lessons.MOST_LESSONS:
            raise ValueError(f"a detector keeps feedback on at most {lessons.MOST_LESSONS:,} incidents")
        self.lessons = joined(others, lesson)
        self.refresh()

    def attend(self, verdict: np.record, explaining: bool) -> Explanation | None:
        """Do what the step stopped for."""
        explanation = None
        if explaining and verdict["alarm"]:
            explanation = explain(verdict, self.channels, self.readings, self.inverse, self.ordered)
        for index in np.flatnonzero(self.channels["misjudged"]).tolist():
            was_counter = self.channels["meter"]["kind"][index] == kinds.COUNTER
            self._rebuild(index, kinds.LEVEL if was_counter else kinds.COUNTER)
        self.workspace["rebuild"] = False
        return explanation

    def check_deadline(self, t: float) -> None:
        """Readings without times could never reach the end of a stop, so they go by the computer's clock."""
        if math.isnan(t) and time.time() >= self.detector["muted_until"][0]:
            self.unmute()

    def _start_afresh(self, index: int, kind: int) -> None:
        fresh = joined(_new_channel(self.period))
        for name in ("guard", "readings", "missing"):
            fresh[name] = self.channels[name][index]
        fresh["meter"]["declared"] = kind
        fresh["meter"]["kind"] = kind or kinds.LEVEL
        self.channels[index] = fresh[0]
        self.codes.pop(index, None)
        if kind == kinds.STATE:
            self.channels["labels"][index] = len(self.labels)
            self.labels = joined(self.labels, np.zeros(1, states.STATES))
            self.labels["clock"]["time"][-1] = np.nan
            self.codes[index] = {}

    def _rebuild(self, index: int, kind: int) -> None:
        """Model a channel as a counter, or as a counter no longer, by learning its recent history again."""
        old = self.channels[index]
        values, times = recent_history(old.engine)
        if old.meter.kind == kinds.COUNTER and len(values):
            totals = np.cumsum(values)
            values = totals + (old.meter.last - totals[-1])
        new = replay(values[:, None], times, self.period, kind).channels
        for name in _KEPT_IN_REBUILD:
            new[name] = old[name]
        new["meter"]["declared"] = old.meter.declared
        new["meter"]["falls"] = history.LENGTH  # so that a second change of mind needs a long run of rises
        new["meter"]["rises"] = old.meter.rises if kind == kinds.COUNTER else 0
        new["meter"]["doubt"] = 0.0
        new["meter"]["last"] = old.meter.last
        new["engine"]["context"]["clock"] = old.engine.context.clock
        self.channels[index] = new[0]


def run(
    cores: Sequence[Core],
    rows: Sequence[np.ndarray],
    table: np.ndarray,
    times: np.ndarray,
    out: np.ndarray,
    mode: int,
    band: bool,
) -> dict[int, Explanation]:
    """Put each core's rows of a table through the step, into those of `out`. Alarms give explanations."""
    for core, own in zip(cores, rows, strict=True):
        if core.has_deadline and len(own):
            core.check_deadline(times[0, own[0]])
    handles = np.frombuffer(bytearray().join([core.handle_bytes for core in cores]), step.HANDLE)
    ends = np.array(list(itertools.accumulate(map(len, rows))), np.int64)
    all_rows = np.concatenate(rows, dtype=np.int64)
    explanations = {}
    place = 0
    while place := _run.call(handles, ends, _weights, table, times, all_rows, out, place, mode, band):
        row = int(all_rows[place - 1])
        if explanation := cores[ends.searchsorted(place)].attend(out[row], True):
            explanations[row] = explanation
    return explanations


def recent_history(engine: np.record) -> tuple[np.ndarray, np.ndarray]:
    """The values that a predictor remembers, oldest first, and their times at its usual pace."""
    past, stamps = engine.context.history, engine.context.clock
    back = np.arange(min(past.count, history.LENGTH))[::-1]
    return past.values[(past.head + back) % history.LENGTH], stamps.time - back * clock.spacing(stamps)


def replay(table: np.ndarray, times: np.ndarray, period: Period, kind: int) -> Core:
    """A new core that has learned a table, with one column for each channel."""
    core = Core(period)
    core.add_channels(range(table.shape[1]))
    core.channels["meter"]["declared"] = kind
    core.channels["meter"]["kind"] = kind or kinds.LEVEL
    stamps = np.array([times, np.zeros(len(times))])
    out = np.zeros(len(table), VERDICT)
    run([core], [np.arange(len(table))], np.ascontiguousarray(table), stamps, out, step.LEARN, False)
    return core


@functools.cache
def _new_detector() -> np.ndarray:
    detector = np.zeros(1, step.DETECTOR)
    detector["calibration"]["knots"] = calibration.TYPICAL
    detector["clock"]["time"] = detector["offset"] = np.nan
    detector["muted_until"] = -np.inf
    detector["rate"] = step.DEFAULT_RATE
    return detector


@functools.lru_cache(16)
def _new_channel(period: Period) -> np.ndarray:
    return channel.new_channels(1, period)


_weights = head.fitted()
