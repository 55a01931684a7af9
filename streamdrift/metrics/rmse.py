"""The root mean squared error: √mean (y − ŷ)². Source: scikit-learn's `root_mean_squared_error`."""

import numpy as np

from streamdrift.metrics.base import MeanErrors, metric
from streamdrift.metrics.histogram import Floats


@metric("regression")
def rmse(errors: MeanErrors) -> Floats:
    root: Floats = np.sqrt(errors.squared.clip(0))
    return root
