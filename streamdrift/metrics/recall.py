"""Recall: TP / (TP + FN). Source: `sklearn.metrics.recall_score`."""

from streamdrift.metrics.base import ClassCounts, metric, ratio
from streamdrift.metrics.histogram import Floats


@metric("binary", "multiclass")
def recall(counts: ClassCounts) -> Floats:
    return ratio(counts.tp, counts.tp + counts.fn)
