"""The detector's stages against their literal definitions. These also run with the JIT off."""

import numpy as np
import pytest

from online_markov import MarkovDetector
from online_markov.detect import calibration, ranks
from online_markov.predictor import history
from tests import processes


def test_a_rank_is_minus_log_of_the_smoothed_share_above():
    cells = np.random.default_rng(0).integers(0, 20, 300)
    rank = np.zeros(1, ranks.RANK)[0]
    for cell in cells:
        ranks.count_in(rank, cell, 1.0)
    for place in (3, 12, 19, 30):
        share = np.mean(np.exp(-ranks.DECAY * np.maximum(place - cells, 0)))
        assert ranks.rarity(rank, float(place))[0] == pytest.approx(-np.log(share), rel=1e-4)


def test_calibration_finds_the_quantiles_of_an_unlike_law():
    evidence, state = (
        np.random.default_rng(1).exponential(0.9, 60_000),
        np.zeros(1, calibration.CALIBRATION)[0],
    )
    state.gaps = calibration.FIRST_GAPS
    for value in evidence:
        calibration.learn(state, value)
    for value in (0.5, 2.0, 3.0):
        assert calibration.p_value(state, value) == pytest.approx(np.exp(-value / 0.9), rel=0.3)


def test_the_history_names_the_nearest_analogue_and_the_period():
    values = np.tile(np.random.default_rng(2).standard_normal(37), 6) + 0.05 * processes.ar(0.0, 222)
    past = np.zeros(1, history.HISTORY)[0]
    for value in values:
        history.compare(past, value, 1.0, True)
        history.push(past, value)
    fading = (1 - 1 / history.SHORT) ** np.arange(100)[::-1] / history.SHORT
    assert past.short[49] == pytest.approx(fading @ np.abs(values[-100:] - values[-150:-50]), rel=1e-3)
    assert past.short_lag % 37 == past.long_lag % 37 == 0 and history.find_period(past, 0) == 37


def test_a_spike_in_one_of_two_channels():
    table = np.column_stack([processes.ar(0.5, 160, seed) for seed in (1, 2)])
    table[150, 1] = 40
    verdicts = MarkovDetector().update_many(table)
    assert np.flatnonzero(verdicts.alarm).tolist() == [150] and verdicts[150].channel == 1


@pytest.mark.slow
def test_the_period_of_a_noisy_cycle_stays_put():
    values = 3 * np.sin(np.arange(60_000) * 2 * np.pi / 288) + processes.ar(0.5, 60_000)
    detector, found = MarkovDetector(), []
    for chunk in np.split(values, 30):
        detector.update_many(chunk)
        found.append(int(detector._channels["engine"]["season"]["period"][0]))
    assert set(found[1:]) <= {287, 288, 289}
