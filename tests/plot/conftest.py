import json

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

from online_markov.cli import main
from tests import needs
from tests.plot import logs


@pytest.fixture(scope="session")
def make(tmp_path_factory):
    """Runs `report` on a log of these columns, and gives the page's path."""
    needs.extra("plot", "plotly")

    def make(columns, *options, name="feed.csv"):
        folder = tmp_path_factory.mktemp("report")
        pl.DataFrame(columns).write_csv(folder / name)
        arguments = ["report", str(folder / name), "--out", str(folder / "page.html"), *options]
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.stderr
        return folder / "page.html"

    return make


@pytest.fixture(scope="session")
def plant(make):
    """A page of several sensors, with faults and outages."""
    columns = logs.long_form(logs.plant())
    kept = ~((columns["sensor"] == "absent rows") & np.isnan(columns["value"]))
    columns = {name: values[kept] for name, values in columns.items()}
    return make(columns, *logs.GROSS_ONLY, name="plant.csv")


@pytest.fixture(scope="session")
def pump(make):
    """A page of one machine, with several faults in a row."""
    return make(logs.pump(), "--channels", "*", "--exclude", "setpoint", *logs.GROSS_ONLY, name="pump.csv")


@pytest.fixture(scope="package")
def session():
    needs.extra("test", "selenium")
    from tests.plot import browser

    needs.program(*browser.CHROMIUM)
    needs.program("chromedriver")
    with browser.chromium(logs=("browser", "performance")) as chromium:
        chromium.execute_cdp_cmd("Emulation.setTimezoneOverride", {"timezoneId": "America/New_York"})
        yield chromium


@pytest.fixture
def browser(session):
    """A desktop browser. It fails a test whose page logs an error, or asks for anything but itself."""
    from tests.plot.browser import resize, set_colour_scheme

    resize(session, 1280, 1000)
    set_colour_scheme(session, "light")
    session.get_log("performance")
    yield session
    assert [entry for entry in session.get_log("browser") if entry["level"] == "SEVERE"] == []
    events = [json.loads(entry["message"])["message"] for entry in session.get_log("performance")]
    requests = [one["params"]["request"] for one in events if one["method"] == "Network.requestWillBeSent"]
    for request in requests:
        assert request["url"].startswith(("data:", "blob:", "chrome")) or request["url"].endswith(
            "/page.html"
        )
