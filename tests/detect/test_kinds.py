"""Counters, angles, states and limits."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from online_markov import Fleet, MarkovDetector, from_bytes
from tests import processes
from tests.detect.faults import MONDAY, STEP, N, alarms, feed, trained


def rates(seed=0):
    return np.random.default_rng(seed).poisson(100, N).astype(float)


def cycle(count, seed=0):
    rng = np.random.default_rng(seed)
    return [
        name
        for _ in range(count)
        for name in ("IDLE", "FILL", "HEAT", "DRAIN")
        for _ in range(rng.integers(4, 9))
    ]


@pytest.mark.parametrize("kind", ["auto", "counter"])
@pytest.mark.parametrize("factor", [3.0, 0.0])
def test_a_counter_is_judged_by_its_rate_after_a_reset(kind, factor):
    total = np.cumsum(rates() * np.where(STEP >= 3_000, factor, 1.0))
    total[2_000:] -= total[2_000]
    detector = trained(total, kind=kind)
    told = [(incident.start, incident.reason) for incident in detector.incidents if incident.start < 3_100]
    assert detector.kinds == {None: "counter"} and told[-1][0] == 3_000
    assert told[:-1] == ([(2_000, "reset")] if kind == "auto" else [])


@pytest.mark.parametrize("modulus", [2**16, 10**5])
def test_a_counter_that_wraps_never_alarms(modulus):
    assert not alarms(np.cumsum(rates()) % modulus)


def test_a_counter_is_expected_in_its_own_terms_and_through_gaps():
    total, times = 5e6 + np.cumsum(rates()), MONDAY + 60.0 * STEP
    kept = (STEP < 3_000) | (STEP > 3_100)
    verdicts = MarkovDetector().update_many(total[kept], times[kept], band=True)
    assert not verdicts.alarm.any() and np.abs(verdicts.expected - total[kept])[200:3_000].max() < 60
    assert not alarms(np.where(kept, total, np.nan))


def test_a_counter_read_at_uneven_times_is_judged_per_time():
    rng = np.random.default_rng(0)
    gaps = rng.uniform(20, 100, N)
    total = np.cumsum(gaps * rng.normal(10, 0.1, N) * np.where(STEP >= 3_000, 1.3, 1))
    assert 3_000 <= alarms(total, 1_000, np.cumsum(gaps))[0] < 3_005


def test_a_level_that_only_rose_at_first_is_no_counter():
    values = 50 - 20 * np.cos(STEP * 2 * np.pi / 600)
    assert trained(values[:200]).kinds == {None: "counter"}
    detector = trained(values)
    assert detector.kinds == {None: "level"} and detector.counts["readings"] == N
    assert detector.judge_one(values[-1]).expected == pytest.approx(values[-1], abs=0.3)


def test_recognising_a_counter_is_the_same_one_at_a_time_and_across_a_save():
    total, single = np.cumsum(rates())[:300], MarkovDetector()
    verdicts = []
    for x in total.tolist():
        single = from_bytes(single.to_bytes())
        verdicts.append(single.update(x))
    np.testing.assert_equal(verdicts, list(MarkovDetector().update_many(total)))


@pytest.mark.parametrize("kind", ["auto", "angle"])
@pytest.mark.parametrize("lowest", [0, -180])
def test_an_angle_does_not_alarm_where_it_wraps(kind, lowest):
    wind = lowest + (270 + 7 * processes.ar(0.98, 20_000) + 4 * processes.ar(0.0, 20_000, 1)) % 360
    assert len(alarms(wind, kind=kind)) <= 3


@pytest.mark.parametrize("slip", [90, -90, 180])
def test_a_vane_that_slips_at_north_is_caught(slip):
    assert alarms((6 * processes.ar(0.8, N) + slip * (STEP >= 3_000)) % 360, 1_000, kind="angle")[0] == 3_000


def test_a_level_near_360_that_falls_to_nothing_is_no_angle():
    assert alarms(np.where(STEP < 3_000, 305 + feed(0), 0.0), 1_000)[0] == 3_000


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (["IDLE"] * 5 + ["HEAT"], "unusual transition"),
        (["IDLE"] * 5 + ["JAMMED"], "unusual transition"),
        (["IDLE"] * 40, "unusual dwell"),
        (["IDLE"] * 5 + ["FILL", "HEAT"], "unusual dwell"),
    ],
)
def test_states(fault, reason):
    detector = from_bytes(trained(cycle(150), kind="state").to_bytes())
    assert not detector.incidents
    verdicts = detector.update_many(fault)
    assert verdicts.reason[verdicts.alarm].tolist() == [reason]


def test_states_that_are_logged_only_when_they_change_dwell_in_time():
    dwells = np.random.default_rng(0).uniform(500, 700, 1_001)
    dwells[-1] = 6_000
    assert alarms((["ON", "OFF"] * 501)[:1_001], t=np.cumsum(dwells), kind="state") == [1_000]


def test_random_states_keep_the_rate():
    rng = np.random.default_rng(0)
    codes = rng.choice(8, 20_000, p=np.arange(1, 9) ** 3 / 1_296)
    assert len(alarms(np.repeat(codes, rng.geometric(0.2, len(codes))), kind="state")) <= 15


@pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame])
def test_a_state_can_be_one_channel_of_a_machine(frame):
    labels = [*cycle(150), "HEAT", None]
    table = frame({"mode": labels, "level": processes.ar(0.5, len(labels))})
    model = MarkovDetector(kind={"mode": "state"})
    for verdicts in (Fleet(model).update_many(["m"] * len(labels), table), model.update_many(table)):
        assert verdicts[-2][2:11:8] == (True, "mode") and verdicts.alarm.sum() == 1


def test_more_labels_than_the_limit_share_a_code():
    detector = trained([f"part {i % 500}" for i in range(2_000)], kind="state")
    assert from_bytes(detector.to_bytes()).counts["readings"] == 2_000


def test_limits_alarm_in_the_warm_up_whatever_else_is_set():
    values = np.r_[np.full(20, 70.0), 95.0, 89.0, 96.0, np.full(100, 70.0), -1.0]
    verdicts = MarkovDetector(limits=(0, 90), direction="down", min_deviation=1e6).update_many(values)
    assert np.flatnonzero(verdicts.alarm).tolist() == [20, 123] and verdicts.reason[20] == "beyond limit"


def test_a_limit_is_a_new_incident_inside_a_drift_and_stays_open():
    verdicts = MarkovDetector(limits=(None, 90)).update_many(feed(0) + np.clip((STEP - 2_000) * 0.2, 0, 60))
    assert (
        verdicts.reason[verdicts.alarm][-2:].tolist() == ["drift", "beyond limit"] and verdicts.incident[-1]
    )


@pytest.mark.parametrize(
    ("kind", "value", "message"),
    [
        ("counter", -1.0, "never negative"),
        ("angle", 999.0, "from -360 to 360"),
        ("state", [1], "must be text, a number or None"),
        ("auto", "RUN", "kind='state'"),
    ],
)
def test_a_value_that_does_not_fit_is_refused_and_changes_nothing(kind, value, message):
    detector = trained([1.0, 2.0], kind=kind)
    before = detector.to_bytes()
    assert detector.fits(None, 1.0) and not detector.fits(None, value)
    with pytest.raises((TypeError, ValueError), match=message):
        detector.update(value)
    with pytest.raises((TypeError, ValueError)):
        detector.update_many([3.0, value])
    assert detector.to_bytes() == before


def test_a_new_kind_keeps_what_can_be_kept():
    total = np.cumsum(rates())
    detector = trained(total[:3_000], kind="level")
    detector.kind = "counter"
    verdicts = detector.update_many(total[3_000:] + 200 * np.maximum(np.arange(1_000) - 499, 0))
    assert verdicts.ready.all() and np.flatnonzero(verdicts.alarm)[0] == 500


def disturbed(how, count):
    """The places of some rows among `count`, and their times, as a logger's mishap leaves them."""
    rows, times, at = np.arange(count), MONDAY + 300.0 * np.arange(count), count - 200
    if how in ("old stamp", "future stamp"):
        times[at] += -1e9 if how == "old stamp" else 1e7
    elif how in ("clock set", "spring", "autumn"):
        times[at:] += {"clock set": 1_500, "spring": 3_600, "autumn": -3_600}[how]
    else:
        middle = {"outage": [], "repeat": [at, at], "swap": [at + 1, at], "overlap": range(at - 10, at)}[how]
        rows = np.r_[
            :at,
            np.array(middle, int),
            {"outage": at + 33, "repeat": at + 1, "swap": at + 2}.get(how, at) : count,
        ]
    return rows, times[rows]


