import math

import numpy as np
import pytest

from online_markov._core.settings import FixedSettings, as_count, as_positive, parse_bounds, plain_bounds


@pytest.mark.parametrize("value", [3, 3.0, np.int8(3), np.float32(3)])
def test_a_count_may_be_any_whole_number(value):
    assert type(as_count(value, "size", 10)) is int
    assert as_count(value, "size", 10) == 3


@pytest.mark.parametrize("value", [0, 11, 2.5, math.nan, math.inf, 10**400, True, "3", None])
def test_a_bad_count_is_named(value):
    with pytest.raises((TypeError, ValueError), match="size must be a whole number"):
        as_count(value, "size", 10)


@pytest.mark.parametrize("value", [0, -1.0, math.inf, None, True])
def test_a_bad_positive_number_is_named(value):
    with pytest.raises(ValueError, match="width must be a positive number"):
        as_positive(value, "width")


def test_bounds_may_be_open_at_either_end():
    assert parse_bounds(None) == parse_bounds([None, math.inf]) == (-math.inf, math.inf)
    assert parse_bounds(np.array([0, 5])) == (0.0, 5.0)
    assert plain_bounds(parse_bounds((0, None))) == (0.0, None)


@pytest.mark.parametrize("bounds", [(1, 1), (2, 1), (0, math.nan), (0, 1e308), (0,), 5, "01"])
def test_bad_bounds_are_named(bounds):
    with pytest.raises(ValueError, match="limits must be"):
        parse_bounds(bounds, "limits")


def test_a_fixed_setting_is_set_once():
    class Model(FixedSettings):
        def __init__(self, size=1):
            self.size = size
            self.count = 0

    model = Model(2)
    model.count = 1
    with pytest.raises(AttributeError, match="size is fixed"):
        model.size = 3
    assert (model.size, model.count) == (2, 1)
