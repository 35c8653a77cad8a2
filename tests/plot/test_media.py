"""The page on a phone, in dark mode, on paper and as a picture, in headless Chromium."""

import itertools
import time

from tests import needs

needs.extra("plot", "plotly")
needs.extra("test", "selenium")

from tests.plot.browser import click, evaluate, open_report, resize, set_colour_scheme, wait  # noqa: E402

A4 = {"paperWidth": 8.27, "paperHeight": 11.69}
A4_TEXT_WIDTH = 717  # pixels, within Chromium's margins of 0.4 inches
FIGURE_PAPER = "[...document.querySelectorAll('.figure')].map((figure) => figure.layout.paper_bgcolor)"


def boxes(browser, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map((one) => one.getBoundingClientRect())"
    return [box for box in browser.execute_script(script, selector) if box["width"]]


def overlap(a, b):
    across = min(a["right"], b["right"]) - max(a["left"], b["left"])
    return across > 0 and min(a["bottom"], b["bottom"]) > max(a["top"], b["top"])


def brightness(browser, selector, style):
    colour = evaluate(browser, f"getComputedStyle(document.querySelector('{selector}')).{style}")
    return sum(map(int, colour[4:-1].split(","))) / (3 * 255)


def test_nothing_is_cut_off_or_overprinted_on_a_phone(plant, browser):
    resize(browser, 390, 800, phone=True)
    open_report(browser, plant, "#sensor=Température")
    for _ in "whole view", "incident":
        assert evaluate(browser, "document.documentElement.scrollWidth") == 390
        for box in boxes(browser, "td, th, button, input, .main-svg, .annotation-text, .legendtext, .xtick"):
            assert box["left"] >= 0 and box["right"] <= 390
        captions = boxes(browser, "#readings .annotation-text")
        assert len(captions) >= 3
        assert not any(overlap(a, b) for a, b in itertools.combinations(captions, 2))
        click(browser, "#incidents a")


def test_a_swipe_over_any_chart_scrolls_the_page(plant, browser):
    resize(browser, 390, 600, phone=True)
    open_report(browser, plant)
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
    open_report(browser, plant)
    resize(browser, 700, 800)
    wait(
        browser,
        "[...document.querySelectorAll('.figure')].every((one) => one.layout.width === one.clientWidth)",
    )
    assert evaluate(browser, "chart.layout.width") < 700


def test_dark_mode_darkens_the_page_and_its_figures(plant, browser):
    set_colour_scheme(browser, "dark")
    open_report(browser, plant)
    for selector in "body", "section", "#readings .main-svg", "#heat .main-svg", "#calibration .main-svg":
        assert brightness(browser, selector, "backgroundColor") < 0.2
    assert brightness(browser, "td", "color") > 0.8 and brightness(browser, ".xtick text", "fill") > 0.8
    assert evaluate(browser, "byId('heat').data[0].colorscale[0][1]") == evaluate(browser, FIGURE_PAPER)[0]
    set_colour_scheme(browser, "light")
    wait(browser, f"{FIGURE_PAPER}.every((colour) => colour === '#ffffff')")


def test_the_whole_chart_is_printed_on_white(plant, browser):
    set_colour_scheme(browser, "dark")
    open_report(browser, plant)
    before = evaluate(browser, "chart.layout")
    # This listener runs after the page's own, so it sees what goes to the printer.
    browser.execute_script(
        f"""addEventListener("beforeprint", () => window.printed = {{
            widths: [...document.querySelectorAll(".main-svg")].map((svg) => svg.width.baseVal.value),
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
    open_report(browser, plant, "#sensor=Température&incident=2")
    browser.execute_script(
        """const download = Plotly.downloadImage;
        Plotly.downloadImage = (figure, options) => (window.saved = figure) && download(figure, options);"""
    )
    for figure, topic in ("readings", "incident 2"), ("calibration", "alarm rate"):
        click(browser, f"[data-saves={figure}]")
        picture = tmp_path / f"plant_csv-Température-{topic.replace(' ', '_')}.png"
        deadline = time.monotonic() + 60
        while not (picture.exists() and picture.stat().st_size) and time.monotonic() < deadline:
            time.sleep(0.05)
        assert picture.read_bytes().startswith(b"\x89PNG")
        assert evaluate(browser, "saved.layout.title.text") == f"<b>Température</b><br>plant.csv · {topic}"
