"""`score` and `demo`, as a user runs them."""

import io
import json
import os
import pty
import signal
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

from online_markov import MarkovDetector
from online_markov.cli import main

COMMAND = [sys.executable, "-m", "online_markov.cli"]
TIMES = 1_700_000_000 + 60 * np.arange(1_500)
VALUES = np.random.default_rng(0).normal(20, 0.5, 1_500).round(2) + 8 * (np.arange(1_500) >= 1_000)
LINES = [f"{t},{x}\n" for t, x in zip(TIMES, VALUES, strict=True)]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, pytestconfig):
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath))
    monkeypatch.chdir(tmp_path)


def log(lines=LINES, head="timestamp,value\n", name="feed.csv"):
    with open(name, "w", encoding="utf-8") as file:
        file.writelines([head, *lines])
    return name


def score(*arguments, code=0):
    result = CliRunner().invoke(main, ["score", *arguments], catch_exceptions=False)
    assert result.exit_code == code, result.stderr
    return result


def table(result):
    return pl.read_csv(io.BytesIO(result.stdout_bytes), infer_schema_length=None)


def start(*arguments, **streams):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen([*COMMAND, "score", *arguments], text=True, bufsize=1, **pipes | streams)


def test_rows_are_the_detectors_verdicts():
    result = score(log())
    rows, verdicts = table(result), MarkovDetector().update_many(VALUES, TIMES)
    assert rows["time"][:2].to_list() == ["2023-11-14T22:13:20Z", "2023-11-14T22:14:20Z"]
    assert rows["value"].to_list() == VALUES.tolist()
    for name in "surprise", "score", "p_value", "alarm", "expected", "low", "high", "incident", "ready":
        np.testing.assert_equal(rows[name].to_numpy(), getattr(verdicts, name))
    assert rows["reason"].fill_null("").to_list() == verdicts.reason.tolist()
    assert "value 'value'; time 'timestamp'" in result.stderr
    counts = f"readings: 1,500, missing: 0, already seen: 0, sensors: 1, alarms: {verdicts.alarm.sum()}\n"
    assert result.stderr.endswith(counts)


def test_detector_options_and_wide_columns():
    name = log([f"{t},{x},{-x}\n" for t, x in zip(TIMES, VALUES, strict=True)], "time,a,b\n")
    options = "--direction", "down", "--false-alarm-rate", "1/30d", "--period", "1h", "--min-deviation", "1"
    rows = table(score(name, "--value", "a", "--value", "b", *options))
    for key, values in ("a", VALUES), ("b", -VALUES):
        alone = MarkovDetector("1/30d", "down", 1.0, "1h").update_many(values, TIMES)
        assert rows.filter(key=key).select("score", "alarm").rows() == [(v.score, v.alarm) for v in alone]


def plant(order=("a", "=b", "c"), rows=slice(None)):
    """A log of two machines, with a fault in the channel "=b" of the first."""
    noise = np.random.default_rng(1).normal(0, 1, (2, 1_500)).round(2)
    frame = pl.DataFrame({"time": TIMES, "a": noise[0], "=b": VALUES, "c": noise[1], "note": 7})
    both = [frame.with_columns(device=pl.lit("x")), frame.with_columns(pl.col("=b") % 8, device=pl.lit("y"))]
    frame = pl.concat(both).sort("time", "device")
    frame[rows].select("time", "device", *order, "note").write_csv("plant.csv")
    return frame


MACHINE = "plant.csv", "--channels", "*", "--exclude", "note"


def test_a_machine_has_the_detectors_verdicts_and_names_its_channel():
    frame = plant()
    rows = pl.read_ndjson(score(*MACHINE, "--format", "jsonl").stdout_bytes, infer_schema_length=None)
    for key in "xy":
        its = frame.filter(device=key)
        verdicts = MarkovDetector().update_many(its.select("a", "=b", "c"), TIMES)
        written = rows.filter(key=key)
        assert written.select("score", "alarm", "channel").rows() == [
            (v.score, v.alarm, v.channel) for v in verdicts
        ]
        assert written["value"].to_list() == [v.channel and its[i, v.channel] for i, v in enumerate(verdicts)]
    alarms = table(score(*MACHINE, "--alarms-only"))
    assert ("x", "'=b", VALUES[1_000]) in alarms.select("key", "channel", "value").rows()


def test_a_machine_resumes_whatever_the_order_of_its_columns():
    plant()
    whole = table(score(*MACHINE))
    plant(rows=slice(2_000))
    score(*MACHINE, "--state", "state")
    plant(("c", "a", "=b"), slice(1_000, None))
    rest = table(score(*MACHINE, "--state", "state"))
    assert rest.select("channel", "value", "score").equals(whole[2_000:].select("channel", "value", "score"))


