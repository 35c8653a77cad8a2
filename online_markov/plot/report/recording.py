"""A whole run's rows, kept on disk until it is known which sensors deserve a chart."""

import functools
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO, TYPE_CHECKING, Self

import numpy as np

from online_markov.plot import style
from online_markov.plot.feed import Feed, as_rows, row_type

if TYPE_CHECKING:
    from online_markov.detect.verdict import Verdicts
    from online_markov.io.batch import Batch

_CHUNK_BYTES = 2**23  # of rows in memory at a time
_DAY = 86_400  # seconds
_LATEST = 600  # seconds by which a reading from before midnight may arrive late, and keep its day
_SAMPLE = 1_000  # time stamps, which are enough to tell the stray ones from the rest


class Recording:
    """A sink for `Scorer`. After the last batch, call `finish`, and then `feed` for any sensor.

    Attributes
    ----------
    keys
        The sensors' keys, in the order of their first rows, each with its place in that order.
    span
        Once finished: the first and last time, leaving out stray time stamps.
    """

    def __init__(self, timed: bool) -> None:
        self.timed = timed
        self.keys: dict[str, int] = {}
        self.span = (np.inf, -np.inf)
        self._row = row_type(channels=1)
        self._arrival = np.dtype([("sensor", "i4"), ("row", self._row)])
        self._rows = 0
        self._bounds = np.zeros(1, np.int64)  # where each sensor's rows begin, and where the last one's end
        self._by_arrival = tempfile.TemporaryFile()  # noqa: SIM115
        self._by_sensor = tempfile.TemporaryFile()  # noqa: SIM115

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._by_arrival.close()
        self._by_sensor.close()

    def write(self, batch: "Batch", verdicts: "Verdicts") -> None:
        """Keep a batch and its verdicts."""
        keys = batch.keys.tolist()
        for key in dict.fromkeys(keys):
            self.keys.setdefault(key, len(self.keys))
        arrivals = np.empty(len(batch), self._arrival)
        arrivals["sensor"] = np.fromiter(map(self.keys.__getitem__, keys), np.int32, len(keys))
        arrivals["row"] = as_rows(batch.times, batch.values[:, None], verdicts)
        self._rows += len(batch)
        self._by_arrival.write(arrivals.data)

    def sync(self) -> None:
        """Nothing outlives the run, so there is nothing to make safe."""

    def finish(self) -> None:
        """Put each sensor's rows together, by a counting sort on disk."""
        arrivals = functools.partial(_read, self._by_arrival, self._arrival, 0, self._rows)
        counts = np.zeros(len(self.keys), np.int64)
        sample = [np.empty(0)]
        for chunk in arrivals():
            counts += np.bincount(chunk["sensor"], minlength=len(counts))
            sample.append(chunk["row"]["x"][:: max(self._rows // _SAMPLE, 1)].copy())
        self._bounds = np.append(0, counts.cumsum())
        times = np.concatenate(sample)
        self._sort(arrivals(), times[np.isfinite(times)])
        self._by_arrival.close()

    def _sort(self, chunks: Iterable[np.ndarray], sampled_times: np.ndarray) -> None:
        """Write each row in its sensor's place, with its x as it will be drawn, and find the span."""
        are_times_of_day = bool(((sampled_times >= 0) & (sampled_times < _DAY)).all())
        earliest, latest = (-np.inf, np.inf) if are_times_of_day else style.fences(sampled_times)
        written = np.zeros(len(self.keys), np.int64)
        last_times = np.full(len(self.keys), np.nan)
        for chunk in chunks:
            order = np.argsort(chunk["sensor"], kind="stable")
            sensors, starts = np.unique(chunk["sensor"][order], return_index=True)
            grouped = chunk["row"][order]
            for sensor, rows in zip(sensors, np.split(grouped, starts[1:]), strict=True):
                if not self.timed:
                    rows["x"] = written[sensor] + 1 + np.arange(len(rows))
                elif are_times_of_day:
                    rows["x"] = _past_midnight(rows["x"], last_times[sensor])
                    last_times[sensor] = rows["x"][-1]
                self._by_sensor.seek((self._bounds[sensor] + written[sensor]) * self._row.itemsize)
                self._by_sensor.write(rows.data)
                written[sensor] += len(rows)
            times = grouped["x"][(grouped["x"] >= earliest) & (grouped["x"] <= latest)]
            self.span = float(times.min(initial=self.span[0])), float(times.max(initial=self.span[1]))

    def feed(self, key: str, threshold: float) -> Feed:
        """One sensor's rows. `threshold` is its false-alarm rate per reading."""
        start, end = self._bounds[self.keys[key] :][:2].tolist()
        chunks = functools.partial(_read, self._by_sensor, self._row, start, end - start)
        span = self.span if self.timed else (1.0, float(end - start))
        return Feed([""], chunks, self.timed, span, threshold)


def _past_midnight(times_of_day: np.ndarray, last: float) -> np.ndarray:
    """Times of day as seconds from the first midnight. `last` is the result before these, or NaN."""
    days, previous = divmod(last, _DAY) if np.isfinite(last) else (0, times_of_day[0])
    steps = np.diff(times_of_day, prepend=previous)
    midnights = (steps < -_DAY / 2).astype(np.int64) - (steps > _DAY - _LATEST)
    return times_of_day + _DAY * (days + midnights.cumsum())


def _read(file: IO[bytes], dtype: np.dtype, start: int, count: int) -> Iterator[np.ndarray]:
    """Records from a file, in chunks of equal size, so that the last is not too short to show a pace."""
    chunks = -(-count * dtype.itemsize // _CHUNK_BYTES)
    for chunk in range(chunks):
        first = start + count * chunk // chunks
        end = start + count * (chunk + 1) // chunks
        file.seek(first * dtype.itemsize)
        yield np.frombuffer(file.read((end - first) * dtype.itemsize), dtype)
