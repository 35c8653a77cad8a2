"""Intervals, the paper's theorems, the chain and the Markov check, against known processes."""

import functools
import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from online_markov import TransitionDensity, check_markov
from tests import processes
from tests.density.helpers import learned, replaced

POINTS = np.linspace(-4, 4, 81)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("phi", "shards", "settings"),
    [(0.5, 1, {}), (0.95, 1, {}), (0.95, 1, {"half_life": 1_500}), (0.95, 2, {})],
)
def test_intervals_cover_the_true_densities(phi, shards, settings):
    x = np.repeat([0.0, 1.0, -1.5], 3)
    x_next = phi * x + np.sqrt(1 - phi**2) * np.tile([0.0, 1.0, -1.5], 3)
    p, t, hits = processes.gauss(x), processes.ar_transition(phi, x, x_next), []
    for seed in range(80):
        parts = np.array_split(processes.ar(phi, 6_000, seed), shards)
        model = functools.reduce(TransitionDensity.merge, (learned(part, **settings) for part in parts))
        bands = (
            model.marginal_interval(x),
            model.joint_interval(x, x_next),
            model.transition_interval(x, x_next),
        )
        hits.append([(low <= f) & (f <= high) for (low, high), f in zip(bands, (p, p * t, t), strict=True)])
    covered = np.mean(hits, axis=(0, 2))
    assert ((covered > 0.89) & (covered < 0.99)).all()


def test_intervals_nest_and_admit_ignorance():
    model = learned(processes.ar(0.5, 500), 0.3)
    for interval in (
        model.joint_interval,
        model.transition_interval,
        lambda x, _, level: model.marginal_interval(x, level),
    ):
        (low, high), (lower, higher) = interval(0.0, 0.0, 0.5), interval(0.0, 0.0, 0.99)
        assert 0 < lower < low < high < higher
        assert np.isnan(interval(None, 0.0, 0.9)).all()
    assert model.transition_interval(99.0, 0.0) == TransitionDensity().marginal_interval(0.0) == (0, np.inf)
    low, high = model.marginal_interval(99.0)
    assert low == 0 < high < 0.02
    assert model.joint_interval([[0.0], [1.0]], [0.0, 1.0, 2.0])[0].shape == (2, 3)


def test_standard_errors_are_those_of_the_theorems():
    values, roughness, n, h1, h2 = processes.ar(0.5, 501), 0.5 / np.sqrt(np.pi), 500, 0.09, 0.3
    model = learned(values, h2, marginal_bandwidth=h1)
    p, q = model.marginal(0.0), model.joint(0.0, 0.5)
    first, second = p * roughness, q * roughness**2
    assert model.marginal_standard_error(0.0) == pytest.approx(np.sqrt(first / (n * h1)), rel=1e-3)
    assert model.joint_standard_error(0.0, 0.5) == pytest.approx(np.sqrt(second / (n * h2**2)), rel=1e-3)
    third = (second + (q / p) ** 2 * first) / p**2
    assert model.transition_standard_error(0.0, 0.5) == pytest.approx(np.sqrt(third / (n * h1)), rel=1e-3)


@pytest.mark.slow
def test_the_theorems_hold_in_simulation():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "reproduce_roussas.py"))
    sizes = np.array([250, 2_000, 16_000])
    found = np.array([example["consistency_run"](seed, sizes) for seed in range(100)])
    errors = found - example["TRUTH"]
    assert (np.abs(errors.mean(axis=0))[-1, :2] < np.abs(errors.mean(axis=0))[0, :2] / 2).all()  # 2.2
    slopes = np.polyfit(np.log(sizes), np.log((errors**2).mean(axis=0)), 1)[0]
    assert np.allclose(slopes, -2 / 3, atol=0.15)  # 3.1 and its corollary
    runs = np.array([example["normality_run"](seed, 2_000) for seed in range(150)])
    for z in example["standardised"](runs).T:  # 4.1 to 4.3
        assert stats.shapiro(z).pvalue > 0.005
        assert 0.75 < z.std() < 1.15


