"""The rules that every model keeps."""

import datetime as dt
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from online_markov import MarkovDetector, from_bytes
from tests import processes
from tests.detect.faults import feed, spike, trained

ODD = st.sampled_from([np.nan, np.inf, -np.inf, 0.0, 65_535.0, 1e300, -1.7e308, 5e-324])


@st.composite
def feeds(draw):
    values = processes.ar(0.8, 500, draw(st.integers(0, 99)))
    for at, length, value in draw(
        st.lists(st.tuples(st.integers(0, 499), st.integers(1, 40), ODD), max_size=4)
    ):
        values[at : at + length] = value
    return np.round(values.clip(-1e6, 1e6)) if draw(st.booleans()) else values


@given(feeds(), st.lists(st.integers(0, 500), max_size=3))
def test_one_at_a_time_in_chunks_or_resumed_is_the_same(values, cuts):
    times = 60.0 * np.arange(500) + 3_000 * (np.arange(500) > 300)
    whole, single, chunked = MarkovDetector(), MarkovDetector(), MarkovDetector()
    expected = list(whole.update_many(values, times))
    np.testing.assert_equal([single.update(x, t) for x, t in zip(values, times, strict=True)], expected)
    verdicts = []
    for rows in np.split(np.arange(500), sorted(cuts)):
        chunked = from_bytes(chunked.to_bytes())
        verdicts += chunked.update_many(values[rows], times[rows])
    np.testing.assert_equal(verdicts, expected)
    assert chunked.to_bytes() == single.to_bytes() == whole.to_bytes()


@given(feeds(), st.floats())
def test_queries_change_nothing_and_agree_with_update(values, x):
    detector = MarkovDetector()
    detector.update_many(values)
    before = detector.to_bytes()
    score, verdict = detector.score_one(x), detector.judge_one(x)
    detector.score_one({"new": 1.0, "other": 2.0})
    assert detector.to_bytes() == before
    np.testing.assert_equal(detector.update(x), verdict)
    assert score == verdict.score


@given(feeds(), feeds())
def test_verdicts_are_always_in_range(first, second):
    detector = MarkovDetector()
    verdicts = detector.update_many({"a": first, "b": second}, band=True)
    assert np.isfinite(verdicts.score).all() and (verdicts.score >= 0).all()
    assert ((verdicts.p_value > 0) & (verdicts.p_value <= 1)).all()
    assert (verdicts.reason[verdicts.alarm] != "").all() and (verdicts.low <= verdicts.high)[
        verdicts.alarm
    ].all()
    assert from_bytes(detector.to_bytes()).counts == detector.counts


@given(st.integers(-250, 250), st.sampled_from([-1e6, 0.0, 1e3]))
def test_units_and_offset_do_not_matter(power, offset):
    values = spike(feed(0), 900)[:1_000]
    plain, moved = (MarkovDetector().update_many(v) for v in (values, (values + offset) * 10.0**power))
    assert plain.alarm.tolist() == moved.alarm.tolist()
    np.testing.assert_allclose(moved.score, plain.score, atol=0.1, rtol=0.02)
    np.testing.assert_allclose(moved.surprise[200:] - power * np.log(10), plain.surprise[200:], atol=0.01)


@given(feeds())
def test_scoring_first_changes_nothing_that_is_learned(values):
    plain, queried = MarkovDetector(), MarkovDetector()
    plain.update_many(values)
    for i, x in enumerate(values.tolist()):
        queried.score_one(x if i % 3 else x + 1)
        queried.learn_one(x)
    assert queried.to_bytes() == plain.to_bytes()


def test_a_clone_with_attributes_is_a_working_copy_under_its_new_settings():
    detector = trained(feed(0))
    copy = detector.clone({"direction": "up"}, include_attributes=True)
    assert copy.score_one(90.0) == detector.score_one(90.0) > 0
    assert not copy.update(10.0).alarm and detector.judge_one(10.0).alarm
    assert detector.counts["readings"] == copy.counts["readings"] - 1


def test_missing_readings_are_counted_and_never_alarm():
    detector = MarkovDetector()
    detector.update_many(feed(1)[:500], t=np.arange(500.0).clip(max=497))
    for missing in (None, np.nan, np.inf, {}):
        assert detector.update(missing)[:4] == (0.0, 1.0, False, True)
    assert detector.counts == {"readings": 500, "missing": 4, "disordered": 2, "incidents": 0}


def test_advancing_moves_the_context_without_learning():
    detector = MarkovDetector()
    detector.update_many(feed(2))
    learned = detector._core.channels["tables"].tobytes()
    for _ in range(3):
        detector.advance_one(55.0)
    assert detector.judge_one(55.0).expected == pytest.approx(54.5, abs=0.7)
    assert detector._core.channels["tables"].tobytes() == learned


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: d.update({"a": "warm"}), "channel 'a' must be a number"),
        (lambda d: d.update({"a": 1.0, "c": [1]}), "channel 'c' must be a number"),
        (lambda d: d.update(1.0), "a bare number"),
        (lambda d: d.update({"c": 1.0}, t="noon"), "a time must be"),
        (lambda d: d.update_many({"a": [1.0, "x"]}), "item 1 of column 'a'"),
        (lambda d: d.update_many({"a": [1.0], "c": [1.0, 2.0]}), "one length"),
        (lambda d: d.update_many({"c": [1.0]}, t=[1.0, 2.0]), "1 readings but 2 times"),
        (lambda d: setattr(d, "direction", "sideways"), "direction must be"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(call, message):
    detector = MarkovDetector()
    detector.update_many({"a": feed(3)[:200], "b": feed(4)[:200]})
    before = detector.to_bytes()
    with pytest.raises((TypeError, ValueError), match=message):
        call(detector)
    assert detector.to_bytes() == before


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("false_alarm_rate", rate) for rate in (0, 0.5, np.nan, "1/month", "often", "0/1d", None)),
        *(("min_deviation", -1), ("period", 1), ("on", []), ("on", ["a", "a"])),
        *(("kind", "meter"), ("kind", {"a": None}), ("limits", (9, 1)), ("limits", 5), ("timezone", "Mars")),
    ],
)
def test_bad_settings_are_named(name, value):
    with pytest.raises(ValueError, match=name):
        MarkovDetector(**{name: value})


def test_the_rate_can_change_without_losing_what_was_learned():
    detector = MarkovDetector(period=dt.timedelta(hours=1))
    detector.update_many(feed(5))
    detector.false_alarm_rate, detector.frozen = 1e-2, True
    copy = pickle.loads(pickle.dumps(detector))
    assert (copy.threshold, copy.frozen, copy.counts["readings"]) == (1e-2, True, 4_000)
    with pytest.raises(AttributeError, match="period cannot change"):
        detector.period = 24


@pytest.mark.parametrize("name", ["ar.9", "bimodal", "ar.999", "Cauchy"])
def test_size(name):
    values = (
        np.random.default_rng(0).standard_cauchy(50_000)
        if name == "Cauchy"
        else processes.simulate(name, 50_000)
    )
    detector = MarkovDetector()
    detector.update_many(values, t=300.0 * np.arange(50_000))
    assert detector._core.channels.nbytes + detector._core.readings.nbytes <= 128 * 1024
    assert len(detector.to_bytes()) <= 128 * 1024
