"""Saving and loading, for every model. docs/state.md describes the format."""

from online_markov.state.checks import State, StateError, conform, require
from online_markov.state.envelope import LARGEST
from online_markov.state.files import write_atomically
from online_markov.state.saved import Saved, from_bytes, load
from online_markov.state.saved import _unpickle as _unpickle  # pickles name it by this path

__all__ = [
    "LARGEST",
    "Saved",
    "State",
    "StateError",
    "conform",
    "from_bytes",
    "load",
    "require",
    "write_atomically",
]
