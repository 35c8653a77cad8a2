"""The session and streaming job of test_spark.py, which also runs this as a program in order to kill it."""

import os
import sys
from pathlib import Path

SCHEMA = "sensor string, t timestamp, x double"
SHORT_LIVED = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"  # six JVMs would spend most of their time compiling


def session(folder):
    from pyspark.sql import SparkSession

    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    settings = {
        "spark.master": "local-cluster[2,1,1024]",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.master.rest.enabled": "false",
        "spark.local.dir": str(folder / "scratch"),
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
        "spark.sql.session.timeZone": "Europe/Berlin",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.adaptive.enabled": "false",  # which would put such small data into one partition
        "spark.sql.execution.arrow.maxRecordsPerBatch": "100",  # so that a key's rows come in pieces
        "spark.sql.codegen.wholeStage": "false",
        "spark.driver.extraJavaOptions": SHORT_LIVED,
        "spark.executor.extraJavaOptions": SHORT_LIVED,
        "spark.executorEnv.PYTHONPATH": str(Path(__file__).parents[1]),
    }
    return SparkSession.builder.config(map=settings).getOrCreate()


def stream(spark, folder, schema=SCHEMA, **options):
    """Score the files in `folder/in` that are new, one a micro-batch, into `folder/out`."""
    from online_markov.spark import score

    rows = spark.readStream.schema(schema).option("maxFilesPerTrigger", 1).parquet(str(folder / "in"))
    writer = score(rows, **options).writeStream.option("checkpointLocation", str(folder / "checkpoint"))
    writer.trigger(availableNow=True).start(str(folder / "out"), "parquet").awaitTermination()


if __name__ == "__main__":
    stream(session(Path(sys.argv[1])), Path(sys.argv[1]))