@pytest.mark.parametrize(
    "how",
    ["old stamp", "future stamp", "clock set", "spring", "autumn", "outage", "repeat", "swap", "overlap"],
)
def test_a_mishap_of_the_clock_is_no_fault_of_a_counter_or_a_state(how):
    rows, times = disturbed(how, N)
    total = np.cumsum(np.random.default_rng(0).normal(10, 0.2, N))
    assert not alarms(total[rows], N - 250, times)
    if how not in ("swap", "repeat"):  # those change the order of the labels, or a dwell time
        assert not alarms(np.array(cycle(N), object)[rows], N - 250, times, kind="state")


@pytest.mark.parametrize("day", ["2024-03-31", "2024-10-27"])
@pytest.mark.parametrize(("aware", "zone"), [(True, None), (False, "Europe/Berlin"), (False, None)])
def test_daylight_saving_is_no_fault_of_a_counter_or_a_state(day, aware, zone):
    times = pd.date_range(end=f"{day} 06:00", periods=N, freq="5min", tz="Europe/Berlin")
    times = times if aware else times.tz_localize(None)
    total = np.cumsum(np.random.default_rng(0).normal(10, 0.2, N))
    assert not alarms(total, N - 100, times, timezone=zone)
    assert not alarms(cycle(N)[:N], N - 100, times, kind="state", timezone=zone)


