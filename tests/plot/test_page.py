"""What the page shows, in headless Chromium."""

import numpy as np
import pytest

from tests import needs

needs.extra("plot", "plotly")
needs.extra("test", "selenium")

from selenium.webdriver import ActionChains, Keys  # noqa: E402

from online_markov import Fleet  # noqa: E402
from tests.plot import logs  # noqa: E402
from tests.plot.browser import click, column, evaluate, find, open_report, texts, visit, wait  # noqa: E402

READINGS = "chart.data.find((trace) => trace.name === 'Reading')"
HOSTILE_NAMES = [
    "</script><script>window.ran = 1</script>",
    '<img src=x onerror="window.ran = 1">',
    '<a href="other.html">a</a><b>b</b> &amp; <!--',
    "$x$ $title %{y} 温度 #1&incident=2",
]


def test_the_ranking_is_explained_by_its_columns(plant, browser):
    visit(browser, plant)
    severities = column(browser, "sensors", "Severity")
    numbers = [float(text) for text in severities if text]
    assert len(numbers) >= 3
    assert severities == [f"{number:.1f}" for number in sorted(numbers, reverse=True)] + [""] * (
        len(severities) - len(numbers)
    )
    assert [alarms != "0" for alarms in column(browser, "sensors", "Alarms")] == list(map(bool, severities))
    assert column(browser, "sensors", "Name")[-1] == "quiet"


def test_outages_are_named_in_the_ranking_and_at_the_top(plant, browser):
    visit(browser, plant)
    names = column(browser, "sensors", "Name")
    outages = dict(zip(names, column(browser, "sensors", "Outage"), strict=True))
    assert {name: text for name, text in outages.items() if text} == {
        "never": "never reported",
        "dies": "stopped 20 h early",
        "absent rows": "stopped 5 h early",
        "hole": "gap of 3 h",
        "late": "started 10 h late",
    }
    assert "1 sensor never reported. 2 sensors stopped reporting." in texts(browser, "#findings")[0]


def test_outages_are_drawn_and_named_on_the_logs_own_time_axis(plant, browser):
    visit(browser, plant)
    whole = evaluate(browser, "chart.layout.xaxis.range")
    assert whole[0].startswith("2023-11-14") and whole[1].startswith("2023-11-17")
    captions = {
        "dies": "Stopped reporting: 20 h",
        "never": "Never reported: 2.1 days",
        "hole": "No readings: 3 h",
    }
    for name, caption in captions.items():
        click(browser, "#sensors a", name)
        assert evaluate(browser, "chart.layout.xaxis.range") == whole
        assert caption in texts(browser, "#readings .annotation-text")
        assert "No readings" in texts(browser, "#readings .legendtext")
        assert "warming up" not in texts(browser, "#incident-note")[0]
    assert evaluate(browser, f"{READINGS}.y.filter(Number.isNaN).length") == 2  # the line breaks

    click(browser, "#stretches a")
    low, high = evaluate(browser, "view.range")
    assert low < 1e3 * logs.minutes(3_000)[1_500] < high < low + 12 * 3.6e6


def test_names_are_told_apart_and_found_without_their_accents(plant, browser):
    visit(browser, plant)
    assert set(logs.LONG_NAMES) <= set(column(browser, "sensors", "Name"))
    assert evaluate(
        browser, "[...document.querySelectorAll('td')].every((td) => td.scrollWidth <= td.clientWidth)"
    )
    (search,) = find(browser, "#find")
    for query, found in [
        ("temperature", ["Température"]),
        ("BEARING-2 north", logs.LONG_NAMES[1:]),
        ("x", []),
    ]:
        search.clear()
        search.send_keys(query)
        assert column(browser, "sensors", "Name") == found
    assert texts(browser, "#none-found") == ["No listed sensor has that name."]
    search.send_keys(Keys.BACKSPACE)
    assert evaluate(browser, "plain('Straße Ørsted Łódź')") == "STRASSE ORSTED LODZ"


@pytest.fixture(scope="module")
def elapsed(make):
    """A page of a log with no dates, and with about as many alarms as chance would raise."""
    values = logs.noise(2_000)
    values[1_500] += 20
    columns = {"elapsed": 60 * np.arange(2_000), "value": values}
    return make(columns, "--time", "elapsed", "--false-alarm-rate", "2e-3")


def test_the_top_line_is_red_only_above_chance(plant, elapsed, browser):
    colour = "getComputedStyle(document.querySelector('#tiles b')).color"
    visit(browser, plant)
    assert "more alarms than chance explains" in texts(browser, "#finding")[0]
    assert evaluate(browser, colour) == "rgb(198, 47, 47)"

    visit(browser, elapsed)
    assert texts(browser, "#tiles b")[0] != "0"
    assert "alarms than chance alone could raise" in texts(browser, "#finding")[0]
    assert evaluate(browser, colour) == "rgb(29, 39, 51)"


def test_times_with_no_date_are_not_put_in_1970(elapsed, browser):
    visit(browser, elapsed)
    assert texts(browser, "#period") == ["00:00:00 to day 2, 09:19:00"]
    assert "day 2, 01:00:00" in column(browser, "incidents", "Start")
    assert "day 2" in "".join(texts(browser, "#readings .xtick"))
    assert "1970" not in "".join(texts(browser, "header, main"))


