"""A machine's page, and why each incident was odd."""

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

from tests import needs

needs.extra("plot", "plotly")
needs.extra("test", "selenium")

from selenium.webdriver import ActionChains  # noqa: E402
from selenium.webdriver.support.select import Select  # noqa: E402

from online_markov import MarkovDetector  # noqa: E402
from online_markov.cli import main  # noqa: E402
from online_markov.detect.verdict import SummaryDensity  # noqa: E402
from online_markov.plot.report import density, page  # noqa: E402
from tests.plot import logs  # noqa: E402
from tests.plot.browser import click, column, evaluate, find, settle, texts, visit, wait  # noqa: E402

PUMP = logs.pump()
CHANNELS = [name for name in PUMP if name not in ("time", "setpoint")]
TWO_CHANNELS = "2023-11-15 13:13:20"  # row 900
TITLES = "chart.layout.annotations.filter((one) => one.yref.endsWith('domain')).map((one) => one.text)"


def traces(browser, name):
    return evaluate(browser, f"chart.data.filter((trace) => trace.name === '{name}')")


def starting_at(sensor, row):
    (incident,) = (one for one in sensor["incidents"] if one["range"][0] == 1e3 * PUMP["time"][row])
    return incident


def test_each_incident_has_the_detectors_explanation(pump):
    readings = {name: PUMP[name] for name in CHANNELS}
    verdicts = MarkovDetector(min_deviation=4).update_many(readings, PUMP["time"])
    _, sensor = logs.blocks(pump)
    assert len(sensor["incidents"]) == len(verdicts.explanations) >= 3
    for row, explanation in verdicts.explanations.items():
        incident = starting_at(sensor, row)
        name, share, *_ = incident["contributions"][0]
        assert name == verdicts.channel[row] and share[0] == f"{explanation.contributions[name]:.0%}"
        if law := explanation.density:
            assert f"in {name} was {law.meaning}" in incident["why"]["note"]
            drawn = 10 ** np.array(incident["why"]["powers"]["conditional"])
            assert drawn == pytest.approx(-np.diff(law.conditional)[: len(drawn)], rel=0.02, abs=1e-6)
        else:
            assert "A rule raised this alarm" in incident["why"]["note"]


@pytest.mark.parametrize(
    ("observed", "place", "odds"),
    [(1, 0, "several signs"), (1_024, 10, "about 1 in 1,000."), (1e30, 31, "under 1 in 1,000,000.")],
)
def test_the_reading_is_marked_where_it_lies_on_the_axis(observed, place, odds):
    values = 2.0 ** np.arange(32)
    drawn = density.describe(SummaryDensity("", "the step", "", values, 1 / values, 1 / values, observed), "")
    assert drawn["range"][0] <= drawn["place"] == place <= drawn["range"][1] and odds in drawn["note"]
    assert ("off the scale" in drawn["label"]) == (observed > values[-1])
    ticks = drawn["ticks"]
    assert len(ticks["tickvals"]) >= 4
    assert np.log2(np.array(ticks["ticktext"], float)) == pytest.approx(ticks["tickvals"], abs=0.1)


def test_a_counter_is_drawn_as_its_rate(pump):
    _, sensor = logs.blocks(pump)
    panel = sensor["channels"][CHANNELS.index("energy")]
    assert panel["title"]["text"] == "energy: rise per 60 s"
    assert panel["line"]["y"].tolist() == np.diff(PUMP["energy"]).round(2).tolist()


def test_many_machines_share_a_bounded_page(make, monkeypatch):
    monkeypatch.setattr(page, "MOST_PANELS", 6)
    monkeypatch.setattr(page, "MOST_POINTS", 600)
    columns = {"time": logs.minutes(500).repeat(4), "unit": list("abcd") * 500}
    columns |= {name: logs.noise(2_000, seed) for seed, name in enumerate("xyz")}
    columns["y"][4 * 400 + 2] += 50
    summary, *machines = logs.blocks(make(columns, "--key", "unit", "--channels", "[xyz]", *logs.GROSS_ONLY))
    assert [one["name"] for one in machines] == ["c", "a"] and summary["tiles"][3][:2] == ["4", "machines"]
    assert summary["ranking"][0]["cells"][3] == "spike in y"
    assert sum(len(panel["line"]["y"]) for one in machines for panel in one["channels"]) < 1.5 * 600


