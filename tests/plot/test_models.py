"""`.plot()` on each model. Plotly checks each figure against its schema."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import online_markov
from online_markov import Fleet, MarkovDetector, TransitionDensity
from tests import needs, processes

needs.extra("plot", "plotly")
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

TIMES = 1_700_000_000 + 60 * np.arange(1_500)
VALUES = np.random.default_rng(0).normal(20, 0.5, 1_500) + 15 * (np.arange(1_500) == 1_000)


def learned(values, **settings):
    model = TransitionDensity(**settings)
    model.learn_many(values)
    return model


def middles(edges):
    return (edges[1:] + edges[:-1]) / 2


def named(figure, name):
    return next(figure.select_traces({"name": name}))


@pytest.mark.parametrize(("phi", "change"), [(0.5, False), (0.995, True)])
def test_the_heat_map_is_the_true_transition_density(phi, change):
    figure = learned(processes.ar(phi, 200_000)).plot()
    (heat,) = figure.data
    assert ("Change" in figure.layout.yaxis.title.text) == change
    x, y = middles(heat.x), middles(heat.y)[:, None]
    truth, usual = processes.ar_transition(phi, x, y + x * change), slice(len(x) // 3, 2 * len(x) // 3)
    assert np.abs(heat.z - truth)[:, usual].max() < 0.2 * truth.max()


def test_a_wild_reading_and_narrow_peaks_do_not_spoil_the_heat_map():
    values = 1.0 * (np.arange(5_000) // 4 % 2)
    values[2_000] = 65_535
    model = learned(values, bandwidth=1e-3)
    before = model.to_bytes()
    (heat,) = model.plot(change=False).data
    assert -1 < heat.x[0] < 0 and 1 < heat.x[-1] < 2
    chances = heat.z[:, np.searchsorted(heat.x, 0) - 1] * np.diff(heat.y)
    assert chances[middles(heat.y) > 0.5].sum() == pytest.approx(0.25, abs=0.01)
    assert model.to_bytes() == before


def test_a_density_that_knows_little():
    with pytest.raises(ValueError, match="no pair"):
        TransitionDensity().plot()
    for values in [1.0, 2.0], [5.0] * 100:
        assert np.nanmax(learned(values).plot().data[0].z) > 0


def test_the_forecast_has_its_bands_and_density():
    model = online_markov.MarkovForecaster()
    model.learn_many(VALUES[:900])
    figure, ahead = model.plot(5), model.forecast_dist(5)
    assert list(named(figure, "Median").y) == [one.ppf(0.5) for one in ahead]
    assert [trace.y[-1] for trace in figure.select_traces({"name": "90%"})] == list(ahead[4].interval(0.9))
    curve = named(figure, "Next reading")
    assert np.trapezoid(curve.x, curve.y) == pytest.approx(0.995, abs=0.01)
    with pytest.raises(ValueError, match="horizon"):
        model.plot(0)


def test_verdicts_are_drawn_over_their_band():
    verdicts = MarkovDetector().update_many(VALUES, TIMES, band=True)
    figure = verdicts.plot(VALUES, TIMES, name="<b>flow</b>")
    assert list(named(figure, "Reading").y) == VALUES.tolist()
    assert named(figure, "Expected (99%)").y[500:900] == pytest.approx(verdicts.high[500:900], abs=0.05)
    assert "2023-11-15T14:53:20.000" in named(figure, "Alarm").x
    assert figure.layout.yaxis2.title.text == "&lt;b&gt;flow&lt;/b&gt;"
    with pytest.raises(ValueError, match="1500 verdicts but 3 readings"):
        verdicts.plot([1, 2, 3])


def test_verdicts_without_a_band():
    figure = MarkovDetector().update_many(VALUES).plot(VALUES)
    assert 1_000 in named(figure, "Alarm").x and not list(figure.select_traces({"name": "Expected (99%)"}))


@pytest.fixture(scope="module")
def machine():
    columns = {"heat": 100 + np.random.default_rng(1).normal(size=1_500), "flow": VALUES}
    return columns, MarkovDetector(min_deviation=5).update_many(columns)


@pytest.mark.parametrize("as_frame", [dict, pd.DataFrame, pl.DataFrame])
def test_a_frame_is_drawn_as_stacked_channels(machine, as_frame):
    columns, verdicts = machine
    figure = verdicts.plot(as_frame(columns | {"time": TIMES}), t="time")
    titles = [note.text for note in figure.layout.annotations]
    assert titles[:4] == ["Incidents by channel", "flow", "heat", "Severity"]
    flow, heat = figure.select_traces({"name": "Reading"})
    assert (list(flow.y), list(heat.y)) == (VALUES.tolist(), columns["heat"].tolist())
    expected = named(figure, "Expected")
    assert (expected.yaxis, expected.x[0]) == (flow.yaxis, "2023-11-15T14:53:20.000")
    assert expected.y[0] == pytest.approx(20, abs=0.5)


def test_a_channel_that_dies_has_the_outage_in_its_own_panel(machine):
    columns, _ = machine
    columns = columns | {"heat": np.where(np.arange(1_500) < 1_200, columns["heat"], np.nan)}
    figure = MarkovDetector(min_deviation=5).update_many(columns).plot(columns)
    _, heat = figure.select_traces({"name": "Reading"})
    in_timeline, outage = figure.select_traces({"name": "No readings"})
    assert in_timeline.x[:2] == (1_199, 1_499)
    assert (outage.yaxis, outage.x[0], outage.x[2]) == (heat.yaxis, 1_199, 1_499)


def test_a_column_of_labels_is_drawn_as_named_lanes():
    columns = {"mode": ["fill", "<drain>", None] * 500, "flow": VALUES}
    figure = MarkovDetector(kind={"mode": "state"}).update_many(columns).plot(columns, name="mode")
    assert figure.layout.yaxis3.ticktext == ("fill", "&lt;drain&gt;")
    assert list(named(figure, "Reading").y) == [0, 1] * 500


def test_one_channel_of_a_machine_is_picked_by_name(machine):
    columns, verdicts = machine
    for values in columns, columns["heat"]:
        (line,) = verdicts.plot(values, name="heat").select_traces({"name": "Reading"})
        assert list(line.y) == columns["heat"].tolist()
    with pytest.raises(ValueError, match="which channel"):
        verdicts.plot(VALUES)
    with pytest.raises(ValueError, match="none is among"):
        verdicts.plot({"speed": VALUES})


def test_a_pandas_index_gives_the_times():
    frame = pd.DataFrame({"flow": VALUES}, index=pd.to_datetime(TIMES, unit="s", utc=True))
    for values in frame, frame["flow"]:
        figure = MarkovDetector().update_many(values).plot(values)
        assert "2023-11-15T14:53:20.000" in named(figure, "Alarm").x
        assert figure.layout.xaxis.title.text == "UTC"


def test_the_column_beside_the_times_holds_the_bare_numbers_that_were_judged():
    verdicts = MarkovDetector().update_many(VALUES)
    frame = pl.DataFrame({"time": TIMES, "flow": VALUES})
    figure = verdicts.plot(frame, t="time")
    assert list(named(figure, "Reading").y) == VALUES.tolist() and figure.layout.yaxis2.title.text == "flow"
    for t, message in ("when", "not among the columns"), (None, "pick one with name="):
        with pytest.raises(ValueError, match=message):
            verdicts.plot(frame, t)


def test_pictures_import_no_model():
    """The models import `plot`, so `plot` must import them only for type checking."""
    for path in Path(online_markov.__file__).with_name("plot").rglob("*.py"):
        source = re.sub(r"if TYPE_CHECKING:\n(    .*\n)+", "", path.read_text("utf-8"))
        assert set(re.findall(r"(?:from|import) online_markov(\.\w+|)", source)) <= {".plot", "._core"}, path


def test_a_detector_and_a_fleet_show_their_incidents():
    fleet = Fleet(MarkovDetector(min_deviation=5))
    assert fleet.plot().layout.annotations[0].text == MarkovDetector().plot().layout.annotations[0].text
    for key, values in {"calm": VALUES[:900], 7: VALUES, ("a", 1): np.r_[VALUES[:900], 1e6]}.items():
        fleet.update_many([key] * len(values), values, TIMES[: len(values)])
    (incident,) = fleet[7].incidents
    marks = named(fleet[7].plot(), incident.reason)
    assert (marks.x[0], marks.y[0]) == ("2023-11-15T14:53:20.000", incident.score)
    figure = fleet.plot()
    assert set(figure.layout.yaxis.ticktext) == {"7", "('a', 1)"}
    assert figure.data[0].x[0] >= figure.data[0].x[1] and fleet.plot(top=1).data[0].x == figure.data[0].x[:1]


def test_verdicts_draw_a_counter_as_its_rise_and_a_limit_as_a_line():
    frame = {"energy": np.cumsum(VALUES), "heat": VALUES}
    model = MarkovDetector(limits={"heat": (None, 30)})
    fleet = Fleet(model)
    of_fleet = fleet.update_many(["m"] * len(TIMES), frame, TIMES).plot(frame, TIMES, detector=fleet["m"])
    for figure in model.update_many(frame, TIMES).plot(frame, TIMES), of_fleet:
        assert "energy: rise per 60 s" in [note.text for note in figure.layout.annotations]
        assert named(figure, "Limit").y[:2] == (30, 30)
        for line in figure.select_traces({"name": "Reading"}):
            np.testing.assert_allclose(line.y[-1_000:], VALUES[-1_000:], rtol=1e-5)


@pytest.mark.parametrize("day", ["2024-03-31", "2024-10-27"])
def test_a_change_of_the_clocks_neither_folds_the_line_nor_dents_a_counter(day):
    times = pd.date_range(end=f"{day} 09:00", periods=1_500, freq="5min", tz="Europe/Berlin").tz_localize(
        None
    )
    total = np.cumsum(VALUES)
    line = named(MarkovDetector().update_many(total, times).plot(total, times), "Reading")
    drawn = np.isfinite(line.y)
    assert (np.diff(np.array(line.x, "datetime64[ms]")[drawn]).astype(int) > 0).all()
    np.testing.assert_allclose(line.y[drawn], VALUES[1:], rtol=1e-5)


@pytest.mark.parametrize(("usual", "lowest"), [(358, 0), (2, 0), (179, -180)])
def test_an_angle_is_drawn_unwrapped_inside_its_band(usual, lowest):
    turned = usual + 5 * processes.ar(0.5, 1_500)
    degrees = lowest + (turned - lowest) % 360
    figure = MarkovDetector(kind="angle").update_many(degrees, band=True).plot(degrees)
    np.testing.assert_allclose(named(figure, "Reading").y, turned, atol=1e-9)
    assert np.abs(named(figure, "Expected (99%)").y[200:] - turned[200:]).max() < 60
