"""`report` as a user runs it, and the data in its page."""

import re
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner

from online_markov import MarkovDetector
from online_markov.cli import main
from online_markov.detect.verdict import REASONS
from tests import needs, processes
from tests.plot import logs
from tests.plot.logs import blocks

needs.extra("plot", "plotly")

from online_markov.plot import words  # noqa: E402
from online_markov.plot.report import page, recording  # noqa: E402
from online_markov.plot.report.chance import comparison  # noqa: E402

TIMES = 1_700_000_000 + 60 * np.arange(1_500)
VALUES = np.random.default_rng(0).normal(20, 0.5, 1_500).round(2) + 15 * (np.arange(1_500) == 1_000)
LOG = "time,value\n" + "".join(f"{t},{x}\n" for t, x in zip(TIMES, VALUES, strict=True))


def test_the_page_has_the_detectors_alarms_and_not_the_logs_folder(make):
    path = make({"time": TIMES, "Boiler": VALUES}, "--false-alarm-rate", "0.001")
    summary, sensor = blocks(path)
    verdicts = MarkovDetector(0.001).update_many(VALUES, TIMES)
    assert summary["tiles"][0][0] == str(verdicts.alarm.sum())
    chance = f"{0.001 * verdicts.ready.sum():.2g}"
    assert summary["tiles"][1] == [chance, "expected by chance", "stated rate: 1 in 1,000 readings"]
    assert "--false-alarm-rate 0.001" in summary["notes"][-1]
    assert sensor["name"] == "Boiler"
    assert sorted(one["range"][0] / 1e3 for one in sensor["incidents"]) == TIMES[verdicts.alarm].tolist()
    assert path.parent.name not in path.read_text("utf-8")


def test_a_revised_reason_stands_beside_the_one_that_score_gave(make):
    values = logs.noise(1_500) + 15 * (np.arange(1_500) >= 1_000)
    verdicts = MarkovDetector(min_deviation=4).update_many(values)
    _, sensor = blocks(make({"value": values}, *logs.GROSS_ONLY))
    assert verdicts.reason[1_000] == "spike"
    assert "level shift (at first: spike)" in sensor["incidents"][0]["cells"]
    assert sensor["revised"] and list(sensor["meanings"]) == ["spike", "level shift"]


def test_times_of_day_run_on_past_midnight(make, monkeypatch):
    monkeypatch.setattr(recording, "_CHUNK_BYTES", 50_000)
    clock = [f"{minute // 60 % 24:02}:{minute % 60:02}:00" for minute in range(1_320, 4_320)]
    clock[119:121] = "00:00:00", "23:59:00"  # one arrives late
    values = logs.noise(3_000)
    values[2_000] += 20
    summary, sensor = blocks(make({"time": clock, "value": values}, *logs.GROSS_ONLY))
    assert summary["period"] == "22:00:00 to day 3, 23:59:00" and not summary["outageFinding"]
    assert sensor["incidents"][0]["story"].startswith("At day 3, 07:20:00,")


@pytest.mark.parametrize(
    ("zone", "finding"), [("Europe/Berlin", ""), ("Asia/Tokyo", "The sensor had a gap.")]
)
def test_the_hour_that_a_clock_skips_is_no_outage(make, zone, finding):
    minutes = np.r_[0:120, 180:400] * np.timedelta64(1, "m")
    columns = {"time": np.datetime64("2025-03-30T00:00", "ms") + minutes, "value": logs.noise(340)}
    summary, _ = blocks(make(columns, "--timezone", zone))
    assert (summary["period"], summary["outageFinding"]) == (
        "2025-03-30 00:00:00 to 2025-03-30 06:39:00",
        finding,
    )


def test_every_reason_has_a_meaning():
    assert set(words.MEANINGS) >= set(REASONS) - {""}


@pytest.mark.parametrize("level", [0, 20])
def test_a_sensor_that_never_moved_was_expected_to_stay(make, level):
    _, sensor = blocks(make({"value": np.r_[np.full(500, level), 25.5, level]}))
    *_, reading, expected, _ = sensor["incidents"][0]["cells"]
    assert reading[0] == "25.5"
    assert float(expected[0].split(" to ")[0]) == pytest.approx(level, rel=0.1, abs=0)


