"""Looking readings up among the fingerprints of those that were learned."""

import dataclasses

import numpy as np

from online_markov.io.batch import Batch
from online_markov.stream.replays.fingerprints import (
    VALUE_BITS,
    Ring,
    count_in,
    count_times_in,
    fingerprint_rows,
    mix,
    value_bits,
)

# Inserting into a sorted array copies it, so new fingerprints wait in a small one until there are this many.
_MOST_RECENT = 2**17


@dataclasses.dataclass
class Rows:
    """Rows of a batch, with what the fingerprints say of them.

    Attributes
    ----------
    times, values, fingerprints
        Each row's time, the bits of its values, and its fingerprint.
    match
        Its key, time and value were seen.
    time_seen
        Its key and time were seen.
    rivals
        How many readings with its key and time had another value. Missing values are no rivals, either
        way round, because gaps get filled in.
    resent
        A broker has delivered it before under the same packet number.
    """

    times: np.ndarray
    values: np.ndarray
    fingerprints: np.ndarray
    match: np.ndarray
    time_seen: np.ndarray
    rivals: np.ndarray
    resent: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "Rows":
        return Rows(*(column[rows] for column in vars(self).values()))


class Seen:
    """The fingerprints in a ring, sorted for search.

    Parameters
    ----------
    redelivery
        Whether this run's own readings count as seen. Otherwise only those of earlier runs do.
    """

    def __init__(self, ring: Ring, redelivery: bool) -> None:
        self._ring = ring
        self._redelivery = redelivery
        self._known = np.sort(ring.read())
        self._recent = np.empty(0, np.uint64)
        # How often this input has had each known fingerprint, at the place of its first copy.
        self._used = np.zeros(0 if redelivery else len(self._known), np.int32)

    def look_up(self, batch: Batch) -> Rows:
        """What is known of the next rows."""
        fingerprints = fingerprint_rows(batch)
        order = np.argsort(fingerprints, kind="stable")  # sorted needles are found several times faster
        ordered = fingerprints[order]
        match, time_seen = np.zeros((2, len(batch)), bool)
        rivals = np.zeros(len(batch), int)
        at_time = count_times_in(self._known, ordered) + count_times_in(self._recent, ordered)
        time_seen[order] = at_time > 0
        if self._redelivery:
            time_seen[order[1:]] |= (ordered[1:] ^ ordered[:-1]) <= VALUE_BITS
        if time_seen.any():
            copies = self._copies(ordered)
            match[order] = self._match(ordered, copies)
            rivals[order] = at_time - copies
        if (disputed := rivals > 0).any():
            its = batch[disputed]
            blanks = fingerprint_rows(dataclasses.replace(its, values=its.values * np.nan, labels=None))
            rivals[disputed] = np.where(
                blanks == fingerprints[disputed], 0, rivals[disputed] - self._copies(blanks)
            )
        resent = self._resent(fingerprints, batch.packets) if match.any() else np.zeros(len(batch), bool)
        return Rows(batch.times, value_bits(batch), fingerprints, match, time_seen, rivals, resent)

    def add(self, fingerprints: np.ndarray, learned: np.ndarray, packets: np.ndarray | None) -> None:
        """Keep the fingerprints in the mask `learned`, and the packet number of every delivery."""
        new = fingerprints[learned]
        if packets is not None:
            new = np.append(new, _deliveries(fingerprints, packets))
        self._ring.add(new)
        if not self._redelivery:
            return
        if len(self._recent) + len(new) < _MOST_RECENT:
            new = np.sort(new)
            self._recent = np.insert(self._recent, self._recent.searchsorted(new), new)
        else:
            self._known = np.sort(self._ring.read())
            self._recent = self._recent[:0]

    def _copies(self, fingerprints: np.ndarray) -> np.ndarray:
        return count_in(self._known, fingerprints) + count_in(self._recent, fingerprints)

    def _match(self, ordered: np.ndarray, copies: np.ndarray) -> np.ndarray:
        earlier_in_batch = np.arange(len(ordered)) - ordered.searchsorted(ordered)
        if self._redelivery:
            return copies + earlier_in_batch > 0
        # In a log a repeated row is a reading. So one that earlier runs had twice matches twice, and no more.
        match = copies > 0
        places = self._known.searchsorted(ordered[match])
        match[match] = self._used[places] + earlier_in_batch[match] < copies[match]
        np.add.at(self._used, places, 1)
        return match

    def _resent(self, fingerprints: np.ndarray, packets: np.ndarray | None) -> np.ndarray:
        if packets is None:
            return np.zeros(len(fingerprints), bool)
        deliveries = _deliveries(fingerprints, packets)
        again_in_batch = np.ones(len(fingerprints), bool)
        again_in_batch[np.unique(deliveries, return_index=True)[1]] = False
        return again_in_batch | (self._copies(deliveries) > 0)


def _deliveries(fingerprints: np.ndarray, packets: np.ndarray) -> np.ndarray:
    """Fingerprints of readings together with the numbers of the packets that brought them."""
    return mix(fingerprints ^ packets.astype(np.uint64))
