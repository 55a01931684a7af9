"""The Hellinger distance, from 0 to 1: √(½ Σ (√p − √q)²).

Source: NannyML's page "Presenting Univariate Drift Detection Methods" defines it. The tests in
tests/parity compare it with NannyML's method `hellinger`.
"""

import numpy as np

from streamdrift.metrics.base import Comparison, metric
from streamdrift.metrics.histogram import Floats


@metric("numeric", "categorical", "embedding")
def hellinger(data: Comparison) -> Floats:
    squared: Floats = ((np.sqrt(data.p) - np.sqrt(data.q)) ** 2).sum(axis=-1) / 2
    return np.sqrt(np.minimum(squared, 1))
