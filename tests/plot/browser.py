"""Headless Chromium on local files, for the tests, the benchmark and the README's screenshot."""

import contextlib
import os
import shutil
from pathlib import Path

from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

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
)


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
    WebDriverWait(browser, 60, 0.02).until(lambda _: evaluate(browser, expression), expression)


def settle(browser):
    """Wait until the page shows what its address names."""
    wait(browser, "document.body.ariaBusy === 'false'")


def open_report(browser, path, view=""):
    browser.get("about:blank")  # or else an address that differs only in its view would not load afresh
    browser.get(Path(path).resolve().as_uri() + view)
    settle(browser)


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
