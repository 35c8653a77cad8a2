import datetime as dt
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest

from online_markov._core.local_time import as_local_time, as_local_times, parse_timezone
from online_markov.predictor import calendar, history, scales

BERLIN = ZoneInfo("Europe/Berlin")
SPRING = dt.datetime(2024, 3, 31, 1, tzinfo=dt.UTC).timestamp()  # the clocks go from 02:00 to 03:00
DAY = 86_400.0


def test_every_form_of_time_gives_the_same_instants_and_offsets():
    seconds = SPRING + 900.0 * np.arange(-3, 3)
    aware = [dt.datetime.fromtimestamp(second, BERLIN) for second in seconds]
    naive = [time.replace(tzinfo=None) for time in aware]
    forms = [(aware, None), (pd.Series(aware), None), (pl.Series(aware), None), (seconds, BERLIN)]
    for column, zone in [*forms, (naive, BERLIN), (pd.Series(naive), BERLIN), (aware, BERLIN)]:
        times = as_local_times(column, 6, zone)
        assert times.seconds.tolist() == seconds.tolist()
        assert times.offsets.tolist() == [3_600] * 3 + [7_200] * 3
        assert [as_local_time(cell, zone) for cell in column] == list(zip(*times, strict=True))


def test_an_unknown_zone_is_named():
    with pytest.raises(ValueError, match=r"timezone must be.*Berln"):
        parse_timezone("Europe/Berln")


@pytest.mark.parametrize("interval", [600.0, 3_600.0])
def test_the_calendar_knows_the_day_and_the_weekday(interval):
    weeks, outlook = np.zeros(1, calendar.CALENDAR)[0], np.zeros(1, calendar.OUTLOOK)[0]
    sizes = np.zeros(1, scales.SCALES)[0]
    sizes.moves, sizes.step, sizes.spread = 100, 1.0, 1.0
    for time in np.arange(0, 21 * DAY, interval):
        calendar.record(weeks, sizes, time, time % DAY / 3_600 + 100 * (time // DAY % 7 == 0), 0.0)
    calendar.record(weeks, sizes, 4e9, 0.0, 0.0)  # a stray stamp costs one slot at most
    noon = 21.5 * DAY
    calendar.look_ahead(weeks, noon, outlook)
    assert calendar.expected(weeks, outlook.day, noon, interval) == pytest.approx(12)
    assert calendar.expected(weeks, outlook.week, noon, interval) == pytest.approx(112)
    assert calendar.distance_outside(weeks, outlook, 12.0, 0) == 0
    assert calendar.distance_outside(weeks, outlook, 12.0, calendar.RECENT_DAYS - 1) > 98


@pytest.mark.parametrize("count", [4, -4, 60, -60])
def test_a_splice_moves_older_readings_and_keeps_the_newest(count):
    past = np.zeros(1, history.HISTORY)[0]
    for value in range(500):
        history.push(past, value)
    history.splice(past, count, 33)
    assert [history.ago(past, lag) for lag in (1, 33, 200)] == [499, 467, 300 + count]
