"""Precision: TP / (TP + FP). Source: `sklearn.metrics.precision_score`."""

from streamdrift.metrics.base import ClassCounts, metric, ratio
from streamdrift.metrics.histogram import Floats


@metric("binary", "multiclass")
def precision(counts: ClassCounts) -> Floats:
    return ratio(counts.tp, counts.tp + counts.fp)
