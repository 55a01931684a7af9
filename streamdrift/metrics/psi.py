"""The population stability index: Σ (q − p) ln(q / p).

Each share counts as at least `MIN_SHARE`. The index is the symmetric Kullback-Leibler divergence,
KL(p ‖ q) + KL(q ‖ p), which is also called Jeffreys' divergence.

Source: `scipy.stats.entropy` defines each of the two terms.
"""

import numpy as np

from streamdrift.metrics.base import Comparison, metric
from streamdrift.metrics.histogram import Floats

MIN_SHARE = 1e-4  # A bin that is empty on one side only would make the index infinite.


@metric("numeric", "categorical", "embedding", gauge="The feature's population stability index.")
def psi(data: Comparison) -> Floats:
    p, q = np.maximum(data.p, MIN_SHARE), np.maximum(data.q, MIN_SHARE)
    index: Floats = ((q - p) * np.log(q / p)).sum(axis=-1)
    return index
