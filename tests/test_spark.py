import datetime as dt
import os
import signal
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import online_markov
from online_markov import Fleet, MarkovDetector, TransitionDensity
from tests import needs, spark_job
from tests.fleet.feeds import interleaved
from tests.watch.rig import until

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
    del verdicts["channel"]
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
    with pytest.raises(Exception, match="the checkpoint was made with direction='both', not 'up'"):
        spark_job.stream(spark, tmp_path, model=MarkovDetector(direction="up"))


def test_a_batch_gives_the_rows_of_one_process(spark, feed, tmp_path):
    add_files(tmp_path, table(*feed).iter_slices(1000))
    got = collect(online_markov.spark.score(spark.read.parquet(str(tmp_path / "in")), band=True), "t")
    assert_frame_equal(got, in_one_process(feed, band=True), check_exact=True, check_column_order=False)


def test_late_rows_are_marked_until_the_clock_is_believed(spark, tmp_path):
    batches = [[10, 20], [15, 20, np.nan, 4e9], [30], [40], [50, 60], [55, 70]]
    numbers = iter(range(100))
    add_files(tmp_path, [table(["a"] * len(t), [next(numbers) for _ in t], t) for t in batches])
    spark_job.stream(spark, tmp_path)
    got = collect(spark.read.parquet(str(tmp_path / "out")), "x")
    wanted = [None, None, "late", None, "no time", None, "late", "late", None, None, "late", None]
    assert got["skipped"].to_list() == wanted
    assert got["alarm"].is_null().to_list() == [why is not None for why in wanted]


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
