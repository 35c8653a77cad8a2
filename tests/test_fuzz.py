"""Our parsers give a clear error or a working result. `make fuzz` runs longer, with bounds checks."""

import contextlib
import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import online_markov as om
from online_markov._core import inputs
from online_markov.state import encoding, envelope
from online_markov.state.registry import NEWEST
from tests.saved.models import FOLDER, VALUES, use

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 100))
NUMBERS = [0, 1, -1, 2, 7, 127, 255, 2047, 2048, 70_000, 2**31 - 1, 2**40, 2**59, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -1.0, 0.5, 5e-324, 1e-300, 1e9, 1e30, 1e300, -1e300, 1.7e308, np.inf, np.nan]
ANYTHING = [*NUMBERS, *FLOATS, None, True, "", "auto", b"", (), (1, 2), {}, {"a": 1}, np.zeros(3)]


def unpacked(data):
    return list(encoding.decode(envelope.unseal(data, NEWEST)[0]))


def packed(tree, like):
    """A state with a good checksum, so that the damage reaches the model."""
    return envelope.seal(encoding.encode(tree), envelope.HEADER.unpack_from(like)[1])


def places(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(child, dict | list):
            yield from places(child)


def damage(tree, rng):
    def pick(items):
        return items[rng.integers(len(items))]

    parent, key = pick(list(places(tree)))
    value = parent[key]
    if isinstance(value, np.ndarray) and value.size and rng.random() < 0.9:
        parent[key] = value = value.copy()
        where = rng.integers(value.size) if rng.random() < 0.7 else slice(None)
        with np.errstate(all="ignore"):
            value.reshape(-1)[where] = np.array(pick(FLOATS if value.dtype.kind == "f" else NUMBERS)).astype(
                value.dtype
            )
    elif isinstance(value, np.ndarray) and value.ndim:
        parent[key] = value[1:]
    elif rng.random() < 0.1:
        del parent[key]
    else:
        parent[key] = pick(ANYTHING)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.state")), ids=lambda path: path.name)
def test_damaged_state_is_refused_or_works(path):
    rng, refused, data = np.random.default_rng(0), 0, path.read_bytes()
    for _ in range(ROUNDS):
        tree = unpacked(data)
        damage(tree, rng)
        try:
            model = om.from_bytes(packed(tree, data))
        except om.StateError:
            refused += 1
            continue
        with contextlib.suppress(
            ValueError
        ):  # such as a dict that lacks a feature named by a changed setting
            use(model, np.r_[VALUES[200:], np.nan, 1e300, VALUES[:30]])
    assert refused > 0


@settings(max_examples=ROUNDS)
@given(st.text("0123456789./ -+einfamsdhwy_", max_size=12) | st.text(max_size=20))
def test_durations_rates_and_periods(text):
    for parse, name in (
        (inputs.as_duration, "duration"),
        (lambda text: om.MarkovDetector(text).update(1.0, 0.0).p_value, "false_alarm_rate"),
        (lambda text: om.MarkovDetector(period=text).update(1.0, 0.0).p_value, "period"),
    ):
        try:
            assert 0 < parse(text) < np.inf
        except ValueError as error:
            assert name in str(error)
