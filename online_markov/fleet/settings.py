"""What a fleet's detectors are made from, and how they follow a change of it."""

import dataclasses
import functools
import numbers
from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple, Self
from zoneinfo import ZoneInfo

from online_markov import state
from online_markov._core.local_time import parse_timezone
from online_markov.detect.detector import MarkovDetector
from online_markov.detect.settings import plain_limits
from online_markov.fleet.keys import Key
from online_markov.fleet.rules import BY_CHANNEL, Rule, Rules
from online_markov.fleet.store import pack, unpack
from online_markov.predictor.settings import plain_period

Channels = tuple[Hashable, ...]

FIXED = ("period", "on")  # what a detector has learned depends on these
ADJUSTABLE = ("false_alarm_rate", *BY_CHANNEL, "timezone")
_KEYS_KEPT = 2**17  # whose rules are remembered
_PROFILES_KEPT = 2**15  # different sets of rules


class Profile(NamedTuple):
    """The settings that some sensors share: a detector that must learn nothing, and its `plain_settings`."""

    model: MarkovDetector
    named: dict[str, Any]


class Change(NamedTuple):
    """A setting that a detector was given anew. `restarted` is whether a channel had to start afresh."""

    setting: str
    before: str
    after: str
    restarted: bool = False

    def describe(self, sensors: int) -> str:
        """The change in words."""
        whom = f"{sensors:,} sensors" if sensors > 1 else "1 sensor"
        outcome = "Labels and numbers share no model, so it starts afresh"
        outcome = outcome if self.restarted else "What was learned is kept"
        return f"{self.setting} changed from {self.before} to {self.after} for {whom}. {outcome}."


class Settings:
    """The settings of each sensor in a fleet.

    Parameters
    ----------
    model
        Gives the settings that no rule overrides.
    shared_by
        The number of sensors that share the false-alarm budget.
    rules
        The settings of particular sensors and channels.
    """

    def __init__(self, model: MarkovDetector, shared_by: int = 1, rules: Rules | None = None) -> None:
        if not isinstance(model, MarkovDetector):
            raise TypeError(f"the model must be a MarkovDetector, not {model!r}")
        if not isinstance(shared_by, numbers.Integral) or shared_by < 1:
            raise ValueError(f"shared_by must be a whole number from 1, not {shared_by!r}")
        self.model: MarkovDetector = model.clone()
        self.shared_by: int = int(shared_by)
        self.rules: Rules = rules or Rules()
        self.accepted: tuple[Channels, ...] = ((),)  # columns that `model` is known to take
        self._matching: Callable[..., tuple[int, ...]] = functools.lru_cache(_KEYS_KEPT)(self.rules.matching)
        self._profile: Callable[..., Profile] = functools.lru_cache(_PROFILES_KEPT)(self._make_profile)
        self.common: Profile = self._profile((), ())
        for place in range(len(self.rules.entries)):  # so that a bad value is refused now
            self._profile((place,), ())

    def __reduce__(self) -> tuple[Any, ...]:
        return Settings, (self.model, self.shared_by, self.rules)

    def profile(self, key: Key, channels: Channels = ()) -> Profile:
        """The settings of a sensor, or of a machine with these channels."""
        if not self.rules.entries:
            return self.common
        channels = self.model.channels or channels
        places = self._matching(key, bool(channels))
        return self._profile(places, channels) if places else self.common

    def values_of(self, setting: str) -> list[Any]:
        """Every value that some sensor or channel may have for a setting."""
        common = self.common.named[setting]
        values = list(common.values()) if isinstance(common, dict) else [common]
        return values + [rule.value for rule in self.rules.entries if rule.setting == setting]

    @functools.cached_property
    def kinds(self) -> frozenset[str]:
        """The kinds that some sensor or channel may be set to."""
        return frozenset(self.values_of("kind"))

    @functools.cached_property
    def has_zones(self) -> bool:
        """Whether some sensor may have a `timezone`."""
        return any(self.values_of("timezone"))

    def holds_labels(self, key: Key, channel: Hashable = None) -> bool:
        """Whether a sensor, or one channel of a machine, is set to the kind "state"."""
        kind = self.profile(key, () if channel is None else (channel,)).named["kind"]
        return (kind.get(channel) if isinstance(kind, dict) else kind) == "state"

    def zone(self, key: Key, channels: Channels = ()) -> ZoneInfo | None:
        """The zone of a sensor, or of a machine with these channels."""
        return parse_timezone(self.profile(key, channels).named["timezone"])

    def new_detector(self, key: Key = "", channels: Channels = ()) -> MarkovDetector:
        """A detector that has learned nothing. It is never frozen, since it could then judge nothing."""
        return self.profile(key, channels).model.clone()

    def widen(self, key: Key, detector: MarkovDetector, channels: Channels) -> None:
        """Give a machine the settings of the channels that it is about to gain."""
        known = named_channels(detector)
        if self.rules.entries and not set(known).issuperset(channels):
            named = self.profile(key, tuple(dict.fromkeys([*known, *channels]))).named
            for name in BY_CHANNEL:
                setattr(detector, name, named[name])

    @functools.cached_property
    def saved(self) -> state.State:
        """The settings as they are saved."""
        return {
            "model": self.model.to_bytes(),
            "shared_by": self.shared_by,
            "rules": dataclasses.asdict(self.rules),
        }

    @classmethod
    def restore(cls, saved: state.State) -> Self:
        """The inverse of `saved`. Format 1 has no rules."""
        state.require(isinstance(saved["shared_by"], int) and saved["shared_by"] >= 1, "shared_by")
        fields = dict(saved.get("rules", {}))
        entries = tuple(Rule(*rule) for rule in fields.pop("entries", ()))
        return cls(read_detector(saved["model"]), saved["shared_by"], Rules(entries, **fields))

    def _make_profile(self, places: tuple[int, ...], channels: Channels) -> Profile:
        named = plain_settings(self.model)
        for rule in (self.rules.entries[place] for place in places):
            if rule.channel is None or not channels:
                named[rule.setting] = rule.value
            elif chosen := list(filter(rule.fits_channel, channels)):
                earlier = named[rule.setting]
                rest = earlier if isinstance(earlier, dict) else dict.fromkeys(channels, earlier)
                named[rule.setting] = rest | dict.fromkeys(chosen, rule.value)
        frozen = named.pop("frozen")
        named["false_alarm_rate"] = _share(named["false_alarm_rate"], self.shared_by)
        model = MarkovDetector(**named)
        return Profile(model, plain_settings(model) | {"frozen": frozen})


