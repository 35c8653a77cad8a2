"""What is saved about each sensor, so that a later run can tell its replays."""

import dataclasses
import math
import time
from typing import Any, Self

import numpy as np

from online_markov.state import StateError
from online_markov.state.migrations.replays import record_1_to_2
from online_markov.stream.replays import stretches
from online_markov.stream.replays.fingerprints import FINGERPRINT, digests
from online_markov.stream.replays.inputs import Input, is_date

_VERSION = 2
# Earlier inputs kept for a sensor: most of a year of daily files, in at most 50 KB.
_MOST_INPUTS = 256
# Fingerprints kept for good, to check the values in stretches whose other fingerprints are gone.
_SAMPLE_SIZE = 64
# A clock is coarse if more than this share of its readings have the time of the one before.
_COARSE_SHARE = 0.01
# It takes this many readings to show that a clock is no longer coarse.
_READINGS_TO_CLEAR = 100


@dataclasses.dataclass(frozen=True)
class Record:
    """What one sensor has learned.

    Attributes
    ----------
    last_time, last_fingerprint
        The time and fingerprint of the last reading. After a step back, it is not the latest.
    closing_count, closing_digest
        The number and digest of the last readings that all have `last_time`.
    coarse
        Whether the sensor reads more often than its clock ticks, so that equal rows can be distinct readings.
    stretches
        The stretches of time that its readings have covered.
    sample
        Fingerprints from all of its history: its first, and then the lowest, which is a random choice.
    inputs
        Its latest inputs, oldest first.
    """

    last_time: float = math.nan
    last_fingerprint: int = 0
    closing_count: int = 0
    closing_digest: int = 0
    coarse: bool = False
    stretches: np.ndarray = dataclasses.field(default_factory=lambda: np.empty(0, stretches.STRETCH))
    sample: np.ndarray = dataclasses.field(default_factory=lambda: np.empty(0, FINGERPRINT))
    inputs: tuple[Input, ...] = ()

    def after(self, times: np.ndarray, fingerprints: np.ndarray, era: int) -> Self:
        """The record once these readings have been learned, in the ring's era `era`."""
        dated = is_date(times)
        if not dated.any():
            return dataclasses.replace(self, last_time=math.nan)
        times = times[dated]
        fingerprints = fingerprints[dated]
        tied = times == np.append(self.last_time, times[:-1])
        still_coarse = self.coarse and len(times) < _READINGS_TO_CLEAR
        if tied.all():
            closing_count = self.closing_count + len(times)
            closing = digests(fingerprints, self.closing_count, self.closing_digest)
        else:
            closing = digests(fingerprints[np.flatnonzero(~tied)[-1] :])
            closing_count = len(closing)
        sample = np.append(self.sample, fingerprints)
        return dataclasses.replace(
            self,
            last_time=float(times[-1]),
            last_fingerprint=int(fingerprints[-1]),
            closing_count=closing_count,
            closing_digest=int(closing[-1]),
            coarse=bool(still_coarse or np.count_nonzero(tied) > _COARSE_SHARE * len(times)),
            stretches=stretches.extend(self.stretches, times, era),
            sample=np.append(sample[:1], np.sort(sample[1:])[:_SAMPLE_SIZE]),
        )

    def with_input(self, latest: Input) -> Self:
        """The record with one more input, or with more of its last one."""
        others = [other for other in self.inputs if other.run != latest.run]
        return dataclasses.replace(self, inputs=(*others, latest)[-_MOST_INPUTS:])

    def to_note(self) -> dict[str, Any]:
        """The record as a fleet's note."""
        arrays = {"stretches": self.stretches.tobytes(), "sample": self.sample.astype(FINGERPRINT).tobytes()}
        return {"version": _VERSION, **vars(self), **arrays}

    @classmethod
    def from_note(cls, note: Any, clock: Any = None) -> Self:
        """The record in a note of any version. Version 1 had a second note for brokers, `clock`."""
        try:
            if note is None or "version" not in note:
                note = record_1_to_2(note, clock, now=time.time())
            fields = dict(note)
            if fields.pop("version") != _VERSION:
                raise ValueError
            fields["stretches"] = np.frombuffer(fields["stretches"], stretches.STRETCH)
            fields["sample"] = np.frombuffer(fields["sample"], FINGERPRINT)
            fields["inputs"] = tuple(Input(*each) for each in fields["inputs"])
            return cls(**fields)
        except (TypeError, ValueError, KeyError):
            raise StateError("the state's notes were left by another program, or a newer version") from None
