"""States of several values, against the literal sums and known processes."""

import functools
import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal

from online_markov import PowerSchedule, TransitionDensity, from_bytes
from tests import processes
from tests.density import literal
from tests.density.helpers import learned, replaced, scores

pytestmark = pytest.mark.slow

VALUES = processes.second_order(60_000)
FRESH = processes.second_order(2_000, seed=1)
TOLERANCE = 0.01  # of the peak


def error(model, values, **settings):
    return literal.error_given(model, *literal.lagged(values, model.lag), **settings)


def excess(model):
    """How many nats a reading the model loses against the true law."""
    truth = processes.second_order_transition(*literal.lagged(FRESH, [1, 2]))
    return model.score_many(FRESH)[3:].mean() + np.log(truth[1:]).mean()


@pytest.mark.parametrize("lag", [[1, 2], [5, 1], [1, 2, 3]])
@pytest.mark.parametrize("bandwidth", ["auto", 0.25, PowerSchedule(1.5, 0.2)])
def test_every_past_pair_is_smoothed_with_the_current_bandwidth(lag, bandwidth):
    model = TransitionDensity(bandwidth, lag=lag)
    for start, stop in itertools.pairwise((0, 20, 2_000, 20_000)):
        model.learn_many(VALUES[start:stop])
        assert model.n == stop - max(lag)
        assert error(model, VALUES[:stop]) < TOLERANCE
        if bandwidth != "auto":
            assert np.allclose(model.bandwidths, bandwidth(model.n) if callable(bandwidth) else bandwidth)


@pytest.mark.parametrize("kernel", literal.KERNELS)
def test_kernels_and_a_bandwidth_for_each_axis(kernel):
    model = learned(VALUES[:10_000], (0.2, 0.4, 0.3), kernel, lag=[1, 2])
    assert model.bandwidths == (0.2, 0.4, 0.3)
    assert error(model, VALUES[:10_000], kernel=kernel) < TOLERANCE


def test_half_life():
    model = learned(VALUES[:6_000], 0.3, half_life=300, lag=[1, 2])
    assert error(model, VALUES[:6_000], last=300, weights=2 ** (np.arange(5_998) / 300)) < TOLERANCE


def test_the_papers_separate_bandwidth_for_the_marginal():
    model = learned(VALUES[:3_000], 0.3, marginal_bandwidth=(0.2, 0.25), lag=[1, 2])
    x, x_next = np.array([[0.5, -0.3]]), np.array([1.0])
    p = literal.estimates_given(*literal.lagged(VALUES[:3_000], [1, 2]), x, x_next, (0.2, 0.25, 1))[0]
    assert model.marginal(x) == pytest.approx(p, rel=TOLERANCE)
    assert model.transition(x, x_next) == pytest.approx(model.joint(x, x_next) / p, rel=TOLERANCE)


@pytest.mark.parametrize("cuts", [(0, 500, 1_000), (0, 10, 5_000), (0, 5_000, 5_010), (0, 3_000, 30_000)])
def test_merged_shards_give_the_sums_over_all_their_pairs(cuts):
    first, second = (learned(VALUES[a:b], lag=[1, 2]) for a, b in itertools.pairwise(cuts))
    first = from_bytes(first.merge(second).to_bytes())
    first.learn_many(VALUES[cuts[2] :][:50])
    assert error(first, np.insert(VALUES[: cuts[2] + 50], cuts[1], [np.nan] * 2)) < TOLERANCE


def test_two_lags_come_near_the_truth_where_one_cannot():
    assert excess(learned(VALUES, lag=[1, 2])) < 0.04
    assert excess(learned(VALUES)) > 0.3


def test_lags_and_features_in_unlike_units():
    load, door = processes.ar(0.9, 5_000), np.arange(5_000) // 7 % 2
    heat = [0.0]
    for push in (load - door + processes.ar(0.0, 5_000, 1) / 4)[1:].tolist():
        heat.append(heat[-1] / 2 + push)
    frame = pd.DataFrame({"heat": heat, "load": 1e-9 * load, "door": door.astype(bool)})
    settings = {"on": "heat", "given": ["load", "door"], "lag": 1}
    model = learned(frame, **settings)

    states = np.column_stack([heat[:-1], frame["load"][1:], door[1:]])
    assert literal.error_given(model, states, np.array(heat[1:])) < TOLERANCE
    assert model.conditional_mean([[0.0, 0.5e-9, 1], [0.0, 0.0, 0]]) == pytest.approx([-0.5, 0], abs=0.15)
    now = {"load": 1e-9, "door": False}
    assert model.predict_one(now).mean == model.predict_one([heat[-1], 1e-9, 0]).mean
    with pytest.raises(ValueError, match="pass them"):
        model.predict_one()

    by_row = TransitionDensity(**settings)
    scores(by_row, frame[:300].to_dict("records"))
    assert from_bytes(by_row.to_bytes()).to_bytes() == learned(frame[:300], **settings).to_bytes()