def test_stops_limits_and_states_are_shown_as_such(make):
    row = np.arange(1_500)
    mode = np.array(["fill", "heat", "drain"])[row // 5 % 3]
    mode[1_200] = "jam"
    running = (row < 500) | (row >= 600)
    flow = np.where(running, logs.noise(1_500), 0)
    flow[800:830] = 30
    columns = {"time": logs.minutes(1_500), "flow": flow, "mode": mode, "running": 1 * running}
    options = "--channels flow --channels mode --kind mode=state --limits flow=:25 --only-when running"
    summary, machine = logs.blocks(make(columns, *options.split(), *logs.GROSS_ONLY))
    assert summary["tiles"][2][2].endswith(", 100 muted")
    (muted,) = (one for one in machine["stretches"] if one["listed"])
    assert muted["cells"][0] == "Muted" and muted["range"] == (1e3 * columns["time"][[500, 599]]).tolist()
    assert machine["channels"][0]["axis"]["range"][0] > 10  # the stop does not flatten the rest

    beyond = starting_at(machine, 800)
    assert "flow read 30, above its limit of 25" in beyond["story"] and "A rule" in beyond["why"]["note"]
    assert beyond["range"][1] >= 1e3 * columns["time"][829]
    assert "Limit" in [trace.get("name") for trace in machine["channels"][0]["traces"]]
    jam = starting_at(machine, 1_200)
    assert "mode read jam" in jam["story"] and "which state follows which" in jam["why"]["note"]
    assert machine["channels"][1]["axis"]["ticktext"] == ["fill", "heat", "drain", "jam"]


def test_a_state_may_have_an_open_incident_and_a_channel_that_the_log_lacks(make, tmp_path):
    state = str(tmp_path / "pump.state")
    pl.DataFrame(PUMP)[:905].write_csv(tmp_path / "before.csv")
    arguments = ["score", str(tmp_path / "before.csv"), "--channels", "*", "--state", state]
    assert CliRunner().invoke(main, arguments).exit_code == 0
    later = {name: values[905:] for name, values in PUMP.items() if name != "setpoint"}
    _, machine = logs.blocks(make(later, "--channels", "*", "--state", state))
    assert "was open when the log began" in starting_at(machine, 905)["why"]["note"]
    assert any("setpoint gave no reading" in one["story"] for one in machine["incidents"])


def test_the_timeline_shows_which_channels_took_part_and_leads_to_an_incident(pump, browser):
    visit(browser, pump)
    lanes = texts(browser, "#readings .y2tick text")
    assert lanes == CHANNELS and not find(browser, "#channel b")
    bars = [
        (x, lanes[y])
        for name in ("Raised it", "Took part")
        for trace in traces(browser, name)
        for x, y in zip(trace["x"][::3], trace["y"][::3], strict=True)
    ]
    assert {lane for x, lane in bars if x.startswith(TWO_CHANNELS.replace(" ", "T"))} == {"flow", "pressure"}
    assert column(browser, "stretches", "Channel") == ["speed"]

    worst = find(browser, "#readings .subplot.xy2 .trace:last-child .point")[0]
    ActionChains(browser).move_to_element(worst).pause(0.2).click().perform()
    wait(browser, "view.incident === view.sensor.incidents[0] && document.body.ariaBusy === 'false'")


def test_an_incident_stacks_its_channels_and_shows_why_it_was_odd(pump, browser):
    visit(browser, pump)
    click(browser, "#incidents a", TWO_CHANNELS)
    *stacked, _ = evaluate(browser, TITLES)
    assert (
        sorted(stacked) == ["flow", "pressure"] and column(browser, "contributions", "Channel")[:2] == stacked
    )
    usual = [{"flow": 40, "pressure": 60}[name] for name in stacked]
    marks = [trace for trace in traces(browser, "Expected") if "meta" not in trace]
    assert [trace["y"][0] for trace in marks] == pytest.approx(usual, abs=3)
    assert list(map(float, column(browser, "contributions", "Expected")[:2])) == pytest.approx(usual, abs=3)
    assert "What stood out most" in texts(browser, "#why-note")[0]
    assert len(find(browser, "#density .scatterlayer .js-line")) == 2 and find(
        browser, "#density .shapelayer path"
    )
    assert texts(browser, "#density .annotation-text")[0].startswith("This reading: ")

    Select(find(browser, "#channel")[0]).select_by_index(4)
    settle(browser)
    assert CHANNELS[3] in texts(browser, "#readings .annotation-text") and "channel=" in browser.current_url

    click(browser, "#incidents [data-heading=Reason]", "silent")
    assert "speed gave no reading" in texts(browser, "#story")[0]
    assert "A rule raised" in texts(browser, "#why-note")[0] and not texts(browser, "#density")
