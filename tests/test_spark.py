import datetime as dt
import os
import shutil
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import online_markov
from online_markov import Fleet, MarkovDetector, TransitionDensity
from tests import needs, spark_job
from tests.fleet.feeds import interleaved
from tests.watch.rig import until

VERDICT_COLUMNS = [
    "score",
    "p_value",
    "surprise",
    "expected",
    "low",
    "high",
    "alarm",
    "ready",
    "incident",
    "reason",
]
T = 1_699_999_200  # 2023-11-14T22:00:00Z
CLOCKS_GO_BACK = dt.datetime(2024, 10, 27, 1, tzinfo=dt.UTC).timestamp()  # in the session's zone


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    needs.extra("spark", "pyspark", "pyarrow", "pandas")
    needs.program("java")
    session = spark_job.session(tmp_path_factory.mktemp("spark"))
    yield session
    session.stop()


def table(keys, values, times):
    micros = pl.Series(np.rint(np.multiply(times, 1e6)), nan_to_null=True).cast(pl.Int64)
    x = pl.Series(values, dtype=pl.Float64, nan_to_null=True)
    return pl.DataFrame({"sensor": keys, "t": micros.cast(pl.Datetime("us", "UTC")), "x": x})


@pytest.fixture(scope="module")
def feed():
    """Four sensors, through the hour that happens twice."""
    keys, values, times = interleaved(6000, 4)
    return keys, values, times - times[3000] + CLOCKS_GO_BACK + 0.125


def in_one_process(feed, band=False):
    verdicts = Fleet().update_many(*feed, band=band).to_dict()
    verdicts = {name: verdicts[name] for name in VERDICT_COLUMNS}
    verdicts["reason"] = verdicts["reason"].tolist()
    assert verdicts["alarm"].any()
    columns = pl.DataFrame(verdicts, nan_to_null=True).with_columns(skipped=pl.lit(None, pl.String))
    return table(*feed).hstack(columns)


def collect(df, *order):
    return pl.from_arrow(df.toArrow()).sort(*order)


def add_files(folder, frames):
    """Shuffled files, which Spark will read in this order."""
    (folder / "in").mkdir(exist_ok=True)
    for number, rows in enumerate(frames, len(list((folder / "in").iterdir()))):
        rows.sample(fraction=1, shuffle=True, seed=0).write_parquet(
            path := folder / "in" / f"{number}.parquet"
        )
        os.utime(path, (1.7e9 + number,) * 2)


def test_a_killed_stream_resumes_with_the_rows_of_one_process(spark, feed, tmp_path):
    wanted = in_one_process(feed)  # first, so that the executors find the code compiled
    add_files(tmp_path, table(*feed).iter_slices(2000))
    with open(tmp_path / "log", "w") as log:
        job = subprocess.Popen(
            [sys.executable, spark_job.__file__, tmp_path], stderr=log, start_new_session=True
        )
    try:  # the second micro-batch has begun
        until(lambda: (tmp_path / "checkpoint/offsets/1").exists() or job.poll() is not None, "Spark", 300)
        assert job.poll() is None, (tmp_path / "log").read_text()[-3000:]
    finally:
        if job.poll() is None:
            os.killpg(job.pid, signal.SIGKILL)  # the driver and its executors
        job.wait()
    assert not (tmp_path / "checkpoint/commits/2").exists()
    spark_job.stream(spark, tmp_path)
    got = collect(spark.read.parquet(str(tmp_path / "out")), "t")
    assert_frame_equal(got, wanted, check_exact=True, check_column_order=False)

    add_files(tmp_path, [table(*feed)[-1]])
    with pytest.raises(Exception, match="the checkpoint has learned with period='auto', which cannot change"):
        spark_job.stream(spark, tmp_path, model=MarkovDetector(period=24))


def test_a_batch_gives_the_rows_of_one_process(spark, feed, tmp_path):
    add_files(tmp_path, table(*feed).iter_slices(1000))
    got = collect(online_markov.spark.score(spark.read.parquet(str(tmp_path / "in")), band=True), "t")
    assert_frame_equal(got, in_one_process(feed, band=True), check_exact=True, check_column_order=False)


def test_a_stream_skips_only_replays_and_rows_with_no_usable_time(spark, tmp_path):
    milliseconds = T * 1_000
    future = 4e9
    batches = [
        [(T + 10, 1, None), (T + 20, 2, None), (future, 3, None), (milliseconds, 4, "bad time")],
        [(T + 15, 5, None), (T + 20, 2, "already seen"), (T + 30, 6, None), (np.nan, 7, "no time")],
        [(T + 10, 1, "already seen"), (T + 40, 8, None), (T + 40, 8, "already seen")],
        [(milliseconds, 9, "bad time")],
    ]
    for rows in batches:
        times, values, _ = zip(*rows, strict=True)
        add_files(tmp_path, [table(["a"] * len(rows), values, times)])
    spark_job.stream(spark, tmp_path)
    got = collect(spark.read.parquet(str(tmp_path / "out")), "x")
    assert Counter(got.select("x", "skipped").rows()) == Counter(row[1:] for rows in batches for row in rows)
    assert got["alarm"].is_null().to_list() == got["skipped"].is_not_null().to_list()


