"""Finding the earlier inputs that a file or pipe begins with.

An input repeats an earlier one if each sensor that they share has all of its earlier rows again, in order.
That needs no dates. But it is known only at the last of those rows, so they are held back until then.
"""

import dataclasses
import pickle
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from online_markov.fleet.keys import group
from online_markov.io.batch import Batch
from online_markov.stream.replays.fingerprints import digests, fingerprint_rows, value_bits

# Rows that hardly change can come again by chance, as a stuck sensor's do. A repeat needs this many changes.
FEWEST_CHANGES = 8
# Times of day and elapsed times are written as dates near 1970, or by spreadsheets and strptime near 1900.
_YEAR_1900 = -2_208_988_800.0
# Near is within this many seconds, about three years.
_NEAR = 1e8
# A replay comes as fast as it can be read. A pipe that brings fewer rows than this in that time is live.
_REPLAY_ROWS = 5_000
_REPLAY_SECONDS = 5.0
# Held rows go to a temporary file past this many bytes.
_HELD_IN_MEMORY = 2**24


def is_date(times: np.ndarray) -> np.ndarray:
    """Which times are full dates, and so do not come round again with each day or run."""
    return (np.abs(times) >= _NEAR) & (np.abs(times - _YEAR_1900) >= _NEAR)


class Input(NamedTuple):
    """One sensor's rows in one run."""

    run: int
    length: int = 0
    digest: int = 0
    # The digests of the first 1, 2, 4, ... rows, which soon show that another input is different.
    early_digests: tuple[int, ...] = ()


@dataclasses.dataclass
class _Progress:
    """How one sensor's rows in this input compare with its earlier inputs."""

    read: Input
    # The earlier inputs that agree with this one so far, and those that it has repeated whole.
    candidates: list[Input]
    repeated: list[Input] = dataclasses.field(default_factory=list)
    changes: int = 0
    last_value: int | None = None
    released: int = 0


class RepeatedInputs:
    """Passes on the batches of one input, saying which rows repeat an earlier input.

    Parameters
    ----------
    run
        A number that no earlier input has.
    earlier
        Gives the earlier inputs of a key.

    Attributes
    ----------
    released
        For each key, the part of this input that has been passed on.
    """

    def __init__(self, run: int, earlier: Callable[[str], Sequence[Input]]) -> None:
        self.released: dict[str, Input] = {}
        self._run = run
        self._earlier = earlier
        self._sensors: dict[str, _Progress] = {}
        self._undecided: set[str] = set()
        # By earlier run: whether some sensor differs from it, and the changes in the rows that repeat it.
        self._refuted: set[int] = set()
        self._changes: Counter[int] = Counter()
        self._held: tempfile.SpooledTemporaryFile[bytes] | None = None
        self._held_batches = 0
        self._rows_due = 0
        self._deadline = 0.0

    def take(self, batch: Batch) -> Iterator[tuple[Batch, np.ndarray]]:
        """The batches that can now be passed on, each with a mask of its repeated rows."""
        if len(batch):
            fingerprints = fingerprint_rows(batch)
            # A new date is as much a change as a new value.
            values = np.where(is_date(batch.times), fingerprints, value_bits(batch))
            for key, rows in group(batch.keys, len(batch)):
                self._compare(key, fingerprints[rows], values[rows])
        if self._undecided and self._keeps_pace(len(batch)):
            self._hold(batch)
        else:
            yield from self.release(batch)

    def release(self, batch: Batch) -> Iterator[tuple[Batch, np.ndarray]]:
        """Stop waiting, and pass on the held batches and then this one."""
        for key in self._undecided:
            self._sensors[key].candidates.clear()
        self._undecided.clear()
        self._rows_due = 0
        if held := self._held:
            self._held = None
            with held:
                held.seek(0)
                for _ in range(self._held_batches):
                    yield self._mark(pickle.load(held))
        if len(batch):
            yield self._mark(batch)

    def close(self) -> None:
        """Drop the held rows."""
        if self._held:
            self._held.close()
        self._held = None

    def _compare(self, key: str, fingerprints: np.ndarray, values: np.ndarray) -> None:
        if key not in self._sensors:
            self._sensors[key] = _Progress(Input(self._run), list(self._earlier(key)))
        sensor = self._sensors[key]
        _, start, digest, early = sensor.read
        running = digests(fingerprints, start, digest)
        length = start + len(fingerprints)
        while (size := 2 ** len(early)) <= length:
            early += (int(running[size - start - 1]),)
        sensor.read = Input(self._run, length, int(running[-1]), early)
        if not sensor.candidates:
            return
        first_changed = sensor.last_value not in (None, int(values[0]))
        changes = sensor.changes + np.append(first_changed, values[1:] != values[:-1]).cumsum()
        sensor.changes = int(changes[-1])
        sensor.last_value = int(values[-1])
        candidates = sensor.candidates
        sensor.candidates = []
        for other in candidates:
            last_row = other.length - start - 1
            if other.length > length and other.early_digests[: len(early)] == early:
                sensor.candidates.append(other)
            elif other.length <= length and other.digest == int(running[last_row]):
                sensor.repeated.append(other)
                self._changes[other.run] += int(changes[last_row])
            else:
                self._refuted.add(other.run)
        if sensor.candidates:
            self._undecided.add(key)
        else:
            self._undecided.discard(key)

    def _keeps_pace(self, rows: int) -> bool:
        """Whether rows are coming too fast to be live. A live feed must not wait for its verdicts."""
        self._rows_due -= rows
        if self._rows_due < 0:
            self._rows_due = _REPLAY_ROWS
            self._deadline = time.monotonic() + _REPLAY_SECONDS
        return time.monotonic() < self._deadline

    def _hold(self, batch: Batch) -> None:
        if self._held is None:
            self._held = tempfile.SpooledTemporaryFile(_HELD_IN_MEMORY)  # noqa: SIM115
            self._held_batches = 0
        if len(batch):
            pickle.dump(batch, self._held)
            self._held_batches += 1

    def _mark(self, batch: Batch) -> tuple[Batch, np.ndarray]:
        repeats = np.zeros(len(batch), bool)
        for key, rows in group(batch.keys, len(batch)):
            sensor = self._sensors[key]
            proved = max((other.length for other in sensor.repeated if self._proves(other.run)), default=0)
            repeats[rows[: max(proved - sensor.released, 0)]] = True
            sensor.released += len(rows)
            self.released[key] = sensor.read
        return batch, repeats

    def _proves(self, run: int) -> bool:
        return run not in self._refuted and self._changes[run] >= FEWEST_CHANGES