def test_the_last_axis_holds_the_state():
    model = learned(VALUES[:500], lag=[1, 2])
    table = model.transition([[[0.5, -0.3]], [[0.0, 0.0]]], [0.0, 0.5, 1.0])
    assert table.shape == (2, 3)
    assert table[0, 2] == model.transition([0.5, -0.3], 1.0)
    assert np.isnan(
        [model.marginal([0.0, None]), model.joint([0, 0], None), model.transition([99, 0], 0)]
    ).all()
    assert model.predict_one().mean == model.predict_one(VALUES[[499, 498]]).mean
    assert model.predict_one({"v": 1.0}).mean == model.predict_one([1.0, VALUES[499]]).mean
    for call in (model.marginal, model.predict_one):
        for x in (0.0, [0.0, 0.0, 0.0]):
            with pytest.raises(ValueError, match="2 values"):
                call(x)
    for call in (model.chain, model.plot):
        with pytest.raises(ValueError, match="one value"):
            call()
    assert learned(VALUES[:500], lag=[1]).transition([[0.0], [1.0]], [0.0, 1.0]).shape == (2,)


def test_a_missing_value_of_the_state_is_averaged_over():
    points = np.linspace(-2, 3, 11)
    both = learned(VALUES[:5_000], 0.25, lag=[1, 2]).predict_one([0.5, None])
    assert np.allclose(
        both.pdf(points), learned(VALUES[1:5_000], 0.25).predict_one(0.5).pdf(points), atol=3e-3
    )


def test_the_score_is_the_log_of_the_prediction():
    model = learned(VALUES[:20_000], lag=[1, 2])
    for x in VALUES[20_000:20_100].tolist():
        assert model.score_one(x) == pytest.approx(-model.predict_one().logpdf(x), abs=0.01)
        model.learn_one(x)


@pytest.mark.parametrize(("unit", "offset"), [(1e-300, 0.0), (1e-3, 1e9), (1e298, -1e3)])
def test_units_and_offset_do_not_matter(unit, offset):
    model = learned((VALUES[:3_000] + offset) * unit, lag=[1, 2])
    found = model.score_many((FRESH + offset) * unit).mean() - np.log(unit)
    assert found == pytest.approx(learned(VALUES[:3_000], lag=[1, 2]).score_many(FRESH).mean(), abs=0.01)


@pytest.mark.parametrize(
    "values",
    [
        replaced(VALUES[:20_000], [0, 3, 2_500], [65_535.0, -1.7e308, 1e300]),
        np.r_[np.full(50_000, 5.0), VALUES[:20_000]],
        replaced(VALUES, slice(None, None, 50), np.random.default_rng(0).uniform(0, 65_535, 1_200)),
    ],
    ids=["wild readings", "a constant start", "steady garbage"],
)
def test_bad_stretches_do_no_lasting_harm(values):
    assert excess(learned(values, lag=[1, 2], max_memory=1_500_000)) < 0.08


@pytest.mark.parametrize("old", [VALUES * 1e-6, VALUES * 1e4, np.arange(6e4)])
def test_a_half_life_forgets_an_old_regime(old):
    assert excess(learned(np.r_[old[:20_000], VALUES[:30_000]], lag=[1, 2], half_life=1_000)) < 0.2


@pytest.mark.parametrize(
    "values", [VALUES, np.arange(1e5), 1.7e308 * np.sin(np.arange(2e4) ** 2), np.exp(3 * VALUES)]
)
def test_the_memory_cap_holds(values):
    model = TransitionDensity(lag=[1, 2, 3], max_memory=10**6)
    for chunk in np.array_split(values, 10):
        model.learn_many(chunk)
        assert np.isfinite(model.score_one(values[-1]))
        assert model._raw_memory_usage <= 10**6
    if values is VALUES:
        assert error(model, values) < 2 * TOLERANCE


@pytest.mark.parametrize(("phi", "shards"), [((0.5, 0.2), 1), ((1.2, -0.25), 2)])
def test_intervals_cover_the_true_densities(phi, shards):
    covariance = processes.ar_covariance(phi, 3)
    points = np.array(list(itertools.product([-1.0, 0.5], repeat=3))) @ np.linalg.cholesky(covariance).T
    x, x_next = points[:, 1::-1], points[:, 2]
    p, q = multivariate_normal(cov=covariance[:2, :2]).pdf(x), multivariate_normal(cov=covariance).pdf(points)
    hits = []
    for seed in range(30):
        parts = np.array_split(processes.ar(phi, 6_000, seed), shards)
        model = functools.reduce(TransitionDensity.merge, (learned(part, lag=[1, 2]) for part in parts))
        bands = (
            model.marginal_interval(x),
            model.joint_interval(x, x_next),
            model.transition_interval(x, x_next),
        )
        hits.append([(low <= f) & (f <= high) for (low, high), f in zip(bands, (p, q, q / p), strict=True)])
    covered = np.mean(hits, axis=(0, 2))
    assert 0.89 < covered.min() <= covered.max() < 0.995
