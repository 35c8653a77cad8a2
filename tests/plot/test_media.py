"""The page on a phone, in dark mode, on paper and as a picture, in headless Chromium."""

import itertools
import time

import pytest

from tests import needs

needs.extra("plot", "plotly")
needs.extra("test", "selenium")

from tests.plot.browser import click, evaluate, resize, set_colour_scheme, visit, wait  # noqa: E402

A4 = {"paperWidth": 8.27, "paperHeight": 11.69}
A4_TEXT_WIDTH = 717  # pixels, within Chromium's margins of 0.4 inches
FIGURES = "[...document.querySelectorAll('.figure:not([hidden])')]"
FIGURE_PAPER = f"{FIGURES}.map((figure) => figure.layout.paper_bgcolor)"


def boxes(browser, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map((one) => one.getBoundingClientRect())"
    return [box for box in browser.execute_script(script, selector) if box["width"]]


def overlap(a, b):
    across = min(a["right"], b["right"]) - max(a["left"], b["left"])
    return across > 0 and min(a["bottom"], b["bottom"]) > max(a["top"], b["top"])


def brightness(browser, selector, style):
    colour = evaluate(browser, f"getComputedStyle(document.querySelector('{selector}')).{style}")
    return sum(map(int, colour[4:-1].split(","))) / (3 * 255)


@pytest.mark.parametrize("page", ["pump", "plant"])
def test_nothing_is_cut_off_or_overprinted_on_a_phone(page, browser, request):
    resize(browser, 390, 800, phone=True)
    for view in "", "#incident=2":
        visit(browser, request.getfixturevalue(page), view)
        assert evaluate(browser, "document.documentElement.scrollWidth") == 390
        for box in boxes(
            browser, "td, th, button, input, select, .main-svg, .annotation-text, .legendtext, .xtick"
        ):
            assert box["left"] >= 0 and box["right"] <= 390
        captions = boxes(browser, "#readings .annotation-text")
        assert len(captions) >= 3
        assert not any(overlap(a, b) for a, b in itertools.combinations(captions, 2))


def test_a_swipe_over_any_chart_scrolls_the_page(plant, browser):
    resize(browser, 390, 600, phone=True)
    visit(browser, plant)
    for figure in "readings", "heat", "calibration":
        browser.execute_script(f"byId('{figure}').scrollIntoView({{block: 'center'}})")
        before = evaluate(browser, "scrollY")
        browser.execute_cdp_cmd(
            "Input.dispatchTouchEvent", {"type": "touchStart", "touchPoints": [{"x": 220, "y": 250}]}
        )
        for y in range(270, 400, 30):
            browser.execute_cdp_cmd(
                "Input.dispatchTouchEvent", {"type": "touchMove", "touchPoints": [{"x": 220, "y": y}]}
            )
        browser.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        wait(browser, f"scrollY < {before} - 50")
    assert not evaluate(browser, "view.zoomed")


def test_figures_follow_the_windows_width(plant, browser):
    visit(browser, plant)
    resize(browser, 700, 800)
    wait(
        browser,
        f"{FIGURES}.every((one) => one.layout.width === one.clientWidth)",
    )
    assert evaluate(browser, "chart.layout.width") < 700


def test_dark_mode_darkens_the_page_and_its_figures(plant, browser):
    set_colour_scheme(browser, "dark")
    visit(browser, plant)
    for selector in "body", "section", "#readings .main-svg", "#heat .main-svg", "#calibration .main-svg":
        assert brightness(browser, selector, "backgroundColor") < 0.2
    assert brightness(browser, "td", "color") > 0.8 and brightness(browser, ".xtick text", "fill") > 0.8
    assert evaluate(browser, "byId('heat').data[0].colorscale[0][1]") == evaluate(browser, FIGURE_PAPER)[0]
    set_colour_scheme(browser, "light")
    wait(browser, f"{FIGURE_PAPER}.every((colour) => colour === '#ffffff')")


def test_the_whole_chart_is_printed_on_white(plant, browser):
    set_colour_scheme(browser, "dark")
    visit(browser, plant)
    before = evaluate(browser, "chart.layout")
    # This listener runs after the page's own, so it sees what goes to the printer.
    browser.execute_script(
        f"""addEventListener("beforeprint", () => window.printed = {{
            widths: {FIGURES}.map((figure) => figure.querySelector(".main-svg").width.baseVal.value),
            range: chart.layout.xaxis.range,
            papers: {FIGURE_PAPER},
        }})"""
    )
    browser.execute_cdp_cmd("Page.printToPDF", A4)
    printed = evaluate(browser, "printed")
    assert max(printed["widths"]) <= A4_TEXT_WIDTH and printed["range"] == before["xaxis"]["range"]
    assert set(printed["papers"]) == {"#ffffff"}
    wait(browser, f"chart.layout.width === {before['width']}")


def test_a_saved_picture_names_its_sensor_and_log(plant, browser, tmp_path):
    browser.execute_cdp_cmd(
        "Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(tmp_path)}
    )
    visit(browser, plant, "#sensor=Température&incident=2")
    browser.execute_script(
        """const download = Plotly.downloadImage;
        Plotly.downloadImage = (figure, options) => (window.saved = figure) && download(figure, options);"""
    )
    topics = {"readings": "incident 2", "density": "incident 2 · why it was odd", "calibration": "alarm rate"}
    for figure, topic in topics.items():
        click(browser, f"[data-saves={figure}]")
        picture = tmp_path / f"plant_csv-Température-{topic.replace(' · ', '-').replace(' ', '_')}.png"
        deadline = time.monotonic() + 60
        while not (picture.exists() and picture.stat().st_size) and time.monotonic() < deadline:
            time.sleep(0.05)
        assert picture.read_bytes().startswith(b"\x89PNG")
        assert evaluate(browser, "saved.layout.title.text") == f"<b>Température</b><br>plant.csv · {topic}"
