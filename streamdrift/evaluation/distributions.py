"""The distributions that a result carries for figures. No test reads them.

Their bins are those of the fitted reference's `Profile`, whichever baseline judges the window.
"""

from dataclasses import replace

import numpy as np

from streamdrift.baseline import Baseline
from streamdrift.baseline.histograms import Histograms
from streamdrift.encoder import Encoder
from streamdrift.records.batch import Floats, Ints
from streamdrift.records.measures import Assessment, Beyond, Distribution
from streamdrift.sketches import Summary
from streamdrift.sketches.numbers import NUMERIC_BINS
from streamdrift.sketches.segments import SegmentKey

# Beside those that its findings name, a drifting segment keeps so many of its features' histograms.
_MOST_MOVED = 3


class Distributions:
    def __init__(self, encoder: Encoder, fitted: Baseline) -> None:
        self._encoder, self._fitted = encoder, fitted
        self._histograms = Histograms(encoder.binning, fitted.sketch.counts, fitted.totals)
        self._numbers = encoder.schema.select("numeric"), slice(NUMERIC_BINS)
        filled = fitted.sketch.counts[self._numbers] > 0
        below, above = filled.cumsum(axis=1) == 0, filled[:, ::-1].cumsum(axis=1)[:, ::-1] == 0
        self._outside = np.stack([below, above], axis=1).astype(np.float64)

    def histograms(self, counts: Ints) -> list[list[int]]:
        merged = self._histograms.merge(counts).astype(np.int64).tolist()
        return [bins[:size] for bins, size in zip(merged, self._histograms.sizes, strict=True)]

    def beyond(self, counts: Ints, sums: Floats | None = None) -> dict[int, Beyond]:
        """Describe the values outside the reference's range, for each feature that has some."""
        rows = np.vecdot(self._outside, counts[self._numbers][:, None])
        features, found = self._encoder.schema.features("numeric"), {}
        for slot in np.flatnonzero(rows.any(axis=1)).tolist():
            below, above = map(round, rows[slot].tolist())
            means: list[float | None] = [None, None]
            if sums is not None:
                totals = zip(
                    (self._outside[slot] @ sums[slot]).tolist(), (below, above), strict=True
                )
                means = [total / count if count else None for total, count in totals]
            found[features[slot]] = Beyond(below, above, *means)
        return found

    def add_to_segments(self, assessment: Assessment, summary: Summary) -> Assessment:
        """Give each drifting segment its own distributions of the features that moved in it."""
        names, segmentation = self._encoder.schema.names, self._encoder.segmentation
        if segmentation is None:
            return assessment
        segments = dict(assessment.segments)
        for key, sketch in summary.segments.items():
            if segments[name := segmentation.name(key)].status != "drift":
                continue
            own = (each for each in assessment.findings if each.segment == name)
            chosen = {feature for finding in own for feature in finding.features}
            chosen.update(names[at] for at in self._most_moved(key, sketch.counts))
            histograms, beyond = self.histograms(sketch.counts), self.beyond(sketch.counts)
            features = {
                feature: Distribution(histograms[at], beyond.get(at))
                for at, feature in enumerate(names)
                if feature in chosen
            }
            segments[name] = replace(segments[name], features=features)
        return replace(assessment, segments=segments)

    def _most_moved(self, key: SegmentKey, counts: Ints) -> list[int]:
        """Rank features by their total variation distance from the segment's own reference."""
        own = self._fitted.calibration.segments[key] if isinstance(key, int) else None
        usual = (own or self._fitted).sketch.counts
        before, after = (self._histograms.merge(each) / each[0].sum() for each in (usual, counts))
        order = np.argsort(-abs(after - before).sum(axis=1), kind="stable")
        return list(order[:_MOST_MOVED].tolist())
