"""The detector's stages against their literal definitions. These also run with the JIT off."""

import numpy as np
import pytest

from online_markov import MarkovDetector
from online_markov.detect import accumulation, calibration, catalogue, head, summaries, tables
from online_markov.predictor import history, season
from tests import processes


def ranked(table, k, value, row):
    """The tail probabilities under t_n and p_n, and the head's inputs, for one value of summary `k`."""
    description, ranking = np.zeros(1, summaries.DESCRIPTION)[0], np.zeros(1, tables.RANKING)[0]
    description["values"][k] = value
    description.units[:] = 1.0
    description.classes[:] = row
    inputs = np.zeros(head.INPUTS, np.float32)
    tables.rank(table, description, ranking, inputs)
    return ranking.conditional[k], ranking.marginal[k], inputs.reshape(-1)[k :: catalogue.COUNT]


@pytest.mark.parametrize("node", [4, 9, 14, 25])
@pytest.mark.parametrize("row", [0, 3])
def test_the_tables_are_the_literal_kernel_sums(node, row):
    rng, k = np.random.default_rng(0), catalogue.OF_STEP
    classes = rng.integers(0, catalogue.CLASSES, 400)
    places = np.round(4 * rng.uniform(0, 5 + 3 * classes)) / 4
    table = np.zeros(1, tables.TABLES)[0]
    table.spread[:] = 1.0
    for place, own in zip(places, classes, strict=True):
        tables.count(table, k, place, own, 1.0)
    tails = np.exp(-np.maximum(node - places, 0))
    p_n = tails.mean()
    t_n = (tails[classes == row].sum() + tables.BACK_OFF * p_n) / (np.sum(classes == row) + tables.BACK_OFF)
    conditional, marginal, inputs = ranked(table, k, np.exp(node / tables.NODES_PER_LOG) - 2, row)
    assert (conditional, marginal) == pytest.approx((t_n, p_n), rel=2e-3)
    assert inputs[tables.CONDITIONAL] == pytest.approx(-tables.PER_NAT * np.log(t_n + 1e-9), abs=2e-3)


def test_sizes_are_measured_against_the_spread_and_a_large_step():
    table = np.zeros(1, tables.TABLES)[0]
    table.spread[:] = 1.0
    table.centre[catalogue.OF_STEP] = 0.5
    table.one_in_1000[catalogue.OF_STEP] = tables.NODES_PER_LOG * np.log(2 + 3.5)
    tables.count(table, catalogue.OF_JUMP, 3.0, 0, 1.0)
    inputs = ranked(table, catalogue.OF_JUMP, 6.0, 0)[2]
    assert inputs[tables.AGAINST_SPREAD] == pytest.approx(np.log1p(2 * 6.0), rel=1e-3)
    assert inputs[tables.AGAINST_STEP] == pytest.approx(np.log1p(2 * 6.0 / (0.5 + 3.5 + 1)), rel=1e-3)


def test_evidence_builds_up_while_it_lasts_and_no_longer():
    recent = np.zeros(1, accumulation.RECENT)[0]
    assert accumulation.accumulated(recent, -1.0) == -1.0
    for _ in range(30):
        accumulation.advance(recent, -1.0, False)
    root = np.exp(-0.5)
    total = root + 5 * root * (1 - (1 - 1 / 40) ** 30)
    assert accumulation.accumulated(recent, -1.0) == pytest.approx(2 * np.log(total))
    assert accumulation.accumulated(recent, -10.0) == -10.0
    accumulation.advance(recent, 5.0, True)
    assert accumulation.accumulated(recent, -1.0) == -1.0


def test_the_head_is_three_dense_layers():
    weights, activations = head.fitted()[0], np.zeros(1, head.ACTIVATIONS)[0]
    activations.inputs[:] = layer = np.random.default_rng(0).random(head.INPUTS)
    head.evaluate(weights, activations)
    for name in ("first", "second", "last"):
        sums = weights[name][:, :-1] @ layer + weights[name][:, -1]
        layer = np.maximum(sums, 0)
    np.testing.assert_allclose(activations.outputs, sums, rtol=1e-3, atol=1e-3)


def test_calibration_finds_the_bulk_of_an_unlike_law_and_keeps_the_tail():
    state = np.zeros(1, calibration.CALIBRATION)[0]
    state.knots = calibration.TYPICAL
    for value in np.random.default_rng(1).exponential(0.9, 40_000) - 14:
        calibration.learn(state, value, calibration.p_value(state, value), 1)
    for excess in (0.5, 2.0, 4.0):
        assert calibration.p_value(state, excess - 14) == pytest.approx(np.exp(-excess / 0.9), rel=0.3)
    assert calibration.evidence_at(state, 1e-4) > -3
    assert calibration.p_value(state, calibration.evidence_at(state, 3e-6)) == pytest.approx(3e-6)


def test_relations_are_the_least_squares_regression_on_the_other_channels():
    rng = np.random.default_rng(3)
    a, b = rng.standard_normal((2, 260))
    detector = MarkovDetector()
    detector.update_many({"a": a, "b": b, "c": 5 + 2 * a - np.roll(b, 1) + 0.01 * rng.standard_normal(260)})
    detector.score_one({"a": 1.0, "b": 0.0, "c": 0.0})
    assert detector._core.readings["implied"][2] == pytest.approx(7 - b[-1], abs=0.15)


def test_the_history_names_the_nearest_analogue_and_the_period():
    values = np.tile(np.random.default_rng(2).standard_normal(37), 6) + 0.05 * processes.ar(0.0, 222)
    past = np.zeros(1, history.HISTORY)[0]
    for value in values:
        history.compare(past, value, 1.0, True)
        history.push(past, value)
    fading = (1 - 1 / history.SHORT) ** np.arange(100)[::-1] / history.SHORT
    assert past.short[49] == pytest.approx(fading @ np.abs(values[-100:] - values[-150:-50]), rel=1e-3)
    assert past.short_lag % 37 == past.long_lag % 37 == 0 and season.find_period(past, 0) == 37


def test_a_spike_in_one_of_two_channels():
    table = np.column_stack([processes.ar(0.5, 260, seed) for seed in (1, 2)])
    table[250, 1] = 40
    verdicts = MarkovDetector().update_many(table)
    assert np.flatnonzero(verdicts.alarm).tolist() == [250] and verdicts[250].channel == 1


@pytest.mark.slow
def test_the_period_of_a_noisy_cycle_stays_put():
    values = 3 * np.sin(np.arange(60_000) * 2 * np.pi / 288) + processes.ar(0.5, 60_000)
    detector, found = MarkovDetector(), []
    for chunk in np.split(values, 30):
        detector.update_many(chunk)
        found.append(int(detector._core.channels["engine"]["season"]["period"][0]))
    assert set(found[1:]) <= {287, 288, 289}
