"""Incidents, outages and thinning, against the full rows."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import needs

needs.extra("plot", "plotly")

from online_markov import Fleet, MarkovDetector  # noqa: E402
from online_markov.io.batch import Batch  # noqa: E402
from online_markov.plot import counters, repeated_hours, words  # noqa: E402
from online_markov.plot.feed import NO_CAUSE, Channel, Feed, as_rows, row_type  # noqa: E402
from online_markov.plot.history import STATED_SHARES, History  # noqa: E402
from online_markov.plot.lines import ALWAYS, lines  # noqa: E402
from online_markov.plot.report import recording  # noqa: E402
from online_markov.plot.stretches import GAP, MUTED, NEVER, NOT_YET, STOPPED, WARM_UP  # noqa: E402
from tests.plot import logs  # noqa: E402

HOUR = 3_600
FLOW = Channel("flow")


def feed_of(rows, size=4_096, threshold=1e-4, span=None, channel=FLOW):
    def chunks():
        return (rows[start : start + size] for start in range(0, len(rows), size))

    return Feed([channel], chunks, True, span or (rows["x"].min(), rows["x"].max()), threshold, cause=None)


def plain_rows(x, values=0.0):
    rows = np.zeros(len(x), row_type(1))
    rows["x"] = x
    rows["values"][:, 0] = values
    rows["ready"] = True
    rows["cause"] = NO_CAUSE
    return rows


def outages(x, span=None, size=4_096):
    return History(feed_of(plain_rows(x), size, span=span), 100).outages


@pytest.fixture(scope="module")
def scored():
    values = logs.noise(20_000)
    values[3_000] += 30
    values[9_000:] += 15
    values[15_000] -= 50
    values[[100, 9_003]] = np.nan
    detector = MarkovDetector()
    verdicts = detector.update_many(values, band=True)
    return detector, as_rows(np.arange(len(values)), values[:, None], verdicts)


@pytest.mark.parametrize("size", [7, 3_001, 20_000])
def test_incidents_are_the_detectors_in_any_chunks(scored, size):
    detector, rows = scored
    incidents = History(feed_of(rows, size, detector.threshold), 100).incidents
    found = sorted((one.number, one.start, one.end, one.reason) for one in incidents)
    assert len(found) >= 3
    assert found == [(one.number, one.start, one.end, one.reason) for one in detector.incidents]
    scores = sorted((one.score for one in detector.incidents), reverse=True)
    assert [one.score for one in incidents] == pytest.approx(scores)


def test_counts_leave_out_missing_readings_and_warm_up(scored):
    _, rows = scored
    history = History(feed_of(rows, 999), 2)
    judged = rows[rows["ready"] & np.isfinite(rows["values"][:, 0])]
    assert (history.present, history.judged, history.alarms) == (19_998, len(judged), rows["alarm"].sum())
    assert history.below.tolist() == [(judged["p_value"] <= share).sum() for share in STATED_SHARES]
    outside = judged["p_value"][judged["incident"] == 0]
    assert history.below_outside.tolist() == [(outside <= share).sum() for share in STATED_SHARES]
    assert len(history.incidents) == 2 and history.incident_count == history.alarms


@pytest.mark.parametrize("size", [1, 7, 100])
def test_the_warm_up_is_found_in_any_chunks(size):
    rows = plain_rows(np.arange(100))
    rows["ready"][:10] = False
    history = History(feed_of(rows, size), 10)
    assert history.stretches == [(WARM_UP, 0, 9)] and history.judged == 90


@pytest.mark.parametrize("size", [7, 1_000])
def test_a_muted_stretch_is_not_judged_and_is_no_outage(size):
    rows = plain_rows(60.0 * np.arange(1_000))
    rows["muted"][200:300] = rows["muted"][600:800] = True
    rows["values"][600:800] = np.nan
    history = History(feed_of(rows, size), 10)
    assert history.stretches == [(MUTED, 36_000, 47_940), (MUTED, 12_000, 17_940)]
    assert (history.present, history.judged, history.muted) == (800, 700, 100)
    assert np.isnan(lines(history, [0], 1_000)[0][0].points["y"]).sum() == 2  # the line still breaks


@pytest.mark.parametrize("size", [3, 100])
def test_a_counter_is_drawn_as_its_rise_in_one_step(size):
    x = [0, 60, 121, 180, 240, 480, 540, 600, 660]
    rows = plain_rows(np.array(x), [1e6 + 0.1, 1e6 + 0.3, 1e6 + 1, np.nan, 1e6 + 5, 1e6 + 17, 2, 7, 6])
    feed = counters.with_rates(feed_of(rows, size, channel=Channel("energy", kind="counter")))
    rises = np.concatenate([feed.drawn(part, 0, part["values"][:, 0]) for part in feed.chunks()])
    np.testing.assert_allclose(rises, [np.nan, 0.2, 0.7, np.nan, 2, 3, np.nan, 5, -1], rtol=0.02)
    assert rises[1] == 0.2


@pytest.mark.parametrize("step", [0.01, 1, 60, 900, HOUR])
def test_a_hole_of_hours_is_an_outage_at_any_pace_and_a_lost_reading_is_not(step):
    x = np.delete(step * np.arange(10_000), [50, 3_000])
    x[4_096:] += 3 * HOUR  # between two chunks
    assert outages(x) == [(GAP, x[4_095], x[4_096])]


def test_an_uneven_pace_is_no_outage():
    at_random = np.random.default_rng(0).exponential(HOUR, 3_000).cumsum()
    weekdays = 24.0 * HOUR * np.flatnonzero(np.arange(700) % 7 < 5)
    slowing = np.r_[60 * np.arange(3_000), 180_000 + 900 * np.arange(100)]
    repeated = (60.0 * np.arange(100)).repeat(30)
    for x in at_random, weekdays, slowing, repeated:
        assert outages(x) == []


def test_outages_at_the_logs_ends():
    x = 60.0 * np.arange(1_000, 2_000)
    assert outages(x, (0, 1e6)) == [(STOPPED, x[-1], 1e6), (NOT_YET, 0, x[0])]
    assert outages(x, (x[0] - 120, x[-1] + 120)) == []
    assert History(feed_of(plain_rows(x, np.nan)), 1).outages == [(NEVER, x[0], x[-1])]


def test_a_sensor_that_pauses_each_night_has_not_stopped():
    minutes = np.arange(20 * 1_440)
    x = 60.0 * minutes[minutes % 1_440 < 600]
    assert {one.kind for one in outages(x, (0, x[-1] + 10 * HOUR))} == {GAP}
    assert outages(x, (0, x[-1] + 30 * HOUR))[0].kind == STOPPED


def test_of_many_gaps_the_longest_are_kept():
    steps = np.full(5_000, 60.0)
    steps[50::100] = HOUR * np.arange(1, 51)
    feed = feed_of(plain_rows(steps.cumsum()), 700)
    few = History(feed, 20)
    assert [one.length / HOUR for one in few.outages] == list(range(50, 30, -1))
    assert few.has_more_stretches and not History(feed, 50).has_more_stretches


def test_a_hole_that_is_filled_in_later_is_no_outage():
    assert outages(60.0 * np.r_[0:500, 800:1_300, 500:800], size=1_000) == []


def test_an_incident_keeps_every_reading_around_it(scored):
    detector, rows = scored
    line = lines(History(feed_of(rows, threshold=detector.threshold), 100), [0], 2_000)[0][0]
    assert line.thinned and len(line.points) <= 4_000
    assert set(range(2_980, 3_020)) <= set(line.points["x"])


@given(st.integers(1, 5_000), st.integers(50, 3_000), st.integers(100, 5_000), st.integers(0, 9))
def test_every_level_keeps_each_buckets_highest_and_lowest(length, points, size, seed):
    values = np.random.default_rng(seed).standard_cauchy(length).round()
    line = lines(History(feed_of(plain_rows(np.arange(length), values), size), 10), [0], points)[0][0]
    assert len(line.points) <= points + 4
    assert (line.points["y"] == values[line.points["x"].astype(int)]).all()
    for level in 9, 11:
        drawn = line.points[line.levels >= level]
        assert len(drawn) <= 2 * -(-length // 2**level) + 2
        for start in range(0, length, 2**level):
            kept = drawn["y"][drawn["x"] // 2**level == start >> level]
            assert np.ptp(kept) == np.ptp(values[start : start + 2**level])


@pytest.mark.parametrize("points", [100, 10_000])
def test_the_line_breaks_at_outages_at_every_zoom_and_only_there(points):
    rng = np.random.default_rng(0)
    x = np.cumsum(rng.uniform(50, 70, 10_000)) + HOUR * (np.arange(10_000) >= 7_000)
    values = rng.normal(size=10_000)
    values[np.r_[50, 2_000:2_500]] = np.nan
    line = lines(History(feed_of(plain_rows(x, values)), 10), [0], points)[0][0]
    blank = np.isnan(line.points["y"])
    assert line.points["x"][blank].tolist() == x[[1_999, 2_500, 6_999, 7_000]].tolist()
    assert (line.levels[blank] == ALWAYS).all()


def test_a_recording_gives_back_each_sensors_rows(monkeypatch):
    monkeypatch.setattr(recording, "_CHUNK_BYTES", 50_000)
    values = logs.noise(6_000)
    batch = Batch(np.array(list("abcd") * 1_500, object), np.full(6_000, np.nan), values)
    fleet = Fleet()
    with recording.Recording(timed=False) as kept:
        for start in range(0, 6_000, 333):
            part = batch[start : start + 333]
            kept.write(part, fleet.update_many(part.keys, part.values))
        kept.finish()
        for place, key in enumerate("abcd"):
            rows = np.concatenate(list(kept.feed(key, 1e-4, [FLOW]).chunks()))
            assert rows["values"][:, 0].tolist() == values[place::4].tolist()
            assert rows["x"].tolist() == list(range(1, 1_501))
            assert rows["p_value"].tolist() == MarkovDetector().update_many(values[place::4]).p_value.tolist()


@pytest.mark.parametrize("pattern", ["{}" + "x" * 99, "x" * 99 + "{}", "x" * 50 + "{}" + "y" * 50])
def test_long_names_get_short_labels_that_differ(pattern):
    labels = words.labels([pattern.format(number) for number in (1, 2, 10, 11)], longest=18)
    assert len(set(labels)) == 4 and max(map(len, labels)) <= 18


@pytest.mark.parametrize("size", [1, 7, 4_096])
def test_the_repeated_hour_keeps_its_written_times(size):
    night = np.datetime64("2024-10-27T00:00", "s").astype(float)
    x = night + 900 * np.r_[:12, 8:20]
    feed = repeated_hours.side_by_side(feed_of(plain_rows(x), size))
    drawn = np.concatenate([rows["x"] for rows in feed.chunks()])
    assert (np.diff(drawn) > 0).all()
    assert [feed.when(one).removesuffix(" (second time)") for one in drawn] == [
        words.when(t, True) for t in x
    ]
    assert feed.when(drawn[13]) == "2024-10-27 02:15:00 (second time)"
    assert not repeated_hours.side_by_side(feed_of(plain_rows(x + 12 * HOUR))).repeated_hours