@pytest.mark.slow
@pytest.mark.parametrize("phi", [0.5, 0.95])
def test_dynamics_agree_with_closed_forms(phi):
    values = processes.ar(phi, 300_000)
    model, sd = learned(values), np.sqrt(1 - phi**2)
    chain = model.chain()
    for steps in (1, 3, 20, 10**6):
        want = processes.ar_transition(phi, 1.0, POINTS, steps)
        assert np.abs(chain.transition(1.0, POINTS, steps) - want).max() < 0.05 * want.max()
    assert np.abs(chain.stationary(POINTS) - processes.gauss(POINTS)).max() < 0.015
    want = processes.ar_transition(phi, 1.0, POINTS, 3)
    assert np.abs(learned(values, lag=3).transition(1.0, POINTS) - want).max() < 0.06 * want.max()
    assert np.allclose(model.conditional_mean([-1, 0, 1]), [-phi, 0, phi], atol=0.03)
    assert np.allclose(model.conditional_variance([-1, 0, 1]), sd**2, rtol=0.08)

    rng, x, crossed = np.random.default_rng(0), np.zeros(50_000), False
    for _ in range(10):
        x = phi * x + sd * rng.standard_normal(len(x))
        crossed |= x > 1.2
    for level in (1.2, -1.2):
        assert chain.crossing_probability(level, 10, x=0.0) == pytest.approx(crossed.mean(), abs=0.02)
    paths = chain.simulate(10, x=0.0, paths=20_000, seed=1)
    assert (paths > 1.2).any(axis=1).mean() == pytest.approx(crossed.mean(), abs=0.025)
    assert paths[:, -1].std() == pytest.approx(x.std(), rel=0.05)


def test_the_chain_is_a_value_that_agrees_with_t_n():
    model = learned(processes.ar(0.5, 300), 1.0)
    chain, expected = model.chain(), model.transition([[0.3], [1.0]], [-0.2, 0.6])
    model.learn_many([50.0, 51.0])
    assert np.allclose(chain.matrix.sum(axis=1), 1)
    assert np.allclose(chain.transition([[0.3], [1.0]], [-0.2, 0.6]), expected, rtol=0.03)
    assert np.array_equal(chain.simulate(5, seed=1), chain.simulate(5, seed=1))
    assert np.isnan([chain.transition(50.0, 0.0), chain.crossing_probability(1, 5, 50.0)]).all()
    assert chain.stationary(50.0) == chain.transition(0.0, 50.0, 2) == chain.crossing_probability(50, 5) == 0
    assert np.isnan(model.conditional_mean([-99.0, None])).all()
    for call, message in [
        (lambda: chain.simulate(5, x=50.0), "near a learned"),
        (lambda: chain.transition(0, 0, steps=0), "steps"),
        (lambda: chain.crossing_probability(None, 1), "level"),
        (TransitionDensity().chain, "no pair"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.slow
def test_the_markov_check_has_its_size_and_power():
    def rejected(draw, runs):
        return np.mean([check_markov(draw(seed)).p_value < 0.05 for seed in range(runs)])

    assert 0.02 < rejected(lambda seed: processes.ar([0.0, 0.5, 0.99][seed % 3], 5_000, seed), 150) < 0.09
    assert rejected(lambda seed: processes.simulate("threshold", 5_000, seed), 40) <= 0.15
    assert rejected(lambda seed: np.cumsum(np.random.default_rng(seed).poisson(2, 5_000)), 40) <= 0.15
    assert rejected(lambda seed: processes.ar((0.5, 0.15), 5_000, seed), 20) >= 0.9


@pytest.mark.slow
def test_the_markov_check_finds_the_order():
    def passes(values):
        return [check_markov(values, order).p_value > 0.01 for order in (1, 2, 3)]

    assert passes(processes.second_order(5_000)) == [False, True, True]
    assert passes(processes.ar((1.9, -0.95), 5_000)) == [False, True, True]
    assert passes(processes.ar((0.5, 0.1, 0.15), 5_000)) == [False, False, True]
    p_values = [check_markov(processes.second_order(1_000, seed), 2).p_value for seed in range(60)]
    assert stats.kstest(p_values, "uniform").pvalue > 0.01
    with pytest.raises(ValueError, match="order"):
        check_markov(processes.second_order(1_000), 4)


@pytest.mark.parametrize("order", [1, 2])
def test_the_markov_check_on_awkward_feeds(order):
    values = processes.ar((0.2, 0.3, 0.3), 1_000)
    damaged = replaced(replaced(values, 5, 1.7e308), slice(None, None, 50), np.nan)
    assert check_markov(damaged, order).p_value < 1e-6
    assert check_markov(values * 2.0**-900, order) == check_markov(values, order)
    assert check_markov(np.ones(500), order).p_value == check_markov(np.arange(500) % 2, order).p_value == 1
    with pytest.raises(ValueError, match=f"{200 * order} runs"):
        check_markov([1.0, 2.0], order)
