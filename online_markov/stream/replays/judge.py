"""Deciding which of one sensor's dated readings are replays."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from online_markov.stream.replays import stretches
from online_markov.stream.replays.fingerprints import count_in, count_times_in, digests
from online_markov.stream.replays.inputs import FEWEST_CHANGES, is_date
from online_markov.stream.replays.records import Record
from online_markov.stream.replays.seen import Rows

# A replay has at least this many readings in its favour for each one against.
_ODDS = 4
# Seconds by which local clocks go back in autumn.
_HOUR = 3_600.0


class Position(NamedTuple):
    """Where a sensor stands before a batch: the time of its last row, and its last learned reading."""

    previous_time: float
    last_time: float
    last_fingerprint: int


class Judge:
    """One sensor in one run.

    Attributes
    ----------
    record
        What it has learned. In a log, this stays as earlier runs left it.
    """

    def __init__(self, record: Record, redelivery: bool) -> None:
        self.record = record
        self._redelivery = redelivery
        # Readings for and against a replay, in the part that the last batch ended in.
        self._votes = (0.0, 0.0)
        # The same in the record's sample, over all of this run.
        self._sample_matches = 0
        self._sample_clashes = 0
        # The time of the last row that was judged, if it matched.
        self._matched_at = math.nan
        # Whether every row of a log so far has had the time at which the last input closed.
        self._in_last_tick = True

    def replays(self, rows: Rows, position: Position, era: int) -> np.ndarray:
        """A mask of the replays among the sensor's next rows, when the ring is in `era`."""
        if self.record.last_fingerprint == 0 and not self._redelivery:
            return np.zeros(len(rows.times), bool)  # no dates yet, or it was deleted and starts again
        dated = is_date(rows.times)
        if (
            self._redelivery
            and not self.record.coarse
            and (rows.fingerprints == position.last_fingerprint).all()
        ):
            return dated  # a short cut for gateways, which send a sensor's last reading again and again
        steps = np.diff(rows.times, prepend=position.previous_time)
        if self._redelivery and (dated & (steps == 0) & ~rows.match).any():
            self.record = dataclasses.replace(self.record, coarse=True)
        replay = self._agreed(rows, steps, position)
        if self.record.coarse:
            replay &= ~self._within_last_tick(rows, position)
        if dated.any():
            replay |= self._covered(rows, era)
        replay = dated & (replay | rows.resent)
        if not self.record.inputs and not self._redelivery:
            replay |= ~dated & _repeats_version_1(rows, self.record)
        return replay

    def _agreed(self, rows: Rows, steps: np.ndarray, position: Position) -> np.ndarray:
        """The matches that the readings around them bear out.

        When a clock goes back or restarts, some values come again by chance. In a replay nearly all do.
        The rows are cut into parts wherever a replay could begin or end, and each part votes.
        """
        # Unless its clock is coarse, a broker's sensor that repeats a time has gone back to send it again.
        goes_back = steps <= 0 if self._redelivery and not self.record.coarse else steps < 0
        caught_up = rows.match & (rows.fingerprints == position.last_fingerprint)
        part = np.cumsum(goes_back | np.append(False, caught_up[:-1]))

        # A value that stays put says nothing new, nor does a match with one of several values for a time.
        changed = np.append(True, rows.values[1:] != rows.values[:-1])
        rivals = np.where(rows.match & self.record.coarse, 0, rows.rivals)
        in_favour = np.bincount(part, rows.match & changed & (rivals == 0)).astype(float)
        # The autumn hour gives a time two values, and only a restarting clock gives it more. The last
        # reading does not count, as an export's last row may have been an unfinished average.
        against = np.bincount(part, (rivals > rows.match) & (rows.times != position.last_time)).astype(float)
        in_favour[0] += self._votes[0]
        against[0] += self._votes[1]
        if not self._redelivery:
            # A log that has got past what was seen, and then steps back an hour or less, has set its clock.
            after_match = np.append(self._matched_at == position.previous_time, rows.match[:-1])
            against[part[(steps < 0) & (steps >= -_HOUR) & ~after_match]] = math.inf

        self._votes = (0.0, 0.0) if caught_up[-1] else (in_favour[-1], against[-1])
        self._matched_at = rows.times[-1] if rows.match[-1] else math.nan
        return rows.match & (in_favour >= _ODDS * against)[part]

    def _within_last_tick(self, rows: Rows, position: Position) -> np.ndarray:
        """The rows that may carry on within a coarse clock's last tick, where values repeat by chance."""
        if self._redelivery:
            ticks = np.append(position.last_time, rows.times[~rows.match])
            return rows.times == ticks[np.cumsum(~rows.match)]
        # A log carries on only if it opens in that tick, and does not repeat the whole of it.
        self._in_last_tick &= (
            math.isnan(position.previous_time) or position.previous_time == position.last_time
        )
        opening = np.logical_and.accumulate(rows.times == position.last_time) & self._in_last_tick
        self._in_last_tick = bool(opening[-1])
        tick = rows.fingerprints[opening][: self.record.closing_count]
        changes = np.count_nonzero(tick[1:] != tick[:-1])
        if changes >= FEWEST_CHANGES and int(digests(tick)[-1]) == self.record.closing_digest:
            opening[: len(tick)] = False
        return opening

    def _covered(self, rows: Rows, era: int) -> np.ndarray:
        """The rows that are too old for the ring, and that the sensor's stretches and sample prove."""
        if rows.time_seen.all():
            return ~rows.time_seen
        sample = np.sort(self.record.sample)
        match = count_in(sample, rows.fingerprints) > 0
        clash = (count_times_in(sample, rows.fingerprints) > 0) & ~match & ~rows.time_seen
        self._sample_matches += int(np.count_nonzero(match))
        self._sample_clashes += int(np.count_nonzero(clash))
        if self._sample_matches < _ODDS * self._sample_clashes:
            return np.zeros(len(match), bool)
        # A late reading can fall between the readings of an inexact clock. Only a replay matches the sample.
        exact_only = not (match.any() if self._redelivery else self._sample_matches)
        return ~rows.time_seen & stretches.covered(self.record.stretches, rows.times, era, exact_only)


def _repeats_version_1(rows: Rows, record: Record) -> np.ndarray:
    """The leading rows that all match, if they fill the batch or reach the last reading that was learned.

    Version 1 recorded a log with times but no dates by its fingerprints alone, and not as an input.
    """
    leading = np.logical_and.accumulate(rows.match)
    ends = np.flatnonzero(leading & (rows.fingerprints == record.last_fingerprint))
    if len(ends):
        leading[ends[-1] + 1 :] = False
    return leading & (len(ends) > 0 or leading[-1])
