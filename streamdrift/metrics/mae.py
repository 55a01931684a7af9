"""The mean absolute error: mean |y − ŷ|. Source: `sklearn.metrics.mean_absolute_error`."""

from streamdrift.metrics.base import MeanErrors, metric
from streamdrift.metrics.histogram import Floats


@metric("regression")
def mae(errors: MeanErrors) -> Floats:
    return errors.absolute
