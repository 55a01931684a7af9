"""Accuracy: (TP + TN) / (TP + TN + FP + FN). Source: `sklearn.metrics.accuracy_score`."""

from streamdrift.metrics.base import ClassCounts, metric, ratio
from streamdrift.metrics.histogram import Floats


@metric("binary", "multiclass")
def accuracy(counts: ClassCounts) -> Floats:
    return ratio(counts.tp + counts.tn, counts.tp + counts.tn + counts.fp + counts.fn)
