"""Fitting the tests to one part of the reference: the whole of it, or a segment."""

from dataclasses import replace

import numpy as np

from streamdrift.detectors.battery import Baseline, Battery
from streamdrift.detectors.family import Specimen
from streamdrift.records.batch import Floats, Ints
from streamdrift.reference.calibration import Course, allow_for_clustering, allow_for_seasons
from streamdrift.reference.components import fit_components, fit_geometry, held_out_errors
from streamdrift.reference.encoder import Layout
from streamdrift.reference.periods import Periods
from streamdrift.reference.standard import Standard, Standardizer
from streamdrift.sketches.bins import Bins, count
from streamdrift.sketches.sample import Keys, capacity

SAMPLES = 8  # The reference's sample is as large as this many windows'.

_MOST_READINGS = 4_000_000  # Tests times windows, which bounds the memory that wide data takes.
_FEWEST_READ = 60


class Part:
    """Rows in their windows' order, and the geometry and the tests that are fitted to them."""

    def __init__(
        self,
        layout: Layout,
        bins: Bins,
        keys: Keys,
        numbers: Floats,
        periods: Periods | None,
        most_pairs: int,
    ) -> None:
        self.bins, self._keys, self._numbers, self._layout = bins, keys, numbers, layout
        counts = count(bins)
        self.midranks = layout.midranks(counts)
        self.geometry, scores = fit_geometry(bins, keys, counts, self.midranks, most_pairs)
        if periods is None or np.count_nonzero(periods.rows) < 2:
            periods = Periods.even(len(keys))
        self._folds = periods.folds
        self._specimen = Specimen(
            scores.take(np.sort(choose_rows(bins, SAMPLES)), axis=1),
            held_out_errors(scores, len(self.geometry.kept), self._folds),
        )
        self.sketch = self.geometry.sketch(bins, keys)
        self.battery = Battery(layout, self.geometry, self.sketch)
        self.errors: Floats = self._specimen.errors[0]
        """Each row's reconstruction error, as the reference's history shows it."""

    def standardize(self, squares: Floats) -> Standard:
        """Take the reconstruction error from the standard encoding instead, and return that."""
        pooled = [categories.pooled for categories in self._layout.categories]
        mean, counts = self._layout.numbers.mean, self.sketch.counts
        standardizer = Standardizer.fit(mean, squares, counts, pooled)
        points = standardizer.points(self._numbers, self.bins)
        components = fit_components(points, most=len(points))
        projection = components.projection
        self._specimen.errors[0] = held_out_errors(points, components.kept, self._folds)[0]
        self.errors = projection.errors(points)[0]
        self.sketch = replace(self.sketch, residuals=projection.totals(points)[1])
        return Standard(standardizer, projection)

    def learn(self) -> Baseline:
        """Return the baseline that would hold if the rows were independent."""
        held_out = replace(self.sketch, errors=self._specimen.errors.sum(axis=1))
        means = self.battery.measure(held_out)[0]
        return Baseline(self.sketch, means, self.battery.learn(self._specimen), None, None)

    def calibrate(
        self, baseline: Baseline, periods: Periods | None, most: int, clustered: bool = False
    ) -> tuple[Baseline, Course]:
        """Allow for how the rows vary between periods, of which at most `most` are read."""
        most = min(most, max(_MOST_READINGS // len(baseline.means), _FEWEST_READ))
        chosen = np.empty(0, np.int64) if periods is None else periods.chosen(most)
        course = self._read(baseline, [periods[at] for at in chosen] if periods else [])
        baseline, course = allow_for_clustering(self.battery, baseline, course, clustered)
        if baseline.scatter and periods and periods.starts is not None:
            starts = periods.starts[chosen]
            return allow_for_seasons(self.battery, baseline, course, starts, periods.every)
        return baseline, course

    def _read(self, baseline: Baseline, runs: list[slice]) -> Course:
        readings, rows = np.empty((2, len(runs), len(baseline.means)))
        means = np.empty((len(runs), len(self._numbers)))
        for at, run in enumerate(runs):
            window = self.geometry.sketch(self.bins[:, run], self._keys[run])
            window = replace(window, errors=self._specimen.errors[:, run].sum(axis=1))
            readings[at], rows[at] = self.battery.measure(window)
            present = window.present[: len(self._numbers)]
            means[at] = np.nansum(self._numbers[:, run], axis=1) / np.maximum(present, 1)
        rows[rows < 2] = 0  # One row has no spread and no correlation.
        return Course(readings - baseline.means, rows, means)


def choose_rows(bins: Bins, samples: int) -> Ints:
    """Choose as many rows as that many windows' samples hold, in random order."""
    features, rows = bins.shape
    size = min(rows, samples * capacity(features))
    return np.random.default_rng(0).choice(rows, size, replace=False)