def test_zooming_brings_out_every_reading(make, browser):
    times = logs.minutes(21_000)
    values = logs.noise(21_000)
    values[20_000] = 35

    def assert_every_reading_in_view():
        span = evaluate(browser, "chart.layout.xaxis.range")
        low, high = (np.datetime64(end, "s").astype(int) for end in span)
        drawn = np.array(evaluate(browser, f"{READINGS}.x"), "datetime64[s]").astype(int)
        assert low - 60 <= drawn[0] <= low and high <= drawn[-1] <= high + 60
        assert (
            evaluate(browser, f"{READINGS}.y") == values[(drawn[0] <= times) & (drawn[-1] >= times)].tolist()
        )

    open_report(browser, make({"time": times, "value": values}, *logs.GROSS_ONLY))
    assert not texts(browser, "#fleet")
    assert find(browser, "#heat .hm image") and find(browser, "#calibration .point")
    overview = evaluate(browser, f"{READINGS}.y")
    assert len(overview) <= 4_010 and (min(overview), max(overview)) == (values.min(), 35)
    # Times are the log's own, whatever the viewer's zone.
    assert evaluate(browser, f"chart.calcdata[chart.data.indexOf({READINGS})][0].x") == times[0] * 1_000

    click(browser, "#incidents a", "2023-11-28 19:33:20")
    assert_every_reading_in_view()
    assert evaluate(browser, "chart.layout.yaxis2.range[1]") > 35

    click(browser, "#whole")
    area = "#readings .draglayer .xy2 .nsewdrag"
    drag = ActionChains(browser).click_and_hold(find(browser, area)[0])
    drag.move_by_offset(30, 0).move_by_offset(30, 0).release().perform()
    wait(browser, "view.zoomed && document.body.ariaBusy === 'false'")
    assert_every_reading_in_view()
    ActionChains(browser).pause(0.5).double_click(find(browser, area)[0]).perform()
    wait(browser, f"{READINGS}.y.length === {len(overview)}")


def test_every_column_of_numbers_sorts_as_numbers(make, browser):
    values = 50 + 65 * np.sin(2 * np.pi * np.arange(3_000) / 100) + logs.noise(3_000, level=0)
    values[[1_075, 1_587, 2_000, 2_825]] += [100, 200, 400, 800]  # where -15, 3, 50 and 115 are expected
    open_report(browser, make({"value": values.round(2)}, *logs.GROSS_ONLY))
    for heading in "Expected", "First reading", "Start", "Severity":
        for descending in False, True:
            click(browser, "#incidents th button", heading)
            cells = column(browser, "incidents", heading)
            numbers = [float(cell.split(" to ")[0].replace(",", "")) for cell in cells]
            assert len(numbers) >= 4 and numbers == sorted(numbers, reverse=descending)


def test_names_stay_text(make, browser):
    feeds = {name: logs.noise(500, seed) for seed, name in enumerate(HOSTILE_NAMES)}
    feeds[HOSTILE_NAMES[2]][400] = 90
    log = "<b onload=ran=1>$data&amp;.csv"
    open_report(browser, make(logs.long_form(feeds), "--key", "sensor", name=log))
    assert texts(browser, "h1") == [log] and browser.title.startswith(log)
    assert texts(browser, "#name") == [HOSTILE_NAMES[2]]
    assert sorted(column(browser, "sensors", "Name")) == sorted(HOSTILE_NAMES)
    for name in HOSTILE_NAMES[1::2]:
        click(browser, "#sensors a", name)
        assert texts(browser, "#name") == [name]
        assert evaluate(browser, f"{READINGS}.y") == feeds[name].tolist()
    assert evaluate(browser, "window.ran") is None
    assert not find(browser, "img, h1 b, a:not([href^='#'])")


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_awkward_sensors_are_drawn(make, browser):
    noise = logs.noise(600)
    row = np.arange(600)
    feeds = {
        "constant": np.full(600, 5.0),
        "counter": 1e12 + row,
        "tiny": noise * 1e-200,
        "wild": np.where(row == 400, 1e300, noise),
        "largest": np.where(row == 400, -1.7e308, noise),
        "once": np.where(row == 3, 1.0, np.nan),
        "stray stamp": noise,
    }
    columns = logs.long_form(feeds)
    columns["time"][-1 - 200 * len(feeds)] = 946_684_800
    open_report(browser, make(columns))
    assert texts(browser, "#period")[0].startswith("2023-11-14")
    heights = {}
    for name in feeds:
        click(browser, "#sensors a", name)
        heights[name] = evaluate(browser, "chart.layout.yaxis2.range")
        assert evaluate(browser, "view.range[0]") > (logs.START - 3_600) * 1_000
        assert ("times far from the rest" in texts(browser, "#chart-note")[0]) == (name == "stray stamp")
        if name == "largest":
            click(browser, "#incidents a")
    assert heights["counter"][0] < 1 < heights["counter"][1] < 2  # its rise
    for name in "constant", "tiny":
        assert heights[name][0] < feeds[name].min() and feeds[name].max() < heights[name][1]
    assert 10 < heights["wild"][0] < heights["wild"][1] < 30


def test_names_stay_text_in_a_models_figure(browser, tmp_path):
    fleet = Fleet()
    values = np.r_[logs.noise(500), 90]
    for name in HOSTILE_NAMES:
        fleet.update_many([name] * len(values), values)
    (tmp_path / "page.html").write_text(fleet.plot().to_html(config={"displayModeBar": False}), "utf-8")
    browser.get((tmp_path / "page.html").as_uri())
    wait(browser, "document.querySelector('.ytick')")
    assert sorted(texts(browser, ".ytick text")) == sorted(HOSTILE_NAMES)
    assert evaluate(browser, "window.ran") is None and not find(browser, "img, svg a")
