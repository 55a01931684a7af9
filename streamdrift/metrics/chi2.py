"""Pearson's statistic on the 2 × k table of reference and window: Σ (O − E)² / E.

Source: `scipy.stats.chi2_contingency`, with Yates' correction for a 2 × 2 table.
"""

import numpy as np

from streamdrift.metrics.base import Comparison, metric
from streamdrift.metrics.histogram import Floats


@metric("categorical", "embedding")
def chi2(data: Comparison) -> Floats:
    n, m = data.reference.rows, data.window.rows
    size = n * m / (n + m)
    gap = np.abs(data.q - data.p) * size  # |O − E| is the same in both rows.
    gap = np.maximum(gap - 0.5 * (data[degrees_of_freedom] == 1)[..., None], 0)
    pooled = np.maximum(data.reference.counts + data.window.counts, 1)
    statistic: Floats = np.vecdot(gap, gap / pooled) * ((n + m) / size)[..., 0]
    return statistic


@metric("categorical", "embedding")
def degrees_of_freedom(data: Comparison) -> Floats:
    freedom: Floats = (data.reference.counts + data.window.counts > 0).sum(axis=-1) - 1.0
    return freedom
