"""Frozen values, outliers and new categories: the mean of [the value lies in a run of bins].

A run is a sixteenth of the values, a tail, a category, the outer shells of an embedding's region,
or what lies outside all that the reference has. Missing values are left out.

This is a two-sample test of proportions. Its limit comes from `baseline.ztest`, and takes the
variance from the reference's share.
"""

from collections.abc import Iterator

import numpy as np

from streamdrift.baseline.ztest import ScoreMoments
from streamdrift.detectors.base import (
    CalibrationSample,
    MeanDetector,
    Measurement,
    Population,
    singly,
)
from streamdrift.encoder.binning import Binning
from streamdrift.records.batch import Floats, Ints
from streamdrift.sketches import SummaryStack
from streamdrift.sketches.bins import BINS, MISSING
from streamdrift.sketches.categories import UNSEEN
from streamdrift.sketches.cells import coarsen
from streamdrift.sketches.numbers import FEW_VALUES, NUMERIC_BINS
from streamdrift.sketches.regions import FIRST_REGION, region_runs

_QUANTILES = 16
_TAILS = (0.001, 1 / 64)
_GROSS_FOREIGN_SHARE = 0.25
# The highest density of a standard normal. Without this cap on the tolerance, the crowded end of a
# skewed feature would go untested.
_MAX_DENSITY = 0.4


class Shares(MeanDetector):
    name = "share"
    budget = 0.09
    marginal = proportion = pooled = True

    def __init__(self, population: Population) -> None:
        super().__init__(population)
        runs = np.array(list(_runs(population.binning, population.sketch.counts)), np.int64)
        self._feature, self.first, self.stop, self._foreign = runs.reshape(-1, 4).T
        self.features = singly(self._feature)
        self._bounds = self._feature * BINS + np.array([self.first, self.stop])

    def measure(self, windows: SummaryStack) -> Measurement:
        below = np.zeros((len(windows), windows.counts[0].size + 1), np.int64)
        windows.counts.reshape(len(windows), -1).cumsum(axis=1, out=below[:, 1:])
        before, through = (below.take(each, axis=1) for each in self._bounds)
        rows = windows.present.take(self._feature, axis=1)
        return Measurement((through - before) / np.maximum(rows, 1), rows)

    def moments(self, sample: CalibrationSample) -> ScoreMoments:
        return proportion_moments(self)

    def gross_change(self) -> Floats:
        return np.where(self._foreign, _GROSS_FOREIGN_SHARE, np.inf)

    def tolerance(self, effect_floor: float, expected: Floats) -> Floats:
        """Return how much each share may change when no value moves by more than the floor.

        That is the share of the rows so near one end of the run. Point masses are left out, since
        their bins have room for such a move, as have the bins at the ends of the range.
        """
        binning, floor = self.population.binning, effect_floor
        slack, numbers = np.zeros(self.tests), binning.numbers
        for at, deviation in enumerate(() if binning.deviations is None else binning.deviations):
            feature = binning.schema.features("numeric")[at]
            counts = self.population.sketch.counts[feature, :NUMERIC_BINS]
            edges = numbers.edges[at][np.isfinite(numbers.edges[at])]
            below = (counts * ~numbers.atom[at]).cumsum()[: len(edges)] / max(counts.sum(), 1)
            moved = np.interp(edges + floor * deviation * np.array([[-1], [1]]), edges, below)
            near = np.minimum(np.abs(moved - below).max(axis=0), _MAX_DENSITY * floor)
            running = counts.cumsum()[: len(edges)]
            near = np.pad(near * ((running > 0) & (running < counts.sum())), 1)
            tests = self._feature == feature
            slack[tests] = np.maximum(near[self.first[tests]], near[self.stop[tests]])
        return slack


def proportion_moments(detector: MeanDetector) -> ScoreMoments:
    """Return the moments of scores that are 0 or 1, from their means in the reference."""
    (shares,), (rows,) = detector.measure(SummaryStack([detector.population.sketch]))
    return ScoreMoments(shares * (1 - shares), np.ones(len(shares)), np.maximum(rows, 1.0))


def _runs(binning: Binning, counts: Ints) -> Iterator[tuple[int, int, int, bool]]:
    """Yield each test's feature, its first bin, the bin after its last, and if it is foreign.

    A foreign run lies far outside the reference's range, or holds the categories that it lacks.
    """
    quantiles = coarsen(counts, binning.schema, _QUANTILES)
    for feature, edges in zip(
        binning.schema.features("numeric"), binning.numbers.edges, strict=True
    ):
        filled = np.flatnonzero(counts[feature, :MISSING])
        if not len(filled):
            continue
        far, lowest, above = int(np.isfinite(edges).sum()), filled[0], filled[-1] + 1
        runs = {(0, lowest), (above, far + 1)}
        if len(filled) <= FEW_VALUES:
            runs.update(zip(filled, filled + 1, strict=True))
        else:
            starts = filled[np.unique(quantiles[feature, filled], return_index=True)[1]]
            runs.update(zip(starts, [*starts[1:], above], strict=True))
            running = counts[feature, :MISSING].cumsum() / counts[feature, :MISSING].sum()
            runs.update((0, running.searchsorted(tail, "right")) for tail in _TAILS)
            runs.update((running.searchsorted(1 - tail) + 1, far + 1) for tail in _TAILS)
        yield from ((feature, first, stop, False) for first, stop in sorted(runs))
        yield from ((feature, at, at + 1, True) for at in (0, far))
    for feature, categories in binning.categorical.items():
        if counts[feature, :MISSING].any():
            yield from ((feature, at, at + 1, at == UNSEEN) for at in range(categories.size))
    for feature, regions in binning.embeddings.items():
        if counts[feature, :MISSING].any():
            outer = region_runs(len(regions), outer_only=True)
            yield from ((feature, first, stop, first < FIRST_REGION) for first, stop in outer)
