"""The F1 score: 2 TP / (2 TP + FP + FN). Source: `sklearn.metrics.f1_score`."""

from streamdrift.metrics.base import ClassCounts, metric, ratio
from streamdrift.metrics.histogram import Floats


@metric("binary", "multiclass")
def f1(counts: ClassCounts) -> Floats:
    return ratio(2 * counts.tp, 2 * counts.tp + counts.fp + counts.fn)
