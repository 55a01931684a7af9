"""The size of a shift, and what it does to the target.

With reference density p, window density q and concept c:

    magnitude            ½ ∫ |q − p|
    directional effect   ∫ c · (q − p)
    absolute effect      ∫ c · |q − p|  =  directional effect + 2 ∫ c · max(p − q, 0)

The last form needs c only where the reference has rows. The magnitude and the absolute effect are
joint quantities, and are bounded from below: by each feature's histogram, which is exact for a
single feature, and in a drifting window by a domain classifier as well.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from streamdrift.metrics.roc_auc import area_under_curve
from streamdrift.records.batch import Floats, Ints
from streamdrift.records.measures import Shift
from streamdrift.schema import FeatureSchema
from streamdrift.shift.domain_classifier import DomainClassifier, LowerBound, Rows
from streamdrift.sketches.bins import Singles
from streamdrift.sketches.cells import BinMerger, coarsen

COARSE_CELLS = 16
MIN_CLASSIFIER_ROWS = 20  # Ten to train on and ten to test on.


class MarginalShift(NamedTuple):
    """One window's histograms against the reference's."""

    shares: Floats
    excess: Floats
    """Each feature's squared total variation, less what sampling noise would give."""
    noise: Floats


class ShiftMeter:
    """Measures windows against one reference.

    `counts`, `target_sums` and `normal` hold, for each feature and bin of the reference, its rows,
    the sum of their expected targets, and the bin's normal score. `target` is the mean target.
    """

    def __init__(
        self,
        schema: FeatureSchema,
        counts: Ints,
        normal: Singles,
        sample: Rows,
        target_sums: Floats | None = None,
        target: float | None = None,
    ) -> None:
        self.reference, self._target = (schema, counts, normal, sample), target
        targets = np.zeros(counts.shape)
        if target_sums is not None and target:
            # Rows without a score are missing from the sums, so scale them to the known mean.
            targets = target_sums * (target / target_sums.sum(axis=1, keepdims=True))
        self._cells = BinMerger(coarsen(counts, schema, COARSE_CELLS))
        self._coarse = _TotalVariation(self._cells.merge(counts), self._cells.merge(targets))
        self._fine = _TotalVariation(counts, targets)

    def compare(self, counts: Ints) -> list[MarginalShift]:
        """Compare the coarse histograms of a stack of windows with the reference's."""
        return self._coarse.compare(self._cells.merge(counts))

    def estimate(
        self,
        marginal: MarginalShift,
        counts: Ints,
        target: float | None,
        sample: Rows | None = None,
        suspects: Sequence[int] = (),
    ) -> Shift:
        """Return one window's shift. Only a drifting one needs its sample and features at fault."""
        if not counts[0].any():
            return Shift()
        bounds = [self._coarse.bound(marginal)]
        if sample is not None or len(counts) == 1:
            bounds.append(self._fine.bound(self._fine.compare(counts[None])[0]))
        if sample is not None and len(counts) > 1 and self._can_classify(sample):
            by_excess = np.argsort(-marginal.excess, kind="stable").tolist()
            ranked = np.array(list(dict.fromkeys([*suspects, *by_excess])))
            bounds.append(_classifier_of(self).best(sample, ranked, len(set(suspects))))

        best = max(bounds, key=lambda bound: bound.magnitude)
        magnitude = min(best.magnitude, 1.0)
        separability = min(max(best.separability, (1 + magnitude) / 2), 1.0)
        if target is None or self._target is None:
            return Shift(magnitude, separability=separability)
        directional = target - self._target
        absolute = max(directional + 2 * best.target_lost, abs(directional))
        return Shift(magnitude, absolute, directional, separability)

    def _can_classify(self, sample: Rows) -> bool:
        rows = sample.bins.shape[1] if sample.weights is None else int(sample.weights.sum())
        return min(rows, self.reference[-1].bins.shape[1]) >= MIN_CLASSIFIER_ROWS


# A classifier takes some 2 MB for 20 features, and milliseconds to make. A worker with many
# monitors keeps only those of the few that drifted last.
@lru_cache(maxsize=4)
def _classifier_of(meter: ShiftMeter) -> DomainClassifier:
    return DomainClassifier(*meter.reference)


class _TotalVariation:
    """Each feature's total variation over some cells, less what sampling noise gives it."""

    def __init__(self, counts: Ints | Floats, targets: Floats) -> None:
        self._rows = float(counts[0].sum())
        self._shares = counts / self._rows
        self._target = targets / np.maximum(self._shares, 1e-300)
        # Without a shift, each cell's |q − p| is half-normal. The largest of k features is kept,
        # and the expected maximum of k normals lies within √(2 ln k) deviations of their mean.
        variance = self._shares * (1 - self._shares)
        mean = np.sqrt(2 / np.pi * variance).sum(axis=1) / 2
        deviation = np.sqrt((1 - 2 / np.pi) * variance.sum(axis=1)) / 2
        self._noise = (mean + deviation * np.sqrt(2 * np.log(len(counts)))) ** 2

    def compare(self, counts: Ints | Floats) -> list[MarginalShift]:
        rows = np.maximum(counts[:, 0].sum(axis=1, keepdims=True), 1)
        shares = counts / rows[..., None]
        noise = self._noise * (1 / rows + 1 / self._rows)
        excess = np.maximum(self._shares - shares, 0).sum(axis=-1) ** 2 - noise
        return list(map(MarginalShift, shares, excess, noise))

    def bound(self, window: MarginalShift) -> LowerBound:
        """Return the bound that the feature with the largest excess gives."""
        at = int(window.excess.argmax())
        if window.excess[at] <= 0 or window.noise[at] >= 1:
            return LowerBound(0.0, 0.0, 0.5)
        # Noise adds in quadrature, and less as the two sides part: raw² = m² + noise · (1 − m²).
        magnitude = float(np.sqrt(window.excess[at] / (1 - window.noise[at])))
        p, q = self._shares[at], window.shares[at]
        lost = np.maximum(p - q, 0)
        kept = magnitude / float(lost.sum())
        order = np.argsort(q / np.maximum(p, 1e-300), kind="stable")
        area = float(area_under_curve(p[order], q[order]))
        return LowerBound(
            magnitude, kept * float(lost @ self._target[at]), 0.5 + kept * (area - 0.5)
        )
