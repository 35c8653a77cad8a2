"""MarkovDetector: the public face of the compiled step."""

import datetime as dt
import math
import reprlib
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, Self

import numpy as np
from river import base

from online_markov._core.inputs import as_reading, as_readings, as_time, as_times
from online_markov._core.jit import Direct
from online_markov.detect import calibration, incidents, settings, step
from online_markov.detect.evidence import CHANNEL
from online_markov.detect.relations import MEMBER
from online_markov.detect.verdict import REASONS, VERDICT, Incident, Verdict, Verdicts, as_verdict
from online_markov.predictor.engine import initialise
from online_markov.predictor.settings import check_engine, check_numbers, parse_period, plain_period
from online_markov.state import Saved, State, conform, require

_FIRST_ROW = np.zeros(1, np.int64)
_NOTHING = (0.0, 1.0, False, False, 0, *[math.nan] * 4, 0, 0)  # the verdict when there is no channel yet
_run_one = Direct(step.run)


class MarkovDetector(base.AnomalyDetector, Saved):
    """Alarms at a stated false-alarm rate, each with a reason.

    A reading is a number, or a dict whose keys are channels. Several channels give one verdict under one
    budget. The first 128 readings of a channel are a silent warm-up. docs/detector.md is the manual.

    Parameters
    ----------
    false_alarm_rate
        Chance alarms on a healthy feed: per reading (1e-4), or per time ("1/30d", which needs `t`).
    direction
        "up" or "down" silences departures the other way.
    min_deviation
        Silences departures smaller than this, in the readings' units.
    period
        "auto", None, a count of readings, or a duration such as "1d".
    on
        The key, or list of keys, to watch. By default every key is a channel.

    Examples
    --------
    >>> import numpy as np
    >>> detector = MarkovDetector()
    >>> history = detector.update_many(np.random.default_rng(0).normal(20, 0.5, 1_000))
    >>> verdict = detector.update(27.0)
    >>> verdict.alarm, verdict.reason, round(verdict.expected)
    (True, 'spike', 20)
    """

    def __init__(
        self,
        false_alarm_rate: float | str = 1e-4,
        direction: str = "both",
        min_deviation: float = 0.0,
        period: float | str | dt.timedelta | None = "auto",
        on: Any = None,
    ) -> None:
        self._judge = np.zeros(1, step.JUDGE)
        self.false_alarm_rate = false_alarm_rate
        self.direction = direction
        self.min_deviation = min_deviation
        self.period = period
        self.on = on
        self.frozen = False  # while True, readings are judged but not learned

        self._judge["calibration"]["gaps"] = calibration.FIRST_GAPS
        self._period = parse_period(period)
        self._name_channels(())
        self._channels, self._members = np.zeros(0, CHANNEL), np.zeros(0, MEMBER)
        self._inverse = np.zeros((1, 1))
        self._time, self._out = np.zeros(1), np.zeros(1, VERDICT)
        self._score = self._out["score"]
        self._add_channels(settings.parse_channels(on))

    def score_one(self, x: Any, t: Any = None) -> float:
        """The severity that `update` would give this reading. The model does not change."""
        self._one(x, t, step.SCORE, False)
        return self._score.item()

    def judge_one(self, x: Any, t: Any = None, band: bool = False) -> Verdict:
        """The whole verdict that `update` would give this reading. The model does not change."""
        self._one(x, t, step.SCORE, band)
        return as_verdict(self._out.item(), self._labels)

    def learn_one(self, x: Any, t: Any = None) -> None:
        self._one(x, t, step.LEARN, False)

    def advance_one(self, x: Any, t: Any = None) -> None:
        """Move the context on past a reading without learning it."""
        self._one(x, t, step.ADVANCE, False)

    def update(self, x: Any, t: Any = None, band: bool = False) -> Verdict:
        """Judge a reading, then learn it. `band` asks for `low` and `high` even without an alarm."""
        self._one(x, t, step.LEARN, band)
        return as_verdict(self._out.item(), self._labels)

    def update_many(self, values: Any, t: Any = None, band: bool = False) -> Verdicts:
        """`update` for each item of a list, array or series, or each row of a frame or dict of columns."""
        columns = self._columns(values)
        lengths = {len(column) for column in columns.values()}
        if len(lengths) != 1:
            raise ValueError(f"the channels must be columns of one length, not of lengths {sorted(lengths)}")
        times = as_times(self._needed(t), lengths.pop())
        self._add_channels(columns)
        blank = np.broadcast_to(np.nan, len(times))
        table = np.column_stack([columns.get(name, blank) for name in self._names])
        out = np.zeros(len(times), VERDICT)
        self._run(table, times, np.arange(len(times)), out, step.LEARN, band)
        return Verdicts(out, self.channels)

    def _update_rows(
        self, values: np.ndarray, times: np.ndarray, rows: np.ndarray, out: np.ndarray, band: bool = False
    ) -> None:
        """For fleets: `update` with `values[rows]` and `times[rows]`, all checked, into `out[rows]`."""
        if len(self._names) != 1:
            self._add_channels([self._sole_channel()])
        self._run(values.reshape(-1, 1), times, rows, out, step.LEARN, band)

    @property
    def channels(self) -> tuple[Hashable, ...]:
        return tuple(self._names)

    @property
    def incidents(self) -> list[Incident]:
        """The latest 32 incidents, oldest first."""
        judge, found = self._judge[0], []
        count, ongoing = int(judge.incident_count), bool(judge.event.active and judge.event.reported)
        for number in range(max(count - incidents.KEPT, 0) + 1, count + 1):
            *fields, reason, channel = judge.incidents.item((number - 1) % incidents.KEPT)
            labels = REASONS[reason], self.channels[channel]
            found.append(Incident._make((number, *fields, *labels, ongoing and number == count)))
        return found

    @property
    def counts(self) -> dict[str, int]:
        """Readings and missing ones over all channels, stamps that repeated or stepped back, incidents."""
        engines = self._channels["engine"]
        return {
            "readings": int(engines["seen"].sum()),
            "missing": int(engines["missing"].sum()),
            "disordered": int(engines["context"]["clock"]["disordered"].max(initial=0)),
            "incidents": int(self._judge["incident_count"][0]),
        }

    @property
    def threshold(self) -> float:
        """The p-value at or below which a reading is odd: the false-alarm rate per reading."""
        if not isinstance(self.false_alarm_rate, str):
            return float(self.false_alarm_rate)
        pace = self._channels["engine"]["context"]["clock"]["pace"].max(initial=0.0)
        return float(step.alarm_rate(self._judge[0], pace))

    def plot(self) -> Any:
        """A Plotly figure of `incidents`; for readings, see `Verdicts.plot`. Needs the extra `plot`."""
        from online_markov.plot import models

        return models.detector(self)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("period", "on") and name in vars(self):
            raise AttributeError(
                f"{name} cannot change once a detector is made; use clone({{{name!r}: ...}})"
            )
        if name == "false_alarm_rate":
            self._judge["rate"], self._judge["rate_per_second"] = settings.parse_rate(value)
        elif name == "direction":
            self._judge["direction"] = settings.parse_direction(value)
        elif name == "min_deviation":
            self._judge["min_deviation"] = settings.parse_deviation(value)
        super().__setattr__(name, value)

    @property
    def _mutable_attributes(self) -> set[str]:
        return {"false_alarm_rate", "direction", "min_deviation"}

    def _one(self, x: Any, t: Any, mode: int, band: bool) -> None:
        """One reading through the step, with its verdict left in `_out`."""
        self._time[0] = math.nan if self._needed(t) is None else as_time(t)
        row, names = self._row, self._names
        if type(x) is not dict and (type(x) is float or not isinstance(x, Mapping)):
            x = {self._sole_channel(): x}
        if self.on is None and not x.keys() <= names.keys():
            x = {name: _reading(value, name) for name, value in x.items()}
            if mode != step.SCORE:  # a new channel would be warming up, so a query can leave it out
                self._add_channels(x)
                row, names = self._row, self._names
            elif None in names and len(x) == 1:
                x = {None: x.popitem()[1]}
        if not names:
            self._out[0] = _NOTHING
            return
        for name, i in names.items():
            value = x.get(name)
            row[0, i] = value if type(value) is float else _reading(value, name)
        self._run(row, self._time, _FIRST_ROW, self._out, mode, band, _run_one.call)

    def _run(
        self,
        table: np.ndarray,
        times: np.ndarray,
        rows: np.ndarray,
        out: np.ndarray,
        mode: int,
        band: bool,
        run: Callable[..., None] = step.run,
    ) -> None:
        if self.frozen:
            mode = min(mode, step.ADVANCE)
        band = bool(band)
        run(self._judge, self._channels, self._members, self._inverse, table, times, rows, out, mode, band)

    def _needed(self, t: Any) -> Any:
        if t is None and isinstance(self.false_alarm_rate, str):
            raise ValueError(
                f"false_alarm_rate={self.false_alarm_rate!r} is per time, so readings need a time"
            )
        return t

    def _sole_channel(self) -> Hashable:
        if len(self._names) > 1:
            raise ValueError(f"a bare number was given, but the channels are {reprlib.repr(self.channels)}")
        return next(iter(self._names), None)

    def _columns(self, values: Any) -> dict[Hashable, np.ndarray]:
        if isinstance(values, np.ndarray) and values.ndim == 2:
            values = dict(enumerate(values.T))
        if not isinstance(values, Mapping) and not hasattr(values, "columns"):
            return {self._sole_channel(): as_readings(values)}
        given = list(
            values if isinstance(values, Mapping) else getattr(values, "column_names", values.columns)
        )
        names = given if self.on is None else [name for name in self._names if name in given]
        if not names:
            raise ValueError(f"there is no channel to watch among the columns {reprlib.repr(given)}")
        return {name: as_readings(values[name], f"column {name!r}") for name in names}

    def _add_channels(self, names: Iterable[Hashable]) -> None:
        new = [name for name in names if name not in self._names]
        if not new:
            return
        if None in self._names and len(new) == 1:  # warmed up on bare numbers, and now given dicts
            self._name_channels(new)
            return
        known, count = len(self._names), len(self._names) + len(new)
        if count > settings.MOST_CHANNELS:
            raise ValueError(f"{count} channels are more than {settings.MOST_CHANNELS}; use a Fleet, or on=")
        if None in self._names or (None in new and count > 1):
            raise ValueError(f"bare numbers cannot be mixed with named channels such as {new[-1]!r}")
        channels, members = np.zeros(count, CHANNEL), np.zeros(count, MEMBER)
        channels[:known] = self._channels
        initialise(channels["engine"][known:], *self._period)
        self._channels, self._members, self._inverse = channels, members, np.zeros((count + 1, count + 1))
        self._name_channels([*self._names, *new])

    def _name_channels(self, names: Iterable[Hashable]) -> None:
        self._names = {name: i for i, name in enumerate(names)}
        self._labels, self._row = tuple(self._names) or (None,), np.zeros((1, len(self._names)))

    def _state(self) -> State:
        return {
            "settings": self._get_params() | {"period": plain_period(self.period)},
            "frozen": self.frozen,
            "names": self.channels,
            "judge": self._judge,
            "channels": self._channels,
            "members": self._members,
            "inverse": self._inverse,
        }

    @classmethod
    def _restore(cls, state: State, **functions: Any) -> Self:
        model, names = cls(**state["settings"]), state["names"]
        require(len(set(names)) == len(names) and model.channels in ((), names), "channel names")
        model.frozen, count = bool(state["frozen"]), len(names)
        model._name_channels(names)
        model._judge = judge = conform(state["judge"], step.JUDGE, (1,))
        model._channels = channels = conform(state["channels"], CHANNEL, (count,))
        model._members = conform(state["members"], MEMBER, (count,))
        model._inverse = conform(state["inverse"], np.float64, (count + 1, count + 1))
        model.mutate({name: getattr(model, name) for name in model._mutable_attributes})
        check_engine(channels["engine"])
        require((judge["calibration"]["gaps"] > 0).all() and (channels["unit"] >= 0).all(), "scale")
        parts = [judge[name] for name in ("calibration", "event", "position", "smoothed", "incident_count")]
        for array in (channels, model._members, model._inverse, *parts):
            check_numbers(array)
        for records in (judge["event"], judge["incidents"]):
            require(np.isin(records["channel"], range(max(count, 1))).all(), "channel")
            require(np.isin(records["reason"], range(len(REASONS))).all(), "reason")
        return model


def _reading(value: Any, channel: Hashable) -> float:
    return as_reading(value, "a reading" if channel is None else f"channel {channel!r}")
