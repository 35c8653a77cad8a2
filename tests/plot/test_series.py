"""Thinning, incidents and ranking, against the full rows."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import needs

needs.extra("plot", "plotly")

from online_markov import Fleet, MarkovDetector  # noqa: E402
from online_markov.io.batch import Batch  # noqa: E402
from online_markov.plot import recording  # noqa: E402
from online_markov.plot.series import ROW, SHARES, Series, as_rows  # noqa: E402


def chunked(rows, size):
    return lambda: (rows[start : start + size] for start in range(0, len(rows), size))


def plain_rows(values, x=None):
    rows = np.zeros(len(values), ROW)
    rows["value"], rows["x"] = values, np.arange(len(values)) if x is None else x
    return rows


@pytest.fixture(scope="module")
def scored():
    values = np.random.default_rng(0).normal(20, 0.5, 20_000)
    values[3_000] += 30
    values[9_000:] += 15
    values[15_000] -= 50
    values[[100, 9_003]] = np.nan
    detector = MarkovDetector()
    rows = as_rows(np.arange(len(values)), values, detector.update_many(values, band=True))
    return detector, rows


@pytest.mark.parametrize("size", [7, 3_001, 20_000])
def test_incidents_are_the_detectors_in_any_chunks(scored, size):
    detector, rows = scored
    series = Series(chunked(rows, size), detector.threshold, 1_000, 100)
    found = sorted((one.number, one.alarm["x"], one.end, one.reason) for one in series.incidents)
    assert len(found) >= 3
    assert found == [(one.number, one.start, one.end, one.reason) for one in detector.incidents]
    scores = [rows["score"][rows["incident"] == one.number].max() for one in series.incidents]
    assert [one.score for one in series.incidents] == scores == sorted(scores, reverse=True)


def test_counts_leave_out_missing_readings_and_warm_up(scored):
    detector, rows = scored
    series = Series(chunked(rows, 999), detector.threshold, 1_000, 2)
    p_values = rows["p_value"][rows["ready"] & np.isfinite(rows["value"])]
    assert (series.present, series.judged, series.alarms) == (19_998, len(p_values), rows["alarm"].sum())
    assert series.below.tolist() == [(p_values <= share).sum() for share in SHARES]
    outside = rows["p_value"][rows["ready"] & np.isfinite(rows["value"]) & (rows["incident"] == 0)]
    assert series.below_outside.tolist() == [(outside <= share).sum() for share in SHARES]
    assert len(series.incidents) == 2


def test_an_incident_keeps_every_reading_around_it(scored):
    detector, rows = scored
    series = Series(chunked(rows, 4_096), detector.threshold, 2_000, 100)
    assert series.thinned and len(series.rows) <= 4_000
    assert set(range(2_980, 3_020)) <= set(series.rows["x"])


@given(st.integers(1, 5_000), st.integers(50, 3_000), st.integers(100, 5_000), st.integers(0, 9))
def test_every_level_keeps_each_stretchs_highest_lowest_and_oddest(length, points, size, seed):
    rng = np.random.default_rng(seed)
    rows = plain_rows(rng.standard_cauchy(length).round())
    rows["score"] = rng.random(length)
    series = Series(chunked(rows, size), 1e-4, points, 10)
    assert len(series.rows) <= points + 5 * -(-length // size) + 3
    assert (series.rows == rows[series.rows["x"].astype(int)]).all()
    for level in 9, 11:
        drawn = series.rows[series.levels >= level]
        assert len(drawn) <= 3 * -(-length // 2**level) + 2
        for start in range(0, length, 2**level):
            whole, kept = rows[start : start + 2**level], drawn[drawn["x"] // 2**level == start >> level]
            assert np.ptp(kept["value"]) == np.ptp(whole["value"])
            assert kept["score"].max() == whole["score"].max()


def test_the_line_breaks_at_gaps_and_only_there():
    rng = np.random.default_rng(0)
    x = np.cumsum(rng.uniform(50, 70, 10_000)) + 86_400 * (np.arange(10_000) >= 7_000)
    rows = plain_rows(rng.normal(size=10_000), x)
    rows["value"][2_000:2_500] = rows["value"][50] = np.nan
    series = Series(chunked(rows, 4_096), 1e-4, 10_000, 10)
    blank = np.isnan(series.rows["value"])
    assert series.rows["x"][blank].tolist() == x[[1_999, 2_500, 6_999, 7_000]].tolist()
    assert np.isnan(Series(chunked(rows, 4_096), 1e-4, 1_000, 10).rows["value"]).sum() == 4


def test_a_recording_ranks_sensors_and_gives_back_their_rows(monkeypatch):
    monkeypatch.setattr(recording, "_CHUNK", 1_000)
    values = np.random.default_rng(1).normal(size=(1_500, 4))
    values[900, 2], values[1_000:, 1], values[:, 3] = 40, values[1_000:, 1] + 20, np.nan
    values[700, 0] = -1e4  # the oddest of all, but silenced
    batch = Batch(np.array(list("abcd") * 1_500, object), np.full(6_000, np.nan), values.ravel())
    fleet = Fleet(MarkovDetector(1e-6, direction="up"))
    with recording.Recording() as kept:
        for start in range(0, 6_000, 333):
            part = batch[start : start + 333]
            kept.write(part, fleet.update_many(part.keys, part.values))
        ranking = kept.ranking()
        assert set(ranking[:2]) == {1, 2} and ranking[2:].tolist() == [0, 3]
        assert kept.sensors["present"].tolist() == [1_500, 1_500, 1_500, 0]
        for number, chunks in zip(ranking[:3], kept.series(ranking[:3]), strict=True):
            rows, sensor = np.concatenate(list(chunks())), kept.sensors[number]
            assert rows["value"].tolist() == values[:, number].tolist()
            assert rows["x"].tolist() == list(range(1, 1_501))
            assert sensor["alarms"] == rows["alarm"].sum()
            if sensor["alarms"]:
                assert sensor["worst"]["score"] == rows["score"][rows["incident"] > 0].max()
                assert sensor["reason"] == rows["reason"][rows["incident"] == sensor["worst"]["incident"]][-1]
