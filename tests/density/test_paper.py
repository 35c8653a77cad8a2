"""The grid against the paper's sums."""

import itertools

import numpy as np
import pytest

from online_markov import PowerSchedule, TransitionDensity
from tests import processes
from tests.density import literal
from tests.density.helpers import learned, replaced

VALUES = processes.simulate("bimodal", 3_000)


@pytest.mark.parametrize("bandwidth", [0.2, (0.1, 0.4), PowerSchedule(1.0, 0.3), lambda n: n**-0.2])
def test_every_past_pair_is_smoothed_with_the_current_bandwidth(bandwidth):
    model = TransitionDensity(bandwidth)
    for start, stop in itertools.pairwise((0, 5, 300, 3_000)):
        model.learn_many(VALUES[start:stop])
        assert model.n == stop - 1
        assert np.allclose(model.bandwidths, bandwidth(model.n) if callable(bandwidth) else bandwidth)
        assert literal.error(model, VALUES[:stop]) < 1e-3


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ar.5", "ar.999", "noisy-map"])
@pytest.mark.parametrize("bandwidth", ["auto", PowerSchedule(1.0, 1 / 6), PowerSchedule(8.0, 0.35)])
def test_refined_grids_stay_exact(name, bandwidth):
    values, model = processes.simulate(name, 60_000), TransitionDensity(bandwidth)
    for start, stop in itertools.pairwise((0, 2_000, 5_000, 20_000, 60_000)):
        model.learn_many(values[start:stop])
        assert literal.error(model, values[:stop]) < 5e-3
        if callable(bandwidth) and name != "ar.999":  # which reaches the memory cap
            assert np.allclose(model.bandwidths, bandwidth(model.n))


def test_a_growing_bandwidth_coarsens_the_grid():
    model = learned(VALUES, lambda n: 0.2 if n < 2_100 else 1.0)
    model.learn_many(VALUES[:1_200])
    assert model.bandwidths == (1.0, 1.0)
    assert literal.error(model, np.r_[VALUES, VALUES[:1_200]]) < 1e-3


@pytest.mark.parametrize("kernel", literal.KERNELS)
def test_kernels(kernel):
    assert literal.error(learned(VALUES, 0.25, kernel), VALUES, kernel=kernel) < 5e-3


def test_a_users_kernel_may_have_any_scale():
    model = learned(VALUES[:500], 0.25, lambda u: 7 * np.maximum(900 - u * u, 0) ** 2)
    assert literal.error(model, VALUES[:500], kernel="biweight") < 5e-3


def test_the_papers_separate_bandwidth_for_the_marginal():
    model = learned(VALUES[:1_001], PowerSchedule(1, 0.2), marginal_bandwidth=PowerSchedule(1, 0.4))
    assert literal.error(model, VALUES[:1_001], h1=1_000**-0.4) < 1e-3


def test_half_life():
    assert literal.error(learned(VALUES, 0.2, half_life=200), VALUES, last=300, half_life=200) < 1e-3


def test_lag():
    values = replaced(VALUES[:600], [7, 300], np.nan)
    model = learned(values[:2], 0.3, lag=3)
    model.learn_many(values[2:])
    assert model.n == 593
    assert literal.error(model, values, lag=3) < 1e-3
    assert model.predict_one().pdf(0.5) == model.predict_one(values[-3]).pdf(0.5)


def test_a_reading_beyond_the_lattice_still_counts_in_the_marginal():
    values = replaced(VALUES[:80], 40, 1e300)
    assert literal.error(learned(values), values) < 1e-3


def test_a_pinned_grid_counts_what_lies_outside():
    values = replaced(VALUES[:1_000], [0, 500], 1e6)
    model = learned(values, 0.2, bounds=(-6, 6), grid_size=128)
    assert (model.n, model.n_outside) == (999, 2)
    assert literal.error(model, replaced(values, [0, 500], 1e300)) < 2e-3
    assert np.isfinite(model.score_one(1e6))
    assert learned(values, 1e-3, bounds=(-6, 6), grid_size=25).bandwidths == (0.5, 0.5)


@pytest.mark.parametrize(
    "cuts", [(0, 500, 1_000), (0, 10, 3_000), (0, 2_500, 2_510), (0, 1_500, 3_000), (0, 0, 9)]
)
@pytest.mark.parametrize("settings", [{}, {"bounds": (-6, 6)}])
def test_merged_shards_give_the_sums_over_all_their_pairs(cuts, settings):
    first, second = (
        learned(VALUES[a:b], PowerSchedule(1, 0.2), **settings) for a, b in itertools.pairwise(cuts)
    )
    untouched = second.to_bytes()
    first.merge(second)
    assert second.to_bytes() == untouched
    assert np.allclose(first.bandwidths, first.n**-0.2)
    first.learn_many(VALUES[cuts[2] :][:50])
    assert literal.error(first, np.insert(VALUES[: cuts[2] + 50], cuts[1], np.nan)) < 1e-3


@pytest.mark.slow
def test_merging_grids_of_different_resolutions():
    shards = [processes.ar(0.5, 5_000, 1), 4 * processes.ar(0.5, 9_000, 2), processes.ar(0.5, 40_000, 3)]
    model = learned(shards[0]).merge(learned(shards[1])).merge(learned(shards[2]))
    assert literal.error(model, np.concatenate([np.r_[shard, np.nan] for shard in shards])) < 5e-3
    assert model.merge(model).n == 2 * 53_997


def test_queries_broadcast_and_say_where_nothing_is_known():
    model, points = learned(VALUES[:300], 0.3), np.linspace(-2, 2, 5)
    table = model.transition(points[:, None], points[None, :3])
    assert table.shape == (5, 3)
    assert table[1, 2] == model.transition(-1.0, 0)
    assert type(model.marginal(0)) is type(model.joint(0, 0)) is type(model.transition(0, 0)) is float
    assert model.marginal([50.0, np.inf]).tolist() == [0, 0]
    assert np.isnan([model.transition(50.0, 0.0), model.marginal(None), model.joint(0.0, np.nan)]).all()
    assert TransitionDensity().marginal(0.0) == 0


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ar.5", "varying-noise", "noisy-map", "bimodal"])
def test_automatic_bandwidths_are_near_the_best_in_hindsight(name):
    values, fresh = processes.simulate(name, 3_000, 1), processes.simulate(name, 3_000, 2)
    x, x_next, model = fresh[:-1:10], fresh[1::10], learned(values)
    ours = np.mean([model.predict_one(a).logpdf(b) for a, b in zip(x, x_next, strict=True)])
    pairs = itertools.product(values.std() * np.geomspace(0.015, 0.3, 4), repeat=2)
    best = np.nanmax([np.log(literal.estimates(values, x, x_next, pair)[2] + 1e-4).mean() for pair in pairs])
    assert ours > best - 0.05
