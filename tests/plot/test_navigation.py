"""Moving about the page with the mouse, the keyboard and the address, in headless Chromium."""

from tests import needs

needs.extra("plot", "plotly")
needs.extra("test", "selenium")

from selenium.webdriver import ActionChains, Keys  # noqa: E402

from tests.plot import logs  # noqa: E402
from tests.plot.browser import click, column, evaluate, find, open_report, settle, texts, visit, wait  # noqa: E402

FIRST_SPIKE = "2023-11-15 14:53:20"  # row 1,000, which is 90 rows before a worse one


def shown(browser):
    """The sensor, the chosen incident's start, and the range of the chart."""
    chosen = texts(browser, "#incidents .chosen a")
    return texts(browser, "#name"), chosen, evaluate(browser, "chart.layout.xaxis.range")


def test_zooming_and_panning_stop_at_the_data(plant, browser):
    visit(browser, plant)
    whole = shown(browser)[2]
    click(browser, "#incidents a", FIRST_SPIKE)
    for _ in range(4):
        click(browser, "#wider")
    assert shown(browser)[2] == whole and find(browser, "#wider[aria-disabled=true]")
    for button in "closer", "later", "later", "later":
        click(browser, f"#{button}")
    assert shown(browser)[2][0] > "2023-11-16" and shown(browser)[2][1] == whole[1]
    visit(browser, plant, "#from=1299-01-01&to=2728-01-01")
    assert shown(browser)[2] == whole


def test_an_address_from_another_report_is_not_taken_for_a_view_of_this_one(plant, browser):
    for address in "#sensor=gone&incident=1", "#incident=999&from=x&to=%":
        visit(browser, plant, address)
        assert texts(browser, "#bad-address") and not texts(browser, "#why")


def test_the_chosen_incident_is_marked_until_all_is_shown(plant, browser):
    visit(browser, plant, "#sensor=Température")
    click(browser, "#incidents a", FIRST_SPIKE)
    (number,) = texts(browser, "#incidents .chosen td:first-child")
    (reason,) = texts(browser, "#incidents .chosen [data-heading=Reason]")
    assert f"No. {number}: {reason}" in texts(browser, "#readings .annotation-text")
    assert evaluate(browser, "chart.layout.shapes[0].x0").startswith(FIRST_SPIKE.replace(" ", "T"))
    assert (
        f"At {FIRST_SPIKE}, the sensor read {logs.plant()['Température'][1_000]:g}"
        in texts(browser, "#story")[0]
    )
    click(browser, "#whole")
    click(browser, "#incidents a")  # the worst, which is off the chart in the whole view
    rings = "[...chart.querySelectorAll('.point')].filter((point) => point.checkVisibility())"
    assert evaluate(browser, f"{rings}.some((point) => point.__data__.y > 200)")
    click(browser, "#whole")
    assert not find(browser, "#incidents .chosen, #readings .shapelayer path") and not texts(browser, "#why")


def test_another_sensors_incidents_start_at_the_top(plant, browser):
    visit(browser, plant, "#sensor=Température")
    box = "byId('incidents').parentElement"
    browser.execute_script(f"{box}.style.maxHeight = '40px'; {box}.scrollTop = 50")
    assert evaluate(browser, f"{box}.scrollTop") > 0
    click(browser, "#sensors a", logs.LONG_NAMES[0])
    assert evaluate(browser, f"{box}.scrollTop") == 0
    browser.execute_script(f"{box}.style.maxHeight = ''")


def test_the_keyboard_has_its_usual_effects(plant, browser):
    def press(*keys):
        ActionChains(browser).send_keys(*keys).perform()
        settle(browser)
        return browser.switch_to.active_element.text

    visit(browser, plant)
    browser.execute_script(
        "addEventListener('keydown', (key) => { window.cancelled ||= key.defaultPrevented })"
    )
    names = column(browser, "sensors", "Name")
    click(browser, "#find")
    assert press(Keys.TAB, Keys.TAB) == "Name"
    press(Keys.ENTER)
    assert column(browser, "sensors", "Name") == sorted(names, key=str.lower)
    press(Keys.SPACE)
    assert column(browser, "sensors", "Name")[0] == "Température"

    click(browser, "#sensors a", "quiet")
    assert press(Keys.TAB) == "never"
    press(Keys.ENTER)
    assert texts(browser, "#name") == ["never"]
    ActionChains(browser).key_down(Keys.CONTROL).send_keys("f").key_up(Keys.CONTROL).perform()
    press(Keys.PAGE_DOWN)
    assert evaluate(browser, "window.cancelled") is False
    click(browser, "#sensors th button", "Rank")


def test_the_address_holds_the_view(plant, browser):
    visit(browser, plant)
    views = [shown(browser)]
    for step in ("#sensors a", logs.LONG_NAMES[0]), ("#incidents a",), ("#closer",):
        click(browser, *step)
        views.append(shown(browser))
    assert views[-1][:2] == ([logs.LONG_NAMES[0]], ["2023-11-16 07:33:20"])
    assert len(set(map(str, views))) == 4

    address = "#" + browser.current_url.partition("#")[2]
    for earlier in views[-2::-1]:
        browser.back()
        wait(
            browser,
            f"chart.layout.xaxis.range[0] === '{earlier[2][0]}' && view.sensor.name === {earlier[0]}[0]",
        )
        assert shown(browser) == earlier
    assert not evaluate(browser, "view.zoomed")
    open_report(browser, plant, address)
    assert shown(browser) == views[-1] and texts(browser, "#sensors .chosen a") == [logs.LONG_NAMES[0]]
