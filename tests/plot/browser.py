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


def resize(browser, width, height):
    size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)


def wait(browser, expression):
    WebDriverWait(browser, 30, 0.02).until(lambda _: browser.execute_script(f"return {expression}"))


def open_report(browser, path):
    browser.get(Path(path).resolve().as_uri())
    wait(browser, "document.body.ariaBusy === 'false'")


def photograph(browser, path, width=1280):
    """Save the whole page as a PNG."""
    resize(browser, width, browser.execute_script("return document.body.offsetHeight"))
    browser.save_screenshot(path)
