"""The size of a shift, and what it does to the target.

With reference density p, window density q and concept c:

    magnitude            ½ ∫ |q − p|
    directional effect   ∫ c · (q − p)
    absolute effect      ∫ c · |q − p|  =  directional effect + 2 ∫ c · max(p − q, 0)

The last form needs c only where the reference has rows. The magnitude and the absolute effect are
joint quantities, and are bounded from below: by each feature's histogram, which is exact for a
single feature, and in a drifting window by the witnesses as well.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from streamdrift.detectors.performance import roc_auc
from streamdrift.detectors.witnesses import Evidence, Rows, Witnesses
from streamdrift.records.batch import Floats, Ints
from streamdrift.records.measures import Shift
from streamdrift.reference.cells import coarsen
from streamdrift.sketches.bins import BINS, Bins, Singles

COARSE_CELLS = 16
FEWEST_WITNESS_ROWS = 20


class ShiftMeter:
    """Measures windows against one reference, whose first `numeric` features are numbers.

    `counts`, `concept_sums` and `normal` hold, for each feature and bin of the reference, its rows,
    the sum of their concept, and the bin's normal score.
    """

    def __init__(
        self,
        numeric: int,
        counts: Ints,
        concept_sums: Floats | None,
        normal: Singles,
        sample: Rows,
        target_rate: float | None,
    ) -> None:
        self._reference = numeric, counts, normal, sample
        self._target_rate = target_rate
        positives = np.zeros(counts.shape)
        if concept_sums is not None and target_rate:
            # Rows without a score are missing from the sums, so scale them to the known rate.
            positives = concept_sums * (target_rate / concept_sums.sum(axis=1, keepdims=True))
        self._coarse = _Histograms(counts, positives, coarsen(counts, numeric, COARSE_CELLS))
        self._fine = _Histograms(counts, positives, np.indices(counts.shape, np.uint8)[1])

    def measure(
        self,
        counts: Ints,
        target_rate: float | None,
        sample: Rows | None = None,
        suspects: Sequence[int] = (),
    ) -> Shift:
        """Measure a window. Only a drifting one needs its `sample`, and its features at fault."""
        if not counts[0].any():
            return Shift()
        distances, evidence = self._coarse.compare(counts)
        found = [evidence]
        if sample is not None or len(counts) == 1:
            found.append(self._fine.compare(counts)[1])
        if sample is not None and len(counts) > 1 and self._can_witness(sample):
            ranked = dict.fromkeys([*suspects, *np.argsort(-distances, kind="stable").tolist()])
            found.append(self._witnesses.best(sample, np.array(list(ranked)), len(set(suspects))))

        best = max(found, key=lambda evidence: evidence.magnitude)
        magnitude = min(best.magnitude, 1.0)
        separability = min(max(best.separability, (1 + magnitude) / 2), 1.0)
        if target_rate is None or self._target_rate is None:
            return Shift(magnitude, separability=separability)
        directional = target_rate - self._target_rate
        absolute = max(directional + 2 * best.positives_lost, abs(directional))
        return Shift(magnitude, absolute, directional, separability)

    def _can_witness(self, sample: Rows) -> bool:
        rows = sample.bins.shape[1] if sample.weights is None else int(sample.weights.sum())
        return min(rows, self._reference[-1].bins.shape[1]) >= FEWEST_WITNESS_ROWS

    @cached_property
    def _witnesses(self) -> Witnesses:
        return Witnesses(*self._reference)


class _Histograms:
    """Each feature's total variation over some cells, less what sampling noise gives it."""

    def __init__(self, counts: Ints, positives: Floats, cells: Bins) -> None:
        self._width = int(cells.max()) + 1
        self._cell = (cells + self._width * np.arange(len(cells))[:, None]).ravel()
        self._rows = float(counts[0].sum())
        self._shares = self._merge(counts) / self._rows
        self._concept = self._merge(positives) / np.maximum(self._shares, 1e-300)
        # Without a shift, each cell's |q − p| is half-normal. The largest of several features is
        # kept, so the allowance is what the luckiest of them would get.
        variance = self._shares * (1 - self._shares)
        mean = np.sqrt(2 / np.pi * variance).sum(axis=1) / 2
        deviation = np.sqrt((1 - 2 / np.pi) * variance.sum(axis=1)) / 2
        self._noise = mean + deviation * np.sqrt(2 * np.log(len(counts)))

    def compare(self, counts: Ints) -> tuple[Floats, Evidence]:
        """Return how far each feature stands above its noise, and the evidence of the furthest."""
        rows = float(counts[0].sum())
        shares = self._merge(counts) / rows
        lost = np.maximum(self._shares - shares, 0)
        raw = lost.sum(axis=1)
        noise = self._noise**2 * (1 / rows + 1 / self._rows)
        excess = raw**2 - noise
        at = int(excess.argmax())
        if excess[at] <= 0 or noise[at] >= 1:
            return excess, Evidence(0.0, 0.0, 0.5)
        # Noise adds in quadrature, and less as the two sides part: raw² = m² + noise · (1 − m²).
        magnitude = float(np.sqrt(excess[at] / (1 - noise[at])))
        kept = magnitude / float(raw[at])
        p, q = self._shares[at], shares[at]
        order = np.argsort(q / np.maximum(p, 1e-300), kind="stable")
        area = roc_auc(p[order], q[order]) or 0.5
        positives_lost = float(lost[at] @ self._concept[at])
        return excess, Evidence(magnitude, kept * positives_lost, 0.5 + kept * (area - 0.5))

    def _merge(self, values: Ints | Floats) -> Floats:
        if self._width == BINS:
            return values.astype(np.float64)
        merged = np.bincount(self._cell, values.ravel(), len(values) * self._width)
        return merged.reshape(-1, self._width).astype(np.float64, copy=False)
