import numpy as np
import pytest

from online_markov.density.grid.counts import bin_pairs
from online_markov.density.grid.sums import TileSums
from online_markov.density.grid.tiles import MARGIN, Tiles
from online_markov.density.kernels import as_kernel
from online_markov.density.tally import TALLY

X, Y = 20 * np.random.default_rng(0).standard_normal((2, 30))


def binned(cell):
    tiles = Tiles(0.0, np.array(cell, float), 200)
    assert bin_pairs(tiles.arrays, np.array([X, Y, np.ones(len(X)), np.zeros(len(X))]), 0) == len(X)
    return tiles


def densities(tiles):
    sums = TileSums(np.zeros(1, TALLY), tiles, as_kernel("gaussian"), (8.0, 8.0))
    return np.r_[sums.of_pairs(X[:, None], Y), sums.of_states(X[:, None])]


@pytest.mark.parametrize(("axis", "wider"), [(0, (2, 1)), (1, (1, 2))])
def test_coarsening_is_exact_and_refining_undoes_it(axis, wider):
    assert np.allclose(
        densities(binned((1, 1)).coarsened(axis)), densities(binned(wider)), rtol=1e-12, atol=0
    )
    assert np.allclose(
        densities(binned(wider).refined(axis, 400)), densities(binned((1, 1))), rtol=1e-4, atol=0
    )
    assert binned(wider).refined(axis, 10) is None


def test_a_margin_accounts_for_dropped_tiles():
    tiles = binned((1, 1))
    rest = tiles.without((tiles.keys[:, 1] == 0) | (tiles.keys[:, 1] == MARGIN))
    margin = rest.keys[:, 1] == MARGIN
    kept = rest.counts[margin, :, :-1].sum() - rest.counts[margin, :, -1].sum()
    assert 0 < kept < len(X) - 1
    assert kept == pytest.approx(rest.counts[~margin].sum())