@pytest.mark.parametrize("machine", ["a", "*"])
def test_a_state_holds_machines_or_sensors(machine):
    plant(rows=slice(20))
    score("plant.csv", "--channels", machine, "--state", "machines")
    score("plant.csv", "--value", "c", "--state", "sensors")
    assert "Give --channels" in score("plant.csv", "--value", "c", "--state", "machines", code=1).stderr
    assert "Give --value" in score("plant.csv", "--channels", machine, "--state", "sensors", code=1).stderr


def test_alarms_only_as_json_lines():
    result = score(log(), "--alarms-only", "--format", "jsonl", "--fail-on-alarm", code=3)
    rows = [json.loads(line) for line in result.stdout.splitlines()]
    assert all(row["alarm"] and row["reason"] for row in rows)
    assert VALUES[1_000] in [row["value"] for row in rows]
    quiet = score(log(LINES[:50]), "--alarms-only", "--fail-on-alarm")
    assert quiet.stdout.startswith("time,value,") and quiet.stdout.count("\n") == 1


def test_times_keep_their_meaning():
    def written(*stamps):
        return table(score(log([f"{stamp},1\n" for stamp in stamps])))["time"].to_list()

    assert written("2024-03-31 02:30", "2024-03-31 02:30:00.257") == [
        "2024-03-31T02:30:00",
        "2024-03-31T02:30:00.257",
    ]
    assert written("2024-03-31T02:30:00+02:00") == ["2024-03-31T00:30:00Z"]
    assert table(score(log(["1\n"], "value\n")))["time"].to_list() == [None]


def test_names_stay_text():
    names = ["=1+1", "@a", "-b", "+c", 'd,"e"', "f=g"]
    name = log(['1,"{}",2\n'.format(name.replace('"', '""')) for name in names], "time,sensor,value\n")
    assert table(score(name))["key"].to_list() == ["'=1+1", "'@a", "'-b", "'+c", 'd,"e"', "f=g"]
    assert [json.loads(row)["key"] for row in score(name, "--format", "jsonl").stdout.splitlines()] == names


def test_resuming_in_mid_incident():
    whole = score(log(), "--format", "jsonl").stdout
    assert json.loads(whole.splitlines()[1_002])["incident"]
    parts = LINES[:1_002], [], LINES[1_002:1_200], LINES[900:1_300], LINES, LINES
    results = [score(log(part), "--state", "state", "--format", "jsonl") for part in parts]
    assert "".join(result.stdout for result in results) == whole
    assert "already seen: 1,500" in results[-1].stderr


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("keyed", [True, False])
def test_a_sensor_keeps_its_detector_when_columns_are_added_or_dropped(keyed, timed):
    lines = [f"{t},pump,{x},{-x}\n" for t, x in zip(TIMES, VALUES, strict=True)]
    options = "--key", "unit" if keyed else "none", "--time", "time" if timed else "none"
    prefix = "pump/" if keyed else ""

    def run(rows, *columns, state="state"):
        values = [word for column in columns for word in ("--value", column)]
        return table(score(log(lines[:rows], "time,unit,temp,flow\n"), *options, *values, "--state", state))

    temp, flow = (run(1_500, column, state=column)["score"].to_list() for column in ("temp", "flow"))
    run(500, "temp")
    both = run(900, "flow", "temp")
    assert both.filter(key=prefix + "temp")["score"].to_list() == temp[500:900]
    assert both.filter(key=prefix + "flow")["score"].to_list() == flow[:900]
    assert run(1_500, "flow")["score"].to_list() == flow[900:]
    assert run(1_500, "temp")["score"].to_list() == temp[900:]


@pytest.mark.parametrize("options", [("--value", "2", "--value", "3"), ("--channels", "*")])
def test_a_column_keeps_its_detector_when_its_letter_case_changes(options):
    lines = [f"{t},{x},{-x}\n" for t, x in zip(TIMES, VALUES, strict=True)]
    whole = table(score(log(lines, "time,temp,flow\n"), *options))
    first = table(score(log(lines[:700], "time,temp,flow\n"), *options, "--state", "state"))
    rest = table(score(log(lines[500:], "TIME,TEMP,Flow\n"), *options, "--state", "state"))
    assert [*first["score"], *rest["score"]] == whole["score"].to_list()


