"""Fits the detector's head on simulated feeds, and writes it into the package: `make fit`.

The head decides what goes into quarantine, and so shapes its own inputs. It is therefore fitted in rounds,
each on examples that were collected with the head of the round before.
"""

import argparse
from pathlib import Path

import numpy as np

from online_markov.detect import head
from training.detector import examples, network

# Simulated readings and steps of descent, for each round. The last is fitted on its own examples and those
# of the round before.
ROUNDS = ((1_000_000, 2_000), (7_000_000, 5_000), (42_000_000, 16_000))


def fit(seed: int, share: float = 1.0, with_context: bool = True) -> np.ndarray:
    """The head's weights, after a `share` of the readings and steps in ROUNDS."""
    weights, collected = network.silent(), []
    for number, (readings, steps) in enumerate(ROUNDS):
        found = examples.collect(np.random.default_rng([seed, number]), int(share * readings), weights)
        collected = [*collected[-1:], found] if number > 1 else [found]
        weights = network.fit(
            np.random.default_rng(seed), examples.joined(collected), int(share * steps), with_context
        )
        print(f"round {number + 1} of {len(ROUNDS)}: {len(found.bags):,} faults", flush=True)
    return weights


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m training.detector", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--share", type=float, default=1.0, help="of the full fit, for a quick trial")
    parser.add_argument("--out", type=Path, default=Path(head.__file__).with_name(head.FILE))
    parser.add_argument("--without-context", action="store_true", help="use p_n alone, to see what t_n adds")
    options = parser.parse_args()
    np.save(options.out, fit(options.seed, options.share, not options.without_context))


if __name__ == "__main__":
    main()
