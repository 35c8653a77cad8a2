"""The page in headless Chromium, from local files."""

import json

import numpy as np
import pytest

from tests import needs

needs.extra("plot", "plotly")
needs.extra("test", "selenium")

from selenium.webdriver import ActionChains  # noqa: E402

from online_markov import Fleet  # noqa: E402
from tests.plot.browser import CHROMIUM, chromium, open_report, wait  # noqa: E402

TIMES = 1_700_000_000 + 60 * np.arange(30_000)
VALUES = np.random.default_rng(0).normal(20, 0.5, 30_000).round(2)
VALUES[20_000] = 35
LINE = "chart.data.find((trace) => trace.meta === 'value')"
NAMES = [
    "</script><script>window.ran = 1</script>",
    '<img src=x onerror="window.ran = 1">',
    '<a href="other.html">a</a><b>b</b> &amp; <!--',
    "$x$ $title %{y} 温度",
]


@pytest.fixture(scope="module")
def session():
    needs.program(*CHROMIUM)
    needs.program("chromedriver")
    with chromium(logs=("browser", "performance")) as browser:
        browser.execute_cdp_cmd("Emulation.setTimezoneOverride", {"timezoneId": "America/New_York"})
        yield browser


@pytest.fixture
def browser(session):
    """Fails a test whose page logs an error, or asks for anything but itself."""
    session.get_log("performance")
    yield session
    assert [entry for entry in session.get_log("browser") if entry["level"] == "SEVERE"] == []
    events = [json.loads(entry["message"])["message"] for entry in session.get_log("performance")]
    asked = [
        one["params"]["request"]["url"] for one in events if one["method"] == "Network.requestWillBeSent"
    ]
    assert asked
    assert all(url.startswith(("data:", "blob:", "chrome")) or url.endswith("/page.html") for url in asked)


def value(browser, expression):
    return browser.execute_script(f"return {expression}")


def find(browser, selector):
    return browser.find_elements("css selector", selector)


def choose_sensor(browser, row):
    row.click()
    wait(browser, "document.body.ariaBusy === 'false'")


def test_one_sensor_is_drawn_and_zooms(make, browser):
    open_report(browser, make({"time": TIMES, "value": VALUES}, "--false-alarm-rate", "1e-6"))
    assert not find(browser, "#fleet")[0].is_displayed()
    assert find(browser, "#heat .hm image") and find(browser, "#calibration .point")
    overview = value(browser, f"{LINE}.y")
    assert len(overview) <= 4_000 and (min(overview), max(overview)) == (VALUES.min(), 35)
    # Times are the log's own, whatever the viewer's zone.
    assert value(browser, f"chart.calcdata[chart.data.indexOf({LINE})][0].x") == TIMES[0] * 1_000

    incident = find(browser, "#incidents tbody tr")[0]
    assert "2023-11-28 19:33:20" in incident.text and "spike 35" in incident.text
    incident.click()
    wait(browser, f"{LINE}.y.length < 500")
    assert_every_reading_in_view(browser)
    assert 35 in value(browser, f"{LINE}.y") and value(browser, "chart.layout.yaxis.range[1]") > 35

    find(browser, "#whole")[0].click()
    wait(browser, f"{LINE}.y.length === {len(overview)}")
    area = find(browser, "#readings .nsewdrag")[0]
    ActionChains(browser).click_and_hold(area).move_by_offset(30, 0).move_by_offset(30, 0).release().perform()
    wait(browser, "view[1] - view[0] < 3000 * 60000")
    assert_every_reading_in_view(browser)
    width = value(browser, "view[1] - view[0]")
    find(browser, "#wider")[0].click()
    wait(browser, f"view[1] - view[0] > {2 * width}")
    ActionChains(browser).pause(0.5).double_click(area).perform()
    wait(browser, f"{LINE}.y.length === {len(overview)}")


