"""More or less variation in a feature: the mean of (a − ā)², where a is the normal score.

This is Klotz's test of scale. Centring on the window's own mean ā keeps a shift in location from
counting as one in spread. The mean divides by n − 1 to allow for that centring.

Source: the page "KLOTZ SCORE" of NIST's Dataplot manual defines the squared normal scores.
"""

import numpy as np

from streamdrift.baseline.ztest import ScoreMoments
from streamdrift.detectors.base import CalibrationSample, Measurement
from streamdrift.detectors.location import Location
from streamdrift.encoder.copula import SCORE_GRID, on_grid
from streamdrift.sketches import SummaryStack


class Spread(Location):
    name = "spread"
    budget = 0.07
    skewed = True

    def measure(self, windows: SummaryStack) -> Measurement:
        shares, rows = self.shares(windows)
        weighted = shares * self.normal
        variance = np.vecdot(weighted, self.normal) - weighted.sum(axis=-1) ** 2
        return Measurement(variance * rows / np.maximum(rows - 1, 1), rows)

    def moments(self, sample: CalibrationSample) -> ScoreMoments:
        # A reference's scores are centred, to within their grid. Those of accepted rows are not.
        (shares,), _ = self.shares(SummaryStack([self.population.sketch]))
        centre = on_grid(np.vecdot(shares, self.normal), SCORE_GRID)
        return self.moments_of((self.normal - centre[:, None]) ** 2)
