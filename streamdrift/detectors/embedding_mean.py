"""A move of an embedding's mean, which gathers a change that is spread over many regions.

Each embedding has two tests. One weighs all rows alike, and sees a change in the mix of topics. The
other weighs rows by their novelty, and sees a new topic: its rows are novel in one direction, while
the usual novel rows point everywhere. `baseline.embeddings` gives the statistic and its limit.
"""

import numpy as np

from streamdrift.detectors.base import Context, Measurement, TestResults, WindowDetector, singly
from streamdrift.encoder.regions import WEIGHTS, sums_part
from streamdrift.sketches import SummaryStack


class EmbeddingMean(WindowDetector):
    name = "embedding_mean"
    budget = 0.0  # It has a part of its own, which monitors without an embedding do not pay for.
    marginal = True

    def __init__(self, context: Context, rate: float) -> None:
        thresholds, calibration = context.monitor.thresholds, context.calibration
        self._baselines, self._floor = calibration.embeddings, thresholds.effect_floor
        self._embeddings = context.encoder.schema.features("embedding")
        self.features = singly(np.repeat(self._embeddings, len(WEIGHTS)))
        self._rate = thresholds.false_alarm_rate * calibration.embedding_budget / max(self.tests, 1)

    def measure(self, windows: SummaryStack) -> Measurement:
        rows = windows.present[:, self._embeddings].astype(np.float64)
        distances = [
            baseline.distance(windows.parts[sums_part(slot)], rows[:, slot, None])
            for slot, baseline in enumerate(self._baselines)
        ]
        return Measurement(np.hstack(distances), rows.repeat(len(WEIGHTS), axis=1))

    def decide(self, measured: Measurement) -> TestResults:
        rows = measured.rows[:, :: len(WEIGHTS)].astype(np.float64)
        limits = [
            baseline.limits(rows[:, slot, None], self._rate, self._floor)
            for slot, baseline in enumerate(self._baselines)
        ]
        # The root makes the strength grow in step with the change, as other detectors' does.
        return TestResults.of(np.sqrt(measured.values.clip(0) / np.hstack(limits)))
