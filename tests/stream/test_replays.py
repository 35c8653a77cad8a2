"""What is a replay, and what only looks like one."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from online_markov import Fleet, StateError
from online_markov.io.batch import Batch
from online_markov.stream.replays import Replays
from online_markov.stream.replays.fingerprints import fingerprint_rows

N = 600
ROW = np.arange(N)
STEADY = 1.7e9 + 60.0 * ROW
CLOCKS = {
    "steady": STEADY,
    "jittered": STEADY + np.random.default_rng(1).uniform(0, 5, N).round(3),
    "irregular": 1.7e9 + np.random.default_rng(1).exponential(60, N).cumsum().round(3),
    "coarse": STEADY // 3_600 * 3_600,
    "one stamp": np.full(N, 1.7e9),
    "an hour back": STEADY - 3_600 * (ROW >= 300),
    "reset": np.where(ROW < 300, STEADY, ROW - 300.0),
    "one wild stamp": np.where(ROW == 100, 4e9, STEADY),
    "time of day": ROW * 600.0 % 86_400,
    "none": np.full(N, np.nan),
}
DISTINCT_DATES = ["steady", "jittered", "irregular", "one wild stamp"]
# A ring that forgets a reading after about 128 others.
SMALL_RING = {"pages": 8, "page_size": 16}


def feed(clock="steady", sensors=1, levels=5, seed=0):
    """Rounded readings, so that equal values at equal times happen by chance."""
    rng = np.random.default_rng(seed)
    values = rng.integers(levels, size=N).astype(float)
    if levels == 5:
        values[rng.random(N) < 0.05] = np.nan
    return Batch(np.array([f"s{i % sensors}" for i in range(N)], object), CLOCKS[clock], values)


def changed(batch, **columns):
    return dataclasses.replace(batch, **columns)


def other_sensor(seed=0):
    return changed(feed(seed=seed), keys=np.full(N, f"other {seed}", object))


def join(*batches):
    columns = ([getattr(batch, name) for batch in batches] for name in ("keys", "times", "values"))
    return Batch(*map(np.concatenate, columns))


def learned(*inputs, size=10_000, **options):
    """All that passes, when each input is a run of its own on one state."""
    fleet = Fleet()
    passed = [inputs[0][:0]]
    for batch in inputs:
        replays = Replays(fleet, **options)
        for start in range(0, len(batch), size):
            passed += replays.fresh(batch[start : start + size])
        passed += replays.finish()
        replays.save()
    return join(*passed)


def assert_same(got, expected):
    np.testing.assert_equal(vars(got), vars(expected))


def assert_all_new(*inputs, **options):
    assert_same(learned(*inputs, **options), join(*inputs))


@pytest.mark.parametrize("sensors", [1, 3])
@pytest.mark.parametrize("clock", CLOCKS)
@pytest.mark.parametrize("cut", [40, 101, 271, 300, 330, 560])
def test_halves_repeats_and_growth(clock, sensors, cut):
    whole = feed(clock, sensors)
    assert_same(learned(whole[:cut], whole[cut:], whole[cut:], whole[:cut]), whole)
    assert_same(learned(whole[:cut], whole[:cut], whole, whole), whole)
    assert_same(learned(whole[:cut], whole, whole, size=70), whole)


@pytest.mark.parametrize("clock", [*DISTINCT_DATES, "coarse", "an hour back"])
@pytest.mark.parametrize("size", [7, 10_000])
def test_overlapping_exports(clock, size):
    whole = feed(clock, 3, levels=10**6)
    assert_same(learned(whole[:280], whole[100:330], whole[200:], whole[50:150], whole, size=size), whole)


# An export is a range of rows, less a gap or all but every second or third row.
EXPORTS = st.tuples(
    st.integers(0, N), st.integers(1, N), st.integers(0, N), st.integers(0, 99), st.integers(1, 3)
)


def exported(start, length, gap_start, gap_length, step):
    rows = ROW[start : start + length : step]
    return rows[(rows < gap_start) | (rows >= gap_start + gap_length)]


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.sampled_from(list(CLOCKS)),
    st.lists(EXPORTS, min_size=1, max_size=4),
    st.lists(st.integers(0, 3), min_size=2, max_size=6),
    st.integers(20, N),
    st.booleans(),
)
def test_however_a_log_is_cut_overlapped_repeated_or_filled_in(clock, exports, order, size, redelivery):
    """No new reading is lost. With dates, none is learned twice either."""
    whole = changed(feed(clock, sensors=2), values=ROW.astype(float))
    inputs = [whole[exported(*exports[number % len(exports)])] for number in order]
    got = learned(*inputs, size=size, redelivery=redelivery).values.tolist()
    first_sights = list(dict.fromkeys(join(*inputs).values.tolist()))
    assert list(dict.fromkeys(got)) == first_sights
    if clock in DISTINCT_DATES:
        assert got == first_sights


@settings(max_examples=100, deadline=None, derandomize=True)
@given(
    st.sampled_from(["steady", "coarse", "one stamp", "reset", "time of day", "none"]),
    st.sampled_from([1, 2, 5]),
    st.lists(st.integers(0, N), max_size=12),
)
def test_the_pieces_of_a_rounded_or_stuck_log_are_all_new(clock, levels, cuts):
    whole = feed(clock, levels=levels)
    assert_all_new(*(whole[rows] for rows in np.split(ROW, sorted(cuts))))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.sampled_from(["steady", "one wild stamp"]), st.lists(EXPORTS, min_size=2, max_size=4))
def test_no_reading_is_lost_once_the_fingerprints_are_gone(clock, exports):
    whole = changed(feed(clock), values=ROW.astype(float))
    inputs = [whole[exported(*export)] for export in exports]
    spaced = [part for seed, each in enumerate(inputs) for part in (each, other_sensor(seed))]
    got = learned(*spaced, **SMALL_RING)
    assert set(got.values[got.keys == "s0"]) == set(join(*inputs).values)


@pytest.mark.parametrize("clock", DISTINCT_DATES)
def test_stretches_prove_old_replays_and_not_their_gaps(clock):
    whole = feed(clock)
    first = join(whole[:200], whole[250:500])
    got = learned(first, other_sensor(), whole[20:], **SMALL_RING)
    assert_same(got, join(first, other_sensor(), whole[200:250], whole[500:]))


@pytest.mark.parametrize("redelivery", [False, True])
@pytest.mark.parametrize("clock", DISTINCT_DATES)
def test_single_readings_may_come_very_late(clock, redelivery):
    whole = feed(clock)
    late = ROW % 20 == 7
    assert_all_new(whole[~late], other_sensor(), whole[late], redelivery=redelivery, **SMALL_RING)


def test_a_stretch_proves_nothing_if_the_values_differ():
    assert_all_new(feed(), other_sensor(), feed(seed=1), **SMALL_RING)


def test_a_stamp_from_the_future_covers_nothing():
    whole = feed("one wild stamp")
    assert_all_new(whole[:101], other_sensor(), whole[101:], **SMALL_RING)


@pytest.mark.parametrize("clock", CLOCKS)
def test_a_grown_log_that_is_longer_than_the_ring(clock):
    whole = feed(clock)
    assert_same(learned(whole[:500], whole, whole, size=70, **SMALL_RING), whole)


@pytest.mark.parametrize("clock", ["time of day", "none"])
def test_daily_files_with_no_date(clock):
    days = [feed(clock, levels=2, seed=day)[:144] for day in range(30)]
    assert_same(learned(*days, days[3]), join(*days))


@pytest.mark.parametrize("redelivery", [False, True])
@pytest.mark.parametrize("share_of_zeros", [0.5, 0.95])
def test_a_clock_that_restarts_from_one_date(share_of_zeros, redelivery):
    """After a few runs, every time has been seen with every value."""
    values = np.random.default_rng(0).random((30, N)) > share_of_zeros
    assert_all_new(*(changed(feed(), values=run.astype(float)) for run in values), redelivery=redelivery)


def test_a_spreadsheets_day_zero_is_no_date():
    stuck = changed(feed(levels=1), times=60.0 * ROW + np.datetime64("1899-12-30", "s").astype(float))
    assert_all_new(stuck, stuck)


@pytest.mark.parametrize("size", [1, 10_000])
def test_a_stuck_sensor_loses_nothing_when_the_clocks_go_back(size):
    whole = feed("an hour back", levels=1)
    assert_all_new(whole[:270], whole[270:], size=size)


def test_a_few_corrected_values_are_learned_and_no_others():
    whole = feed(levels=1_000)
    corrected = changed(whole, values=whole.values + (ROW % 50 == 7))
    assert_same(learned(whole, corrected), join(whole, corrected[7::50]))


def test_untimed_files_that_start_alike():
    first = feed("none")
    assert_all_new(first, join(first[:-1], changed(first[:50], values=np.full(50, 9.0))))
    assert_all_new(first, first[:520])


def test_a_sensor_that_is_the_same_each_day_goes_with_the_others():
    def day(seed):
        batch = feed("time of day", sensors=3, seed=seed)
        stuck_or_scheduled = np.where(ROW % 3 == 1, 7.0, ROW)
        return changed(batch, values=np.where(ROW % 3 == 0, batch.values, stuck_or_scheduled))

    assert_same(learned(day(0), day(1), day(0), size=50), join(day(0), day(1)))


def test_a_live_pipe_is_not_kept_waiting(monkeypatch):
    fleet = Fleet()
    whole = feed("none")
    earlier = Replays(fleet)
    list(earlier.fresh(whole))
    earlier.save()
    monkeypatch.setattr("time.monotonic", lambda: now)
    now = 0
    replays = Replays(fleet)
    assert list(replays.fresh(whole[:3])) == []
    now = 6
    assert_same(join(*replays.fresh(Batch()), *replays.fresh(whole[3:4])), whole[:4])


def test_values_that_were_missing_are_learned_when_they_are_filled_in():
    whole = feed(levels=1_000)
    early = changed(whole, values=np.where(ROW % 2, np.nan, whole.values))
    assert_same(learned(early, whole), join(early, whole[1::2]))


def test_a_revised_last_row_does_not_hide_a_short_overlap():
    whole = feed(levels=1_000)
    early = join(whole[:99], changed(whole[99:100], values=np.array([-1.0])))
    assert_same(learned(early, whole[97:]), join(early, whole[99:]))


def test_an_export_may_repeat_the_last_tick_of_a_coarse_clock():
    whole = feed("coarse")
    tick = int(np.argmax(whole.times == whole.times[200]))
    assert_same(learned(whole[:200], whole[tick:]), whole)


def test_a_repeated_row_within_one_input_is_a_reading():
    whole = feed()[ROW // 2]
    assert_same(learned(whole[:101], whole, whole), whole)


def test_another_sensor_with_the_same_readings_is_new():
    assert_all_new(feed(), other_sensor())


def test_a_deleted_sensor_learns_its_readings_again():
    fleet = Fleet()
    whole = feed()
    for _ in range(2):
        replays = Replays(fleet)
        assert_same(join(*replays.fresh(whole)), whole)
        fleet.update("s0", 1.0)
        replays.save()
        del fleet["s0"]


@pytest.mark.parametrize("clock", ["steady", "none"])
def test_rows_of_several_values(clock):
    whole = changed(feed(clock), values=np.column_stack([feed().values, feed(seed=1).values]))
    assert_same(learned(whole[:300], whole), whole)
    complete = whole[np.isfinite(whole.values).all(axis=1)]
    assert_all_new(complete, changed(complete, values=complete.values + np.array([0, 9])))


@pytest.mark.parametrize("clock", ["steady", "none"])
def test_labels_count_as_values(clock):
    def states(seed):
        labels = np.random.default_rng(seed).choice(np.array(["RUN", "IDLE", None]), N)
        return changed(feed(clock), values=np.full(N, np.nan), labels=labels)

    assert len(learned(states(0), states(0))) == N
    assert len(learned(states(0), states(1))) == 2 * N


def test_a_broker_may_repeat_any_dated_reading_at_any_moment():
    whole = feed("an hour back", 3, levels=10**6)
    inputs = join(whole[:200], whole[150:320]), join(whole[100:], whole[-5:], whole[-1:])
    assert_same(learned(*inputs, size=64, redelivery=True), whole)
    for clock in "none", "time of day":
        assert_all_new(feed(clock), feed(clock), redelivery=True)


def test_a_broker_loses_nothing_when_the_clocks_go_back():
    whole = feed("an hour back")
    assert_all_new(whole, size=10, redelivery=True)


@pytest.mark.parametrize("size", [1, 2, 3, 50])
def test_a_coarse_clock_at_a_broker_keeps_equal_readings_unless_their_packet_is_resent(size):
    values = np.array([5.0, 6, 5, 5, 7, 7, 7])
    times = 1.7e9 + np.array([0, 0, 0, 0, 1, 1, 1])
    sent = Batch(np.full(7, "a", object), times, values, packets=np.array([1, 2, 3, 4, 5, 6, 6]))
    assert learned(sent, size=size, redelivery=True).values.tolist() == [5, 6, 5, 5, 7, 7]


def test_fingerprints_never_change():
    """Saved states hold them."""
    batch = Batch(np.array(["", "Küche"], object), np.array([0, 1.7e9 + 0.25]), np.array([np.nan, 21.5]))
    assert fingerprint_rows(batch).tolist() == [2433556501376065405, 13574694522049878677]
    assert (
        fingerprint_rows(changed(batch, values=batch.values[:, None])).tolist()
        == fingerprint_rows(batch).tolist()
    )


def test_foreign_notes_are_refused():
    fleet = Fleet()
    fleet.set_note("s0", "mine")
    with pytest.raises(StateError, match="another program"):
        list(Replays(fleet).fresh(feed()))