def assert_every_reading_in_view(browser):
    low, high = (np.datetime64(end, "s").astype(int) for end in value(browser, "chart.layout.xaxis.range"))
    times = np.array(value(browser, f"{LINE}.x"), "datetime64[s]").astype(int)
    assert low - 60 <= times[0] <= low and high <= times[-1] <= high + 60
    assert value(browser, f"{LINE}.y") == VALUES[(times[0] <= TIMES) & (times[-1] >= TIMES)].tolist()


def test_a_fleet_is_ranked_searched_and_sorted_and_its_names_stay_text(make, browser):
    values = VALUES[:2_000].reshape(500, 4).copy()
    values[400, 2] = 90
    name = "<b onload=ran=1>$data&amp;.csv"
    columns = {"time": TIMES[:500].repeat(4), "sensor": NAMES * 500, "value": values.ravel()}
    open_report(browser, make(columns, "--key", "sensor", name=name))
    assert find(browser, "h1")[0].text == name and browser.title.startswith(name)
    assert find(browser, "#name")[0].text == NAMES[2]
    shown = []
    for row in find(browser, "#sensors tbody tr"):
        choose_sensor(browser, row)
        shown.append(find(browser, "#name")[0].text)
        assert value(browser, f"{LINE}.y") == values[:, NAMES.index(shown[-1])].tolist()
    assert shown == [cell.text for cell in find(browser, "#sensors td:nth-child(2)")]
    assert sorted(shown) == sorted(NAMES)
    assert value(browser, "window.ran") is None and not find(browser, "img, a[href], h1 b")

    for _ in range(2):
        find(browser, "#sensors th")[0].click()
    assert [cell.text for cell in find(browser, "#sensors td:nth-child(2)")] == shown[::-1]
    find(browser, "#find")[0].send_keys("ONERROR")
    assert [cell.text for cell in find(browser, "#sensors td:nth-child(2)") if cell.text] == [NAMES[1]]


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_awkward_sensors_are_drawn(make, browser):
    noise, at = VALUES[:600], np.arange(600)
    feeds = {
        "constant": np.full(600, 5.0),
        "switch": 1.0 * (at // 7 % 2),
        "counter": 1e12 + at,
        "tiny": noise * 1e-200,
        "wild": np.where(at == 400, 1e300, np.where(at == 450, -1.7e308, noise)),
        "dead": np.full(600, np.nan),
        "once": np.where(at == 3, 1.0, np.nan),
        "stray stamp": noise,
    }
    times = np.tile(TIMES[:600], len(feeds))
    times[-200] = 946_684_800
    columns = {
        "time": times,
        "sensor": np.repeat(list(feeds), 600),
        "value": np.concatenate(list(feeds.values())),
    }
    open_report(browser, make(columns))
    ranges = {}
    for row in find(browser, "#sensors tbody tr"):
        choose_sensor(browser, row)
        name = find(browser, "#name")[0].text
        ranges[name] = value(browser, "[view, chart.layout.yaxis.range]")
        assert find(browser, "#strays")[0].is_displayed() == (name == "stray stamp")
        for incident in find(browser, "#incidents tbody tr"):
            incident.click()
    assert ranges.keys() == feeds.keys()
    for name in "constant", "switch", "counter", "tiny":
        assert ranges[name][1][0] < feeds[name].min() and feeds[name].max() < ranges[name][1][1]
    assert 10 < ranges["wild"][1][0] < ranges["wild"][1][1] < 30
    assert ranges["stray stamp"][0][0] > (TIMES[0] - 3_600) * 1_000


def test_names_stay_text_in_a_models_figure(browser, tmp_path):
    fleet, values = Fleet(), np.r_[VALUES[:500], 90]
    for name in NAMES:
        fleet.update_many([name] * len(values), values)
    page = fleet.plot().to_html(config={"displayModeBar": False})
    (tmp_path / "page.html").write_text(page, "utf-8")
    browser.get((tmp_path / "page.html").as_uri())
    wait(browser, "document.querySelector('.ytick')")
    assert sorted(tick.get_property("textContent") for tick in find(browser, ".ytick text")) == sorted(NAMES)
    assert value(browser, "window.ran") is None and not find(browser, "img, svg a")
