import numpy as np
import pytest

from online_markov import TransitionDensity, from_bytes


@pytest.mark.parametrize(("lag", "pairs"), [(None, 18), (3, 14), ([4, 2], 12)])
def test_no_pair_of_a_spark_partition_joins_two_sensors(lag, pairs):
    arrow = pytest.importorskip("pyarrow")
    pytest.importorskip("pyspark")
    from online_markov.spark.executors import fit_partition

    batch = arrow.record_batch({"group": np.arange(20) // 10, "x": np.arange(20.0)})
    (row,) = fit_partition(TransitionDensity(lag=lag), "x", [batch])
    assert from_bytes(row["shard"][0].as_py()).n == pairs
