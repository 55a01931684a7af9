"""The table that a joint finding carries: two features' joint shares, before and after."""

import numpy as np

from streamdrift.detectors.tables import SIDE
from streamdrift.records.batch import Ints
from streamdrift.records.measures import PairTable
from streamdrift.reference import Reference
from streamdrift.sketches.bins import Bins
from streamdrift.sketches.sample import Sample


def pair_table(reference: Reference, sample: Sample, first: int, second: int) -> PairTable:
    cells, counts = reference.yardstick.tables.grid.cells, reference.sketch.counts
    used = [np.setdiff1d(cells[at, counts[at] > 0], SIDE) for at in (first, second)]

    def table(bins: Bins, weights: Ints | None) -> list[list[float]]:
        flat = cells[first].take(bins[first]) * (SIDE + 1) + cells[second].take(bins[second])
        rows = np.bincount(flat, weights, (SIDE + 1) ** 2).reshape(SIDE + 1, -1)[np.ix_(*used)]
        shares: list[list[float]] = (rows / max(rows.sum(), 1)).round(5).tolist()
        return shares

    down, across = (reference.histograms.labels(at, cells[at]) for at in (first, second))
    before, after = table(reference.sample, None), table(sample.bins, sample.weights)
    return PairTable(down, across, before, after)
