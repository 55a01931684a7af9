"""A window's own statistics. The mean and the deviation, which divides by n, are exact."""

import numpy as np

from streamdrift.metrics.base import Comparison, metric
from streamdrift.metrics.histogram import Floats


@metric("numeric")
def mean(data: Comparison) -> Floats:
    return data.window.mean


@metric("numeric")
def deviation(data: Comparison) -> Floats:
    return data.window.deviation


@metric("numeric")
def median(data: Comparison) -> Floats:
    """Interpolate in the median's bin, over the widest span that is centred on the bin's mean."""
    window, middle = data.window, data.window.median_bin
    features = np.arange(middle.shape[1])
    at = np.arange(0, window.counts.size, window.counts.shape[-1]).reshape(middle.shape) + middle
    inside = window.counts.take(at)
    inside = np.where(inside, inside, np.nan)
    centre = window.sums.take(at) / inside
    low, high = window.edges[features, middle], window.edges[features, middle + 1]
    reach = np.minimum(centre - low, high - centre)
    reach[window.atom[features, middle] | np.isinf(reach)] = 0
    above = (window.cumulative.take(at) - window.rows[..., 0] / 2) / inside
    value: Floats = centre + reach * (1 - 2 * above)
    return value


@metric("numeric", "categorical", "embedding", gauge="The share of rows that lack the feature.")
def missing_rate(data: Comparison) -> Floats:
    return data.window.missing_rate


@metric("numeric", "categorical", "embedding")
def invalid_rate(data: Comparison) -> Floats:
    return data.window.invalid_rate
