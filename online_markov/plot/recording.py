"""A whole run's rows, kept on disk until it is known which sensors deserve a chart."""

import functools
import tempfile
from collections.abc import Callable, Iterator
from typing import IO, Self

import numpy as np

from online_markov.detect.verdict import Verdicts
from online_markov.fleet.keys import group
from online_markov.io.batch import Batch
from online_markov.plot.series import ROW, as_rows

_CHUNK = 2**17  # rows in memory at a time
_SPOOLED = np.dtype([("sensor", "i4"), ("row", ROW)])
_SENSOR = np.dtype(
    [
        *((count, "i8") for count in ("rows", "present", "judged", "alarms")),
        ("worst", ROW),  # its oddest reading; one inside an incident, if it had any
        ("reason", "i1"),  # the last word on that incident
    ]
)

Chunks = Callable[[], Iterator[np.ndarray]]


class Recording:
    """A sink for `Scorer`. `names` numbers the sensors, and `sensors` has a record of counts for each."""

    def __init__(self) -> None:
        self.names: dict[str, int] = {}
        self.sensors = np.zeros(0, _SENSOR)
        self.first, self.last = np.inf, -np.inf  # the least and greatest x
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._spool.close()

    def write(self, batch: Batch, verdicts: Verdicts) -> None:
        spooled = np.empty(len(batch), _SPOOLED)
        spooled["row"] = as_rows(batch.times, batch.values, verdicts)
        rows, sensor = spooled["row"], spooled["sensor"]
        for key, mine in group(batch.keys, len(batch)):
            number = sensor[mine] = self.names.setdefault(key, len(self.names))
            if np.isnan(batch.times[mine[0]]):
                done = self.sensors["rows"][number] if number < len(self.sensors) else 0
                rows["x"][mine] = done + 1 + np.arange(len(mine))
        if new := len(self.names) - len(self.sensors):
            self.sensors = np.concatenate([self.sensors, np.zeros(new, _SENSOR)])
        self._spool.write(spooled.data)
        self.first, self.last = rows["x"].min(initial=self.first), rows["x"].max(initial=self.last)

        present = np.isfinite(batch.values)
        counted = {
            "rows": ...,
            "present": present,
            "judged": present & rows["ready"],
            "alarms": rows["alarm"],
        }
        for name, which in counted.items():
            self.sensors[name] += np.bincount(sensor[which], minlength=len(self.sensors))
        self._note_worst(rows, sensor)

    def sync(self) -> None:
        """Nothing outlives the run."""

    def ranking(self) -> np.ndarray:
        """The sensors' numbers: by their worst incident, then those with none by their oddest reading."""
        return np.argsort(-_severity(self.sensors["worst"]), kind="stable")

    def series(self, numbers: np.ndarray) -> Iterator[Chunks]:
        """For each of these sensors in turn, a function that reads its rows a chunk at a time."""
        counts = self.sensors["rows"][numbers]
        starts, places = counts.cumsum() - counts, np.full(len(self.sensors), -1)
        places[numbers] = np.arange(len(numbers))
        with tempfile.TemporaryFile() as file:  # their rows, one sensor after another
            ends = starts.copy()
            for chunk in _read(self._spool, _SPOOLED, 0, self.sensors["rows"].sum()):
                place = places[chunk["sensor"]]
                for i in np.unique(place[place >= 0]):
                    file.seek(ends[i] * ROW.itemsize)
                    ends[i] += file.write(chunk["row"][place == i].data) // ROW.itemsize
            for start, count in zip(starts, counts, strict=True):
                yield functools.partial(_read, file, ROW, start, count)

    def _note_worst(self, rows: np.ndarray, sensor: np.ndarray) -> None:
        worst, severity = self.sensors["worst"], _severity(rows)
        before = _severity(worst)
        best = before.copy()
        np.maximum.at(best, sensor, severity)
        worse = (severity == best[sensor]) & (severity > before[sensor])
        worst[sensor[worse]] = rows[worse]
        same = (rows["incident"] == worst["incident"][sensor]) & (rows["incident"] > 0)
        self.sensors["reason"][sensor[same]] = rows["reason"][same]  # of repeats, numpy assigns the last


def _severity(rows: np.ndarray) -> np.ndarray:
    """Orders rows by score, with all those inside an incident above all those outside."""
    return np.where(rows["incident"] > 0, rows["score"], -1 / (1 + np.maximum(rows["score"], 0)))


def _read(file: IO[bytes], dtype: np.dtype, start: int, count: int) -> Iterator[np.ndarray]:
    for done in range(0, count, _CHUNK):
        file.seek((start + done) * dtype.itemsize)
        yield np.frombuffer(file.read(min(_CHUNK, count - done) * dtype.itemsize), dtype)
