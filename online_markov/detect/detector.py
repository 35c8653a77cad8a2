"""MarkovDetector: the public face of the compiled step."""

import datetime as dt
import math
import reprlib
import time
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from river import base

from online_markov._core.inputs import as_duration
from online_markov._core.local_time import as_local_time
from online_markov.detect import channel, intake, kinds, log, saving, step, zones
from online_markov.detect.batch import Batch
from online_markov.detect.core import Core
from online_markov.detect.reasons import REASONS, SILENT
from online_markov.detect.settings import Settings, plain_limits
from online_markov.detect.values import as_value
from online_markov.detect.verdict import UNJUDGED, Incident, Verdict, Verdicts, as_verdict, read_fields
from online_markov.predictor.settings import parse_period, plain_period
from online_markov.state import Saved, State


class MarkovDetector(base.AnomalyDetector, Saved):
    """Alarms at a stated false-alarm rate, each with a reason.

    A reading is a number, or a dict whose keys are channels. Several channels are one machine, with one
    verdict under one budget. The first 128 readings of a channel are a warm-up, in which only limits alarm.
    `direction`, `min_deviation`, `kind` and `limits` also take {channel: value}.
    docs/detector.md is the manual.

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
    kind
        "auto", "level", "counter", "angle" (in degrees) or "state" (labels).
    limits
        (low, high), either of which may be None. A reading outside them always alarms.
    timezone
        The zone whose clock the feed follows, such as "Europe/Berlin". By default, that of the times.

    Attributes
    ----------
    frozen
        While True, readings are judged but not learned.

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
        direction: str | Mapping[Any, str] = "both",
        min_deviation: float | Mapping[Any, float] = 0.0,
        period: float | str | dt.timedelta | None = "auto",
        on: Any = None,
        kind: str | Mapping[Any, str] = "auto",
        limits: Any = None,
        timezone: Any = None,
    ) -> None:
        self._settings = Settings(on)
        self.period = period
        self.on = on
        self.false_alarm_rate = false_alarm_rate
        self.direction = direction
        self.min_deviation = min_deviation
        self.kind = kind
        self.limits = limits
        self.timezone = timezone
        self.frozen = False
        core = Core(parse_period(period))
        core.add_channels(self._settings.on)
        self._core = core

    def score_one(self, x: Any, t: Any = None) -> float:
        """The severity that `update` would give a reading. The model does not change.

        Parameters
        ----------
        x
            A number, a label, or a dict of them by channel.
        t
            Its time: a datetime, a datetime64 or epoch seconds.

        Returns
        -------
        float
        """
        intake.run_one(self._core, self._settings, x, t, step.SCORE)
        return read_fields(self._core.out_bytes)[0]

    def judge_one(self, x: Any, t: Any = None, band: bool = False, explain: bool = True) -> Verdict:
        """The whole verdict that `update` would give. The model does not change.

        Parameters
        ----------
        x, t, band
            As for `update`.
        explain
            With False, an alarm has no `contributions` or `related`, which take most of its time.

        Returns
        -------
        Verdict
        """
        explanation = intake.run_one(self._core, self._settings, x, t, step.JUDGE, bool(band), explain)
        return as_verdict(read_fields(self._core.out_bytes), self._core.ordered, explanation)

    def learn_one(self, x: Any, t: Any = None) -> None:
        """`update`, with no result. Straight after `score_one`, it does not judge the reading again."""
        intake.run_one(self._core, self._settings, x, t, step.ADVANCE if self.frozen else step.LEARN)

    def advance_one(self, x: Any, t: Any = None) -> None:
        """Move the context and any incident on past a reading, given as to `update`, without learning it."""
        intake.run_one(self._core, self._settings, x, t, step.ADVANCE)

    def update(self, x: Any, t: Any = None, band: bool = False) -> Verdict:
        """Judge a reading, then learn it.

        Parameters
        ----------
        x
            A number, a label, or a dict of them by channel. None, NaN and an absent key are missing.
        t
            Its time: a datetime, a datetime64 or epoch seconds.
        band
            Give `low` and `high` even without an alarm.

        Returns
        -------
        Verdict
        """
        explanation = intake.run_one(
            self._core, self._settings, x, t, step.ADVANCE if self.frozen else step.LEARN, bool(band), True
        )
        return as_verdict(read_fields(self._core.out_bytes), self._core.ordered, explanation)

    def update_many(self, values: Any, t: Any = None, band: bool = False) -> Verdicts:
        """`update` for many readings. Bad input changes nothing.

        Parameters
        ----------
        values
            A list, array or series; or a frame, a dict of columns or a 2-D array of channels.
        t
            The time of each row.
        band
            Give `low` and `high` for every row, not only for alarms.

        Returns
        -------
        Verdicts
        """
        batch = self.batch(values, t, band)
        self.update_rows(batch, np.arange(len(batch)))
        return Verdicts(batch.records, self.channels, batch.explanations, self.kinds, self.limits)

    def batch(self, values: Any, t: Any = None, band: bool = False) -> Batch:
        """Check what `update_many` takes, once for all detectors that have these settings."""
        return intake.make_batch(self._core, self._settings, values, t, band)

    def update_rows(self, batch: Batch, rows: np.ndarray) -> None:
        """`update` with the rows of a batch that have these indices. The verdicts go into the batch."""
        intake.run_rows(self._core, self._settings, batch, rows, step.ADVANCE if self.frozen else step.LEARN)

    @staticmethod
    def update_together(
        detectors: Sequence["MarkovDetector"], batch: Batch, rows: Sequence[np.ndarray]
    ) -> None:
        """`update_rows` for several detectors, each with its own rows, in as few calls as can be."""
        alike: dict[int, tuple[list[Core], list[np.ndarray]]] = defaultdict(lambda: ([], []))
        for detector, own in zip(detectors, rows, strict=True):
            if intake.takes_table(detector._core, batch):
                cores, their_rows = alike[step.ADVANCE if detector.frozen else step.LEARN]
                cores.append(detector._core)
                their_rows.append(own)
            else:
                detector.update_rows(batch, own)
        for mode, (cores, their_rows) in alike.items():
            intake.run_table(cores, their_rows, batch, mode)

    def fits(self, channel: Hashable, value: Any) -> bool:
        """Whether a value fits the kind of a channel, so that `update` would not refuse it."""
        try:
            as_value(value, self._settings.kind[channel], channel)
        except (TypeError, ValueError):
            return False
        return True

    def mute(self, until: Any = None) -> None:
        """Start a planned stop: nothing alarms, nothing is learned, and any incident ends.

        Parameters
        ----------
        until
            The time from which readings are judged again, or a duration such as "2h" from the latest
            reading. By default the stop lasts until `unmute`.
        """
        if isinstance(until, str | dt.timedelta | np.timedelta64):
            latest = float(self._core.detector["clock"]["time"][0])
            end = (time.time() if math.isnan(latest) else latest) + as_duration(until, "until")
        else:
            end = math.inf if until is None else as_local_time(until, self._settings.timezone)[0]
        if math.isnan(end):
            raise ValueError(f"until must be a time, a duration or None, not {reprlib.repr(until)}")
        self._core.mute(end)

    def unmute(self) -> None:
        """End a planned stop. Readings stay muted while they are on their way back to the usual range."""
        self._core.unmute()

    def feedback(self, incident: int, judgement: str) -> None:
        """Say what an incident really was.

        Parameters
        ----------
        incident
            The number of one of the latest 32 incidents.
        judgement
            "normal" stops incidents like it from alarming. "fault" keeps them alarming whenever they come.
        """
        log.give_feedback(self._core, incident, judgement)

    def report_silence(self, t: Any = None) -> Verdict:
        """Open an incident for a feed that has stopped reporting. The next reading closes it.

        Parameters
        ----------
        t
            When the silence was noticed.

        Returns
        -------
        Verdict
            Its `alarm` is False if the detector is muted, or knows of this silence already.
        """
        alarm = log.open_silence(self._core, as_local_time(t, self._settings.timezone)[0])
        verdict = as_verdict(UNJUDGED, self._core.ordered)._replace(alarm=alarm, ready=self.ready)
        if not log.is_ongoing(self._core):
            return verdict._replace(muted=self.muted)
        return verdict._replace(incident=log.count(self._core), reason=REASONS[SILENT])

    @property
    def channels(self) -> tuple[Hashable, ...]:
        """The names of the channels, in the order in which they were met."""
        return tuple(self._core.names)

    @property
    def kinds(self) -> dict[Hashable, str]:
        """The kind that each channel is modelled as, whether it was set or recognised."""
        modelled = self._core.channels["meter"]["kind"].tolist()
        return {name: kinds.KINDS[kind] for name, kind in zip(self.channels, modelled, strict=True)}

    @property
    def ready(self) -> bool:
        """Whether the warm-up is over, for at least one channel."""
        return bool((self._core.channels["learned"] >= channel.WARM_UP).any())

    @property
    def muted(self) -> bool:
        """Whether a planned stop is under way. One that has an end is over at the first reading past it."""
        return bool(self._core.detector["muted_until"][0] > -math.inf)

    @property
    def muted_until(self) -> float | None:
        """The end of the planned stop in epoch seconds, or None if there is no stop or it has no end."""
        until = float(self._core.detector["muted_until"][0])
        return until if math.isfinite(until) else None

    @property
    def incidents(self) -> list[Incident]:
        """The latest 32 incidents, oldest first."""
        return log.latest(self._core)

    @property
    def counts(self) -> dict[str, int]:
        """Readings and missing ones over all channels, stamps that repeated or stepped back, incidents."""
        return {
            "readings": int(self._core.channels["readings"].sum()),
            "missing": int(self._core.channels["missing"].sum()),
            "disordered": int(self._core.detector["clock"]["disordered"][0]),
            "incidents": log.count(self._core),
        }

    @property
    def threshold(self) -> float:
        """The p-value at or below which a reading is odd: the false-alarm rate per reading."""
        rate, rate_per_second = self._settings.false_alarm_rate
        return rate or step.alarm_rate(rate, rate_per_second, self._core.detector["clock"]["pace"].item())

    def plot(self) -> Any:
        """A Plotly figure of `incidents`; for readings, see `Verdicts.plot`. Needs the extra `plot`."""
        from online_markov.plot import models

        return models.detector(self)

    def __setattr__(self, name: str, value: Any) -> None:
        known = vars(self)
        if name in ("period", "on") and name in known:
            raise AttributeError(
                f"{name} cannot change once a detector is made; use clone({{{name!r}: ...}})"
            )
        if name == "_settings" and name in known:
            return  # River's clone copies attributes, but these must follow its new parameters
        if name in Settings.NAMES:
            self._settings.assign(name, value)
        if name == "timezone" and "_core" in known and value != self.timezone:
            zones.begin_change(self._core)
        known[name] = value
        if "_core" in known and (name in Settings.NAMES or name == "_core"):
            self._core.apply(self._settings)

    @property
    def _mutable_attributes(self) -> set[str]:
        return set(Settings.NAMES)

    def _state(self) -> State:
        zone = self._settings.timezone
        plain = {name: getattr(self, name) for name in (*Settings.NAMES, "on")} | {
            "period": plain_period(self.period),
            "limits": plain_limits(self.limits),
            "timezone": zone and zone.key,
        }
        return {"settings": plain, "frozen": self.frozen, **saving.save(self._core)}

    @classmethod
    def _restore(cls, state: State, **functions: Any) -> Self:
        model = cls(**state["settings"])
        model.frozen = bool(state["frozen"])
        saving.restore(model._core, state)
        model._core.apply(model._settings)
        return model
