"""The p-value of the Kolmogorov-Smirnov test for a number, and of the chi² test for a category.

The Kolmogorov distribution is a limit for large samples, so the distance is scaled by Stephens'
correction, √n + 0.12 + 0.11 / √n, where 1/n = 1/n₁ + 1/n₂.

Source: `scipy.special.kolmogorov` and `scipy.special.chdtrc` define the two tail probabilities.
"""

import numpy as np
import scipy

from streamdrift.metrics.base import Comparison, metric
from streamdrift.metrics.chi2 import chi2, degrees_of_freedom
from streamdrift.metrics.histogram import Floats
from streamdrift.metrics.kolmogorov_smirnov import kolmogorov_smirnov


@metric("numeric", "categorical", "embedding")
def p_value(data: Comparison) -> Floats:
    if data.kind != "numeric":
        return np.asarray(scipy.special.chdtrc(np.maximum(data[degrees_of_freedom], 1), data[chi2]))
    n, m = data.reference.rows, data.window.rows
    root = np.sqrt(n * m / (n + m))[..., 0]
    scaled = data[kolmogorov_smirnov] * (root + 0.12 + 0.11 / root)
    return np.asarray(scipy.special.kolmogorov(scaled))