def test_a_column_with_no_name_keeps_its_detector_too():
    name = log([f"{t},{x},{-x}\n" for t, x in zip(TIMES, VALUES, strict=True)], head="")
    options = "--time", "1", "--value", "2", "--state", "state"
    score(name, *options)
    assert table(score(name, *options, "--value", "3"))["key"].to_list() == [3] * 1_500


def test_a_state_keeps_its_settings_and_its_column():
    score(log(LINES[:9]), "--state", "state", "--direction", "up")
    score(log(head="Timestamp,VALUE\n"), "--state", "state")
    assert "direction changed from 'up' to" in score(log(), "--state", "state", "--direction", "down").stderr
    assert "learned the column 'value'" in score(log(head="time,flow\n"), "--state", "state", code=1).stderr


@pytest.mark.parametrize(
    ("arguments", "code", "said"),
    [
        ("absent.csv", 1, "absent.csv: No such file"),
        ("feed.csv --value flow", 1, "no column 'flow'"),
        ("feed.csv --state feed.csv", 1, "not an online_markov store"),
        ("feed.csv --state absent/state", 1, "writable folder"),
        ("feed.csv --time none --value value --false-alarm-rate 1/d", 1, "needs times"),
        ("words.csv --value value", 1, "no readings"),
        ("wide.csv --channels *", 1, "cannot be one machine"),
        (".", 1, "only Parquet"),
        ("feed.csv --false-alarm-rate 2", 2, "false_alarm_rate"),
        ("feed.csv --period soon", 2, "period"),
        ("feed.csv --encoding hex", 2, "not a known text encoding"),
        ("feed.csv --encoding utf-16", 1, "utf-16"),
        ("feed.csv --delimiter ab", 2, "one character"),
    ],
)
def test_mistakes(arguments, code, said):
    log()
    log(["1700000000,high\n"], name="words.csv")
    log(["1," * 2_000 + "1\n"], "time" + "".join(f",c{i}" for i in range(2_000)) + "\n", "wide.csv")
    assert said in score(*arguments.split(), code=code).stderr


def test_stdin_is_answered_line_by_line_and_a_signal_loses_nothing():
    whole = score(log(), "--format", "jsonl").stdout
    with start("-", "--state", "state", "--format", "jsonl") as process:
        process.stdin.write("timestamp,value\n")
        answers = ""
        for line in LINES[:200]:
            process.stdin.write(line)
            answers += process.stdout.readline()
        assert "in use" in score(log(), "--state", "state", code=1).stderr
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 143
        assert "readings: 200," in process.stderr.read()
    assert answers + score(log(), "--state", "state", "--format", "jsonl").stdout == whole


def test_a_closed_pipe_is_quiet():
    with start(log(LINES * 4)) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.wait() == 141
        assert "Error" not in process.stderr.read()


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")
def test_a_full_disk_is_an_error_and_saves_nothing():
    with open("/dev/full", "w") as full, start(log(LINES[:9]), "--state", "state", stdout=full) as process:
        assert process.wait() == 1
        assert process.stderr.read().endswith("Error: No space left on device\n")
    assert len(table(score(log(LINES[:9]), "--state", "state"))) == 9


def test_progress_shows_on_a_terminal():
    ours, theirs = pty.openpty()
    name = log([line.replace("\n", "," + "x" * 3_000 + "\n") for line in LINES], "time,value,note\n")
    with start(name, stdout=subprocess.DEVNULL, stderr=theirs) as process:
        assert process.wait() == 0
    os.close(theirs)
    with open(ours, "rb", buffering=0) as terminal:
        assert b"100%" in terminal.read(10_000)


def test_help_loads_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "score", "--help"], capture_output=True, text=True
    )
    assert "Examples:" in done.stdout
    assert not {"numba", "numpy", "polars"} & set(done.stderr.split())


def test_compiling_is_announced_once():
    code = "import numba, online_markov.cli.running; [numba.njit(lambda: 1)() for _ in 'ab']"
    env = os.environ | {"NUMBA_DISABLE_JIT": "0"}
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env=env)
    assert done.stderr.count("Compiling") == 1


def test_demo():
    done = subprocess.run([*COMMAND, "demo"], capture_output=True, text=True, check=True)
    assert "1,268 hourly readings" in done.stdout
    alarms = {line.split()[0]: line for line in done.stdout.splitlines() if line.startswith("  2022-")}
    for day in ("2022-03-29", "2022-04-27"):  # the two drops that come after the warm-up
        low, high = map(float, alarms[day].split()[3:6:2])
        assert 98 < low < high < 112 and alarms[day].endswith("level shift")
    assert len(alarms) <= 3  # the third may be the documented peak