def plain_settings(detector: MarkovDetector) -> dict[str, Any]:
    """A detector's settings by name, as they read after saving."""
    named = {name: getattr(detector, name) for name in (*ADJUSTABLE, *FIXED, "frozen")}
    named["period"] = plain_period(detector.period)
    named["limits"] = plain_limits(detector.limits)
    named["timezone"] = getattr(detector.timezone, "key", detector.timezone)
    return unpack(pack({name: dict(its) if isinstance(its, Mapping) else its for name, its in named.items()}))


def named_channels(detector: MarkovDetector) -> Channels:
    """A machine's channels. A detector of single numbers has none."""
    return () if detector.channels == (None,) else detector.channels


def differences(old: dict[str, Any], new: dict[str, Any], where: str) -> dict[str, Any]:
    """The new settings that are not the old ones. Raises `StateError` if one cannot change."""
    for name in FIXED:
        if old[name] != new[name]:
            raise state.StateError(
                f"{where} has learned with {name}={old[name]!r}, which cannot change to {new[name]!r}. "
                "Keep that setting, or start afresh"
            )
    return {name: value for name, value in new.items() if value != old[name]}


def adjust(detector: MarkovDetector, settings: dict[str, Any]) -> list[Change]:
    """Give a detector some settings, and return those that are new to it. It freezes only if it is ready."""
    before = plain_settings(detector)
    had_labels = _of_labels(detector)
    changes = []
    for name, value in settings.items():
        if value != before[name] and (name != "frozen" or detector.ready or not value):
            setattr(detector, name, value)
            restarted = name == "kind" and _of_labels(detector) != had_labels
            old, new = _contrast(before[name], value)
            changes.append(Change(name, old, new, restarted))
    detector.frozen = detector.frozen and (detector.ready or not any(its.restarted for its in changes))
    return changes


def read_detector(data: bytes) -> MarkovDetector:
    """The detector that was saved as these bytes."""
    detector = state.from_bytes(data)
    state.require(isinstance(detector, MarkovDetector), "kind of model")
    return detector


def _of_labels(detector: MarkovDetector) -> list[bool]:
    return [kind == "state" for kind in detector.kinds.values()]


def _contrast(before: Any, after: Any) -> list[str]:
    """Two values of a setting as text, less the channels in which they agree."""
    alike = {
        channel
        for value, other in ((before, after), (after, before))
        if isinstance(value, dict)
        for channel, its in value.items()
        if its == (other.get(channel) if isinstance(other, dict) else other)
    }
    return [
        repr(
            {name: its for name, its in value.items() if name not in alike} if type(value) is dict else value
        )
        for value in (before, after)
    ]


def _share(rate: Any, sensors: int) -> Any:
    """One sensor's part of a rate per reading, such as 1e-4, or per time, such as "1/30d"."""
    if sensors == 1:
        return rate
    if not isinstance(rate, str):
        return rate / sensors
    count, _, span = rate.partition("/")
    return f"{float(count) / sensors!r}/{span}"
