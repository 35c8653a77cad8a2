"""Headless Chromium on local files, for the tests, the benchmark and the README's screenshot."""

import contextlib
import os
import shutil
from pathlib import Path

from selenium import webdriver

CHROMIUM = "chromium", "chromium-browser", "google-chrome"
_FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--hide-scrollbars",
    "--disable-smooth-scrolling",
    # These start more processes, which cost seconds of CPU and are never used.
    "--disable-features=SpareRendererForSitePerProcess,PreloadTopChromeWebUI,"
    "WebUIOmniboxPopup,WebUIOmniboxAimPopup",
)
_NOTE_FAILURES = "onunhandledrejection = ({ reason }) => { window.failure = String(reason.stack) }"


@contextlib.contextmanager
def chromium(logs=("browser",)):
    programs = next(filter(None, map(shutil.which, CHROMIUM)), None), shutil.which("chromedriver")
    if not all(programs):  # Selenium would try to download them
        raise SystemExit("Chromium and chromedriver must be on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = programs[0]
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in _FLAGS + ("--no-sandbox",) * as_root:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", dict.fromkeys(logs, "ALL"))
    with webdriver.Chrome(options, webdriver.ChromeService(programs[1])) as browser:
        browser.set_script_timeout(60)
        browser.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": _NOTE_FAILURES})
        resize(browser, 1280, 1000)
        yield browser


def resize(browser, width, height, phone=False):
    size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": phone}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    browser.execute_cdp_cmd("Emulation.setTouchEmulationEnabled", {"enabled": phone})


def set_colour_scheme(browser, scheme):
    features = [{"name": "prefers-color-scheme", "value": scheme}]
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})


def evaluate(browser, expression):
    return browser.execute_script(f"return {expression}")


def wait(browser, expression):
    """Wait until an expression is true. An error in the page ends the wait at once."""
    script = f"const poll = () => window.failure || ({expression}) ? arguments[0](window.failure)"
    failure = browser.execute_async_script(script + " : setTimeout(poll, 20); poll()")
    assert not failure, failure


def settle(browser):
    """Wait until the page shows what its address names."""
    wait(browser, "document.body.ariaBusy === 'false'")


def _is_loaded(browser, path):
    return browser.current_url.partition("#")[0] == Path(path).resolve().as_uri()


def open_report(browser, path, view=""):
    if _is_loaded(browser, path):  # an address that differs only in its view would not load afresh
        browser.get("about:blank")
    browser.get(Path(path).resolve().as_uri() + view)
    settle(browser)


def visit(browser, path, view=""):
    """`open_report`, but a page that is loaded already is used again, which saves a second of CPU.

    So a test must undo any change that the address does not hold, such as a search.
    """
    if _is_loaded(browser, path):
        browser.execute_script("scrollTo(0, 0); goTo(arguments[0])", view or "#")
        settle(browser)
    else:
        open_report(browser, path, view)


def find(browser, selector):
    return browser.find_elements("css selector", selector)


def texts(browser, selector):
    """The text of each element that matches, and is on show."""
    script = "return [...document.querySelectorAll(arguments[0])].filter((one) => one.checkVisibility())"
    return browser.execute_script(script + ".map((one) => one.textContent)", selector)


def column(browser, table, heading):
    return texts(browser, f'#{table} td[data-heading="{heading}"]')


def click(browser, selector, text=None):
    """Click the first element that matches, and has this text if one is given."""
    script = (
        "return [...document.querySelectorAll(arguments[0])]"
        ".find((one) => arguments[1] === null || one.textContent === arguments[1])"
    )
    target = browser.execute_script(script, selector, text)
    browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", target)
    target.click()
    settle(browser)


def photograph(browser, path, width=1280):
    """Save the whole page as a PNG."""
    resize(browser, width, evaluate(browser, "document.body.offsetHeight"))
    browser.save_screenshot(path)
