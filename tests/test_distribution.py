import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from online_markov import Distribution

LAW = stats.gumbel_r(3.0, 2.0)


class Gumbel(Distribution):
    __slots__ = ()
    mean = LAW.mean()
    _logpdf, _cdf, _ppf = map(staticmethod, (LAW.logpdf, LAW.cdf, LAW.ppf))


@pytest.mark.parametrize("method", ["pdf", "logpdf", "cdf", "ppf"])
def test_numbers_give_floats_and_arrays_keep_their_shape(method):
    ours, theirs = getattr(Gumbel(), method), getattr(LAW, method)
    for x in (0.25, np.float32(0.25), np.array(0.25), 1):
        assert type(ours(x)) is float
        assert ours(x) == pytest.approx(theirs(float(x)))
    for x in ([0.1, 0.2], np.full((2, 3), 0.5).T, pd.Series([0.3]), []):
        np.testing.assert_allclose(ours(x), theirs(x), strict=True)
    assert math.isnan(ours(None))
    np.testing.assert_allclose(ours([0.5, None, math.nan]), [theirs(0.5), math.nan, math.nan])
    with pytest.raises(TypeError, match="'a'"):
        ours([0.5, "a"])


def test_ends():
    ends = [-math.inf, math.inf]
    assert Gumbel().pdf(ends).tolist() == [0, 0]
    assert Gumbel().cdf(ends).tolist() == [0, 1]
    assert Gumbel().ppf([0, 1]).tolist() == ends


def test_summaries():
    assert Gumbel().mode == pytest.approx(3.0, abs=1e-3)
    assert Gumbel().interval(0.9) == pytest.approx(LAW.interval(0.9))
    assert "median=3.73" in repr(Gumbel())
    assert not hasattr(Gumbel(), "__dict__")


def test_samples_are_seeded_and_follow_the_law():
    assert type(Gumbel().sample()) is float
    assert np.array_equal(Gumbel().sample((2, 3), seed=1), Gumbel().sample((2, 3), seed=1))
    assert stats.kstest(Gumbel().sample(2_000, seed=1), LAW.cdf).pvalue > 0.01


@pytest.mark.parametrize(
    ("method", "bad"), [("ppf", 1.5), ("interval", 95), ("interval", None), ("sample", -1)]
)
def test_bad_arguments_are_named(method, bad):
    with pytest.raises(ValueError, match=str(bad)):
        getattr(Gumbel(), method)(bad)
