"""The total variation distance, from 0 to 1: ½ Σ |q − p|.

Source: it is half of `scipy.spatial.distance.cityblock(p, q)`.
"""

import numpy as np

from streamdrift.metrics.base import Comparison, metric
from streamdrift.metrics.histogram import Floats


@metric("numeric", "categorical", "embedding")
def total_variation(data: Comparison) -> Floats:
    distance: Floats = np.abs(data.q - data.p).sum(axis=-1) / 2
    return np.minimum(distance, 1)
