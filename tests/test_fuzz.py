"""Our parsers give a clear error or a working result. `make fuzz` runs longer, with bounds checks."""

import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import online_markov as om
from online_markov._core import inputs
from online_markov.state import encoding, envelope
from online_markov.state.records import named_fields
from online_markov.state.registry import NEWEST
from tests.saved.models import FOLDER, STEP, TIMES, VALUES, use

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 100))
NUMBERS = [0, 1, -1, 2, 7, 127, 255, 2047, 2048, 70_000, 2**31 - 1, 2**40, 2**59, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -1.0, 0.5, 5e-324, 1e-300, 1e9, 1e30, 1e300, -1e300, 1.7e308, np.inf, np.nan]
ANYTHING = [*NUMBERS, *FLOATS, None, True, "", "auto", b"", (), (1, 2), {}, {"a": 1}, np.zeros(3)]
# Parts that say which input a model takes. With those changed, it may rightly refuse the old input.
ABOUT_INPUT = {"settings", "names", "on", "kind", "declared"}
LONGEST_REFUSAL = 400  # characters
FEED = np.r_[VALUES[200:], np.nan, 1e300, VALUES[:30]]


class Opened(list):
    """A saved state as a tree that can be changed. States that it holds as bytes are opened too."""

    def __init__(self, data):
        content, self.version = envelope.unseal(data, NEWEST)
        super().__init__(thawed(encoding.decode(content)))


def is_records(node):
    return isinstance(node, dict) and node.keys() == {"table", "size", "bytes"}


def thawed(node):
    if is_records(node):
        return node | {"bytes": bytearray(node["bytes"])}
    if isinstance(node, dict):
        return {key: thawed(child) for key, child in node.items()}
    if isinstance(node, tuple):
        return [thawed(child) for child in node]
    if isinstance(node, bytes) and node.startswith(envelope.MAGIC):
        return Opened(node)
    return node.copy() if isinstance(node, np.ndarray) else node


def sealed(node):
    """The reverse of `Opened`. Every checksum is good, so that the damage reaches the model."""
    if isinstance(node, dict):
        return {key: sealed(child) for key, child in node.items()}
    if not isinstance(node, list):
        return node
    items = [sealed(child) for child in node]
    return envelope.seal(encoding.encode(items), node.version) if isinstance(node, Opened) else items


def places(node, path=(), is_packed=False):
    """Each part's path and parent, and whether it is a field of packed records, which views their bytes."""
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        if not is_packed or (isinstance(child, np.ndarray) and child.size):
            yield (*path, key), node, is_packed
        if isinstance(child, dict | list):
            yield from places(child, (*path, key), is_packed)
    if is_records(node):
        yield from places(named_fields(node), path, True)


def damage(parent, key, is_packed, rng):
    """Change one part of a tree, and say how."""

    def pick(items):
        return items[rng.integers(len(items))]

    value = parent[key]
    if isinstance(value, np.ndarray) and value.size and (is_packed or rng.random() < 0.9):
        where = tuple(rng.integers(value.shape).tolist()) if value.ndim and rng.random() < 0.7 else ...
        number = pick(FLOATS if value.dtype.kind == "f" else NUMBERS)
        with np.errstate(all="ignore"):
            value[where] = np.array(number).astype(value.dtype)
        return f"{number} at {where}"
    if isinstance(value, np.ndarray) and value.ndim:
        parent[key] = value[1:]
        return "cut short"
    if rng.random() < 0.1:
        del parent[key]
        return "deleted"
    parent[key] = pick(ANYTHING)
    return f"replaced by {parent[key]!r}"


def opened_or_refused(data):
    """The model, or None after a refusal that a user could read."""
    try:
        return om.from_bytes(data)
    except om.StateError as error:
        assert 0 < len(str(error)) <= LONGEST_REFUSAL
        # These are numba's words. Without its bounds checks, loading would have gone on past the array.
        assert "index is out of bounds" not in str(error)
        return None


def check_works(model, place):
    saved = model.to_bytes()
    assert om.from_bytes(saved).to_bytes() == saved
    try:
        use(model, FEED)
    except ValueError:
        if not ABOUT_INPUT.intersection(place):
            raise
    # A huge but finite number may have overflowed by now, and the next load must then say so.
    opened_or_refused(model.to_bytes())


def busy_machine():
    """A saved detector with the parts that the saved files leave empty: labels, a counter, feedback."""
    detector = om.MarkovDetector(kind={"mode": "state", "energy": "counter"}, limits={"heat": (0, 25)})
    detector.update_many({"heat": VALUES, "mode": STEP // 10 % 3, "energy": VALUES.cumsum()}, TIMES)
    detector.feedback(detector.incidents[-1].number, "fault")
    return detector.to_bytes()


STATES = {path.name: path.read_bytes for path in sorted(FOLDER.glob("*.state"))} | {"machine": busy_machine}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", STATES)
def test_damaged_state_is_refused_or_works(name):
    rng = np.random.default_rng(0)
    data = STATES[name]()
    # Every part has its turn before any has a second.
    turns = np.resize(rng.permutation(len(list(places(Opened(data))))), ROUNDS)
    outcomes, faults = set(), []
    for turn in turns:
        tree = Opened(data)
        place, parent, is_packed = list(places(tree))[turn]
        how = damage(parent, place[-1], is_packed, rng)
        try:
            model = opened_or_refused(sealed(tree))
            outcomes.add("refused" if model is None else "accepted")
            if model is not None:
                check_works(model, place)
        except Exception as error:  # collected, so that one long run names every weak field
            faults.append(f"{'.'.join(map(str, place))}: {how}: {error!r:.200}")
    assert not faults, "\n".join(faults)
    assert outcomes == {"refused", "accepted"}


def test_damage_reaches_the_packed_fields_of_a_nested_detector():
    fleet = om.Fleet()
    fleet.update_many(["pump"] * len(VALUES), VALUES)
    tree = Opened(fleet.to_bytes())
    assert om.from_bytes(sealed(tree))["pump"].to_bytes() == fleet["pump"].to_bytes()
    (history,) = (
        parent for place, parent, is_packed in places(tree) if is_packed and place[-2:] == ("history", "head")
    )
    history["head"][:] = 2**40
    with pytest.raises(om.StateError, match="head"):
        om.from_bytes(sealed(tree))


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
