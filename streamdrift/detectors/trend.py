"""A window's trend: what the slow-drift detector follows from one window to the next."""

import numpy as np

from streamdrift.detectors.battery import Baseline, Battery
from streamdrift.records.batch import Floats, Ints

Trend = Floats
"""A row per feature: its location's shift in deviations, the rows behind that, and its mean."""

NO_TREND: Trend = np.empty((0, 3))


def trend(
    battery: Battery, baseline: Baseline, residuals: Floats, rows: Floats | Ints, means: Floats
) -> Trend:
    """Take the tests' residuals and rows, and the numeric means, of one window or a row of each."""
    at = battery.at["location"]
    features = battery.features[0, at]
    trends = np.full((*residuals.shape[:-1], len(baseline.sketch.counts), 3), np.nan)
    trends[..., features, 0] = residuals[..., at] / np.sqrt(baseline.tests.variance[at])
    trends[..., 1] = 0
    trends[..., features, 1] = rows[..., at]
    trends[..., : means.shape[-1], 2] = means
    return trends
