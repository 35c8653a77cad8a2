"""`report` as a user runs it, and the data in its page."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner

from online_markov import MarkovDetector
from online_markov.cli import main
from tests import needs

needs.extra("plot", "plotly")

TIMES = 1_700_000_000 + 60 * np.arange(1_500)
VALUES = np.random.default_rng(0).normal(20, 0.5, 1_500).round(2) + 15 * (np.arange(1_500) == 1_000)
LOG = "time,value\n" + "".join(f"{t},{x}\n" for t, x in zip(TIMES, VALUES, strict=True))


def blocks(page):
    text = page.read_text("utf-8")
    return [json.loads(block) for block in re.findall('<script type="application/json">(.*)</script>', text)]


def test_the_page_has_the_detectors_alarms_and_not_the_logs_folder(make):
    page = make({"time": TIMES, "Boiler": VALUES}, "--false-alarm-rate", "0.001")
    summary, sensor = blocks(page)
    verdicts = MarkovDetector(0.001).update_many(VALUES, TIMES)
    assert summary["tiles"][0][0] == str(verdicts.alarm.sum())
    assert summary["tiles"][1] == ["1.4", "expected by chance", "stated rate: 1 in 1,000 readings"]
    assert "--false-alarm-rate 0.001" in summary["notes"][-1]
    assert sensor["name"] == "Boiler"
    assert sorted(row[1][1] for row in sensor["incidents"]) == TIMES[verdicts.alarm].tolist()
    assert page.parent.name not in page.read_text("utf-8")


@pytest.mark.parametrize("level", [0, 20])
def test_a_sensor_that_never_moved_was_expected_to_stay(make, level):
    _, sensor = blocks(make({"value": np.r_[np.full(500, level), 25.5, level]}))
    assert sensor["incidents"][0][4][0] == "25.5"
    assert float(sensor["incidents"][0][5].split(" to ")[0]) == pytest.approx(level, rel=0.1, abs=0)


def test_a_rate_per_time_is_stated_for_each_sensors_own_pace(make):
    times = np.r_[TIMES, TIMES[0] + 600 * np.arange(1_500)]
    columns = {"time": times, "sensor": ["quick"] * 1_500 + ["slow"] * 1_500, "value": np.tile(VALUES, 2)}
    summary, *sensors = blocks(make(columns, "--false-alarm-rate", "1/10d"))
    notes = {sensor["name"]: sensor["rateNote"] for sensor in sensors}
    assert "about 0.095." in notes["quick"] and "about 0.95." in notes["slow"]
    assert summary["tiles"][1][0] == "1"


def test_a_large_fleet_has_a_bounded_page_with_its_worst_sensor_first(make, monkeypatch):
    from online_markov.plot import page

    monkeypatch.setattr(page, "CHARTED", 3)
    monkeypatch.setattr(page, "RANKED", 10)
    values = np.random.default_rng(1).normal(size=(400, 40))
    values[350, 31] = 500
    columns = {"time": TIMES[:400].repeat(40), "sensor": [f"s{i}" for i in range(40)] * 400}
    summary, *sensors = blocks(make(columns | {"value": values.ravel()}))
    assert len(summary["fleet"]) == 10 and "10 of 40" in summary["fleetNote"]
    assert [sensor["name"] for sensor in sensors] == [row[1] for row in summary["fleet"][:3]]
    assert sensors[0]["name"] == "s31"
    assert summary["fleet"][0][2:4] == [sensors[0]["incidents"][0][6], sensors[0]["incidents"][0][3]]


def test_a_page_does_not_grow_with_the_log(make, monkeypatch):
    from online_markov.plot import page

    monkeypatch.setattr(page, "POINTS", 3_000)
    values = np.random.default_rng(2).normal(size=60_000)
    short, long = (make({"value": values[:n]}, "--false-alarm-rate", "1e-8") for n in (3_000, 60_000))
    assert blocks(long)[1]["thinned"] and not blocks(short)[1]["thinned"]
    assert long.stat().st_size < short.stat().st_size + 20_000


@pytest.mark.parametrize(
    ("log", "arguments", "code", "message"),
    [
        (LOG, "--out feed.csv", 2, "must end in .html"),
        (LOG, "--out nowhere/page.html", 2, "no folder nowhere"),
        (LOG, "--out link.html", 2, "the log itself"),
        (LOG, "", 2, "--out"),
        (LOG, "--out page.html --value flow", 1, "flow"),
        (LOG, "--out page.html --false-alarm-rate 7", 2, "false_alarm_rate"),
        ("time,value\n1700000000,\n1700000060,\n", "--out page.html --value value", 1, "no readings"),
    ],
    ids=["suffix", "folder", "link", "no out", "column", "rate", "empty"],
)
def test_a_mistake_gets_a_message_and_harms_no_file(tmp_path, monkeypatch, log, arguments, code, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "feed.csv").write_text(log)
    (tmp_path / "page.html").write_text("an earlier report")
    (tmp_path / "link.html").symlink_to("feed.csv")
    result = CliRunner().invoke(main, ["report", "feed.csv", *arguments.split()], catch_exceptions=False)
    assert result.exit_code == code and message in result.stderr
    assert (tmp_path / "feed.csv").read_text() == log
    assert (tmp_path / "page.html").read_text() == "an earlier report"


def test_stdin(tmp_path, pytestconfig):
    command = [sys.executable, "-m", "online_markov.cli", "report", "-", "--out", tmp_path / "page.html"]
    subprocess.run(command, input=LOG, text=True, check=True, cwd=pytestconfig.rootpath)
    assert blocks(tmp_path / "page.html")[0]["tiles"][2][0] == "1,500"


def test_without_plotly_the_message_has_the_install_command(tmp_path, pytestconfig):
    code = "import sys; sys.modules['plotly'] = None; from online_markov.cli import main; main()"
    command = [sys.executable, "-c", code, "report", "feed.csv", "--out", tmp_path / "page.html"]
    result = subprocess.run(command, capture_output=True, text=True, cwd=pytestconfig.rootpath)
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert re.search(r"""pip install ["']\.\[plot\]""", result.stderr)
