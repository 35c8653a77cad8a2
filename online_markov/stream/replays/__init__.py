"""Telling readings that were learned before from new ones, for every kind of source.

Dropping a new reading is worse than learning one twice, so only what is proved to be a replay is skipped:

- A reading with a full date is a replay if its key, time and value were seen (`seen`), and the readings
  around it agree (`judge`). Once its fingerprint is gone, its sensor must have covered it (`stretches`).
- Any rows are a replay as far as they begin with the whole of an earlier input (`inputs`).

docs/replays.md is the manual.
"""

from online_markov.stream.replays.filter import Replays

__all__ = ["Replays"]
