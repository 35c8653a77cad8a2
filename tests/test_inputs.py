import datetime as dt
import math
from decimal import Decimal
from fractions import Fraction
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest

from online_markov._core.inputs import as_duration, as_reading, as_readings, as_time, as_times, pick

NOON = 1_700_049_600.0  # 2023-11-15 12:00 UTC


@pytest.mark.parametrize("one", [1, 1.0, True, np.True_, np.float32(1), np.uint8(1), Decimal(1), Fraction(1)])
def test_numbers(one):
    assert type(as_reading(one)) is float
    assert (
        as_reading(one) == pick(one, None) == pick({"v": one}, None) == pick({"v": one, "w": "x"}, "v") == 1
    )


@pytest.mark.parametrize("blank", [None, math.nan, math.inf, -np.float32("inf"), pd.NA, pd.NaT, np.ma.masked])
def test_missing(blank):
    assert np.isnan([as_reading(blank), pick(blank, None), pick({"v": blank}, "v"), as_time(blank)]).all()


def test_a_dict_without_the_feature_is_missing_and_one_with_several_is_an_error():
    assert np.isnan([pick({}, None), pick({"w": 1.0}, "v")]).all()
    with pytest.raises(ValueError, match="'v', 'w'"):
        pick({"v": 1.0, "w": 2.0}, None)
    with pytest.raises(TypeError, match="feature 'v'"):
        pick({"v": "1"}, "v")


@pytest.mark.parametrize("bad", ["1", b"1", 1j, [1.0], np.timedelta64(1, "s"), dt.date(2020, 1, 1), 10**400])
def test_other_things_are_not_readings(bad):
    with pytest.raises((TypeError, ValueError), match="a reading"):
        as_reading(bad)


@pytest.mark.parametrize(
    "column",
    [
        [1, None, 0],
        np.array([1, 9, np.nan, 9, 0], np.float32)[::2],
        np.ma.array([1, 2, 0], mask=[0, 1, 0]),
        pd.Series([1, None, 0], dtype="Int64"),
        pd.Series([True, None, False], dtype="boolean"),
        pl.Series([1, None, 0]),
    ],
)
def test_columns(column):
    found = as_readings(column)
    np.testing.assert_array_equal(found, np.array([1, np.nan, 0]), strict=True)
    assert found.flags.c_contiguous and found.flags.writeable


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ([1, "a"], "item 1"),
        (5.0, "one-dimensional"),
        (np.ones((2, 2)), "shape"),
        (np.zeros(1, "M8[ns]"), "item 0"),
    ],
)
def test_bad_columns(bad, message):
    with pytest.raises((TypeError, ValueError), match=message):
        as_readings(bad)


@pytest.mark.parametrize(
    "noon",
    [
        int(NOON),
        dt.datetime(2023, 11, 15, 12),
        dt.datetime(2023, 11, 15, 13, tzinfo=ZoneInfo("Europe/Paris")),
        np.datetime64("2023-11-15T12", "ns"),
        pd.Timestamp("2023-11-15 07:00", tz="America/New_York"),
    ],
)
def test_times(noon):
    assert as_time(noon) == NOON
    for column in ([noon, None], pd.Series([noon, None])):
        np.testing.assert_array_equal(as_times(column, 2), [NOON, np.nan])


def test_zoned_polars_times_and_no_times():
    column = pl.Series([dt.datetime(2023, 11, 15, 13)]).dt.replace_time_zone("Europe/Paris")
    assert as_times(column, 1).tolist() == [NOON]
    assert np.isnan(as_times(None, 3)).sum() == 3


@pytest.mark.parametrize(
    ("bad", "message"), [([NOON * 1e3], "milliseconds"), (["noon"], "noon"), ([1, 2], "2 times")]
)
def test_bad_times(bad, message):
    with pytest.raises((TypeError, ValueError), match=message):
        as_times(bad, 1)


@pytest.mark.parametrize(
    "span", ["90min", "1.5h", " 5400 s", dt.timedelta(minutes=90), np.timedelta64(90, "m")]
)
def test_durations(span):
    assert as_duration(span) == 5_400


@pytest.mark.parametrize("bad", ["", "0s", "-1h", "1 fortnight", 60, None, dt.timedelta()])
def test_bad_durations(bad):
    with pytest.raises(ValueError, match="positive duration"):
        as_duration(bad)