def test_a_checkpoint_of_the_first_release_resumes(spark, tmp_path):
    """That release recorded the checkpoint from the first file here, with FOLDER in place of its folder."""
    values = 20 + np.arange(1_300) ** 2 % 101 / 100 + 30 * (np.arange(1_300) == 1_210)
    rows = table(["a", "b"] * 650, values, T + 30.0 * np.arange(1_300))
    add_files(tmp_path, [rows[:1_200], rows[1_200:1_250], rows[1_200:]])
    shutil.unpack_archive(Path(__file__).parent / "saved/spark-1.tar.gz", tmp_path, filter="data")
    files_read = tmp_path / "checkpoint/sources/0/0"
    files_read.write_text(files_read.read_text().replace("FOLDER", str(tmp_path)))

    batches = []
    source = spark.readStream.schema(spark_job.SCHEMA).option("maxFilesPerTrigger", 1)
    writer = online_markov.spark.score(source.parquet(str(tmp_path / "in"))).writeStream
    writer = writer.foreachBatch(lambda df, _: batches.append(collect(df, "t")))
    writer.option("checkpointLocation", str(tmp_path / "checkpoint"))
    writer.trigger(availableNow=True).start().awaitTermination()
    first, second = batches
    assert first["x"].to_list() == values[1_200:1_250].tolist()
    assert first["ready"].all() and first["alarm"][10]
    assert second["skipped"].to_list() == ["already seen"] * 50 + [None] * 50


@pytest.mark.parametrize("streaming", [False, True])
def test_a_list_of_columns_is_one_machine_for_each_key(spark, tmp_path, streaming):
    keys = ["pump", "fan"] * 1_000
    times = T + 30.0 * np.arange(2_000)
    columns = dict(zip("xy", np.random.default_rng(0).normal(size=(2, 2_000)), strict=True))
    columns["y"][1_900] += 100
    add_files(tmp_path, table(keys, columns["x"], times).with_columns(y=columns["y"]).iter_slices(1_000))
    if streaming:
        spark_job.stream(spark, tmp_path, spark_job.SCHEMA + ", y double", value=["x", "y"])
        got = collect(spark.read.parquet(str(tmp_path / "out")), "t")
    else:
        got = collect(
            online_markov.spark.score(spark.read.parquet(str(tmp_path / "in")), value=["x", "y"]), "t"
        )
    wanted = Fleet().update_many(keys, columns, times)
    for name in "score", "alarm", "channel":
        np.testing.assert_array_equal(got[name].to_numpy(), getattr(wanted, name))
    assert got.select("alarm", "channel", "y").row(1_900) == (True, "y", columns["y"][1_900])


@pytest.mark.parametrize("streaming", [False, True])
def test_kinds_and_zones_give_the_verdicts_of_one_detector(spark, tmp_path, streaming):
    count = 600
    clock_times = np.datetime64("2024-03-31T01:00", "us") + np.timedelta64(1, "m") * np.arange(-300, 300)
    clock_times[360:] += np.timedelta64(1, "h")  # the clocks go forward
    columns = {
        "vane": np.random.default_rng(0).normal(0, 5, count) % 360,
        "mode": ["RUN", "RUN", "IDLE"] * 200,
    }
    columns["mode"][10] = None
    columns["mode"][500] = "TRIP"
    columns["vane"][20] = 999
    rows = pl.DataFrame({"sensor": ["a"] * count, "t": clock_times, **columns})
    add_files(tmp_path, rows.iter_slices(400))
    model = MarkovDetector(kind={"vane": "angle", "mode": "state"}, timezone="Europe/Berlin")
    options = {"value": ["vane", "mode"], "model": model}
    if streaming:
        spark_job.stream(
            spark, tmp_path, "sensor string, t timestamp_ntz, vane double, mode string", **options
        )
        got = collect(spark.read.parquet(str(tmp_path / "out")), "t")
    else:
        df = spark.read.parquet(str(tmp_path / "in"))
        got = collect(online_markov.spark.score(df, **options), "t")
        alone = collect(online_markov.spark.score(df, value="vane", model=MarkovDetector(kind="angle")), "t")
        assert alone["skipped"].to_list() == [None] * 20 + ["bad value"] + [None] * (count - 21)
        with pytest.raises(ValueError, match="kind names 'mode'"):
            online_markov.spark.score(df, value=["vane"], model=model)
    columns["vane"][20] = np.nan
    wanted = model.update_many(columns, clock_times)
    for name in "score", "alarm", "reason":
        np.testing.assert_array_equal(got[name].to_numpy(), getattr(wanted, name))
    assert got.select("alarm", "mode").row(500) == (True, "TRIP")
    assert np.flatnonzero(got["bad_values"]).tolist() == [20]


