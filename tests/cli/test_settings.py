"""Kinds, limits, zones, stops, baselines and `--config` in `score` and `report`, and changing them."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner

from online_markov import MarkovDetector
from online_markov.cli import main
from tests import needs

COUNT = 1_500
RNG = np.random.default_rng(0)
PUMP = pl.DataFrame(
    {
        "time": 1_700_000_000 + 60 * np.arange(COUNT),
        "Temp": RNG.normal(50, 1, COUNT).round(2),
        "vane": (RNG.normal(0, 5, COUNT) % 360).round(1),
        "mode": np.resize(["RUN"] * 7 + ["IDLE"] * 3, COUNT),
    }
)
TEMP = PUMP.select("time", "Temp")
STATE = ("--state", "state")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(frame, name="log.csv"):
    (frame.write_parquet if name.endswith("parquet") else frame.write_csv)(name)
    return name


def config(text):
    Path("plant.toml").write_text(text, encoding="utf-8")
    return "--config", "plant.toml"


def changed(frame, column, rows, value):
    return frame.with_columns(frame[column].clone().scatter(rows, value))


def run(*arguments, code=0):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == code, result.stderr
    return result


def lines(*arguments):
    return [json.loads(line) for line in run(*arguments, "--format", "jsonl").stdout.splitlines()]


def table(result):
    return pl.read_csv(io.BytesIO(result.stdout_bytes), infer_schema_length=None)


def used(setting):
    return {row["key"]: row["settings"][setting] for row in lines("status", "state")}


@pytest.mark.parametrize("name", ["log.csv", "log.parquet"])
def test_a_machine_with_a_setting_for_each_channel_gives_the_detectors_verdicts(name):
    pump = changed(changed(PUMP, "mode", 1_200, "=TRIP"), "Temp", 20, 99.0)
    options = [
        "--kind",
        "4=state",
        "--kind",
        "V*=angle",
        "--limits",
        "2=:90",
        "--direction",
        "up",
        "--direction",
        "vane=both",
    ]
    rows = lines("score", write(pump, name), "--channels", "*", *options, "--min-deviation", "temp=0.5")
    alone = MarkovDetector(
        kind={"mode": "state", "vane": "angle"},
        limits={"Temp": (None, 90)},
        direction={"Temp": "up", "mode": "up"},
        min_deviation={"Temp": 0.5},
    ).update_many(pump.drop("time"), pump["time"])
    assert [row["score"] for row in rows] == alone.score.tolist()
    assert [row["alarm"] for row in rows] == alone.alarm.tolist()
    assert [rows[20][field] for field in ("channel", "value", "reason")] == ["Temp", 99.0, "beyond limit"]
    assert [rows[1_200][field] for field in ("channel", "value", "alarm")] == ["mode", "=TRIP", True]


def test_labels_are_written_as_text_in_rows_and_events():
    log = (
        write(changed(PUMP, "mode", 1_200, "=TRIP")),
        "--value",
        "mode",
        "--value",
        "temp",
        "--kind",
        "mode=state",
    )
    rows = table(run("score", *log))
    assert rows["value"][:2].to_list() == ["RUN", str(PUMP["Temp"][0])]
    assert rows.filter("alarm", key="mode")["value"].to_list() == ["'=TRIP"]
    opened = next(event for event in lines("score", *log, "--events") if event["key"] == "mode")
    assert opened["value"] == "=TRIP" and "it reads =TRIP" in opened["message"]


def test_a_value_that_does_not_fit_its_kind_is_counted_and_skipped():
    log = write(changed(PUMP, "vane", [5, 900], 999.0))
    result = run("score", log, "--value", "vane", "--kind", "angle", *STATE)
    rest = PUMP.filter(~pl.int_range(COUNT).is_in([5, 900]))
    wanted = MarkovDetector(kind="angle").update_many(rest["vane"], rest["time"])
    assert table(result)["score"].to_list() == wanted.score.tolist()
    assert "not fitting their kind: 2 (first: '999')" in result.stderr
    assert lines("status", "state")[0]["skipped"] == 2
    result = run("score", log, "--channels", "*", "--kind", "vane=angle")
    assert len(table(result)) == COUNT and "kind: 2 (first: 'vane = 999')" in result.stderr


@pytest.mark.parametrize(
    ("options", "code", "said"),
    [
        ("--kind tmep=counter", 1, "'tmep' in --kind matches none of the columns"),
        ("--min-deviation time=1", 1, "'time' in --min-deviation matches none"),
        ("--kind meter", 2, "kind must be one of"),
        ("--direction temp=sideways", 2, "direction must be"),
        ("--limits 5", 2, "LOW:HIGH"),
        ("--limits 5:1", 2, "low < high"),
        ("--limits =1:5", 2, "no column before"),
        ("--timezone Mars/Olympus", 2, "timezone must be"),
        ("--frozen", 2, "needs a --baseline"),
        ("--config absent.toml", 2, "absent.toml: No such file"),
    ],
)
def test_a_mistake_is_named_and_makes_no_state(options, code, said):
    assert said in run("score", write(TEMP[:9]), *options.split(), *STATE, code=code).stderr
    assert not Path("state").exists()


def test_times_with_no_zone_are_read_on_the_zones_clock():
    times = pd.date_range("2024-03-30 12:00", periods=COUNT, freq="min", tz="Europe/Berlin").tz_localize(None)
    log = write(TEMP.with_columns(time=pl.Series(times.strftime("%Y-%m-%dT%H:%M:%S").tolist())))
    rows = lines("score", log, "--timezone", "Europe/Berlin")
    wanted = MarkovDetector(timezone="Europe/Berlin").update_many(TEMP["Temp"], times)
    assert [row["score"] for row in rows] == wanted.score.tolist()
    assert rows[0]["time"] == "2024-03-30T12:00:00"
    assert "silent" in run("score", log, "--events").stdout
    assert "silent" not in run("score", log, "--events", "--timezone", "Europe/Berlin").stdout


def test_a_stop_and_its_silence_do_not_page_across_two_runs():
    stopped = np.arange(600, 900)
    pump = changed(changed(TEMP, "Temp", stopped, 0.0), "Temp", 1_300, 90.0)
    pump = changed(changed(pump.with_columns(run=pl.lit("on")), "run", stopped, None), "run", 600, "off")
    options = "--only-when", "run", "--events", *STATE
    events = lines("score", write(pump[:700]), *options) + lines("score", write(pump[800:]), *options)
    assert [event["value"] for event in events if event["event"] == "opened"] == [90.0]
    run("score", write(pump[:700]), "--only-when", "run", "--state", "other")
    assert "stopped" in run("status", "other").stdout


def test_a_restart_changes_only_the_settings_that_it_names():
    columns = "--value", "temp", "--value", "vane", "--value", "mode"
    first = "--kind", "vane=angle", "--kind", "mode=state", "--limits", "temp=0:90", "--period", "none"
    run("score", write(PUMP[:500]), *columns, *first, *STATE)
    result = run(
        "score", write(PUMP[:900]), *columns, "--limits", "vane=0:360", "--false-alarm-rate", "1/30d", *STATE
    )
    assert "false_alarm_rate changed from 0.0001 to '1/30d' for 3 sensors" in result.stderr
    assert "limits changed from None to (0.0, 360.0) for 1 sensor" in result.stderr
    assert table(result)["ready"].all() and len(table(result)) == 3 * 400
    assert used("kind") == {"Temp": "auto", "vane": "angle", "mode": "state"}
    assert used("limits") == {"Temp": [0, 90], "vane": [0, 360], "mode": None}
    assert "changed" not in run("score", write(PUMP[:901]), *columns, *STATE).stderr
    run("score", "log.csv", *columns, "--limits", "none", *STATE)
    assert set(used("limits").values()) == {None}
    assert "cannot change to 24" in run("score", "log.csv", *columns, "--period", "24", *STATE, code=1).stderr


def test_a_column_keeps_its_settings_when_another_is_added():
    run("score", write(PUMP[:9]), "--value", "temp", "--limits", "temp=0:90", *STATE)
    run("score", write(PUMP[:20]), "--value", "temp", "--value", "vane", *STATE)
    assert used("limits") == {"Temp": [0, 90], "vane": None}


def test_sections_match_sensors_and_a_line_that_is_removed_is_undone():
    names = {"a/temp": "Temp", "a/mode": "mode", "b/temp": "Temp"}
    parts = (
        PUMP[:300].select("time", sensor=pl.lit(key), value=pl.col(its).cast(str))
        for key, its in names.items()
    )
    log = write(pl.concat(parts).sort("time", maintain_order=True))
    text = '\N{BYTE ORDER MARK}false-alarm-rate = "1/30d"\r\n[sensors."*/mode"]\r\nkind = "state"\r\n'
    more = (
        '[sensors."a/*"]\nlimits.temp = [-inf, 90]\nfalse_alarm_rate = 1e-3\n[sensors."c/*"]\nfrozen = true\n'
    )
    result = run("score", log, *config(text + more), "--format", "jsonl", *STATE)
    values = [json.loads(line)["value"] for line in result.stdout.splitlines()[:3]]
    assert values == [PUMP["Temp"][0], "RUN", PUMP["Temp"][0]] and "not numbers" not in result.stderr
    assert "Nothing so far matches the section 'c/*'" in result.stderr
    assert used("false_alarm_rate") == {"a/temp": 1e-3, "a/mode": 1e-3, "b/temp": "1/30d"}
    assert used("limits") == {"a/temp": [None, 90], "a/mode": None, "b/temp": None}
    run("score", log, *config(text), "--false-alarm-rate", "1e-5", *STATE)
    assert set(used("false_alarm_rate").values()) == {1e-5} and set(used("limits").values()) == {None}


@pytest.mark.parametrize("name", ["log.csv", "log.parquet"])
def test_a_col_may_be_the_last_level_of_a_key(name):
    topics = ["pump/flow"] * (COUNT - 1) + ["pump/meter"]
    log = write(TEMP.with_columns(topic=pl.Series(topics)), name)
    assert "and no sensor" in run("score", log, "--kind", "metre=counter", *STATE, code=1).stderr
    assert len(table(run("score", log, "--kind", "meter=counter", *STATE))) == COUNT
    assert used("kind") == {"pump/flow": "auto", "pump/meter": "counter"}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('kind = "auto"\ndirection = up\n', "line 2: this is not TOML"),
        ('\n\nkind = "auto', "line 3: this is not TOML"),
        ('# rate\n\nrate = 1\nkind = "auto"', "line 3: there is no setting 'rate'"),
        ('[sensors.a]\nkind = "level"\n[sensors.b]\nkind = "meter"\n', "line 4: kind must be one of"),
        ("limits = [\n0,\n1]\n[sensors.a]\nlimits = [\n5,\n1,\n]\n", "line 5: limits must be"),
        ('[limits]\ntemp = "0:1"\nvane = "wide"', "line 3: limits must be LOW:HIGH"),
        ("[sensors.a]\n\nshared_by = 2", "line 3: shared_by is for all sensors"),
        ('\n["plant/*"]\nkind = "level"', "line 2: there is no setting 'plant/*'"),
        ('[sensors]\nkind = "level"', "line 2: a section must have a pattern"),
        ('frozen = "no"', "line 1: frozen must be true or false"),
        ("min_deviation = true", "line 1: min_deviation cannot be"),
        ("timezone = 2024-01-01", "line 1: timezone must be"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(text, said):
    assert f"plant.toml, {said}" in run("score", write(TEMP[:9]), *config(text), code=2).stderr


def test_a_frozen_baseline_stays_the_standard_until_a_newer_one_is_given():
    good = write(TEMP[:700], "good.csv")
    later = TEMP[700:].with_columns(pl.col("Temp") + 10 * (pl.int_range(800) >= 100))
    alone = MarkovDetector()
    alone.update_many(TEMP["Temp"][:700], TEMP["time"][:700])
    alone.frozen = True
    wanted = alone.update_many(later["Temp"], later["time"])
    first = run("score", write(later[:200]), "--baseline", good, "--frozen", *STATE)
    second = run("score", write(later[200:400]), "--baseline", good, *STATE)
    third = run("score", write(later[400:]), *STATE)
    assert [x for part in (first, second, third) for x in table(part)["score"]] == wanted.score.tolist()
    assert "already learned the baseline" in second.stderr
    assert "no longer fits" not in first.stderr + second.stderr and "no longer fits" in third.stderr
    assert lines("status", "state")[0]["baseline"] == "no longer fits"
    run("score", write(later[:0]), "--baseline", write(later[100:], "new.csv"), *STATE)
    assert lines("status", "state")[0]["baseline"] == "fits"
    assert "frozen changed from True to False" in run("score", "log.csv", "--no-frozen", *STATE).stderr


def test_a_sensor_with_no_baseline_learns_and_says_so():
    good = write(TEMP[:300].with_columns(sensor=pl.lit("old")), "good.csv")
    log = write(TEMP[300:].with_columns(sensor=np.resize(["old", "new"], COUNT - 300)))
    result = run("score", log, "--baseline", good, "--frozen", *STATE)
    assert "no baseline to keep for 'new'" in result.stderr and table(result)["ready"][-1]
    assert used("frozen") == {"old": True, "new": False}
    assert "has a column of keys" in run("score", write(TEMP), "--baseline", good, code=1).stderr
    other = write(PUMP.select("time", "vane"), "other.csv")
    assert "no readings under 'Temp'" in run("score", "log.csv", "--baseline", other, code=1).stderr


def test_a_report_reads_a_state_without_changing_it():
    needs.extra("plot", "plotly")
    run("score", write(TEMP[:900]), *STATE)
    before = Path("state").read_bytes()
    options = "--out", "page.html", *STATE
    assert "judged again, so alarms may differ from then: 900" in run("report", "log.csv", *options).stderr
    result = run(
        "report", write(changed(TEMP, "Temp", 910, 80.0)), *options, "--frozen", "--limits", "temp=:99"
    )
    assert "readings: 600, missing: 0, already seen: 900, sensors: 1, alarms: 1" in result.stderr
    assert "--frozen --limits temp=:99.0 --state state" in Path("page.html").read_text(encoding="utf-8")
    assert Path("state").read_bytes() == before
