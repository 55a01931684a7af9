"""Correlations that wide data's summaries have no room for, tested on the window's sample.

A summary adds up products for the pairs that are most strongly related in the reference. This
coarser test keeps a new relation between any other two features from going unseen.
"""

from typing import NamedTuple

import numpy as np

from streamdrift.config.detection import Thresholds
from streamdrift.detectors.battery import Examiner
from streamdrift.detectors.rule import BUDGET, Rule, Scatter, Tests, critical
from streamdrift.records.batch import Floats, Ints
from streamdrift.reference.geometry import Geometry, correlations
from streamdrift.sketches.sample import Sample

# A product of standard scores has variance 1 if they are independent. These pairs are only known
# to be weakly correlated, hence the margin.
_VARIANCE = 1.5


class RemoteReading(NamedTuple):
    pairs: Ints
    strength: Floats
    before: Floats
    after: Floats


class RemoteExaminer:
    def __init__(
        self, geometry: Geometry, examiner: Examiner, thresholds: Thresholds, part: float
    ) -> None:
        battery, baseline = examiner.battery, examiner.baseline
        location = battery.at["location"]
        varying = battery.features[0, location]
        remote = np.zeros(geometry.covariance.shape, bool)
        remote[np.ix_(varying, varying)] = True
        remote[*geometry.pairs] = False
        self.pairs = np.array(np.nonzero(np.triu(remote, 1)))
        self._scoring = geometry.scoring
        self._before = correlations(geometry.covariance)[*self.pairs]

        skew = np.ones(len(remote))
        skew[varying] = baseline.tests.skew[location] / np.sqrt(baseline.tests.variance[location])
        rows = np.array([float(baseline.sketch.rows)])
        tests = Tests(np.array([_VARIANCE]), skew[self.pairs].prod(axis=0), rows)
        self._scatter = None
        if (scatter := baseline.scatter) is not None:
            # A pair is taken to cluster as much as any test of either of its features.
            worst = np.zeros(len(remote) + 1)
            np.maximum.at(worst, battery.features, np.tile(scatter.between, (2, 1)))
            self._scatter = Scatter(worst[self.pairs].max(axis=0), np.zeros(1), scatter.windows)
        rate = thresholds.false_alarm_rate * part * BUDGET["remote"] / max(len(self._before), 1)
        self._rule = Rule(tests, critical(rate, self._scatter), thresholds.effect_floor)

    def read(self, sample: Sample) -> RemoteReading | None:
        if not len(self._before):
            return None
        scores = self._scoring.scores(sample.bins, sample.keys)
        shares = (sample.weights / sample.weights.sum()).astype(np.float32)
        centred = (scores - (scores @ shares)[:, None]) * np.sqrt(shares)
        after = correlations(centred @ centred.T)[*self.pairs]
        limits = self._rule.limits(np.array([sample.worth]), self._scatter)
        return RemoteReading(self.pairs, np.abs(after - self._before) / limits, self._before, after)
