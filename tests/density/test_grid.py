import numpy as np
import pytest

from online_markov.density.grid.smooth import batch_sums, pair_sums
from online_markov.density.grid.tiles import MARGIN, Tiles
from online_markov.density.kernels import as_kernel
from online_markov.density.tally import ENTRY, TALLY, bin_entries

X, Y = 20 * np.random.default_rng(0).standard_normal((2, 30))


def binned(cell):
    tiles, tally, entries = (
        Tiles(0.0, np.array(cell, float), 200),
        np.zeros(1, TALLY),
        np.zeros(len(X), ENTRY),
    )
    tally["low"], tally["high"] = -np.inf, np.inf
    entries["x"], entries["y"], entries["weight"] = X, Y, 1.0
    assert bin_entries(tally, tiles.arrays, entries) == len(X)
    return tiles


def densities(tiles, h=8.0):
    taps_x, taps_y = map(as_kernel("gaussian").taps, h / tiles.cell)
    joint = pair_sums(tiles.arrays, X, Y, taps_x, taps_y) / tiles.cell.prod()
    return np.r_[joint, batch_sums(tiles.arrays, X, taps_x).sum(axis=1) / tiles.cell[0]]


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