def test_a_counter_that_stood_still_in_an_outage_still_alarms():
    rows, times = disturbed("outage", N)
    total = np.cumsum(np.random.default_rng(0).normal(10, 0.2, N) * (STEP < N - 200))
    assert alarms(total[rows], N - 250, times)[0] <= N - 195


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize(
    ("after", "reasons"),
    [
        (["HEAT"] * 2 + ["DRAIN"], []),
        (["HEAT"] * 40, ["unusual dwell"]),
        (["JAMMED"], ["unusual transition"]),
    ],
)
def test_after_blanks_only_a_new_label_or_a_long_stay_alarms(timed, after, reasons):
    labels = [*cycle(150), *[None] * 30, *after]
    times = 60.0 * np.arange(len(labels)) if timed else None
    verdicts = MarkovDetector(kind="state").update_many(labels, times)
    assert verdicts.reason[verdicts.alarm].tolist() == reasons


def test_idle_nights_and_weekends_become_routine_and_an_idle_afternoon_or_wednesday_does_not():
    hours = np.arange(288 * 49) / 12
    day, hour = np.divmod(hours, 24)
    stays = np.random.default_rng(0).integers(2, 6, len(hours))
    cycling = np.repeat(np.resize(["LOAD", "UNLOAD"], len(hours)), stays)[: len(hours)]
    is_working = (hour >= 6) & (hour < 18) & (day % 7 < 5) & (day != 44) & ~((day == 38) & (hour >= 12))
    labels = np.where(is_working, cycling, "UNLOAD").tolist()
    assert day[alarms(labels, 288 * 14, MONDAY + 3_600 * hours, kind="state")].tolist() == [38, 44]


@pytest.mark.parametrize("factor", [2, 3])
def test_a_counter_that_reports_in_turn_with_other_channels_is_judged_at_its_own_pace(factor):
    rng = np.random.default_rng(0)
    total = np.cumsum(rng.normal(10, 0.2, N) * np.where(STEP >= 3_000, factor, 1))
    frame = np.full((N, factor, factor), np.nan)
    frame[:, range(factor), range(factor)] = np.column_stack([total, *rng.normal(size=(factor - 1, N))])
    found = alarms(frame.reshape(-1, factor), 2_900 * factor, MONDAY + 20.0 * np.arange(N * factor))
    assert found[0] == 3_000 * factor