def test_a_stream_restarts_with_new_limits_and_keeps_what_it_learned(spark, tmp_path):
    rows = table(["a"] * 300, np.random.default_rng(0).normal(size=300), T + np.arange(300.0))
    for part, limits in (rows[:200], None), (rows[200:], (50, None)):
        add_files(tmp_path, [part])
        spark_job.stream(spark, tmp_path, model=MarkovDetector(limits=limits))
    got = collect(spark.read.parquet(str(tmp_path / "out")), "t")
    assert got.select("ready", "reason").row(200) == (True, "beyond limit")


def test_json_messages_may_have_labels_and_local_times(spark):
    messages = ['{"sensor": "a", "time": "2024-07-01 12:00", "value": "RUN"}']
    messages += ['{"sensor": "a", "time": "2024-07-01T12:00Z", "value": null}']
    df = spark.createDataFrame([(text,) for text in messages], "value string")
    got = collect(online_markov.spark.parse_json(df, labels="value", timezone="Asia/Tokyo"), "time")
    hours = got["time"].dt.convert_time_zone("UTC").dt.hour()
    assert got.select(hours, "value", "problem").rows() == [(3, "RUN", None), (12, None, None)]


def test_json_messages_are_read_or_say_why_not(spark):
    def message(time=str(T), value="1.5"):
        return f'{{"id": 7, "at": {time}, "data": {{"x": {value}}}}}'

    times = [str(T * 10**digits) for digits in (0, 3, 6, 9)] + [f'"{T}"', f"{T}.0"]
    times += ['"2023-11-14T22:00:00Z"', '"2023-11-14 22:00"', '"2023-11-15T00:00:00.000+02:00"']
    values = {'"1.5"': 1.5, "15e-1": 1.5, "true": 1, '"OFF"': 0, "null": None, '"unavailable"': None}
    wanted = {message(time=time): ("7", T, 1.5, None) for time in times}
    wanted |= {message(value=text): ("7", T, value, None) for text, value in values.items()}
    wanted |= {
        message(value='"21,5"'): ("7", T, None, "no number in 'data.x'"),
        message(time='"22:00"'): ("7", None, 1.5, "no time in 'at'"),
        message(time="1e300"): ("7", None, 1.5, "no time in 'at'"),
        f'{{"id": "a", "at": {T}}}': ("a", T, None, "no field 'data.x'"),
        '{"id": ': (None, None, None, "not a JSON object"),
        "21.5": (None, None, None, "not a JSON object"),
    }
    df = spark.createDataFrame(pl.DataFrame({"value": [text.encode() for text in wanted]}).to_pandas())
    got = collect(online_markov.spark.parse_json(df, "id", "at", "data.x"), "message")
    got = got.with_columns(pl.col("at").dt.epoch("us") / 1e6)
    assert {row[-1]: row[:-1] for row in got.rows()} == wanted


@pytest.mark.parametrize(
    "time",
    [
        "timestamp_ntz'2024-03-31 00:00:00' + make_dt_interval(0, id)",  # through an hour that Berlin skips
        "date_add(date'2024-01-01', cast(id as int))",
        "if(id = 3, null, 1700000000 + id)",
    ],
)
def test_any_names_and_types_come_back_as_they_were(spark, time):
    df = spark.range(8).selectExpr("nullif(id % 2, 0) `a.b`", "'k' `c``d`", f"{time} `at`", "id `tick`")
    scored = online_markov.spark.score(df, ["a.b", "c`d"], "at", "tick")
    got, given = collect(scored, "tick"), collect(df, "tick")
    assert_frame_equal(got[given.columns], given.cast({"tick": pl.Float64}))
    assert got["skipped"].is_null().to_list() == given["at"].is_not_null().to_list()


def test_bad_columns_are_refused_before_any_job(spark):
    df = spark.range(1).selectExpr("id sensor", "id t", "id x", "'a' text", "id Score")
    for options, message in [
        ({"value": "text"}, "'text' must hold numbers"),
        ({"time": "text"}, "'text' must hold timestamps"),
        ({"value": "Score"}, "its own column 'score'"),
        ({"key": []}, "at least one column"),
        ({"value": ["x", "text"]}, "'text' must hold numbers"),
        ({"value": ["x", "x"]}, "twice"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            online_markov.spark.score(df, **options)


def test_partitions_merge_into_the_density_of_the_whole(spark, tmp_path):
    series = np.random.default_rng(0).normal(size=(6, 1000)).cumsum(axis=1) % 5
    add_files(tmp_path, [table(np.repeat(list("abcdef"), 1000), series.ravel(), np.arange(6000.0))])
    df, model = spark.read.parquet(str(tmp_path / "in")), TransitionDensity(bandwidth=0.3)
    whole = model.clone()
    for values in series:
        whole.learn_many([*values, None])
    grid = np.linspace(0, 5, 11)

    merged = online_markov.spark.fit_density(df, key="sensor", model=model)
    assert merged.n == whole.n == 6 * 999
    np.testing.assert_allclose(merged.joint(grid[:, None], grid), whole.joint(grid[:, None], grid), atol=1e-3)
    assert online_markov.spark.fit_density(df).n == 6000 - 2  # one series, cut in two


def test_a_missing_extra_names_the_install_command():
    code = "import sys, online_markov; sys.modules['pyspark'] = None; online_markov.spark"
    assert "'.[spark]'" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
