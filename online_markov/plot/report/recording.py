"""A whole run's rows, kept on disk until it is known which sensors deserve a chart."""

import functools
import pickle
import tempfile
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from datetime import tzinfo
from typing import IO, TYPE_CHECKING, Self

import numpy as np

from online_markov.plot import angles, counters, repeated_hours, style
from online_markov.plot.feed import Cause, Channel, Feed, as_codes, as_rows, row_type

if TYPE_CHECKING:
    from online_markov.detect.verdict import Verdicts
    from online_markov.io.batch import Batch

_CHUNK_BYTES = 2**23  # of rows in memory at a time
_DAY = 86_400  # seconds
_LATEST = 600  # seconds by which a reading from before midnight may arrive late, and keep its day
_SAMPLE = 1_000  # time stamps, which are enough to tell the stray ones from the rest


class Recording:
    """A sink for `Scorer`. After the last batch, call `finish`, and then `feed` for any sensor.

    Parameters
    ----------
    timed
        Whether the log has times.
    channels
        The names of the channels, if each key is a machine. They must include all that the verdicts name.

    Attributes
    ----------
    keys
        The sensors' keys, in the order of their first rows, each with its place in that order.
    span
        Once finished: the first and last time, leaving out stray time stamps.
    """

    def __init__(self, timed: bool, channels: Sequence[Hashable] = ()) -> None:
        self.timed = timed
        self.channels = tuple(channels)
        self.keys: dict[str, int] = {}
        self.span = (np.inf, -np.inf)
        # A sensor's only channel has the place 0, whatever its detector calls it.
        self._places = defaultdict(int, {name: place for place, name in enumerate(channels)})
        self._codes: dict[tuple[int, int], dict[str, int]] = {}  # of labels, by sensor and channel
        self._row = row_type(len(channels) or 1)
        self._arrival = np.dtype([("sensor", "i4"), ("row", self._row)])
        self._rows = 0
        self._bounds = np.zeros(1, np.int64)  # where each sensor's rows begin, and where the last one's end
        self._by_arrival = tempfile.TemporaryFile()  # noqa: SIM115
        self._by_sensor = tempfile.TemporaryFile()  # noqa: SIM115
        self._causes = tempfile.TemporaryFile()  # noqa: SIM115

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._by_arrival.close()
        self._by_sensor.close()
        self._causes.close()

    def write(self, batch: "Batch", verdicts: "Verdicts") -> None:
        """Keep a batch and its verdicts."""
        keys = batch.keys.tolist()
        for key in dict.fromkeys(keys):
            self.keys.setdefault(key, len(self.keys))
        arrivals = np.empty(len(batch), self._arrival)
        arrivals["sensor"] = np.fromiter(map(self.keys.__getitem__, keys), np.int32, len(keys))
        rows = as_rows(batch.times, self._values(batch, arrivals["sensor"]), verdicts)
        rows["channel"] = np.array([self._places[name] for name in verdicts.channels])[rows["channel"]]
        for row, explanation in verdicts.explanations.items():
            rows["cause"][row] = self._causes.tell()
            pickle.dump(Cause.of(explanation, self._places), self._causes)
        arrivals["row"] = rows
        self._rows += len(batch)
        self._by_arrival.write(arrivals.data)

    def _values(self, batch: "Batch", sensors: np.ndarray) -> np.ndarray:
        """A batch's readings, with a column for each channel, and codes for labels."""
        places = [self._places[name] for name in batch.channels or [None]]
        shape = len(batch), len(places)
        values = np.full((len(batch), len(self.channels) or 1), np.nan)
        values[:, places] = batch.values.reshape(shape)
        if batch.labels is None:
            return values
        for place, labels in zip(places, batch.labels.reshape(shape).T, strict=True):
            labelled = np.flatnonzero(labels.astype(bool))
            for sensor, rows in _groups(sensors[labelled], labelled):
                values[rows, place] = as_codes(labels[rows], self._codes.setdefault((sensor, place), {}))
        return values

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
            groups = _groups(chunk["sensor"], chunk["row"])
            for sensor, rows in groups:
                if not self.timed:
                    rows["x"] = written[sensor] + 1 + np.arange(len(rows))
                elif are_times_of_day:
                    rows["x"] = _past_midnight(rows["x"], last_times[sensor])
                    last_times[sensor] = rows["x"][-1]
                self._by_sensor.seek((self._bounds[sensor] + written[sensor]) * self._row.itemsize)
                self._by_sensor.write(rows.data)
                written[sensor] += len(rows)
            times = np.concatenate([rows["x"] for _, rows in groups])
            times = times[(times >= earliest) & (times <= latest)]
            self.span = float(times.min(initial=self.span[0])), float(times.max(initial=self.span[1]))

    def feed(
        self, key: str, threshold: float, channels: Sequence[Channel], zone: tzinfo | None = None
    ) -> Feed:
        """One sensor's rows. The other parameters are its detector's settings, as `Feed` has them."""
        sensor = self.keys[key]
        start, end = self._bounds[sensor:][:2].tolist()
        chunks = functools.partial(_read, self._by_sensor, self._row, start, end - start)
        span = self.span if self.timed else (1.0, float(end - start))
        labelled = [
            channel._replace(labels=list(self._codes.get((sensor, place), ())))
            for place, channel in enumerate(channels)
        ]
        feed = Feed(labelled, chunks, self.timed, span, threshold, self._cause, zone=zone)
        return repeated_hours.side_by_side(angles.with_centres(counters.with_rates(feed)))

    def _cause(self, offset: int) -> Cause:
        self._causes.seek(offset)
        return pickle.load(self._causes)


def _groups(sensors: np.ndarray, items: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Each sensor with its items, which keep their order."""
    order = np.argsort(sensors, kind="stable")
    found, starts = np.unique(sensors[order], return_index=True)
    return list(zip(found.tolist(), np.split(items[order], starts)[1:], strict=True))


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