def test_a_rate_per_time_is_stated_for_each_sensors_own_pace(make):
    times = np.r_[TIMES, TIMES[0] + 600 * np.arange(1_500)]
    columns = {"time": times, "sensor": ["quick"] * 1_500 + ["slow"] * 1_500, "value": np.tile(VALUES, 2)}
    summary, *sensors = blocks(make(columns, "--false-alarm-rate", "1/10d"))
    chances = {one["name"]: float(re.search(r"raise ([\d.]+)\.", one["rateNote"])[1]) for one in sensors}
    assert chances == pytest.approx({"quick": 0.095, "slow": 0.95}, rel=0.1)
    assert float(summary["tiles"][1][0]) == pytest.approx(1.05, rel=0.1)


@pytest.mark.parametrize(("min_deviation", "chance"), [("0.1", "4"), ("10", "under 0.01")])
def test_the_chance_count_allows_for_min_deviation(make, min_deviation, chance):
    values = logs.noise(4_150)
    values[3_000] += 20
    summary, _ = blocks(
        make({"value": values}, "--false-alarm-rate", "1e-3", "--min-deviation", min_deviation)
    )
    assert summary["tiles"][1][:2] == [chance, "expected by chance at most"]
    assert summary["aboveChance"] == (min_deviation == "10")


@pytest.mark.parametrize("kind", ["heavy-tailed", "wandering"])
def test_a_healthy_feeds_large_departures_are_put_down_to_chance(make, kind):
    rng = np.random.default_rng(0)
    values = rng.standard_t(3, 30_000) if kind == "heavy-tailed" else processes.ar(0.99, 30_000)
    limit = np.quantile(np.abs(values), 0.9998)
    summary, _ = blocks(make({"value": values}, "--false-alarm-rate", "1e-3", "--min-deviation", str(limit)))
    assert not summary["aboveChance"] and float(summary["tiles"][1][0]) > 2


def test_a_long_drop_is_described_with_its_length(make):
    values = logs.noise(1_500)
    values[1_000:1_085] -= 15
    columns = {"time": logs.START + np.arange(1_500), "value": values}
    _, sensor = blocks(make(columns, *logs.GROSS_ONLY))
    incident = sensor["incidents"][0]
    seconds = (incident["range"][1] - incident["range"][0]) / 1e3
    assert seconds >= 84 and f"went on for {words.duration(seconds, timed=True)}" in incident["story"]
    assert f"read {values[1_000]:g}, where" in incident["story"]
    assert not any("did not last" in meaning for meaning in sensor["meanings"].values())


@pytest.mark.parametrize(
    ("alarms", "chance", "phrase"),
    [(0, 4, "no alarms"), (1, 9, "fewer alarms"), (7, 4, "no more alarms"), (9, 4, "were more alarms")],
)
def test_alarms_are_compared_with_a_poisson_count(alarms, chance, phrase):
    assert phrase in comparison(alarms, chance)


def test_a_large_fleet_has_a_bounded_page_with_room_for_a_dead_sensor(make, monkeypatch):
    monkeypatch.setattr(page, "MOST_CHARTED", 5)
    monkeypatch.setattr(page, "MOST_RANKED", 10)
    feeds = {f"s{seed}": logs.noise(400, seed) for seed in range(40)}
    for seed in range(20, 40):
        feeds[f"s{seed}"][350] += 50
    feeds["s7"][:] = np.nan
    summary, *sensors = blocks(make(logs.long_form(feeds)))
    assert len(summary["ranking"]) == 10 and "10 of 40" in summary["rankingNote"]
    names = [row["key"] for row in summary["ranking"]]
    assert [sensor["name"] for sensor in sensors] == [*names[:4], "s7"]
    worst = sensors[0]["incidents"][0]
    assert summary["ranking"][0]["cells"][2:4] == [worst["cells"][-1], worst["reason"]]


def test_a_page_does_not_grow_with_the_log(make, monkeypatch):
    monkeypatch.setattr(page, "MOST_POINTS", 3_000)
    values = np.random.default_rng(2).normal(size=60_000)
    short, long = (make({"value": values[:n]}, "--false-alarm-rate", "1e-8") for n in (3_000, 60_000))
    assert "thinned" in blocks(long)[1]["chartNote"] and not blocks(short)[1]["chartNote"]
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
