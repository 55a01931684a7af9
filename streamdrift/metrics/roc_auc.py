"""The area under the ROC curve: P(a positive outscores a negative), where a tie counts half.

The scores are counted in cells, so two scores in the same cell are a tie.

Source: `sklearn.metrics.roc_auc_score` computes the same area from the scores themselves.
"""

import numpy as np

from streamdrift.metrics.base import ClassCounts, metric, ratio
from streamdrift.metrics.histogram import Floats


@metric("binary", "multiclass", needs_score=True)
def roc_auc(counts: ClassCounts) -> Floats:
    return area_under_curve(counts.negatives, counts.positives)


def area_under_curve(negatives: Floats, positives: Floats) -> Floats:
    """Take the rows of each class by ascending score."""
    outscored = negatives.cumsum(axis=-1) - negatives / 2
    return ratio(np.vecdot(positives, outscored), positives.sum(axis=-1) * negatives.sum(axis=-1))
