"""The vectorized counts, against the plain way to get each."""

import numpy as np
import pytest

from streamdrift.sketches.bins import BINS, count
from streamdrift.sketches.cells import count_pairs, look_up


@pytest.mark.parametrize("rows", [0, 1, 64, 65, 1_500])
@pytest.mark.parametrize("heaviest", [None, 2, 10**9])
def test_pairs_are_counted_with_their_weights_and_without_cells_past_the_side(rows, heaviest):
    rng, side = np.random.default_rng(rows), 3
    cells, pairs = rng.integers(0, side + 1, (4, rows), np.uint8), np.array([[0, 3, 1], [1, 2, 1]])
    weights = heaviest and rng.integers(1, heaviest + 1, rows)
    tables = count_pairs(cells, side, pairs, weights)
    for at, pair in enumerate(pairs.T):
        expected = np.zeros((side + 1, side + 1), np.int64)
        np.add.at(expected, tuple(cells[pair]), 1 if weights is None else weights)
        assert (tables[..., at] == expected[:side, :side]).all()


@pytest.mark.parametrize("shape", [(0, 5), (3, 0), (700, 2), (20, 10_000), (2, 70_000)])
def test_bins_are_counted_and_looked_up_for_any_shape(shape):
    rng = np.random.default_rng(0)
    bins, tables = rng.integers(0, BINS, shape, np.uint8), rng.random((shape[0], BINS))
    assert count(bins).tolist() == [np.bincount(row, minlength=BINS).tolist() for row in bins]
    assert (look_up(tables, bins) == np.take_along_axis(tables, bins, axis=1)).all()
