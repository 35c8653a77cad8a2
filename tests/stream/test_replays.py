"""What is a replay, and what only looks like one."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from online_markov import Fleet, StateError
from online_markov.io.batch import Batch
from online_markov.stream import fingerprints, replays
from online_markov.stream.replays import Redeliveries, Replays

N = 600
STEADY = 1.7e9 + 60.0 * np.arange(N)
CLOCKS = {
    "steady": STEADY,
    "repeating": STEADY // 3_600 * 3_600,
    "one stamp": np.full(N, 1.7e9),
    "an hour back": STEADY - 3_600 * (np.arange(N) >= 300),
    "reset": np.where(np.arange(N) < 300, STEADY, np.arange(N) - 300.0),
    "one wild stamp": np.where(np.arange(N) == 100, 4e9, STEADY),
    "none": np.full(N, np.nan),
}


def feed(clock="steady", sensors=1, levels=5):
    """Rounded readings, so that equal values at equal times happen by chance."""
    rng = np.random.default_rng(0)
    values = rng.integers(levels, size=N).astype(float)
    values[rng.random(N) < 0.05] = np.nan
    return Batch(np.array([f"s{i % sensors}" for i in range(N)], object), CLOCKS[clock], values)


def join(*batches):
    return Batch(
        *(np.concatenate([getattr(b, name) for b in batches]) for name in ("keys", "times", "values"))
    )


def learned(*inputs, size=10_000, kind=Replays):
    """All that passes, when each input is a run of its own on one state."""
    fleet, passed = Fleet(), []
    for batch in inputs:
        sieve = kind(fleet)
        passed += [sieve.fresh(batch[start : start + size]) for start in range(0, len(batch), size)]
        sieve.save()
    return join(*passed)


def assert_same(got, expected):
    np.testing.assert_equal(vars(got), vars(expected))


@pytest.mark.parametrize("sensors", [1, 3])
@pytest.mark.parametrize("clock", CLOCKS)
@pytest.mark.parametrize("cut", [40, 101, 271, 300, 330, 560])
def test_halves_repeats_and_growth(clock, sensors, cut):
    whole = feed(clock, sensors, levels=1_000 if clock == "repeating" else 5)
    assert_same(learned(whole[:cut], whole[cut:]), whole)
    assert_same(learned(whole[:cut], whole[cut:], whole[cut:]), whole)
    assert_same(learned(whole[:cut], whole[:cut], whole, whole), whole)
    assert_same(learned(whole[:cut], whole, whole, size=200), whole)


@pytest.mark.parametrize("clock", ["steady", "repeating", "an hour back", "reset", "one wild stamp"])
@pytest.mark.parametrize("size", [1, 10_000])
def test_overlapping_exports(clock, size):
    whole = feed(clock, 3, levels=10**6)
    whole = whole[~np.isnan(whole.values)]
    assert_same(learned(whole[:280], whole[100:330], whole[200:], whole[50:150], whole, size=size), whole)


@settings(max_examples=200)
@given(
    st.lists(st.tuples(st.integers(0, 50), st.integers(1, 90)), min_size=1, max_size=6), st.integers(1, 99)
)
def test_any_overlaps_of_a_steady_feed(spans, size):
    whole, inputs, end = feed("steady", 2), [], 0
    for back, on in spans:
        inputs.append(whole[max(end - back, 0) : (end := end + on)])
    assert_same(learned(*inputs, size=size), whole[:end])


def test_rows_that_an_earlier_export_lacked_are_learned_and_no_others():
    whole = feed()
    got = learned(whole[100:200], whole[400:500], whole)
    assert_same(got, join(whole[100:200], whole[400:500], whole[:100], whole[200:400], whole[500:]))


def test_a_revised_last_row_does_not_hide_a_short_overlap():
    whole = feed(levels=1_000)
    early = join(whole[:99], Batch(whole.keys[:1], whole.times[99:100], np.array([-1.0])))
    assert_same(learned(early, whole[97:]), join(early, whole[99:]))


def test_a_repeated_row_within_one_input_is_a_reading():
    whole = feed()[np.arange(N) // 2]
    assert_same(learned(whole[:101], whole, whole), whole)


def test_another_sensor_with_the_same_readings_is_new():
    one = feed()
    other = Batch(np.full(N, "other", object), one.times, one.values)
    assert_same(learned(one, other), join(one, other))


def test_an_untimed_line_that_matches_by_chance_is_new():
    whole = feed("none")
    assert_same(learned(whole, whole[:3], size=1), join(whole, whole[:3]))


@pytest.mark.parametrize("clock", ["steady", "repeating", "an hour back", "none"])
def test_a_log_longer_than_the_journal(monkeypatch, clock):
    for module in fingerprints, replays:
        monkeypatch.setattr(module, "PAGE", 16)
    monkeypatch.setattr(replays, "PAGES", 8)
    whole = feed(clock, levels=10**6)
    assert_same(learned(whole[:500], whole, whole, size=70 if clock == "none" else 10), whole)


def test_a_broker_may_repeat_any_timed_reading_at_any_moment():
    whole = feed("an hour back", 3, levels=10**6)
    whole = whole[~np.isnan(whole.values)]
    inputs = join(whole[:200], whole[150:320]), join(whole[100:], whole[-5:])
    assert_same(learned(*inputs, size=64, kind=Redeliveries), whole)
    untimed = feed("none")
    assert_same(learned(untimed, untimed, kind=Redeliveries), join(untimed, untimed))


def test_a_broker_is_remembered_in_bounded_space(monkeypatch):
    for module in fingerprints, replays:
        monkeypatch.setattr(module, "PAGE", 4)
    fleet, whole = Fleet(), feed()
    sieve = Redeliveries(fleet)
    sieve.fresh(whole)
    sieve.save()
    for sieve in sieve, Redeliveries(fleet):  # noqa: B020
        assert len(sieve.fresh(whole[-250:])) == 0
        assert len(sieve.fresh(whole[:3])) == 3


def test_prints_never_change():
    """Saved states hold them."""
    batch = Batch(np.array(["", "Küche"], object), np.array([0, 1.7e9 + 0.25]), np.array([np.nan, 21.5]))
    assert fingerprints.prints(batch).tolist() == [2433556501376065405, 13574694522049878677]


def test_foreign_notes_are_refused():
    fleet = Fleet()
    fleet.set_note("s0", "mine")
    with pytest.raises(StateError, match="another program"):
        Replays(fleet).fresh(feed())
