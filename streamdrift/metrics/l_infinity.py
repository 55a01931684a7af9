"""The L∞ distance, which is the largest change in one category's share: max |q − p|.

Source: the definition of `scipy.spatial.distance.chebyshev`.
"""

import numpy as np

from streamdrift.metrics.base import Comparison, metric
from streamdrift.metrics.histogram import Floats


@metric("categorical", "embedding")
def l_infinity(data: Comparison) -> Floats:
    distance: Floats = np.abs(data.q - data.p).max(axis=-1)
    return distance
